"""Reading XML, with the place of each element and without entities."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import read_text

MAX_BYTES = 20_000_000
MAX_ELEMENTS, MAX_DEPTH = 500_000, 100
# Editors put blank lines or a comment above the declaration, where XML allows nothing.
_DECLARATION = re.compile(r"<\?xml\s[^<>]{0,200}\?>", re.IGNORECASE)


class Node(Element):
    """An element that knows where it was written, as file:line."""

    __slots__ = ("place",)
    place: str


def read_xml(path: Path) -> Node:
    """Return the root of a file. Prefixes stay part of names, whether they are declared or not."""
    return parse_xml(read_text(path, MAX_BYTES), str(path))


def parse_xml(text: str, file: str, max_depth: int = MAX_DEPTH) -> Node:
    """As `read_xml`, for the text of a file."""
    builder, parser = TreeBuilder(element_factory=Node), expat.ParserCreate("utf-8")
    depth = 0
    if text.count("<") - text.count("</") > MAX_ELEMENTS:
        problem = f"{file} has more elements and comments than the limit of {MAX_ELEMENTS:,}."
        raise InputError(f"{problem} Is it the file that you mean?")

    def refuse(problem: str) -> None:
        raise InputError(f"{file}:{parser.CurrentLineNumber}: {problem}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > max_depth:
            refuse(f"elements are nested deeper than the limit of {max_depth}. Close each one.")
        node = builder.start(tag, attributes)
        assert isinstance(node, Node)
        node.place = f"{file}:{parser.CurrentLineNumber}"

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = lambda name, *_: refuse(
        f"the entity '{name}' is refused, as entities can expand without limit. Write its value"
        " in its place, or use a xacro property."
    )
    parser.AttlistDeclHandler = lambda tag, name, *_: refuse(
        f"the default for '{name}' is refused, as each <{tag}> would copy it. Remove <!ATTLIST>."
    )
    try:
        parser.Parse(_DECLARATION.sub(lambda m: "\n" * m[0].count("\n"), text, count=1), True)
    except expat.ExpatError as error:
        lines = text.split("\n", error.lineno)
        shown = lines[min(error.lineno, len(lines)) - 1][max(0, error.offset - 40) :][:80].strip()
        raise InputError(
            f"{file}:{error.lineno}: this is not well-formed XML: {expat.ErrorString(error.code)}"
            + (f", at '{shown}'. Check its tags and quotes." if shown else ". Is the file whole?")
        ) from None
    root = builder.close()
    assert isinstance(root, Node)
    return root
