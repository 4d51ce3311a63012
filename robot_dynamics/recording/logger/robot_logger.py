"""What is recorded of one robot, whatever its model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.parts.part import (
    ODOMETRY_ESTIMATE,
    PARAMETER_ESTIMATE,
    PREDICTION,
    REFERENCE,
    STATE_ESTIMATE,
    STATE_REFERENCE,
    TRUE_STATE,
    Health,
)
from robot_dynamics.core.signals import SECOND, Array, Mask, by_name, finite
from robot_dynamics.plant import actuation
from robot_dynamics.plant.settings import Event
from robot_dynamics.recording import judging
from robot_dynamics.recording.logger.buffer import Track
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import interpolate
from robot_dynamics.scenario.stack import Robot

_ANOTHER_CLOCK = 10**8 * SECOND
# A channel's width, and its row of numbers from a signal: None if the signal has none.
Columns = dict[str, tuple[int, Callable[[Any], Any]]]


class Sheet(ABC):
    """Its time base is that of the ground truth. `latest` holds each channel's newest signal."""

    def __init__(self, robot: Robot) -> None:
        self.robot, self.model = robot, robot.model
        sent = robot.channels
        self.period = sent[TRUE_STATE].period
        self._ports = {port.name: port for port in robot.model.ports}
        self._columns: Columns = {TRUE_STATE: (robot.model.nx, lambda s: (s.position,))}
        self._columns |= self.columns()
        for name, port in self._ports.items():
            self._columns[name] = port.inputs.stop - port.inputs.start, lambda u: (u,)

        estimator = (
            robot.estimator_and_controllers[0].settings if PARAMETER_ESTIMATE in sent else None
        )
        blocks = robot.model.parameter_blocks()
        self.unknowns = StateSpace(blocks[name] for name in getattr(estimator, "parameters", ()))
        self._columns[PARAMETER_ESTIMATE] = 2 * self.unknowns.size, self._parameter_row
        wanted = {*self._columns, REFERENCE, ODOMETRY_ESTIMATE}
        self.inputs = tuple(channel for name, channel in sent.items() if name in wanted)

    @abstractmethod
    def columns(self) -> Columns:
        """Return what to keep of the reference, the estimate and the sensors."""

    @abstractmethod
    def fill(self, log: Log) -> None:
        """Set the log's reference and estimate."""

    @abstractmethod
    def own_metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        """Return how well it tracks and estimates."""

    @abstractmethod
    def own_metric_names(self) -> Iterable[str]:
        """Return what `own_metrics` can give."""

    def reset(self) -> None:
        self.now = 0
        self.latest: dict[str, Any] = {}
        self._tracks: dict[str, Track] = {}

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        stamp, sample = signal.stamp, signal
        plausible = stamp <= now + self.period + SECOND
        if port := self._ports.get(channel):
            # An outside controller may leave the stamp out, or take it from another clock.
            stamp = stamp if stamp and plausible else now
            sample = port.read(signal)
            if sample is None or not finite(sample):
                return
        elif not plausible:  # It was on its way when the plant was reset, or follows another clock.
            if stamp > now + _ANOTHER_CLOCK:
                detail = f"{channel} is not stamped in simulated time, so it is not scored"
                health.count(f"{channel} on another clock", None, detail)
            return
        elif channel == TRUE_STATE:
            self.now = stamp
        self.latest[channel] = signal
        if channel in self._columns:
            self._track(channel).add(stamp, sample)

    def read(self, channel: str) -> tuple[Array, Array]:
        """Return the times [s] and rows that were kept of a channel."""
        return self._track(channel).read()

    def states(self, blocks: dict[str, Array]) -> Array:
        """Return the model's whole states, shape (n, nx), from one of a log's groups."""
        return np.hstack([blocks[name] for name in self.model.space.blocks])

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

    def arrays(self, name: str) -> Log:
        """Return all that was heard so far, not yet judged."""
        model = self.model
        time, states = self.read(TRUE_STATE)
        u = np.tile(model.safe_input(), (len(time), 1))
        for channel, port in self._ports.items():
            times, rows = self.read(channel)
            last = np.searchsorted(times, time, side="right") - 1
            u[last >= 0, port.inputs] = rows[last[last >= 0]]
        log = Log(name, time, model.space.split(states), {}, {}, model.inputs.split(u))
        self.fill(log)

        p, count = self.robot.plant.physics.parameters_at(time), self.unknowns.size
        rows = interpolate(time, *self.read(PARAMETER_ESTIMATE)) if count else np.empty((0, 0))
        for block, where in self.unknowns.slices.items():
            log.truth[block], log.estimate[block] = p[:, model.p_slices[block]], rows[:, where]
            log.estimate[f"{block}_std"] = np.sqrt(rows[:, count:][:, where])

        for space in (self.unknowns, model.inputs, model.space):
            log.units |= {block.name: block.unit for block in space.blocks.values()}
            log.axes |= {block.name: list(block.axes) for block in space.blocks.values()}
        for block, limits in model.inputs.split(model.input_limits).items():
            if np.isfinite(limits).all():
                log.limits[block] = limits.tolist()
        log.scenery, log.bounds = self.scenery(), self.bounds()
        self._describe(log)
        return log

    def incomplete(self, end: float) -> str:
        """Say what the log lacks of a run that went on to `end` [s]."""
        reference = REFERENCE if self.model.free_body else STATE_REFERENCE
        for what, channel in (("the log", TRUE_STATE), ("the log of the reference", reference)):
            if lack := judging.missing(self.read(channel)[0], self.period / SECOND, end):
                return f"{what} {lack}, so the run cannot be judged"
        # An estimate may begin late and lack samples, as its sensors do.
        expected = [name for name, bounds in self.robot.scenario.expect.items() if bounds]
        if any(name.startswith(("estimate_", "nees")) for name in expected):
            estimate = self.robot.channels[
                ODOMETRY_ESTIMATE if self.model.free_body else STATE_ESTIMATE
            ]
            last = self.read(estimate.name)[0].max(initial=0.0)
            if last < end - (SECOND + 3 * estimate.period + estimate.delay) / SECOND:
                return f"the estimate ends at t = {last:.2f} s of {end:g} s, so it cannot be judged"
        return ""

    def bounds(self) -> dict[str, Array]:
        """Return the lowest and highest values of the blocks that actuators limit."""
        blocks = self.model.inputs.split(self.model.input_limits)
        return {name: limits.copy() for name, limits in blocks.items() if np.isfinite(limits).any()}

    def scenery(self) -> dict[str, Array]:
        """Return the edges, obstacles and beacons around the robot."""
        found = self.robot.reference.scenery()
        if len(self.robot.reference.obstacles):
            found["obstacles"] = self.robot.reference.obstacles
        layouts = [channel.layout for channel in self.robot.plant.measurements]
        if beacons := [layout for layout in layouts if isinstance(layout, np.ndarray)]:
            found["beacons"] = np.vstack(beacons)
        return found

    def metric_names(self) -> list[str]:
        """Return what `metrics` can give."""
        parameters = (f"estimate_{name}_error" for name in self.unknowns.blocks)
        own = (*self.robot.reference.METRICS, *self.own_metric_names())
        return [*own, *parameters, "clearance_min", "input_peak", *actuation.METRICS]

    def metrics(self, log: Log) -> dict[str, float]:
        """Return the metrics that a log from `arrays` allows. The plant adds its peaks."""
        if not len(log.time):
            return {}
        model, reference = self.model, self.robot.reference
        scored = log.time >= self.robot.scenario.score_after - 1e-9
        found = self.own_metrics(log, scored)
        states = self.states(log.truth)
        p = self.robot.plant.physics.parameters_at(log.time)
        found |= reference.measure(log.time, states, p, scored)
        for name in self.unknowns.blocks if scored.any() else ():
            truth = log.truth[name][scored]
            errors = np.linalg.norm(log.estimate[name][scored] - truth, axis=1)
            if truth.any(axis=1).all():
                found[f"estimate_{name}_error"] = np.median(errors / np.linalg.norm(truth, axis=1))
        if len(reference.obstacles):
            # In pieces, since their slopes come too, and are large.
            pieces = np.array_split(states, 1 + len(states) // 200)
            gaps = (model.clearances(piece, reference.obstacles)[0] for piece in pieces)
            found["clearance_min"] = min(gap.min(initial=np.inf) for gap in gaps)
        shares = [
            np.abs(log.command[name] - (high + low) / 2) / ((high - low) / 2)
            for name, (low, high) in ((name, np.array(pair)) for name, pair in log.limits.items())
        ]
        found["input_peak"] = max((share.max() for share in shares), default=np.nan)
        names = self.metric_names()
        return {name: float(found[name]) for name in names if np.isfinite(found.get(name, np.nan))}

    def _describe(self, log: Log) -> None:
        """Note what a reader needs of the scenario: its events, and the timing of its loop."""
        robot, scenario = self.robot, self.robot.scenario
        log.description, log.score_after = scenario.description, scenario.score_after
        log.events = sorted((event.at, _summary(event)) for event in scenario.events)
        senders = [(robot.plant.name, channel) for channel in robot.plant.measurements]
        senders += [
            (part.name, channel)
            for part in robot.estimator_and_controllers
            for channel in part.outputs
        ]
        log.rates = [
            (part, c.name, c.period / SECOND, c.delay / SECOND) for part, c in senders if c.period
        ]
        periods = {name: c.period / SECOND for name, c in robot.channels.items() if c.period}
        topics = {"latency": next(iter(self._ports), ""), "mpc_update": PREDICTION}
        log.deadlines = {name: periods[topic] for name, topic in topics.items() if topic in periods}

    def _track(self, channel: str) -> Track:
        if channel not in self._tracks:
            self._tracks[channel] = Track(self.period, *self._columns[channel])
        return self._tracks[channel]

    def _parameter_row(self, signal: Any) -> tuple[Array, ...] | None:
        rows = [
            by_name(a, signal.name, self.unknowns.names) for a in (signal.position, signal.effort)
        ]
        return None if rows[0] is None or rows[1] is None else (rows[0], rows[1])


def _summary(event: Event) -> str:
    kinds = [kind for kind in ("push", "twist", "wind", "shift") if getattr(event, kind)]
    return ", ".join((*kinds, *(name.replace("_", " ") for name in event.parameters)))
