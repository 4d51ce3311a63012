"""Motions in the plane: how references write them, and which of them a model can make."""

from __future__ import annotations

import math
from dataclasses import dataclass

# The columns of a motion: pose, signed speed, yaw rate, curvature and acceleration.
X, Y, HEADING, SPEED, YAW_RATE, CURVATURE, ACCELERATION, MOTION_SIZE = range(8)


@dataclass(frozen=True)
class Envelope:
    """References plan within these."""

    max_speed: float = math.inf  # [m/s]
    max_acceleration: float = math.inf  # [m/s²]
    max_yaw_rate: float = math.inf  # [rad/s]
    min_radius: float = 0.0  # [m]; zero if it can turn on the spot
    fixed_speed: bool = False  # Whether it always goes at `max_speed`.
