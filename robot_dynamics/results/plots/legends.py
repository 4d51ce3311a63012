"""A legend between a plot and its title, in as many rows as its labels need."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.results.markup import printable

LETTERS = 74  # of a legend that fit across a panel
_SWATCH = 5  # letters that a legend's line and gap take
_LONGEST_LABEL = 34
_ROW = 0.165  # [inch]


def legend(axes: Any) -> None:
    """Put the legend under the title, with each label once."""
    if marks := _labelled(axes):
        labels = [shortened(label, _LONGEST_LABEL) for label in marks]
        for text, label in zip(_blank(axes, _columns(labels)).get_texts(), labels, strict=True):
            text.set(text=label, parse_math="$" not in label)


def rewrapped(old: Any, letters: int) -> Any:
    """Replace a legend by one that is this many letters wide, and keep any edits of its texts."""
    texts = old.get_texts()
    if len(texts) != len(_labelled(old.axes)) or not old.get_visible():
        return old
    new = _blank(old.axes, _columns([text.get_text() for text in texts], letters))
    for text, before in zip(new.get_texts(), texts, strict=True):
        font, formula = before.get_fontproperties(), before.get_parse_math()
        text.set(text=before.get_text(), fontproperties=font, parse_math=formula)
    return new


def legend_height(axes: Any, letters: int = LETTERS) -> float:
    """Return the height [inch] of the axes' legend, if it is this many letters wide."""
    if not axes.get_legend():
        return 0.0
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    return _ROW * math.ceil(len(labels) / _columns(labels, letters))


def shortened(text: str, most: int) -> str:
    """Return one line of at most this many letters. Names tend to differ at their ends."""
    text = printable(" ".join(text.split()))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def _labelled(axes: Any) -> dict[str, Any]:
    """Return the marks by label. Matplotlib would leave out a label that starts with "_"."""
    marks = (*axes.lines, *axes.collections, *axes.patches)
    return {m.get_label(): m for m in marks if m.get_label() and m.get_label()[:6] != "_child"}


def _blank(axes: Any, columns: int) -> Any:
    """Return a new legend, whose texts are yet to be set."""
    marks = _labelled(axes)
    made = axes.legend(
        marks.values(), "x" * len(marks), ncols=columns, loc="lower left",
        bbox_to_anchor=(0, 1), frameon=False, fontsize=8, borderaxespad=0.1, borderpad=0.2,
        handlelength=1.4, handletextpad=0.4, columnspacing=1.0, labelspacing=0.35,
    )  # fmt: skip
    for line in made.get_lines():
        line.set_linewidth(1.5)
    return made


def _columns(labels: Sequence[str], letters: int = LETTERS) -> int:
    """Return the fewest columns that give the fewest rows within this many letters."""
    lengths = np.array([len(label) + _SWATCH for label in labels])
    counts = (math.ceil(len(labels) / rows) for rows in range(1, len(labels)))
    widths = ((n, sum(column.max() for column in np.array_split(lengths, n))) for n in counts)
    return next((n for n, width in widths if width <= letters), 1)
