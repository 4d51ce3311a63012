"""Reading a URDF or xacro file."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.xml_file import MAX_BYTES, Node, parse_xml
from robot_dynamics.core.geometry.shapes import Color
from robot_dynamics.multibody.reading import xacro_file
from robot_dynamics.multibody.reading.description import (
    JOINT_KINDS,
    ONE_AXIS,
    Description,
    Geometry,
    Joint,
    Link,
    Mimic,
)
from robot_dynamics.multibody.reading.elements import LARGEST, Element
from robot_dynamics.multibody.reading.gazebo_friction import read_friction
from robot_dynamics.multibody.reading.gazebo_sensors import read_sensors
from robot_dynamics.multibody.reading.packages import Addresses, locate
from robot_dynamics.multibody.reading.urdf_loops import read_loops

MAX_LINKS = 25_000
MAX_COUPLED = 2000  # Joints of a robot with a mimic joint, which takes their square in time.
_SHAPES = ("sphere", "capsule", "cylinder", "box", "mesh")
_INERTIA = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")


def read_urdf(
    path: str | os.PathLike[str],
    xacro_args: Mapping[str, Any] | None = None,
    packages: Mapping[str, Any] | None = None,
) -> Description:
    """Return what a file describes. `packages` gives folders for package:// and $(find …)."""
    file, folders = locate(path, packages)
    source = read_text(file, MAX_BYTES)
    _check_size(file, source)
    root = parse_xml(source, str(file))
    if xacro_args or xacro_file.is_xacro(root):
        root = xacro_file.expand(file, xacro_args or {}, folders)
        _check_size(file, tostring(root, encoding="unicode"))
    for node in root.iter():
        node.tag = node.tag.lower()
        node.attrib = {name.lower(): value for name, value in node.attrib.items()}
    if root.tag != "robot":
        raise InputError(
            f"{root.place}: a URDF starts with <robot>, and this with <{root.tag}>. An MJCF file"
            " starts with <mujoco>."
        )

    named = _named(root, "link"), _named(root, "joint")
    if not named[0]:
        fix = "If it only defines macros, give the file that calls them."
        raise InputError(f"{file} has 0 links; give 1 to {MAX_LINKS:,}. {fix}")
    palette = {m.get("name"): color for m in root.iter("material") if (color := _color(m))}
    addresses = Addresses(file, folders)
    links = {name: _link(name, e, addresses, palette) for name, e in named[0].items()}
    joints = {name: _joint(name, element, links) for name, element in named[1].items()}
    _resolve_mimics(joints)
    links, joints = _depth_first(links, joints)
    description = Description(root.get("name") or file.stem, file, links, joints, root)
    read_friction(description)
    description.sensors, description.sensor_places, notices = read_sensors(root, links, joints)
    description.notices += tuple(notices)
    read_loops(description, root)
    return description


def _check_size(file: Path, text: str) -> None:
    """Refuse too many links or joints. Counting tags takes a tenth of the time of parsing them."""
    links, joints = (len(re.findall(rf"<{tag}\s", text, re.I)) for tag in ("link", "joint"))
    if links > MAX_LINKS:
        raise InputError(f"{file} has {links:,} links; give 1 to {MAX_LINKS:,}.")
    if joints > MAX_COUPLED and re.search(r"<mimic\s", text, re.I):
        raise InputError(
            f"{file} has a mimic joint, and more joints than the limit of {MAX_COUPLED:,} for such"
            " a robot. Remove each <mimic>."
        )


