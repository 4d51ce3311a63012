"""`sim`, `run` and `compile`."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from robot_dynamics.cli import display, viewing
from robot_dynamics.cli.main import INTERRUPTED_STATUS
from robot_dynamics.errors import InputError, RunError
from robot_dynamics.files.shipped import shipped_scenarios
from robot_dynamics.parts.part import breakdown
from robot_dynamics.recording.folder import CSV, REPORT, discard, output_directory, reserved
from robot_dynamics.recording.log import INTERRUPTED, Log
from robot_dynamics.ros.environment import free_domain, require_ros
from robot_dynamics.ros.main import STOP_SIGNALS
from robot_dynamics.ros.processes import check_namespace, plan
from robot_dynamics.ros.runner import Runner
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load, parse_overrides
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.signals import SECOND
from robot_dynamics.simulation.offline import Simulation
from robot_dynamics.view.page.controls import opening_scene
from robot_dynamics.view.page.server import PageOptions
from robot_dynamics.view.report.report import write_report

_COMPILING = "Compiling for this machine. This takes 20 to 50 s, and only the first time."


def offline(
    scenario: str,
    assignments: Sequence[str],
    out: str | None,
    as_json: bool,
    csv: bool,
    view: PageOptions | None,
) -> int:
    """With --json alone, files are written only if the run breaks down."""
    with _getting_ready() as made:
        stack = build(load(scenario, parse_overrides(assignments)))
        simulation = Simulation(stack, watched=bool(view))
        directory = output_directory(out, stack.source.name) if out or csv else None
        made += [directory] if directory else []
        said = _warn(stack)
        _compile(stack)
        scene = opening_scene(stack) if view else None
    simulation.reset()
    if directory:
        stack.source.save(directory)
        simulation.record(directory)

    stop = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    with contextlib.ExitStack() as serving:
        live = None
        if view and scene:
            simulation.attach(scene)
            live = serving.enter_context(viewing.watching(simulation, scene, view))
        with reserved(directory):
            _simulate(simulation, live, stop, as_json)
            log, report = simulation.log(), None
        if log.failure or not as_json:
            directory = directory or _late_folder(stack, log)
        if directory:
            log.save(directory)
            report = _write(log, directory, csv)
        if live:
            live.leave(log, directory)
    display.show_result(log, report, as_json, said)
    return _status(log)


def _simulate(
    simulation: Simulation, live: viewing.Live | None, stop: threading.Event, as_json: bool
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


def on_ros(
    scenario: str,
    assignments: Sequence[str],
    out: str | None,
    as_json: bool,
    csv: bool,
    lockstep: bool,
    isolated: bool,
    namespace: str,
    nodes: str,
    view: PageOptions | None,
) -> int:
    with _getting_ready() as made:
        stack = build(load(scenario, parse_overrides(assignments)))
        require_ros()
        namespace = check_namespace(namespace)
        if nodes and isolated:
            raise InputError(
                "with --isolated, the other nodes would not find these. Drop one flag."
            )
        directory, processes = plan(stack, lockstep, out, csv, view, nodes)
        made.append(directory)
        said = _warn(stack)
        _compile(stack)

    def say(line: str) -> None:
        said.add(line)
        display.say(line)
        if view and (url := re.search(r"viewer\]?: view: (http://\S+)", line)):
            viewing.open_browser(url[1])

    with (
        free_domain() if isolated else contextlib.nullcontext() as domain,
        display.Progress(stack.source.name, stack.duration) as progress,
    ):
        if isolated:
            say(f"ROS_DOMAIN_ID={domain}")
        with Runner(directory, processes, say, progress.update, domain, namespace) as runner:
            if stack.external:
                if any(key[0] == "controller" for key in stack.keys.values()):
                    say("No command goes out until the service 'enable' gets true.")
                say("Nothing is recorded of an external plant.")
            if all(process.name != "monitor" for process in processes):
                say(f"Running {', '.join(process.name for process in processes)} until Ctrl-C.")
                runner.serve()
                return 0
            log = runner.run()
    display.show_result(log, _write(log, directory, csv), as_json, said)
    return _status(log)


def compile_scenarios(scenarios: Sequence[str]) -> None:
    for scenario in scenarios or shipped_scenarios():
        with _getting_ready():
            _compile(build(load(scenario)))
        print(f"{scenario} is compiled")


@contextlib.contextmanager
def _getting_ready() -> Iterator[list[Path]]:
    """Explain a long compile, and if the run never starts, discard the folders put in the list."""
    made: list[Path] = []

    def leave(*_: object) -> None:
        # A KeyboardInterrupt inside LLVM's callbacks would be printed, and then ignored.
        for directory in made:
            discard(directory)
        os._exit(INTERRUPTED_STATUS)

    handlers = {number: signal.signal(number, leave) for number in STOP_SIGNALS}
    try:
        with display.if_slow(_COMPILING):
            yield made
    except RunError:
        for directory in made:
            discard(directory)
        raise
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _late_folder(stack: Stack, log: Log) -> Path | None:
    """Make a folder for a run that is over, which is not to be lost for want of one."""
    try:
        directory = output_directory(None, stack.source.name)
        stack.source.save(directory)
    except (InputError, OSError) as error:
        log.warnings.append(f"nothing was saved: {error}")
        return None
    return directory


def _write(log: Log, directory: Path, csv: bool) -> Path | None:
    """Write what is made from the log, and return the report's path."""
    if not log.truth:  # The monitor had no room for it.
        return None
    report = None
    with log.unless_the_disk_fails(REPORT, directory):
        report = write_report(log, directory)
    if csv:
        from robot_dynamics.recording.csv_export import export_csv

        with log.unless_the_disk_fails(CSV, directory):
            export_csv(log, directory)
    return report


def _warn(stack: Stack) -> set[str]:
    for warning in stack.warnings:
        display.say(f"warning: {warning}")
    return set(stack.warnings)


def _compile(stack: Stack) -> None:
    for part in stack.followers if stack.external else stack.parts:
        try:
            part.prepare()
        except Exception as error:
            raise RunError(breakdown(part, error, 0)) from error


def _status(log: Log) -> int:
    return INTERRUPTED_STATUS if log.outcome == "interrupted" else int(not log.passed)
