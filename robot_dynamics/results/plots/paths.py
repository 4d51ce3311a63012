"""The panel that shows from above where the robots went."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Circle

from robot_dynamics.core.signals import Array
from robot_dynamics.results.charts.family import family_of_log
from robot_dynamics.results.plots.charts import Run, are_equal
from robot_dynamics.results.plots.legends import legend
from robot_dynamics.results.plots.panels import COLORS, Panels
from robot_dynamics.results.plots.terrain import TOP_VIEW, draw_terrain
from robot_dynamics.results.plots.thinning import distinct_dots, drawable, thinned_path

_POINT_TOLERANCE = 1e-6  # [m] that a reference may move and still be drawn as a point
_LEAST_VIEW = 0.25  # [m] to each side, so that a hover's jitter is not magnified
_NAMED_EVENTS = 4  # More would crowd the legend.


def draw_paths(page: Panels, runs: Sequence[Run]) -> None:
    """Add the paths of the runs that have a position in a plane or in space."""
    positions = ((run, (run.log.truth or run.log.estimate).get("position")) for run in runs)
    shown = [(run, p[..., :2]) for run, p in positions if p is not None and p.shape[-1] in (2, 3)]
    if not shown:
        return
    axes = page.panel("From above", "y [m]", "x [m]", tall=1.6)
    shared = are_equal([(run.log.time, run.log.reference.get("position")) for run, _ in shown])
    for run, position in shown:
        log = run.log
        _scenery(axes, log.scenery)
        if run is shown[0][0]:
            draw_terrain(axes, log)
        paths = position.reshape(len(log.time), -1, 2).swapaxes(0, 1)
        for i, path in enumerate(paths):
            color, label = run.color, run.name or ("truth" if log.truth else "estimate")
            if log.robots and not run.name:
                color, label = COLORS[i % len(COLORS)], log.robots[i] * (len(paths) <= len(COLORS))
            axes.plot(*thinned_path(path).T, color=color, linewidth=1.1, label=label)
            axes.plot(*drawable(path[0]), "o", color=color, markerfacecolor="white", zorder=4)
            axes.plot(*drawable(path[-1]), "o", color=color, zorder=4)
        if not log.robots:
            _estimate_and_reference(axes, run, position, shared)
        for at, what in run.events:
            place = drawable(paths[run.robot, np.searchsorted(log.time, at)])
            # The star is where the robot then was, and not at the goal.
            name = re.sub(r"goal \(.*", "new goal", what)
            label = name if len(log.events) <= _NAMED_EVENTS else "event"
            axes.plot(*place, "*", color=COLORS[4], markersize=10, label=label, zorder=5)
    axes.plot([], "o", color="#555555", markerfacecolor="white", label="start")
    if np.isfinite(corners := axes.dataLim.get_points()).all():
        axes.update_datalim(corners.mean(axis=0) + np.outer((-1, 1), (_LEAST_VIEW, _LEAST_VIEW)))
    axes.set_aspect("equal", adjustable="datalim")
    legend(axes)


def _scenery(axes: Any, scenery: dict[str, Array]) -> None:
    for name, rows in scenery.items():
        if name == "obstacles":
            for ball in rows:
                axes.add_patch(Circle(ball[:2], ball[-1], color="#e3b5b5", lw=0, label="obstacle"))
        elif name == "beacons":
            axes.plot(*rows[:, :2].T, "^", color=COLORS[1], label="beacon")
        elif name not in TOP_VIEW:
            axes.plot(*rows.T, color="#999999", linewidth=0.6, label="edge")


def _estimate_and_reference(axes: Any, run: Run, position: Array, shared: bool) -> None:
    log, known = run.log, run.log.estimate["known"]
    estimate = log.estimate["position"][known, :2]
    size = max(np.ptp(position, axis=0).max(), 2 * _LEAST_VIEW)
    if not run.name and np.abs(estimate - position[known]).max(initial=0) > 0.02 * size:
        dots = estimate[distinct_dots(estimate)]
        axes.plot(*dots.T, ".", label="estimate", color=COLORS[3], ms=1.5, zorder=1.9)
    has_reference = "position" in log.reference and family_of_log(log).steers_body
    if has_reference and len(path := thinned_path(log.reference["position"][:, :2])):
        still = (np.nanmax(path, axis=0) - np.nanmin(path, axis=0)).max() < _POINT_TOLERANCE
        owner = Run(log) if shared else run
        style = owner.reference_style | ({"marker": "x", "linestyle": ""} if still else {})
        axes.plot(*path[: 1 if still else None].T, label=owner.label("reference"), lw=0.8, **style)
