"""The Family base class, and finding the family of a model."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from robot_dynamics.core import registry
from robot_dynamics.core.parts.part import Part
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.model import Model
from robot_dynamics.plant.failures.detector import Context, Detector
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.failures.obstacles import ObstacleCrash
from robot_dynamics.plant.failures.tracking_errors import configuration_coordinates
from robot_dynamics.references.reference import Reference


class Defaults(NamedTuple):
    """What a scenario gets for the blocks that it leaves out."""

    controllers: tuple[str, ...]  # The types of a chain. Naming the first brings the others.
    reference: str
    rviz: str = ""  # The name of a shipped rviz file. Without one, the robot's size decides.


class JointActions(NamedTuple):
    """How a policy's actions, which lie within ±1, become targets for the motors' positions."""

    center: Array
    scale: Array | float
    kp: float | None = None  # The motors' gain, if their default does not suit a policy.


class Family:
    """What is particular to one kind of robot. This base class suits any equations.

    Code outside `robots/` asks these members, and never which family or model class it has.
    """

    references = ""  # The group of reference types that it adds to those for any model.
    default_action = "effort"  # What a policy's action is, unless an environment says.

    def __init__(self, model: Model) -> None:
        self.model = model

    @staticmethod
    def recognises(model: Model) -> bool:
        """Tell whether a model that names no family, such as a user's, belongs to this one."""
        return False

    def defaults(self) -> Defaults:
        """Return the controllers and the reference of a scenario that names none."""
        return Defaults((self.model.default_controller,), "state")

    def limit_reference(self, reference: Reference, parts: Sequence[Part]) -> None:
        """Tell the reference the limits of the parts that follow it, for its `check`."""

    # Failures

    def detectors(self, context: Context) -> list[Detector]:
        """Return the detectors of all its failures. Allowed ones still give their metrics."""
        found = self.crash_detectors(context)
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

    # Learning

    def terminal(self, xs: Array, ground: float) -> Mask:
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
            return kind(model)
    return Family(model)
