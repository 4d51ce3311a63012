"""The launch description that every shipped launch file returns."""

from __future__ import annotations

from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, LogInfo, OpaqueFunction
from launch.events import Shutdown
from launch_ros.actions import Node

from robot_dynamics.errors import InputError, RunError
from robot_dynamics.recording.folder import RESULT
from robot_dynamics.ros.processes import check_namespace, plan, split_overrides
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load, parse_overrides
from robot_dynamics.view.page.server import PageOptions
from robot_dynamics.view.rviz import write_config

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


def description(scenario: str) -> Any:
    """Return the LaunchDescription for a scenario, which the argument `scenario:=` can replace."""
    arguments = {"scenario": (scenario, "a shipped scenario's name, or a path"), **_ARGUMENTS}
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=meaning)
        for name, (default, meaning) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions)])


def _actions(context: Any) -> list[Any]:
    given = context.launch_configurations
    rviz, lockstep, shutdown = (
        _flag(name, given[name]) for name in ("rviz", "lockstep", "shutdown")
    )
    namespace = check_namespace(given["namespace"])
    stack = build(load(given["scenario"], parse_overrides(split_overrides(given["set"]))))
    directory, processes = plan(
        stack, lockstep, given["out"], view=_page(given), only=given["nodes"]
    )
    for part in stack.followers if stack.external else stack.parts:
        part.prepare()  # Compile once here, and not in every node at once.

    def on_exit(name: str) -> Any:
        def react(event: Any, context: Any) -> list[Any]:
            if context.is_shutdown or not shutdown:
                return []
            # An exception is the only way to make `ros2 launch` exit with 1.
            if not (directory / RESULT).exists():
                raise RunError(f"node {name} died (exit status {event.returncode})")
            if name == "monitor" and event.returncode:
                raise RunError(f"the run failed; see {directory}")
            return (
                [EmitEvent(event=Shutdown(reason="the run is over"))] if name == "monitor" else []
            )

        return react

    actions = [LogInfo(msg=f"warning: {warning}") for warning in stack.warnings]
    for process in processes:
        ending = {"respawn": True} if process.respawn else {"on_exit": on_exit(process.name)}
        actions.append(
            Node(
                package="robot_dynamics",
                executable=process.executable,
                name=process.place[1],
                namespace=f"{namespace}/{process.place[0]}".strip("/") or None,
                parameters=[process.parameters],
                output="screen",
                **ending,
            )
        )
    if rviz:
        # First, so that if it is not installed the launch fails before any node has started.
        actions.insert(
            0,
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=namespace or None,
                arguments=["-d", str(write_config(stack, namespace, directory))],
                parameters=[{"use_sim_time": True}],
            ),
        )
    return actions


def _page(given: Any) -> PageOptions | None:
    if not given["port"].isdecimal():
        raise InputError(f"port:={given['port']} is no whole number.")
    return PageOptions(given["host"], int(given["port"])) if _flag("view", given["view"]) else None


def _flag(name: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name}:={text} is neither true nor false.")
    return text.lower() in ("true", "1")
