"""Filtering the odometry and the IMU of a robot of which nothing else is known.

The model is the inertial one. Its input, the IMU's readings, is estimated here like a parameter,
and the IMU measures it. So either sensor may be slow, late or absent, or give only some fields.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError, within
from robot_dynamics.estimation import process
from robot_dynamics.estimation.foreign_fields import Chooser
from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.geometry import matrices
from robot_dynamics.geometry.rotations import heading, normalize, quat, rotate, unrotate
from robot_dynamics.geometry.vectors import cross, sub, vec
from robot_dynamics.jit import Array, kernel
from robot_dynamics.models.free_body import (
    D_ORIENTATION,
    D_POSITION,
    D_VELOCITY,
    ORIENTATION,
    POSITION,
    VELOCITY,
)
from robot_dynamics.models.inertial import READINGS, Inertial
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import ODOMETRY_ESTIMATE, Channel, Outputs
from robot_dynamics.sensors.body import differences
from robot_dynamics.sensors.foreign import ForeignImu, ForeignOdometry
from robot_dynamics.sensors.measurement import neighbours, slopes
from robot_dynamics.sensors.wheels import ERROR_BLOCK
from robot_dynamics.signals import (
    SECOND,
    UNKNOWN_VARIANCE,
    Imu,
    Odometry,
    UncertainPose,
    finite,
    is_rotation,
)

INITIAL_POSE = "initialpose"
_SPREAD = {
    "position": 1e-3,
    "orientation": [0.2, 0.2, 1e-3],  # about the world's axes
    "velocity": 30.0,
    "angular_velocity": 10.0,
    "linear_acceleration": 5.0,
}
# Random walks [unit/√s]. The first two stand for vibration, which no IMU's covariance includes.
_WALKS = {"orientation": 0.01, "velocity": 0.1, "angular_velocity": 2.0, "linear_acceleration": 5.0}
_PLANAR_WALKS = _WALKS | {"orientation": [0.01, 0.01, 1e-4], "angular_velocity": 0.3}
_SILENCE = 3 * SECOND // 2  # of the odometry, after which the position is given up
_BLIND_DRIFT = np.array((0.05, 0.05, 0.05, 0.0, 0.0, 0.02))  # [m or rad] a metre, in a pause
_LOOKS, _ASKEW = 25, 0.5  # samples of the accelerometer, and how far [rad] it may be from up
_NO_INPUT, _UNKNOWN = np.zeros(6), UNKNOWN_VARIANCE * np.eye(6)


@kernel
def _carry(before: Array, x: Array, P: Array, squares: Array) -> None:
    """Move P along with a correction, so that a turn of the whole world stays what it was.

    Otherwise each correction of the velocity would seem to show the heading, which twists do not.
    """
    J, q_before = squares[0], quat(before, ORIENTATION)
    for i in range(len(J)):
        for j in range(len(J)):
            J[i, j] = 1.0 if i == j else 0.0
    for j in range(3):
        axis_W = rotate(q_before, (1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2)))
        moved = cross(axis_W, sub(vec(x, POSITION), vec(before, POSITION)))
        sped = cross(axis_W, sub(vec(x, VELOCITY), vec(before, VELOCITY)))
        turned = unrotate(quat(x, ORIENTATION), axis_W)
        for i in range(3):
            J[D_POSITION + i, D_ORIENTATION + j] = moved[i]
            J[D_ORIENTATION + i, D_ORIENTATION + j] = turned[i]
            J[D_VELOCITY + i, D_ORIENTATION + j] = sped[i]
    matrices.sandwich(J, P, P, squares[1])


class _ForeignKalman(Kalman):
    def __init__(self, gravity: float) -> None:
        model = Inertial(gravity)
        super().__init__(model, (*model.inputs.blocks.values(), ERROR_BLOCK))
        self.targets[: model.nu] = range(model.nu)

    def correct(self, belief: Belief, residual: Array, H: Array, R: Array) -> tuple[Belief, float]:
        posterior, surprise = super().correct(belief, residual, H, R)
        _carry(belief.x, *posterior, self._squares)
        return posterior, surprise


class ForeignProcess(process.Process):
    """It starts from odometry. Without that it follows the orientation, and knows no position.

    Odometry's poses are moved as a whole so that they begin at an initial pose, if one is given.
    """

    shortest_pause = 0.6

    def __init__(
        self, model: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        self.clocks = tuple(channel.name for channel in sensors)
        if set(self.clocks) - {"odom", "imu"}:
            raise InputError("without a model, the EKF takes only odom and imu. Remove the others.")
        self._gravity, self._chooser = model.parameters.gravity, Chooser(settings)
        self.kalman = _ForeignKalman(self._gravity)
        space, posed = self.kalman.space, bool(self._chooser.odometry_rows[:6].any())
        self._odom = ForeignOdometry(space, np.array(settings.imu_position), gated=posed)
        self._imu = ForeignImu(space)
        self.observations = {n: self._odom if n == "odom" else self._imu for n in self.clocks}
        self.inputs, self.outputs = (Channel(INITIAL_POSE, UncertainPose),), (estimate,)

        if set(settings.initial) - {"position", "orientation"}:
            raise InputError("only a pose can be set. Give position and orientation.", "initial")
        with within("initial"):
            self._initial = model.state(**settings.initial)[:7] if settings.initial else None
        x, (bias_spread, bias_walks) = space.origin(), process.biases(space, settings)
        x[READINGS + 5] = self._gravity
        errors = {"wheel_errors": settings.wheel_spread if settings.planar else 0.0}
        spread = process.spread(space, _SPREAD | bias_spread | errors, settings, "initial_std")
        self.kalman.prior = Belief(x, np.diag(spread**2))
        self._certain = spread[:6] ** 2
        walks = (_PLANAR_WALKS if settings.planar else _WALKS) | bias_walks
        self.density = process.spread(space, walks, settings, "process_noise") ** 2

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self._imu.starts, self._imu.north = True, None
        self._odom.anchor(None)
        self._last: Odometry | None = None  # The newest odometry.
        # The last estimate that had fresh odometry, and the pose in that.
        self._tie: tuple[Odometry, Array] | None = None
        self._tied = False  # Whether that has the newest odometry.
        self._blind = False  # Whether the next odometry is the first after a pause.
        self._sample: Imu | None = None  # The IMU's latest,
        self._fresh = False  # and whether that came after the last estimate.
        self._forces: list[Any] = []  # The first specific forces, in the odometry's frame.
        if self._initial is not None:
            self._place(self._initial, self._certain)

    def adapt(self, channel: str, signal: Any) -> Any:
        return self._chooser.odometry(signal) if channel == "odom" else self._chooser.imu(signal)

    def receive(self, channel: str, signal: UncertainPose, now: int) -> bool:
        variances = signal.covariance.diagonal()
        if not (finite(signal.pose, variances) and is_rotation(signal.pose[3:])):
            return False
        given = np.clip(variances, self._certain, 0.1 * UNKNOWN_VARIANCE)
        self._place(signal.pose, np.where((1, 1, 1, 0, 0, 1), given, self._certain))
        return True

    def observe(self, channel: str, signal: Any) -> None:
        if channel == "imu":
            self._sample, self._fresh = signal, True
            return
        if self._imu.starts:
            self._imu.starts, self._imu.north, self.starts_over = False, None, True
        if self._last is None or signal.stamp > self._last.stamp:
            self._last, self._tied = signal, False
        if self._blind and self._tie:
            self._bridge(*self._tie)
        if self._sample and len(self._forces) < _LOOKS:
            self._check_mounting(self._sample, signal)

    def resume(self, last: Belief | None) -> None:
        """The odometry has counted on through a pause, so its pose says how far the robot went."""
        self._imu.north, self._blind = None, True
        super().resume(last)
        if self._tie and not self._tied:
            self._bridge(*self._tie)

    def extend(self, timeline: Timeline, stamp: int) -> None:
        timeline.extend(stamp, _NO_INPUT, self.density)

    def alarm(self, belief: Belief | None) -> str:
        return "" if belief and not self._imu.starts else "waiting for odom"

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        fresh, self._fresh = self._fresh, False
        if belief is None:
            pose = self._tie[0].pose if self._tie else self.kalman.prior.x[:7].copy()
            return [(ODOMETRY_ESTIMATE, Odometry(stamp, pose, np.zeros(6), _UNKNOWN, _UNKNOWN))]
        values = self._odom.odometries(neighbours(self.kalman.space, belief.x))
        J = slopes(differences(values[0], values))
        C = J @ belief.P @ J.T
        odometry = Odometry(stamp, values[0, :7], values[0, 7:], C[:6, :6], C[6:, 6:])
        if self._imu.north is None and self._sample and fresh:
            self._find_north(self._sample, odometry)
        if self._imu.starts:
            odometry.pose[:3] = self._tie[0].pose[:3] if self._tie else self.kalman.prior.x[:3]
            odometry.twist[:3] = 0.0
            for covariance in (odometry.pose_covariance, odometry.twist_covariance):
                covariance[:3], covariance[3:, :3] = _UNKNOWN[:3], 0.0
        elif self._last and not self._tied:
            self._tie, self._tied, self._blind = (odometry, self._last.pose), True, False
        elif self._last and stamp - self._last.stamp > _SILENCE:
            self.resume(belief)
            self._imu.starts = self.starts_over = True
        return [(ODOMETRY_ESTIMATE, odometry)]

    def _find_north(self, imu: Imu, estimate: Odometry) -> None:
        """Tie the IMU's heading to that which the estimate had at its stamp."""
        age = (estimate.stamp - imu.stamp) / SECOND
        if len(imu.orientation) and age < self.shortest_pause:
            q_WB = quat(estimate.pose, 3)
            ours = heading(q_WB) - age * rotate(q_WB, vec(estimate.twist, 3))[2]
            self._imu.north = ours - heading(quat(imu.orientation, 0))

    def _place(self, pose: Array, variances: Array) -> None:
        """Start again, from this position and heading."""
        (x, P), q_WB = self.kalman.prior, normalize(quat(pose, 3))
        x[:7], P[:6, :6] = (*pose[:3], *q_WB), np.diag(variances)
        self._odom.anchor(pose[:3], heading(q_WB))
        self._tie, self._imu.north, self._blind, self.starts_over = None, None, False, True

    def _bridge(self, estimate: Odometry, pose_O: Array) -> None:
        """Have the next start carry on from an estimate, unless the odometry's pose is measured."""
        assert self._last
        self._blind = False
        if self._last.pose_covariance[0, 0] >= UNKNOWN_VARIANCE:
            self._odom.anchor(estimate.pose[:3], heading(quat(estimate.pose, 3)), pose_O)
            distance = math.dist(self._last.pose[:3], pose_O[:3])
            variances = estimate.pose_covariance.diagonal() + (_BLIND_DRIFT * distance) ** 2
            variances[:2] += variances[5] * distance**2
            self.kalman.prior.P[:6, :6] = np.diag(np.maximum(variances, self._certain))

    def _check_mounting(self, imu: Imu, odometry: Odometry) -> None:
        """A mounting that is wrong or left out shows as gravity that does not point down."""
        force_B = vec(imu.linear_acceleration, 0)
        self._forces.append(rotate(normalize(quat(odometry.pose, 3)), force_B))
        if len(self._forces) < _LOOKS:
            return
        x, y, z = np.mean(self._forces, axis=0).tolist()
        size, angle = math.hypot(x, y, z), math.atan2(math.hypot(x, y), z)
        if size > 0.5 * self._gravity and angle > _ASKEW:
            self.complaint = (
                "check estimator.imu_orientation: the IMU felt gravity"
                f" {math.degrees(angle):.0f}° from where odom has it"
            )
        elif 0 < size < 0.5 * self._gravity and self._chooser.imu_rows[3:6].any():
            self.complaint = (
                "leave linear_acceleration out of estimator.imu_fields: it lacks gravity, and was"
                f" {size:.1f} m/s²"
            )
