"""The legged family."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.free_body import FALLEN_TILT, ORIENTATION, VELOCITY
from robot_dynamics.multibody.state import at_rest
from robot_dynamics.plant.failures.detector import Context, Detector, Samples, tilt_cosine
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.failures.tracking_errors import (
    TrackingError,
    TurnRateError,
    VelocityError,
)
from robot_dynamics.results.charts.chart import Sections
from robot_dynamics.results.data import LogData
from robot_dynamics.robots.articulated.falls import contact_detectors
from robot_dynamics.robots.family import Defaults, Family, JointActions
from robot_dynamics.robots.legged.models.quadruped import Quadruped, as_rigid_body
from robot_dynamics.robots.legged.models.quadruped_srb import FALLEN_HEIGHT, QuadrupedSrb
from robot_dynamics.robots.legged.references.follower import WalkingFollower
from robot_dynamics.robots.legged.results import WalkingTerm, walking_charts

_HEIGHT_TOLERANCE = 0.3  # as a share of the standing height
_ACTION_SCALE = 0.5  # [rad]


class _Walker(Family):
    """What both models of a walking robot share."""

    references = "walking"
    walks = True
    follower = WalkingFollower
    log_terms = (WalkingTerm,)
    log_series = ("foot_position", "foot_force")
    push_strength = 0.5  # Legs can trip.

    @staticmethod
    def charts(log: LogData) -> Sections:
        return walking_charts(log)

    def tracking_detector(self, context: Context) -> LostReference:
        """Its reference stays near it, so it is judged by its twist and its height."""
        twist = VelocityError(context, at_rest=True), TurnRateError(context, _headings)
        return LostReference(context, [], [*twist, _HeightError(context)], held=True)


class Legged(_Walker):
    """A URDF robot that walks."""

    model: Quadruped
    default_action = "position"
    rviz = "urdf"

    def defaults(self) -> Defaults:
        return Defaults(("quadruped_mpc", "legs"), "cmd_vel")

    def crash_detectors(self, context: Context) -> list[Detector]:
        model = context.model
        assert isinstance(model, Quadruped)
        return contact_detectors(context, at_rest(model.tree, model.level(model.standing)))

    def joint_actions(self) -> JointActions:
        """Its motors' default gains count on a leg controller, and would not carry it."""
        model = self.model
        return JointActions(model.standing, _ACTION_SCALE, 1.2 * model.weight * model.height)


class LeggedSrb(_Walker):
    """A walking robot as a single rigid body on massless legs."""

    model: QuadrupedSrb
    rviz = "quadruped"
    contact_block = "foot_force"

    def defaults(self) -> Defaults:
        return Defaults(("quadruped_mpc",), "cmd_vel")

    def require_allowable(self, kinds: Collection[str]) -> None:
        if "fall" in kinds:
            raise InputError(
                "this model's body passes through the ground, so a run cannot go on after a fall."
                " Remove 'fall', or use the model 'quadruped'.",
                "allow",
            )

    def terminal(self, xs: Array, ground: Array | float) -> Mask:
        low = xs[:, 2] - ground <= FALLEN_HEIGHT * self.model.parameters.standing_height
        return np.asarray(low | (tilt_cosine(xs) <= np.cos(FALLEN_TILT)))


class _HeightError(TrackingError):
    description = "it is # m too low"

    def update(self, samples: Samples) -> tuple[Array, float]:
        height = as_rigid_body(self.context.model)[0].parameters.standing_height
        return samples.wanted[..., 2] - samples.x[..., 2], _HEIGHT_TOLERANCE * height


def _headings(x: Array) -> Array:
    return headings(x[..., ORIENTATION:VELOCITY].reshape(-1, 4)).reshape(x.shape[:-1])
