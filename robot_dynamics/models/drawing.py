"""Shapes that many models are drawn from."""

from __future__ import annotations

import math
from collections.abc import Sequence

from robot_dynamics.core.geometry import shapes
from robot_dynamics.core.geometry.rotations import from_angles, multiply, quat, rotate
from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.core.geometry.vectors import Vec, add, vec
from robot_dynamics.core.jit import Array

_SOLID: Color = (*shapes.BODY[:3], 1.0)
_SIDEWAYS = from_angles(math.pi / 2, 0.0, 0.0)  # Turns a cylinder's axis from z to y.


def marker(pose: Array, turns: bool, size: float) -> list[Shape]:
    """Return a ball, or for a body that turns, a box with a nose."""
    if not turns:
        return [Shape("vehicle", "sphere", (0.5 * size,) * 3, shapes.FRONT, vec(pose, 0))]
    return [
        box(pose, (0.0, 0.0, 0.0), (size, 0.5 * size, 0.25 * size)),
        box(pose, (0.55 * size, 0.0, 0.0), (0.1 * size, 0.3 * size, 0.2 * size), shapes.FRONT),
    ]


def bars(x: Array) -> list[Shape]:
    """Return a bar for each coordinate, for a model that says nothing about its looks."""
    return [
        Shape("vehicle", "box", (0.1, 0.1, abs(v) + 1e-3), shapes.FRONT, (0.2 * i, 0.0, 0.5 * v))
        for i, v in enumerate(x.tolist())
    ]


def box(pose: Array, offset_B: Vec, size: Vec, color: Color = shapes.BODY) -> Shape:
    """Return a box that is fixed to a body."""
    q_WB = quat(pose, 3)
    return Shape("vehicle", "box", size, color, add(vec(pose, 0), rotate(q_WB, offset_B)), q_WB)


def wheels(pose: Array, axles: Sequence[float], track: float, diameter: float) -> list[Shape]:
    """Return two wheels for each axle, given by how far ahead of the pose it lies [m]."""
    q_WB, size = quat(pose, 3), (diameter, diameter, 0.35 * diameter)
    hubs = [(ahead, side * track, 0.5 * diameter) for ahead in axles for side in (-0.5, 0.5)]
    return [
        Shape("vehicle", "cylinder", size, shapes.LIMB, at, multiply(q_WB, _SIDEWAYS))
        for at in (add(vec(pose, 0), rotate(q_WB, hub)) for hub in hubs)
    ]


def car(pose: Array, rear: float, front: float) -> list[Shape]:
    """Return a car whose axles lie this far ahead of the pose [m]."""
    length = front - rear
    body = (1.5 * length, 0.52 * length, 0.16 * length)
    cabin = (0.7 * length, 0.46 * length, 0.16 * length)
    nose = (0.05 * length, 0.48 * length, 0.12 * length)
    return [
        box(pose, (0.5 * (rear + front), 0.0, 0.16 * length), body, _SOLID),
        box(pose, (0.5 * (rear + front) - 0.1 * length, 0.0, 0.32 * length), cabin),
        box(pose, (front + 0.26 * length, 0.0, 0.16 * length), nose, shapes.FRONT),
        *wheels(pose, (rear, front), 0.6 * length, 0.25 * length),
    ]


def car_collision(rear: float, front: float) -> dict[str, Vec]:
    """Return the box around a `car`, as `model.collision` takes it."""
    length = front - rear
    return {
        "box": (1.5 * length, 0.69 * length, 0.4 * length),
        "position": (0.5 * (rear + front), 0.0, 0.2 * length),
    }


def chain(pivot: Vec, lengths: Sequence[float], angles: Sequence[float]) -> list[Shape]:
    """Return rods in the x-z plane. Each angle [rad] is from hanging, toward +x."""
    thickness = 0.04 * sum(lengths)
    hub = (3 * thickness, 3 * thickness, 2 * thickness)
    drawn = [Shape("vehicle", "cylinder", hub, _SOLID, pivot, _SIDEWAYS)]
    for length, angle in zip(lengths, angles, strict=True):
        q_WL = from_angles(0.0, -angle, 0.0)
        middle, pivot = (add(pivot, rotate(q_WL, (0.0, 0.0, -k * length))) for k in (0.5, 1.0))
        rod = (thickness, thickness, length)
        drawn.append(Shape("vehicle", "cylinder", rod, shapes.LIMB, middle, q_WL))
        drawn.append(Shape("vehicle", "sphere", (2.5 * thickness,) * 3, shapes.FRONT, pivot))
    return drawn
