"""A filter for each joint of a floating robot, which integrates its measured speed.

Contact makes a joint's acceleration unknown, so its speed is taken as it is measured. A missing
speed is found from the positions. A reading that the outlier gate holds back counts as missing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import turned
from robot_dynamics.core.geometry.vectors import put, scale, sub, vec
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.buffers import JointBuffer
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import EMPTY, SECOND, JointState, finite
from robot_dynamics.estimation.kalman.entries import NEVER
from robot_dynamics.estimation.outliers import Limits, OutlierGate
from robot_dynamics.models.model import Model

_MEAN_SPEED_SHARE = 0.1  # of a change in speed between two samples, by which its mean may be off
_JUMP_SIGMAS = 4.0  # A position that misses by this many σ has jumped.
_OUTLIER_SIGMAS = 8.0  # σ by which a reading must be out of reach to be held back
# What a joint can do between two samples: the change of its speed [rad/s or m/s], and how far its
# mean speed may lie outside those at the two ends, at once and with time [1/s].
_SPEED_JUMP, _OVERSHOOT, _OVERSHOOT_RATE = 30.0, 3.0, 100.0
_GATE_SPEED = 10.0  # [rad/s or m/s]. A position that suddenly moves faster is held back.
_GATE_SIGMAS = 3.0  # times a reading's RMS step, on top of that
_SMOOTHING = 0.6  # Weight of the newest difference of positions, in a speed that is not measured.
_COASTING_TIME = 0.05  # [s] in which the speed of a joint without any reading dies away
_MAX_AGE = SECOND // 2  # The age from which a joint's speed says nothing about its position.


class JointFilter(Record):
    """Filters the joints that `term`, the encoders' measurement, picks out of a signal."""

    stamp: int  # Of the newest sample.
    # Its valid positions and speeds. A position that is held back or has jumped is NaN, and a speed
    # that is missing or held back gives way to the estimate.
    sample: Array
    position: Array
    velocity: Array
    known: bool  # Whether each joint's position has been measured.
    speed_std: float  # The noise of the least certain speed.
    position_std: float
    output: JointBuffer
    _gate: OutlierGate
    _measured_std: float
    _noise: Array
    _variances: Array  # of the positions

    def __init__(self, term: Any, names: tuple[str, ...]) -> None:
        self.term, self.names, self._noise, n = term, names, term.noise.copy(), len(names)
        self.position_std, self._measured_std = np.sqrt(term.noise.reshape(2, n).max(axis=1))
        steps = _OUTLIER_SIGMAS * np.sqrt(2.0 * term.noise) + np.repeat((0.0, _SPEED_JUMP), n)
        self._limits = Limits(steps, np.repeat((_GATE_SPEED, 0.0), n))
        self.sample = np.zeros(2 * n)
        self.position, self.velocity, self._variances = np.zeros((3, n))

    def reset(self, rejected: list[str]) -> None:
        """Forget all samples. From now on, add "joint_states" to `rejected` for each outlier."""
        self._rejected, self.speed_std = rejected, self._measured_std
        self.stamp, self.known = NEVER, False
        self.output = JointBuffer(JointState(0, self.names, self.position, self.velocity, EMPTY))

    def take(self, signal: JointState) -> JointState:
        """Learn from any sample, unless it is no newer than the last, and return its valid part."""
        n, stamp, sample = len(self.names), signal.stamp, self.sample
        if stamp <= self.stamp:
            return signal
        sample[:] = self.term.values(signal)
        if stamp - self.stamp > _MAX_AGE:
            self._gate = OutlierGate(2 * n, self._limits, _GATE_SIGMAS)
            self._gate.check(signal, sample)
            self._variances[:] = self._noise[:n]
            self.position[:], self.velocity[:] = sample[:n], np.nan_to_num(sample[n:])
            self.stamp, self.known = stamp, finite(self.position)
            return signal
        accepted, outliers = self._gate.check(signal, sample)
        if outliers:
            self._rejected.append("joint_states")
        if not accepted:
            sample[self._gate.jumped()] = math.nan
        self._blend(stamp)
        return JointState(stamp, self.names, sample[:n].copy(), sample[n:].copy())

    @method
    def passes(self, stamp: int, values: Array) -> bool:
        """Learn from all positions and speeds if the gate passes them at once. Tell if it does."""
        if not 0 < stamp - self.stamp <= _MAX_AGE:
            return False
        sample, gated = self.sample, self._gate.values
        for i in range(len(sample)):
            sample[i] = gated[i] = values[i]
        if not self._gate.passes(stamp):
            return False
        self._blend(stamp)
        return True

    @method
    def report(self, stamp: int, speeds: Array) -> None:
        """Send the joints at another stamp, at which they have these speeds."""
        if not self.known:
            self._report_unknown(stamp)
            return
        out, age = self.output, min(stamp - self.stamp, _MAX_AGE) / SECOND
        for i in range(len(speeds)):
            out.position[i] = self.position[i]
        self._allow_for_turns(out.position, age)
        for i in range(len(speeds)):
            out.position[i] += 0.5 * age * (self.velocity[i] + speeds[i])
            out.velocity[i] = speeds[i]
        out.stamp, out.sent = stamp, True

    def _report_unknown(self, stamp: int) -> None:
        self.output.put(JointState(stamp, self.names))

    @method
    def _allow_for_turns(self, position: Array, dt: float) -> None:
        """Add what the integral of the speeds over dt [s] will miss, which is nothing here."""

    @method
    def _blend(self, stamp: int) -> None:
        """Correct the estimate by `sample`, and leave the valid part of that."""
        sample, noise, variances, n = self.sample, self._noise, self._variances, len(self.position)
        dt, self.stamp, self.speed_std = (stamp - self.stamp) / SECOND, stamp, self._measured_std
        total = 0.0
        self._allow_for_turns(self.position, dt)
        for i in range(n):
            position, speed, before = sample[i], sample[n + i], self.velocity[i]
            measured = not math.isnan(speed)
            if not measured:
                speed, derived = before, _SMOOTHING * 1.2 * self.position_std / dt
                self.speed_std = max(self._measured_std, derived)

            # Compare the position with where these speeds could have taken the joint.
            expected, change = self.position[i] + 0.5 * dt * (before + speed), abs(speed - before)
            variance = variances[i] + dt * dt * (noise[n + i] + _MEAN_SPEED_SHARE * change * change)
            leeway = 0.5 * change + (_OVERSHOOT if measured else _SPEED_JUMP)
            residual, std = position - expected, math.sqrt(variance + noise[i])
            jumped = abs(residual) > dt * (leeway + _OVERSHOOT_RATE * dt) + _OUTLIER_SIGMAS * std
            if jumped:
                sample[i] = math.nan

            if math.isnan(position):
                speed *= 1.0 if measured else math.exp(-dt / _COASTING_TIME)
                position, variances[i] = expected, variance
            elif jumped or math.isnan(residual):
                variances[i] = noise[i]
            elif measured:
                variance = residual * residual if abs(residual) > _JUMP_SIGMAS * std else variance
                gain = variance / (variance + noise[i])
                position, variances[i] = expected + gain * residual, (1.0 - gain) * variance
            else:
                speed, variances[i] = speed + _SMOOTHING * residual / dt, noise[i]
            self.position[i], self.velocity[i], sample[n + i] = position, speed, speed
            total += position + speed
        self.known |= math.isfinite(total)


class _BallJointFilter(JointFilter):
    """A ball joint's rotation vector is not the integral of its angular velocity."""

    balls: Indices  # The first coordinate of each.

    @method
    def _allow_for_turns(self, position: Array, dt: float) -> None:
        for k in range(len(self.balls)):
            i = self.balls[k]
            turn = scale(dt, vec(self.velocity, i))
            put(position, i, sub(turned(vec(position, i), turn), turn))


def joint_filter(term: Any, robot: Model) -> JointFilter:
    """Return the filter for a robot's joints, given its encoders' measurement."""
    if not (robot.multibody and len(balls := robot.multibody.tree.balls)):
        return JointFilter(term, robot.joint_names)
    found = _BallJointFilter(term, robot.joint_names)
    found.balls = balls[:, 0].copy()
    return found
