"""The continuous, discrete and stochastic forms of some equations, as Python calls them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.core import jit
from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.space import ROTATION, Block, StateSpace
from robot_dynamics.core.jit import Array, Indices, ModelFunction
from robot_dynamics.core.settings import plain, show
from robot_dynamics.models import discrete, process_noise, van_loan
from robot_dynamics.models.user import equations
from robot_dynamics.models.user.classes import AFFINE, LINEAR

ZOH = -1
_METHODS = {**discrete.METHODS, "zoh": ZOH}
_ALIASES = {"semi_implicit_euler": "semi_implicit", "exact": "zoh"}
# An Euler step is I + A dt at any length, except for rotations, for which this is short enough.
TANGENT_STEP = 1e-3  # [s]


class Dynamics:
    """The equations x' = f(x, u, p) + w, and their discrete forms."""

    nx: int
    """The length of the state x."""
    nu: int
    """The length of the input u."""
    space: StateSpace
    """The layout of the state. `space.names` lists its coordinates, and `space.slices` gives the
    place of each block. `space.plus(x, d)` and `space.minus(a, b)` add and subtract states, with
    angles and rotations handled properly."""
    input_limits: Array
    """The lowest and the highest value of each input, shape (2, nu). They may be infinite."""

    classes: tuple[str, ...] = ()
    free_body = False  # Whether its state starts with `free_body.BODY_BLOCKS`.
    max_step = 0.01  # [s] the longest RK4 step that still predicts this model well
    noise_density: Array  # Qc: the covariance a second of w, in tangent coordinates.
    _held_for: tuple[float, bytes] | None = None  # The dt and p of the last `_hold`.

    def define(
        self,
        state: tuple[Block, ...],
        inputs: tuple[Block, ...],
        p: Mapping[str, ArrayLike],
        derivative: Callable[..., Any],
        constraint: ModelFunction | None = None,
    ) -> None:
        """Set the equations.

        `derivative` is `f(x, u, p)`, which reads p by name and returns x', or a model function
        `(x, u, p, out)`. An optional `constraint(x_before, u, p, x)` corrects x after each step.
        """
        self.space = StateSpace(state)
        self.inputs = StateSpace(inputs)
        self.nx, self.nu = self.space.size, self.inputs.size
        self.p, self.p_slices = packed(p)
        self._fields = equations.fields_of(p)
        self._derivative, self._constraint = derivative, constraint
        self.input_limits = np.outer((-1, 1), np.full(self.nu, math.inf))
        self._and_inputs = StateSpace([*state, Block("", "", self.inputs.names)])

    @property
    def input_sizes(self) -> Array:
        """How large each input can get; one where it has no limit."""
        half = 0.5 * (self.input_limits[1] - self.input_limits[0])
        return np.where(np.isfinite(half), half, 1.0)

    @functools.cached_property
    def functions(self) -> Indices:
        """The addresses of the compiled model functions, for the kernels in `discrete`."""
        derivative = equations.address(self._derivative, self._fields)
        return np.array((derivative, jit.address(self._constraint)), dtype=np.int64)

    @property
    def sources(self) -> tuple[ModelFunction, ModelFunction | None, bool]:
        """The model functions before compiling, and whether f is a user's, which may allocate."""
        derivative, from_user = equations.model_function(self._derivative, self._fields)
        return derivative, self._constraint, from_user

    def state(self, **blocks: ArrayLike) -> Array:
        """Return a state vector, shape (nx,), as in `model.state(position=[1, 0])`.

        Each keyword is a block of the state. The blocks that are left out are at rest at the
        origin. A rotation is a quaternion (x, y, z, w), or roll, pitch and yaw [rad].
        """
        x = self.space.origin()
        for name, value in blocks.items():
            if name not in self.space.blocks:
                raise InputError(f"unknown state. {choices(name, self.space.blocks)}", name)
            x[self.space.slices[name]] = block_values(self.space.blocks[name], value)
        return x

    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        """Return the state's derivative x' = f(x, u), shape (nx,).

        Without `u`, return the drift f(x) of a control-affine model x' = f(x) + g(x) u.
        """
        if u is None:
            self._require(AFFINE, "has no f(x) and g(x). Call f(x, u)")
        xs, us, batched = self._batch(x, np.zeros(self.nu) if u is None else u)
        out = np.empty_like(xs)
        discrete.derivatives(self.functions, xs, us, self.p, out)
        return out if batched else out[0]

    def g(self, x: ArrayLike) -> Array:
        """Return g(x) of a control-affine model x' = f(x) + g(x) u, shape (nx, nu)."""
        drift = self.f(x)
        return np.stack([self.f(x, unit) - drift for unit in np.eye(self.nu)], axis=-1)

    def step(self, x: ArrayLike, u: ArrayLike, dt: float, method: str | None = None) -> Array:
        """Return the state after the input `u` is held for `dt` [s], shape (nx,).

        `method` is "euler", "semi_implicit", "rk4" or "zoh". The last is the exact zero-order hold
        of a linear model, and its default. Other models default to "rk4". The input is not clipped
        to `input_limits`.
        """
        xs, us, batched = self._batch(x, u)
        after = self.rollout(xs, us[:, None], dt, method)[:, 1]
        return after if batched else after[0]

    def rollout(self, x0: ArrayLike, us: ArrayLike, dt: float, method: str | None = None) -> Array:
        """Take a `step` for each of n inputs, and return all states from x0, shape (n + 1, nx)."""
        starts, inputs, batched = self._batch(x0, us, sequence=True)
        xs = np.empty((len(starts), inputs.shape[1] + 1, self.nx))
        xs[:, 0] = starts
        dt, code = self._check_step(dt, method)
        if code == ZOH:
            discrete.linear_rollouts(*self._hold(dt), xs, inputs)
        else:
            discrete.rollouts(
                self.functions, self.space.layout, xs, inputs, self.p, dt, math.inf, code,
                np.empty((discrete.WORK_ROWS, self.nx)),
            )  # fmt: skip
        return xs if batched else xs[0]

    def advance(self, x: Array, u: Array, p: Array, dt: float) -> None:
        """Move x on by dt [s] in RK4 steps of at most `max_step`. The arrays are not checked."""
        discrete.advance(
            self.functions, self.space.layout, x, u, p, dt, self.max_step, discrete.RK4,
            np.empty((discrete.WORK_ROWS, self.nx)),
        )  # fmt: skip

    def linearize(
        self, x: ArrayLike, u: ArrayLike, dt: float, method: str | None = None
    ) -> tuple[Array, Array]:
        """Return the Jacobians A and B of `step` in the state and in the input.

        They are in tangent coordinates, in which a rotation has three entries and not four.
        """
        xs, us, batched = self._batch(x, u)
        dt, code = self._check_step(dt, method)
        if code == ZOH:
            A, B = (np.tile(matrix, (len(xs), 1, 1)) for matrix in self._hold(dt))
        else:
            AB = self.linearize_along(xs, us, self.p, dt, math.inf, code)[1]
            A, B = (part.copy() for part in np.split(AB, [self.space.tangent_size], axis=2))
        return (A, B) if batched else (A[0], B[0])

    def noise_covariance(self, x: ArrayLike, u: ArrayLike, dt: float, density: Any = None) -> Array:
        """Return the covariance Q that process noise adds in one `step`, by Van Loan's method.

        `density` is the noise's spectral density Qc as a matrix, or a dict of random walks by
        block. The default is the model's `process_noise`. Q is in tangent coordinates.
        """
        xs, us, batched = self._batch(x, u)
        dt, _ = self._check_step(dt, None)
        given = plain(density)
        Qc = self.noise_density if given is None else process_noise.density(given, self.space)
        slopes = self.jacobians(xs, us)[0]
        Q, work = np.empty(slopes.shape), np.empty((van_loan.WORK_MATRICES + 1, *Qc.shape))
        for A, out in zip(slopes, Q, strict=True):
            van_loan.van_loan(A, Qc, dt, 1e-16, work[-1], out, work)
        return Q if batched else Q[0]

    def linearize_along(
        self, xs: Array, us: Array, p: Array, dt: float, max_step: float, method: int
    ) -> tuple[Array, Array]:
        """Return the next state and [A, B] at each row of `us`. The arrays are not checked."""
        both, n = self._and_inputs, self.space.tangent_size
        F = np.empty((len(us), both.tangent_size, both.tangent_size))
        ends = np.empty((len(us), both.size))
        discrete.linearizations(
            self.functions, both.layout, xs, us, np.concatenate((us[0], p)) if len(us) else p,
            np.arange(self.nu, dtype=np.int64), self.input_sizes, dt, max_step, method,
            ends, F, np.empty((discrete.WORK_ROWS, both.size)),
        )  # fmt: skip
        return ends[:, : self.nx].copy(), F[:, :n].copy()

    def jacobians(self, xs: Array, us: Array) -> tuple[Array, Array]:
        """Return ∂f/∂x and ∂f/∂u in tangent coordinates at each row. The arrays are not checked."""
        if LINEAR in self.classes:
            A, B = (np.tile(matrix, (len(us), 1, 1)) for matrix in self._matrices())
            return A, B
        AB = self.linearize_along(xs, us, self.p, TANGENT_STEP, math.inf, discrete.EULER)[1]
        n = self.space.tangent_size
        return (AB[:, :, :n] - np.eye(n)) / TANGENT_STEP, AB[:, :, n:] / TANGENT_STEP

    def _matrices(self) -> tuple[Array, Array]:
        """Return A and B of a linear model, x' = A x + B u."""
        return self.f(np.eye(self.nx)).T, self.g(np.zeros(self.nx))

    def _hold(self, dt: float) -> tuple[Array, Array]:
        """Return the exact step of a linear model: the exponential of [[A, B], [0, 0]] dt."""
        key = dt, self.p.tobytes()
        if self._held_for != key:
            from scipy.linalg import expm

            M, n = np.zeros((self.nx + self.nu,) * 2), self.nx
            M[:n] = np.hstack(self._matrices())
            E = expm(M * dt)
            self._held, self._held_for = (E[:n, :n].copy(), E[:n, n:].copy()), key
        return self._held

    def _require(self, kind: str, lack: str) -> None:
        if kind not in self.classes:
            raise InputError(f"{type(self).__name__} is not {kind}, so it {lack}.")

    def _check_step(self, dt: float, method: str | None) -> tuple[float, int]:
        if method is None:
            method = "zoh" if LINEAR in self.classes else "rk4"
        name = str(method).lower().replace("-", "_").replace(" ", "_")
        code = _METHODS.get(_ALIASES.get(name, name))
        if code is None:
            raise InputError(f"unknown method '{method}'. {choices(method, _METHODS)}")
        if code == ZOH:
            self._require(LINEAR, "has no exact zero-order hold. Use rk4")
        if not (isinstance(dt, Real) and 0 < dt < math.inf):
            raise InputError(f"dt is {show(dt)}; pass a positive time in seconds.")
        return float(dt), code

    def _batch(
        self, x: ArrayLike, u: ArrayLike, sequence: bool = False
    ) -> tuple[Array, Array, bool]:
        """Return fresh contiguous copies with a common batch axis. Kernels check no bounds."""
        axes = 2 if sequence else 1
        xs, us = checked(x, "x", 1, self.space), checked(u, "u", axes, self.inputs)
        sizes = {len(a) for a, least in ((xs, 1), (us, axes)) if a.ndim > least}
        if len(sizes) > 1:
            raise InputError(f"x has a batch of {len(xs)} and u of {len(us)}. Make them equal.")
        count = max(sizes, default=1)
        states, inputs = np.empty((count, self.nx)), np.empty((count, *us.shape[-axes:]))
        states[:], inputs[:] = xs, us
        return states, inputs, bool(sizes)


