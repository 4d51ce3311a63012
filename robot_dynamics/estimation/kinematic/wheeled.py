"""The kinematic process for a vehicle with `sensors.wheels`, in that vehicle's own states."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.rotations import heading, headings, wrap
from robot_dynamics.core.geometry.space import Block, StateSpace, scalar
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import SECOND, UNKNOWN_VARIANCE, Array, Odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kinematic import model as at
from robot_dynamics.estimation.kinematic.memory import Tracked
from robot_dynamics.estimation.kinematic.process import KinematicProcess
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import NumericalTerm
from robot_dynamics.sensors.reports import StateReport

_ROWS = [0, 1, 5, 6, 11]  # of a pose and a twist, that the vehicle's states are
_SQUARE = np.ravel_multi_index(np.ix_(_ROWS, _ROWS), (12, 12))  # Theirs in its covariance.
_NO_INPUT, _UNUSED = np.empty(0), np.eye(6)
# For `initial_std` and `process_noise`: the block and the axes that each of its states stands for.
_KEYS = {
    "position": ("position", [0, 1]),
    "heading": ("orientation", [2]),
    "speed": ("velocity", [0]),
    "yaw_rate": ("angular_velocity", [2]),
    "gyro_bias": ("gyro_bias", [2]),
}


def _coasting(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    return x[3] * math.cos(x[2]), x[3] * math.sin(x[2]), x[4], 0.0, 0.0


class _Rolling(Model):
    """Anything that rolls without slipping sideways: the view that reports and sensors take."""

    def __init__(self, pose: Sequence[Block]) -> None:
        self.define((*pose, scalar("speed", "m/s"), scalar("yaw_rate", "rad/s")), (), {}, _coasting)


class _PlanarTerm(NumericalTerm):
    """A sensor's term on the vehicle's states, as one on the kinematic state."""

    starts, reacquires = False, True

    def __init__(self, term: Any, space: StateSpace, has_gyro: bool) -> None:
        super().__init__(space)
        self._term, self._has_gyro = term, has_gyro

    def usable(self, signal: Any) -> bool:
        return bool(self._term.usable(signal))

    def complete(self, signal: Any) -> bool:
        return bool(self._term.complete(signal))

    def covariance(self, signal: Any) -> Any:
        return self._term.covariance(signal)

    def residuals(self, signal: Any, xs: Array, u: Array) -> Any:
        s = xs[:, 1:].T
        speed = (1.0 - s[at.DISTANCE_ERROR]) * s[at.VELOCITY]
        rate = s[at.GYRO + 2] - s[at.YAW_BIAS] if self._has_gyro else s[at.ODOM_RATE + 2]
        yaw = np.unwrap(headings(xs[:, 3:7]))
        states = np.column_stack((xs[:, :2], yaw, speed, rate, s[at.NORTH + 1 :].T))
        return self._term.residuals(signal, states, u)


class WheeledProcess(KinematicProcess):
    """Dead reckoning from the wheels' twist and the gyro about z, plus other sensors' terms."""

    max_rate, position_timeout, measures_noise = 100.0, math.inf, False

    def __init__(
        self, robot: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        rolling = _Rolling(list(robot.space.blocks.values())[:2])
        if rolling.space.names[: robot.nx] != robot.space.names:
            raise InputError(
                "wheel odometry does not show all of this model's state. Use sensors.odom, or a"
                " unicycle or kinematic_bicycle."
            )
        self.odometry_rows = np.isin(range(at.MEASURED), (at.VELOCITY, at.ODOM_RATE + 2))
        self.imu_rows = np.isin(range(at.MEASURED), at.GYRO + 2)
        others = [channel for channel in sensors if channel.name not in ("odom", "imu")]
        biases = [bias for channel in others for bias in channel.sensor.biases(rolling)]
        names = [*_KEYS, "wheel_errors", *(bias.block.name for bias in biases)]
        own: dict[str, Any] = {"planar": True}
        for key, fixed in (("initial_std", {"gyro_scale_error": 0.0}), ("process_noise", {})):
            with within(key):
                for name in set(getattr(settings, key)) - set(names):
                    raise InputError(f"unknown name. {choices(name, names)}", name)
                own[key] = fixed | dict(map(_translated, getattr(settings, key).items()))
        self.assemble_kinematics(0.0, sensors, settings.model_copy(update=own), biases)
        self.free[at.VELOCITY + 1] = self.density[at.VELOCITY + 1] = 0
        self.prior.P[at.VELOCITY + 1] = 0.0

        space = StateSpace((*rolling.space.blocks.values(), *(bias.block for bias in biases)))
        for channel in others:
            if term := channel.sensor.term(rolling, space):
                self.terms[channel.name] = _PlanarTerm(term, self.space, "imu" in self.terms)
        self._report = StateReport(robot, rolling, estimate.period, estimate.delay)
        self.outputs, self._period = self._report.channels, estimate.period / SECOND

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        self._state, self._started = np.zeros(len(_ROWS)), False

    def adapt(self, channel: str, signal: Any) -> Any:
        """The pose's covariance matters only at the start, and is slow to check."""
        if channel == "odom" and self._started:
            return Odometry(
                signal.stamp, signal.pose, signal.twist, _UNUSED, signal.twist_covariance
            )
        return signal

    def in_world(self, odometry: Odometry) -> Odometry:
        """By the time of a late start, the wheels' pose has drifted."""
        if not self._started:
            drift, self._started = odometry.pose_covariance.diagonal() * self.free[:6], True
            screen = self.odometry_screen
            screen.setup = screen.setup + drift * (drift.max() < UNKNOWN_VARIANCE)
        return odometry

    def walks(self) -> dict[str, Array]:
        walks = super().walks()
        names = (name for name in ("speed", "yaw_rate", "gyro_bias") if _KEYS[name][0] in walks)
        return {name: walks[_KEYS[name][0]][_KEYS[name][1]] for name in names}

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        if not isinstance(belief, Tracked) or belief.memory.lost():
            return self._report.signals(stamp, self._state, None, _NO_INPUT)
        pose, twist, C = self.odometry(belief)
        (x, y, _, q_x, q_y, q_z, q_w), last = pose.tolist(), self._state.item(2)
        yaw = last + wrap(heading((q_x, q_y, q_z, q_w)) - last)
        state = x, y, yaw, twist.item(0), twist.item(5)
        self._state, P = np.array(state), C.take(_SQUARE)
        # A twist may be that at its stamp, or the mean since the last: half a period apart.
        slide = 0.5 * self._period * np.array(_coasting(self._state, _NO_INPUT, None)[:3])
        P[:3, :3] += slide[:, None] * slide
        return self._report.signals(stamp, self._state, P, _NO_INPUT)


def _translated(setting: tuple[str, Any]) -> tuple[str, Any]:
    """Return the kinematic block and its values for one of the vehicle's."""
    name, value = setting
    if name not in _KEYS:
        return setting
    (block, axes), values = _KEYS[name], np.zeros(3)
    values[axes] = StateSpace([Block(name, "", tuple("xy"[: len(axes)]))]).per_axis({name: value})
    return block, values.tolist()
