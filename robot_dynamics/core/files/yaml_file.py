"""YAML with line numbers, YAML 1.2's numbers, and limits."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from robot_dynamics.core.errors import InputError, Key
from robot_dynamics.core.files.text import read_text

# Each is counted with aliases expanded.
MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1_000_000, 100_000, 32

_INTEGER = re.compile(r"[-+]?\d{1,30}")
_FLOAT = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # The first is twenty times as fast.
_QUOTE = "Put text with a backslash in single quotes."
_TAGS = re.compile(r"tag:yaml.org,2002:(str|int|float|bool|null|seq|map|python/tuple)")
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null")),
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    ".nan": float("nan"),
    ".inf": float("inf"),
    "-.inf": -float("inf"),
}


def read_yaml(path: Path) -> tuple[Any, dict[Key, int]]:
    """Return a file's data, and the line of each key in it."""
    return parse_yaml(read_text(path, MAX_BYTES), str(path))


@contextmanager
def _uncollected() -> Iterator[None]:
    """Looking for cycles among the many new nodes would double the time of a large file."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_uncollected()
def parse_yaml(text: str, source: str, lenient: bool = False) -> tuple[Any, dict[Key, int]]:
    """Return the data in `text`, and the line of each key. Errors name `source`.

    `lenient` is for files that are written for other programs, such as xacro. As in PyYAML, they
    may then hold any tag, and the last of a repeated key counts.
    """
    reader = _Reader(source, lenient)
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise reader.fault("there is a control character here. Remove it.", line)
    try:
        try:
            root = reader.composed(text, _LOADER)
        except yaml.scanner.ScannerError as error:
            if "unexpected ':'" not in str(error.problem):
                raise
            root = reader.composed(text, yaml.SafeLoader)  # libyaml refuses {imu:}.
    except InputError:
        raise
    except (ValueError, OverflowError):
        raise reader.fault(f"not valid YAML: an escape is no letter. {_QUOTE}", 1) from None
    except yaml.MarkedYAMLError as error:
        line = min(error.problem_mark.line if error.problem_mark else 0, text.count("\n")) + 1
        written, fix = text.split("\n")[line - 1], "Check the indentation, colons and brackets."
        if re.match(r" *\t", written):
            fix = "Indent with spaces, not tabs."
        elif written.startswith(("```", "---")):
            fix = f"Remove the {written[:3]}, and keep one document."
        elif "nesting depth" in str(error.problem):  # Newer libyaml has a limit of its own.
            raise reader.too_deep(line) from None
        elif "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
            fix = _QUOTE
        elif error.context and error.context_mark:
            fix = f"This is {error.context} from line {error.context_mark.line + 1}. {fix}"
        raise reader.fault(f"not valid YAML: {error.problem}. {fix}", line) from None
    return (None if root is None else reader.value(root, ())), reader.lines


def dump_yaml(data: Any) -> str:
    """Return text from which `parse_yaml` gives the same data back."""
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as '1e3', which PyYAML would not read as a number but we would."""

    def represent_text(self, text: str) -> yaml.Node:
        ambiguous = _FLOAT.fullmatch(text) or text.lower() in _WORDS
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if ambiguous else None)


_Dumper.add_representer(str, _Dumper.represent_text)


class _Reader:
    """Turns PyYAML's nodes into data. Its own constructor reads 1e-3 as text and 010 as eight."""

    def __init__(self, source: str, lenient: bool) -> None:
        self.source, self.lenient = source, lenient
        self.lines: dict[Key, int] = {}
        self.count = self.letters = 0

    def fault(self, problem: str, line: int, *key: str | int) -> InputError:
        error = InputError(problem, *key)
        error.place = f"{self.source}:{line}"
        return error

    def composed(self, text: str, loader: Any) -> yaml.Node | None:
        """Stop at a limit before any node is made. PyYAML's composer recurses without one."""
        depth = count = 0
        event: Any
        for event in yaml.parse(text, Loader=loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            count += isinstance(event, yaml.NodeEvent)
            line, tag = event.start_mark.line + 1, getattr(event, "tag", None)
            if depth > MAX_DEPTH:
                raise self.too_deep(line)
            if count > MAX_VALUES:
                raise self._too_much(line)
            if tag and not (self.lenient or _TAGS.fullmatch(tag)):
                problem = f"the tag {tag.replace('tag:yaml.org,2002:', '!!')} means nothing here."
                raise self.fault(f"{problem} Write a plain value, in SI units and radians.", line)
        return yaml.compose(text, Loader=loader)

    def too_deep(self, line: int) -> InputError:
        problem = f"nested deeper than the limit of {MAX_DEPTH} levels."
        return self.fault(f"{problem} Close each bracket.", line)

    def _too_much(self, line: int) -> InputError:
        limits = f"{MAX_VALUES:,} values, {MAX_BYTES / 1e6:g} MB and {MAX_DEPTH} levels"
        problem = f"past the limits of {limits}, with aliases expanded."
        return self.fault(f"{problem} Shorten its lists, or use fewer aliases.", line)

    def value(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        line = node.start_mark.line + 1
        self.lines.setdefault(key, line)
        self.count += 1
        self.letters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self.count > MAX_VALUES or depth > MAX_DEPTH or self.letters > MAX_BYTES:
            raise self._too_much(line)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*key, i), depth + 1) for i, item in enumerate(node.value)]
        text = node.value
        if getattr(node, "style", None):  # Quoted.
            if re.search("[\0\ud800-\udfff]", text):
                raise self.fault(f"an escape in this is no letter. {_QUOTE}", line, *key)
            return text
        if _INTEGER.fullmatch(text):
            return int(text)
        return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen: dict[str, int] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise self.fault("a key must be a plain name.", line, *key)
            if name in seen and not self.lenient:
                problem = f"given twice, first on line {seen[name]}. Keep one."
                raise self.fault(problem, line, *key, name)
            seen[name] = line
            self.letters += len(name)
            if name == "<<" and not name_node.style:
                blocks = self.value(value_node, key, depth)
                for block in blocks if isinstance(blocks, list) else [blocks]:
                    if not isinstance(block, dict):
                        raise self.fault("only blocks merge, as in '<<: *name'.", line, *key)
                    merged = block | merged
            else:
                self.lines[(*key, name)] = line
                own[name] = self.value(value_node, (*key, name), depth)
        return merged | own
