"""Curves in the plane, as close samples along their length."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.jit import Array, Indices, kernel

MAX_SAMPLES = 400_000
Headings = tuple[float | None, float | None]  # [rad] at a curve's start and end; None if free.


@dataclass(frozen=True)
class Curve:
    """A sampled curve. Each array has one row for each sample."""

    distance: Array  # [m] from the start
    points: Array  # (n, 2) [m]
    heading: Array  # [rad] of travel, counting turns
    curvature: Array  # [1/m], positive to the left
    source: Array  # The index, with a fraction, of the spline's knot that it lies at.
    closed: bool = False  # If so, its last sample repeats its first.

    @property
    def length(self) -> float:
        return float(self.distance[-1])

    @property
    def end(self) -> tuple[float, float, float]:
        """The last pose."""
        return *self.points[-1].tolist(), float(self.heading[-1])  # type: ignore[return-value]

    @property
    def normals(self) -> Array:
        """The unit vectors to the left, shape (n, 2)."""
        return np.column_stack((-np.sin(self.heading), np.cos(self.heading)))

    def interpolate(self, values: Array) -> Array:
        """Return, for each sample, a value that is given for each knot."""
        return np.interp(self.source, np.arange(len(values)), values)

    def nearest(self, point: Array) -> int:
        """Return the index of the sample that is nearest to a point."""
        return int(np.argmin(np.sum((self.points - point) ** 2, axis=1)))

    def locate(self, points: Array, near: Indices | int = 0) -> tuple[Array, Array]:
        """Return how far along [m] each point of a series lies, counting laps, and how far left.

        The search walks on from sample `near`, so the far side of a hairpin cannot capture it. For
        N vehicles, `points` has shape (T, N, 2), and `near` is an array that is updated.
        """
        starts = np.atleast_1d(near)
        series = np.array(points, order="C").reshape(-1, len(starts), 2)
        out = np.empty((2, *series.shape[:2]))
        _locate(self.distance, self.points, self.heading, self.closed, starts, series, out)
        along, left = out.reshape(2, *points.shape[:-1])
        return along, left


@kernel
def _locate(
    distance: Array,
    points: Array,
    heading: Array,
    closed: bool,
    near: Indices,
    xy: Array,
    out: Array,
) -> None:
    last = len(points) - 1
    for n in range(len(near)):
        for k in range(len(xy)):
            i, x, y = near[n], xy[k, n, 0], xy[k, n, 1]
            for way in (1, -1):
                while closed or 0 <= i + way <= last:
                    here, there = (i % last, (i + way) % last) if closed else (i, i + way)
                    gap = math.hypot(x - points[here, 0], y - points[here, 1])
                    if not math.hypot(x - points[there, 0], y - points[there, 1]) < gap:
                        break
                    i += way
            laps, at = (i // last, i % last) if closed else (0, i)
            dx, dy = x - points[at, 0], y - points[at, 1]
            c, s = math.cos(heading[at]), math.sin(heading[at])
            out[0, k, n] = laps * distance[last] + distance[at] + c * dx + s * dy
            out[1, k, n], near[n] = c * dy - s * dx, i


def spline(points: Array, closed: bool, spacing: float, headings: Headings = (None, None)) -> Curve:
    """Return the cubic spline through distinct points (n, 2); a closed one ends on its first."""
    from scipy.interpolate import CubicSpline

    chords = np.linalg.norm(np.diff(points, axis=0), axis=1)
    knots = np.concatenate(([0.0], np.cumsum(chords)))
    ends = [(2, (0.0, 0.0)) if h is None else (1, (math.cos(h), math.sin(h))) for h in headings]
    fit = CubicSpline(knots, points, bc_type="periodic" if closed else ends)
    at = np.linspace(0.0, knots[-1], _count(knots[-1], spacing))
    samples, (dx, dy), (ddx, ddy) = fit(at), fit(at, 1).T, fit(at, 2).T
    steps = np.linalg.norm(np.diff(samples, axis=0), axis=1)
    return Curve(
        np.concatenate(([0.0], np.cumsum(steps))),
        samples,
        np.unwrap(np.arctan2(dy, dx)),
        (dx * ddy - dy * ddx) / np.maximum(np.hypot(dx, dy), 1e-9) ** 3,
        np.interp(at, knots, np.arange(len(knots))),
        closed,
    )


def arcs(pose: Sequence[float], pieces: Sequence[tuple[float, float]], spacing: float) -> Curve:
    """Return the curve from a pose along pieces of (curvature [1/m], length [m])."""
    spacing = max(spacing, sum(length for _, length in pieces) / MAX_SAMPLES)
    rows = [np.array([[0.0, *pose, 0.0]])]
    for curvature, length in pieces:
        if length > 1e-9:
            distance, x, y, heading, _ = rows[-1][-1]
            rows[-1][-1, 4] = curvature
            s = np.linspace(0.0, length, _count(length, spacing))[1:]
            turn = curvature * s
            chord, bearing = s * np.sinc(turn / math.tau), heading + 0.5 * turn
            xs, ys = x + chord * np.cos(bearing), y + chord * np.sin(bearing)
            rows.append(np.column_stack((distance + s, xs, ys, heading + turn, 0 * s + curvature)))
    distance, x, y, heading, curvature = np.vstack(rows).T.copy()
    return Curve(distance, np.column_stack((x, y)), heading, curvature, 0 * distance)


def _count(length: float, spacing: float) -> int:
    return min(MAX_SAMPLES, max(9, math.ceil(length / spacing) + 1))
