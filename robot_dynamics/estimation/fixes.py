"""The inertial filter of a free body that has position fixes, and no odometry."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.rotations import about_z, heading, multiply, put_quat, quat
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import Array
from robot_dynamics.estimation.free_body import InertialProcess
from robot_dynamics.estimation.heading_bank import TURNS, HeadingBank, up_in_body
from robot_dynamics.estimation.inertial_kalman import InertialKalman
from robot_dynamics.estimation.kalman import Belief
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.models.free_body import ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.imu import tilted

_SPREAD = {"orientation": [0.05, 0.05, 0.3], "velocity": 1.0}
# In flight an accelerometer shows the thrust, and not the vertical.
_UNDER_WAY = {"orientation": 0.3, "velocity": 3.0}
# [m/s] of a later start. With less, the gate would reject each second fix of a fast body.
_ANY_SPEED = 30.0
_LOCATED = 150.0  # [m] of spread, half of that before any fix
_HEADINGS, _RIVAL_STD = 6, 0.3  # How many it tries, and what [rad] is added to all but the guess.
POSITION_AXES = {"x", "y", "z"}


def measured_axes(sensors: Sequence[Channel]) -> set[str]:
    """Return the axes of the position that these sensors measure between them."""
    return {axis for channel in sensors for axis in channel.sensor.position_axes}


class _FixKalman(HeadingBank, InertialKalman):
    def rivals(self, guess: Belief) -> list[Belief]:
        found, P, up = [], guess.P.copy(), up_in_body(guess.x)
        P[TURNS, TURNS] += _RIVAL_STD**2 * np.outer(up, up)
        for i in range(1, _HEADINGS):
            x, turn = guess.x.copy(), about_z(math.tau * i / _HEADINGS)
            put_quat(x, ORIENTATION, multiply(turn, quat(x, ORIENTATION)))
            found.append(Belief(x, P))
        return found


class FixProcess(InertialProcess):
    """It starts from a fix, with the accelerometer's tilt and the heading of `initial`.

    The heading shows only while the body accelerates sideways, so it keeps rivals until then.
    If several sensors each measure a part of the position, it reports nothing until it has all.
    """

    def __init__(
        self, model: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        super().__init__(model, sensors, estimate, settings)
        self.kalman, self._in_parts = _FixKalman(model.parameters.gravity), False
        self.believe(_SPREAD, self._FLOOR, sensors, settings)
        self.adrift = self.kalman.space.per_axis(_UNDER_WAY) ** 2
        del self.observations["odom"]
        for channel in sensors:
            if axes := measured_axes([channel]):
                fix = self.observations[channel.name]
                fix.starts, fix.reopens = True, axes != POSITION_AXES
                self._in_parts |= fix.reopens
        if set(settings.initial) - {"orientation"}:
            raise InputError("this filter starts from a fix. Give only 'orientation'.", "initial")
        with within("initial"):
            self._guess = quat(model.state(**settings.initial), ORIENTATION)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        self._started, self._located = False, not self._in_parts
        self._face(self._guess)

    def resume(self, last: Belief | None) -> None:
        super().resume(last)
        self._located = not self._in_parts

    def alarm(self, belief: Belief | None) -> str:
        return super().alarm(belief) or "waiting for all of the position" * (not self._located)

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
            self._located = self._located or belief.P.diagonal()[:3].max() < _LOCATED**2
        return super().report(stamp, belief if self._located else None)

    def _face(self, q_WB: Array | Sequence[float]) -> None:
        self.kalman.prior.x[ORIENTATION : ORIENTATION + 4] = q_WB
