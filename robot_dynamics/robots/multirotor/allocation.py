"""Control allocation: from a total thrust and a moment to the thrusts of any set of rotors."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.robots.multirotor.x_frame import Four

# The columns of a table of rotors: the place [m] from the centre of mass, and the axes, in the
# body's frame; coefficients as for `rotor_wrench`; the top thrust [N]; and the speed's index in x.
HUB, AXES, THRUST_COEFFICIENT, DRAG, MAX_THRUST, SPEED = 0, 3, 12, 13, 16, 17
# The body's thrust and moments for each N of the rotor's thrust; and the inverse, the rotor's
# thrust for each unit of those.
MIXER, INVERSE = 18, 22
_ROUNDING = 1e-9


@inline
def mix(rotors: Array, thrusts: Array) -> Four:
    """Return the total thrust [N] and the moment [N·m] of the rotors' thrusts [N]."""
    total = roll = pitch = yaw = 0.0
    for i in range(len(rotors)):
        row, f = rotors[i], thrusts[i]
        total, roll = total + f * row[MIXER], roll + f * row[MIXER + 1]
        pitch, yaw = pitch + f * row[MIXER + 2], yaw + f * row[MIXER + 3]
    return total, roll, pitch, yaw


@routine
def _add_within_limits(
    rotors: Array, thrusts: Array, wanted: float, first: Array, second: Array
) -> None:
    """Add to the thrusts the multiple of `first` that is nearest to `wanted`, of those that fit.

    A multiple fits if adding some multiple of `second` as well brings all rotors within their
    limits. The second drops out of a combination of any two rotors, so each pair bounds the first
    (Fourier-Motzkin elimination). If `second` is zero, each rotor bounds it alone.
    """
    lowest, highest = -math.inf, math.inf
    for i in range(len(rotors)):
        for j in range(i, len(rotors)):
            a, b = (second[j], -second[i]) if j > i else (1.0 * (second[i] == 0.0), 0.0)
            slope = a * first[i] + b * first[j]
            if abs(slope) > _ROUNDING * (abs(a * first[i]) + abs(b * first[j])):
                now = a * thrusts[i] + b * thrusts[j]
                a, b = a * rotors[i, MAX_THRUST], b * rotors[j, MAX_THRUST]
                down = (min(a, 0.0) + min(b, 0.0) - now) / slope
                up = (max(a, 0.0) + max(b, 0.0) - now) / slope
                lowest, highest = max(lowest, min(down, up)), min(highest, max(down, up))
    for i in range(len(rotors)):
        thrusts[i] += clamp(wanted, lowest, highest) * first[i]


@routine
def allocate(rotors: Array, wrench: Four, thrusts: Array) -> None:
    """Set the rotors' thrusts [N] that come nearest to a total thrust and a moment.

    When rotors saturate, yaw gives way first, then total thrust. Roll and pitch give way last, and
    keep their direction.
    """
    work = scratch(0.0, 4, len(rotors))
    for i in range(len(rotors)):
        row, thrusts[i] = rotors[i], 0.0
        work[0, i] = wrench[1] * row[INVERSE + 1] + wrench[2] * row[INVERSE + 2]
        work[1, i], work[2, i], work[3, i] = row[INVERSE], row[INVERSE + 3], 0.0
    for k, wanted in enumerate((1.0, wrench[0], wrench[3])):
        _add_within_limits(rotors, thrusts, wanted, work[k], work[k + 1])
    for i in range(len(rotors)):
        thrusts[i] = clamp(thrusts[i], 0.0, rotors[i, MAX_THRUST])
    release(work)
