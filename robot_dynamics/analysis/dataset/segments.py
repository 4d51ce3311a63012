"""The segments of multiple shooting. Each has an initial state that is fitted to its samples.

The loss is Cauchy's, c² log(1 + r²/c²), of each residual r over its axis's scale. The segments are
independent, so a Schur complement eliminates their initial states from Gauss-Newton's equations.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.windows import Windows, measured_states
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Model

CAUCHY = 4.0  # c: it loses under 1% on Gaussian noise.
_DIFFERENCE_STEP = 1e-6
_ITERATIONS = 12
_DIVERGED = 1e9  # stands for the residual of a run that is not finite
_INITIAL_STD = 10.0  # of an initial state about its first guess, unless the state is larger
_STEP_LENGTHS = (1.0, 0.3, 0.05, 0.0)  # of a Gauss-Newton step
_OUTLIER_LOSS = 3.0  # times the median segment's loss


@dataclass
class Linearization:
    """Each segment's normal equations. A parameter step d moves `offsets` by own + coupled d."""

    information: Array  # (segments, k, k), for parameters divided by their sizes
    gradient: Array  # (segments, k)
    own: Array  # (segments, n)
    coupled: Array  # (segments, n, k)
    curvature: float  # The loss's mean curvature over that of the weighted squares.


