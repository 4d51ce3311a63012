"""Each joint's motor: a PID with feed-forward, saturation, anti-windup and a first-order lag."""

from __future__ import annotations

import math

from robot_dynamics.geometry.vectors import clamp
from robot_dynamics.jit import Array, inline
from robot_dynamics.multibody import layout as at

# A row for each coordinate. First the command, in which NaN drops a target; then the gains, and
# the share of the way to its demand that the torque goes in a step.
FEED_FORWARD, POSITION, VELOCITY, KP, KD, KI, QUICKNESS = range(7)
# Its memory: the damping of its shorted windings, if it brakes; the PID's integral; the torque; and
# the impulse that it has given since time zero.
BRAKE, INTEGRAL, TORQUE, DELIVERED = range(7, 11)
# The last impulses of the joint's friction, of its end stop, and of the motor's speed limit.
STICTION, STOP, GOVERNOR, DRIVE_SIZE = range(11, 15)


@inline
def actuate(drive: Array, dof: Array, position: float, velocity: float, dt: float) -> float:
    """Return the torque for one step. A position without a velocity is a target at rest."""
    demand, growth = drive[FEED_FORWARD], 0.0
    if not math.isnan(drive[POSITION]):
        wanted = 0.0 if math.isnan(drive[VELOCITY]) else drive[VELOCITY]
        error = drive[POSITION] - position
        demand += drive[KP] * error + drive[KD] * (wanted - velocity) + drive[INTEGRAL]
        growth = drive[KI] * error
    elif not math.isnan(drive[VELOCITY]):  # The integral has the same time constant, kp / ki.
        push = drive[KD] * (drive[VELOCITY] - velocity)
        demand += push + drive[INTEGRAL]
        growth = push * drive[KI] / drive[KP] if drive[KP] else 0.0
    else:
        drive[INTEGRAL] = 0.0
    limited = clamp(demand, -dof[at.EFFORT], dof[at.EFFORT])
    held_back = limited != demand or drive[GOVERNOR] != 0.0 or drive[STOP] * demand < 0.0
    if not (held_back and growth * demand > 0.0):
        drive[INTEGRAL] += dt * growth
    drive[TORQUE] += drive[QUICKNESS] * (limited - drive[TORQUE])
    return drive[TORQUE]
