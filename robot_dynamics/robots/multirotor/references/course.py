"""The course that a flight follows, and the setpoint that the plant takes from it."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.rotations import about_z, put_quat
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import SECOND
from robot_dynamics.models.model import Model
from robot_dynamics.planning.spatial.paths import ORDERS, YAW, Path, Polynomial, value_of
from robot_dynamics.references.setpoint import Setpoint
from robot_dynamics.robots.multirotor.references.piloting import Piloted


class Course(Path):
    """A path whose own time starts at `start` [s], plus a gap that fades to nothing."""

    path: Path
    start: float
    gap: Polynomial
    from_plant: bool  # Whether it is copied from the plant's reports.
    piloted: bool  # Whether `cmd_vel` is in charge, or may be, as this copy has missed a message.
    before: Course | None  # What holds until `start`, if that was still to come.

    def __init__(
        self,
        path: Path,
        start: float,
        gap: Polynomial,
        from_plant: bool = False,
        before: Course | None = None,
    ) -> None:
        self.path, self.start, self.gap, self.before = path, start, gap, before
        self.from_plant, self.piloted = from_plant, from_plant or isinstance(path, Piloted)
        self.duration = max(start + path.duration, gap.duration)

    def between(self, now: float, end: float) -> Course:
        """Return this course without the parts that are over by `now`, or start at `end` [s]."""
        course = self
        while course.before and course.start >= end:
            course = course.before
        waits = course.before and course.start > now
        before = course.before.between(now, end) if course.before and waits else None
        return Course(course.path, course.start, course.gap, course.from_plant, before)

    def at(self, t: float) -> Array:
        """Return the value at time t [s], shape (5, 4)."""
        return value_of(self, t)

    @method
    def add_to(self, value: Matrix, t: float) -> None:
        course = self
        while course.before and t < course.start:
            course = course.before
        course.path.add_to(value, t - course.start)
        if t < course.gap.duration:
            course.gap.add_to(value, t)


class CurrentCourse(Record):
    """Where compiled code finds a flight's course, which each live input replaces."""

    course: Course
    value: Matrix  # (5, 4) Its users may change this.

    def __init__(self, course: Course) -> None:
        self.course, self.value = course, np.zeros((ORDERS, 4))

    @method
    def evaluate(self, t: float) -> None:
        """Set `value` to the course's at time t [s]."""
        value = self.value
        for order in range(ORDERS):
            for axis in range(4):
                value[order, axis] = 0.0
        self.course.add_to(value, t)


class FlightSetpoint(Setpoint):
    """The level pose on the course, with its twist and acceleration."""

    _current: CurrentCourse

    def __init__(self, model: Model, current: CurrentCourse) -> None:
        super().__init__(model, pose_only=True, accelerates=True)
        self._current = current

    @method
    def evaluate(self, now: int) -> None:
        self._current.evaluate(now / SECOND)
        value, pose, twist = self._current.value, self.pose, self.twist
        acceleration = self.acceleration
        for i in range(3):
            pose[i], twist[i], acceleration[i] = value[0, i], value[1, i], value[2, i]
        put_quat(pose, 3, about_z(value[0, YAW]))
        twist[5], acceleration[5] = value[1, YAW], value[2, YAW]
