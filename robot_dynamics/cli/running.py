"""`compile`, and what `sim` and `run` share: getting ready, and the files made from a log."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from robot_dynamics.cli import display, interrupts
from robot_dynamics.cli.compiling import compile_parts
from robot_dynamics.cli.main import INTERRUPTED_STATUS
from robot_dynamics.core.errors import RobotDynamicsError
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.recording.folder import CSV, REPORT, discard
from robot_dynamics.results.log import Log
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.view.report.report import write_report

_COMPILING = "Compiling for this machine. This takes 15 to 40 s, and only the first time."


def compile_scenarios(scenarios: Sequence[str]) -> None:
    for scenario in scenarios or shipped_scenarios():
        with getting_ready():
            compile_parts(build(load(scenario)))
        print(f"{scenario} is compiled")


@contextlib.contextmanager
def getting_ready() -> Iterator[list[Path]]:
    """Explain a long compile, and if the run never starts, discard the folders put in the list."""
    made: list[Path] = []

    def clean_up() -> None:
        for directory in made:
            discard(directory)

    try:
        with interrupts.compiling(_COMPILING, clean_up):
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


def warn(stack: Stack) -> set[str]:
    """Print the scenario's warnings, and return them."""
    for warning in stack.warnings:
        display.say(f"warning: {warning}")
    return set(stack.warnings)


def exit_status(log: Log) -> int:
    return INTERRUPTED_STATUS if log.outcome == "interrupted" else int(not log.passed)
