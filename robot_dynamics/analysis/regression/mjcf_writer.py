"""Write fitted values into a copy of an MJCF file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import SubElement, indent, tostring

import numpy as np

from robot_dynamics.core.files.xml_file import Node
from robot_dynamics.multibody.reading.description import Description, Link
from robot_dynamics.multibody.reading.mjcf.document import Document

_ATTRIBUTES = {"rotor_inertia": "armature", "damping": "damping", "friction": "frictionloss"}
_OVERRIDES = ("inertiafromgeom", "settotalmass")  # These would replace the new inertias.


def fitted_mjcf(
    old: Description,
    links: Mapping[str, Link],
    values: Mapping[str, Mapping[str, float]],
    name: str,
) -> tuple[dict[str, str], list[str]]:
    """Return the files by name, and notes on them.

    `values` has the rotor inertia, the damping and the friction, each by joint.
    """
    document = Document(old.path)
    root, *_ = document.roots.values()
    for compiler in root.iter("compiler"):
        compiler.attrib = {k: v for k, v in compiler.attrib.items() if k not in _OVERRIDES}
    left = []
    for link in (old.links | dict(links)).values():
        if (body := _element(root, "body", link.name, link.place)) is None:
            left += [link.name] * (link.name in links)
        elif link.mass:
            body[:] = [child for child in body if child.tag != "inertial"]
            moments = np.asarray(link.inertia)[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]
            numbers = {"pos": link.center, "mass": np.array([link.mass]), "fullinertia": moments}
            SubElement(body, "inertial", {key: _text(each) for key, each in numbers.items()})
    for key, attribute in _ATTRIBUTES.items():
        for joint, value in values[key].items():
            place = old.joints[joint].place if joint in old.joints else ""
            if (node := _element(root, "joint", joint, place)) is None:
                left.append(joint)
            else:
                node.set(attribute, f"{value:.6g}")
    files = {}
    for index, (own, model) in enumerate(document.roots.items()):
        indent(model)
        files[own if index else name] = tostring(model, encoding="unicode") + "\n"
    notes = [f"{name} has the inertias, the friction and the rotors, with its includes in place."]
    if left:
        listed = ", ".join(dict.fromkeys(left))
        notes.append(f"It lacks the fit of {listed}, which have no element of their own in it.")
    return files, notes


def _element(root: Node, tag: str, name: str, place: str) -> Node | None:
    """Return the element of this name, or else the only one without a name at this place."""
    nodes = [n for world in root.iter("worldbody") for n in world.iter(tag) if isinstance(n, Node)]
    found = [node for node in nodes if node.get("name") == name]
    found = found or [node for node in nodes if node.place == place and not node.get("name")]
    return found[0] if len(found) == 1 else None


def _text(values: Iterable[float]) -> str:
    return " ".join(f"{value:.10g}" for value in values)
