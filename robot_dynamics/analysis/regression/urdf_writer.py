"""Write fitted values into a URDF and a scenario. The URDF's other text is kept."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import tostring

import numpy as np

from robot_dynamics.analysis.regression.mjcf_writer import fitted_mjcf
from robot_dynamics.analysis.regression.regressor import JOINT_KEYS, moments_by_name
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.xml_file import MAX_BYTES, parse_xml
from robot_dynamics.core.files.yaml_file import dump_yaml
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody.reading import xacro_file
from robot_dynamics.multibody.reading.description import Description, Link
from robot_dynamics.multibody.reading.elements import Element
from robot_dynamics.multibody.reading.packages import Addresses, find_package
from robot_dynamics.scenario.source import SAVED

# Comments, literal text and declarations come first, so that a tag inside them is passed over.
_MARKUP = re.compile(
    r"""<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|(<[^!/](?:[^>"']|"[^"]*"|'[^']*')*>)""", re.DOTALL
)
_ATTRIBUTE = re.compile(r"""([^\s=]+)(\s*=\s*)("[^"]*"|'[^']*')""")
_ENCODING = re.compile(r"""(<\?xml\s[^>]*encoding\s*=\s*["'])(?!utf-8)[\w-]+""", re.IGNORECASE)
_REPLACED = ("xacro_args", "joint_damping", "joint_friction")  # Keys that the new URDF holds.


def link_of(old: Link, J: Array) -> Link:
    """Return a link with this pseudo-inertia."""
    mass, center = J[3, 3], J[:3, 3] / J[3, 3]
    moments = J[:3, :3] - mass * np.outer(center, center)
    return Link(old.name, old.place, float(mass), center, np.trace(moments) * np.eye(3) - moments)


def fitted_files(
    model: Multibody,
    old: Description,
    block: Mapping[str, Any],
    links: Mapping[str, Link],
    of_joints: Array,
) -> tuple[dict[str, str], list[str]]:
    """Return the files by name, and notes on them.

    `old` is what the file describes, `block` is the scenario's `model`, and `of_joints` has a row
    for each of `JOINT_KEYS`.
    """
    values = {
        key: dict(zip(model.joint_names, row.tolist(), strict=True))
        for key, row in zip(JOINT_KEYS, of_joints, strict=True)
    }
    block = {key: value for key, value in block.items() if key not in _REPLACED}
    name = f"{old.path.name.partition('.')[0]}_identified"
    if old.format == "MJCF":
        files, notes = fitted_mjcf(old, links, values, f"{name}.xml")
        block = {k: v for k, v in block.items() if k != "rotor_inertia"} | {"path": f"{name}.xml"}
    else:
        files, notes = _fitted_urdf(model, block, links, values, f"{name}.urdf")
    scenario = {
        "version": 1,
        "description": f"{old.name}, as identified",
        "model": block,
        "reference": {"type": "sweep"},
        "duration": 10,
    }
    return files | {SAVED: dump_yaml(scenario)}, notes


def _fitted_urdf(
    model: Multibody,
    block: dict[str, Any],
    links: Mapping[str, Link],
    values: Mapping[str, dict[str, float]],
    name: str,
) -> tuple[dict[str, str], list[str]]:
    """Return the file and notes on it, and put in `block` what a URDF cannot hold."""
    file, packages = model.tree.description.path, dict(model.parameters.packages)
    text = read_text(file, MAX_BYTES)
    if model.parameters.xacro_args or xacro_file.is_xacro(parse_xml(text, str(file))):
        expanded = xacro_file.expand(file, model.parameters.xacro_args, packages)
        text = f'<?xml version="1.0"?>\n{tostring(expanded, encoding="unicode")}\n'
    document = _Document(_ENCODING.sub(r"\1utf-8", text, count=1))
    for link in links.values():
        _set_inertial(document, document.named("link", link.name), link)

    block |= {"path": name, "rotor_inertia": _rounded(values["rotor_inertia"])}
    for key, power in (("damping", 2), ("friction", 1)):
        if planar := _set_dynamics(document, model, key, power, values[key]):
            block[f"joint_{key}"] = _rounded(planar)

    # The new file lies elsewhere, from where its meshes are to be found too.
    moved = False
    for node in (node for node in document.root.iter() if node.tag in ("mesh", "texture")):
        address = node.get("filename", "")
        if package := re.match(r"package://([^/]+)", address):
            if folder := find_package(package[1], file, packages):
                packages[package[1]] = str(folder)
        elif not re.match(r"(file://)?/", address) and (
            found := Addresses(file, packages).resolve(address)
        ):
            document.set(node, filename=found.resolve().as_uri())
            moved = True
    block |= {"packages": packages} if packages else {}
    notes = [f"{name} has the links and friction, and {SAVED} adds the rotor inertias."]
    notes += [f"Relative mesh paths are absolute in {name}, so that they still hold."] * moved
    return {name: document.text()}, notes


def _set_inertial(document: _Document, element: Element, link: Link) -> None:
    inertial = element.child("inertial")
    R_LC = inertial.origin()[:3, :3]
    moments = moments_by_name(R_LC.T @ np.asarray(link.inertia) @ R_LC)
    document.set_child(inertial, "origin", xyz=" ".join(map(_number, link.center)))
    document.set_child(inertial, "mass", value=_number(link.mass))
    document.set_child(inertial, "inertia", **{key: _number(x) for key, x in moments.items()})


def _set_dynamics(
    document: _Document, model: Multibody, key: str, power: int, values: dict[str, float]
) -> dict[str, float]:
    """Write each joint's damping or friction. Return those of planar joints, which have three."""
    joints, planar = model.tree.description.joints, {}
    for name, total in values.items():
        if model.tree.joints[name].kind == "planar":
            planar[name] = total
            continue
        # Mimic joints add theirs, which they keep as far as the total allows.
        mimics = [(j, j.mimic) for j in joints.values() if j.mimic and j.mimic.joint == name]
        theirs = sum(abs(mimic.multiplier) ** power * getattr(j, key) for j, mimic in mimics)
        kept = min(total / theirs, 1.0) if theirs else 1.0
        shares = {j.name: kept * getattr(j, key) for j, _ in mimics}
        for joint, value in (shares | {name: max(total - theirs, 0.0)}).items():
            if not np.isclose(value, getattr(joints[joint], key), rtol=1e-9, atol=0.0):
                document.set_child(
                    document.named("joint", joint), "dynamics", **{key: f"{value:.6g}"}
                )
    return planar


def _number(value: float) -> str:
    """Enough digits that rounding leaves a thin link possible."""
    return f"{0.0 if abs(value) < 1e-15 else value:.10g}"


def _rounded(values: dict[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.6g}") for name, value in values.items()}


class _Document:
    """An XML text in which attributes can be set, and empty elements added."""

    def __init__(self, text: str) -> None:
        self._text, self.root = text, parse_xml(text, "the URDF")
        tags = (match for match in _MARKUP.finditer(text) if match[1])
        self._tags = dict(zip(self.root.iter(), tags, strict=True))
        self._set: dict[Any, dict[str, str]] = {}
        self._added: dict[Any, dict[str, dict[str, str]]] = {}
        for node in self._tags:  # As the reader does.
            node.tag = node.tag.lower()
            node.attrib = {name.lower(): value for name, value in node.attrib.items()}

    def named(self, tag: str, name: str) -> Element:
        return next(e for e in Element(self.root, "").all(tag) if e.text("name") == name)

    def set(self, node: Any, **attributes: str) -> None:
        self._set.setdefault(node, {}).update(attributes)

    def set_child(self, parent: Element, tag: str, **attributes: str) -> None:
        """Set attributes of the first such child, or of a new one."""
        if child := parent.optional(tag):
            self.set(child.node, **attributes)
        else:
            self._added.setdefault(parent.node, {}).setdefault(tag, {}).update(attributes)

    def text(self) -> str:
        parts: list[str] = []
        done = 0
        for node, match in self._tags.items():
            parts += self._text[done : match.start()], _with(match[0], self._set.get(node, {}))
            indent = node.text if node.text and node.text.isspace() else ""
            parts += (
                indent + _with(f"<{tag}/>", a) for tag, a in self._added.get(node, {}).items()
            )
            done = match.end()
        return "".join((*parts, self._text[done:]))


def _with(tag: str, attributes: dict[str, str]) -> str:
    """Return a start tag with these attributes, whose values need no escaping."""
    left = dict(attributes)

    def replaced(match: re.Match[str]) -> str:
        name = match[1].lower()
        return f'{match[1]}{match[2]}"{left.pop(name)}"' if name in left else match[0]

    tag = _ATTRIBUTE.sub(replaced, tag)
    end = len(tag.removesuffix(">").removesuffix("/").rstrip())
    return tag[:end] + "".join(f' {name}="{value}"' for name, value in left.items()) + tag[end:]
