"""A sensor of chosen state coordinates, on `measurements/NAME`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError, choices, within
from robot_dynamics.geometry.space import ROTATION, Block, StateSpace, minus
from robot_dynamics.jit import Array
from robot_dynamics.parts.noise import Noise
from robot_dynamics.sensors.measurement import Measurement
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Sensor, SensorSettings, Truth
from robot_dynamics.settings import NonNegative, setting
from robot_dynamics.signals import EMPTY, JointState, by_name, finite, is_rotation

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
                self._std = part.spread(dict.fromkeys(part.blocks, STD) | std)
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
    """A message that gives no variances is taken to have the noise STD."""

    def __init__(self, space: StateSpace, names: Sequence[str]) -> None:
        super().__init__(space)
        self._part = part = Selection(space, names)
        self._H = np.eye(space.tangent_size)[part.tangent_indices]
        self._residual = np.empty(part.tangent_size)
        self._rotations = [part.slices[n] for n, b in part.blocks.items() if b.kind == ROTATION]
        self._tangent = [part.names.index(name) for name in part.tangent_names]

    def values(self, signal: JointState) -> Array | None:
        """Return what the signal says of the chosen coordinates."""
        return by_name(signal.position, signal.name, self._part.names)

    def usable(self, signal: JointState) -> bool:
        values = self.values(signal)
        if values is None or not finite(values, signal.effort):
            return False
        return all(is_rotation(values[where]) for where in self._rotations)

    def covariance(self, signal: JointState) -> Array:
        given = by_name(signal.effort, signal.name, self._part.names)
        variances = np.full(len(self._H), STD**2) if given is None else given[self._tangent]
        return np.diag(np.maximum(variances, MIN_VARIANCE))

    def residuals(self, signal: JointState, xs: Array, u: Array) -> Array:
        return self._part.minus(self.measured(signal), xs[:, self._part.indices])

    def linearize(self, signal: JointState, x: Array, u: Array) -> tuple[Array, Array, Array]:
        minus(self._part.layout, self.measured(signal), x[self._part.indices], self._residual)
        return self._residual, self._H, self.covariance(signal)

    def guess(self, signal: JointState, x: Array) -> None:
        x[self._part.indices] = self.measured(signal)

    def measured(self, signal: JointState) -> Array:
        """As `values`, for a usable signal, and with its quaternions normalised."""
        values = self.values(signal)
        assert values is not None
        for where in self._rotations:
            values = values.copy()
            values[where] /= math.hypot(*values[where])
        return values
