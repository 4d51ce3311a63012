"""What a filter believes about the robot: a model, its noise, its input and its sensors."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import SECOND, finite, nanoseconds
from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.imu import BiasSettings
from robot_dynamics.sensors.measurement import Measurement, Observation

_LASTING = {"position", "heading", "orientation", "gyro_bias", "accelerometer_bias", "wheel_errors"}


class Process(ABC):
    """`inputs` drive its prediction, `observations` correct it, and `outputs` report it."""

    kalman: Kalman
    density: Array
    inputs: tuple[Channel, ...] = ()
    outputs: tuple[Channel, ...]
    observations: dict[str, Observation]
    clocks: tuple[str, ...] = ()  # The channels that move time on, if more than the trigger.
    shortest_pause = 0.2  # [s] of silence
    longest_gap = 0.0  # [s] of a pause, after which a fresh start beats a prediction
    robot_brakes = False  # Whether the robot brakes when its commands time out.
    starts_over = False  # Set this to have the next firing begin a new timeline.
    complaint = ""  # Set this to tell the user once of a setting that seems wrong.
    rejected: list[str]  # Add a channel for each sample that a check ahead of the filter rejects.
    adrift: Array | None = None  # The least variances of a start once the robot is under way.
    _first_prior: Belief | None = None

    def forget(self) -> None:
        """Go back to the prior of time zero. Its arrays are shared, so they change in place."""
        x, P = self.kalman.prior
        self._first_prior = self._first_prior or Belief(x.copy(), P.copy())
        x[:], P[:] = self._first_prior
        self.starts_over, self.complaint, self.rejected = False, "", []

    def resume(self, last: Belief | None) -> None:
        """Fit the prior to a start in mid-run: after a pause, or in a node that has just joined.

        The last belief is then the best guess of the pose, the biases and the parameters, and
        `initial_std` holds no longer.
        """
        (x, P), slices = self.kalman.prior, self.kalman.space.slices
        lasting = _LASTING | set(self.kalman.model.parameter_blocks())
        for name in lasting & set(slices) if last else ():
            x[slices[name]] = last.x[slices[name]]  # type: ignore[union-attr]
        if self.adrift is not None:
            np.fill_diagonal(P, np.maximum(P.diagonal(), self.adrift))

    def reset(self, real_time: bool, command_timeout: float) -> None:  # noqa: B027
        """Forget all input."""

    def adapt(self, channel: str, signal: Any) -> Any:
        """Return a sensor's signal as the filter is to see it."""
        return signal

    def complete(self, channel: str, signal: Any) -> bool:
        """Tell whether a sample that is no observation has all its values."""
        return True

    def screen(self, channel: str, signal: Any) -> list[Any]:
        """Check a usable measurement ahead of the filter, and return those that it may now use.

        A process may change a sample, or hold it back until later ones confirm it.
        """
        return [signal]

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        """Take a signal that is no observation. False if it is unusable."""
        return True

    def observe(self, channel: str, signal: Any) -> None:  # noqa: B027
        """See a usable measurement before the filter does."""

    def revise(self, timeline: Timeline, signal: Any) -> None:  # noqa: B027
        """Put the input of a late trigger, which it has just been given, in its place."""

    def alarm(self, belief: Belief | None) -> str:
        """Say what is wrong right now, if anything is."""
        return "" if belief else f"waiting for {next(iter(self.observations))}"

    def walks(self) -> dict[str, Array]:
        """Return the random walks [unit/√s] that `process_noise` may replace, by block."""
        walks = np.sqrt(self.density.diagonal() if self.density.ndim == 2 else self.density)
        slices = self.kalman.space.tangent_slices
        return {name: walks[where] for name, where in slices.items() if walks[where].any()}

    @abstractmethod
    def extend(self, timeline: Timeline, stamp: int) -> None:
        """Lead the timeline on to a later stamp."""

    @abstractmethod
    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        """Return a signal for each output."""


class CommandedProcess(Process):
    """Runs the nominal model on the commands."""

    u: Array  # The input at the timeline's end.

    def __init__(self, model: Model) -> None:
        self.model = model
        self._ports = {port.name: port for port in model.ports}
        self._delay = nanoseconds(model.parameters.command_delay)
        self.inputs = tuple(Channel(port.name, port.signal) for port in model.ports)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self._timeout, self._expiry = command_timeout * SECOND, math.inf
        self.timed_out = False
        self.u = self._latest = self.model.safe_input()
        self._commands: deque[tuple[int, Array]] = deque(maxlen=100_000)

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        port = self._ports.get(channel)
        if port is None:
            return True
        values = port.read(signal)
        if values is None or not finite(values):
            return False
        self._latest = self._latest.copy()
        self._latest[port.inputs] = self.model.limited(values, port)
        self._commands.append((now + self._delay, self._latest))
        return True

    def extend(self, timeline: Timeline, stamp: int) -> None:
        commands = self._commands
        while (since := min(commands[0][0] if commands else math.inf, self._expiry)) < stamp:
            if timeline.end is not None and since > timeline.end:
                self.hold(timeline, round(since))
            if commands and commands[0][0] == since:
                self.u, self._expiry = commands.popleft()[1], since + self._timeout
                self.timed_out = False
            else:  # As the robot's watchdog does.
                self.u, self._expiry = self.model.safe_input(), math.inf
                self.timed_out = True
        self.hold(timeline, stamp)

    def hold(self, timeline: Timeline, stamp: int) -> None:
        """Lead the timeline on under the present input."""
        timeline.extend(stamp, self.u, self.density)


def biases(space: StateSpace, settings: BiasSettings) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the first spread and the random walk of those IMU biases that a space has."""
    names: list[str] = [
        name for name in ("gyro_bias", "accelerometer_bias") if name in space.blocks
    ]
    spread = {name: getattr(settings, f"{name}_std") for name in names}
    return spread, {name: getattr(settings, f"{name}_drift") for name in names}


def spread(space: StateSpace, usual: Mapping[str, Any], settings: Any, key: str) -> Array:
    """Return `usual` sizes by block, with those that a key of the settings replaces."""
    with within(key):
        return space.per_axis({**usual, **getattr(settings, key)})


def own_measurements(
    model: Model, space: StateSpace, sensors: Sequence[Channel]
) -> dict[str, Measurement]:
    """Return the terms of the sensors that the process does not handle itself."""
    found: dict[str, Measurement] = {}
    for channel in sensors:
        if channel.sensor.kind not in ("odom", "wheels", "imu", "joint_states"):
            try:
                found[channel.name] = channel.sensor.term(model, space)
            except InputError as error:
                raise InputError(f"this filter cannot use {channel.name}: {error}") from None
    return found
