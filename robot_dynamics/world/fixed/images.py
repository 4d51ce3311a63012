"""Reading the image of a map or a height field."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import missing
from robot_dynamics.core.signals import Mask


def read_gray(file: Path, most: int) -> tuple[NDArray[Any], int, Mask]:
    """Return an image's gray levels, the level of white, and which pixels are opaque.

    Row 0 is the image's bottom row. An image of more than `most` pixels is refused.
    """
    from PIL import Image, UnidentifiedImageError

    if not file.is_file():
        raise InputError(missing(file, "image"))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            image = Image.open(file)
        with image:
            if image.width * image.height > most:
                raise Image.DecompressionBombError
            if image.mode[0] in "IF":  # More than 8 bits. Floats are read as they are.
                levels, white = np.asarray(image), 1 if image.mode == "F" else 65535
                return levels[::-1], white, (levels != image.info.get("transparency"))[::-1]
            both = np.asarray(image.convert("RGBA").convert("LA"))[::-1]
            return both[..., 0], 255, both[..., 1] == 255
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        problem = f"{file} has more pixels than the limit of {most:,}. Crop it or scale it down."
    except (OSError, ValueError, SyntaxError) as error:
        cause = "it is no image" if isinstance(error, UnidentifiedImageError) else error
        problem = f"cannot read {file}: {cause}. Save it again, as PNG or PGM."
    raise InputError(problem)
