"""A walking body's commanded velocity and posture, ramped and integrated to a pose."""

from __future__ import annotations

import copy
import math

import numpy as np

from robot_dynamics.core.geometry.rotations import about_z, heading, put_quat, quat, rotate, wrap
from robot_dynamics.core.geometry.vectors import add, clamp, cross, put, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION, POSITION, SPIN, VELOCITY
from robot_dynamics.references.twist import ramp
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.legged.references.walking_limits import LegLimits
from robot_dynamics.robots.legged.references.walking_settings import Command, WalkingSettings

# The reference's state. Velocities are in the heading frame, and the height is above the ground.
VX, VY, YAW_RATE, HEIGHT, ROLL, PITCH, X, Y, YAW, STATE_SIZE = range(10)
# A row of the horizon, in the world frame.
AT_POSITION, AT_VELOCITY, AT_ANGLES, AT_YAW_RATE, ROW_SIZE = 0, 3, 6, 9, 10
# These are in units of the standing height h and the time √(h / g).
_RATES = np.array((0.3, 0.2, 0.2, 0.1, 0.15, 0.15))  # of change in VX … PITCH
_MAX_OFFSET, _MAX_YAW_OFFSET = 0.3, 0.25  # of the reference from the robot
_FORESIGHT_STEP = 0.05  # [s] in which no robot turns by as much as _MAX_YAW_OFFSET
MAX_SPEED = 1e3  # A larger command is scaled to this first, so that nothing overflows.


@inline
def move_origin(x: Array, p_BC: Array, moved: Array) -> None:
    """Set `moved` to the body state of another point of the body whose state is x."""
    q_WB, lever = quat(x, ORIENTATION), vec(p_BC, 0)
    for i in range(BODY_SIZE):
        moved[i] = x[i]
    put(moved, POSITION, add(vec(x, POSITION), rotate(q_WB, lever)))
    put(moved, VELOCITY, add(vec(x, VELOCITY), rotate(q_WB, cross(vec(x, SPIN), lever))))


@routine
def _step(state: Array, target: Array, rates: Array, dt: float) -> None:
    """The three velocities ramp together, so that they stay between two safe commands."""
    vx, vy, yaw_rate = state[VX], state[VY], state[YAW_RATE]
    ramp(state, target, rates, HEIGHT, dt)
    vx, vy = 0.5 * (vx + state[VX]), 0.5 * (vy + state[VY])
    turn = 0.5 * dt * (yaw_rate + state[YAW_RATE])
    c, s = math.cos(state[YAW] + 0.5 * turn), math.sin(state[YAW] + 0.5 * turn)
    state[X] += dt * (c * vx - s * vy)
    state[Y] += dt * (s * vx + c * vy)
    state[YAW] += turn


@routine
def _hold_near(state: Array, x: Array, offset: float, yaw_offset: float) -> None:
    """Keep the reference within these offsets [m] and [rad] of the body's state x."""
    dx, dy = state[X] - x[0], state[Y] - x[1]
    slack = 1.0 - offset / max(math.hypot(dx, dy), offset, 1e-12)
    state[X] -= slack * dx
    state[Y] -= slack * dy
    turn = wrap(state[YAW] - heading(quat(x, ORIENTATION)))
    state[YAW] += clamp(turn, -yaw_offset, yaw_offset) - turn


