"""`run`: run a scenario as ROS 2 nodes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from robot_dynamics.cli import display, interrupts
from robot_dynamics.cli.compiling import compile_nodes
from robot_dynamics.cli.runs import exit_status, page_options, preparing, write_files
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import ExternalNode
from robot_dynamics.recording.recovery import recovered_log
from robot_dynamics.results.log import Log
from robot_dynamics.ros import transport
from robot_dynamics.ros.environment import free_domain, require_ros
from robot_dynamics.ros.processes import check_namespace, plan
from robot_dynamics.ros.runner import Runner
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load, parse_overrides
from robot_dynamics.scenario.stack import Stack


def main(
    scenario: str,
    assignments: Sequence[str],
    out: str | None,
    as_json: bool,
    csv: bool,
    lockstep: bool,
    isolated: bool,
    namespace: str,
    nodes: str,
    **page: Any,
) -> int:
    view = page_options(**page)
    with preparing() as made:
        stack = build(load(scenario, parse_overrides(assignments)))
        require_ros()
        namespace = check_namespace(namespace)
        if nodes and isolated:
            raise InputError(
                "with --isolated, the other nodes would not find these. Drop one flag."
            )
        directory, processes = plan(stack, lockstep, out, csv, view, nodes)
        made.append(directory)
        display.warn(stack.warnings)
        display.warn(transport.warnings(stack.external or bool(nodes)))
        compile_nodes(stack)

    said = set(stack.warnings)

    def say(line: str) -> None:
        said.add(line)
        display.say(line)
        if view:
            from robot_dynamics.cli.page import open_if_announced

            open_if_announced(line)

    interrupts.stop_event()  # A late signal must not cut the report short.
    with (
        free_domain() if isolated else contextlib.nullcontext() as domain,
        display.Progress(stack.source.name, stack.duration) as progress,
    ):
        if isolated:
            say(f"ROS_DOMAIN_ID={domain}")
        with Runner(directory, processes, say, progress.update, domain, namespace) as runner:
            ours = (p for p in stack.estimator_and_controllers if not isinstance(p, ExternalNode))
            if stack.external and any(stack.keys[part.name][0] == "controller" for part in ours):
                say("No command goes out until the service 'enable' gets true.")
            unrecorded = all(process.name != "monitor" for process in processes)
            if stack.external or unrecorded:
                say(f"Running {', '.join(process.name for process in processes)} until Ctrl-C.")
            if unrecorded:
                runner.serve()
                return 0
            log = runner.run(partial(_recover, stack, directory))
    display.show_result(log, write_files(log, directory, csv), as_json, said)
    return exit_status(log)


def _recover(stack: Stack, directory: Path, failure: str) -> Log:
    """Save what can be saved of a run whose monitor was killed."""
    log = recovered_log(directory, stack, failure)
    log.save(directory)
    return log
