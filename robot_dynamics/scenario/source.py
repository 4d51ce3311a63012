"""Load a scenario's raw data, apply overrides, and keep where each key came from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError, Key, choices, dotted, match_name
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.core.files.text import missing
from robot_dynamics.core.files.yaml_file import MAX_DEPTH, dump_yaml, parse_yaml, read_yaml
from robot_dynamics.core.settings import plain, show
from robot_dynamics.models.model import Model
from robot_dynamics.scenario.code_copies import prefer_original
from robot_dynamics.scenario.nested import map_values, names_file, names_python_file
from robot_dynamics.scenario.python_values import TYPED_BLOCKS, require_savable, with_blocks
from robot_dynamics.scenario.schema import VERSION, robot_names

SAVED = "scenario.yaml"
# A shipped scenario's name, a file's path, the blocks of a file as a dict, or only its model.
ScenarioLike = str | os.PathLike[str] | Mapping[str, Any] | Model | type[Model]
_SURROUNDINGS = ("world", "plant")
_NO_LINE = 0  # The line of each key of a dict.
# Blocks whose keys are the user's own names, so that `path` or `type` in them means nothing to us.
_USERS_NAMES = ("xacro_args", "remap", "payload", "link_mass", "link_length")


@dataclass
class Source:
    """A scenario before it is checked. `data` has absolute paths, so it can be saved anywhere."""

    name: str
    data: dict[str, Any]
    file: Path
    lines: dict[Key, int]
    overridden: list[Key]
    recorded: bool = False  # Whether it only describes a recording, so that any start will do.

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give any InputError raised inside the file and line, or the override, of its key."""
        try:
            yield
        except InputError as error:
            error.place = error.place or self._place(error.key)
            raise

    def changed(self, blocks: Mapping[str, Any]) -> dict[str, Any]:
        """Return a copy of the data, with blocks merged in as overrides are."""
        data = plain({key: value for key, value in self.data.items() if key != "robots"})
        for key, value in _changes(blocks):
            _assign(data, key, value)
        return _with_type_blocks(data)

    def save(self, directory: Path) -> Path:
        """Write the scenario with its overrides applied, and return the file's path."""
        require_savable(self.data)
        path = directory / SAVED
        path.write_text(dump_yaml(self.data), encoding="utf-8")
        return path

    @property
    def is_copy(self) -> bool:
        """Whether a run or a sweep made this from a scenario, with the overrides merged in."""
        return self.file.name == SAVED or not self.lines

    def is_overridden(self, key: Key) -> bool:
        """Tell whether an override changes this key, a key inside it, or a block around it."""
        return any(key[: len(changed)] == changed[: len(key)] for changed in self.overridden if key)

    def _place(self, key: Key) -> str:
        if self.lines.get(()) == _NO_LINE:
            return ""
        if self.is_overridden(key):
            return f"{self.file.name} with overrides"
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.file}:{self.lines[key]}" if key else str(self.file)


def find(scenario: str | os.PathLike[str]) -> Path:
    """Return the file for a shipped name or a path."""
    if not isinstance(scenario, str | os.PathLike):
        raise InputError(
            f"the scenario is {show(scenario)}; pass a shipped name, a file's path, or a dict such"
            " as {'model': 'pendulum'}."
        )
    shipped, path = shipped_scenarios(), Path(os.path.expanduser(scenario))
    if isinstance(scenario, str) and scenario in shipped:
        return shipped[scenario]
    if os.path.islink(path) and not os.path.exists(path):
        raise InputError(missing(path))
    if not os.path.exists(path):
        if isinstance(scenario, str) and (name := match_name(scenario, shipped)) in shipped:
            return shipped[name]
        raise InputError(
            f"'{scenario}' is neither a file nor a shipped scenario. {choices(scenario, shipped)}"
        )
    return path


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `key.path=value` texts, in which the value is YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (equals and key):
            raise InputError(f"cannot read the override '{assignment}'. Write key.path=value.")
        literal = key.endswith((".path", ".mesh")) and text[:1] not in "'\""
        overrides[key] = text if literal else parse_yaml(text, f"the value of {key}")[0]
    return overrides


def checked_overrides(given: Any) -> dict[str, Any]:
    """Return the overrides that a Python caller has passed, as a new dict."""
    if not isinstance(given, Mapping | None):
        fix = "pass a dict by dotted key, such as {'seed': 1}"
        raise InputError(f"got {show(given)}; {fix}.", "overrides")
    return dict(given or {})


