"""The topics that carry a model's input."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from robot_dynamics.jit import Array
from robot_dynamics.signals import EMPTY, JointState, Signal, by_name


@dataclass(frozen=True)
class Port:
    """A topic that carries some of a model's input."""

    name: str
    signal: type[Signal]
    inputs: slice
    read: Callable[[Any], Array | None]  # The inputs in a signal; None if it doesn't hold them.
    write: Callable[[int, Array], Signal]  # The signal for a stamp and those inputs.
    in_body_frame: bool = False


def command_port(names: tuple[str, ...]) -> Port:
    """Return `cmd`, which suits any model. A message without names is read in the model's order."""
    return Port(
        "cmd",
        JointState,
        slice(0, len(names)),
        lambda command: by_name(command.position, command.name or names, names),
        lambda stamp, u: JointState(stamp, names, u, EMPTY, EMPTY),
    )


def effort_port(joints: tuple[str, ...]) -> Port:
    """Return `cmd_joints` for a model whose input is the effort of these joints."""
    return Port(
        "cmd_joints",
        JointState,
        slice(0, len(joints)),
        lambda command: by_name(command.effort, command.name or joints, joints),
        lambda stamp, u: JointState(stamp, joints, EMPTY, EMPTY, u),
    )
