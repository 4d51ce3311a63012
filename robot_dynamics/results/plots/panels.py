"""A page of plots, two to a row, and the marks that all of them use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.cbook import is_math_text
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from robot_dynamics.core.signals import Array
from robot_dynamics.results.markup import printable
from robot_dynamics.results.plots.legends import (
    LETTERS,
    legend,
    legend_height,
    rewrapped,
    shortened,
)
from robot_dynamics.results.plots.plot import Plot
from robot_dynamics.results.plots.thinning import drawable, extremes

COLORS = (
    *("#d1495b", "#2e8b57", "#30638e", "#e09f3e", "#7b5ea7", "#2a9d9d"),
    *("#8c564b", "#e377c2", "#9aa61f", "#56b4e9", "#222222", "#f26b1d"),
)
TRUTH: dict[str, Any] = {"color": "#30638e"}
REFERENCE: dict[str, Any] = {"color": "#555555", "linestyle": "--", "zorder": 1.8}
_OTHERS = "#c4c4c4"
# The layout [inch].
_WIDTH, _LEFT, _PLOT_WIDTH, _PLOT_HEIGHT = 11.0, 0.85, 4.4, 1.95
_TITLE, _TITLE_PAD, _BELOW, _STRIP, _STRIP_GAP = 0.36, 0.1, 0.58, 0.62, 0.09
_SINGLE_MARGINS = 0.75  # Beside a plot that has a figure to itself.
_BESIDE, _UNDER = 0.55, 0.24  # From a plot to its axes' labels.
_LABEL_GAP = 0.1  # From the ticks' texts to those labels, in a figure of one plot.
_LONGEST_TITLE, _LONGEST_QUANTITY = 56, 24


@dataclass
class _Panel:
    name: str
    title: str
    strips: list[Any]
    height: float
    y_labels: Sequence[str]


class Panels:
    """Panels in one figure, which `finish` lays out as a page and `single` for one of them.

    Their text is never parsed as mathematics.
    """

    def __init__(self) -> None:
        self._figure = Plot()
        self._panels: list[_Panel] = []
        self.subject = ""  # Goes before each title.

    @property
    def names(self) -> list[str]:
        """What each panel is called: the name that it was given, or else its title."""
        return [panel.name for panel in self._panels]

    def panel(
        self, title: str, y_label: str, x_label: str = "time [s]", tall: float = 1.0, name: str = ""
    ) -> Any:
        """Return the axes of a new panel, which is `tall` times as high as usual."""
        (axes,) = self.strips(title, [y_label], x_label, name)
        self._panels[-1].height *= tall
        return axes

    def strips(
        self, title: str, y_labels: Sequence[str], x_label: str = "time [s]", name: str = ""
    ) -> list[Any]:
        """Return the axes of a new panel of plots one above the other, which show one x axis."""
        strips = [self._figure.add_subplot() for _ in y_labels]
        for axes, label in zip(strips, y_labels, strict=True):
            axes.set_ylabel(label, fontsize=9)
            axes.tick_params(labelsize=8, length=2, color="#999999", labelbottom=axes is strips[-1])
            axes.spines[["top", "right"]].set_visible(False)
            axes.spines[["left", "bottom"]].set_color("#999999")
            axes.grid(color="#999999", alpha=0.19)
            axes.set_axisbelow(True)
            axes.yaxis.set_major_locator(MaxNLocator(6 if len(strips) == 1 else 3, steps=(1, 2, 5)))
            axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-5, 6))
            axes.yaxis.offsetText.set(x=1.0, ha="right", fontsize=8)  # Clear of the title.
        strips[-1].set_xlabel(x_label, fontsize=9)
        height = max(_PLOT_HEIGHT, _STRIP * len(strips))
        shown = shortened(self.subject + title, _LONGEST_TITLE)
        self._panels.append(_Panel(name or title, shown, strips, height, y_labels))
        return strips

    def finish(self) -> Plot:
        """Return the figure with all panels, two to a row."""
        rows = [self._panels[i : i + 2] for i in range(0, len(self._panels), 2)]
        legends = [max(legend_height(panel.strips[0]) for panel in row) for row in rows]
        heights = [max(panel.height for panel in row) for row in rows]
        top = total = sum(legends) + sum(heights) + len(rows) * (_TITLE + _BELOW) or 1.0
        self._keep(self._panels, "none", _WIDTH, total)
        for row, above, height in zip(rows, legends, heights, strict=True):
            top -= _TITLE + above
            for column, panel in enumerate(row):
                panel.strips[0].yaxis.label.set_text(panel.y_labels[0])
                _finish_texts(panel, above)
                _place_labels(panel.strips, _BESIDE, _UNDER)
                left, step = _LEFT + column * _WIDTH / 2, (height + _STRIP_GAP) / len(panel.strips)
                for i, axes in enumerate(panel.strips, 1):
                    bottom = top + _STRIP_GAP - i * step
                    # A grid of its own keeps it in place under a user's `subplots_adjust`.
                    grid = self._figure.add_gridspec(
                        left=left / _WIDTH, right=(left + _PLOT_WIDTH) / _WIDTH,
                        bottom=bottom / total, top=(bottom + step - _STRIP_GAP) / total,
                    )  # fmt: skip
                    axes.set_subplotspec(grid[0])
            top -= height + _BELOW
        return self._figure

    def single(self, index: int) -> Plot:
        """Return the figure with one panel, whose layout follows any later edit of its size."""
        panel = self._panels[index]
        above, (unit, *others) = legend_height(panel.strips[0]), panel.y_labels
        # A paper has a caption in place of the title, so a bare unit gets its quantity.
        if unit.startswith("[") and not others and len(panel.name) <= _LONGEST_QUANTITY:
            quantity = panel.name.lower() if panel.name[1:].islower() else panel.name
            panel.strips[0].yaxis.label.set_text(f"{quantity.replace('_', ' ')} {unit}")
        title, height = _finish_texts(panel, above), _TITLE + above + panel.height + _BELOW
        self._keep([panel], _SingleLayout(panel.strips, title), _WIDTH / 2, height)
        grid = self._figure.add_gridspec(len(panel.strips))
        for i, axes in enumerate(panel.strips):
            axes.set_subplotspec(grid[i])
        return self._figure

    def _keep(self, panels: Sequence[_Panel], layout: Any, width: float, height: float) -> None:
        """Make these panels the figure's only ones, and set its layout engine and size [inch]."""
        for axes in self._figure.axes:
            self._figure.delaxes(axes)
        for axes in (axes for panel in panels for axes in panel.strips):
            self._figure.add_axes(axes)
        self._figure.set_layout_engine(layout)
        self._figure.set_size_inches(width, height)


