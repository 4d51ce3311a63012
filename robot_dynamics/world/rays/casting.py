"""Casting many rays at a static geometry and at shapes, while the shapes and the sensor move.

A pose is seven numbers: a position and a quaternion. Rays go in bundles. Only the shapes that reach
into the cone around a bundle are tried, so the cost of a ray hardly grows with their number.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.rotations import (
    Quat,
    inverse,
    multiply,
    normalize,
    put_quat,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.vectors import Vec, add, dot, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, kernel, threaded
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody.algorithms.spatial import step_along
from robot_dynamics.world.rays.intersections import (
    BUNDLE,
    BUNDLE_ROWS,
    DIRECTION,
    MESH,
    ORIGIN,
    column,
    first_crossing,
    meet_geometry,
    put_ray,
    span_in,
)

# A shape lies about the origin of its own frame, within the radius BOUND. LINK numbers the robot's
# link that it is on. A mesh is the static geometry from START to STOP in the array of all meshes.
KIND, HALF, BOUND, LINK, START, STOP, SHAPE_SIZE = 0, 1, 4, 5, 6, 7, 8
POSE_SIZE = 7
HOUSING_GAP = 0.005  # [m] within which a shape of the robot counts as holding the sensor
HOUSING_REACH = 0.15  # [m] within which a whole shape of the sensor's own link is its housing too

_PROGRESS = BUNDLE_ROWS  # One more row: the share of the sweep at which each ray is cast.
_WIDEST = 0.1  # The cosine of the half angle from which a cone excludes too little.


@inline
def _between(a: Array, b: Array, share: float) -> tuple[Vec, Quat]:
    """Return the pose at a share of the way from a to b."""
    p, q = quat(a, 3), quat(b, 3)
    k = math.copysign(share, p[0] * q[0] + p[1] * q[1] + p[2] * q[2] + p[3] * q[3])
    j = 1.0 - share
    turn = j * p[0] + k * q[0], j * p[1] + k * q[1], j * p[2] + k * q[2], j * p[3] + k * q[3]
    return step_along(scale(j, vec(a, 0)), share, vec(b, 0)), normalize(turn)


@inline
def _aim(path: Array, origins: Array, directions: Array, progress: Array, bundle: Array) -> None:
    """Fill a bundle with rays that are given in a frame, each from where that is at its time."""
    p, q = _between(path[0], path[0], 0.0)
    for i in range(min(len(directions), BUNDLE)):
        share = bundle[_PROGRESS, i] = progress[i] if len(progress) else 0.0
        if len(path) > 1:
            place = share * (len(path) - 1)
            step = min(int(place), len(path) - 2)
            p, q = _between(path[step], path[step + 1], place - step)
        o = add(p, rotate(q, vec(origins[i], 0))) if len(origins) else p
        put_ray(bundle, i, o, rotate(q, vec(directions[i], 0)))


@inline
def _cone(bundle: Array, count: int) -> tuple[Vec, float, float, float]:
    """Return the axis and the cosine of a cone around a bundle's directions.

    Two more numbers say how far its origins [m] and its times lie from the first ray's.
    """
    axis, cosine, scatter, duration = (0.0, 0.0, 0.0), 1.0, 0.0, 0.0
    for i in range(count):
        axis = add(axis, column(bundle, DIRECTION, i))
    axis = scale(1.0 / max(norm(axis), 1e-9), axis)
    for i in range(count):
        offset = sub(column(bundle, ORIGIN, i), column(bundle, ORIGIN, 0))
        cosine = min(cosine, dot(axis, column(bundle, DIRECTION, i)))
        scatter = max(scatter, dot(offset, offset))
        duration = max(duration, abs(bundle[_PROGRESS, i] - bundle[_PROGRESS, 0]))
    return axis, cosine, math.sqrt(scatter), duration


@inline
def _is_housing(shape: Array, pose: Array, link: int) -> bool:
    """Tell whether a shape, whose pose is in a sensor's frame, is a part of that sensor."""
    if shape[LINK] == link and norm(vec(pose, 0)) + shape[BOUND] < HOUSING_REACH:
        return True
    half = add(vec(shape, HALF), (HOUSING_GAP, HOUSING_GAP, HOUSING_GAP))
    sensor = unrotate(quat(pose, 3), scale(-1.0, vec(pose, 0)))
    enter, leave = span_in(int(shape[KIND]), half, sensor, (1.0, 0.0, 0.0))
    return enter <= 0.0 <= leave


