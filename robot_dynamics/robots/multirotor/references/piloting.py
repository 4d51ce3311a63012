"""The flight path that `cmd_vel` asks for."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.planning.spatial.paths import ORDERS, YAW, Path
from robot_dynamics.planning.spatial.transitions import Limits, length
from robot_dynamics.references.twist import TwistRamp, ramp

_STEP = 0.02  # [s] for which the snap is constant
_MAX_STEPS = 10_000  # steps
_POLE = 8.0  # [rad/s]
# The velocity follows its command through three lags at that pole. The snap is then
# _POLE³ · command - _FEEDBACK · value, and the path would come to rest at _REST_POINT · value.
_FEEDBACK = np.array((0.0, _POLE**3, 3 * _POLE**2, 3 * _POLE, 0.0))
_REST_POINT = np.array((1.0, 3 / _POLE, 3 / _POLE**2, 1 / _POLE**3, 0.0))
_CLEARANCE = 0.25  # [m] that it climbs to before it moves sideways or turns
_FLARE = 2.5  # [1/s]: near the ground, the speed of descent over the height
_REST_TOLERANCE = 1e-9


class Piloted(Path, TwistRamp):
    """From the value `here`, a twist for `timeout` [s], and then a stop.

    The twist is (forward, left, up [m/s], yaw rate [rad/s]) in the heading frame. It is ramped
    within the limits, from `ramped` or else from the present velocity, and then smoothed. The path
    is worked out as far as it is asked for, so a timeout may be of any length. Nothing of it is
    known ahead, so its `duration` is zero.
    """

    coupled = 4
    _selected: int = -1  # The number of the step that was last asked for,
    _start: Matrix  # the path's value at its start,
    _is_last: bool  # and whether the path then rests for good.

    def __init__(
        self,
        here: Array,
        ramped: Array | None,
        twist: Array,
        timeout: float,
        limits: Limits,
        ground: float,
    ) -> None:
        cornering = math.hypot(twist[0], twist[1]) * abs(twist[YAW]) / limits.acceleration
        # Scaled as a whole, so that the curve keeps its shape.
        twist = twist / max(1.0, float(length(twist)) / limits.speed, math.sqrt(cornering))
        super().__init__(
            0.0, _turned(here[1], -here[0, YAW]) if ramped is None else ramped, np.ones(4)
        )
        self._timeout, self._limits, self._ground = timeout, limits, ground
        self._point, self._start = here.copy(), np.zeros((ORDERS, 4))
        # For each step: the path's value, and the ramp's value, target and rates.
        self._steps: deque[tuple[Array, Array, Array, Array]] = deque(maxlen=_MAX_STEPS)
        self._count = 0
        self.command(twist, timeout)
        self._append()

    @method
    def add_to(self, value: Matrix, t: float) -> None:
        step = int(max(t, 0.0) / _STEP)
        if step < self._selected or (step > self._selected and not self._is_last):
            self._select(t)
        _carry_on(self._start, clamp(t - self._selected * _STEP, -_STEP, _STEP), value)

    def ramped(self, t: float) -> Array:
        """Return the ramped twist at time t [s], for the next command to go on from."""
        self._select(t)
        _, value, target, rates = self._steps[self._selected - self._count]
        since = clamp(t - self._selected * _STEP, 0.0, _STEP)
        ramp(value := value.copy(), target, rates, self.coupled, since)
        return value

    def limited(self) -> Array:
        wanted, acceleration = self.twist.copy(), self._limits.acceleration
        height, level = _REST_POINT @ self._point[:, 2] - self._ground, [0, 1, YAW]
        if wanted[level].any():  # The ground lets it neither slide nor turn.
            wanted[level] *= clamp(2.0 * height / _CLEARANCE - 0.8, 0.0, 1.0)
            height -= _CLEARANCE
        fastest_descent = min(_FLARE * height, math.sqrt(acceleration * abs(height)))
        wanted[2] = max(wanted[2], min(-fastest_descent, self._limits.speed))
        change = np.abs(wanted - self.value) + _REST_TOLERANCE  # The limit is on its length.
        self.rates = acceleration * change / length(change)
        return wanted

    def _select(self, t: float) -> None:
        """Work out the steps up to time t [s], and select the one that holds then."""
        while self._count * _STEP <= t and not self._resting:
            self.advance(self._count * _STEP)
            _carry_on(self._point, _STEP, point := np.zeros((ORDERS, 4)))
            self._point = point
            self.target = self.limited()
            self._append()
        back = min(max(self._count - int(max(t, 0.0) / _STEP), 1), len(self._steps))
        self._selected, self._start[:] = self._count - back, self._steps[-back][0]
        self._is_last = self._resting and back == 1

    def _append(self) -> None:
        point = self._point
        point[-1] = _POLE**3 * _turned(self.value, _REST_POINT @ point[:, YAW]) - _FEEDBACK @ point
        self._resting = self.t > self._timeout and np.abs(point[1:]).max() < _REST_TOLERANCE
        self._steps.append((point, self.value.copy(), self.target, self.rates))
        self._count += 1


def _turned(twist: Array, angle: float) -> Array:
    c, s = math.cos(angle), math.sin(angle)
    return np.array((c * twist[0] - s * twist[1], s * twist[0] + c * twist[1], *twist[2:]))


@kernel
def _carry_on(start: Array, dt: float, value: Array) -> None:
    """Add to `value` what the value `start` becomes in dt [s], at constant snap."""
    for order in range(ORDERS):
        weight = 1.0
        for k in range(ORDERS - order):
            for axis in range(4):
                value[order, axis] += weight * start[order + k, axis]
            weight *= dt / (k + 1)
