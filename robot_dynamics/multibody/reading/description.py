"""A robot as its file describes it. Poses are 4×4 matrices: `T_AB` takes B's coordinates to A's."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar
from xml.etree.ElementTree import Element, tostring

import numpy as np

from robot_dynamics.core.geometry.shapes import Color
from robot_dynamics.core.signals import Array

T = TypeVar("T")
JOINT_KINDS = ("revolute", "continuous", "prismatic", "fixed", "floating", "planar")


@dataclass
class Geometry:
    """`size` holds its three extents [m], or a mesh's scale. Round ones lie along their z axis."""

    kind: str  # sphere, capsule, cylinder, box or mesh
    size: Array
    T_LG: Array
    mesh: str = ""  # As written.
    file: Path | None = None  # The mesh, if it was found.
    color: Color | None = None  # Of a visual's material.


@dataclass
class Link:
    name: str
    place: str  # file:line
    mass: float = 0.0  # [kg]
    center: Array = field(default_factory=lambda: np.zeros(3))  # of mass [m]
    # About that centre, in the link's axes [kg·m²]; None without an <inertial>.
    inertia: Array | None = None
    collisions: list[Geometry] = field(default_factory=list)
    visuals: list[Geometry] = field(default_factory=list)


@dataclass
class Mimic:
    """q = multiplier q_joint + offset, where `joint` mimics no other."""

    joint: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass
class Joint:
    """A limit that the file leaves out, or gives as zero, is infinite.

    So is a negative `effort` or `velocity`. `lower` and `upper` include the soft limits.
    """

    name: str
    place: str
    kind: str
    parent: str
    child: str
    T_PJ: Array
    axis: Array = field(default_factory=lambda: np.array((1.0, 0.0, 0.0)))  # unit length
    lower: float = -math.inf
    upper: float = math.inf
    effort: float = math.inf
    velocity: float = math.inf
    damping: float = 0.0
    friction: float = 0.0
    mimic: Mimic | None = None


@dataclass
class Description:
    """Links are in depth-first order from the root, and joints in the order of their children."""

    name: str
    path: Path
    links: dict[str, Link]
    joints: dict[str, Joint]
    xml: Element  # The URDF, expanded. Copies share it, so it is replaced and never changed.

    @property
    def text(self) -> str:
        """The URDF as `robot_description` carries it."""
        return tostring(self.xml, encoding="unicode")

    @property
    def root(self) -> str:
        return next(iter(self.links))

    def copy(self) -> Description:
        """Return one with links, joints and arrays of its own."""
        links = {name: _copied(link) for name, link in self.links.items()}
        return replace(self, links=links, joints={n: _copied(j) for n, j in self.joints.items()})


def _copied(item: T) -> T:
    values = dict(vars(item))
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            values[name] = value.copy()
        elif isinstance(value, list):
            values[name] = [_copied(shape) for shape in value]
        elif isinstance(value, Mimic):
            values[name] = _copied(value)
    return type(item)(**values)
