"""A robot as its file describes it. Poses are 4×4 matrices: `T_AB` takes B's coordinates to A's."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar
from xml.etree.ElementTree import Element, tostring

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.shapes import Color
from robot_dynamics.core.signals import Array

T = TypeVar("T")
JOINT_KINDS = ("revolute", "continuous", "prismatic", "fixed", "floating", "planar", "ball")
ONE_AXIS = JOINT_KINDS[:3]


class Surface(NamedTuple):
    """The friction of a collision shape. None takes that of what it touches."""

    friction: float | None = None  # Along `direction`, if there is one.
    across: float | None = None  # The friction at right angles to `direction`.
    direction: tuple[float, float, float] | None = None  # In the axes of the link `up` above.
    rolling: float = 0.0  # [m]: the largest torque against rolling, over the normal force
    spinning: float = 0.0  # [m]: the same, against turning about the normal
    priority: int | None = None  # An MJCF geom's. Two that have one combine as in MuJoCo.
    up: int = 0
    from_scenario: bool = False  # If not, the model's `friction` replaces the coefficients.


@dataclass
class Geometry:
    """`size` holds its three extents [m], or a mesh's scale. Round ones lie along their z axis."""

    kind: str  # sphere, capsule, cylinder, box, ellipsoid or mesh
    size: Array
    T_LG: Array
    mesh: str = ""  # As written.
    file: Path | None = None  # The mesh, if it was found.
    color: Color | None = None  # Of a visual's material.
    surface: Surface = Surface()  # noqa: RUF009
    # Bit masks. Two shapes collide if the type of either shares a bit with the other's affinity.
    contact_type: int = 1
    contact_affinity: int = 1
    # Whether a fixed box or mesh may count as terrain, which has no masks and may be concave.
    as_terrain: bool = True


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


class Motor(NamedTuple):
    """What a file says of a joint's motor, beyond the size of its effort limit."""

    kp: float | None = None  # A servo has both gains.
    kd: float | None = None
    efforts: tuple[float, float] = (-math.inf, math.inf)  # The least and the greatest.
    # The range of a servo's position target, or without kp, of its velocity target.
    targets: tuple[float, float] = (-math.inf, math.inf)
    lag: float = 0.0  # [s]
    tendon: int = 0  # Motors with the same number, above 0, are one that pulls on all their joints.
    share: float = 1.0  # This joint's lever on that tendon, over the sum of all levers' sizes.


class Keyframe(NamedTuple):
    """Positions and velocities by joint. A floating joint's position is a 4×4 pose."""

    positions: dict[str, Array]
    velocities: dict[str, Array]


class Floor(NamedTuple):
    """A plane that faces along the z of its frame."""

    T_WF: Array
    surface: Surface


@dataclass
class Joint:
    """A limit that the file leaves out, or gives as zero, is infinite.

    So is a negative `effort` or `velocity`. `lower` and `upper` include the soft limits. A ball
    joint has no `axis` or `lower`, and `upper` is the largest angle by which it can turn.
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
    armature: float = 0.0  # The rotor's inertia as the joint feels it [kg·m² or kg].
    stiffness: float = 0.0  # Of a passive spring [N·m/rad or N/m].
    spring_position: float = 0.0  # At which that spring is relaxed.
    motor: Motor | None = Motor()  # noqa: RUF009  # None if the file makes the joint passive.
    # Where the file starts it, and how fast: a value for each of its coordinates.
    start_position: Array | None = None
    start_velocity: Array | None = None


class Loop(NamedTuple):
    """A constraint that closes a kinematic loop, by holding frame A on frame B.

    A `ball` holds their origins together, a `revolute` their z axes too, and a `fixed` all of them.
    """

    name: str
    place: str
    kind: str
    first: str  # The link that carries A.
    second: str | None  # The link that carries B; None for the world.
    T_FA: Array
    T_SB: Array


class Coupling(NamedTuple):
    """A constraint q_joint = Σ coefficients[k] q_other^k. Unlike with `Mimic`, both stay in q."""

    name: str
    place: str
    joint: str
    other: str | None  # None holds `joint` at the first coefficient.
    coefficients: tuple[float, ...]


class Cable(NamedTuple):
    """What makes a chain of equal links a cable."""

    link_length: float  # [m]
    drag: float  # [1/s]


@dataclass
class Description:
    """Links are in depth-first order from the root, and joints in the order of their children."""

    name: str
    path: Path
    links: dict[str, Link]
    joints: dict[str, Joint]
    xml: Element  # The URDF, expanded. Copies share it, so it is replaced and never changed.
    loops: tuple[Loop, ...] = ()
    couplings: tuple[Coupling, ...] = ()
    cable: Cable | None = None
    excluded: frozenset[frozenset[str]] = frozenset()  # Pairs of links that never collide.
    # The sensors that the file declares, by name, as blocks of a scenario's `sensors`.
    sensors: dict[str, dict[str, Any]] = field(default_factory=dict)
    sensor_places: dict[str, str] = field(default_factory=dict)  # File and line, where known.
    notices: tuple[str, ...] = ()  # What the reader had to guess or leave out, with its place.
    format: Literal["URDF", "MJCF"] = "URDF"
    gravity: float = 9.81  # [m/s²]
    floor: Floor | None = None
    scenery: tuple[str, ...] = ()  # The children of the root that are objects, not the robot.
    keyframes: dict[str, Keyframe] = field(default_factory=dict)  # "" is the pose as written.
    keyframe: str = ""  # The one that it starts in.

    @property
    def text(self) -> str:
        """The URDF as `robot_description` carries it."""
        return tostring(self.xml, encoding="unicode")

    @property
    def root(self) -> str:
        return next(iter(self.links))

    def pose_at(self, name: str) -> None:
        """Make it start in one of its keyframes."""
        if name not in self.keyframes:
            known = choices(name, filter(None, self.keyframes)) if len(self.keyframes) > 1 else ""
            raise InputError(f"{self.path} has no keyframe '{name}'. {known or 'Remove this.'}")
        self.keyframe, (positions, velocities) = name, self.keyframes[name]
        for joint in (joint for joint in self.joints.values() if joint.name in positions):
            joint.start_velocity = velocities[joint.name]
            if joint.kind == "floating":
                joint.T_PJ = positions[joint.name]
            else:
                joint.start_position = positions[joint.name]

    def copy(self) -> Description:
        """Return one with links, joints and arrays of its own."""
        links = {name: _copied(link) for name, link in self.links.items()}
        return replace(self, links=links, joints={n: _copied(j) for n, j in self.joints.items()})


def link_poses(description: Description) -> dict[str, Array]:
    """Return each link's pose in the root's frame, with all joints at zero."""
    poses = {description.root: np.eye(4)}
    for joint in description.joints.values():
        poses[joint.child] = poses[joint.parent] @ joint.T_PJ
    return poses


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
