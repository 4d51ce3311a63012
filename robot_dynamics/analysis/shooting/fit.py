"""Multiple shooting: the search, the choice of the segments' length, and the standard errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from robot_dynamics.analysis.dataset.dataset import Dataset
from robot_dynamics.analysis.dataset.segments import Linearization, Segments
from robot_dynamics.analysis.dataset.windows import Windows
from robot_dynamics.analysis.shooting.unknowns import DELAY, Unknowns
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Model
from robot_dynamics.recording.readers.series import Progress
from robot_dynamics.sensors.odometry import moving_rows

MIN_SEGMENTS = 4
# The numbers of segments that give a good standard error, and a rough one.
_ENOUGH_SEGMENTS, _FEW_SEGMENTS = 14, 6
# The most entries of a Jacobian, and segments: while their length is chosen, and in the end.
_TRIAL, _FINAL = (2e6, 300), (2.5e7, 2000)
# The prior's std over each parameter's size, in those two phases.
_TRIAL_PRIOR, _FINAL_PRIOR = 0.5, 10.0
_MAX_STEP = 0.6  # of a parameter's value
_ITERATIONS = 40
_MAX_GROWTH = 1.15  # of the residuals over the shortest segments', before a length is too long
# Relative standard errors that justify fewer segments, and even growing residuals.
_LARGE_ERROR, _VERY_LARGE_ERROR = 0.02, 0.1
_COLLINEARITY = 1e-3  # A parameter is unidentifiable if others give all but this of its effect.


@dataclass
class Fit:
    """The state of a fit on segments of one length."""

    unknowns: Unknowns
    values: Array
    model: Model
    batches: list[Segments]  # One for each recording.
    free: Any  # Which parameters move.
    errors: Array = field(default_factory=lambda: np.empty(0))  # Standard errors.
    information: Array = field(default_factory=lambda: np.empty(0))  # in the parameters' sizes
    converged: bool = False
    # For each parameter that is held at its start, those that it is collinear with.
    held: dict[int, list[int]] = field(default_factory=dict)

    @property
    def length(self) -> float:
        """The length [s] of each segment."""
        return self.batches[0].windows.length

    @property
    def inliers(self) -> Any:
        """Which segments of all batches are inliers."""
        return np.concatenate([batch.inliers for batch in self.batches])

    @property
    def relative_errors(self) -> Array:
        """The standard errors over the parameters' sizes."""
        return self.errors / self.unknowns.sizes(self.values)

    def search(self, prior: float, tolerance: float) -> None:
        """Take Gauss-Newton steps until they are under `tolerance` standard errors."""
        self.converged = False
        for _ in range(_ITERATIONS):
            for batch in self.batches:
                batch.update_scales(self.model)
            perturbed = [self.unknowns.perturbed(self.values, i) for i in range(len(self.values))]
            linear = [batch.linearize(self.model, perturbed) for batch in self.batches]
            step, gain = self._step(linear, prior)
            self.converged = gain < tolerance**2 or not self._move(linear, step, prior)
            if self.converged:
                break

    def _prior_stds(self, prior: float) -> Array:
        """Return each parameter's prior std. A start of zero says nothing of its size."""
        start = self.unknowns.start
        return prior * np.where(start == 0.0, self.unknowns.sizes(self.values), np.abs(start))

    def _step(self, linear: Sequence[Linearization], prior: float) -> tuple[Array, float]:
        """Return a step within the bounds, and the loss that it should save. Sets the errors."""
        Hs = np.concatenate([one.information for one in linear])[self.inliers]
        gs = np.concatenate([one.gradient for one in linear])[self.inliers]
        sizes, self.information = self.unknowns.sizes(self.values), Hs.sum(axis=0)
        stds = self._prior_stds(prior)
        H = self.information + np.diag((sizes / stds) ** 2)
        g = gs.sum(axis=0) + (self.unknowns.start - self.values) * sizes / stds**2

        free, self.errors = self.free, np.full(len(sizes), np.nan)
        variances = _variances(H[free][:, free], Hs[:, free][:, :, free], gs[:, free])
        curvature = np.mean([one.curvature for one in linear])
        self.errors[free] = sizes[free] * np.sqrt(variances) / curvature

        moving, step = self.free.copy(), np.zeros(len(sizes))
        while moving.any():
            step[moving] = _inverse(H[np.ix_(moving, moving)]) @ g[moving]
            probe = self.values + 1e-6 * np.sign(step) * sizes
            blocked = np.abs(self.unknowns.toward(self.values, probe) - probe) > 1e-7 * sizes
            blocked &= (self.values != 0.0) | (step < 0.0)  # A lag may leave zero only in a jump.
            if not blocked.any():
                break
            moving[blocked], step[:] = False, 0.0
        room = _MAX_STEP * np.where(step * self.values < 0.0, np.abs(self.values) / sizes, 1.0)
        return step / max(1.0, np.max(np.abs(step) / np.maximum(room, 0.05))), float(g @ step)

    def _move(self, linear: Sequence[Linearization], step: Array, prior: float) -> bool:
        """Go as far along a step as lowers the loss, and tell whether any of it did."""
        unknowns, sizes = self.unknowns, self.unknowns.sizes(self.values)

        def total(values: Array, costs: Sequence[Array]) -> float:
            z = (values - unknowns.start) / self._prior_stds(prior)
            return float(np.concatenate(costs)[self.inliers].sum() + z @ z)

        before = total(self.values, [b.costs(self.model, b.offsets) for b in self.batches])
        for length in (1.0, 0.3, 0.1, 0.01):
            values = unknowns.toward(self.values, self.values + length * step * sizes)
            if model := unknowns.model(values):
                taken = (values - self.values) / sizes
                pairs = zip(self.batches, linear, strict=True)
                moved = [batch.line_search(model, one, taken) for batch, one in pairs]
                if total(values, [costs for _, costs in moved]) < before - 1e-4:
                    self.values, self.model = values, model
                    for batch, (offsets, _) in zip(self.batches, moved, strict=True):
                        batch.offsets = offsets
                    return True
        return False

    def reject_outliers(self) -> bool:
        """Reject the segments that the model does not explain; tell whether any changed."""
        before = self.inliers
        for batch in self.batches:
            batch.reject_outliers(self.model)
        return not np.array_equal(before, self.inliers)

    def hold_unidentifiable(self) -> bool:
        """Reset as few parameters as leave the rest identifiable, the last named first."""
        H, count = self.information, len(self.held)
        for i in reversed(range(len(H))):
            others = np.flatnonzero(self.free & (np.arange(len(H)) != i) & (H.diagonal() > 1.0))
            factors = _inverse(H[np.ix_(others, others)]) @ H[others, i]
            unique = H[i, i] - H[i, others] @ factors
            if self.free[i] and unique < max(1.0, _COLLINEARITY**2 * H[i, i]):
                shares = np.abs(factors) * np.sqrt(H.diagonal()[others])
                tied = others[shares > 0.02 * math.sqrt(H[i, i])] if H[i, i] > 1.0 else others[:0]
                self.free[i], self.held[i] = False, tied.tolist()
        if len(self.held) == count:
            return False
        self.values = self.unknowns.toward(
            self.values, np.where(self.free, self.values, self.unknowns.start)
        )
        self.model = self.unknowns.model(self.values) or self.model
        return True


