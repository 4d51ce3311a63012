"""`compile`: fill the cache of compiled code ahead of time."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from robot_dynamics.cli.compiling import compile_parts
from robot_dynamics.cli.runs import preparing
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load
from robot_dynamics.simulation.offline import OfflineDriver

# Changes to a shipped scenario, for what none of them has.
_RAYS = {
    "sensors.lidar": {},
    "sensors.force_torque": {},
    "world.objects.ball": {"sphere": 0.1, "position": [2, 0, 1], "mass": 1},
}


def main(scenarios: Sequence[str]) -> None:
    wanted: list[tuple[str, dict[str, Any]]]
    wanted = [(scenario, {}) for scenario in scenarios or shipped_scenarios()]
    for scenario, changes in wanted + [("arm_tracking", _RAYS)] * (not scenarios):
        with preparing():
            stack = build(load(scenario, changes))
            with contextlib.suppress(InputError):  # It needs ROS.
                OfflineDriver(stack, watched=True)  # Its scheduler and its recorder compile too.
            compile_parts(stack)
        print(f"{scenario}{' with a lidar' * bool(changes)} is compiled")
