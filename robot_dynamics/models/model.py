"""The Model base class."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics import jit
from robot_dynamics.errors import InputError, choices
from robot_dynamics.geometry.shapes import Shape
from robot_dynamics.geometry.space import ROTATION, Block, StateSpace
from robot_dynamics.jit import Array, Indices, ModelFunction
from robot_dynamics.models import discrete
from robot_dynamics.settings import Settings, plain, setting, show, validate
from robot_dynamics.signals import Signal


class ModelParameters(Settings):
    """What every model has."""

    command_delay: float = setting(
        0.0, "time from a command's arrival to its effect", "s", ge=0, le=1
    )


@dataclass(frozen=True)
class Port:
    """A topic that carries some of a model's input."""

    name: str
    signal: type[Signal]
    inputs: slice
    read: Callable[[Any], Array | None]  # The inputs in a signal; None if it doesn't hold them.
    write: Callable[[int, Array], Signal]  # The signal for a stamp and those inputs.
    in_body_frame: bool = False


class Model:
    """Equations with named states, inputs and parameters.

    A subclass declares `Parameters`, and gives the constructor below its blocks and a model
    function `derivative(x, u, p, out)`. An optional `constraint(x_before, u, p, x)` corrects x
    after each step, for impacts. Methods take one leading batch axis on any array argument.
    """

    Parameters: ClassVar[type[ModelParameters]] = ModelParameters
    classification: ClassVar[str] = ""
    # The types that a scenario gets for the blocks that it leaves out, and its rviz file as `view`.
    defaults: ClassVar[Mapping[str, str]] = {}

    parameters: Any
    ports: tuple[Port, ...] = ()
    joint_names: tuple[str, ...] = ()
    joint_velocity_block = ""
    smooth = True  # False if contacts switch all the time, so that no filter can linearise it.
    command_timeout = 0.25  # [s] for which a stale command is better than the safe input
    max_step = 0.01  # [s] the longest RK4 step that still predicts this model well

    def __init__(
        self,
        state: tuple[Block, ...],
        inputs: tuple[Block, ...],
        p: Mapping[str, ArrayLike],
        derivative: ModelFunction,
        constraint: ModelFunction | None = None,
    ) -> None:
        self.space = StateSpace(state)
        self.inputs = StateSpace(inputs)
        self.nx, self.nu = self.space.size, self.inputs.size
        values = [np.ravel(np.asarray(value, dtype=float)) for value in p.values()]
        ends = np.cumsum([0, *map(len, values)]).tolist()
        self.p: Array = np.concatenate([[], *values])
        self.p_slices = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(p)}
        self._model_functions = (derivative, constraint)

    @classmethod
    def check(cls, given: Mapping[str, Any]) -> Any:
        """Validate parameters given by name."""
        return validate(cls.Parameters, plain(given))

    @classmethod
    def completed(
        cls,
        given: Mapping[str, Any],
        presets: Mapping[str, Mapping[str, Any]],
        typical: str,
        scaling: Mapping[str, float],
    ) -> Any:
        """Validate parameters, and fill in from their `preset` those that were left out.

        Without a preset, the `typical` one is resized to the given mass. `scaling` gives the power
        of length with which each of its values grows.
        """
        values = cls.check(given)
        defaults = dict(presets[values.preset or typical])
        if values.preset is None and values.mass is not None:
            length = (values.mass / defaults["mass"]) ** (1 / 3)
            defaults = {k: np.multiply(v, length ** scaling[k]) for k, v in defaults.items()}
        return cls.check(defaults | values.model_dump(exclude_unset=True))

    def with_parameters(self, changes: Mapping[str, Any]) -> Model:
        """Return the same model with some parameters changed and all others as they are here."""
        build: Any = type(self)
        kept = self.parameters.model_dump()
        if changes.get("preset"):  # It replaces all that a preset fills in.
            kept = {
                k: v for k, v in kept.items() if self.Parameters.model_fields[k].default is not None
            }
        changed: Model = build(**(kept | dict(changes)))
        if changed.space.names != self.space.names:
            raise InputError("this would change the model's states. Set it under 'model' instead.")
        return changed

    @functools.cached_property
    def functions(self) -> Indices:
        """The addresses of the compiled model functions, for the kernels in `discrete`."""
        return np.array([jit.address(f) for f in self._model_functions], dtype=np.int64)

    def state(self, **blocks: ArrayLike) -> Array:
        """Return a state, shape (nx,), from blocks by name. The others are at rest.

        A rotation is a quaternion (x, y, z, w), or three angles: roll, pitch and yaw [rad].
        """
        x = self.space.origin()
        for name, value in blocks.items():
            if name not in self.space.blocks:
                raise InputError(f"unknown state. {choices(name, self.space.blocks)}", name)
            x[self.space.slices[name]] = _block_values(self.space.blocks[name], value)
        return x

    def start(self, blocks: Mapping[str, Any], ground: float) -> Array:
        """Return the state in which a run starts, above ground at this height [m]."""
        return self.state(**blocks)

    def safe_input(self) -> Array:
        """Return what the plant applies when it has no fresh command, shape (nu,)."""
        return np.zeros(self.nu)

    def weakness(self) -> str:
        """Say why a robot with these parameters cannot carry itself, if it cannot."""
        return ""

    def mishap(self, x_before: Array, x: Array, p: Array) -> str:
        """Describe what went wrong between two nearby states, if anything, short of failure."""
        return ""

    def failure(self, x: Array, p: Array) -> str:
        """Describe why a run cannot go on from this state, if it cannot."""
        return ""

    def shapes(self, x: Array) -> list[Shape]:
        """Return what to draw for this state."""
        return []

    def f(self, x: ArrayLike, u: ArrayLike) -> Array:
        """Return the derivative x' = f(x, u), shape (nx,)."""
        xs, us, batched = self._batch(x, u)
        out = np.empty_like(xs)
        discrete.derivatives(self.functions, xs, us, self.p, out)
        return out if batched else out[0]

    def step(self, x: ArrayLike, u: ArrayLike, dt: float, method: str = "rk4") -> Array:
        """Return the state after holding u for one step of dt [s], shape (nx,)."""
        xs, us, batched = self._batch(x, u)
        after = self.rollout(xs, us[:, None], dt, method)[:, 1]
        return after if batched else after[0]

    def rollout(self, x0: ArrayLike, us: ArrayLike, dt: float, method: str = "rk4") -> Array:
        """Return x0 and the state after each of n inputs `us`, shape (n + 1, nx)."""
        starts, inputs, batched = self._batch(x0, us, sequence=True)
        xs = np.empty((len(starts), inputs.shape[1] + 1, self.nx))
        xs[:, 0] = starts
        dt, code = _check_step(dt, method)
        work = np.empty((discrete.WORK_ROWS, self.nx))
        discrete.rollouts(self.functions, self.space.layout, xs, inputs, self.p, dt, code, work)
        return xs if batched else xs[0]

    def linearize(
        self, x: ArrayLike, u: ArrayLike, dt: float, method: str = "rk4"
    ) -> tuple[Array, Array]:
        """Return A and B of `step`, in tangent coordinates: a rotation counts three, not four."""
        xs, us, batched = self._batch(x, u)
        dt, code = _check_step(dt, method)
        both = StateSpace([*self.space.blocks.values(), Block("u", "", self.inputs.names)])
        F = np.empty((len(xs), both.tangent_size, both.tangent_size))
        work, z_next = np.empty((discrete.WORK_ROWS, both.size)), np.empty(both.size)
        targets = np.arange(self.nu, dtype=np.int64)
        for z, inputs, out in zip(np.hstack((xs, us)), us, F, strict=True):
            arguments = np.concatenate((inputs, self.p))
            discrete.transition(
                self.functions, both.layout, z, arguments, self.nu, targets,
                dt, math.inf, code, z_next, out, work,
            )  # fmt: skip
        n = self.space.tangent_size
        A, B = F[:, :n, :n].copy(), F[:, :n, n:].copy()
        return (A, B) if batched else (A[0], B[0])

    def _batch(
        self, x: ArrayLike, u: ArrayLike, sequence: bool = False
    ) -> tuple[Array, Array, bool]:
        """Return fresh contiguous copies with a common batch axis. Kernels check no bounds."""
        axes = 2 if sequence else 1
        xs, us = _checked(x, "x", 1, self.space), _checked(u, "u", axes, self.inputs)
        sizes = {len(a) for a, least in ((xs, 1), (us, axes)) if a.ndim > least}
        if len(sizes) > 1:
            raise InputError(f"x has a batch of {len(xs)} and u of {len(us)}. Make them equal.")
        count = max(sizes, default=1)
        xs = np.array(np.broadcast_to(xs, (count, self.nx)), order="C")
        us = np.array(np.broadcast_to(us, (count, *us.shape[-axes:])), order="C")
        return xs, us, bool(sizes)


