"""Choose the low-pass filter for a log, and predict efforts through it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len

from robot_dynamics.analysis.regression.joint_log import MAX_DURATION, Window
from robot_dynamics.analysis.regression.regressor import Regressor
from robot_dynamics.analysis.regression.spectrum import Spectrum
from robot_dynamics.core.signals import Array

MAX_ENTRIES = 5_000_000  # of a regressor that is in memory at once
CUTOFF_RATIO = 2.0  # of the regressor's filter, since products of the motion have harmonics
OVERSAMPLING = 10.0  # samples in a period of the cut-off, after decimation
SETTLING = 1.5  # periods of the cut-off, which are left out at each end of a window
_CUTOFFS = 0.5 * 2.0 ** (np.arange(17) / 3)  # [Hz]
_TRIAL_SAMPLES, _TRIAL_EDGE = 3000, 0.1  # in all, and the share of a window left out at each end
_BAND_ENERGY = 0.99  # of each joint's squared speed lies below the band of its motion
_FRICTION_WIDTHS = (0.03, 0.25, 0.5, 1.0, 2.0)  # of the stiction speed
_STICTION_SHARE = 0.05  # The stiction speed is at least this share of a joint's usual one.


@dataclass(frozen=True)
class Bandwidth:
    """The filter settings for one fit."""

    cutoff: float  # [Hz] at which efforts are predicted best
    band: float  # [Hz] that just passes the motion itself
    stiction_speed: Array  # By joint, the speed [rad/s or m/s] below which it may be sticking.
    friction_width: Array  # By joint, the speed within which its friction reverses.
    harmonics: bool = False  # Whether predicted efforts keep their part above the cut-off.


def excerpt(windows: Sequence[Window]) -> list[Window]:
    """Return about a minute, in which every joint moves as much as it does anywhere."""
    if sum(window.duration for window in windows) <= MAX_DURATION:
        return list(windows)
    pieces = [piece for window in windows for piece in window.pieces(MAX_DURATION / 3)]
    variances = np.array([piece.positions().var(axis=1) * piece.duration for piece in pieces])
    variances /= variances.max(axis=0) + 1e-300
    chosen: list[int] = []
    count = len(pieces)
    while sum(pieces[i].duration for i in chosen) < 0.9 * MAX_DURATION and len(chosen) < count:
        gain = np.sqrt(variances + variances[chosen].sum(axis=0)).sum(axis=1)
        gain[chosen] = -1.0
        chosen.append(int(gain.argmax()))
    return [pieces[i] for i in sorted(chosen)]


def choose(regressor: Regressor, windows: Sequence[Window]) -> Bandwidth:
    """Take the cut-off at which least squares comes closest to the unfiltered efforts.

    A lower one loses motion, and a higher one lets in noise that the efforts do not share.
    """
    trial = Trial(regressor, windows)
    cutoff = float(min(trial.cutoffs, key=trial.error))

    speeds = [motion.smooth(cutoff, motion.steps, 1)[1] for motion in trial.motions]
    noise = np.max([w.log.noise * math.sqrt(w.log.period) for w in windows], axis=0)
    every = np.hstack(speeds)
    usual = np.sqrt((every**4).sum(axis=1) / ((every**2).sum(axis=1) + 1e-300))
    speed_std = noise * 2 * math.pi * cutoff * math.sqrt(2 * cutoff / 3)
    stiction = np.maximum(_STICTION_SHARE * usual, 4.0 * speed_std) + 1e-6 * regressor.levers
    width = min(np.outer(_FRICTION_WIDTHS, stiction), key=lambda w: trial.error(cutoff, w))
    band = max(_band(v, m.duration, stiction) for v, m in zip(speeds, trial.motions, strict=True))
    return Bandwidth(cutoff, min(1.5 * band, cutoff) or cutoff, stiction, width)


def predict(
    regressor: Regressor, window: Window, times: Array, bandwidth: Bandwidth, thetas: Array
) -> Array:
    """Return the efforts (models, joints, times) that rows of parameters need for its motion."""
    motion, cutoff = Spectrum(window.time, window.positions(), window.log.period), bandwidth.cutoff
    rate, joints = OVERSAMPLING * cutoff, regressor.tree.nv
    steps = next_fast_len(math.ceil(rate * motion.duration))
    parts = math.ceil(steps * joints * len(regressor.names) / MAX_ENTRIES)

    def needed(passed: float) -> Array:
        states = np.array_split(motion.smooth(passed, steps, 2), parts, axis=2)
        each = np.concatenate([thetas @ regressor(q, v, a, 0.0 * v) for q, v, a in states], axis=2)
        return each.transpose(1, 0, 2).reshape(-1, steps)

    grid, period, wide = motion.grid(steps), motion.duration / steps, needed(CUTOFF_RATIO * cutoff)
    efforts = _at(Spectrum(grid, wide, period), cutoff, times, 0)
    if bandwidth.harmonics:  # What lies above the cut-off comes from the smoother motion.
        narrow = Spectrum(grid, needed(cutoff), period)
        efforts += _at(narrow, 0.5 * rate, times, 0) - _at(narrow, cutoff, times, 0)
    speeds = _at(motion, cutoff, times, 1)[1]
    friction = thetas[:, -joints:, None] * _directions(speeds, bandwidth.friction_width)
    return efforts.reshape(friction.shape) + friction


class Trial:
    """Least-squares fits to the same unfiltered efforts, for comparing cut-offs."""

    def __init__(self, regressor: Regressor, windows: Sequence[Window]) -> None:
        longest = max(window.duration for window in windows)
        highest = 0.2 / max(window.log.period for window in windows)
        windows = [window for window in windows if window.duration > 0.5 * longest]
        lowest = min(1.0 / (_TRIAL_EDGE * longest), highest)
        self.cutoffs = np.unique(np.clip(_CUTOFFS, lowest, highest))
        self._regressor, self._driven = regressor, windows[0].log.model.driven
        self.motions = [Spectrum(w.time, w.positions(), w.log.period) for w in windows]
        count = min(_TRIAL_SAMPLES, MAX_ENTRIES // (regressor.tree.nv * len(regressor.names)))
        inner = [window.cut(_TRIAL_EDGE, 1.0 - _TRIAL_EDGE)[0] for window in windows]
        step = math.ceil(sum(len(window.rows) for window in inner) / max(count, 100))
        self._times = [window.time[::step] for window in inner]
        self._efforts = np.hstack([window.efforts()[:, ::step] for window in inner])

    def error(self, cutoff: float, width: Array | None = None) -> float:
        """Return the geometric mean over the motors of the mean squared residual."""
        regressor, efforts = self._regressor, self._efforts
        pairs = zip(self.motions, self._times, strict=True)
        q, v, a = np.concatenate([_at(motion, cutoff, t, 2) for motion, t in pairs], axis=2)
        directions = np.sign(v) if width is None else _directions(v, width)
        Y = regressor(q, v, a, directions) * regressor.sizes[:, None]
        Y, efforts = Y[self._driven], efforts[self._driven]
        squares = (efforts**2).mean(axis=1)
        floor = 1e-10 * squares.max() + 1e-300
        grams, moments = Y @ Y.transpose(0, 2, 1), np.einsum("jpt,jt->jp", Y, efforts)
        for _ in range(2):  # The second time, each joint counts by how well it can be fitted.
            G = np.tensordot(1.0 / (squares + floor), grams, 1)
            G += (1e-12 * np.trace(G) + 1e-300) * np.eye(len(G))
            theta = np.linalg.solve(G, 1.0 / (squares + floor) @ moments)
            squares = ((efforts - theta @ Y) ** 2).mean(axis=1)
        return float(np.exp(np.log(squares + floor).mean()))


def _directions(speeds: Array, friction_width: Array) -> Array:
    return np.clip(speeds / friction_width[:, None], -1.0, 1.0)


def _at(signals: Spectrum, cutoff: float, times: Array, rates: int) -> Array:
    """Return filtered signals and their rates at these times, from a fine grid."""
    steps = next_fast_len(math.ceil(60 * cutoff * signals.duration))
    grid, values = signals.grid(steps), signals.smooth(cutoff, steps, rates)
    return np.array([[np.interp(times, grid, row) for row in rows] for rows in values])


def _band(speeds: Array, duration: float, stiction_speed: Array) -> float:
    """Return the frequency [Hz] below which the joints that move have most of their speed."""
    moving = speeds[speeds.std(axis=1) > 2.0 * stiction_speed]
    moving = (moving - moving.mean(axis=1, keepdims=True)) * np.hanning(speeds.shape[1])
    energy = np.cumsum(np.abs(np.fft.rfft(moving)) ** 2, axis=1)
    return float((energy < _BAND_ENERGY * energy[:, -1:]).sum(axis=1).max(initial=0) / duration)
