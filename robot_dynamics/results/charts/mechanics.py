"""Charts of a robot's inputs against their limits, and of a multibody's energy and contacts."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.results.charts.chart import MAX_BLOCKS, UNNAMED, Chart, title_of
from robot_dynamics.results.data import LogData


def inputs(log: LogData) -> Iterator[Chart]:
    """Yield the motors' efforts, and all other commands. An effort's command is only one term."""
    yield from efforts(log)
    for name, values in list(log.command.items())[:MAX_BLOCKS]:
        if name != "effort" or "joint_effort" not in log.truth:
            yield from limited(log, f"{title_of(name)} command", name, values)


def efforts(log: LogData) -> Iterator[Chart]:
    """Yield what a multibody's motors gave, if anything."""
    if "joint_effort" in log.truth and log.truth["joint_effort"].any():
        yield from limited(log, "Motor effort", "joint_effort", log.truth["joint_effort"])


def limited(log: LogData, title: str, block: str, values: Array) -> Iterator[Chart]:
    """Yield a block with its bounds. If they differ by column, a second chart shows shares."""
    unit, labels, bounds = log.units[block], log.axes[block], log.bounds.get(block)
    if bounds is None or not np.isfinite(bounds).any():
        yield Chart(f"{title} (no limit of its own)", unit, values, labels)
    elif (bounds == bounds[:, :1]).all():
        yield Chart(title, unit, values, labels, bounds=bounds)
    else:
        yield Chart(title, unit, values, labels)
        sizes = np.where(np.isfinite(bounds), np.abs(bounds), 0.0).max(axis=0)
        some = np.flatnonzero(sizes)
        scale, names = 100 / sizes[some], [labels[i] for i in some]
        shares, edges = values[:, some] * scale, np.round(bounds[:, some] * scale, 6)
        yield Chart(f"{title} as a share of the limit", "%", shares, names, bounds=edges)


def joints(log: LogData) -> Iterator[Chart]:
    """Yield the joints' positions, unless they have a reference and so a chart of their own."""
    if (name := "joint_position") in log.truth and name not in log.reference:
        yield Chart("Joint position", log.units[name], log.truth[name], log.axes[name])


def multibody(log: LogData) -> Iterator[Chart]:
    """Yield a multibody's joints, energy and contacts."""
    truth = log.truth
    if "energy" not in truth or "energy" in log.reference:  # A user's model may have such a state.
        return
    yield from joints(log)
    energies = np.column_stack((truth["energy"], truth["energy"].sum(axis=1)))
    yield Chart("Energy", "J", energies, (*log.axes["energy"], "total"))
    if "contact_force" in truth:
        sizes = np.linalg.norm(truth["contact_force"], axis=2)
        yield Chart("Contact force", "N", sizes, log.axes["contact_force"])
        yield Chart("Deepest overlap", "mm", np.round(1e3 * truth["penetration"], 6), UNNAMED)
