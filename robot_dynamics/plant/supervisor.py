"""Check every step of a simulated robot for failures, and record its peak metrics."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.parts.part import Health, Part
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND, Array, Mask
from robot_dynamics.models.model import Model
from robot_dynamics.plant.failures.detector import (
    CHECK_PERIOD,
    Context,
    Criteria,
    Detector,
    Samples,
)
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.peaks import Peaks
from robot_dynamics.plant.physics import Physics
from robot_dynamics.references.reference import Reference

BATCH = 25  # Samples that are judged at once, with all their steps. One by one would be slow.
_MOST_BATCHES = 8  # that are judged at once, if the checks are deferred
_MOST_VALUES = 500_000  # that the steps of so many batches may hold
_ONE = np.zeros(1, dtype=np.int64)


def sample_ticks(rate: int, truth_ticks: int) -> int:
    """Return the steps between two samples, at this rate [Hz]. Each row of the log is a sample."""
    most = max(1, int(CHECK_PERIOD * rate + 1e-9))
    return next(ticks for ticks in range(most, 0, -1) if truth_ticks % ticks == 0)


def longest_batch(model: Model, ticks: int) -> int:
    """Return how many samples may wait to be judged, if they are this many steps apart."""
    values = BATCH * ticks * (model.nx + model.nu + len(model.joint_names))
    return BATCH * min(max(_MOST_VALUES // values, 2), _MOST_BATCHES)


@dataclass
class _Steps:
    """A batch of steps. `wanted` has a row for the sample before them, and for each among them."""

    time: Array
    x: Array
    wanted: Array
    scored: Mask


class Team:
    """Robots of which only the places among each other count. They are judged together."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.waiting: dict[Supervisor, _Steps] = {}

    def centered(self, position: slice) -> dict[Supervisor, _Steps]:
        """Return the waiting steps, less the team's mean offset from its places."""
        batches, self.waiting = self.waiting, {}
        time = next(iter(batches.values())).time

        def resampled(at: Array, times: Array, rows: Array) -> Array:
            return np.column_stack([np.interp(at, times, column) for column in rows.T])

        offsets = (
            resampled(time, s.time, (s.x - s.wanted[0, :-4])[:, position]) for s in batches.values()
        )
        shift = np.mean(list(offsets), axis=0)
        for steps in batches.values():
            steps.x[:, position] -= resampled(steps.time, time, shift)
        return batches


