"""The multirotor's cascaded controller: its settings, and the gains that follow from them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.control.controller import CompiledController, ControllerSettings
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.buffers import OdometryBuffer
from robot_dynamics.core.parts.part import REFERENCE, Channel
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND, Trajectory
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.multirotor.cascade_law import CascadeLaw
from robot_dynamics.robots.multirotor.cascade_loops import Gains
from robot_dynamics.robots.multirotor.references.agreement import Agreement
from robot_dynamics.robots.multirotor.references.flight import Flight

_MAX_BANDWIDTH = 25.0  # [rad/s]
_AGILITY = 4.0  # The bandwidth over the root of the angular acceleration in a hover, at most.
_MAX_OVERDRIVE = 6.0  # More would cancel more lag, but drive the rotors to their stops with noise.
_TRANSPORT_DELAY = 1e-3  # [s] that a command takes to reach the plant over ROS


class CascadeSettings(ControllerSettings):
    """Cascaded position and attitude control for a multirotor, with a disturbance observer.

    The default bandwidths are computed from the model.
    """

    position_rate: float = setting(100.0, "update rate of the position loop", "Hz", ge=1)
    attitude_bandwidth: float | None = setting(
        None,
        "bandwidth of the roll and pitch loops; default: 0.4 divided by the loop's uncompensated"
        " lag, but at most 25 rad/s",
        "rad/s",
        True,
        gt=0,
        le=1e3,
    )
    yaw_bandwidth: float | None = setting(
        None,
        "bandwidth of the yaw loop; default: a third of the attitude bandwidth",
        "rad/s",
        True,
        gt=0,
        le=1e3,
    )
    position_bandwidth: float | None = setting(
        None,
        "bandwidth of the position loop; default: a fifth of the attitude bandwidth, or less if"
        " the estimate is noisy",
        "rad/s",
        True,
        gt=0,
        le=1e3,
    )
    observer_bandwidth: float | None = setting(
        None,
        "bandwidth of the disturbance observer; default: a fifth of the attitude bandwidth",
        "rad/s",
        True,
        ge=0,
        le=1e3,
    )
    max_tilt: float = setting(
        math.pi / 3, "maximum tilt that the controller commands", "rad", True, ge=0.01, le=1.5
    )
    catch_up_speed: float = setting(
        3.0, "maximum speed at which the vehicle returns to the reference", "m/s", True, gt=0
    )
    delay: float = setting(
        0.0,
        "extra loop delay to compensate, beyond the sensor's delay and model.command_delay",
        "s",
        ge=0,
        le=1,
    )


class Cascade(CompiledController):
    """An outer position loop picks a thrust vector; a faster inner loop tracks it on SO(3).

    It flies the `Airframe` about its centre of mass. Any joints are held where it finds them.
    """

    name = "quadrotor_controller"
    Settings = CascadeSettings
    settings: CascadeSettings
    reference: Flight
    law: CascadeLaw

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        super().__init__(settings, model, reference, estimate)
        if not (isinstance(reference, Flight) and reference.airframe.on_rotors):
            problem = "'cascade' flies a robot with rotors along a flight path. Choose another."
            raise InputError(problem, "type")
        self._airframe = airframe = reference.airframe
        self.refuse_weakness("thrust_coefficient")
        if fault := airframe.fault():
            raise InputError(f"{fault}.")
        self.inputs = (*self.inputs, Channel(REFERENCE, Trajectory))

        dt, lags = self.period / SECOND, [rotor.settings.motor_lag for rotor in airframe.rotors]
        slowest = max(lags, default=0.0)
        self._lag = min(slowest, max(slowest / _MAX_OVERDRIVE, dt))  # [s] that remains
        self._gains = Gains()
        self._gains.overdrives = np.array(
            [math.expm1(-dt / self._lag) / math.expm1(-dt / lag) if lag else 1.0 for lag in lags]
        )
        self._gains.adapts_to_noise = settings.position_bandwidth is None
        self.retune(settings)

    def allow_for(self, latency: float) -> None:
        super().allow_for(max(0.0, latency - self.settings.delay))

    def retune(self, settings: CascadeSettings) -> None:
        airframe, gains, dt = self._airframe, self._gains, self.period / SECOND
        roll, pitch, yaw = airframe.moments / airframe.inertia
        tilt = min(roll, pitch)
        gains.delay = self._loop_delay + settings.delay
        if settings.position_bandwidth != self.settings.position_bandwidth:  # It was set live.
            gains.adapts_to_noise = settings.position_bandwidth is None

        agility = np.min(airframe.weight * airframe.levers[:2] / airframe.inertia[:2])  # [rad/s²]
        highest = min(_MAX_BANDWIDTH, _AGILITY * math.sqrt(agility))

        def max_bandwidth(delay: float) -> float:
            # Delay is predicted away only as far as the model is right, so half of it counts.
            return min(0.4 / (self._lag + 0.5 * dt + 0.5 * delay + _TRANSPORT_DELAY), highest)

        designed = max_bandwidth(gains.delay - self._latency)
        attitude = settings.attitude_bandwidth or designed
        derived = {
            "attitude_bandwidth": attitude,
            "yaw_bandwidth": attitude / 3,
            "position_bandwidth": attitude / 5,
            "observer_bandwidth": attitude / 5,
        }
        chosen: dict[str, float] = {
            name: value if (given := getattr(settings, name)) is None else given
            for name, value in derived.items()
        }
        self.settings = settings.model_copy(update=chosen)
        # The settings hold for a quick link. A slow one lowers all the bandwidths alike.
        share = max_bandwidth(gains.delay) / designed
        gains.position_bandwidth = share * chosen["position_bandwidth"]
        gains.tilt_bandwidth = share * chosen["attitude_bandwidth"]
        gains.yaw_bandwidth = share * chosen["yaw_bandwidth"]
        gains.observer_bandwidth = share * chosen["observer_bandwidth"]
        gains.braking = self.reference.limits.acceleration
        gains.tilt_braking = 0.25 * tilt  # Rotors take time to reverse their moment.
        gains.yaw_braking = 0.3 * yaw
        gains.catch_up_speed = settings.catch_up_speed
        gains.tan_max_tilt = math.tan(settings.max_tilt)
        gains.max_thrust = airframe.max_thrust
        gains.drag_xy, gains.drag_z = airframe.drag
        gains.lead = self._lag + 0.5 * dt

    def make_law(self) -> CascadeLaw:
        odometry = self.updater.estimate.buffer
        assert isinstance(odometry, OdometryBuffer)
        outer_period = round(SECOND / self.settings.position_rate)
        return CascadeLaw(self.reference, self._gains, odometry, outer_period)

    def reset(self) -> None:
        super().reset()
        self.inboxes[REFERENCE] = self._agreement = Agreement(self.reference, self._followed)

    def receive_other(self, channel: str, signal: Any, now: int) -> None:
        if channel == REFERENCE:
            self._agreement.receive(signal, now)
        else:
            super().receive_other(channel, signal, now)

    def _followed(self, now: int) -> None:
        self.law.gap = None
        if not self.health.counts["missed goals"]:
            self.health.count("missed goals", now, "missed a goal; following the plant's reference")
