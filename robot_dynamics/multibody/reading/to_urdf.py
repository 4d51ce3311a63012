"""Writing links and joints as a URDF, for the ROS tools that read no other format."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Geometry, Joint, Link
from robot_dynamics.multibody.reading.mesh_file import unit_sphere

_INERTIA = {"ixx": 0, "ixy": 1, "ixz": 2, "iyy": 4, "iyz": 5, "izz": 8}


def to_urdf(name: str, links: Mapping[str, Link], joints: Mapping[str, Joint]) -> Element:
    """Return a <robot>. A ball joint becomes a floating one, and a missing mesh is left out."""
    root = Element("robot", name=name)
    for link in links.values():
        node = SubElement(root, "link", name=link.name)
        if link.mass and link.inertia is not None:
            inertial, moments = SubElement(node, "inertial"), link.inertia.ravel().tolist()
            SubElement(inertial, "origin", xyz=_text(link.center))
            SubElement(inertial, "mass", value=repr(link.mass))
            SubElement(inertial, "inertia", {key: repr(moments[i]) for key, i in _INERTIA.items()})
        whole = link.visuals and all(shape.file or not shape.mesh for shape in link.visuals)
        for tag, shapes in (
            ("visual", link.visuals if whole else link.collisions),
            ("collision", link.collisions),
        ):
            for shape in shapes:
                _add_shape(node, tag, shape)
    for joint in joints.values():
        kind = "floating" if joint.kind == "ball" else joint.kind
        node = SubElement(root, "joint", name=joint.name, type=kind)
        SubElement(node, "parent", link=joint.parent)
        SubElement(node, "child", link=joint.child)
        _add_origin(node, joint.T_PJ)
        if kind not in ("fixed", "floating"):
            SubElement(node, "axis", xyz=_text(joint.axis))
            limits = {key: getattr(joint, key) for key in ("lower", "upper", "effort", "velocity")}
            SubElement(
                node, "limit", {k: _text([0 if math.isinf(v) else v]) for k, v in limits.items()}
            )
            SubElement(
                node, "dynamics", damping=_text([joint.damping]), friction=_text([joint.friction])
            )
    return root


def _text(values: Iterable[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def _add_origin(node: Element, T: Array) -> None:
    """Roll is found after yaw is undone, so that the angles hold at a pitch of ±90° too."""
    yaw = math.atan2(T[1, 0], T[0, 0])
    c, s = math.cos(yaw), math.sin(yaw)
    pitch = math.atan2(-T[2, 0], c * T[0, 0] + s * T[1, 0])
    roll = math.atan2(s * T[0, 2] - c * T[1, 2], c * T[1, 1] - s * T[0, 1])
    SubElement(node, "origin", xyz=_text(T[:3, 3]), rpy=_text((roll, pitch, yaw)))


def _add_shape(link: Element, tag: str, shape: Geometry) -> None:
    for kind, attributes, height in _pieces(shape):
        node, T = SubElement(link, tag), shape.T_LG.copy()
        T[:3, 3] += height * T[:3, 2]
        _add_origin(node, T)
        SubElement(SubElement(node, "geometry"), kind, attributes)
        if tag == "visual":
            rgba = " ".join(f"{value:.3g}" for value in shape.color or (0.5, 0.5, 0.5, 1.0))
            SubElement(SubElement(node, "material", name=f"rgba {rgba}"), "color", rgba=rgba)


def _pieces(shape: Geometry) -> Iterator[tuple[str, dict[str, str], float]]:
    """Yield the URDF shapes that make up one of ours, each with its offset along z."""
    radius, length = {"radius": _text([0.5 * shape.size[0]])}, shape.size[2]
    if shape.kind == "box":
        yield "box", {"size": _text(shape.size)}, 0.0
    elif shape.kind == "sphere":
        yield "sphere", radius, 0.0
    elif shape.kind in ("cylinder", "capsule"):
        length -= shape.size[0] * (shape.kind == "capsule")
        yield "cylinder", radius | {"length": _text([length])}, 0.0
        for side in np.array((-0.5, 0.5) * (shape.kind == "capsule")):
            yield "sphere", radius, side * length
    elif file := unit_sphere() if shape.kind == "ellipsoid" else shape.file:
        yield "mesh", {"filename": file.as_uri(), "scale": _text(shape.size)}, 0.0
