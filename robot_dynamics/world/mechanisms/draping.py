"""The shape in which a cable starts: a catenary that rests on any terrain in its way."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import brentq

from robot_dynamics.core.jit import Array

Floor = Callable[[Array], Array]  # The least height [m] of the cable below each of some points.
_SHARES = np.linspace(0.0, 1.0, 2001)[:, None]  # of a span's length, at which it is sampled
_FITS = 8  # Rounds in which links are fitted to a curve.
_TAUT = 1e-9  # Of slack, as a share of the length.


def _length(curve: Array) -> float:
    return float(np.linalg.norm(np.diff(curve, axis=0), axis=1).sum())


def _nodes(curve: Array, links: int) -> Array:
    """Return the ends of links that are about equal, from one end of a curve to the other."""
    along = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1)))
    places = shares = np.linspace(0.0, 1.0, links + 1)
    for _ in range(_FITS):
        nodes = np.transpose([np.interp(places * along[-1], along, values) for values in curve.T])
        reached = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(nodes, axis=0), axis=1)))
        places = np.interp(shares * reached[-1], reached, places)
    return nodes


def _catenary(a: Array, b: Array, length: float) -> Array:
    """Return the curve of this length between two points that are not above each other."""
    across, rise = (b - a) * (1.0, 1.0, 0.0), b[2] - a[2]
    width = float(np.linalg.norm(across))
    ratio = math.sqrt(length**2 - rise**2) / width
    half = brentq(lambda z: math.sinh(z) / z - ratio, 1e-9, 50.0)
    radius = 0.5 * width / half  # Of its curvature at the lowest point.
    slopes = math.sinh(math.atanh(rise / length) - half) + _SHARES * length / radius
    x, z = radius * np.arcsinh(slopes), radius * np.hypot(1.0, slopes)
    return np.asarray(a + (x - x[0]) * across / width + (z - z[0]) * (0.0, 0.0, 1.0))


def span(a: Array, b: Array, length: float, floor: Floor, may_fold: bool) -> Array:
    """Return a curve from a to b. Slack that cannot hang bows out sideways.

    Unless it `may_fold`, a steep span does not dip below its lower end, where a load would be.
    """
    chord, width = a + _SHARES * (b - a), math.hypot(*(b - a)[:2])
    if length <= (1.0 + _TAUT) * np.linalg.norm(b - a):
        return chord
    hangs = width > (1e-3 * length if may_fold else max(abs(b[2] - a[2]), 1e-3 * length))
    curve = _catenary(a, b, length) if hangs else chord.copy()
    lowest = np.minimum(floor(chord), chord[:, 2].max())
    bows = not hangs or (curve[:, 2] < lowest).any()
    curve[:, 2] = np.maximum(curve[:, 2], lowest)
    if bows and _length(curve) < length:
        side = np.cross((0.0, 0.0, 1.0), b - a) / width if width > 1e-9 else np.array((1.0, 0, 0))
        bow = np.sin(math.pi * _SHARES) * side
        curve += bow * brentq(lambda size: _length(curve + size * bow) - length, 0.0, length)
    return curve


def between(
    points: Sequence[Array], links: int, length: float, floor: Floor, may_fold: bool
) -> Array:
    """Return a curve through these points, whose spans share the slack by their lengths.

    It is longer than the cable by the corners that straight links cut.
    """
    chords, arc = np.linalg.norm(np.diff(points, axis=0), axis=1) + 1e-12, length
    for _ in range(_FITS):
        pairs = zip(itertools.pairwise(points), arc * chords / chords.sum(), strict=True)
        curve = np.concatenate([span(a, b, own, floor, may_fold) for (a, b), own in pairs])
        arc = min(arc + length - _length(_nodes(curve, links)), 2.0 * length)
    return curve


def hanging(points: Sequence[Array], length: float, floor: Floor, heading: Array) -> Array:
    """Return a curve straight through these points, down from the last, and along the ground."""
    last, left = points[-1], length - _length(np.array(points))
    foot = last - (0.0, 0.0, np.clip(last[2] - floor(last[None])[0], 0.0, left))
    return np.array((*points, foot, foot + (left - (last[2] - foot[2])) * heading))


def directions(curve: Array, links: int, length: float, closed: bool) -> Array:
    """Return the unit vectors of equal links along a curve. If `closed`, they reach its end."""
    u = np.add(np.diff(_nodes(curve, links), axis=0), (1e-12, 0.0, 0.0))
    for _ in range(100):  # Newton's method, for the least turns.
        u /= np.linalg.norm(u, axis=1, keepdims=True)
        gap = (curve[-1] - curve[0]) * links / length - u.sum(axis=0)
        if not closed or np.abs(gap).max() < 1e-11:
            break
        pull = np.linalg.lstsq(links * np.eye(3) - u.T @ u, gap, rcond=1e-10)[0]
        turns = pull - u * (u @ pull)[:, None]
        u += turns * min(1.0, 0.2 / (np.abs(turns).max() + 1e-300))
    return np.asarray(u / np.linalg.norm(u, axis=1, keepdims=True))