def _named(root: Node, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for unnamed in Element(root, f"a {tag}").all(tag):
        name = unnamed.text("name")
        element = Element(unnamed.node, f"{tag} '{name}'")
        if name in found:
            raise element.fault(f"is also defined at {found[name].node.place}. Rename one.")
        found[name] = element
    return found


def _link(name: str, element: Element, addresses: Addresses, palette: Mapping[Any, Color]) -> Link:
    link = Link(name, element.node.place)
    if inertial := element.optional("inertial"):
        T_LC, moments = inertial.origin(), inertial.optional("inertia")
        link.mass, link.center = inertial.child("mass").number("value", signed=False), T_LC[:3, 3]
        entries = [
            moments.number(key, None if key[1] == key[2] else 0.0) if moments else 0.0
            for key in _INERTIA
        ]
        link.inertia = T_LC[:3, :3] @ np.array(entries).reshape(3, 3) @ T_LC[:3, :3].T
    for tag, found in (("collision", link.collisions), ("visual", link.visuals)):
        for holder in element.all(tag):
            geometry = holder.optional("geometry")
            for shape in geometry.all(*_SHAPES, "drake:capsule") if geometry else ():
                found.append(_geometry(shape, holder.origin(), addresses))
                for material in holder.node.findall("material")[:1]:
                    found[-1].color = _color(material) or palette.get(material.get("name"))
    return link


def _color(material: Any) -> Color | None:
    """Return a material's colour. One that cannot be read counts as none, as it is only drawn."""
    for color in material.findall("color"):
        with suppress(ValueError):
            red, green, blue, alpha = map(float, color.get("rgba", "").split())
            if all(0 <= value <= 1 for value in (red, green, blue, alpha)):
                return red, green, blue, alpha
    return None


def _geometry(shape: Element, T_LG: Any, addresses: Addresses) -> Geometry:
    kind = shape.node.tag.removeprefix("drake:")
    if kind == "box":
        return Geometry(kind, shape.numbers("size", 3, signed=False), T_LG)
    if kind == "mesh":
        address, count = shape.text("filename"), len(shape.node.get("scale", "").split())
        uniform = count == 1 and shape.node.get("scale", "").count(",") < 2
        scale = np.ones(3) * shape.numbers("scale", 1 if uniform else 3, (1.0,))
        if (found := addresses.resolve(address)) is not None:
            shape.node.set("filename", found.as_uri())  # So that rviz finds it too.
        return Geometry(kind, scale, T_LG, address, found)
    width = 2.0 * shape.number("radius", signed=False)
    length = 0.0 if kind == "sphere" else shape.number("length", signed=False)
    return Geometry(kind, np.array((width, width, length + width * (kind != "cylinder"))), T_LG)


def _joint(name: str, element: Element, links: Mapping[str, Link]) -> Joint:
    kind = element.text("type").lower().replace("spherical", "ball")  # PyBullet's word.
    if kind not in JOINT_KINDS:
        raise element.fault(f"has the unknown type '{kind}'. {choices(kind, JOINT_KINDS)}")
    ends = []
    for tag in ("parent", "child"):
        end = element.child(tag)
        ends.append(end.text("link"))
        if ends[-1] not in links:
            raise end.fault(
                f"has the {tag} '{ends[-1]}', which is no link. {_fix(ends[-1], links)}"
            )
    joint = Joint(name, element.node.place, kind, ends[0], ends[1], element.origin())
    if kind in ("fixed", "floating"):
        return joint
    if kind == "ball":
        element.node.set("type", "floating")  # The nearest that the tools of ROS can read.

    if kind != "ball" and (axis := element.optional("axis")):
        direction = axis.numbers("xyz", 3, (1.0, 0.0, 0.0))
        if not np.linalg.norm(direction) > 1e-12:
            raise axis.fault('has a zero axis. Give a direction, such as xyz="0 0 1".')
        joint.axis = direction / np.linalg.norm(direction)
    if limit := element.optional("limit"):
        # Exporters write zero for "not given", and SDF's -1 for "no limit".
        joint.effort = max(limit.number("effort", 0.0, limit=True), 0.0) or math.inf
        joint.velocity = max(limit.number("velocity", 0.0, limit=True), 0.0) or math.inf
        lower, upper = (limit.number(end, 0.0, limit=True) for end in ("lower", "upper"))
        if kind in ("revolute", "prismatic") and (lower or upper):
            if lower > upper:
                raise limit.fault(f"has its lower limit {lower:g} above {upper:g}. Swap them.")
            joint.lower, joint.upper = lower, upper
        elif kind == "ball" and upper > 0.0:
            joint.upper = upper
    if kind in ("revolute", "prismatic") and (safety := element.optional("safety_controller")):
        _apply_soft_limits(joint, safety)
    if dynamics := element.optional("dynamics"):
        joint.damping = dynamics.number("damping", 0.0, signed=False)
        joint.friction = dynamics.number("friction", 0.0, signed=False)
    if mimic := element.optional("mimic"):
        if kind not in ONE_AXIS:
            raise mimic.fault(f"is {kind}, so it cannot mimic a joint. Remove its <mimic>.")
        factors = mimic.number("multiplier", 1.0), mimic.number("offset", 0.0)
        joint.mimic = Mimic(mimic.text("joint"), *factors)
    return joint


def _apply_soft_limits(joint: Joint, safety: Element) -> None:
    """Narrow a joint's range to where its safety controller keeps it. Two zeros give no range."""
    lower = safety.number("soft_lower_limit", -math.inf, limit=True)
    upper = safety.number("soft_upper_limit", math.inf, limit=True)
    if not (lower or upper):
        return
    if max(lower, joint.lower) > min(upper, joint.upper):
        raise safety.fault(
            f"has soft limits from {lower:g} to {upper:g}, which leave no room within its limits"
            f" from {joint.lower:g} to {joint.upper:g}. Check their order and signs."
        )
    joint.lower, joint.upper = max(lower, joint.lower), min(upper, joint.upper)


def _fix(name: str, known: Mapping[str, Any]) -> str:
    listing = choices(name, known)
    return listing if len(known) <= 12 else f"{listing.split('Choose from')[0]}Check its name."


def _resolve_mimics(joints: Mapping[str, Joint]) -> None:
    """Make each mimic joint name the joint that drives it in the end."""
    for first in joints.values():
        chain, joint = {}, first
        while joint.mimic and joint.name not in chain:
            chain[joint.name], name = joint, joint.mimic.joint
            if name not in joints or joints[name].kind not in ONE_AXIS:
                what = f"is {joints[name].kind}" if name in joints else "is no joint"
                fix = "Remove its <mimic>." if name in joints else _fix(name, joints)
                raise InputError(
                    f"{joint.place}: joint '{joint.name}' mimics '{name}', which {what}. {fix}"
                )
            joint = joints[name]
        if joint.mimic:
            raise InputError(
                f"{joint.place}: joint '{joint.name}' mimics itself, through a cycle of joints."
                " Remove the <mimic> of one."
            )
        total = Mimic(joint.name)
        for mimic_joint in reversed(chain.values()):
            assert mimic_joint.mimic
            k, b = mimic_joint.mimic.multiplier, mimic_joint.mimic.offset
            total = mimic_joint.mimic = Mimic(
                joint.name, k * total.multiplier, k * total.offset + b
            )
            if max(abs(total.multiplier), abs(total.offset)) > LARGEST:
                raise InputError(
                    f"{mimic_joint.place}: joint '{mimic_joint.name}' follows '{joint.name}' with a"
                    f" multiplier or offset beyond {LARGEST:g}. Check each <mimic> between them."
                )


def _depth_first(
    links: Mapping[str, Link], joints: Mapping[str, Joint]
) -> tuple[dict[str, Link], dict[str, Joint]]:
    """Check that the links form one tree, and put them in its order, siblings as in the file."""
    above: dict[str, Joint] = {}
    below: dict[str, list[Joint]] = defaultdict(list)
    for joint in joints.values():
        if other := above.get(joint.child):
            raise InputError(
                f"{joint.place}: joint '{joint.name}' gives link '{joint.child}' a second parent"
                f" after joint '{other.name}', which closes a cycle. A URDF is a tree; remove one,"
                " and declare it under model.loops."
            )
        above[joint.child] = joint
        below[joint.parent].append(joint)
    roots = [link for link in links.values() if link.name not in above]
    if len(roots) > 1:
        raise InputError(
            f"{roots[1].place}: links '{roots[0].name}' and '{roots[1].name}' are both roots:"
            " neither is the child of a joint. Join them, or remove one."
        )
    order, waiting = [], [link.name for link in roots]
    while waiting:
        order.append(waiting.pop())
        waiting += [joint.child for joint in reversed(below[order[-1]])]
    if len(order) < len(links):
        reached, seen = set(order), set()
        name = next(name for name in links if name not in reached)
        while name not in seen:
            seen.add(name)
            name = above[name].parent
        raise InputError(
            f"{above[name].place}: joint '{above[name].name}' is in a cycle that leads from link"
            f" '{name}' back to itself. A URDF is a tree; remove one of these joints."
        )
    return {n: links[n] for n in order}, {above[n].name: above[n] for n in order[1:]}
