"""The plots of a free body."""

from __future__ import annotations

import numpy as np

from robot_dynamics.recording.body_sheet import ground_speeds, tilts
from robot_dynamics.recording.log import Log
from robot_dynamics.view.panels import COLORS, REFERENCE, TRUTH, Page, curves, legend

_FEET = ("FL", "FR", "RL", "RR")


def motion(page: Page, log: Log) -> None:
    """Add the height, the tracking error, the velocity and the estimate's error."""
    time, truth, estimate, reference = log.time, log.truth, log.estimate, log.reference
    walks = "foot_force" in truth
    axes = page.panel("Height", "z [m]")
    axes.plot(time, truth["position"][:, 2], label="truth", **TRUTH)
    axes.plot(time, reference["position"][:, 2], label="reference", linewidth=1, **REFERENCE)
    legend(axes)

    error = 100 * (truth["position"] - reference["position"])
    curves(page.panel("Tracking error", "truth − reference [cm]"), time, error)

    if walks:
        speeds, wanted = ground_speeds(truth), ground_speeds(reference, spin_in_world=True)
        axes = page.panel("Velocity", "m/s and rad/s")
        curves(axes, time, speeds, ("forward", "left", "yaw rate"))
    else:
        axes, wanted = page.panel("Velocity", "world frame [m/s]"), reference["velocity"]
        curves(axes, time, truth["velocity"])
    axes.plot(time, wanted, linewidth=0.7, **REFERENCE)

    axes = page.panel("Estimate's error in its 3σ band", "estimate − truth [cm]")
    known = np.where(estimate["known"], 100.0, np.nan)
    band = (
        3 * known * np.sqrt(np.abs(estimate["pose_covariance"][:, range(3), range(3)]).max(axis=1))
    )
    axes.fill_between(time, -band, band, color="#dddddd", linewidth=0)
    curves(axes, time, known[:, None] * (estimate["position"] - truth["position"]))


def legs(page: Page, log: Log) -> None:
    """Add the gait, the forces, the friction in use and the tilt."""
    time, forces = log.time, log.truth["foot_force"].reshape(-1, 4, 3)
    axes = page.panel("Gait: feet on the ground", "")
    heights = log.truth["foot_position"][:, 2::3]
    touching = forces[:, :, 2] > 0 if "contact_force" in log.truth else heights <= heights.min()
    for i, down in enumerate(touching.T):
        axes.fill_between(
            time, i - 0.35, i + 0.35, where=down, step="mid", color=COLORS[i], linewidth=0
        )
    axes.set_yticks(range(4), _FEET)
    axes.invert_yaxis()
    curves(page.panel("Vertical forces", "N"), time, forces[:, :, 2], _FEET)

    used = np.hypot(forces[..., 0], forces[..., 1]).sum(axis=1) / np.maximum(
        forces[..., 2].sum(axis=1), 1e-9
    )
    page.panel("Friction in use", "sideways over vertical force").plot(
        time, used, linewidth=0.7, **TRUTH
    )
    tilt = np.degrees(tilts(log.truth["orientation"]))
    page.panel("Tilt", "from the vertical [°]").plot(time, tilt, linewidth=0.7, **TRUTH)
