"""Multiple shooting: the search, the choice of the segments' length, and the standard errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from robot_dynamics.analysis.evidence.gathering import Evidence
from robot_dynamics.analysis.evidence.segments import Linearization, Segments
from robot_dynamics.analysis.evidence.windows import Windows
from robot_dynamics.analysis.shooting.unknowns import DELAY, Unknowns
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Model
from robot_dynamics.recording.readers.series import Progress
from robot_dynamics.sensors.odometry import moving_rows

FEWEST_SEGMENTS = 4
# For their disagreement to give a good standard error, and a rough one.
_ENOUGH_SEGMENTS, _FEW_SEGMENTS = 14, 6
# The most entries of a Jacobian, and segments: while their length is chosen, and in the end.
_TRIAL, _FINAL = (2e6, 300), (2.5e7, 2000)
# How far the parameters are expected to be from the start, in their sizes, in those two phases.
_NEAR, _ANYWHERE = 0.5, 10.0
_LONGEST_STEP = 0.6  # of a parameter's value
_ITERATIONS = 40
_DRIFT = 1.15  # Gaps may grow so much over the shortest segments' before a length is too long.
# Errors, as shares of a parameter's size, that are worth fewer segments, and even growing gaps.
_UNSURE, _VAGUE = 0.02, 0.1
_TIED = 1e-3  # Effects that others mimic to this share cannot be told apart.


@dataclass
class Fit:
    unknowns: Unknowns
    values: Array
    model: Model
    batches: list[Segments]  # One for each recording.
    free: Any  # Which parameters move.
    errors: Array = field(default_factory=lambda: np.empty(0))  # Standard errors.
    information: Array = field(default_factory=lambda: np.empty(0))  # in the parameters' sizes
    converged: bool = False
    # For each parameter that is held at its start, those whose effect it cannot be told from.
    held: dict[int, list[int]] = field(default_factory=dict)

    @property
    def length(self) -> float:
        """Of each segment [s]."""
        return self.batches[0].windows.length

    @property
    def shares(self) -> Array:
        """The standard errors over the parameters' sizes."""
        return self.errors / self.unknowns.sizes(self.values)

    def search(self, spread: float, tolerance: float) -> None:
        """Take Gauss-Newton steps until they are under `tolerance` standard errors."""
        self.converged = False
        for _ in range(_ITERATIONS):
            for batch in self.batches:
                batch.weigh(self.model)
            nudged = [self.unknowns.nudged(self.values, i) for i in range(len(self.values))]
            abouts = [batch.linearize(self.model, nudged) for batch in self.batches]
            step, gain = self._step(abouts, spread)
            self.converged = gain < tolerance**2 or not self._move(abouts, step, spread)
            if self.converged:
                break

    def _widths(self, spread: float) -> Array:
        """Return how far each may be from its start. A start of zero says nothing of its size."""
        start = self.unknowns.start
        return spread * np.where(start == 0.0, self.unknowns.sizes(self.values), np.abs(start))

    def _step(self, abouts: Sequence[Linearization], spread: float) -> tuple[Array, float]:
        """Return a step within the bounds, and the loss that it should save. Sets the errors."""
        kept = np.concatenate([batch.kept for batch in self.batches])
        Hs = np.concatenate([about.information for about in abouts])[kept]
        gs = np.concatenate([about.gradient for about in abouts])[kept]
        sizes, self.information = self.unknowns.sizes(self.values), Hs.sum(axis=0)
        widths = self._widths(spread)
        H = self.information + np.diag((sizes / widths) ** 2)
        g = gs.sum(axis=0) + (self.unknowns.start - self.values) * sizes / widths**2

        free, self.errors = self.free, np.full(len(sizes), np.nan)
        variances = _variances(H[free][:, free], Hs[:, free][:, :, free], gs[:, free])
        flattening = np.mean([about.flattening for about in abouts])
        self.errors[free] = sizes[free] * np.sqrt(variances) / flattening

        moving, step = self.free.copy(), np.zeros(len(sizes))
        while moving.any():
            step[moving] = _inverse(H[np.ix_(moving, moving)]) @ g[moving]
            probe = self.values + 1e-6 * np.sign(step) * sizes
            blocked = np.abs(self.unknowns.toward(self.values, probe) - probe) > 1e-7 * sizes
            blocked &= (self.values != 0.0) | (step < 0.0)  # A lag may leave zero only in a leap.
            if not blocked.any():
                break
            moving[blocked], step[:] = False, 0.0
        room = _LONGEST_STEP * np.where(step * self.values < 0.0, np.abs(self.values) / sizes, 1.0)
        return step / max(1.0, np.max(np.abs(step) / np.maximum(room, 0.05))), float(g @ step)

    def _move(self, abouts: Sequence[Linearization], step: Array, spread: float) -> bool:
        """Go as far along a step as lowers the loss, and tell whether any of it did."""
        unknowns, sizes = self.unknowns, self.unknowns.sizes(self.values)

        def total(values: Array, costs: Sequence[Array]) -> float:
            kept = sum(c[batch.kept].sum() for c, batch in zip(costs, self.batches, strict=True))
            return float(kept + np.sum(((values - unknowns.start) / self._widths(spread)) ** 2))

        before = total(self.values, [b.costs(self.model, b.offsets) for b in self.batches])
        for reach in (1.0, 0.3, 0.1, 0.01):
            values = unknowns.toward(self.values, self.values + reach * step * sizes)
            if model := unknowns.model(values):
                taken = (values - self.values) / sizes
                moved = [
                    b.follow(model, a, taken) for b, a in zip(self.batches, abouts, strict=True)
                ]
                if total(values, [costs for _, costs in moved]) < before - 1e-4:
                    self.values, self.model = values, model
                    for batch, (offsets, _) in zip(self.batches, moved, strict=True):
                        batch.offsets = offsets
                    return True
        return False

    def sift(self) -> bool:
        """Leave out the segments that the model does not explain; tell whether that changed any."""
        before = np.concatenate([batch.kept for batch in self.batches])
        for batch in self.batches:
            batch.sift(self.model)
        return not np.array_equal(before, np.concatenate([batch.kept for batch in self.batches]))

    def hold_the_undetermined(self) -> bool:
        """Put back as few parameters as leave the rest determined, the last named first."""
        H, count = self.information, len(self.held)
        for i in reversed(range(len(H))):
            others = np.flatnonzero(self.free & (np.arange(len(H)) != i) & (H.diagonal() > 1.0))
            mimic = _inverse(H[np.ix_(others, others)]) @ H[others, i]
            if self.free[i] and H[i, i] - H[i, others] @ mimic < max(1.0, _TIED**2 * H[i, i]):
                shares = np.abs(mimic) * np.sqrt(H.diagonal()[others])
                tied = others[shares > 0.02 * math.sqrt(H[i, i])] if H[i, i] > 1.0 else others[:0]
                self.free[i], self.held[i] = False, tied.tolist()
        if len(self.held) == count:
            return False
        self.values = self.unknowns.toward(
            self.values, np.where(self.free, self.values, self.unknowns.start)
        )
        self.model = self.unknowns.model(self.values) or self.model
        return True


