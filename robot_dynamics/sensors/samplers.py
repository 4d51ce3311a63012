"""A sensor in one run of the plant, with its memory and its random numbers."""

from __future__ import annotations

from typing import Any

from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.records.fields import IndexMatrix, Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import SECOND, Signal
from robot_dynamics.sensors.sampling import Noise, Sampler, TrueState, add_errors
from robot_dynamics.sensors.sensor import Sensor


class _SensorSampler(Sampler):
    truth: TrueState
    period: int  # [ns]

    def __init__(self, sensor: Sensor, seed: int, period: int, truth: TrueState) -> None:
        self.sensor, self.truth, self.period, self._seed = sensor, truth, period, seed
        self._tables: dict[str, Noise] = {}
        self._index = 0

    def _noise(self, source: str, width: int) -> Array:
        table = self._tables.get(source)
        if table is None:
            table = self._tables[source] = Noise(self._seed, source, width)
        place = table.place(self._index)
        return table.rows[place : place + 1].copy()


class PythonSampler(_SensorSampler):
    """Samples any sensor by its `publish`."""

    puts = True

    def __init__(self, sensor: Sensor, seed: int, period: int, truth: TrueState) -> None:
        super().__init__(sensor, seed, period, truth)
        self.buffer = SignalBuffer(Signal(0))
        self._memory: Array | None = None
        self._sweep: Any = None

    def begin(self, lag: int) -> None:
        self._sweep = self.truth.world.shape_poses(), lag / SECOND

    def sample(self, now: int) -> None:
        states, self._index = self.truth.states(), now // self.period
        states.sweep = self._sweep
        if self._memory is None:
            self._memory = self.sensor.start(states, self._noise)
        self.buffer.put(self.sensor.publish(now, states, self._noise, self._memory))


class ConstantSampler(Sampler):
    """Sends the same signal with each stamp."""

    def __init__(self, signal: Signal, truth: TrueState) -> None:
        self.buffer = SignalBuffer(signal)

    @method
    def sample(self, now: int) -> None:
        pass


class CompiledSampler(_SensorSampler):
    """Samples a sensor whose message starts with its values. A subclass writes `measure`."""

    values: Matrix  # One row, which is that part of the buffer.
    memory: Matrix  # One row, from the sensor's `start`.
    dt: float  # [s] between two samples
    _layout: IndexMatrix
    _scales: Matrix
    _normals: Noise

    def __init__(self, sensor: Sensor, seed: int, period: int, truth: TrueState) -> None:
        super().__init__(sensor, seed, period, truth)
        self.buffer, self.dt = SignalBuffer(sensor.example(0)), 1 / sensor.settings.rate
        self.values = self.buffer.values[None, : sensor.space.size]
        self._layout, self._scales = sensor.space.layout, sensor.error_scales
        self._normals = Noise(seed, sensor.name, self._scales.size)

    def measure(self, index: int) -> None:
        """Write the exact `values` of the sample with this index, and all else that varies."""
        raise NotImplementedError

    @method
    def sample(self, now: int) -> None:
        if not len(self.memory):
            self._start()
        index, normals = now // self.period, self._normals
        self.measure(index)
        if len(self._scales):
            noise = normals.rows[normals.place(index) :]
            add_errors(self._layout, self._scales, self.dt, noise, self.memory, self.values)

    def _start(self) -> None:
        self.memory = self.sensor.start(self.truth.states(), self._noise)


class FrameSampler(CompiledSampler):
    """Samples the odometry of a sensor's frame."""

    frame: Array

    def follow(self) -> None:
        self.frame = self.truth.model.same_frame(self.sensor.frame).array

    @method
    def measure(self, index: int) -> None:
        self.truth.odometry(self.frame, self.values[0])
