"""Where a robot went, and how well it followed its reference."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Circle

from robot_dynamics.core.geometry.rotations import headings, wrap
from robot_dynamics.core.signals import Array
from robot_dynamics.recording.body_sheet import ground_speeds, tilts
from robot_dynamics.results.log import Log
from robot_dynamics.view.plots.charts import Chart, Run, spoken
from robot_dynamics.view.plots.panels import COLORS, REFERENCE, Panels, legend
from robot_dynamics.view.plots.thinning import drawable, trace

MAX_BLOCKS = 8
_ANGLES = ("roll", "pitch", "yaw")
_STILL = 1e-6  # [m]
_LEAST_VIEW = 0.25  # [m] to each side, so that a hover's jitter is not blown up into a journey
_NAMED_EVENTS = 4  # More would crowd the legend.


def from_above(page: Panels, runs: Sequence[Run]) -> None:
    """Add the paths of the runs that have a position in a plane or in space, teams and all."""
    runs = [r for r in runs if r.log.truth.get("position", np.empty(0)).shape[-1] in (2, 3)]
    if not runs:
        return
    axes = page.panel("From above", "y [m]", "x [m]", tall=1.6)
    for run in runs:
        _scenery(axes, run.log.scenery)
        log, whose = run.log, f"{run.name} " if run.name else ""
        paths = log.truth["position"][..., :2].reshape(len(log.time), -1, 2).swapaxes(0, 1)
        for i, path in enumerate(paths):
            own = log.robots and not run.name
            color = COLORS[i % len(COLORS)] if own else run.color
            name = log.robots[i] if own and len(paths) <= len(COLORS) else None
            label = name if own else run.name or "truth"
            axes.plot(*trace(path).T, color=color, linewidth=1.1, label=label)
            axes.plot(*drawable(path[0]), "o", color=color, markerfacecolor="white", zorder=4)
            axes.plot(*drawable(path[-1]), "o", color=color, zorder=4)
        if not log.robots:
            _estimate_and_reference(axes, run, whose)
        for at, what in (event for event in log.events if event[0] <= log.time[-1]):
            place = drawable(paths[0, np.searchsorted(log.time, at)])
            # The star is where the robot then was, and not at the goal.
            name = re.sub(r"goal \(.*", "new goal", what)
            label = name if len(log.events) <= _NAMED_EVENTS else "event"
            axes.plot(*place, "*", color=COLORS[4], markersize=10, label=whose + label, zorder=5)
    axes.plot([], "o", color="#555555", markerfacecolor="white", label="start")
    if np.isfinite(corners := axes.dataLim.get_points()).all():
        axes.update_datalim(corners.mean(axis=0) + np.outer((-1, 1), (_LEAST_VIEW, _LEAST_VIEW)))
    axes.set_aspect("equal", adjustable="datalim")
    legend(axes)


def team(log: Log) -> Iterator[Chart]:
    """Yield how far each robot of a team is from its reference."""
    if log.robots and "position" in log.reference:
        gaps = np.linalg.norm(log.truth["position"] - log.reference["position"], axis=2)
        yield Chart("Each robot's distance from its place", "m", gaps, log.robots, logarithmic=True)


def tracking(log: Log) -> Iterator[Chart]:
    """Yield one robot's tracking errors, and its states beside their references."""
    if "pose_covariance" in log.estimate:
        yield from _free_body(log)
        return
    for name, wanted in list(log.reference.items())[:MAX_BLOCKS]:
        truth, unit, labels, title = log.truth[name], log.units[name], log.axes[name], spoken(name)
        if is_rotation(log, name):
            cosines = np.abs(np.sum(truth * wanted, axis=1, keepdims=True))
            angle = np.degrees(2 * np.arccos(np.minimum(cosines, 1.0)))
            yield Chart(f"{title}: angle from the reference", "°", angle, [""], logarithmic=True)
            yield Chart(title, "°", _angles(truth), _ANGLES, _angles(wanted))
            continue
        # The other blocks are rates, mostly, whose errors say little more.
        if name in ("position", "heading", "joint_position") or name == next(iter(log.reference)):
            yield Chart(f"{title}: truth − reference", unit, truth - wanted, labels, settles=True)
        yield Chart(title, unit, truth, labels, wanted)


