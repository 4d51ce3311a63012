"""A sensor of chosen coordinates of the state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.space import ROTATION, Block, StateSpace, minus
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.records.record import method
from robot_dynamics.core.settings import NonNegative, setting
from robot_dynamics.core.signals import JointState
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.samplers import CompiledSampler
from robot_dynamics.sensors.sensor import Sensor, SensorTerm, TimingSettings
from robot_dynamics.sensors.states import States

STD = 0.01


class CoordinateSettings(TimingSettings):
    """A direct measurement of all or part of the state, with white noise."""

    measures: tuple[str, ...] | str = setting(
        (),
        "state blocks to measure, such as position, or single coordinates, such as position.x;"
        " default: the whole state",
    )
    std: NonNegative | tuple[NonNegative, ...] | dict[str, Any] = setting(
        STD,
        "standard deviation of the noise, in the state's units: one number, a list with one for"
        " each coordinate, or a mapping by the names in `measures`",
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
        run = slice(self.indices[0], self.indices[-1] + 1) if self.size else slice(0)
        # NumPy copies a slice several times faster than the same columns by index.
        self.columns = run if whole.names[run] == self.names else self.indices
        self.tangent_indices = [whole.tangent_names.index(name) for name in self.tangent_names]


class CoordinateSampler(CompiledSampler):
    sensor: CoordinateSensor
    _indices: Indices

    def follow(self) -> None:
        self._indices = self.sensor.space.indices

    @method
    def measure(self, index: int) -> None:
        self.read_coordinates()

    @method
    def read_coordinates(self) -> None:
        """Copy them from the state to `values`."""
        x, indices, values = self.truth.x, self._indices, self.values
        for i in range(len(indices)):
            values[0, i] = x[indices[i]]


class CoordinateSensor(Sensor):
    Settings, kind, in_body_frame, sampler = CoordinateSettings, "state", False, CoordinateSampler
    space: Selection

    def configure(self) -> None:
        measures, std, whole = self.settings.measures, self.settings.std, self.model.space
        names = (measures,) if isinstance(measures, str) else measures or tuple(whole.blocks)
        with within("measures"):
            self.space = space = Selection(whole, names)
        with within("std"):
            if isinstance(std, dict):
                self.std = space.per_axis(dict.fromkeys(space.blocks, STD) | std)
            elif isinstance(std, float) or len(std) == space.tangent_size:
                self.std = np.zeros(space.tangent_size) + std
            else:
                raise InputError(
                    f"give one number, or one each for {', '.join(space.tangent_names)}."
                )
        self.position_axes = "".join(a for a in "xyz" if f"position.{a}" in space.names)
        placed = [name.partition(".")[0] == "position" for name in space.tangent_names]
        self.position_std = float(self.std[placed].max(initial=0.0))

    def measure(self, states: States) -> Array:
        return states.x[:, self.space.columns].copy()

    def term(self, model: Model, space: StateSpace) -> CoordinateTerm:
        return CoordinateTerm(self, model, space)


class CoordinateTerm(SensorTerm):
    """It finds the coordinates in the filter's own space, where their Jacobian is constant."""

    def __init__(self, sensor: Sensor, model: Model, space: StateSpace) -> None:
        super().__init__(sensor, model, space)
        self._part = part = Selection(space, list(sensor.space.blocks))
        self._H = np.eye(space.tangent_size)[part.tangent_indices]
        self._residual = np.empty(part.tangent_size)

    def expected(self, xs: Array, u: Array) -> Array:
        return xs[:, self._part.indices]

    def can_start(self, signal: JointState) -> bool:
        return self.starts and self.complete(signal)

    def linearize(self, signal: JointState, x: Array, u: Array) -> tuple[Array, Array, Array]:
        rows = self.present(values := self.values(signal))
        minus(self._part.layout, values, x[self._part.indices], self._residual)
        return self._residual[rows], self._H[rows], np.diag(self.variances(signal)[rows])

    def guess(self, signal: JointState, x: Array) -> None:
        values, indices = self.values(signal), self._part.indices
        x[indices] = np.where(np.isnan(values), x[indices], values)