def _checked(value: ArrayLike, name: str, axes: int, space: StateSpace) -> Array:
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} is {show(value)}; pass an array of numbers.") from None
    if array.ndim not in (axes, axes + 1) or array.shape[-1] != space.size:
        shape = f"(steps, {space.size})" if axes == 2 else f"({space.size},)"
        order = ", ".join(f"{block.name} ({block.size})" for block in space.blocks.values())
        raise InputError(
            f"{name} has shape {array.shape}; pass {shape} or a batch of them, ordered as: {order}."
        )
    return array


def _check_step(dt: float, method: str) -> tuple[float, int]:
    if method not in discrete.METHODS:
        raise InputError(f"unknown method '{method}'. {choices(method, discrete.METHODS)}")
    if not (isinstance(dt, Real) and 0 < dt < math.inf):
        raise InputError(f"dt is {show(dt)}; pass a positive time in seconds.")
    return float(dt), discrete.METHODS[method]


def _block_values(block: Block, value: Any) -> Array:
    try:
        values = np.atleast_1d(np.array(value, dtype=np.float64))
    except (TypeError, ValueError):
        values = np.empty(0)
    if block.kind == ROTATION and values.shape == (3,) and np.isfinite(values).all():
        from transforms3d.euler import euler2quat

        values = np.roll(euler2quat(*values), -1)  # transforms3d puts w first.
    if values.shape != (block.size,) or not (np.abs(values) <= 1e6).all():
        wanted = f"{block.size} numbers within ±1e6, [{', '.join(block.axes)}] in {block.unit}"
        if block.kind == ROTATION:
            wanted = "a quaternion [x, y, z, w], or [roll, pitch, yaw] in rad"
        raise InputError(f"got {show(value)}; it should be {wanted}.", block.name)
    if block.kind == ROTATION:
        if not values.any():
            raise InputError("a zero quaternion is no rotation; level is [0, 0, 0, 1].", block.name)
        values /= np.linalg.norm(values)
    return values
