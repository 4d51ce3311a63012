"""References for anything that moves in the plane: a planned motion, a goal, or `cmd_vel`."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.settings import Coordinate, setting
from robot_dynamics.core.signals import SECOND, Mask, Trajectory
from robot_dynamics.models.model import Model
from robot_dynamics.models.planar import HEADING, MOTION_SIZE, SPEED
from robot_dynamics.planning.planar.motion import Motion, Planner, concatenate, standing
from robot_dynamics.planning.planar.progress import driven_share
from robot_dynamics.references.live_inputs import GOAL_POSE, read_goal, read_twist
from robot_dynamics.references.reference import Reference
from robot_dynamics.references.twist import cmd_vel
from robot_dynamics.robots.wheeled.references.teleop import (
    MAX_OFFSET,
    Teleop,
    TwistSettings,
    lacks_velocities,
    planar_pose,
    put_twist,
)

_LIMIT_SHARE = 0.7  # The share of a limit that is planned with; the rest is for feedback.
_RADIUS_MARGIN = 1.2
_PREVIEW_POINTS = 600


class VelocitySettings(TwistSettings):
    """Drive at a constant velocity, until a message on `cmd_vel` takes over."""

    linear: Coordinate | tuple[Coordinate, Coordinate] = setting(
        0.0, "forward speed, or [forward, left] for a robot that can move sideways", "m/s"
    )
    angular: Coordinate = setting(0.0, "yaw rate", "rad/s")


class DrivingSettings(TwistSettings):
    """The settings of every planned motion. `goal_pose` and `cmd_vel` can take over at any time."""

    speed: float | None = setting(
        None,
        "maximum speed; default: the speeds in the path file, or else chosen from the vehicle's"
        " size and speed limit",
        "m/s",
        ge=0.01,
        le=1e3,
    )
    max_lateral_acceleration: float | None = setting(
        None,
        "limit of the lateral acceleration in turns; default: 3 m/s², or no limit for a path file"
        " with speeds",
        "m/s²",
        ge=0.01,
    )
    turning_radius: float | None = setting(
        None,
        "turning radius of Dubins paths; default: 1.2 times the vehicle's minimum, which leaves"
        " some steering for feedback",
        "m",
        gt=0,
        le=1e5,
    )


class GoalSettings(DrivingSettings):
    """Drive to `pose` if it is set, and then to each goal that arrives on `goal_pose`."""

    pose: tuple[Coordinate, Coordinate, Coordinate] | None = setting(
        None, "first goal, as [x, y, heading]; default: wait for a goal", "m, rad"
    )


class Driving(Reference):
    """A motion with a clock of its own, which waits for a vehicle that falls behind."""

    Settings: ClassVar[type[TwistSettings]]
    METRICS: ClassVar[tuple[str, ...]] = ("progress",)

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        super().__init__(settings, model, ground)
        self.inputs = (cmd_vel(settings), GOAL_POSE)
        self._turns = "heading" in model.space.blocks
        self.planner = self.plan_within()
        self._max_offset = 0.0 if model.envelope.fixed_speed else MAX_OFFSET * model.size

    def plan_within(self, has_speeds: bool = False) -> Planner:
        """Return the planner for these settings and this vehicle."""
        limits, size = self.model.envelope, self.model.size
        given = {key: value for key, value in self.settings if value is not None}
        radius = given.get("turning_radius", _RADIUS_MARGIN * limits.min_radius)
        self.require_turnable(radius, "turning_radius")
        usual = min(
            _LIMIT_SHARE * limits.max_speed, 4.0 * math.sqrt(size) if limits.min_radius else 1.0
        )
        speed = min(given.get("speed", math.inf if has_speeds else usual), limits.max_speed, 1e3)
        gentle = 10.0 if has_speeds else 2.0 if limits.min_radius else 1.0
        acceleration = given.get(
            "max_acceleration", min(gentle, _LIMIT_SHARE * limits.max_acceleration)
        )
        # A point mass spends the same input on turning as on speeding up.
        sideways = 3.0 if self._turns else min(3.0, _LIMIT_SHARE * limits.max_acceleration)
        return Planner(
            limits.max_speed if limits.fixed_speed else speed,
            min(acceleration, limits.max_acceleration),
            given.get("max_lateral_acceleration", math.inf if has_speeds else sideways),
            min(_LIMIT_SHARE * limits.max_yaw_rate, math.inf if limits.min_radius else 2.0),
            radius,
            size / 20,
            limits.fixed_speed,
            self._turns,
        )

    def require_turnable(self, radius: float, key: str) -> None:
        """Refuse a setting that asks for a radius [m] below the vehicle's least."""
        if radius < (least := self.model.envelope.min_radius):
            problem = f"{radius:g} m is tighter than the vehicle's R_min of {least:.3g} m."
            raise InputError(f"{problem} Raise it.", key)

    def tables(self, start: Array) -> tuple[list[Array], float]:
        """Return the scenario's motion for a vehicle at a pose, and its lap's time [s] if any."""
        return [standing(start.tolist())], 0.0

    def begin(self, x0: Array, placed: bool) -> Array:
        here, planner = planar_pose(self.model, x0), self.planner
        tables, lap = self.tables(here)
        there = tables[0][0, :SPEED]
        if not placed:
            x0, slices = x0.copy(), self.model.space.slices
            x0[slices["position"]], x0[slices.get("heading", slice(0))] = there[:2], there[HEADING]
        elif math.dist(here[:2], there[:2]) > 0.5 * self.model.size or (
            self._turns and abs(wrap(here[HEADING] - there[HEADING])) > 0.5
        ):
            tables = planner.connect(here.tolist(), there.tolist()) + tables
        self._planned = planner.finish(tables, lap)
        # It has been round once when the flying lap that ends a run-up begins.
        laps = self._planned.duration - (0.0 if planner.fixed_speed and lap else self._planned.lap)
        self.end = laps or None
        self._x0 = x0
        return x0

    def take_over(self, x: Array) -> None:
        """A vehicle that is moving first comes to rest, straight ahead."""
        model, row = self.model, np.zeros(MOTION_SIZE)
        assert model.body
        forward, left = model.body.odometries(x[None], model.safe_input(), model.p)[0, 7:9]
        row[:SPEED], row[SPEED] = planar_pose(model, x), forward
        if not self._turns:
            row[HEADING], row[SPEED] = math.atan2(left, forward), math.hypot(forward, left)
        stopping, at_rest = self.planner.brake(row), x.copy()
        at_rest[model.space.slices["position"]] = stopping[-1, :HEADING]
        self.begin(at_rest, placed=True)
        self._planned = concatenate([stopping, self._planned.table], self._planned.lap)

    def prepare(self) -> None:
        self.planner.finish(self.planner.connect((0, 0, 0), (1, 1, 1))).sample(0.0, 0.0, 0)

    def reset(self) -> None:
        self._motion: Motion = self._planned
        self._teleop: Teleop | None = None
        self._x, self._t, self._clock = self._x0, 0.0, 0.0

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        t = now / SECOND
        if channel == "cmd_vel":
            if (twist := read_twist(signal, now, health)) is not None:
                self._start_teleop(t).receive(twist, t)
        elif (goal := read_goal(signal, now, health)) is not None:
            stopping = self.planner.brake(self._sample(t, 0.0, 0)[0])
            onward = self.planner.connect(stopping[-1, :SPEED].tolist(), goal[[0, 1, 3]].tolist())
            self._motion = self.planner.finish([stopping, *onward])
            self._teleop, self._t, self._clock = None, t, 0.0

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        self._x = x
        if self._teleop:
            return self._teleop.horizon(t, x, p, dt, steps)
        return self.model.along(self._sample(t, dt, steps), p)

    def report(self, now: int, x: Array, p: Array) -> Trajectory:
        point = super().report(now, x, p)
        if lacks_velocities(self.model):
            put_twist(point, self._sample(now / SECOND, 0.0, 0)[0], self.model)
        return point

    def check(self, duration: float | None) -> None:
        speed, top = getattr(self.settings, "speed", None), self.model.envelope.max_speed
        if speed and speed > top:
            self.warnings.append(
                f"reference.speed is {speed:g} m/s, but the vehicle's top speed is {top:g} m/s"
            )

    def preview(self, now: float) -> Array:
        if self._teleop:
            return np.empty((0, 3))
        table = self._motion.table
        points = table[np.linspace(0, len(table) - 1, _PREVIEW_POINTS).astype(int), :HEADING]
        return np.pad(points, ((0, 0), (0, 1)))

    def measure(self, time: Array, states: Array, p: Array, scored: Mask) -> dict[str, float]:
        """Replay the run against the scenario's motion, to see how far the vehicle got."""
        if not self.end:
            return {}
        self.reset()
        clocks = []
        for t, x in zip(time.tolist(), states, strict=True):
            self._x = x
            self._sample(t, 0.0, 0)
            clocks.append(self._clock)
        positions = states[:, self.model.space.slices["position"]]
        share = driven_share(self._planned, self.end, np.array(clocks), positions, self.model.size)
        return {"progress": share}

    def _start_teleop(self, t: float) -> Teleop:
        if self._teleop is None:
            row = self._sample(t, 0.0, 0)[0]
            self._teleop = Teleop(self.model, self.settings, self.planner.acceleration, t, row)
        return self._teleop

    def _sample(self, t: float, dt: float, steps: int) -> Array:
        if self._teleop:
            return self._teleop.sample(t, self._x, dt, steps)
        if (elapsed := t - self._t) > 0.0:
            self._t, self._clock = t, self._clock + elapsed
            x, y, heading, speed = self._motion.sample(self._clock, 0.0, 0)[0, : SPEED + 1].tolist()
            px, py = self._x[self.model.space.slices["position"]].tolist()
            ahead = (px - x) * math.cos(heading) + (py - y) * math.sin(heading)
            if speed:  # Never to a full stop, or a vehicle that is off to one side could stall.
                excess = ahead - clamp(ahead, -self._max_offset, self._max_offset)
                self._clock += clamp(excess / speed, -0.9 * elapsed, elapsed)
        return self._motion.sample(self._clock, dt, steps)


