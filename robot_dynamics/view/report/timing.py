"""A report's section on timing: what was measured in real time, and the loop's schedule."""

from __future__ import annotations

from collections.abc import Iterator

from robot_dynamics.results.log import Log
from robot_dynamics.results.markup import Markup, element, table

_MEASURED = {"latency": "latency, from a sample to its command", "mpc_update": "MPC update"}
_NO_CLOCK = (
    "Latency, MPC update time and clock error were not measured. That takes a run in real time:"
    " 'robot-dynamics run' without --lockstep. Offline and in lockstep, only these delays count."
)


def timing(log: Log) -> Iterator[Markup]:
    """Yield the section's paragraphs and tables."""
    rows = [_against_period(log, name) for name in _MEASURED if f"{name}_p99" in log.metrics]
    if rows:
        yield table(("", "median", "99th percentile", "period", "99th percentile ÷ period"), rows)
    if (missed := log.metrics.get("missed_periods")) is not None:
        yield element("p", f"Missed periods: {missed:g}.")
    if (error := log.metrics.get("clock_error")) is not None:
        yield element("p", f"Clock error: simulated time was {error:.3%} off the steady clock.")
    elif not rows:
        yield element("p", _NO_CLOCK, style="aside")
    if log.rates:
        schedule = [
            (part, topic, f"{1 / period:.4g} Hz", _ms(period), _ms(delay) if delay else "none")
            for part, topic, period, delay in log.rates
        ]
        yield table(("sender", "topic", "rate", "period", "delay"), schedule)


def _against_period(log: Log, name: str) -> list[str]:
    median, p99 = log.metrics[f"{name}_median"], log.metrics[f"{name}_p99"]
    row = [_MEASURED[name], _ms(median), _ms(p99)]
    if not (period := log.deadlines.get(name)):
        return [*row, "", ""]
    meter = Markup(f'<meter value="{p99 / period:.3f}" low=".8" high=".99" optimum="0"></meter> ')
    return [*row, _ms(period), element("span", meter, f"{p99 / period:.0%}")]


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:.4g} ms" if seconds >= 0.1 else f"{1e3 * seconds:.3g} ms"
