"""Changing the links of a robot after its file is read: mass, length, payload and friction."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from pydantic import model_validator

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.files.xml_file import parse_xml
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Description, Geometry
from robot_dynamics.multibody.reading.gazebo_friction import expressed_in
from robot_dynamics.world.surfaces import SurfaceSettings

_SHORTEST = 1e-6  # [m]


class LinkSurface(SurfaceSettings):
    """The friction of a link. A number stands for `friction`."""

    expressed_in: str | None = setting(
        None,
        "link in whose axes `friction_direction` is fixed, such as the base for a mecanum wheel;"
        " default: the link itself",
    )

    @model_validator(mode="before")
    @classmethod
    def _number_is_the_friction(cls, data: Any) -> Any:
        return data if isinstance(data, dict | LinkSurface) else {"friction": data}


def matched(given: Mapping[str, Any], names: Collection[str], kind: str) -> dict[str, Any]:
    """Return values by name, from values by name or by a pattern such as *_knee. A name wins."""
    found: dict[str, Any] = {}
    for pattern in sorted(given, key=lambda pattern: pattern in names):
        exact = [pattern] if pattern in names else []
        if not (hits := exact or [name for name in names if fnmatchcase(name, str(pattern))]):
            raise InputError(f"unknown {kind}. {choices(pattern, names)}", pattern)
        found |= dict.fromkeys(hits, given[pattern])
    return found


def set_masses(description: Description, masses: Mapping[str, float]) -> None:
    """Give links these masses [kg], as if they were of another density."""
    links = description.links
    for name, mass in matched(masses, links, "link").items():
        link = links[name]
        if not link.mass or link.inertia is None:
            raise InputError("this link has no mass to change. Give it a 'payload'.", name)
        links[name] = replace(link, mass=mass, inertia=link.inertia * mass / link.mass)


def set_lengths(description: Description, lengths: Mapping[str, float]) -> None:
    """Stretch links to these lengths [m], each along its longest axis. Their masses stay."""
    links, joints = description.links, description.joints
    for name, length in matched(lengths, links, "link").items():
        link, spans = links[name], _spans(description, name)
        if spans.max() < _SHORTEST:
            raise InputError("this link has no length: all of it is at its origin.", name)
        s = np.where(np.arange(3) == spans.argmax(), length / spans.max(), 1.0)
        inertia = link.inertia
        if inertia is not None:  # It is the second moment of mass, ∫ r rᵀ dm, that stretches.
            second = np.outer(s, s) * (np.trace(inertia) / 2 * np.eye(3) - inertia)
            inertia = np.trace(second) * np.eye(3) - second
        links[name] = replace(
            link,
            center=s * link.center,
            inertia=inertia,
            collisions=[_stretched(shape, s) for shape in link.collisions],
            visuals=[_stretched(shape, s) for shape in link.visuals],
        )
        for joint in [joint for joint in joints.values() if joint.parent == name]:
            joints[joint.name] = replace(joint, T_PJ=_moved(joint.T_PJ, s))
        description.loops = tuple(
            loop._replace(
                T_FA=_moved(loop.T_FA, s) if loop.first == name else loop.T_FA,
                T_SB=_moved(loop.T_SB, s) if loop.second == name else loop.T_SB,
            )
            for loop in description.loops
        )
    if lengths:
        _rewrite_joints(description)


def add_payloads(description: Description, payload: Mapping[str, float]) -> None:
    """Add a point mass [kg] at the origin of each of these links."""
    links = description.links
    for name, mass in matched(payload, links, "link").items():
        link, total = links[name], links[name].mass + mass
        if mass:
            c, own = link.center, np.zeros((3, 3)) if link.inertia is None else link.inertia
            inertia = own + link.mass * mass / total * (c @ c * np.eye(3) - np.outer(c, c))
            links[name] = replace(link, mass=total, center=link.mass / total * c, inertia=inertia)


def set_surfaces(description: Description, given: Mapping[str, LinkSurface]) -> None:
    """Give the collision shapes of these links this friction."""
    for name, settings in matched(given, description.links, "link").items():
        shapes = description.links[name].collisions
        if name in given and not shapes:
            touching = [link.name for link in description.links.values() if link.collisions]
            raise InputError(f"this link has no collision shape. {choices(name, touching)}", name)
        for shape in shapes:
            shape.surface = settings.surface(shape.surface)
            if settings.friction_direction and (frame := settings.expressed_in):
                with within(next(k for k in given if given[k] is settings), "expressed_in"):
                    up, found = expressed_in(description, name, frame, settings.friction_direction)
                shape.surface = shape.surface._replace(up=up, direction=found)


def _spans(description: Description, name: str) -> Array:
    """Return how far [m] a link reaches along its axes, counting its origin.

    That is to its child joints; failing those, to the ends of its shapes; or else to its mass.
    """
    link = description.links[name]
    children = [j.T_PJ[:3, 3] for j in description.joints.values() if j.parent == name]
    children += [loop.T_FA[:3, 3] for loop in description.loops if loop.first == name]
    children += [loop.T_SB[:3, 3] for loop in description.loops if loop.second == name]
    ends = [
        shape.T_LG[:3, 3] + side * np.abs(shape.T_LG[:3, :3]) @ shape.size
        for shape in link.collisions or link.visuals
        for side in (-0.5, 0.5)
        if shape.kind != "mesh"
    ]
    spans = [np.ptp([np.zeros(3), *points], axis=0) for points in (children, ends, [link.center])]
    return next((span for span in spans if span.max() >= _SHORTEST), spans[-1])


def _stretched(shape: Geometry, s: Array) -> Geometry:
    """A round shape keeps its radius."""
    size = shape.size * np.linalg.norm(s[:, None] * shape.T_LG[:3, :3], axis=0)
    if shape.kind == "sphere":
        size = shape.size
    elif shape.kind in ("cylinder", "capsule"):
        caps = shape.size[0] * (shape.kind == "capsule")
        size = np.array((*shape.size[:2], caps + size[2] * (1 - caps / (shape.size[2] or 1.0))))
    return replace(shape, size=size, T_LG=_moved(shape.T_LG, s))


def _moved(T: Array, s: Array) -> Array:
    moved = T.copy()
    moved[:3, 3] *= s
    return moved


def _rewrite_joints(description: Description) -> None:
    """Put the joints' places into the text, from which ROS tools work out the links' frames."""
    root = parse_xml(description.text, str(description.path))
    for node in root.findall("joint"):
        joint = description.joints[node.get("name", "").strip()]
        for origin in node.findall("origin"):
            origin.set("xyz", " ".join(map(repr, joint.T_PJ[:3, 3].tolist())))
    description.xml = root
