"""The result of an analysis, for the terminal, the report and result.json."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.files.whole import write_whole
from robot_dynamics.recording.folder import REPORT
from robot_dynamics.results.markup import element, table
from robot_dynamics.results.storage import RESULT
from robot_dynamics.view.report.document import head, picture

if TYPE_CHECKING:
    from robot_dynamics.results.plots.panels import Panels


@dataclass
class Table:
    """A table for people. A number in it becomes text with three digits, and None a dash."""

    caption: str
    headings: tuple[str, ...]
    rows: Sequence[tuple[Any, ...]]

    def __post_init__(self) -> None:
        self.rows = [tuple(map(_text, row)) for row in self.rows]


@dataclass
class Findings:
    title: str
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Sentences, such as what stays undetermined.
    data: dict[str, Any] = field(default_factory=dict)  # The same for programs; JSON's types only.
    files: dict[str, str] = field(default_factory=dict)  # By name, the text of each to write.
    page: Panels | None = None

    def save(self, directory: Path) -> Path:
        """Write its files, result.json and the report, and return the report's path."""
        result = json.dumps({"version": 1, **self.data, "notes": self.notes}, indent=2)
        for name, text in {**self.files, RESULT: f"{result}\n", REPORT: self._html()}.items():
            write_file(directory / name, text)
        return directory / REPORT

    def _html(self) -> str:
        parts = [head(self.title), element("h1", self.title)]
        for each in self.tables:
            parts += element("h2", each.caption), table(each.headings, each.rows)
        parts += [element("p", note) for note in self.notes]
        parts += [picture(self.page.finish())] if self.page else []
        return "\n".join([*parts, "</html>\n"])


def write_file(path: Path, text: str) -> None:
    """Write a file all at once, or raise a RunError."""
    try:
        write_whole(path, text)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}.") from None


def _text(cell: str | float | None) -> str:
    return "-" if cell is None else cell if isinstance(cell, str) else f"{cell:.3g}"
