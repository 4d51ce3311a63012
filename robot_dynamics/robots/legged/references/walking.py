"""References for a walking robot: a commanded velocity, made safe and integrated to a pose."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import from_angles, heading, quat
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.signals import EMPTY, SECOND, Text, Trajectory
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.planning.gaits import Gait
from robot_dynamics.references.reference import FRAME, Reference
from robot_dynamics.references.twist import cmd_vel
from robot_dynamics.robots.legged.models.feet import ground_under
from robot_dynamics.robots.legged.models.quadruped import Quadruped, as_rigid_body
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.legged.references.walking_limits import HIGHEST, LOWEST, LegLimits, plain
from robot_dynamics.robots.legged.references.walking_motion import (
    AT_ANGLES,
    AT_VELOCITY,
    AT_YAW_RATE,
    HEIGHT,
    ROW_SIZE,
    STATE_SIZE,
    X,
    Y,
    fill_horizon,
    hold_near,
    move_origin,
    step,
)
from robot_dynamics.robots.legged.references.walking_settings import (
    Command,
    ScheduleSettings,
    VelocitySettings,
    WalkingSettings,
)
from robot_dynamics.world.terrain import Ground

# These are in units of the standing height h and the time √(h / g).
_RATES = np.array((0.3, 0.2, 0.2, 0.1, 0.15, 0.15))  # of change in VX … PITCH
_LEASH, _YAW_LEASH = 0.3, 0.25  # how far from the robot the reference may get
_RISEN = 0.95  # of the standing height
_ABSURD = 1e3  # No larger speed is worked with, so that nothing overflows.


class Walking(Reference):
    """Follows `cmd_vel` and `gait`, and until `cmd_vel` first speaks, its own list of commands."""

    Settings = WalkingSettings
    pose_only = True
    model: QuadrupedSrb

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        foot_speed = model.foot_speeds[0] if isinstance(model, Quadruped) else math.inf
        model, self._center = as_rigid_body(model)
        super().__init__(settings, model, x0, ground)
        if not isinstance(model, QuadrupedSrb):
            raise InputError(
                "this reference is for walking; only a quadruped can follow it.", "type"
            )
        self.inputs = (cmd_vel(settings), Channel("gait", Text))

        robot, T = model.parameters, model.time_unit
        h = robot.standing_height
        self._rates = _RATES * (h / T**2, h / T**2, 1 / T**2, h / T, 1 / T, 1 / T)
        self._rates[:3] *= clamp(robot.friction / 0.8, 0.1, 1.0)
        self._bob = np.array((settings.height_amplitude, math.tau / settings.height_period))

        self._start = self._standing_at(x0)
        self._controls = False  # Whether this copy reports from a controller, which moves it on.

        self._limits = LegLimits(model, settings, foot_speed)
        self.gaits = self._limits.gaits
        numbered = sorted(enumerate(self.commands()), key=lambda pair: pair[1].at)
        self._commands = [command for _, command in numbered]
        self._limits.check([((), settings), *((("commands", i), c) for i, c in numbered)])
        self.reset()

    def commands(self) -> list[Command]:
        """Return the scenario's commands."""
        return []

    def restarted(self, x: Array) -> Reference:
        task = copy.copy(self)
        task._start, task._controls = self._standing_at(x), True
        task.reset()
        return task

    def reset(self) -> None:
        s = self.settings
        self._state = self._start.copy()
        self.plane = np.array((self.ground, 0.0, 0.0))  # The ground, as `footing` gives it.
        self._t: float | None = None
        self._risen = self._controls  # Whether the robot that it scores has got up.
        self._next_command = 0
        self._expiry = math.inf  # [s] when the last cmd_vel runs out
        self._asked = np.array(
            (0, 0, 0, s.height or self.model.parameters.standing_height, s.roll, s.pitch)
        )
        self._next_gait = self.gait = self.gaits[plain(s.gait)]
        self._aim()

    @property
    def moving(self) -> bool:
        """Whether the robot is asked to go anywhere, or is still braking."""
        return any(self._target[:3].tolist()) or max(map(abs, self._state[:3].tolist())) > 1e-9

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if channel == "gait":
            if refusal := self._limits.refusal(signal.text):
                health.count("refused gaits", now, f"refused a gait ({refusal})")
            else:
                self._next_gait = self.gaits[plain(signal.text)]
        elif not np.isfinite(asked := signal.twist[[0, 1, 5]]).all():
            health.count("dropped cmd_vel", now, "dropped a NaN cmd_vel")
            return
        else:
            self._asked[:3] = asked / max(1.0, np.abs(asked).max() / _ABSURD)
            self._next_command = len(self._commands)
            self._expiry = now / SECOND + self.settings.timeout
        if self._aim() < 0.999 and channel == "cmd_vel":
            health.count(
                "cmd_vel scaled back", now, "scaled back a cmd_vel that the robot cannot hold"
            )

    def follow(self, t: float, x: Array) -> None:
        """Move on to time t [s], at which the robot's body is in state x."""
        state, leash = self._state, _LEASH * self.model.parameters.standing_height
        if self._t is None:  # A robot that isn't where the scenario starts it is taken as it is.
            if math.hypot(state[X] - x[0], state[Y] - x[1]) > leash:
                hold_near(state, x, 0.0, 0.0)
            self._t = t
        commands = self._commands
        while self._next_command < len(commands) and commands[self._next_command].at <= t:
            command = commands[self._next_command]
            self._run_to(command.at)
            self._obey(command)
            self._next_command += 1
        if t >= self._expiry:
            self._run_to(self._expiry)
            self._asked[:3], self._expiry = 0.0, math.inf
            self._aim()
        self._run_to(t)
        hold_near(state, x, leash, _YAW_LEASH)
        # A slower gait takes over only once the robot has slowed to a speed that it can hold.
        if self.gait is not self._next_gait and self._share(state[:3], self._next_gait) > 0.95:
            self.gait = self._next_gait
            self._aim()

    def wait(self, t: float, x: Array) -> None:
        """As `follow`, for a robot that cannot walk yet. It will set off from rest, where it is."""
        self.follow(t, x)
        self._state[:HEIGHT] = 0.0
        hold_near(self._state, x, 0.0, 0.0)

    def centered(self, x: Array) -> Array:
        """Return the state of the single rigid body, from that of the robot's base."""
        if self._center is None:
            return x
        body = x[:BODY_SIZE].copy()
        move_origin(body, self._center)
        return body

    def lie_on(self, ground: Ground) -> None:
        self.plane = ground.plane

    def look_ahead(self, dt: float, rows: Array) -> None:
        """Fill `rows`, shape (n, ROW_SIZE), with the reference now and every dt [s] from now."""
        state, t = self._state.copy(), self._t or 0.0
        fill_horizon(state, self._target, self._rates, t, dt, self._bob, self.plane, rows)

    def report(self, now: int, x: Array, p: Array) -> Trajectory:
        body = self.centered(x)
        if not self._risen:
            height = body[2] - ground_under(self.plane, body)
            self._risen = self._center is None or height > _RISEN * self._start[HEIGHT]
        (self.follow if self._risen else self.wait)(now / SECOND, body)
        self.look_ahead(1.0, rows := np.empty((1, ROW_SIZE)))
        row = rows[0].tolist()
        points = zip(row, x[:3].tolist(), body[:3].tolist(), strict=False)
        position = [wanted + base - center for wanted, base, center in points]
        pose = (*position, *from_angles(*row[AT_ANGLES:AT_YAW_RATE]))
        twist = (*row[AT_VELOCITY:AT_ANGLES], 0.0, 0.0, row[AT_YAW_RATE])
        return Trajectory(now, FRAME, (0,), np.array(((pose,),)), np.array(((twist,),)), EMPTY)

    def check(self, duration: float | None) -> None:
        self.reset()
        for command in self._commands:
            if (share := self._obey(command)) < 0.999:
                self.warnings.append(
                    f"the robot cannot hold the command at t = {command.at:g} s in that gait, so it"
                    f" is scaled back to {share:.0%}"
                )
            self.gait = self._next_gait
        self.reset()

    def _standing_at(self, x: Array) -> Array:
        """Return the reference's state for a robot that stands where its base is in state x."""
        robot, state = self.model.parameters, np.zeros(STATE_SIZE)
        h = robot.standing_height
        state[HEIGHT] = clamp(x[2] - self.ground, LOWEST * h, HIGHEST * robot.leg_length)
        if self._center is not None:  # Its legs stand it up before anything else.
            x, state[HEIGHT] = self.centered(x), h
        state[X:] = x[0], x[1], heading(quat(x, ORIENTATION))
        return state

    def _run_to(self, t: float) -> None:
        if self._t is not None and t > self._t:
            step(self._state, self._target, self._rates, min(t - self._t, 1.0))
            self._t = t

    def _obey(self, command: Command) -> float:
        linear = command.linear or (None, None)
        given = *linear, command.angular, command.height, command.roll, command.pitch
        for i, value in enumerate(given):
            self._asked[i] = self._asked[i] if value is None else clamp(value, -_ABSURD, _ABSURD)
        if command.gait:
            self._next_gait = self.gaits[plain(command.gait)]
        return self._aim()

    def _aim(self) -> float:
        """Set the target from what was asked, and return the share that the new gait can hold."""
        share = self._share(self._asked[:3], self._next_gait)
        self._target = self._asked.copy()
        self._target[:3] *= min(share, self._share(self._asked[:3], self.gait))
        return share

    def _share(self, velocity: Array, gait: Gait) -> float:
        return self._limits.share(velocity, self._asked[HEIGHT:], gait)


class Velocity(Walking):
    Settings = VelocitySettings

    def commands(self) -> list[Command]:
        return [Command(at=0, linear=self.settings.linear, angular=self.settings.angular)]


class Schedule(Walking):
    Settings = ScheduleSettings

    def commands(self) -> list[Command]:
        return list(self.settings.commands)
