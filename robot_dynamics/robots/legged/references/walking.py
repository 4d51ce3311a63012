"""References for a walking robot: a commanded velocity, made safe and integrated to a pose."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from robot_dynamics.core.errors import Key
from robot_dynamics.core.geometry.rotations import from_angles, heading, quat
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.signals import EMPTY, SECOND, Text, Trajectory
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.references.live_inputs import read_twist
from robot_dynamics.references.reference import FRAME, Reference
from robot_dynamics.references.twist import cmd_vel
from robot_dynamics.robots.legged.models.feet import ground_under
from robot_dynamics.robots.legged.models.quadruped import Quadruped, as_rigid_body
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.legged.references.walking_limits import HIGHEST, LOWEST, LegLimits
from robot_dynamics.robots.legged.references.walking_motion import (
    AT_ANGLES,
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
from robot_dynamics.world.terrain import Ground

_RISEN_SHARE = 0.95  # of the standing height


class Walking(Reference):
    """Follows `cmd_vel` and `gait`, and its own list of commands until the first `cmd_vel`."""

    Settings = WalkingSettings
    pose_only = True
    model: QuadrupedSrb

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        foot_speed = model.foot_speeds[0] if isinstance(model, Quadruped) else math.inf
        body, self._center = as_rigid_body(model)
        super().__init__(settings, body, ground)
        self.inputs = (cmd_vel(settings), Channel("gait", Text))
        self._controls = False  # Whether this copy reports from a controller, which moves it on.
        self._limits = LegLimits(self.model, settings, foot_speed)
        self.gaits = self._limits.gaits
        numbered = sorted(enumerate(self.commands()), key=lambda pair: pair[1].at)
        self._commands = [command for _, command in numbered]
        self._limits.check([((), settings), *((("commands", i), c) for i, c in numbered)])

    def commands(self) -> list[Command]:
        """Return the scenario's commands."""
        return []

    def begin(self, x0: Array, placed: bool) -> Array:
        robot, self._start = self.model.parameters, np.zeros(STATE_SIZE)
        h, body = robot.standing_height, self.centered(x0)
        height = clamp(x0[2] - self.ground, LOWEST * h, HIGHEST * robot.leg_length)
        self._start[HEIGHT] = height if self._center is None else h  # Real legs stand up first.
        self._start[X:] = body[0], body[1], heading(quat(body, ORIENTATION))
        return x0

    def take_over(self, x: Array) -> None:
        super().take_over(x)
        self._controls = True

    def reset(self) -> None:
        self.motion = BodyMotion(self.model, self.settings, self._limits, self._start)
        self.motion.schedule, self.motion.plane[0] = list(self._commands), self.ground
        self._risen = self._controls  # Whether the robot that it scores has got up.

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if channel == "gait":
            if refusal := self._limits.refusal(signal.text):
                health.count("refused gaits", now, f"refused a gait ({refusal})")
            else:
                self.motion.obey(Command(at=0, gait=signal.text))
        elif (twist := read_twist(signal, now, health, sys.float_info.max)) is not None:
            twist[2], self.motion.schedule = 0.0, []
            twist /= max(1.0, np.abs(twist).max() / MAX_SPEED)
            self.motion.command(twist, now / SECOND + self.settings.timeout)
            if self.motion.share < 0.999:
                detail = "scaled back a cmd_vel that the robot cannot hold"
                health.count("cmd_vel scaled back", now, detail)

    def centered(self, x: Array) -> Array:
        """Return the state of the single rigid body, from that of the robot's base."""
        if self._center is None:
            return x
        body = x[:BODY_SIZE].copy()
        move_origin(body, self._center)
        return body

    def lie_on(self, ground: Ground) -> None:
        self.motion.plane = ground.plane

    def report(self, now: int, x: Array, p: Array) -> Trajectory:
        body = self.centered(x)
        if not self._risen:
            height = body[2] - ground_under(self.motion.plane, body)
            self._risen = self._center is None or height > _RISEN_SHARE * self._start[HEIGHT]
        (self.motion.follow if self._risen else self.motion.wait)(now / SECOND, body)
        self.motion.look_ahead(1.0, rows := np.empty((1, ROW_SIZE)))
        row = rows[0].tolist()
        points = zip(row, x[:3].tolist(), body[:3].tolist(), strict=False)
        position = [wanted + base - center for wanted, base, center in points]
        pose = (*position, *from_angles(*row[AT_ANGLES:AT_YAW_RATE]))
        twist = (*row[AT_VELOCITY:AT_ANGLES], 0.0, 0.0, row[AT_YAW_RATE])
        return Trajectory(now, FRAME, (0,), np.array(((pose,),)), np.array(((twist,),)), EMPTY)

    def check(self, duration: float | None) -> None:
        self.reset()
        for command in self._commands:
            self.motion.obey(command)
            if (share := self.motion.share) < 0.999:
                self.warnings.append(
                    f"the robot cannot hold the command at t = {command.at:g} s in that gait, so it"
                    f" is scaled back to {share:.0%}"
                )
            self.motion.gait = self.motion.next_gait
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
