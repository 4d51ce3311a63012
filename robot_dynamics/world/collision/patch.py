"""The patch of contacts between two convex shapes.

Each shape shows the other a face. Seen along the normal, the outline of each face is clipped to
the other. Of these candidates the four that span the largest area are kept, and the deepest.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import (
    Vec,
    add,
    clamp,
    cross,
    dot,
    norm,
    put,
    scale,
    sub,
    vec,
)
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody.algorithms.spatial import step_along, turn
from robot_dynamics.world.collision.collision import add_contact
from robot_dynamics.world.collision.convex import (
    RIM_POINTS,
    Convex,
    Face,
    face_toward,
    tread_point,
    unit,
)
from robot_dynamics.world.collision.distance import Separation, along
from robot_dynamics.world.collision.features import UPRIGHT_COSINE
from robot_dynamics.world.collision.gjk import TOLERANCE
from robot_dynamics.world.collision.hulls import MAX_VERTICES
from robot_dynamics.world.collision.solids import CYLINDER, REVOLVED, ROUND

PATCH_KEYS = 8
# A candidate has a point midway between the shapes, a normal and a gap. A row of an outline has a
# corner, and the inward normal of the side from it, scaled to give 1 at the face's centre.
_POINT, _NORMAL, _GAP, _ROW_SIZE = 0, 3, 6, 7
_OUTLINE_ROWS = MAX_VERTICES + 1
_OVERHANG = 1e-6  # of a face's size. Equal faces that are stacked then keep their corners.
_STEEPEST = 0.1  # The cosine of the tilt beyond which a face is only an outline.
_FLAT_COSINE = math.cos(2e-3)
_PARALLEL_COSINE = 0.98
_DEEPER = 1e-7  # [m] by which the deepest point must be below the others to be added
_APART = 1e-5  # [m] that a point must be from the others, or from the line between two
_OBLIQUE = (0.83, 0.47, 0.29)  # So that the corners of a regular shape do not tie.


@inline
def _add(found: Array, count: int, p: Vec, normal: Vec, gap: float) -> int:
    put(found[count], _POINT, p)
    put(found[count], _NORMAL, normal)
    found[count, _GAP] = gap
    return count + 1


@inline
def _within_disc(p: Vec, edge: Vec, radius: float) -> tuple[float, float]:
    """Return the range of t in [0, 1] for which p + t edge is within a radius of the origin."""
    square, middle = dot(edge, edge), -dot(p, edge)
    spare = (radius * (1.0 + _OVERHANG)) ** 2 - dot(p, p)
    if square == 0.0:
        return 0.0, 1.0 if spare >= 0.0 else -1.0
    width = middle * middle + square * spare
    if width < 0.0:
        return 0.0, -1.0
    width = math.sqrt(width)
    return max((middle - width) / square, 0.0), min((middle + width) / square, 1.0)


@inline
def _within_polygon(p: Vec, edge: Vec, sides: Array) -> tuple[float, float]:
    """As `_within_disc`, for a polygon around the origin (Cyrus and Beck)."""
    low, high = 0.0, 1.0
    for k in range(len(sides)):
        inward = vec(sides[k], _NORMAL)
        start, rate = 1.0 + _OVERHANG + dot(inward, p), dot(inward, edge)
        if start < 0.0:
            if start + rate < 0.0:
                return 0.0, -1.0
            low = max(low, -start / rate)
        elif start + rate < 0.0:
            high = min(high, -start / rate)
    return low, high


@routine
def _clip(
    outline: Array,
    face: Face,
    sides: Array,
    normal: Vec,
    side: float,
    reach: float,
    found: Array,
    count: int,
) -> tuple[int, bool]:
    """Add the ends of those parts of an outline that are over a face. Tell if all of it is.

    `side` is 1 if the outline is a's and the face is b's, and -1 the other way round.
    """
    cosine, corners, whole = dot(face.normal, normal), len(outline), True
    if abs(cosine) < _STEEPEST:
        return count, False
    for k in range(0 if face.disc else face.corners):
        corner = vec(sides[k], _POINT)
        inward = cross(sub(vec(sides[k + 1 if k + 1 < face.corners else 0], 0), corner), normal)
        put(sides[k], _NORMAL, scale(1.0 / dot(inward, sub(face.center, corner)), inward))
    rate = scale(1.0 / cosine, face.normal)
    for k in range(corners if corners > 2 else 1):
        p = sub(vec(outline[k], _POINT), face.center)
        edge = sub(vec(outline[k + 1 if k + 1 < corners else 0], 0), vec(outline[k], _POINT))
        height, rise = dot(rate, p), dot(rate, edge)
        p, edge = step_along(p, -height, normal), step_along(edge, -rise, normal)
        if face.disc:
            low, high = _within_disc(p, edge, face.disc)
        else:
            low, high = _within_polygon(p, edge, sides[: face.corners])
        whole &= low == 0.0 and high == 1.0
        # In a closed outline, an edge's end is the start of the next.
        for end in range(0 if low > high else 2 if corners == 2 or high < 1.0 else 1):
            t = high if end else low
            above = height + t * rise
            if side * above <= reach:
                point = step_along(add(face.center, step_along(p, t, edge)), 0.5 * above, normal)
                count = _add(found, count, point, normal, side * above)
    return count, whole


@inline
def _side_by_side(
    lines: tuple[Array, Array], radii: tuple[float, float], normal: Vec, reach: float, found: Array
) -> int:
    """Add the ends of the stretch along which two nearly parallel lines touch, and count them.

    Each line is on a surface of its radius, so each end has a normal of its own.
    """
    p, q = vec(lines[0][0], _POINT), vec(lines[1][0], _POINT)
    u, v = sub(vec(lines[0][1], _POINT), p), sub(vec(lines[1][1], _POINT), q)
    if abs(dot(u, v)) <= _PARALLEL_COSINE * norm(u) * norm(v):
        return 0
    p, q, count = step_along(p, radii[0], normal), step_along(q, -radii[1], normal), 0
    for end in range(2):
        s = clamp(dot(sub(step_along(q, float(end), v), p), u) / dot(u, u), 0.0, 1.0)
        on_a = step_along(p, s, u)
        offset = sub(on_a, step_along(q, clamp(dot(sub(on_a, q), v) / dot(v, v), 0.0, 1.0), v))
        gap, own = norm(offset) - radii[0] - radii[1], unit(offset)
        if gap <= reach and dot(own, normal) > _PARALLEL_COSINE:
            count = _add(found, count, step_along(on_a, -radii[0] - 0.5 * gap, own), own, gap)
    return count


@routine
def _furthest(found: Array, origin: Vec, direction: Vec, spread: float) -> tuple[int, float]:
    """Return the candidate with the greatest direction · d + spread |d|², d from the origin."""
    best, highest = -1, -math.inf
    for i in range(len(found)):
        offset = sub(vec(found[i], _POINT), origin)
        height = dot(offset, step_along(direction, spread, offset))
        if height > highest:
            best, highest = i, height
    return best, highest


@inline
def _spanning(found: Array, normal: Vec, oblique: Vec) -> tuple[int, int, int, int]:
    """Return up to four candidates around a large area, in an order that lasts. -1 is none."""
    if len(found) < 2:
        return len(found) - 1, -1, -1, -1
    first = _furthest(found, vec(found[0], _POINT), oblique, 0.0)[0]
    origin = vec(found[first], _POINT)
    second, square = _furthest(found, origin, scale(-_APART, oblique), 1.0)
    if square < 2.0 * _APART**2:
        return first, -1, -1, -1
    diagonal = unit(sub(vec(found[second], _POINT), origin))
    sideways = cross(normal, diagonal)
    # Of the two ends of a side that is parallel to the diagonal, this takes the same each time.
    left = _furthest(found, origin, step_along(sideways, 1e-3, diagonal), 0.0)[0]
    right = _furthest(found, origin, step_along(scale(-1.0, sideways), -1e-3, diagonal), 0.0)[0]
    if dot(sideways, sub(vec(found[left], _POINT), origin)) < _APART:
        left = -1
    if dot(sideways, sub(vec(found[right], _POINT), origin)) > -_APART:
        right = -1
    return first, second, left, right


@inline
def _candidates(
    a: Convex, b: Convex, nearest: Separation, reach: float, memory: Array
) -> tuple[int, int, Vec, bool]:
    """Fill the candidates, which follow the two outlines in `memory`.

    Return how many may span the patch, and how many there are with those that can only be its
    deepest point. Then return the normal, and whether the patch is a wheel's.
    """
    of_a, of_b, found = memory, memory[_OUTLINE_ROWS:], memory[2 * _OUTLINE_ROWS :]
    normal, final = nearest.normal, not nearest.witnessed
    while True:
        face_a, face_b = face_toward(a, scale(-1.0, normal), of_a), face_toward(b, normal, of_b)
        flat_a, flat_b = -dot(face_a.normal, normal), dot(face_b.normal, normal)
        # Beside a curved surface the normal is only good to 1e-4. That of a face is exact.
        exact = face_b.normal if flat_b >= flat_a else scale(-1.0, face_a.normal)
        flat = max(flat_a, flat_b) > _FLAT_COSINE
        if final or not flat or norm(sub(exact, normal)) < 1e-12:
            break
        if along(a, b, exact).gap < nearest.gap - TOLERANCE:
            break
        normal, final = exact, True

    for side in (1.0, -1.0):
        wheel, face, sides = (a, face_b, of_b) if side > 0.0 else (b, face_a, of_a)
        rolling = wheel.wheel and abs(dot(wheel.R[2], normal)) <= UPRIGHT_COSINE
        if rolling and -side * dot(face.normal, normal) < -_FLAT_COSINE:
            put(found[1], _POINT, tread_point(wheel, scale(side, normal)))
            if _clip(found[1:2], face, sides, normal, side, math.inf, found, 0)[0]:
                count = 1 if found[0, _GAP] <= reach else 0
                return count, count, normal, True

    count = 0
    if not flat and min(face_a.corners, face_b.corners) > 1 and face_a.curved + face_b.curved:
        count = _side_by_side((of_a, of_b), (face_a.curved, face_b.curved), normal, reach, found)
        # These are exact. Clipping would add their like with errors, which would steer a roller.
        level = count == 2 and max(found[0, _GAP], found[1, _GAP]) < nearest.gap + _APART
        if level and norm(sub(vec(found[0], _POINT), vec(found[1], _POINT))) > _APART:
            return count, count, normal, False
    count, whole = _clip(of_a[: face_a.corners], face_b, of_b, normal, 1.0, reach, found, count)
    if not whole:
        count = _clip(of_b[: face_b.corners], face_a, of_a, normal, -1.0, reach, found, count)[0]
    spanning, rim = count, slice(RIM_POINTS, RIM_POINTS + 1)
    if face_a.disc:
        count = _clip(of_a[rim], face_b, of_b, normal, 1.0, reach, found, count)[0]
    if face_b.disc:
        count = _clip(of_b[rim], face_a, of_a, normal, -1.0, reach, found, count)[0]
    return spanning, count, normal, False


@inline
def _is_exact_point(shape: Convex, other: Convex) -> bool:
    """Tell whether a shape is a sphere, and the other has no flat end whose normal is inexact."""
    sphere = shape.kind == ROUND and shape.half[2] == 0.0
    return sphere and other.kind != CYLINDER and other.kind != REVOLVED


@routine
def add_patch(
    a: Convex,
    b: Convex,
    nearest: Separation,
    reach: float,
    key: int,
    pair: tuple[int, int],
    contacts: Array,
    count: int,
) -> int:
    """Add the contacts whose gap is within `reach`, with up to PATCH_KEYS keys from `key` on.

    The deepest has the gap of `nearest`, unless it is a wheel's centre of pressure. If `nearest`
    is not `witnessed`, there are contacts only where one face is over the other.
    """
    if nearest.gap > reach:
        return count
    if nearest.witnessed and (_is_exact_point(a, b) or _is_exact_point(b, a)):
        p = scale(0.5, add(nearest.on_a, nearest.on_b))
        return add_contact(contacts, count, key, pair, nearest.gap, p, nearest.normal)
    memory = scratch(0.0, 6 * _OUTLINE_ROWS + 8, _ROW_SIZE)
    found = memory[2 * _OUTLINE_ROWS :]
    spanning, size, normal, wheel = _candidates(a, b, nearest, reach, memory)
    chosen = _spanning(found[:spanning], normal, turn(a.R, _OBLIQUE))
    lowest, deepest = math.inf, -1
    for i in chosen:
        lowest = min(lowest, found[i, _GAP]) if i >= 0 else lowest
    for i in range(size):
        if found[i, _GAP] < lowest - _DEEPER:
            lowest, deepest = found[i, _GAP], i
    if nearest.witnessed and not wheel and nearest.gap < lowest - _DEEPER:
        deepest = size
        _add(found, size, scale(0.5, add(nearest.on_a, nearest.on_b)), normal, nearest.gap)
    for k in range(5):
        i = chosen[k] if k < 4 else deepest
        if i >= 0:
            p, own, gap = vec(found[i], _POINT), vec(found[i], _NORMAL), found[i, _GAP]
            own_key = key + (k if chosen[0] >= 0 else 0)
            count = add_contact(contacts, count, own_key, pair, max(gap, nearest.gap), p, own)
    release(memory)
    return count
