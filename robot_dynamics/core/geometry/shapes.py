"""Simple solids and lines that stand for things in a 3D view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Color = tuple[float, float, float, float]

BODY: Color = (0.25, 0.27, 0.32, 0.65)  # The estimate's ellipsoid shows through it.
FRONT: Color = (0.9, 0.3, 0.2, 0.9)
LIMB: Color = (0.55, 0.58, 0.62, 0.9)
FORCE: Color = (0.85, 0.2, 0.6, 1.0)


@dataclass(frozen=True)
class Shape:
    """A shape at a pose in the world frame.

    A solid has its three extents as `size` [m]. A `line` joins `points`, `segments` joins them in
    pairs, and an `arrow` runs from the first to the second; these are `size[0]` thick. A `mesh` is
    the one in `file`, scaled by `size`. `triangles` are the vertices and faces in `mesh`. The kind
    `points` has a dot at each point, `size[0]` wide.
    """

    group: str
    kind: Literal[
        "box", "sphere", "cylinder", "line", "segments", "arrow", "points", "mesh", "triangles"
    ]
    size: Sequence[float]
    color: Color
    position: Sequence[float] = (0.0, 0.0, 0.0)
    orientation: Sequence[float] = (0.0, 0.0, 0.0, 1.0)
    points: Sequence[Sequence[float]] = ()
    file: str = ""
    mesh: Any = field(default=None, compare=False)
