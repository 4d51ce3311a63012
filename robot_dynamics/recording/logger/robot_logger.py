"""The RobotLogger class, which turns one robot's signals into a log and its metrics."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.parts.part import (
    ODOMETRY_ESTIMATE,
    PARAMETER_ESTIMATE,
    PREDICTION,
    REFERENCE,
    TRUE_STATE,
    Health,
)
from robot_dynamics.core.signals import SECOND, Array
from robot_dynamics.plant.peaks import Peaks
from robot_dynamics.plant.settings import Event
from robot_dynamics.recording import judging
from robot_dynamics.recording.logger.motion import FreeBodyTerm, MotionTerm, StateTerm
from robot_dynamics.recording.logger.terms import (
    CommandTerm,
    MeasurementTerm,
    MultibodyTerm,
    ObjectTerm,
    ParameterTerm,
)
from robot_dynamics.recording.logger.top_view import top_view
from robot_dynamics.results import metrics
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import joined
from robot_dynamics.results.samples import SampleBuffer
from robot_dynamics.results.term import LogTerm
from robot_dynamics.scenario.stack import Robot

_OTHER_CLOCK_LEAD = 10**8 * SECOND  # A stamp this far ahead is not in simulated time.


class RobotLogger:
    """Logs any robot with a list of terms. `latest` has the newest signals that `receive` took.

    The log has a row for each sample of the ground truth or, without `has_truth`, of the estimate.
    """

    def __init__(self, robot: Robot, has_truth: bool = True) -> None:
        self.robot, self.model, self._has_truth = robot, robot.model, has_truth
        model, sent = robot.model, robot.channels
        self.period = sent[TRUE_STATE].period
        given = model, robot.plant.physics, sent
        self.motion: MotionTerm = (FreeBodyTerm if model.free_body else StateTerm)(*given)
        self.commands, self._parameters = CommandTerm(*given), ParameterTerm(*given)
        parts = robot.estimator_and_controllers  # Any estimator comes first.
        estimated = parts[0].settings.parameters if PARAMETER_ESTIMATE in sent else ()
        self._parameters.estimate(list(estimated))
        self._terms: list[LogTerm] = [self.motion, self.commands, MeasurementTerm(*given)]
        self._truth = SampleBuffer(self.period, model.nx, lambda s: (s.position,))
        self.buffers: dict[str, list[SampleBuffer]] = {}  # By channel.
        if has_truth:
            kinds = [MultibodyTerm] * bool(model.multibody) + list(robot.family.log_terms)
            kinds += [ObjectTerm] * bool(robot.plant.physics.objects.moving)
            self._terms += [self._parameters, *(kind(*given) for kind in kinds)]
            self.buffers = {TRUE_STATE: [self._truth], REFERENCE: [], ODOMETRY_ESTIMATE: []}
        for term in self._terms:
            for channel, buffer in term.buffers.items():
                self.buffers.setdefault(channel, []).append(buffer)
        self.inputs = tuple(channel for name, channel in sent.items() if name in self.buffers)

    @property
    def now(self) -> int:
        """The time [ns] of the log's latest row. Whoever gives it no ground truth sets this."""
        return max(self._truth.stamp, 0)

    @now.setter
    def now(self, stamp: int) -> None:
        self._truth.stamp = stamp

    def reset(self) -> None:
        self._truth.clear()
        self.latest: dict[str, Any] = {}
        for buffers in self.buffers.values():
            for buffer in buffers:
                buffer.clear()

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        """Take a signal that arrived at `now` [ns], unless its stamp is far ahead of that."""
        stamp = signal.stamp
        plausible = stamp <= now + self.period + SECOND
        if channel in self.commands.sources:
            # An outside controller may leave the stamp out, or take it from another clock.
            stamp = stamp if stamp and plausible else now
        elif not plausible:  # It was on its way when the plant was reset, or follows another clock.
            if stamp > now + _OTHER_CLOCK_LEAD:
                detail = f"{channel} is not stamped in simulated time, so it is not scored"
                health.count(f"{channel} on another clock", None, detail)
            return
        self.latest[channel] = signal
        for buffer in self.buffers[channel]:
            buffer.add(stamp, signal)

    def error(self) -> float | None:
        """Return the present distance [m] from the reference, if it has one."""
        truth, reference = self.latest.get(TRUE_STATE), self.latest.get(REFERENCE)
        body = self.model.body
        if not (truth and reference and body and body.dimensions) or self.robot.reference.relative:
            return None
        ahead = (truth.stamp - reference.stamp) / SECOND * reference.velocities[0, 0, :3]
        gap = reference.poses[0, 0, :3] + ahead
        gap[: body.dimensions] -= truth.position[self.model.space.slices["position"]]
        return float(np.linalg.norm(gap))

    def log(self, name: str) -> Log:
        """Return the arrays of all that was received so far, without metrics."""
        robot, model = self.robot, self.model
        time, states = self._truth.read() if self._has_truth else self.motion.estimates()
        truth = model.space.split(states) if self._has_truth else {}
        log = Log(name, time.copy(), truth, {}, {}, {})
        for term in self._terms:
            term.fill(log)
        log.describe(model.inputs)
        log.describe(model.space)
        log.family, log.description = robot.family.name, robot.scenario.description
        log.scenery = self.scenery()
        if model.body and model.body.dimensions:
            physics = robot.plant.physics
            log.scenery |= top_view(physics, model.body.pose(physics.start))
        senders = [(p.name, c) for p in robot.estimator_and_controllers for c in p.outputs]
        if self._has_truth:
            senders = [(robot.plant.name, c) for c in robot.plant.measurements] + senders
            log.score_after = robot.scenario.score_after
            log.events = sorted((event.at, _summary(event)) for event in robot.scenario.events)
        log.rates = [
            (p, c.name, c.period / SECOND, c.delay / SECOND) for p, c in senders if c.period
        ]
        periods = {topic: period for _, topic, period, _ in log.rates}
        topics = {"latency": model.ports[0].name, "mpc_update": PREDICTION}
        log.deadlines = {name: periods[topic] for name, topic in topics.items() if topic in periods}
        return log

    def missing(self, end: float) -> str:
        """Say what the log lacks of a run that went on to `end` [s]."""
        references = self.motion.references()[0]
        for what, times in (("log", self._truth.read()[0]), ("log of the reference", references)):
            if lack := judging.missing(times, self.period / SECOND, end):
                return f"the {what} {lack}, so the run cannot be judged"
        # An estimate may begin late and lack samples, as its sensors do.
        expected = [name for name, bounds in self.robot.scenario.expect.items() if bounds]
        if any(name.startswith(("estimate_", "nees")) for name in expected):
            estimate = self.robot.channels[self.motion.estimate_channel]
            last = self.motion.buffers[estimate.name].read()[0].max(initial=0.0)
            if last < end - (SECOND + 3 * estimate.period + estimate.delay) / SECOND:
                return f"the estimate ends at t = {last:.2f} s of {end:g} s, so it cannot be judged"
        return ""

    def scenery(self) -> dict[str, Array]:
        """Return the edges, obstacles and beacons around the robot."""
        found = self.robot.reference.scenery()
        if len(self.robot.reference.obstacles):
            found["obstacles"] = self.robot.reference.obstacles
        landmarks = (sensor.landmarks for sensor in self.robot.plant.sensors.values())
        if beacons := [places for places in landmarks if len(places)]:
            found["beacons"] = np.vstack(beacons)
        return found

    def metric_names(self) -> list[str]:
        """Return the names that `expect` may use. A metric of another task is never measured."""
        parameters = (f"estimate_{name}_error" for name in self._parameters.space.blocks)
        own = (*self.robot.reference.METRICS, *self.motion.metric_names(), *parameters)
        return list(dict.fromkeys((*own, *metrics.FIXED)))

    def metrics(self, log: Log) -> dict[str, float]:
        """Return the metrics of a log that has the truth. The plant adds its peaks to them."""
        if not len(log.time):
            return {}
        model, reference = self.model, self.robot.reference
        scored, states = log.time >= log.score_after - 1e-9, joined(model.space, log.truth)
        peaks = Peaks(model, self.robot.plant.physics, states[0])
        peaks.add_states(log.time, states, scored)
        if log.command:
            peaks.add_commands(joined(model.inputs, log.command))
        found = peaks.values
        for term in self._terms:
            found |= term.metrics(log, scored)
        p = self.robot.plant.physics.parameters_at(log.time)
        found |= reference.measure(log.time, states, p, scored)
        if len(reference.obstacles):
            # In pieces, since their slopes come too, and are large.
            pieces = np.array_split(states, 1 + len(states) // 200)
            gaps = (model.clearances(piece, reference.obstacles)[0] for piece in pieces)
            found["clearance_min"] = min(gap.min(initial=np.inf) for gap in gaps)
        names = self.metric_names()
        return {name: float(found[name]) for name in names if np.isfinite(found.get(name, np.nan))}


def _summary(event: Event) -> str:
    kinds = [kind for kind in ("push", "twist", "wind", "shift") if getattr(event, kind)]
    return ", ".join((*kinds, *(name.replace("_", " ") for name in event.parameters)))
