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
# Its memory: the damping of its shorted windings, if it brakes; the PID's integral; the torque; the
# impulse that it has given since time zero; and the piece of its law that it is on.
BRAKE, INTEGRAL, TORQUE, DELIVERED, PIECE = range(8, 13)
# Within a step the PID demands DEMAND - GAIN v, and the piece gives the torque OFFSET - SLOPE v.
DEMAND, GAIN, OFFSET, SLOPE = range(13, 17)
# The last impulses of the joint's friction, of its end stop, and of the motor's speed limit;
# whether one of them set its speed; and its acceleration in the last step and the one before.
STICTION, STOP, GOVERNOR, LOCKED, ACCELERATION, EARLIER_ACCELERATION, DRIVE_SIZE = range(17, 24)

# The pieces. The two limits take the sign of the torque.
LINEAR, AT_EFFORT_LIMIT, AT_SPEED_LIMIT = 0, 1, 2
_NEAR_TOP_SPEED = 1.0 - 1e-5


@inline
def _torque_at(drive: Array, dof: Array, v: float) -> float:
    """Return the torque of a step that ends at this velocity, apart from the speed limit."""
    limited = clamp(drive[DEMAND] - drive[GAIN] * v, -dof[at.EFFORT], dof[at.EFFORT])
    return drive[TORQUE] + drive[LAG_GAIN] * (limited - drive[TORQUE])


@inline
def piece_at(drive: Array, dof: Array, v: float) -> int:
    """Return the piece of the law that holds if the step ends at this velocity."""
    if abs(v) >= _NEAR_TOP_SPEED * dof[at.SPEED] and v * _torque_at(drive, dof, v) > 0.0:
        return AT_SPEED_LIMIT if v > 0.0 else -AT_SPEED_LIMIT
    demand = drive[DEMAND] - drive[GAIN] * v
    if abs(demand) > dof[at.EFFORT]:
        return AT_EFFORT_LIMIT if demand > 0.0 else -AT_EFFORT_LIMIT
    return LINEAR


@inline
def choose(drive: Array, dof: Array, piece: int) -> None:
    """Set PIECE, and its OFFSET and SLOPE."""
    share, drive[PIECE], drive[SLOPE] = drive[LAG_GAIN], piece, 0.0
    if piece == LINEAR:
        drive[OFFSET] = drive[TORQUE] + share * (drive[DEMAND] - drive[TORQUE])
        drive[SLOPE] = share * drive[GAIN]
    elif abs(piece) == AT_EFFORT_LIMIT:
        drive[OFFSET] = drive[TORQUE] + share * (piece * dof[at.EFFORT] - drive[TORQUE])
    else:  # A constraint takes back as much of this as it must.
        drive[OFFSET] = _torque_at(drive, dof, math.copysign(dof[at.SPEED], piece))


@inline
def begin(drive: Array, dof: Array, position: float, velocity: float, dt: float) -> None:
    """Set a step's law, and guess its piece. A position without a velocity is a target at rest."""
    demand, gain = drive[FEED_FORWARD], drive[BRAKE]
    if not math.isnan(drive[POSITION]):
        wanted = 0.0 if math.isnan(drive[VELOCITY]) else drive[VELOCITY]
        demand += drive[KP] * (drive[POSITION] - position) + drive[KD] * wanted + drive[INTEGRAL]
        gain += drive[KD] + 0.5 * dt * drive[KP]
    elif not math.isnan(drive[VELOCITY]):
        demand += drive[KD] * drive[VELOCITY] + drive[INTEGRAL]
        gain += drive[KD]
    else:
        drive[INTEGRAL] = 0.0
    drive[DEMAND], drive[GAIN] = demand, gain
    piece = piece_at(drive, dof, velocity)
    # A light link would be flung by its full torque, so saturation is not guessed until it is seen.
    unseen = gain > 0.0 and abs(piece) == AT_EFFORT_LIMIT and piece != drive[PIECE]
    choose(drive, dof, LINEAR if unseen else piece)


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
