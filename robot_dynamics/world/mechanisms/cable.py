"""A cable: its settings, and the chain of capsules and ball joints that it becomes."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from pydantic import model_validator

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import along, pose_of
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import REQUIRED, Settings, Vector3, setting
from robot_dynamics.multibody.entities import Entity
from robot_dynamics.multibody.reading.description import (
    Cable,
    Description,
    Geometry,
    Joint,
    Link,
    Loop,
)

MAX_LINKS = 200
_DENSITY = 1000.0  # [kg/m³] of a cable whose mass is not given
_DAMPING = 1e-4  # of bending by default, in units of the cable's mass and length and of 9.81 m/s²


class CableEnd(Settings):
    """One end of a cable. A list stands for `position`, and a name for `link`."""

    link: str | None = setting(
        None, "link of the robot, or object, that it is tied to; default: the world"
    )
    position: Vector3 = setting((0.0, 0.0, 0.0), "position in that frame", "m")
    tied: bool = setting(True, "whether it stays there; if not, it only starts there")

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"link": data}
        return {"position": data} if isinstance(data, list | tuple | np.ndarray) else data


class CableSettings(Settings):
    """A cable that does not stretch. An end that is not given is free."""

    length: float = setting(REQUIRED, "length of the cable", "m", ge=1e-3, le=1e4)
    links: int = setting(20, "number of its rigid links", ge=1, le=MAX_LINKS)
    radius: float = setting(0.005, "radius of the cable", "m", ge=1e-4, le=10)
    start: CableEnd | None = setting(None, "where its first link is tied")
    end: CableEnd | None = setting(None, "where its last link is tied")
    through: tuple[Vector3, ...] = setting(
        (), "points that it passes at the start, such as the top of a pulley", "m", max_length=100
    )
    stiffness: float = setting(0.0, "bending stiffness EI", "N·m²", ge=0, le=1e6)
    damping: float | None = setting(
        None,
        "bending moment for each rate of curvature; default: a little, as in a soft rope",
        "N·m²·s",
        ge=0,
        le=1e6,
    )
    drag: float = setting(1.0, "air resistance, as deceleration over speed", "1/s", ge=0, le=1e3)

    @model_validator(mode="before")
    @classmethod
    def _has_no_keys_of_the_object(cls, data: Any) -> Any:
        for key in ("mass", "friction", "color"):
            if isinstance(data, dict) and key in data:
                raise InputError("this is a key of the object. Move it beside 'cable'.", key)
        return data

    @model_validator(mode="after")
    def _is_slender(self) -> CableSettings:
        if 2.0 * self.radius > self.length:
            raise InputError("the cable is thicker than it is long. Check the unit.", "radius")
        if self.through and not (self.start or self.end):
            raise InputError("this needs a start or an end. Give one.", "through")
        return self

    def entity(self, name: str, mass: float | None, T_WC: Array) -> Entity:
        """Return it straight along the x of a pose at its middle, with the loops of its ties.

        Each link's frame is at its first end, and it lies along x.
        """
        step, width, place = self.length / self.links, 2.0 * self.radius, f"cable '{name}'"
        mass = mass or _DENSITY * math.pi * self.radius**2 * self.length
        usual = _DAMPING * mass * self.length**2.5 * math.sqrt(9.81)
        damping = usual if self.damping is None else self.damping
        # The same about all axes. A thin link would spin about its own too fast for any step.
        inertia = mass / self.links * (step**2 / 12.0 + self.radius**2 / 4.0) * np.eye(3)
        names = [name, *(f"{name}/link_{i}" for i in range(1, self.links))]
        T_LG, T_LE = along(np.array((1.0, 0.0, 0.0))), _ahead(step)
        T_LG[0, 3] = 0.5 * step
        description = Description(name, Path(), {}, {}, Element("robot"))
        description.cable = Cable(step, self.drag)
        for i, own in enumerate(names):
            link = Link(own, place, mass / self.links, T_LG[:3, 3].copy(), inertia.copy())
            for shapes in (link.collisions, link.visuals):
                shapes.append(Geometry("capsule", np.array((width, width, step + width)), T_LG))
            description.links[own] = link
            if i:
                joint = Joint(f"{name}/joint_{i}", place, "ball", names[i - 1], own, T_LE)
                joint.stiffness, joint.damping = self.stiffness / step, damping / step
                description.joints[joint.name] = joint
        ends = ("start", self.start, names[0], np.eye(4)), ("end", self.end, names[-1], T_LE)
        description.loops = tuple(
            Loop(f"{name}/{key}", place, "ball", own, end.link, T, pose_of(end.position, (0, 0, 0)))
            for key, end, own, T in ends
            if end and end.tied
        )
        return Entity(description, T_WC @ _ahead(-0.5 * self.length), True)


def _ahead(distance: float) -> Array:
    return pose_of((distance, 0.0, 0.0), (0.0, 0.0, 0.0))