def fit(unknowns: Unknowns, recordings: Sequence[Dataset], progress: Progress) -> Fit:
    """Fit on short segments, which tolerate a poor start, and double them while the fit holds.

    An unstable system, process noise or a wrong model all give residuals that grow with the length.
    """
    length = max(dataset.shortest for dataset in recordings)
    affordable = 2.0 * _TRIAL[0] / max(_entries(unknowns, e) for e in recordings) / _ENOUGH_SEGMENTS
    longest = min(sum(dataset.duration for dataset in recordings) / _FEW_SEGMENTS, affordable)
    levels = max(math.log2(longest / length), 0.0)
    best = Fit(unknowns, unknowns.start, unknowns.nominal, [], np.ones(len(unknowns.start), bool))
    first: Any = None
    for level in range(int(levels) + 1):
        progress("fitting", 0.6 * level / (levels + 1))
        counts = [len(_starts(dataset, length * 2**level, 1000)) for dataset in recordings]
        needed = (
            _FEW_SEGMENTS
            if level and best.relative_errors.max() > _LARGE_ERROR
            else _ENOUGH_SEGMENTS
        )
        if level and (sum(counts) < needed or np.count_nonzero(counts) < len(best.batches)):
            break
        trial = _on_segments(best, recordings, length * 2**level, _TRIAL)
        trial.search(_TRIAL_PRIOR, 0.5)
        if trial.reject_outliers():
            trial.search(_TRIAL_PRIOR, 0.5)
        rms = np.concatenate([batch.relative_rms(trial.model) for batch in trial.batches])
        first = np.maximum(rms, 1.0) if first is None else first
        if level and not _is_better(best, trial, float(np.max(rms / first))):
            break
        best = trial

    progress("fitting", 0.6)
    final = _on_segments(best, recordings, best.length, _FINAL)
    final.reject_outliers()
    for attempt in range(4):
        progress("fitting", 0.7 + 0.1 * attempt)
        final.search(_FINAL_PRIOR, 0.05)
        if attempt == 3 or not (final.hold_unidentifiable() or final.reject_outliers()):
            break
    if DELAY in unknowns.names:
        final.errors[unknowns.names.index(DELAY)] += _delay_resolution(final.model, recordings)
    progress("fitting", 1.0)
    return final


