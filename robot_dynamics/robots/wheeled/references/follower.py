"""A user's reference as a motion in the plane."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.geometry.space import Block, StateSpace, scalar
from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import Mask
from robot_dynamics.models import planar
from robot_dynamics.models.planar import HEADING, SPEED, YAW_RATE
from robot_dynamics.references.differences import MARGIN
from robot_dynamics.references.follower import Follower
from robot_dynamics.references.reference import Reference
from robot_dynamics.references.samples import RATE, Samples
from robot_dynamics.robots.wheeled.references.driving import Driving, DrivingSettings
from robot_dynamics.robots.wheeled.references.teleop import planar_pose

_COURSE = scalar("direction of travel", "rad")  # No state can have this name.
_STILL = 1e-9  # [m] between two samples, within which the position stands still
_CUSP = 2.6  # [rad] between two samples, beyond which the vehicle changes gear and does not turn
_SETTING_OFF = 0.5  # [s] within which a path begins to move, unlike a goal
_CRAWL = 0.01  # [m/s] below which a path has no curvature to speak of


class _CourseSamples(Samples):
    """Adds the course: the direction of travel, or its opposite while going backwards."""

    def __init__(self, user: Reference, blocks: Sequence[Block], x0: Array, pose: Array) -> None:
        self._pose = pose
        super().__init__(user, blocks, x0)

    def completed(self, rows: Array, count: int) -> Array:
        points = rows[:, self.space.slices["position"]]
        if np.isnan(points[0, 0]):  # This is the first table.
            self.space = StateSpace((*self.space.blocks.values(), _COURSE))
            self._courses, count = np.full(len(rows), np.nan), len(rows) - MARGIN
            moves = np.diff(points[MARGIN:], axis=0)
            # A reference that stands still at first is reached head first.
            ways = (
                *moves[: int(_SETTING_OFF * RATE)],
                points[MARGIN] - self._pose[:HEADING],
                *moves,
            )
            x, y = next((way for way in ways if math.hypot(*way) > _STILL), (0.0, 0.0))
            self._bearing = self._course = math.atan2(y, x) if x or y else self._pose[HEADING]
        courses = []
        for x, y in np.diff(points[-count - 1 :], axis=0).tolist():
            if math.hypot(x, y) > _STILL:
                turn = wrap(math.atan2(y, x) - self._bearing)
                self._bearing += turn
                self._course += wrap(turn - math.pi) if abs(turn) > _CUSP else turn
            courses.append(self._course)
        self._courses = np.append(self._courses[count:], courses)
        return np.column_stack((rows, self._courses))


class PlanarFollower(Follower, Driving):
    """Follows a position on the run's own clock, until a live input takes over.

    The heading is the direction of travel, unless the reference gives one.
    """

    Settings = DrivingSettings
    METRICS = ()
    shared_keys = ("stamped", "timeout")

    def begin(self, x0: Array, placed: bool) -> Array:
        blocks, pose = self.model.space.blocks, planar_pose(self.model, x0)
        self.samples = _CourseSamples(self.user, list(blocks.values()), x0, pose)
        self.samples.require("position")
        first, later = self._rows(np.array((0.0, _SETTING_OFF)))
        if not placed and abs(later[SPEED]) > _CRAWL:  # A path starts under the vehicle.
            x0, slices = x0.copy(), self.model.space.slices
            x0[slices["position"]], x0[slices.get("heading", slice(0))] = first[:2], first[HEADING]
        super().begin(x0, placed=True)
        self.end = self.samples.end
        return x0

    def take_over(self, x: Array) -> None:
        self.begin(x, placed=True)

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        xs, us = super().horizon(t, x, p, dt, steps)
        slices = self.model.space.slices
        if self._follows and (given := slices.keys() & self.samples.space.blocks) - {"position"}:
            blocks = self.samples.at(t + dt * np.arange(steps + 1))
            for name in given:
                xs[:, slices[name]] = blocks[name][0]
        return xs, us

    def check(self, duration: float | None) -> None:
        times, limits = self.checked_times(duration), self.model.envelope
        rows = self._rows(times)
        speed, turning = np.abs(rows[:, SPEED]), np.abs(rows[:, YAW_RATE])
        # A little more is rounding, or is made up for.
        tests = {
            f"is faster than the vehicle's {limits.max_speed:g} m/s": speed
            > 1.01 * limits.max_speed,
            f"is slower than the vehicle's fixed speed, {limits.max_speed:g} m/s,": (
                (speed < 0.99 * limits.max_speed) & limits.fixed_speed
            ),
            f"turns faster than the vehicle's {limits.max_yaw_rate:g} rad/s": (
                turning > 1.01 * limits.max_yaw_rate
            ),
            f"turns more tightly than the vehicle's R_min of {limits.min_radius:.3g} m": (
                turning * limits.min_radius > 1.01 * speed + _CRAWL
            ),
        }
        self.warnings += (
            f"the reference {what} from t = {times[found.argmax()]:.2f} s"
            for what, found in tests.items()
            if found.any()
        )

    def preview(self, now: float) -> Array:
        return self.drawn(now) if self._follows else super().preview(now)

    def measure(self, time: Array, states: Array, p: Array, scored: Mask) -> dict[str, float]:
        return {}

    @property
    def _follows(self) -> bool:
        """Whether no live input has taken over."""
        return self._motion is self._planned and not self._teleop

    def _sample(self, t: float, dt: float, steps: int) -> Array:
        if self._follows:
            return self._rows(t + dt * np.arange(steps + 1))
        return super()._sample(t, dt, steps)

    def _rows(self, times: Array) -> Array:
        blocks, rows = self.samples.at(times), np.empty((len(times), planar.MOTION_SIZE))
        position, (heading, yaw_rate) = (
            blocks["position"],
            blocks.get("heading", blocks[_COURSE.name])[:2, :, 0],
        )
        forward = position[1:3, :, 0] * np.cos(heading) + position[1:3, :, 1] * np.sin(heading)
        rows[:, :HEADING], rows[:, HEADING], rows[:, YAW_RATE] = position[0], heading, yaw_rate
        rows[:, SPEED], rows[:, planar.ACCELERATION] = forward
        rows[:, planar.CURVATURE] = yaw_rate * forward[0] / np.maximum(forward[0] ** 2, _CRAWL**2)
        return rows
