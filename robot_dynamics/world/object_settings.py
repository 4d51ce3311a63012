"""The settings of one object in `world.objects`, and the entities that they describe."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, ClassVar
from xml.etree.ElementTree import Element

import numpy as np
from pydantic import Field, model_validator

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.files.text import missing
from robot_dynamics.core.geometry.shapes import Color
from robot_dynamics.core.settings import REQUIRED, Vector3, setting
from robot_dynamics.multibody.entities import Entity, placed
from robot_dynamics.multibody.reading.description import Description, Geometry, Link
from robot_dynamics.multibody.reading.packages import Addresses
from robot_dynamics.multibody.reading.robot_file import read_robot
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.multibody.validation import require_regular
from robot_dynamics.world.mechanisms.cable import CableSettings
from robot_dynamics.world.primitives import Primitive, unit_inertia
from robot_dynamics.world.surfaces import SurfaceSettings, of_loose_round

MAX_JOINTS = 200  # of one object
_Scale = Annotated[float, Field(ge=1e-6, le=1e6)]
_Share = Annotated[float, Field(ge=0, le=1)]
_ONLY_WITH = {"scale": "mesh", "floating": "path", "xacro_args": "path", "packages": "path"}


class ObjectSettings(SurfaceSettings, Primitive):
    """An object: a simple solid, a mesh, a file with links and joints, or a cable. Give one."""

    kinds: ClassVar[dict[str, str]] = Primitive.kinds | {
        "mesh": "FILE",
        "path": "FILE",
        "cable": "{length: …}",
    }

    position: Vector3 = setting(
        REQUIRED, "position of the centre, or of a file's origin, in the world frame", "m"
    )
    mesh: str | None = setting(None, "mesh file, such as STL, OBJ or COLLADA")
    scale: tuple[_Scale, _Scale, _Scale] = setting(
        (1.0, 1.0, 1.0), "factor from the mesh's unit to metres; one number, or one for each axis"
    )
    path: str | None = setting(None, "URDF, xacro or MJCF file, whose joints have no motors")
    xacro_args: dict[str, Any] = setting({}, "values of the xacro file's arguments, by name")
    packages: dict[str, str] = setting(
        {}, "folder of each ROS package that is not found automatically, by package name"
    )
    cable: CableSettings | None = setting(
        None, "a cable; it is loose without a `mass` too, and needs no `position` if it has an end"
    )
    floating: bool = setting(False, "whether a `path` object is loose, with its file's masses")
    mass: float | None = setting(
        None,
        "mass of a loose object, which can move; a file's masses are scaled to it; default: the"
        " object is fixed",
        "kg",
        ge=1e-6,
        le=1e6,
    )
    color: tuple[_Share, ...] | None = setting(
        None,
        "[red, green, blue] or [red, green, blue, opacity], each from 0 to 1; default: the file's,"
        " or grey",
        min_length=3,
        max_length=4,
    )

    @model_validator(mode="before")
    @classmethod
    def _one_scale_is_for_all_axes(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("scale"), int | float):
            return data | {"scale": [data["scale"]] * 3}
        return data

    @model_validator(mode="before")
    @classmethod
    def _an_end_places_a_cable(cls, data: Any) -> Any:
        cable = data.get("cable") if isinstance(data, dict) else None
        if isinstance(cable, dict) and (cable.get("start") or cable.get("end")):
            return {"position": (0.0, 0.0, 0.0)} | data
        return data

    @model_validator(mode="after")
    def _keys_suit_its_kind(self) -> ObjectSettings:
        for key, kind in _ONLY_WITH.items():
            if self.differs_in(key) and getattr(self, kind) is None:
                fix = "Give it a mass to make it loose." if key == "floating" else "Remove it."
                raise InputError(f"this is only for an object with '{kind}'. {fix}", key)
        return self

    def entities(self, name: str, files: dict[str, Description]) -> list[Entity]:
        """Return it with a base of this name. Only a file with floating joints gives several.

        `files` keeps what has been read, for other objects from the same file.
        """
        if self.cable:
            found = [self.cable.entity(name, self.mass, self.pose)]
        elif self.path is None:
            description = Description(name, Path(), {name: self._link(name)}, {}, Element("robot"))
            found = [Entity(description, self.pose, bool(self.mass))]
        else:
            with within("path"):
                found = self._from_file(name, self.path, files)
        color: Color | None = (*self.color, 1.0)[:4] if self.color else None  # type: ignore[assignment]
        for link in (link for entity in found for link in entity.description.links.values()):
            for shape in (*link.collisions, *link.visuals):
                shape.surface, shape.color = self.surface(shape.surface), color or shape.color
        return found

    def _link(self, name: str) -> Link:
        link = Link(name, f"object '{name}'", self.mass or 0.0, inertia=np.zeros((3, 3)))
        with within("mesh"):
            shape = self.geometry(np.eye(4)) if self.mesh is None else self._mesh(self.mesh)
            if self.mass:
                link.center, inertia = unit_inertia(shape)
                link.inertia = self.mass * inertia
        if self.mass and shape.kind in ("sphere", "capsule", "cylinder"):
            shape.surface = of_loose_round(0.5 * shape.size[0])
        link.collisions.append(shape)
        return link

    def _mesh(self, address: str) -> Geometry:
        return Geometry("mesh", np.array(self.scale), np.eye(4), address, mesh_file(address))

    def _from_file(self, name: str, path: str, files: dict[str, Description]) -> list[Entity]:
        if (key := repr((path, self.xacro_args, self.packages))) not in files:
            files[key] = read_robot(path, self.xacro_args, self.packages)
        found = placed(name, files[key], self.pose, self.floating or bool(self.mass))
        links = [link for entity in found for link in entity.description.links.values()]
        if self.mass and (total := sum(link.mass for link in links)):
            for link in links:
                link.mass *= self.mass / total
                if link.inertia is not None:
                    link.inertia = link.inertia * (self.mass / total)
        for entity in (entity for entity in found if entity.loose or entity.jointed):
            tree = Tree(entity.description, entity.loose, 0.0)
            if (count := len(tree.joint_names)) > MAX_JOINTS:
                raise InputError(f"{path} has {count} joints, above the limit of {MAX_JOINTS}.")
            require_regular(tree)
        return found


def mesh_file(address: str) -> Path:
    """Return the file that an object's `mesh` names, as a path or a package:// address."""
    if file := Addresses(Path.cwd() / "_", {}).resolve(address):
        return file
    if address.startswith("package://"):
        raise InputError(f"found no {address}. Source its workspace, or give its path.")
    raise InputError(missing(Path(address)))
