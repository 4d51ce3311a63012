"""Charts of the estimate's error, beside the uncertainty that the filter reports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Array
from robot_dynamics.results.body_errors import estimate_errors
from robot_dynamics.results.charts.chart import MAX_BLOCKS, Chart, is_rotation, title_of
from robot_dynamics.results.data import LogData

_ROTATION = "°", np.degrees(1.0), ("about x", "about y", "about z")  # unit, scale and labels
_ROUNDING = 1e-5  # An error under this is rounding, or the interpolation's.


def errors(log: LogData) -> Iterator[Chart]:
    """Yield each axis's error in its 3σ band, and the estimated parameters."""
    estimate, known = log.estimate, log.estimate["known"][:, None]
    if "pose_covariance" in estimate:
        misses = estimate_errors(log.truth, estimate)
        stds = np.hstack([_stds(estimate[f"{of}_covariance"]) for of in ("pose", "twist")])
        blocks: list[tuple[str, str, float, Sequence[str]]] = [
            ("position", "cm", 100.0, "xyz"),
            ("orientation", *_ROTATION),
            ("body_velocity", "cm/s", 100.0, "xyz"),
        ]
    else:
        misses, stds = estimate["error"], _state_stds(log)
        blocks = [
            (n, *_ROTATION) if is_rotation(log, n) else (n, log.units[n], 1.0, log.axes[n])
            for n in list(log.reference)[:MAX_BLOCKS]
        ]
    exact = not (np.isfinite(stds).any() or (np.abs(misses[known[:, 0], 0]) > _ROUNDING).any())
    start = 0
    for name, unit, scale, labels in () if exact else blocks:
        columns, start = np.s_[:, start : start + len(labels)], start + len(labels)
        error, std = (np.where(known, scale * a[columns], np.nan) for a in (misses, stds))
        title, band = f"{title_of(name)}: estimate − truth", std if np.isfinite(std).any() else None
        yield Chart(title, unit, error, labels, std=band, settles=True)
    for name in (name for name in log.truth if f"{name}_std" in estimate):
        yield Chart(
            f"{title_of(name)}: estimate", log.units[name], estimate[name], log.axes[name],
            log.truth[name], ("estimate", "truth"), std=estimate[f"{name}_std"],
        )  # fmt: skip


def uncertainty(log: LogData) -> Iterator[Chart]:
    """For a run without ground truth, yield the standard deviation of the state's first block."""
    first = next(iter(log.estimate))
    given = {"pose_covariance", "covariance", "joint_covariance"} & set(log.estimate)
    if given and not is_rotation(log, first):
        title, labels = f"{title_of(first)}: standard deviation", log.axes[first]
        stds = _state_stds(log)[:, : len(labels)]
        yield Chart(title, log.units[first], stds, labels, settles=True)


def _state_stds(log: LogData) -> Array:
    """Return the standard deviation of each coordinate of the state, or of a free body's pose."""
    estimate = log.estimate
    if "joint_covariance" in estimate:
        stds = _stds(estimate["joint_covariance"])
        return np.hstack((stds[:, :, 0], stds[:, :, 1]))
    return _stds(estimate["pose_covariance" if "pose_covariance" in estimate else "covariance"])


def _stds(covariances: Array) -> Array:
    """NaN stands where the sender gave no variance."""
    variances = np.diagonal(covariances, axis1=-2, axis2=-1)
    return np.sqrt(np.where((variances > 0) & (variances < UNKNOWN_VARIANCE), variances, np.nan))
