"""The two loops of the multirotor's controller, and their gains.

`x` is the vehicle's state, `ref` a path's value, `p` the nominal parameters with the estimated
disturbance in them, and `rotors` a table of `allocation`.
"""

from __future__ import annotations

import math

from robot_dynamics.actuators.rotor import rotor_wrench, speed_for, thrust_at
from robot_dynamics.core.geometry.rotations import (
    Quat,
    about_z,
    from_angles,
    inverse,
    log,
    multiply,
    quat,
    rotate,
    unrotate,
    wrap,
)
from robot_dynamics.core.geometry.vectors import (
    Vec,
    add,
    clamp,
    cross,
    dot,
    norm,
    put,
    scale,
    sub,
    times,
    vec,
)
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.records.record import Record
from robot_dynamics.models.free_body import (
    FORCE,
    GRAVITY,
    INERTIA,
    MASS,
    ORIENTATION,
    POSITION,
    SPIN,
    TORQUE,
    VELOCITY,
)
from robot_dynamics.multibody.algorithms.spatial import axes, turn, unturn
from robot_dynamics.robots.multirotor import allocation

_DAMPING = 0.9
_MIN_LIFT = 0.15  # of the weight: rotors must keep turning to steer
_STEP = 2e-3  # [s] of the central differences that give the feed-forward rates


class Gains(Record):
    """What the cascade's settings and its airframe come to. `Cascade.retune` changes them."""

    position_bandwidth: float  # [rad/s]
    tilt_bandwidth: float
    yaw_bandwidth: float
    observer_bandwidth: float
    braking: float  # [m/s²] that the position loop counts on
    tilt_braking: float  # [rad/s²]
    yaw_braking: float
    catch_up_speed: float  # [m/s]
    tan_max_tilt: float
    max_thrust: float  # [N]
    drag_xy: float  # [kg/s/√N], as `Airframe.drag`
    drag_z: float
    lead: float  # [s] by which thrust is asked for early
    delay: float  # [s] from an estimate's stamp until its command takes effect
    adapts_to_noise: bool  # Whether a noisy estimate softens the position loop.
    overdrives: Array  # By how much each rotor's error in speed is amplified.


@inline
def _closing_speed(error: float, bandwidth: float, braking: float) -> float:
    """Return the speed v at which to close an error ≥ 0: error = v / gain + v² / (2 braking).

    That is proportional control near zero, and leaves room to react and to brake further out.
    """
    reaction = 2.0 * _DAMPING / bandwidth
    return 2.0 * error / (reaction + math.sqrt(reaction * reaction + 2.0 * error / braking))


@inline
def position_loop(x: Array, ref: Array, gains: Gains, bandwidth: float) -> Vec:
    """Return the acceleration [m/s²] that brings the vehicle back to the reference."""
    error = sub(vec(ref[0], 0), vec(x, POSITION))
    distance = max(norm(error), 1e-12)
    speed = min(_closing_speed(distance, bandwidth, gains.braking), gains.catch_up_speed)
    wanted = add(vec(ref[1], 0), scale(speed / distance, error))
    return scale(2.0 * _DAMPING * bandwidth, sub(wanted, vec(x, VELOCITY)))


@inline
def _ahead(ref: Array, order: int, s: float) -> Vec:
    """Return one derivative of the reference's position, s seconds from now."""
    slope = add(vec(ref[order + 1], 0), scale(0.5 * s, vec(ref[order + 2], 0)))
    return add(vec(ref[order], 0), scale(s, slope))


@routine
def _target(
    ref: Array, s: float, correction: Vec, p: Array, gains: Gains, tan_max_tilt: float
) -> tuple[Quat, float]:
    """Return the attitude and thrust [N] that give the wanted acceleration, s seconds from now."""
    weight, v_W = p[MASS] * p[GRAVITY], _ahead(ref, 1, s)
    needed = scale(p[MASS], add(_ahead(ref, 2, s), correction))
    needed = add(sub(needed, vec(p, FORCE)), (0.0, 0.0, weight))

    # At a thrust F, rotor drag is -√F (k_xy v + (k_z - k_xy) (b3 · v) b3). The first term tilts the
    # thrust and the second adds to it, so iterate.
    force, thrust, axial = needed, norm(needed), 0.0
    if gains.max_thrust < math.inf:
        for _ in range(3):
            root = math.sqrt(clamp(thrust, 0.0, gains.max_thrust))
            force = add(needed, scale(root * gains.drag_xy, v_W))
            climb = dot(force, v_W) / max(norm(force), 1e-12)
            axial = root * (gains.drag_z - gains.drag_xy) * climb
            thrust = norm(force) + axial

    # Height comes first; the sideways part gets what the tilt and thrust limits leave.
    most = gains.max_thrust
    lift = clamp(force[2], _MIN_LIFT * weight, 0.98 * most)
    room = min(tan_max_tilt * lift, math.sqrt(most * most - lift * lift))
    share = min(1.0, room / max(math.hypot(force[0], force[1]), 1e-12))
    force = (share * force[0], share * force[1], lift)

    # Yaw, then pitch, then roll, so that the nose points along the heading at any tilt.
    yaw = ref[0, 3] + s * (ref[1, 3] + 0.5 * s * ref[2, 3])
    forward, left, up = unrotate(about_z(yaw), force)
    roll, pitch = math.atan2(-left, math.hypot(forward, up)), math.atan2(forward, up)
    return from_angles(roll, pitch, yaw), norm(force) + axial


