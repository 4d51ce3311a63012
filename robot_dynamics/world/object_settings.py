"""The settings of one object in `world.objects`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated
from xml.etree.ElementTree import Element

import numpy as np
from pydantic import Field, model_validator

from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.settings import REQUIRED, Settings, Vector3, setting
from robot_dynamics.multibody.entities import Entity
from robot_dynamics.multibody.reading.description import Description, Geometry, Link
from robot_dynamics.world.terrain import Box, Orientation

_Size = Annotated[float, Field(ge=1e-4, le=1e6)]


class ObjectSettings(Settings):
    """A solid object of uniform density. Give exactly one of `box`, `cylinder` and `sphere`."""

    box: tuple[_Size, _Size, _Size] | None = setting(
        None, "side lengths of a box, along x, y and z", "m"
    )
    cylinder: tuple[_Size, _Size] | None = setting(
        None, "[radius, height] of a cylinder whose axis is z", "m"
    )
    sphere: _Size | None = setting(None, "radius of a sphere", "m")
    position: Vector3 = setting(REQUIRED, "position of the centre, in the world frame", "m")
    orientation: Orientation = setting(
        (0.0, 0.0, 0.0), "orientation, as [roll, pitch, yaw] or a quaternion [x, y, z, w]", "rad"
    )
    mass: float | None = setting(
        None,
        "mass of a loose object, which can move; default: the object is fixed",
        "kg",
        ge=1e-6,
        le=1e6,
    )

    @model_validator(mode="after")
    def _has_one_shape(self) -> ObjectSettings:
        if sum(shape is not None for shape in (self.box, self.cylinder, self.sphere)) != 1:
            raise ValueError(
                "give it one shape: box: [x, y, z], cylinder: [radius, height] or sphere: radius."
            )
        return self

    @property
    def as_terrain(self) -> Box | None:
        """It as a part of the ground, which every shape collides with, if it is a fixed box."""
        if self.mass or not self.box:
            return None
        return Box(center=self.position, size=self.box, orientation=self.orientation)

    def entity(self, name: str) -> Entity:
        """Return it as one link of this name."""
        # `shares` is the mean square of each coordinate, over the square of that extent.
        if self.box:
            kind, size, shares = "box", np.array(self.box), np.full(3, 1 / 12)
        elif self.cylinder:
            kind, size = "cylinder", np.take(self.cylinder, (0, 0, 1)) * (2.0, 2.0, 1.0)
            shares = np.array((1 / 16, 1 / 16, 1 / 12))
        else:
            kind, size, shares = "sphere", 2.0 * np.full(3, self.sphere), np.full(3, 1 / 20)
        mass, squares = self.mass or 0.0, shares * size**2
        link = Link(name, f"object '{name}'", mass, inertia=mass * np.diag(squares.sum() - squares))
        link.collisions.append(Geometry(kind, size, np.eye(4)))
        description = Description(name, Path(), {name: link}, {}, Element("robot"))
        return Entity(description, pose_of(self.position, self.orientation), loose=bool(mass))
