"""When a quadruped steps: to go somewhere, and to catch itself after a push."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import norm, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.models.free_body import SPIN, VELOCITY
from robot_dynamics.robots.legged.control.contacts import ContactSchedule
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb
from robot_dynamics.robots.legged.references.walking import Walking
from robot_dynamics.robots.legged.references.walking_motion import BodyMotion

# These are in units of the standing height h and the time √(h / g).
_PUSH_THRESHOLD = 0.25  # distance of the capture point from the feet's middle at which it steps
_STILL_SPEED, _STILL_TIME = 0.06, 2.0  # speed below which, for this long, it stands again
_SETTLING_TIME = 1.2  # time for the estimate to settle, before the feet are placed by it


class Stepping(Record):
    """Chooses the gait. Its methods take a time t [s] and the body's state x."""

    is_urgent: bool  # Whether the last gait that it chose is wanted because of a push.
    settled_at: float = math.inf  # When the estimate settles [s], once the first has come.
    _last_moving: float = -math.inf  # When it was last asked to step, or was not still [s].
    _motion: BodyMotion
    _in_place: bool
    _height: float
    _time_unit: float
    _stand: int  # The numbers of these gaits.
    _trot: int

    def __init__(self, model: QuadrupedSrb, reference: Walking) -> None:
        self._motion, self._in_place = reference.motion, reference.settings.step_in_place
        self._height, self._time_unit = model.parameters.standing_height, model.time_unit
        self._stand, self._trot = map(reference.limits.number, ("stand", "trot"))

    @method
    def may_begin(self, t: float, x: Array) -> bool:
        """The feet are taken to be under the hips, which needs a settled estimate, or steps."""
        self._last_moving, T = -math.inf, self._time_unit
        if self.settled_at == math.inf:
            self.settled_at = t + _SETTLING_TIME * T
        pushed = norm(vec(x, VELOCITY)) * T > _PUSH_THRESHOLD * self._height
        return self._motion.is_moving() or pushed or t > self.settled_at

    @method
    def gait(self, t: float, x: Array, contacts: ContactSchedule, feet: Matrix) -> int:
        """Return the number of the gait to use now."""
        motion, h, T = self._motion, self._height, self._time_unit
        self.is_urgent = False
        if motion.steps and (motion.is_moving() or self._in_place):
            self._last_moving = t
            return motion.gait

        vx, vy, turning = x[VELOCITY], x[VELOCITY + 1], abs(x[SPIN + 2]) * T
        if contacts.steps:
            if max(math.hypot(vx, vy) * T / h, turning) > _STILL_SPEED:
                self._last_moving = t
            # Only the trot comes to rest between steps, so every gait stops by way of it.
            return self._stand if t - self._last_moving > _STILL_TIME * T else self._trot

        dx, dy = x[0] + T * vx, x[1] + T * vy
        for foot in range(len(feet)):
            dx, dy = dx - feet[foot, 0] / len(feet), dy - feet[foot, 1] / len(feet)
        if math.hypot(dx, dy) > _PUSH_THRESHOLD * h or turning > _PUSH_THRESHOLD:
            self._last_moving, self.is_urgent = t, True
            return self._trot
        return contacts.gait
