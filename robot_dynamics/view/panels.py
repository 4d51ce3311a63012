"""A page of plots, two to a row, and the marks that all of them use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from robot_dynamics.signals import Array

COLORS = ("#d1495b", "#2e8b57", "#30638e", "#e09f3e", "#7b5ea7", "#2a9d9d", "#8c564b", "#777777")
TRUTH, REFERENCE = {"color": "#30638e"}, {"color": "#555555", "linestyle": "--"}
_ROW_HEIGHT = 2.9  # [inch]


class Page:
    """Panels are laid out when it is finished."""

    def __init__(self) -> None:
        self._figure = Figure()
        self.subject = ""  # Goes before each title.

    def panel(self, title: str, y_label: str, x_label: str = "time [s]") -> Any:
        """Return the axes of a new panel."""
        axes = self._figure.add_subplot()
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set_title(self.subject + title, loc="left", fontsize=11, y=1.0)
        axes.grid(alpha=0.25)
        return axes

    def finish(self) -> Figure:
        """Return the figure."""
        figure, rows = self._figure, (len(self._figure.axes) + 1) // 2
        height = _ROW_HEIGHT * rows
        figure.set_size_inches(11, height)
        grid = figure.add_gridspec(
            rows, 2, left=0.09, right=0.985, top=1 - 0.35 / height, bottom=0.55 / height,
            hspace=0.42, wspace=0.28,
        )  # fmt: skip
        for i, axes in enumerate(figure.axes):
            axes.set_subplotspec(grid[i // 2, i % 2])
        return figure


def curves(axes: Any, time: Array, values: Array, labels: Sequence[str] = "xyz") -> None:
    """Draw each column. They get a legend if there are as many of them as labels."""
    labelled = len(labels) == values.shape[1] <= 4 and all(labels)
    for i, column in enumerate(values.T):
        label = labels[i] if labelled else None
        color = COLORS[i % len(COLORS)] if values.shape[1] > 1 else TRUTH["color"]
        axes.plot(time, column, color=color, label=label, linewidth=0.8)
    if labelled:
        legend(axes)


def legend(axes: Any) -> None:
    """Put the legend beside the title."""
    style = {"ncols": 4, "frameon": False, "fontsize": 8, "handlelength": 1.2, "columnspacing": 0.8}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, **style)
