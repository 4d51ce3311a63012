"""The figures of a run, or of two runs laid over each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from robot_dynamics.results.charts import estimate, mechanics, motion
from robot_dynamics.results.charts.chart import ESTIMATE, INPUTS, MECHANICS, MOTION, Sections
from robot_dynamics.results.log import Log
from robot_dynamics.robots.family import family_of_log
from robot_dynamics.view.plots.charts import RUN_COLORS, Run, draw, draw_nees
from robot_dynamics.view.plots.panels import Panels
from robot_dynamics.view.plots.paths import draw_paths


@np.errstate(all="ignore")  # A run that diverged is full of infinities.
def figures(logs: Sequence[Log]) -> dict[str, Figure]:
    """Return the figures of one log or two, by heading. Of a team, most show the first robot."""
    names = RUN_COLORS if len(logs) > 1 else [""]
    teams = [Run(log, name) for log, name in zip(logs, names, strict=True) if len(log.time) > 1]
    if not all(run.log.truth for run in teams):  # Then both are shown as they were estimated.
        teams = [replace(run, log=replace(run.log, truth={})) for run in teams]
    runs = [replace(run, log=run.log.of_robot(0)) for run in teams]
    sections = [_sections(run.log) for run in runs]
    headings = dict.fromkeys(heading for own in sections for heading in own)
    found = {}
    for heading in sorted(
        headings, key=lambda heading: (heading == MECHANICS, heading == ESTIMATE)
    ):
        page = Panels()
        if heading == MOTION:
            draw_paths(page, teams)
            draw(page, teams, [motion.team(run.log) for run in teams])
        page.subject = _subject(teams)
        draw(page, runs, [own.get(heading, ()) for own in sections])
        if heading == ESTIMATE:
            draw_nees(page, runs)
        if page.used:
            found[heading] = page.finish()
    return found


def _sections(log: Log) -> Sections:
    """Return the charts that suit any robot, with those that its family adds or replaces."""
    found: Sections = {
        MOTION: motion.tracking(log) if log.truth else motion.estimated_states(log),
        INPUTS: mechanics.inputs(log),
        ESTIMATE: estimate.errors(log) if log.truth else estimate.uncertainty(log),
        MECHANICS: mechanics.multibody(log),
    }
    return found | family_of_log(log).charts(log) if log.truth else found


def _subject(runs: Sequence[Run]) -> str:
    """Return what tells which robot of a team is shown."""
    firsts = {run.name: run.log.robots[0] for run in runs if run.log.robots}
    if len(firsts) == len(runs) and len(names := set(firsts.values())) == 1:
        return f"{names.pop()}: "
    return "".join(f"{robot} of {run}: " for run, robot in firsts.items())
