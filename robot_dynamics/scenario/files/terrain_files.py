"""The files of a map, and a large array of heights as a file, for copying with a scenario."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.yaml_file import dump_yaml, read_yaml
from robot_dynamics.world.fixed.occupancy import read_map_file

_MOST_INLINE = 10_000  # heights. Many more would pass the limits of a YAML file.


def map_files(path: Path) -> dict[str, bytes]:
    """Return a map's YAML file and its image by name, changed so that they can share a folder."""
    image = path.parent / read_map_file(path).image
    name = image.name if image.name != path.name else f"image_{image.name}"
    try:
        pixels = image.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {image}: {error.strerror}.") from None
    return {path.name: dump_yaml(read_yaml(path)[0] | {"image": name}).encode(), name: pixels}


def large_height_fields(data: Any) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Yield each `heightfield` block with too many heights for YAML, and those as a .npy file."""
    for key, block in data.items() if isinstance(data, dict) else ():
        rows = block.get("heights") if key == "heightfield" and isinstance(block, dict) else None
        if rows and len(rows) * len(rows[0]) > _MOST_INLINE:
            np.save(file := io.BytesIO(), np.array(rows, float))
            yield block, file.getvalue()
        else:
            yield from large_height_fields(block)
