"""The plots of a sweep: the pass rate and the main metrics, against each key that it varies."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from robot_dynamics.analysis.sweep.axes import Axis, as_text, is_number
from robot_dynamics.analysis.sweep.folder import read_finished
from robot_dynamics.analysis.sweep.plan import Plan, Row
from robot_dynamics.analysis.sweep.summary import (
    Criteria,
    grouped,
    interval,
    measured,
    ordered,
    shown,
)
from robot_dynamics.core.signals import Array
from robot_dynamics.results.plots.legends import legend, shortened
from robot_dynamics.results.plots.panels import COLORS, REFERENCE, TRUTH, Panels
from robot_dynamics.results.plots.thinning import distinct_dots
from robot_dynamics.results.storage import RESULT, reading

_MAX_KEYS, _MAX_METRICS, _MAX_LINES, _MAX_BINS = 4, 7, 6, 8
_GROUP_GAP = 0.1  # of the distance between two names on the x axis
_FAILED = COLORS[0]


def saved_plots(folder: Path) -> Panels:
    """Return the plots of the finished sweep in a folder, without running anything."""
    plan, rows, result = read_finished(folder)
    with reading(folder / RESULT):  # That of an older release has no expectations and units.
        criteria = TypeAdapter(Criteria).validate_python(result)
    return plots(criteria, plan, ordered(plan, rows))


def plots(criteria: Criteria, plan: Plan, rows: Sequence[Row]) -> Panels:
    """A second key of the grid, if it has few values, gets a line for each."""
    page, labels = Panels(), criteria.headline_metrics(rows)
    varied = [axis for axis in (plan.searched, *plan.grid, *plan.random) if axis]
    for axis in varied[:_MAX_KEYS] or [Axis("seed")]:
        drawn = axis is not plan.searched and not axis.count
        split = [a.key for a in plan.grid if a is not axis and a.count <= _MAX_LINES][:1]
        groups = grouped(rows, split)
        colors = COLORS[1:] if split else [TRUTH["color"]]
        lines = [
            (group, color, "".join(f"{_short(k)} = {shown(v)}" for k, v in values.items()))
            for (values, group), color in zip(groups, colors, strict=False)
        ]
        scale = _Scale(axis, rows, [group for _, group in groups])
        if varied:
            rate = "Pass" if criteria.success == "passed" else "Completion"
            axes = scale.panel(
                page, f"{rate} rate, with its 95% interval", "share of runs", "pass rate"
            )
            for group, color, label in lines:
                _rates(axes, scale, group, drawn, color=color, label=label)
            axes.set_ylim(-0.05, 1.05)
            legend(axes)
        for metric, y_label in list(labels.items())[:_MAX_METRICS]:
            axes = scale.panel(page, metric, y_label, metric)
            for group, color, label in lines:
                _metric(axes, scale, group, metric, drawn, color, label)
            bounds = criteria.expect.get(metric)
            if bounds and not any(key.startswith("expect") for key in plan.keys):
                for bound in (bound for bound in bounds if bound is not None):
                    axes.axhline(bound, label="expected", linewidth=0.9, **REFERENCE)
            legend(axes)
    return page


def _short(key: str) -> str:
    """Return a key's last word for a legend; for `controller.type`, that is `controller`."""
    return key.removesuffix(".type").rpartition(".")[2]


class _Scale:
    """Where a row lies along the x axis. Values that are no numbers stand side by side."""

    def __init__(self, axis: Axis, rows: Sequence[Row], groups: Sequence[Sequence[Row]]) -> None:
        self.key, self._log = axis.key, axis.log
        values = [row.values[axis.key] for row in rows]
        names = () if all(map(is_number, values)) else dict.fromkeys(map(as_text, values))
        self._places = {name: i for i, name in enumerate(names)}
        self.joined = "" if names else "-"
        # Under one name, each group stands a little apart, so that none hides another.
        shifts = _GROUP_GAP * (np.arange(len(groups)) - (len(groups) - 1) / 2)
        self._shifts = {id(row): x for x, own in zip(shifts, groups, strict=True) for row in own}

    def of(self, row: Row) -> float:
        value = row.values[self.key]
        return self._places[as_text(value)] + self._shifts[id(row)] if self._places else value

    def steps(self, rows: Sequence[Row]) -> list[list[Row]]:
        """Return the rows at each place, from left to right."""
        return sorted((g for _, g in grouped(rows, [self.key])), key=lambda g: self.of(g[0]))

    def dots(self, points: Sequence[tuple[float, float]]) -> Array:
        """Return the x and the y of the points, but for those that others would cover."""
        x, y = both = np.transpose(points)
        return both[:, distinct_dots(np.column_stack((np.log(x) if self._log else x, y)))]

    def panel(self, page: Panels, title: str, y_label: str, name: str) -> Any:
        axes = page.panel(title, y_label, self.key, name=f"{name} vs {self.key}")
        if self._log:
            axes.set_xscale("log")
        if count := len(self._places):
            names = [shortened(name, max(5, 64 // count)) for name in self._places]
            axes.set_xticks(range(count), names, parse_math=False)
            axes.set_xlim(-0.5, count - 0.5)
        return axes


def _rates(axes: Any, scale: _Scale, rows: Sequence[Row], drawn: bool, **style: Any) -> None:
    """Random values are gathered into bins of equally many."""
    steps = scale.steps(rows)
    if drawn:
        count = min(_MAX_BINS, 1 + len(steps) // 8)
        bins = np.array_split(np.arange(len(steps)), count)
        steps = [[row for i in indexes for row in steps[i]] for indexes in bins]
    x = [statistics.median(map(scale.of, step)) for step in steps]
    counts = [(sum(row.passed for row in step), len(step)) for step in steps]
    low, high = zip(*(interval(*pair) for pair in counts), strict=True)
    axes.vlines(x, low, high, color=style["color"], alpha=0.3, linewidth=3)
    axes.plot(x, [k / n for k, n in counts], f"o{scale.joined}", ms=4, lw=1, **style)


def _metric(
    axes: Any, scale: _Scale, rows: Sequence[Row], metric: str, drawn: bool, color: str, label: str
) -> None:
    """Draw each run, and on a grid a line through the medians."""
    whole = [row for row in rows if measured([row], metric)]
    failed = (color, f"{label}, failed") if label else (_FAILED, "failed")
    for passed, mark, shade, name in ((True, ".", color, label), (False, "x", *failed)):
        if points := [(scale.of(r), r.metrics[metric]) for r in whole if r.passed == passed]:
            axes.plot(*scale.dots(points), mark, color=shade, ms=5, alpha=0.7, label=name)
    if broken := sorted({scale.of(row) for row in rows if row.failure}):
        axes.plot(
            *scale.dots([(x, 0.97) for x in broken]), "v", color="#222222", ms=4,
            label="had a failure", transform=axes.get_xaxis_transform(),
        )  # fmt: skip
    if scale.joined and not drawn and (steps := scale.steps(whole)):
        medians = [statistics.median(measured(step, metric)) for step in steps]
        axes.plot([scale.of(step[0]) for step in steps], medians, color=color, lw=1, label=label)
