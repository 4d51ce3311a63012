"""Choosing the detectors that suit a robot and its scenario."""

from __future__ import annotations

from dataclasses import dataclass

from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.plant.failures.crashes import GroundCrash, ObstacleCrash
from robot_dynamics.plant.failures.detector import Detector
from robot_dynamics.plant.failures.falls import Fall, Impact, stands
from robot_dynamics.plant.failures.track import OffTrack
from robot_dynamics.plant.failures.tracking import LostReference
from robot_dynamics.plant.physics import Physics
from robot_dynamics.references.reference import Reference


@dataclass(frozen=True)
class Criteria:
    """What a scenario says about failures."""

    allowed: frozenset[str]  # The kinds that do not count.
    distance: float  # [m] from the reference that is tolerated
    after: float  # [s] before which a lost reference may still be regained
    start: float  # [s] at which the controller takes over


def detectors(
    physics: Physics, reference: Reference, criteria: Criteria, count: int, dt: float
) -> list[Detector]:
    """Return those for `count` copies that are sampled every dt [s], allowed kinds included."""
    model, ground, start = physics.models[0], physics.terrain, physics.start
    found: list[Detector] = []
    if model.reference_group == "flying":
        found.append(GroundCrash(count, physics.ground))
    if isinstance(model, Urdf) and ground and stands(model, ground):
        found += [Impact(model, count, ground), Fall(model, count, start, ground)]
    if len(reference.obstacles):
        found.append(ObstacleCrash(model, count, reference.obstacles))
    if corridor := reference.corridor():
        found.append(OffTrack(model, count, start, corridor))
    if LostReference.kind not in criteria.allowed:
        limits = physics.ground, criteria.distance, criteria.after, criteria.start
        found.append(LostReference(model, count, reference, dt, *limits))
    return found
