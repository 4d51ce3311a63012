"""A run's report: one HTML file that needs no network."""

from __future__ import annotations

import base64
import io
from html import escape
from pathlib import Path
from typing import Any

from robot_dynamics.recording.log import REPORT, Log
from robot_dynamics.recording.metrics import describe

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0 }
td, th { text-align: left; padding: .2em 1.2em .2em 0; border-bottom: 1px solid #e4e4e4 }
td:nth-child(2), td:nth-child(3) { white-space: nowrap }
td:last-child { color: #666 } .passed { color: #1a7f37 } .failed { color: #c62828 }
img { width: 100% }
"""


def metric_rows(log: Log) -> list[tuple[str, str, str, bool]]:
    """Return each metric's name, value, expectation and verdict, the expected ones first."""
    verdicts = {verdict.metric: verdict for verdict in log.expectations}
    rows = []
    for name in verdicts | log.metrics:
        value, verdict = log.metrics.get(name), verdicts.get(name)
        unit = describe(name, log.units)[0]
        text = "not measured" if value is None else f"{value:.3g} {unit}".strip()
        rows.append(
            (name, text, verdict.wanted if verdict else "", bool(verdict and verdict.passed))
        )
    return rows


def remarks(log: Log) -> list[str]:
    """Return the warnings, then the counts of faults that happened more than once."""
    repeated = [
        f"{part}: {what}: {count} in all"
        for part, counts in log.counts.items()
        for what, count in counts.items()
        if count > 1
    ]
    return [*log.warnings, *repeated]


def head(title: str) -> str:
    """Return the start of a page."""
    start = '<!doctype html><html lang="en"><meta charset="utf-8">'
    return f"{start}<title>{escape(title)}</title><style>{_STYLE}</style>"


def picture(figure: Any) -> str:
    """Return the element that holds a Matplotlib figure."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=120, pil_kwargs={"compress_level": 3})
    data = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="Plots" src="data:image/png;base64,{data}">'


def write_report(log: Log, directory: Path) -> Path:
    """Write the report, and return its path."""
    verdict = log.outcome
    parts = [
        head(f"{log.name}: {verdict}"),
        f'<h1>{escape(log.name)}: <span class="{verdict}">{verdict}</span></h1>',
    ]
    if log.failure:
        parts.append(f'<p class="failed">The run stopped: {escape(log.failure)}</p>')
    parts += [f"<p>Warning: {escape(remark)}</p>" for remark in remarks(log)]
    parts.append("<table><tr><th>metric<th>value<th>expected<th>meaning")
    for name, value, wanted, passed in metric_rows(log):
        style, mark = ("passed", "✓") if passed else ("failed", "✗")
        judged = f'<span class="{style}">{wanted} {mark}</span>'
        cells = escape(name), escape(value), judged * bool(wanted), escape(describe(name, {})[1])
        parts.append("<tr>" + "".join(f"<td>{cell}" for cell in cells))
    parts.append("</table>")
    if len(log.time) > 1:
        from robot_dynamics.view.plots import figure

        parts.append(picture(figure(log)))
    path = directory / REPORT
    path.write_text("\n".join([*parts, "</html>\n"]), encoding="utf-8")
    return path
