"""A sensor of chosen state coordinates, on `measurements/NAME`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.space import ROTATION, Block, StateSpace, minus
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.noise import Noise
from robot_dynamics.core.settings import NonNegative, setting
from robot_dynamics.core.signals import EMPTY, JointState, Mask, finite, is_rotation
from robot_dynamics.sensors.measurement import Measurement, named_values
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Sensor, SensorSettings, Truth

STD = 0.01


class CoordinateSettings(SensorSettings):
    """White noise on some of the state."""

    measures: tuple[str, ...] | str = setting(
        (), "blocks such as position, or coordinates such as position.x; default: all"
    )
    std: NonNegative | tuple[NonNegative, ...] | dict[str, Any] = setting(
        STD, "noise in the state's units: one number, one a coordinate, or by what it measures"
    )


class Selection(StateSpace):
    """Some blocks and coordinates of a space, as a space of their own."""

    def __init__(self, whole: StateSpace, names: Sequence[str]) -> None:
        known = dict(whole.blocks)
        for block in whole.blocks.values():
            for axis, name in zip(block.axes, block.names, strict=True):
                if block.kind != ROTATION:
                    angles = ("",) * (axis in block.angles)
                    known[name] = replace(block, name=name, axes=("",), angles=angles)
        for name in names:
            if name not in known:
                raise InputError(f"unknown state '{name}'. {choices(name, known)}")
        blocks: list[Block] = [known[name] for name in names]
        taken = [name for block in blocks for name in block.names]
        for name in {name for name in taken if taken.count(name) > 1}:
            raise InputError(f"this names {name} twice. Name it once.")
        super().__init__(blocks)
        self.indices = np.array([whole.names.index(name) for name in self.names])
        self.tangent_indices = [whole.tangent_names.index(name) for name in self.tangent_names]


class CoordinateSensor(Sensor):
    """The variance of each value goes in `effort`."""

    signal = JointState

    def configure(self) -> None:
        measures, std, space = self.settings.measures, self.settings.std, self.model.space
        self.layout = (measures,) if isinstance(measures, str) else measures or tuple(space.blocks)
        with within("measures"):
            self._part = part = Selection(space, self.layout)
        with within("std"):
            if isinstance(std, dict):
                self._std = part.per_axis(dict.fromkeys(part.blocks, STD) | std)
            elif isinstance(std, float) or len(std) == part.tangent_size:
                self._std = np.zeros(part.tangent_size) + std
            else:
                raise InputError(
                    f"give one number, or one each for {', '.join(part.tangent_names)}."
                )
        variances = dict(zip(part.tangent_names, self._std**2, strict=True))
        self.variances = np.array([variances.get(name, 0.0) for name in part.names])

    def reset(self) -> None:
        self._noise = Noise(self.seed, self.name, self._part.tangent_size)
        self._claimed = np.maximum(self.variances, MIN_VARIANCE)

    def sample(self, stamp: int, index: int, truth: Truth) -> JointState:
        part = self._part
        values = part.plus(truth.x[part.indices], self._std * self._noise.row(index))[0]
        return JointState(stamp, part.names, values, EMPTY, self._claimed)


class CoordinateMeasurement(Measurement):
    """It uses the values that a message has. One without a variance has the noise STD."""

    def __init__(self, space: StateSpace, names: Sequence[str]) -> None:
        super().__init__(space)
        self._part = part = Selection(space, names)
        self._H = np.eye(space.tangent_size)[part.tangent_indices]
        self._residual = np.empty(part.tangent_size)
        self._rotations = [part.slices[n] for n, b in part.blocks.items() if b.kind == ROTATION]
        self._tangent = [part.names.index(name) for name in part.tangent_names]

    def values(self, signal: JointState) -> Array:
        """Return what the signal says of the chosen coordinates, with NaN for what it lacks."""
        values = named_values(signal.position, signal.name, self._part.names)
        if not finite(values):
            values = np.where(np.isfinite(values), values, np.nan)
        for where in self._rotations:
            values, size = values.copy(), math.hypot(*values[where])
            values[where] = values[where] / size if is_rotation(values[where]) else np.nan
        return values

    def variances(self, signal: JointState) -> Array:
        """Return the variance of each tangent coordinate."""
        given = named_values(signal.effort, signal.name, self._part.names)[self._tangent]
        return np.maximum(np.where(np.isfinite(given), given, STD**2), MIN_VARIANCE)

    def usable(self, signal: JointState) -> bool:
        return bool(np.isfinite(self.values(signal)).any())

    def complete(self, signal: JointState) -> bool:
        return finite(self.values(signal))

    def can_start(self, signal: JointState) -> bool:
        return self.starts and self.complete(signal)

    def covariance(self, signal: JointState) -> Array:
        return np.diag(self.variances(signal)[self._rows(self.values(signal))])

    def residuals(self, signal: JointState, xs: Array, u: Array) -> Array:
        values = self.values(signal)
        return self._part.minus(values, xs[:, self._part.indices])[:, self._rows(values)]

    def linearize(self, signal: JointState, x: Array, u: Array) -> tuple[Array, Array, Array]:
        rows = self._rows(values := self.values(signal))
        minus(self._part.layout, values, x[self._part.indices], self._residual)
        return self._residual[rows], self._H[rows], np.diag(self.variances(signal)[rows])

    def guess(self, signal: JointState, x: Array) -> None:
        values, indices = self.values(signal), self._part.indices
        x[indices] = np.where(np.isnan(values), x[indices], values)

    def _rows(self, values: Array) -> Mask | slice:
        """Select the tangent coordinates that have a value."""
        return slice(None) if finite(values) else np.isfinite(values[self._tangent])
