"""What a body without contact forces stands on and runs into, found by sweeping its shape.

Over a step the shape moves along a straight line, in the orientation that it ends in. Along a line
the distance between convex shapes is convex, so Newton's method finds the first touch at any speed.
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.vectors import Vec, add, cross, dot, norm, put, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.models.frames import ODOMETRY_SIZE, ORIENTATION, VELOCITY
from robot_dynamics.models.free_body import FALLEN_TILT, HARD_LANDING
from robot_dynamics.multibody import layout as link
from robot_dynamics.multibody.algorithms.spatial import axes, axes_of, compose, step_along, turn
from robot_dynamics.world import broad_phase
from robot_dynamics.world.collision import box_tree, solids
from robot_dynamics.world.collision.convex import (
    Convex,
    Pose,
    placed,
    placed_box,
    placed_triangle,
    support,
    unit,
)
from robot_dynamics.world.collision.distance import Separation, separation
from robot_dynamics.world.fixed import layout as at
from robot_dynamics.world.fixed.geometry import StaticGeometry
from robot_dynamics.world.heights import height_under
from robot_dynamics.world.world import World

# How a body meets floors: it ignores the ground's plane and hits all else; it drives on them, and
# its state has no height; or its equations rest it on the floor under its origin.
FLOATS, DRIVES, LANDS = range(3)
# `memory`: the z [m] of the floor under it, and of a ledge that it has driven off but is not yet
# clear of; which floor its shape touched last; and 1 while it is above its floor. Of its first hit:
# the time [s] or 0, which of `names`, its speed [m/s], and its tilt [rad] in a landing or else -1.
FLOOR, LEDGE, TOUCHED, ALOFT, TIME, WHAT, SPEED, TILT, MEMORY_SIZE = range(9)
_FLOOR_COSINE = 0.5  # The least upward part of a floor's normal. Anything steeper is a wall.
_OVERLAP = 1e-6  # [m] from which shapes have hit, so that one may slide along another
_SKIN = 1e-3  # [m]
_STEP_SHARE = 0.1  # of its height, up to which a vehicle drives over a step
_BELOW_ALL, _ROUNDING = -4e6, 1e-8  # [m]
_UP = (0.0, 0.0, 1.0)
_TERRAIN = {"ground": "the ground", "map": "a wall of the map"}


@inline
def _on_body(solid: Array, points: Array, body: Pose) -> Convex:
    p_WS = add(body[1], turn(body[0], vec(solid, link.LINK_ORIGIN)))
    return placed(solid, points, (compose(body[0], axes(solid, link.LINK_FRAME)), p_WS))


@routine
def _first_touch(a: Convex, way: Vec, b: Convex) -> tuple[float, Separation]:
    """Return the share of its way at which a hits b, or more than 1, and how they lie then."""
    share = 0.0
    while True:
        moved = Convex(a.kind, a.R, step_along(a.p, share, way), *a[3:])
        found = separation(moved, b, (1.0 - share) * norm(way) + _OVERLAP)
        closing = -dot(found.normal, way)
        if found.gap < -_OVERLAP:
            return share, found
        if not found.gap + 2.0 * _OVERLAP < (1.0 - share) * closing:
            return 2.0, found
        share += (found.gap + 2.0 * _OVERLAP) / closing


@inline
def _piece(g: Array, piece: int, points: Array) -> Convex:
    if piece < g[at.BOXES]:
        box = at.boxes_in(g)[piece]
        return placed_box((axes(box, at.FRAME), vec(box, at.CENTER)), vec(box, at.HALF), points)
    a, b, c = at.corners(g, piece)
    return placed_triangle(a, b, c, points)


@inline
def _is_floor_triangle(g: Array, piece: int, p: Vec) -> bool:
    """Tell whether a piece is a gentle slope of the grid, or one of a mesh that is below p."""
    if piece < g[at.BOXES]:
        return False
    a, b, c = at.corners(g, piece)
    normal = unit(cross(sub(b, a), sub(c, a)))
    below = piece >= g[at.TRIANGLES] or dot(normal, sub(p, a)) * normal[2] >= 0.0
    return below and abs(normal[2]) > _FLOOR_COSINE


@routine
def _is_floor(g: Array, b: Convex, found: Separation, level: float, step: float) -> bool:
    """Tell whether a touch is with what a body at this level [m] stands on, or can step onto."""
    top = support(b, _UP)[2] + b.radius
    if top <= level + step:
        return True
    if abs(found.normal[2]) < 1e-3:  # The side of a platform may be buried under its ramp.
        x, y, _ = step_along(found.on_b, _SKIN, found.normal)
        return abs(top - height_under(g, (x, y, top))) <= step
    return found.normal[2] > _FLOOR_COSINE


class Sweep(Record):
    """Follows a body through a static geometry and a world's objects, and notes its first hit.

    `names` has what it can hit: the geometry's owners, the objects' links, and other bodies.
    """

    memory: Array
    radius: float  # [m] of the ball about its origin that holds its shape
    pose: Array  # Its odometry after the latest step, with the height at which it drives.
    marked: Array  # The same at the last `mark`.
    shape: Matrix  # Its solids, and their points.
    points: Matrix
    _kind: int
    _step: float  # [m] by which a floor may rise at once
    _g: Array
    _owners: int  # How many of `names` are the geometry's.
    _solids: Matrix  # These five are tables of the objects' world.
    _points: Matrix
    _placed: Matrix
    _order: Array
    _nodes: Matrix
    _box: Array
    _found: Array

    def __init__(
        self,
        shape: solids.Solids,
        height: float,
        kind: int,
        geometry: StaticGeometry,
        objects: World,
    ) -> None:
        self.shape, self.points, self._kind = shape.table, shape.points, kind
        centers = np.linalg.norm(shape.table[:, link.LINK_ORIGIN : link.LINK_SIZE], axis=1)
        self.radius = np.max(centers + shape.table[:, solids.BOUND], initial=0.0)
        self._step = max(_STEP_SHARE * height * (kind == DRIVES), _SKIN)
        self._g, self._owners = geometry.array, len(geometry.owners)
        names = (*(owner.name for owner in geometry.owners), *objects.links)
        self.names = [_TERRAIN.get(name, f"'{name}'") for name in names]
        self._solids, self._points = objects.tables.solids, objects.tables.points
        self._placed, self._order, self._nodes = (
            objects.packed.view(name, objects.p) for name in ("placed", "order", "nodes")
        )
        self._box, self._found = np.zeros(6), np.zeros(len(self._order))
        self.memory, (self.pose, self.marked) = np.zeros(MEMORY_SIZE), np.zeros((2, ODOMETRY_SIZE))
        self.memory[FLOOR] = self.memory[LEDGE] = -math.inf

    def place(self, odometry: Array) -> None:
        """Start at this odometry, after `find_floor`."""
        self.pose[:] = odometry
        self.pose[2] = self.memory[FLOOR] if self._kind == DRIVES else odometry[2]
        self.marked[:] = self.pose

    def take_over(self, old: Sweep) -> None:
        """Carry on from the sweep of the same body with another shape."""
        self.memory[:], self.pose[:], self.marked[:] = old.memory, old.pose, old.marked
        self.names = old.names

    def hit(self, name: str, time: float, speed: float) -> None:
        """Note a hit of another body, unless it has hit something before."""
        if not self.memory[TIME]:
            self.names += [name] * (name not in self.names)
            self.memory[TIME:] = time, self.names.index(name), speed, -1.0

    @method
    def find_floor(self, odometry: Array, dt: float) -> float:
        """Return the z [m] of the floor for a step of dt [s] from here, and keep it."""
        x, y, z = vec(odometry, 0)
        floor = height_under(self._g, (x, y, _BELOW_ALL))
        if self._kind == DRIVES:
            floor = floor if floor > -math.inf else 0.0
            z = max(floor, self.memory[FLOOR])
        velocity = turn(axes_of(odometry, ORIENTATION), vec(odometry, VELOCITY))
        reach = z + self._step + 2.0 * dt * math.hypot(velocity[0], velocity[1])
        top = height_under(self._g, (x, y, reach))
        if top <= reach:  # Otherwise it is inside a wall.
            floor = top if top > -math.inf else floor
        if self._kind == LANDS and len(self._order):
            point = placed_triangle((x, y, reach), (x, y, reach), (x, y, reach), self.points)
            put(self._box, box_tree.LOW, (x, y, z - self.radius - dt * abs(velocity[2])))
            put(self._box, box_tree.HIGH, (x, y, reach))
            for k in range(box_tree.overlapping(self._box, self._order, self._nodes, self._found)):
                i = int(self._found[k])
                pose = broad_phase.pose_in(self._placed[i])
                found = separation(point, placed(self._solids[i], self._points, pose), math.inf)
                if found.gap >= 0.0 and found.normal[2] > _FLOOR_COSINE:
                    floor = max(floor, reach - found.gap / found.normal[2])
        if self._kind == DRIVES and floor < z - self._step:
            self.memory[LEDGE] = max(self.memory[LEDGE], z)
        self.memory[FLOOR] = z if abs(floor - z) < _ROUNDING else floor
        return float(self.memory[FLOOR])

    @method
    def move(self, before: Array, after: Array, time: float) -> None:
        """Take the step between two odometries that ends at this time [s], after `find_floor`."""
        memory, g, points = self.memory, self._g, self.points
        if self._kind == DRIVES:
            before[2] = after[2] = memory[FLOOR]
        if math.hypot(before[0] - self.pose[0], before[1] - self.pose[1]) > 0.0:
            copy(before, self.marked)  # It has been shifted, and did not travel there.
        copy(after, self.pose)
        if memory[TIME]:
            return
        start, R_WB = vec(before, 0), axes_of(after, ORIENTATION)
        way = sub(vec(after, 0), start)
        velocity = turn(axes_of(before, ORIENTATION), vec(before, VELOCITY))
        for k in range(3):
            self._box[box_tree.LOW + k] = min(before[k], after[k]) - self.radius
            self._box[box_tree.HIGH + k] = max(before[k], after[k]) + self.radius
        low, high = vec(self._box, box_tree.LOW), vec(self._box, box_tree.HIGH)
        ledge, memory[LEDGE] = memory[LEDGE], -math.inf

        # The objects' solids that are near, and then the pieces of each leaf that is.
        left, nodes, leaf, piece, stop, first = 0, at.nodes_in(g), -1, 0, 0, 1.0
        if len(self._order):
            left = box_tree.overlapping(self._box, self._order, self._nodes, self._found)
        while True:
            if left:
                left -= 1
                i = int(self._found[left])
                b = placed(self._solids[i], self._points, broad_phase.pose_in(self._placed[i]))
                what = self._owners + int(self._solids[i, solids.LINK])
            else:
                if piece == stop:
                    leaf = at.next_leaf(nodes, leaf + 1, low, high)
                    if leaf >= len(nodes):
                        break
                    piece = int(nodes[leaf, at.FIRST])
                    stop = piece + int(nodes[leaf, at.COUNT])
                b, what, piece = _piece(g, piece, points), at.surface_of(g, piece), piece + 1
                above = step_along(start, self._step, _UP)
                if self._kind != FLOATS and _is_floor_triangle(g, piece - 1, above):
                    memory[TOUCHED] = what
                    continue
            for own in range(len(self.shape)):
                share, found = _first_touch(
                    _on_body(self.shape[own], points, (R_WB, start)), way, b
                )
                if share > first:
                    continue
                if support(b, _UP)[2] < ledge + self._step:
                    memory[LEDGE] = ledge
                    continue
                if self._kind != FLOATS and _is_floor(g, b, found, start[2], self._step):
                    # A rotor that comes down on an edge beside the origin has nothing to rest on.
                    edge = found.normal[2] > 0.999 and found.on_b[2] > start[2] + self._step
                    if self._kind == DRIVES or not edge:
                        memory[TOUCHED] = what
                        continue
                first = share
                memory[TIME], memory[WHAT], memory[TILT] = time, what, -1.0
                memory[SPEED] = norm(velocity)

        if self._kind == LANDS and not memory[TIME]:
            tilt, aloft = math.acos(min(max(R_WB[2][2], -1.0), 1.0)), after[2] > memory[FLOOR]
            if not aloft and (norm(velocity) > HARD_LANDING or memory[ALOFT] * tilt > FALLEN_TILT):
                memory[TIME], memory[WHAT], memory[TILT] = time, memory[TOUCHED], tilt
                memory[SPEED] = norm(velocity)
            if after[2] > memory[FLOOR] + 2.0 * self.radius:
                memory[TOUCHED] = 0.0
            memory[ALOFT] = aloft

    @method
    def meets(self, other: Sweep) -> float:
        """Return the share of their ways since `marked` at which two bodies hit, or more than 1."""
        start, fixed = vec(self.marked, 0), vec(other.marked, 0)
        way = sub(sub(vec(self.pose, 0), start), sub(vec(other.pose, 0), fixed))
        first = 2.0
        if norm(sub(start, fixed)) < self.radius + other.radius + norm(way):
            R_WA, R_WB = axes_of(self.pose, ORIENTATION), axes_of(other.pose, ORIENTATION)
            for i in range(len(self.shape)):
                a = _on_body(self.shape[i], self.points, (R_WA, start))
                for j in range(len(other.shape)):
                    b = _on_body(other.shape[j], other.points, (R_WB, fixed))
                    first = min(first, _first_touch(a, way, b)[0])
        return first
