"""References that are a path in time: the take-off onto it, live goals, and feasibility."""

from __future__ import annotations

import functools
import math
from abc import abstractmethod
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import heading, headings, quat
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND, Trajectory
from robot_dynamics.models.actuated.model import ActuatedModel
from robot_dynamics.models.free_body import AIRBORNE, ORIENTATION, VELOCITY
from robot_dynamics.planning.spatial import transitions, waypoints
from robot_dynamics.planning.spatial.paths import (
    ORDERS,
    YAW,
    Path,
    Polynomial,
    hermite,
    sample,
    standing,
    value_of,
    values_of,
)
from robot_dynamics.references.live_inputs import GOAL_POSE, drop, read_goal, read_twist, start_time
from robot_dynamics.references.reference import MAX_VALUE, Reference
from robot_dynamics.references.twist import CmdVelSettings, cmd_vel
from robot_dynamics.robots.multirotor.airframe import Airframe
from robot_dynamics.robots.multirotor.references import feasibility
from robot_dynamics.robots.multirotor.references.course import Course, CurrentCourse, FlightSetpoint
from robot_dynamics.robots.multirotor.references.piloting import Piloted
from robot_dynamics.robots.multirotor.references.trim import FlightTrim

TAKE_OFF_HEIGHT = 1.0  # [m]
START_TOLERANCE = 0.01  # [m], [m/s] and [rad] within which a run starts on its path
_COASTING_TIME = 0.25  # [s] for which a single moving setpoint is carried on, before it brakes
_MAX_CHECKED_SAMPLES = 100_000


class FlightSettings(CmdVelSettings):
    """Limits on the moves that are planned for you: take-off, goals, waypoints and `cmd_vel`."""

    max_speed: float = setting(
        2.0,
        "speed limit of the motions that are planned for take-off, goals, waypoints and cmd_vel",
        "m/s",
        ge=0.01,
        le=100,
    )
    max_acceleration: float = setting(
        2.5,
        "acceleration limit of the motions that are planned for take-off, goals, waypoints and"
        " cmd_vel; it is lowered for a vehicle with little thrust",
        "m/s²",
        ge=0.01,
        le=100,
    )


