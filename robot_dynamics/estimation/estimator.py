"""The Estimator base class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from robot_dynamics import settings
from robot_dynamics.errors import InputError
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import ESTIMATE, Channel, Part
from robot_dynamics.signals import Odometry


def timing(sensors: Sequence[Channel]) -> tuple[Channel, Channel]:
    """Return the sensor that an estimator fires on, and the estimate that it answers with."""
    channels = {channel.name: channel for channel in sensors}
    trigger = channels.get("imu") or channels.get("odom")
    if trigger is None:
        raise InputError(
            "there is no sensor to estimate from. Turn sensors.odom on, or use 'truth'."
        )
    return trigger, Channel(ESTIMATE, Odometry, trigger.period, trigger.delay)


class Estimator(Part):
    """Knows the nominal model and the sensors' timing, and nothing else of the plant."""

    name = "estimator"
    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    trigger: Channel

    def __init__(self, settings: Any, model: Model, sensors: Sequence[Channel]) -> None:
        self.settings, self.model = settings, model
        self.trigger, estimate = timing(sensors)
        self.period = self.trigger.period
        self.inputs, self.outputs = tuple(sensors), (estimate,)
