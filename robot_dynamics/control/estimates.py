"""The inboxes in which a controller takes estimates, and the state x that it forms from them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import normalize, put_quat, quat, rotate
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.parts.buffers import Inbox, JointBuffer, OdometryBuffer
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, JointState, Odometry, by_name
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION, POSITION, SPIN, VELOCITY
from robot_dynamics.models.model import Model

USABLE, UNKNOWN, BROKEN = range(3)  # What an estimate turns out to be.


@inline
def _finite(values: Array, count: int) -> bool:
    total = 0.0
    for i in range(count):
        total += values[i]
    return math.isfinite(total)


class JointEstimate(Inbox):
    """The last usable estimate of a floating robot's joints."""

    buffer: JointBuffer
    state: Array  # Their positions, and then their velocities.
    known: bool

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self.state = names, np.zeros(2 * len(names))
        self.buffer = JointBuffer(JointState(0, names, *np.split(self.state, 2)))

    def receive(self, signal: JointState, now: int) -> None:
        """Take a signal with any names, in any order."""
        positions = by_name(signal.position, signal.name, self._names)
        velocities = by_name(signal.velocity, signal.name, self._names)
        if positions is not None and velocities is not None:
            self.buffer.position[...], self.buffer.velocity[...] = positions, velocities
            self.take(now)

    @method
    def take(self, now: int) -> None:
        values, state = self.buffer.values, self.state
        if _finite(values, len(state)):
            for i in range(len(state)):
                state[i] = values[i]
            self.known = True


class Estimate(Inbox):
    """The latest estimate, usable or not. Its x has `size` coordinates."""

    size: int
    received: bool

    def receive(self, signal: Any, now: int) -> None:
        """Take a signal from Python."""
        raise NotImplementedError

    @method
    def take(self, now: int) -> None:
        self.received = True

    def decode(self, x: Array) -> int:
        """Return USABLE, UNKNOWN or BROKEN. Only a usable estimate is written to x."""
        raise NotImplementedError


class BodyEstimate(Estimate):
    """A free body's odometry. Its x is the body's state, followed by that of any joints."""

    buffer: OdometryBuffer
    joints: JointEstimate | None

    def __init__(self, joints: JointEstimate | None) -> None:
        self.buffer = OdometryBuffer(Odometry(0, np.zeros(7), np.zeros(6), *np.zeros((2, 6, 6))))
        self.joints, self.size = joints, BODY_SIZE + (len(joints.state) if joints else 0)

    def receive(self, signal: Odometry, now: int) -> None:
        buffer = self.buffer
        buffer.pose[...], buffer.pose_covariance[...] = signal.pose, signal.pose_covariance
        buffer.twist[...], buffer.twist_covariance[...] = signal.twist, signal.twist_covariance
        buffer.stamp, self.received = signal.stamp, True

    @method
    def decode(self, x: Array) -> int:
        odometry, joints = self.buffer, self.joints
        pose, twist = odometry.pose, odometry.twist
        q = quat(pose, 3)
        length = math.sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])
        if not (_finite(odometry.values, BODY_SIZE) and 1e-3 < length < 1e3):
            return BROKEN
        if not odometry.pose_covariance[0, 0] < UNKNOWN_VARIANCE:
            return UNKNOWN
        if joints:
            if not joints.known:
                return UNKNOWN
            state = joints.state
            for i in range(len(state)):
                x[BODY_SIZE + i] = state[i]
        q_WB = normalize(q)
        put(x, POSITION, vec(pose, 0))
        put_quat(x, ORIENTATION, q_WB)
        put(x, VELOCITY, rotate(q_WB, vec(twist, 0)))
        put(x, SPIN, vec(twist, 3))
        return USABLE


class StateEstimate(Estimate):
    """The whole state of a model that is no free body, by the names of its coordinates."""

    buffer: JointBuffer

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self.size = names, len(names)
        self.buffer = JointBuffer(JointState(0, names, np.zeros(len(names))))

    def receive(self, signal: JointState, now: int) -> None:
        values = by_name(signal.position, signal.name, self._names)
        self.buffer.stamp = signal.stamp
        self.buffer.position[...] = math.nan if values is None else values
        self.received = bool(len(signal.position))  # Without values it says that nothing is known.

    @method
    def decode(self, x: Array) -> int:
        values = self.buffer.values
        if not _finite(values, len(values)):
            return BROKEN
        for i in range(len(values)):
            x[i] = values[i]
        return USABLE


def estimate_inbox(model: Model, joints: JointEstimate | None) -> Estimate:
    """Return an inbox for the estimates of this model."""
    return BodyEstimate(joints) if model.free_body else StateEstimate(model.space.names)
