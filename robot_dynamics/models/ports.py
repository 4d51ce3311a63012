"""The topics that carry a model's input."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import EMPTY, JointState, Signal, by_name, finite


@dataclass(frozen=True)
class Port:
    """A topic that carries some of a model's input."""

    name: str
    signal: type[Signal]
    inputs: slice
    read: Callable[[Any], Array | None]  # The inputs in a signal; None if it doesn't hold them.
    write: Callable[[int, Array], Signal]  # The signal for a stamp and those inputs.
    in_body_frame: bool = False
    expires: bool = False  # Whether its command times out, as the first port's always does.
    # For motors with a PID: a signal's effort, position and velocity targets, shape (3, inputs).
    targets: Callable[[Any], Array | None] | None = None
    # Where each input lies among the values of a signal like `example`, whose arrays are taken side
    # by side. None if the signal's shape or meaning depends on the inputs.
    places: tuple[int, ...] | None = None

    def example(self) -> Signal:
        """Return the usual command, with zeros. One for motors with a PID has all three targets."""
        zeros = np.zeros(self.inputs.stop - self.inputs.start)
        signal: Any = self.write(0, zeros)
        return JointState(0, signal.name, zeros, zeros, zeros) if self.targets else signal


def command_port(names: tuple[str, ...]) -> Port:
    """Return `cmd`, which suits any model. A message without names is read in the model's order."""
    return Port(
        "cmd",
        JointState,
        slice(0, len(names)),
        lambda command: by_name(command.position, command.name or names, names),
        lambda stamp, u: JointState(stamp, names, u, EMPTY, EMPTY),
        places=tuple(range(len(names))),
    )


def joint_port(motors: tuple[str, ...], joints: tuple[str, ...]) -> Port:
    """Return `cmd_joints` for motors with a PID. It may name some of them, and any other joints.

    A target that it drops is NaN, and so is the effort of a motor that it leaves out.
    """
    index = dict.fromkeys(joints, len(motors)) | {name: i for i, name in enumerate(motors)}

    def targets(command: JointState) -> Array | None:
        names = command.name or motors
        arrays = command.effort, command.position, command.velocity
        if names == motors and len(arrays[0]) == len(arrays[1]) == len(arrays[2]) == len(motors):
            whole = np.concatenate(arrays)  # The usual command, which has no names to match.
            return whole.reshape(3, len(motors)) if finite(whole) else None
        if not (set(names) <= index.keys() and {len(a) for a in arrays} <= {0, len(names)}):
            return None
        found, columns = np.full((3, len(motors) + 1), np.nan), [index[name] for name in names]
        found[0, columns] = 0.0
        for row, values in zip(found, arrays, strict=True):
            if len(values):
                row[columns] = values
        return found[:, :-1].copy() if finite(*arrays) else None

    def efforts(command: JointState) -> Array | None:
        if command.name == motors and len(command.effort) == len(motors):
            return command.effort
        found = targets(command)
        return None if found is None else np.nan_to_num(found[0])

    places = tuple(range(2 * len(motors), 3 * len(motors)))
    return replace(effort_port(motors), read=efforts, targets=targets, places=places)


def effort_port(joints: tuple[str, ...]) -> Port:
    """Return `cmd_joints` for a model whose input is the effort of these joints."""
    return Port(
        "cmd_joints",
        JointState,
        slice(0, len(joints)),
        lambda command: by_name(command.effort, command.name or joints, joints),
        lambda stamp, u: JointState(stamp, joints, EMPTY, EMPTY, u),
        places=tuple(range(len(joints))),
    )