class Goal(Driving):
    Settings = GoalSettings

    def tables(self, start: Array) -> tuple[list[Array], float]:
        if goal := self.settings.pose:
            return self.planner.connect(start.tolist(), goal), 0.0
        return super().tables(start)


class TwistOnly(Driving):
    """It takes no goals, and follows a twist from the start."""

    Settings = TwistSettings

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        super().__init__(settings, model, ground)
        self.inputs = (cmd_vel(settings),)

    def reset(self) -> None:
        super().reset()
        forward, left, yaw_rate = self._first_twist()
        self._start_teleop(0.0).command(np.array((forward, left, 0.0, yaw_rate)))

    def _first_twist(self) -> tuple[float, float, float]:
        return 0.0, 0.0, 0.0


class Velocity(TwistOnly):
    Settings = VelocitySettings

    def _first_twist(self) -> tuple[float, float, float]:
        linear = self.settings.linear
        forward, left = linear if isinstance(linear, tuple) else (linear, 0.0)
        return forward, left, self.settings.angular

    def check(self, duration: float | None) -> None:
        self.reset()
        assert self._teleop
        if not np.allclose(self._first_twist(), goal := self._teleop.limited_twist, atol=1e-3):
            self.warnings.append(
                f"the vehicle cannot follow this twist, so it is asked for {goal[0]:.3g} m/s"
                f" forward, {goal[1]:.3g} m/s to the left and {goal[2]:.3g} rad/s instead"
            )
