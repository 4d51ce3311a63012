"""The solver's problem by Newton's method, for the steps in which Gauss-Seidel stalls.

Gauss-Seidel needs about as many sweeps as the ratio of a heavy body's mass to that of a light one
under it. This is the method of multipliers (the augmented Lagrangian), which a ratio hardly slows.
Each round fixes the bounds on friction, and minimises a convex function of z whose gradient is

z - Yᵀ λ(z), where λ(z) is the projection of λ₀ - ρ (Y z + FREE - TARGET) onto the bounds.

Then λ(z) becomes λ₀, and the penalty ρ grows if the constraints' errors have not fallen enough.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, clamp, dot, norm, put, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody.algorithms.spatial import Symmetric, apply, step_along
from robot_dynamics.world.contact import envelope
from robot_dynamics.world.contact.envelope import PLACE, SHAPE_ROWS, START
from robot_dynamics.world.contact.solver import (
    ENTRIES,
    FRICTION,
    HIGH,
    IMPULSE,
    LOW,
    RESPONSE,
    ROLLING,
    SOURCE,
    SPINNING,
    TOLERANCE,
    TORQUES,
    Y,
    velocity_error,
    violation,
)

# A row of the table `terms` for each constraint: λ₀, ρ, the bound on friction, the velocity's
# error, and how that changes along the search direction.
_MULTIPLIER, _PENALTY, _BOUND, _ERROR, _RATE, _TERM_SIZE = 0, 3, 4, 5, 8, 11
_ROUNDS, _ITERATIONS, _SEARCHES = 20, 15, 40
# An iteration takes as long as so many sweeps, and its factor one more for so many products a row.
_SWEEPS_AN_ITERATION, _PRODUCTS = 8.0, 150.0
# ρ as a multiple of the constraint's own effective mass. Beyond the last, rounding takes over.
_FIRST_PENALTY, _PENALTY_GROWTH, _LAST_PENALTY = 1e3, 100.0, 1e13


@routine
def _projected(row: Array, term: Array, t: float) -> tuple[Vec, Symmetric]:
    """Return λ at t along the search direction, and minus its derivative by the velocity."""
    rho, error = term[_PENALTY], step_along(vec(term, _ERROR), t, vec(term, _RATE))
    wanted, a, b = step_along(vec(term, _MULTIPLIER), -rho, error)
    normal, size = clamp(wanted, row[LOW], row[HIGH]), math.sqrt(a * a + b * b)
    stiffness = rho if normal == wanted else 0.0
    if size < term[_BOUND]:
        return (normal, a, b), ((stiffness, rho, rho), (0.0, 0.0, 0.0))
    if term[_BOUND] == 0.0:
        return (normal, 0.0, 0.0), ((stiffness, 0.0, 0.0), (0.0, 0.0, 0.0))
    share = term[_BOUND] / size
    k = rho * share / (size * size)
    return (normal, share * a, share * b), (
        (stiffness, k * b * b, k * a * a),
        (0.0, 0.0, -k * a * b),
    )


@inline
def _direction(rows: Array, terms: Array, z: Array, shape: Array, H: Array, step: Array) -> float:
    """Set Newton's step and each _RATE. Return the most that it changes a velocity."""
    place, start, ordered = shape[PLACE], shape[START], shape[SHAPE_ROWS]
    for i in range(len(H)):
        H[i] = 0.0
    for i in range(len(z)):
        ordered[int(place[i])], H[int(start[i]) + i] = -z[i], 1.0
    for i in range(len(rows)):
        row, end = rows[i], Y + 4 * int(rows[i, ENTRIES])
        impulse, stiffness = _projected(row, terms[i], 0.0)
        for k in range(Y, end if norm(impulse) + norm(stiffness[0]) else Y, 4):
            own, pull = int(place[int(row[k])]), apply(stiffness, vec(row, k + 1))
            ordered[own] += dot(vec(row, k + 1), impulse)
            for other in range(k, end, 4):
                its = int(place[int(row[other])])
                H[int(start[max(own, its)]) + min(own, its)] += dot(pull, vec(row, other + 1))
    envelope.solve(shape, H, ordered)
    for i in range(len(z)):
        step[i] = ordered[int(place[i])]
    largest = 0.0
    for i in range(len(rows)):
        row, rate = rows[i], (0.0, 0.0, 0.0)
        for k in range(Y, Y + 4 * int(row[ENTRIES]), 4):
            rate = step_along(rate, step[int(row[k])], vec(row, k + 1))
        put(terms[i], _RATE, rate)
        largest = max(largest, norm(rate))
    return largest


