"""Find the files that another file needs: a script's imports and data, or a mesh's materials."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

# By suffix, how a mesh names its material library or its textures.
_MATERIALS = {
    ".obj": re.compile(rb"^[ \t]*mtllib[ \t]+(.*\S)", re.MULTILINE),
    ".mtl": re.compile(rb"^[ \t]*map_\w+[ \t].*?(\S+)\s*$", re.MULTILINE),
    ".dae": re.compile(rb"<init_from>\s*([^<]*?)\s*</init_from>"),
}


def with_companions(main: Path, materials: bool = False) -> list[Path]:
    """Return a file, and those beside or below it that it imports or names, and so on."""
    found = [main]
    for file in found:
        for other in (*_mentioned(file, main.parent), *(_materials(file) if materials else ())):
            inside = other.is_relative_to(main.parent) and ".." not in other.parts
            if inside and other not in found and os.path.isfile(other):
                found.append(other)
    return found


def _materials(file: Path) -> Iterator[Path]:
    if pattern := _MATERIALS.get(file.suffix.lower()):
        for name in pattern.findall(file.read_bytes()):
            yield file.parent / unquote(os.fsdecode(name))


def _mentioned(file: Path, folder: Path) -> Iterator[Path]:
    # glTF names its buffers, in JSON that parses as Python.
    if file.suffix not in (".py", ".gltf"):
        return
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError):  # Whatever loads the file will report that.
        return
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from (folder / node.value, file.parent / node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else []
            names = names or [alias.name for alias in node.names]
            for top in (name.partition(".")[0] for name in names if name):
                yield folder / f"{top}.py"
                if top != "robot_dynamics":
                    yield from sorted((folder / top).rglob("*.py"))
