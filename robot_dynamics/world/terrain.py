"""The settings of the ground: a plane, with a height field, stairs and boxes on it."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import along, pose_of
from robot_dynamics.core.settings import (
    REQUIRED,
    Coordinate,
    Orientation,
    Vector3,
    setting,
)
from robot_dynamics.core.signals import Array
from robot_dynamics.world.fixed.geometry import Fixed, HeightGrid, StaticGeometry, box_rows
from robot_dynamics.world.fixed.height_fields import HeightField, Rough
from robot_dynamics.world.fixed.layout import CENTER, HALF
from robot_dynamics.world.surfaces import SurfaceSettings

# The plant, its sensors and its detectors all ask for the same geometry, which may be large.
_latest: deque[tuple[Ground | None, tuple[Fixed, ...], StaticGeometry]] = deque(maxlen=3)
Extent = Annotated[float, Field(gt=0, le=1e6)]


class Box(SurfaceSettings):
    """A fixed box in the terrain, such as a step, a wall or a ramp."""

    center: Vector3 = setting(REQUIRED, "position of the centre, in the world frame", "m")
    size: tuple[Extent, Extent, Extent] = setting(
        REQUIRED, "side lengths, along the box's own axes", "m"
    )
    orientation: Orientation = setting(
        (0.0, 0.0, 0.0), "orientation, as [roll, pitch, yaw] or a quaternion [x, y, z, w]", "rad"
    )

    @property
    def pose(self) -> Array:
        return pose_of(self.center, self.orientation)


class Stairs(SurfaceSettings):
    """A straight flight of stairs along +x, centred on y = 0, with a landing at its top."""

    start: Coordinate = setting(1.0, "x of the first riser", "m")
    rise: float = setting(
        0.15, "height of each step; if it is negative, the stairs lead down", "m", ge=-100, le=100
    )
    run: float = setting(0.3, "depth of each tread", "m", ge=1e-3, le=1e3)
    count: int = setting(8, "number of steps", ge=1, le=1000)
    width: float = setting(10.0, "width along y", "m", ge=1e-3, le=1e6)
    landing: float | None = setting(
        None, "length of the landing; default: 10 m, or 2 m with descend", "m", ge=0, le=1e6
    )
    descend: bool = setting(False, "add a second flight, which leads down again after the landing")

    @model_validator(mode="after")
    def _has_steps(self) -> Stairs:
        if abs(self.rise) < 1e-4:
            raise InputError(f"got {self.rise:g}, which is no step. Give 0.0001 m or more.", "rise")
        if self.descend and self.rise < 0:
            raise InputError("these stairs already lead down. Make rise positive.", "descend")
        return self

    def treads(self) -> tuple[Array, Array]:
        """Return the x [m] of the treads' ends, and each one's height [m] above the lower floor."""
        landing = (2.0 if self.descend else 10.0) if self.landing is None else self.landing
        edges = self.start + self.run * np.arange(self.count)
        levels: Array = abs(self.rise) * np.arange(1, self.count + 1, dtype=np.float64)
        if self.rise < 0:  # The landing comes first, and holds the origin.
            return np.r_[min(self.start, 0.0) - self.run - landing, edges], levels[::-1]
        down = (
            edges[-1] + self.run + landing + self.run * np.arange(self.count if self.descend else 1)
        )
        return np.r_[edges, down], np.r_[levels, levels[-2::-1]][: self.count + len(down) - 1]


class Ground(SurfaceSettings):
    """The terrain, under `world` or `plant`."""

    height: float = setting(0.0, "height of the ground at the world's origin", "m", ge=-1e6, le=1e6)
    slope: float = setting(
        0.0, "angle between the ground and the horizontal", "rad", ge=-1.5, le=1.5
    )
    direction: float = setting(
        0.0, "heading in which the slope rises, measured from the x axis", "rad", ge=-1e3, le=1e3
    )
    boxes: tuple[Box, ...] = setting(
        (), "list of fixed boxes, such as steps, walls and ramps", max_length=10_000
    )
    stairs: Stairs | None = setting(None, "a flight of stairs")
    heightfield: HeightField | None = setting(None, "heights from an image or an array")
    rough: Rough | None = setting(None, "random bumps, as their height or a block of settings", "m")

    @model_validator(mode="before")
    @classmethod
    def _number_is_the_height(cls, data: Any) -> Any:
        return data if isinstance(data, dict | list | Ground) else {"height": data}

    @model_validator(mode="after")
    def _is_within_limits(self) -> Ground:
        _ = self.grid
        return self

    @property
    def is_level(self) -> bool:
        """Whether it is a level plane, and no more."""
        return not (self.slope or self.boxes or self.stairs or self.grid)

    @property
    def pose(self) -> Array:
        """That of the plane, which faces along its z axis. Stairs that lead down lower it."""
        lean, way = -math.sin(self.slope), self.direction
        T = along(np.array((lean * math.cos(way), lean * math.sin(way), math.cos(self.slope))))
        T[2, 3] = self.height + (min(self.stairs.rise * self.stairs.count, 0) if self.stairs else 0)
        return T

    @property
    def plane(self) -> Array:
        """Its height at the origin, ∂z/∂x and ∂z/∂y."""
        rise, way = math.tan(self.slope), self.direction
        return np.array((self.height, rise * math.cos(way), rise * math.sin(way)))

    @cached_property
    def grid(self) -> HeightGrid | None:
        """The heights above the plane."""
        if self.rough:
            return self.rough.added_to(self.heightfield)
        return self.heightfield.grid if self.heightfield else None

    def span(self, boxes: Array) -> tuple[Array, Array]:
        """Return bounds on the z [m] of the plane and grid under each of these upright boxes."""
        gradient, axes = self.plane[1:], boxes[:, :CENTER].reshape(-1, 3, 3)[:, :2, :2]
        middle = self.pose[2, 3] + boxes[:, CENTER : CENTER + 2] @ gradient
        half = (np.abs(axes @ gradient) * boxes[:, HALF : HALF + 2]).sum(axis=1)
        heights = self.grid.heights if self.grid else np.zeros(1)
        return middle - half + min(heights.min(), 0.0), middle + half + max(heights.max(), 0.0)

    def parts(self) -> list[Fixed]:
        """Return its boxes and stairs."""
        own, rows = self.surface(), defaultdict(list)
        for box in self.boxes:
            rows[box.surface(own)].append(Fixed.box("", box.pose, box.size).boxes[0])
        found = [Fixed("ground", np.array(rows[each]), surface=each) for each in rows]
        if self.stairs:
            edges, levels = self.stairs.treads()
            tops = self.pose[2, 3] + self.plane[1] * self.stairs.start + levels
            centers = np.outer(0.5 * (edges[:-1] + edges[1:]), (1.0, 0.0, 0.0))
            sizes = np.outer(np.diff(edges), (1.0, 0.0, 0.0))
            sizes[:, 1] = self.stairs.width
            boxes = box_rows(np.eye(3), centers, sizes)
            low = np.minimum(self.span(boxes)[0], tops - levels)
            boxes[:, CENTER + 2], boxes[:, HALF + 2] = 0.5 * (low + tops), 0.5 * (tops - low)
            found.append(Fixed("ground", boxes, surface=self.stairs.surface(own)))
        return found


def static_geometry(ground: Ground | None, fixed: Sequence[Fixed] = ()) -> StaticGeometry:
    """Return a ground, if there is one, together with other fixed things."""
    for known, others, geometry in _latest:
        if known is ground and others == tuple(fixed):
            return geometry
    if ground is None:
        geometry = StaticGeometry(None, None, fixed)
    else:
        parts = *ground.parts(), *fixed
        geometry = StaticGeometry(ground.pose, ground.grid, parts, ground.surface())
    _latest.append((ground, tuple(fixed), geometry))
    return geometry
