"""A part is a plain object: stamped signals in, stamped signals out."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.errors import RunError, describe_failure
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer, Updater
from robot_dynamics.core.settings import Settings
from robot_dynamics.core.signals import SECOND, Signal

Outputs = list[tuple[str, Signal]]

ODOMETRY_ESTIMATE = "odometry/filtered"
STATE_ESTIMATE, COVARIANCE = "state/filtered", "state/covariance"
PARAMETER_ESTIMATE = "parameters/filtered"
TRUE_STATE, TRUE_JOINTS = "ground_truth/state", "ground_truth/joint_states"
TRUE_OBJECTS = "ground_truth/objects"
CONTACT_FORCES = "ground_truth/contact_forces"
REFERENCE, STATE_REFERENCE = "reference", "reference/state"
PREDICTION = "predicted_path"

TIMEOUT_PERIODS = 2.4  # of silence that count as a timeout, so that one lost command does not


class Mount(NamedTuple):
    """A tf frame that is fixed to a link."""

    name: str
    pose: Sequence[float]  # Its position and quaternion on that link.


@dataclass(frozen=True)
class Channel:
    """A topic. One without a period is live: a person sends on it, and it is never waited for."""

    name: str
    signal: type[Signal]
    period: int = 0  # [ns] between stamps
    delay: int = 0  # [ns] from a signal's stamp to its release
    in_body_frame: bool = False
    repeated: bool = False  # A live channel on which each signal soon has a successor.
    link: str = ""  # The URDF link that it is measured on, if any.
    mount: Mount | None = None  # The frame of its messages, if that is not the link's own.
    # The definition of the sensor that sends on it: what it measures and how well, as a data sheet
    # would say. It knows only the nominal model.
    sensor: Any = field(default=None, compare=False)


@dataclass
class Health:
    """What a part has to tell: this goes to /diagnostics and into the log."""

    MAX_NOTICES = 20

    counts: Counter[str] = field(default_factory=Counter)  # Things gone wrong, by description.
    notices: list[str] = field(default_factory=list)  # The first of each kind, with its time.
    alarm: str = ""  # What is wrong right now, if anything.
    metrics: dict[str, float] = field(default_factory=dict)  # As "robot/name" if it has several.
    failure: str = ""  # The first thing that fails the run without stopping it, with its time.
    until: int = 0  # [ns] up to which the plant has judged the run

    def count(self, what: str, now: int | None, detail: str = "") -> None:
        """Count one fault, and write a notice if it is the first of its kind."""
        self.counts[what] += 1
        if self.counts[what] == 1 and len(self.notices) < self.MAX_NOTICES:
            when = "" if now is None else f" at t = {now / SECOND:.3f} s"
            self.notices.append(f"{detail or what}{when}")

    def drop(self, channel: str, now: int) -> None:
        """Count a signal that cannot be used."""
        self.count(f"dropped {channel}", now, f"dropped a NaN or incomplete {channel}")


class Part(ABC):
    """A plant, estimator, controller or recorder, as the drivers see it.

    Every process of a run constructs every part to learn the wiring, so a constructor only checks
    and declares. Work belongs in `prepare`, and memory in `reset`.

    `receive` and `update` are all that a driver needs. A part whose work is compiled also sets
    `inboxes` and `updater` in `reset`, and the offline driver then calls those directly.
    """

    name: str  # The name of its node.
    settings: Any = Settings()
    inputs: tuple[Channel, ...] = ()
    outputs: tuple[Channel, ...] = ()
    trigger: Channel | None = None  # It updates on the first of these in each of its periods.
    period: int = 0  # [ns]
    real_time = False  # Set by the driver. Only then may the wall clock change a result.
    warnings: tuple[str, ...] = ()  # What the user should hear before the start.
    health: Health
    inboxes: Mapping[str, Inbox] = MappingProxyType({})  # By channel.
    updater: Updater | None = None

    def prepare(self) -> None:  # noqa: B027
        """Load or compile whatever would otherwise stall the first step."""

    def reset(self) -> None:
        """Start afresh at time zero. Drivers call this before the first signal."""
        self.health = Health()

    @abstractmethod
    def receive(self, channel: str, signal: Any, now: int) -> None:
        """Take a signal that arrived at simulated time `now`."""

    def update(self, now: int) -> Outputs:
        """Return one signal for each output, in order, with the stamp of the last trigger."""
        if not (updater := self.updater):
            return self.update_in_python(now)
        updater.update(now)
        pairs = zip(self.outputs, updater.outputs, strict=True)
        return [(channel.name, buffer.collect()) for channel, buffer in pairs if buffer.sent]

    def update_in_python(self, now: int) -> Outputs:
        """Do the `update` of a part that has an `updater` only with some of its settings."""
        return []

    def compiled_update(self) -> Updater | None:
        """Return what a driver may call in place of `update`, unless a subclass overrides that."""
        return self.updater if type(self).update is Part.update else None

    def inbox(self, channel: str, sent: SignalBuffer) -> Inbox | None:
        """Return the inbox for a channel, if the signals in its sender's buffer fit into that."""
        inbox = self.inboxes.get(channel)
        return inbox if inbox and inbox.buffer.fits(sent.read()) else None

    def explain(self, error: RunError) -> str:
        """Return the reason to give for an error that this part has just raised."""
        return str(error)

    def retune(self, settings: Any) -> None:
        """Take settings that differ from the present ones only in live fields."""
        self.settings = settings

    def allow_for(self, latency: float) -> None:  # noqa: B027
        """Learn how long [s] a sample takes to come back to the plant as a command."""


class Clock(Part):
    """The part that keeps time. It updates at times of its own, and releases what is then due."""

    measurements: tuple[Channel, ...]  # Its sensors' outputs.
    phases: set[tuple[int, int]]  # It updates at each of these starts and periods [ns].

    def defer_checks(self) -> None:
        """From now on let checks wait for `catch_up`, or for some seconds. No result changes."""

    def catch_up(self) -> None:
        """Bring `health` to within half a second of the latest step. That can take 1 ms."""

    def flush(self) -> None:
        """Bring `health` up to date with the latest step."""

    def ticks(self, end: int | None) -> Iterator[int]:
        """Yield the times at which to update, from zero to `end`."""
        for first in itertools.count(0, SECOND) if end is None else range(0, end + 1, SECOND):
            yield from self.ticks_in_second(first, end)

    def ticks_in_second(self, first: int, end: int | None) -> list[int]:
        """Return the `ticks` of the second that begins at `first` [ns]."""
        stop = first + SECOND if end is None else min(first + SECOND, end + 1)
        each = [
            np.arange(max(start, first + (start - first) % period), stop, period)
            for start, period in self.phases
        ]
        return sorted(set(np.concatenate(each).tolist()))

    @abstractmethod
    def releases(self, now: int) -> list[tuple[str, int]]:
        """Return the channel and stamp of each signal that `update(now)` would give."""


class ExternalNode(Part):
    """A placeholder for a user's own node in the wiring. No driver runs it."""

    def __init__(self, name: str, trigger: Channel, outputs: tuple[Channel, ...]) -> None:
        self.name = name
        self.inputs = (trigger,)
        self.trigger, self.period = trigger, trigger.period
        self.outputs = outputs

    def receive(self, channel: str, signal: Any, now: int) -> None:
        """The real node receives these."""


def breakdown(part: Part, error: Exception, now: int) -> str:
    """Describe an exception from a part as the reason why a run stopped."""
    if isinstance(error, RunError):
        return part.explain(error)
    return f"{part.name} failed at t = {now / SECOND:.3f} s: {describe_failure(error)}"
