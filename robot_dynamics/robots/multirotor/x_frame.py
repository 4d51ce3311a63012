"""The quadrotor's four rotors in an X: where they are, their allocation, and their wrench.

The rotors are numbered clockwise from above, starting at the front left. The first and third turn
clockwise, so their reaction turns the body to the left, about +z. Nothing here is a loop, which
would keep a batch from being vectorised.
"""

from __future__ import annotations

import math

from robot_dynamics.actuators.rotor import rotor_wrench, speed_for, thrust_at
from robot_dynamics.core.geometry.vectors import Vec, add, clamp, cross
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.models.free_body import BODY_P_SIZE

Four = tuple[float, float, float, float]

ARM, THRUST_COEFFICIENT, MOMENT_COEFFICIENT, LAG, MAX_SPEED, DRAG_XY, DRAG_Z = range(
    BODY_P_SIZE, BODY_P_SIZE + 7
)
NAMES = ("rotor_front_left", "rotor_front_right", "rotor_rear_right", "rotor_rear_left")
CORNERS = ((1.0, 1.0), (1.0, -1.0), (-1.0, -1.0), (-1.0, 1.0))  # The signs of each hub's x and y.


@inline
def hub_offset(p: Array) -> float:
    """Return how far [m] each hub lies from the centre along x, and along y."""
    return float(p[ARM]) * math.sqrt(0.5)


@inline
def allocate(wrench: Four, p: Array) -> Four:
    """Return the thrusts [N] for a total thrust and moment: `allocation.allocate` for an X."""
    most = thrust_at(p[MAX_SPEED], p[THRUST_COEFFICIENT])
    roll, pitch = wrench[1] / (4.0 * hub_offset(p)), wrench[2] / (4.0 * hub_offset(p))
    yaw = wrench[3] * p[THRUST_COEFFICIENT] / (4.0 * p[MOMENT_COEFFICIENT])

    # Roll and pitch move thrust along the two diagonals: a from rotor 2 to 0, b from 1 to 3.
    a, b = roll - pitch, roll + pitch
    span = max(abs(a), abs(b))
    if span > 0.5 * most:
        a, b = a * 0.5 * most / span, b * 0.5 * most / span
    margin = 0.5 * (abs(a) + abs(b))
    mean = clamp(0.25 * wrench[0], margin, most - margin)
    # Yaw raises one diagonal and lowers the other, within the room that each has left.
    yaw = clamp(
        yaw,
        max(abs(a) - mean, mean + abs(b) - most),
        min(most - mean - abs(a), mean - abs(b)),
    )
    return mean + a + yaw, mean - b - yaw, mean - a + yaw, mean + b - yaw


@inline
def commanded_speeds(wrench: Four, p: Array) -> Four:
    """Return the rotor speeds [rad/s] for a thrust and moment."""
    f, k = allocate(wrench, p), p[THRUST_COEFFICIENT]
    return speed_for(f[0], k), speed_for(f[1], k), speed_for(f[2], k), speed_for(f[3], k)


@inline
def _with_rotor(
    total: tuple[Vec, Vec], speed: float, i: int, airspeed_B: Vec, w_B: Vec, p: Array
) -> tuple[Vec, Vec]:
    forward, left = CORNERS[i]
    hub = (forward * hub_offset(p), left * hub_offset(p), 0.0)
    force, torque = rotor_wrench(
        speed, add(airspeed_B, cross(w_B, hub)), p[THRUST_COEFFICIENT],
        forward * left * p[MOMENT_COEFFICIENT], (p[DRAG_XY], p[DRAG_XY], p[DRAG_Z]),
    )  # fmt: skip
    return add(total[0], force), add(total[1], add(torque, cross(hub, force)))


@inline
def wrench(speeds: Four, airspeed_B: Vec, w_B: Vec, p: Array) -> tuple[Vec, Vec]:
    """Return the force [N] and moment [N·m] of all four rotors, in the body's axes."""
    total = _with_rotor(((0.0, 0.0, 0.0), (0.0, 0.0, 0.0)), speeds[0], 0, airspeed_B, w_B, p)
    total = _with_rotor(total, speeds[1], 1, airspeed_B, w_B, p)
    total = _with_rotor(total, speeds[2], 2, airspeed_B, w_B, p)
    return _with_rotor(total, speeds[3], 3, airspeed_B, w_B, p)
