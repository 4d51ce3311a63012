"""A robot's base parameters and their covariance, by instrumental variables.

Least squares solves Yᵀ (τ - Y θ) = 0, so noise in Y meets itself and shrinks the inertias. Here the
first Y gives way to Z, the regressor of the same motion through a much narrower filter, which has
next to none of that noise (Söderström and Stoica, System Identification, chapter 8). The covariance
weights Z's spectrum by the residuals', so it holds however they are correlated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.fft import next_fast_len
from scipy.ndimage import convolve1d

from robot_dynamics.analysis.regression.bandwidth import (
    CUTOFF_RATIO,
    MAX_ENTRIES,
    OVERSAMPLING,
    SETTLING,
    Bandwidth,
)
from robot_dynamics.analysis.regression.base_parameters import Base
from robot_dynamics.analysis.regression.joint_log import MAX_DURATION, JointLog, Window
from robot_dynamics.analysis.regression.regressor import Regressor
from robot_dynamics.analysis.regression.spectrum import Spectrum, low_passed
from robot_dynamics.core.signals import Array

_RAMP = 6.0  # A joint's samples count in full from this many times its stiction speed.
_NEIGHBOURS = 8  # frequencies on each side, over which the residuals' spectrum is averaged
_DELAY_STD = 0.02  # [s]
_SIGNIFICANT = 3.5  # standard errors, from which an offset of the efforts is taken to be real
_RESOLUTION = 1e-5  # of the efforts, below which a residual is only the filters' own


@dataclass
class EffortErrors:
    """The offsets and the delay of the recorded efforts. They are no part of the robot's model."""

    offsets: dict[tuple[JointLog, int], float]  # By log and joint [N·m or N].
    delay: float  # [s] after the motion that they cause
    delay_std: float


@dataclass
class Estimate:
    """The estimate of x: the efforts' `offsets`, their delay [s], and the base parameters.

    Its χ² is |root (x - values)|², and `root` is upper triangular.
    """

    base: Base
    offsets: list[tuple[JointLog, int]]  # The joints whose efforts have one, in each log.
    values: Array
    root: Array
    weights: Array  # By joint, one over the variance of its residual in the motion's band.
    bounds: Array  # Each joint parameter's size, if it explained that joint's whole effort.

    @property
    def errors(self) -> Array:
        return np.linalg.norm(np.linalg.inv(self.root), axis=1)

    @property
    def first_of_base(self) -> int:
        return len(self.offsets) + 1

    def theta(self) -> Array:
        """Return parameters with just these base values. They need not be physical."""
        theta = np.zeros(self.base.matrix.shape[1])
        theta[self.base.leaders] = self.values[self.first_of_base :]
        return theta

    def effort_errors(self, theta: Array) -> EffortErrors:
        """Return the offsets and the delay that go best with these parameters."""
        k = self.first_of_base
        shift = self.root[:k, k:] @ (self.base.matrix @ theta - self.values[k:])
        *offsets, delay = (self.values[:k] - np.linalg.solve(self.root[:k, :k], shift)).tolist()
        by_joint = dict(zip(self.offsets, offsets, strict=True))
        return EffortErrors(by_joint, delay, float(self.errors[k - 1]))


@dataclass
class _Equations:
    """A window's τ ≈ [offsets, delay, θ] Y, and Z. Each has joints first and samples last."""

    efforts: Array
    Y: Array
    Z: Array
    moving: Array  # From 0, where friction may hold a joint with any force, to 1.
    taper: Array
    rate: float  # [Hz]


