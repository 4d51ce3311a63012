"""A URDF robot's joints, energy and contacts."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from robot_dynamics.results.log import Log
from robot_dynamics.view.plots.charts import Chart


def mechanics(log: Log) -> Iterator[Chart]:
    """Yield a floating robot's joints and, unless it walks, any robot's energy and contacts."""
    truth, name = log.truth, "joint_position"
    if "energy" not in truth or "energy" in log.reference:  # A user's model may have such a state.
        return
    if name in truth and name not in log.reference:
        yield Chart("Joint position", log.units[name], truth[name], log.axes[name])
    if "foot_force" in truth:
        return
    energies = np.column_stack((truth["energy"], truth["energy"].sum(axis=1)))
    yield Chart("Energy", "J", energies, (*log.axes["energy"], "total"))
    if "contact_force" in truth:
        sizes = np.linalg.norm(truth["contact_force"], axis=2)
        yield Chart("Contact force", "N", sizes, log.axes["contact_force"])
        yield Chart("Deepest overlap", "mm", np.round(1e3 * truth["penetration"], 6), [""])
