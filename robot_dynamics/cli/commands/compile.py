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
_EXTRAS: dict[str, dict[str, Any]] = {
    " with a lidar": {
        "sensors.lidar": {},
        "sensors.force_torque": {},
        "world.objects.ball": {"sphere": 0.1, "position": [2, 0, 1], "mass": 1},
    },
    " with a loop and a cable": {
        "model.loops.pin": {"link": "tool"},
        "controller": "joint_targets",
        "reference": "joint_trajectory",
        "world.objects.rope": {"cable": {"length": 1, "start": [2, 0, 2]}},
    },
}


def main(scenarios: Sequence[str]) -> None:
    wanted = [(scenario, "") for scenario in scenarios or shipped_scenarios()]
    for scenario, extra in wanted + [("arm_tracking", key) for key in _EXTRAS if not scenarios]:
        with preparing():
            stack = build(load(scenario, _EXTRAS.get(extra, {})))
            with contextlib.suppress(InputError):  # It needs ROS.
                OfflineDriver(stack, watched=True)  # Its scheduler and its recorder compile too.
            compile_parts(stack)
        print(f"{scenario}{extra} is compiled")
