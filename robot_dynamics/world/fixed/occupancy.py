"""A map_server map: its occupancy grid, and its occupied cells as walls."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from robot_dynamics.core.errors import InputError, dotted
from robot_dynamics.core.files.yaml_file import read_yaml
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.settings import REQUIRED, Settings, Vector3, setting, validate
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.world.fixed.geometry import box_rows
from robot_dynamics.world.fixed.images import read_gray

MAX_MAP_CELLS, MAX_WALLS = 64_000_000, 500_000
UNKNOWN, FREE, OCCUPIED = -1, 0, 100
_Fraction = Annotated[float, Field(ge=0, le=1)]


class MapFile(Settings):
    """The keys of a map's YAML file. Others are ignored, as map_server ignores them."""

    model_config = ConfigDict(extra="ignore")

    image: str = setting(REQUIRED, "image file, relative to this file", min_length=1)
    resolution: float = setting(REQUIRED, "side of a cell", "m", ge=1e-4, le=100)
    origin: Vector3 = setting(REQUIRED, "[x, y, yaw] of the image's lower left corner")
    negate: int | bool = setting(REQUIRED, "1 if white is occupied, or 0 if black is")
    occupied_thresh: _Fraction = setting(REQUIRED, "occupancy from which a cell is occupied")
    free_thresh: _Fraction = setting(REQUIRED, "occupancy up to which a cell is free")
    mode: Literal["trinary", "scale", "raw"] = setting("trinary", "how a gray level is read")


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """The content of a nav_msgs/OccupancyGrid.

    `cells[row, column]` is from FREE to OCCUPIED, or UNKNOWN. Rows run along the map's x axis, and
    `origin` is the [x, y, yaw] of the outer corner of cell (0, 0).
    """

    cells: NDArray[np.int8]
    resolution: float  # [m]
    origin: tuple[float, float, float]

    @property
    def pose(self) -> Array:
        """The pose (4×4) of the map's frame in the world."""
        x, y, yaw = self.origin
        return pose_of((x, y, 0.0), (0.0, 0.0, yaw))

    def walls(self) -> Array:
        """Return boxes that exactly cover the occupied cells. They have no height yet."""
        occupied = self.cells == OCCUPIED
        found = min(_rectangles(occupied), _rectangles(occupied.T)[:, ::-1], key=len)
        low, high = np.pad(found * self.resolution, ((0, 0), (0, 1), (0, 0))).transpose(2, 0, 1)
        R_WM, p_WM = self.pose[:3, :3], self.pose[:3, 3]
        return box_rows(R_WM, 0.5 * (low + high) @ R_WM.T + p_WM, high - low)


def read_map_file(path: Path) -> MapFile:
    """Return the keys of a map's YAML file, or raise an InputError that has the line."""
    if path.suffix.lower() in (".pgm", ".png", ".bmp"):
        raise InputError(f"{path} is an image. Give the map's YAML file, which names the image.")
    try:
        data, lines = read_yaml(path)
    except InputError as error:
        raise InputError(str(error)) from None
    try:
        return validate(MapFile, data)
    except InputError as error:
        key = f" {dotted(error.key)}:" if error.key else ""
        raise InputError(f"{path}:{lines.get(error.key[:1], 1)}:{key} {error.problem}") from None


def read_map(path: Path) -> OccupancyGrid:
    """Read a map as Nav2's map_server does, in `loadMapFromFile`."""
    file = read_map_file(path)
    try:
        levels, white, opaque = read_gray(path.parent / file.image, MAX_MAP_CELLS)
    except InputError as error:
        raise InputError(f"{path}:{read_yaml(path)[1]['image',]}: image: {error.problem}") from None
    if white != 255:
        levels = np.rint(np.clip(np.nan_to_num(levels * (255.0 / white)), 0, 255)).astype(np.uint8)
    cells = _cell_by_level(file)[levels]
    if file.mode != "raw":
        cells[~opaque] = UNKNOWN
    cells.flags.writeable = False
    return OccupancyGrid(cells, file.resolution, file.origin)


def _cell_by_level(file: MapFile) -> NDArray[np.int8]:
    """Return the cell for each gray level. Single precision decides a level on a threshold."""
    levels = np.arange(256, dtype=np.float32)
    if file.mode == "raw":
        return np.where(levels <= OCCUPIED, levels, UNKNOWN).astype(np.int8)
    free, occupied = np.float32(file.free_thresh), np.float32(file.occupied_thresh)
    occupancy = levels / np.float32(255)
    occupancy = occupancy if file.negate else np.float32(1) - occupancy
    between: Any = UNKNOWN
    if file.mode == "scale" and occupied > free:
        between = np.floor(OCCUPIED * ((occupancy - free) / (occupied - free)) + 0.5)
    cells = np.where(occupancy <= free, FREE, np.where(occupancy >= occupied, OCCUPIED, between))
    return cells.astype(np.int8)


def _rectangles(mask: Mask) -> Indices:
    """Return rectangles that tile a mask, as [[first column, stop], [first row, stop]].

    Each is a run of cells in a row, joined with the equal runs in the rows that follow.
    """
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = np.column_stack((edges[::2], edges[1::2], rows[::2]))
    runs = runs[np.lexsort(runs.T[::-1])]
    starts = np.flatnonzero((np.diff(runs, axis=0, prepend=-2) != (0, 0, 1)).any(axis=1))
    stops = runs[starts, 2] + np.diff(starts, append=len(runs))
    return np.column_stack((runs[starts], stops)).reshape(-1, 2, 2)
