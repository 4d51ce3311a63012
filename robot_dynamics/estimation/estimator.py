"""The base class of the parts that estimate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from robot_dynamics.core import settings
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import Channel, Part
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.reports import estimate_channel


def fastest(sensors: Sequence[Channel]) -> Channel | None:
    """Return the sensor with the highest rate; of several, the last."""
    return min(reversed(sensors), key=lambda channel: channel.period, default=None)


def timing(
    model: Model, sensors: Sequence[Channel], fallback: Channel | None = None
) -> tuple[Channel, Channel]:
    """Return the sensor that triggers an estimator, and the channel of its estimate.

    That is a free body's IMU or else its odometry, and any other model's fastest sensor.
    """
    channels = {channel.name: channel for channel in sensors}
    trigger = fastest([c for c in sensors if not (c.link or c.sensor.reads_world)])
    if model.free_body:
        trigger = channels.get("imu") or channels.get("odom")
    if not (trigger := trigger or fallback):
        usual = model.sensors[0]
        raise InputError(
            f"there is no sensor to estimate from. Turn sensors.{usual} on, or use 'truth'."
        )
    return trigger, estimate_channel(model, trigger.period, trigger.delay)


class EstimatorPart(Part):
    """A part that estimates the state. It is told the nominal model and its sensors, no more."""

    name = "estimator"
    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    trigger: Channel
    clocks: tuple[str, ...]  # The channels whose samples move its time on, the trigger among them.
    command_timeout = math.inf  # [s] of silence after which the robot applies its safe input
    robot_brakes = False  # Whether it then brakes instead, by `Model.braking_input`.

    def __init__(
        self,
        settings: Any,
        model: Model,
        sensors: Sequence[Channel],
        fallback: Channel | None = None,
    ) -> None:
        self.settings, self.model = settings, model
        self.trigger, estimate = timing(model, sensors, fallback)
        self.period, self.clocks = self.trigger.period, (self.trigger.name,)
        self.inputs, self.outputs = tuple(sensors), (estimate,)

    def check_silence(self, seconds: float) -> None:
        """Learn from the driver that no sample has come for this long, by the wall clock."""
