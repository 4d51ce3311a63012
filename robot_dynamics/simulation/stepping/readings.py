"""The present truth, estimate, reference and measurements of a run, under the log's names."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, rotate
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.named import Named
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer
from robot_dynamics.core.parts.namespaces import inside, moved
from robot_dynamics.core.parts.part import (
    COVARIANCE,
    ODOMETRY_ESTIMATE,
    PARAMETER_ESTIMATE,
    REFERENCE,
    STATE_ESTIMATE,
    STATE_REFERENCE,
    Part,
)
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import SECOND, Array, JointState, by_name
from robot_dynamics.models.free_body import BODY_BLOCKS
from robot_dynamics.scenario.stack import Robot, Stack
from robot_dynamics.sensors.reports import JOINT_ESTIMATE, covariance_entries, covariance_names

_BODY = StateSpace(BODY_BLOCKS)
_CHANNELS = (
    ODOMETRY_ESTIMATE, JOINT_ESTIMATE, STATE_ESTIMATE, COVARIANCE, PARAMETER_ESTIMATE, REFERENCE,
    STATE_REFERENCE,
)  # fmt: skip


class _LatestInbox(Inbox):
    is_latest: bool  # Whether no signal has come through `receive` since the one in `buffer`.

    @method
    def take(self, now: int) -> None:
        self.is_latest = True


class LatestSignals(Part):
    """Keeps the last signal on each channel that a `RobotReadings` reads."""

    name = "readings"
    inboxes: dict[str, _LatestInbox]

    def __init__(self, stack: Stack) -> None:
        for name, robot in stack.robots.items():
            wanted = [c for c in robot.channels.values() if c.sensor or c.name in _CHANNELS]
            self.inputs += moved(name, wanted)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.inboxes, self._signals = {}, dict[str, Any]()

    def inbox(self, channel: str, sent: SignalBuffer) -> Inbox:
        inbox = self.inboxes[channel] = _LatestInbox()
        inbox.buffer = SignalBuffer(sent.read())
        return inbox

    def receive(self, channel: str, signal: Any, now: int) -> None:
        self._signals[channel] = signal
        if inbox := self.inboxes.get(channel):
            inbox.is_latest = False

    def get(self, channel: str) -> Any:
        """Return the last signal on a channel, or None if there has been none."""
        inbox = self.inboxes.get(channel)
        return inbox.buffer.read() if inbox and inbox.is_latest else self._signals.get(channel)


class RobotReadings:
    """Reads one robot's values as new arrays. What has not arrived yet is NaN."""

    def __init__(self, robot: Robot, latest: LatestSignals) -> None:
        self._robot, self._model, self._latest = robot, robot.model, latest
        self._channels = {name: inside(robot.name, name) for name in robot.channels}
        self._sensors = [(c.name, c.sensor, c.sensor.logged) for c in robot.plant.measurements]
        self._parameters = StateSpace(())  # Those that are estimated.
        if PARAMETER_ESTIMATE in self._channels:
            names = robot.estimator_and_controllers[0].settings.parameters
            self._parameters = StateSpace(map(self._model.parameter_blocks().__getitem__, names))
        if not self._model.free_body:
            self._pairs = covariance_names(self._model)
            self._entries = covariance_entries(self._model)

    def truth(self) -> Named:
        """Return the true state of the robot and the objects, with efforts and contact forces."""
        physics, model = self._robot.plant.physics, self._model
        found = Named(physics.space.split(physics.state.copy()))
        for name in self._parameters.blocks:
            found[name] = physics.p[model.p_slices[name]].copy()
        if model.multibody and len(model.multibody.driven):
            found["joint_effort"] = physics.world.record[:-1].copy()
        if links := physics.contact_links:
            physics.world.sum_forces()
            found["contact_force"] = physics.world.forces[: len(links)].copy()
        return found

    def estimate(self) -> Named:
        """Return the last estimate, its covariance, its `time`, and whether it is `known`."""
        found = self._body_estimate() if self._model.free_body else self._state_estimate()
        if (space := self._parameters).size:
            signal = self._get(PARAMETER_ESTIMATE)
            found |= space.split(_named(signal, "position", space.names))
            stds = space.split(np.sqrt(_named(signal, "effort", space.names)))
            found |= {f"{name}_std": std for name, std in stds.items()}
        return found

    def reference(self) -> Named:
        """Return the last reference that the plant has reported, and its `time`."""
        if self._model.free_body:
            signal, space = self._get(REFERENCE), _BODY
            row = np.append(signal.poses, signal.velocities) if signal else _unknown(space.size)
        else:
            signal, space = self._get(STATE_REFERENCE), self._model.space
            row = _named(signal, "position", space.names)
        return Named(space.split(row), time=_time(signal))

    def measurements(self) -> dict[str, Named]:
        """Return each sensor's last sample and its `time`, by the sensor's name in the log."""
        found = {}
        for channel, sensor, space in self._sensors:
            signal = self._get(channel)
            arrays = sensor.row(signal) if signal else (_unknown(space.size),)
            row = np.concatenate(arrays, axis=None, dtype=float)
            name = inside(self._robot.name, sensor.name)
            found[name] = Named(sensor.fields(row), time=_time(signal))
        return found

    def _get(self, channel: str) -> Any:
        return self._latest.get(self._channels.get(channel, ""))

    def _body_estimate(self) -> Named:
        odometry, row, P = self._get(ODOMETRY_ESTIMATE), _unknown(_BODY.size), _unknown(2, 6, 6)
        if known := bool(odometry and odometry.known and odometry.usable()):
            pose, twist = odometry.pose.tolist(), odometry.twist.tolist()
            row[:] = (*pose, *rotate(quat(pose, 3), vec(twist, 0)), *twist[3:])
            P[0], P[1] = odometry.pose_covariance, odometry.twist_covariance
        found = Named(_BODY.split(row))
        if "joint_position" in self._model.space.blocks:
            joints, names = self._get(JOINT_ESTIMATE), self._model.joint_names
            found["joint_position"] = _named(joints, "position", names)
            found["joint_velocity"] = _named(joints, "velocity", names)
        found.update(pose_covariance=P[0], twist_covariance=P[1], known=known, time=_time(odometry))
        return found

    def _state_estimate(self) -> Named:
        space, signal, (i, j) = self._model.space, self._get(STATE_ESTIMATE), self._entries
        x = _named(signal, "position", space.names)
        entries = _named(self._get(COVARIANCE), "position", self._pairs)
        P = np.zeros((space.tangent_size,) * 2)
        P[i, j] = P[j, i] = entries
        known = bool(np.isfinite(x).all())
        return Named(space.split(x), covariance=P, known=known, time=_time(signal))


def of_all(robots: Sequence[RobotReadings], read: Callable[[RobotReadings], Named]) -> Named:
    """Return the values that all robots of a team have, with a first axis for the robots."""
    each: list[Mapping[str, Any]] = [read(robot) for robot in robots]
    shared = (name for name in each[0] if all(name in values for values in each))
    return Named({name: np.array([values[name] for values in each]) for name in shared})


def _unknown(*shape: int) -> Array:
    return np.full(shape, math.nan)


def _named(signal: JointState | None, field: str, names: tuple[str, ...]) -> Array:
    values = by_name(getattr(signal, field), signal.name, names) if signal else None
    return _unknown(len(names)) if values is None else values.copy()


def _time(signal: Any) -> float:
    return float(signal.stamp / SECOND) if signal else math.nan
