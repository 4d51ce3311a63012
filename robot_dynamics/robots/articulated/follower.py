"""A user's reference as a motion of a URDF robot's joints."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array
from robot_dynamics.models.model import Multibody
from robot_dynamics.planning.joints.joint_motion import Spline
from robot_dynamics.planning.joints.joint_moves import travel_time
from robot_dynamics.references.follower import Follower
from robot_dynamics.references.samples import Samples
from robot_dynamics.robots.articulated.references import START_TOLERANCE, Waypoints

_BLOCKS = "joint_position", "joint_velocity"
_SHORTEST_FADE = 1.0  # [s]


class _Joined(Spline):
    """The samples, plus a spline for the gap from joints at rest at `start`, which fades."""

    def __init__(self, model: Multibody, samples: Samples, start: Array) -> None:
        self._samples, gap = samples, np.zeros((3, 2, len(start)))
        gap[:, 0] = -samples.motion(np.zeros(1), *_BLOCKS)[:3, 0]
        gap[0, 0] += start
        if np.abs(gap[:2, 0]).max() < START_TOLERANCE:
            gap[2] = 0.0  # Fading in the acceleration would lead the joints off the reference.
        span = max(_SHORTEST_FADE, 1.25 * travel_time(model, gap[0, 0]))
        super().__init__(np.array((0.0, span)), *gap)
        self.end = max(span, samples.end or np.inf)

    def sample(self, times: Array) -> Array:
        wanted = self._samples.motion(times, *_BLOCKS)[:3]
        return wanted + super().sample(times) if times.min() < self.times[-1] else wanted


class JointFollower(Follower, Waypoints):
    """Follows the joints' positions on the run's own clock, until a `joint_trajectory` comes."""

    model: Multibody

    def begin(self, x0: Array, placed: bool) -> Array:
        self._sample_from(x0)
        return super().begin(x0, placed)

    def take_over(self, x: Array) -> None:
        self._sample_from(x)
        super().take_over(x)

    def check(self, duration: float | None) -> None:
        times, (low, high) = self.checked_times(duration), self.model.robot.position_limits
        q = self._first.sample(times)[0]
        for row, i in np.argwhere((q < low - 1e-3) | (q > high + 1e-3))[:1]:
            self.warnings.append(
                f"the reference takes {self.model.joint_names[i]} beyond its limits"
                f" [{low[i]:g}, {high[i]:g}] from t = {times[row]:.2f} s"
            )
        if excess := self._broken_limit(self._first, 0.0, times[-1]):
            self.warnings.append(f"the reference {excess}")

    def _sample_from(self, x0: Array) -> None:
        if not self.model.joint_names:
            raise InputError("this robot has no joints to move.", "type")
        self.samples = Samples(self.user, [self.model.space.blocks[n] for n in _BLOCKS], x0)
        self.samples.require(_BLOCKS[0])

    def _plan(self, start: Array) -> Spline:
        return _Joined(self.model, self.samples, start)
