"""A walking body's commanded velocity and posture, ramped and integrated to a pose."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.rotations import heading, quat, rotate, wrap
from robot_dynamics.core.geometry.vectors import add, clamp, cross, put, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.models.free_body import ORIENTATION, POSITION, SPIN, VELOCITY
from robot_dynamics.planning.gaits import Gait
from robot_dynamics.references.twist import TwistRamp, ramp
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.legged.references.walking_limits import LegLimits, gait_key
from robot_dynamics.robots.legged.references.walking_settings import Command, WalkingSettings

# The reference's state. Velocities are in the heading frame, and the height is above the ground.
VX, VY, YAW_RATE, HEIGHT, ROLL, PITCH, X, Y, YAW, STATE_SIZE = range(10)
# A row of the horizon, in the world frame.
AT_POSITION, AT_VELOCITY, AT_ANGLES, AT_YAW_RATE, ROW_SIZE = 0, 3, 6, 9, 10
# These are in units of the standing height h and the time √(h / g).
_RATES = np.array((0.3, 0.2, 0.2, 0.1, 0.15, 0.15))  # of change in VX … PITCH
_MAX_OFFSET, _MAX_YAW_OFFSET = 0.3, 0.25  # of the reference from the robot
MAX_SPEED = 1e3  # A larger command is scaled to this first, so that nothing overflows.


@kernel
def move_origin(x: Array, p_BC: Array) -> None:
    """Make the body state x that of another point of the body."""
    q_WB, lever = quat(x, ORIENTATION), vec(p_BC, 0)
    put(x, POSITION, add(vec(x, POSITION), rotate(q_WB, lever)))
    put(x, VELOCITY, add(vec(x, VELOCITY), rotate(q_WB, cross(vec(x, SPIN), lever))))


@kernel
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


@kernel
def _hold_near(state: Array, x: Array, offset: float, yaw_offset: float) -> None:
    """Keep the reference within these offsets [m] and [rad] of the body's state x."""
    dx, dy = state[X] - x[0], state[Y] - x[1]
    slack = 1.0 - offset / max(math.hypot(dx, dy), offset, 1e-12)
    state[X] -= slack * dx
    state[Y] -= slack * dy
    turn = wrap(state[YAW] - heading(quat(x, ORIENTATION)))
    state[YAW] += clamp(turn, -yaw_offset, yaw_offset) - turn


@kernel
def _fill_horizon(
    state: Array,
    target: Array,
    rates: Array,
    t: float,
    dt: float,
    wave: Array,
    plane: Array,
    rows: Array,
) -> None:
    """Fill a row every dt from time t on, changing `state`. `wave` is a sine's amplitude and w.

    The body keeps its height above the `plane`, which is as in `footing`, and leans with it.
    """
    for k in range(len(rows)):
        row, c, s = rows[k], math.cos(state[YAW]), math.sin(state[YAW])
        phase, ground = wave[1] * (t + k * dt), plane[0] + plane[1] * state[X] + plane[2] * state[Y]
        row[0], row[1] = state[X], state[Y]
        row[2] = ground + state[HEIGHT] + wave[0] * math.sin(phase)
        row[3], row[4] = c * state[VX] - s * state[VY], s * state[VX] + c * state[VY]
        row[5] = wave[0] * wave[1] * math.cos(phase) + plane[1] * row[3] + plane[2] * row[4]
        pitch = -math.atan(c * plane[1] + s * plane[2])
        roll = math.atan((c * plane[2] - s * plane[1]) * math.cos(pitch))
        row[6], row[7] = state[ROLL] + roll, state[PITCH] + pitch
        row[8], row[9] = state[YAW], state[YAW_RATE]
        _step(state, target, rates, dt)


class BodyMotion(TwistRamp):
    """The body's reference during a run. It obeys `schedule` until a `cmd_vel` clears that."""

    def __init__(
        self, model: QuadrupedSrb, settings: WalkingSettings, limits: LegLimits, start: Array
    ) -> None:
        h, T = model.parameters.standing_height, model.time_unit
        rates = _RATES * (h / T**2, h / T**2, 1 / T**2, h / T, 1 / T, 1 / T)
        rates[:HEIGHT] *= clamp(model.parameters.friction / 0.8, 0.1, 1.0)
        super().__init__(math.inf, start.copy(), rates)  # Its time starts with the first `follow`.
        self._limits, self._max_offset = limits, _MAX_OFFSET * h
        self._wave = np.array((settings.height_amplitude, math.tau / settings.height_period))
        self._posture = np.array((settings.height or h, settings.roll, settings.pitch))
        self.next_gait = self.gait = limits.gaits[gait_key(settings.gait)]
        self.schedule: list[Command] = []  # Those still to come, in order of time.
        self.plane = np.zeros(3)  # The ground, as `footing` gives it.
        self.target = self.limited()

    @property
    def moving(self) -> bool:
        """Whether the robot is asked to go anywhere, or is still braking."""
        return any(self.target[:3].tolist()) or max(map(abs, self.value[:3].tolist())) > 1e-9

    def limited(self) -> Array:
        """Also set `share`, which is how much of the twist the next gait can hold."""
        velocity = self.twist[[0, 1, 3]]
        self.share = self._share(velocity, self.next_gait)
        return np.append(
            velocity * min(self.share, self._share(velocity, self.gait)), self._posture
        )

    def step(self, dt: float) -> None:
        _step(self.value, self.target, self.rates, min(dt, 1.0))

    def obey(self, command: Command) -> None:
        """Change what a command gives, and keep the rest."""
        forward, left = command.linear or (None, None)
        twist, posture = (
            (forward, left, None, command.angular),
            (command.height, command.roll, command.pitch),
        )
        for values, given in ((self.twist, twist), (self._posture, posture)):
            for i, value in enumerate(given):
                values[i] = values[i] if value is None else clamp(value, -MAX_SPEED, MAX_SPEED)
        if command.gait:
            self.next_gait = self._limits.gaits[gait_key(command.gait)]
        self.target = self.limited()

    def follow(self, t: float, x: Array) -> None:
        """Move on to time t [s], at which the robot's body is in state x."""
        state = self.value
        if self.t == math.inf:  # A robot that isn't where the scenario starts it is taken as it is.
            if math.hypot(state[X] - x[0], state[Y] - x[1]) > self._max_offset:
                _hold_near(state, x, 0.0, 0.0)
            self.t = t
        while self.schedule and self.schedule[0].at <= t:
            self.advance(self.schedule[0].at)
            self.obey(self.schedule.pop(0))
        self.advance(t)
        _hold_near(state, x, self._max_offset, _MAX_YAW_OFFSET)
        # A slower gait takes over only once the robot has slowed to a speed that it can hold.
        if self.gait is not self.next_gait and self._share(state[:3], self.next_gait) > 0.95:
            self.gait = self.next_gait
            self.target = self.limited()

    def wait(self, t: float, x: Array) -> None:
        """As `follow`, for a robot that cannot walk yet. It will set off from rest, where it is."""
        self.follow(t, x)
        self.value[:HEIGHT] = 0.0
        _hold_near(self.value, x, 0.0, 0.0)

    def look_ahead(self, dt: float, rows: Array) -> None:
        """Fill `rows`, shape (n, ROW_SIZE), with the reference now and every dt [s] from now."""
        state = self.value.copy()
        _fill_horizon(state, self.target, self.rates, self.t, dt, self._wave, self.plane, rows)

    def _share(self, velocity: Array, gait: Gait) -> float:
        return self._limits.share(velocity, self._posture, gait)
