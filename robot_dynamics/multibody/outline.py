"""A stick figure of a robot, for the links that have no shapes."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.poses import along
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Geometry
from robot_dynamics.multibody.tree import Tree

_ROD_THICKNESS = 0.04  # As a share of the robot's size.


def rods(tree: Tree) -> dict[str, list[Geometry]]:
    """Return a stick figure: from each link's origin to its joints, or at a tip, past its mass."""
    description, width = tree.description, _ROD_THICKNESS * tree.size
    ends: dict[str, list[Array]] = {name: [] for name in description.links}
    for joint in description.joints.values():
        ends[joint.parent] += [joint.T_PJ[:3, 3]] if joint.kind != "floating" else []
    found: dict[str, list[Geometry]] = {}
    for name, link in description.links.items():
        found[name] = []
        for end in ends[name] or [2.0 * link.center]:
            if (length := float(np.linalg.norm(end))) > 0.1 * width:
                T_LG = along(end / length)
                T_LG[:3, 3] = 0.5 * end
                found[name].append(
                    Geometry("capsule", np.array((width, width, length + width)), T_LG)
                )
    return found
