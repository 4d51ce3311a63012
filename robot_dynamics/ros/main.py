"""The node executables. Each runs one part of a scenario."""

from __future__ import annotations

import gc
import os
import signal
import sys
from functools import partial
from types import FrameType

from robot_dynamics.core.errors import RobotDynamicsError
from robot_dynamics.ros.environment import SINGLE_THREADED, STOP_SIGNALS, require_ros


def main(executable: str) -> int:
    """Run a node until it is done or told to stop, and return its exit status."""

    def leave(number: int, frame: FrameType | None) -> None:
        os._exit(0)  # Nothing has been made yet that would need cleaning up.

    for number in STOP_SIGNALS:
        signal.signal(number, leave)
    for name, value in SINGLE_THREADED.items():
        os.environ.setdefault(name, value)
    gc.disable()  # Until the node is ready: collecting during imports only delays its start.
    try:
        require_ros()
        from robot_dynamics.ros.startup import run_node

        return run_node(executable)
    except RobotDynamicsError as error:
        print(f"{executable}: error: {error}", file=sys.stderr)
        return error.exit_status


plant = partial(main, "plant")
ekf = partial(main, "ekf")
quadrotor_controller = partial(main, "quadrotor_controller")
quadruped_mpc = partial(main, "quadruped_mpc")
legs = partial(main, "legs")
controller = partial(main, "controller")
twin = partial(main, "twin")
monitor = partial(main, "monitor")
viewer = partial(main, "viewer")
