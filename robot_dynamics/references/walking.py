"""References for a walking robot: a commanded velocity, made safe and integrated to a pose."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
from pydantic import model_validator

from robot_dynamics.errors import InputError, Key, choices
from robot_dynamics.geometry.rotations import from_angles, heading, quat, rotate, wrap
from robot_dynamics.geometry.vectors import clamp, cross, vec
from robot_dynamics.jit import Array, kernel
from robot_dynamics.models.feet import ground_under
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.models.quadruped import Quadruped, as_rigid_body
from robot_dynamics.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.multibody.ground import Ground
from robot_dynamics.parts.part import Channel, Health
from robot_dynamics.references.gaits import Gait, gaits_for
from robot_dynamics.references.reference import FRAME, Reference
from robot_dynamics.settings import REQUIRED, Settings, setting
from robot_dynamics.signals import EMPTY, SECOND, StampedTwist, Text, Trajectory, Twist

# The reference's state. Velocities are in the heading frame, and the height is above the ground.
VX, VY, YAW_RATE, HEIGHT, ROLL, PITCH, X, Y, YAW, STATE_SIZE = range(10)
# A row of the horizon, in the world frame.
AT_POSITION, AT_VELOCITY, AT_ANGLES, AT_YAW_RATE, ROW_SIZE = 0, 3, 6, 9, 10

# These are in units of the standing height h and the time √(h / g).
_TOP_SPEEDS = np.array((1.9, 0.7, 0.68))  # forward, sideways and turning
_RATES = np.array((0.3, 0.2, 0.2, 0.1, 0.15, 0.15))  # of change in VX … PITCH
_LEASH, _YAW_LEASH = 0.3, 0.25  # how far from the robot the reference may get
_STRIDE = 1.55  # of a leg's horizontal reach, that the body may travel in one stance
_SWINGING = 0.8  # of the speed that the motors can give a foot
_CORNERING = 0.4  # of μ g, for speed × yaw rate
_LOWEST, _HIGHEST = 0.55, 0.9  # of the standing height, and of the leg's length
_RISEN = 0.95  # of the standing height
_ABSURD = 1e3  # No larger speed is worked with, so that nothing overflows.
_MAX_ANGLE = 0.4  # [rad]


class WalkingSettings(Settings):
    """Stand until `cmd_vel` says otherwise."""

    gait: str = setting(
        "trot", "stand, walk, trot, flying_trot, pace, bound, pronk, gallop, or one of `gaits`"
    )
    gaits: dict[str, Gait] = setting({}, "your own gaits, by name")
    step_in_place: bool = setting(False, "keep stepping when there is nowhere to go")
    height: float | None = setting(None, "of the body; default: the standing height", "m", gt=0)
    height_amplitude: float = setting(0.0, "of a sine added to the height", "m", ge=0)
    height_period: float = setting(2.0, "of that sine", "s", ge=0.5)
    roll: float = setting(0.0, "of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE)
    pitch: float = setting(0.0, "of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE)
    stamped: bool = setting(False, "whether cmd_vel is a TwistStamped, not a Twist")
    timeout: float = setting(0.5, "silence on cmd_vel after which the robot stops", "s", gt=0)


class VelocitySettings(WalkingSettings):
    """A constant velocity, until `cmd_vel` takes over."""

    linear: tuple[float, float] = setting((0.0, 0.0), "forward and to the left", "m/s")
    angular: float = setting(0.0, "yaw rate", "rad/s")


class Command(Settings):
    """A change at a given time. What it leaves out stays as it was."""

    at: float = setting(REQUIRED, "when", "s", ge=0)
    linear: tuple[float, float] | None = setting(None, "forward and to the left", "m/s")
    angular: float | None = setting(None, "yaw rate", "rad/s")
    gait: str | None = setting(None, "name of a gait")
    height: float | None = setting(None, "of the body", "m", gt=0)
    roll: float | None = setting(None, "of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE)
    pitch: float | None = setting(None, "of the body", "rad", ge=-_MAX_ANGLE, le=_MAX_ANGLE)

    @model_validator(mode="after")
    def _changes_something(self) -> Command:
        if self.model_fields_set == {"at"}:
            raise ValueError("this command changes nothing. Add linear, angular, gait or height.")
        return self


class ScheduleSettings(WalkingSettings):
    """Commands at given times, until `cmd_vel` takes over."""

    commands: tuple[Command, ...] = setting(REQUIRED, "a list of commands")


@kernel
def _step(state: Array, target: Array, rates: Array, dt: float) -> None:
    """The three velocities move together, so that they stay between two safe commands."""
    needed = dt
    for i in range(3):
        needed = max(needed, abs(target[i] - state[i]) / rates[i])
    vx, vy, yaw_rate = state[VX], state[VY], state[YAW_RATE]
    for i in range(3):
        state[i] += (target[i] - state[i]) * dt / needed
    for i in range(HEIGHT, X):
        state[i] += clamp(target[i] - state[i], -rates[i] * dt, rates[i] * dt)
    vx, vy, turn = (
        0.5 * (vx + state[VX]),
        0.5 * (vy + state[VY]),
        0.5 * dt * (yaw_rate + state[YAW_RATE]),
    )
    c, s = math.cos(state[YAW] + 0.5 * turn), math.sin(state[YAW] + 0.5 * turn)
    state[X] += dt * (c * vx - s * vy)
    state[Y] += dt * (s * vx + c * vy)
    state[YAW] += turn


@kernel
def _hold_near(state: Array, x: Array, leash: float, yaw_leash: float) -> None:
    """Keep the reference within reach of the robot's state x."""
    dx, dy = state[X] - x[0], state[Y] - x[1]
    slack = 1.0 - leash / max(math.hypot(dx, dy), leash, 1e-12)
    state[X] -= slack * dx
    state[Y] -= slack * dy
    turn = wrap(state[YAW] - heading(quat(x, ORIENTATION)))
    state[YAW] += clamp(turn, -yaw_leash, yaw_leash) - turn


