"""A barometer: the air's static pressure at a frame's height, in the standard atmosphere.

p = p₀ (1 - L z / T₀)^(g M / (R L)), with the world's origin at sea level. That holds up to 11 km.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.messages.layout import Field, Layout, Numbers
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Array, Signal
from robot_dynamics.sensors.sensor import Sensor, SensorSettings, sample_rate
from robot_dynamics.sensors.states import States

_SEA_LEVEL_PRESSURE = 101_325.0  # p₀ [Pa]
_SEA_LEVEL_TEMPERATURE = 288.15  # T₀ [K]
_LAPSE_RATE = 0.0065  # L [K/m]
_EXPONENT = 5.25588  # g M / (R L) of dry air


@dataclass(slots=True)
class FluidPressure(Signal):
    """A pressure."""

    layout = Layout(
        "sensor_msgs/FluidPressure",
        Numbers(Field("pressure", (1,), "fluid_pressure"), Field("variance", (1,), "variance")),
    )

    pressure: Array  # (1,) [Pa]
    variance: Array  # (1,) [Pa²]


class BarometerSettings(SensorSettings):
    """Static air pressure, on the topic `pressure`. Near sea level it falls by 12 Pa per metre."""

    rate: float = sample_rate(50.0)
    std: float = setting(2.0, "standard deviation of the white noise", "Pa", ge=0, le=1e4)
    bias_std: float = setting(5.0, "standard deviation of the initial bias", "Pa", ge=0, le=1e4)
    bias_drift: float = setting(0.2, "random walk of the bias", "Pa/√s", ge=0, le=1e4)


class Barometer(Sensor):
    Settings, kind, signal, topic = BarometerSettings, "barometer", FluidPressure, "pressure"
    outputs, position_axes = "pressure [Pa]", "z"

    def configure(self) -> None:
        super().configure()
        if not self.frame.dimensions:
            raise InputError("this model has no position, and so no height. Remove this sensor.")

    def measure(self, states: States) -> Array:
        cooling = _LAPSE_RATE / _SEA_LEVEL_TEMPERATURE * states.odometry(self.frame)[:, 2]
        return _SEA_LEVEL_PRESSURE * np.maximum(1.0 - cooling, 0.0) ** _EXPONENT

    def message(self, stamp: int, values: Array) -> FluidPressure:
        return FluidPressure(stamp, values, self.declared_variances)

    def values(self, signal: FluidPressure) -> Array:
        return signal.pressure

    def variances(self, signal: FluidPressure) -> Array:
        return signal.variance

    @property
    def noise_fields(self) -> dict[str, tuple[str, int, Any]]:
        return {"std": ("variance", 0, [self.settings.std])}
