"""Smooth transitions onto a path: from an offset, and from rest onto a loop."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.planning.spatial.paths import (
    YAW,
    Path,
    Polynomial,
    hermite,
    hermite_pieces,
    sample_pieces,
    value_of,
    values_of,
)

_METRES_PER_RADIAN = 0.5  # Makes a turn count as a distance.
SHORTEST_MOVE = 1.0  # [s]
_FADE_SPANS = SHORTEST_MOVE * 1.1 ** np.arange(200).reshape(10, 20)  # [s], tried a row at a time
# A run-up's own time over a span of one, and its three derivatives, in rising powers of real time.
_PACE = np.array(
    (
        (0, 0, 0, 0, 2.5, -3, 1),
        (0, 0, 0, 10, -15, 6, 0),
        (0, 0, 30, -60, 30, 0, 0),
        (0, 60, -180, 120, 0, 0, 0),
    )
)


@dataclass(frozen=True)
class Limits:
    """The speed and acceleration of planned moves. A path that the user has timed ignores them."""

    speed: float  # [m/s]
    acceleration: float  # [m/s²]

    def slowdown(self, path: Polynomial) -> float:
        """Return the factor by which to slow a path so that it just keeps to the limits."""
        return float(self.slowdowns(np.diff(path.breaks), path.coefficients).max())

    def slowdowns(self, spans: Array, coefficients: Array) -> Array:
        """Return that factor for each of several pieces, which last `spans` [s]."""
        speed, acceleration = (
            length(sample_pieces(spans, coefficients, order, 24)).max(axis=1) for order in (1, 2)
        )
        factors: Array = np.maximum(speed / self.speed, np.sqrt(acceleration / self.acceleration))
        return factors


def fade(gap: Array, start: float, limits: Limits, headroom: float) -> Polynomial:
    """Return a path that has the value `gap` at time `start` [s], and comes to rest at zero.

    It exceeds the limits if keeping to them would take it more than `headroom` [m] below zero.
    """
    lowest = min(-0.8 * headroom, gap[0, 2], 0.0) - 0.01
    knots = np.zeros((2, 4, 4))
    knots[0] = gap[:4]
    knots[0, 0, YAW] = wrap(gap[0, YAW])
    # It may be as fast as it already is, and a little more.
    room = Limits(limits.speed + float(length(gap[1])), limits.acceleration + float(length(gap[2])))
    best, least = None, np.inf
    # Too long a fade lets the gap's own acceleration carry it far away, so stop once it gets worse.
    for span, excess, height in _fades(knots, room):
        if best is not None and (excess >= least or height < lowest):
            break
        best, least = span, excess
        if excess <= 1.0:
            break
    assert best is not None
    return hermite(np.array([start, start + best]), knots)


def _fades(knots: Array, limits: Limits) -> Iterator[tuple[float, float, float]]:
    """Yield ever longer spans [s] between two knots, each with its slowdown and least z [m]."""
    for spans in _FADE_SPANS:
        pieces = hermite_pieces(spans, knots[0], knots[1])
        heights = sample_pieces(spans, pieces, 0, 24)[:, :, 2].min(axis=1)
        yield from np.column_stack((spans, limits.slowdowns(spans, pieces), heights)).tolist()


class RunUp(Path):
    """A loop that starts from rest: `lead` gathers speed along it, and then the loop takes over."""

    lead: Polynomial
    loop: Path

    def __init__(self, lead: Polynomial, loop: Path) -> None:
        self.lead, self.loop, self.duration = lead, loop, loop.duration + 0.5 * lead.duration

    @classmethod
    def onto(cls, loop: Path, limits: Limits) -> RunUp:
        """Let the loop's own time τ run ever faster, until it keeps pace with real time."""
        span = max(SHORTEST_MOVE, 2.5 * float(length(value_of(loop, 0.0)[1])) / limits.acceleration)
        times = np.linspace(0.0, span, 17)
        pace = _PACE @ np.vander(times / span, _PACE.shape[1], increasing=True).T
        tau, d1, d2, d3 = (pace * span ** (1.0 - np.arange(4))[:, None])[:, :, None]
        p, v, a, j = values_of(loop, tau.ravel())[:, :4].transpose(1, 0, 2)
        knots = (p, v * d1, a * d1**2 + v * d2, j * d1**3 + 3 * a * d1 * d2 + v * d3)
        return cls(hermite(times, np.stack(knots, axis=1)), loop)

    @method
    def add_to(self, value: Matrix, t: float) -> None:
        span = self.lead.duration
        if t < span:
            self.lead.add_to(value, t)
        else:
            self.loop.add_to(value, t - 0.5 * span)


def length(values: Array) -> Array:
    """Return the size of each (x, y, z, yaw) in an array."""
    return np.linalg.norm(values * (1.0, 1.0, 1.0, _METRES_PER_RADIAN), axis=-1)
