"""`compile`: fill the cache of compiled code ahead of time."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from robot_dynamics.cli.compiling import compile_parts
from robot_dynamics.cli.runs import preparing
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load
from robot_dynamics.simulation.offline import OfflineDriver


def main(scenarios: Sequence[str]) -> None:
    for scenario in scenarios or shipped_scenarios():
        with preparing():
            stack = build(load(scenario))
            with contextlib.suppress(InputError):  # It needs ROS.
                OfflineDriver(stack, watched=True)  # Its scheduler and its recorder compile too.
            compile_parts(stack)
        print(f"{scenario} is compiled")
