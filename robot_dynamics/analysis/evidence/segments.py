"""The segments of multiple shooting: each has a start of its own, which is fitted to its samples.

The loss is Cauchy's, c² log(1 + r²/c²) of each gap r over its sensor's scatter. No segment is tied
to the next, so the starts drop out of Gauss-Newton's equations one by one (a Schur complement).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.analysis.evidence.windows import Windows, measured_states
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Model

CAUCHY = 4.0  # c: it loses under 1% on Gaussian noise.
_NUDGE = 1e-6
_ITERATIONS = 12
_DIVERGED = 1e9  # stands for the gap of a run that is not finite
_UNKNOWN = 10.0  # A start is taken to be within this of its first guess, or within its own size.
_REACHES = (1.0, 0.3, 0.05, 0.0)  # of a Gauss-Newton step
_UNEXPLAINED = 3.0  # times the usual segment's loss


@dataclass
class Linearization:
    """For each segment, in the parameters' sizes. A step d moves its start by own + coupled d."""

    information: Array  # (segments, k, k)
    gradient: Array  # (segments, k)
    own: Array  # (segments, n)
    coupled: Array  # (segments, n, k)
    flattening: float  # The loss's mean curvature over that of the weighted squares.


class Segments:
    """`offsets` move each start from its first guess, and then give the IMU's biases there."""

    def __init__(self, windows: Windows, model: Model) -> None:
        self.windows, self._space = windows, model.space
        samples, n = windows.samples, model.space.tangent_size
        self._guess = measured_states(model, windows.evidence.quantities, windows.starts)
        self._known = _flat([s.known for s in samples])
        counts = [len(s.quantity.axes) for s in samples]
        # The gaps of a segment form one row. Each column belongs to one axis of one quantity.
        axes = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        self._axis = np.concatenate(
            [np.tile(own, s.ages.shape[1]) for own, s in zip(axes, samples, strict=True)]
        )
        self._quantity = np.repeat(np.arange(len(samples)), counts)[self._axis]
        self.noise = np.concatenate([s.quantity.noise for s in samples])
        self.scatter = self.noise.copy()

        biases = np.repeat([s.quantity.bias for s in samples], counts)
        self._biased = 1.0 * (self._axis == np.flatnonzero(biases)[:, None])
        sizes = np.abs(model.space.minus(self._guess, model.space.origin())).mean(axis=0)
        self._prior = np.concatenate((np.maximum(sizes, _UNKNOWN), biases[biases > 0.0])) ** -2.0
        self._nudges = _NUDGE * np.maximum(sizes, 1.0).clip(max=100.0)
        self.offsets = np.zeros((len(self._guess), n + len(self._biased)))
        self.kept = self._known.any(axis=1)

    def states(self, offsets: Array) -> Array:
        """Return each segment's start."""
        return self._space.plus(self._guess, offsets[:, : self._space.tangent_size])

    def gaps(self, model: Model, offsets: Array, max_step: float | None = None) -> Array:
        """Return measured ⊖ predicted over the scatter, and zero where nothing was measured."""
        with np.errstate(all="ignore"):
            motion = self.windows.roll(model, self.states(offsets), max_step)
            gaps = _flat([s.gaps(motion) for s in self.windows.samples])
            gaps -= offsets[:, self._space.tangent_size :] @ self._biased
            gaps /= self.scatter[self._axis]
        gaps[~(np.abs(gaps) < _DIVERGED)] = _DIVERGED
        return np.where(self._known, gaps, 0.0)

    def costs(self, model: Model, offsets: Array) -> Array:
        """Return each segment's loss."""
        return _loss(self.gaps(model, offsets)).sum(axis=1) + offsets**2 @ self._prior  # type: ignore[no-any-return]

    def linearize(self, model: Model, nudged: Sequence[tuple[Model, float]] = ()) -> Linearization:
        """`nudged` has a model for each parameter, and how far that one is moved in it."""
        gaps, (count, n) = self.gaps(model, self.offsets), self.offsets.shape
        J = np.empty((count, n + len(nudged), gaps.shape[1]))  # of the predictions
        for i, nudge in enumerate(self._nudges):
            J[:, i] = (gaps - self.gaps(model, self.offsets + nudge * np.eye(n)[i])) / nudge
        J[:, len(self._nudges) : n] = self._biased / self.scatter[self._axis]
        for i, (other, nudge) in enumerate(nudged):  # Equal steps cancel the integration's error.
            step = model.max_step if other.max_step > 0.9 * model.max_step else None
            J[:, n + i] = (gaps - self.gaps(other, self.offsets, step)) / nudge
        weights = self._known / (1.0 + (gaps / CAUCHY) ** 2)
        J *= np.sqrt(weights)[:, None]
        H, g = J @ J.transpose(0, 2, 1), J @ (np.sqrt(weights) * gaps)[..., None]

        A = H[:, :n, :n] * (1.0 + 1e-12 * np.eye(n)) + np.diag(self._prior)
        pull = g[:, :n] - (self._prior * self.offsets)[..., None]
        solved = np.linalg.solve(A, np.concatenate((pull, -H[:, :n, n:]), axis=2))
        own, coupled = solved[..., :1], solved[..., 1:]
        # As sums of squares, which keep the digits that H - Bᵀ A⁻¹ B would cancel.
        reduced = J[:, n:] + coupled.transpose(0, 2, 1) @ J[:, :n]
        information = reduced @ reduced.transpose(0, 2, 1)
        information += coupled.transpose(0, 2, 1) @ (self._prior[:, None] * coupled)
        gradient = (g[:, n:] - H[:, n:, :n] @ own)[..., 0]
        used = weights[self.kept]
        flattening = float(np.sum(used * (2.0 * used - 1.0)) / max(used.sum(), 1e-300))
        return Linearization(information, gradient, own[..., 0], coupled, max(flattening, 0.3))

    def follow(self, model: Model, about: Linearization, step: Array) -> tuple[Array, Array]:
        """Return the best offsets along each segment's share of a step, and their costs."""
        best, lowest = self.offsets.copy(), np.full(len(self.offsets), np.inf)
        for reach in _REACHES:
            offsets = self.offsets + about.coupled @ step + reach * about.own
            costs = self.costs(model, offsets)
            better = costs < lowest - 1e-6
            best[better], lowest[better] = offsets[better], costs[better]
            if not better.any():
                break
        return best, lowest

    def settle(self, model: Model) -> None:
        """Fit the starts alone, and weigh the sensors by what is left."""
        for _ in range(_ITERATIONS):
            self.weigh(model)
            before = self.costs(model, self.offsets)
            self.offsets, after = self.follow(model, self.linearize(model), np.empty(0))
            if np.quantile(before - after, 0.95) < 0.1:
                break

    def weigh(self, model: Model) -> None:
        """Set each axis's scatter to its usual gap, or to its noise if that is more."""
        gaps = np.abs(self.gaps(model, self.offsets))
        usable = self._known & self.kept[:, None] & (gaps < _DIVERGED)
        for axis, noise in enumerate(self.noise):
            if len(own := gaps[usable & (self._axis == axis)]):
                self.scatter[axis] = max(noise, self.scatter[axis] * np.median(own) / 0.6745)

    def sift(self, model: Model) -> None:
        """Keep only the segments that the model explains about as well as it does most."""
        counts = self._known.sum(axis=1)
        losses = _loss(self.gaps(model, self.offsets).clip(-CAUCHY, CAUCHY)).sum(axis=1)
        losses /= np.maximum(counts, 1)
        self.kept = (counts > 0) & (losses <= _UNEXPLAINED * max(np.median(losses), 0.8))

    def misfits(self, model: Model) -> Array:
        """Return each quantity's RMS gap over its noise in the kept segments, without outliers."""
        gaps = self.gaps(model, self.offsets)[self.kept]
        inside = self._known[self.kept] & (np.abs(gaps) < 1.5 * CAUCHY)
        squares = inside * (gaps * (self.scatter / self.noise)[self._axis]) ** 2
        totals, counts = (np.bincount(self._quantity, a.sum(axis=0)) for a in (squares, inside))
        return np.sqrt(totals / np.maximum(counts, 1))  # type: ignore[no-any-return]


def _loss(gaps: Array) -> Array:
    return CAUCHY**2 * np.log1p((gaps / CAUCHY) ** 2)


def _flat(arrays: Sequence[Any]) -> Any:
    return np.concatenate([array.reshape(len(array), -1) for array in arrays], axis=1)
