"""The friction that a URDF's <gazebo reference="LINK"> elements give to a link's shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.files.xml_file import Node
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Description, Surface
from robot_dynamics.multibody.reading.elements import Element

# Gazebo takes the lesser of two coefficients, so one this large only says that it sets no limit.
_UNLIMITED = 10.0
_FRICTION = "collision/surface/friction"
_PATHS = {
    "along": ("mu1", f"{_FRICTION}/ode/mu"),
    "across": ("mu2", f"{_FRICTION}/ode/mu2"),
    "direction": ("fdir1", f"{_FRICTION}/ode/fdir1"),
    "torsion": (f"{_FRICTION}/torsional/coefficient",),
    "patch": (f"{_FRICTION}/torsional/patch_radius",),
    "use_patch": (f"{_FRICTION}/torsional/use_patch_radius",),
}


def read_friction(description: Description) -> None:
    """Set each collision shape's `surface`. Of two elements that give one value, the last wins."""
    given: dict[str, dict[str, Element]] = defaultdict(dict)
    for gazebo in description.xml.findall("gazebo"):
        name = gazebo.get("reference", "").strip()
        if isinstance(gazebo, Node) and name in description.links:
            for key, paths in _PATHS.items():
                for path in paths:
                    if value := Element(gazebo, f"link '{name}'").content(path):
                        given[name][key] = value
    for name, tags in given.items():
        along, across = (_coefficient(tags.get(key)) for key in ("along", "across"))
        surface = Surface(along if "along" in tags or "direction" in tags else across)
        # Without its patch radius Gazebo takes one from the overlap, which rigid contacts lack.
        unused = "use_patch" in tags and tags["use_patch"].text("value").lower() in ("0", "false")
        if (patch := tags.get("patch")) and not unused:  # The torque of a Hertzian contact.
            torsion = tags["torsion"].number("value", signed=False) if "torsion" in tags else 1.0
            radius = patch.number("value", signed=False)
            surface = surface._replace(spinning=3.0 * np.pi / 16.0 * torsion * radius)
        fdir = tags.get("direction")
        direction = fdir.numbers("value", 3) if fdir else np.zeros(3)
        for shape in description.links[name].collisions:
            shape.surface = surface
            if fdir and along != across and np.linalg.norm(direction) > 1e-12:
                up, found = _direction(description, name, fdir, direction, shape.T_LG)
                shape.surface = surface._replace(across=across, direction=found, up=up)


def expressed_in(
    description: Description, link: str, frame: str, direction: Sequence[float] | Array
) -> tuple[int, tuple[float, float, float]]:
    """Return a `Surface`'s `up` and `direction` on a link, for a direction in another link's axes.

    If that other link is not above this one, the nearest link above both stands in for it.
    """
    if frame not in description.links:
        raise InputError(f"there is no link '{frame}'. {choices(frame, description.links)}")
    joints = {joint.child: joint for joint in description.joints.values()}
    above, up = {frame: np.array(direction)}, 0  # The direction in each link's axes.
    while joint := joints.get(frame):
        above[joint.parent], frame = joint.T_PJ[:3, :3] @ above[frame], joint.parent
    while link not in above:
        link, up = joints[link].parent, up + 1
    x, y, z = above[link].tolist()
    return up, (x, y, z)


def _direction(
    description: Description, link: str, fdir: Element, direction: Array, T_LG: Array
) -> tuple[int, tuple[float, float, float]]:
    """Return `up` and `direction` for an <fdir1>, which by default is in the shape's own axes."""
    for key, frame in fdir.node.attrib.items():
        if key.endswith("expressed_in"):  # After gz: or ignition:, or a namespace that xacro wrote.
            try:
                return expressed_in(description, link, frame.strip(), direction)
            except InputError as error:
                raise fdir.fault(f"has an <fdir1> in '{frame}', but {error.problem}") from None
    x, y, z = (T_LG[:3, :3] @ direction).tolist()
    return 0, (x, y, z)


def _coefficient(element: Element | None) -> float | None:
    """Return a coefficient, or None if it sets no limit, as a negative one does in Gazebo."""
    value = element.number("value", limit=True) if element else -1.0
    return value if 0.0 <= value < _UNLIMITED else None
