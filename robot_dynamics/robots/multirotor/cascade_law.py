"""One update of the multirotor's controller: on the ground or in the air, observe, and steer."""

from __future__ import annotations

import numpy as np

from robot_dynamics.control.commands import Command
from robot_dynamics.control.corrections import std
from robot_dynamics.control.loop import ControlLaw
from robot_dynamics.control.observer import Observer
from robot_dynamics.core.geometry.rotations import about_z, heading, quat, rotate
from robot_dynamics.core.geometry.vectors import add, cross, put, sub, vec
from robot_dynamics.core.jit import Array, Indices, inline
from robot_dynamics.core.parts.buffers import OdometryBuffer
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import SECOND
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION, POSITION, SPIN, VELOCITY
from robot_dynamics.planning.spatial.paths import ORDERS, YAW, Polynomial
from robot_dynamics.robots.multirotor import allocation
from robot_dynamics.robots.multirotor.cascade_loops import (
    Gains,
    attitude_loop,
    drive_rotors,
    position_loop,
)
from robot_dynamics.robots.multirotor.references.course import CurrentCourse
from robot_dynamics.robots.multirotor.references.flight import Flight

_BANDWIDTH_RATIO = 3.0  # The default position bandwidth over that of noisy corrections, at most.
_GROUND_TOLERANCE = 0.025  # [m] and [m/s] from rest on the ground, beyond the estimate's own error
_LANDED_TOLERANCE = 0.01  # [m] of height and [m/s] of climb, below which the reference has landed
_CLEAR_HEIGHT = 1.0  # [m] above which it is in the air, however noisy its estimate
_COARSE_HEIGHT_STD = 0.1  # [m] from which the speed shows the lift-off better than the height
_REST_TIME = 0.12  # [s] for which it stands still at the start, so that its filter can calibrate
_UNKNOWN_SPEED_STD = 0.5  # [m/s] of an estimate that has not measured the velocity
_JOIN_TOLERANCE = 0.1  # [m], [m/s] and [rad] within which the reference needs no joining


@inline
def _multiply(A: Array, b: Array, out: Array) -> None:
    for k in range(len(out)):
        out[k] = 0.0
        for i in range(len(b)):
            out[k] += A[k, i] * b[i]


