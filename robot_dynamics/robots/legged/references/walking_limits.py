"""What a quadruped's legs can give: which gaits, which postures, and how fast."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, Key, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.planning.gaits import Gait, gaits_for
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.legged.references.walking_settings import WalkingSettings

LOWEST, HIGHEST = 0.55, 0.9  # of the standing height, and of the leg's length
# Forward, sideways and turning, in units of the standing height h and the time √(h / g).
_TOP_SPEEDS = np.array((1.9, 0.7, 0.68))
_STRIDE_SHARE = 1.55  # of a leg's horizontal reach, that the body may travel in one stance
_SWING_SHARE = 0.8  # of the speed that the motors can give a foot
_CORNERING_SHARE = 0.4  # of μ g, for speed × yaw rate


class LegLimits:
    """Checks and scales commands. `foot_speed` [m/s] is the most that the motors give a foot."""

    def __init__(self, model: QuadrupedSrb, settings: WalkingSettings, foot_speed: float) -> None:
        self._model, self._foot_speed = model, foot_speed
        self._amplitude = settings.height_amplitude
        h, T = model.parameters.standing_height, model.time_unit
        self._top_speeds = _TOP_SPEEDS * (h / T, h / T, 1 / T)
        self.gaits = gaits_for(T) | {gait_key(name): gait for name, gait in settings.gaits.items()}
        for name, gait in settings.gaits.items():
            reserved = "'stand' cannot be changed. Choose another name."
            if error := reserved if gait_key(name) == "stand" else gait.timing_error(T):
                raise InputError(f"the gait '{name}' makes no sense: {error}", "gaits", name)
        self.numbered = list(self.gaits.values())

    def number(self, name: str) -> int:
        """Return the index in `numbered` of a gait, or of the first that is equal to it."""
        return self.numbered.index(self.gaits[gait_key(name)])

    def share(self, velocity: Array, posture: Array, gait: Gait) -> float:
        """Return the largest share, up to 1, of (vx, vy, yaw rate) that a gait can hold.

        The posture is the body's height [m], roll and pitch [rad].
        """
        robot, (vx, vy, yaw_rate) = self._model.parameters, velocity.tolist()
        if gait.duty == 1:
            return float(max(abs(vx), abs(vy), abs(yaw_rate)) < 1e-6)
        hip_x, hip_y = robot.hip_offset
        hip_speed = math.hypot(abs(vx) + abs(yaw_rate) * hip_y, abs(vy) + abs(yaw_rate) * hip_x)
        highest = self._highest_hip(*posture.tolist())
        reach = math.sqrt(robot.leg_length**2 - highest**2)
        loads = (
            math.hypot(*(velocity / self._top_speeds)) / gait.speed_share,
            hip_speed * gait.duty * gait.period / (_STRIDE_SHARE * reach),
            # A swing's cubic peaks at 1.5 times its mean speed, and the hip moves along with it.
            hip_speed * (1.5 / (1.0 - gait.duty) - 1.0) / (_SWING_SHARE * self._foot_speed),
            math.sqrt(
                math.hypot(vx, vy)
                * abs(yaw_rate)
                / (_CORNERING_SHARE * max(robot.friction, 0.01) * robot.gravity)
            ),
        )
        return 1.0 / max(1.0, *loads)

    def refusal(self, name: str) -> str:
        """Say why the robot cannot use the gait of this name, if it cannot."""
        if (gait := self.gaits.get(gait_key(name))) is None:
            return f"unknown gait '{name[:40]}'. {choices(name, self.gaits)}"
        strength = self._model.parameters.max_foot_force / self._model.weight
        # A robot that is too weak to stand has an error of its own.
        overload = "" if self._model.weakness() else gait.overload(strength)
        return overload and f"in the gait '{name}' {overload}"

    def _highest_hip(self, height: float, roll: float, pitch: float) -> float:
        hip_x, hip_y = self._model.parameters.hip_offset
        tilt = hip_x * abs(math.sin(pitch)) + hip_y * abs(math.sin(roll))
        return height + self._amplitude + tilt

    def check(self, commands: list[tuple[Key, Any]]) -> None:
        """Refuse a gait or a posture that the legs cannot give, in the settings or a command."""
        robot = self._model.parameters
        low, high = LOWEST * robot.standing_height, HIGHEST * robot.leg_length
        posture = {"height": robot.standing_height, "roll": 0.0, "pitch": 0.0}
        for key, command in commands:
            if command.gait is not None and (refusal := self.refusal(command.gait)):
                raise InputError(refusal, *key, "gait")
            posture |= {k: getattr(command, k) for k in posture if getattr(command, k) is not None}
            lowest, highest = posture["height"] - self._amplitude, self._highest_hip(**posture)
            if lowest < low or highest > high:
                raise InputError(
                    f"the body would be as low as {lowest:.3g} m and a hip as high as {highest:.3g}"
                    f" m. Keep them between {low:.3g} and {high:.3g} m, with height,"
                    " height_amplitude, roll and pitch.",
                    *key,
                )


def gait_key(name: str) -> str:
    """Return a gait's name as it is looked up, such as flying_trot for 'Flying trot'."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())
