"""Finding the points at which solids touch the ground or a box, or will within a step.

These run once the bodies are placed and have their velocities. Each adds rows to a table of
contacts from row `count` on, and returns the new count, which may be more than the table holds.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, add, dot, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, kernel, routine
from robot_dynamics.multibody.algorithms.kinematics import frame
from robot_dynamics.multibody.algorithms.spatial import (
    Axes,
    at_point,
    axes,
    spatial,
    step_along,
    turn,
    unturn,
)
from robot_dynamics.multibody.layout import CARRIER, P, V
from robot_dynamics.world.collision.features import (
    feature,
    feature_count,
    nearest_on_line,
)
from robot_dynamics.world.collision.solids import (
    BOUND,
    HULL,
    KIND,
    LINK,
    RADIUS,
)
from robot_dynamics.world.terrain import CENTER, FRAME, HALF

# A contact. KEY names it from step to step. NORMAL points into the solid FIRST and out of SECOND,
# which is -1 for the ground. GAP is negative where they overlap; FORCE acts on FIRST, and so does
# the TORQUE of rolling and spinning friction.
KEY, FIRST, SECOND, GAP, POINT, NORMAL, FORCE, TORQUE, CONTACT_SIZE = 0, 1, 2, 3, 4, 7, 10, 13, 16

MARGIN = 1e-3  # [m] from which even a resting point counts
_LOOK_AHEAD = 1.5  # steps
_SEAM_WIDTH = 2e-4  # [m] by which a face reaches past its edges
_FLAT_ANGLE = 0.05  # [rad] within which a face counts as lying flat on an edge
_KEYS_A_FACE, KEYS_A_BOX = 128, 1024


@inline
def add_contact(
    contacts: Array, count: int, key: int, pair: tuple[int, int], gap: float, p: Vec, normal: Vec
) -> int:
    if count < len(contacts):
        contact = contacts[count]
        contact[KEY], contact[FIRST], contact[SECOND], contact[GAP] = key, pair[0], pair[1], gap
        put(contact, POINT, p)
        put(contact, NORMAL, normal)
    return count + 1


@inline
def reach_of(solid: Array, work: Array, p: Vec, dt: float) -> float:
    """Return how near something must be for any point of this solid to meet it within a step."""
    velocity = spatial(work[int(solid[CARRIER])], V)
    speed = norm(at_point(velocity, p)) + norm(velocity[0]) * solid[BOUND]
    return MARGIN + _LOOK_AHEAD * dt * speed


@inline
def _outside(box: Array, p_W: Vec) -> float:
    """Return how far a point is beyond a box's furthest face."""
    x, y, z = unturn(axes(box, FRAME), sub(p_W, vec(box, CENTER)))
    return max(abs(x) - box[HALF], abs(y) - box[HALF + 1], abs(z) - box[HALF + 2])


@routine
def _buried(ground: Array, box: int, p_W: Vec, normal: Vec) -> bool:
    """Tell whether another box covers a point of this one, so that seams catch nothing."""
    beside = step_along(p_W, MARGIN, normal)
    covered = False
    for other in range(1, len(ground)):
        covered |= other != box and _outside(ground[other], beside) < _SEAM_WIDTH
    return covered


@routine
def _on_face(
    solids: Array,
    points: Array,
    ground: Array,
    which: tuple[int, int, int],
    pose: tuple[Axes, Vec],
    reach: float,
    contacts: Array,
    count: int,
) -> int:
    """Add the points of a solid that are on a face. `which` is (solid, box, face)."""
    (index, box, face), (R_WS, p_WS) = which, pose
    solid, own, axis = solids[index], ground[box], face % 3
    normal = scale(1.0 if face < 3 else -1.0, vec(own, FRAME + 3 * axis))
    height = dot(normal, sub(p_WS, vec(own, CENTER))) - (own[HALF + axis] if box else 0.0)
    if height > solid[BOUND] + reach:
        return count
    up, key = unturn(R_WS, normal), (index * len(ground) + box) * KEYS_A_BOX + face * _KEYS_A_FACE
    for k in range(feature_count(solid, up)):
        p_S = feature(solid, points, up, k)
        gap = height + dot(up, p_S)
        if gap > reach:
            continue
        p_W = add(p_WS, turn(R_WS, p_S))
        if box:  # It must be over this face, and if it is inside the box, nearest to this face.
            if _outside(own, p_W) > gap + _SEAM_WIDTH:
                continue
            on_face = step_along(p_W, -gap, normal)
            if _outside(own, on_face) > _SEAM_WIDTH or _buried(ground, box, on_face, normal):
                continue
        count = add_contact(contacts, count, key + k, (index, -1), gap, p_W, normal)
    return count