@kernel
def _look_ahead(
    state: Array,
    target: Array,
    rates: Array,
    t: float,
    dt: float,
    bob: Array,
    plane: Array,
    rows: Array,
) -> None:
    """Fill a row every dt from time t on, changing `state`. `bob` is a sine's amplitude and w.

    The body keeps its height above the `plane`, which is as in `footing`, and leans with it.
    """
    for k in range(len(rows)):
        row, c, s = rows[k], math.cos(state[YAW]), math.sin(state[YAW])
        phase, ground = bob[1] * (t + k * dt), plane[0] + plane[1] * state[X] + plane[2] * state[Y]
        row[0], row[1], row[2] = (
            state[X],
            state[Y],
            ground + state[HEIGHT] + bob[0] * math.sin(phase),
        )
        row[3], row[4] = c * state[VX] - s * state[VY], s * state[VX] + c * state[VY]
        row[5] = bob[0] * bob[1] * math.cos(phase) + plane[1] * row[3] + plane[2] * row[4]
        pitch = -math.atan(c * plane[1] + s * plane[2])
        roll = math.atan((c * plane[2] - s * plane[1]) * math.cos(pitch))
        row[6], row[7] = state[ROLL] + roll, state[PITCH] + pitch
        row[8], row[9] = state[YAW], state[YAW_RATE]
        _step(state, target, rates, dt)


