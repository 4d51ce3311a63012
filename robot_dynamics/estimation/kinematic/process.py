"""The kinematic process: dead reckoning from any chosen rows of an odometry and an IMU.

A message passes the outlier gate and becomes a `Reading` (`screening`), which corrects the filter
(`motion`). Either sensor may be slow, late or absent.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import about_z, multiply, put_quat, quat
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import Array, Mask, Odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.kinematic import model as at
from robot_dynamics.estimation.kinematic.memory import POSITION_TIMEOUT, Memory, Tracked, tracked
from robot_dynamics.estimation.kinematic.motion import KinematicMotion
from robot_dynamics.estimation.kinematic.readings import ImuReadings, OdometryReadings
from robot_dynamics.estimation.kinematic.screening import ImuScreen, OdometryScreen
from robot_dynamics.estimation.kinematic.stuck import StuckGyro
from robot_dynamics.estimation.processes.process import Process
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.sensors.sensor import Bias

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
    "orientation": 0.01,
    "velocity": 0.1,
    "angular_velocity": 0.4,
    "odom_angular_velocity": 0.1,
    "linear_acceleration": 0.9,
}
# To a filter that keeps level, a slope looks like a change of the accelerometer's bias.
_PLANAR_WALKS = {"orientation": 1e-4, "angular_velocity": 0.1, "accelerometer_bias": 0.05}
_REST_SIGMAS = 3.5  # within which the gyro of a robot whose wheels read zero shows only noise
_NO_INPUT = np.empty(0)


class KinematicProcess(KinematicMotion, Process):
    """Dead reckoning, which starts from odometry. Without that it estimates only the orientation.

    A subclass says which rows to use, in the layout of `Reading`, and reports the estimate.
    """

    odometry_rows: Mask
    imu_rows: Mask
    needs_all_axes = False
    max_rate = 15.0  # [m/s² or rad/s²] at which the robot's twist can change
    position_timeout = POSITION_TIMEOUT  # [s] without odometry
    measures_noise = True  # Whether the messages' variances are checked against their scatter.

    def assemble_kinematics(
        self,
        gravity: float,
        sensors: Sequence[Channel],
        settings: EkfSettings,
        biases: Sequence[Bias] = (),
    ) -> None:
        """Set the state, with other sensors' `biases` at its end, and the terms of odom and imu."""
        self._sigmas, self.planar = settings.gate, settings.planar
        stds: dict[str, Any] = _STDS | {bias.block.name: bias.std for bias in biases}
        walks: dict[str, Any] = _WALKS | {bias.block.name: bias.drift for bias in biases}
        for name in ("gyro_bias", "accelerometer_bias"):
            stds[name], walks[name] = (getattr(settings, f"{name}_{k}") for k in ("std", "drift"))
        if not self.odometry_rows[:2].any():  # A pose that is used is taken to be right.
            stds["wheel_errors"] = settings.wheel_error_stds
        walks |= _PLANAR_WALKS if self.planar else {}
        self.assemble(at.Kinematics(gravity), (), settings, stds, walks, [b.block for b in biases])
        self.free = np.ones(len(self.density), dtype=bool)
        self.free[at.OFF_PLANE] = not self.planar
        self.density *= self.free
        self.prior.P[~self.free], self.prior.x[1 + at.FORCE + 2] = 0.0, gravity

        odom, imu = OdometryReadings(), ImuReadings()
        self.updates = {odom: self.update_odometry, imu: self.update_imu}
        names = [channel.name for channel in sensors]
        self.terms = {name: term for name, term in (("odom", odom), ("imu", imu)) if name in names}

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self.origin = tracked(self.prior, Memory(self.first_calibration(), self.position_timeout))
        self.last = self.origin  # The belief that was last reported.
        self.odometry_screen = OdometryScreen(self.odometry_rows, self.max_rate, self._sigmas)
        self.odometry_screen.measures_noise = self.measures_noise
        self.odometry_screen.setup = self.prior.P.diagonal()[: at.VELOCITY]
        self.reset_imu(None)

    def reset_imu(self, setup: Array | None) -> None:
        """Forget the IMU's samples. A new `Reading.setup` makes the filter forget them too."""
        self._imu_screen = ImuScreen(self.imu_rows, self.max_rate, self._sigmas)
        # Off the plane a brisk motion looks like noise, and the process noise covers vibration.
        self._imu_screen.measures_noise = self.measures_noise and self.planar
        self._imu_screen.setup, self._gyro = setup, StuckGyro()

    def screen(self, channel: str, signal: Any) -> list[Any]:
        if channel == "imu":
            imus, rejected = self._imu_screen.check(signal)
            readings = [self._imu_screen.reading(self._gyro.checked(imu)) for imu in imus]
        elif channel == "odom":
            accepted, rejected = self.odometry_screen.check(signal)
            readings = [self.odometry_screen.reading(self.in_world(each)) for each in accepted]
            for reading in readings if self.imu_rows[at.GYRO + 2] else ():
                self._gyro.check_odometry(reading, self.last.x)
        else:
            return [signal]
        self.rejected += [channel] * rejected
        return readings

    def in_world(self, odometry: Odometry) -> Odometry:
        """Return an accepted odometry with its pose in the filter's world."""
        return odometry

    def resume(self, last: Belief | None) -> None:
        self.origin = self.last

    def extend(self, timeline: Timeline, stamp: int) -> None:
        timeline.extend(stamp, _NO_INPUT, self.density)

    def alarm(self, belief: Belief | None) -> str:
        if not isinstance(belief, Tracked) or belief.memory.lost():
            return "waiting for odom"
        return "the gyro is stuck at one value, so the heading follows odom" * self._gyro.stuck

    def odometry(self, belief: Tracked) -> tuple[Array, Array, Array]:
        """Keep a belief as the `last`. Return its pose, its twist and their covariance (12, 12)."""
        self.last, (x, P), memory = belief, belief, belief.memory
        u, pose, twist, J = memory.live(), x[:7].copy(), np.empty(6), np.zeros((12, len(P)))
        at.write_twist(x.copy(), u, twist, J)
        JP = J.dot(P)  # On small matrices, dot is quicker than @.
        C = JP.dot(J.T)
        if variance := memory.calibration.bank.bias_variance:
            effects = JP[:, at.YAW_BIAS] / (P[at.YAW_BIAS, at.YAW_BIAS] + 1e-16)
            C += variance * effects[:, None] * effects
        # An error of heading moves the position along an arc, not along the arc's tangent.
        arc = (C.item(0, 5) ** 2 + C.item(1, 5) ** 2) / max(3.0, C.item(5, 5))
        C[0, 0], C[1, 1] = C[0, 0] + arc, C[1, 1] + arc
        # The open window will take back what the gyro has read at rest, so that is not shown.
        turn, bound = x[1 + at.GYRO_TURN], _REST_SIGMAS**2 * P[at.GYRO_TURN, at.GYRO_TURN]
        resting = memory.calibration.at_rest and memory.odom and not memory.odom.has_pose
        if resting and u[at.GYRO + 2] and turn**2 <= bound:
            put_quat(pose, 3, multiply(about_z(-turn), quat(pose, 3)))
            twist[5] = 0.0
        return pose, twist, C