class BodyMotion(Record):
    """The body's reference during a run. It obeys its commands until a `cmd_vel` replaces them.

    Its methods take a time t [s], and the state x of the robot's centre.
    """

    t: float = math.inf  # Its time starts with the first `follow`.
    state: Array  # (STATE_SIZE,)
    plane: Array  # The ground, as `footing` gives it.
    gait: int  # The present gait and the one to change to, by their index in `limits.numbered`.
    next_gait: int
    steps: bool  # Whether the present gait lifts any foot.
    _target: Array  # For VX … PITCH,
    _rates: Array  # and how fast they get there.
    _ahead: Array  # The state while it looks ahead.
    _next_at: float  # The time of the next command.
    _max_offset: float
    _amplitude: float  # [m] and [rad/s] of the sine in the height
    _frequency: float

    def __init__(
        self, model: QuadrupedSrb, settings: WalkingSettings, limits: LegLimits, start: Array
    ) -> None:
        h, T = model.parameters.standing_height, model.time_unit
        self._rates = _RATES * (h / T**2, h / T**2, 1 / T**2, h / T, 1 / T, 1 / T)
        self._rates[:HEIGHT] *= clamp(model.parameters.friction / 0.8, 0.1, 1.0)
        self.state, self._ahead, self.plane = start.copy(), start.copy(), np.zeros(3)
        self._limits, self._max_offset, self._target = limits, _MAX_OFFSET * h, np.zeros(X)
        self._amplitude = settings.height_amplitude
        self._frequency = math.tau / settings.height_period
        self._velocity = np.zeros(3)  # As it is commanded.
        self._posture = np.array((settings.height or h, settings.roll, settings.pitch))
        self.next_gait = limits.number(settings.gait)
        self.change_gait()
        self.schedule([])

    def schedule(self, commands: list[Command]) -> None:
        """Replace the commands that are still to come by these, which are in order of time."""
        self._commands, self._next_at = commands, commands[0].at if commands else math.inf

    def command(self, velocity: Array, expiry: float) -> None:
        """Go at (forward, left [m/s], yaw rate [rad/s]) until this time [s], and then stop."""
        self._velocity[:] = velocity
        self._aim()
        self.schedule([Command.model_construct(at=expiry, linear=(0.0, 0.0), angular=0.0)])

    def obey(self, command: Command) -> None:
        """Change what a command gives, and keep the rest."""
        velocity = (*(command.linear or (None, None)), command.angular)
        posture = command.height, command.roll, command.pitch
        for values, given in ((self._velocity, velocity), (self._posture, posture)):
            for i, value in enumerate(given):
                values[i] = values[i] if value is None else clamp(value, -MAX_SPEED, MAX_SPEED)
        if command.gait:
            self.next_gait = self._limits.number(command.gait)
        self._aim()

    def change_gait(self) -> None:
        """Make the next gait the present one."""
        self.gait, self.steps = self.next_gait, self._limits.numbered[self.next_gait].duty < 1
        self._aim()

    @method
    def is_moving(self) -> bool:
        """Tell whether the robot is asked to go anywhere, or is still braking."""
        moving = False
        for i in range(HEIGHT):
            moving |= self._target[i] != 0.0 or abs(self.state[i]) > 1e-9
        return moving

    @method
    def follow(self, t: float, x: Array, can_walk: bool) -> None:
        """Move on to time t. A robot that cannot walk yet will set off from rest, where it is."""
        state = self.state
        if self.t == math.inf:  # A robot that isn't where the scenario starts it is taken as it is.
            if math.hypot(state[X] - x[0], state[Y] - x[1]) > self._max_offset:
                _hold_near(state, x, 0.0, 0.0)
            self.t = t
        while True:
            until = min(self._next_at, t)
            if until > self.t:
                _step(state, self._target, self._rates, min(until - self.t, 1.0))
                self.t = until
            if not self._next_at <= t:
                break
            self._obey_next()
        _hold_near(state, x, self._max_offset, _MAX_YAW_OFFSET)
        if self.gait != self.next_gait:
            self._change_gait_if_slow()
        if not can_walk:
            put(state, VX, (0.0, 0.0, 0.0))
            _hold_near(state, x, 0.0, 0.0)

    @method
    def look_ahead(self, dt: float, rows: Matrix) -> None:
        """Fill `rows`, shape (n, ROW_SIZE), with the reference now and every dt [s] from now.

        The body keeps its height above the `plane`, and leans with it.
        """
        state, plane, amplitude, w = self._ahead, self.plane, self._amplitude, self._frequency
        for i in range(STATE_SIZE):
            state[i] = self.state[i]
        for k in range(len(rows)):
            row, c, s = rows[k], math.cos(state[YAW]), math.sin(state[YAW])
            phase = w * (self.t + k * dt)
            ground = plane[0] + plane[1] * state[X] + plane[2] * state[Y]
            height = ground + state[HEIGHT] + amplitude * math.sin(phase)
            put(row, AT_POSITION, (state[X], state[Y], height))
            vx, vy = c * state[VX] - s * state[VY], s * state[VX] + c * state[VY]
            rise = amplitude * w * math.cos(phase) + plane[1] * vx + plane[2] * vy
            put(row, AT_VELOCITY, (vx, vy, rise))
            pitch = -math.atan(c * plane[1] + s * plane[2])
            roll = math.atan((c * plane[2] - s * plane[1]) * math.cos(pitch))
            put(row, AT_ANGLES, (state[ROLL] + roll, state[PITCH] + pitch, state[YAW]))
            row[AT_YAW_RATE] = state[YAW_RATE]
            _step(state, self._target, self._rates, dt)

    def foresee(self, dt: float, steps: int) -> Array:
        """Return the rows of `look_ahead`, with the commands to come, for a robot that keeps up."""
        motion, rows, body = copy.copy(self), np.empty((steps + 1, ROW_SIZE)), np.zeros(BODY_SIZE)
        for name in ("state", "_target", "_velocity", "_posture"):
            setattr(motion, name, getattr(self, name).copy())
        motion._max_offset, parts = MAX_SPEED, max(1, math.ceil(dt / _FORESIGHT_STEP))
        for k in range(steps + 1):
            for part in range(1 - parts, 1) if k else ():
                put(body, POSITION, (motion.state[X], motion.state[Y], 0.0))
                put_quat(body, ORIENTATION, about_z(motion.state[YAW]))
                motion.follow(self.t + dt * (k + part / parts), body, True)
            motion.look_ahead(dt, rows[k : k + 1])
        return rows

    def _obey_next(self) -> None:
        self.obey(self._commands[0])
        self.schedule(self._commands[1:])

    def _change_gait_if_slow(self) -> None:
        """A slower gait takes over only once the robot has slowed to a speed that it can hold."""
        if self._share(self.state[:HEIGHT], self.next_gait) > 0.95:
            self.change_gait()

    def _aim(self) -> None:
        """Set the target, and `share`, which is how much of the command the next gait can hold."""
        velocity = self._velocity
        self.share = self._share(velocity, self.next_gait)
        self._target[:HEIGHT] = velocity * min(self.share, self._share(velocity, self.gait))
        self._target[HEIGHT:] = self._posture

    def _share(self, velocity: Array, gait: int) -> float:
        return self._limits.share(velocity, self._posture, self._limits.numbered[gait])
