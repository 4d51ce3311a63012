"""An MJCF file and those that it names, as the text that MuJoCo's parser is given.

MuJoCo reports a line but not its file, and tells nobody which files it has opened. So includes are
put in place here, and each element is written on a line of its own, whose source is known.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, tostring

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.xml_file import MAX_BYTES, Node, parse_xml

MAX_ELEMENTS = 100_000  # With includes, attached models and replicas.
MAX_FILES, MAX_DEPTH, MAX_SAMPLES = 200, 400, 1_000_000  # The last is that of a height field.
# MuJoCo allows `--` in a comment, and XML does not.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
# It also allows a bare `&`, and no space between two attributes.
_AMPERSAND = re.compile(r"&(?!#?\w+;)")
_UNSPACED = re.compile(r'(="[^"<>=]*")(?=[A-Za-z])')
_NAN = re.compile(r"([-+.\de\s]*\s)?[-+]?nan(\s.*)?", re.IGNORECASE)
_DRAWING = ("texture", "layer", "skin", "visual", "statistic")
_UNUSED = (*_DRAWING, "size", "custom")  # These two would only make MuJoCo reserve memory.
# These are refused before MuJoCo sees them, since it would expand them or run their code.
_REFUSED = {
    "flex": "a flex, which is a deformable body",
    "flexcomp": "a flex, which is a deformable body",
    "plugin": "a plugin",
    "spatial": "a spatial tendon",
    "muscle": "a muscle",
    "adhesion": "an adhesion actuator",
}


def is_mjcf(text: str) -> bool:
    """Tell whether a text's first element is <mujoco>."""
    first = re.search(r"<([A-Za-z_][\w:.-]*)", _COMMENT.sub("", text))
    return bool(first and first[1] == "mujoco")


def unsupported(place: str, subject: str, what: str, fix: str = "Remove it.") -> InputError:
    """Return the error for something that an MJCF file has and that cannot be simulated."""
    return InputError(f"{place}: {subject} {what}, which cannot be simulated. {fix}")


