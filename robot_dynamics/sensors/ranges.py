"""Distances to beacons at known places, on `measurements/NAME`."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.noise import Noise
from robot_dynamics.core.settings import REQUIRED, Coordinate, setting
from robot_dynamics.core.signals import EMPTY, JointState, finite
from robot_dynamics.sensors.measurement import Measurement, named_values
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Sensor, SensorSettings, Truth

STD = 0.1  # [m]


class RangeSettings(SensorSettings):
    """White noise on the distance to each beacon."""

    rate: float = setting(20.0, "samples a second; must divide the physics rate", "Hz", ge=0.01)
    beacons: tuple[tuple[Coordinate, ...], ...] = setting(
        REQUIRED, "their positions, such as [[0, 0], [5, 0]]", "m", min_length=1, max_length=100
    )
    std: float = setting(STD, "noise", "m", ge=0, le=1e3)


def beacon_names(beacons: Array) -> tuple[str, ...]:
    return tuple(f"beacon_{i}" for i in range(len(beacons)))


def distances(beacons: Array, space: StateSpace, xs: Array) -> Array:
    """Return how far [m] each state is from each beacon."""
    offsets = xs[:, None, space.slices["position"]] - beacons
    return np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))


class RangeSensor(Sensor):
    """The variance of each value goes in `effort`."""

    signal = JointState

    def configure(self) -> None:
        position = self.model.space.blocks.get("position")
        if position is None:
            raise InputError("this model has no position to measure from. Remove this sensor.")
        for i, beacon in enumerate(self.settings.beacons):
            if len(beacon) != position.size:
                problem = f"got {list(beacon)}; give [{', '.join(position.axes)}]."
                raise InputError(problem, "beacons", i)
        self.layout = np.array(self.settings.beacons)

    def reset(self) -> None:
        self._noise = Noise(self.seed, self.name, len(self.layout))

    def sample(self, stamp: int, index: int, truth: Truth) -> JointState:
        beacons, std = self.layout, self.settings.std
        values = distances(beacons, self.model.space, truth.x[None])[0]
        values += std * self._noise.row(index)
        variances = np.full(len(values), max(std * std, MIN_VARIANCE))
        return JointState(stamp, beacon_names(beacons), values, EMPTY, variances)


class RangeMeasurement(Measurement):
    """It uses the ranges that a message has. One without a variance has the noise STD."""

    def __init__(self, space: StateSpace, beacons: Array) -> None:
        super().__init__(space)
        self._beacons, self._names = beacons, beacon_names(beacons)

    def usable(self, signal: JointState) -> bool:
        return bool(np.isfinite(self._ranges(signal)).any())

    def complete(self, signal: JointState) -> bool:
        return finite(self._ranges(signal))

    def covariance(self, signal: JointState) -> Array:
        given = named_values(signal.effort, signal.name, self._names)
        variances = np.maximum(np.where(np.isfinite(given), given, STD**2), MIN_VARIANCE)
        return np.diag(variances[np.isfinite(self._ranges(signal))])

    def residuals(self, signal: JointState, xs: Array, u: Array) -> Array:
        seen = np.isfinite(ranges := self._ranges(signal))
        return ranges[seen] - distances(self._beacons[seen], self.space, xs)

    def _ranges(self, signal: JointState) -> Array:
        return named_values(signal.position, signal.name, self._names)
