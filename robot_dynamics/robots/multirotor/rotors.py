"""Four rotors in an X frame: mixing, allocation and drag.

Rotors are numbered clockwise from above, starting at the front left. The first and third turn
clockwise, so their reaction turns the body to the left, about +z.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, add, clamp, cross, scale, times
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.models.free_body import BODY_P_SIZE

Four = tuple[float, float, float, float]

ARM, THRUST_COEFFICIENT, MOMENT_COEFFICIENT, LAG, MAX_SPEED, DRAG_XY, DRAG_Z = range(
    BODY_P_SIZE, BODY_P_SIZE + 7
)
NAMES = ("rotor_front_left", "rotor_front_right", "rotor_rear_right", "rotor_rear_left")
FORWARD = (1.0, 1.0, -1.0, -1.0)
LEFT = (1.0, -1.0, -1.0, 1.0)


@inline
def hub_offset(p: Array) -> float:
    """Return how far [m] each hub lies from the centre along x, and along y."""
    return float(p[ARM]) * math.sqrt(0.5)


@inline
def mix(f: Four, p: Array) -> Four:
    """Return the total thrust [N] and body moment [N·m] of four rotor thrusts [N]."""
    return (
        f[0] + f[1] + f[2] + f[3],
        hub_offset(p) * (f[0] - f[1] - f[2] + f[3]),
        hub_offset(p) * (f[2] + f[3] - f[0] - f[1]),
        p[MOMENT_COEFFICIENT] / p[THRUST_COEFFICIENT] * (f[0] - f[1] + f[2] - f[3]),
    )


@inline
def allocate(wrench: Four, p: Array) -> Four:
    """Return the rotor thrusts [N] nearest to a thrust and moment.

    When rotors saturate, yaw gives way first, then total thrust. Roll and pitch give way last,
    and keep their direction.
    """
    most = p[THRUST_COEFFICIENT] * p[MAX_SPEED] * p[MAX_SPEED]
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
def speeds_for(f: Four, p: Array) -> Four:
    """Return the speeds [rad/s] at which rotors give these thrusts [N]."""
    k = 1.0 / p[THRUST_COEFFICIENT]
    return (
        math.sqrt(max(k * f[0], 0.0)),
        math.sqrt(max(k * f[1], 0.0)),
        math.sqrt(max(k * f[2], 0.0)),
        math.sqrt(max(k * f[3], 0.0)),
    )


@inline
def thrusts_at(w: Four, p: Array) -> Four:
    """Return the thrusts [N] of rotors at these speeds [rad/s], keeping their signs."""
    k = p[THRUST_COEFFICIENT]
    return k * w[0] * abs(w[0]), k * w[1] * abs(w[1]), k * w[2] * abs(w[2]), k * w[3] * abs(w[3])


@inline
def _with_rotor(
    wrench: tuple[Vec, Vec], speed: float, hub: Vec, airspeed_B: Vec, w_B: Vec, p: Array
) -> tuple[Vec, Vec]:
    K = (p[DRAG_XY], p[DRAG_XY], p[DRAG_Z])
    at_hub = scale(-speed, times(K, add(airspeed_B, cross(w_B, hub))))
    return add(wrench[0], at_hub), add(wrench[1], cross(hub, at_hub))


@inline
def drag(speeds: Four, airspeed_B: Vec, w_B: Vec, p: Array) -> tuple[Vec, Vec]:
    """Return the body force [N] and moment [N·m] of -speed · K · (airspeed at the hub)."""
    d, total = hub_offset(p), ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    # As a loop, this would keep a batch from being vectorised.
    total = _with_rotor(total, speeds[0], (d, d, 0.0), airspeed_B, w_B, p)
    total = _with_rotor(total, speeds[1], (d, -d, 0.0), airspeed_B, w_B, p)
    total = _with_rotor(total, speeds[2], (-d, -d, 0.0), airspeed_B, w_B, p)
    return _with_rotor(total, speeds[3], (-d, d, 0.0), airspeed_B, w_B, p)
