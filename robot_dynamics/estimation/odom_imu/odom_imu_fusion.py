"""Filtering the odometry and the IMU of a robot of which nothing else is known.

A sample has its fields chosen (`foreign_fields`), passes the spike gate (`foreign_screen`), and
then corrects the filter (`foreign_kalman`). Either sensor may be slow, late or absent.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.rotations import normalize, quat, rotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Channel, Outputs
from robot_dynamics.core.signals import (
    UNKNOWN_VARIANCE,
    Imu,
    Odometry,
    UncertainPose,
    finite,
    is_rotation,
)
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.odom_imu.calibration import Calibration
from robot_dynamics.estimation.odom_imu.fields import Chooser
from robot_dynamics.estimation.odom_imu.kalman import ForeignKalman
from robot_dynamics.estimation.odom_imu.memory import Heard, Memory, Placement, Tracked, tracked
from robot_dynamics.estimation.odom_imu.model import (
    DISTANCE_ERROR,
    FORCE,
    GYRO_BIAS,
    ODOM_SPIN,
    PULL_ERROR,
    TURN_ERROR,
)
from robot_dynamics.estimation.odom_imu.screen import Screen
from robot_dynamics.estimation.processes import process
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.models.free_body import D_ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import neighbours, slopes
from robot_dynamics.sensors.odometry import differences

INITIAL_POSE = "initialpose"
_STDS = {
    "position": 1e-3,
    "orientation": [0.2, 0.2, 1e-3],  # about the world's axes
    "velocity": 30.0,
    "angular_velocity": 10.0,
    "odom_angular_velocity": 10.0,
    "linear_acceleration": 5.0,
    "gyro_scale_error": 0.005,
}
# Random walks [unit/√s]. The first two stand for vibration, which no IMU's covariance includes.
_WALKS = {
    "orientation": [0.01, 0.01, 0.01],
    "velocity": 0.1,
    "angular_velocity": 0.4,
    "odom_angular_velocity": 0.1,
    "linear_acceleration": 0.9,
}
# To a filter that keeps level, a slope looks like a change of the accelerometer's bias.
_PLANAR_WALKS = {"orientation": 1e-4, "angular_velocity": 0.1, "accelerometer_bias": 0.05}
_OFF_PLANE = {
    "position": [0, 0, 1],
    "orientation": [1, 1, 0],
    "velocity": [0, 0, 1],
    "odom_angular_velocity": [1, 1, 0],
}
_FLAT = 1e-3**2 * np.diag([0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0])  # What is reported for those.
_LOOKS, _ASKEW = 25, 0.5  # samples of the accelerometer, and how far [rad] it may be from up
_STUCK = "the gyro is stuck at one value, so the heading follows odom"
_NO_INPUT, _UNKNOWN = np.zeros(7), UNKNOWN_VARIANCE * np.eye(6)


class ForeignProcess(process.Process):
    """It starts from odometry. Without that it follows the orientation, and knows no position.

    Odometry's poses are moved as a whole so that they begin at an initial pose, if one is given.
    """

    shortest_pause = 0.6
    kalman: ForeignKalman

    def __init__(
        self, model: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        self.clocks = tuple(channel.name for channel in sensors)
        if set(self.clocks) - {"odom", "imu"}:
            raise InputError("without a model, the EKF takes only odom and imu. Remove the others.")
        self._settings, self._gravity = settings, model.parameters.gravity
        self._chooser = Chooser(settings, self._gravity)
        self.kalman = kalman = ForeignKalman(self._gravity, settings.planar)
        self.terms = {n: kalman.odom if n == "odom" else kalman.imu for n in self.clocks}
        self.inputs, self.outputs = (Channel(INITIAL_POSE, UncertainPose),), (estimate,)

        if set(settings.initial) - {"position", "orientation"}:
            raise InputError("only a pose can be set. Give position and orientation.", "initial")
        with within("initial"):
            self._initial = model.state(**settings.initial)[:7] if settings.initial else None
        space = kalman.space
        kalman.free = space.per_axis(_OFF_PLANE if settings.planar else {}) == 0
        x, names = space.origin(), ("gyro_bias", "accelerometer_bias")
        stds, walks = ({n: getattr(settings, f"{n}_{k}") for n in names} for k in ("std", "drift"))
        x[FORCE + 2] = self._gravity
        # A pose that is used has the same errors as the twist, and is taken to be right.
        if not self._chooser.odometry_rows[:2].any():
            stds["wheel_errors"] = settings.wheel_spread
        with within("initial_std"):
            variances = kalman.free * space.per_axis(_STDS | stds | settings.initial_std) ** 2
        kalman.prior, self._certain = Belief(x, np.diag(variances)), variances[:6]
        walks = _WALKS | walks | (_PLANAR_WALKS if settings.planar else {})
        with within("process_noise"):
            self.density = kalman.free * space.per_axis(walks | settings.process_noise) ** 2
        kalman.density, self.space, self.prior = self.density, space, kalman.prior

    def kalman_filter(self) -> ForeignKalman:
        return self.kalman

    def linearize(self, belief: Belief, term: Any, signal: Any, u: Any) -> Any:
        return self.kalman.linearize(belief, term, signal)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        kalman, self._chooser = self.kalman, Chooser(self._settings, self._gravity)
        kalman.origin, kalman.placement = tracked(kalman.prior, Memory()), None
        kalman.odom.p_BS = self._chooser.p_BS
        if self._initial is not None:
            kalman.placement = Placement(-(2**62), self._initial, self._certain)
        self._screens = {
            name: Screen(self._settings.gate, self._settings.planar) for name in self.clocks
        }
        self._last: Tracked | None = None  # The last belief.
        self._position = np.zeros(3)  # The last that was known.
        self._sample: Imu | None = None  # The IMU's latest.
        self._forces: list[Any] = []  # The first specific forces, in the odometry's frame.

    def adapt(self, channel: str, signal: Any) -> Any:
        if channel == "odom":
            return self._chooser.odometry(signal)
        if self._chooser.remount(signal):
            self._forget_imu()
        return self._chooser.imu(signal)

    def screen(self, channel: str, signal: Any) -> list[Any]:
        passed, outliers = self._screens[channel].take(signal)
        self.rejected += [channel] * outliers
        for sample in passed:
            self.observe(channel, sample)
        return passed

    def receive(self, channel: str, signal: UncertainPose, now: int) -> bool:
        variances = signal.covariance.diagonal()
        if not (finite(signal.pose, variances) and is_rotation(signal.pose[3:])):
            return False
        given = np.clip(variances, self._certain, 0.1 * UNKNOWN_VARIANCE)
        given = np.where((1, 1, 1, 0, 0, 1) & self.kalman.free[:6], given, self._certain)
        self.kalman.placement = Placement(
            self._last.memory.stamp if self._last else 0, signal.pose, given
        )
        return True

    def observe(self, channel: str, signal: Any) -> None:
        if channel == "imu":
            self._sample = signal
        elif self._sample and len(self._forces) < _LOOKS:
            self._check_mounting(self._sample, signal)

    def resume(self, last: Belief | None) -> None:
        if isinstance(last, Tracked) and not self.starts_over:
            self.kalman.origin = last

    def extend(self, timeline: Timeline, stamp: int) -> None:
        timeline.extend(stamp, _NO_INPUT, self.density)

    def alarm(self, belief: Belief | None) -> str:
        if not isinstance(belief, Tracked) or belief.memory.lost:
            return "waiting for odom"
        return _STUCK if belief.memory.repeats.stuck else ""

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        if not isinstance(belief, Tracked):
            pose = np.append(self._position, (self._last or self.kalman.prior).x[3:7])
            return [(ODOMETRY_ESTIMATE, Odometry(stamp, pose, np.zeros(6), _UNKNOWN, _UNKNOWN))]
        self._last, xs = belief, neighbours(self.kalman.space, belief.x)
        values = self.kalman.odom.odometries(xs, belief.memory.switches())
        values[:, 7:10] *= 1.0 - xs[:, DISTANCE_ERROR, None]
        J = slopes(differences(values[0], values))
        C = J @ belief.P @ J.T + _FLAT * self._settings.planar
        # An error of heading moves the position along an arc, not along the arc's tangent.
        C[(0, 1), (0, 1)] += (C[0, 5] ** 2 + C[1, 5] ** 2) / max(3.0, C[5, 5])
        odometry = Odometry(stamp, values[0, :7], values[0, 7:], C[:6, :6], C[6:, 6:])
        if belief.memory.lost:
            odometry.pose[:3], odometry.twist[:3] = self._position, 0.0
            for covariance in (odometry.pose_covariance, odometry.twist_covariance):
                covariance[:3], covariance[3:, :3] = _UNKNOWN[:3], 0.0
        self._position = odometry.pose[:3]
        return [(ODOMETRY_ESTIMATE, odometry)]

    def _forget_imu(self) -> None:
        """Start a new timeline without what was learnt of the IMU, whose mount has changed."""
        kalman, last = self.kalman, self._last
        moved, kalman.odom.p_BS = self._chooser.p_BS - kalman.odom.p_BS, self._chooser.p_BS
        self._sample, self._forces = None, []
        if last is None:
            return
        self._screens["imu"] = Screen(self._settings.gate, self._settings.planar)

        learnt = np.r_[GYRO_BIAS:ODOM_SPIN, TURN_ERROR, PULL_ERROR]

        def forgotten(belief: Belief) -> Belief:
            (x, P), rows = (part.copy() for part in belief), learnt - 1
            x[:3] += rotate(quat(x, 3), vec(moved, 0))
            x[learnt] = kalman.prior.x[learnt]
            P[rows], P[:, rows] = kalman.prior.P[rows], kalman.prior.P[:, rows]
            P[D_ORIENTATION + 2, D_ORIENTATION + 2] += self._chooser.missed_turn**2
            return Belief(x, P)

        then = last.memory.then and forgotten(last.memory.then)
        memory = last.memory._replace(
            gyro=Heard(), force=Heard(), then=then, has_north=False, calibration=Calibration()
        )
        kalman.origin, self.starts_over = tracked(forgotten(last), memory), True

    def _check_mounting(self, imu: Imu, odometry: Odometry) -> None:
        """A mounting that is wrong or left out shows as gravity that does not point down."""
        force_B = vec(imu.linear_acceleration, 0)
        self._forces.append(rotate(normalize(quat(odometry.pose, 3)), force_B))
        if len(self._forces) < _LOOKS:
            return
        x, y, z = np.mean(self._forces, axis=0).tolist()
        size, angle = math.hypot(x, y, z), math.atan2(math.hypot(x, y), z)
        if self._chooser.tilt and not self._settings.planar:
            self.complaint = (
                "check estimator.imu_orientation: the IMU felt gravity"
                f" {math.degrees(self._chooser.tilt):.0f}° from where odom has it, so only its"
                " turns about the vertical are used"
            )
        elif size > 0.5 * self._gravity and angle > _ASKEW:
            self.complaint = (
                "check estimator.imu_orientation: the IMU felt gravity"
                f" {math.degrees(angle):.0f}° from where odom has it"
            )
        elif 0 < size < 0.5 * self._gravity and self._chooser.imu_rows[3:6].any():
            self.complaint = (
                "leave linear_acceleration out of estimator.imu_fields: it lacks gravity, and was"
                f" {size:.1f} m/s²"
            )