@routine
def _on_edge(
    solids: Array,
    points: Array,
    ground: Array,
    which: tuple[int, int, int],
    pose: tuple[Axes, Vec],
    reach: float,
    contacts: Array,
    count: int,
) -> int:
    """As `_on_face`, for the points of a box's edge that are on a solid."""
    (index, box, edge), (R_WS, p_WS) = which, pose
    solid, own, axis = solids[index], ground[box], edge % 3
    first, second, half = (axis + 1) % 3, (axis + 2) % 3, own[HALF + axis]
    way = vec(own, FRAME + 3 * axis)
    out_1 = scale(1.0 if edge < 6 else -1.0, vec(own, FRAME + 3 * first))
    out_2 = scale(1.0 if edge % 6 < 3 else -1.0, vec(own, FRAME + 3 * second))
    middle = step_along(vec(own, CENTER), own[HALF + first], out_1)
    middle = step_along(middle, own[HALF + second], out_2)
    offset, radius = sub(middle, p_WS), solid[BOUND] + reach
    abreast = -dot(offset, way)
    low, high = max(-half, abreast - radius), min(half, abreast + radius)
    if low > high or norm(step_along(offset, abreast, way)) > radius:
        return count

    start, way_S = unturn(R_WS, offset), unturn(R_WS, way)
    one = nearest_on_line(solid, points, start, way_S, low, high, _FLAT_ANGLE)
    other = nearest_on_line(solid, points, start, way_S, low, high, -_FLAT_ANGLE)
    flat = other[0] - one[0] > 4.0 * _FLAT_ANGLE * solid[RADIUS] + 1e-4 * solid[BOUND]
    key = (index * len(ground) + box) * KEYS_A_BOX + 6 * _KEYS_A_FACE + 3 * edge
    # Both ends of a flat stretch; and the nearest point, which on a hull is one of them.
    for k in range(0 if flat else 2, 2 if flat and solid[KIND] == HULL else 3):
        t, gap, away = other if k else one
        if k == 2:
            t, gap, away = nearest_on_line(solid, points, start, way_S, low, high, 0.0)
        normal, p_W = scale(-1.0, turn(R_WS, away)), step_along(middle, t, way)
        # An edge can only push outward, and along itself only at its ends.
        beyond = scale(math.copysign(1.0, t), way)
        shares = dot(normal, out_1), dot(normal, out_2), dot(normal, beyond)
        if gap > reach or min(shares) < -_FLAT_ANGLE or (abs(t) < half and shares[2] > _FLAT_ANGLE):
            continue
        normal = (0.0, 0.0, 0.0)
        for share, outward in ((shares[0], out_1), (shares[1], out_2), (shares[2], beyond)):
            if share > 0.0 and not _buried(ground, box, p_W, outward):
                normal = step_along(normal, share, outward)
        if norm(normal) > 1.0 - _FLAT_ANGLE:
            normal = scale(1.0 / norm(normal), normal)
            count = add_contact(contacts, count, key + k, (index, -1), gap, p_W, normal)
    return count


@inline
def on_box(
    solids: Array,
    points: Array,
    ground: Array,
    which: tuple[int, int],
    pose: tuple[Axes, Vec],
    reach: float,
    contacts: Array,
    count: int,
) -> int:
    """Add a solid's contacts with a box's faces and edges. `which` is (solid, box)."""
    index, box = which
    if _outside(ground[box], pose[1]) < solids[index, BOUND] + reach:
        for k in range(6):
            count = _on_face(solids, points, ground, (index, box, k), pose, reach, contacts, count)
        for k in range(12):
            count = _on_edge(solids, points, ground, (index, box, k), pose, reach, contacts, count)
    return count


@routine
def with_ground(
    solids: Array,
    points: Array,
    ground: Array,
    first_on_plane: int,
    work: Array,
    dt: float,
    contacts: Array,
) -> int:
    """Add all solids' contacts with the boxes, and from this solid on those with the plane."""
    count = 0
    for index in range(len(solids) if len(ground) else 0):
        solid = solids[index]
        if not solid[CARRIER]:
            continue
        R_WS, p = frame(solid, work)
        pose, reach = (R_WS, sub(p, vec(work[0], P))), reach_of(solid, work, p, dt)
        height = dot(vec(ground[0], FRAME + 6), sub(pose[1], vec(ground[0], CENTER)))
        if index >= first_on_plane and height <= solid[BOUND] + reach:
            count = _on_face(solids, points, ground, (index, 0, 2), pose, reach, contacts, count)
        for box in range(1, len(ground)):
            count = on_box(solids, points, ground, (index, box), pose, reach, contacts, count)
    return count


@kernel
def add_forces(contacts: Array, solids: Array, forces: Array) -> None:
    """Add each contact's force to the rows of the links that its solids belong to."""
    for i in range(len(contacts)):
        for side, sign in ((FIRST, 1.0), (SECOND, -1.0)):
            if contacts[i, side] >= 0:
                force = forces[int(solids[int(contacts[i, side]), LINK])]
                put(force, 0, step_along(vec(force, 0), sign, vec(contacts[i], FORCE)))
