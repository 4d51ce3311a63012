"""Detect that a flying robot has crashed, or has not taken off."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.free_body import FALLEN_TILT, HARD_LANDING, VELOCITY
from robot_dynamics.plant.failures.detector import Context, Detector, Samples, previous, tilt_cosine
from robot_dynamics.plant.failures.tracking_errors import TrackingError

_REBOUND = 0.03  # [m] by which full thrust can lift a vehicle again between two samples
_TAKE_OFF_HEIGHT = 0.3  # [m] The height of a reference from which the robot must be off the ground.


class GroundCrash(Detector):
    """A flying robot meets the ground fast, in any direction, or on its side or back."""

    kind = "crash"
    every_step = True

    def __init__(self, context: Context) -> None:
        self._ground, self._last = context.ground, np.zeros((context.count, VELOCITY + 3))

    def reset(self, rows: Indices, x: Array) -> None:
        self._last[rows] = x[:, : VELOCITY + 3]

    def update(self, samples: Samples) -> Mask:
        x = samples.x[..., : VELOCITY + 3]
        height = x[..., 2] - self._ground
        if not (near := height < _REBOUND).any():
            self._last[:] = x[-1]
            return near
        before = previous(x, self._last)
        self._speed, self._upright = np.linalg.norm(before[..., VELOCITY:], axis=2), tilt_cosine(x)
        change = np.linalg.norm(x[..., VELOCITY:] - before[..., VELOCITY:], axis=2)
        hard = near & (np.minimum(self._speed, change) > HARD_LANDING)
        touches = (height <= 0.0) & (before[..., 2] > self._ground)
        return hard | (touches & (self._upright < math.cos(FALLEN_TILT)))

    def cause(self, k: int) -> str:
        tilt = math.degrees(math.acos(max(self._upright[k, 0], -1.0)))
        speed = self._speed[k, 0]
        return f"the robot crashed: it hit the ground at {speed:.1f} m/s, tilted by {tilt:.0f}°,"


class StillOnGround(TrackingError):
    """The height of the reference above a robot that is on the ground."""

    description = "it is on the ground, # m too low"

    def update(self, samples: Samples) -> tuple[Array, Array]:
        z = samples.x[..., 2]
        below = np.where(z <= self.context.ground, samples.wanted[..., 2] - z, 0.0)
        return below, np.maximum(_TAKE_OFF_HEIGHT, 0.5 * below)
