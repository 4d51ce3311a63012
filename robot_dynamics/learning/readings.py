"""A sensor's samples of every copy in a batch, once a step of an environment."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.noise import draw
from robot_dynamics.sensors.sensor import Sensor
from robot_dynamics.simulation.batch.batch import Batch
from robot_dynamics.simulation.batch.copies import ALL

Rows = Any  # Indexes, or `ALL`.


class Reading:
    """A sensor's latest sample. Between samples, and when one is lost, the last one holds."""

    def __init__(self, sensor: Sensor, batch: Batch, steps: int) -> None:
        """`steps` is the number of the batch's in one of the environment's."""
        self._sensor, self._batch, self._steps, self._dt = sensor, batch, steps, steps * batch.dt
        self._period = max(1, round(1.0 / (sensor.settings.rate * batch.dt)))
        late = round(sensor.settings.delay / self._dt)
        self._ring, self._newest = np.zeros((late + 1, len(batch), sensor.space.size)), 0
        self._always_fresh = not (late or sensor.settings.dropout or self._period > steps)
        first = sensor.start(batch.states([0]), partial(self._noise, [0]))
        self._memory = np.repeat(first, len(batch), axis=0)
        self._states, self._draw = batch.states(ALL), partial(self._noise, ALL)

    def reset(self, rows: Indices) -> Array:
        """Return the values of copies that were just reset."""
        states, noise = self._batch.states(rows), partial(self._noise, rows)
        memory = self._sensor.start(states, noise)
        values = self._sensor.bounded(self._sensor.sample(states, noise, memory, self._dt))
        self._memory[rows] = memory
        if not self._always_fresh:
            self._ring[:, rows] = values
        return values

    def update(self, restarted: Indices) -> Array:
        """Return all copies' values after a step. Those that were just reset start afresh."""
        sensor, copies, ring = self._sensor, self._batch.copies, self._ring
        if len(restarted) and self._memory.size:
            states, noise = self._batch.states(restarted), partial(self._noise, restarted)
            self._memory[restarted] = sensor.start(states, noise)
        totals = self._memory[:, len(sensor.bias_std) :]
        before = totals.copy() if sensor.probes else totals
        values = sensor.bounded(sensor.sample(self._states, self._draw, self._memory, self._dt))
        if self._always_fresh:
            return values
        fresh = copies.ticks % self._period < self._steps
        if dropout := sensor.settings.dropout:
            fresh &= (
                draw(copies.keys, f"{sensor.name} dropout", copies.ticks, 1, True)[:, 0] >= dropout
            )
        if sensor.probes:  # The steps since its last sample count towards the next.
            totals[~fresh] = before[~fresh]
        last, self._newest = self._newest, (self._newest + 1) % len(ring)
        ring[self._newest] = np.where(fresh[:, None], values, ring[last])
        ring[:, restarted] = values[restarted]
        return ring[(self._newest + 1) % len(ring)]

    def _noise(self, rows: Rows, source: str, width: int) -> Array:
        copies = self._batch.copies
        return draw(copies.keys[rows], source, copies.ticks[rows], width)
