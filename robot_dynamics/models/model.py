"""The Model base class: equations, and what the parts of a stack need to know about them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import field_validator

from robot_dynamics.actuators.actuator import Load, Mounted
from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array, Indices, ModelFunction
from robot_dynamics.core.settings import Settings, plain, setting, validate
from robot_dynamics.models import drawing
from robot_dynamics.models.dynamics import block_values
from robot_dynamics.models.frames import Frame, Joints, Link
from robot_dynamics.models.free_body import BODY_BLOCKS
from robot_dynamics.models.parametric import Parametric
from robot_dynamics.models.planar import HEADING, Envelope
from robot_dynamics.models.ports import Port, command_port
from robot_dynamics.models.process_noise import ProcessNoise, density
from robot_dynamics.models.stepper import EquationStepper
from robot_dynamics.models.user import declaration
from robot_dynamics.models.user.classes import classify, stable_step
from robot_dynamics.world.primitives import Primitive

if TYPE_CHECKING:  # So that the kernels of other models do not depend on these files.
    from robot_dynamics.models.contact_points import ContactPoints
    from robot_dynamics.multibody.entities import Entity
    from robot_dynamics.multibody.reading.description import Geometry
    from robot_dynamics.multibody.robot import Robot
    from robot_dynamics.multibody.tree import Tree
    from robot_dynamics.multibody.visuals import Visuals
    from robot_dynamics.world.settings import Scene
    from robot_dynamics.world.stepper import Stepper
    from robot_dynamics.world.terrain import Ground
    from robot_dynamics.world.world import World

MAX_COLLISION_SHAPES = 100


class ModelParameters(Settings):
    """The parameters that every model has."""

    command_delay: float = setting(
        0.0, "time from a command's arrival until it takes effect", "s", ge=0, le=1
    )
    process_noise: ProcessNoise = setting(
        {},
        "random disturbance of the state, by state block, as a random walk in the block's"
        " unit/√s, with one number or one for each axis; or the whole spectral density matrix Qc,"
        " in tangent coordinates; default: none",
    )
    collision: tuple[Primitive, ...] | None = setting(
        None,
        "for a model that has a position but no URDF: the solid, or a list of solids, with which it"
        " hits things; [] for none; default: from the model's dimensions",
        max_length=MAX_COLLISION_SHAPES,
    )

    @field_validator("collision", mode="before")
    @classmethod
    def _one_solid_is_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, dict) else given


class Model(Parametric):
    """A robot's equations x' = f(x, u, p), with named states, inputs and parameters.

    `rd.model` returns a built-in model. To write your own, declare it in a subclass:

        class Cart(rd.Model):
            states = ("position.x [m]", "speed [m/s]")
            inputs = {"force [N]": (-5, 5)}
            parameters = {"mass [kg]": 2.0}

            def f(x, u, p):
                return x[1], u[0] / p.mass

    Any array argument of a model's methods may have a leading batch axis.
    """

    # A built-in model declares these, and calls `define` from its constructor.
    Parameters: ClassVar[type[ModelParameters]] = ModelParameters
    formula: ClassVar[str] = ""  # Its equations in one line, for listings.
    example: ClassVar[str] = ""  # The shipped description that it reads without a path, if any.
    equations: ClassVar[Any] = None  # A user's f.

    family = ""  # Its name in the registry. Without one, a family recognises it.

    # What it is made of.
    base = "base_link"  # The name of its body's frame.
    size = 0.5  # [m], for drawing and as the scale of its paths
    collision: Any = None  # A user's default for the parameter of that name.
    objects: tuple[Entity, ...] = ()  # What its file puts beside it.
    notices: Sequence[str] = ()  # What a run warns of at its start.
    joint_names: tuple[str, ...] = ()
    joint_velocity_block = "joint_velocity"
    actuators: tuple[Mounted, ...] = ()  # Those that the scenario adds to it.
    sensors: tuple[str, ...] = ("state",)  # Those that are on by default.
    surroundings: tuple[str, ...] = ()  # The entries of p that the plant sets, such as the wind.
    soles: tuple[int, ...] = ()  # Where its state has heights that rest on a floor which changes.

    # How it takes commands.
    ports: tuple[Port, ...] = ()
    command_timeout = 0.25  # [s] for which a stale command is better than the safe input
    brakes = False  # Whether it needs `braking_input` to come to rest.

    # What filters, planners and controllers may assume.
    filter_process = ""  # "kinematic" if its equations say nothing of the robot.
    smooth = True  # False if contacts switch all the time, so that it cannot be linearised.
    envelope = Envelope()
    default_controller = "mpc"  # Its type, unless the family has one of its own.
    weights: Mapping[str, Any] = {}  # The diagonal of Q by block, for an R of 1 / limit².
    horizon = 2.0  # [s] that a controller needs to look ahead

    def __init_subclass__(cls) -> None:
        if "f" in vars(cls):  # The user's f makes way for the method that calls it.
            f = vars(cls)["f"]
            cls.equations = staticmethod(getattr(f, "py_func", getattr(f, "__func__", f)))
            del cls.f
        if "parameters" in vars(cls):
            cls.Parameters = declaration.schema(cls, ModelParameters)

    def __init__(self, **given: Any) -> None:
        kind = type(self)
        self.parameters = self.check(given)
        p = self.parameters.model_dump(exclude=set(ModelParameters.model_fields))
        state, inputs = declaration.blocks(kind, "states"), declaration.blocks(kind, "inputs")
        nx, nu = (sum(block.size for block in blocks) for blocks in (state, inputs))
        f = declaration.checked_equations(kind, "f", kind.equations, p, nx, nu)
        self.classes = classify(f, nx, nu)
        self.define(declaration.with_configuration(state, f, nu), inputs, p, kind.equations)
        self.input_limits = declaration.limits(kind)
        if kind.max_step == Model.max_step:
            self.max_step = min(Model.max_step, stable_step(f, nx, nu))
        _ = self.functions  # Now, so that code that cannot be compiled counts as bad input.

    def define(
        self,
        state: tuple[Block, ...],
        inputs: tuple[Block, ...],
        p: Mapping[str, ArrayLike],
        derivative: Callable[..., Any],
        constraint: ModelFunction | None = None,
    ) -> None:
        super().define(state, inputs, p, derivative, constraint)
        self.ports = self.ports or (command_port(self.inputs.names),)
        self.state_limits: Array = np.outer((-1, 1), np.full(self.nx, math.inf))
        self._same_frames: dict[Frame, Frame] = {}
        body = Frame(self, self.base)
        self.body = body if body.dimensions or body.turns else None
        noise = getattr(getattr(self, "parameters", None), "process_noise", {})
        with within("process_noise"):
            self.noise_density = density(noise, self.space)
        given = getattr(getattr(self, "parameters", None), "collision", None)
        if given and (self.multibody or not body.dimensions):
            reason = "its file gives its shapes" if self.multibody else "it has no position"
            raise InputError(f"this model takes no shape, since {reason}. Remove it.", "collision")

    @functools.cached_property
    def collision_shapes(self) -> list[Geometry]:
        """What it hits things with, in its body's frame, if it has a position but no links."""
        if self.multibody or not (self.body and self.body.dimensions):
            return []
        solids = self.parameters.collision
        if solids is None:
            given = self.default_collision() if self.collision is None else self.collision
            solids = validate(ModelParameters, {"collision": plain(given)}).collision or ()
        return [solid.geometry(solid.pose) for solid in solids]

    @property
    def is_point(self) -> bool:
        """Whether it has no orientation and no stated shape, so that its size is only a guess."""
        if self.multibody or not self.body or self.body.turns:
            return False
        return self.collision is None and self.parameters.collision is None

    def default_collision(self) -> Any:
        """Return the value of `collision` that covers what is drawn, without what it stands on."""
        assert self.body
        size, on_floor = self.size, self.body.dimensions < 3
        if not self.body.turns:
            return {"sphere": 0.25 * size, "position": (0.0, 0.0, 0.25 * size * on_floor)}
        sides = size, 0.5 * size, 0.25 * size
        return {"box": sides, "position": (0.0, 0.0, 0.5 * sides[2] * on_floor)}

    @property
    def multibody(self) -> Multibody | None:
        """Its links, joints and contacts; None for a model that is only equations."""
        return None

    @property
    def joints(self) -> Joints:
        """Where the state keeps the joints, if the model has any."""
        blocks = "joint_position", self.joint_velocity_block
        return Joints(self.joint_names, *(self.space.slices.get(b, slice(0)) for b in blocks))

    def frame(
        self,
        link: str | None = None,
        position: Sequence[float] = (0.0, 0.0, 0.0),
        orientation: Sequence[float] = (0.0, 0.0, 0.0, 1.0),
    ) -> Frame:
        """Return the frame at a position [m] and an orientation on a link; by default, the base.

        The orientation is a quaternion (x, y, z, w), or roll, pitch and yaw [rad].
        """
        with within("link"):
            found = self.find_link(link or self.base)
        p, q = map(block_values, BODY_BLOCKS, (position, orientation))
        return Frame(self, link or self.base, (*p.tolist(), *q.tolist()), found)

    def same_frame(self, frame: Frame) -> Frame:
        """Return its own copy of a frame of another model of the robot, such as the nominal one."""
        if not (found := self._same_frames.get(frame)):
            if self.multibody:
                found = self.frame(frame.name, frame.offset[:3], frame.offset[3:])
            elif frame.body_offset is None:
                raise InputError(f"its state lacks the joints that move {frame.name}.")
            else:
                found = Frame(self, self.base, frame.body_offset)
            self._same_frames[frame] = found
        return found

    def contact_points(self, needed: bool) -> ContactPoints | None:
        """Return the points that it stands on, if its filter is to use leg odometry.

        They are `needed` if its sensors do not give its position.
        """
        return None

    def find_link(self, name: str) -> Link:
        """Return how to find a link, or raise an InputError. Plain equations have one, `base`."""
        if name != self.base:
            raise InputError(f"only a URDF robot has links beyond {self.base}. Remove this.")
        return Link()

    @property
    def own_inputs(self) -> int:
        """The number of inputs ahead of those of its `actuators`."""
        return int(self.actuators[0].inputs.start) if self.actuators else self.nu

    def limit_inputs(self, *largest: float | None) -> None:
        """Set symmetric limits, one for each of its own inputs; None for none."""
        limits = [limit or math.inf for limit in largest]
        self.input_limits[:, : len(limits)] = np.outer((-1.0, 1.0), limits)

    @property
    def classification(self) -> str:
        """Its classes, such as "nonlinear, control-affine, underactuated"."""
        return ", ".join(self.classes)

    def start(self, blocks: Mapping[str, Any], ground: float) -> Array:
        """Return the state in which a run starts, above ground at this height [m]."""
        return self.state(**blocks)

    def safe_input(self) -> Array:
        """Return what the plant applies when it has no fresh command, shape (nu,)."""
        return np.clip(np.zeros(self.nu), *self.input_limits)

    def braking_input(self, x: Array, dt: float) -> Array:
        """Return the input for the next dt [s] in state x, once commands have stopped.

        A model that would coast under `safe_input` overrides this, and sets `brakes`.
        """
        return self.safe_input()

    def stepper(self, dt: float, ground: Ground | None, scene: Scene, nominal: Model) -> Stepper:
        """Return what steps it every dt [s] as a plant, which others take to be `nominal`."""
        return EquationStepper(self, self.surroundings, dt, self.max_step)

    def limited(self, values: Array, port: Port) -> Array:
        """Return a port's inputs within their limits."""
        if not self._has_input_limits:
            return values
        low, high = self.input_limits[:, port.inputs]
        return np.minimum(np.maximum(values, low), high)

    @functools.cached_property
    def _has_input_limits(self) -> bool:
        return bool(np.isfinite(self.input_limits).any())

    def load(self, blocks: Mapping[str, Array], u: Array) -> Load:
        """Return the load of its own inputs u at each row of a run, whose states are by block."""
        limits = self.input_limits[:, : self.own_inputs]
        return Load.of_inputs(u, limits)._replace(power=self.power(blocks, np.clip(u, *limits)))

    def power(self, blocks: Mapping[str, Array], u: Array) -> Array:
        """Return the power [W] of each input for which that can be told, as for `load`."""
        return u[:, :0]

    def compensated(self, x: Array, u: Array, dt: float) -> Array:
        """Return what to send for dt [s], so that the robot does what its equations do under u."""
        return u

    def typical_state(self) -> Array:
        """Return the state at the origin in which it works: at rest, or in a hover."""
        return self.state()

    def typical_input(self) -> Array:
        """Return where to begin looking for the input that holds a state."""
        return self.safe_input()

    def longest_step(self, xs: Array) -> float:
        """Return `max_step`, or more if these states allow it."""
        return self.max_step

    def weakness(self) -> str:
        """Say why a robot with these parameters cannot carry itself, if it cannot."""
        return ""

    def failure(self, x: Array, p: Array) -> str:
        """Describe why a run cannot go on from this state, if it cannot."""
        return ""

    def along(self, motion: Array, p: Array) -> tuple[Array, Array]:
        """Return the states and inputs that go with each row of a motion in the plane.

        A state that the motion leaves open is NaN.
        """
        xs = np.full((len(motion), self.nx), np.nan)
        xs[:, self.space.slices["position"]] = motion[:, :HEADING]
        if "heading" in self.space.slices:
            xs[:, self.space.slices["heading"]] = motion[:, HEADING, None]
        return xs, np.zeros((len(motion), self.nu))

    @property
    def obstacle_axes(self) -> tuple[str, ...]:
        """The axes of an obstacle's centre; none if it can meet no obstacle."""
        position = self.space.blocks.get("position")
        return position.axes if position else ()

    def clearances(self, xs: Array, obstacles: Array) -> tuple[Array, Array]:
        """Return k gaps [m] to obstacles in each of n states, and their slopes, (n, k, tangent)."""
        offsets = xs[:, None, self.space.slices["position"]] - obstacles[:, :-1]
        distances = np.linalg.norm(offsets, axis=2)
        slopes = np.zeros((*distances.shape, self.space.tangent_size))
        slopes[..., self.space.tangent_slices["position"]] = offsets / (
            distances[..., None] + 1e-12
        )
        return distances - obstacles[:, -1], slopes

    def shapes(self, x: Array) -> list[Shape]:
        """Return what to draw for this state."""
        if self.body:
            return drawing.marker(self.body.pose(x), self.body.turns, self.size)
        return drawing.bars(x)


