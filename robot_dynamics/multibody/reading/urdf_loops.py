"""Loops and springs in a URDF, which has no elements of its own for them: Gazebo's and Drake's."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.errors import choices
from robot_dynamics.core.files.xml_file import Node
from robot_dynamics.core.geometry.poses import along, pose_of
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Description, Loop, link_poses
from robot_dynamics.multibody.reading.elements import Element

_KINDS = {"revolute": "revolute", "continuous": "revolute", "ball": "ball", "fixed": "fixed"}
_DRAKE = "drake:ball_constraint"


def read_loops(description: Description, root: Node) -> None:
    """Set a description's `loops` and its joints' springs, and add to its `notices`."""
    robot, loops = Element(root, "the robot"), list[Loop]()
    for gazebo in robot.all("gazebo"):
        if joint := description.joints.get(gazebo.node.get("reference", "").strip()):
            own = Element(gazebo.node, f"joint '{joint.name}'")
            if stiffness := own.content("springstiffness"):
                joint.stiffness = stiffness.number("value", signed=False)
            if position := own.content("springreference"):
                joint.spring_position = position.number("value")
        elif not gazebo.node.get("reference"):
            loops += filter(None, (_sdf_joint(description, each) for each in gazebo.all("joint")))
    for index, element in enumerate(robot.all(_DRAKE), 1):
        name = element.node.get("name", f"ball_constraint_{index}")
        loops.append(_ball_constraint(description, name, Element(element.node, f"loop '{name}'")))
    description.loops = tuple(loops)


def _ball_constraint(description: Description, name: str, element: Element) -> Loop:
    links, poses = [], []
    for body, point in (("a", "ap"), ("b", "bq")):
        end = element.child(f"{_DRAKE}_body_{body}")
        links.append(link := end.text("name"))
        if link not in description.links and link != "world":
            raise end.fault(f"names '{link}', which is no link. {choices(link, description.links)}")
        poses.append(pose_of(element.child(f"{_DRAKE}_p_{point}").numbers("value", 3), (0, 0, 0)))
    if links[0] not in description.links:
        links, poses = links[::-1], poses[::-1]
    if links[0] == links[1]:
        raise element.fault(f"joins '{links[0]}' to itself. Name two links.")
    second = links[1] if links[1] in description.links else None
    return Loop(name, element.node.place, "ball", links[0], second, poses[0], poses[1])


def _sdf_joint(description: Description, joint: Element) -> Loop | None:
    """Return the loop of an SDF joint, which is closed with all of the URDF's joints at zero."""
    name, kind = joint.node.get("name", "joint"), joint.node.get("type", "").strip().lower()
    joint = Element(joint.node, f"the <gazebo> joint '{name}'")
    parent, child = ((joint.node.findtext(tag) or "").strip() for tag in ("parent", "child"))
    poses = {"world": np.eye(4), "__model__": np.eye(4)} | link_poses(description)
    known = child in description.links and parent in poses and parent != child
    if not (known and kind in _KINDS):
        reason = f"is {kind or 'of no type'}" if known else "does not join two links of the URDF"
        problem = f"{reason}, so it is ignored. Only a revolute, ball or fixed one closes a loop."
        description.notices += (joint.fault(problem).problem,)
        return None
    if (parent, child, kind) == ("world", description.root, "fixed"):
        return None  # Whether the base is fixed is the scenario's `floating`.

    def frame(element: Element, attribute: str, usual: Array) -> Array:
        given = element.node.get(attribute, "").strip()
        if given and given not in poses:
            raise element.fault(f"is given in '{given}', which is no link. {choices(given, poses)}")
        return poses[given] if given else usual

    T_WJ = poses[child]
    if pose := joint.content("pose"):
        T_WJ = frame(pose, "relative_to", T_WJ) @ _sdf_pose(pose)
    if _KINDS[kind] == "revolute" and (xyz := joint.content("axis/xyz")):
        in_model = (joint.node.findtext("axis/use_parent_model_frame") or "").strip().lower()
        T_WE = frame(xyz, "expressed_in", np.eye(4) if in_model in ("1", "true") else T_WJ)
        axis = T_WJ[:3, :3].T @ T_WE[:3, :3] @ xyz.numbers("value", 3)
        if not np.linalg.norm(axis) > 1e-12:
            raise xyz.fault("has a zero axis. Give a direction, such as 0 0 1.")
        T_WJ = T_WJ @ along(axis / np.linalg.norm(axis))
    T_FA, T_SB = np.asarray(np.linalg.inv([poses[child], poses[parent]]) @ T_WJ, np.float64)
    second = parent if parent in description.links else None
    return Loop(name, joint.node.place, _KINDS[kind], child, second, T_FA, T_SB)


def _sdf_pose(pose: Element) -> Array:
    if pose.node.get("rotation_format") == "quat_xyzw":
        values = pose.numbers("value", 7)
        if not (length := np.linalg.norm(values[3:])) > 1e-12:
            raise pose.fault("has a zero quaternion. For no rotation, write 0 0 0 1.")
        return pose_of(values[:3], values[3:] / length)
    values, degrees = pose.numbers("value", 6), pose.node.get("degrees") in ("1", "true")
    return pose_of(values[:3], np.radians(values[3:]) if degrees else values[3:])
