"""Reading a robot's file, whichever format it has."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.xml_file import MAX_BYTES
from robot_dynamics.multibody.reading.description import Description
from robot_dynamics.multibody.reading.mjcf.document import is_mjcf
from robot_dynamics.multibody.reading.packages import locate
from robot_dynamics.multibody.reading.urdf import read_urdf


def read_robot(
    path: str | os.PathLike[str],
    xacro_args: Mapping[str, Any] | None = None,
    packages: Mapping[str, Any] | None = None,
) -> Description:
    """Return what a URDF, xacro or MJCF file describes. Its first element tells which it is.

    `packages` gives folders for package:// and $(find …).
    """
    file = locate(path, packages)[0]
    if not is_mjcf(read_text(file, MAX_BYTES)):
        return read_urdf(file, xacro_args, packages)
    if xacro_args:
        raise InputError(f"{file} is MJCF, which takes no xacro arguments. Remove them.")
    from robot_dynamics.multibody.reading.mjcf.reader import read_mjcf  # It is slow to import.

    return read_mjcf(file)