class _SingleLayout(ConstrainedLayoutEngine):
    """Matplotlib's constrained layout, which also keeps our texts in place after edits."""

    def __init__(self, strips: Sequence[Any], title: Any) -> None:
        super().__init__()
        self._strips, self._title, self._legend = strips, title, strips[0].get_legend()
        self._width, self._letters = _WIDTH / 2, LETTERS

    def execute(self, fig: Any) -> Any:
        axes, width = self._strips[0], fig.get_figwidth()
        ours = self._legend is not None and axes.get_legend() is self._legend
        if ours and width != self._width:
            self._letters = round(LETTERS * (width - _SINGLE_MARGINS) / _PLOT_WIDTH)
            self._legend, self._width = rewrapped(self._legend, self._letters), width
        pad = _TITLE_PAD + (legend_height(axes, self._letters) if ours else 0.0)
        for title in (self._title, axes.title):  # The second is the user's, in the centre.
            title.set_transform(axes.transAxes + ScaledTranslation(0, pad, fig.dpi_scale_trans))
        self._title.set_visible(not axes.get_title())
        beside = [_size(text)[0] for strip in self._strips for text in strip.get_yticklabels()]
        under = [_size(text)[1] for text in self._strips[-1].get_xticklabels()]
        _place_labels(self._strips, *(max(a, default=0.0) + _LABEL_GAP for a in (beside, under)))
        return super().execute(fig)


def _size(text: Any) -> tuple[float, float]:
    """Return a text's width and height [inch]. Its own extent depends on what drew it last."""
    words, font = text.get_text(), text.get_fontproperties()
    formula = text.get_parse_math() and is_math_text(words)
    width = text_to_path.get_text_width_height_descent(words, font, formula)[0] / 72
    height, angle = text.get_fontsize() / 72, np.radians(text.get_rotation())
    cos, sin = np.abs((np.cos(angle), np.sin(angle)))
    return cos * width + sin * height, sin * width + cos * height


def _place_labels(strips: Sequence[Any], beside: float, under: float) -> None:
    """Put the labels of the y axes and of the x axis this far [inch] from the plots."""
    for axes in strips:
        inches = axes.figure.dpi_scale_trans
        axes.yaxis.set_label_coords(0, 0.5, axes.transAxes + ScaledTranslation(-beside, 0, inches))
        axes.xaxis.set_label_coords(0.5, 0, axes.transAxes + ScaledTranslation(0, -under, inches))


def _finish_texts(panel: _Panel, above: float) -> Any:
    """Keep users' names as plain text, and return the title, set over a legend's height [inch]."""
    style = {"fontsize": 10.5, "weight": "bold", "y": 1.0}
    texts = [
        panel.strips[0].set_title(panel.title, loc="left", pad=72 * (above + _TITLE_PAD), **style)
    ]
    for axes in panel.strips:
        texts += [axes.xaxis.label, axes.yaxis.label, *axes.texts]
    for text in texts:  # Any other label may later be set to a formula.
        text.set(text=printable(text.get_text()), parse_math="$" not in text.get_text())
    return texts[0]


def curves(axes: Any, time: Array, values: Array, labels: Sequence[str] = "xyz") -> None:
    """Draw each column. They get a legend if there are as many of them as labels.

    Of more columns than there are colours, the largest get one, and the others are grey.
    """
    count = values.shape[1]
    labelled = len(labels) == count and all(labels)
    named = largest(values, len(COLORS) - (count > len(COLORS)))
    for color, i in zip(COLORS if count > 1 else [TRUTH["color"]], named, strict=False):
        label = labels[i] if labelled else None
        axes.plot(*extremes(time, values[:, i]), color=color, label=label, linewidth=0.9)
    others = [i for i in range(count) if i not in named]
    for i in others:
        label = f"{len(others)} others" if i == others[0] else None
        axes.plot(*extremes(time, values[:, i]), color=_OTHERS, label=label, lw=0.6, zorder=1.5)
    if labelled:
        legend(axes)


def largest(values: Array, count: int) -> list[int]:
    """Return, in order, the `count` columns that reach furthest from zero."""
    if values.shape[1] <= count:
        return list(range(values.shape[1]))
    peaks = [np.fmax.reduce(np.abs(drawable(column)), initial=0.0) for column in values.T]
    return sorted(np.argsort(np.negative(peaks), kind="stable")[:count].tolist())