class Segments:
    """`offsets` has each initial state's step from its first guess, and then sensor biases."""

    def __init__(self, windows: Windows, model: Model) -> None:
        self.windows, self._space = windows, model.space
        samples, n = windows.samples, model.space.tangent_size
        self._guess = measured_states(model, windows.dataset.quantities, windows.starts)
        self._known = _flat([s.known for s in samples])
        counts = [len(s.quantity.axes) for s in samples]
        # The residuals of a segment form one row. Each column belongs to one axis of one quantity.
        axes = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        self._axis = np.concatenate(
            [np.tile(own, s.ages.shape[1]) for own, s in zip(axes, samples, strict=True)]
        )
        self._quantity = np.repeat(np.arange(len(samples)), counts)[self._axis]
        self.noise = np.concatenate([s.quantity.noise for s in samples])
        self.scales = self.noise.copy()

        biases = np.repeat([s.quantity.bias_std for s in samples], counts)
        self._biased = 1.0 * (self._axis == np.flatnonzero(biases)[:, None])
        sizes = np.abs(model.space.minus(self._guess, model.space.origin())).mean(axis=0)
        self._prior = np.append(np.maximum(sizes, _INITIAL_STD), biases[biases > 0.0]) ** -2.0
        self._steps = _DIFFERENCE_STEP * np.maximum(sizes, 1.0).clip(max=100.0)
        self.offsets = np.zeros((len(self._guess), n + len(self._biased)))
        self.inliers = self._known.any(axis=1)

    def states(self, offsets: Array) -> Array:
        """Return each segment's initial state."""
        return self._space.plus(self._guess, offsets[:, : self._space.tangent_size])

    def residuals(self, model: Model, offsets: Array, max_step: float | None = None) -> Array:
        """Return measured ⊖ predicted over the scale, and zero where nothing was measured."""
        with np.errstate(all="ignore"):
            motion = self.windows.rollout(model, self.states(offsets), max_step)
            residuals = _flat([s.residuals(motion) for s in self.windows.samples])
            residuals -= offsets[:, self._space.tangent_size :] @ self._biased
            residuals /= self.scales[self._axis]
        residuals[~(np.abs(residuals) < _DIVERGED)] = _DIVERGED
        return np.where(self._known, residuals, 0.0)

    def costs(self, model: Model, offsets: Array) -> Array:
        """Return each segment's loss."""
        return _loss(self.residuals(model, offsets)).sum(axis=1) + offsets**2 @ self._prior  # type: ignore[no-any-return]

    def linearize(self, model: Model, others: Sequence[tuple[Model, float]] = ()) -> Linearization:
        """Linearize by finite differences. `others` has a model and a step for each parameter."""
        residuals, (count, n) = self.residuals(model, self.offsets), self.offsets.shape
        J = np.empty((count, n + len(others), residuals.shape[1]))  # of the predictions
        for i, h in enumerate(self._steps):
            J[:, i] = (residuals - self.residuals(model, self.offsets + h * np.eye(n)[i])) / h
        J[:, len(self._steps) : n] = self._biased / self.scales[self._axis]
        for i, (other, h) in enumerate(others):  # Equal steps cancel the integration's error.
            step = model.max_step if other.max_step > 0.9 * model.max_step else None
            J[:, n + i] = (residuals - self.residuals(other, self.offsets, step)) / h
        weights = self._known / (1.0 + (residuals / CAUCHY) ** 2)
        J *= np.sqrt(weights)[:, None]
        H, g = J @ J.transpose(0, 2, 1), J @ (np.sqrt(weights) * residuals)[..., None]

        A = H[:, :n, :n] * (1.0 + 1e-12 * np.eye(n)) + np.diag(self._prior)
        rhs = g[:, :n] - (self._prior * self.offsets)[..., None]
        solved = np.linalg.solve(A, np.concatenate((rhs, -H[:, :n, n:]), axis=2))
        own, coupled = solved[..., :1], solved[..., 1:]
        # As sums of squares, which keep the digits that H - Bᵀ A⁻¹ B would cancel.
        reduced = J[:, n:] + coupled.transpose(0, 2, 1) @ J[:, :n]
        information = reduced @ reduced.transpose(0, 2, 1)
        information += coupled.transpose(0, 2, 1) @ (self._prior[:, None] * coupled)
        gradient = (g[:, n:] - H[:, n:, :n] @ own)[..., 0]
        used = weights[self.inliers]
        curvature = float(np.sum(used * (2.0 * used - 1.0)) / max(used.sum(), 1e-300))
        return Linearization(information, gradient, own[..., 0], coupled, max(curvature, 0.3))

    def line_search(self, model: Model, linear: Linearization, step: Array) -> tuple[Array, Array]:
        """Return the best offsets along each segment's share of a step, and their costs."""
        best, lowest = self.offsets.copy(), np.full(len(self.offsets), np.inf)
        for length in _STEP_LENGTHS:
            offsets = self.offsets + linear.coupled @ step + length * linear.own
            costs = self.costs(model, offsets)
            better = costs < lowest - 1e-6
            best[better], lowest[better] = offsets[better], costs[better]
            if not better.any():
                break
        return best, lowest

    def fit_initial_states(self, model: Model) -> None:
        """Fit the initial states and the residuals' scales, with the parameters fixed."""
        for _ in range(_ITERATIONS):
            self.update_scales(model)
            before = self.costs(model, self.offsets)
            self.offsets, after = self.line_search(model, self.linearize(model), np.empty(0))
            if np.quantile(before - after, 0.95) < 0.1:
                break

    def update_scales(self, model: Model) -> None:
        """Set each axis's scale from its median absolute residual, and at least to its noise."""
        residuals = np.abs(self.residuals(model, self.offsets))
        usable = self._known & self.inliers[:, None] & (residuals < _DIVERGED)
        for axis, noise in enumerate(self.noise):
            if len(own := residuals[usable & (self._axis == axis)]):
                self.scales[axis] = max(noise, self.scales[axis] * np.median(own) / 0.6745)

    def reject_outliers(self, model: Model) -> None:
        """Keep as inliers the segments whose mean loss is not far above the median."""
        counts = self._known.sum(axis=1)
        losses = _loss(self.residuals(model, self.offsets).clip(-CAUCHY, CAUCHY)).sum(axis=1)
        losses /= np.maximum(counts, 1)
        self.inliers = (counts > 0) & (losses <= _OUTLIER_LOSS * max(np.median(losses), 0.8))

    def relative_rms(self, model: Model) -> Array:
        """Return each quantity's RMS residual over its noise, without outliers."""
        residuals = self.residuals(model, self.offsets)[self.inliers]
        inside = self._known[self.inliers] & (np.abs(residuals) < 1.5 * CAUCHY)
        squares = inside * (residuals * (self.scales / self.noise)[self._axis]) ** 2
        totals, counts = (np.bincount(self._quantity, a.sum(axis=0)) for a in (squares, inside))
        return np.sqrt(totals / np.maximum(counts, 1))  # type: ignore[no-any-return]


def _loss(residuals: Array) -> Array:
    return CAUCHY**2 * np.log1p((residuals / CAUCHY) ** 2)


def _flat(arrays: Sequence[Any]) -> Any:
    return np.concatenate([array.reshape(len(array), -1) for array in arrays], axis=1)
