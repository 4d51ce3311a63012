"""A sensor of the distances to beacons at known places."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import StateSpace, scalar
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import REQUIRED, Coordinate, setting
from robot_dynamics.sensors.sensor import Sensor, TimingSettings, sample_rate
from robot_dynamics.sensors.states import States


class RangeSettings(TimingSettings):
    """The distance to each of several fixed beacons, with white noise."""

    rate: float = sample_rate(20.0)
    beacons: tuple[tuple[Coordinate, ...], ...] = setting(
        REQUIRED,
        "positions of the beacons, such as [[0, 0], [5, 0]]",
        "m",
        min_length=1,
        max_length=100,
    )
    std: float = setting(0.1, "standard deviation of the range noise", "m", ge=0, le=1e3)


class RangeSensor(Sensor):
    Settings, kind, in_body_frame = RangeSettings, "ranges", False

    def configure(self) -> None:
        position = self.model.space.blocks.get("position")
        if position is None:
            raise InputError("this model has no position to measure from. Remove this sensor.")
        for i, beacon in enumerate(self.settings.beacons):
            if len(beacon) != position.size:
                problem = f"got {list(beacon)}; give [{', '.join(position.axes)}]."
                raise InputError(problem, "beacons", i)
        self.landmarks = np.array(self.settings.beacons)
        self.space = StateSpace(scalar(f"beacon_{i}", "m") for i in range(len(self.landmarks)))
        self.std = np.full(self.space.size, self.settings.std)

    def measure(self, states: States) -> Array:
        offsets = states["position"][:, None] - self.landmarks
        return np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))
