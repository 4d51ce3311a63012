"""Decide which of several robots share a world."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.shared import joined
from robot_dynamics.plant.swept.stepper import SweptStepper
from robot_dynamics.world.collision.collision import FIRST, GAP, SECOND
from robot_dynamics.world.world import World

_TOLERATED_OVERLAP = 0.005  # [m] that contacts undo, between two URDF robots at the start
_CONTACT_KEYS = "restitution", "integrator"
_LISTED = 4  # names in a notice
_FIX = "or set 'world.robots_collide: false'"


def share_worlds(robots: Mapping[str, Physics]) -> tuple[list[list[str]], list[str]]:
    """Give each robot its `neighbors`. Return the groups that share a world, and any warnings."""
    if len(robots) == 1:
        return [], []
    kinds: list[tuple[Any, dict[str, Physics]]] = []
    for name, physics in robots.items():
        model, plant = physics.models[0], physics.settings
        solid = model.multibody or (model.collision_shapes and not model.is_point)
        if solid and plant.robots_collide and plant.type != "external":
            own = _surroundings(physics)
            if not (alike := next((group for kind, group in kinds if kind == own), {})):
                kinds.append((own, alike))
            alike[name] = physics
    groups, notices, copies = [], [], list[str]()
    for _, alike in kinds:
        _introduce(alike)  # So that their steppers have their shapes.
        overlapping = _overlapping(alike)
        for name in overlapping:
            _introduce({name: alike[name]})
        copies += [name for name in alike if name in overlapping]
        _introduce(group := {name: own for name, own in alike.items() if name not in overlapping})
        groups += [list(group)] * (len(group) > 1)
    if copies:
        notices.append(
            f"{_listed(copies)} start inside each other, so each runs as an independent copy that"
            f" no other robot meets. Start them apart, {_FIX}"
        )
    if len(kinds) > 1:
        notices.append(
            f"{_listed([next(iter(alike)) for _, alike in kinds])} differ in their ground, objects,"
            f" physics rate or contact settings, so they do not meet. Make those the same, {_FIX}"
        )
    return groups, notices


def _introduce(group: Mapping[str, Physics]) -> None:
    for physics in group.values():
        physics.neighbors = tuple(other for other in group.values() if other is not physics)


def _listed(names: list[str]) -> str:
    *first, last = names[:_LISTED] + [f"{len(names) - _LISTED} more"] * (len(names) > _LISTED)
    return f"{', '.join(first)} and {last}"


def _surroundings(physics: Physics) -> Any:
    """Return what robots must agree on to be in one world."""
    model, plant, objects = physics.models[0], physics.settings, physics.objects
    laws = [getattr(model.parameters, key) for key in _CONTACT_KEYS if model.multibody]
    names = [entity.name for entity in objects.all]
    given = plant.model_dump(include={"rate", "ground", "map", "objects"})
    return given, names, objects.start.tolist(), laws, bool(physics.terrain)


def _overlapping(robots: Mapping[str, Physics]) -> set[str]:
    """Return those that start inside another. For one place, nothing has to be compiled."""
    places: dict[Any, list[str]] = {}
    for name, physics in robots.items():
        model, place = physics.models[0], physics.models[0].space.slices.get("position")
        values = model.parameters
        key = tuple(physics.start[place]) if place else (values.path, repr(values.mount))
        places.setdefault(key, []).append(name)
    found = {name for names in places.values() if len(names) > 1 for name in names}
    if len(places) > 1:
        found.update(*_pairs({names[0]: robots[names[0]] for names in places.values()}))
    return found


def _pairs(robots: Mapping[str, Physics]) -> Iterator[tuple[str, str]]:
    """Yield each pair of robots whose shapes overlap at the start."""
    names, first = list(robots), next(iter(robots.values()))
    steppers = [physics.stepper_of(physics.models[0]) for physics in robots.values()]
    if worlds := [stepper for stepper in steppers if isinstance(stepper, World)]:
        world = joined(robots, worlds)[0]
        x = np.concatenate([*(physics.start for physics in robots.values()), first.objects.start])
        contacts = world.touching(x, everything=True)
        contacts = contacts[(contacts[:, GAP] < -_TOLERATED_OVERLAP) & (contacts[:, SECOND] >= 0)]
        for i, j in world.tables.owners[contacts[:, (FIRST, SECOND)].astype(int)].astype(int):
            if i != j and max(i, j) < len(names):
                yield names[i], names[j]
        return
    sweeps = {}
    for (name, physics), stepper in zip(robots.items(), steppers, strict=True):
        stepper.begin(physics.start)
        sweeps[name] = stepper.sweep if isinstance(stepper, SweptStepper) else None
    for (a, own), (b, other) in itertools.combinations(sweeps.items(), 2):
        if own and other and own.meets(other) == 0.0:
            yield a, b