class Flight(Reference):
    """Leads from the start onto the subclass's path, until a live input takes over."""

    Settings = FlightSettings
    pose_only = accelerates = True
    max_tilt = math.pi  # [rad] that its controller asks for at most

    def begin(self, x0: Array, placed: bool) -> Array:
        settings, model, ground = self.settings, self.model, self.ground
        if not (isinstance(model, ActuatedModel) and model.free_body):
            raise InputError("this reference is a flight path, for a robot that flies.", "type")
        self.airframe = airframe = Airframe(model, x0)
        self.floor = floor = ground + airframe.resting_height  # [m] of the base, once it has landed
        self.inputs = (GOAL_POSE, Channel("trajectory", Trajectory), cmd_vel(settings))
        acceleration = settings.max_acceleration
        if airframe.weight:
            spare = clamp(airframe.max_thrust / airframe.weight - 1.0, 0.05, 1.0) * airframe.gravity
            acceleration = min(acceleration, 0.4 * spare)
        self.limits = transitions.Limits(settings.max_speed, acceleration)

        here = np.zeros((ORDERS, 4))
        here[0] = (*x0[:3], heading(quat(x0, ORIENTATION)))
        here[1, :3] = x0[VELOCITY : VELOCITY + 3]
        hover = here[0].copy()
        if hover[2] <= floor + AIRBORNE:
            hover[2] = floor + TAKE_OFF_HEIGHT

        self._planned = self.join_path(here, self.path(hover))
        return x0

    def join_path(self, here: Array, path: Path) -> Course:
        """Return the course from the value `here` onto a path, and set `end` if that has one."""
        there = value_of(path, 0.0)
        if not isinstance(path, Polynomial) and np.abs(here - there)[:2].max() > START_TOLERANCE:
            path = transitions.RunUp.onto(path, self.limits)
            there = value_of(path, 0.0)
        fading = self.fade(here, there, 0.0)
        waits = np.abs(here - there)[0].max() > START_TOLERANCE  # The path waits for the vehicle.
        course = Course(path, fading.duration if waits else 0.0, fading)
        if isinstance(path, Polynomial) and path.duration > 0.0:
            self.end = course.start + path.duration
        return course

    @abstractmethod
    def path(self, hover: Array) -> Path:
        """Return the path. `hover` is (x, y, z, yaw) at the start, or above it if on the ground."""

    def prepare(self) -> None:
        path = waypoints.untimed_path(np.eye(2, 4), self.limits)
        here = values_of(path, np.zeros(1))[0]
        value_of(Piloted(here, None, np.ones(4), 1.0, self.limits, self.floor), 0.05)
        self.make_setpoint().update(0)

    def reset(self) -> None:
        self.current = CurrentCourse(self._planned)
        self._setpoint = self.make_setpoint()

    @property
    def course(self) -> Course:
        return self.current.course

    @course.setter
    def course(self, course: Course) -> None:
        self.current.course = course

    def fade(self, here: Array, there: Array, t: float) -> Polynomial:
        """Return the gap between two values of a path at time t [s], fading to nothing."""
        return transitions.fade(here - there, t, self.limits, there[0, 2] - self.floor)

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        t = now / SECOND
        if channel == "cmd_vel":
            if (twist := read_twist(signal, now, health)) is not None:
                self._pilot(twist, t)
        elif channel == "trajectory":
            self._receive_trajectory(signal, now, health)
        elif (goal := read_goal(signal, now, health)) is not None:
            path = standing(self._with_height(goal, t))
            self.course = Course(path, t, self.fade(self.course.at(t), value_of(path, 0.0), t))

    def _receive_trajectory(self, signal: Trajectory, now: int, health: Health) -> None:
        t, start = now / SECOND, start_time(signal.stamp, now, "trajectory", health)
        if start < t and not (len(signal.times) > 1 and any(signal.times)):
            start = t  # A setpoint, or points that we time, cannot be late.
        joining = max(t, start)
        here = self.course.at(joining)
        path = self._trajectory(signal, here)
        if start < t and not isinstance(path, str) and start + path.duration <= t:
            path = f"that by its stamp ended {t - start - path.duration:.3g} s ago"
        if isinstance(path, str):
            drop("trajectory", path, now, health)
            return
        gap = self.fade(here, value_of(path, joining - start), joining)
        before = self.course.between(t, start) if start > t else None
        self.course = Course(path, start, gap, before=before)
        times = np.linspace(path.breaks[:-1], path.breaks[1:], 8).T.ravel()
        values = np.stack([sample(path, order, 8)[:, :3] for order in range(ORDERS)], axis=1)
        for warning in feasibility.problems(self.airframe, self.floor, start + times, values)[:1]:
            health.count("infeasible trajectory", now, f"{warning}; it arrived")

    def follow(self, reported: Trajectory) -> bool:
        """Take the course from a report of the plant's copy. Return False if that is absurd."""
        if (knot := _knots(reported)) is None:
            return False
        t = reported.stamp / SECOND
        path = hermite(np.array((0.0, _COASTING_TIME)), _coasting(knot[0]))
        self.course = Course(path, t, standing(np.zeros(4)), from_plant=True)
        return True

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        values = values_of(self.course, t + dt * np.arange(steps + 1))
        return self._trim.along(values, x, p)

    def foresee(self, t: float, x: Array, p: Array, dt: float, steps: int) -> dict[str, Array]:
        values = values_of(self.course, t + dt * np.arange(steps + 1))
        xs, us = self._trim.along(values, x, p)
        return {"x": xs, "u": us, "acceleration": values[:, 2, :YAW], "heading": values[:, 0, YAW:]}

    @functools.cached_property
    def _trim(self) -> FlightTrim:
        return FlightTrim(self.model)

    def report(self, now: int, x: Array, p: Array) -> Trajectory:
        self._setpoint.update(now)
        return self._setpoint.report(now)

    def make_setpoint(self) -> FlightSetpoint:
        return FlightSetpoint(self.model, self.current)

    def check(self, duration: float | None) -> None:
        course = self._planned
        last = max(course.start, course.gap.duration) + course.path.duration
        last = min(last, duration or last)
        times = np.linspace(0.0, last, min(_MAX_CHECKED_SAMPLES, 2 + int(100 * last)))
        values = values_of(course, times)[:, :, :3]
        self.warnings += feasibility.problems(
            self.airframe, self.floor, times, values, self.max_tilt
        )
        self.warn_if_cut_short("path", self.end, duration)

    def preview(self, now: float) -> Array:
        if isinstance(self.course.path, Piloted):
            return np.empty((0, 3))
        course = self.course
        times = np.linspace(min(now, course.start), course.duration, 300)
        return values_of(course, times)[:, 0, :3]

    def _pilot(self, twist: Array, t: float) -> None:
        course, timeout = self.course.between(t, t), self.settings.timeout
        ramped = course.path.ramped(t - course.start) if isinstance(course.path, Piloted) else None
        path = Piloted(course.at(t), ramped, twist, timeout, self.limits, self.floor)
        self.course = Course(path, t, standing(np.zeros(4)))

    def _with_height(self, point: Array, t: float) -> Array:
        if point[2] == 0.0:  # rviz's 2D goal
            point[2] = self.course.at(max(t, self.course.gap.duration))[0, 2]
            if point[2] <= self.floor + AIRBORNE:
                point[2] = self.floor + TAKE_OFF_HEIGHT
        return point

    def _trajectory(self, given: Trajectory, here: Array) -> Polynomial | str:
        knots, times = _knots(given), np.array(given.times) / SECOND
        if knots is None:
            return "without a finite transform in every point"
        if len(times) > 1 and not times.any():
            return waypoints.untimed_path(knots[:, 0], self.limits)
        if times[0] < 0 or not (np.diff(times) > 1e-6).all():
            return "whose time_from_start does not rise"
        if times[0] >= waypoints.MIN_SPACING:  # It leaves the way to its first point to us.
            times, knots = np.append(0.0, times), np.concatenate(([here[:4]], knots))
            knots[:, 0, YAW] = np.unwrap(knots[:, 0, YAW])
        if len(times) == 1:
            times, knots = times + np.array((0.0, _COASTING_TIME)), _coasting(knots[0])
        return waypoints.timed_path(times, knots, self.limits)


def _knots(given: Trajectory) -> Array | None:
    """Return the open knots of a message's first frame, or None if they are missing or absurd."""
    arrays = [a[:, 0] for a in (given.poses, given.velocities, given.accelerations) if a.size]
    if not given.poses.size or not all((np.abs(array) <= MAX_VALUE).all() for array in arrays):
        return None
    yaws = headings(arrays[0][:, 3:])
    points = np.column_stack((arrays[0][:, :3], np.unwrap(yaws) if len(yaws) > 1 else yaws))
    derivatives = [a[:, [0, 1, 2, 5]] for a in arrays[1:]] if given.velocities.size else []
    return waypoints.open_knots(points, *derivatives)


def _coasting(knot: Array) -> Array:
    """Return an open knot, and the one that its velocity and acceleration lead to."""
    p, v, a, _ = np.nan_to_num(knot)
    s = _COASTING_TIME
    return np.array(((p, v, a, 0 * a), (p + s * v + 0.5 * s * s * a, v + s * a, a, 0 * a)))
