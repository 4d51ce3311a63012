"""What the commands that run a scenario share: preparing it, and the files made from its log."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robot_dynamics.cli.compiling import compiling
from robot_dynamics.cli.interrupts import INTERRUPTED_STATUS
from robot_dynamics.core.errors import InputError, RobotDynamicsError
from robot_dynamics.recording.folder import CSV, REPORT, discard
from robot_dynamics.results.log import Log
from robot_dynamics.view.report.report import write_report

if TYPE_CHECKING:  # The page is imported only if it is asked for.
    from robot_dynamics.view.page.server import PageOptions


def page_options(view: bool, **given: Any) -> PageOptions | None:
    """Return what --view, --host, --port and --wait ask for."""
    if view:
        from robot_dynamics.cli.page import checked_options

        return checked_options(**given)
    if any(value is not None for value in given.values()):
        raise InputError("--host, --port and --wait are for --view.")
    return None


@contextlib.contextmanager
def preparing() -> Iterator[list[Path]]:
    """Show any compiling, and if the run never starts, discard the folders put in the list."""
    made: list[Path] = []

    def clean_up() -> None:
        for directory in made:
            discard(directory)

    try:
        with compiling(clean_up):
            yield made
    except RobotDynamicsError:
        clean_up()
        raise


def write_files(log: Log, directory: Path, csv: bool) -> Path | None:
    """Write what is made from the log, and return the report's path."""
    if not log.estimate:  # The monitor had no room for it.
        return None
    report, saved = None, len(log.warnings)
    with log.warning_if_unwritten(REPORT):
        report = write_report(log, directory)
    if csv:
        from robot_dynamics.recording.writers.csv_export import export_csv

        with log.warning_if_unwritten(CSV):
            export_csv(log, directory)
    if len(log.warnings) > saved:  # The folder should say what it lacks.
        with contextlib.suppress(OSError):
            log.save_result(directory)
    return report


def exit_status(log: Log) -> int:
    return INTERRUPTED_STATUS if log.outcome == "interrupted" else int(not log.passed)
