"""The base class of a user's estimator, and the part that runs one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core import settings
from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.core.named import Named, UnknownName
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import SECOND
from robot_dynamics.estimation.estimator import EstimatorPart, fastest
from robot_dynamics.estimation.processes.commands import Commands
from robot_dynamics.estimation.user_report import UserReport
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.sensor import Sensor

_PATIENCE = SECOND  # for a sensor's first sample, after which the wait is reported


class Estimator:
    """The base class of your own estimator. Subclass it, and write `estimate`:

        class Passthrough(rd.Estimator):
            def estimate(self, t, measurements, u):
                encoders = measurements["joint_states"]
                return encoders["joint_position"], encoders["joint_velocity"]

    The controllers then run on your estimate, and the log scores it against the truth.
    """

    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    """The keys of the scenario's `estimator` block. Subclass it to add your own."""
    settings: Any
    """The values of those keys."""
    model: Model
    """The nominal model."""
    sensors: Mapping[str, Sensor]
    """The sensors by name. Each has its `settings`, such as its rate and its noise."""
    dt: float
    """The time [s] between two calls of `estimate`, unless a sample is lost."""

    def __init__(
        self, settings: Any, model: Model, sensors: Mapping[str, Sensor], dt: float
    ) -> None:
        self.settings, self.model, self.sensors, self.dt = settings, model, sensors, dt

    def reset(self) -> None:
        """Set up the estimator's memory. This runs at the start, and after each reset."""

    def estimate(self, t: float, measurements: Mapping[str, Mapping[str, Any]], u: Array) -> Any:
        """Return the state x at time t [s], or `(x, P)` with its covariance, or None if unknown.

        This is called for each sample of a free body's IMU, or else of the fastest sensor.

        - `measurements[NAME]` is the latest sample of the sensor NAME. It has an array for each of
          the sensor's blocks, the sample's `"time"` [s], and `"new"`, which is true in the first
          call that sees the sample.
        - `u` is the last command, which has acted on the robot until t, shape (nu,).
        - x has the layout that `Controller.command` gets. It may also be a dict by state block.
        - P is a square matrix in tangent coordinates, in which a quaternion counts three.
        """
        raise NotImplementedError


class _NoSampleYetError(KeyError):
    """A user's estimator has asked for a sensor that has sent nothing so far."""


class _Measurements(dict[str, dict[str, Any]]):
    names: Sequence[str] = ()

    def __missing__(self, name: str) -> Any:
        if name in self.names:
            raise _NoSampleYetError(name)
        raise UnknownName(f"there is no sensor {show(name)}. {choices(name, self.names)}")


class UserEstimator(EstimatorPart):
    """Runs a user's `Estimator`, which is a separate object so that it may use any names."""

    def __init__(
        self, kind: type[Estimator], settings: Any, model: Model, sensors: Sequence[Channel]
    ) -> None:
        if kind.estimate is Estimator.estimate:
            raise InputError(
                f"{kind.__name__} needs a method estimate(self, t, measurements, u).", "type"
            )
        super().__init__(settings, model, sensors, fallback=fastest(sensors))
        self._sensors: dict[str, Sensor] = {channel.name: channel.sensor for channel in sensors}
        by_name = {sensor.name: sensor for sensor in self._sensors.values()}
        self.user = kind(settings, model, by_name, self.period / SECOND)
        self._names = tuple(by_name)
        self._report = UserReport(model, self.outputs[0], kind.__name__)
        self.inputs += tuple(Channel(port.name, port.signal) for port in model.ports)
        self.outputs = self._report.channels

    def prepare(self) -> None:
        self._report.signals(0, self.model.state(), self.model.safe_input())

    def reset(self) -> None:
        super().reset()
        self._commands, self._stamp = Commands(self.model, self.command_timeout), 0
        self._latest: dict[str, tuple[int, Array]] = {}
        self._new: set[str] = set()
        self.user.reset()

    def retune(self, settings: Any) -> None:
        self.settings = self.user.settings = settings

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if not (sensor := self._sensors.get(channel)):
            if not self._commands.receive(channel, signal, now):
                self.health.drop(channel, now)
            return
        if channel == self.trigger.name:
            self._stamp = max(self._stamp, signal.stamp)
        row = np.concatenate(sensor.row(signal), axis=None)
        if len(row) != sensor.logged.size or not (sensor.reads_world or np.isfinite(row).any()):
            self.health.drop(channel, now)
        elif signal.stamp > self._latest.get(channel, (-math.inf,))[0]:
            self._latest[channel] = signal.stamp, row
            self._new.add(channel)

    def update_in_python(self, now: int) -> Outputs:
        stamp, measurements = self._stamp, _Measurements()
        measurements.names = self._names
        for _ in self._commands.changes(stamp):  # This brings `u` up to the stamp.
            pass
        for channel, (sampled, row) in self._latest.items():
            sensor, is_new = self._sensors[channel], channel in self._new
            blocks = sensor.fields(row.copy())
            measurements[sensor.name] = Named(blocks, time=sampled / SECOND, new=is_new)
        u = self._commands.u
        try:
            returned = self.user.estimate(stamp / SECOND, measurements, u.copy())
        except _NoSampleYetError as missing:
            returned, self.health.alarm = None, f"waiting for the sensor {missing.args[0]}"
            if stamp >= _PATIENCE:
                self.health.count("updates without a sample", now, f"still {self.health.alarm}")
        else:
            self._new, self.health.alarm = set(), ""
        return self._report.signals(stamp, returned, u)
