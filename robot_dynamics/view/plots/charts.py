"""A quantity against time, described once and drawn for one run or for two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.results.log import Log
from robot_dynamics.view.plots.panels import REFERENCE, Panels, curves, largest, legend, shortened
from robot_dynamics.view.plots.thinning import drawable, envelope, extremes

Lines = Sequence[tuple[Array, Array]]  # Each has its times and values.
RUNS = {"A": "#30638e", "B": "#e8801a"}  # The colours of two runs that are laid over each other.
_LIMIT = {"color": "#c62828", "linestyle": ":", "linewidth": 1.2}
_EVENT = {"color": "#7b5ea7", "linestyle": "-.", "linewidth": 0.8}
_NOTE = {"fontsize": 7.5, "color": "#444444", "zorder": 5}
_PAPER = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1.0}
_STRIPS, _MOST_STRIPS = 4, 12  # in a panel, and in a chart
_NAMED_EVENTS, _MOST_EVENTS = 6, 100
_DWARFS = 2.5  # A start that is this many times the rest goes off the scale.
_FAR = 10.0  # So does a limit.
_DECADES = 100.0  # A fall by this factor calls for a logarithmic scale.


@dataclass
class Chart:
    """`values`, `reference` and `sigma` have shape (n, k). Two runs' charts match by title."""

    title: str
    unit: str  # Or several, with commas between.
    values: Array
    labels: Sequence[str] = "xyz"
    reference: Array | None = None
    names: tuple[str, str] = ("truth", "reference")  # Of the values and of the reference.
    bounds: Array | None = None  # Each finite one is drawn as a limit.
    sigma: Array | None = None  # Gives each column a strip, with a 3σ band.
    settles: bool = False  # Whether a large start may go off the scale.
    logarithmic: bool = False  # If it spans decades.
    rows: slice | None = None  # The span to show, for a close-up.

    def __post_init__(self) -> None:
        if self.reference is not None and not np.isfinite(self.reference).any():
            self.reference = None

    def unit_of(self, column: int | None) -> str:
        units = self.unit.split(", ")
        own = units[column] if column is not None and len(units) == len(self.labels) else ""
        return own or " or ".join(units) or "no unit"


@dataclass
class Run:
    """A log of one robot. Its `name` is A or B if there are two, and otherwise empty."""

    log: Log
    name: str = ""

    @property
    def color(self) -> str:
        return RUNS[self.name or "A"]

    @property
    def settled(self) -> float:
        """The time [s] at which the start is over. An event is never part of it."""
        first, last = self.log.time[[0, -1]]
        after = np.clip(self.log.score_after, *(first + np.multiply((0.1, 0.5), last - first)))
        return float(min([after, *(at for at, _ in self.log.events)]))


def spoken(name: str) -> str:
    """Return a block's name as the start of a title."""
    return (name[:1].upper() + name[1:]).replace("_", " ")


def draw(page: Panels, runs: Sequence[Run], charts: Sequence[Sequence[Chart]]) -> None:
    """Draw each run's charts. Those with the same title and unit share their panels."""
    matched: dict[tuple[str, str], list[tuple[Run, Chart]]] = {}
    for run, own in zip(runs, charts, strict=True):
        for chart in (chart for chart in own if np.isfinite(chart.values).any()):
            matched.setdefault((chart.title, chart.unit), []).append((run, chart))
    for pairs in matched.values():
        run, chart = pairs[0]
        mixed = chart.unit_of(0) != chart.unit_of(None)
        if run.name or mixed or chart.sigma is not None:
            _apart(page, pairs)
        else:
            _together(page, run, chart)


def mark_time(axes: Any, runs: Sequence[Run], named: bool = True) -> None:
    """Make the x axis span the runs, and mark their events."""
    first, last = min(r.log.time[0] for r in runs), max(r.log.time[-1] for r in runs)
    axes.set_xlim(first, last)
    events: dict[tuple[float, str], str] = {}
    for run in runs:
        for event in (event for event in run.log.events if event[0] <= run.log.time[-1]):
            events[event] = "" if event in events or not run.name else f"{run.name}: "
    for i, ((at, what), whose) in enumerate(sorted(events.items())[:_MOST_EVENTS]):
        axes.axvline(at, zorder=1, **_EVENT)
        if named and len(events) <= _NAMED_EVENTS:
            side = "right" if at > first + 0.8 * (last - first) else "left"
            height, level = ((0.02, "bottom"), (0.98, "top"))[i % 2]  # Neighbours would overlap.
            axes.text(
                at, height, f" {whose}{shortened(what, 20)} ", ha=side, va=level, clip_on=True,
                transform=axes.get_xaxis_transform(), **_NOTE | {"color": _EVENT["color"]},
            )  # fmt: skip


def zoom(axes: Any, settled: float, lines: Lines, bands: Lines = ()) -> str:
    """Fit the y axis to what follows the start, if that would be flattened.

    Return a note if that cuts off one of the `lines`.
    """
    whole = _span([values for _, values in (*lines, *bands)])
    low, high = _span([values[time >= settled] for time, values in (*lines, *bands)])
    if not 0 < _DWARFS * (high - low) < whole[1] - whole[0]:
        return ""
    room = 0.35 * (high - low)
    low, high = axes.set_ylim(max(low - room, whole[0] - room / 5), high + room)
    cut = [end for end in _span([values for _, values in lines]) if not low <= end <= high]
    return f"start off the scale, to {max(cut, key=abs):.3g}".replace(" -", " −") if cut else ""


