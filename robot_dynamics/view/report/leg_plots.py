"""A quadruped's gait, and the forces on its feet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.colors import to_rgb

from robot_dynamics.core.signals import Mask
from robot_dynamics.results.log import Log
from robot_dynamics.robots.legged.models.feet import FEET
from robot_dynamics.view.plots.charts import Chart, Run, draw, mark_time
from robot_dynamics.view.plots.panels import COLORS, Panels, legend
from robot_dynamics.view.plots.thinning import means

_NAMES = tuple(foot.replace("_", " ") for foot in FEET)
_CLOSE_UP = 2.0  # [s]
_LOADED = 0.02  # of the largest force. Under that, a foot's friction says nothing.


def legs(page: Panels, runs: Sequence[Run]) -> None:
    """Add the gait and the forces of those runs that have feet, whole and close up."""
    runs = [run for run in runs if "foot_force" in run.log.truth]
    if not runs:
        return
    _gait(page, runs, "Gait: feet on the ground", [np.s_[:]] * len(runs))
    time, touching = runs[0].log.time, _touching(runs[0].log)
    landings, near = time[1:][(touching[1:] & ~touching[:-1]).any(axis=1)], None
    if len(landings) and time[-1] - time[0] > 2 * _CLOSE_UP:
        # Around the median touchdown the robot is likely to be walking.
        span = landings[len(landings) // 2] + np.multiply((-0.5, 0.5), _CLOSE_UP)
        rows = [slice(*np.searchsorted(run.log.time, span)) for run in runs]
        if len(time[rows[0]]) > 1:
            _gait(page, runs, "Gait, close up", rows)
            near = None if runs[0].name else rows[0]
    draw(page, runs, [list(_forces(run.log, near)) for run in runs])


def _touching(log: Log) -> Mask:
    if "contact_force" in log.truth:
        return log.truth["foot_force"][:, 2::3] > 0
    heights = log.truth["foot_position"][:, 2::3]
    return np.asarray(heights <= np.fmin.reduce(heights, axis=None))


def _gait(page: Panels, runs: Sequence[Run], title: str, spans: Sequence[slice]) -> None:
    """Where steps are too many to tell apart, a bar's shade is its share of time on the ground."""
    axes, width, ends = page.panel(title, ""), 0.7 / len(runs), []
    for k, (run, rows) in enumerate(zip(runs, spans, strict=True)):
        if len(time := run.log.time[rows]) < 2:
            continue
        ends += [time[0], time[-1]]
        for i, down in enumerate(_touching(run.log)[rows].T):
            color, top = run.color if run.name else COLORS[i], i - 0.35 + k * width
            bar = 1.0 - means(down, 4000)[None, :, None] * np.subtract(1.0, to_rgb(color))
            axes.imshow(bar, extent=(*ends[-2:], top + width, top), aspect="auto", zorder=0.9)
        axes.plot([], color=run.color, label=run.name or None)
    mark_time(axes, runs)
    axes.set_yticks(range(4), _NAMES)
    axes.set(xlim=(min(ends), max(ends)), ylim=(3.7, -0.5))
    legend(axes)


def _forces(log: Log, close_up: slice | None) -> Iterator[Chart]:
    forces = log.truth["foot_force"].reshape(-1, 4, 3)
    loads, most = forces[:, :, 2], log.bounds.get("foot_load")
    yield Chart("Vertical force", "N", loads, _NAMES, bounds=most)
    if close_up:
        yield Chart("Vertical force, close up", "N", loads, _NAMES, bounds=most, rows=close_up)
    sideways = np.hypot(forces[..., 0], forces[..., 1])
    yield Chart("Sideways force", "N", sideways, _NAMES)
    loaded = loads > _LOADED * np.fmax.reduce(loads, axis=None)
    used, grip = np.where(loaded, sideways / loads, 0.0), log.bounds.get("foot_grip")
    yield Chart("Friction in use: sideways over vertical force", "N/N", used, _NAMES, bounds=grip)
