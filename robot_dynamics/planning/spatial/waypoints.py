"""Minimum-snap paths through waypoints, each of which is (x, y, z, yaw)."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.planning.spatial.paths import DEGREE, YAW, Polynomial, hermite, sample
from robot_dynamics.planning.spatial.transitions import SHORTEST_MOVE, Limits, length

# Closer points are samples of a curve. A spline through them all would amplify their rounding.
MIN_SPACING = 0.2  # [s]
MIN_DISTANCE = 0.05  # [m]
_CURVE_POINTS, _CURVE_SPACING = 9, 1.0  # So many points, this close [s], may be a curve in motion.
_HOLD_DISTANCE, _HOLD_TIME = 0.01, 0.5  # [m] and [s]: a leg this short and this slow is a stop.
_SAME_POINT = 1e-6  # [m] Points that are closer than this are the same.
_ROUNDED_SHARE = 0.05  # If this share of a curve's samples repeat, that is their rounding.
_MAX_DEVIATION = 0.5  # of its length, that a leg may deviate from the straight line


def untimed_path(points: Array, limits: Limits) -> Polynomial:
    """Return the path through points, shape (n, 4), from rest to rest as fast as limits allow."""
    along = np.concatenate(([0.0], np.cumsum(length(np.diff(points, axis=0)))))
    stops = _stops(along)
    kept = [a + _thinned(along[a : b + 1], MIN_DISTANCE)[1:] for a, b in itertools.pairwise(stops)]
    points, resting = points[np.concatenate(([0], *kept))], np.cumsum([0, *map(len, kept)])
    # Times that grow with the root of the distance keep short legs from bulging.
    spans = np.sqrt(np.maximum(length(np.diff(points, axis=0)), 1e-4))
    spans[np.union1d(resting[:-1], resting[1:] - 1)] *= 1.6  # These start or end at rest.
    times = np.concatenate(([0.0], np.cumsum(spans)))
    knots = _fit(times, _at_rest(open_knots(points), resting))
    slower = max(limits.slowdown(hermite(times, knots)), 1.0)
    return hermite(slower * times, knots / slower ** np.arange(4)[:, None])


def open_knots(points: Array, *derivatives: Array) -> Array:
    """Return knots, shape (n, 4, 4), in which every derivative that is not given is NaN."""
    knots = np.full((len(points), 4, 4), np.nan)
    knots[:, : 1 + len(derivatives)] = np.stack((points, *derivatives), axis=1)
    return knots


def timed_path(times: Array, knots: Array, limits: Limits, lead_in: bool = False) -> Polynomial:
    """Return the path through open knots at rising times [s].

    It starts and ends at rest, unless the knots say otherwise or are samples of a curve in motion.
    It then brakes after the last and, with `lead_in`, gathers speed before the first, which delays
    it all.
    """
    spacing = float(np.median(np.diff(times))) if len(times) >= _CURVE_POINTS else math.inf
    dense = spacing < 0.99 * MIN_SPACING
    if dense:
        kept = _thinned(times, MIN_SPACING)
        times, knots = times[kept], knots[kept]
    resting = _fit(times, _at_rest(knots, [0, -1]))
    if spacing <= _CURVE_SPACING and len(times) > 5:
        moving = _fit(times, knots)
        from_rest, in_motion = (
            length(sample(hermite(times, k), 2, 12)).max() for k in (resting, moving)
        )
        knots = moving if dense or from_rest > max(limits.acceleration, 2 * in_motion) else resting
        knots[[0, -1], 3] = 0.0
    else:
        knots = resting

    if knots[-1, 1:].any():
        span, rest = _rest_beside(knots[-1], limits, 1.0)
        times, knots = np.append(times, times[-1] + span), np.concatenate((knots, [rest]))
    if lead_in and knots[0, 1:].any():
        span, rest = _rest_beside(knots[0], limits, -1.0)
        times, knots = np.append(times[0], times + span), np.concatenate(([rest], knots))
    return hermite(times, knots)


def _stops(along: Array) -> list[int]:
    """Return the first point, each repeated one and the last, from the way [m] to each."""
    steps = np.diff(along)
    moves = steps[steps > _SAME_POINT]
    sampled = len(moves) >= _CURVE_POINTS and np.median(moves) < MIN_DISTANCE
    repeats = steps < (_SAME_POINT if sampled else _HOLD_DISTANCE)
    firsts = np.flatnonzero(repeats[1:] & ~repeats[:-1]) + 1
    if sampled and len(firsts) > max(2.0, _ROUNDED_SHARE * len(moves)):
        firsts = firsts[:0]
    inner = (along[firsts] > _HOLD_DISTANCE) & (along[firsts] < along[-1] - _HOLD_DISTANCE)
    return [0, *firsts[inner].tolist(), len(along) - 1]


def _holds(spans: Array, steps: Array) -> Indices:
    """Return the knots at both ends of each leg that stays in place. `steps` has a row a leg."""
    distances = np.linalg.norm(steps, axis=1)
    repeats = distances < _SAME_POINT
    if len(spans) >= _CURVE_POINTS:  # Even samples of a curve agree either side of a turning point.
        turning = np.sum(steps[:-2] * steps[2:], axis=1) < 0
        repeats[1:-1] &= ~(turning & np.isclose(spans[1:-1], spans[2:], rtol=0.3))
    legs = np.flatnonzero(repeats | ((distances < _HOLD_DISTANCE) & (spans >= _HOLD_TIME)))
    return np.union1d(legs, legs + 1)


def _at_rest(knots: Array, which: list[int] | Indices) -> Array:
    """Set the open derivatives of some knots to zero."""
    knots = knots.copy()
    knots[which] = np.nan_to_num(knots[which])
    return knots


def _fit(times: Array, knots: Array) -> Array:
    """Fill in open knots so as to minimise ∫ snap², without large detours.

    Plain minimum snap lets a slow leg beside a fast one swing out by many times its length. So a
    repeated point is a stop, and the ends of a leg that bulges are slowed until it doesn't.
    """
    steps, spans = np.diff(knots[:, 0], axis=0), np.diff(times)
    legs = steps[:, None, :3]
    still, in_place = _holds(spans, steps), _holds(spans, steps[:, :3])
    turning = _at_rest(knots, still) if len(in_place) > len(still) else None
    knots = _at_rest(knots, in_place)
    squares, is_open = np.sum(legs**2, axis=2, keepdims=True), np.isnan(knots)
    for _ in range(30):
        filled = _least_snap(spans, knots)
        away = (
            sample(hermite(times, filled), 0, 12).reshape(-1, 12, 4)[..., :3] - knots[:-1, :1, :3]
        )
        along = np.clip(
            np.sum(away * legs, axis=2, keepdims=True) / np.maximum(squares, 1e-12), 0, 1
        )
        deviation = np.linalg.norm(away - along * legs, axis=2).max(axis=1)
        bulging = deviation > MIN_DISTANCE + _MAX_DEVIATION * np.sqrt(squares.ravel())
        slowed = is_open & (np.append(bulging, False) | np.append(False, bulging))[:, None, None]
        if not slowed.any():
            break
        knots = np.where(slowed, 0.6 * filled, knots)
    if turning is not None:  # A turn on the spot stops the position, and not the yaw.
        filled[..., YAW] = _least_snap(spans, turning)[..., YAW]
    return filled


def _least_snap(spans: Array, knots: Array) -> Array:
    """Minimise the snap of the pieces over the open derivatives: a banded linear system."""
    scales = np.tile(spans[:, None] ** np.arange(4), 2)
    costs = (1.0 / spans**7)[:, None, None] * scales[:, :, None] * _unit_cost() * scales[:, None]
    is_open, given = np.isnan(knots[:, :, 0]), np.nan_to_num(knots)
    ends = np.concatenate((given[:-1], given[1:]), axis=1)
    ends[:, [0, 4]] -= given[:-1, :1]  # Only the difference counts, and this keeps its digits.
    free = np.concatenate((is_open[:-1], is_open[1:]), axis=1)
    right_side, coupling = (
        -(costs @ ends) * free[:, :, None],
        costs * free[:, :, None] * free[:, None],
    )

    size = 4 * len(knots)
    lower, solution = np.zeros((size, 8)), np.zeros((size, 4))
    lower[:, 0] = ~is_open.ravel()
    for i in range(8):
        solution[i : size - 7 + i : 4] += right_side[:, i]
        for j in range(i + 1):
            lower[i : size - 7 + i : 4, i - j] += coupling[:, i, j]
    _solve_banded(lower, solution)
    return given + solution.reshape(-1, 4, 4)


@kernel
def _solve_banded(L: Array, B: Array) -> None:
    """Overwrite B with A⁻¹ B by Cholesky, given the positive definite A[i, i - d] in L[i, d].

    SciPy has this, but importing it would delay every node's start, or stall a running one.
    """
    n, width = L.shape
    for i in range(n):
        first = max(0, i - width + 1)
        for j in range(first, i + 1):
            value = L[i, i - j]
            for k in range(first, j):
                value -= L[i, i - k] * L[j, j - k]
            L[i, i - j] = math.sqrt(max(value, 1e-16 * L[i, 0])) if i == j else value / L[j, 0]
        for c in range(B.shape[1]):
            for k in range(first, i):
                B[i, c] -= L[i, i - k] * B[k, c]
            B[i, c] /= L[i, 0]
    for i in range(n - 1, -1, -1):
        for c in range(B.shape[1]):
            for k in range(i + 1, min(n, i + width)):
                B[i, c] -= L[k, k - i] * B[k, c]
            B[i, c] /= L[i, 0]


@functools.cache
def _unit_cost() -> Array:
    """Return K, such that a piece of 1 s with the eight end values e has ∫ snap² = eᵀ K e."""
    ends = np.eye(8).reshape(2, 4, 8)
    basis = np.hstack(
        [hermite(np.arange(2.0), ends[..., i : i + 4]).coefficients[0] for i in (0, 4)]
    )
    snap = basis[4:] * np.array([math.perm(n, 4) for n in range(4, DEGREE + 1)])[:, None]
    return snap.T @ (1.0 / (np.arange(4) + np.arange(4)[:, None] + 1)) @ snap


def _rest_beside(knot: Array, limits: Limits, direction: float) -> tuple[float, Array]:
    """Return the time [s] that it takes to brake from a knot, and the knot where that ends."""
    span = max(SHORTEST_MOVE, 2.0 * float(length(knot[1])) / limits.acceleration)
    rest = np.zeros((4, 4))
    rest[0] = knot[0] + direction * 0.5 * span * knot[1]
    return span, rest


def _thinned(along: Array, spacing: float) -> Indices:
    """Return the indexes of the first value, the last, and others at least `spacing` apart."""
    kept = [0]
    while (i := int(np.searchsorted(along, along[kept[-1]] + 0.999 * spacing))) < len(along):
        if along[-1] - along[i] < 0.5 * spacing:
            break
        kept.append(i)
    return np.array([*kept, len(along) - 1])
