"""YAML with line numbers, YAML 1.2's numbers, and limits."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from robot_dynamics.errors import InputError, Key
from robot_dynamics.files.text import read_text

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # Counted with aliases expanded.
MAX_DEPTH = 32

_INTEGER = re.compile(r"[-+]?\d{1,30}")
_FLOAT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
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


def parse_yaml(text: str, source: str) -> tuple[Any, dict[Key, int]]:
    """Return the data in `text`, and the line of each key. Errors name `source`."""
    reader = _Reader(source)
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        fix = "Check the indentation, colons and brackets there."
        if "'\\t'" in str(error.problem):
            fix = "Indent with spaces, not tabs."
        elif error.context and error.context_mark:
            fix = f"This is {error.context} from line {error.context_mark.line + 1}. {fix}"
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise reader.fault(f"not valid YAML: {error.problem}. {fix}", line) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise reader.fault("there is a control character here. Remove it.", line) from None
    except RecursionError:
        raise reader.fault(f"nested deeper than the limit of {MAX_DEPTH} levels.", 1) from None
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

    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: dict[Key, int] = {}
        self.count = 0

    def fault(self, problem: str, line: int, *key: str | int) -> InputError:
        error = InputError(problem, *key)
        error.place = f"{self.source}:{line}"
        return error

    def value(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        line = node.start_mark.line + 1
        self.lines.setdefault(key, line)
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES} values and {MAX_DEPTH} levels"
            raise self.fault(f"past the limits of {limits}, with aliases expanded.", line)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*key, i), depth + 1) for i, item in enumerate(node.value)]
        text = node.value
        if getattr(node, "style", None):  # Quoted.
            return text
        if _INTEGER.fullmatch(text):
            return int(text)
        return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise self.fault("a key must be a plain name.", line, *key)
            if name == "<<" and isinstance(value_node, yaml.MappingNode):
                merged.update(self.value(value_node, key, depth))
                continue
            if name in own:
                problem = f"given twice, first on line {self.lines[(*key, name)]}. Keep one."
                raise self.fault(problem, line, *key, name)
            self.lines[(*key, name)] = line
            own[name] = self.value(value_node, (*key, name), depth)
        return merged | own
