"""`compile`: fill the cache of compiled code ahead of time."""

from __future__ import annotations

from collections.abc import Sequence

from robot_dynamics.cli.compiling import compile_parts
from robot_dynamics.cli.runs import preparing
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load


def main(scenarios: Sequence[str]) -> None:
    for scenario in scenarios or shipped_scenarios():
        with preparing():
            compile_parts(build(load(scenario)))
        print(f"{scenario} is compiled")
