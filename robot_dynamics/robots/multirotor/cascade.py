"""The multirotor's cascaded controller: its settings, its gains and its sequence."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.control.controller import Controller, ControllerSettings
from robot_dynamics.control.observer import Observer
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import about_z, heading, quat, rotate
from robot_dynamics.core.geometry.vectors import cross, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import REFERENCE, Channel
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND, Trajectory, nanoseconds
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.planning.spatial.paths import ORDERS, YAW, Polynomial
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.multirotor import allocation
from robot_dynamics.robots.multirotor import cascade_law as law
from robot_dynamics.robots.multirotor.references.flight import Flight

_MAX_BANDWIDTH = 25.0  # [rad/s]
_AGILITY = 4.0  # The bandwidth over the root of the angular acceleration in a hover, at most.
_MAX_OVERDRIVE = 6.0  # More would cancel more lag, but drive the rotors to their stops with noise.
_BANDWIDTH_RATIO = 3.0  # The default position bandwidth over that of noisy corrections, at most.
_TRANSPORT_DELAY = 1e-3  # [s] that a command takes to reach the plant over ROS
_GROUND_TOLERANCE = 0.025  # [m] and [m/s] from rest on the ground, beyond the estimate's own error
_LANDED_TOLERANCE = 0.01  # [m] of height and [m/s] of climb, below which the reference has landed
_CLEAR_HEIGHT = 1.0  # [m] above which it is in the air, however noisy its estimate
_COARSE_HEIGHT_STD = 0.1  # [m] from which the speed shows the lift-off better than the height
_REST_TIME = 0.12  # [s] for which it stands still at the start, so that its filter can calibrate
_UNKNOWN_SPEED_STD = 0.5  # [m/s] of an estimate that has not measured the velocity
_JOIN_TOLERANCE = 0.1  # [m], [m/s] and [rad] within which the reference needs no joining


class CascadeSettings(ControllerSettings):
    """Gains that are left out follow from the model."""

    position_rate: float = setting(100.0, "updates a second of the outer loop", "Hz", ge=1)
    attitude_bandwidth: float | None = setting(
        None,
        "of roll and pitch; default: min(0.4 / remaining lag, 25)",
        "rad/s",
        True,
        gt=0,
        le=1e3,
    )
    yaw_bandwidth: float | None = setting(
        None, "of yaw; default: a third of that", "rad/s", True, gt=0, le=1e3
    )
    position_bandwidth: float | None = setting(
        None,
        "of position; default: a fifth of it, or less on a noisy estimate",
        "rad/s",
        True,
        gt=0,
        le=1e3,
    )
    observer_bandwidth: float | None = setting(
        None, "of the disturbance observer; default: a fifth of it", "rad/s", True, ge=0, le=1e3
    )
    max_tilt: float = setting(math.pi / 3, "largest tilt to ask for", "rad", True, ge=0.01, le=1.5)
    catch_up_speed: float = setting(3.0, "top speed back to the reference", "m/s", True, gt=0)
    delay: float = setting(
        0.0, "loop delay beyond the sensor's and the model's command_delay", "s", ge=0, le=1
    )


class Cascade(Controller):
    """An outer position loop picks a thrust vector; a faster inner loop tracks it on SO(3).

    It flies the `Airframe` about its centre of mass. Any joints are held where it finds them.
    """

    name = "quadrotor_controller"
    Settings = CascadeSettings
    settings: CascadeSettings
    reference: Flight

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
        self._body, self._multibody = airframe.rigid_model, model.multibody
        self._to_body, self._to_model = map(airframe.input_matrix, (self._body, model))
        self._thrusts = np.zeros(len(airframe.rotors))  # [N], as last commanded

        dt, lags = self.period / SECOND, [rotor.settings.motor_lag for rotor in airframe.rotors]
        slowest = max(lags, default=0.0)
        self._lag = min(slowest, max(slowest / _MAX_OVERDRIVE, dt))  # [s] that remains
        self._overdrives = np.array(
            [math.expm1(-dt / self._lag) / math.expm1(-dt / lag) if lag else 1.0 for lag in lags]
        )

        most = np.concatenate((np.full(3, airframe.weight), 0.5 * airframe.moments))
        self._bounds, self._ground_bounds = np.array((-most, most)), np.zeros((2, 6))
        self._ground_bounds[0, 2] = -airframe.weight
        self._adapts_to_noise = settings.position_bandwidth is None
        self.retune(settings)

    def allow_for(self, latency: float) -> None:
        super().allow_for(max(0.0, latency - self.settings.delay))

    def retune(self, settings: CascadeSettings) -> None:
        airframe, dt = self._airframe, self.period / SECOND
        roll, pitch, yaw = airframe.moments / airframe.inertia
        tilt = min(roll, pitch)
        self._delay = self._loop_delay + settings.delay
        if settings.position_bandwidth != self.settings.position_bandwidth:  # It was set live.
            self._adapts_to_noise = settings.position_bandwidth is None

        agility = np.min(airframe.weight * airframe.levers[:2] / airframe.inertia[:2])  # [rad/s²]
        highest = min(_MAX_BANDWIDTH, _AGILITY * math.sqrt(agility))

        def max_bandwidth(delay: float) -> float:
            # Delay is predicted away only as far as the model is right, so half of it counts.
            return min(0.4 / (self._lag + 0.5 * dt + 0.5 * delay + _TRANSPORT_DELAY), highest)

        designed = max_bandwidth(self._delay - self._latency)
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
        share = max_bandwidth(self._delay) / designed
        chosen = {name: share * value for name, value in chosen.items()}
        self._observer_bandwidth = chosen["observer_bandwidth"]
        self._position_bandwidth = chosen["position_bandwidth"]

        self._gains = gains = np.zeros(law.GAIN_COUNT)
        gains[law.POSITION_BANDWIDTH] = chosen["position_bandwidth"]
        gains[law.TILT_BANDWIDTH] = chosen["attitude_bandwidth"]
        gains[law.YAW_BANDWIDTH] = chosen["yaw_bandwidth"]
        gains[law.BRAKING] = self.reference.limits.acceleration
        gains[law.TILT_BRAKING] = 0.25 * tilt  # Rotors take time to reverse their moment.
        gains[law.YAW_BRAKING] = 0.3 * yaw
        gains[law.CATCH_UP_SPEED] = settings.catch_up_speed
        gains[law.TAN_MAX_TILT] = math.tan(settings.max_tilt)
        gains[law.MAX_THRUST] = airframe.max_thrust
        gains[law.DRAG_XY], gains[law.DRAG_Z] = airframe.drag
        gains[law.LEAD] = self._lag + 0.5 * dt
        self._ground_gains = gains.copy()
        self._ground_gains[law.TAN_MAX_TILT] = 0.0

    def prepare(self) -> None:
        super().prepare()
        self.reset()
        for t in (0.0, 0.001):
            self._fly(t, self.model.space.origin()[:BODY_SIZE])

    def reset(self) -> None:
        super().reset()
        self._observer: Observer | None = None
        self._gap: Polynomial | None = None
        self._outer_loop = Trigger(round(SECOND / self.settings.position_rate))
        self._correction = np.zeros(3)
        self._parked = self._has_flown = False
        self._joint_targets: Array | None = None

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel != REFERENCE:
            super().receive(channel, signal, now)
        elif abs(signal.stamp - now) < SECOND and self.reference.agree(signal):
            self._gap = None
            if not self.health.counts["missed goals"]:
                self.health.count(
                    "missed goals", now, "missed a goal; following the plant's reference"
                )

    def command(self, t: float, x: Array) -> Array | dict[str, Array]:
        u = self._fly(t, x[:BODY_SIZE])
        if not (multibody := self._multibody):
            return u
        u = self._to_model @ self._thrusts
        if self._joint_targets is None:
            self._joint_targets = x[BODY_SIZE + multibody.driven]
        return {"position": self._joint_targets, "effort": u} if len(multibody.driven) else u

    def _fly(self, t: float, x: Array) -> Array:
        """Return the input of the rigid body for the base's state x, and set `_thrusts`."""
        # On the ground the vehicle cannot tilt or slide, and is held up. Fighting that, or learning
        # it as a disturbance, would leave no thrust to take off with.
        grounded = self._grounded(t, x)
        self._has_flown |= not grounded
        if self._parks(t, grounded) or self._calibrates(t):
            self._thrusts[:] = 0.0
            return np.zeros(self._body.nu)
        gains = self._ground_gains if grounded else self._gains
        observer = self._observer or self._take_over(t, x, grounded)
        bounds = self._ground_bounds if grounded else self._bounds
        message = self._estimate if self._adapts_to_noise else None
        observer.update(t, self._at_center(x), self._observer_bandwidth, bounds, message)

        effective = t + self._delay
        ahead = observer.corrections.smoothed(observer.predict(effective))
        ref = self.reference.course.at(effective)
        if self._gap and effective < self._gap.duration:
            self._gap.add_to(ref, effective)
        if self._multibody:
            ref[0, :3] += rotate(about_z(ref[0, YAW]), vec(self._airframe.center, 0))
        if grounded:  # It stands still while its estimate wanders, and must not lurch at lift-off.
            observer.corrections.hold(
                ahead[:3] - ref[0, :3], ahead[VELOCITY : VELOCITY + 3] - ref[1, :3]
            )
        if self._outer_loop.accepts(nanoseconds(t)):
            if self._adapts_to_noise:
                most = _BANDWIDTH_RATIO * min(observer.corrections.bandwidths.tolist())
                gains[law.POSITION_BANDWIDTH] = min(self._position_bandwidth, most)
            law.position_loop(ahead, ref, gains, self._correction)
        u, rotors = np.zeros(self._body.nu), self._airframe.table
        law.attitude_loop(ahead, ref, self._correction, observer.p, gains, u)
        if len(rotors):
            law.drive_rotors(ahead, rotors, self._overdrives, self._to_body, self._thrusts, u)
        observer.sent(effective, u)
        return u

    def _at_center(self, x: Array) -> Array:
        """Return the state of the centre of mass, from that of the base."""
        if not self._multibody:
            return x
        q_WB, center, moved = quat(x, ORIENTATION), vec(self._airframe.center, 0), x.copy()
        moved[:ORIENTATION] += rotate(q_WB, center)
        moved[VELOCITY:SPIN] += rotate(q_WB, cross(vec(x, SPIN), center))
        return moved

    def _parks(self, t: float, grounded: bool) -> bool:
        """Stop the rotors once `cmd_vel` has landed it, or the wind would skim it away."""
        if self._parked or (grounded and self.reference.piloted):
            height, climb = self.reference.course.at(t + self._delay)[:2, 2].tolist()
            self._parked = max(height - self.reference.floor, climb) < _LANDED_TOLERANCE
        if self._parked:
            self._observer = self._gap = None
        return self._parked

    def _calibrates(self, t: float) -> bool:
        """Tell whether to wait on the ground, where a filter on fixes learns the gyro's bias."""
        if t >= _REST_TIME or self._has_flown or not self._estimate:
            return False
        return bool(self._estimate.twist_covariance.item(2, 2) > _UNKNOWN_SPEED_STD**2)

    def _grounded(self, t: float, x: Array) -> bool:
        floor = self.reference.floor
        height = x.item(2) - floor
        # The first fixes may be far too high, so before lift-off the reference must agree.
        if height > _CLEAR_HEIGHT and (
            self._has_flown or self.reference.course.at(t).item(0, 2) - floor > _CLEAR_HEIGHT
        ):
            return False
        low = slow = _GROUND_TOLERANCE
        if estimate := self._estimate:
            std = math.sqrt(max(estimate.pose_covariance.item(2, 2), 0.0))
            low += (2.0 if self._has_flown or std < _COARSE_HEIGHT_STD else 4.0) * std
            slow += 2.0 * math.sqrt(max(estimate.twist_covariance.item(2, 2), 0.0))
        return height < low and abs(x.item(VELOCITY + 2)) < slow

    def _take_over(self, t: float, x: Array, grounded: bool) -> Observer:
        """Start from wherever the first estimate is, and plan a smooth way onto the reference."""
        body, airframe = self._body, self._airframe
        there, here = self.reference.course.at(t + self._delay), np.zeros((ORDERS, 4))
        here[0], here[1, :3] = (*x[:3], heading(quat(x, ORIENTATION))), x[VELOCITY : VELOCITY + 3]
        if np.abs(here - there)[:2].max() > _JOIN_TOLERANCE:
            self._gap = self.reference.fade(here, there, t + self._delay)

        state, u = body.state(), np.zeros(body.nu)
        if not grounded:  # The rotors are taken to be as in a hover.
            thrusts = airframe.weight * airframe.shares
            speeds = np.sqrt(thrusts / airframe.table[:, allocation.THRUST_COEFFICIENT])
            state[airframe.table[:, allocation.SPEED].astype(int)] = speeds
            u = self._to_body @ thrusts if airframe.rotors else body.typical_input()
        state[:BODY_SIZE] = self._at_center(x)
        self._observer = Observer(body, t, state, u, body.p.copy())
        return self._observer
