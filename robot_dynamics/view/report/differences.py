"""The report's section on what differs between two runs' scenarios, and between their files."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from robot_dynamics.core.errors import InputError, Key, dotted
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.yaml_file import read_yaml
from robot_dynamics.results.markup import element, table
from robot_dynamics.scenario.code_copies import ORIGIN
from robot_dynamics.scenario.files.snapshot import AS_GIVEN, FILES
from robot_dynamics.scenario.source import SAVED

_MOST_CHANGES, _LONGEST_VALUE = 200, 200
_MOST_LINES, _MOST_BYTES = 20, 1_000_000  # of one file: differences that are listed, and its size
Row = tuple[str, str, str]


def differences(folders: Sequence[Path]) -> Iterator[str]:
    """Yield the section's HTML. Nothing is built, so none of the scenarios' code runs."""
    yield element("h2", "What differs in the scenarios")
    try:
        saved = [_settings(folder / SAVED) for folder in folders]
        first, second = (
            _settings(given) if (given := folder / FILES / AS_GIVEN).is_file() else settings
            for folder, settings in zip(folders, saved, strict=True)
        )
    except InputError as error:
        yield element("p", f"They cannot be compared: {error}", style="warning")
        return
    keys = [key for key in first | second if first.get(key, ...) != second.get(key, ...)]
    rows = [(dotted(key), _shown(first, key), _shown(second, key)) for key in keys]
    for key in saved[0]:
        # A copy's folder is named after its contents, so these differ only if the files do.
        if saved[0][key] != saved[1].get(key) and key not in keys:
            copies = [_copies(f, own.get(key)) for f, own in zip(folders, saved, strict=True)]
            rows += _changed_files(*copies) if all(copies) else ()
    headings = "setting", *(element("span", letter, style=letter) for letter in "AB")
    yield table(headings, rows[:_MOST_CHANGES]) if rows else element("p", "Nothing.")
    if len(rows) > _MOST_CHANGES:
        yield element("p", f"And {len(rows) - _MOST_CHANGES} more.")


def _settings(file: Path) -> dict[Key, Any]:
    return dict(_leaves((), read_yaml(file)[0]))


def _copies(folder: Path, value: Any) -> dict[str, Path]:
    """Return by name the files that a folder keeps for a setting, if that names a copy."""
    steps = Path(value).parts if isinstance(value, str) else ()
    if len(steps) != 3 or steps[0] != FILES or not steps[1].isalnum():
        return {}
    home = folder.resolve() / FILES / steps[1]
    files = (f for f in sorted(home.rglob("*")) if f.is_file() and f.resolve() == f)
    named = {str(file.relative_to(home)): file for file in files}
    return {name: f for name, f in named.items() if name != ORIGIN and "__pycache__" not in name}


def _changed_files(first: dict[str, Path], second: dict[str, Path]) -> Iterator[Row]:
    for name in first | second:
        if name not in first or name not in second:
            yield (name, "used", "not used") if name in first else (name, "not used", "used")
            continue
        try:
            a, b = (read_text(own[name], _MOST_BYTES).split("\n") for own in (first, second))
        except InputError:
            if first[name].read_bytes() != second[name].read_bytes():
                yield name, "", "other contents"
            continue
        changes = [c for c in difflib.SequenceMatcher(None, a, b).get_opcodes() if c[0] != "equal"]
        for _, i, i_end, j, j_end in changes[:_MOST_LINES]:
            yield f"{name}, line {i + 1} of A's copy", *_around_change(a[i:i_end], b[j:j_end])
        if len(changes) > _MOST_LINES:
            yield name, "", f"{len(changes) - _MOST_LINES} more changes"


def _around_change(first: list[str], second: list[str]) -> tuple[str, str]:
    """Return both texts on one line each. Long ones start shortly before they part."""
    a, b = (" ".join(" ".join(lines).split()) for lines in (first, second))
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), 0)
    start = same - _LONGEST_VALUE // 4 if same > _LONGEST_VALUE // 2 else 0
    return _cut("…" * bool(start) + a[start:]), _cut("…" * bool(start) + b[start:])


def _leaves(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    """Break data into settings. A list counts as one, unless it holds blocks."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves((*key, name), item)
    else:
        yield key, value


def _shown(settings: dict[Key, Any], key: Key) -> str:
    if key not in settings:
        return element("span", "not given", style="aside")
    value = settings[key]
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return _cut(text)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
