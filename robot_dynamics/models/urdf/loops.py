"""The loops and couplings that a scenario adds to a robot's file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.poses import along, pose_of
from robot_dynamics.core.settings import REQUIRED, Settings, Vector3, setting
from robot_dynamics.multibody.reading.description import (
    ONE_AXIS,
    Coupling,
    Description,
    Loop,
    link_poses,
)


class LoopSettings(Settings):
    """A joint that closes a kinematic loop. It has no coordinate, motor, friction or limit."""

    type: Literal["ball", "revolute", "fixed"] = setting(
        "ball", "ball holds two points together, revolute an axis too, and fixed all rotation"
    )
    link: str = setting(REQUIRED, "link on one side of the joint")
    position: Vector3 = setting((0.0, 0.0, 0.0), "position of the joint in that link's frame", "m")
    axis: Vector3 | None = setting(None, "axis of a revolute joint, in that link's axes")
    to: str | None = setting(None, "link on the other side; default: the world")
    to_position: Vector3 | None = setting(
        None,
        "position of the joint in the other link's frame; default: where `position` is with all"
        " joints at zero",
        "m",
    )


class CouplingSettings(Settings):
    """A gear or cam that holds a joint at a polynomial of another's position."""

    follows: str = setting(REQUIRED, "the other joint")
    coefficients: tuple[Annotated[float, Field(ge=-1e6, le=1e6)], ...] = setting(
        (0.0, 1.0), "[c0, c1, …] of c0 + c1 q + c2 q² + …", min_length=1, max_length=10
    )


def add_loops(description: Description, given: Mapping[str, LoopSettings | None]) -> None:
    """Add these loops, each in place of the file's loop of that name. None only removes that."""
    loops = [loop for loop in description.loops if loop.name not in given]
    for name, settings in given.items():
        with within(name):
            loops += [_loop(description, name, settings)] if settings else []
    description.loops = tuple(loops)


def add_couplings(description: Description, given: Mapping[str, CouplingSettings]) -> None:
    """Add these couplings, which are given by the joint that follows."""
    known = [name for name, joint in description.joints.items() if joint.kind in ONE_AXIS]
    for name, settings in given.items():
        for joint, key in ((name, ()), (settings.follows, ("follows",))):
            if joint not in known:
                problem = f"there is no revolute or prismatic joint '{joint}'."
                raise InputError(f"{problem} {choices(joint, known)}", name, *key)
        if name == settings.follows:
            raise InputError("a joint cannot follow itself. Name another.", name, "follows")
        place = f"model.couplings.{name}"
        coupling = Coupling(name, place, name, settings.follows, settings.coefficients)
        description.couplings += (coupling,)


def _loop(description: Description, name: str, settings: LoopSettings) -> Loop:
    poses = link_poses(description)
    for key, link in (("link", settings.link), ("to", settings.to)):
        if link is not None and link not in poses and (key, link) != ("to", "world"):
            raise InputError(f"there is no link '{link}'. {choices(link, poses)}", key)
    if settings.link == settings.to:
        raise InputError("this joins a link to itself. Name another.", "to")
    T_FA, second = (
        pose_of(settings.position, (0, 0, 0)),
        settings.to if settings.to in poses else None,
    )
    if settings.type == "revolute":
        if not (length := np.linalg.norm(settings.axis or 0.0)) > 1e-12:
            raise InputError(
                "a revolute joint needs its axis. Give one, such as [0, 1, 0].", "axis"
            )
        T_FA = T_FA @ along(np.array(settings.axis) / length)
    elif settings.axis:
        raise InputError("only a revolute joint has an axis. Add 'type: revolute'.", "axis")
    T_WS = poses[second] if second else np.eye(4)
    T_SB = np.asarray(np.linalg.solve(T_WS, poses[settings.link] @ T_FA), np.float64)
    if settings.to_position:
        T_SB[:3, 3] = settings.to_position
    return Loop(name, f"model.loops.{name}", settings.type, settings.link, second, T_FA, T_SB)
