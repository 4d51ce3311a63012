"""Drawing the single rigid body: its legs, ground forces and friction cones."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.geometry import shapes
from robot_dynamics.core.geometry.rotations import quat, rotate
from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.core.jit import Array
from robot_dynamics.robots.legged.models.feet import FORWARD, LEFT

_CONE: Color = (0.95, 0.6, 0.1, 0.6)
_CONE_SIDES = 10


def draw(robot: Any, state: dict[str, Array]) -> list[Shape]:
    """Return the shapes for a model's parameters and its state blocks."""
    (hip_x, hip_y), h, leg = robot.hip_offset, robot.standing_height, robot.leg_length
    p_WB, q_WB = state["position"], quat(state["orientation"], 0)
    forward_W = np.array(rotate(q_WB, (1.0, 0.0, 0.0)))
    body, nose = (2.2 * hip_x, 1.7 * hip_y, 0.3 * h), (0.3 * hip_x, hip_y, 0.22 * h)
    drawn = [
        Shape("vehicle", "box", body, shapes.BODY, p_WB.tolist(), q_WB),
        Shape(
            "vehicle", "box", nose, shapes.FRONT, (p_WB + 1.25 * hip_x * forward_W).tolist(), q_WB
        ),
    ]
    angles = np.linspace(0, 2 * np.pi, _CONE_SIDES + 1)
    rim = np.column_stack(
        (robot.friction * np.cos(angles), robot.friction * np.sin(angles), 1 + 0 * angles)
    )
    cone = 0.3 * h * np.stack((0 * rim[1:], rim[1:], rim[:-1], rim[1:]), axis=1).reshape(-1, 3)

    feet = zip(state["foot_position"].reshape(4, 3), state["foot_force"].reshape(4, 3), strict=True)
    for i, (foot, force) in enumerate(feet):
        hip = p_WB + rotate(q_WB, (hip_x * FORWARD[i], hip_y * LEFT[i], 0.0))
        bend = 0.5 * np.sqrt(max(leg**2 - np.sum((foot - hip) ** 2), 0.0))
        points = np.array([hip, 0.5 * (hip + foot) - bend * forward_W, foot]).tolist()
        drawn.append(Shape("legs", "line", (0.07 * h, 0, 0), shapes.LIMB, points=points))
        drawn.append(Shape("feet", "sphere", (0.14 * h,) * 3, shapes.BODY, foot.tolist()))
        if force[2] > 0.0:
            tip = foot + 1.5 * h * force / (robot.mass * robot.gravity)
            arrow = (0.03 * h, 0.08 * h, 0.0)
            drawn.append(
                Shape("forces", "arrow", arrow, shapes.FORCE, points=[foot.tolist(), tip.tolist()])
            )
            drawn.append(
                Shape("cones", "segments", (0.008 * h, 0, 0), _CONE, points=(foot + cone).tolist())
            )
    return drawn
