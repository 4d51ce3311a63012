"""The multirotor family."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from robot_dynamics.core.parts.part import Part
from robot_dynamics.models.model import Model
from robot_dynamics.plant.failures.detector import Context, Detector
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.failures.tracking_errors import position_coordinates
from robot_dynamics.references.reference import Reference
from robot_dynamics.results.charts.chart import INPUTS, Sections
from robot_dynamics.results.data import LogData
from robot_dynamics.robots.articulated.falls import contact_detectors
from robot_dynamics.robots.family import Defaults, Family
from robot_dynamics.robots.multirotor.airframe import has_rotors
from robot_dynamics.robots.multirotor.crash import GroundCrash, StillOnGround
from robot_dynamics.robots.multirotor.references.flight import Flight
from robot_dynamics.robots.multirotor.references.follower import FlightFollower
from robot_dynamics.robots.multirotor.results import RotorTerm, input_charts

_CONTACT_GAP = 1e-3  # [m] within which a URDF robot rests on the ground


class Multirotor(Family):
    """A free body that hovers: on rotors, or by a user's equations."""

    references = "flying"
    follower = FlightFollower
    flies = True
    log_terms = (RotorTerm,)
    log_series = ("rotor_speed",)

    @staticmethod
    def recognises(model: Model) -> bool:
        return model.free_body and has_rotors(model)

    @property
    def rviz(self) -> str:
        return "urdf" if self.model.multibody else "quadrotor"

    @staticmethod
    def charts(log: LogData) -> Sections:
        return {INPUTS: input_charts(log)}

    def defaults(self) -> Defaults:
        return Defaults(("cascade" if has_rotors(self.model) else "lqr",), "hover")

    def limit_reference(self, reference: Reference, parts: Sequence[Part]) -> None:
        if isinstance(reference, Flight):
            tilts = (getattr(part.settings, "max_tilt", math.pi) for part in parts)
            reference.max_tilt = min(tilts, default=math.pi)

    def crash_detectors(self, context: Context) -> list[Detector]:
        if context.hits and "ground" in context.model.surroundings:  # They include its landings.
            return []
        return [GroundCrash(_at_base(context)), *contact_detectors(context)]

    def tracking_detector(self, context: Context) -> LostReference:
        grounded = StillOnGround(_at_base(context))
        return LostReference(context, position_coordinates(context), [grounded])


def _at_base(context: Context) -> Context:
    """Return the context with the ground raised to where the base is once the robot has landed."""
    if not (isinstance(context.reference, Flight) and context.model.multibody):
        return context
    return replace(context, ground=context.reference.floor + _CONTACT_GAP)
