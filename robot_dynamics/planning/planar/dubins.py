"""Shortest paths of bounded curvature between two poses (Dubins, 1957).

Each is one of six words of three pieces: Left and Right arcs of the least radius, and Straights.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

Pose = Sequence[float]  # x, y [m] and heading [rad]
TURNS = {"L": 1.0, "S": 0.0, "R": -1.0}
_ROUNDING = 1e-9


def shortest(start: Pose, goal: Pose, radius: float) -> tuple[str, list[float]]:
    """Return the word of the shortest path, and the length [m] of each of its pieces."""
    return min(candidates(start, goal, radius), key=lambda path: sum(path[1]))


def candidates(start: Pose, goal: Pose, radius: float) -> Iterator[tuple[str, list[float]]]:
    """Yield every word that joins the poses, found from the circles that they turn on."""
    for word in ("LSL", "RSR", "LSR", "RSL", "LRL", "RLR"):
        first, middle, last = (TURNS[letter] for letter in word)
        (ax, ay), (bx, by) = _centre(start, first * radius), _centre(goal, last * radius)
        distance = math.hypot(bx - ax, by - ay)
        bearing = math.atan2(by - ay, bx - ax) if distance > _ROUNDING * radius else start[2]
        if middle:  # A third circle touches both; its arc is the longer way round.
            if distance > 4.0 * radius:
                continue
            opening = math.acos(distance / (4.0 * radius))
            leave = bearing + first * (opening + math.pi / 2)
            arrive = bearing - first * (opening + math.pi / 2)
            between = radius * (math.pi + 2.0 * opening)
        else:  # A tangent, which crosses between the circles if they turn opposite ways.
            offset = (first - last) * radius
            if distance < abs(offset) * (1.0 - _ROUNDING):
                continue
            between = math.sqrt(max(distance**2 - offset**2, 0.0))
            leave = arrive = bearing + math.atan2(offset, between)
        turns = _angle(first * (leave - start[2])), _angle(last * (goal[2] - arrive))
        yield word, [radius * turns[0], between, radius * turns[1]]


def _centre(pose: Pose, radius: float) -> tuple[float, float]:
    return pose[0] - radius * math.sin(pose[2]), pose[1] + radius * math.cos(pose[2])


def _angle(turn: float) -> float:
    """Bring a turn into [0, 2π), where a rounding error below zero is no full circle."""
    turn %= math.tau
    return 0.0 if turn > math.tau - 1e-7 else turn
