"""Judging a run: its expectations, its failures, and gaps in its log."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import numpy as np

from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.signals import Array
from robot_dynamics.plant.peaks import combined
from robot_dynamics.results.data import INTERRUPTED, Verdict
from robot_dynamics.scenario.schema import Bounds

Metrics = dict[str, float]
_MAX_GAP, _MAX_MISSING = 0.1, 0.01  # [s], and a share of all rows, that a log may lack
_LOST_AT_RESET = 2  # Samples that may overtake a reset, and so be dropped.


def add_reported(each: Mapping[str, Metrics], healths: Mapping[str, Health]) -> None:
    """Add to each robot's metrics those that the parts report. Unnamed ones are of all.

    The log's rows and the plant's steps both give some peaks, and the more extreme one holds.
    """
    for part, health in healths.items():
        for key, value in health.metrics.items():
            robot, _, name = key.rpartition("/")
            robot = robot or part.rpartition("/")[0]
            for own in [each[robot]] if robot in each else each.values():
                own[name] = combined(name, value, own.get(name, value))


def verdict(name: str, bounds: Bounds, each: Mapping[str, Metrics]) -> Verdict:
    """Judge an expectation by the robot that is furthest outside its bounds, or nearest to one."""
    low = -math.inf if bounds.min is None else bounds.min
    high = math.inf if bounds.max is None else bounds.max

    def margin(robot: str) -> float:
        value = each[robot].get(name, math.nan)
        return -math.inf if math.isnan(value) else min(value - low, high - value)

    robot = min(each, key=margin)
    return Verdict(name, each[robot].get(name), bounds.min, bounds.max, robot)


def missing(times: Array, period: float, end: float) -> str:
    """Say what samples at these times [s] lack, if one is due every `period` [s] up to `end`."""
    last = math.floor(end / period + 1e-9) * period
    if not len(times):
        return "is empty"
    if times[-1] < last - 0.5 * period:
        return f"ends at t = {times[-1]:.2f} s of {end:g} s"
    edges = np.append(-period, times)
    gaps = np.diff(edges) - period
    absent, worst = round(gaps.sum() / period), int(gaps.argmax())
    if gaps[worst] > _MAX_GAP - 1e-9 or absent > max(_LOST_AT_RESET, _MAX_MISSING * len(times)):
        start, stop = max(edges[worst], 0.0), times[worst]
        return f"lacks {absent} samples, most between t = {start:.2f} s and t = {stop:.2f} s"
    return ""


def failure_of(stop: str, healths: Iterable[Health], incomplete: str) -> str:
    """Return all that fails a run, given why it stopped early and what its log lacks."""
    found = [health.failure for health in healths if health.failure]
    if stop.startswith(INTERRUPTED):
        return "; before that, ".join((stop, *found))
    return "; later, ".join(filter(None, (*found, stop or incomplete)))
