"""A commanded twist, brought within a vehicle's limits."""

from __future__ import annotations

import cmath
import itertools
import math

import numpy as np

from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Twist
from robot_dynamics.models.model import Model
from robot_dynamics.models.planar import CURVATURE, HEADING, MOTION_SIZE, SPEED, YAW_RATE
from robot_dynamics.references.reference import accepted
from robot_dynamics.references.twist import CmdVelSettings

_LEASH, _YAW_LEASH = 0.5, 1.0  # How far from the vehicle its reference may get, in sizes and rad.


class TwistSettings(CmdVelSettings):
    """Follow `cmd_vel` alone."""

    max_acceleration: float | None = setting(
        None, "of planned moves and of cmd_vel; default: 1, or 2 for a car", "m/s²", gt=0, le=1e3
    )
    max_yaw_acceleration: float = setting(3.0, "of cmd_vel", "rad/s²", gt=0, le=1e6)
    steering_time: float = setting(0.5, "a car's, from straight to full lock on cmd_vel", "s", gt=0)


def planar_pose(model: Model, x: Array) -> Array:
    """Return x, y [m] and the heading [rad], which is zero for a point."""
    slices = model.space.slices
    return np.append(x[slices["position"]], x[slices["heading"]] if "heading" in slices else 0.0)


def planar_twist(signal: Twist, now: int, health: Health) -> tuple[float, float, float] | None:
    """Return (forward, left, yaw rate), or count the signal as dropped."""
    if accepted(signal.twist, "cmd_vel", now, health):
        return signal.twist[0], signal.twist[1], signal.twist[5]
    return None


class Teleop:
    """Ramps toward the last command. A car steers to the curvature ω / v; a point has no heading.

    It starts at time t [s] from a row of a motion, and changes speed by `acceleration` [m/s²].
    """

    def __init__(
        self, model: Model, settings: TwistSettings, acceleration: float, t: float, row: Array
    ) -> None:
        self._model, self._t = model, t
        self._turns, radius = "heading" in model.space.blocks, model.envelope.min_radius
        self._steers = radius > 0.0
        # The second state is the curvature, the yaw rate, or a point's speed along y.
        turning = (
            1.0 / (radius * settings.steering_time) if radius else settings.max_yaw_acceleration
        )
        self._rates = acceleration, turning if self._turns else acceleration
        # Wheels go as they are told. A boat slides, and a point has no way to hold its speed but
        # feedback, so these chase a pose that moves as commanded.
        self._chases = not self._turns or bool(np.isnan(model.along(row[None], model.p)[0]).any())
        self._chased: tuple[float, Array] | None = None  # When, and where it was then.
        if self._turns:
            self._state = row[SPEED], row[CURVATURE if self._steers else YAW_RATE]
        else:
            self._state = row[SPEED] * math.cos(row[HEADING]), row[SPEED] * math.sin(row[HEADING])
        self._wanted, self._expiry = self._state, math.inf

    def command(self, t: float, twist: tuple[float, float, float], timeout: float) -> None:
        """Take (forward, left, yaw rate), which holds for `timeout` [s]."""
        self._advance(t)
        limits, (forward, left, yaw_rate) = self._model.envelope, twist
        top = limits.max_speed
        if limits.fixed_speed:
            forward = top
        if not self._turns:
            self._wanted = clamp(forward, -top, top), clamp(left, -top, top)
        elif self._steers:
            most = 1.0 / limits.min_radius
            bend = clamp(yaw_rate / forward, -most, most) if forward else self._state[1]
            self._wanted = clamp(forward, -top, top), bend
        else:  # Both are scaled alike, so that the robot stays on the commanded arc.
            excess = max(1.0, abs(forward) / top, abs(yaw_rate) / limits.max_yaw_rate)
            self._wanted = forward / excess, yaw_rate / excess
        self._expiry = t + timeout

    @property
    def goal(self) -> tuple[float, float, float]:
        """The last command as (forward, left, yaw rate), within the vehicle's limits."""
        forward, second = self._wanted
        if not self._turns:
            return forward, second, 0.0
        return forward, 0.0, forward * second if self._steers else second

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        """As `Reference.horizon`."""
        xs, us = self._model.along(self.sample(t, x, dt, steps), p)
        for block in () if self._chases else ("position", "heading"):
            xs[:, self._model.space.slices[block]] = np.nan
        return xs, us

    def sample(self, t: float, x: Array, dt: float, steps: int) -> Array:
        """Return the motion from time t on, as `Motion.sample` does, for a vehicle in state x."""
        self._advance(t)
        pose = planar_pose(self._model, x)
        return self._rows(self._chase(t, pose) if self._chases else pose, dt, steps)

    def _chase(self, t: float, pose: Array) -> Array:
        """Move the chased pose on, but keep it near the vehicle's, so that nothing winds up."""
        then, last = self._chased or (t, pose)
        gap = self._rows(last, max(0.0, t - then), 1)[1, :SPEED] - pose
        leash = _LEASH * self._model.size
        gap[:HEADING] *= leash / max(math.hypot(gap[0], gap[1]), leash)
        gap[HEADING] = clamp(wrap(gap[HEADING]), -_YAW_LEASH, _YAW_LEASH)
        self._chased = max(t, then), pose + gap
        return self._chased[1]

    def _rows(self, pose: Array, dt: float, steps: int) -> Array:
        if not self._turns:
            return self._point_rows(pose, dt, steps)
        rows, state = np.empty((steps + 1, MOTION_SIZE)), self._state
        x, y, heading = pose.tolist()
        for row in rows:
            after = self._ramp(state, dt)
            speed, second = state
            yaw_rate = speed * second if self._steers else second
            acceleration = (after[0] - state[0]) / dt if dt else 0.0
            row[:] = x, y, heading, speed, yaw_rate, second * self._steers, acceleration
            way, bearing = dt * (speed + 0.5 * dt * acceleration), heading + 0.5 * dt * yaw_rate
            x, y = x + way * math.cos(bearing), y + way * math.sin(bearing)
            heading, state = heading + dt * yaw_rate, after
        return rows

    def _point_rows(self, pose: Array, dt: float, steps: int) -> Array:
        """A point heads the way that it moves, or is about to. Vectors here are complex."""
        rows, at = np.empty((steps + 1, MOTION_SIZE)), complex(pose[0], pose[1])
        velocities = [complex(*self._ramp(self._state, k * dt)) for k in range(steps + 2)]
        for row, (velocity, after) in zip(rows, itertools.pairwise(velocities), strict=True):
            speed, heading = abs(velocity), cmath.phase(velocity or after)
            ahead = (after - velocity) / cmath.rect(dt, heading) if dt else 0j
            yaw_rate = ahead.imag / speed if speed else 0.0
            row[:] = at.real, at.imag, heading, speed, yaw_rate, 0.0, ahead.real
            at += 0.5 * dt * (velocity + after)
        return rows

    def _advance(self, t: float) -> None:
        if t > self._expiry:
            self._advance(self._expiry)
            self._expiry = math.inf
            self.command(self._t, (0.0, 0.0, 0.0), math.inf)
        self._state, self._t = self._ramp(self._state, max(0.0, t - self._t)), max(t, self._t)

    def _ramp(self, state: tuple[float, float], dt: float) -> tuple[float, float]:
        (a, b), (rate_a, rate_b) = self._wanted, self._rates
        return (
            clamp(a, state[0] - rate_a * dt, state[0] + rate_a * dt),
            clamp(b, state[1] - rate_b * dt, state[1] + rate_b * dt),
        )
