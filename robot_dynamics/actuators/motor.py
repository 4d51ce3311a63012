"""Each joint's motor: a PID with feed-forward, saturation, anti-windup and a first-order lag.

The feedback is implicit. It sees the velocity v at the end of the step, and the position that v
gives halfway through it, so no gain makes a step unstable. The torque is then piecewise linear in
v. The step guesses each motor's piece, solves with the slope added to the mass matrix, and tries
again if a motor ends up on another piece.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.multibody import layout as at

# A row for each coordinate. First the command, in which NaN drops a target; then the gains, the
# share of the way to its demand that the torque goes in a step, and the joint's least inertia.
FEED_FORWARD, POSITION, VELOCITY, KP, KD, KI, LAG_GAIN, LEAST_INERTIA = range(8)
# Zeros in these change nothing: the range of the position target, or without KP of the velocity
# target; the share of the effort limit that it lacks, backward and forward; and the number of the
# tendon on which it pulls, and its share of that tendon's levers.
MIN_TARGET, MAX_TARGET, LACKS_BACKWARD, LACKS_FORWARD, TENDON, SHARE = range(8, 14)
# Its memory: the damping of its shorted windings, if it brakes; the PID's integral; the torque; the
# impulse that it has given since time zero; and the piece of its law that it is on.
BRAKE, INTEGRAL, TORQUE, DELIVERED, PIECE = range(14, 19)
# Within a step the PID demands DEMAND - GAIN v, and the piece gives the torque OFFSET - SLOPE v.
DEMAND, GAIN, OFFSET, SLOPE = range(19, 23)
# The last impulses of the joint's friction, of its end stop, and of the motor's speed limit;
# whether one of them set its speed; and its acceleration in the last step and the one before.
STICTION, STOP, GOVERNOR, LOCKED, ACCELERATION, EARLIER_ACCELERATION, DRIVE_SIZE = range(23, 30)

# The pieces. The two limits take the sign of the torque.
LINEAR, AT_EFFORT_LIMIT, AT_SPEED_LIMIT = 0, 1, 2
_NEAR_TOP_SPEED = 1.0 - 1e-5


@inline
def _limited(drive: Array, dof: Array, demand: float) -> float:
    low = -dof[at.EFFORT] * (1.0 - drive[LACKS_BACKWARD])
    return clamp(demand, low, dof[at.EFFORT] * (1.0 - drive[LACKS_FORWARD]))


@inline
def _target(drive: Array, value: float) -> float:
    bounded = drive[MIN_TARGET] < drive[MAX_TARGET]
    return clamp(value, drive[MIN_TARGET], drive[MAX_TARGET]) if bounded else value


@inline
def _torque_at(drive: Array, dof: Array, v: float) -> float:
    """Return the torque of a step that ends at this velocity, apart from the speed limit."""
    limited = _limited(drive, dof, drive[DEMAND] - drive[GAIN] * v)
    return drive[TORQUE] + drive[LAG_GAIN] * (limited - drive[TORQUE])


@inline
def piece_at(drive: Array, dof: Array, v: float) -> int:
    """Return the piece of the law that holds if the step ends at this velocity."""
    if abs(v) >= _NEAR_TOP_SPEED * dof[at.SPEED] and v * _torque_at(drive, dof, v) > 0.0:
        return AT_SPEED_LIMIT if v > 0.0 else -AT_SPEED_LIMIT
    demand = drive[DEMAND] - drive[GAIN] * v
    excess = demand - _limited(drive, dof, demand)
    if abs(excess) > 0.0:
        return AT_EFFORT_LIMIT if excess > 0.0 else -AT_EFFORT_LIMIT
    return LINEAR


@inline
def choose(drive: Array, dof: Array, piece: int) -> None:
    """Set PIECE, and its OFFSET and SLOPE."""
    share, drive[PIECE], drive[SLOPE] = drive[LAG_GAIN], piece, 0.0
    if piece == LINEAR:
        drive[OFFSET] = drive[TORQUE] + share * (drive[DEMAND] - drive[TORQUE])
        drive[SLOPE] = share * drive[GAIN]
    elif abs(piece) == AT_EFFORT_LIMIT:
        limit = _limited(drive, dof, piece * math.inf)
        drive[OFFSET] = drive[TORQUE] + share * (limit - drive[TORQUE])
    else:  # A constraint takes back as much of this as it must.
        drive[OFFSET] = _torque_at(drive, dof, math.copysign(dof[at.SPEED], piece))


@inline
def begin(drive: Array, dof: Array, position: float, velocity: float, dt: float) -> None:
    """Set a step's law, and guess its piece. A position without a velocity is a target at rest."""
    demand, gain = drive[FEED_FORWARD], drive[BRAKE]
    speed = drive[VELOCITY] if drive[KP] else _target(drive, drive[VELOCITY])
    if not math.isnan(drive[POSITION]):
        wanted = 0.0 if math.isnan(drive[VELOCITY]) else speed
        error = _target(drive, drive[POSITION]) - position
        demand += drive[KP] * error + drive[KD] * wanted + drive[INTEGRAL]
        gain += drive[KD] + 0.5 * dt * drive[KP]
    elif not math.isnan(drive[VELOCITY]):
        demand += drive[KD] * speed + drive[INTEGRAL]
        gain += drive[KD]
    else:
        drive[INTEGRAL] = 0.0
    drive[DEMAND], drive[GAIN] = demand, gain
    piece = piece_at(drive, dof, velocity)
    # A light link would be flung by its full torque, so saturation is not guessed until it is seen.
    unseen = gain > 0.0 and abs(piece) == AT_EFFORT_LIMIT and piece != drive[PIECE]
    choose(drive, dof, LINEAR if unseen else piece)


