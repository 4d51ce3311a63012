"""The Family base class, and finding the family of a model."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import Channel, Part
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.estimation.twin_settings import TwinSettings
from robot_dynamics.models.model import Model
from robot_dynamics.plant.failures.detector import Context, Detector
from robot_dynamics.plant.failures.hits import Hit
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.failures.obstacles import ObstacleCrash
from robot_dynamics.plant.failures.tracking_errors import configuration_coordinates
from robot_dynamics.references.follower import Follower, StateFollower
from robot_dynamics.references.reference import Reference
from robot_dynamics.results.charts.family import FamilyCharts
from robot_dynamics.results.term import LogTerm


class Defaults(NamedTuple):
    """What a scenario gets for the blocks that it leaves out."""

    controllers: tuple[str, ...]  # The types of a chain. Naming the first brings the others.
    reference: str


class JointActions(NamedTuple):
    """How a policy's actions, which lie within ±1, become targets for the motors' positions."""

    center: Array
    scale: Array | float
    kp: float | None = None  # The motors' gain, if their default does not suit a policy.


class Family(FamilyCharts):
    """What is particular to one kind of robot. This base class suits any equations.

    Code outside `robots/` asks these members, and never which family or model class it has. To add
    a family, subclass this in `robots/NAME/family.py`, and list it in `core/registry.py` with its
    models, references and controllers. Its models say what happens when commands stop, by
    `command_timeout`, `safe_input` and `braking_input`, because filters and controllers need that.
    """

    references = ""  # The group of reference types that it adds to those for any model.
    follower: type[Follower] = StateFollower  # What makes a user's reference one of that group.
    default_action = "effort"  # What a policy's action is, unless an environment says.
    walks = False  # Whether the height that its reference asks for is above the terrain under it.
    contact_block = ""  # The block of its state with contact forces, if it is only equations.
    log_terms: tuple[type[LogTerm], ...] = ()  # The series and metrics that it adds to a log.
    flies = False  # Whether its equations hold only off the ground, so that a fit leaves that out.
    push_strength = 1.0  # Of the page's Push button, against that for a body in the air.

    def __init__(self, model: Model, name: str = "") -> None:
        self.model, self.name = model, name

    @staticmethod
    def recognises(model: Model) -> bool:
        """Tell whether a model that names no family, such as a user's, belongs to this one."""
        return False

    def defaults(self) -> Defaults:
        """Return the controllers and the reference of a scenario that names none."""
        return Defaults((self.model.default_controller,), "state")

    def limit_reference(self, reference: Reference, parts: Sequence[Part]) -> None:
        """Tell the reference the limits of the parts that follow it, for its `check`."""

    def twin(
        self, settings: TwinSettings, sent: Mapping[str, Channel], tick: float, timeout: float
    ) -> Part:
        """Return its digital twin, given the robot's channels, physics step and command timeout."""
        raise InputError("this is for a URDF robot with a fixed base and motors. Remove it.")

    # Failures

    def detectors(self, context: Context) -> list[Detector]:
        """Return the detectors of all its failures. Allowed ones still give their metrics."""
        found = self.crash_detectors(context)
        if context.hits:
            found.append(Hit(context.hits))
        if len(context.reference.obstacles):
            found.append(ObstacleCrash(context))
        if LostReference.kind not in context.criteria.allowed:
            found.append(self.tracking_detector(context))
        return found

    def crash_detectors(self, context: Context) -> list[Detector]:
        """Return the detectors of its own failures, such as a fall or leaving the track."""
        return []

    def tracking_detector(self, context: Context) -> LostReference:
        """Return the detector of a lost reference, with the errors that this robot is judged by."""
        return LostReference(context, configuration_coordinates(context))

    def require_allowable(self, kinds: Collection[str]) -> None:
        """Raise an InputError if a run cannot go on after one of these kinds of failure."""

    # Views

    @property
    def rviz(self) -> str:
        """The name of its file in config/rviz."""
        return "planar" if self.model.body and self.model.body.dimensions else "mechanism"

    @property
    def viewpoint(self) -> tuple[float, float]:
        """The camera's azimuth and elevation [rad]. A linkage moves in the x-z plane."""
        spatial = self.model.body or self.model.multibody
        return (math.radians(-55), 0.38) if spatial else (math.radians(-80), 0.15)

    # Learning

    def terminal(self, xs: Array, ground: Array | float) -> Mask:
        """Tell in which states a run would stop by `Model.failure`, above ground at this height."""
        return np.zeros(len(xs), dtype=bool)

    def joint_actions(self) -> JointActions | None:
        """Return how actions set the motors' positions, if the robot takes such targets."""
        return None


def family_of(model: Model) -> Family:
    """Return the family that a model names, or else the first that recognises it."""
    for name in [model.family] if model.family else registry.TYPES["family"]:
        kind = registry.lookup("family", name, Family)
        if model.family or kind.recognises(model):
            return kind(model, name)
    return Family(model)
