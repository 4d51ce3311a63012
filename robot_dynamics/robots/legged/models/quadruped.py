"""A URDF robot with four legs, and the single rigid body that stands for it in the MPC."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.models.urdf.parameters import UrdfParameters
from robot_dynamics.multibody import layout as at
from robot_dynamics.robots.legged.models.contact_points import QuadrupedFeet
from robot_dynamics.robots.legged.models.feet import FEET
from robot_dynamics.robots.legged.models.legs import find_legs, knees_of
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.world import surfaces

# Of a leg's reach: how high it stands, from the usual to what weak motors may need; and lies.
_STANDING_SHARES, _LYING_SHARE = np.linspace(0.7, 0.82, 7), 0.3
_MAX_EXTENSION = 0.94  # Of thigh and shin. A straighter knee would have to turn ever faster.
_MOTOR_DAMPING, _MOTOR_RATE = 0.15, 20.0  # kd dt over the least inertia, and kp / kd [1/s]
_MIN_LEG_LOAD, _MAX_LEG_LOAD = 0.6, 2.2  # in weights: what one leg must bear, and the most asked
_MAX_FRICTION = 5.0


class QuadrupedParameters(UrdfParameters):
    """A four-legged robot from a URDF, xacro or MJCF file.

    The legs, the feet and the standing pose are found from the file, unless you set them.
    """

    path: str | None = setting(
        None, "URDF, xacro or MJCF file, as a path or package:// URL; default: the shipped one"
    )
    floating: bool = setting(
        True, "whether the root link moves freely; must be true for a quadruped"
    )
    friction: float | None = setting(
        None,
        "friction coefficient μ wherever the scenario gives no other; it replaces the file's;"
        " default: from the file, or else 0.8",
        ge=0,
        le=_MAX_FRICTION,
    )
    gravity: float = setting(
        9.81, "acceleration of gravity; an MJCF file sets its default", "m/s²", gt=0, le=100
    )
    ki: Any = setting(0.0, "integral gain of the motor's PID, by joint", "N·m/rad/s")
    feet: tuple[str, str, str, str] | None = setting(
        None, "names of the four foot links, in any order; default: found from the URDF"
    )
    knees: Literal["inward", "outward", "backward", "forward"] | None = setting(
        None,
        "direction in which the knees point: inward, outward, backward or forward; default: as"
        " the joint limits allow, and inward if they allow any",
    )
    standing_height: float | None = setting(
        None,
        "height of the hips when standing; default: 70% of the legs' reach, or more for weak"
        " motors",
        "m",
        gt=0,
    )
    lumped: dict[str, Any] = setting(
        {},
        "parameters of the MPC's single rigid body model, with the keys of quadruped_srb;"
        " default: computed from the URDF",
    )
    posture: Literal["standing", "lying"] = setting(
        "standing", "posture in which a run starts: standing or lying"
    )


class Quadruped(Urdf):
    """`lumped` has its origin at `center`, the standing centre of mass in the base's frame."""

    Parameters = QuadrupedParameters
    formula = "M(q) q'' + C(q, q') q' + g(q) = Sᵀ τ + Σ Jᵀ f"
    family = "legged"
    example = "quadruped.urdf.xacro"
    command_timeout = 0.06
    default_friction = 0.8
    parameters: QuadrupedParameters
    notices: list[str]

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        values = self.parameters
        self.sensors, self.placed = ("imu", "joint_states"), False  # It has its own posture.
        self.classes = "nonlinear", "hybrid", "underactuated"
        if not self.free_body:
            raise InputError("a quadruped floats. Remove this.", "floating")
        self.legs = find_legs(self.tree, values.feet, self.notices)
        if len(self.driven) < len(self.joint_names):
            fix, key = ("Remove this", "passive") if values.passive else ("Add actuators", "path")
            raise InputError(f"every joint of a quadruped needs a motor. {fix}.", key)
        self.leg_table = np.array([leg.row for leg in self.legs])
        self._knees = knees_of(self.legs, values.knees)
        spans = [leg.spans[knee] for leg, knee in zip(self.legs, self._knees, strict=True)]
        self._radius = float(np.mean([leg.radius for leg in self.legs]))
        self._shortest = max(near for near, _ in spans) + self._radius
        straightest = _MAX_EXTENSION * min(leg.length for leg in self.legs)
        # [m] from a hip to the ground
        self.reach = min(straightest, *(far for _, far in spans)) + self._radius
        self.weight = self.tree.axes[1:, at.MASS].sum() * values.gravity

        usual = _STANDING_SHARES * self.reach
        for height in [values.standing_height] if values.standing_height else usual:
            self.height, self.standing = height, self._pose(height)
            self._foot_jacobians = self._standing_jacobians()
            self.strength = self._strength()
            if self.strength[0] > self.weight:
                break
        lowest = max(_LYING_SHARE * self.reach, 1.05 * self._shortest)
        self.lying = self._pose(min(lowest, self.height))
        self.center = self.robot.center_of_mass(self.level(self.standing))
        self.lumped = self._lump()

    def _strength(self) -> tuple[float, int]:
        """Return the vertical force [N] that each standing leg can give, and its limiting joint."""
        q, limits = self.level(self.standing), self.robot.effort_limits
        levers = np.abs([self.robot.jacobian(q, leg.foot)[2, 6:] for leg in self.legs])
        for row, leg, J in zip(levers, self.legs, self._foot_jacobians, strict=True):
            row[leg.joints] = np.abs(J[2])
        forces = limits / np.maximum(levers.max(axis=0), 1e-9)
        return float(forces.min()), int(forces.argmin())

    @property
    def foot_speeds(self) -> Array:
        """How fast [m/s] the motors can move every standing foot along x, y and z."""
        limits = self.tree.of_joints[[leg.joints for leg in self.legs], at.SPEED]
        rates = np.abs(np.linalg.inv(self._foot_jacobians)) / limits[:, :, None]
        return np.asarray(1.0 / np.maximum(rates.max(axis=(0, 1)), 1e-9))

    def contact_points(self, needed: bool) -> QuadrupedFeet:
        return QuadrupedFeet(self.tree, self.leg_table, self.height)

    def _standing_jacobians(self) -> Array:
        """Return how each standing foot moves with its leg's joints, shape (4, 3, 3)."""
        q, found = self.level(self.standing), []
        for leg, foot in zip(self.legs, self.feet(q), strict=True):
            J = self.robot.jacobian(q, leg.foot)[:, 6:][:, leg.joints]
            lever = foot - self.robot.forward_kinematics(q, leg.foot)[:3, 3]
            found.append(J[:3] + np.cross(J[3:].T, lever).T)
        return np.array(found)

    def feet(self, q: Array) -> Array:
        """Return the centre of each foot [m] at one q or a batch, shape (..., 4, 3)."""
        found = []
        for leg in self.legs:
            link = self.tree.links[leg.foot]
            offset = leg.row[at.LINK_ORIGIN : at.LINK_SIZE] - link[at.LINK_ORIGIN :]
            center = link[at.LINK_FRAME : at.LINK_ORIGIN].reshape(3, 3) @ offset
            found.append(self.robot.forward_kinematics(q, leg.foot)[..., :3, :] @ (*center, 1.0))
        return np.stack(found, axis=-2)

    def _foot_friction(self) -> float:
        """Return the least coefficient of any foot, on a ground that has none of its own."""
        links, found = self.tree.description.links, []
        for leg in self.legs:
            # The lowest shape is the one that touches, where a shin is also the foot.
            R_WL = self.robot.forward_kinematics(self.level(self.standing), leg.foot)[:3, :3]
            shapes = sorted(links[leg.foot].collisions, key=lambda s: R_WL[2] @ s.T_LG[:3, 3])
            found.append(surfaces.row_of(shapes[0].surface))
        own = surfaces.coefficients(np.array(found), self.parameters.friction)
        return min(float(np.nan_to_num(own, nan=self.usual_friction).min()), _MAX_FRICTION)

    def _lump(self) -> QuadrupedSrb:
        """Return the whole robot as it stands, as one rigid body.

        Its inertia is that with the feet held in place, which is how the leg controller holds them.
        With the joints locked it would be two or three times that in roll, and the MPC would shake.
        """
        q, c, values = self.level(self.standing), self.center, self.parameters
        feet, turns = self.feet(q), np.zeros((3, self.tree.nv))
        turns[:, :3], turns[:, 3:6] = np.cross(c, np.eye(3)), np.eye(3)
        for leg, foot, J in zip(self.legs, feet, self._foot_jacobians, strict=True):
            turns[:, np.add(leg.joints, 6)] = np.linalg.solve(J, np.cross(foot - c, np.eye(3)).T).T
        height = c[2] - feet[:, 2].mean() + self._radius
        moments = self.robot.momentum(q, turns)[:, 3:].diagonal()
        found = {
            "mass": self.weight / values.gravity,
            "inertia": np.minimum(moments, moments.sum() - moments),
            "hip_offset": np.abs(feet - feet.mean(axis=0)).mean(axis=0)[:2],
            "standing_height": height,
            "leg_length": math.sqrt(self.reach**2 - self.height**2 + height**2),
            "max_foot_force": min(self.strength[0], _MAX_LEG_LOAD * self.weight),
            "friction": self._foot_friction(),
            "gravity": values.gravity,
            "command_delay": min(values.command_delay + values.motor_lag, 1.0),
        }
        with within("lumped"):
            return QuadrupedSrb(**(found | values.lumped))

    def gains(self, dt: float) -> Array:
        """The leg controller does most of the feedback. Stiff motors would ripple at its rate."""
        found, (least, _) = super().gains(dt), self.inertias
        kd = _MOTOR_DAMPING / dt * least
        found[0] = self.tree.sizes(self.parameters.kp, _MOTOR_RATE * kd)
        found[1] = self.tree.sizes(self.parameters.kd, kd)
        return found

    def weakness(self) -> str:
        force, joint = self.strength
        if force >= _MIN_LEG_LOAD * self.weight:
            return ""
        limit = self.robot.effort_limits[joint]
        task = "stand" if force < self.weight / 4 else "trot"
        return (
            f"the motors are too weak to {task}: with {limit:g} N·m at {self.joint_names[joint]} a"
            f" leg carries {force:.3g} N of the {self.weight:.3g} N that the robot weighs, and"
            f" walking takes {limit * _MIN_LEG_LOAD * self.weight / force:.3g} N·m"
        )

    def start(self, blocks: Mapping[str, Any], ground: float) -> Array:
        if not math.isfinite(ground):
            raise InputError("a quadruped needs ground to stand on. Give plant.ground a height.")
        usual = self.lying if self.parameters.posture == "lying" else self.standing
        with within("joint_position"):
            joints = self.tree.by_joint(blocks.get("joint_position"), usual)
        return super().start({**blocks, "joint_position": joints}, ground)

    def level(self, joints: Array) -> Array:
        """Return the q with these joints, and the base level at the origin."""
        return np.array((0, 0, 0, 0, 0, 0, 1, *joints), dtype=np.float64)

    def _pose(self, height: float) -> Array:
        """Return the joints with the hips this high [m], and the feet around the centre of mass."""
        joints, hips = self.tree.neutral()[7:], np.array([leg.hip for leg in self.legs])
        middle, forward = hips.mean(axis=0), 0.0
        for _ in range(2):
            for name, leg, knee in zip(FEET, self.legs, self._knees, strict=True):
                down = height - leg.radius + leg.hip[2] - middle[2]
                angles = leg.angles(forward, down, knee)
                angles = leg.angles(0.0, down, knee) if np.isnan(angles[0]) else angles
                if np.isnan(angles[0]) or height > 0.9 * self.reach:
                    raise self._cannot_stand(name, height)
                joints[leg.joints] = angles
            forward = self.robot.center_of_mass(self.level(joints))[0] - middle[0]
        return joints

    def _cannot_stand(self, leg: str, height: float) -> InputError:
        values = self.parameters
        key = "standing_height" if values.standing_height else "knees" if values.knees else "path"
        if self.reach <= self._shortest:
            fix = "Check the limits of its hip and knee, and which way the knees are to point."
            return InputError(f"the {leg} foot cannot get below its hip. {fix}", key)
        return InputError(
            f"the {leg} leg cannot step with its hip {height:.3g} m high. Within their limits the"
            f" legs stand from {self._shortest:.3g} to {0.9 * self.reach:.3g} m; give a"
            " standing_height between those.",
            key,
        )


def as_rigid_body(model: Model) -> tuple[Model, Array | None]:
    """Return what the MPC and its reference plan with, and any offset of that from the base."""
    return (model.lumped, model.center) if isinstance(model, Quadruped) else (model, None)
