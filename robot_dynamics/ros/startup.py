"""Start a node from its executable's name and its ROS parameters."""

from __future__ import annotations

import gc
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import ExternalNode, Part, breakdown
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.ros import triggered
from robot_dynamics.ros.environment import EXECUTABLES, STOP_SIGNALS, can_log_to_files
from robot_dynamics.ros.hardware.driver import record_commands
from robot_dynamics.ros.monitor import monitor
from robot_dynamics.ros.node import latency, parameters, respawn
from robot_dynamics.ros.node.part_node import Interrupted, PartNode, monitor_of
from robot_dynamics.ros.plant.driver import PlantDriver
from robot_dynamics.ros.processes import respawned, split_overrides
from robot_dynamics.ros.transport import configure_transport
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load, parse_overrides
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.view.scene.scene import Scene

_STOP_TIMEOUT = 10  # [s] from a signal to stop until SIGALRM ends the process
_OPTIONS: dict[str, tuple[Any, str]] = {
    "scenario": ("", "a shipped scenario's name, or a path"),
    "set": ("", "overrides of the scenario: 'key=value key=value'"),
    "lockstep": (False, "repeat the offline run instead of following the clock"),
    "out": ("", "folder for the monitor's files; default: a new one in runs/"),
    "record": (True, "monitor only: with `out`, also write a bag there"),
    "title": ("", "name of the run; default: the scenario's"),
    "peers": ([""], "nodes of the run, which must all be ready before time starts"),
    "run": ("", "what tells those peers from the nodes of any other run"),
    "part": ("", "which part to run, where the scenario has several of a kind"),
    "paused": (False, "the plant starts paused, and the viewer resumes it once its page is open"),
    "supervised": (
        False,
        "monitor only: print progress as JSON, and leave the report to the reader",
    ),
}


def run_node(executable: str) -> int:
    """Return the node's exit status."""
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        # If the runner was killed, nobody else would end a node that is stuck in the user's code.
        if not stop.is_set() and executable != "monitor":
            signal.alarm(_STOP_TIMEOUT)
        stop.set()

    for number in STOP_SIGNALS:
        signal.signal(number, on_signal)
    configure_transport(rclpy.get_rmw_implementation_identifier())
    # DDS's threads inherit this mask, so that only this thread takes signals, and can defer them.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    quiet = [] if can_log_to_files() else ["--ros-args", "--disable-external-lib-logs"]
    rclpy.init(args=[*sys.argv, *quiet], signal_handler_options=SignalHandlerOptions.NO)
    node = Node(executable, automatically_declare_parameters_from_overrides=True)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        return _run(node, executable, stop)
    except Interrupted:
        return 0
    finally:
        node.destroy_node()
        rclpy.try_shutdown()
        # Python's own exit would restore the default handlers, and a second Ctrl-C would show.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def _run(node: Node, executable: str, stop: threading.Event) -> int:
    arguments = parameters.take_arguments(node)
    options = {name: parameters.declare(node, name, *about) for name, about in _OPTIONS.items()}
    options |= {name: str(options[name]) for name in ("scenario", "out", "title", "run", "part")}
    given = options["set"]
    assignments = given if isinstance(given, list | tuple) else split_overrides(str(given))
    # Nodes that are started by hand, with no scenario, may come at any time.
    overrides: dict[str, Any] = {} if options["scenario"] else {"duration": None}
    overrides |= parse_overrides(assignments)
    scenario = options["scenario"] or EXECUTABLES[executable]
    stack = build(load(scenario, overrides))
    part = _choose(stack, executable, options["part"])
    if changed := parameters.overridden(arguments, stack, part):
        stack = build(load(scenario, overrides | changed))
        part = _choose(stack, executable, options["part"])
    stack.source.name = options["title"] or stack.source.name
    if executable == "viewer":
        from robot_dynamics.ros import viewer

        return viewer.run(
            node, stack, bool(options["paused"]), bool(options["lockstep"]), options["out"], stop
        )
    parameters.declare_settings(node, stack, part)

    peers = [name for name in options["peers"] if name]
    directory = monitor.folder(stack, options["out"], peers) if isinstance(part, Recorder) else None
    if directory and isinstance(part, Recorder) and options["out"] and options["record"]:
        part.record(directory, node.get_namespace().rstrip("/"))
    host = PartNode(node, stack, part, bool(options["lockstep"]), peers, options["run"], stop)
    try:
        parameters.allow_live_changes(node, stack, part)
        part.prepare()
        part.reset()
        # rclpy's first log call looks through every module, which would stall the loop for 70 ms.
        node.get_logger().warning("this call is filtered out", skip_first=True)
        gc.freeze()  # Or the collector would stall the loop to look through all of Numba's objects.
        gc.enable()
        if options["out"] and part.name in respawned(stack):
            respawn.recover(host, Path(options["out"]))
        if isinstance(part, ExternalRecorder):
            record_commands(host, part)
        if directory and isinstance(part, Recorder):
            return monitor.run(host, part, directory, options["supervised"])
        if part is stack.plant:
            PlantDriver(host, stack.plant, bool(options["paused"])).run()
            return 0
        if part.real_time and stack.keys[part.name][0] in ("estimator", "controller"):
            latency.listen(host)
        triggered.run(host)
    except (Interrupted, InputError):
        raise
    except Exception as error:
        host.fail(breakdown(part, error, host.now))
        return 1
    finally:
        host.close()


def _choose(stack: Stack, executable: str, name: str) -> Part:
    if executable == "monitor":
        return monitor_of(stack)
    if executable == "viewer":
        return Scene(stack)
    block = {"plant": "plant", "ekf": "estimator", "twin": "twin"}.get(executable, "controller")
    for part in sorted(stack.parts, key=lambda part: part.name != executable):
        fits = stack.keys[part.name][0] == block and name in ("", part.name)
        if (
            fits
            and not isinstance(part, ExternalNode)
            and not (stack.external and block == "plant")
        ):
            return part
    raise InputError(f"{stack.source.file} has no {block} for this node to run. Check its type.")
