"""What a legged robot adds to its log and its report: feet, walking speeds, and drift."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import headings, quat, rotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.results.charts import mechanics, motion
from robot_dynamics.results.charts.chart import INPUTS, MECHANICS, MOTION, UNNAMED, Chart, Sections
from robot_dynamics.results.data import LogData
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import rms
from robot_dynamics.results.term import LogTerm
from robot_dynamics.robots.legged.models.feet import AXES, FEET
from robot_dynamics.robots.legged.models.quadruped import Quadruped

_STRIDE_TIME = 0.6  # [s] over which the speed is averaged
_MIN_DRIFT_DISTANCE = 0.5  # [m] over which a drift means anything
_PATH_STEP = 0.3  # [s] between the points of that path, so that the gait's sway does not add to it
_CLOSE_UP = 2.0  # [s]
_MIN_LOAD = 0.02  # of the largest force. Under that, a foot's friction says nothing.
_NAMES = tuple(foot.replace("_", " ") for foot in FEET)


class WalkingTerm(LogTerm):
    """The bounds of a URDF's feet are those that the MPC plans with. An impact can exceed them."""

    def fill(self, log: Log) -> None:
        model, truth = self.model, log.truth
        true: Any = self.physics.models[0]
        planned = true
        if isinstance(model, Quadruped):
            true, planned = true.lumped, model.lumped
            q = np.hstack([truth[name] for name in ("position", "orientation", "joint_position")])
            soles = model.feet(q) - np.outer([leg.radius for leg in model.legs], (0, 0, 1))
            feet = [log.axes["contact_force"].index(leg.foot) for leg in model.legs]
            truth["foot_position"] = soles.reshape(-1, 12)
            truth["foot_force"] = truth["contact_force"][:, feet].reshape(-1, 12)
            log.units |= {"foot_position": "m", "foot_force": "N"}
            log.axes |= {"foot_position": list(AXES), "foot_force": list(AXES)}
        log.bounds["foot_load"] = np.outer((0, planned.parameters.max_foot_force), np.ones(4))
        log.bounds["foot_grip"] = np.outer((0, true.parameters.friction), np.ones(4))

    def metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        found = {}
        if scored.any():
            speeds = ground_speeds(log.truth)[scored]
            names = "forward_velocity", "sideways_velocity", "yaw_rate"
            found = dict(zip(names, speeds.mean(axis=0), strict=True))
            miss = speeds - ground_speeds(log.reference, spin_in_world=True)[scored]
            found["speed_error"] = _stride_error(log.time[scored], miss[:, :2])
            offset = log.truth["position"] - log.reference["position"]
            found["height_error"] = offset[scored, 2].mean()
        if self.model.multibody and log.estimate["known"].any():
            found |= self._odometry_errors(log)
        return found

    def _odometry_errors(self, log: Log) -> dict[str, float]:
        """The estimate may count from where it starts, so it is scored from there."""
        known = log.select(log.estimate["known"])
        true, estimate, turn = known.truth, known.estimate, 0.0
        if "odom" not in self.channels:  # Then nothing tells it its heading.
            turn = (headings(true["orientation"][:1]) - headings(estimate["orientation"][:1]))[0]
        c, s = np.cos(turn), np.sin(turn)
        R_WE = np.array(((c, -s, 0), (s, c, 0), (0, 0, 1)))
        found = {"estimate_velocity_rmse": rms(estimate["velocity"] @ R_WE.T - true["velocity"])}

        every = max(1, round(_PATH_STEP / np.ptp(log.time[:2]))) if len(log.time) > 1 else 1
        distance = np.linalg.norm(np.diff(true["position"][::every], axis=0), axis=1).sum()
        if distance > _MIN_DRIFT_DISTANCE:
            moved = R_WE @ (estimate["position"][-1] - estimate["position"][0])
            miss = moved - (true["position"][-1] - true["position"][0])
            found["estimate_drift"] = np.linalg.norm(miss) / distance
        return found


def ground_speeds(body: dict[str, Array], spin_in_world: bool = False) -> Array:
    """Return the forward and sideways velocity [m/s] and the yaw rate [rad/s], shape (n, 3)."""
    yaw, (vx, vy, _) = headings(body["orientation"]), body["velocity"].T
    spin = vec(body["angular_velocity"].T, 0)
    yaw_rate = (spin if spin_in_world else rotate(quat(body["orientation"].T, 0), spin))[2]
    c, s = np.cos(yaw), np.sin(yaw)
    return np.column_stack((c * vx + s * vy, c * vy - s * vx, yaw_rate))


def walking_charts(log: LogData) -> Sections:
    """Return its speeds along and across its heading, and its feet in place of its commands."""
    speeds, wanted = ground_speeds(log.truth), ground_speeds(log.reference, spin_in_world=True)
    velocity = Chart("Velocity", "m/s", speeds[:, :2], ("forward", "left"), wanted[:, :2])
    yaw_rate = Chart("Yaw rate", "rad/s", speeds[:, 2:], UNNAMED, wanted[:, 2:])
    return {
        MOTION: motion.free_body(log, (velocity, yaw_rate)),
        INPUTS: mechanics.efforts(log),
        "Gait and forces": _foot_charts(log),
        MECHANICS: mechanics.joints(log),
    }


def _foot_charts(log: LogData) -> Iterator[Chart]:
    """Yield the gait and the forces on the feet, whole and close up."""
    time, forces = log.time, log.truth["foot_force"].reshape(-1, len(FEET), 3)
    loads, heights = forces[:, :, 2], log.truth["foot_position"][:, 2::3]
    down = loads > 0 if "contact_force" in log.truth else heights <= np.fmin.reduce(heights, None)
    landings = time[1:][(down[1:] & ~down[:-1]).any(axis=1)]
    gait = Chart("Gait: feet on the ground", "", down.astype(np.float64), _NAMES, bars=True)
    vertical = Chart("Vertical force", "N", loads, _NAMES, bounds=log.bounds.get("foot_load"))
    for chart, name in ((gait, "Gait"), (vertical, "Vertical force")):
        yield chart
        if len(landings) and np.ptp(time) > 2 * _CLOSE_UP > 4 * (time[1] - time[0]):
            middle = landings[len(landings) // 2]  # The robot is likely to be walking then.
            span = middle - _CLOSE_UP / 2, middle + _CLOSE_UP / 2
            yield replace(chart, title=f"{name}, close up", span=span)
    sideways = np.hypot(forces[..., 0], forces[..., 1])
    yield Chart("Sideways force", "N", sideways, _NAMES)
    loaded = loads > _MIN_LOAD * np.fmax.reduce(loads, axis=None)
    used, grip = np.where(loaded, sideways / loads, 0.0), log.bounds.get("foot_grip")
    yield Chart("Friction in use: sideways over vertical force", "N/N", used, _NAMES, bounds=grip)


def _stride_error(time: Array, error: Array) -> float:
    """The mean over a stride leaves out a gait's own sway, and the median a passing push."""
    count = max(1, int(np.searchsorted(time, time[0] + _STRIDE_TIME - 1e-9)))
    totals = np.cumsum(np.vstack((np.zeros(2), error)), axis=0)
    return float(np.median(np.linalg.norm(totals[count:] - totals[:-count], axis=1)) / count)
