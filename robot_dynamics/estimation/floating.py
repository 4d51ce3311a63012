"""Filtering a floating URDF robot: its base by the IMU, and each joint by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import EMPTY, SECOND, Array, Imu, JointState
from robot_dynamics.estimation.free_body import InertialProcess
from robot_dynamics.estimation.joint_filter import JointFilter
from robot_dynamics.estimation.kalman import Belief
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.multibody import layout as at
from robot_dynamics.sensors.joints import JointMeasurement
from robot_dynamics.sensors.reports import JOINT_ESTIMATE


class FloatingProcess(InertialProcess):
    """The IMU may be anywhere on the base. `joints` is there if they have a sensor."""

    def __init__(
        self, model: Urdf, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        super().__init__(model, sensors, estimate, settings)
        channels, tree = {channel.name: channel for channel in sensors}, model.tree
        link = channels["imu"].link
        if tree.links[link][at.CARRIER] != tree.links[model.base][at.CARRIER]:
            raise InputError(
                f"the EKF needs its IMU fixed to {model.base}, and {link} is not. Give that IMU"
                f" another name, as in sensors: {{extra: {{link: {link}}}}}."
            )
        row = tree.links[link]
        self._R_BS, self._p_BS = (
            row[at.LINK_FRAME : at.LINK_ORIGIN].reshape(3, 3).T,
            row[at.LINK_ORIGIN :],
        )
        self._mounted, self._model = link != model.base, model
        self._jointed = "joint_states" in channels
        if self._jointed:
            stds = settings.joint_position_std, settings.joint_velocity_std
            self._encoders = JointMeasurement(model, model.space, *stds)
            self.inputs += (channels["joint_states"],)
            # First, so that a controller has them when it fires.
            joints = Channel(JOINT_ESTIMATE, JointState, estimate.period, estimate.delay)
            self.outputs = (joints, estimate)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        if self._jointed:
            self.joints = JointFilter(self._encoders.noise)

    def adapt(self, channel: str, signal: Any) -> Any:
        return self._at_base(signal) if self._mounted and channel == "imu" else signal

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        if channel == "imu":
            return super().receive(channel, signal, now)
        if usable := self._encoders.usable(signal):
            self.screen(channel, signal)
        return usable

    def screen(self, channel: str, signal: Any) -> list[Any]:
        if channel != "joint_states":
            return [signal]
        changed = self.joints.take(signal.stamp, values := self._encoders.values(signal))
        if self.joints.outliers:
            self.rejected.append(channel)
        if changed:
            signal = JointState(signal.stamp, self._model.joint_names, *values.reshape(2, -1))
        return [signal]

    def complete(self, channel: str, signal: Any) -> bool:
        return channel != "joint_states" or self._encoders.complete(signal)

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        outputs = super().report(stamp, belief)
        if not self._jointed:
            return outputs
        velocity = self.speeds_at(stamp, outputs[0][1] if belief else None)
        position = self.joints.position_at(stamp, velocity)
        joints = JointState(stamp, self._model.joint_names, position, velocity, EMPTY)
        return [(JOINT_ESTIMATE, joints), *outputs]

    def speeds_at(self, stamp: int, base: Any) -> Array:
        """Return the joints' speeds at the stamp of this odometry, if there is any yet."""
        return self.joints.velocity

    def _at_base(self, imu: Imu) -> Imu:
        """Return what an IMU at the base's origin, in its axes, would have read."""
        R, p = self._R_BS, self._p_BS
        last = self._gate.previous(spin := R @ imu.angular_velocity) or self._imu
        dt = (imu.stamp - last.stamp) / SECOND
        mean = 0.5 * (spin + last.angular_velocity) if dt > 0 else spin
        change = (spin - last.angular_velocity) / dt if dt > 0 else 0.0 * spin
        force = (
            R @ imu.linear_acceleration - np.cross(change, p) - np.cross(mean, np.cross(mean, p))
        )
        covariances = imu.angular_velocity_covariance, imu.linear_acceleration_covariance
        return Imu(imu.stamp, spin, force, *(R @ C @ R.T for C in covariances))
