"""The kinematic process for `model: none`: the chosen fields of any robot's odometry and IMU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import about_z, heading, normalize, quat, rotate
from robot_dynamics.core.geometry.vectors import sub, vec
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Channel, Outputs
from robot_dynamics.core.signals import (
    UNKNOWN_VARIANCE,
    Array,
    Odometry,
    UncertainPose,
    finite,
    is_rotation,
)
from robot_dynamics.core.tf.reframing import moved_odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kinematic.fields import Fields
from robot_dynamics.estimation.kinematic.memory import Tracked
from robot_dynamics.estimation.kinematic.model import OFF_PLANE
from robot_dynamics.estimation.kinematic.process import KinematicProcess
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.models.model import Model

INITIAL_POSE = "initialpose"
_PLANE_STD = 1e-3  # that is reported for what stays zero on a plane
_GRAVITY_SAMPLES, _MAX_TILT = 25, 0.5  # to check the mount by, and how far [rad] gravity may be off
_UNKNOWN = UNKNOWN_VARIANCE * np.eye(6)


class NoModelProcess(KinematicProcess):
    """Dead reckoning without a model. An initial pose moves the odometry's poses as a whole."""

    shortest_pause = 0.6

    def __init__(
        self, robot: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        self.clocks = tuple(channel.name for channel in sensors)
        if set(self.clocks) - {"odom", "imu"}:
            raise InputError("without a model, the EKF takes only odom and imu. Remove the others.")
        if set(settings.initial) - {"position", "orientation"}:
            raise InputError("only a pose can be set. Give position and orientation.", "initial")
        with within("initial"):
            self._initial = robot.state(**settings.initial)[:7] if settings.initial else None
        self._settings, self._gravity = settings, robot.parameters.gravity
        fields = Fields(settings, self._gravity)
        self.odometry_rows = np.append(fields.odometry_rows, np.zeros(6, dtype=bool))
        self.imu_rows = np.zeros_like(self.odometry_rows)
        self.imu_rows[3:6], self.imu_rows[12:] = fields.imu_rows[6:], fields.imu_rows[:6]
        self.odometry_rows[6:12] = True  # `Fields` may add what wheels on a plane cannot do,
        self.odometry_rows[2:5] = not settings.planar  # and marks all that is left out.
        self.assemble_kinematics(self._gravity, sensors, settings)
        self.inputs, self.outputs = (Channel(INITIAL_POSE, UncertainPose),), (estimate,)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        self._fields = Fields(self._settings, self._gravity)
        self._least = self.prior.P.diagonal()[:6]  # The variances of a pose that is certain.
        # A pose for the next odometry from a stamp on, with its variances.
        self._wanted = None if self._initial is None else (-math.inf, self._initial, self._least)
        self._T_WO: Array | None = None  # The odometry's frame in the world, if they differ.
        self._position = np.zeros(3)  # The last that was known.
        self._force_B: Array | None = None  # The IMU's latest,
        self._forces: list[Any] = []  # and its first few in the odometry's frame.

    def adapt(self, channel: str, signal: Any) -> Any:
        if channel == "odom":
            return self._fields.odometry(signal)
        if self._fields.remount(signal):
            self.reset_imu(np.full(6, self._fields.missed_turn**2))
            self._force_B, self._forces = None, []
        return self._fields.imu(signal)

    def screen(self, channel: str, signal: Any) -> list[Any]:
        if channel == "imu":
            self._force_B = signal.linear_acceleration
        elif self._force_B is not None and len(self._forces) < _GRAVITY_SAMPLES:
            self._forces.append(rotate(normalize(quat(signal.pose, 3)), vec(self._force_B, 0)))
            if len(self._forces) == _GRAVITY_SAMPLES:
                self.settings_warning = self._mount_problem(*np.median(self._forces, axis=0))
        return super().screen(channel, signal)

    def receive(self, channel: str, signal: UncertainPose, now: int) -> bool:
        variances = signal.covariance.diagonal()
        if not (finite(signal.pose, variances) and is_rotation(signal.pose[3:])):
            return False
        given = np.clip(variances, self._least, 0.1 * UNKNOWN_VARIANCE)
        given = np.where((1, 1, 1, 0, 0, 1) & self.free[:6], given, self._least)
        self._wanted = self.last.memory.stamp, signal.pose, given
        return True

    def in_world(self, odometry: Odometry) -> Odometry:
        if self._wanted and odometry.stamp >= self._wanted[0]:
            (_, wanted, variances), pose, self._wanted = self._wanted, odometry.pose, None
            turn = about_z(heading(normalize(quat(wanted, 3))) - heading(normalize(quat(pose, 3))))
            self._T_WO = pose_of(sub(vec(wanted, 0), rotate(turn, vec(pose, 0))), turn)
            self.odometry_screen.setup = variances.copy()
        return odometry if self._T_WO is None else moved_odometry(odometry, self._T_WO, None)

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        if not isinstance(belief, Tracked):
            pose = np.append(self._position, self.last.x[3:7])
            return [(ODOMETRY_ESTIMATE, Odometry(stamp, pose, np.zeros(6), _UNKNOWN, _UNKNOWN))]
        pose, twist, C = self.odometry(belief)
        C[OFF_PLANE, OFF_PLANE] += _PLANE_STD**2 * self.planar
        if belief.memory.lost():
            pose[:3], twist[:3] = self._position, 0.0
            for covariance in (C[:6, :6], C[6:, 6:]):
                covariance[:3], covariance[3:, :3] = _UNKNOWN[:3], 0.0
        self._position = pose[:3]
        return [(ODOMETRY_ESTIMATE, Odometry(stamp, pose, twist, C[:6, :6], C[6:, 6:]))]

    def _mount_problem(self, x: float, y: float, z: float) -> str:
        """Say what is wrong, if the IMU has felt this force [m/s²] in the odometry's frame."""
        size, angle = math.hypot(x, y, z), math.atan2(math.hypot(x, y), z)
        felt = "check estimator.imu_orientation: the IMU felt gravity {:.0f}°"
        felt += " from where odom has it"
        if self._fields.tilt and not self.planar:
            felt += ", so only its turns about the vertical are used"
            return felt.format(math.degrees(self._fields.tilt))
        if size > 0.5 * self._gravity:
            return felt.format(math.degrees(angle)) if angle > _MAX_TILT else ""
        if size and self._fields.imu_rows[3:6].any():
            problem = f"it lacks gravity, and was {size:.1f} m/s²"
            return f"leave linear_acceleration out of estimator.imu_fields: {problem}"
        return ""
