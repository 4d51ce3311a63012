"""The wheeled family."""

from __future__ import annotations

import math

from robot_dynamics.models.model import Model
from robot_dynamics.plant.failures.detector import Context, Detector
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.failures.tracking_errors import (
    TrackingError,
    TurnRateError,
    VelocityError,
    position_coordinates,
)
from robot_dynamics.robots.family import Defaults, Family
from robot_dynamics.robots.wheeled.off_track import OffTrack
from robot_dynamics.robots.wheeled.references.follower import PlanarFollower
from robot_dynamics.robots.wheeled.results import TwistTerm
from robot_dynamics.robots.wheeled.vehicle import Vehicle

_CAR_SIZE = 1.5  # [m], from which rviz shows a vehicle on a coarse grid


class Wheeled(Family):
    """A robot that moves in the plane."""

    references = "planar"
    follower = PlanarFollower
    log_terms = (TwistTerm,)
    viewpoint = math.radians(-55), 0.6

    @property
    def rviz(self) -> str:
        return "car" if self.model.size > _CAR_SIZE else "planar"

    @staticmethod
    def recognises(model: Model) -> bool:
        return bool(model.body and model.body.dimensions == 2)

    def defaults(self) -> Defaults:
        if isinstance(self.model, Vehicle):
            return Defaults(("mpc",), "goal_pose")
        return super().defaults()

    def crash_detectors(self, context: Context) -> list[Detector]:
        corridor = context.reference.corridor
        return [OffTrack(context, corridor)] if corridor else []

    def tracking_detector(self, context: Context) -> LostReference:
        return LostReference(context, position_coordinates(context), self._twist_errors(context))

    def _twist_errors(self, context: Context) -> list[TrackingError]:
        # A vehicle on its way to a goal is asked for no velocity.
        errors: list[TrackingError] = [VelocityError(context, at_rest=False)]
        if heading := self.model.space.slices.get("heading"):
            errors.append(TurnRateError(context, lambda x: x[..., heading.start]))
        return errors
