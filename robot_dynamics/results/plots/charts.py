"""Drawing charts against time, for one run or for two."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from scipy.special import chdtri

from robot_dynamics.core.signals import Array
from robot_dynamics.results.charts.chart import Chart
from robot_dynamics.results.data import LogData
from robot_dynamics.results.plots.legends import legend, shortened
from robot_dynamics.results.plots.panels import COLORS, REFERENCE, Panels, curves, largest
from robot_dynamics.results.plots.thinning import drawable, envelope, extremes, means, true_spans

Lines = Sequence[tuple[Array, Array]]  # Each has its times and values.
RUN_COLORS = "#30638e", "#e8801a"  # Of two runs that are laid over each other.
_LIMIT = {"color": "#c62828", "linestyle": ":", "linewidth": 1.2}
_EVENT = {"color": "#7b5ea7", "linestyle": "-.", "linewidth": 0.8}
_NOTE = {"fontsize": 7.5, "color": "#444444", "zorder": 5}
_NOTE_BOX = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1.0}
_STRIPS, _MAX_STRIPS = 4, 12  # in a panel, and in a chart
_NAMED_EVENTS, _MAX_EVENTS = 6, 100
_MAX_START_RATIO = 2.5  # A start that is this many times the rest goes off the scale.
_MAX_LIMIT_RATIO = 10.0  # So does a limit.
_LOG_SCALE_RATIO = 100.0  # A fall by this factor calls for a logarithmic scale.
_NEES_BINS = 40


@dataclass
class Run:
    """A log to draw. It has a `name` only if there are two. `robot` is an index into a team."""

    log: LogData
    name: str = ""
    color: str = RUN_COLORS[0]
    robot: int = 0

    @property
    def reference_style(self) -> dict[str, Any]:
        return REFERENCE | ({"color": self.color} if self.name else {})

    @property
    def events(self) -> list[tuple[float, str]]:
        """The events that the run lasted to."""
        return [event for event in self.log.events if event[0] <= self.log.time[-1]]

    @property
    def settled(self) -> float:
        """The time [s] at which the start is over. An event is never part of it."""
        first, last = self.log.time[[0, -1]]
        after = np.clip(self.log.score_after, *(first + np.multiply((0.1, 0.5), last - first)))
        return float(min([after, *(at for at, _ in self.log.events)]))

    def label(self, text: str) -> str:
        """Return a legend's text, with the run's name before it."""
        return f"{self.name} {text}".strip()


Pairs = Sequence[tuple[Run, Chart]]


def draw(page: Panels, runs: Sequence[Run], charts: Sequence[Iterable[Chart]]) -> None:
    """Draw each run's charts. Those with the same title and unit share their panels."""
    matched: dict[tuple[str, str], list[tuple[Run, Chart]]] = {}
    for run, own in zip(runs, charts, strict=True):
        for chart in (chart for chart in own if np.isfinite(chart.values).any()):
            matched.setdefault((chart.title, chart.unit), []).append((run, chart))
    for pairs in matched.values():
        run, chart = pairs[0]
        if chart.bars:
            _bars(page, pairs)
        elif not run.name and chart.std is None and chart.unit_of(0) == chart.unit_of(None):
            _together(page, run, chart)
        elif math.isinf(chart.span[0]):  # Strips have no close-up.
            _apart(page, pairs)


def draw_nees(page: Panels, runs: Sequence[Run]) -> None:
    """Add the NEES of the runs that have one, with the band in which it should lie."""
    runs = [run for run in runs if run.log.truth and np.isfinite(run.log.estimate["nees"]).any()]
    if not runs:
        return
    axes = page.panel("NEES per degree of freedom", "NEES [no unit]", name="nees")
    lines, freedoms = [], set()
    for run in runs:
        estimate, color = run.log.estimate, run.color
        given = np.isfinite(estimate["nees"])
        time, nees = run.log.time[given], estimate["nees"][given]
        lines.append(extremes(time, nees))
        axes.plot(*lines[-1], color=color, alpha=0.35, linewidth=0.6, label=run.label("each"))
        axes.plot(*(means(a, _NEES_BINS) for a in (time, nees)), c=color, label=run.label("mean"))
        whole = estimate["error"].shape[1] if "error" in estimate else 9
        freedoms.add(estimate.get("nees_dof", [whole])[0])
    axes.axhline(1.0, linewidth=1, label="ideal", **REFERENCE)
    if len(freedoms) == 1:
        (n,) = freedoms
        low, high = chdtri(n, (0.975, 0.025)) / n
        axes.axhspan(low, high, color="#2e8b57", alpha=0.1, lw=0, label="95% should lie here")
    lines.append((time[[-1, -1]], np.arange(2.0)))  # So that zero and the ideal stay in view.
    _note(axes, _zoom(axes, runs, lines))
    axes.set_ylim(bottom=0)
    _mark_time(axes, runs)
    legend(axes)


