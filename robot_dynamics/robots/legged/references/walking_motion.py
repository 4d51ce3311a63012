"""A walking body's commanded velocity and posture, ramped and integrated to a pose."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.rotations import heading, quat, rotate, wrap
from robot_dynamics.core.geometry.vectors import add, clamp, cross, put, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.models.free_body import ORIENTATION, POSITION, SPIN, VELOCITY

# The reference's state. Velocities are in the heading frame, and the height is above the ground.
VX, VY, YAW_RATE, HEIGHT, ROLL, PITCH, X, Y, YAW, STATE_SIZE = range(10)
# A row of the horizon, in the world frame.
AT_POSITION, AT_VELOCITY, AT_ANGLES, AT_YAW_RATE, ROW_SIZE = 0, 3, 6, 9, 10


@kernel
def move_origin(x: Array, p_BC: Array) -> None:
    """Make the body state x that of another point of the body."""
    q_WB, lever = quat(x, ORIENTATION), vec(p_BC, 0)
    put(x, POSITION, add(vec(x, POSITION), rotate(q_WB, lever)))
    put(x, VELOCITY, add(vec(x, VELOCITY), rotate(q_WB, cross(vec(x, SPIN), lever))))


@kernel
def step(state: Array, target: Array, rates: Array, dt: float) -> None:
    """The three velocities move together, so that they stay between two safe commands."""
    needed = dt
    for i in range(3):
        needed = max(needed, abs(target[i] - state[i]) / rates[i])
    vx, vy, yaw_rate = state[VX], state[VY], state[YAW_RATE]
    for i in range(3):
        state[i] += (target[i] - state[i]) * dt / needed
    for i in range(HEIGHT, X):
        state[i] += clamp(target[i] - state[i], -rates[i] * dt, rates[i] * dt)
    vx, vy = 0.5 * (vx + state[VX]), 0.5 * (vy + state[VY])
    turn = 0.5 * dt * (yaw_rate + state[YAW_RATE])
    c, s = math.cos(state[YAW] + 0.5 * turn), math.sin(state[YAW] + 0.5 * turn)
    state[X] += dt * (c * vx - s * vy)
    state[Y] += dt * (s * vx + c * vy)
    state[YAW] += turn


@kernel
def hold_near(state: Array, x: Array, leash: float, yaw_leash: float) -> None:
    """Keep the reference within reach of the robot's state x."""
    dx, dy = state[X] - x[0], state[Y] - x[1]
    slack = 1.0 - leash / max(math.hypot(dx, dy), leash, 1e-12)
    state[X] -= slack * dx
    state[Y] -= slack * dy
    turn = wrap(state[YAW] - heading(quat(x, ORIENTATION)))
    state[YAW] += clamp(turn, -yaw_leash, yaw_leash) - turn


@kernel
def fill_horizon(
    state: Array,
    target: Array,
    rates: Array,
    t: float,
    dt: float,
    bob: Array,
    plane: Array,
    rows: Array,
) -> None:
    """Fill a row every dt from time t on, changing `state`. `bob` is a sine's amplitude and w.

    The body keeps its height above the `plane`, which is as in `footing`, and leans with it.
    """
    for k in range(len(rows)):
        row, c, s = rows[k], math.cos(state[YAW]), math.sin(state[YAW])
        phase, ground = bob[1] * (t + k * dt), plane[0] + plane[1] * state[X] + plane[2] * state[Y]
        row[0], row[1] = state[X], state[Y]
        row[2] = ground + state[HEIGHT] + bob[0] * math.sin(phase)
        row[3], row[4] = c * state[VX] - s * state[VY], s * state[VX] + c * state[VY]
        row[5] = bob[0] * bob[1] * math.cos(phase) + plane[1] * row[3] + plane[2] * row[4]
        pitch = -math.atan(c * plane[1] + s * plane[2])
        roll = math.atan((c * plane[2] - s * plane[1]) * math.cos(pitch))
        row[6], row[7] = state[ROLL] + roll, state[PITCH] + pitch
        row[8], row[9] = state[YAW], state[YAW_RATE]
        step(state, target, rates, dt)
