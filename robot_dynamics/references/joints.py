"""References for a URDF robot's joints. A message on `joint_trajectory` takes over from any."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from robot_dynamics.errors import InputError, within
from robot_dynamics.jit import Array
from robot_dynamics.models.urdf import Urdf
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.world import sample_poses
from robot_dynamics.parts.part import Channel, Health
from robot_dynamics.references.joint_motion import Spline, Sweep
from robot_dynamics.references.reference import MAX_VALUE, Reference
from robot_dynamics.settings import REQUIRED, Settings, setting
from robot_dynamics.signals import SECOND, JointTrajectory

MAX_POINTS = 100_000
_SHARE = 0.5  # of the speed limits, and of the effort that gravity leaves, for motions that we time
_UNHURRIED = 1.0  # [rad/s] or [size/s] at which a joint goes to a point that has no time
_SAMPLES = 400
_PERIOD, _HEAVIEST = 5.0, 0.85  # of a sweep: [s], and the share of an effort limit for gravity


class Waypoint(Settings):
    """Where the joints are to be at a time."""

    at: float = setting(REQUIRED, "when", "s", gt=0, le=1e9)
    position: Any = setting(REQUIRED, "by joint; one that is left out stays", "rad or m")


class WaypointSettings(Settings):
    """The joints stay where they start, or pass through points."""

    points: tuple[Waypoint, ...] = setting((), "in order of time", max_length=MAX_POINTS)


class SweepSettings(Settings):
    """All joints swing at once, each at its own pace and within its limits."""

    amplitude: Any = setting(None, "by joint; default: 0.6 rad, or what there is room for", "rad")
    period: float | None = setting(
        None, "of the slowest joint; default: 5 s, or what the motors need", "s", ge=0.01, le=1e6
    )


class Waypoints(Reference):
    Settings: ClassVar[Any] = WaypointSettings
    model: Urdf
    _first: Spline | Sweep

    def __init__(self, settings: Any, model: Urdf, x0: Array, ground: float) -> None:
        super().__init__(settings, model, x0, ground)
        self._x0, joints = x0, len(model.joint_names)
        self._joints = slice(model.nx - 2 * joints, None)
        self.inputs = (Channel("joint_trajectory", JointTrajectory),) * bool(joints)
        self._first = self._plan(x0[self._joints][:joints])
        self.end = self._first.end if 0 < self._first.end < np.inf else None
        self.reset()

    def reset(self) -> None:
        self._motion = self._first

    def joints(self, times: Array) -> Array:
        """Return the positions, velocities and accelerations, shape (3, len(times), joints)."""
        return self._motion.sample(times)

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        """A floating base is to stay where it started, and what that takes is unknown."""
        model, (q, v, a) = self.model, self.joints(t + dt * np.arange(steps + 1))
        xs = np.tile(self._x0, (steps + 1, 1))
        xs[:, self._joints] = np.hstack((q, v))
        if model.free_body:
            return xs, np.zeros((steps + 1, model.nu))
        return xs, model.efforts(q, v, a)[:, model.driven]

    def target(self, t: float, x: Array, p: Array) -> Array:
        joints = self.joints(np.array((t,)))[:2]
        return np.concatenate((self._x0[: self._joints.start], joints), axis=None)

    def check(self, duration: float | None) -> None:
        end = self._first.period * 2 if isinstance(self._first, Sweep) else self._first.end
        if excess := self._excess(self._first, 0.0, max(end, 0.0)):
            self.warnings.append(f"the reference {excess}")

    def receive(self, channel: str, signal: JointTrajectory, now: int, health: Health) -> None:
        """Times count from its arrival. Joints that it leaves out, or all if it is empty, stop."""
        try:
            self._motion = self._joined(signal, now / SECOND)
        except InputError as error:
            health.count(f"dropped {channel}", now, f"dropped a {channel}: {error.problem}")
            return
        if excess := self._excess(self._motion, now / SECOND, self._motion.end):
            health.count(f"hard {channel}", now, f"a {channel} {excess}")

    def _plan(self, start: Array) -> Spline | Sweep:
        times, rows = [0.0], [start]
        for index, point in enumerate(self.settings.points):
            if point.at <= times[-1]:
                problem = f"{point.at:g} s is not after {times[-1]:g} s. Put the points in order."
                raise InputError(problem, "points", index, "at")
            with within("points", index, "position"):
                rows.append(self.model.tree.by_joint(point.position, rows[-1]))
                self.model.require_within_limits(rows[-1])
            times.append(point.at)
        if len(times) == 1:
            return Spline.resting(start)
        return Spline(np.array(times), np.array(rows), np.full(np.shape(rows), np.nan), None)

    def _joined(self, signal: JointTrajectory, t: float) -> Spline:
        """Return the motion from the present reference through the message's points."""
        names, tree = self.model.joint_names, self.model.tree
        q, v, a = self.joints(np.array((t,)))[:, 0]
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
        if not times[0]:  # It is to be there at once, so it gets the time that that takes.
            paces = np.minimum(_SHARE * tree.of_joints[:, at.SPEED], self._lengths() * _UNHURRIED)
            times = times + max(1.5 * (np.abs(rows[0, 0] - q) / paces).max(), 0.1)
        rows = np.concatenate((np.array((q, v, a))[:, None], rows), axis=1)
        quintic = signal.accelerations.shape == signal.positions.shape and signal.times
        return Spline(t + np.append(0.0, times), rows[0], rows[1], rows[2] if quintic else None)

    def _lengths(self) -> Array:
        return np.where(self.model.tree.slides, 0.5 * self.model.size, 1.0)

    def _excess(self, motion: Spline | Sweep, start: float, end: float) -> str:
        """Say which limit a motion breaks most, if it breaks any."""
        model, (q, v, a) = self.model, motion.sample(np.linspace(start, end, _SAMPLES))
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
    Settings = SweepSettings

    def begin(self, x0: Array, placed: bool) -> Array:
        """An arm that cannot bear its weight around its neutral pose starts where it can."""
        model, n = self.model, len(self.model.joint_names)
        if placed or model.free_body or self._load(x0[:n]) < _HEAVIEST:
            return x0
        poses = sample_poses(model.tree)
        starts = [x0[:n] + share * (pose - x0[:n]) for share in (0.3, 0.6, 0.9) for pose in poses]
        start = min(starts, key=lambda start: max(self._load(start), _HEAVIEST))
        self._x0, self._first = np.concatenate((start, x0[n:])), self._plan(start)
        self.reset()
        return self._x0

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
            usual = np.minimum(0.6 * self._lengths(), 0.35 * (upper - lower))
            amplitude = model.tree.sizes(settings.amplitude, usual)
            for i in np.flatnonzero(2 * amplitude > upper - lower)[:1]:
                room = f"{model.joint_names[i]} has room for {0.5 * (upper - lower)[i]:g}"
                raise InputError(f"{room}. Give no more than that.")
        room = np.minimum(1.15 * amplitude, 0.5 * (upper - lower))
        center = np.clip(start, lower + room, upper - room)
        # Paces in no simple ratio, so that the joints go through many combinations.
        paces = 2 * np.pi * (1.0 + 0.8 * (0.618 * np.arange(len(start)) % 1.0))
        return Sweep(start, center, amplitude, paces / period)

    def _plan(self, start: Array) -> Sweep:
        model, dofs = self.model, self.model.tree.of_joints
        if not len(start):
            raise InputError("this robot has no joints to sweep.", "type")
        sweep = self._sweep(start, self.settings.period or _PERIOD)
        if self.settings.period:
            return sweep
        q, v, a = sweep.sample(np.linspace(0.0, 4 * _PERIOD, _SAMPLES))
        slower = (np.abs(v) / dofs[:, at.SPEED]).max() / _SHARE
        if not model.free_body:
            weight = model.efforts(q, 0.0 * v, 0.0 * a)
            spare = np.maximum(dofs[:, at.EFFORT] - np.abs(weight), 0.1 * dofs[:, at.EFFORT])
            slower = max(slower, (np.abs(model.efforts(q, v, a) - weight) / spare).max() / _SHARE)
        return self._sweep(start, _PERIOD * max(slower, 1.0))
