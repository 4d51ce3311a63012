"""Crashes of a quadrotor into the ground, and of any robot into an obstacle."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.free_body import VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.plant.failures.detector import Detector, Samples, previous, upright
from robot_dynamics.robots.legged.models.quadruped_srb import FALLEN_TILT

_HARD_LANDING = 2.0  # [m/s]
_REBOUND = 0.03  # [m] by which full thrust can lift a vehicle again between two samples
_GRAZE = 0.05  # The depth that is no crash yet, as a share of the smallest obstacle's radius.


class GroundCrash(Detector):
    """A flying robot meets the ground fast, in any direction, or on its side or back."""

    kind = "crash"

    def __init__(self, count: int, ground: float) -> None:
        self._ground, self._last = ground, np.zeros((count, VELOCITY + 3))

    def reset(self, rows: Indices, x: Array) -> None:
        self._last[rows] = x[:, : VELOCITY + 3]

    def update(self, samples: Samples) -> Mask:
        x = samples.x[..., : VELOCITY + 3]
        before = previous(x, self._last)
        height = x[..., 2] - self._ground
        if not (near := height < _REBOUND).any():
            return near
        self._speed, self._upright = np.linalg.norm(before[..., VELOCITY:], axis=2), upright(x)
        change = np.linalg.norm(x[..., VELOCITY:] - before[..., VELOCITY:], axis=2)
        hard = near & (np.minimum(self._speed, change) > _HARD_LANDING)
        touches = (height <= 0.0) & (before[..., 2] > self._ground)
        return hard | (touches & (self._upright < math.cos(FALLEN_TILT)))

    def cause(self, k: int) -> str:
        tilt = math.degrees(math.acos(max(self._upright[k, 0], -1.0)))
        speed = self._speed[k, 0]
        return f"the robot crashed: it hit the ground at {speed:.1f} m/s, tilted by {tilt:.0f}°,"


class ObstacleCrash(Detector):
    """A robot enters an obstacle. One that starts inside may leave it first."""

    kind = "crash"
    clearance: Array  # (T, N) [m] in the last update

    def __init__(self, model: Model, count: int, obstacles: Array) -> None:
        self._model, self._obstacles = model, obstacles
        self._depth = _GRAZE * obstacles[:, -1].min()
        self._inside = np.zeros(count)

    def reset(self, rows: Indices, x: Array) -> None:
        self._inside[rows] = self._clearances(x) < -self._depth

    def update(self, samples: Samples) -> Mask:
        x = samples.x
        self.clearance = self._clearances(x.reshape(-1, x.shape[2])).reshape(x.shape[:2])
        inside = self.clearance < -self._depth
        return inside & (previous(inside.astype(np.float64), self._inside) == 0.0)

    def cause(self, k: int) -> str:
        return "the robot crashed into an obstacle"

    def _clearances(self, xs: Array) -> Array:
        pieces = np.array_split(xs, 1 + len(xs) // 200)  # Their slopes come too, and are large.
        gaps = (self._model.clearances(piece, self._obstacles)[0] for piece in pieces)
        return np.concatenate([gap.min(axis=1, initial=np.inf) for gap in gaps])
