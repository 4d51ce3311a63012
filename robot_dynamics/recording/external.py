"""Recording a run whose plant is external, and so sends no ground truth."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import headings, quat, rotate, wrap
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.parts.part import (
    COVARIANCE,
    ODOMETRY_ESTIMATE,
    REFERENCE,
    STATE_ESTIMATE,
    STATE_REFERENCE,
    TRUE_STATE,
    Channel,
    Health,
    Part,
)
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import SECOND, Array, JointState, Odometry, by_name, finite
from robot_dynamics.models.ports import Port
from robot_dynamics.recording.live_inputs import LiveInputs
from robot_dynamics.recording.logger.buffer import Track
from robot_dynamics.recording.logger.robot_logger import Columns
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import interpolate, interpolate_states, rms
from robot_dynamics.scenario.external import ENABLED, MESSAGES, TORQUES, torque_order
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.sensors.reports import JOINT_ESTIMATE, covariance_names, estimate_channel

_BODY = ("position", "orientation", "velocity")  # The blocks of a free body's reference.
_NO_TRUTH = "An external plant sends no ground truth, so errors are those of the estimate."


class ExternalRecorder(Recorder):
    """The log has a row for each of the estimates that it keeps, from the first one on.

    Its `truth` is empty, and its `reference` is NaN while no controller follows one. The bag has
    the plant's own stamps.
    """

    trigger: Channel

    def __init__(self, stack: Stack) -> None:
        self._stack, self.sheets, self.live = stack, {}, LiveInputs(stack)
        (self._robot,) = stack.robots.values()
        self._model, sent = stack.model, self._robot.channels
        self.trigger = sent[estimate_channel(self._model, 0, 0).name]
        self.period, self._log_period = self.trigger.period, sent[TRUE_STATE].period
        self._ports = {port.name: port for port in self._model.ports if port.name in sent}
        self._torque_order = torque_order(self._robot)
        self._columns = self._columns_of_model()
        kept = (channel for name, channel in sent.items() if name in self._columns)
        self.inputs = (*kept, *self.live.channels.values())
        self._now = self._resumed = 0  # The log's time [ns] now, and after the last jump in time.
        self._events: list[tuple[float, str]] = []

    @property
    def now(self) -> int:
        """The time of the latest estimate, since the first."""
        return self._now

    def error(self) -> float | None:
        return None

    def reset(self) -> None:
        """After a jump in the plant's time the log goes on, and only the bag starts again."""
        self._finish()
        self._bag_time = 0
        if self._now:
            self._resumed = self._now + self._log_period
            self._events.append((self._resumed / SECOND, "the plant's time jumped"))
            return
        Part.reset(self)
        self.live.reset()
        self._rows, self._events = Trigger(self._log_period), []
        self._tracks = {
            name: Track(1 if name == self.trigger.name else self._log_period, *columns)
            for name, columns in self._columns.items()
        }

    def keep(self, channel: str, signal: Any, plant_time: int) -> None:
        """Write a signal to the bag as it came, even if its stamp is wrong.

        `plant_time` is the stamp of the latest estimate, or zero if there was none.
        """
        if self._tape and channel in self._tape.channels:
            timed = self._tape.channels[channel].period
            if timed and (not plant_time or signal.stamp - plant_time < SECOND):
                self._bag_time = max(self._bag_time, signal.stamp)
            self._bag_time = max(self._bag_time, plant_time)
            if timed or self._bag_time:
                self._tape.write(channel, signal, self._bag_time, self.health)

    def note_enabled(self, enabled: bool) -> None:
        """Mark in the log that commands were enabled, or disabled again."""
        if enabled or self._events:
            self._events.append((self._now / SECOND, "enabled" if enabled else "disabled"))
            self._keep_data(ENABLED, enabled)

    def note_torques(self, torques: Array) -> None:
        """Take a message on `cmd_torques`. The log has these whole torques as the command."""
        self._keep_data(TORQUES, torques)
        if len(torques) == len(self._torque_order):
            self._tracks[TORQUES].add(self._now, torques)

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel in self.live.channels:
            self.live.add(channel, signal, self._resumed + now)
        elif channel == self.trigger.name:
            self._now = self._resumed + signal.stamp
            if self._rows.accepts(self._now):
                self._tracks[channel].add(self._now, signal)
        elif channel in self._tracks:
            plausible = 0 < signal.stamp <= now + SECOND  # A user's controller may stamp nothing.
            self._tracks[channel].add(self._resumed + (signal.stamp if plausible else now), signal)

    def log(self, healths: Mapping[str, Health], failure: str = "") -> Log:
        self._finish()
        stack, model, robot = self._stack, self._model, self._robot
        time, estimate = self._estimate()
        reference = self._reference(time, estimate)
        log = Log(stack.source.name, time, {}, estimate, reference, self._commands(time))
        for space in (model.inputs, model.space):
            log.units |= {block.name: block.unit for block in space.blocks.values()}
            log.axes |= {block.name: list(block.axes) for block in space.blocks.values()}
        for block, limits in model.inputs.split(model.input_limits).items():
            if block in log.command and np.isfinite(limits).all():
                log.limits[block] = limits.tolist()
        log.scenery = robot.reference.scenery()
        log.description = " ".join(filter(None, (_NO_TRUTH, stack.scenario.description)))
        log.events = sorted(self._events + self.live.events)
        log.rates = [
            (part.name, c.name, c.period / SECOND, c.delay / SECOND)
            for part in robot.estimator_and_controllers
            for c in part.outputs
            if c.period
        ]
        log.metrics, log.failure, log.warnings = self._tracking(log), failure, stack.warnings
        if not self.live.flush():
            log.warnings.append("the disk is full, so live_inputs.jsonl ends early")
        if not (len(time) or failure):
            log.warnings.append("there never was an estimate; check that the sensors send anything")
        for name, health in {**healths, self.name: self.health}.items():
            log.metrics |= health.metrics
            log.warnings += [f"{name}: {notice}" for notice in health.notices]
            if health.counts:
                log.counts[name] = dict(health.counts)
        return log

    def _keep_data(self, topic: str, data: Any) -> None:
        if self._tape and self._bag_time:
            self._tape.write_data(topic, MESSAGES[topic], data, self._bag_time, self.health)

    def _columns_of_model(self) -> Columns:
        model = self._model
        columns: Columns = {
            name: (port.inputs.stop - port.inputs.start, partial(_command_row, port))
            for name, port in self._ports.items()
        }
        columns[TORQUES] = model.nu, _row
        if not model.free_body:
            names, pairs = model.space.names, covariance_names(model)
            return columns | {
                STATE_ESTIMATE: (len(names), lambda s: _row(by_name(s.position, s.name, names))),
                COVARIANCE: (len(pairs), lambda s: _row(by_name(s.position, s.name, pairs))),
                STATE_REFERENCE: (len(names), lambda s: (s.position,)),
            }
        if "joint_position" in model.space.blocks:
            columns[JOINT_ESTIMATE] = 2 * len(model.joint_names), self._joint_row
        return columns | {
            ODOMETRY_ESTIMATE: (85, _odometry_row),
            REFERENCE: (10, lambda s: (s.poses, s.velocities[..., :3])),
        }

    def _joint_row(self, joints: JointState) -> tuple[Array, ...] | None:
        names = self._model.joint_names
        return _row(*(by_name(a, joints.name, names) for a in (joints.position, joints.velocity)))

    def _estimate(self) -> tuple[Array, dict[str, Any]]:
        time, rows = self._tracks[self.trigger.name].read()
        space, known = self._model.space, {"known": np.ones(len(time), dtype=bool)}
        if not self._model.free_body:
            n = space.tangent_size
            P, (i, j) = np.empty((len(time), n, n)), np.triu_indices(n)
            P[:, i, j] = P[:, j, i] = interpolate(time, *self._tracks[COVARIANCE].read())
            return time, {**space.split(rows), "covariance": P, **known}
        found = {
            "position": rows[:, :3],
            "orientation": rows[:, 3:7],
            "velocity": np.array(rotate(quat(rows.T, 3), vec(rows.T, 7))).T,
            "angular_velocity": rows[:, 10:13],
            "pose_covariance": rows[:, 13:49].reshape(-1, 6, 6),
            "twist_covariance": rows[:, 49:].reshape(-1, 6, 6),
        }
        if JOINT_ESTIMATE in self._tracks:
            joints = interpolate(time, *self._tracks[JOINT_ESTIMATE].read())
            found["joint_position"], found["joint_velocity"] = np.hsplit(joints, 2)
        return time, found | known

    def _reference(self, time: Array, estimate: dict[str, Any]) -> dict[str, Array]:
        """Each row has the nearest reference. Angles are on the same turn as the estimate's."""
        model, space = self._model, self._model.space
        times, rows = self._tracks[REFERENCE if model.free_body else STATE_REFERENCE].read()
        if not (len(times) and len(time)):
            return {}
        nearest = np.rint(np.interp(time, times, np.arange(len(times)))).astype(int)
        absent = np.abs(times[nearest] - time) > max(self._log_period, self.period) / SECOND
        if model.free_body:
            wanted = interpolate(time, times, rows)
            wanted[:, 3:7], wanted[absent] = rows[nearest, 3:7], np.nan
            return dict(zip(_BODY, np.hsplit(wanted, (3, 7)), strict=True))
        wanted = interpolate_states(space, time, times, rows)
        wanted[absent] = np.nan
        x = np.hstack([estimate[name] for name in space.blocks])
        near = space.plus(x, space.minus(np.where(np.isnan(wanted), x, wanted), x))
        return space.split(np.where(np.isnan(wanted), np.nan, near))

    def _commands(self, time: Array) -> dict[str, Array]:
        if not self._ports:
            return {}
        u = np.tile(self._model.safe_input(), (len(time), 1))
        every = list(range(self._model.nu))
        sources = {name: every[port.inputs] for name, port in self._ports.items()}
        if self._torque_order:
            sources = {TORQUES: self._torque_order}
        for name, inputs in sources.items():
            times, rows = self._tracks[name].read()
            last = np.searchsorted(times, time, side="right") - 1
            u[np.flatnonzero(last >= 0)[:, None], inputs] = rows[last[last >= 0]]
        return self._model.inputs.split(u)

    def _tracking(self, log: Log) -> dict[str, float]:
        """Return the estimate's errors from the reference, while there was one."""
        found = {}
        for name, wanted in log.reference.items():
            error = log.estimate[name] - wanted
            if name == "orientation" and self._model.free_body:  # Its reference has no tilt.
                turn = headings(log.estimate[name]) - headings(wanted)
                name, error = "heading", wrap(turn)[:, None]
            elif name == "orientation":  # As the angle between the two.
                cosines = np.abs(np.sum(log.estimate[name] * wanted, axis=1, keepdims=True))
                error = 2.0 * np.arccos(np.minimum(cosines, 1.0))
            distance = np.linalg.norm(error, axis=1)
            if len(distance := distance[np.isfinite(distance)]):
                found[f"{name}_rmse"], found[f"{name}_error_max"] = rms(distance), distance.max()
        return {name: float(value) for name, value in found.items()}


def _row(*arrays: Any) -> tuple[Array, ...] | None:
    return arrays if all(array is not None and finite(array) for array in arrays) else None


def _command_row(port: Port, command: Any) -> tuple[Array, ...] | None:
    return _row(port.read(command))


def _odometry_row(s: Odometry) -> tuple[Array, ...] | None:
    sound = s.known and s.usable()
    return (s.pose, s.twist, s.pose_covariance, s.twist_covariance) if sound else None
