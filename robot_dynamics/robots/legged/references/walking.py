"""References for a walking robot: a commanded velocity, made safe and integrated to a pose."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from robot_dynamics.core.errors import Key
from robot_dynamics.core.geometry.rotations import from_angles, heading, put_quat, quat, unrotate
from robot_dynamics.core.geometry.vectors import add, clamp, put, sub, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import SECOND, Text, Trajectory
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.references.live_inputs import read_twist
from robot_dynamics.references.reference import Reference
from robot_dynamics.references.setpoint import Setpoint
from robot_dynamics.references.twist import cmd_vel
from robot_dynamics.robots.legged.models.feet import ground_under
from robot_dynamics.robots.legged.models.quadruped import Quadruped, as_rigid_body
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.legged.references.walking_limits import HIGHEST, LOWEST, LegLimits
from robot_dynamics.robots.legged.references.walking_motion import (
    AT_ANGLES,
    AT_POSITION,
    AT_VELOCITY,
    AT_YAW_RATE,
    HEIGHT,
    MAX_SPEED,
    ROW_SIZE,
    STATE_SIZE,
    BodyMotion,
    X,
    move_origin,
)
from robot_dynamics.robots.legged.references.walking_settings import (
    Command,
    ScheduleSettings,
    VelocitySettings,
    WalkingSettings,
)
from robot_dynamics.world.heights import heights_under
from robot_dynamics.world.terrain import Ground, static_geometry

_RISEN_SHARE = 0.95  # of the standing height


class _WalkingSetpoint(Setpoint):
    """The body's reference, as a pose and a twist of the robot's base."""

    _motion: BodyMotion
    _center: Array
    _risen_height: float  # [m] Until the body has been so high, the reference waits for it.
    _body: Array
    _rows: Matrix

    def __init__(self, model: Model, motion: BodyMotion, center: Array, height: float) -> None:
        super().__init__(model, pose_only=True)
        self._motion, self._center, self._risen_height = motion, center, height
        self._body, self._rows = np.zeros(BODY_SIZE), np.zeros((1, ROW_SIZE))

    @method
    def evaluate(self, now: int) -> None:
        motion, body, row = self._motion, self._body, self._rows[0]
        move_origin(self.x, self._center, body)
        if body[2] - ground_under(motion.plane, body) > self._risen_height:
            self._risen_height = -math.inf
        motion.follow(now / SECOND, body, self._risen_height == -math.inf)
        motion.look_ahead(1.0, self._rows)
        put(self.pose, 0, sub(add(vec(row, AT_POSITION), vec(self.x, 0)), vec(body, 0)))
        put_quat(self.pose, 3, from_angles(row[AT_ANGLES], row[AT_ANGLES + 1], row[AT_ANGLES + 2]))
        put(self.twist, 0, vec(row, AT_VELOCITY))
        self.twist[5] = row[AT_YAW_RATE]


class Walking(Reference):
    """Follows `cmd_vel` and `gait`, and its own list of commands until the first `cmd_vel`."""

    Settings = WalkingSettings
    pose_only = True
    model: QuadrupedSrb
    motion_class = BodyMotion

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        foot_speed = model.foot_speeds[0] if isinstance(model, Quadruped) else math.inf
        body, center = as_rigid_body(model)
        self._robot, self._has_legs = model, center is not None
        self.center = np.zeros(3) if center is None else center  # of the body, in the base's frame
        super().__init__(settings, body, ground)
        self.inputs = (cmd_vel(settings), Channel("gait", Text))
        self._controls = False  # Whether this copy reports from a controller, which moves it on.
        self.limits = LegLimits(self.model, settings, foot_speed)
        numbered = sorted(enumerate(self.commands()), key=lambda pair: pair[1].at)
        self._commands = [command for _, command in numbered]
        self.limits.check([((), settings), *((("commands", i), c) for i, c in numbered)])

    def commands(self) -> list[Command]:
        """Return the scenario's commands."""
        return []

    def begin(self, x0: Array, placed: bool) -> Array:
        robot, self._start = self.model.parameters, np.zeros(STATE_SIZE)
        h, body = robot.standing_height, np.empty(BODY_SIZE)
        move_origin(x0, self.center, body)
        floor = self.ground
        if self.terrain and (self.fixed or not self.terrain.is_level) and not self._has_legs:
            floor = heights_under(static_geometry(self.terrain, self.fixed).array, x0[None, :3])[0]
        height = clamp(x0[2] - floor, LOWEST * h, HIGHEST * robot.leg_length)
        self._start[HEIGHT] = h if self._has_legs else height  # Real legs stand up first.
        self._start[X:] = body[0], body[1], heading(quat(body, ORIENTATION))
        return x0

    def take_over(self, x: Array) -> None:
        super().take_over(x)
        self._controls = True

    def reset(self) -> None:
        self.motion = self.motion_class(self.model, self.settings, self.limits, self._start)
        self.motion.schedule(self._commands)
        self.motion.plane[0] = self.ground
        self._setpoint = self.make_setpoint()

    def make_setpoint(self) -> Setpoint:
        rises = self._has_legs and not self._controls
        height = _RISEN_SHARE * self._start[HEIGHT] if rises else -math.inf
        return _WalkingSetpoint(self._robot, self.motion, self.center, height)

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if channel == "gait":
            if refusal := self.limits.refusal(signal.text):
                health.count("refused gaits", now, f"refused a gait ({refusal})")
            else:
                self.motion.obey(Command(at=0, gait=signal.text))
        elif (twist := read_twist(signal, now, health, sys.float_info.max)) is not None:
            velocity = twist[[0, 1, 3]]
            velocity /= max(1.0, np.abs(velocity).max() / MAX_SPEED)
            self.motion.command(velocity, now / SECOND + self.settings.timeout)
            if self.motion.share < 0.999:
                detail = "scaled back a cmd_vel that the robot cannot hold"
                health.count("cmd_vel scaled back", now, detail)

    def lie_on(self, ground: Ground) -> None:
        self.motion.plane[:] = ground.plane

    def report(self, now: int, x: Array, p: Array) -> Trajectory:
        self._setpoint.x[:BODY_SIZE] = x[:BODY_SIZE]
        self._setpoint.update(now)
        return self._setpoint.report(now)

    def foresee(self, t: float, x: Array, p: Array, dt: float, steps: int) -> dict[str, Array]:
        """Only the body is asked for anything. The forces depend on the gait, so u is open."""
        move_origin(x, self.center, body := np.empty(BODY_SIZE))
        self.motion.follow(t, body, True)
        rows = self.motion.foresee(dt, steps)
        xs = np.full((steps + 1, self._robot.nx), np.nan)
        for wanted, row in zip(xs, rows.tolist(), strict=True):
            q_WB = from_angles(*vec(row, AT_ANGLES))
            spin = unrotate(q_WB, (0.0, 0.0, row[AT_YAW_RATE]))
            body[:] = (*vec(row, AT_POSITION), *q_WB, *vec(row, AT_VELOCITY), *spin)
            move_origin(body, -self.center, wanted)
        us = np.full((steps + 1, self._robot.nu), np.nan)
        return {"x": xs, "u": us, "heading": rows[:, AT_ANGLES + 2, None]}

    def check(self, duration: float | None) -> None:
        self.reset()
        for command in self._commands:
            self.motion.obey(command)
            if (share := self.motion.share) < 0.999:
                self.warnings.append(
                    f"the robot cannot hold the command at t = {command.at:g} s in that gait, so it"
                    f" is scaled back to {share:.0%}"
                )
            self.motion.change_gait()
        self.reset()


class Velocity(Walking):
    """Walks at a constant velocity."""

    Settings = VelocitySettings

    def commands(self) -> list[Command]:
        return [Command(at=0, linear=self.settings.linear, angular=self.settings.angular)]


class Schedule(Walking):
    """Obeys commands at given times."""

    Settings = ScheduleSettings

    def commands(self) -> list[Command]:
        return list(self.settings.commands)

    def scheduled(self) -> list[tuple[Key, float]]:
        return [(("commands", i), command.at) for i, command in enumerate(self.commands())]