def is_rotation(log: Log, block: str) -> bool:
    """Tell whether a block is a quaternion."""
    return log.axes[block] == list("xyzw") and not log.units[block]


def _free_body(log: Log) -> Iterator[Chart]:
    truth, reference, walks = log.truth, log.reference, "foot_force" in log.truth
    if "energy" in truth and not walks:  # No task moves the base of such a URDF robot.
        yield Chart("Position", "m", truth["position"])
        yield Chart("Velocity in the world frame", "m/s", truth["velocity"])
        yield Chart(
            "Tilt from the vertical", "°", np.degrees(tilts(truth["orientation"]))[:, None], [""]
        )
    else:
        error = 100 * (truth["position"] - reference["position"])
        yield Chart("Position: truth − reference", "cm", error, settles=True)
        yield Chart("Height", "m", truth["position"][:, 2:], [""], reference["position"][:, 2:])
        if walks:
            speeds, wanted = ground_speeds(truth), ground_speeds(reference, spin_in_world=True)
            yield Chart("Velocity", "m/s", speeds[:, :2], ("forward", "left"), wanted[:, :2])
            yield Chart("Yaw rate", "rad/s", speeds[:, 2:], [""], wanted[:, 2:])
        else:
            velocity, wanted = truth["velocity"], reference["velocity"]
            yield Chart("Velocity in the world frame", "m/s", velocity, reference=wanted)
            turn = wrap(headings(truth["orientation"]) - headings(reference["orientation"]))
            yield Chart("Heading: truth − reference", "°", np.degrees(turn)[:, None], [""])
        yield Chart("Roll and pitch", "°", _angles(truth["orientation"])[:, :2], _ANGLES[:2])


def _angles(quaternions: Array) -> Array:
    """Return roll, pitch and yaw [°], shape (n, 3)."""
    x, y, z, w = quaternions.T
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = np.arcsin(np.clip(2 * (w * y - z * x), -1.0, 1.0))
    return np.degrees(np.column_stack((roll, pitch, headings(quaternions))))


def _scenery(axes: Any, scenery: dict[str, Array]) -> None:
    for name, rows in scenery.items():
        if name == "obstacles":
            for ball in rows:
                axes.add_patch(Circle(ball[:2], ball[-1], color="#e3b5b5", lw=0, label="obstacle"))
        elif name == "beacons":
            axes.plot(*rows[:, :2].T, "^", color=COLORS[1], label="beacon")
        else:
            axes.plot(*rows.T, color="#999999", linewidth=0.6, label="edge")


def _estimate_and_reference(axes: Any, run: Run, whose: str) -> None:
    log, known = run.log, run.log.estimate["known"]
    truth, estimate = log.truth["position"][:, :2], log.estimate["position"][known, :2]
    size = max(np.ptp(truth, axis=0).max(), 2 * _LEAST_VIEW)
    if not run.name and np.abs(estimate - truth[known]).max(initial=0) > 0.02 * size:
        axes.plot(*trace(estimate).T, ".", label="estimate", color=COLORS[3], ms=1.5, zorder=1.9)
    if len(path := trace(log.reference["position"][:, :2])) and (
        "foot_force" in log.truth or "energy" not in log.truth
    ):
        still = (np.nanmax(path, axis=0) - np.nanmin(path, axis=0)).max() < _STILL
        style = REFERENCE | ({"color": run.color} if run.name else {})
        style |= {"marker": "x", "linestyle": ""} if still else {}
        axes.plot(*path[: 1 if still else None].T, label=f"{whose}reference", lw=0.8, **style)