class Document:
    """`roots` has the main model, and then each model that it attaches, by a new file name.

    Paths of assets are absolute, and what only MuJoCo's renderer would read is left out.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        self.roots: dict[str, Node] = {}
        self.assets: set[Path] = set()  # The meshes and height fields that exist.
        self._opened = 0
        self._sizes: dict[str, int] = {}  # How many elements each attached model has, by name.
        self._add_model(file, f"{file.name.partition('.')[0]}.xml", ())
        self._nodes = [node for root in self.roots.values() for node in _nodes(root)]

    def move_assets(self, paths: Mapping[Path, str]) -> None:
        """Name these assets by other paths."""
        for node in self._nodes:
            if path := paths.get(Path(node.get("file", ""))):
                node.set("file", path)

    def texts(self) -> dict[str, str]:
        """Return the text of each of `roots`. No line number is used in two of them."""
        found, lines = {}, 0
        for name, root in self.roots.items():
            for node in root.iter():
                node.text = "\n" if len(node) else None
                for child in node:
                    child.tail = None if child is node[-1] else "\n"
            found[name] = "\n" * lines + tostring(root, encoding="unicode")
            lines += sum(1 for _ in root.iter())
        return found

    def place(self, message: str) -> str:
        """Return the file and line that a message of MuJoCo's refers to, or else the main file."""
        lines = re.findall(r"\bline (\d+)", message)
        if lines and 0 < int(lines[0]) <= len(self._nodes):
            return self._nodes[int(lines[0]) - 1].place
        names = re.findall(r"\bname '([^']+)'", message)  # It has no line for a keyframe.
        return next((n.place for n in self._nodes if n.get("name") in names), str(self.file))

    def place_of(self, tag: str, attribute: str) -> str:
        """Return the place of the last such element that has this attribute."""
        found = [node.place for node in self._nodes if node.tag == tag and attribute in node.attrib]
        return found[-1] if found else str(self.file)

    def _add_model(self, file: Path, name: str, above: tuple[Path, ...]) -> int:
        """Read a model and those that it attaches, and return how many elements it has."""
        root = self.roots[name] = self._read(file, above, str(file))
        self._include(root, file.parent, (*above, file))
        folder, stripped = "", False
        for compiler in root.iter("compiler"):
            assets = compiler.attrib.pop("assetdir", folder)
            folder = compiler.attrib.pop("meshdir", assets).replace("\\", "/")
            stripped = compiler.attrib.pop("strippath", "true" * stripped) == "true"
        for parent in root.iter():
            parent[:] = [child for child in parent if child.tag not in _UNUSED]
            if parent.tag == "material":
                parent.attrib.pop("texture", None)
            for node in _children(parent):
                _check(node, parent.tag == "default")
                if not (written := node.get("file", "").replace("\\", "/")):
                    continue
                if node.tag == "model":
                    self._attach(node, _find(node, written, file.parent), (*above, file))
                elif node.tag in ("mesh", "hfield"):
                    written = PurePosixPath(written).name if stripped else written
                    self._add_asset(node, _find(node, written, file.parent / folder))
        if (size := self._size(root)) > MAX_ELEMENTS:
            raise InputError(
                f"{file} comes to {size:,} elements with its includes and replicas, above the"
                f" limit of {MAX_ELEMENTS:,}. Make it smaller."
            )
        return size

    def _read(self, file: Path, above: tuple[Path, ...], place: str) -> Node:
        self._opened += 1
        if file in above:
            raise InputError(f"{place}: {file} includes itself. Remove this element.")
        if self._opened > MAX_FILES:
            raise InputError(f"{place}: this is above the limit of {MAX_FILES} included files.")
        text = _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), read_text(file, MAX_BYTES))
        text = _UNSPACED.sub(r"\1 ", _AMPERSAND.sub("&amp;", text))
        return parse_xml(text, str(file), MAX_DEPTH)

    def _include(self, root: Node, folder: Path, above: tuple[Path, ...]) -> None:
        """Replace each <include> by what its file holds."""
        for parent in [node for node in root.iter() if node.find("include") is not None]:
            children: list[Element] = []
            for node in _children(parent):
                if node.tag == "include":
                    file = _existing(node, _find(node, node.get("file", ""), folder))
                    included = self._read(file, above, node.place)
                    self._include(included, folder, (*above, file))
                    children += included
                else:
                    children.append(node)
            parent[:] = children

    def _attach(self, node: Node, file: Path, above: tuple[Path, ...]) -> None:
        if _existing(node, file) in above:
            raise InputError(f"{node.place}: {file} attaches itself. Remove this element.")
        name = f"attached.{len(self.roots)}.xml"
        size = self._add_model(file, name, above)
        self._sizes[node.get("name") or self.roots[name].get("model", "")] = size
        node.set("file", name)

    def _add_asset(self, node: Node, file: Path) -> None:
        if os.path.isfile(file if node.tag == "mesh" else _existing(node, file)):
            self.assets.add(file)
        node.set("file", str(file))

    def _size(self, root: Node) -> int:
        """Return how many elements MuJoCo would make of a model."""
        total, waiting = 0, [(root, 1, 0)]
        while waiting:
            node, copies, depth = waiting.pop()
            if depth > MAX_DEPTH:
                raise InputError(
                    f"{node.place}: this is nested deeper than the limit of {MAX_DEPTH}."
                )
            for count in re.findall(r"\d{1,18}", node.get("count", ""))[:3]:
                copies *= max(int(count), 1)
            total += copies * (1 + self._sizes.get(node.get("model", ""), 0) * (depth > 0))
            waiting += [(child, copies, depth + 1) for child in _children(node)]
        return total


def _nodes(root: Node) -> Iterator[Node]:
    return (node for node in root.iter() if isinstance(node, Node))


def _children(parent: Element) -> list[Node]:
    return [node for node in parent if isinstance(node, Node)]


def _find(node: Node, written: str, folder: Path) -> Path:
    """Return a path in `folder`, unless the file is only beside the one that names it."""
    beside = Path(node.place.rpartition(":")[0]).parent
    paths = [Path(os.path.abspath(each / written.replace("\\", "/"))) for each in (folder, beside)]
    return next(filter(os.path.isfile, paths), paths[0])


def _existing(node: Node, file: Path) -> Path:
    if not os.path.isfile(file):
        raise InputError(f"{node.place}: <{node.tag}> names {file}, which is no file. Check it.")
    return file


def _check(node: Node, is_default: bool) -> None:
    name = node.get("name") or node.get("plugin")
    subject = f"<{node.tag}> '{name}'" if name else f"<{node.tag}>"
    if node.tag in _REFUSED and not (is_default and node.tag != "plugin"):
        raise unsupported(node.place, subject, f"is {_REFUSED[node.tag]}")
    for key, value in node.attrib.items():
        if key != "name" and "nan" in value.lower() and _NAN.fullmatch(value[:200]):
            raise InputError(f'{node.place}: {subject} has {key}="{value}". Give numbers.')
    rows, columns = (re.match(r"\s*\+?(\d{1,18})", node.get(key, "")) for key in ("nrow", "ncol"))
    if rows and columns and int(rows[1]) * int(columns[1]) > MAX_SAMPLES:
        problem = f"{subject} has more samples than the limit of {MAX_SAMPLES:,}"
        raise InputError(f"{node.place}: {problem}. Make it coarser.")
