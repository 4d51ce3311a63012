"""The processes of a scenario: one list for the built-in runner and for launch files."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.parts.part import ExternalNode
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.recording.folder import output_directory, save_scenario
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.ros.environment import EXECUTABLES
from robot_dynamics.scenario.checks import check_stack
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.view.page.server import PageOptions

_MAX_NODES = 32  # rmw_fastrtps looks for this many participants on localhost.


@dataclass(frozen=True)
class Process:
    """One node."""

    name: str  # With its robot's namespace, if there are several.
    executable: str
    parameters: dict[str, Any]
    respawn: bool
    essential: bool = True  # Whether the run must end if it dies.

    @property
    def place(self) -> tuple[str, str]:
        """Its namespace within the run's, and its name there."""
        namespace, _, name = self.name.rpartition("/")
        return namespace, name


def split_overrides(text: str) -> list[str]:
    """Split 'a.b=1 c=[1, 2]', which is how a launch argument or a parameter holds overrides."""
    return [part for part in re.split(r"[\s;,]+(?=[\w.]+=)", text.strip()) if part]


def check_namespace(namespace: str) -> str:
    """Return a ROS namespace without its outer slashes, or raise an InputError."""
    words = namespace.strip("/")
    if words and not all(re.fullmatch(r"[A-Za-z_]\w*", w, re.ASCII) for w in words.split("/")):
        raise InputError(f"'{namespace}' is no namespace. Use letters, digits and _, as in robot1.")
    return words


def check_view(stack: Stack, view: PageOptions) -> None:
    """Raise an InputError unless the viewer can show this scenario there."""
    view.check()
    if stack.external:
        with stack.source.locating():
            problem = "the 3D page draws the ground truth, which only our plant sends. Use rviz."
            raise InputError(problem, "plant", "type")


def respawned(stack: Stack) -> list[str]:
    """Return the nodes that are to start again if they die."""
    wanted = stack.scenario.ros.respawn
    return [name for name in _own_nodes(stack) if wanted is True or name in (wanted or ())]


def _own_nodes(stack: Stack) -> list[str]:
    """Return the estimators and controllers that are ours to start."""
    return [p.name for p in stack.estimator_and_controllers if not isinstance(p, ExternalNode)]


def plan(
    stack: Stack,
    lockstep: bool,
    out: str | os.PathLike[str] | None,
    record: bool = False,
    view: PageOptions | None = None,
    only: str = "",
) -> tuple[Path, list[Process]]:
    """Check what is left to check, save the scenario for the nodes to read, and list them.

    The monitor writes a bag if `out` is given, or with `record`. With a `view`, the run starts
    paused until the viewer resumes it. `only` names the nodes of this host, separated by commas.
    """
    if view:
        check_view(stack, view)
    recorder = ExternalRecorder(stack) if stack.external else Recorder(stack)
    check_stack(stack)
    ours = _own_nodes(stack)
    names = [*[stack.plant.name] * (not stack.external), *ours, recorder.name]
    wanted, again = stack.scenario.ros.respawn, respawned(stack)
    here = only.replace(",", " ").split() or names
    for name in set(here) - set(names):
        raise InputError(f"the scenario has no node '{name}'. {choices(name, names)}")
    with stack.source.locating():
        for name in () if isinstance(wanted, bool) else set(wanted) - set(again):
            problem = f"cannot respawn '{name}'. {choices(name, ours)}"
            raise InputError(problem, "ros", "respawn")
        if again and lockstep:
            problem = "a new node could not repeat the run. Leave out respawn, or lockstep."
            raise InputError(problem, "ros", "respawn")
        if (count := len(here) + bool(view)) > _MAX_NODES:
            problem = f"these make {count} nodes, and DDS finds at most {_MAX_NODES} on one"
            raise InputError(f"{problem} machine. Use fewer, or 'robot-dynamics sim'.", "robots")

    directory = output_directory(out, stack.source.name)
    shared = {
        "scenario": str(save_scenario(stack.source, directory)),
        "title": stack.source.name,
        "lockstep": lockstep,
        "out": str(directory),
        "run": stack.source.name if only else str(directory),
        "peers": names,
        "record": bool(out or record),
        "paused": bool(view),
    }
    processes = []
    for name in dict.fromkeys(here):
        generic = "ekf" if stack.keys.get(name) == ("estimator",) else "controller"
        executable = own if (own := name.rpartition("/")[2]) in EXECUTABLES else generic
        # A real robot must not lose its controller or its filter because the recording has failed.
        essential = not (stack.external and name == recorder.name and set(here) != {name})
        parameters = {**shared, "part": name}
        processes.append(Process(name, executable, parameters, name in again, essential))
    if view:
        wait = float(view.wait) if math.isfinite(view.wait) else -1.0
        page = {"host": view.host, "port": view.port, "wait": wait}
        processes.append(Process("viewer", "viewer", shared | page, respawn=False))
    return directory, processes
