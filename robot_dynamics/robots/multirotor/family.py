"""The multirotor family."""

from __future__ import annotations

import math
from collections.abc import Sequence

from robot_dynamics.core.parts.part import Part
from robot_dynamics.plant.failures.detector import Context, Detector
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.failures.tracking_errors import position_coordinates
from robot_dynamics.references.reference import Reference
from robot_dynamics.results.charts.chart import INPUTS, Sections
from robot_dynamics.results.log import Log
from robot_dynamics.robots.articulated.falls import contact_detectors
from robot_dynamics.robots.family import Defaults, Family
from robot_dynamics.robots.multirotor.crash import GroundCrash, StillOnGround
from robot_dynamics.robots.multirotor.references.flight import Flight
from robot_dynamics.robots.multirotor.results import RotorTerm, input_charts


class Multirotor(Family):
    """A free body that flies on rotors."""

    references = "flying"
    log_terms = (RotorTerm,)
    log_series = ("rotor_speed",)
    rviz = "quadrotor"

    @staticmethod
    def charts(log: Log) -> Sections:
        return {INPUTS: input_charts(log)}

    def defaults(self) -> Defaults:
        return Defaults(("cascade",), "hover")

    def limit_reference(self, reference: Reference, parts: Sequence[Part]) -> None:
        if isinstance(reference, Flight):
            tilts = (getattr(part.settings, "max_tilt", math.pi) for part in parts)
            reference.max_tilt = min(tilts, default=math.pi)

    def crash_detectors(self, context: Context) -> list[Detector]:
        return [GroundCrash(context), *contact_detectors(context)]

    def tracking_detector(self, context: Context) -> LostReference:
        return LostReference(context, position_coordinates(context), [StillOnGround(context)])
