"""A scenario's events in a batch, where each copy meets them at its own time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.plant.physics import NEVER, Physics
from robot_dynamics.simulation.batch.copies import Copies

_WRENCH = {"external_force": slice(0, 3), "external_torque": slice(3, 6)}


class _Change(NamedTuple):
    """All that happens at one tick, because events begin or pushes end."""

    phase: int  # The index in `Copies.models` of the model from then on.
    replaced: set[str]  # The parameters that get a new value.
    wind: Array | None  # The steady wind [m/s] from then on, if an event has set one.
    wrenches: Array  # For each link that may be pushed, the sum of the pushes from then on.
    shifts: list[Array]  # In tangent coordinates.


class Events:
    """Applies the events to copies, and undoes them at a reset.

    An event's value of a parameter replaces a copy's own until the copy is reset.
    """

    def __init__(self, physics: Physics, copies: Copies) -> None:
        self._copies, self._space, self._defaults = copies, physics.space, copies.parameters()
        changes = _changes(physics, set(self._defaults))
        self._ticks = np.array([*changes, NEVER])
        calm = np.zeros((max(len(physics.pushed_links), 1), 6))
        self._changes = [_Change(0, set(), None, calm, []), *changes.values()]
        self._applied = np.zeros(len(copies.x), np.int64)  # How many changes each copy has met.
        # By parameter, what each copy was given: for all its episodes, and as far as no event has
        # replaced that in this one. NaN stands for nothing.
        self._given: dict[str, Array] = {}
        self._current: dict[str, Array] = {}

    def set(self, name: str, values: Array, rows: Indices) -> None:
        """Give a parameter these values in these copies, now and after each reset."""
        if name not in self._given:
            shape = 2, len(self._applied), len(self._defaults[name])
            self._given[name], self._current[name] = np.full(shape, np.nan)
        self._given[name][rows] = self._current[name][rows] = values
        if name not in _WRENCH:
            self._copies.set(name, values, rows)
            return
        for index, own in groups(self._applied[rows], rows):
            self._write_surroundings(self._changes[index], own)

    def rewind(self, rows: Indices) -> None:
        """Undo the events in copies that are about to be reset."""
        if not len(rows := rows[self._applied[rows] > 0]):
            return
        self._applied[rows] = 0
        for name, values in self._given.items():
            self._current[name][rows] = values[rows]
        self._use(0, rows[self._copies.phases[rows] > 0])
        self._write_surroundings(self._changes[0], rows)

    def apply(self, rows: Indices) -> Indices:
        """Apply what is due in these copies, and return the steps until each one's next change."""
        copies = self._copies
        due = rows[self._ticks[self._applied[rows]] <= copies.ticks[rows]]
        self._applied[due] += 1
        for index, own in groups(self._applied[due], due):
            change = self._changes[index]
            for name in change.replaced & self._current.keys():
                self._current[name][own] = np.nan
            if change.phase != self._changes[index - 1].phase:
                self._use(change.phase, own)
            self._write_surroundings(change, own)
            for shift in change.shifts:
                copies.state[own] = self._space.plus(copies.state[own], shift)
        waits: Indices = self._ticks[self._applied[rows]] - copies.ticks[rows]
        return waits

    def _use(self, phase: int, rows: Indices) -> None:
        """Give copies another model's parameters, apart from those that are still their own."""
        if not len(rows):
            return
        self._copies.use(phase, rows)
        for name, values in self._current.items():
            own = rows[~np.isnan(values[rows, 0])]
            self._copies.set(name, values[own], own)

    def _write_surroundings(self, change: _Change, rows: Indices) -> None:
        """A push adds to a copy's steady force or torque."""
        copies, defaults = self._copies, self._defaults
        for name in _WRENCH.keys() & defaults.keys():
            push = change.wrenches[0, _WRENCH[name]][: len(defaults[name])]
            copies.set(name, self._own(name, np.zeros_like(push), rows) + push, rows)
        if len(change.wrenches) > 1:
            copies.push_links(change.wrenches[1:], rows)
        if "wind" in defaults:
            wind = defaults["wind"] if change.wind is None else change.wind
            copies.set("wind", self._own("wind", wind, rows), rows)

    def _own(self, name: str, otherwise: Array, rows: Indices) -> Array:
        if name not in self._current:
            return np.tile(otherwise, (len(rows), 1))
        values = self._current[name][rows]
        return np.where(np.isnan(values), otherwise, values)


def groups(labels: Indices, rows: Indices) -> list[tuple[int, Indices]]:
    """Return each label that occurs, with the rows that have it."""
    if len(labels) and labels.min() == labels.max():  # The usual case needs no sorting.
        return [(int(labels[0]), rows)]
    return [(label, rows[labels == label]) for label in np.unique(labels).tolist()]


def _changes(physics: Physics, parameters: set[str]) -> dict[int, _Change]:
    """Return the changes by rising tick. They are rounded and summed as in the plant."""
    dt, links, events = physics.dt, physics.pushed_links, physics.events
    starts = np.array([round(event.at / dt) for event in events])
    lengths = np.array([max(1, round(event.duration / dt)) for event in events])
    ends = starts + lengths * [bool(event.push or event.twist) for event in events]
    found, phase, wind = {}, 0, None
    for tick in sorted({*starts.tolist(), *ends.tolist()}):
        replaced, shifts, wrenches = set[str](), [], np.zeros((max(len(links), 1), 6))
        for event in (events[i] for i in np.flatnonzero(starts == tick)):
            phase += bool(event.parameters)
            replaced |= event.parameters.keys()
            if "link_friction" in event.parameters:
                replaced |= {name for name in parameters if name.startswith("link_friction.")}
            if event.parameters.get("preset"):
                replaced |= parameters - {*physics.model.surroundings}
            if event.wind:
                wind, replaced = np.array(event.wind), replaced | {"wind"}
            if event.shift:
                shifts.append(physics.space.per_axis(event.shift, lowest=-1e6))
        for i in np.flatnonzero((starts <= tick) & (tick < ends)):
            event = events[i]
            impulse = np.array((*(event.push or (0, 0, 0)), *(event.twist or (0, 0, 0))))
            wrenches[links.index(event.link) if event.link else 0] += impulse / (lengths[i] * dt)
        found[tick] = _Change(phase, replaced, wind, wrenches, shifts)
    return found
