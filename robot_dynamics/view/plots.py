"""The figure of a run."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from robot_dynamics.recording.log import GROUPS, Log
from robot_dynamics.signals import Array
from robot_dynamics.view import body_plots, joint_plots
from robot_dynamics.view.panels import COLORS, REFERENCE, TRUTH, Page, curves, legend

_MAX_POINTS = 4000  # a curve
_MAX_BLOCKS = 8
_BAND = {"color": "#dddddd", "linewidth": 0}


def figure(log: Log) -> Figure:
    """Return the plots of a log that has at least two rows. Of a team, most show the first."""
    page, log = Page(), _part(log, np.s_[:: 1 + len(log.time) // _MAX_POINTS])
    log = replace(log, time=log.time[:: 1 + len(log.time) // _MAX_POINTS])
    if log.truth.get("position", np.empty(0)).shape[-1] in (2, 3):
        _from_above(page, log)
    if log.robots and "position" in log.truth:
        distances = np.linalg.norm(log.truth["position"] - log.reference["position"], axis=2)
        axes = page.panel("Each robot's distance from its place", "m")
        curves(axes, log.time, distances, log.robots)
        axes.set_yscale("log" if distances.all() else "linear")
    if log.robots:
        page.subject, log = f"{log.robots[0]}: ", _part(log, np.s_[:, 0])

    if "pose_covariance" in log.estimate:
        body_plots.motion(page, log)
    else:
        _states(page, log)
    axes = page.panel("Consistency of the estimate: 1 is ideal", "NEES a degree of freedom")
    given = np.isfinite(log.estimate["nees"])
    axes.plot(log.time[given], log.estimate["nees"][given], linewidth=0.7, **TRUTH)
    axes.axhline(1.0, linewidth=1, **REFERENCE)
    axes.set_ylim(0, min(axes.get_ylim()[1], 30))
    _parameters(page, log)
    jointed = "energy" in log.truth and "energy" not in log.reference
    if "foot_force" in log.truth:
        body_plots.legs(page, log)
    if jointed:
        joint_plots.mechanics(page, log)
    elif "foot_force" not in log.truth:
        _commands(page, log)
    return page.finish()


def _part(log: Log, index: Any) -> Log:
    groups: Any = {g: {k: v[index] for k, v in getattr(log, g).items()} for g in GROUPS}
    return replace(log, **groups)


def _title(name: str) -> str:
    return name.replace("_", " ")


def _from_above(page: Page, log: Log) -> None:
    axes = page.panel("From above", "y [m]", "x [m]")
    for name, rows in log.scenery.items():
        if name == "obstacles":
            for ball in rows:
                axes.add_patch(Circle(ball[:2], ball[-1], color="#e3b5b5", linewidth=0))
        elif name == "beacons":
            axes.plot(*rows[:, :2].T, "^", color=COLORS[4], label="beacons")
        else:
            axes.plot(*rows.T, color="#999999", linewidth=0.6)
    truth, reference = log.truth["position"][..., :2], log.reference["position"][..., :2]
    if log.robots:
        for i in range(len(log.robots)):
            axes.plot(*truth[:, i].T, color=COLORS[i % len(COLORS)], marker="o", markevery=[-1])
    else:
        axes.plot(*truth.T, label="truth", linewidth=1.2, **TRUTH)
        estimate = log.estimate["position"][log.estimate["known"], :2]
        gaps = np.abs(estimate - truth[log.estimate["known"]])
        if gaps.max(initial=0) > 0.02 * np.ptp(truth, axis=0).max():
            axes.plot(*estimate.T, ".", label="estimate", color=COLORS[3], markersize=1.5)
        marker = "x" if np.ptp(reference, axis=0).max() < 1e-6 else ""
        axes.plot(*reference.T, label="reference", linewidth=0.8, marker=marker, **REFERENCE)
        legend(axes)
    axes.set_aspect("equal", adjustable="datalim")


def _states(page: Page, log: Log) -> None:
    time, start, errors = log.time, 0, []
    sigmas = np.sqrt(np.abs(np.diagonal(log.estimate["covariance"], axis1=1, axis2=2)))
    known = np.where(log.estimate["known"], 1.0, np.nan)[:, None]
    for name, wanted in list(log.reference.items())[:_MAX_BLOCKS]:
        truth, unit, labels = log.truth[name], log.units[name], log.axes[name]
        if name == "position" and np.ptp(wanted, axis=0).max() > 1e-6:
            curves(
                page.panel("Position error", "truth − reference [m]"), time, truth - wanted, labels
            )
        else:
            axes = page.panel(
                _title(name).capitalize(), unit or "quaternion" * (name == "orientation")
            )
            curves(axes, time, truth, labels)
            axes.plot(time, wanted, linewidth=0.7, **REFERENCE)
        if name == "joint_position" and "joint_effort" in log.truth:
            joint_plots.tracking(page, log)
        size = len(labels) - (name == "orientation" and len(labels) == 4)
        errors.append((name, np.s_[:, start : start + size], labels[:size]))
        start += size
    for name, columns, labels in errors[:2]:
        axes = page.panel(
            f"{_title(name).capitalize()}: estimate's error, 3σ", log.units[name] or "rad"
        )
        _in_band(
            axes, time, (known * log.estimate["error"])[columns], (known * sigmas)[columns], labels
        )


def _in_band(axes: Any, time: Array, errors: Array, sigmas: Array, labels: list[str]) -> None:
    band = 3 * sigmas.max(axis=1)
    axes.fill_between(time, -band, band, **_BAND)
    curves(axes, time, errors, labels)
    # A start from nothing would dwarf the rest.
    sizes = np.fmax(band, np.abs(errors).max(axis=1))[len(time) // 4 :]
    if (reach := 1.5 * np.max(sizes[np.isfinite(sizes)], initial=0.0)) > 0:
        axes.set_ylim(-reach, reach)


def _parameters(page: Page, log: Log) -> None:
    for name in (name for name in log.truth if f"{name}_std" in log.estimate):
        axes, mean = (
            page.panel(f"{_title(name).capitalize()}, 3σ", log.units[name]),
            log.estimate[name],
        )
        for middle, std in zip(mean.T, log.estimate[f"{name}_std"].T, strict=True):
            axes.fill_between(log.time, middle - 3 * std, middle + 3 * std, **_BAND)
        axes.plot(log.time, mean, color=COLORS[3], linewidth=0.9)[0].set_label("estimate")
        axes.plot(log.time, log.truth[name], linewidth=1, **TRUTH)[0].set_label("truth")
        legend(axes)


def _commands(page: Page, log: Log) -> None:
    for name, values in list(log.command.items())[:_MAX_BLOCKS]:
        axes = page.panel(f"Command: {_title(name)}", log.units[name])
        curves(axes, log.time, values, log.axes.get(name, ""))
        for limit in np.unique(log.limits.get(name, [])):
            axes.axhline(limit, color="#999999", linestyle=":", linewidth=1)
