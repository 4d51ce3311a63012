"""The figures of a run, or of two runs laid over each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.results.charts import estimate, mechanics, motion
from robot_dynamics.results.charts.chart import ESTIMATE, INPUTS, MECHANICS, MOTION, Sections
from robot_dynamics.results.charts.family import family_of_log
from robot_dynamics.results.data import LogData
from robot_dynamics.results.plots.catalog import Catalog
from robot_dynamics.results.plots.charts import RUN_COLORS, Run, draw, draw_nees
from robot_dynamics.results.plots.panels import Panels
from robot_dynamics.results.plots.paths import draw_paths
from robot_dynamics.results.plots.plot import Plots


def section_figures(catalog: Catalog) -> Plots:
    """Return a figure for each section of the report."""
    return Plots({name: catalog.figure(name) for name in catalog.sections.values()})


@np.errstate(all="ignore")  # A run that diverged is full of infinities.
def draw_logs(
    logs: Sequence[LogData], robot: str | None = None, labels: Sequence[str] = ("A", "B")
) -> Catalog:
    """Return the plots of one log or two. Of a team most show one `robot`, by default the first."""
    teams = [run for run in _runs(logs, robot, labels) if len(run.log.time) > 1]
    if not all(run.log.truth for run in teams):  # Then both are shown as they were estimated.
        teams = [replace(run, log=replace(run.log, truth={})) for run in teams]
    runs = [replace(run, log=run.log.of_robot(run.robot)) for run in teams]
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
        if page.names:
            found[heading] = page
    return Catalog(found)


def _runs(logs: Sequence[LogData], robot: str | None, labels: Sequence[str]) -> list[Run]:
    """Check the user's choices, and give each log its label, colour and robot."""
    if not isinstance(logs[-1], LogData):
        raise InputError(f"got {logs[-1]!r:.60}. Give a log, as from rd.Log.load(DIR).", "compare")
    texts = labels if isinstance(labels, list | tuple) else ()
    if len(texts) != 2 or len({text for text in texts if isinstance(text, str) and text}) != 2:
        raise InputError(f"got {labels!r:.60}. Give two different texts.", "labels")
    for names in [log.robots for log in logs if log.robots] or [[]]:
        if robot is not None and robot not in names:
            raise InputError(f"the log has no robot '{robot}'. {choices(robot, names)}", "robot")
    shown = [log.robots.index(robot) if robot and log.robots else 0 for log in logs]
    return list(map(Run, logs, labels if len(logs) > 1 else [""], RUN_COLORS, shown))


def _sections(log: LogData) -> Sections:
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
    shown = {run.name: run.log.robots[run.robot] for run in runs if run.log.robots}
    if len(shown) == len(runs) and len(names := set(shown.values())) == 1:
        return f"{names.pop()}: "
    return "".join(f"{robot} of {run}: " for run, robot in shown.items())
