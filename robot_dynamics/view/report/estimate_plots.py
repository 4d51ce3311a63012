"""The estimate's error beside what the filter claims of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtri

from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Array
from robot_dynamics.recording.body_sheet import estimate_errors
from robot_dynamics.results.log import Log
from robot_dynamics.view.plots.charts import Chart, Run, draw, mark_time, note, spoken, zoom
from robot_dynamics.view.plots.panels import REFERENCE, Panels, legend
from robot_dynamics.view.plots.thinning import extremes, means
from robot_dynamics.view.report.motion_plots import MAX_BLOCKS, is_rotation

_TURNS = ("about x", "about y", "about z")
_MEANS = 40
_EXACT = 1e-5  # An error under this is rounding, or the interpolation's.


def estimates(page: Panels, runs: Sequence[Run]) -> None:
    """Add each axis's error in its 3σ band, the estimated parameters, and the NEES."""
    draw(page, runs, [[*_errors(run.log), *_parameters(run.log)] for run in runs])
    if runs := [run for run in runs if np.isfinite(run.log.estimate["nees"]).any()]:
        _nees(page, runs)


def _errors(log: Log) -> Iterator[Chart]:
    estimate, known = log.estimate, log.estimate["known"][:, None]
    if "pose_covariance" in estimate:
        errors = estimate_errors(log.truth, estimate)
        sigmas = np.hstack([_sigmas(estimate[f"{of}_covariance"]) for of in ("pose", "twist")])
        blocks: list[tuple[str, str, float, Sequence[str]]] = [
            ("Position", "cm", 100.0, "xyz"),
            ("Orientation", "°", np.degrees(1.0), _TURNS),
            ("Body velocity", "cm/s", 100.0, "xyz"),
        ]
    else:
        errors, sigmas = estimate["error"], _sigmas(estimate["covariance"])
        blocks = [
            (spoken(name), "°", np.degrees(1.0), _TURNS)
            if is_rotation(log, name)
            else (spoken(name), log.units[name], 1.0, log.axes[name])
            for name in list(log.reference)[:MAX_BLOCKS]
        ]
    if not (np.isfinite(sigmas).any() or (np.abs(errors[known[:, 0], 0]) > _EXACT).any()):
        return
    start = 0
    for title, unit, scale, labels in blocks:
        columns, start = np.s_[:, start : start + len(labels)], start + len(labels)
        error, sigma = (np.where(known, scale * a[columns], np.nan) for a in (errors, sigmas))
        band = sigma if np.isfinite(sigma).any() else None
        yield Chart(f"{title}: estimate − truth", unit, error, labels, sigma=band, settles=True)


def _sigmas(covariances: Array) -> Array:
    """NaN stands where the sender gave no variance."""
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    return np.sqrt(np.where((variances > 0) & (variances < UNKNOWN_VARIANCE), variances, np.nan))


def _parameters(log: Log) -> Iterator[Chart]:
    for name in (name for name in log.truth if f"{name}_std" in log.estimate):
        yield Chart(
            f"{spoken(name)}: estimate", log.units[name], log.estimate[name], log.axes[name],
            log.truth[name], ("estimate", "truth"), sigma=log.estimate[f"{name}_std"],
        )  # fmt: skip


def _nees(page: Panels, runs: Sequence[Run]) -> None:
    axes, lines, freedoms = page.panel("NEES per degree of freedom", "[no unit]"), [], set()
    for run in runs:
        estimate, whose = run.log.estimate, f"{run.name} " if run.name else ""
        given = np.isfinite(estimate["nees"])
        time, nees = run.log.time[given], estimate["nees"][given]
        lines.append(extremes(time, nees))
        axes.plot(*lines[-1], color=run.color, alpha=0.35, linewidth=0.6, label=f"{whose}each")
        axes.plot(means(time, _MEANS), means(nees, _MEANS), color=run.color, label=f"{whose}mean")
        freedoms.add(estimate["error"].shape[1] if "error" in estimate else 9)
    axes.axhline(1.0, linewidth=1, label="ideal", **REFERENCE)
    if len(freedoms) == 1:
        (n,) = freedoms
        low, high = chdtri(n, (0.975, 0.025)) / n
        axes.axhspan(low, high, color="#2e8b57", alpha=0.1, lw=0, label="95% should lie here")
    lines.append((time[[-1, -1]], np.arange(2.0)))  # So that zero and the ideal stay in view.
    note(axes, zoom(axes, min(run.settled for run in runs), lines))
    axes.set_ylim(bottom=0)
    mark_time(axes, runs)
    legend(axes)