def note(axes: Any, *texts: str, side: str = "right") -> None:
    """Write in a top corner."""
    if text := "; ".join(filter(None, texts)):
        x = 0.99 if side == "right" else 0.01
        axes.text(x, 0.98, text, ha=side, va="top", transform=axes.transAxes, bbox=_PAPER, **_NOTE)


def _together(page: Panels, run: Run, chart: Chart) -> None:
    axes, rows = page.panel(chart.title, f"[{chart.unit_of(None)}]"), chart.rows or np.s_[:]
    time = run.log.time[rows]
    nameless = chart.reference is not None and not any(chart.labels)
    curves(axes, time, chart.values[rows], chart.names[:1] if nameless else chart.labels)
    for column in () if chart.reference is None else chart.reference[rows].T[:_MOST_STRIPS]:
        axes.plot(*extremes(time, column), label=chart.names[1], lw=0.7, **REFERENCE)
    lines = [line.get_data() for line in axes.lines]
    note(axes, _limits(axes, chart.bounds, lines), _zoomed(axes, [(run, chart)], lines))
    values = chart.values
    if chart.logarithmic and 0 < _DECADES * np.nanmedian(values[-1]) < np.nanmax(values):
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter("{x:g}")
    mark_time(axes, [run])
    axes.set_xlim(time[0], time[-1])
    legend(axes)


def _apart(page: Panels, pairs: Sequence[tuple[Run, Chart]]) -> None:
    """Give each column a strip, in which colour tells the runs apart."""
    units: dict[str, str] = {}
    for _, chart in pairs:
        size = chart.values if chart.sigma is None else chart.values / chart.sigma
        units |= {chart.labels[i]: chart.unit_of(i) for i in largest(size, _MOST_STRIPS)}
    labels, total = list(units), len({label for _, chart in pairs for label in chart.labels})
    panels = math.ceil(len(labels) / _STRIPS)
    for k, some in enumerate(np.array_split(np.arange(len(labels)), panels)):
        title = pairs[0][1].title + (f" ({k + 1}/{panels})" if panels > 1 else "")
        strips = page.strips(title, [f"[{units[labels[i]]}]" for i in some])
        for axes, label in zip(strips, (labels[i] for i in some), strict=True):
            own = [(run, chart) for run, chart in pairs if label in list(chart.labels)]
            _strip(axes, own, label)
            mark_time(axes, [run for run, _ in pairs], axes is strips[-1])
        if total > len(labels):
            strips[-1].set_xlabel(f"time [s]; the largest {len(labels)} of {total} are shown")
        legend(strips[0])


def _strip(axes: Any, pairs: Sequence[tuple[Run, Chart]], label: str) -> None:
    lines, bands, inside, bounds = [], [], [], []
    for run, chart in pairs:
        time, i = run.log.time, list(chart.labels).index(label)
        values, whose = chart.values[:, i], f"{run.name} " if run.name else ""
        lines.append(extremes(time, values))
        style = {"color": run.color, "linewidth": 0.7, "alpha": 0.8 if run.name else 1.0}
        name = run.name or (None if chart.reference is None else chart.names[0])
        axes.plot(*lines[-1], label=name, **style)
        if chart.reference is not None:
            lines.append(extremes(time, chart.reference[:, i]))
            dashed = REFERENCE | ({"color": run.color} if run.name else {})
            axes.plot(*lines[-1], label=whose + chart.names[1], linewidth=0.7, **dashed)
        if chart.sigma is not None:
            middle, reach = values * (chart.reference is not None), 3 * chart.sigma[:, i]
            times, low, high = envelope(time, middle - reach, middle + reach)
            shade = {"color": run.color, "alpha": 0.17, "linewidth": 0, "step": "post"}
            axes.fill_between(times, low, high, label=f"{whose}3σ", **shade)
            bands += [(times, low), (times, high)]
            error = values if chart.reference is None else values - chart.reference[:, i]
            if (given := np.isfinite(error + reach)).any():
                inside.append(f"{whose}{np.mean(np.abs(error[given]) <= reach[given]):.1%}")
        if chart.bounds is not None:
            bounds += chart.bounds[:, i].tolist()
    remarks = _limits(axes, np.array(bounds), lines), _zoomed(axes, pairs, lines, bands)
    if label or inside:  # Room for the notes.
        low, high = axes.get_ylim()
        axes.set_ylim(low, high + 0.2 * (high - low))
    note(axes, shortened(label, 28), side="left")
    note(axes, *remarks, f"{', '.join(inside)} inside" * bool(inside))


def _zoomed(axes: Any, pairs: Sequence[tuple[Run, Chart]], lines: Lines, bands: Lines = ()) -> str:
    settled = min(run.settled for run, _ in pairs)
    return zoom(axes, settled, lines, bands) if pairs[0][1].settles else ""


def _limits(axes: Any, bounds: Array | None, lines: Lines) -> str:
    """Draw the limits, or return a note of those that would flatten the curves."""
    levels = np.unique(bounds[np.isfinite(bounds)]).tolist() if bounds is not None else []
    reach = max(map(abs, _span([values for _, values in lines])))
    far = [level for level in levels if abs(level) > _FAR * reach > 0]
    for level in (level for level in levels if level not in far):
        axes.axhline(level, label="limit", **_LIMIT)
    return f"limit {' and '.join(f'{level:.4g}' for level in far)}, off the scale" * bool(far)


def _span(arrays: Sequence[Array]) -> tuple[float, float]:
    values = drawable(np.concatenate(arrays))
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
