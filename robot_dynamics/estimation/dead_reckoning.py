"""Filtering a wheeled vehicle by dead reckoning, from its wheel odometry and its gyro."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import scalar
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import SECOND, UNKNOWN_VARIANCE, Imu, Odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.processes import process
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.models.model import Model
from robot_dynamics.robots.wheeled.vehicle import POSE_BLOCKS
from robot_dynamics.sensors.reports import StateReport

_SPREAD = {"position": 1e-3, "heading": 1e-4, "speed": 10.0, "yaw_rate": 10.0}
_WALKS = {"speed": 0.3, "yaw_rate": 0.3}
_NO_INPUT = np.empty(0)
_SPEED, _YAW_RATE = 3, 4  # in the state
_SKID = 4.0  # σ of disagreement between the wheels and the gyro
_WINDOW = 25  # samples, whose median disagreement shows a lasting skid
_NEAR = SECOND // 10  # A gyro sample that is further from the wheels' says nothing about them.
_MOVING, _TURNING = 0.02, 0.05  # [m/s or rad/s]
_LEAST_SKID = 0.2  # In a turn, the wheels count only once a skid of this share would have shown.


def _coasting(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    return x[3] * math.cos(x[2]), x[3] * math.sin(x[2]), x[4], 0.0, 0.0


class _Rolling(Model):
    """Anything that rolls without slipping sideways, at a speed and yaw rate that wander."""

    max_step = 0.1

    def __init__(self) -> None:
        state = (*POSE_BLOCKS, scalar("speed", "m/s"), scalar("yaw_rate", "rad/s"))
        self.define(state, (), {}, _coasting)


class _Skids:
    """Tells when the wheels and the gyro disagree on a turn by more than their errors allow."""

    def __init__(self, settings: EkfSettings) -> None:
        self._stds = settings.gyro_bias_std, settings.turn_error_std, settings.pull_error_std
        self.gyro: deque[Imu] = deque(maxlen=200)  # The latest samples.
        self._misses: deque[float] = deque(maxlen=_WINDOW)
        self._turns = False
        self._seen = False  # Whether it has skidded for long. It then does so in every turn.

    def skidding(self, odometry: Odometry, bias: float) -> bool:
        """Tell whether the newest odometry may skid, given the gyro's bias [rad/s]."""
        imu = None
        for imu in reversed(self.gyro):
            if imu.stamp <= odometry.stamp:
                break
        if imu is None or abs(imu.stamp - odometry.stamp) > _NEAR:
            return False
        speed, turning = odometry.twist[::5].tolist()
        rate = imu.angular_velocity.item(2) - bias
        moving = max(abs(speed), abs(turning)) > _MOVING
        turns = min(abs(turning), abs(rate)) > _TURNING
        if turns and not self._turns:
            self._misses.clear()
        self._turns = turns
        self._misses.append((turning - rate) * moving)
        lasting = math.hypot(self._stds[0], self._stds[1] * rate, self._stds[2] * speed) ** 2
        noise = odometry.twist_covariance.item(-1) + imu.angular_velocity_covariance.item(-1)
        noise_of_median = 0.5 * math.pi * noise / len(self._misses)
        long = statistics.median(self._misses) ** 2 > _SKID**2 * (lasting + noise_of_median)
        self._seen |= long and len(self._misses) == _WINDOW
        if turns and _SKID**2 * noise_of_median > (_LEAST_SKID * rate) ** 2:
            return True
        # Wheels that stand cannot skid, so they show a bias of any likely size.
        allowed = _SKID**2 * (lasting + noise) + (0.0 if moving else 0.2**2)
        return long or (turning - rate) ** 2 > allowed or (self._seen and moving)


class WheelProcess(process.Process):
    """Integrates wheel odometry and the gyro, and learns their errors where they disagree.

    While the wheels skid, the gyro alone gives the heading.
    """

    def __init__(
        self, model: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        rolling = _Rolling()
        if rolling.space.names[: model.nx] != model.space.names:
            raise InputError(
                "wheel odometry does not show all of this model's state. Use sensors.odom, or a"
                " unicycle or kinematic_bicycle."
            )
        self._settings, self._period = settings, estimate.period / SECOND
        self.assemble(rolling, sensors, settings, _SPREAD, _WALKS)
        self.density, self._wheels = np.diag(self.density), self.terms["odom"]
        for name in set(self.terms) - {"odom", "imu"}:
            self.terms[name].starts, self.terms[name].reopens = False, True
        self._report = StateReport(model, rolling, estimate.period, estimate.delay)
        self.outputs = self._report.channels

    def after_correction(self, before: Belief, posterior: Belief) -> Belief:
        """Move P along with the direction in which errors of the wheels look like a twist."""
        (x, P), e = posterior, self.space.slices["wheel_errors"].start
        speed, turning = (x - before.x)[[_SPEED, _YAW_RATE]].tolist()
        T = np.eye(len(P))
        T[_SPEED, e] = -speed / (1.0 + x[e])
        T[_YAW_RATE, e + 1 : e + 3] = -turning / (1.0 + x[e + 1]), -speed / (1.0 + x[e + 1])
        return Belief(x, T @ P @ T.T)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self._wheels.since = None
        self._fresh: Odometry | None = None  # What has come since the last estimate.
        self._tie: tuple[Array, Array, Odometry] | None = None
        self._skids, self._bias = _Skids(self._settings), 0.0
        self._unjudged: deque[Odometry] = deque(maxlen=_WINDOW)

    def screen(self, channel: str, signal: Any) -> list[Any]:
        """Odometry is judged in `extend`, when the gyro's sample of the same stamp has come."""
        if channel == "odom" and "imu" in self.terms:
            self._unjudged.append(signal := replace(signal))
        self.observe(channel, signal)
        return [signal]

    def observe(self, channel: str, signal: Any) -> None:
        gyro = self._skids.gyro
        if channel == "odom":
            self._fresh = signal
        elif channel == "imu" and not (gyro and signal.stamp <= gyro[-1].stamp):
            gyro.append(signal)

    def resume(self, last: Belief | None) -> None:
        """The wheels have counted on through a pause, so their pose says how far the robot went."""
        super().resume(last)
        self._wheels.since = self._tie

    def extend(self, timeline: Timeline, stamp: int) -> None:
        while self._unjudged and self._unjudged[0].stamp <= stamp:
            if self._skids.skidding(odometry := self._unjudged.popleft(), self._bias):
                odometry.twist_covariance = odometry.twist_covariance.copy()
                odometry.twist_covariance[5, 5] = UNKNOWN_VARIANCE
        timeline.extend(stamp, _NO_INPUT, self.density)

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        if belief is None:
            return self._report.signals(stamp, self.prior.x, None, _NO_INPUT)
        # A twist may be that at its stamp, or the mean since the last: half a period apart.
        x, P = belief.x, belief.P.copy()
        slide = 0.5 * self._period * np.array(_coasting(x, x, None)[:3])
        P[:3, :3] += np.outer(slide, slide)
        if self._fresh:
            self._tie, self._fresh = (x[:3], P[:3, :3], self._fresh), None
        if "imu" in self.terms:
            self._bias = x.item(self.space.slices["gyro_bias"].start)
        return self._report.signals(stamp, x, P, _NO_INPUT)
