"""Check every step of a simulated robot for failures, and record its peak metrics."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.parts.part import Part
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
_ONE = np.zeros(1, dtype=np.int64)


def sample_ticks(rate: int, truth_ticks: int) -> int:
    """Return the steps between two samples, at this rate [Hz]. Each row of the log is a sample."""
    most = max(1, int(CHECK_PERIOD * rate + 1e-9))
    return next(ticks for ticks in range(most, 0, -1) if truth_ticks % ticks == 0)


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


class Supervisor:
    """Writes a robot's first failure and its peaks into the plant's health.

    The plant calls `sample` every `ticks` steps. The steps between come from `physics.states`.
    """

    def __init__(
        self, plant: Part, nominal: Model, physics: Physics, reference: Reference, ticks: int
    ) -> None:
        self._plant = plant
        self._nominal, self._physics, self._reference = nominal, physics, reference
        self.ticks = ticks
        self._detectors: list[Detector] = []
        self._wanted: list[Array] = []
        self.name = ""  # Of one robot among several.
        self.team: Team | None = None
        self.score_after, self.end = 0.0, np.inf  # [s]

    def watch(self, criteria: Criteria, detectors: Callable[[Context], list[Detector]]) -> None:
        """Choose what fails the run. `detectors` builds those of the robot's family."""
        physics, dt = self._physics, self.ticks * self._physics.dt
        terrain = physics.terrain and physics.terrain.with_boxes(physics.objects.boxes)
        self.context = Context(
            physics.models[0], physics.start, terrain, physics.ground,
            self._reference, criteria, dt,
        )  # fmt: skip
        self._detectors = detectors(self.context)

    def reset(self) -> None:
        """Start afresh, from the physics as it has just been reset."""
        physics = self._physics
        self._peaks = Peaks(self._nominal, physics, physics.x)
        self._reported_kind = self._failure = ""  # The kind and the text of its latest failure.
        self._judged = 0  # The tick of the last sample that has been judged.
        self._wanted = []
        self._input_ticks, self._inputs = [0], [physics.u.copy()]
        for detector in self._detectors:
            detector.reset(_ONE, physics.x[None])
        if self.team:
            self.team.waiting.clear()

    def note_input(self, u: Array) -> None:
        """Note the input that acts from the present step on, before any limit."""
        self._input_ticks.append(self._physics.tick)
        self._inputs.append(u)

    def divert(self, channel: str) -> None:
        """Note that a live input on this channel has replaced the scenario's task."""
        for detector in self._detectors:
            detector.divert(channel)

    def sample(self, wanted: Array) -> None:
        """Take the present row of `Reference.setpoint`."""
        self._wanted.append(wanted)
        last = (self._physics.tick + self.ticks) * self._physics.dt > self.end + 1e-9
        if last or len(self._wanted) > BATCH:
            self.flush()

    def flush(self) -> None:
        """Judge all steps up to the latest sample."""
        if len(self._wanted) < 2:
            return
        physics, wanted, self._wanted = self._physics, np.array(self._wanted), self._wanted[-1:]
        ticks = self._judged + 1 + np.arange((len(wanted) - 1) * self.ticks)
        self._judged = int(ticks[-1])
        time, x = ticks.astype(np.float64) * physics.dt, physics.states[ticks % len(physics.states)]
        steps = _Steps(time, x, wanted, time >= self.score_after - 1e-9)

        inputs = np.array(self._inputs)
        acting = np.searchsorted(self._input_ticks, ticks) - 1
        del self._inputs[: acting[-1]], self._input_ticks[: acting[-1]]
        self._peaks.add_commands(inputs)
        self._peaks.add_steps(ticks, x, inputs[acting], steps.scored)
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
