"""The inertial filter of a free body that has position fixes, and no odometry."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from robot_dynamics.errors import InputError, within
from robot_dynamics.estimation.free_body import InertialProcess
from robot_dynamics.estimation.kalman import Belief
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.geometry.rotations import heading, quat
from robot_dynamics.geometry.vectors import vec
from robot_dynamics.models.free_body import ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import Channel, Outputs
from robot_dynamics.sensors.imu import tilted
from robot_dynamics.signals import Array

_SPREAD = {"orientation": [0.05, 0.05, 0.3], "velocity": 1.0}
# In flight an accelerometer shows the thrust, and not the vertical.
_UNDER_WAY = {"orientation": 0.3, "velocity": 3.0}
# [m/s] of a later start. With less, the gate would reject each second fix of a fast body.
_ANY_SPEED = 30.0


def fixes(sensors: Sequence[Channel]) -> list[str]:
    """Return the channels that measure the whole position."""
    whole = {"position"}, {"position.x", "position.y", "position.z"}
    return [
        channel.name
        for channel in sensors
        if isinstance(channel.layout, tuple) and any(w <= set(channel.layout) for w in whole)
    ]


class FixProcess(InertialProcess):
    """It starts from a fix, with the accelerometer's tilt and the heading of `initial`.

    The heading shows only while the body accelerates sideways, so that guess has to be near.
    """

    def __init__(
        self, model: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        super().__init__(model, sensors, estimate, settings)
        self.believe(_SPREAD, self._FLOOR, sensors, settings)
        self.adrift = self.kalman.space.spread(_UNDER_WAY) ** 2
        del self.observations["odom"]
        for name in fixes(sensors):
            self.observations[name].starts = True
        if set(settings.initial) - {"orientation"}:
            raise InputError("this filter starts from a fix. Give only 'orientation'.", "initial")
        with within("initial"):
            self._guess = quat(model.state(**settings.initial), ORIENTATION)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        self._started = False
        self._face(self._guess)

    def extend(self, timeline: Timeline, stamp: int) -> None:
        if not self._started:
            self._face(tilted(vec(self._imu.linear_acceleration, 0), heading(self._guess)))
        super().extend(timeline, stamp)

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        if belief:  # If it has to start again from a fix, it keeps its attitude, but not its speed.
            self._face(belief.x[ORIENTATION : ORIENTATION + 4])
            if not self._started:
                self._started, speed = True, self.kalman.space.tangent_slices["velocity"]
                self.kalman.prior.P[speed, speed] = _ANY_SPEED**2 * np.eye(3)
        return super().report(stamp, belief)

    def _face(self, q_WB: Array | Sequence[float]) -> None:
        self.kalman.prior.x[ORIENTATION : ORIENTATION + 4] = q_WB
