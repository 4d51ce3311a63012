"""What the commands print. Progress and warnings go to stderr, and the result to stdout."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from robot_dynamics.analysis.findings import Findings
from robot_dynamics.results.log import Log
from robot_dynamics.results.summary import all_warnings, metric_rows

stdout = Console(markup=False, highlight=False, emoji=False)
_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_BAR = 24
_PLAIN_PERIOD = 2.0  # [s] between progress lines where they cannot be redrawn


def say(line: str) -> None:
    """Print a line above the progress line."""
    _stderr.print(line)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


class Progress:
    """A live line on a terminal, and a plain one now and then elsewhere."""

    def __init__(self, name: str, duration: float | None) -> None:
        self._name, self._duration = name, duration
        self._live = Live(
            console=_stderr, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._printed = time.monotonic()

    def __enter__(self) -> Progress:
        if _stderr.is_terminal:
            self._live.start()
            self._live.update(Text(f"{self._name}  starting"), refresh=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def update(self, now: float, error: float | None) -> None:
        """Show the simulated time [s], and the distance [m] from the reference."""
        line = f"{self._name}  t = {now:.1f} s"
        if self._duration:
            line += f" of {self._duration:g}  {_bar(now / self._duration)}"
        if error is not None:
            line += f"  error {100 * error:.1f} cm"
        self.show(line)

    def show(self, line: str) -> None:
        """Show any line."""
        if _stderr.is_terminal:
            self._live.update(Text(line), refresh=True)
        elif time.monotonic() - self._printed > _PLAIN_PERIOD:
            self._printed = time.monotonic()
            say(line)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Give a function that shows a task, and the fraction of it that is done."""
    with Progress("", None) as progress:
        yield lambda task, fraction: progress.show(
            f"{task}  {_bar(fraction)} {min(fraction, 1):.0%}"
        )


def _bar(fraction: float) -> str:
    done = round(_BAR * min(max(fraction, 0.0), 1.0))
    return f"[{'#' * done}{'.' * (_BAR - done)}]"


def show_findings(findings: Findings, report: Path | None, as_json: bool) -> None:
    """Print an analysis. As JSON, its notes go to stderr."""
    lines = list(findings.notes)
    if report:
        lines += [f"wrote: {report.parent / name}" for name in findings.files]
        lines.append(f"report: {report}")
    if as_json:
        print(json.dumps(findings.data))
        for line in lines:
            say(line)
        return

    for each in findings.tables:
        table = Table(*each.headings, box=None, pad_edge=False)
        for column in table.columns:
            column.overflow = "fold"
        for row in each.rows:
            table.add_row(*row)
        stdout.print(Text(each.caption, "bold"), table, "")
    for line in lines:
        stdout.print(line, soft_wrap=True)


def show_result(log: Log, report: Path | None, as_json: bool, said: set[str]) -> None:
    """Print the outcome, and the warnings that are not among those already `said`."""
    warn(
        warning for warning in all_warnings(log) if not any(line.endswith(warning) for line in said)
    )
    if log.failure or (log.robots and not log.passed):  # The table names no robot.
        say(log.summary)
    if as_json:
        verdict = {"passed": log.passed, "outcome": log.outcome, "failure": log.failure}
        print(json.dumps({**verdict, "metrics": log.metrics}))
        if report:
            say(f"report: {report}")
        return

    table = Table("metric", "value", "expected", box=None, pad_edge=False)
    for name, value, wanted, passed in metric_rows(log):
        judged = Text(f"{wanted}  {'ok' if passed else 'FAILED'}", "green" if passed else "red")
        table.add_row(name, value, judged if wanted else "")
    stdout.print(table)
    colour = {"passed": " green", "completed": ""}.get(log.outcome, " red")
    outcome = Text(log.outcome, f"bold{colour}")
    where = f"\nreport: {report}" if report else ""
    stdout.print(Text.assemble(f"\n{log.name}: ", outcome, where), soft_wrap=True)
