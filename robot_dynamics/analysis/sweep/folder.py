"""A sweep's folder: its definition, a journal of results, and the CSV table."""

from __future__ import annotations

import contextlib
import csv
import fcntl
import io
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from robot_dynamics.analysis.findings import write_file
from robot_dynamics.analysis.sweep.axes import as_text
from robot_dynamics.analysis.sweep.plan import Plan, Row, first_seed, name_of
from robot_dynamics.core.errors import InputError, RunError
from robot_dynamics.core.files.text import read_text
from robot_dynamics.recording.folder import output_directory
from robot_dynamics.results.storage import RESULT, SWEEP, reading

JOURNAL, TABLE = "runs.jsonl", "sweep.csv"
_OPTIONS = ("vary", "samples", "seeds", "find", "tolerance")  # Those of a Plan.
_MAX_BYTES = 200_000_000  # Of result.json, which has the medians at up to 100,000 points.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class Folder:
    """A new folder, or one of the same sweep to resume. `rows` holds the results so far."""

    def __init__(self, out: str | None, name: str, definition: Mapping[str, Any]) -> None:
        self.rows: dict[str, Row] = {}
        if out and os.path.isfile(asked := Path(os.path.expanduser(out), SWEEP)):
            self.path = asked.parent.resolve()
            self._require_same(definition)
        else:
            self.path = output_directory(out, f"sweep-{name}", (JOURNAL, TABLE))
            write_file(self.path / SWEEP, json.dumps(definition, indent=2) + "\n")
        try:
            self._journal = (self.path / JOURNAL).open("a+b", buffering=0)
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}.") from None
        try:
            fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise InputError(f"a sweep is running in {self.path}. Wait for it to end.") from None
        self._read()

    def add(self, row: Row) -> None:
        """Save a result."""
        try:
            self._journal.write(f"{json.dumps(asdict(row))}\n".encode())
        except OSError as error:
            raise RunError(f"cannot write to {self.path / JOURNAL}: {error.strerror}.") from None
        self.rows[name_of(row.values)] = row

    def close(self) -> None:
        self._journal.close()

    def _read(self) -> None:
        """Read the journal. A damaged line is left out, so that its run is made again."""
        self._journal.seek(0)
        self.rows = _parse_journal(data := self._journal.read())
        if data and not data.endswith(b"\n"):
            self._journal.write(b"\n")

    def _require_same(self, definition: Mapping[str, Any]) -> None:
        fix = "Choose another folder"
        try:
            saved = dict(json.loads((self.path / SWEEP).read_bytes()))
        except (OSError, ValueError, TypeError):
            raise InputError(f"{self.path / SWEEP} is not that of a sweep. {fix}.") from None
        if other := [
            k for k in definition if json.dumps(saved.get(k)) != json.dumps(definition[k])
        ]:
            raise InputError(
                f"{self.path} holds a different sweep: it differs in {', '.join(other)}. {fix},"
                f" or repeat what its {SWEEP} says."
            )


def read_finished(folder: Path) -> tuple[Plan, dict[str, Row], dict[str, Any]]:
    """Return a finished sweep's plan, rows and result.json. None of its scenario's code runs."""
    fix = f"Repeat the sweep's command with --out {shlex.quote(str(folder))}"
    if not os.path.isfile(folder / RESULT):
        raise InputError(f"the sweep in {folder} is not finished. {fix}")
    with reading(folder / JOURNAL) as path:
        rows = _parse_journal(path.read_bytes())
    with reading(folder / SWEEP) as path:
        saved = json.loads(read_text(path, _MAX_BYTES))
        seed = saved["--set"].get("seed", saved["scenario"].get("seed"))
        options = {name: saved[f"--{name}"] for name in _OPTIONS}
        plan = Plan(**options, first_seed=first_seed(seed))
    if searched := plan.searched:
        plan.whole = all(isinstance(row.values.get(searched.key), int) for row in rows.values())
    if any(name_of(run) not in rows for run in plan.runs(rows)):
        raise InputError(f"{folder / JOURNAL} lacks some runs. {fix}")
    with reading(folder / RESULT) as path:
        return plan, rows, dict(json.loads(read_text(path, _MAX_BYTES)))


def _parse_journal(data: bytes) -> dict[str, Row]:
    rows, reader = {}, TypeAdapter(Row)
    for line in data.splitlines():
        with contextlib.suppress(ValidationError):
            row = reader.validate_json(line)
            rows[name_of(row.values)] = row
    return rows


def table(keys: Sequence[str], rows: Sequence[Row]) -> str:
    """Return the CSV text. A metric that a run did not measure is an empty cell."""
    metrics = list(dict.fromkeys(name for row in rows for name in row.metrics))
    lines: list[list[Any]] = [[*keys, "passed", "missed", "failure", "outcome", *metrics]]
    for row in rows:
        verdict = (row.passed, " ".join(row.missed), row.failure, row.outcome)
        lines.append(
            [*(row.values[key] for key in keys), *verdict]
            + [row.metrics.get(name, "") for name in metrics]
        )
    text = io.StringIO()
    csv.writer(text).writerows([_escaped(as_text(cell)) for cell in line] for line in lines)
    return text.getvalue()


def _escaped(cell: str) -> str:
    """Put an apostrophe before a formula, so that a spreadsheet shows it as text."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if formula else cell
