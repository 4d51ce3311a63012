"""A commanded twist, brought within a vehicle's limits."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.geometry.vectors import clamp
from robot_dynamics.jit import Array
from robot_dynamics.models.envelope import Envelope
from robot_dynamics.models.model import CURVATURE, HEADING, MOTION_SIZE, SPEED, YAW_RATE


class Teleop:
    """Ramps toward the last command. A car steers to the curvature ω / v; a point has no heading.

    `rates` limits the change of speed [m/s²], and of the yaw rate [rad/s²] or, for a vehicle that
    steers, of the curvature [1/(m·s)].
    """

    def __init__(
        self, envelope: Envelope, rates: tuple[float, float], turns: bool, t: float, row: Array
    ) -> None:
        self._envelope, self._turns, self._t = envelope, turns, t
        self._steers = envelope.min_radius > 0.0
        self._rates = rates if turns else (rates[0], rates[0])
        if turns:
            self._state = row[SPEED], row[CURVATURE if self._steers else YAW_RATE]
        else:
            self._state = row[SPEED] * math.cos(row[HEADING]), row[SPEED] * math.sin(row[HEADING])
        self._wanted, self._expiry = self._state, math.inf

    def command(self, t: float, twist: tuple[float, float, float], timeout: float) -> None:
        """Take (forward, left, yaw rate), which holds for `timeout` [s]."""
        self._advance(t)
        limits, (forward, left, yaw_rate) = self._envelope, twist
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

    def sample(self, t: float, pose: Array, dt: float, steps: int) -> Array:
        """Return the motion from a pose at time t on, as `Motion.sample` does."""
        self._advance(t)
        rows, (x, y, heading), state = (
            np.empty((steps + 1, MOTION_SIZE)),
            pose.tolist(),
            self._state,
        )
        for row in rows:
            after = self._ramp(state, dt)
            speed, second = state
            if not self._turns:
                heading, speed, second = math.atan2(second, speed), math.hypot(*state), 0.0
            yaw_rate = speed * second if self._steers else second
            acceleration = (after[0] - state[0]) / dt if dt and self._turns else 0.0
            row[:] = x, y, heading, speed, yaw_rate, second * self._steers, acceleration
            way, bearing = dt * (speed + 0.5 * dt * acceleration), heading + 0.5 * dt * yaw_rate
            x, y = x + way * math.cos(bearing), y + way * math.sin(bearing)
            heading, state = heading + dt * yaw_rate, after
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
