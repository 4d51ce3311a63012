"""`report`."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from robot_dynamics.cli.new_files import require_new, write_new
from robot_dynamics.errors import InputError, Key, dotted
from robot_dynamics.files.yaml_file import read_yaml
from robot_dynamics.recording.folder import ARRAYS, REPORT, RESULT
from robot_dynamics.recording.log import Log
from robot_dynamics.scenario.source import SAVED
from robot_dynamics.view.report.markup import element, table
from robot_dynamics.view.report.report import report as page_of

_MOST_CHANGES, _LONGEST_VALUE = 200, 200


def report(folders: Sequence[Path], out: Path | None) -> None:
    """Without `out`, the file takes the first name that is free."""
    if len(folders) > 2:
        raise InputError(f"got {len(folders)} folders. Give one run, or two to compare.")
    for folder in folders:
        if not os.path.isdir(folder):
            raise InputError(f"{folder} is no folder. Give the folder of a run.")
    if out:
        require_new(out)
    logs = [Log.load(folder) for folder in folders]
    changes = list(_changes(folders)) if len(folders) > 1 else []
    try:
        page = page_of(logs, [str(folder) for folder in folders], changes)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"in {' or '.join(map(str, folders))}, {ARRAYS} and {RESULT} are not those of one whole"
            f" run ({type(error).__name__}: {error}). Run the scenario again."
        ) from None
    out = out or _free_name(folders[0] / REPORT if len(folders) == 1 else Path("comparison.html"))
    write_new(out, page)
    print(f"report: {out}")


def _free_name(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{i}") for i in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


def _changes(folders: Sequence[Path]) -> Iterator[str]:
    """Yield the report's section on what differs in two runs' scenarios."""
    yield element("h2", "What differs in the scenarios")
    try:
        first, second = (dict(_leaves((), read_yaml(folder / SAVED)[0])) for folder in folders)
    except InputError as error:
        yield element("p", f"They cannot be compared: {error}", style="warning")
        return
    keys = [key for key in first | second if first.get(key, ...) != second.get(key, ...)]
    rows = [(dotted(key), _shown(first, key), _shown(second, key)) for key in keys[:_MOST_CHANGES]]
    headings = "setting", *(element("span", letter, style=letter) for letter in "AB")
    yield table(headings, rows) if rows else element("p", "Nothing.")
    if len(keys) > len(rows):
        yield element("p", f"And {len(keys) - len(rows)} more.")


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
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