def fit(unknowns: Unknowns, recordings: Sequence[Evidence], progress: Progress) -> Fit:
    """Fit on short segments, which forgive a poor start, and double them while the model keeps up.

    An unstable system, process noise or a wrong model all show as gaps that grow with the length.
    """
    length = max(evidence.shortest for evidence in recordings)
    affordable = 2.0 * _TRIAL[0] / max(_entries(unknowns, e) for e in recordings) / _ENOUGH_SEGMENTS
    longest = min(sum(evidence.duration for evidence in recordings) / _FEW_SEGMENTS, affordable)
    rungs = max(math.log2(longest / length), 0.0)
    best = Fit(unknowns, unknowns.start, unknowns.nominal, [], np.ones(len(unknowns.start), bool))
    first: Any = None
    for rung in range(int(rungs) + 1):
        progress("fitting", 0.6 * rung / (rungs + 1))
        counts = [len(_starts(evidence, length * 2**rung, 1000)) for evidence in recordings]
        needed = _FEW_SEGMENTS if rung and best.shares.max() > _UNSURE else _ENOUGH_SEGMENTS
        if rung and (sum(counts) < needed or np.count_nonzero(counts) < len(best.batches)):
            break
        trial = _on_segments(best, recordings, length * 2**rung, _TRIAL)
        trial.search(_NEAR, 0.5)
        if trial.sift():
            trial.search(_NEAR, 0.5)
        misfits = np.concatenate([batch.misfits(trial.model) for batch in trial.batches])
        first = np.maximum(misfits, 1.0) if first is None else first
        if rung and not _worth_it(best, trial, float(np.max(misfits / first))):
            break
        best = trial

    progress("fitting", 0.6)
    final = _on_segments(best, recordings, best.length, _FINAL)
    final.sift()
    for attempt in range(4):
        progress("fitting", 0.7 + 0.1 * attempt)
        final.search(_ANYWHERE, 0.05)
        if attempt == 3 or not (final.hold_the_undetermined() or final.sift()):
            break
    if DELAY in unknowns.names:
        final.errors[unknowns.names.index(DELAY)] += _delay_resolution(final.model, recordings)
    progress("fitting", 1.0)
    return final


