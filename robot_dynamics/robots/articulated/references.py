"""References for a URDF robot's joints. A message on `joint_trajectory` takes over from any."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.settings import REQUIRED, Settings, setting
from robot_dynamics.core.signals import SECOND, JointTrajectory
from robot_dynamics.models.dynamics import require_within
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.state import sample_poses, split
from robot_dynamics.planning.joints.completion import Completion
from robot_dynamics.planning.joints.joint_motion import Spliced, Spline, Sweep
from robot_dynamics.planning.joints.joint_moves import (
    LIMIT_SHARE,
    counts_turns,
    joint_scales,
    travel_time,
    turns_between,
)
from robot_dynamics.references.live_inputs import start_time
from robot_dynamics.references.reference import MAX_VALUE, Reference

MAX_POINTS = 100_000
START_TOLERANCE = 1e-3  # [rad or m] from a first point, within which a joint counts as there
_SAMPLES = 400
_PERIOD, _MAX_LOAD = 5.0, 0.85  # of a sweep: [s], and the share of an effort limit for gravity


class Waypoint(Settings):
    """One entry of `reference.points`: the joint positions to reach at a given time."""

    at: float = setting(REQUIRED, "time at which the positions are reached", "s", gt=0, le=1e9)
    position: Any = setting(
        REQUIRED,
        "target positions, by joint; a joint that is left out keeps its previous position",
        "rad or m",
    )


class WaypointSettings(Settings):
    """Move the joints through waypoints, or hold the starting pose if there are none."""

    points: tuple[Waypoint, ...] = setting(
        (), "list of waypoints, in order of time", max_length=MAX_POINTS
    )


class SweepSettings(Settings):
    """Swing all joints at once within their limits, each at a different frequency."""

    amplitude: Any = setting(
        None,
        "amplitude of the swing, by joint; default: 0.6 rad, but at most 35% of the joint's range",
        "rad",
    )
    period: float | None = setting(
        None,
        "period of the slowest joint; default: 5 s, or longer if the motors' limits require it",
        "s",
        ge=0.01,
        le=1e6,
    )


class Waypoints(Reference):
    """A spline through the joints' positions."""

    Settings: ClassVar[Any] = WaypointSettings
    model: Multibody

    def begin(self, x0: Array, placed: bool) -> Array:
        n = len(self.model.joint_names)
        first = self.model.joints.positions.start or 0
        self._joints = slice(first, first + 2 * n)  # Their positions and velocities.
        self._x0, self._initial = x0, x0[self._joints][:n]
        self.inputs = (Channel("joint_trajectory", JointTrajectory),) * bool(n)
        self._first = self._plan(self._initial)
        self.end = self._first.end if 0 < self._first.end < np.inf else None
        return x0

    def take_over(self, x: Array) -> None:
        start = np.clip(x[self._joints][: len(self._initial)], *self.model.robot.position_limits)
        self._x0, self._first = x.copy(), self._plan(start)

    def reset(self) -> None:
        self._motion = Spliced(self._first)
        self._joint_motion = self._completion()
        self._turns = np.zeros(len(self.model.joint_names))  # [rad] added to the last message

    def joints(self, times: Array) -> Array:
        """Return the positions, velocities and accelerations, shape (3, len(times), joints)."""
        return self._joint_motion.complete(self._motion.sample(times))

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        """A floating base is to stay where it started, and what that takes is unknown."""
        model, (q, v, a) = self.model, self.joints(t + dt * np.arange(steps + 1))
        xs = np.tile(self._x0, (steps + 1, 1))
        xs[:, self._joints] = np.hstack((q, v))
        us = np.zeros((steps + 1, model.nu))
        if not model.free_body:
            us[:, : model.own_inputs] = model.efforts(q, v, a)[:, model.driven]
        return xs, us

    def foresee(self, t: float, x: Array, p: Array, dt: float, steps: int) -> dict[str, Array]:
        accelerations = self.joints(t + dt * np.arange(steps + 1))[2]
        return super().foresee(t, x, p, dt, steps) | {"joint_acceleration": accelerations}

    def target(self, t: float, x: Array, p: Array) -> Array:
        wanted = self._x0.copy()
        wanted[self._joints] = self.joints(np.array((t,)))[:2].ravel()
        return wanted

    def check(self, duration: float | None) -> None:
        end = self._first.period * 2 if isinstance(self._first, Sweep) else self._first.end
        if excess := self._broken_limit(self._first, 0.0, max(end, 0.0)):
            self.warnings.append(f"the reference {excess}")
        self.warn_if_cut_short("trajectory", self.end, duration)

    def receive(self, channel: str, signal: JointTrajectory, now: int, health: Health) -> None:
        """It takes over at its stamp. Joints that it leaves out, or all if it is empty, stop."""
        t, start = now / SECOND, start_time(signal.stamp, now, channel, health)
        try:
            motion = self._spline_through(signal, t, start)
        except InputError as error:
            health.count(f"dropped {channel}", now, f"dropped a {channel}: {error.problem}")
            return
        self._motion.splice(t, motion.times[0], motion)
        if beyond := self._beyond_limits(signal):
            health.count(f"clipped {channel}", now, f"clipped a {channel} that {beyond}")
        if excess := self._broken_limit(motion, motion.times[0], motion.end):
            health.count(f"hard {channel}", now, f"a {channel} {excess}")

    def _completion(self) -> Completion:
        """The motors that a waypoint names lead, if a loop has more motors than it needs."""
        tree, points = self.model.tree, getattr(self.settings, "points", ())
        given = [tree.by_joint(point.position, np.nan) for point in points[:1] if tree.closures]
        order = sorted(
            self.model.driven.tolist(), key=lambda i: np.isnan([g[i] for g in given]).all()
        )
        return Completion(tree, split(tree, self._x0)[0], order)

    def _plan(self, start: Array) -> Spline | Sweep:
        times, rows = [0.0], [start]
        for index, point in enumerate(self.settings.points):
            if point.at <= times[-1]:
                problem = f"{point.at:g} s is not after {times[-1]:g} s. Put the points in order."
                raise InputError(problem, "points", index, "at")
            with within("points", index, "position"):
                rows.append(self.model.tree.by_joint(point.position, rows[-1]))
                require_within(self.model.joint_names, rows[-1], self.model.robot.position_limits)
            times.append(point.at)
        if len(times) == 1:
            return Spline.resting(start)
        # A robot that is measured to be further away than `initial` gets the time that it needs.
        initial = self._initial
        planned = self.model.tree.by_joint(self.settings.points[0].position, initial) - initial
        allowed = max(times[1], travel_time(self.model, planned))
        delay = max(0.0, travel_time(self.model, rows[1] - start) - allowed)
        later = np.append(0.0, np.add(times[1:], delay))
        return Spline(later, np.array(rows), np.full(np.shape(rows), np.nan), None)

    def _spline_through(self, signal: JointTrajectory, now: float, start: float) -> Spline:
        """Return the motion from the reference through the points of a message with this start."""
        t = max(now, start) if signal.times else now
        q, v, a = self._motion.sample(np.array((t,)))[:, 0]
        times, rows = self._points(signal, q, v)
        if any(signal.times):  # An empty message, or one point without a time, is never late.
            times = times - (t - start)
            if times[-1] <= 0.0:
                raise InputError(f"by its stamp it ended {-times[-1]:.3g} s ago")

        # Points whose time has passed are left out, and so is a start that the joints are at.
        first = int(np.searchsorted(times, 0.0, side="right")) if start < now else 0
        first = min(first, len(times) - 1)
        due = np.array([np.interp(0.0, times, column) for column in rows[0].T])
        rows[0] += self._whole_turns(q, due, is_start=len(times) > 1 and times[0] <= 0.0)
        there = np.abs(rows[0, first] - q).max() < START_TOLERANCE
        if there and not times[first] and len(times) > 1:
            first += 1
        times, rows = times[first:], rows[:, first:]
        if not times[0]:  # It is to be there at once, so it gets the time that that takes.
            times = times + travel_time(self.model, rows[0, 0] - q)
        rows = np.concatenate((np.array((q, v, a))[:, None], rows), axis=1)
        quintic = signal.accelerations.shape == signal.positions.shape and signal.times
        return Spline(t + np.append(0.0, times), rows[0], rows[1], rows[2] if quintic else None)

    def _whole_turns(self, present: Array, first: Array, is_start: bool) -> Array:
        """Return the turns [rad] to add to all points of a message, given its first one.

        As in ros2_control, a continuous joint reaches that the short way. But a goal beyond ±π
        counts turns, either as the joint does or as the last message did.
        """
        as_before = np.abs(first + self._turns - present) < np.abs(first - present)
        counted = np.where(as_before, self._turns, 0.0)
        nearest = turns_between(self.model, present, first)
        self._turns = nearest if is_start else np.where(counts_turns(first), counted, nearest)
        return self._turns

    def _points(self, signal: JointTrajectory, q: Array, v: Array) -> tuple[Array, Array]:
        """Check a message. Return its times [s], and its points for all joints, shape (3, n, j)."""
        names, tree = self.model.joint_names, self.model.tree
        times = np.array(signal.times, dtype=np.float64) / SECOND
        given = [i for i, name in enumerate(signal.name) if name in names]
        for name in set(signal.name) - set(names) - set(tree.description.joints):
            raise InputError(f"there is no joint '{name}'")
        arrays = signal.positions, signal.velocities, signal.accelerations
        if len(times) and not (given and signal.positions.shape == (len(times), len(signal.name))):
            raise InputError("each point needs a position for each of joint_names")
        if len(times) > MAX_POINTS or not all((np.abs(x) <= MAX_VALUE).all() for x in arrays):
            raise InputError(f"it is not finite, or has over {MAX_POINTS:,} points")
        if (np.diff(times) <= 0).any() or (times < 0).any():
            raise InputError("time_from_start must rise from point to point")

        times = times if len(times) else np.array((0.5,))
        rows = np.zeros((3, len(times), len(names)))
        rows[0] = q + 0.25 * min(times[0], 0.5) * v  # Where each joint can come to rest.
        columns = [names.index(signal.name[i]) for i in given] if signal.times else []
        rows[1][:, columns] = np.nan
        for row, array in zip(rows, arrays, strict=True):
            if columns and array.shape == signal.positions.shape:
                row[:, columns] = array[:, given]
        rows[0] = np.clip(rows[0], *self.model.robot.position_limits)
        return times, rows

    def _beyond_limits(self, signal: JointTrajectory) -> str:
        """Say which joint a valid message takes out of its range, if it takes any."""
        names, limits = self.model.joint_names, self.model.robot.position_limits
        for name, asked in zip(signal.name, signal.positions.T, strict=False):
            if signal.times and name in names:
                low, high = (limit[names.index(name)] for limit in limits)
                for q in asked[np.abs(asked - np.clip(asked, low, high)) > START_TOLERANCE][:1]:
                    return f"takes {name} to {q:g}, beyond its limits [{low:g}, {high:g}]"
        return ""

    def _broken_limit(self, motion: Spline | Sweep, start: float, end: float) -> str:
        """Say which limit a motion breaks most, if it breaks any."""
        model, sampled = self.model, motion.sample(np.linspace(start, end, _SAMPLES))
        q, v, a = (completion := self._completion()).complete(sampled)
        if name := completion.out_of_reach(sampled[0], q):
            return f"takes {name} beyond the reach of its loop"
        needs = {"a speed": (v, at.SPEED)}
        if not model.free_body:
            needs["an effort"] = model.efforts(q, v, a), at.EFFORT
        for what, (values, column) in needs.items() if model.joint_names else ():
            peaks, limits = np.abs(values).max(axis=0), model.tree.of_joints[:, column]
            if (peaks / limits)[i := int(np.argmax(peaks / limits))] > 1.0:
                name = model.joint_names[i]
                return f"needs {what} of {peaks[i]:.3g} at {name}, above its limit of {limits[i]:g}"
        return ""


