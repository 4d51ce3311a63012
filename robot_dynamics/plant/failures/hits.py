"""Detect that a model without contact forces has hit something."""

from __future__ import annotations

import math
from collections.abc import Callable

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.plant.failures.detector import Detector, Samples
from robot_dynamics.plant.swept.sweep import SPEED, TILT, TIME, WHAT


class Hit(Detector):
    """Reports what the steps have noted. `hits` gives each copy's `Sweep.memory`, and the names."""

    kind = "crash"
    every_step = True

    def __init__(self, hits: Callable[[], tuple[Array, list[str]]]) -> None:
        self._hits = hits

    def reset(self, rows: Indices, x: Array) -> None:
        pass

    def update(self, samples: Samples) -> Mask:
        time = self._hits()[0][:, TIME]
        found: Mask = (time > 0.0) & (samples.time >= time - 1e-9)
        return found

    def cause(self, k: int) -> str:
        (first, *_), names = self._hits()
        tilt = f", tilted by {math.degrees(first[TILT]):.0f}°," * bool(first[TILT] >= 0.0)
        return (
            f"the robot crashed: it hit {names[int(first[WHAT])]} at {first[SPEED]:.1f} m/s{tilt}"
        )
