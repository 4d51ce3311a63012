"""Entities: the robot and each object, with a name and a base of their own."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.files.xml_file import Node, parse_xml
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Description, Joint, Link

_WORLD = ""  # The root of several entities. No link in a file has this name.


class Entity(NamedTuple):
    """A description whose root link, the base, is `loose` or is fixed to the world."""

    description: Description
    T_WB: Array  # The base's pose at the start.
    loose: bool

    @property
    def name(self) -> str:
        return self.description.root


def link_poses(description: Description) -> dict[str, Array]:
    """Return each link's pose in the root's frame, with all joints at zero."""
    poses = {description.root: np.eye(4)}
    for joint in description.joints.values():
        poses[joint.child] = poses[joint.parent] @ joint.T_PJ
    return poses


def separate_objects(description: Description) -> tuple[Description, tuple[Entity, ...]]:
    """Return a file's robot alone, and its loose objects: the rigid bodies on floating joints.

    If the file has no other joint that moves, its first floating body is the robot.
    """
    joints, base_of = description.joints.values(), {description.root: description.root}
    for joint in joints:
        base_of[joint.child] = joint.child if joint.kind == "floating" else base_of[joint.parent]
    jointed = {base_of[j.child] for j in joints if j.kind not in ("fixed", "floating")}
    rigid = [j.child for j in joints if j.kind == "floating" and j.child not in jointed]
    if not (bases := rigid if jointed else rigid[1:]):
        return description, ()

    poses, objects = link_poses(description), []
    for base in bases:
        links = [link for link in base_of if base_of[link] == base]
        objects.append(Entity(_part(description, links), poses[base], True))
    robot = _part(description, [link for link in base_of if base_of[link] not in bases])
    for joint in [joint for joint in robot.joints.values() if joint.parent not in robot.links]:
        robot.joints[joint.name] = replace(joint, parent=robot.root, T_PJ=poses[joint.child])
    robot.xml = _xml_of(robot, description.links.keys() - robot.links.keys())
    return robot, tuple(objects)


def combine(entities: Sequence[Entity]) -> Description:
    """Return one description of several entities, in their order."""
    links, joints = {_WORLD: Link(_WORLD, "")}, dict[str, Joint]()
    for description, T_WB, loose in entities:
        name, kind = f"base of {description.root}", "floating" if loose else "fixed"
        joints |= {name: Joint(name, "", kind, _WORLD, description.root, T_WB)} | description.joints
        links |= description.links
    return replace(entities[0].description, links=links, joints=joints)


def _part(description: Description, links: Sequence[str]) -> Description:
    """Return these links, of which the first is the root, and the joints that carry the others."""
    carried = set(links[1:])
    joints = {name: joint for name, joint in description.joints.items() if joint.child in carried}
    return replace(description, links={n: description.links[n] for n in links}, joints=joints)


def _xml_of(robot: Description, removed: Collection[str]) -> Node:
    """Return the URDF without the removed links, for which ROS tools would get no frames."""
    root = parse_xml(robot.text, str(robot.path))
    for node in list(root):
        name = node.get("name", "").strip()
        if node.tag == "joint" and name in robot.joints:
            for parent in node.findall("parent"):
                parent.set("link", robot.joints[name].parent)
        elif node.tag == "joint" or (node.tag == "link" and name in removed):
            root.remove(node)
    return root
