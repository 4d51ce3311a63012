"""Turn `cmd_vel` into a motion in the plane, within a vehicle's limits."""

from __future__ import annotations

import cmath
import itertools
import math

import numpy as np

from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Trajectory
from robot_dynamics.models.model import Model
from robot_dynamics.models.planar import CURVATURE, HEADING, MOTION_SIZE, SPEED, YAW_RATE
from robot_dynamics.references.twist import CmdVelSettings, TwistRamp, ramp

MAX_OFFSET, _MAX_YAW_OFFSET = 0.5, 1.0  # of a reference from its vehicle, in sizes and [rad]


class TwistSettings(CmdVelSettings):
    """Follow the velocity on `cmd_vel`, and ignore goals."""

    max_acceleration: float | None = setting(
        None,
        "acceleration limit for planned motions and cmd_vel; default: 1 m/s², or 2 m/s² for a car",
        "m/s²",
        gt=0,
        le=1e3,
    )
    max_yaw_acceleration: float = setting(
        3.0, "limit of the yaw acceleration while following cmd_vel", "rad/s²", gt=0, le=1e6
    )
    steering_time: float = setting(
        0.5,
        "time that a car takes to steer from straight to full lock while following cmd_vel",
        "s",
        gt=0,
    )


def planar_pose(model: Model, x: Array) -> Array:
    """Return x, y [m] and the heading [rad], which is zero for a point."""
    slices = model.space.slices
    heading = x[slices["heading"]].tolist() if "heading" in slices else [0.0]
    return np.array(x[slices["position"]].tolist() + heading)


def lacks_velocities(model: Model) -> bool:
    """Tell whether `model.along` gives only a motion's poses, as it does for a user's model."""
    return type(model).along is Model.along


def put_twist(point: Trajectory, row: Array, model: Model) -> None:
    """Make the twist of a reported point that of a motion's row, in the world's axes."""
    velocity = cmath.rect(row[SPEED], row[HEADING])
    yaw_rate = row[YAW_RATE] if "heading" in model.space.blocks else 0.0
    point.velocities[0, 0] = velocity.real, velocity.imag, 0.0, 0.0, 0.0, yaw_rate


