"""The Process base class: a process model, with the sensors that drive and correct it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.records.record import Record
from robot_dynamics.estimation.kalman.beliefs import Beliefs, Filter
from robot_dynamics.estimation.kalman.correction import Correction
from robot_dynamics.estimation.kalman.entries import Entries
from robot_dynamics.estimation.kalman.kalman import Kalman
from robot_dynamics.estimation.kalman.process_model import Belief, ProcessModel
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.samples.inbox import SampleInbox
from robot_dynamics.estimation.settings import FilterSettings
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import MeasurementTerm


class Drive(Record):
    """A process's share of an update. This one calls the process's own `extend` and `report`.

    A compiled subclass has `inboxes`, by channel, and writes `outputs` in place of `signals`.
    """

    timeline: Timeline
    outputs: tuple[SignalBuffer, ...] = ()

    def __init__(self, process: Any, timeline: Timeline) -> None:
        self.process, self.timeline = process, timeline
        self.inboxes: dict[str, SampleInbox] = {}
        self.signals: Outputs = []

    def extend(self, stamp: int) -> None:
        """Extend the timeline to a later stamp."""
        self.process.extend(self.timeline, stamp)

    def report(self, stamp: int, known: bool) -> None:
        """Report the timeline's last belief if that is `known`, or else that there is none."""
        self.signals = self.process.report(stamp, self.timeline.beliefs.last if known else None)