@inline
def _meet_shapes(
    shapes: Array,
    meshes: Array,
    poses: tuple[Array, Array],
    bundles: tuple[Array, Array],
    options: tuple[bool, int],
    out: Array,
) -> None:
    """Shorten a bundle's distances to where the rays meet shapes. The second bundle is spare."""
    (before, after), (bundle, local), (solid, link) = poses, bundles, options
    axis, cosine, scatter, duration = _cone(bundle, len(out))
    sine = math.sqrt(max(1.0 - cosine * cosine, 0.0))
    for k in range(len(shapes)):
        shape, way = shapes[k], sub(vec(after[k], 0), vec(before[k], 0))
        center = step_along(vec(before[k], 0), bundle[_PROGRESS, 0], way)
        offset, radius = sub(center, column(bundle, ORIGIN, 0)), shape[BOUND] + duration * norm(way)
        ahead = dot(offset, axis)
        aside = norm(step_along(offset, -ahead, axis))
        if cosine > _WIDEST and aside * cosine - ahead * sine > radius + scatter:
            continue
        if link >= 0 and _is_housing(shape, after[k], link):
            continue
        first, last = len(out), 0  # The rays that come within its ball lie between these.
        for i in range(len(out)):
            offset, d = sub(center, column(bundle, ORIGIN, i)), column(bundle, DIRECTION, i)
            ahead = dot(offset, d)
            miss = step_along(offset, -ahead, d)
            if dot(miss, miss) <= radius * radius and -radius <= ahead <= out[i] + radius:
                first, last = min(first, i), i + 1
        for i in range(first, last):
            p_WS, q_WS = _between(before[k], after[k], bundle[_PROGRESS, i])
            o = unrotate(q_WS, sub(column(bundle, ORIGIN, i), p_WS))
            d = unrotate(q_WS, column(bundle, DIRECTION, i))
            if shape[KIND] == MESH:
                put_ray(local, i - first, o, d)
            else:
                span = span_in(int(shape[KIND]), vec(shape, HALF), o, d)
                out[i] = min(out[i], first_crossing(span, solid))
        if shape[KIND] == MESH and first < last:
            mesh = meshes[int(shape[START]) : int(shape[STOP])]
            meet_geometry(mesh, local, solid, out[first:last])


@threaded
def cast(
    g: Array,
    shapes: Array,
    meshes: Array,
    poses: tuple[Array, Array],
    paths: Array,
    rays: tuple[Array, Array, Array],
    options: tuple[bool, int],
    out: Array,
) -> None:
    """Shorten the distances in `out`, shape (n, k), to where k rays of n copies meet a surface.

    - `g` is a static geometry, or is empty.
    - `poses` are the shapes' at the start and at the end of a sweep, each (n, shapes, 7).
    - `paths` has the sensor's poses at even steps through the sweep, (n, m, 7).
    - `rays` are the origins and directions in the sensor's frame, (n or 1, k, 3), and the share of
      the sweep at which each is cast, (k,). Origins and shares may be left out, with k = 0.
    - `options` are `solid`, and the sensor's link if its housing is among the shapes, or else -1.
    """
    origins, directions, progress = rays
    bundle, local = scratch(0.0, _PROGRESS + 1, BUNDLE), scratch(0.0, BUNDLE_ROWS, BUNDLE)
    for n in range(len(out)):
        starts, ways = origins[min(n, len(origins) - 1)], directions[min(n, len(directions) - 1)]
        for first in range(0, out.shape[1], BUNDLE):
            found = out[n][first : first + BUNDLE]
            _aim(paths[n], starts[first:], ways[first:], progress[first:], bundle)
            if len(g):
                meet_geometry(g, bundle, options[0], found)
            if len(shapes):
                both = poses[0][n], poses[1][n]
                _meet_shapes(shapes, meshes, both, (bundle, local), options, found)
    release(bundle)
    release(local)


@kernel
def seen_from(frames: Array, poses: Array, out: Array) -> None:
    """Write the poses (n, shapes, 7) in each copy's frame, whose own poses are (n, 7)."""
    for n in range(len(poses)):
        p_WF, q_FW = vec(frames[n], 0), inverse(normalize(quat(frames[n], 3)))
        for k in range(poses.shape[1]):
            put(out[n][k], 0, rotate(q_FW, sub(vec(poses[n][k], 0), p_WF)))
            put_quat(out[n][k], 3, multiply(q_FW, quat(poses[n][k], 3)))
