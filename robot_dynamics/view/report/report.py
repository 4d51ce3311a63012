"""The report of a run, or of two laid over each other: one HTML file that needs no network."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from robot_dynamics.core.files.whole import write_whole
from robot_dynamics.recording.folder import REPORT
from robot_dynamics.results.log import Log
from robot_dynamics.results.markup import Markup, element, table
from robot_dynamics.results.metrics import describe
from robot_dynamics.results.summary import expectation_element, facts, metric_rows, warning_elements
from robot_dynamics.view.report.document import head, picture, plot_names
from robot_dynamics.view.report.timing import timing

_LETTERS = "AB"
_MAX_EVENTS = 8


def write_report(log: Log, directory: Path) -> Path:
    """Write the report, and return its path."""
    path = directory / REPORT
    write_whole(path, report([log]))
    return path


def report(logs: Sequence[Log], folders: Sequence[str] = (), changes: Iterable[str] = ()) -> bytes:
    """Return the page for one log, or for two with their folders and HTML on how they differ."""
    from robot_dynamics.results.plots.figures import draw_logs

    two = len(logs) > 1
    parts = [head(" against ".join(f"{log.name}: {log.outcome}" for log in logs))]
    for i, log in enumerate(logs):
        parts += _verdict(log, _LETTERS[i] * two, "".join(folders[i : i + 1]) * two)
    expected = list(dict.fromkeys(v.metric for log in logs for v in log.expectations))
    others = list(dict.fromkeys(n for log in logs for n in log.metrics if n not in expected))
    parts.append(element("h2", "Expectations"))
    parts.append(_metrics(logs, expected) if expected else element("p", "There are none."))
    if others:
        summary = element("summary", f"{len(others)} other metrics")
        listing = _metrics(logs, others)
        folded = element("details", summary, listing)
        parts += [element("h2", "Metrics"), listing] if two or not expected else [folded]
    parts += changes
    parts += _events(logs)
    catalog = draw_logs(logs)
    for heading, page in catalog.pages.items():
        parts += [element("h2", heading), picture(page.finish(), heading)]
        parts.append(plot_names(catalog.panels[heading]))
    for i, log in enumerate(logs):
        parts += [element("h2", "Timing" + f" of {_LETTERS[i]}" * two), *timing(log)]
    return "\n".join([*parts, "</html>\n"]).encode(errors="replace")


def _verdict(log: Log, letter: str, folder: str) -> Iterator[Markup]:
    mark = element("span", f"{letter} " * bool(letter), style=letter)
    yield element("h1", mark, f"{log.name}: ", element("span", log.outcome, style=log.outcome))
    about = [log.description.rstrip("."), folder, *facts(log)]
    yield element("p", " · ".join(filter(None, about)), style="aside")
    if log.failure:
        how = "failed" if _went_on(log) else "stopped"
        yield element("p", f"The run {how}: {log.failure}", style="failed")
    yield from warning_elements(log)


def _went_on(log: Log) -> bool:
    """Tell whether the log goes past the time of its failure, as it does after a fall."""
    at = re.search(r"t = (\d+\.?\d*) s", log.failure)
    return bool(at and log.time.max(initial=0.0) > float(at[1]) + 0.01)


def _events(logs: Sequence[Log]) -> Iterator[Markup]:
    """Yield the list of what happened to each run: the scenario's events, and the live inputs."""
    rows = sorted(
        (at, letter, what)
        for letter, log in zip(_LETTERS, logs, strict=False)
        for at, what in log.events
        if at <= log.time.max(initial=0.0)
    )
    if rows:
        two = len(logs) > 1
        cells = [
            (f"{at:.2f} s", *[element("span", letter, style=letter)] * two, what)
            for at, letter, what in rows
        ]
        listing = table(("time", *["run"] * two, "event"), cells)
        folded = element("details", element("summary", f"{len(rows)} events"), listing)
        yield element("h2", "Events and live inputs")
        yield listing if len(rows) <= _MAX_EVENTS else folded


def _metrics(logs: Sequence[Log], names: Sequence[str]) -> Markup:
    """Return a table with each run's value and expectation, and how the second run's differs."""
    found = [{row[0]: row[1:] for row in metric_rows(log)} for log in logs]
    judged = any(v.metric in names for log in logs for v in log.expectations)
    rows = []
    for name in names:
        row = [name]
        for own in found:
            value, wanted, passed = own.get(name, ("not measured", "", False))
            row.append(element("span", value, style="figure"))
            row += [expectation_element(wanted, passed)] * judged
        row += [_change(name, *logs)] if len(logs) > 1 else []
        rows.append([*row, element("span", describe(name, {})[1], style="aside")])
    runs = [element("span", x, style=x) for x in _LETTERS] if len(logs) > 1 else ["value"]
    headings = [heading for run in runs for heading in (run, *["expected"] * judged)]
    return table(("metric", *headings, *["B − A"] * (len(logs) > 1), "meaning"), rows)


def _change(name: str, first: Log, second: Log) -> str:
    a, b = first.metrics.get(name), second.metrics.get(name)
    unit, other_unit = (describe(name, log.units)[0] for log in (first, second))
    if a is None or b is None or unit != other_unit:
        return ""
    share = f" ({b / a - 1:+.0%})" if a > 0 and b >= 0 and b < 100 * a else ""
    text = "same" if a == b else f"{b - a:+.3g} {unit}".strip() + share
    return element("span", text, style="figure")