class Walking(Reference):
    """Follows `cmd_vel` and `gait`, and until `cmd_vel` first speaks, its own list of commands."""

    Settings = WalkingSettings
    model: QuadrupedSrb

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        self._foot_speed = model.foot_speeds[0] if isinstance(model, Quadruped) else math.inf
        model, self._center = as_rigid_body(model)
        super().__init__(settings, model, x0, ground)
        if not isinstance(model, QuadrupedSrb):
            raise InputError(
                "this reference is for walking; only a quadruped can follow it.", "type"
            )
        twist = StampedTwist if settings.stamped else Twist
        self.inputs = (Channel("cmd_vel", twist, repeated=True), Channel("gait", Text))

        robot, T = model.parameters, model.time_unit
        h = robot.standing_height
        self._top_speeds = _TOP_SPEEDS * (h / T, h / T, 1 / T)
        self._rates = _RATES * (h / T**2, h / T**2, 1 / T**2, h / T, 1 / T, 1 / T)
        self._rates[:3] *= clamp(robot.friction / 0.8, 0.1, 1.0)
        self._bob = np.array((settings.height_amplitude, math.tau / settings.height_period))

        self._start = np.zeros(STATE_SIZE)
        self._start[HEIGHT] = clamp(x0[2] - ground, _LOWEST * h, _HIGHEST * robot.leg_length)
        if self._center is not None:  # Its legs stand it up before anything else.
            x0, self._start[HEIGHT] = self.centered(x0), h
        self._start[X:] = x0[0], x0[1], heading(quat(x0, ORIENTATION))

        self.gaits = gaits_for(T) | {_plain(name): gait for name, gait in settings.gaits.items()}
        for name, gait in settings.gaits.items():
            flaw = (
                "'stand' cannot be changed. Choose another name." if _plain(name) == "stand" else ""
            )
            if flaw := flaw or gait.flaw(T):
                raise InputError(f"the gait '{name}' makes no sense: {flaw}", "gaits", name)
        numbered = sorted(enumerate(self.commands()), key=lambda pair: pair[1].at)
        self._commands = [command for _, command in numbered]
        self._check_orders([((), settings), *((("commands", i), c) for i, c in numbered)])
        self.reset()

    def commands(self) -> list[Command]:
        """Return the scenario's commands."""
        return []

    def reset(self) -> None:
        s = self.settings
        self._state = self._start.copy()
        self.plane = np.array((self.ground, 0.0, 0.0))  # The ground, as `footing` gives it.
        self._t: float | None = None
        self._risen = False  # Whether the robot that it scores has got up.
        self._next_command = 0
        self._expiry = math.inf  # [s] when the last cmd_vel runs out
        self._asked = np.array(
            (0, 0, 0, s.height or self.model.parameters.standing_height, s.roll, s.pitch)
        )
        self._next_gait = self.gait = self.gaits[_plain(s.gait)]
        self._aim()

    @property
    def moving(self) -> bool:
        """Whether the robot is asked to go anywhere, or is still braking."""
        return any(self._target[:3].tolist()) or max(map(abs, self._state[:3].tolist())) > 1e-9

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if channel == "gait":
            if refusal := self._refusal(signal.text):
                health.count("refused gaits", now, f"refused a gait ({refusal})")
            else:
                self._next_gait = self.gaits[_plain(signal.text)]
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
                _hold_near(state, x, 0.0, 0.0)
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
        _hold_near(state, x, leash, _YAW_LEASH)
        # A slower gait takes over only once the robot has slowed to a speed that it can hold.
        if self.gait is not self._next_gait and self._share(state[:3], self._next_gait) > 0.95:
            self.gait = self._next_gait
            self._aim()

    def wait(self, t: float, x: Array) -> None:
        """As `follow`, for a robot that cannot walk yet. It will set off from rest, where it is."""
        self.follow(t, x)
        self._state[:HEIGHT] = 0.0
        _hold_near(self._state, x, 0.0, 0.0)

    def centered(self, x: Array) -> Array:
        """Return the state of the single rigid body, from that of the robot's base."""
        if self._center is None:
            return x
        body, q_WB = x[:BODY_SIZE].copy(), quat(x, ORIENTATION)
        body[:3] += rotate(q_WB, vec(self._center, 0))
        body[VELOCITY:SPIN] += rotate(q_WB, cross(vec(x, SPIN), vec(self._center, 0)))
        return body

    def lie_on(self, ground: Ground) -> None:
        self.plane = ground.plane

    def look_ahead(self, dt: float, rows: Array) -> None:
        """Fill `rows`, shape (n, ROW_SIZE), with the reference now and every dt [s] from now."""
        _look_ahead(
            self._state.copy(),
            self._target,
            self._rates,
            self._t or 0.0,
            dt,
            self._bob,
            self.plane,
            rows,
        )

    def report(self, now: int, x: Array, p: Array) -> Trajectory:
        body = self.centered(x)
        height = body[2] - ground_under(self.plane, body)
        self._risen |= self._center is None or height > _RISEN * self._start[HEIGHT]
        (self.follow if self._risen else self.wait)(now / SECOND, body)
        self.look_ahead(1.0, rows := np.empty((1, ROW_SIZE)))
        row = rows[0].tolist()
        pose = (*(rows[0, :3] + x[:3] - body[:3]), *from_angles(*row[AT_ANGLES:AT_YAW_RATE]))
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

    def _run_to(self, t: float) -> None:
        if self._t is not None and t > self._t:
            _step(self._state, self._target, self._rates, min(t - self._t, 1.0))
            self._t = t

    def _obey(self, command: Command) -> float:
        given = (
            *(command.linear or (None, None)),
            command.angular,
            command.height,
            command.roll,
            command.pitch,
        )
        for i, value in enumerate(given):
            self._asked[i] = self._asked[i] if value is None else clamp(value, -_ABSURD, _ABSURD)
        if command.gait:
            self._next_gait = self.gaits[_plain(command.gait)]
        return self._aim()

    def _aim(self) -> float:
        """Set the target from what was asked, and return the share that the new gait can hold."""
        share = self._share(self._asked[:3], self._next_gait)
        self._target = self._asked.copy()
        self._target[:3] *= min(share, self._share(self._asked[:3], self.gait))
        return share

    def _share(self, velocity: Array, gait: Gait) -> float:
        """Return the largest share, up to 1, of (vx, vy, yaw rate) that a gait can hold."""
        robot, (vx, vy, yaw_rate) = self.model.parameters, velocity.tolist()
        if gait.duty == 1:
            return float(max(abs(vx), abs(vy), abs(yaw_rate)) < 1e-6)
        hip_x, hip_y = robot.hip_offset
        hip_speed = math.hypot(abs(vx) + abs(yaw_rate) * hip_y, abs(vy) + abs(yaw_rate) * hip_x)
        highest = self._highest_hip(*self._asked[HEIGHT:].tolist())
        reach = math.sqrt(robot.leg_length**2 - highest**2)
        loads = (
            math.hypot(*(velocity / self._top_speeds)) / gait.speed_share,
            hip_speed * gait.duty * gait.period / (_STRIDE * reach),
            # A swing's cubic peaks at 1.5 times its mean speed, and the hip moves along with it.
            hip_speed * (1.5 / (1.0 - gait.duty) - 1.0) / (_SWINGING * self._foot_speed),
            math.sqrt(
                math.hypot(vx, vy)
                * abs(yaw_rate)
                / (_CORNERING * max(robot.friction, 0.01) * robot.gravity)
            ),
        )
        return 1.0 / max(1.0, *loads)

    def _refusal(self, name: str) -> str:
        """Say why the robot cannot use the gait of this name, if it cannot."""
        if (gait := self.gaits.get(_plain(name))) is None:
            return f"unknown gait '{name[:40]}'. {choices(name, self.gaits)}"
        strength = self.model.parameters.max_foot_force / self.model.weight
        overload = (
            "" if self.model.weakness() else gait.overload(strength)
        )  # That has its own error.
        return overload and f"in the gait '{name}' {overload}"

    def _highest_hip(self, height: float, roll: float, pitch: float) -> float:
        hip_x, hip_y = self.model.parameters.hip_offset
        tilt = hip_x * abs(math.sin(pitch)) + hip_y * abs(math.sin(roll))
        return height + self.settings.height_amplitude + tilt

    def _check_orders(self, orders: list[tuple[Key, Any]]) -> None:
        """Refuse a gait or a posture that the legs cannot give, in the settings or a command."""
        robot = self.model.parameters
        low, high = _LOWEST * robot.standing_height, _HIGHEST * robot.leg_length
        posture = {"height": robot.standing_height, "roll": 0.0, "pitch": 0.0}
        for key, order in orders:
            if order.gait is not None and (refusal := self._refusal(order.gait)):
                raise InputError(refusal, *key, "gait")
            posture |= {k: getattr(order, k) for k in posture if getattr(order, k) is not None}
            lowest, highest = (
                posture["height"] - self.settings.height_amplitude,
                self._highest_hip(**posture),
            )
            if lowest < low or highest > high:
                raise InputError(
                    f"the body would be as low as {lowest:.3g} m and a hip as high as {highest:.3g}"
                    f" m. Keep them between {low:.3g} and {high:.3g} m, with height,"
                    " height_amplitude, roll and pitch.",
                    *key,
                )


class Velocity(Walking):
    Settings = VelocitySettings

    def commands(self) -> list[Command]:
        return [Command(at=0, linear=self.settings.linear, angular=self.settings.angular)]


class Schedule(Walking):
    Settings = ScheduleSettings

    def commands(self) -> list[Command]:
        return list(self.settings.commands)


def _plain(name: str) -> str:
    """Let 'Flying trot' name flying_trot."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())
