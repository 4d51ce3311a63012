"""Summarise a sweep: pass rates, median metrics, and where a search ended."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from robot_dynamics.analysis.findings import Findings, Table
from robot_dynamics.analysis.sweep.axes import as_text, is_number
from robot_dynamics.analysis.sweep.plan import Plan, Row, Rows, Search, Values, name_of
from robot_dynamics.plant import actuation
from robot_dynamics.results.metrics import describe
from robot_dynamics.scenario.stack import Stack

_Z = statistics.NormalDist().inv_cdf(0.975)
_MAX_ROWS = 40  # of a table
# What a key changes, by the block that it is in.
_SCOPE = {
    "model": "changes the robot, and the estimator and controllers know of it",
    "plant": "changes only the plant; the estimator and controllers are not told",
    "events": "changes only the plant; the estimator and controllers are not told",
}


def interval(passed: int, count: int) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval of a pass rate."""
    middle, total = passed + _Z**2 / 2, count + _Z**2
    margin = _Z * math.sqrt(passed * (count - passed) / count + _Z**2 / 4)
    return max(0.0, (middle - margin) / total), min(1.0, (middle + margin) / total)


def ordered(plan: Plan, known: Rows) -> list[Row]:
    """Return the rows that there are, in the table's order."""
    return [known[name] for name in map(name_of, plan.runs(known)) if name in known]


def grouped(rows: Sequence[Row], keys: Sequence[str]) -> list[tuple[Values, list[Row]]]:
    """Return the rows that agree in these keys."""
    groups: dict[str, tuple[Values, list[Row]]] = {}
    for row in rows:
        values = {key: row.values[key] for key in keys}
        groups.setdefault(name_of(values), (values, []))[1].append(row)
    return list(groups.values())


def measured(rows: Sequence[Row], metric: str) -> list[float]:
    """Return a metric of the runs without a failure; that of a crash is not comparable."""
    return [row.metrics[metric] for row in rows if metric in row.metrics and not row.failure]


@dataclass
class Criteria:
    """What a sweep's scenario expects, and its state blocks' units, as result.json keeps them."""

    expect: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)  # min, max
    units: dict[str, str] = field(default_factory=dict)
    success: str = "completed"  # The outcome of the runs that do not fail.

    @classmethod
    def of(cls, stack: Stack) -> Criteria:
        """Return those of a run."""
        expect = {name: (b.min, b.max) for name, b in stack.scenario.expect.items() if b}
        units = {block.name: block.unit for block in stack.model.space.blocks.values()}
        return cls(expect, units, "passed" if expect else "completed")

    def headline_metrics(self, rows: Sequence[Row]) -> dict[str, str]:
        """Return the labels of what is expected, and of what the actuators did."""
        first = self.expect or ("position_rmse", "joint_position_rmse")
        names = (name for name in (*first, *actuation.METRICS) if measured(rows, name))
        return {n: f"{n} [{describe(n, self.units)[0]}]".removesuffix(" []") for n in names}


def summarise(name: str, criteria: Criteria, plan: Plan, known: Rows) -> Findings:
    """Return the findings of a finished sweep, without plots."""
    rows, found = ordered(plan, known), Findings(f"Sweep of {name}")
    labels = criteria.headline_metrics(rows)
    keys = [axis.key for axis in (*plan.grid, plan.searched) if axis]
    groups = grouped(rows, keys)
    if searched := plan.searched:
        place = {name_of(point): i for i, point in enumerate(plan.points)}
        groups.sort(
            key=lambda g: (place[name_of({k: g[0][k] for k in keys[:-1]})], g[0][searched.key])
        )
    points = [{"values": values, **_statistics(group)} for values, group in groups]
    success = criteria.success
    found.data = {**_statistics(rows), **asdict(criteria), "points": points}

    found.tables = _tables(keys, labels, points[:_MAX_ROWS], len(plan.repeats) > 1, success)
    if len(points) > _MAX_ROWS:
        found.notes.append(f"These are the first {_MAX_ROWS} of {len(points):,} points.")

    for key in plan.keys:
        block = key.split(".")[2:3] if key.startswith("robots.") else key.split(".")[:1]
        found.notes += [f"{key} {_SCOPE[b]}." for b in block if b in _SCOPE]
    found.notes += _verdicts(rows, found.data, success, not searched)
    if searched:
        searches = [(point, plan.search(point, known)) for point in plan.points]
        found.data["found"] = [
            {"values": point, "key": searched.key, "passing": s.passing, "failing": s.failing}
            for point, s in searches
        ]
        found.notes += [_answer(searched.key, *pair, success) for pair in searches[:_MAX_ROWS]]
    return found