class Sweeping(Waypoints):
    """Sine waves on all joints."""

    Settings = SweepSettings

    def begin(self, x0: Array, placed: bool) -> Array:
        """An arm that cannot bear its weight around its neutral pose starts where it can."""
        model, n = self.model, len(self.model.joint_names)
        if (
            not (placed or model.free_body or model.tree.closures)
            and self._load(x0[:n]) >= _MAX_LOAD
        ):
            poses = sample_poses(model.tree) - x0[:n]
            starts = x0[:n] + np.concatenate([share * poses for share in (0.3, 0.6, 0.9)])
            start = min(starts, key=lambda start: max(self._load(start), _MAX_LOAD))
            x0 = np.concatenate((start, x0[n:]))
        return super().begin(x0, placed)

    def _load(self, start: Array) -> float:
        """Return the largest share of an effort limit that gravity takes in a sweep from here."""
        q = self._sweep(start, _PERIOD).sample(np.linspace(0.0, 4 * _PERIOD, _SAMPLES))[0]
        return float(
            (np.abs(self.model.robot.gravity_torque(q)) / self.model.robot.effort_limits).max()
        )

    def _sweep(self, start: Array, period: float) -> Sweep:
        model, settings = self.model, self.settings
        lower, upper = model.robot.position_limits
        with within("amplitude"):
            usual = np.minimum(0.6 * joint_scales(model), 0.35 * (upper - lower))
            amplitude = model.tree.sizes(settings.amplitude, usual)
            for i in np.flatnonzero(2 * amplitude > upper - lower)[:1]:
                room = f"{model.joint_names[i]} has room for {0.5 * (upper - lower)[i]:g}"
                raise InputError(f"{room}. Give no more than that.")
        room = np.minimum(1.15 * amplitude, 0.5 * (upper - lower))
        center = np.clip(start, lower + room, upper - room)
        # Paces in no simple ratio, so that the joints go through many combinations.
        frequencies = 2 * np.pi * (1.0 + 0.8 * (0.618 * np.arange(len(start)) % 1.0))
        return Sweep(start, center, amplitude, frequencies / period)

    def _plan(self, start: Array) -> Sweep:
        model, dofs = self.model, self.model.tree.of_joints
        if not len(start):
            raise InputError("this robot has no joints to sweep.", "type")
        sweep = self._sweep(start, self.settings.period or _PERIOD)
        if self.settings.period:
            return sweep
        q, v, a = self._completion().complete(sweep.sample(np.linspace(0.0, 4 * _PERIOD, _SAMPLES)))
        slower = (np.abs(v) / dofs[:, at.SPEED]).max() / LIMIT_SHARE
        if not model.free_body:
            weight = model.efforts(q, 0.0 * v, 0.0 * a)
            spare = np.maximum(dofs[:, at.EFFORT] - np.abs(weight), 0.1 * dofs[:, at.EFFORT])
            used = (np.abs(model.efforts(q, v, a) - weight) / spare).max()
            slower = max(slower, used / LIMIT_SHARE)
        return self._sweep(start, _PERIOD * max(slower, 1.0))
