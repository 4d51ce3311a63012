"""What an analysis finds, in a form that the terminal, the report and result.json all show."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.files.whole import write_whole
from robot_dynamics.recording.folder import REPORT
from robot_dynamics.results.storage import RESULT
from robot_dynamics.view.report.markup import element, head, picture, table

if TYPE_CHECKING:
    from robot_dynamics.view.plots.panels import Panels


@dataclass
class Listing:
    """A table for people. Its cells are plain text."""

    caption: str
    headings: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


@dataclass
class Findings:
    title: str
    listings: list[Listing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Sentences, such as what stays undetermined.
    data: dict[str, Any] = field(default_factory=dict)  # The same for programs; JSON's types only.
    files: dict[str, str] = field(default_factory=dict)  # By name, the text of each to write.
    page: Panels | None = None

    def save(self, directory: Path) -> Path:
        """Write its files, result.json and the report, and return the report's path."""
        result = json.dumps({"version": 1, **self.data, "notes": self.notes}, indent=2)
        for name, text in {**self.files, RESULT: f"{result}\n", REPORT: self._html()}.items():
            try:
                write_whole(directory / name, text)
            except OSError as error:
                raise RunError(f"cannot write {directory / name}: {error.strerror}.") from None
        return directory / REPORT

    def _html(self) -> str:
        parts = [head(self.title), element("h1", self.title)]
        for listing in self.listings:
            parts += element("h2", listing.caption), table(listing.headings, listing.rows)
        parts += [element("p", note) for note in self.notes]
        parts += [picture(self.page.finish())] if self.page else []
        return "\n".join([*parts, "</html>\n"])


def figure(value: float | None) -> str:
    """Spell a value for a listing."""
    return "-" if value is None else f"{value:.3g}"
