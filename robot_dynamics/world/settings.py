"""The `world` block of a scenario: the ground, a map, and objects."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import model_validator

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.settings import REQUIRED, Settings, setting
from robot_dynamics.multibody.entities import Entity
from robot_dynamics.world.fixed.geometry import Fixed
from robot_dynamics.world.fixed.layout import CENTER, HALF
from robot_dynamics.world.fixed.occupancy import MAX_WALLS, OccupancyGrid, read_map
from robot_dynamics.world.object_settings import ObjectSettings
from robot_dynamics.world.probes import Probe
from robot_dynamics.world.surfaces import ModelFriction, SurfaceSettings
from robot_dynamics.world.terrain import Ground

MAX_OBJECTS = 10_000


class MapSettings(SurfaceSettings):
    """A map_server map, whose occupied cells are walls."""

    path: str = setting(REQUIRED, "the map's YAML file")
    wall_height: float = setting(2.0, "height of the walls above the ground", "m", ge=1e-3, le=1e3)

    @model_validator(mode="before")
    @classmethod
    def _text_is_the_path(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _can_be_read(self) -> MapSettings:
        if (count := len(self._walls.boxes)) > MAX_WALLS:
            raise InputError(
                f"{self.path} takes {count:,} boxes, above the limit of {MAX_WALLS:,}. Remove its"
                " speckle, or lower its resolution."
            )
        return self

    @cached_property
    def grid(self) -> OccupancyGrid:
        return read_map(Path(self.path))

    @cached_property
    def _walls(self) -> Fixed:
        return Fixed("map", self.grid.walls(), is_map=True)

    def walls_on(self, ground: Ground | None) -> Fixed:
        """Return the walls. They reach from below all of the ground to `wall_height` above it."""
        boxes = self._walls.boxes.copy()
        low, high = (ground or Ground()).span(boxes)
        high += self.wall_height
        boxes[:, CENTER + 2], boxes[:, HALF + 2] = 0.5 * (low + high), 0.5 * (high - low)
        return replace(self._walls, boxes=boxes, surface=self.surface())


class WorldSettings(Settings):
    """The robot's surroundings, which the estimator and the controller may know about.

    The same keys under `plant` replace these in the simulation only.
    """

    ground: Ground | None = setting(
        Ground(),
        "height of the ground, a block of terrain settings, or null for no ground; default: level"
        " ground at height 0, or none for a URDF robot with a fixed base",
    )
    map: MapSettings | None = setting(
        None, "a map_server YAML file, whose occupied cells are walls, or a block of map settings"
    )
    objects: dict[str, ObjectSettings | None] = setting(
        {},
        "fixed or loose objects, by name",
        max_length=MAX_OBJECTS,
    )
    robots_collide: bool = setting(
        True,
        "whether several robots share one world; false makes each an independent copy, with its"
        " own objects",
    )


class Scene(NamedTuple):
    """What a world holds beside the robot and the ground that the robot meets."""

    floor: Ground | None = None  # The ground that loose objects meet.
    fixed: tuple[Fixed, ...] = ()  # A map's walls, and the fixed boxes and meshes.
    objects: tuple[Entity, ...] = ()  # All others.
    pushed: tuple[str, ...] = ()  # The links that pushes may act on. The first is the default.
    probes: tuple[Probe, ...] = ()  # What the robot's sensors need to have measured.
    friction: ModelFriction = ModelFriction()  # The robot's.
    sleep: bool = True  # Whether objects at rest stop being stepped.
    needs_solids: bool = False  # Whether other robots, or later its own links, may touch the robot.
