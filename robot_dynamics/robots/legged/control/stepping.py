"""When a quadruped steps: to go somewhere, and to catch itself after a push."""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array
from robot_dynamics.models.free_body import SPIN, VELOCITY
from robot_dynamics.planning.gaits import Gait
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.legged.references.walking import Walking

# These are in units of the standing height h and the time √(h / g).
_PUSH_THRESHOLD = 0.25  # distance of the capture point from the feet's middle at which it steps
_STILL_SPEED, _STILL_TIME = 0.06, 2.0  # speed below which, for this long, it stands again
_SETTLING_TIME = 1.2  # time for the estimate to settle, before the feet are placed by it


class Stepping:
    """Chooses the gait. Its methods take a time t [s] and the body's state x."""

    def __init__(self, model: QuadrupedSrb, reference: Walking) -> None:
        self._reference = reference
        self._height, self._time_unit = model.parameters.standing_height, model.time_unit
        self._first: float | None = None  # When the first estimate came [s].
        self._last_moving = -math.inf  # When it was last asked to step, or was not still [s].

    def skip_settling(self) -> None:
        """Real legs say where their feet are, so there is no estimate to wait for."""
        self._first = -math.inf

    def may_begin(self, t: float, x: Array) -> bool:
        """The feet are taken to be under the hips, which needs a settled estimate, or steps."""
        self._first = t if self._first is None else self._first
        self._last_moving, T = -math.inf, self._time_unit
        pushed = math.hypot(*x[VELOCITY:SPIN]) * T > _PUSH_THRESHOLD * self._height
        return self._reference.motion.moving or pushed or t - self._first > _SETTLING_TIME * T

    def gait(self, t: float, x: Array, present: Gait, feet: Array) -> tuple[Gait, bool]:
        """Return the gait to use now, and whether it is wanted because of a push."""
        reference, h, T = self._reference, self._height, self._time_unit
        if reference.motion.gait.duty < 1 and (
            reference.motion.moving or reference.settings.step_in_place
        ):
            self._last_moving = t
            return reference.motion.gait, False

        vx, vy = x[VELOCITY : VELOCITY + 2].tolist()
        if present.duty < 1:
            if max(math.hypot(vx, vy) * T / h, abs(x[SPIN + 2]) * T) > _STILL_SPEED:
                self._last_moving = t
            # Only the trot comes to rest between steps, so every gait stops by way of it.
            still = t - self._last_moving > _STILL_TIME * T
            return reference.gaits["stand" if still else "trot"], False

        middle = feet.sum(axis=0) / len(feet)
        offset = math.hypot(x[0] + T * vx - middle[0], x[1] + T * vy - middle[1])
        if offset > _PUSH_THRESHOLD * h or abs(x[SPIN + 2]) * T > _PUSH_THRESHOLD:
            self._last_moving = t
            return reference.gaits["trot"], True
        return present, False
