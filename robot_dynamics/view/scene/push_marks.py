"""Marks for the pushes on one robot: the scenario's, and those that are sent during the run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.core.signals import SECOND, Array, Wrench, finite, nanoseconds
from robot_dynamics.plant.settings import Event

_MIN_DURATION = 6 * SECOND // 10  # A push itself is too short to be seen.
_ARROW: Color = (0.0, 0.62, 0.65, 1.0)
_BALL: Color = (0.0, 0.62, 0.65, 0.3)
_AXES = ("x", "y", "z")


class _Push(NamedTuple):
    start: int  # [ns]
    end: int
    direction: Array  # (3,) in the world frame; zero for a torque, or a shift of a joint
    link: str | None = None


class PushMarks:
    """An arrow points at where a push acts. One that has no direction is a ball there."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._planned = [_planned(e) for e in events if e.push or e.twist or e.shift]
        self.reset()

    def reset(self) -> None:
        self._sent: list[_Push] = []  # The latest one.

    def add(self, signal: Any, now: int) -> None:
        """Note a `push` or a `shift` that has just been sent."""
        if isinstance(signal, Wrench):
            direction = signal.force
        else:
            change = dict(zip(signal.name, signal.position, strict=False))
            blocks = ("position", "velocity")
            direction = np.array([sum(change.get(f"{b}.{a}", 0.0) for b in blocks) for a in _AXES])
        if finite(direction):
            self._sent = [_Push(now, now + _MIN_DURATION, direction)]

    def shapes(self, now: int, size: float, place: Callable[[str | None], Any]) -> list[Shape]:
        """Return the marks at `now` [ns], for a robot of this size [m]. `place` locates a link."""
        found = []
        for push in (p for p in self._planned + self._sent if p.start <= now < p.end):
            point = np.array(place(push.link))
            if length := np.linalg.norm(push.direction):
                ends = point - np.outer((1.4, 0.4), size * push.direction / length)
                widths = 0.06 * size, 0.18 * size, 0.0
                found.append(Shape("pushes", "arrow", widths, _ARROW, points=ends.tolist()))
            else:
                found.append(Shape("pushes", "sphere", (0.6 * size,) * 3, _BALL, point.tolist()))
        return found


def _planned(event: Event) -> _Push:
    start, direction = nanoseconds(event.at), np.array(event.push or (0.0, 0.0, 0.0))
    return _Push(
        start, start + max(_MIN_DURATION, nanoseconds(event.duration)), direction, event.link
    )