def _tables(
    keys: Sequence[str],
    labels: dict[str, str],
    points: Sequence[dict[str, Any]],
    repeated: bool,
    success: str,
) -> list[Table]:
    verdicts, metrics = [], []
    for point in points:
        given = tuple(map(shown, point["values"].values()))
        verdict = _rate(point) if repeated else ("yes" if point["passes"] else "no",)
        verdicts.append((*given, *verdict))
        metrics.append((*given, *(shown(point["medians"].get(name, ""), 3) for name in labels)))
    # A terminal breaks a long heading at its spaces.
    words = [text.replace(".", " ").replace("_", " ") for text in (*keys, *labels.values())]
    caption = "Medians of the runs without a failure" if repeated else "Metrics"
    return [
        Table("Verdicts", (*keys, success, *["95% interval"] * repeated), verdicts),
        Table(caption, tuple(words), metrics),
    ]


def _statistics(rows: Sequence[Row]) -> dict[str, Any]:
    passes = sum(row.passed for row in rows)
    names = dict.fromkeys(name for row in rows if not row.failure for name in row.metrics)
    return {
        "runs": len(rows),
        "passes": passes,
        "pass_rate": passes / len(rows),
        "interval": list(interval(passes, len(rows))),
        "medians": {name: statistics.median(measured(rows, name)) for name in names},
    }


def _rate(point: dict[str, Any]) -> tuple[str, str]:
    low, high = point["interval"]
    return f"{point['passes']:,} of {point['runs']:,}", f"{low:.1%} to {high:.1%}"


def _verdicts(rows: Sequence[Row], whole: dict[str, Any], success: str, rated: bool) -> list[str]:
    """Return notes on the runs. A search picks its runs by result, so it gets no pass rate."""
    count, span = _rate(whole)
    rate = f": {whole['pass_rate']:.1%}, with a 95% interval of {span}" * rated
    notes = [f"{count} runs {success}{rate}."]
    if success == "completed":
        notes.append("The scenario expects nothing, so no metric was checked.")
    if missed := Counter(name for row in rows if not row.failure for name in row.missed):
        notes.append(f"Missed: {', '.join(f'{n} in {k:,}' for n, k in missed.most_common())}.")
    if broken := [row for row in rows if row.failure]:
        given = ", ".join(f"{key}={shown(value)}" for key, value in broken[0].values.items())
        first = broken[0].failure.rstrip(".")
        notes.append(f"{len(broken):,} had a failure. The first, with {given}: {first}.")
    return notes


def _answer(key: str, point: Values, search: Search, success: str) -> str:
    passes, pass_ = ("passes", "pass") if success == "passed" else ("completes", "complete")
    where = "".join(f" with {name}={shown(value)}" for name, value in point.items())
    passing, failing = search.passing, search.failing
    if passing is None:
        return f"Neither end of the range of {key} {passes}{where}. Start it at a value that does."
    if failing is None:
        return f"Both ends of the range of {key} {pass_}{where}, up to {passing:.9g}. Widen it."
    most = "largest" if passing < failing else "smallest"
    return f"The {most} {key} that {passes}{where} is {passing:.9g}; {failing:.9g} fails."


def shown(value: Any, digits: int = 6) -> str:
    """Return a value for people, with a number cut to this many digits."""
    if not is_number(value):
        return as_text(value)
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"