def _delay_resolution(model: Model, recordings: Sequence[Dataset]) -> float:
    """Return the delay's quantisation error [s] if a measured twist is simply the input."""
    direct = model.body and not model.free_body and moving_rows(model)[1].any()
    periods = [q.period for e in recordings for q in e.quantities if q.link is not None]
    return min(periods) / math.sqrt(3.0) if direct and periods else 0.0


def _is_better(short: Fit, long: Fit, growth: float) -> bool:
    if long.inliers.mean() < short.inliers.mean() - 0.2:
        return False
    tighter = long.errors < 0.7 * short.errors
    if growth >= _MAX_GROWTH:
        return bool(growth < 3.0 and tighter[short.relative_errors > _VERY_LARGE_ERROR].any())
    return bool(tighter.any()) or len(long.inliers) >= _ENOUGH_SEGMENTS


def _on_segments(
    start: Fit, recordings: Sequence[Dataset], length: float, limits: tuple[float, int]
) -> Fit:
    model, batches = start.model, []
    total = sum(dataset.duration for dataset in recordings)
    for dataset in recordings:
        most = limits[0] / (_entries(start.unknowns, dataset) * length)
        most = min(max(most, _ENOUGH_SEGMENTS), limits[1])
        starts = _starts(dataset, length, math.ceil(most * dataset.duration / total))
        if len(starts):
            batches.append(Segments(Windows(dataset, starts, length), model))
            batches[-1].fit_initial_states(model)
    return Fit(start.unknowns, start.values, model, batches, start.free.copy())


def _entries(unknowns: Unknowns, dataset: Dataset) -> float:
    """Return the Jacobian's entries for each second of data, with room for an IMU's biases."""
    columns = unknowns.nominal.space.tangent_size + len(unknowns.start) + 6
    return columns * sum(len(q.axes) / q.period for q in dataset.quantities)


def _starts(dataset: Dataset, length: float, most: int) -> Array:
    """Return the segments' start times. The last segment of a span may be shorter."""
    return dataset.starts(max(dataset.shortest, length / 3.0), length, most)


def _variances(H: Array, Hs: Array, gs: Array) -> Array:
    """Return variances that also count process noise, from how far the segments disagree.

    One estimate is the sandwich with each segment as a cluster, whose gradient is scaled up for how
    far it drew the fit toward itself. That is often too low if few segments hold the information.
    The other is white noise's, times the mean factor by which a segment's gradient exceeds that.
    """
    scales = H.diagonal() ** -0.5
    eigenvalues, axes = np.linalg.eigh(H * np.outer(scales, scales))
    W = scales[:, None] * axes / np.sqrt(np.maximum(eigenvalues, 1e-14))  # W Wᵀ = H⁻¹
    shares = W.T @ Hs @ W
    leverages, axes = np.linalg.eigh(shares)
    scores = np.einsum("sik,si->sk", axes, (gs - Hs @ (W @ W.T @ gs.sum(axis=0))) @ W)
    shifts = (
        np.einsum("sik,sk->si", axes, scores / np.sqrt(np.maximum(1.0 - leverages, 1e-3))) @ W.T
    )
    white, expected = (W**2).sum(axis=1), np.einsum("ij,sjk,ik->si", W, shares, W)
    informative = expected > 1e-9 * white
    excess = np.sum(informative * shifts**2 / np.maximum(expected, 1e-9 * white), axis=0)
    excess = np.maximum(excess / np.maximum(informative.sum(axis=0), 1), 1.0)
    # Both come from few numbers, so they are widened until ±1.96 errors is Student's interval.
    widening = stdtrit(np.maximum(informative.sum(axis=0) - len(H), 3), 0.975) / 1.96
    return widening**2 * np.maximum((shifts**2).sum(axis=0), excess * white)  # type: ignore[no-any-return]


def _inverse(H: Array) -> Array:
    """Invert symmetric matrices whose scales differ widely, and which may be all but singular."""
    scales = np.maximum(np.diagonal(H, axis1=-2, axis2=-1), 1e-300) ** -0.5
    outer = scales[..., :, None] * scales[..., None, :]
    return np.linalg.inv(H * outer + 1e-12 * np.eye(H.shape[-1])) * outer  # type: ignore[no-any-return]
