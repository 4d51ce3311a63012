"""A user's reference as a flight path."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.geometry.space import Block, scalar
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import Matrices, Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.planning.spatial.paths import ORDERS, YAW, Path, value_of
from robot_dynamics.references.follower import CHECKED_TIME, Follower
from robot_dynamics.references.samples import RATE, Samples
from robot_dynamics.robots.multirotor.references.course import Course
from robot_dynamics.robots.multirotor.references.flight import START_TOLERANCE, Flight

_BLOCKS = Block("position", "m"), scalar("heading", "rad"), Block("velocity", "m/s")


class _SampledPath(Path):
    """The Taylor series about the last sample. Only a change of table runs Python."""

    _table: Matrices  # (ORDERS, RATE, 4)
    _second: int = -1  # The one that the table holds.

    def __init__(self, samples: Samples, heading: float) -> None:
        self._samples, self._table = samples, np.zeros((ORDERS, RATE, 4))
        self._table[0, :, YAW], self.duration = heading, samples.end or CHECKED_TIME

    @method
    def add_to(self, value: Matrix, t: float) -> None:
        index = int(max(t, 0.0) * RATE + 1e-6)
        if index // RATE != self._second:
            self._fill(index // RATE)
        table, row, s = self._table, index % RATE, max(t, 0.0) - index / RATE
        for order in range(ORDERS):
            for axis in range(4):
                total = 0.0
                for higher in range(ORDERS - 1, order - 1, -1):
                    total = total * s / (higher - order + 1) + table[higher, row, axis]
                value[order, axis] += total

    def _fill(self, second: int) -> None:
        blocks, table = self._samples.space.split(self._samples.table(second)), self._table
        table[..., :YAW], self._second = blocks["position"], second
        if "velocity" in blocks:
            table[1:, :, :YAW] = blocks["velocity"][:-1]
        if "heading" in blocks:
            table[..., YAW:] = blocks["heading"]


class FlightFollower(Follower, Flight):
    """Follows a position, and any heading, on the run's own clock. The gap at the start fades."""

    shared_keys = ("stamped", "timeout")

    def begin(self, x0: Array, placed: bool) -> Array:
        self.samples = Samples(self.user, _BLOCKS, x0)
        self.samples.require("position")
        self.end = self.samples.end
        return super().begin(x0, placed)

    def path(self, hover: Array) -> Path:
        return _SampledPath(self.samples, hover[YAW])

    def join_path(self, here: Array, path: Path) -> Course:
        there = value_of(path, 0.0)
        gap = here[:2] - there[:2]
        gap[0, YAW] = wrap(gap[0, YAW])
        if np.abs(gap).max() < START_TOLERANCE:
            # Fading in the acceleration would lead the vehicle off the reference.
            here = np.vstack((here[:2], there[2:]))
        return Course(path, 0.0, self.fade(here, there, 0.0))

    def preview(self, now: float) -> Array:
        return self.drawn(now) if self.course is self._planned else super().preview(now)
