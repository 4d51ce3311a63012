"""The MPC's inbox for `footing`, in which real legs say where the soles and the ground are."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import Inbox, JointBuffer
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import SECOND, JointState, by_name
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.world.fixed.geometry import Fixed
from robot_dynamics.world.heights import height_under
from robot_dynamics.world.terrain import Ground, static_geometry

_TIMEOUT = 0.25  # [s] after which real legs count as gone


def footing_buffer() -> JointBuffer:
    """Return room for a `footing`."""
    return JointBuffer(JointState(0, feet.FOOTING_NAMES, np.zeros(len(feet.FOOTING_NAMES))))


class Footing(Inbox):
    """`soles` and `plane` are parts of the latest signal."""

    soles: Matrix  # (feet, 3)
    plane: Array
    valid_until: float = -math.inf  # [s] It is past while the legs are not up, or are silent.

    def __init__(self) -> None:
        self.buffer = footing_buffer()
        soles, self.plane = np.split(self.buffer.values, [feet.GROUND])
        self.soles = soles.reshape(-1, 3)

    def receive(self, signal: JointState, now: int) -> None:
        """Take a signal with any names, in any order."""
        values = by_name(signal.position, signal.name, feet.FOOTING_NAMES)
        self.buffer.stamp = signal.stamp
        self.buffer.values[:] = math.nan if values is None else values
        self.take(now)

    @method
    def take(self, now: int) -> None:
        values, total = self.buffer.values, 0.0
        for i in range(len(values)):
            total += values[i]
        until = self.buffer.stamp / SECOND + _TIMEOUT
        self.valid_until = until if math.isfinite(total) else -math.inf


class KnownTerrain(Record):
    """The terrain that the controller is told of, for a body whose legs send no `footing`."""

    _g: Array

    def __init__(self, ground: Ground, fixed: tuple[Fixed, ...]) -> None:
        self._g = static_geometry(ground, fixed).array

    @method
    def under(self, x: Array) -> float:
        """Return its height [m] under a body state."""
        return height_under(self._g, vec(x, 0))
