"""Entities: the robot and each object, with a name and a base of their own."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.files.xml_file import Node, parse_xml
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Description, Joint, Link, link_poses

_WORLD = ""  # The root above an entity. No link in a file has this name.


class Entity(NamedTuple):
    """A description whose root link, the base, is `loose` or is fixed to the world."""

    description: Description
    T_WB: Array  # The base's pose at the start.
    loose: bool
    velocity: Array = np.zeros(6)  # A loose base's at the start, as its state has it.

    @property
    def name(self) -> str:
        return self.description.root

    @property
    def jointed(self) -> bool:
        return any(joint.kind != "fixed" for joint in self.description.joints.values())


def separate_objects(description: Description) -> tuple[Description, tuple[Entity, ...]]:
    """Return a file's robot alone, and its objects.

    An MJCF file's are its `scenery`. A URDF's are the rigid bodies on floating joints, but if it
    has no other joint that moves, its first floating body is the robot.
    """
    if description.format == "MJCF":
        return _without_scenery(description)
    joints, (base_of, groups) = description.joints.values(), _split(description)
    jointed = {base_of[j.child] for j in joints if j.kind not in ("fixed", "floating")}
    jointed |= {base_of[n] for loop in description.loops for n in (loop.first, loop.second) if n}
    rigid = [j.child for j in joints if j.kind == "floating" and j.child not in jointed]
    if not (bases := rigid if jointed else rigid[1:]):
        return description, ()

    poses, objects = link_poses(description), []
    for base in bases:
        objects.append(Entity(_part(description, groups[base]), poses[base], True))
    robot = _part(description, [link for link in base_of if base_of[link] not in bases])
    for joint in [joint for joint in robot.joints.values() if joint.parent not in robot.links]:
        robot.joints[joint.name] = replace(joint, parent=robot.root, T_PJ=poses[joint.child])
    robot.xml = _xml_of(robot, description.links.keys() - robot.links.keys())
    return robot, tuple(objects)


def _without_scenery(description: Description) -> tuple[Description, tuple[Entity, ...]]:
    root, scenery = description.root, set(description.scenery)
    base_of, groups = _split(description, scenery)
    # A loop between the robot and an object is the object's.
    loops = [
        loop._replace(first=loop.second, second=loop.first, T_FA=loop.T_SB, T_SB=loop.T_FA)
        if loop.second and base_of[loop.first] == root != base_of[loop.second]
        else loop
        for loop in description.loops
    ]
    parts = {base: _part(description, links) for base, links in groups.items()}
    for part in parts.values():
        part.loops = tuple(loop for loop in loops if loop.first in part.links)
    objects = tuple(
        Entity(parts[joint.child], joint.T_PJ, True, np.asarray(joint.start_velocity))
        if joint.kind == "floating"
        else Entity(parts[joint.child], joint.T_PJ, False)
        for joint in description.joints.values()
        if joint.child in scenery
    )
    parts[root].xml = _xml_of(parts[root], description.links.keys() - parts[root].links.keys())
    return parts[root], objects


def placed(name: str, description: Description, T_WR: Array, loose: bool) -> list[Entity]:
    """Return a file's entities as the object of this name, with its root link at a pose.

    Each floating link is the base of an entity of its own. The first base takes the object's name,
    and all other links and joints get it as a prefix, as in `door/handle`.
    """
    groups = _split(description)[1]
    links = [description.links[link] for link in groups[description.root]]
    if len(groups) > 1 and not any(link.collisions or link.visuals for link in links):
        del groups[description.root]  # It only stands for the world.
    new = {link: f"{name}/{link}" for link in description.links} | {next(iter(groups)): name}
    whole, poses, found = _renamed(description, new, f"{name}/"), link_poses(description), []
    for base, own in groups.items():
        part = _part(whole, [new[link] for link in own])
        part.loops = tuple(
            loop if loop.second else loop._replace(T_SB=T_WR @ loop.T_SB) for loop in part.loops
        )
        found.append(Entity(part, T_WR @ poses[base], loose or base != description.root))
    return found


def _renamed(description: Description, links: Mapping[str, str], prefix: str) -> Description:
    """Return a copy with these names for its links, and a prefix on those of its joints."""
    new = description.copy()
    for link in new.links.values():
        link.name = links[link.name]
    for joint in new.joints.values():
        joint.name = prefix + joint.name
        joint.parent, joint.child = links[joint.parent], links[joint.child]
        if joint.mimic:
            joint.mimic.joint = prefix + joint.mimic.joint
    new.links = {link.name: link for link in new.links.values()}
    new.joints = {joint.name: joint for joint in new.joints.values()}
    new.loops = tuple(
        loop._replace(first=links[loop.first], second=loop.second and links[loop.second])
        for loop in new.loops
    )
    new.couplings = tuple(
        c._replace(joint=prefix + c.joint, other=c.other and prefix + c.other)
        for c in new.couplings
    )
    new.excluded = frozenset(frozenset(links[link] for link in pair) for pair in new.excluded)
    return new


def in_world(entity: Entity) -> Description:
    """Return an entity's description under a root that stands for the world."""
    own, name = entity.description, f"base of {entity.name}"
    base = Joint(name, "", "floating" if entity.loose else "fixed", _WORLD, own.root, entity.T_WB)
    links = {_WORLD: Link(_WORLD, "")} | own.links
    return replace(own, links=links, joints={name: base} | own.joints)


def _split(
    description: Description, bases: Collection[str] | None = None
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return each link's base, and each base's links. By default the floating links are bases."""
    root, joints = description.root, description.joints.values()
    if bases is None:
        bases = {joint.child for joint in joints if joint.kind == "floating"}
    base_of, groups = {root: root}, {root: [root]}
    for joint in joints:
        base_of[joint.child] = joint.child if joint.child in bases else base_of[joint.parent]
        groups.setdefault(base_of[joint.child], []).append(joint.child)
    return base_of, groups


def _part(description: Description, links: Sequence[str]) -> Description:
    """Return these links, of which the first is the root, and the joints that carry the others."""
    carried = set(links[1:])
    joints = {name: joint for name, joint in description.joints.items() if joint.child in carried}
    loops = tuple(loop for loop in description.loops if loop.first in links)
    couplings = tuple(coupling for coupling in description.couplings if coupling.joint in joints)
    own = {name: description.links[name] for name in links}
    return replace(description, links=own, joints=joints, loops=loops, couplings=couplings)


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
