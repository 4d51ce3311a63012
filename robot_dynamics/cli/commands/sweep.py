"""`sweep`: run a scenario over many values or seeds."""

from __future__ import annotations

import contextlib
import shlex
import shutil
import signal
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robot_dynamics.analysis.findings import write_file
from robot_dynamics.analysis.sweep import cluster
from robot_dynamics.analysis.sweep.folder import TABLE, Folder, table
from robot_dynamics.analysis.sweep.study import Study
from robot_dynamics.analysis.sweep.summary import Criteria, ordered, summarise
from robot_dynamics.cli import display
from robot_dynamics.cli.compiling import compiling
from robot_dynamics.cli.interrupts import INTERRUPTED_STATUS
from robot_dynamics.cli.plot_files import save_findings_plots
from robot_dynamics.core.errors import InputError, RunError
from robot_dynamics.core.processes import cores
from robot_dynamics.ros.environment import STOP_SIGNALS
from robot_dynamics.scenario.source import parse_overrides


def main(
    scenario: str,
    assignments: Sequence[str],
    workers: int | None,
    scheduler: str | None,
    out: str | None,
    as_json: bool,
    save_plots: str | None,
    **options: Any,
) -> int:
    """Runs that fail are answers, so the status is 1 only if a search finds nothing that passes."""
    if scheduler is not None and workers is not None:
        raise InputError("--workers is for a local cluster. Leave it out with --scheduler.")
    if workers != 0:
        cluster.require_dask()
    for number in set(STOP_SIGNALS) - {signal.SIGINT}:
        signal.signal(number, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sweep-")))
        # A wrong address is reported at once, since the checks may have to compile.
        remote = None if scheduler is None else stack.enter_context(cluster.remote(scheduler))
        with compiling(lambda: shutil.rmtree(home, True)):
            study = Study(scenario, parse_overrides(assignments), options, home)
        display.warn(study.warnings)
        folder = stack.enter_context(contextlib.closing(Folder(out, study.name, study.definition)))
        if folder.rows:
            display.say(f"Resuming after {len(folder.rows):,} runs.")
        try:
            if study.missing(folder):
                _run(study, folder, remote, workers)
        except KeyboardInterrupt:
            display.say(f"Interrupted. {_how_to_resume(folder)}")
            return INTERRUPTED_STATUS
        except RunError as error:
            raise RunError(f"{error} {_how_to_resume(folder)}") from None
        finally:
            write_file(
                folder.path / TABLE, table(study.plan.keys, ordered(study.plan, folder.rows))
            )
        return _report(study, folder, as_json, save_plots)


def _run(study: Study, folder: Folder, pool: cluster.Cluster | None, workers: int | None) -> None:
    if pool is None:
        with compiling(lambda: shutil.rmtree(study.home, True)):
            study.compile()
    with contextlib.ExitStack() as stack:
        if pool is None and workers != 0:
            count = min(workers or cores(), study.plan.size - len(folder.rows))
            pool = stack.enter_context(cluster.local(max(count, 1), study.home))
        progress = _ProgressLine(
            study, folder, stack.enter_context(display.Progress(study.name, None))
        )
        if pool is None:
            study.run(folder, study.in_series, progress.show)
        else:
            study.run(
                folder,
                lambda jobs: pool.rows(jobs, lambda: progress.show(waiting=not pool.threads)),
                progress.show,
            )


class _ProgressLine:
    def __init__(self, study: Study, folder: Folder, line: display.Progress) -> None:
        self._study, self._rows, self._line = study, folder.rows, line
        self._began, self._before, self._shown = time.monotonic(), len(folder.rows), 0.0

    def show(self, waiting: bool = False) -> None:
        now, done, plan = time.monotonic(), len(self._rows), self._study.plan
        if now - self._shown < 0.2:
            return
        self._shown, failed = now, sum(not row.passed for row in self._rows.values())
        most = "at most " * bool(plan.searched)
        line = f"{self._study.name}  {done:,} of {most}{plan.size:,} runs, {failed:,} failed"
        if waiting:
            line += "  waiting for a worker"
        elif done > self._before:
            left = round((now - self._began) / (done - self._before) * max(plan.size - done, 0))
            line += f"  {left // 60}:{left % 60:02} left"
        self._line.show(line)


def _report(study: Study, folder: Folder, as_json: bool, save_plots: str | None) -> int:
    from robot_dynamics.analysis.sweep.plots import plots

    criteria = Criteria.of(study.first)
    findings = summarise(study.name, criteria, study.plan, folder.rows)
    findings.page = plots(criteria, study.plan, ordered(study.plan, folder.rows))
    report = findings.save(folder.path)
    findings.notes.append(f"table: {folder.path / TABLE}")
    display.show_findings(findings, report, as_json)
    save_findings_plots(findings, folder.path, save_plots, as_json)
    return int(any(found["passing"] is None for found in findings.data.get("found", ())))


def _how_to_resume(folder: Folder) -> str:
    return (
        f"{len(folder.rows):,} runs are saved. To go on, repeat the command with"
        f" --out {shlex.quote(str(folder.path))}"
    )