def are_equal(references: Sequence[tuple[Array, Array | None]]) -> bool:
    """Tell whether two runs have the same times and reference. The legend then names it once."""
    return len(references) == 2 and all(
        a is not None and b is not None and np.array_equal(a, b, equal_nan=True)
        for a, b in zip(*references, strict=True)
    )


def _together(page: Panels, run: Run, chart: Chart) -> None:
    """Draw all columns in one plot."""
    axes = page.panel(chart.title, f"[{chart.unit_of(None)}]", name=chart.name)
    rows = slice(*np.searchsorted(run.log.time, chart.span))
    time, values = run.log.time[rows], chart.values[rows]
    nameless = chart.reference is not None and not any(chart.labels)
    curves(axes, time, values, chart.names[:1] if nameless else chart.labels)
    for column in () if chart.reference is None else chart.reference[rows].T[:_MAX_STRIPS]:
        axes.plot(*extremes(time, column), label=chart.names[1], lw=0.7, **REFERENCE)
    lines = [line.get_data() for line in axes.lines]
    limits = _limits(axes, chart.bounds, lines)
    _note(axes, limits, _zoom(axes, [run], lines) if chart.settles else "")
    if chart.logarithmic and 0 < _LOG_SCALE_RATIO * np.nanmedian(values[-1]) < np.nanmax(values):
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter("{x:g}")
    _mark_time(axes, [run], chart.span)
    legend(axes)


def _apart(page: Panels, pairs: Pairs) -> None:
    """Give each column a strip, in which colour tells the runs apart."""
    units: dict[str, str] = {}
    for _, chart in pairs:
        size = chart.values if chart.std is None else chart.values / chart.std
        units |= {chart.labels[i]: chart.unit_of(i) for i in largest(size, _MAX_STRIPS)}
    labels, total = list(units), len({label for _, chart in pairs for label in chart.labels})
    panels = math.ceil(len(labels) / _STRIPS)
    for k, some in enumerate(np.array_split(np.arange(len(labels)), panels)):
        title = pairs[0][1].title + (f" ({k + 1}/{panels})" if panels > 1 else "")
        strips = page.strips(title, [f"[{units[labels[i]]}]" for i in some], name=pairs[0][1].name)
        for axes, label in zip(strips, (labels[i] for i in some), strict=True):
            _strip(axes, [pair for pair in pairs if label in list(pair[1].labels)], label)
            _mark_time(axes, [run for run, _ in pairs], named=axes is strips[-1])
        if total > len(labels):
            strips[-1].set_xlabel(f"time [s]; the largest {len(labels)} of {total} are shown")
        legend(strips[0])


def _strip(axes: Any, pairs: Pairs, label: str) -> None:
    lines, bands, inside, bounds = [], [], [], []
    shared = are_equal([(run.log.time, chart.reference) for run, chart in pairs])
    for run, chart in pairs:
        time, i = run.log.time, list(chart.labels).index(label)
        values = error = chart.values[:, i]
        lines.append(extremes(time, values))
        name = run.name or (None if chart.reference is None else chart.names[0])
        axes.plot(*lines[-1], label=name, color=run.color, lw=0.7, alpha=0.8 if run.name else 1.0)
        if chart.reference is not None:
            error = values - chart.reference[:, i]
            lines.append(extremes(time, chart.reference[:, i]))
            owner = Run(run.log) if shared else run
            axes.plot(
                *lines[-1], label=owner.label(chart.names[1]), lw=0.7, **owner.reference_style
            )
        if chart.std is not None:
            middle, reach = values * (chart.reference is not None), 3 * chart.std[:, i]
            times, low, high = envelope(time, middle - reach, middle + reach)
            shade = {"color": run.color, "alpha": 0.17, "linewidth": 0, "step": "post"}
            axes.fill_between(times, low, high, label=run.label("3σ"), **shade)
            bands += [(times, low), (times, high)]
            if (given := np.isfinite(error + reach)).any():
                inside.append(run.label(f"{np.mean(np.abs(error[given]) <= reach[given]):.1%}"))
        if chart.bounds is not None:
            bounds += chart.bounds[:, i].tolist()
    limits = _limits(axes, np.array(bounds), lines)
    cut = _zoom(axes, [run for run, _ in pairs], lines, bands) if pairs[0][1].settles else ""
    if label or inside:  # Room for the notes.
        low, high = axes.get_ylim()
        axes.set_ylim(low, high + 0.2 * (high - low))
    _note(axes, shortened(label, 28), side="left")
    _note(axes, limits, cut, f"{', '.join(inside)} inside" * bool(inside))


