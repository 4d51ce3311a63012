"""The figure of a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robot_dynamics.recording.log import Log
from robot_dynamics.recording.metrics import ground_speeds, tilts
from robot_dynamics.signals import Array

_MAX_POINTS = 4000  # a curve
_COLORS = ("#d1495b", "#2e8b57", "#30638e", "#e09f3e")
_FEET = ("FL", "FR", "RL", "RR")
_TRUTH, _REFERENCE = {"color": "#30638e"}, {"color": "#555555", "linestyle": "--"}


def figure(log: Log) -> Figure:
    """Return the plots of a log that has at least two rows."""
    rows = slice(None, None, 1 + len(log.time) // _MAX_POINTS)
    time = log.time[rows]
    truth, estimate, reference, command = (
        {name: array[rows] for name, array in group.items()}
        for group in (log.truth, log.estimate, log.reference, log.command)
    )
    walks = "foot_force" in truth
    height = 5 if walks else 3 + (len(command) + 1) // 2
    page = Figure(figsize=(11, 2.9 * height))
    grid = {
        "left": 0.08,
        "right": 0.985,
        "top": 0.97,
        "bottom": 0.045,
        "hspace": 0.42,
        "wspace": 0.26,
    }
    panels = iter(page.subplots(height, 2, gridspec_kw=grid).flat)

    def panel(title: str, y_label: str, x_label: str = "time [s]") -> Any:
        axes = next(panels)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set_title(title, loc="left", fontsize=11, y=1.0)
        axes.grid(alpha=0.25)
        return axes

    axes = panel("Path from above", "y [m]", "x [m]")
    axes.plot(*truth["position"][:, :2].T, label="truth", **_TRUTH)
    axes.plot(*reference["position"][:, :2].T, label="reference", linewidth=1, **_REFERENCE)
    axes.set_aspect("equal", adjustable="datalim")
    _legend(axes)

    axes = panel("Height", "z [m]")
    axes.plot(time, truth["position"][:, 2], label="truth", **_TRUTH)
    axes.plot(time, reference["position"][:, 2], label="reference", linewidth=1, **_REFERENCE)
    _legend(axes)

    error = 100 * (truth["position"] - reference["position"])
    _curves(panel("Tracking error", "truth − reference [cm]"), time, error)

    if walks:
        speeds, wanted = ground_speeds(truth), ground_speeds(reference, spin_in_world=True)
        axes = panel("Velocity", "m/s and rad/s")
        _curves(axes, time, speeds, ("forward", "left", "yaw rate"))
    else:
        axes, wanted = panel("Velocity", "world frame [m/s]"), reference["velocity"]
        _curves(axes, time, truth["velocity"])
    axes.plot(time, wanted, linewidth=0.7, **_REFERENCE)

    axes = panel("Estimate's error in its 3σ band", "estimate − truth [cm]")
    known = np.where(estimate["known"], 100.0, np.nan)
    band = (
        3 * known * np.sqrt(np.abs(estimate["pose_covariance"][:, range(3), range(3)]).max(axis=1))
    )
    axes.fill_between(time, -band, band, color="#dddddd", linewidth=0)
    _curves(axes, time, known[:, None] * (estimate["position"] - truth["position"]))

    axes = panel("Consistency of the estimate: 1 is ideal", "NEES a degree of freedom")
    axes.plot(time, estimate["nees"], linewidth=0.7, **_TRUTH)
    axes.axhline(1.0, linewidth=1, **_REFERENCE)
    axes.set_ylim(bottom=0)

    if walks:
        _legs(panel, log)
    for name, values in () if walks else command.items():
        _curves(panel(f"Command: {name.replace('_', ' ')}", log.units[name]), time, values)
    for unused in panels:
        unused.remove()
    return page


def _legs(panel: Callable[[str, str], Any], log: Log) -> None:
    rows = slice(None, None, 1 + len(log.time) // _MAX_POINTS)
    time, forces = log.time[rows], log.truth["foot_force"][rows].reshape(-1, 4, 3)
    axes = panel("Gait: feet on the ground", "")
    heights = log.truth["foot_position"][rows, 2::3]
    for i, down in enumerate((heights <= heights.min()).T):
        axes.fill_between(
            time, i - 0.35, i + 0.35, where=down, step="mid", color=_COLORS[i], linewidth=0
        )
    axes.set_yticks(range(4), _FEET)
    axes.invert_yaxis()
    _curves(panel("Vertical forces", "N"), time, forces[:, :, 2], _FEET)

    used = np.hypot(forces[..., 0], forces[..., 1]).sum(axis=1) / np.maximum(
        forces[..., 2].sum(axis=1), 1e-9
    )
    panel("Friction in use", "sideways over vertical force").plot(
        time, used, linewidth=0.7, **_TRUTH
    )
    tilt = np.degrees(tilts(log.truth["orientation"][rows]))
    panel("Tilt", "from the vertical [°]").plot(time, tilt, linewidth=0.7, **_TRUTH)


def _curves(axes: Any, time: Array, values: Array, labels: Sequence[str] = "xyz") -> None:
    """Draw each column. They get a legend if there are as many of them as labels."""
    if values.shape[1] != len(labels):
        axes.plot(time, values, linewidth=0.8)
        return
    for column, color, label in zip(values.T, _COLORS, labels, strict=False):
        axes.plot(time, column, color=color, label=label, linewidth=0.8)
    _legend(axes)


def _legend(axes: Any) -> None:
    style = {"ncols": 4, "frameon": False, "fontsize": 8, "handlelength": 1.2, "columnspacing": 0.8}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, **style)
