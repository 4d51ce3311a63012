"""Reducing one solid's contacts with many pieces to those that matter."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import cross, dot, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody.algorithms.spatial import step_along
from robot_dynamics.world.collision.collision import CONTACT_SIZE, FORCE, GAP, NORMAL, POINT
from robot_dynamics.world.collision.convex import unit

_SAME_POINT, _SAME_COSINE = 1e-5, math.cos(2e-3)  # [m], and of an angle between normals
_FIRST_ANGLE = 0.01  # [rad] within which normals form a group, at first
_DIRECTIONS = 8
_MARK = FORCE  # A column that is still unused. It holds one of the following.
_UNSEEN, _IN_GROUP, _DROPPED, _KEPT = range(4)


@inline
def _move(found: Array, source: int, target: int) -> None:
    for k in range(CONTACT_SIZE):
        found[target, k] = found[source, k]


@routine
def keep_if_new(found: Array, count: int, row: int) -> int:
    """Append a later row to the first `count`, unless they have its like. Return the new count."""
    p, normal = vec(found[row], POINT), vec(found[row], NORMAL)
    for i in range(count):
        offset = cross(sub(vec(found[i], POINT), p), normal)
        if (
            dot(offset, offset) < _SAME_POINT**2
            and dot(vec(found[i], NORMAL), normal) > _SAME_COSINE
        ):
            _move(found, row if found[row, GAP] < found[i, GAP] - _SAME_POINT else i, i)
            return count
    _move(found, row, count)
    return count + 1


@inline
def _reduce_group(found: Array, first: int, cosine: float) -> None:
    """Of the contacts with about this one's normal, keep the deepest and the outermost."""
    normal = vec(found[first], NORMAL)
    u = unit(cross(normal, (0.83, 0.47, 0.29) if abs(normal[0]) < 0.6 else (0.29, 0.47, 0.83)))
    v, deepest = cross(normal, u), first
    for i in range(first, len(found)):
        if found[i, _MARK] == _UNSEEN and dot(vec(found[i], NORMAL), normal) >= cosine:
            found[i, _MARK] = _IN_GROUP
            deepest = i if found[i, GAP] < found[deepest, GAP] - _SAME_POINT else deepest
    kept = found[first:]
    for _ in range(_DIRECTIONS):
        best, highest = 0, -math.inf
        for i in range(len(kept)):
            height = dot(vec(kept[i], POINT), u)
            if abs(kept[i, _MARK]) == _IN_GROUP and height > highest:
                best, highest = i, height
        kept[best, _MARK] = -_IN_GROUP
        u, v = unit(step_along(u, 1.0, v)), unit(step_along(v, -1.0, u))
    found[deepest, _MARK] = -_IN_GROUP
    for i in range(len(kept)):
        if abs(kept[i, _MARK]) == _IN_GROUP:
            kept[i, _MARK] = _KEPT if kept[i, _MARK] < 0 else _DROPPED


@routine
def reduce(found: Array, count: int, most: int) -> int:
    """Reduce contacts to at most this many, which must be 9 or more, and return how many remain."""
    angle = _FIRST_ANGLE
    while count > most:
        for i in range(count):
            found[i, _MARK] = _UNSEEN
        kept = 0
        for i in range(count):
            if found[i, _MARK] == _UNSEEN:
                _reduce_group(found[:count], i, math.cos(angle) if angle < math.pi else -2.0)
            if found[i, _MARK] == _KEPT:
                _move(found, i, kept)
                kept += 1
        count, angle = kept, 3.0 * angle
    return count