def _bars(page: Panels, pairs: Pairs) -> None:
    """Where changes are too many to tell apart, a bar's shade is the share of true values."""
    first = pairs[0][1]
    axes, width = page.panel(first.title, "", name=first.name), 0.7 / len(pairs)
    for k, (run, chart) in enumerate(pairs):
        rows = slice(*np.searchsorted(run.log.time, first.span))
        time = run.log.time[rows]
        for i, column in enumerate(chart.values[rows].T if len(time) > 1 else ()):
            color, top = run.color if run.name else COLORS[i % len(COLORS)], i - 0.35 + k * width
            spans, shares = true_spans(time, column)
            shades = [to_rgba(color, share) for share in shares]
            # Smoothed edges would leave seams between neighbours.
            style = {"facecolors": shades, "antialiased": (shares == 1).all(), "linewidth": 0}
            axes.broken_barh(spans, (top, width), zorder=0.9, **style)
        axes.plot([], color=run.color, label=run.name or None)
    _mark_time(axes, [run for run, _ in pairs], first.span)
    axes.set_yticks(range(len(first.labels)), first.labels, parse_math=False)
    axes.set_ylim(len(first.labels) - 0.3, -0.5)
    legend(axes)


def _mark_time(
    axes: Any, runs: Sequence[Run], span: tuple[float, float] = Chart.span, named: bool = True
) -> None:
    """Make the x axis cover the runs within a span [s], and mark their events."""
    first, last = min(r.log.time[0] for r in runs), max(r.log.time[-1] for r in runs)
    events: dict[tuple[float, str], str] = {}
    for run in runs:
        for event in run.events:
            events[event] = "" if event in events or not run.name else f"{run.name}: "
    for i, ((at, what), whose) in enumerate(sorted(events.items())[:_MAX_EVENTS]):
        axes.axvline(at, zorder=1, **_EVENT)
        if named and len(events) <= _NAMED_EVENTS:
            side = "right" if at > first + 0.8 * (last - first) else "left"
            height, level = ((0.02, "bottom"), (0.98, "top"))[i % 2]  # Neighbours would overlap.
            axes.text(
                at, height, f" {whose}{shortened(what, 20)} ", ha=side, va=level, clip_on=True,
                transform=axes.get_xaxis_transform(), **_NOTE | {"color": _EVENT["color"]},
            )  # fmt: skip
    axes.set_xlim(np.clip(span, first, last))


def _zoom(axes: Any, runs: Sequence[Run], lines: Lines, bands: Lines = ()) -> str:
    """Fit the y axis to what follows the start, if that would be flattened.

    Return a note if that cuts off one of the `lines`.
    """
    settled, whole = min(run.settled for run in runs), _range([v for _, v in (*lines, *bands)])
    low, high = _range([values[time >= settled] for time, values in (*lines, *bands)])
    if not 0 < _MAX_START_RATIO * (high - low) < whole[1] - whole[0]:
        return ""
    room = 0.35 * (high - low)
    low, high = axes.set_ylim(max(low - room, whole[0] - room / 5), high + room)
    cut = [end for end in _range([values for _, values in lines]) if not low <= end <= high]
    return f"start off the scale, to {max(cut, key=abs):.3g}".replace(" -", " −") if cut else ""


def _note(axes: Any, *texts: str, side: str = "right") -> None:
    """Write in a top corner."""
    if text := "; ".join(filter(None, texts)):
        x, style = 0.99 if side == "right" else 0.01, _NOTE | {"bbox": _NOTE_BOX}
        axes.text(x, 0.98, text, ha=side, va="top", transform=axes.transAxes, **style)


def _limits(axes: Any, bounds: Array | None, lines: Lines) -> str:
    """Draw the limits, or return a note of those that would flatten the curves."""
    levels = np.unique(bounds[np.isfinite(bounds)]).tolist() if bounds is not None else []
    reach = max(map(abs, _range([values for _, values in lines])))
    far = [level for level in levels if abs(level) > _MAX_LIMIT_RATIO * reach > 0]
    for level in (level for level in levels if level not in far):
        axes.axhline(level, label="limit", **_LIMIT)
    return f"limit {' and '.join(f'{level:.4g}' for level in far)}, off the scale" * bool(far)


def _range(arrays: Sequence[Array]) -> tuple[float, float]:
    values = drawable(np.concatenate(arrays))
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
