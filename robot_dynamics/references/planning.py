"""Making smooth paths: through waypoints, and from one path onto another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robot_dynamics.geometry.rotations import wrap
from robot_dynamics.jit import Array, Indices
from robot_dynamics.references.paths import YAW, Path, Polynomial, hermite, sample, value_of

# Closer points are samples of a curve. A spline through them all would amplify their rounding.
MIN_SPACING = 0.2  # [s]
MIN_DISTANCE = 0.05  # [m]
_METRES_PER_RADIAN = 0.5  # Makes a turn count as a distance.
_SHORTEST_JOIN = 1.0  # [s]


@dataclass(frozen=True)
class Limits:
    """Bounds on the moves that we plan. A path that the user has timed is flown as it is."""

    speed: float  # [m/s]
    acceleration: float  # [m/s²]

    def stretch(self, path: Polynomial) -> float:
        """Return the factor by which to slow a path so that it just keeps to the limits."""
        speed, acceleration = (_length(sample(path, order, 24)).max() for order in (1, 2))
        return float(max(speed / self.speed, np.sqrt(acceleration / self.acceleration)))


def fade(gap: Array, start: float, limits: Limits) -> Polynomial:
    """Return a path that has the value `gap` at time `start` [s], and comes to rest at zero."""
    knots = np.zeros((2, 4, 4))
    knots[0] = gap[:4]
    knots[0, 0, YAW] = wrap(gap[0, YAW])
    # It may be as fast as it already is, and a little more.
    room = Limits(
        limits.speed + float(_length(gap[1])), limits.acceleration + float(_length(gap[2]))
    )
    best, least = None, np.inf
    # Too long a fade lets the gap's own acceleration carry it far away, so stop once it gets worse.
    for span in _SHORTEST_JOIN * 1.1 ** np.arange(200):
        path = hermite(np.array([start, start + span]), knots)
        excess = room.stretch(path)
        if best is not None and excess >= least:
            break
        best, least = path, excess
        if excess <= 1.0:
            break
    assert best is not None
    return best


@dataclass(frozen=True)
class RunUp:
    """A loop that starts from rest: `lead` gathers speed along it, and then the loop takes over."""

    lead: Polynomial
    loop: Path

    @classmethod
    def onto(cls, loop: Path, limits: Limits) -> RunUp:
        """Let the loop's own time τ run ever faster, until it keeps pace with real time."""
        span = max(
            _SHORTEST_JOIN, 2.5 * float(_length(value_of(loop, 0.0)[1])) / limits.acceleration
        )
        tau = np.polynomial.Polynomial((0, 0, 0, 0, 2.5, -3, 1), (0, span), (0, 1)) * span
        times = np.linspace(0.0, span, 17)
        p, v, a, j = np.stack([value_of(loop, t)[:4] for t in tau(times).tolist()], axis=1)
        d1, d2, d3 = (tau.deriv(order)(times)[:, None] for order in (1, 2, 3))
        knots = (p, v * d1, a * d1**2 + v * d2, j * d1**3 + 3 * a * d1 * d2 + v * d3)
        return cls(hermite(times, np.stack(knots, axis=1)), loop)

    @property
    def duration(self) -> float:
        return self.loop.duration + 0.5 * self.lead.duration

    def add_to(self, value: Array, t: float) -> None:
        span = self.lead.duration
        if t < span:
            self.lead.add_to(value, t)
        else:
            self.loop.add_to(value, t - 0.5 * span)


def untimed_path(points: Array, limits: Limits) -> Polynomial:
    """Return the minimum-snap path through points, shape (n, 4), as fast as the limits allow."""
    along = np.concatenate(([0.0], np.cumsum(_length(np.diff(points, axis=0)))))
    points = points[_thinned(along, MIN_DISTANCE)]
    # Times that grow with the root of the distance keep short legs from bulging.
    spans = np.sqrt(np.maximum(_length(np.diff(points, axis=0)), 1e-4))
    spans[[0, -1]] *= 1.6  # These start or end at rest.
    times = np.concatenate(([0.0], np.cumsum(spans)))
    knots = _minimum_snap(times, points)
    slower = max(limits.stretch(hermite(times, knots)), 1.0)
    return hermite(slower * times, knots / slower ** np.arange(4)[:, None])


def timed_path(
    times: Array, points: Array, limits: Limits, *derivatives: Array, lead_in: bool = False
) -> Polynomial:
    """Return the minimum-snap path through points, shape (n, 4), at rising times [s].

    It starts and ends at rest, unless velocities (and accelerations) are given or the points are
    dense samples of a curve. It then brakes after the last point and, with `lead_in`, gathers speed
    before the first, which delays it all.
    """
    dense = len(times) > 8 and float(np.median(np.diff(times))) < 0.99 * MIN_SPACING
    kept = _thinned(times, MIN_SPACING) if dense else np.arange(len(times))
    times = times[kept]
    knots = _minimum_snap(times, points[kept], free_ends=dense and len(kept) > 5)
    for order, given in enumerate(derivatives, start=1):
        knots[:, order] = given[kept]

    if knots[-1, 1:].any():
        span, rest = _rest_beside(knots[-1], limits, 1.0)
        times, knots = np.append(times, times[-1] + span), np.concatenate((knots, [rest]))
    if lead_in and knots[0, 1:].any():
        span, rest = _rest_beside(knots[0], limits, -1.0)
        times, knots = np.append(times[0], times + span), np.concatenate(([rest], knots))
    return hermite(times, knots)


def _minimum_snap(times: Array, points: Array, free_ends: bool = False) -> Array:
    """Return the knots, shape (n, 4, 4), of the spline of degree 7 that minimises ∫ snap²."""
    from scipy.interpolate import make_interp_spline

    at_rest = [(order, np.zeros(4)) for order in (1, 2, 3)]
    if free_ends:
        spline = make_interp_spline(times, points, k=5)
    else:
        spline = make_interp_spline(times, points, k=7, bc_type=(at_rest, at_rest))
    knots = np.stack([points, *(spline(times, order) for order in (1, 2, 3))], axis=1)
    knots[[0, -1], 3 if free_ends else 1 :] = 0.0
    return knots


def _rest_beside(knot: Array, limits: Limits, direction: float) -> tuple[float, Array]:
    """Return the time [s] that it takes to brake from a knot, and the knot where that ends."""
    span = max(_SHORTEST_JOIN, 2.0 * float(_length(knot[1])) / limits.acceleration)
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


def _length(values: Array) -> Array:
    length: Array = np.linalg.norm(values * (1.0, 1.0, 1.0, _METRES_PER_RADIAN), axis=-1)
    return length