@inline
def attitude_loop(
    x: Array, ref: Array, correction: Vec, p: Array, gains: Gains, tan_max_tilt: float, u: Array
) -> None:
    """Set the first four entries of u to the thrust and the moment that the body needs."""
    q_WB, w_B, J = quat(x, ORIENTATION), vec(x, SPIN), vec(p, INERTIA)

    # Feed-forward: the target's rate and acceleration, by differences along the reference.
    q_before, thrust_before = _target(ref, -_STEP, correction, p, gains, tan_max_tilt)
    q_WD, thrust = _target(ref, 0.0, correction, p, gains, tan_max_tilt)
    q_after, thrust_after = _target(ref, _STEP, correction, p, gains, tan_max_tilt)
    back, forth = log(multiply(inverse(q_WD), q_before)), log(multiply(inverse(q_WD), q_after))
    q_BD = multiply(inverse(q_WB), q_WD)
    w_target = rotate(q_BD, scale(0.5 / _STEP, sub(forth, back)))
    alpha_target = rotate(q_BD, scale(1.0 / (_STEP * _STEP), add(forth, back)))
    thrust += gains.lead * (thrust_after - thrust_before) * 0.5 / _STEP

    # Feedback: tilt by the shortest arc, and yaw apart from it, since yaw is weak and matters less.
    up = rotate(q_BD, (0.0, 0.0, 1.0))
    sine = math.hypot(up[0], up[1])
    axis = (-up[1] / sine, up[0] / sine) if sine > 1e-12 else (1.0, 0.0)
    tilt_speed = _closing_speed(math.atan2(sine, up[2]), gains.tilt_bandwidth, gains.tilt_braking)
    yaw_error = wrap(2.0 * math.atan2(q_BD[2], q_BD[3])) * max(up[2], 0.0)
    yaw_speed = _closing_speed(abs(yaw_error), gains.yaw_bandwidth, gains.yaw_braking)
    closing = (tilt_speed * axis[0], tilt_speed * axis[1], math.copysign(yaw_speed, yaw_error))
    bandwidths = (gains.tilt_bandwidth, gains.tilt_bandwidth, gains.yaw_bandwidth)
    alpha = times(scale(2.0 * _DAMPING, bandwidths), sub(add(w_target, closing), w_B))
    alpha = add(alpha, sub(alpha_target, cross(w_B, w_target)))

    moment = sub(add(times(J, alpha), cross(w_B, times(J, w_B))), vec(p, TORQUE))
    u[0] = max(0.0, thrust * up[2])
    put(u, 1, moment)


@inline
def drive_rotors(x: Array, rotors: Array, overdrives: Array, u: Array, thrusts: Array) -> None:
    """Set the rotors' thrusts [N] that give the thrust and the moment at the start of u.

    It cancels the moment of their drag. It also amplifies each rotor's error in speed by its
    overdrive, so that little of its lag remains.
    """
    v_B, w_B, moment = unrotate(quat(x, ORIENTATION), vec(x, VELOCITY)), vec(x, SPIN), vec(u, 1)
    for i in range(len(rotors)):
        hub, R_BR = vec(rotors[i], allocation.HUB), axes(rotors[i], allocation.AXES)
        speed, airspeed = (
            x[int(rotors[i, allocation.SPEED])],
            unturn(R_BR, add(v_B, cross(w_B, hub))),
        )
        drag = rotor_wrench(speed, airspeed, 0.0, 0.0, vec(rotors[i], allocation.DRAG))[0]
        moment = sub(moment, cross(hub, turn(R_BR, drag)))
    allocation.allocate(rotors, (u[0], moment[0], moment[1], moment[2]), thrusts)
    for i in range(len(rotors)):
        speed, k = x[int(rotors[i, allocation.SPEED])], rotors[i, allocation.THRUST_COEFFICIENT]
        thrusts[i] = thrust_at(speed + overdrives[i] * (speed_for(thrusts[i], k) - speed), k)
    allocation.allocate(rotors, allocation.mix(rotors, thrusts), thrusts)
