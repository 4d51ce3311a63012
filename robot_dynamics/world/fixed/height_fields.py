"""Height fields: from an image or an array, or random."""

from __future__ import annotations

import csv
import math
import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.files.text import missing, read_text
from robot_dynamics.core.noise import mixed
from robot_dynamics.core.settings import REQUIRED, Coordinate, Settings, setting, show
from robot_dynamics.core.signals import Array
from robot_dynamics.world.fixed.geometry import HeightGrid
from robot_dynamics.world.fixed.images import read_gray

MAX_POINTS = 4_200_000  # 2,049 × 2,049 fit.
_MAX_TEXT = 100_000_000  # [bytes]
_HIGHEST, _LEAST_CELL = 1e6, 1e-4  # [m]
_CELLS_A_BUMP = 3
# An empty line or a comment. A spreadsheet's error, such as #DIV/0!, is neither.
_NO_ROW = re.compile(r'[\s,;"]*($|#(?![A-Z/0]+[!?]|N/A))')
_Side = Annotated[float, Field(ge=1e-3, le=1e6)]


class HeightField(Settings):
    """Heights on a regular grid, which replace the plane there. Give `path` or `heights`."""

    path: str | None = setting(
        None, "file of heights: an image of 8 or 16 bits, a NumPy array (.npy) or a CSV table"
    )
    heights: Any = setting(
        None, "rows of heights; each row runs along +x, and the first is at the least y", "m"
    )
    size: tuple[_Side, _Side] = setting(
        REQUIRED, "lengths along x and y, from the first point to the last", "m"
    )
    center: tuple[Coordinate, Coordinate] = setting((0.0, 0.0), "[x, y] of the middle", "m")
    scale: Coordinate = setting(
        1.0, "factor on the heights; for an image, the height of white above black"
    )
    offset: Coordinate = setting(0.0, "height that is added to all, after scaling", "m")

    @model_validator(mode="after")
    def _can_be_read(self) -> HeightField:
        if (self.path is None) == (self.heights is None):
            raise ValueError("give it either path: FILE or heights: [[…], …].")
        _ = self.grid
        return self

    @cached_property
    def grid(self) -> HeightGrid:
        with within("heights" if self.path is None else "path"):
            values = _from_rows(self.heights) if self.path is None else _read(Path(self.path))
            heights = _checked(values, self.path or "it") * self.scale + self.offset
        if np.abs(heights).max() > _HIGHEST:
            raise InputError(f"the heights reach past {_HIGHEST:g} m. Scale them down.", "scale")
        cell = np.divide(self.size, np.subtract(heights.shape[::-1], 1))
        if cell.min() < _LEAST_CELL:
            problem = f"a cell would be under {_LEAST_CELL:g} m wide. Give the whole field's size."
            raise InputError(problem, "size")
        return HeightGrid(heights, self.center - np.multiply(0.5, self.size), cell)


class Rough(Settings):
    """Random smooth bumps and hollows, which are added to the plane or to the height field."""

    height: float = setting(
        0.03, "greatest height of a bump above a hollow", "m", gt=0, le=_HIGHEST
    )
    spacing: float = setting(0.3, "distance between independent heights", "m", ge=1e-3, le=1e6)
    seed: int = setting(
        0, "seed of the heights; the scenario's seed does not change them", ge=0, lt=2**63
    )
    size: tuple[_Side, _Side] = setting(
        (30.0, 30.0), "lengths of the rough patch along x and y, if there is no height field", "m"
    )
    center: tuple[Coordinate, Coordinate] = setting(
        (0.0, 0.0), "[x, y] of that patch's middle", "m"
    )

    @model_validator(mode="before")
    @classmethod
    def _number_is_the_height(cls, data: Any) -> Any:
        return data if isinstance(data, dict | list | Rough) else {"height": data}

    def added_to(self, field: HeightField | None) -> HeightGrid:
        """Return a field or a level patch with the bumps, on a grid fine enough for them."""
        corner = self.center - np.multiply(0.5, self.size)
        base = field.grid if field else HeightGrid(np.zeros((2, 2)), corner, np.array(self.size))
        splits = np.ceil(base.cell * (_CELLS_A_BUMP / self.spacing) - 1e-9)
        cells = np.subtract(base.heights.shape[::-1], 1) * splits
        if (points := (cells + 1).prod()) > MAX_POINTS:
            raise InputError(
                f"this takes {points:,.0f} points, above the limit of {MAX_POINTS:,}. Raise"
                " spacing, or make the size smaller.", "rough"
            )  # fmt: skip
        i, j = (np.arange(count + 1) for count in cells)
        heights = _interpolated(base.heights, i / splits[0], j / splits[1], smooth=False)
        cell = base.cell / splits
        # Each knot's height is a hash of its place, so the ground does not depend on the size.
        u, v = ((base.corner[k] + n * cell[k]) / self.spacing for k, n in enumerate((i, j)))
        columns, rows = (np.arange(math.floor(w[0]), math.floor(w[-1]) + 2) for w in (u, v))
        keys = mixed(mixed(np.array([self.seed], np.uint64), rows[:, None]), columns)
        knots = self.height * (keys / 2.0**64 - 0.5)
        bumps = _interpolated(knots, u - columns[0], v - rows[0], smooth=True)
        fading = (np.minimum(np.minimum(n, n[::-1]) / _CELLS_A_BUMP, 1.0) for n in (j, i))
        return HeightGrid(heights + bumps * np.outer(*fading), base.corner, cell)


