"""References that are a path in time: the take-off onto it, live goals, and feasibility."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError
from robot_dynamics.geometry.rotations import about_z, heading, quat
from robot_dynamics.jit import Array
from robot_dynamics.models.free_body import ORIENTATION, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.models.quadrotor import AIRBORNE, Quadrotor
from robot_dynamics.parts.part import Channel, Health
from robot_dynamics.references import planning
from robot_dynamics.references.paths import ORDERS, YAW, Path, Polynomial, standing, value_of
from robot_dynamics.references.reference import FRAME, Reference
from robot_dynamics.settings import Settings, setting
from robot_dynamics.signals import SECOND, Pose, Trajectory

TAKE_OFF_HEIGHT = 1.0  # [m]
MAX_VALUE = 1e6  # No coordinate or derivative of a path may be larger.
_THERE = 0.01  # [m], [m/s] and [rad] within which a run starts on its path
_MAX_CHECKED_SAMPLES = 100_000


class FlightSettings(Settings):
    """Limits on the moves that are planned for you: take-off, goals and untimed waypoints."""

    max_speed: float = setting(2.0, "top speed of planned moves", "m/s", ge=0.01, le=100)
    max_acceleration: float = setting(
        2.5, "their top acceleration, lowered for a weak vehicle", "m/s²", ge=0.01, le=100
    )


@dataclass(frozen=True)
class Course:
    """A path whose own time starts at `start` [s], plus a gap that fades to nothing."""

    path: Path
    start: float
    gap: Polynomial

    def at(self, t: float) -> Array:
        """Return the value at time t [s], shape (5, 4)."""
        value = value_of(self.path, t - self.start)
        if t < self.gap.breaks[-1]:
            self.gap.add_to(value, t)
        return value


class Flight(Reference):
    """Leads from the start onto the subclass's path, until a goal or a trajectory comes."""

    Settings = FlightSettings
    inputs = (Channel("goal_pose", Pose), Channel("trajectory", Trajectory))
    model: Quadrotor

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        super().__init__(settings, model, x0, ground)
        if not isinstance(model, Quadrotor):
            raise InputError(
                "this reference is a flight path; only a quadrotor can follow it.", "type"
            )
        spare = max(model.max_thrust / model.weight - 1.0, 0.05) * model.parameters.gravity
        acceleration = min(settings.max_acceleration, 0.4 * spare)
        self.limits = planning.Limits(settings.max_speed, acceleration)

        here = np.zeros((ORDERS, 4))
        here[0] = (*x0[:3], heading(quat(x0, ORIENTATION)))
        here[1, :3] = x0[VELOCITY : VELOCITY + 3]
        hover = here[0].copy()
        if hover[2] <= ground + AIRBORNE:
            hover[2] = ground + TAKE_OFF_HEIGHT

        path = self.path(hover)
        if (
            not isinstance(path, Polynomial)
            and np.abs(here - value_of(path, 0.0))[:2].max() > _THERE
        ):
            path = planning.RunUp.onto(path, self.limits)
        gap = here - value_of(path, 0.0)
        fading = planning.fade(gap, 0.0, self.limits)
        waits = np.abs(gap[0]).max() > _THERE  # The path's clock starts once the vehicle is there.
        self._planned = Course(path, fading.duration if waits else 0.0, fading)
        if isinstance(path, Polynomial) and path.duration > 0.0:
            self.end = self._planned.start + path.duration
        self.reset()

    @abstractmethod
    def path(self, hover: Array) -> Path:
        """Return the path. `hover` is (x, y, z, yaw) at the start, or above it if on the ground."""

    def reset(self) -> None:
        self.course = self._planned

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        t = now / SECOND
        here = self.course.at(t)
        path = self._goal(signal, t) if channel == "goal_pose" else self._trajectory(signal)
        if isinstance(path, str):
            health.count(f"dropped {channel}", now, f"dropped a {channel} {path}")
            return
        self.course = Course(path, t, planning.fade(here - value_of(path, 0.0), t, self.limits))
        if channel == "trajectory":
            for warning in self._problems(self.course, t, t + path.duration):
                health.count("infeasible trajectory", now, f"{warning}; it arrived")

    def report(self, now: int, x: Array) -> Trajectory:
        (px, py, pz, yaw), v, a = self.course.at(now / SECOND)[:3].tolist()
        row = (px, py, pz, *about_z(yaw), *v[:3], 0.0, 0.0, v[YAW], *a[:3], 0.0, 0.0, a[YAW])
        point = np.array(((row,),))
        return Trajectory(now, FRAME, (0,), point[..., :7], point[..., 7:13], point[..., 13:])

    def check(self, duration: float | None) -> None:
        course = self._planned
        last = max(course.start, course.gap.duration) + course.path.duration
        self.warnings += self._problems(course, 0.0, min(last, duration or last))
        if duration and self.end and self.end > duration + 1e-3:
            self.warnings.append(
                f"the run ends at {duration:g} s but the path at {self.end:.1f} s; raise duration"
                " to fly all of it"
            )

    def preview(self, now: float) -> Array:
        course = self.course
        first = min(now, course.start)
        last = max(course.start + course.path.duration, course.gap.duration)
        return np.array([course.at(t)[0, :3] for t in np.linspace(first, last, 300).tolist()])

    def _goal(self, goal: Pose, t: float) -> Path | str:
        if not (np.abs(goal.pose) <= MAX_VALUE).all():
            return "that is not finite, or absurdly far"
        point = np.array((*goal.pose[:3], _yaws(goal.pose[None])[0]))
        if point[2] == 0.0:  # rviz's 2D goal
            point[2] = self.course.at(max(t, self.course.gap.duration))[0, 2]
        return standing(point)

    def _trajectory(self, given: Trajectory) -> Path | str:
        if given.poses.size == 0:
            return "without a transform in every point"
        arrays = [a[:, 0] for a in (given.poses, given.velocities, given.accelerations) if a.size]
        if not all((np.abs(array) <= MAX_VALUE).all() for array in arrays):
            return "that is not finite, or absurdly far"
        points = np.column_stack((arrays[0][:, :3], np.unwrap(_yaws(arrays[0]))))
        times = np.array(given.times) / SECOND
        if len(points) == 1:
            return standing(points[0])
        if not times.any():
            return planning.untimed_path(points, self.limits)
        if times[0] < 0 or not (np.diff(times) > 0).all():
            return "whose time_from_start does not rise"
        derivatives = [a[:, [0, 1, 2, 5]] for a in arrays[1:]] if given.velocities.size else []
        return planning.timed_path(times, points, self.limits, *derivatives)

    def _problems(self, course: Course, first: float, last: float) -> list[str]:
        times = np.linspace(first, last, min(_MAX_CHECKED_SAMPLES, 2 + int(100 * (last - first))))
        values = np.array([course.at(t)[:3, :3] for t in times.tolist()])
        vehicle = self.model.parameters
        force = vehicle.mass * (values[:, 2] + (0.0, 0.0, vehicle.gravity))
        thrust = np.linalg.norm(force, axis=1)
        most = self.model.max_thrust if vehicle.rotors else math.inf
        tests = {
            f"needs more thrust than the vehicle's {most:.3g} N (up to {thrust.max():.3g} N)": (
                thrust > most
            ),
            "needs thrust downwards, which rotors cannot give,": force[:, 2] < 0.0,
            "goes below the ground": values[:, 0, 2] < self.ground - 0.01,
        }
        return [
            f"the reference {what} from t = {times[found.argmax()]:.2f} s"
            for what, found in tests.items()
            if found.any()
        ]


def _yaws(poses: Array) -> Array:
    """Return the heading of each pose; that of an unset, all-zero quaternion is zero."""
    x, y, z, w = poses[:, 3:].T
    yaws: Array = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return yaws