def _delay_resolution(model: Model, recordings: Sequence[Evidence]) -> float:
    """A twist that is simply the input jumps as the delay passes a sample, and is flat between."""
    direct = model.body and not model.free_body and moving_rows(model)[1].any()
    periods = [q.period for e in recordings for q in e.quantities if q.link is not None]
    return min(periods) / math.sqrt(3.0) if direct and periods else 0.0


def _worth_it(short: Fit, long: Fit, drift: float) -> bool:
    kept = [np.concatenate([batch.kept for batch in f.batches]).mean() for f in (short, long)]
    if kept[1] < kept[0] - 0.2:
        return False
    surer = long.errors < 0.7 * short.errors
    if drift >= _DRIFT:
        return bool(drift < 3.0 and surer[short.shares > _VAGUE].any())
    return bool(surer.any()) or sum(len(b.kept) for b in long.batches) >= _ENOUGH_SEGMENTS


def _on_segments(
    start: Fit, recordings: Sequence[Evidence], length: float, limits: tuple[float, int]
) -> Fit:
    model, batches = start.model, []
    total = sum(evidence.duration for evidence in recordings)
    for evidence in recordings:
        most = limits[0] / (_entries(start.unknowns, evidence) * length)
        most = min(max(most, _ENOUGH_SEGMENTS), limits[1])
        starts = _starts(evidence, length, math.ceil(most * evidence.duration / total))
        if len(starts):
            batches.append(Segments(Windows(evidence, starts, length), model))
            batches[-1].settle(model)
    return Fit(start.unknowns, start.values, model, batches, start.free.copy())


def _entries(unknowns: Unknowns, evidence: Evidence) -> float:
    """Return the Jacobian's entries for each second of data, with room for an IMU's biases."""
    columns = unknowns.nominal.space.tangent_size + len(unknowns.start) + 6
    return columns * sum(len(q.axes) / q.period for q in evidence.quantities)


def _starts(evidence: Evidence, length: float, most: int) -> Array:
    """The last segment of a span may be shorter."""
    return evidence.starts(max(evidence.shortest, length / 3.0), length, most)


def _variances(H: Array, Hs: Array, gs: Array) -> Array:
    """Return variances that also count process noise, from how far the segments disagree.

    One estimate is the sandwich with each segment as a cluster, whose gradient is scaled up for how
    far it drew the fit toward itself. That is often too low if few segments hold the information.
    The other is white noise's, times the mean factor by which any segment pulls harder than that.
    """
    scales = H.diagonal() ** -0.5
    levels, axes = np.linalg.eigh(H * np.outer(scales, scales))
    W = scales[:, None] * axes / np.sqrt(np.maximum(levels, 1e-14))  # W Wᵀ = H⁻¹
    shares = W.T @ Hs @ W
    leverages, axes = np.linalg.eigh(shares)
    pulls = np.einsum("sik,si->sk", axes, (gs - Hs @ (W @ W.T @ gs.sum(axis=0))) @ W)
    shifts = np.einsum("sik,sk->si", axes, pulls / np.sqrt(np.maximum(1.0 - leverages, 1e-3))) @ W.T
    white, expected = (W**2).sum(axis=1), np.einsum("ij,sjk,ik->si", W, shares, W)
    telling = expected > 1e-9 * white
    excess = np.sum(telling * shifts**2 / np.maximum(expected, 1e-9 * white), axis=0)
    excess = np.maximum(excess / np.maximum(telling.sum(axis=0), 1), 1.0)
    # Both come from few numbers, so they are widened until ±1.96 errors is Student's interval.
    widening = stdtrit(np.maximum(telling.sum(axis=0) - len(H), 3), 0.975) / 1.96
    return widening**2 * np.maximum((shifts**2).sum(axis=0), excess * white)  # type: ignore[no-any-return]


def _inverse(H: Array) -> Array:
    """Invert symmetric matrices whose scales differ widely, and which may be all but singular."""
    scales = np.maximum(np.diagonal(H, axis1=-2, axis2=-1), 1e-300) ** -0.5
    outer = scales[..., :, None] * scales[..., None, :]
    return np.linalg.inv(H * outer + 1e-12 * np.eye(H.shape[-1])) * outer  # type: ignore[no-any-return]