def _interpolated(values: Array, columns: Array, rows: Array, smooth: bool) -> Array:
    """Return a table's values at fractional indexes: linear, or with no slope at each entry."""
    for places in (columns, rows):
        before = np.minimum(places.astype(int), values.shape[1] - 2)
        t = places - before
        t = t * t * (3.0 - 2.0 * t) if smooth else t
        values = (values[:, before] * (1.0 - t) + values[:, before + 1] * t).T
    return values


def _checked(values: Any, what: str) -> Array:
    if values.ndim != 2 or min(values.shape) < 2:
        raise InputError(f"{what} has the shape {values.shape}. Give at least 2 rows of 2 heights.")
    if values.size > MAX_POINTS:
        raise InputError(
            f"{what} has {values.size:,} points, above the limit of {MAX_POINTS:,}. Use fewer."
        )
    for row, column in np.argwhere(~(np.abs(values := np.array(values, float)) < 1e30))[:1]:
        raise InputError(
            f"{what} has {values[row, column]} at [{row}, {column}]. Give each point a height."
        )
    return np.asarray(values)


def _from_rows(rows: Any) -> Array:
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    if not isinstance(rows, list | tuple):
        raise InputError(f"got {show(rows)}; give rows of numbers, such as [[0, 0], [0, 0.1]].")
    for j, row in enumerate(rows):
        if not isinstance(row, list | tuple):
            raise InputError(f"got {show(row)}; each row should be a list of heights.", j)
        if len(row) != len(rows[0]):
            problem = f"this row has {len(row)} heights, but the first has {len(rows[0])}."
            raise InputError(f"{problem} Give all rows the same length.", j)
        if not set(map(type, row)) <= {int, float}:
            i = next(i for i, value in enumerate(row) if type(value) not in (int, float))
            raise InputError(f"got {show(row[i])}; it should be a number.", j, i)
    try:
        return np.array(rows, float)
    except OverflowError:
        raise InputError(f"the heights reach past {_HIGHEST:g} m. Scale them down.") from None


def _read(file: Path) -> Any:
    if not file.is_file():
        raise InputError(missing(file))
    if file.suffix.lower() in (".csv", ".tsv", ".txt"):
        return _read_table(file)
    if file.suffix.lower() != ".npy":
        levels, white, _ = read_gray(file, MAX_POINTS)
        return np.divide(levels, white, dtype=float)
    try:
        values = np.lib.format.open_memmap(file, "r")
    except Exception as error:  # NumPy's parser raises several kinds for a damaged header.
        raise InputError(f"cannot read {file}: {error}. Write it with numpy.save.") from None
    if values.dtype.kind not in "fiub":
        raise InputError(f"{file} holds {values.dtype}. Save an array of real numbers.")
    return values


def _read_table(file: Path) -> Array:
    """Read rows of numbers. Between semicolons or tabs, they may have decimal commas."""
    numbered = enumerate(read_text(file, _MAX_TEXT).split("\n"), 1)
    lines = [(n, line) for n, line in numbered if not _NO_ROW.match(line)]
    separator = next((mark for mark in ";\t," if lines and mark in lines[0][1].strip()), " ")
    rows: list[Array] = []
    for n, line in lines:
        try:
            line = line.strip().rstrip(separator)
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            rows.append(
                np.array([float(c.replace(",", ".").replace("\u2212", "-")) for c in cells])
            )
        except (ValueError, csv.Error) as error:
            raise InputError(f"{file}:{n}: {error}. Give only heights, with no header.") from None
        if len(rows[-1]) != len(rows[0]):
            problem = f"this row has {len(rows[-1])} heights, but the first has {len(rows[0])}."
            raise InputError(f"{file}:{n}: {problem} Give all rows the same length.")
        if not np.isfinite(rows[-1]).all():
            raise InputError(f"{file}:{n}: a height is NaN or infinite. Give each point a height.")
    return np.array(rows)
