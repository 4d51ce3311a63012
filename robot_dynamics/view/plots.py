"""The figure of a run."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robot_dynamics.recording.log import Log
from robot_dynamics.signals import Array

_MAX_POINTS = 4000  # a curve
_COLORS = ("#d1495b", "#2e8b57", "#30638e")
_TRUTH, _REFERENCE = {"color": "#30638e"}, {"color": "#555555", "linestyle": "--"}


def figure(log: Log) -> Figure:
    """Return the plots of a log that has at least two rows."""
    rows = slice(None, None, 1 + len(log.time) // _MAX_POINTS)
    time = log.time[rows]
    truth, estimate, reference, command = (
        {name: array[rows] for name, array in group.items()}
        for group in (log.truth, log.estimate, log.reference, log.command)
    )
    height = 3 + (len(command) + 1) // 2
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

    axes = panel("Velocity, reference dashed", "world frame [m/s]")
    _curves(axes, time, truth["velocity"])
    axes.plot(time, reference["velocity"], linewidth=0.7, **_REFERENCE)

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

    for name, values in command.items():
        _curves(panel(f"Command: {name.replace('_', ' ')}", log.units[name]), time, values)
    for unused in panels:
        unused.remove()
    return page


def _curves(axes: Any, time: Array, values: Array) -> None:
    for i, column in enumerate(values.T):
        if values.shape[1] == 3:
            axes.plot(time, column, color=_COLORS[i], label="xyz"[i], linewidth=0.8)
        else:
            axes.plot(time, column, linewidth=0.8)
    if values.shape[1] == 3:
        _legend(axes)


def _legend(axes: Any) -> None:
    style = {"ncols": 4, "frameon": False, "fontsize": 8, "handlelength": 1.2, "columnspacing": 0.8}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, **style)
