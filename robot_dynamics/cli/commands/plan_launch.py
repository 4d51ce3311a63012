"""`plan-launch`: all that a launch file needs this package's libraries for."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Mapping
from typing import Any

from robot_dynamics.cli.compiling import compile_nodes
from robot_dynamics.cli.runs import preparing
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.folder import DEATH_NOTE
from robot_dynamics.results.storage import RESULT
from robot_dynamics.ros import transport
from robot_dynamics.ros.processes import check_namespace, plan, split_overrides
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load, parse_overrides
from robot_dynamics.view.page.server import PageOptions
from robot_dynamics.view.rviz import write_config


def main(arguments: str) -> None:
    """Prepare a run from the launch arguments, and print the nodes to start. Both are JSON."""
    with contextlib.redirect_stdout(sys.stderr):  # The user's own classes may print.
        found = _prepare(json.loads(arguments))
    print(json.dumps(found))


def _prepare(given: Mapping[str, str]) -> dict[str, Any]:
    rviz, lockstep, shutdown = (_flag(given, name) for name in ("rviz", "lockstep", "shutdown"))
    namespace = check_namespace(given["namespace"])
    with preparing() as made:
        stack = build(load(given["scenario"], parse_overrides(split_overrides(given["set"]))))
        directory, processes = plan(
            stack, lockstep, given["out"], view=_page(given), only=given["nodes"]
        )
        made.append(directory)
        compile_nodes(stack)
    nodes = [
        {
            "executable": process.executable,
            "name": process.place[1],
            "namespace": f"{namespace}/{process.place[0]}".strip("/") or None,
            "parameters": [process.parameters],
            "respawn": process.respawn,
        }
        for process in processes
    ]
    return {
        "nodes": dict(zip((process.name for process in processes), nodes, strict=True)),
        "essential": [process.name for process in processes if process.essential],
        "namespace": namespace or None,
        "rviz": str(write_config(stack, namespace, directory)) if rviz else None,
        "result": str(directory / RESULT),
        "death_note": str(directory / DEATH_NOTE),
        "shutdown": shutdown,
        "warnings": [*stack.warnings, *transport.warnings(stack.external or bool(given["nodes"]))],
    }


def _page(given: Mapping[str, str]) -> PageOptions | None:
    if not given["port"].isdecimal():
        raise InputError(f"port:={given['port']} is no whole number.")
    return PageOptions(given["host"], int(given["port"])) if _flag(given, "view") else None


def _flag(given: Mapping[str, str], name: str) -> bool:
    if given[name].lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name}:={given[name]} is neither true nor false.")
    return given[name].lower() in ("true", "1")
