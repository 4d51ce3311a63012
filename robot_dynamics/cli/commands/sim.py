"""`sim`: run a scenario offline."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robot_dynamics.cli import display, interrupts
from robot_dynamics.cli.compiling import compile_parts
from robot_dynamics.cli.runs import exit_status, page_options, preparing, write_files
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import SECOND
from robot_dynamics.recording.folder import output_directory, save_scenario
from robot_dynamics.results.data import INTERRUPTED
from robot_dynamics.results.log import Log
from robot_dynamics.results.storage import reserved
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.files.snapshot import Snapshot
from robot_dynamics.scenario.source import load, parse_overrides
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.simulation.offline import OfflineDriver

if TYPE_CHECKING:  # The page is imported only if it is asked for.
    from robot_dynamics.cli.page import LiveView


def main(
    scenario: str,
    assignments: Sequence[str],
    out: str | None,
    as_json: bool,
    csv: bool,
    **page: Any,
) -> int:
    """With --json alone, files are written only if the run breaks down."""
    view = page_options(**page)
    with preparing() as made:
        stack = build(load(scenario, parse_overrides(assignments)))
        simulation = OfflineDriver(stack, watched=bool(view))
        directory = output_directory(out, stack.source.name) if out or csv else None
        snapshot = None
        if directory:
            save_scenario(stack.source, directory)
            made.append(directory)
        elif view or not as_json:
            snapshot = Snapshot(stack.source)
        display.warn(warnings := stack.warnings)
        compile_parts(stack)
        if view:
            from robot_dynamics.cli.page import watching
            from robot_dynamics.view.page.controls import initial_scene

            scene = initial_scene(stack)
    simulation.reset()
    if directory:
        simulation.record(directory)

    stop = interrupts.stop_event()
    with contextlib.ExitStack() as serving:
        live = None
        if view:
            simulation.attach(scene)
            live = serving.enter_context(watching(simulation, scene, view))
        with reserved(directory):
            _simulate(simulation, live, stop, as_json)
            log, report = simulation.log(), None
        if log.failure or not as_json:
            directory = directory or _folder_after_run(stack, snapshot, log)
        if directory:
            simulation.save_inputs(directory)
            log.save(directory)
            report = write_files(log, directory, csv)
        if live:
            live.finish(log, directory)
    display.show_result(log, report, as_json, set(warnings))
    return exit_status(log)


def _simulate(
    simulation: OfflineDriver, live: LiveView | None, stop: threading.Event, as_json: bool
) -> None:
    stack = simulation.stack
    # What a user's own controller prints must not end up in the JSON.
    with (
        display.Progress(stack.source.name, stack.duration) as progress,
        contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout),
    ):
        if live:
            live.run(stop, progress.update)
        while not (simulation.finished or stop.is_set()):
            simulation.advance(1.0)
            progress.update(simulation.now / SECOND, None)
    if not simulation.finished and stack.duration is not None:
        simulation.failure = f"{INTERRUPTED} at t = {simulation.now / SECOND:.2f} s"


def _folder_after_run(stack: Stack, snapshot: Snapshot | None, log: Log) -> Path | None:
    """Make a folder for a finished run. If that fails, the result is still printed."""
    try:
        directory = output_directory(None, stack.source.name)
        save_scenario(snapshot or stack.source, directory)
    except InputError as error:
        log.warnings.append(f"nothing was saved: {error}")
        return None
    return directory
