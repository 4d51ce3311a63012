"""A user's reference as commands for a walking robot."""

from __future__ import annotations

import cmath

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.geometry.space import Block, scalar
from robot_dynamics.core.jit import Array
from robot_dynamics.references.follower import Follower
from robot_dynamics.references.samples import Samples
from robot_dynamics.robots.legged.references.walking import Walking
from robot_dynamics.robots.legged.references.walking_motion import YAW, BodyMotion, X, Y
from robot_dynamics.robots.legged.references.walking_settings import Command

_POSTURE = scalar("height", "m"), scalar("roll", "rad"), scalar("pitch", "rad")
_BLOCKS = (
    Block("position", "m", ("x", "y")),
    scalar("heading", "rad"),
    Block("linear", "m/s", ("forward", "left")),
    scalar("angular", "rad/s"),
    *_POSTURE,
)
_PERIOD = 0.05  # [s] between commands
_GAIN = 1.0  # [1/s] from an error in the pose to a velocity, which is slow beside the ramps
_AT_REST = 0.01  # [m/s] and [rad/s] below which the robot stops stepping


class _FollowingMotion(BodyMotion):
    """Makes each command when it is due, until `cmd_vel` takes over."""

    samples: Samples | None = None

    def command(self, velocity: Array, expiry: float) -> None:
        self.samples = None
        super().command(velocity, expiry)

    def _obey_next(self) -> None:
        if not self.samples:
            return super()._obey_next()
        t = max(self._next_at, self.t)
        blocks = {name: rows[:2, 0] for name, rows in self.samples.at(np.array((t,))).items()}
        given = {name: blocks[name][0, 0] for name in blocks.keys() & {b.name for b in _POSTURE}}
        linear = complex(*blocks["linear"][0]) if "linear" in blocks else 0j
        angular = blocks["angular"][0, 0] if "angular" in blocks else 0.0
        if "position" in blocks:
            position, velocity = (complex(*row) for row in blocks["position"])
            velocity += _GAIN * (position - complex(self.state[X], self.state[Y]))
            linear = velocity / cmath.rect(1.0, self.state[YAW])
        if "heading" in blocks:
            heading, angular = blocks["heading"][:, 0]
            angular += _GAIN * wrap(heading - self.state[YAW])
        if "linear" not in blocks and "angular" not in blocks:
            moves = max(abs(linear), abs(angular)) > _AT_REST
            linear, angular = moves * linear, moves * angular
        given |= {"linear": (linear.real, linear.imag), "angular": angular}
        self.obey(Command.model_construct(at=t, **given))
        self._next_at = (round(t / _PERIOD) + 1) * _PERIOD


class WalkingFollower(Follower, Walking):
    """Commands the velocities that a reference gives, or those that lead along its poses."""

    shared_keys = ("stamped", "timeout", "gait", "gaits", "step_in_place")
    motion_class = _FollowingMotion
    motion: _FollowingMotion

    def commands(self) -> list[Command]:
        return [Command(at=0, angular=0.0)]  # It stands for the first that the motion makes.

    def begin(self, x0: Array, placed: bool) -> Array:
        self.samples = samples = Samples(self.user, _BLOCKS, x0)
        self.end = samples.end
        for pose, rate in (("position", "linear"), ("heading", "angular")):
            if {pose, rate} <= samples.space.blocks.keys():
                name = type(self.user).__name__
                raise InputError(f"{name}.at returns both '{pose}' and '{rate}'. Keep one.")
        return super().begin(x0, placed)

    def reset(self) -> None:
        super().reset()
        self.motion.samples = self.samples

    def check(self, duration: float | None) -> None:
        times = self.checked_times(duration)
        blocks = self.samples.at(times)
        given = {b.name: blocks[b.name][0, :, 0] for b in _POSTURE if b.name in blocks}
        for row in range(len(times) * bool(given)):
            posture = {name: values[row] for name, values in given.items()}
            try:
                self.limits.check([((), Command.model_construct(at=0.0, **posture))])
            except InputError as error:
                problem = error.problem.replace(" height_amplitude,", "")
                raise InputError(f"at t = {times[row]:.2f} s {problem}") from None
        velocities, zeros = np.zeros((len(times), 3)), np.zeros((2, len(times), 1))
        if "position" in blocks:
            heading = blocks.get("heading", zeros + self._start[YAW])[0, :, 0]
            forward = blocks["position"][1] @ (1, 1j) / np.exp(1j * heading)
            velocities[:, :2] = np.column_stack((forward.real, forward.imag))
        elif "linear" in blocks:
            velocities[:, :2] = blocks["linear"][0]
        velocities[:, 2:] = blocks.get("heading", zeros)[1] + blocks.get("angular", zeros)[0]
        gait = self.limits.numbered[self.limits.number(self.settings.gait)]
        standing = np.array((self.model.parameters.standing_height, 0.0, 0.0))
        for t, velocity in zip(times[::5], velocities[::5], strict=True):
            if (share := self.limits.share(velocity, standing, gait)) < 0.999:
                self.warnings.append(
                    f"the robot cannot hold the reference's velocity at t = {t:.2f} s in that gait,"
                    f" so it is scaled back to {share:.0%}"
                )
                break

    def preview(self, now: float) -> Array:
        follows = self.motion.samples and "position" in self.samples.space.blocks
        return np.add(self.drawn(now), (0, 0, self.ground)) if follows else np.empty((0, 3))