def estimate(
    regressor: Regressor,
    windows: Sequence[Window],
    bandwidth: Bandwidth,
    last: Estimate | None,
    progress: Callable[[float], None] = lambda share: None,
) -> Estimate | None:
    """Go twice through the windows, with the delay and weights of the `last` estimate.

    Return None if no joint moves in them.
    """
    logs, joints = list(dict.fromkeys(window.log for window in windows)), regressor.tree.nv
    nuisance = len(logs) * joints + 1
    count = nuisance + len(regressor.names)
    affordable = MAX_ENTRIES / (joints * count * OVERSAMPLING)
    periods = max(min(affordable, MAX_DURATION * bandwidth.cutoff), 30.0)
    pieces = [p for w in windows for p in w.pieces(periods / bandwidth.cutoff)]
    pieces = [piece for piece in pieces if piece.duration * bandwidth.cutoff > 2 * SETTLING]
    delay = float(np.clip(last.values[len(last.offsets)], -0.1, 0.1)) if last else 0.0

    ZZ, ZY = np.zeros((2, joints, count, count))
    Zt, squares, samples = np.zeros((joints, count)), np.zeros(joints), np.full(joints, 1e-300)
    for index, piece in enumerate(pieces):
        e = _equations(regressor, piece, logs, bandwidth, delay)
        share = e.moving * e.taper
        Z = e.Z * share[:, None]
        ZZ += Z @ e.Z.transpose(0, 2, 1)
        ZY += Z @ e.Y.transpose(0, 2, 1)
        Zt += np.einsum("jpt,jt->jp", Z, e.efforts)
        squares += (share * e.efforts**2).sum(axis=1)
        samples += share.sum(axis=1)
        progress(0.5 * (index + 1) / len(pieces))
    if not squares.any():
        return None
    squares /= samples
    squares = np.where(
        squares > 0, squares, (squares * regressor.levers**2).max() / regressor.levers**2
    )
    weights = last.weights if last else 1.0 / squares

    base = Base.of(regressor, np.tensordot(regressor.levers**2, ZZ, 1)[nuisance:, nuisance:])
    used = [*range(nuisance), *(nuisance + k for k in base.leaders)]
    G, A = (np.tensordot(weights, M, 1)[np.ix_(used, used)] for M in (ZZ, ZY))
    scales = np.sqrt(G.diagonal()) + 1e-150
    G, A = G / np.outer(scales, scales) + 1e-12 * np.eye(len(G)), A / np.outer(scales, scales)
    b, whitening = (weights @ Zt)[used] / scales, np.linalg.inv(np.linalg.cholesky(G))
    first = np.linalg.lstsq(whitening @ A, whitening @ b, rcond=1e-10)[0] / scales

    # The covariance of b, for instruments that are orthonormal.
    covariance, variances = np.zeros(G.shape), np.zeros(joints)
    for index, piece in enumerate(pieces):
        e = _equations(regressor, piece, logs, bandwidth, delay)
        Z = whitening / scales @ e.Z[:, used] * (e.moving * e.taper)[:, None]
        residuals = e.efforts - first @ e.Y[:, used]
        slow = low_passed(residuals * e.taper, bandwidth.band / e.rate)
        variances += (e.moving * slow**2).sum(axis=1)
        roots = np.sqrt(weights)[:, None]
        covariance += _moment_covariance(Z * roots[:, None], residuals * roots, e.moving * e.taper)
        progress(0.5 + 0.5 * (index + 1) / len(pieces))
    floor = _RESOLUTION**2 * squares
    covariance += (floor * weights).min() * np.eye(len(G))

    rows = np.linalg.solve(np.linalg.cholesky(covariance), whitening @ np.column_stack((A, b)))
    # Wide priors, for motions in which an offset looks like weight or a delay like damping.
    stds = np.append(np.tile(np.sqrt(squares), len(logs)), _DELAY_STD)
    prior = np.eye(nuisance, len(used) + 1) / stds[:, None]
    prior[-1, -1] = -delay / _DELAY_STD
    offsets, values, root = _solve(np.vstack((rows * np.append(scales, 1.0), prior)), nuisance - 1)
    values[len(offsets)] += delay
    own = nuisance + regressor.first_of_joints + np.arange(3 * joints).reshape(3, joints)
    effects = ZZ[np.arange(joints), own, own] / samples
    bounds = np.sqrt(squares / np.where(effects > 0, effects, 1.0)).ravel()
    variances = np.where(variances > 0, variances / samples, squares) + floor
    owners = [(logs[k // joints], k % joints) for k in offsets]
    return Estimate(base, owners, values, root, 1.0 / variances, bounds)


def _solve(rows: Array, offsets: int) -> tuple[list[int], Array, Array]:
    """Solve [A, b] for x, whose first entries are zero unless they are significant.

    Return which of those are kept, x without the others, and the root of its information.
    """
    kept = list(range(offsets))
    while True:
        rows = np.asarray(np.linalg.qr(rows, mode="r"))
        root, b = rows[: rows.shape[1] - 1, :-1], rows[: rows.shape[1] - 1, -1]
        inverse = np.linalg.inv(root)
        z_scores = (np.abs(inverse @ b) / np.linalg.norm(inverse, axis=1))[: len(kept)]
        if (z_scores > _SIGNIFICANT).all():
            return kept, inverse @ b, root
        rows = np.delete(rows, z_scores.argmin(), axis=1)
        del kept[z_scores.argmin()]


def _equations(
    regressor: Regressor, window: Window, logs: list[JointLog], bandwidth: Bandwidth, delay: float
) -> _Equations:
    time, period, cutoff = window.time, window.log.period, bandwidth.cutoff
    positions, stiction = window.positions(), bandwidth.stiction_speed[:, None]
    still = window.log.moves == 0
    positions[still] = positions[still].mean(axis=1, keepdims=True)
    motion, efforts = Spectrum(time, positions, period), Spectrum(time, window.efforts(), period)
    steps = next_fast_len(math.ceil(OVERSAMPLING * cutoff * window.duration))
    rate = steps / window.duration

    # Friction's steps go through the efforts' filter, from a finer grid so that they lie right.
    speeds = motion.smooth(cutoff, 4 * steps, 1)[1]
    directions = low_passed(np.sign(speeds), CUTOFF_RATIO * cutoff / (4 * rate))
    speeds = speeds[:, ::4]
    offsets = np.hstack([np.eye(len(speeds)) * (log is window.log) for log in logs])
    offsets = np.broadcast_to(offsets[:, :, None], (*offsets.shape, steps))

    def rows(passed: float, direction: Array) -> tuple[Array, Array]:
        q, v, a = motion.smooth(passed, steps, 2)
        effort, change = efforts.smooth(passed, steps, 1, delay)
        return effort, np.hstack((offsets, -change[:, None], regressor(q, v, a, direction)))

    measured, Y = rows(CUTOFF_RATIO * cutoff, directions[:, ::4])
    Z = rows(bandwidth.band, np.sign(speeds))[1]
    inside = np.minimum(np.arange(steps), np.arange(steps, 0, -1)) / rate - 0.5 * SETTLING / cutoff
    taper = _ramp(inside / min(1.0 / bandwidth.band, 0.1 * window.duration))
    moving = _ramp((np.abs(speeds) / stiction - 1) / (_RAMP - 1))
    return _Equations(measured, Y, Z, moving, taper, rate)


def _moment_covariance(Z: Array, residuals: Array, share: Array) -> Array:
    """Return the covariance of Σ Z r over a window, where Z is part of an orthonormal set.

    `share` is how much each of the residuals counts.
    """
    steps = residuals.shape[1]
    r = residuals * share / np.sqrt(np.maximum((share**2).mean(axis=1, keepdims=True), 0.02))
    r_f, Z_f = np.fft.rfft(r, norm="ortho").T, np.fft.rfft(Z, norm="ortho").transpose(2, 0, 1)
    # The fit has taken its share out of the residuals, most of all where Z is strong.
    left = np.sqrt(np.maximum(1.0 - _averaged((np.abs(Z_f) ** 2).sum(axis=2)), 0.05))
    S = _averaged(r_f[:, :, None] * r_f[:, None].conj()) / (left[:, :, None] * left[:, None])
    S[1 : (steps + 1) // 2] *= 2.0  # For the negative frequencies.
    flat = Z_f.reshape(-1, Z.shape[1])
    return (flat.conj().T @ (S @ Z_f).reshape(flat.shape)).real


def _averaged(values: Any) -> Any:
    """Return the mean of each row's neighbours."""
    width = 2 * _NEIGHBOURS + 1
    return convolve1d(values, np.full(width, 1.0 / width), axis=0, mode="mirror")


def _ramp(x: Array) -> Array:
    return np.sin(0.5 * np.pi * np.clip(x, 0.0, 1.0)) ** 2
