"""Read YAML through PyYAML, with the line of each key, YAML 1.2's numbers, and size limits."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from robot_dynamics.core.errors import InputError, Key
from robot_dynamics.core.files.text import read_text

# Each is counted with aliases expanded.
MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1_000_000, 100_000, 32

_TAG = "tag:yaml.org,2002:"
_ALLOWED_TAGS = re.compile(f"{_TAG}(str|int|float|bool|null|seq|map|python/tuple)")
_QUOTE = "Put text with a backslash in single quotes."
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels. Close each bracket."
_TOO_LARGE = (
    f"past the limits of {MAX_VALUES:,} values, {MAX_BYTES / 1e6:g} MB and {MAX_DEPTH} levels, with"
    " aliases expanded. Shorten its lists, or use fewer aliases."
)
# PyYAML follows YAML 1.1, in which 1e-3 is text, 010 is eight, and 1:30 is ninety.
_SCALARS = {
    "int": r"[-+]?\d{1,30}",
    "float": r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|-?\.inf|\.nan",
    "bool": "true|yes|on|false|no|off",
    "null": "~|null|",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {}  # noqa: RUF012


class _FastLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either version of YAML would read as something else."""


for _class in (_Loader, _FastLoader, _Dumper):
    for _name, _pattern in _SCALARS.items():
        _class.add_implicit_resolver(_TAG + _name, re.compile(rf"({_pattern})\Z", re.I), None)
for _class in (_Loader, _FastLoader):
    _class.add_constructor(f"{_TAG}int", lambda _, node: int(node.value))
    _class.add_constructor(f"{_TAG}python/tuple", _class.yaml_constructors[f"{_TAG}seq"])


def read_yaml(path: Path) -> tuple[Any, dict[Key, int]]:
    """Return a file's data, and the line of each key in it."""
    return parse_yaml(read_text(path, MAX_BYTES), str(path))


def parse_yaml(text: str, source: str, check_only: bool = False) -> tuple[Any, dict[Key, int]]:
    """Return the data in `text`, and the line of each key. Errors name `source`.

    `check_only` is for a file that another program, such as xacro, will load. It is held to the
    limits, may have any tags and repeated keys, and gives no data.
    """
    checker = _Checker(source, strict=not check_only)
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise checker.error("there is a control character here. Remove it.", line)
    # libyaml is twenty times as fast, but refuses {imu:}.
    loader = (_Loader if re.search(r":[,\]}]", text) else _FastLoader)(text)
    try:
        checker.check_events(yaml.parse(text, type(loader)))
        if (root := loader.get_single_node()) is not None:
            checker.check_node(root, (), 0)
        return None if check_only or root is None else loader.construct_document(
            root
        ), checker.lines
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = min(error.problem_mark.line if error.problem_mark else 0, text.count("\n"))
        raise checker.error(_explain(error, text.split("\n")[line]), line + 1) from None
    except (ValueError, OverflowError, LookupError, TypeError):
        problem = "not valid YAML: an escape is no character, or a value does not suit its tag."
        raise checker.error(f"{problem} {_QUOTE}", 1) from None


def dump_yaml(data: Any) -> str:
    """Return text from which `parse_yaml` gives the same data back."""
    return yaml.dump(
        data, None, _Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


def _explain(error: yaml.MarkedYAMLError, line: str) -> str:
    """Return PyYAML's problem, and the likely fix."""
    problem, fix = str(error.problem), "Check the indentation, colons and brackets."
    if "nesting depth" in problem:  # Newer libyaml has a limit of its own.
        return _TOO_DEEP
    if "for merging" in problem:
        return "only blocks merge, as in '<<: *name'."
    if re.match(r" *\t", line):
        fix = "Indent with spaces, not tabs."
    elif line.startswith(("```", "---")):
        fix = f"Remove the {line[:3]}, and keep one document."
    elif "escape" in problem or "hexdecimal" in problem:
        fix = _QUOTE
    elif error.context and error.context_mark:
        fix = f"This is {error.context} from line {error.context_mark.line + 1}. {fix}"
    return f"not valid YAML: {problem}. {fix}"


class _Checker:
    """Holds a document to the limits before PyYAML builds its data, and notes each key's line."""

    def __init__(self, source: str, strict: bool) -> None:
        self._source, self._strict = source, strict
        self._values = self._characters = 0
        self.lines: dict[Key, int] = {}

    def error(self, problem: str, line: int, *key: str | int) -> InputError:
        error = InputError(problem, *key)
        error.place = f"{self._source}:{line}"
        return error

    def check_events(self, events: Any) -> None:
        """Check the text as it is written. PyYAML's composer would recurse without a limit."""
        depth = count = 0
        for event in events:
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            count += isinstance(event, yaml.NodeEvent)
            line, tag = event.start_mark.line + 1, getattr(event, "tag", None)
            if depth > MAX_DEPTH or count > MAX_VALUES:
                raise self.error(_TOO_DEEP if depth > MAX_DEPTH else _TOO_LARGE, line)
            if tag and self._strict and not _ALLOWED_TAGS.fullmatch(tag):
                problem = f"the tag {tag.replace(_TAG, '!!')} means nothing here."
                raise self.error(f"{problem} Write a plain value, in SI units and radians.", line)

    def check_node(self, node: yaml.Node, key: Key, depth: int) -> None:
        """Check a node with its aliases expanded."""
        line, text = node.start_mark.line + 1, node.value if isinstance(node.value, str) else ""
        self.lines.setdefault(key, line)
        self._values, self._characters = self._values + 1, self._characters + len(text)
        if self._values > MAX_VALUES or self._characters > MAX_BYTES or depth > MAX_DEPTH:
            raise self.error(_TOO_LARGE, line)
        if isinstance(node, yaml.MappingNode):
            self._check_mapping(node, key, depth)
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self.check_node(item, (*key, index), depth + 1)
        elif not text.isprintable() and re.search("[\0\ud800-\udfff]", text):
            raise self.error(f"an escape in this is no character. {_QUOTE}", line, *key)

    def _check_mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> None:
        seen: dict[str, int] = {}
        for name_node, value in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise self.error("a key must be a plain name.", line, *key)
            if name in seen and self._strict:
                raise self.error(
                    f"given twice, first on line {seen[name]}. Keep one.", line, *key, name
                )
            seen[name] = self.lines[(*key, name)] = line
            self._characters += len(name)
            merges = name_node.tag == f"{_TAG}merge"
            if not merges:
                name_node.tag = f"{_TAG}str"  # A key such as 1 or on is a name too.
            self.check_node(value, key if merges else (*key, name), depth + 1)
