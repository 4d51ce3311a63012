"""The plots of a URDF robot."""

from __future__ import annotations

import numpy as np

from robot_dynamics.recording.log import Log
from robot_dynamics.view.panels import TRUTH, Page, curves

_MOST_LINKS = 4


def tracking(page: Page, log: Log) -> None:
    """Add a fixed base's tracking error, which is too small to see beside its motion."""
    error = log.truth["joint_position"] - log.reference["joint_position"]
    axes = page.panel("Joint position error", f"truth − reference [{log.units['joint_position']}]")
    curves(axes, log.time, error, log.axes["joint_position"])


def mechanics(page: Page, log: Log) -> None:
    """Add a floating robot's joints, and any robot's efforts, energy and contacts."""
    time, truth = log.time, log.truth
    shown = ["joint_effort", *["joint_position"] * ("position" in truth)]
    for name in (name for name in shown if name in truth and truth[name].any()):
        axes = page.panel(name.replace("_", " ").capitalize(), log.units[name])
        curves(axes, time, truth[name], log.axes[name])
    if "foot_force" in truth:  # Its feet have plots of their own.
        return
    energies = np.column_stack((truth["energy"], truth["energy"].sum(axis=1)))
    curves(page.panel("Energy", "J"), time, energies, (*log.axes["energy"], "total"))
    if "contact_force" in truth:
        sizes = np.linalg.norm(truth["contact_force"], axis=2)
        busiest = np.argsort(-np.nansum(sizes, axis=0))[:_MOST_LINKS]
        labels = [log.axes["contact_force"][i] for i in busiest]
        curves(page.panel("Contact", "force [N]"), time, sizes[:, busiest], labels)
        axes = page.panel("Deepest overlap", "mm")
        axes.plot(time, 1e3 * truth["penetration"], linewidth=0.8, **TRUTH)
