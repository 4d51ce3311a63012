"""Putting signals that come in other frames into a robot's world frame and body frame."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.poses import flat_pose, pose_of
from robot_dynamics.core.geometry.rotations import inverse, multiply, normalize, quat
from robot_dynamics.core.messages.layout import NOT_GIVEN
from robot_dynamics.core.signals import (
    UNKNOWN_VARIANCE,
    Array,
    Imu,
    Odometry,
    Pose,
    Signal,
    Trajectory,
    UncertainPose,
    Wrench,
    finite,
    is_rotation,
)
from robot_dynamics.core.tf.transforms import TransformBuffer, frame_name

_SHARE = 1e-3  # of an old axis in a new one, below which it does not count
_TILT = 0.02  # The same for an odometry, whose frames may be a degree out of level.


def mapped(A: Array, values: Array, C: Array, share: float = _SHARE) -> tuple[Array, Array]:
    """Return A values and its covariance, where some values may be unmeasured or not finite.

    A new axis that has a share of such a value is lost with it, and no other.
    """
    variances = C.diagonal()
    broken = ~np.isfinite(values) | np.isnan(variances)
    lacking = variances >= UNKNOWN_VARIANCE
    if not (bad := broken | lacking).any():
        return A @ values, A @ C @ A.T
    values = A @ np.where(broken, 0.0, values)
    C = A @ np.where(bad | bad[:, None], 0.0, C) @ A.T
    values[np.abs(A) @ (broken & ~lacking) >= share] = np.nan
    lost = np.abs(A) @ lacking >= share
    C[lost] = C[:, lost] = 0.0
    C[lost, lost] = UNKNOWN_VARIANCE
    return values, C


def mounted_imu(imu: Imu, T_BS: Array) -> Imu:
    """Return an IMU's sample in the axes of the body in which it has this pose."""
    R_BS, fields = T_BS[:3, :3], dict[str, Any]()
    for name in ("angular_velocity", "linear_acceleration"):
        C = getattr(imu, f"{name}_covariance")
        if C[0, 0] != NOT_GIVEN:
            fields[name], fields[f"{name}_covariance"] = mapped(R_BS, getattr(imu, name), C)
    if is_rotation(imu.orientation):
        q_SB = inverse(quat(flat_pose(T_BS), 3))
        fields["orientation"] = np.array(multiply(normalize(quat(imu.orientation, 0)), q_SB))
    return replace(imu, **fields, lever_arm=T_BS[:3, 3])


def moved_odometry(odometry: Odometry, T_WO: Array | None, T_CB: Array | None) -> Odometry:
    """Return the odometry of a body B in the world W, from that of a child C in a frame O."""
    pose, C = odometry.pose, odometry.pose_covariance
    twist, twist_covariance = odometry.twist, odometry.twist_covariance
    if T_CB is not None:
        # v_B = R (v_C + ω × p). A turn rate that is not measured is taken as it is given.
        turn, p_CB = _twice(T_CB[:3, :3].T), T_CB[:3, 3]
        lever = np.eye(6)
        lever[:3, 3:] = np.cross(np.eye(3), p_CB).T * (twist_covariance.diagonal()[3:] < 100.0)
        twist, twist_covariance = mapped(turn @ lever, twist, twist_covariance, _TILT)
    if finite(pose[:3]):
        pose = _moved(T_WO, pose, T_CB)
    if T_WO is not None:
        C = mapped(_twice(T_WO[:3, :3]), np.zeros(6), C, _TILT)[1]
    return Odometry(odometry.stamp, pose, twist, C, twist_covariance)


def _twice(R: Array) -> Array:
    """Return the 6×6 matrix that turns both halves of a twist."""
    turn = np.zeros((6, 6))
    turn[:3, :3] = turn[3:, 3:] = R
    return turn


def _moved(T_WO: Array | None, pose_O: Array, T_CB: Array | None = None) -> Array:
    """A pose without a rotation is a position, and keeps the quaternion that says so."""
    turned = is_rotation(pose_O[3:])
    T = pose_of(pose_O[:3], normalize(quat(pose_O, 3)) if turned else (0.0, 0.0, 0.0))
    T = T if T_WO is None else T_WO @ T
    pose = flat_pose(T if T_CB is None else T @ T_CB)
    return pose if turned else np.append(pose[:3], pose_O[3:])


def _in_world(signal: Any, T_WF: Array) -> Signal:
    turn = _twice(T_WF[:3, :3])
    if isinstance(signal, Wrench):
        return Wrench(signal.stamp, *(T_WF[:3, :3] @ v for v in (signal.force, signal.torque)))
    if isinstance(signal, Trajectory):
        poses = np.array([_moved(T_WF, pose) for pose in signal.poses.reshape(-1, 7)])
        v, a = (x @ turn.T if x.size else x for x in (signal.velocities, signal.accelerations))
        return replace(
            signal, poses=poses.reshape(signal.poses.shape), velocities=v, accelerations=a
        )
    if isinstance(signal, UncertainPose):
        signal = replace(signal, covariance=mapped(turn, np.zeros(6), signal.covariance)[1])
    moved: Signal = replace(signal, pose=_moved(T_WF, signal.pose))
    return moved


class Reframer:
    """Put signals into the frames `world` and `body`. An empty frame counts as the right one."""

    GOALS = (Pose, Trajectory, Wrench)  # What `goal` takes.

    def __init__(self, buffer: TransformBuffer, world: str, body: str) -> None:
        self._buffer, self.world, self.body = buffer, world, body
        self._child = ""  # The odometry's, which stands for a body frame that tf does not know.

    def goal(self, signal: Signal, frame: str) -> Signal | None:
        """Return a goal, a trajectory or a push in the world frame; None if tf cannot say.

        An initial pose takes fixed transforms alone. One in a frame that moves against the world,
        as the map does against odom, is meant for the localiser that moves it.
        """
        if frame_name(frame) in ("", self.world):
            return signal
        stamp = None if isinstance(signal, UncertainPose) else signal.stamp
        T_WF = self._buffer.lookup(self.world, frame, stamp)
        return None if T_WF is None else _in_world(signal, T_WF)

    def odometry(self, odometry: Odometry, frame: str, child: str) -> tuple[Odometry, bool]:
        """Return the body's odometry, and whether it is known to be in the world frame."""
        frame, child = frame_name(frame) or self.world, frame_name(child)
        T_WO = T_CB = None
        if frame != self.world:
            T_WO = self._buffer.lookup(self.world, frame, odometry.stamp)
        if child not in ("", self.body, frame, self.world):
            T_CB = self._buffer.lookup(child, self.body, odometry.stamp)
            self._child = child if T_CB is None else ""
        if T_WO is not None or T_CB is not None:
            odometry = moved_odometry(odometry, T_WO, T_CB)
        return odometry, frame == self.world or T_WO is not None

    def imu(self, imu: Imu, frame: str) -> Imu:
        """Return an IMU's sample in the body's axes, or as it is if tf does not have its mount."""
        body = self._child or self.body
        if frame_name(frame) in ("", body, self.world):
            return imu
        T_BS = self._buffer.lookup(body, frame, imu.stamp)
        return imu if T_BS is None else mounted_imu(imu, T_BS)
