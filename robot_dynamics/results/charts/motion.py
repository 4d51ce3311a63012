"""Charts of how a robot moved, and how well it followed its reference."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.signals import Array
from robot_dynamics.results.body_errors import heading_errors, tilts
from robot_dynamics.results.charts.chart import MAX_BLOCKS, UNNAMED, Chart, is_rotation, title_of
from robot_dynamics.results.data import LogData

_ANGLES = ("roll", "pitch", "yaw")


def tracking(log: LogData) -> Iterator[Chart]:
    """Yield one robot's tracking errors, and its states beside their references."""
    if "pose_covariance" not in log.estimate:
        return _states(log)
    velocity, wanted = log.truth["velocity"], log.reference["velocity"]
    turn = np.degrees(heading_errors(log.truth, log.reference))
    rates = (
        Chart("Velocity in the world frame", "m/s", velocity, reference=wanted),
        Chart("Heading: truth − reference", "°", turn, UNNAMED),
    )
    return free_body(log, rates)


def free_body(log: LogData, rates: Iterable[Chart]) -> Iterator[Chart]:
    """Yield a free body's position and attitude, with these charts of its rates between them."""
    position, wanted = log.truth["position"], log.reference["position"]
    yield Chart("Position: truth − reference", "cm", 100 * (position - wanted), settles=True)
    yield Chart("Height", "m", position[:, 2:], UNNAMED, wanted[:, 2:])
    yield from rates
    yield Chart("Roll and pitch", "°", _angles(log.truth["orientation"])[:, :2], _ANGLES[:2])


def unsteered_body(log: LogData) -> Iterator[Chart]:
    """Yield the motion of a free body that follows no reference."""
    yield Chart("Position", "m", log.truth["position"])
    yield Chart("Velocity in the world frame", "m/s", log.truth["velocity"])
    tilt = np.degrees(tilts(log.truth["orientation"]))[:, None]
    yield Chart("Tilt from the vertical", "°", tilt, UNNAMED)


def team(log: LogData) -> Iterator[Chart]:
    """Yield how far each robot of a team is from its reference."""
    if log.robots and "position" in log.truth:
        gaps = np.linalg.norm(log.truth["position"] - log.reference["position"], axis=2)
        yield Chart("Each robot's distance from its place", "m", gaps, log.robots, logarithmic=True)


def estimated_states(log: LogData) -> Iterator[Chart]:
    """For a run without ground truth, yield each block of the estimate beside its reference."""
    names = "estimate", "reference"
    for name in [name for name in log.estimate if name in log.axes][:MAX_BLOCKS]:
        values, wanted = log.estimate[name], log.reference.get(name)
        if is_rotation(log, name):
            wanted = None if wanted is None else _angles(wanted)[:, 2:]
            yield Chart("Heading", "°", _angles(values)[:, 2:], UNNAMED, wanted, names)
        else:
            yield Chart(title_of(name), log.units[name], values, log.axes[name], wanted, names)


def _states(log: LogData) -> Iterator[Chart]:
    for i, (name, wanted) in enumerate(list(log.reference.items())[:MAX_BLOCKS]):
        truth, title = log.truth[name], title_of(name)
        if is_rotation(log, name):
            cosines = np.abs(np.sum(truth * wanted, axis=1, keepdims=True))
            angle = np.degrees(2 * np.arccos(np.minimum(cosines, 1.0)))
            yield Chart(f"{title}: angle from the reference", "°", angle, UNNAMED, logarithmic=True)
            yield Chart(title, "°", _angles(truth), _ANGLES, _angles(wanted))
            continue
        unit, labels = log.units[name], log.axes[name]
        # The other blocks are mostly rates, whose errors say little more.
        if i == 0 or name in ("position", "heading", "joint_position"):
            yield Chart(f"{title}: truth − reference", unit, truth - wanted, labels, settles=True)
        yield Chart(title, unit, truth, labels, wanted)


def _angles(quaternions: Array) -> Array:
    """Return roll, pitch and yaw [°], shape (n, 3)."""
    x, y, z, w = quaternions.T
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = np.arcsin(np.clip(2 * (w * y - z * x), -1.0, 1.0))
    return np.degrees(np.column_stack((roll, pitch, headings(quaternions))))
