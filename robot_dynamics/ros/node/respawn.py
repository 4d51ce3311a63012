"""What a node that is started again recovers from the run's folder."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from rclpy.parameter import Parameter

from robot_dynamics.recording.folder import LIVE_INPUTS
from robot_dynamics.recording.live_inputs import read_live_inputs
from robot_dynamics.ros.node.part_node import PartNode


def recover(host: PartNode, directory: Path) -> None:
    """Repeat the changes of settings and the live inputs that the monitor has kept so far.

    A controller that had forgotten its goals would drive the robot back to the scenario's task.
    With an external plant it needs none, since it starts from the measured state.
    """
    part = host.part
    with contextlib.suppress(FileNotFoundError), (directory / LIVE_INPUTS).open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):  # The monitor may be in the middle of a line.
                if (entry := json.loads(line)).get("node") == part.name:
                    host.node.set_parameters([Parameter(entry["name"], value=entry["value"])])
    heard = set() if host.stack.external else {channel.name for channel in part.inputs}
    for now, channel, signal in read_live_inputs(directory, host.stack):
        if channel in heard:
            part.receive(channel, signal, now)
