"""The figures of a run without ground truth: its estimate, its reference and its commands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.results.log import Log
from robot_dynamics.view.plots.charts import Chart, Run, spoken
from robot_dynamics.view.plots.panels import REFERENCE, Panels, legend
from robot_dynamics.view.plots.thinning import trace
from robot_dynamics.view.report.motion_plots import MAX_BLOCKS, is_rotation

_NAMES = ("estimate", "reference")


def estimated_paths(page: Panels, runs: Sequence[Run]) -> None:
    """Add the estimated paths of the runs that have a position in a plane or in space."""
    runs = [r for r in runs if r.log.estimate.get("position", np.empty(0)).shape[-1] in (2, 3)]
    if not runs:
        return
    axes: Any = page.panel("From above", "y [m]", "x [m]", tall=1.6)
    for run in runs:
        estimate, reference = run.log.estimate, run.log.reference
        label = f"{run.name} estimate".strip()
        axes.plot(*trace(estimate["position"][:, :2]).T, color=run.color, lw=1.1, label=label)
        if "position" in reference and np.isfinite(reference["position"]).any():
            label = f"{run.name} reference".strip()
            axes.plot(*trace(reference["position"][:, :2]).T, lw=0.8, label=label, **REFERENCE)
    axes.set_aspect("equal", adjustable="datalim")
    legend(axes)


def estimated_states(log: Log) -> Iterator[Chart]:
    """Yield each block of the estimate, beside its reference if it has one."""
    for name in [name for name in log.estimate if name in log.axes][:MAX_BLOCKS]:
        values, wanted = log.estimate[name], log.reference.get(name)
        if is_rotation(log, name):
            wanted = None if wanted is None else np.degrees(headings(wanted))[:, None]
            yield Chart("Heading", "°", np.degrees(headings(values))[:, None], [""], wanted, _NAMES)
        else:
            yield Chart(spoken(name), log.units[name], values, log.axes[name], wanted, _NAMES)


def uncertainties(log: Log) -> Iterator[Chart]:
    """Yield the standard deviation that the filter claims for the first block of its state."""
    first = next(iter(log.estimate))
    covariance = log.estimate.get("pose_covariance", log.estimate.get("covariance"))
    if covariance is not None and np.isfinite(covariance).any() and not is_rotation(log, first):
        variances = np.diagonal(covariance, axis1=1, axis2=2)[:, : len(log.axes[first])]
        title = f"{spoken(first)}: standard deviation"
        yield Chart(title, log.units[first], np.sqrt(variances), log.axes[first], settles=True)