class Supervisor(Record):
    """Writes a robot's first failure and its peaks into the plant's health.

    The plant calls `sample` every `ticks` steps. The steps between come from the physics' rings.
    """

    ticks: int
    due: int  # The tick of the next sample.
    end: float  # [s]
    _dt: float
    _wanted: Matrix  # The last sample that has been judged, and those since.
    _count: int  # How many rows that makes.
    _batch: int = BATCH  # How many samples may wait.

    def __init__(
        self, plant: Part, nominal: Model, physics: Physics, reference: Reference, ticks: int
    ) -> None:
        self._plant = plant
        self._nominal, self._physics, self._reference = nominal, physics, reference
        self.ticks, self._dt = ticks, physics.dt
        self._detectors: list[Detector] = []
        self._wanted = np.empty((longest_batch(nominal, ticks) + 1, nominal.nx + 4))
        self.name = ""  # Of one robot among several.
        self.team: Team | None = None
        self.score_after, self.end = 0.0, np.inf  # [s]

    def watch(self, criteria: Criteria, detectors: Callable[[Context], list[Detector]]) -> None:
        """Choose what fails the run. `detectors` builds those of the robot's family."""
        physics, dt = self._physics, self.ticks * self._physics.dt
        self.context = Context(
            physics.models[0], physics.start, physics.terrain, physics.ground,
            self._reference, criteria, dt, fixed=physics.objects.supports,
            hits=physics.hits if physics.is_swept and physics.models[0].collision_shapes else None,
        )  # fmt: skip
        self._detectors = detectors(self.context)

    def reset(self) -> None:
        """Start afresh, from the physics as it has just been reset."""
        physics = self._physics
        self._peaks = Peaks(self._nominal, physics, physics.x)
        self._reported_kind = self._failure = ""  # The kind and the text of its latest failure.
        self._judged = 0  # The tick of the last sample that has been judged.
        self.due = self._count = 0
        self.commanded = np.array((physics.u, physics.u))  # Each input's least and greatest.
        for detector in self._detectors:
            detector.reset(_ONE, physics.x[None])
        if self.team:
            self.team.waiting.clear()

    def defer(self) -> None:
        """From now on let as many samples wait as there is room for."""
        self._batch = len(self._wanted) - 1

    def health(self) -> Health:
        """Return the plant's health, as it would be now if no check were deferred."""
        self.catch_up()
        return self._plant.health

    def note_input(self, u: Array) -> None:
        """Note an input that no command gave."""
        lowest, highest = self.commanded
        np.minimum(lowest, u, out=lowest)
        np.maximum(highest, u, out=highest)

    def divert(self, channel: str) -> None:
        """Note that a live input on this channel has replaced the scenario's task."""
        self.catch_up()
        for detector in self._detectors:
            detector.divert(channel)

    @method
    def sample(self, wanted: Array) -> None:
        """Take the present `Setpoint.row`."""
        copy(wanted, self._wanted[self._count])
        self._count += 1
        self.due += self.ticks
        if self._count > self._batch or self.due * self._dt > self.end + 1e-9:
            self.flush()

    def catch_up(self) -> None:
        """Judge all whole batches that wait."""
        if self._count > BATCH:
            self._judge((self._count - 1) // BATCH * BATCH)

    def flush(self) -> None:
        """Judge all steps up to the latest sample."""
        if self._count > 1:
            self._judge(self._count - 1)

    def _judge(self, count: int) -> None:
        """Judge the steps of the first samples that wait."""
        physics, waiting = self._physics, self._wanted[: self._count]
        wanted, self._count = waiting[: count + 1].copy(), len(waiting) - count
        waiting[: self._count] = waiting[count:]
        ticks = np.arange(self._judged + 1, self._judged + 1 + count * self.ticks)
        self._judged += len(ticks)
        time, x = ticks.astype(np.float64) * physics.dt, physics.past_states(ticks)
        steps = _Steps(time, x, wanted, time >= self.score_after - 1e-9)

        self._peaks.add_commands(self.commanded)
        self._peaks.add_steps(time, ticks % len(physics.ring), x, steps.scored)
        failures = self._detect(steps, tracking=False)
        if not self.team:
            self._check_tracking(steps, failures)
            return
        self._report(failures)
        self.team.waiting[self] = steps
        if len(self.team.waiting) == self.team.size:
            position = self._nominal.space.slices["position"]
            for member, own in self.team.centered(position).items():
                member._check_tracking(own, [])

    def _check_tracking(self, steps: _Steps, failures: list[tuple[float, str, str]]) -> None:
        self._peaks.add_errors(steps.x, steps.wanted, steps.scored)
        self._report(failures + self._detect(steps, tracking=True))

    def _detect(self, steps: _Steps, tracking: bool) -> list[tuple[float, str, str]]:
        """Return the time, kind and cause of a lost reference, or of the other failures."""
        found = []
        final = steps.time[-1] + self.ticks * self._physics.dt > self.end + 1e-9
        for detector in self._detectors:
            if isinstance(detector, LostReference) != tracking:
                continue
            every = 1 if detector.every_step else self.ticks
            rows = slice(every - 1, None, every)
            time = steps.time[rows]
            failed = detector.update(
                Samples(time[:, None], steps.x[rows, None], steps.wanted[1:, None], final)
            )[:, 0]
            for name, values in detector.metrics(steps.scored[rows]).items():
                self._peaks.take(name, values)
            if failed.any() and detector.kind not in self.context.criteria.allowed:
                k = int(failed.argmax())
                found.append((float(time[k]), detector.kind, detector.cause(k)))
        return found

    def _report(self, failures: list[tuple[float, str, str]]) -> None:
        health, values = self._plant.health, self._peaks.values
        prefix = f"{self.name}/" * bool(self.name)
        health.metrics |= {prefix + name: value for name, value in values.items()}
        health.until = round(self._judged * self._physics.dt * SECOND)
        # A fall or a crash explains a lost reference that follows, but is news after one.
        for time, kind, cause in sorted(failures):
            if not self._reported_kind or (self._reported_kind == LostReference.kind != kind):
                failure = f"{self.name}: " * bool(self.name) + f"{cause} at t = {time:.3f} s"
                if not health.failure or health.failure == self._failure:
                    health.failure = "; later, ".join(filter(None, (health.failure, failure)))
                self._reported_kind, self._failure = kind, failure
                advice = f"If that is intended, add 'allow: [{kind}]' to the scenario."
                health.count("failures", None, f"{failure}. {advice}")
