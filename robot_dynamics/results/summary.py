"""A log's verdict and metrics for people: as rows, as plain text, and as HTML for a notebook."""

from __future__ import annotations

from robot_dynamics.results.data import LogData
from robot_dynamics.results.markup import Markup, element, printable, table
from robot_dynamics.results.metrics import describe

_MAX_WARNINGS = 4  # More are folded away, so that the expectations stay in sight.
# Text takes the notebook's own colours. The few that are set read well on white and on black.
_STYLE = """
.robot-dynamics-log p { margin: .3em 0 }
.robot-dynamics-log table { margin: .4em 0; table-layout: auto }
.robot-dynamics-log table td, .robot-dynamics-log table th {
  text-align: left; padding-right: 1em }
.robot-dynamics-log summary { cursor: pointer; display: list-item }
.robot-dynamics-log .aside { opacity: .75 } .robot-dynamics-log .figure { white-space: nowrap }
.robot-dynamics-log .passed { color: #23944a } .robot-dynamics-log .failed { color: #e5484d }
.robot-dynamics-log .warning { border-left: 3px solid #e09f3e; padding-left: .6em }
"""
_NO_MATH = "tex2jax_ignore mathjax_ignore"  # Or else a notebook typesets what lies between two $.


def _number(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e7 else f"{value:.3g}"


def metric_rows(log: LogData) -> list[tuple[str, str, str, bool]]:
    """Return each metric's name, value, expectation and verdict, the expected ones first."""
    verdicts = {verdict.metric: verdict for verdict in log.expectations}
    rows = []
    for name in verdicts | log.metrics:
        value, verdict = log.metrics.get(name), verdicts.get(name)
        unit = describe(name, log.units)[0]
        text = "not measured" if value is None else f"{_number(value)} {unit}".strip()
        if verdict and verdict.robot:
            text += f" ({verdict.robot})"
        rows.append(
            (name, text, verdict.wanted if verdict else "", bool(verdict and verdict.passed))
        )
    return rows


def all_warnings(log: LogData) -> list[str]:
    """Return the warnings, then the counts of faults that happened more than once."""
    repeated = [
        f"{part}: {what}: {count} in all"
        for part, counts in log.counts.items()
        for what, count in counts.items()
        if count > 1
    ]
    return [*log.warnings, *repeated]


def facts(log: LogData) -> list[str]:
    """Return how many robots a log has, how long it is, and what of it was scored."""
    found = [f"{len(log.robots)} robots"] * bool(log.robots)
    found += [f"{log.time[-1]:g} s" if len(log.time) else "nothing was recorded"]
    if len(log.time) > 1:
        found.append(f"logged at {(len(log.time) - 1) / (log.time[-1] - log.time[0]):.3g} Hz")
    return found + [f"scored from {log.score_after:g} s"] * bool(log.score_after)


def warning_elements(log: LogData) -> list[Markup]:
    """Return a paragraph for each warning. All but the first few are folded away."""
    shown = [element("p", f"Warning: {text}", style="warning") for text in all_warnings(log)]
    if more := shown[_MAX_WARNINGS:]:
        shown[_MAX_WARNINGS:] = [element("details", element("summary", f"{len(more)} more"), *more)]
    return shown


def expectation_element(wanted: str, passed: bool) -> str:
    """Return an expectation with the mark of its verdict, or nothing if there is none."""
    style, mark = ("passed", "✓") if passed else ("failed", "✗")
    return element("span", f"{mark} {wanted}", style=f"figure {style}") if wanted else ""


def as_text(log: LogData) -> str:
    """Return the verdict, the warnings and a table of the metrics, for a terminal."""
    lines = [f"{log.name}: {log.summary}", ", ".join(facts(log))]
    lines += [f"warning: {warning}" for warning in all_warnings(log)]
    rows = metric_rows(log)
    names, values = (max((len(str(row[i])) for row in rows), default=0) for i in (0, 1))
    for name, value, wanted, passed in rows:
        verdict = f"{wanted}  {'ok' if passed else 'FAILED'}" * bool(wanted)
        lines.append(f"  {name:{names}}  {value:{values}}  {verdict}".rstrip())
    return printable("\n".join(lines))


def as_html(log: LogData) -> str:
    """Return the verdict, the warnings and a table of the metrics, for a notebook."""
    title = element("strong", f"{log.name}: ", element("span", log.outcome, style=log.outcome))
    about = " · ".join(filter(None, (log.description.rstrip("."), *facts(log))))
    parts = [element("p", title), element("p", about, style="aside")]
    parts += [element("p", log.failure, style="failed")] * bool(log.failure)
    parts += warning_elements(log)
    rows = [
        (
            name,
            element("span", value, style="figure"),
            expectation_element(wanted, passed),
            element("span", describe(name, {})[1], style="aside"),
        )
        for name, value, wanted, passed in metric_rows(log)
    ]
    parts += [table(("metric", "value", "expected", "meaning"), rows)] * bool(rows)
    whole = element("div", *parts, style=f"robot-dynamics-log {_NO_MATH}")
    return printable(f"<style>{_STYLE}</style>{whole}")
