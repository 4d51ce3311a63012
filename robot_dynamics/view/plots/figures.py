"""The figures of a run, or of two runs laid over each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robot_dynamics.results.log import GROUPS, Log
from robot_dynamics.view.plots.charts import RUNS, Run, draw
from robot_dynamics.view.plots.panels import Panels
from robot_dynamics.view.report import external_plots, motion_plots
from robot_dynamics.view.report.estimate_plots import estimates
from robot_dynamics.view.report.input_plots import inputs
from robot_dynamics.view.report.joint_plots import mechanics
from robot_dynamics.view.report.leg_plots import legs


@np.errstate(all="ignore")  # A run that diverged is full of infinities.
def figures(logs: Sequence[Log]) -> dict[str, Figure]:
    """Return the figures of one log or two, by heading. Of a team, most show the first robot."""
    names = RUNS if len(logs) > 1 else [""]
    whole = [Run(log, name) for log, name in zip(logs, names, strict=True) if len(log.time) > 1]
    runs = [replace(run, log=_first_robot(run.log)) for run in whole]
    headings = "Motion", "Inputs and their limits", "Gait and forces", "Estimate", "Mechanics"
    motion, limits, _, estimate, _ = pages = [Panels() for _ in headings]
    if all(run.log.truth for run in runs):
        _against_truth(pages, whole, runs)
    else:  # An external plant sends none.
        external_plots.estimated_paths(motion, runs)
        states, claims = external_plots.estimated_states, external_plots.uncertainties
        for page, charts in ((motion, states), (limits, inputs), (estimate, claims)):
            draw(page, runs, [list(charts(run.log)) for run in runs])
    return {
        heading: page.finish() for heading, page in zip(headings, pages, strict=True) if page.used
    }


def _against_truth(pages: Sequence[Panels], whole: Sequence[Run], runs: Sequence[Run]) -> None:
    motion, limits, feet, estimate, joints = pages
    motion_plots.from_above(motion, whole)
    draw(motion, whole, [list(motion_plots.team(run.log)) for run in whole])
    for page in pages:
        page.subject = _subject(whole)
    for page, charts in ((motion, motion_plots.tracking), (limits, inputs), (joints, mechanics)):
        draw(page, runs, [list(charts(run.log)) for run in runs])
    legs(feet, runs)
    estimates(estimate, runs)


def _subject(runs: Sequence[Run]) -> str:
    """Return what tells which robot of a team is shown."""
    firsts = {run.name: run.log.robots[0] for run in runs if run.log.robots}
    if len(firsts) == len(runs) and len(names := set(firsts.values())) == 1:
        return f"{names.pop()}: "
    return "".join(f"{robot} of {run}: " for run, robot in firsts.items())


def _first_robot(log: Log) -> Log:
    if not log.robots:
        return log
    groups: Any = {g: {k: v[:, 0] for k, v in getattr(log, g).items()} for g in GROUPS}
    return replace(log, **groups)