class CascadeLaw(ControlLaw):
    """Flies the `Airframe` about its centre of mass. Any joints are held where it finds them."""

    gap: Polynomial | None  # From where it took over to the reference.
    _gains: Gains
    _odometry: OdometryBuffer  # The estimate that x came from.
    _current: CurrentCourse
    _observer: Observer
    _outer_loop: Trigger

    _floor: float  # [m] of the base, once it has landed
    _center: Array  # (3,) [m] of mass, from the base
    _rotors: Matrix  # The table of `allocation`.
    _to_body: Matrix  # From the rotors' thrusts to the rigid body's input,
    _to_model: Matrix  # and to the model's.
    _is_rigid: bool  # Whether those two are one.
    _bounds: Matrix  # (2, 6) on the disturbing wrench in the air,
    _ground_bounds: Matrix  # and on the ground.

    _base: Array  # (13,) The state of the base,
    _body: Array  # and that of the centre of mass.
    _correction: Array  # (3,) [m/s²] that the outer loop last asked for
    _thrusts: Array  # [N] of each rotor
    _u: Array  # The rigid body's input.
    _has_flown: bool
    _parked: bool
    _observing: bool  # Whether it has taken over, since the start or since it parked.
    _driven: Indices  # Where the joints with a motor are in x.
    _joint_targets: Array
    _holds_joints: bool  # Whether those targets are set.

    def __init__(
        self, flight: Flight, gains: Gains, odometry: OdometryBuffer, outer_period: int
    ) -> None:
        airframe, multibody = flight.airframe, flight.model.multibody
        body = airframe.rigid_model
        self._flight, self._current, self._floor = flight, flight.current, flight.floor
        self._gains, self._odometry, self._outer_loop = gains, odometry, Trigger(outer_period)
        self._observer, self.gap = Observer(body, body.p.copy(), odometry), None
        self._center, self._rotors = airframe.center.copy(), airframe.table
        self._to_body, self._to_model = map(airframe.input_matrix, (body, flight.model))
        most = np.concatenate((np.full(3, airframe.weight), 0.5 * airframe.moments))
        self._bounds, self._ground_bounds = np.array((-most, most)), np.zeros((2, 6))
        self._ground_bounds[0, 2] = -airframe.weight

        self._base, self._body = np.zeros((2, BODY_SIZE))
        self._correction, self._u = np.zeros(3), np.zeros(body.nu)
        self._thrusts = np.zeros(len(airframe.rotors))
        self._driven = BODY_SIZE + multibody.driven if multibody else np.empty(0, dtype=np.int64)
        self._is_rigid, self._joint_targets = not multibody, np.zeros(len(self._driven))

    @method
    def command(self, t: float, x: Array, command: Command) -> None:
        base, u, thrusts = self._base, self._u, self._thrusts
        for i in range(BODY_SIZE):
            base[i] = self._body[i] = x[i]
        for i in range(len(u)):
            u[i] = 0.0
        # On the ground the vehicle cannot tilt or slide, and is held up. Fighting that, or learning
        # it as a disturbance, would leave no thrust to take off with.
        grounded = self._is_grounded(t)
        self._has_flown |= not grounded
        if self._waits(t, grounded):
            for i in range(len(thrusts)):
                thrusts[i] = 0.0
        else:
            self._fly(t, grounded)

        if self._is_rigid:
            for i in range(len(u)):
                command.u[i] = u[i]
            return
        _multiply(self._to_model, thrusts, command.u)
        targets, driven = self._joint_targets, self._driven
        for i in range(len(driven)):
            if not self._holds_joints:
                targets[i] = x[driven[i]]
            command.position[i] = targets[i]
        self._holds_joints = True
        command.has_position, command.has_velocity = len(driven) > 0, False

    @method
    def _is_grounded(self, t: float) -> bool:
        height = self._base[POSITION + 2] - self._floor
        if height > _CLEAR_HEIGHT:
            if self._has_flown:
                return False
            # The first fixes may be far too high, so before lift-off the reference must agree.
            self._current.evaluate(t)
            if self._current.value[0, 2] - self._floor > _CLEAR_HEIGHT:
                return False
        error = std(self._odometry.pose_covariance[2, 2])
        low = (2.0 if self._has_flown or error < _COARSE_HEIGHT_STD else 4.0) * error
        slow = _GROUND_TOLERANCE + 2.0 * std(self._odometry.twist_covariance[2, 2])
        return bool(height < _GROUND_TOLERANCE + low and abs(self._base[VELOCITY + 2]) < slow)

    @method
    def _waits(self, t: float, grounded: bool) -> bool:
        """Tell whether the rotors are to stand still."""
        # They stop once `cmd_vel` has landed it, or the wind would skim it away.
        current = self._current
        if self._parked or (grounded and current.course.piloted):
            current.evaluate(t + self._gains.delay)
            height, climb = current.value[0, 2] - self._floor, current.value[1, 2]
            self._parked = max(height, climb) < _LANDED_TOLERANCE
        if self._parked:
            self._observing = False
            return True
        # At the start a filter on fixes learns the gyro's bias.
        unknown = std(self._odometry.twist_covariance[2, 2]) > _UNKNOWN_SPEED_STD
        return t < _REST_TIME and not self._has_flown and unknown

    @method
    def _fly(self, t: float, grounded: bool) -> None:
        """Set `_u` and `_thrusts`."""
        gains, observer, base, u = self._gains, self._observer, self._base, self._u
        q_WB, center = quat(base, ORIENTATION), vec(self._center, 0)
        swing = rotate(q_WB, cross(vec(base, SPIN), center))
        put(self._body, POSITION, add(vec(base, POSITION), rotate(q_WB, center)))
        put(self._body, VELOCITY, add(vec(base, VELOCITY), swing))
        if not self._observing:
            self._take_over(t, grounded)
        bounds = self._ground_bounds if grounded else self._bounds
        observer.corrections.enabled = gains.adapts_to_noise
        observer.update(t, self._body, gains.observer_bandwidth, bounds)

        effective, ahead, corrections = t + gains.delay, observer.ahead, observer.corrections
        observer.predict(effective)
        corrections.smooth(ahead)
        self._current.evaluate(effective)
        ref, gap = self._current.value, self.gap
        if gap and effective < gap.duration:
            gap.add_to(ref, effective)
        if not self._is_rigid:
            put(ref[0], 0, add(vec(ref[0], 0), rotate(about_z(ref[0, YAW]), center)))
        if grounded:  # It stands still while its estimate wanders, and must not lurch at lift-off.
            off = sub(vec(ahead, POSITION), vec(ref[0], 0))
            corrections.hold(off, sub(vec(ahead, VELOCITY), vec(ref[1], 0)))

        if self._outer_loop.accepts(round(t * SECOND)):
            bandwidth = gains.position_bandwidth
            for i in range(3 if gains.adapts_to_noise else 0):
                bandwidth = min(bandwidth, _BANDWIDTH_RATIO * corrections.bandwidths[i])
            put(self._correction, 0, position_loop(ahead, ref, gains, bandwidth))
        tan_max_tilt = 0.0 if grounded else gains.tan_max_tilt
        attitude_loop(ahead, ref, vec(self._correction, 0), observer.p, gains, tan_max_tilt, u)
        if len(self._thrusts):
            drive_rotors(ahead, self._rotors, gains.overdrives, u, self._thrusts)
            _multiply(self._to_body, self._thrusts, u)
        observer.sent(effective, u)

    def _take_over(self, t: float, grounded: bool) -> None:
        """Start from wherever the first estimate is, and plan a smooth way onto the reference."""
        flight, x, effective = self._flight, self._base, t + self._gains.delay
        airframe, body = flight.airframe, flight.airframe.rigid_model
        there, here = flight.course.at(effective), np.zeros((ORDERS, 4))
        here[0], here[1, :3] = (*x[:3], heading(quat(x, ORIENTATION))), x[VELOCITY : VELOCITY + 3]
        far = np.abs(here - there)[:2].max() > _JOIN_TOLERANCE
        self.gap = flight.fade(here, there, effective) if far else None

        state, u = body.state(), np.zeros(body.nu)
        if not grounded:  # The rotors are taken to be as in a hover.
            thrusts = airframe.weight * airframe.shares
            speeds = np.sqrt(thrusts / airframe.table[:, allocation.THRUST_COEFFICIENT])
            state[airframe.table[:, allocation.SPEED].astype(int)] = speeds
            u = self._to_body @ thrusts if airframe.rotors else body.typical_input()
        state[:BODY_SIZE], self._observer.p[:] = self._body, body.p
        self._observer.start(t, state, u)
        self._observing = True