class Process(ProcessModel):
    """A filter's process model, with the channels that drive, correct and report it.

    Those are `inputs`, the keys of `terms`, and `outputs`. A subclass's constructor takes the
    robot's model, its sensors, the estimate's channel and the settings, and calls `assemble`. The
    subclass has either `extend` and `report`, or a `drive` of its own.
    """

    inputs: tuple[Channel, ...] = ()
    outputs: tuple[Channel, ...]
    terms: dict[str, MeasurementTerm]
    corrections: Mapping[MeasurementTerm, Correction] = MappingProxyType({})  # The compiled ones.
    sample_size = 0  # Of the samples that its drive keeps in the timeline.
    density: Array  # The process noise, as `predict` takes it.
    clocks: tuple[str, ...] = ()  # The channels that move time on, if more than the trigger.
    warnings: tuple[str, ...] = ()  # What the user should hear before the start.
    shortest_pause = 0.2  # [s] of silence
    longest_gap = 0.0  # [s] of a pause, after which a fresh start beats a prediction
    robot_brakes = False  # Whether the robot brakes when its commands time out.
    command_latency = 0  # [ns] from a command's stamp to its arrival at the robot, if announced.
    settings_warning = ""  # Set this to tell the user once of a setting that seems wrong.
    rejected: list[str]  # Add a channel for each sample that a check ahead of the filter rejects.
    restart_stds: Mapping[str, Any] = {}  # By block, the least of a start in mid-run.
    input_stds: Mapping[str, Array] = {}  # The assumed noise of its inputs, by key of the settings.
    needs_all_axes = True  # Whether an IMU must measure on all six.
    _kept_blocks: Collection[str] = ()  # What a pause leaves valid, beside the pose.
    _first_prior: Belief | None = None

    def assemble(
        self,
        model: Model,
        sensors: Sequence[Channel],
        settings: FilterSettings,
        stds: Mapping[str, Any],
        walks: Mapping[str, Any],
        extra: Sequence[Block] = (),
        sizes: Mapping[str, Any] = {},
    ) -> None:
        """Set the space, the prior, a diagonal `density`, and a term for each sensor.

        The state is the model's, then `extra`, and then the sensors' biases. `stds` and `walks`
        give the defaults of `initial_std` and `process_noise`. A sensor in `inputs` gets no term.
        """
        found = [bias for channel in sensors for bias in channel.sensor.biases(model)]
        biases = {bias.block.name: bias for bias in found}
        for blocks in ([bias.block for bias in found], [*model.space.blocks.values(), *extra]):
            names = [block.name for block in blocks if block.name.endswith("_bias")]
            for name in (name for name in names if names.count(name) > 1):
                sensor = name.removesuffix("_bias")
                raise InputError(f"two states would be named {name}. Rename sensors.{sensor}.")
        taken = {*model.space.blocks, *(block.name for block in extra)}
        added = [bias.block for name, bias in biases.items() if name not in taken]
        super().__init__(model, (*extra, *added), sizes)
        self._kept_blocks, space = {*biases, *model.parameter_blocks()}, self.space
        with within("initial_std"):
            stds = {**{n: b.std for n, b in biases.items()}, **stds, **settings.initial_std}
            self.prior = Belief(space.origin(), np.diag(space.per_axis(stds) ** 2))
        with within("process_noise"):
            walks = {**{n: b.drift for n, b in biases.items()}, **walks, **settings.process_noise}
            self.density = space.per_axis(walks) ** 2
        self.terms = {}
        for channel in (channel for channel in sensors if channel not in self.inputs):
            try:
                if term := channel.sensor.term(model, space):
                    self.terms[channel.name] = term
            except InputError as error:
                raise InputError(f"this filter cannot use {channel.name}: {error}") from None

    def kalman_filter(self) -> Filter:
        """Return the Kalman filter of this process."""
        return Kalman(self)

    def beliefs(self, core: Filter, entries: Entries) -> Beliefs:
        """Return where a filter of this process keeps its beliefs."""
        return Beliefs(core, entries, self.density.shape if self.density.ndim == 2 else (-1,))

    def drive(self, timeline: Timeline) -> Drive:
        """Return its share of each update. A filter asks for this after each `reset`."""
        return Drive(self, timeline)

    def restore_prior(self) -> None:
        """Go back to the prior of time zero. Its arrays are shared, so they change in place."""
        x, P = self.prior
        self._first_prior = self._first_prior or Belief(x.copy(), P.copy())
        x[:], P[:] = self._first_prior
        self.settings_warning, self.rejected = "", []

    def resume(self, last: Belief | None) -> None:
        """Fit the prior to a start in mid-run: after a pause, or in a node that has just joined.

        The last belief is then the best guess of the pose, the biases and the parameters, and
        `initial_std` holds no longer.
        """
        (x, P), slices = self.prior, self.space.slices
        if last:
            for name in {"position", "heading", "orientation", *self._kept_blocks} & set(slices):
                x[slices[name]] = last.x[slices[name]]
        np.fill_diagonal(P, np.maximum(P.diagonal(), self.space.per_axis(self.restart_stds) ** 2))

    def reset(self, real_time: bool, command_timeout: float) -> None:
        """Forget all input."""

    def adapt(self, channel: str, signal: Any) -> Any:
        """Return a sensor's signal as the filter is to see it."""
        return signal

    def complete(self, channel: str, signal: Any) -> bool:
        """Tell whether a sample that has no term has all its values."""
        return True

    def screen(self, channel: str, signal: Any) -> list[Any]:
        """See a usable measurement ahead of the filter, and return those that it may now use.

        A process may change a sample, or hold it back until later ones confirm it.
        """
        return [signal]

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        """Take a signal that has no term. False if it is unusable."""
        return True

    def revise(self, timeline: Timeline, signal: Any) -> None:
        """Put the input of a late trigger, which it has just been given, in its place."""

    def alarm(self, belief: Belief | None) -> str:
        """Say what is wrong right now, if anything is."""
        if belief:
            return ""
        return f"waiting for {max(self.terms, key=lambda name: self.terms[name].starts)}"

    def walks(self) -> dict[str, Array]:
        """Return the random walks [unit/√s] that `process_noise` may replace, by block."""
        walks = np.sqrt(self.density.diagonal() if self.density.ndim == 2 else self.density)
        slices = self.space.tangent_slices
        return {name: walks[where] for name, where in slices.items() if walks[where].any()}

    def extend(self, timeline: Timeline, stamp: int) -> None:
        """Extend the timeline to a later stamp."""
        raise NotImplementedError

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        """Return a signal for each output."""
        raise NotImplementedError