class Teleop(TwistRamp):
    """Ramps the speed, and a car's curvature ω / v, a yaw rate, or a point's speed along y.

    It starts at time t [s] from a row of a motion, and changes speed by `acceleration` [m/s²].
    """

    def __init__(
        self, model: Model, settings: TwistSettings, acceleration: float, t: float, row: Array
    ) -> None:
        self._model, self._timeout, radius = model, settings.timeout, model.envelope.min_radius
        self._turns, self._steers = "heading" in model.space.blocks, radius > 0.0
        if not self._turns:
            velocity = cmath.rect(row[SPEED], row[HEADING])
            value, rate = (velocity.real, velocity.imag), acceleration
        elif self._steers:
            value, rate = (row[SPEED], row[CURVATURE]), 1.0 / (radius * settings.steering_time)
        else:
            value, rate = (row[SPEED], row[YAW_RATE]), settings.max_yaw_acceleration
        super().__init__(t, np.array(value), np.array((acceleration, rate)))
        # Wheels go as they are told. A boat slides, and a point has no way to hold its speed but
        # feedback, so these track a pose that moves as commanded.
        self._tracks_pose = not self._turns or np.isnan(model.along(row[None], model.p)[0]).any()
        self._pose: tuple[float, Array] | None = None  # When, and where it was then.

    def limited(self) -> Array:
        limits, (forward, left, _, yaw_rate) = self._model.envelope, self.twist.tolist()
        top = limits.max_speed
        forward = top if limits.fixed_speed else forward
        if not self._turns:
            return np.clip((forward, left), -top, top)
        if self._steers:
            most = 1.0 / limits.min_radius
            curvature = clamp(yaw_rate / forward, -most, most) if forward else self.value[1]
            return np.array((clamp(forward, -top, top), curvature))
        # Both are scaled alike, so that the robot stays on the commanded arc.
        excess = max(1.0, abs(forward) / top, abs(yaw_rate) / limits.max_yaw_rate)
        return np.array((forward / excess, yaw_rate / excess))

    def receive(self, twist: Array, t: float) -> None:
        """Take a `cmd_vel` that arrives at time t [s]."""
        self.advance(t)
        self.command(twist, t + self._timeout)

    @property
    def limited_twist(self) -> tuple[float, float, float]:
        """The last command as (forward, left, yaw rate), within the vehicle's limits."""
        forward, second = self.target.tolist()
        if not self._turns:
            return forward, second, 0.0
        return forward, 0.0, forward * second if self._steers else second

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        """As `Reference.horizon`."""
        xs, us = self._model.along(self.sample(t, x, dt, steps), p)
        for block in () if self._tracks_pose else ("position", "heading"):
            xs[:, self._model.space.slices[block]] = np.nan
        return xs, us

    def sample(self, t: float, x: Array, dt: float, steps: int) -> Array:
        """Return the motion from time t on, as `Motion.sample` does, for a vehicle in state x."""
        self.advance(t)
        pose = planar_pose(self._model, x)
        return self._rows(self._advance_pose(t, pose) if self._tracks_pose else pose, dt, steps)

    def _advance_pose(self, t: float, pose: Array) -> Array:
        """Move the tracked pose on, but keep it near the vehicle's, so that nothing winds up."""
        then, last = self._pose or (t, pose)
        gap = self._rows(last, max(0.0, t - then), 1)[1, :SPEED] - pose
        if self._turns:  # To make up for a sideways slide, it would have to turn unasked.
            ahead = np.array((math.cos(pose[HEADING]), math.sin(pose[HEADING])))
            gap[:HEADING] = (gap[:HEADING] @ ahead) * ahead
        most = MAX_OFFSET * self._model.size
        gap[:HEADING] *= most / max(math.hypot(gap[0], gap[1]), most)
        gap[HEADING] = clamp(wrap(gap[HEADING]), -_MAX_YAW_OFFSET, _MAX_YAW_OFFSET)
        self._pose = max(t, then), pose + gap
        return self._pose[1]

    def _rows(self, pose: Array, dt: float, steps: int) -> Array:
        if not self._turns:
            return self._point_rows(pose, dt, steps)
        rows: list[float] = []
        (x, y, heading), steers, half = pose.tolist(), self._steers, 0.5 * dt
        for (speed, second), after in itertools.pairwise(self._ramped(dt, steps + 1)):
            yaw_rate, curvature = (speed * second, second) if steers else (second, 0.0)
            acceleration = (after[0] - speed) / dt if dt else 0.0
            rows += x, y, heading, speed, yaw_rate, curvature, acceleration
            way, bearing = dt * (speed + half * acceleration), heading + half * yaw_rate
            x, y = x + way * math.cos(bearing), y + way * math.sin(bearing)
            heading += dt * yaw_rate
        return np.array(rows).reshape(-1, MOTION_SIZE)

    def _point_rows(self, pose: Array, dt: float, steps: int) -> Array:
        """A point heads the way that it moves, or is about to. Vectors here are complex."""
        rows, at = np.empty((steps + 1, MOTION_SIZE)), complex(pose[0], pose[1])
        velocities = [complex(*value) for value in self._ramped(dt, steps + 1)]
        for row, (velocity, after) in zip(rows, itertools.pairwise(velocities), strict=True):
            speed, heading = abs(velocity), cmath.phase(velocity or after)
            ahead = (after - velocity) / cmath.rect(dt, heading) if dt else 0j
            yaw_rate = ahead.imag / speed if speed else 0.0
            row[:] = at.real, at.imag, heading, speed, yaw_rate, 0.0, ahead.real
            at += 0.5 * dt * (velocity + after)
        return rows

    def _ramped(self, dt: float, count: int) -> list[list[float]]:
        """Return `value` now, and after each of `count` steps of dt [s]."""
        values, target, rates = [self.value.tolist()], self.target.tolist(), self.rates.tolist()
        while len(values) <= count and values[-1] != target:
            values.append(values[-1].copy())
            ramp(values[-1], target, rates, self.coupled, dt)
        return values + values[-1:] * (count + 1 - len(values))
