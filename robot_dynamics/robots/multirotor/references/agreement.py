"""Compare a controller's copy of a flight reference with what the plant's copy reports."""

from __future__ import annotations

import math
from collections.abc import Callable

from robot_dynamics.core.geometry.vectors import norm, sub, vec
from robot_dynamics.core.parts.buffers import Inbox, TrajectoryBuffer
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import SECOND, Trajectory
from robot_dynamics.robots.multirotor.references.course import CurrentCourse
from robot_dynamics.robots.multirotor.references.flight import Flight

_MISMATCH, _MISMATCH_TIME = 0.05, 0.1  # [m] from the plant's reference for [s], to give up our own


class Agreement(Inbox):
    """Takes the plant's reports, and makes the flight follow them if the two keep differing.

    They differ if this copy missed a goal, as a restarted node has. `followed` is then told the
    time [ns] of each report that it follows.
    """

    buffer: TrajectoryBuffer
    _current: CurrentCourse
    _agreed: float  # When they last matched [s].

    def __init__(self, flight: Flight, followed: Callable[[int], None]) -> None:
        self._flight, self._current, self._followed = flight, flight.current, followed
        self.buffer = TrajectoryBuffer(flight.make_setpoint().report(0))

    def receive(self, reported: Trajectory, now: int) -> None:
        """Take the first point of a report of any shape."""
        buffer = self.buffer
        buffer.stamp, buffer.values[:] = reported.stamp, 0.0 if reported.poses.size else math.nan
        for name, place in buffer.places.items():
            if not (given := getattr(reported, name)).size:
                break
            buffer.values[place] = given[0, 0]
        self.take(now)

    @method
    def take(self, now: int) -> None:
        current, stamp = self._current, self.buffer.stamp
        if abs(stamp - now) >= SECOND:
            return
        t = stamp / SECOND
        current.evaluate(t)
        distance = norm(sub(vec(current.value[0], 0), vec(self.buffer.values, 0)))
        if distance < _MISMATCH and not current.course.from_plant:
            self._agreed = t
        if t - self._agreed >= _MISMATCH_TIME:
            self._follow(now)

    def _follow(self, now: int) -> None:
        if self._flight.follow(self.buffer.read()):
            self._followed(now)