def packed(p: Mapping[str, ArrayLike]) -> tuple[Array, dict[str, slice]]:
    """Return parameters as one array, and where each of them is in it."""
    values = [np.ravel(np.asarray(value, dtype=float)) for value in p.values()]
    ends = np.cumsum([0, *map(len, values)]).tolist()
    slices = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(p)}
    return np.concatenate([[], *values]), slices


def checked(value: ArrayLike, name: str, axes: int, space: StateSpace) -> Array:
    """Return an argument as floats: `axes` axes of which the last spans `space`, or a batch."""
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} is {show(value)}; pass an array of numbers.") from None
    if space.size == 1 and array.ndim == axes - 1 and value is not None:
        array = array[..., None]
    if array.ndim not in (axes, axes + 1) or array.shape[-1] != space.size:
        shape = f"(steps, {space.size})" if axes == 2 else f"({space.size},)"
        order = ", ".join(f"{block.name} ({block.size})" for block in space.blocks.values())
        raise InputError(
            f"{name} has shape {array.shape}; pass {shape} or a batch of them, ordered as: {order}."
        )
    return array


def require_within(names: Sequence[str], values: Array, limits: Array) -> None:
    """Raise an InputError if a value is beyond its limits, shape (2, n), by more than rounding."""
    low, high = limits
    for i in np.flatnonzero((values < low - 1e-3) | (values > high + 1e-3))[:1]:
        raise InputError(
            f"{names[i]} = {values[i]:g} is outside its limits [{low[i]:g}, {high[i]:g}]. Choose a"
            " value between them; angles are in radians."
        )


def block_values(block: Block, value: Any) -> Array:
    """Return a block's coordinates from what a user gave, or raise an InputError."""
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
