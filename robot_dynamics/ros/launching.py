"""The launch description that every shipped launch file returns.

`ros2 launch` runs on the system's Python, which lacks our libraries if they are in a virtual
environment. So this imports none of them, and asks an installed executable what to start.
"""

from __future__ import annotations

import contextlib
import json
import subprocess
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, LogInfo, OpaqueFunction
from launch.events import Shutdown
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

from robot_dynamics.core.errors import RunError
from robot_dynamics.view.page.server import PageOptions

_ARGUMENTS = {
    "rviz": ("false", "open rviz"),
    "view": ("false", "serve the 3D page; the run starts when it is opened"),
    "host": (PageOptions.host, "address on which that page is served"),
    "port": (str(PageOptions.port), "its port; if that is in use, the next free one"),
    "lockstep": ("false", "repeat the offline run instead of following the clock"),
    "set": ("", "overrides of the scenario: 'key=value key=value'"),
    "out": ("", "folder for the log and the report; default: a new one in runs/"),
    "namespace": ("", "namespace of all nodes, topics and frames"),
    "nodes": ("", "start only these, separated by commas; the others run on another host"),
    "shutdown": ("true", "end the launch with the run; launch tests set this to false"),
}
# By default launch kills a node 10 s after Ctrl-C, and the monitor may have hours of log to save.
_TIME_TO_SAVE = {"sigterm_timeout": "3600", "sigkill_timeout": "3600"}


def description(scenario: str) -> Any:
    """Return the LaunchDescription for a scenario, which the argument `scenario:=` can replace."""
    arguments = {"scenario": (scenario, "a shipped scenario's name, or a path"), **_ARGUMENTS}
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=meaning)
        for name, (default, meaning) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions)])


def _plan(context: Any) -> Any:
    """Check, save and compile the scenario, and return what the command `plan-launch` prints."""
    program = ExecutableInPackage("robot-dynamics", "robot_dynamics").perform(context)
    given = {name: context.launch_configurations[name] for name in ("scenario", *_ARGUMENTS)}
    done = subprocess.run([program, "plan-launch", json.dumps(given)], stdout=subprocess.PIPE)
    if done.returncode:
        raise RunError(f"nothing was started (exit status {done.returncode}); see above")
    return json.loads(done.stdout.splitlines()[-1])


def _actions(context: Any) -> list[Any]:
    plan = _plan(context)
    result = Path(plan["result"])

    def on_exit(name: str) -> Any:
        def react(event: Any, context: Any) -> list[Any]:
            if context.is_shutdown or not plan["shutdown"]:
                return []
            # An exception is the only way to make `ros2 launch` exit with 1.
            if not result.exists():
                death = f"node {name} died (exit status {event.returncode})"
                if name not in plan["essential"]:
                    return [LogInfo(msg=f"warning: {death}, so nothing more is recorded")]
                if name != "monitor" and event.returncode:  # Or it would take this for Ctrl-C.
                    with contextlib.suppress(OSError):
                        Path(plan["death_note"]).write_text(death, encoding="utf-8")
                raise RunError(death)
            if name == "monitor" and event.returncode:
                raise RunError(f"the run failed; see {result.parent}")
            return (
                [EmitEvent(event=Shutdown(reason="the run is over"))] if name == "monitor" else []
            )

        return react

    actions = [LogInfo(msg=f"warning: {warning}") for warning in plan["warnings"]]
    if plan["rviz"]:
        # First, so that if it is not installed the launch fails before any node has started.
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=plan["namespace"],
                arguments=["-d", plan["rviz"]],
                parameters=[{"use_sim_time": True}],
            )
        )
    for name, node in plan["nodes"].items():
        ending = None if node["respawn"] else on_exit(name)
        options = node | (_TIME_TO_SAVE if name == "monitor" else {})
        actions.append(Node(package="robot_dynamics", output="screen", on_exit=ending, **options))
    return actions
