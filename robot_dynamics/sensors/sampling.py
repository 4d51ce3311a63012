"""What samples are made with: a sensor's errors, random numbers, the true state, a sampler."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.rotations import exp, multiply, normalize, put_quat, quat
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.jit import Array, Indices, inline, kernel
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.noise import draw, key_of
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.models.frames import odometry_at
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.states import States
from robot_dynamics.sensors.true_world import TrueWorld

_GROUP = 32  # rows whose white noise is added at once
_CHUNK, _CHUNK_NUMBERS = 256, 1 << 16  # The most rows, and numbers, that `Noise` draws at once.


@inline
def _error(scales: Array, root_dt: float, noise: Array, biases: Array, k: int, i: int) -> float:
    """Return copy k's error in tangent coordinate i, and let that bias drift."""
    error: float = scales[0, i] * noise[k, i]
    if len(scales) > 1:
        error += biases[k, i]
        biases[k, i] += scales[1, i] * root_dt * noise[k, scales.shape[1] + i]
    return error


@inline
def _add_white_noise(std: Array, noise: Array, values: Array) -> None:
    """Rows are taken several at a time, as one long row, so that the loop vectorises."""
    width, group = len(std), min(len(values), _GROUP)
    stds = scratch(0.0, group, width)
    for k in range(group):
        for i in range(width):
            stds[k, i] = std[i]
    for first in range(0, len(values), _GROUP):
        size, at = width * min(group, len(values) - first), width * first
        out, normals = table(values, at, 1, size), table(noise, at, 1, size)
        long_std = table(stds, 0, 1, size)
        for i in range(size):
            out[0, i] += long_std[0, i] * normals[0, i]
    release(stds)


@kernel
def add_errors(
    layout: Indices, scales: Array, dt: float, noise: Array, biases: Array, values: Array
) -> None:
    """Add white noise and any bias to each row of values, and let the bias drift for dt [s]."""
    if len(scales) == 1 and scales.shape[1] == values.shape[1]:  # No bias and no rotation.
        _add_white_noise(scales[0], noise, values)
        return
    root_dt = math.sqrt(dt)
    for run in range(len(layout)):
        at, first, size = layout[run, 1], layout[run, 2], layout[run, 3]
        if layout[run, 0] == ROTATION:
            for k in range(len(values)):
                x = _error(scales, root_dt, noise, biases, k, first)
                y = _error(scales, root_dt, noise, biases, k, first + 1)
                z = _error(scales, root_dt, noise, biases, k, first + 2)
                put_quat(values[k], at, normalize(multiply(quat(values[k], at), exp((x, y, z)))))
        else:
            for i in range(size):
                for k in range(len(values)):
                    values[k, at + i] += _error(scales, root_dt, noise, biases, k, first + i)


class TrueState(Record):
    """The plant's present state. An event may replace `model`, `p` and `drives`."""

    model: Model
    world: TrueWorld
    x: Array
    u: Array
    p: Array
    drives: Matrix  # A row of `motor` for each joint of a multibody.

    @method
    def odometry(self, frame: Array, out: Array) -> None:
        """Write the odometry of a `Frame.array` to the start of `out`."""
        odometry_at(frame, self.x, self.u, self.p, out)

    def states(self) -> States:
        """Return it as a sensor's definition takes it. The sensor may keep or change x and u."""
        return States(self.model, self.x[None].copy(), self.u.copy(), self.p, self.world)


class Noise(Record):
    """The rows that `draw` gives for one seed and source, drawn ahead to save calls."""

    rows: Matrix
    _first: int = -_CHUNK  # The index of the first of them.

    def __init__(self, seed: int, source: str, width: int, uniform: bool = False) -> None:
        self.rows = np.empty((min(_CHUNK, 1 + _CHUNK_NUMBERS // max(width, 1)), width))
        self._keys = np.full(len(self.rows), key_of(seed))
        self._arguments = source, width, uniform

    @method
    def place(self, index: int) -> int:
        """Return where `rows` has the row with this index, which is not negative."""
        if index < self._first or index >= self._first + len(self.rows):
            self._draw(index)
        return index - self._first

    def _draw(self, index: int) -> None:
        (source, width, uniform), count = self._arguments, len(self.rows)
        first = index - index % count
        self.rows[:] = draw(self._keys, source, first + np.arange(count), width, uniform)
        self._first = first


class Sampler(Record):
    """Takes the samples of one of the plant's outputs in one run."""

    buffer: SignalBuffer
    puts = False  # Whether it gives each sample to `buffer.put`, in place of writing its arrays.

    def sample(self, now: int) -> None:
        """Take a sample of the true state at this time [ns]."""
        raise NotImplementedError

    def begin(self, lag: int) -> None:
        """Note the true state at a sample's stamp, if the sample is only taken `lag` [ns] later."""

    def follow(self) -> None:
        """Take what depends on the true model. The plant calls this at first and after events."""