class Multibody(Model):
    """A model that is a tree of rigid bodies, as `Model.multibody` offers it to other layers."""

    tree: Tree
    robot: Robot  # The tree's kinematics and dynamics.
    driven: Indices  # The joints that have a motor.
    tool: str  # The link at an arm's working end.
    pushed_link: str  # The link at whose origin a push acts, unless it names one.
    inertias: tuple[Array, Array]  # The least and the greatest that each joint meets.
    design_efforts: Array  # With which each joint bears twice its load, and moves briskly.
    usable_efforts: Array  # Each joint's limit; if that is missing or absurd, from the above.
    visuals: Visuals  # What it is drawn as.
    ground: Ground | None = None  # The floor of its file.
    placed = False  # Whether its file gives a floating base's height, by a keyframe or a world.
    actuator_step = 0  # The address of the model function that steps its other actuators, if any.

    @property
    def multibody(self) -> Multibody:
        return self

    def gains(self, dt: float) -> Array:
        """Return the motors' kp, kd and ki by joint, for a step of dt [s]."""
        raise NotImplementedError

    def efforts(self, q: Array, v: Array, a: Array) -> Array:
        """Return what all joints of a fixed base need for this motion, with their damping."""
        raise NotImplementedError

    def dry_friction(self, v: Array) -> Array:
        """Return the effort that overcomes each joint's dry friction at these speeds."""
        raise NotImplementedError

    def world(self, dt: float, ground: Ground | None, scene: Scene | None = None) -> World:
        """Return this robot, limp, on some ground and among the scene's objects."""
        raise NotImplementedError


def model(name: str | type[Model], /, **parameters: Any) -> Model:
    """Build a model, as in `rd.model("pendulum", mass=2.0)`.

    `name` is a name from `robot-dynamics list`, `"file.py:Class"`, `"module:Class"`, or a class
    derived from `rd.Model`. The keyword arguments are the keys of a scenario's `model` block.
    """
    return registry.lookup("model", name, Model)(**parameters)