@inline
def _line_search(rows: Array, terms: Array, z: Array, step: Array) -> float:
    """Return the multiple of the step, at most 1, at which the function is least."""
    along = square = 0.0
    for i in range(len(z)):
        along, square = along + z[i] * step[i], square + step[i] * step[i]
    low, high, t = 0.0, 1.0, 1.0
    for _ in range(_SEARCHES):
        slope, curvature = along + t * square, square
        for i in range(len(rows)):
            (impulse, stiffness), rate = _projected(rows[i], terms[i], t), vec(terms[i], _RATE)
            slope -= dot(impulse, rate)
            curvature += dot(rate, apply(stiffness, rate))
        low, high = (t, high) if slope < 0.0 else (low, t)
        root = t - slope / curvature
        if low == high or abs(root - t) <= 1e-9 * t:
            break
        t = root if low < root < high else 0.5 * (low + high)
    return t


@routine
def solve(rows: Array, z: Array, iterations: int, dearest: float) -> float:
    """Replace each IMPULSE and z, unless that would keep the constraints worse than they do.

    Return about how many sweeps would have taken as long. It gives up at once if an iteration would
    take longer than `dearest` sweeps.
    """
    nv, terms = len(z), scratch(0.0, len(rows), _TERM_SIZE)
    memory = scratch(0.0, SHAPE_ROWS + 3, nv)
    own, step = memory[SHAPE_ROWS + 1], memory[SHAPE_ROWS + 2]
    size, products = envelope.lay_out(rows, memory)
    cost, done = _SWEEPS_AN_ITERATION + products / (_PRODUCTS * len(rows)), 0
    H = scratch(0.0, 1, size)[0]
    for i in range(nv):
        own[i] = z[i]
    for i in range(len(rows)):
        put(terms[i], _MULTIPLIER, vec(rows[i], IMPULSE))
        put(terms[i], _ERROR, velocity_error(rows[i], own))
        put(terms[i], _RATE, (0.0, 0.0, 0.0))
    penalty, before = _FIRST_PENALTY, math.inf
    for _ in range(_ROUNDS if cost <= dearest else 0):
        for i in range(len(rows)):
            row, term = rows[i], terms[i]
            response = row[RESPONSE] + row[RESPONSE + 1] + row[RESPONSE + 2]
            term[_PENALTY] = penalty / response if row[ENTRIES] else 0.0
            term[_BOUND] = row[FRICTION] * max(term[_MULTIPLIER], 0.0)
            if row[FRICTION] == TORQUES:
                own_contact = i - int(row[SOURCE])
                contact, normal = rows[own_contact], max(terms[own_contact, _MULTIPLIER], 0.0)
                row[HIGH], term[_BOUND] = contact[SPINNING] * normal, contact[ROLLING] * normal
                row[LOW] = -row[HIGH]
        for _ in range(_ITERATIONS):
            largest = _direction(rows, terms, own, memory, H, step)
            done += 1
            t = _line_search(rows, terms, own, step)
            for i in range(nv):
                own[i] += t * step[i]
            for i in range(len(rows)):
                term = terms[i]
                put(term, _ERROR, step_along(vec(term, _ERROR), t, vec(term, _RATE)))
            if largest < 1e-3 * TOLERANCE:
                break
        error = stale = total = 0.0  # `stale` is how far the bounds on friction were off.
        for i in range(len(rows)):
            row, term = rows[i], terms[i]
            if row[ENTRIES]:
                impulse = _projected(row, term, 0.0)[0]
                error = max(error, norm(sub(impulse, vec(term, _MULTIPLIER))) / term[_PENALTY])
                bound = term[_BOUND] if row[FRICTION] == TORQUES else row[FRICTION] * impulse[0]
                friction = norm((0.0, impulse[1], impulse[2]))
                if friction >= 0.999 * min(bound, term[_BOUND]):
                    stale += abs(bound - term[_BOUND])
                total += abs(bound)
                put(term, _MULTIPLIER, impulse)
        if done >= iterations or (error < TOLERANCE and stale <= 1e-4 * total):
            break
        if error > max(0.1 * before, TOLERANCE):
            penalty = min(penalty * _PENALTY_GROWTH, _LAST_PENALTY)
        before = error
    if violation(rows, own)[0] <= max(violation(rows, z)[0], 1e3 * TOLERANCE):
        for i in range(nv):
            z[i] = own[i]
        for i in range(len(rows)):
            put(rows[i], IMPULSE, vec(terms[i], _MULTIPLIER))
    release(terms)
    release(memory)
    release(H)
    return _SWEEPS_AN_ITERATION + done * cost  # Laying the matrix out takes as long as one.
