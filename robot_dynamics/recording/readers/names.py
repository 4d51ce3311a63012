"""Telling from a column's name which quantity it holds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import Imu, JointState, Odometry
from robot_dynamics.recording.readers.mapping import Slot, fields
from robot_dynamics.recording.readers.series import INPUT, Topic

TIME_NAMES = ("time", "t", "timestamp", "stamp", "time_stamp", "__time", "elapsed", "seconds")

_JOINT_WORDS = {
    "position": "q pos position positions angle theta",
    "velocity": "qd dq qdot q_dot theta_dot thetadot dtheta v vel velocity velocities speed omega",
    "effort": "tau torque torques trq effort force",
}
_WORDS = {
    Imu: {
        "angular_velocity": "g gyr gyro gyroscope angular_velocity",
        "linear_acceleration": "a acc accel accelerometer acceleration linear_acceleration",
    },
    # A bare vx is left out: it could be in either frame.
    Odometry: {
        "position": "_ p pos position pose_pose_position",
        "orientation": "q quat quaternion orientation pose_pose_orientation",
        "velocity": "body_velocity body_vel body_v twist_twist_linear",
        "angular_velocity": "angular_velocity twist_twist_angular",
    },
}
_FILLERS = {"meas", "measured", "actual", "raw", "field", "joint", "j", "imu", "odom", "states"}
_COMMANDED = {"cmd", "command", "commanded", "con", "des", "desired", "target", "ref", "setpoint"}
_TRUE = {"true", "truth", "gt", "ground"}


def match(
    topic: Topic, names: Sequence[str], own_file: bool, known: Collection[Slot] = ()
) -> dict[Slot, str]:
    """Return the column of each slot whose name says that it holds it, unless that is `known`.

    `own_file` is true if the file is named after this topic.
    """
    found: dict[Slot, str] = {}
    words = {name: _words(name) for name in names}
    for field, axes in fields(topic).items():
        prefix = () if own_file else _words(topic.name)
        exact = {(*prefix, *_words(f"{field} {axis}")): axis for axis in axes}
        hits = {exact[w]: [name] for name, w in words.items() if w in exact}
        if not (hits or own_file):
            hits = _guessed(topic, field, axes, words)
        for axis, (name, *others) in hits.items():
            if Slot(field, axis) in known:
                continue
            if others:
                raise InputError(
                    f"columns '{name}' and '{others[0]}' could both be the {field} of {axis}."
                    f" Choose, as in --map '{topic.name}.{field}.{axis}={name}'."
                )
            found[Slot(field, axis)] = name
    return found


def _guessed(
    topic: Topic, field: str, axes: Sequence[str], words: dict[str, tuple[str, ...]]
) -> dict[str, list[str]]:
    """Joints go by name, or by number from 0 or 1 if there are no more numbers than joints."""

    def named(axis: tuple[str, ...]) -> list[str]:
        rests = ((name, _without(given, axis)) for name, given in words.items())
        numbered = not axis or axis[0].isdecimal()
        return [n for n, rest in rests if rest is not None and _says(topic, field, rest, numbered)]

    spellings = [[_words(axis) for axis in axes]]
    if topic.name.startswith("measurements/"):  # x stands for position.x.
        spellings.append([_words(axis.removeprefix("position.")) for axis in axes])
    elif topic.signal is JointState:
        first = 0 if named(("0",)) else 1
        if not named((str(first + len(axes)),)):
            spellings.append([(str(first + i),) for i in range(len(axes))])
        if len(axes) == 1:  # The only joint or input needs no name.
            spellings.append([()])
    tries = ({a: named(w) for a, w in zip(axes, s, strict=True) if named(w)} for s in spellings)
    return max(tries, key=len)


def _says(topic: Topic, field: str, words: list[str], numbered: bool) -> bool:
    """Tell whether what is left of a name beside its axis means this field of this topic."""
    marks = _COMMANDED if topic.name.startswith("cmd") else set()
    marks = _TRUE if topic.name.startswith("ground_truth") else marks
    if marks and not marks & set(words):
        return False
    rest = "_".join(word for word in words if word not in marks | _FILLERS) or "_"
    if topic.name == INPUT:
        by_own_name = not numbered and rest in ("_", *_COMMANDED)
        return field == "position" and (rest in ("u", INPUT) or by_own_name)
    if topic.name.startswith("measurements/") or topic.name.endswith("/state"):
        return field == "position" and rest == "_" and not numbered
    known = _JOINT_WORDS if topic.signal is JointState else _WORDS.get(topic.signal, {})
    return rest in known.get(field, field).split()


def _without(words: Sequence[str], axis: Sequence[str]) -> list[str] | None:
    """Return the words beside those of an axis; None if it is not among them."""
    wanted = Counter(word for word in axis if word != "joint" or len(axis) == 1)
    rest = []
    for word in reversed(words):
        if wanted[word] > 0:
            wanted[word] -= 1
        else:
            rest.append(word)
    return None if +wanted else rest[::-1]


def _words(name: str) -> tuple[str, ...]:
    """Split pos_meas1 into pos, meas and 1, and qx into q and x."""
    found = re.findall(r"[^\W\d_]+|\d+", name.lower())
    pieces = (tuple(w) if re.fullmatch(r"[pqvag][xyzw]", w) else (w,) for w in found)
    return tuple(piece for word in pieces for piece in word) or ("",)
