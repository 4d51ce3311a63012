"""The ground: a plane, and boxes on it."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from robot_dynamics.core.geometry.poses import along, pose_of
from robot_dynamics.core.settings import REQUIRED, Coordinate, Settings, Vector3, setting
from robot_dynamics.core.signals import Array

# A row of the table that kernels read: a frame, and half of the extents along its axes. Row 0 is
# the plane through that frame's origin, and faces along its z.
FRAME, CENTER, HALF, GROUND_SIZE = 0, 9, 12, 15
NO_GROUND = np.empty((0, GROUND_SIZE))
Extent = Annotated[float, Field(gt=0, le=1e6)]


def _unit_rotation(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) == 3:
        return values
    if len(values) != 4 or not (length := math.hypot(*values)):
        raise ValueError(
            f"got {list(values)}; give [roll, pitch, yaw] or a quaternion [x, y, z, w]."
        )
    return tuple(value / length for value in values)


Orientation = Annotated[tuple[Coordinate, ...], AfterValidator(_unit_rotation)]


class Box(Settings):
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


class Ground(Settings):
    """The terrain, under `world` or `plant`. Only URDF robots collide with a slope or boxes."""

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

    @model_validator(mode="before")
    @classmethod
    def _number_is_the_height(cls, data: Any) -> Any:
        return data if isinstance(data, dict | list | Ground) else {"height": data}

    @property
    def pose(self) -> Array:
        """That of the plane, which faces along its z axis."""
        lean, way = -math.sin(self.slope), self.direction
        T = along(np.array((lean * math.cos(way), lean * math.sin(way), math.cos(self.slope))))
        T[2, 3] = self.height
        return T

    @property
    def plane(self) -> Array:
        """Its height at the origin, ∂z/∂x and ∂z/∂y."""
        rise, way = math.tan(self.slope), self.direction
        return np.array((self.height, rise * math.cos(way), rise * math.sin(way)))

    def with_boxes(self, boxes: tuple[Box, ...]) -> Ground:
        """Return this ground with more boxes on it."""
        return self.model_copy(update={"boxes": self.boxes + boxes})

    def table(self) -> Array:
        """Return what kernels read."""
        solids = [(self.pose, (math.inf,) * 3), *((box.pose, box.size) for box in self.boxes)]
        return np.array([(*T[:3].T.ravel(), *np.multiply(0.5, size)) for T, size in solids])
