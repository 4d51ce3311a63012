"""Motions of joints through time: each gives positions, velocities and accelerations."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array

# The coefficients of s⁰ … s⁵ from (p, v, a) at s = 0 and (p, v, a) at s = 1.
_QUINTIC = np.array(
    (
        (1, 0, 0, 0, 0, 0),
        (0, 1, 0, 0, 0, 0),
        (0, 0, 0.5, 0, 0, 0),
        (-10, -6, -1.5, 10, -4, 0.5),
        (15, 8, 1.5, -15, 7, -1),
        (-6, -3, -0.5, 6, -3, 0.5),
    )
)
_POWERS = np.maximum(np.arange(6) - np.arange(3)[:, None], 0)
_FACTORS = np.array(((1, 1, 1, 1, 1, 1), (0, 1, 2, 3, 4, 5), (0, 0, 2, 6, 12, 20)))
_ORDERS = np.arange(3)[:, None, None]


class Spline:
    """Passes through points, shape (n, joints), at rising times [s], and rests beyond them.

    With accelerations its pieces are quintic, and otherwise cubic. A velocity that is NaN is chosen
    so that no piece overshoots (Fritsch and Butland, 1984).
    """

    def __init__(
        self, times: Array, positions: Array, velocities: Array, accelerations: Array | None
    ) -> None:
        self.times, self.end = times, float(times[-1])
        self._spans = np.diff(times)
        spans, rises = self._spans[:, None], np.diff(positions, axis=0)
        before, after = (rises / spans)[:-1], (rises / spans)[1:]
        chosen = np.zeros_like(positions)
        np.divide(2 * before * after, before + after, out=chosen[1:-1], where=before * after > 0)
        velocities = np.where(np.isnan(velocities), chosen, velocities)
        v0, v1 = spans * velocities[:-1], spans * velocities[1:]
        a0, a1 = 6 * rises - 4 * v0 - 2 * v1, 2 * v0 + 4 * v1 - 6 * rises
        if accelerations is not None:
            a0, a1 = spans**2 * accelerations[:-1], spans**2 * accelerations[1:]
        self._coefficients = _QUINTIC @ np.stack((positions[:-1], v0, a0, positions[1:], v1, a1), 1)

    @classmethod
    def resting(cls, position: Array) -> Spline:
        rows = np.array((position, position))
        return cls(np.array((-1.0, 0.0)), rows, 0.0 * rows, None)

    def sample(self, times: Array) -> Array:
        """Return the positions, velocities and accelerations, shape (3, len(times), joints)."""
        piece = self.times[1:-1].searchsorted(times, side="right")
        spans = self._spans[piece]
        s = (times - self.times[piece]) / spans
        basis = _FACTORS * np.minimum(np.maximum(s, 0.0), 1.0)[:, None, None] ** _POWERS
        found = (basis @ self._coefficients[piece]).transpose(1, 0, 2) / spans[:, None] ** _ORDERS
        found[1:, (s < 0.0) | (s >= 1.0)] = 0.0
        return found


class Sweep:
    """Each joint swings about a centre at a pace of its own [rad/s], eased in from its start."""

    end = np.inf

    def __init__(self, start: Array, center: Array, amplitude: Array, pace: Array) -> None:
        self._start, self._offset, self._pace = start, center - start, pace
        self._amplitude, self._speed, self._stiffness = amplitude, amplitude * pace, pace**2
        zeros = np.zeros((2, 1))
        self.period = 2 * np.pi / pace.min()  # [s] of the slowest joint
        self._ease = Spline(
            np.array((0.0, 0.5 * self.period)), np.array([[0.0], [1.0]]), zeros, zeros
        )

    def sample(self, times: Array) -> Array:
        """As for a Spline."""
        (k, dk, ddk), phase = self._ease.sample(times), times[:, None] * self._pace
        swing, v = self._amplitude * np.sin(phase), self._speed * np.cos(phase)
        p, a = self._offset + swing, -self._stiffness * swing
        return np.array((self._start + k * p, dk * p + k * v, ddk * p + 2 * dk * v + k * a))


class Spliced:
    """Motions that take over from each other, each at its start time [s]."""

    def __init__(self, first: Spline | Sweep) -> None:
        self._pieces: list[tuple[float, Spline | Sweep]] = [(-np.inf, first)]

    def splice(self, now: float, start: float, motion: Spline) -> None:
        """Replace all from `start` on with a motion, and forget what has ended by `now`."""
        pieces = [piece for piece in self._pieces if piece[0] < start] + [(start, motion)]
        while len(pieces) > 1 and pieces[1][0] <= now:
            del pieces[0]
        self._pieces = [(-np.inf, pieces[0][1]), *pieces[1:]]

    def sample(self, times: Array) -> Array:
        """As for a Spline."""
        found = self._pieces[0][1].sample(times)
        for start, motion in self._pieces[1:]:
            found[:, times >= start] = motion.sample(times[times >= start])
        return found
