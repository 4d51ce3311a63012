"""What the actuators were asked for or gave, against their limits."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.results.log import Log
from robot_dynamics.view.plots.charts import Chart, spoken
from robot_dynamics.view.report.motion_plots import MAX_BLOCKS


def inputs(log: Log) -> Iterator[Chart]:
    """Yield those of rotors, motors and commands. Feet have plots of their own."""
    if "rotor_speed" in log.bounds and "rotor_speed" in log.truth:
        yield from _limited(log, "Rotor speed", "rotor_speed", log.truth["rotor_speed"])
    if "joint_effort" in log.truth:  # Its command is only one term of a motor's effort.
        if log.truth["joint_effort"].any():
            yield from _limited(log, "Motor effort", "joint_effort", log.truth["joint_effort"])
    elif "foot_force" not in log.truth:
        for name, values in list(log.command.items())[:MAX_BLOCKS]:
            yield from _limited(log, f"{spoken(name)} command", name, values)


def _limited(log: Log, title: str, block: str, values: Array) -> Iterator[Chart]:
    """Columns whose limits differ get a second chart, on which all their limits coincide."""
    unit, labels, bounds = log.units[block], log.axes[block], log.bounds.get(block)
    if block == "rotor_speed":
        labels = [label.removeprefix("rotor_").replace("_", " ") for label in labels]
    if bounds is None and block in log.limits:
        bounds = np.array(log.limits[block])
    if bounds is None or (bounds == bounds[:, :1]).all():
        limited = bounds is not None and np.isfinite(bounds).any()
        yield Chart(
            title + " (no limit of its own)" * (not limited), unit, values, labels, bounds=bounds
        )
        return
    yield Chart(title, unit, values, labels)
    sizes = np.where(np.isfinite(bounds), np.abs(bounds), 0.0).max(axis=0)
    if len(some := np.flatnonzero(sizes)):
        scale, names = 100 / sizes[some], [labels[i] for i in some]
        shares, edges = values[:, some] * scale, np.round(bounds[:, some] * scale, 6)
        yield Chart(f"{title} as a share of the limit", "%", shares, names, bounds=edges)
