"""Fixing a robot's base at a pose in the world, other than the one in its file."""

from __future__ import annotations

from dataclasses import replace
from xml.etree.ElementTree import SubElement

from transforms3d.euler import mat2euler

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.xml_file import parse_xml
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.settings import Orientation, Settings, Vector3, setting
from robot_dynamics.multibody.reading.description import Description, Joint, Link


class Mount(Settings):
    """Where a robot with a fixed base stands, under `model.mount`."""

    position: Vector3 = setting(
        (0.0, 0.0, 0.0), "position of the file's root link, in the world frame", "m"
    )
    orientation: Orientation = setting(
        (0.0, 0.0, 0.0),
        "its orientation, as [roll, pitch, yaw] or a quaternion [x, y, z, w]",
        "rad",
    )


def mounted(robot: Description, mount: Mount, floating: bool) -> Description:
    """Return the robot under a new root link at the world's origin, which ROS tools get too."""
    if floating or any(joint.kind == "floating" for joint in robot.joints.values()):
        raise InputError("this robot floats. Place it with initial.position instead.")
    name, T_WR = "mount_origin", pose_of(mount.position, mount.orientation)
    while name in robot.links or name in robot.joints:
        name += "_"
    xml, place = parse_xml(robot.text, str(robot.path)), robot.links[robot.root].place
    SubElement(xml, "link", name=name)
    element = SubElement(xml, "joint", name=name, type="fixed")
    xyz, rpy = (" ".join(map(str, values)) for values in (mount.position, mat2euler(T_WR[:3, :3])))
    SubElement(element, "origin", xyz=xyz, rpy=rpy)
    SubElement(element, "parent", link=name)
    SubElement(element, "child", link=robot.root)
    return replace(
        robot,
        links={name: Link(name, place)} | robot.links,
        joints={name: Joint(name, place, "fixed", name, robot.root, T_WR)} | robot.joints,
        loops=tuple(k if k.second else k._replace(T_SB=T_WR @ k.T_SB) for k in robot.loops),
        xml=xml,
    )
