"""Finding an arm's tool link, and telling whether a force or torque on a link can move anything."""

from __future__ import annotations

import re

import numpy as np

from robot_dynamics.multibody.reading.description import Description, Joint

# What robot makers call the working end, from the most to the least specific.
_TOOL_NAMES = tuple(
    re.compile(rf"(^|[_/-])({words})\d*($|[_/-])", re.IGNORECASE)
    for words in ("tcp|grasp_?target", "tool", "eef?|end_?effector|tip", "hand|gripper|palm|flange")
)
_ON_AXIS = 1e-9  # [m]


def tool_link(description: Description) -> str:
    """Return the link at the working end of the longest chain of moving joints.

    The chain ends at a gripper's palm, where it forks into branches that are shorter than the way
    from the root. Of the links that are fixed to each other there, the one that is named like a
    tool is taken, or else the one that is furthest from the last joint.
    """
    root, joints = description.root, description.joints.values()
    # A body is a set of links that are fixed to each other. It is named after the first of them.
    body, T_BL = {root: root}, {root: np.eye(4)}
    children: dict[str, list[str]] = {name: [] for name in description.links}
    for joint in joints:
        if joint.kind == "fixed":
            body[joint.child] = body[joint.parent]
            T_BL[joint.child] = T_BL[joint.parent] @ joint.T_PJ
        else:
            body[joint.child], T_BL[joint.child] = joint.child, np.eye(4)
            children[body[joint.parent]].append(joint.child)
    joints_below: dict[str, int] = {}
    for name in reversed(description.links):
        joints_below[name] = max((1 + joints_below[child] for child in children[name]), default=0)

    end, joints_above = root, 0
    while children[end] and (len(children[end]) == 1 or joints_below[end] >= joints_above):
        end = max(reversed(children[end]), key=joints_below.__getitem__)
        joints_above += 1

    def rank(name: str) -> tuple[list[bool], float]:
        distance = float(np.linalg.norm(T_BL[name][:3, 3]))
        return [bool(pattern.search(name)) for pattern in _TOOL_NAMES], round(distance, 6)

    return max((name for name in reversed(body) if body[name] == end), key=rank)


def mobility(description: Description, link: str) -> tuple[bool, bool]:
    """Tell whether the joints can move a link's origin, and whether they can turn the link."""
    above: dict[str, Joint] = {joint.child: joint for joint in description.joints.values()}
    origin, moves, turns = np.zeros(3), False, False  # The origin is in the frame of `link`.
    while joint := above.get(link):
        if joint.kind != "fixed":
            off_axis = np.linalg.norm(np.cross(joint.axis, origin)) > _ON_AXIS
            off_axis |= joint.kind == "ball" and np.linalg.norm(origin) > _ON_AXIS
            moves |= joint.kind in ("prismatic", "planar", "floating") or bool(off_axis)
            turns |= joint.kind != "prismatic"
        link, origin = joint.parent, joint.T_PJ[:3] @ (*origin, 1.0)
    return moves, turns
