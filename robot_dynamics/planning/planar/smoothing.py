"""Widen the turns of a curve that a car cannot steer, within a corridor around it.

Each iteration moves evenly spaced points along their normals by α. To first order the curvature
becomes κ + α'' + κ² α, so the best α is a sparse least-squares problem, with the bounds on
curvature and offset as one-sided penalties. Lengths are in units of the wanted radius.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.planning.planar.corridor import Corridor
from robot_dynamics.planning.planar.curves import Curve, Headings, spline

HEADING_SLACK = 0.03  # [rad]
_STEP = 1 / 8  # between the points that are moved
_MAX_POINTS, _MAX_ITERATIONS = 100_000, 40
_SETTLED = 1e-3  # The largest α at which the iterations stop.
# Weights of squared terms, against 1 for the offset from the given curve.
_STEERING_RATE, _TOO_TIGHT, _OUTSIDE, _DAMPING, _PINNED = 1e-3, 3e3, 1e4, 0.1, 1e12


def widen_turns(room: Corridor, headings: Headings, radius: float, spacing: float) -> Curve | None:
    """Return the curve in `room` that is nearest to its centre and turns on `radius` [m] or more.

    An open curve keeps its ends, and to within HEADING_SLACK the `headings` that are given there.
    Where the bounds cannot all be met, the result is a compromise, so check it. Return None for a
    curve that is too long.
    """
    curve, closed = room.center, room.center.closed
    step = _STEP * radius
    if curve.length > _MAX_POINTS * step:
        return None
    count = max(9, math.ceil(curve.length / step) + 1)
    even = np.linspace(0.0, curve.length, count)
    points = np.column_stack([np.interp(even, curve.distance, axis) for axis in curve.points.T])
    for _ in range(_MAX_ITERATIONS):
        line = spline(points, closed, step, end_headings(points))
        shifts = _shifts(room, line, headings, radius)
        points = line.points + radius * shifts[:, None] * line.normals
        points[[0, -1]] = points[0] if closed else curve.points[[0, -1]]
        if np.abs(shifts).max() < _SETTLED:
            break

    line = spline(points, closed, spacing, end_headings(points))
    along = curve.locate(line.points)[0]
    # The spline's own heading and curvature overshoot where one arc meets another.
    curvature, (dx, dy) = _curvatures(points, closed, (None, None)), np.diff(points, axis=0).T
    bearings, half_chords = np.unwrap(np.arctan2(dy, dx)), 0.5 * np.hypot(dx, dy)
    last = bearings[-1] + curvature[-1] * half_chords[-1]
    return replace(
        line,
        heading=line.interpolate(np.append(bearings - curvature[:-1] * half_chords, last)),
        curvature=line.interpolate(curvature),
        source=np.interp(np.maximum.accumulate(along), curve.distance, curve.source),
    )


def end_headings(points: Array) -> tuple[float, float]:
    """Return the headings at both ends of three or more points, on the circles through them."""
    curvature, steps = _curvatures(points, False, (None, None)), np.diff(points, axis=0)
    dx, dy = steps[[0, -1]].T
    half_turns = np.arcsin(np.clip(0.5 * curvature[[0, -1]] * np.hypot(dx, dy), -1.0, 1.0))
    start, end = (np.arctan2(dy, dx) + half_turns * (-1.0, 1.0)).tolist()
    return start, end


def _curvatures(points: Array, closed: bool, headings: Headings) -> Array:
    """Return the curvature [1/m] at each point, from the angles between the chords."""
    dx, dy = np.diff(points, axis=0).T
    bearings, chords = np.arctan2(dy, dx), np.hypot(dx, dy)
    inner = 2.0 * wrap(np.diff(bearings)) / (chords[1:] + chords[:-1])
    if closed:
        first = last = 2.0 * wrap(bearings[0] - bearings[-1]) / (chords[0] + chords[-1])
    else:
        start, end = headings
        first = inner[0] if start is None else 2.0 * wrap(bearings[0] - start) / chords[0]
        last = inner[-1] if end is None else 2.0 * wrap(end - bearings[-1]) / chords[-1]
    return np.concatenate(((first,), inner, (last,)))


def _shifts(room: Corridor, line: Curve, headings: Headings, radius: float) -> Array:
    """Return α at each sample of `line`, which is the present iterate."""
    from scipy import sparse

    curve, closed = room.center, line.closed
    n = len(line.points) - closed
    h = line.length / (len(line.points) - 1) / radius
    curvature = radius * _curvatures(line.points, closed, headings)[:n]
    along, offset = curve.locate(line.points[:n])
    along = along % curve.length if closed else along
    right, left = np.divide(room.widths_at(along), radius)
    across = np.cos(line.heading[:n] - np.interp(along, curve.distance, curve.heading))

    def stencil(centres: Indices, weights: dict[int, float]) -> Any:
        columns = centres[:, None] + list(weights)
        # Mirrored at an open end, α'' there is the change of angle from a fixed heading.
        columns = columns % n if closed else n - 1 - np.abs(n - 1 - np.abs(columns))
        rows, values = np.indices(columns.shape)[0], np.resize(list(weights.values()), columns.size)
        return sparse.csr_matrix((values, (rows.ravel(), columns.ravel())), (len(centres), n))

    centres, damping = np.arange(n), _DAMPING * (1.0 + curvature**4)
    most = np.ones(n)
    if not closed:
        most[[0, -1]] += [0.0 if given is None else 2.0 * HEADING_SLACK / h for given in headings]
        centres[[0, -1]] += headings[0] is None, -(headings[1] is None)
        damping[[0, -1]] = _PINNED
    bending = stencil(centres, {-1: 1.0, 0: -2.0, 1: 1.0}) / h**2 + sparse.diags(curvature**2)
    rate = stencil(np.arange(n - (not closed)), {0: -1.0, 1: 1.0}) / h
    sideways, zero = sparse.diags(across), np.zeros(n)
    shifts = _least_excess(
        (1.0, sideways, offset / radius, 0.0, 0.0),
        (_OUTSIDE, sideways, offset / radius, -right, left),
        (_TOO_TIGHT, bending, curvature, -most, most),
        (_STEERING_RATE, rate @ bending, rate @ curvature, 0.0, 0.0),
        (1.0, sparse.diags(np.sqrt(damping)), zero, 0.0, 0.0),
    )
    # Neighbouring normals cross at the centre of curvature, so stay well short of it.
    shifts /= max(1.0, 2.0 * (shifts * curvature).max(), 2.0 * np.abs(shifts).max())
    return np.append(shifts, shifts[:1]) if closed else shifts


def _least_excess(*terms: tuple[float, Any, Array, Array | float, Array | float]) -> Array:
    """Minimise the sum of w |e|², where e is how far A x + b lies outside [low, high].

    Each term is (w, A, b, low, high). The cost is convex, and Newton's method finds its minimum.
    """
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    A = sparse.vstack([math.sqrt(w) * matrix for w, matrix, *_ in terms], format="csr")
    low, high = (
        np.concatenate([math.sqrt(term[0]) * (term[side] - term[2]) for term in terms])  # type: ignore[misc]
        for side in (3, 4)
    )

    def excess(x: Array) -> Array:
        values: Array = A @ x
        return values - np.clip(values, low, high)

    x = np.zeros(A.shape[1])
    for _ in range(_MAX_ITERATIONS):
        e = excess(x)
        active = A[(e != 0.0) | (low == high)]
        step = spsolve((active.T @ active).tocsc(), -(A.T @ e), permc_spec="NATURAL")
        if np.abs(step).max() < 0.1 * _SETTLED:
            break
        while np.sum(excess(x + step) ** 2) > np.sum(e**2):
            step /= 2.0
        x += step
    return x