@inline
def couple(drives: Array, dofs: Array, v: Array) -> None:
    """After `begin`, make the motors on each tendon one, whose force comes from their demands.

    Each keeps its own GAIN for the change of v within the step, which is exact if they move alike.
    """
    for i in range(len(v)):
        if drives[i, TENDON]:  # OFFSET is free until `choose`.
            drives[i, OFFSET] = drives[i, DEMAND] - drives[i, GAIN] * v[i]
    for i in range(len(v)):
        if drives[i, TENDON]:
            total = 0.0
            for k in range(len(v)):
                if drives[k, TENDON] == drives[i, TENDON]:
                    total += math.copysign(1.0, drives[k, SHARE]) * drives[k, OFFSET]
            drives[i, DEMAND] = drives[i, SHARE] * total + drives[i, GAIN] * v[i]
    for i in range(len(v)):
        if drives[i, TENDON]:
            choose(drives[i], dofs[i], LINEAR)


@inline
def revise(drives: Array, dofs: Array, v: Array, most: int) -> bool:
    """Move up to `most` motors to the piece that v lies on, and tell whether any had to move."""
    moved = 0
    for i in range(len(v)):
        piece = piece_at(drives[i], dofs[i], v[i])
        if piece != drives[i, PIECE] and moved < most:
            # From one effort limit to the other and back, it would skip the solution for ever.
            skips = piece * drives[i, PIECE] == -AT_EFFORT_LIMIT
            choose(drives[i], dofs[i], LINEAR if skips else piece)
            moved += 1
    return moved > 0


@inline
def effort(drive: Array, dt: float) -> float:
    """Return what the motor gave in the latest step."""
    return float(drive[TORQUE] + drive[GOVERNOR] / dt)


@inline
def finish(drive: Array, dof: Array, position: float, v: float, dt: float) -> None:
    """Update the motor's memory after a step that began at this position and ended at v."""
    growth, demand = 0.0, drive[DEMAND] - drive[GAIN] * v
    if not math.isnan(drive[POSITION]):
        growth = drive[KI] * (drive[POSITION] - position - 0.5 * dt * v)
    elif not math.isnan(drive[VELOCITY]) and drive[KP]:  # With the same time constant, kp / ki.
        growth = drive[KD] * (drive[VELOCITY] - v) * drive[KI] / drive[KP]
    held_back = drive[PIECE] != LINEAR or drive[STOP] * demand < 0.0
    if not (held_back and growth * demand > 0.0):
        drive[INTEGRAL] += dt * growth
    drive[TORQUE] = _torque_at(drive, dof, v) if drive[PIECE] == LINEAR else drive[OFFSET]
    drive[DELIVERED] += dt * drive[TORQUE] + drive[GOVERNOR]