def load(scenario: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Source:
    """Read a scenario and apply overrides, which are values by dotted key."""
    if isinstance(scenario, Model | type):
        return _from_dict({"model": scenario}, overrides)
    if isinstance(scenario, Mapping):
        return _from_dict(scenario, overrides)
    file = find(scenario)
    data, lines = read_yaml(file)
    if not isinstance(data, dict):
        held = "nothing" if data is None else show(data)
        raise InputError(
            f"{file} holds {held}. A scenario starts like 'model: {{type: quadrotor}}'."
        )
    data = _with_absolute_paths(_with_type_blocks(data), file.resolve().parent)
    return _overridden(file, map_values(data, prefer_original), lines, overrides)


def of_model(name: str, urdf: bool, overrides: Mapping[str, Any] | None = None) -> Source:
    """Return the scenario that names only a model, or a URDF file."""
    data = {"version": VERSION, "model": {"type": "urdf", "path": name} if urdf else name}
    return _overridden(
        Path(name), _with_absolute_paths(_with_type_blocks(data), Path.cwd()), {}, overrides
    )


def _from_dict(given: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> Source:
    """Return the scenario in a dict. Its dotted keys are applied as overrides are."""
    paths = {key: value for key, value in given.items() if "." in str(key)}
    blocks = plain({str(key): value for key, value in given.items() if key not in paths})
    data = _with_type_blocks(with_blocks(blocks))
    for key, value in _changes(paths):
        _assign(data, key, value)
    lines = dict.fromkeys(_keys(data), _NO_LINE)
    return _overridden(Path("scenario"), data, lines, overrides)


def _keys(data: Any, key: Key = ()) -> Iterator[Key]:
    yield key
    for name, item in data.items() if isinstance(data, dict) else ():
        yield from _keys(item, (*key, name))


def _overridden(
    file: Path, data: dict[str, Any], lines: dict[Key, int], overrides: Mapping[str, Any] | None
) -> Source:
    changes = _changes(checked_overrides(overrides))
    source = Source(file.stem, data, file, lines, [key for key, _ in changes])
    with source.locating():
        for key, value in changes:
            _assign(data, key, value)
    source.data = _with_absolute_paths(_with_type_blocks(data), Path.cwd())
    return source


def _changes(overrides: Mapping[str, Any]) -> list[tuple[Key, Any]]:
    """Return overrides as single keys, in the order to apply them."""
    given = [(_key(key), value) for key, value in plain(overrides).items()]
    changes = [change for key, value in given for change in _leaves(key, with_blocks(value, key))]
    for key in (key for key, value in changes if len(key) + _depth(value) > MAX_DEPTH):
        raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels.", *key[:3])
    # A new type starts its block afresh, so it goes before that block's other changes.
    return sorted(changes, key=lambda change: len(change[0]) - (change[0][-1] == "type"))


def _key(text: Any) -> Key:
    steps = str(text).split(".")
    if not all(step and step.isprintable() for step in steps):
        raise InputError(f"cannot read the key {show(text)}. Write one like sensors.odom.rate.")
    return tuple(int(step) if step.isdecimal() and len(step) < 10 else step for step in steps)


def _depth(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, items), default=0) if isinstance(value, dict | list) else 0


def _with_type_blocks(data: dict[str, Any]) -> dict[str, Any]:
    """Expand `estimator: Truth` to `estimator: {type: truth}`, and `map: FILE` to its block.

    The same is done in each robot's blocks.
    """

    def block(kind: str, value: Any) -> Any:
        if isinstance(value, list):
            return [block(kind, item) for item in value]
        value = {"type": value} if isinstance(value, str) else value
        if isinstance(value, dict) and isinstance(value.get("type"), str):
            return value | {"type": registry.canonical(kind, value["type"])}
        return value

    data = {key: block(key, value) if key in TYPED_BLOCKS else value for key, value in data.items()}
    for key in _SURROUNDINGS:
        if isinstance(own := data.get(key), dict) and isinstance(own.get("map"), str):
            data[key] = own | {"map": {"path": own["map"]}}
    if isinstance(robots := data.get("robots"), dict):
        data["robots"] = {
            name: _with_type_blocks(own) if isinstance(own, dict) else own
            for name, own in robots.items()
        }
    return data


def _with_absolute_paths(data: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Make every `path`, package folder and `type` of the form file.py:Class absolute."""

    def absolute(key: Key, value: Any) -> Any:
        key = key[2:] if key[0] == "robots" else key  # A robot may have any name.
        key = (*key[:2], "", *key[3:]) if key[1:2] == ("objects",) else key  # So may an object.
        if not isinstance(value, str) or value.startswith("package://"):
            return value
        is_file = names_file(key) or key[-2:-1] == ("packages",) or names_python_file(key, value)
        if is_file and set(key[:-1]).isdisjoint(_USERS_NAMES):
            return str(directory / os.path.expanduser(value))
        return value

    return map_values(data, absolute)


def _leaves(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    """Break a block into its keys, so that it merges with the file's. An empty one replaces it."""
    if len(key) == 1 and key[0] in TYPED_BLOCKS and isinstance(value, str):
        value = {"type": value}
    if key[-1] == "map" and len(key) > 1 and key[-2] in _SURROUNDINGS and isinstance(value, str):
        value = {"path": value}
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves((*key, name), item)
    else:
        yield key, value


def _assign(data: Any, key: Key, value: Any) -> None:
    is_type = key[-1] == "type" and len(key) > 1 and key[-2] not in _USERS_NAMES
    if is_type and key[-3:-2] != ("loops",):  # Any other block's keys depend on its type.
        key, value = key[:-1], {"type": value}
    if key[0] == "robots" and len(key) > 1 and isinstance(team := data.get("robots"), int | list):
        data["robots"] = dict.fromkeys(robot_names(team))
    for depth, step in enumerate(key):
        if isinstance(data, list):
            if not (isinstance(step, int) and step < len(data)):
                problem = (
                    f"{dotted(key[:depth])} is a list of {len(data)}. Give an index below that."
                )
                raise InputError(problem, *key)
        elif not isinstance(data, dict):
            raise InputError(f"{dotted(key[:depth])} is {show(data)}, which has no keys.", *key)
        elif isinstance(step, int):
            raise InputError(
                f"{dotted(key[:depth])} is not a list yet. Set all of it at once.", *key
            )
        elif data.get(step) is None or (step == "twin" and isinstance(data[step], bool)):
            data[step] = {}
        if depth == len(key) - 1:
            data[step] = value
        else:
            data = data[step]
