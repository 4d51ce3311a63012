"""The kinematics and dynamics of a URDF robot, as Python calls them."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy import empty
from numpy.typing import ArrayLike

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import EMPTY, Array
from robot_dynamics.multibody import assembling, validation
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import derivatives, kinematics
from robot_dynamics.multibody.algorithms.aba import aba
from robot_dynamics.multibody.algorithms.batches import OF_Q_ALONE, Algorithm, in_lanes, singly
from robot_dynamics.multibody.algorithms.crba import cholesky, crba
from robot_dynamics.multibody.algorithms.kinematics import jacobian
from robot_dynamics.multibody.algorithms.loops import constrained_dynamics
from robot_dynamics.multibody.algorithms.rnea import rnea
from robot_dynamics.multibody.reading.robot_file import read_robot
from robot_dynamics.multibody.tree import Tree, row_of

MAX_DENSE = 2000  # coordinates, for whatever needs an nv × nv matrix
_NO_LINKS, _WORLD = np.empty((0, at.LINK_SIZE)), row_of(0, np.eye(4))
_FRAMES = "world", "local"
_DERIVATIVES = derivatives.inverse_derivatives, derivatives.forward_derivatives
_VECTORISED = rnea, aba, cholesky, crba, *_DERIVATIVES
Forces = Mapping[str, ArrayLike] | None


class Robot:
    """The kinematics and dynamics of a robot. Make one with `Robot.from_urdf` or `from_mjcf`.

    Its equation of motion is M(q) a + C(q, v) v + g(q) = τ + Jᵀ f. That leaves out the joints'
    damping, springs, friction and limits.

    - With a fixed base, `q` and `v` are the joints' positions and velocities, in the order of
      `joint_names`. A continuous joint has one coordinate, and a mimic joint has none.
    - A ball joint has three: a rotation vector in `q`, and in `v` the angular velocity in its
      child's axes.
    - Closed loops count in `forward_dynamics` and its derivatives. All else is the open tree's.
    - A floating base comes before the joints. In `q` it is a position and a quaternion (x, y, z,
      w). In `v` it is a linear and an angular velocity, both in the base's frame.
    - `forces` is a dict of external forces by link name, in the world's axes. Each is a force [N]
      at the link's origin, shape (3,), or a force and a torque [N·m], shape (6,).

    Any array argument may have a leading batch axis. Threads may share one Robot.
    """

    joint_names: list[str]
    """The joints that have a coordinate, in the order of `q` and `v`."""
    link_names: list[str]
    """The names of all links."""
    nq: int
    """The length of `q`: the number of joints, plus 7 for a floating base."""
    nv: int
    """The length of `v`, `a` and τ: the number of joints, plus 6 for a floating base."""
    mass: float
    """The mass of all links [kg]."""

    def __init__(self, tree: Tree, vectorised: bool = True) -> None:
        """Unless `vectorised`, a batch goes state by state, which takes no further compile."""
        self._in_lanes = _VECTORISED if vectorised else ()
        self._tree, self._array = tree, tree.array
        self.name = tree.description.name
        self.nq, self.nv = tree.nq, tree.nv
        self.floating = bool(tree.bodies)
        self.joint_names = list(tree.joint_names)
        self.link_names = list(tree.links)
        self.mass = math.fsum(link.mass for link in tree.description.links.values())
        self._v_shape, self._J_shape, self._rest = (tree.nv,), (6, tree.nv), np.zeros(tree.nv)
        self._all_links = np.array(list(tree.links.values()))
        # By frame and link: the rows of that link, and of the axes of its Jacobian.
        self._pairs: dict[str, dict[str, Array]] = {frame: {} for frame in _FRAMES}
        self._methods = {"aba": cholesky if tree.array[at.COUPLED] else aba, "cholesky": cholesky}
        if tree.closures:
            self._methods = dict.fromkeys(self._methods, constrained_dynamics)

    @classmethod
    def from_urdf(
        cls,
        path: str | os.PathLike[str],
        floating: bool = False,
        *,
        xacro_args: Mapping[str, Any] | None = None,
        packages: Mapping[str, Any] | None = None,
        gravity: float | None = None,
        rotor_inertia: Any = None,
    ) -> Robot:
        """Read a URDF or xacro file, and return its Robot.

        - `floating` lets the root link move freely.
        - `xacro_args` gives the values of a xacro file's arguments.
        - `packages` gives the folder of each ROS package that the file names.
        - `gravity` [m/s²] acts along -z. The default is 9.81.
        - `rotor_inertia` [kg·m²] is the motors' inertia, reflected to the joints. It is one number,
          a list, or a dict by joint.
        """
        description = read_robot(path, xacro_args, packages)
        gravity = description.gravity if gravity is None else gravity
        if not (isinstance(gravity, Real) and math.isfinite(gravity)):
            raise InputError(f"got {show(gravity)}; pass a number, which acts along -z.", "gravity")
        tree = Tree(description, floating, gravity)
        with within("rotor_inertia"):
            tree.of_joints[:, at.ROTOR] = tree.sizes(rotor_inertia, tree.of_joints[:, at.ROTOR])
        validation.require_regular(tree)
        assembling.settle(tree)
        return cls(tree)

    @classmethod
    def from_mjcf(
        cls,
        path: str | os.PathLike[str],
        floating: bool = False,
        *,
        gravity: float | None = None,
        rotor_inertia: Any = None,
    ) -> Robot:
        """Read an MJCF file, and return the Robot of all its bodies. It needs the `mjcf` extra.

        The arguments are those of `from_urdf`. A free joint makes a floating base by itself, and
        `gravity` and `rotor_inertia` default to the file's gravity and armature.
        """
        return cls.from_urdf(path, floating, gravity=gravity, rotor_inertia=rotor_inertia)

    def __repr__(self) -> str:
        return f"<Robot {self.name}: nq = {self.nq}, nv = {self.nv}, {self.mass:.4g} kg>"

    @property
    def neutral(self) -> Array:
        """A valid `q`. Each joint is at zero, or mid-range if zero is not between its limits.

        An MJCF robot is in its default keyframe. The joints of a loop are moved from there until it
        is closed.
        """
        return self._tree.neutral()

    @property
    def position_limits(self) -> Array:
        """The lowest and highest position of each joint, shape (2, joints)."""
        return self._tree.of_joints[:, (at.LOWER, at.UPPER)].T.copy()

    @property
    def velocity_limits(self) -> Array:
        """The highest speed of each joint [rad/s or m/s], shape (joints,)."""
        return self._tree.of_joints[:, at.SPEED].copy()

    @property
    def effort_limits(self) -> Array:
        """The largest torque or force of each joint [N·m or N], shape (joints,)."""
        return self._tree.of_joints[:, at.EFFORT].copy()

    def forward_kinematics(self, q: ArrayLike, link: str | None = None) -> Array:
        """Return a link's pose in the world as a homogeneous matrix, shape (4, 4).

        Without `link`, return the pose of each of `link_names`, shape (links, 4, 4).
        """
        links = self._all_links if link is None else self._tree.link(link)[None]
        shape = (len(links), 4, 4) if link is None else (4, 4)
        return self._run(kinematics.poses, shape, q, links=links)

    def integrate(self, q: ArrayLike, change: ArrayLike) -> Array:
        """Return `q` moved by a change in the coordinates of `v`, such as `v * dt`, shape (nq,)."""
        return self._run(assembling.integrate, (self.nq,), q, change, self._rest)

    def assemble(self, positions: Mapping[str, Any]) -> Array:
        """Return a `q` with these positions by joint, and the other joints closing all loops."""
        tree, q = self._tree, self.neutral
        joints = q[self.nq - len(self.joint_names) :]
        joints[:] = tree.by_joint(positions, joints)
        return assembling.assemble(tree, q, ~np.isnan(tree.by_joint(positions, math.nan)))

    def loop_equations(self, q: ArrayLike) -> tuple[Array, Array]:
        """Return the errors c [m or rad] of all loops and couplings, and their Jacobian ∂c/∂q.

        The shapes are (n,) and (n, nv). A ball loop has 3 equations, a revolute one 5, a fixed one
        6, and a coupling 1.
        """
        return assembling.equations(self._tree, self._checked(q, "q"))

    def jacobian(self, q: ArrayLike, link: str, frame: str = "world") -> Array:
        """Return a link's Jacobian J, shape (6, nv).

        `J @ v` is the linear velocity of the link's origin, followed by its angular velocity. They
        are in the world's axes, or in the link's own if `frame` is "local".
        """
        try:
            links = self._pairs[frame][link]
        except (KeyError, TypeError):
            links = None
        if links is None:
            links = self._pair(link, frame)
        out = empty(self._J_shape)  # What follows is `_run`, whose call would add a fifth.
        if singly(jacobian)(self._array, links, q, None, None, out, 1):
            return out
        return self._run_batch(jacobian, self._J_shape, {"q": q}, links, None)

    def inverse_dynamics(
        self, q: ArrayLike, v: ArrayLike, a: ArrayLike, forces: Forces = None
    ) -> Array:
        """Return the efforts τ that give the acceleration `a`, shape (nv,). It uses RNEA."""
        return self._run(rnea, self._v_shape, q, v, a, "a", forces)

    def forward_dynamics(
        self, q: ArrayLike, v: ArrayLike, tau: ArrayLike, method: str = "aba", forces: Forces = None
    ) -> Array:
        """Return the acceleration that the efforts `tau` give, shape (nv,).

        `method` is "aba" or "cholesky". A robot with mimic joints always uses "cholesky".
        """
        algorithm = self._methods.get(method) or self._method(method)
        if algorithm is cholesky:
            self._square()
        return self._run(algorithm, self._v_shape, q, v, tau, "tau", forces)

    def mass_matrix(self, q: ArrayLike) -> Array:
        """Return the mass matrix M, shape (nv, nv). It uses CRBA."""
        out = empty(self._square())
        if singly(crba)(self._array, _NO_LINKS, q, None, None, out, 1):
            return out
        return self._run_batch(crba, out.shape, {"q": q}, _NO_LINKS, None)

    def coriolis_matrix(self, q: ArrayLike, v: ArrayLike) -> Array:
        """Return the Coriolis matrix C for which Ṁ - 2 C is skew-symmetric, shape (nv, nv)."""
        return self._run(derivatives.coriolis, self._square(), q, v, self._rest)

    def gravity_torque(self, q: ArrayLike) -> Array:
        """Return g(q), the efforts that hold the robot still, shape (nv,)."""
        return self.inverse_dynamics(q, self._rest, self._rest)

    def inverse_dynamics_derivatives(
        self, q: ArrayLike, v: ArrayLike, a: ArrayLike
    ) -> tuple[Array, Array, Array]:
        """Return ∂τ/∂q, ∂τ/∂v and ∂τ/∂a, each (nv, nv). Changes of q are in v's coordinates."""
        out = self._run(derivatives.inverse_derivatives, (3, *self._square()), q, v, a, "a")
        return out[..., 0, :, :], out[..., 1, :, :], out[..., 2, :, :]

    def forward_dynamics_derivatives(
        self, q: ArrayLike, v: ArrayLike, tau: ArrayLike
    ) -> tuple[Array, Array, Array]:
        """Return ∂a/∂q, ∂a/∂v and ∂a/∂τ, each (nv, nv). Changes of q are in v's coordinates."""
        if self._tree.closures:
            return self._central_differences(q, v, tau)
        out = self._run(derivatives.forward_derivatives, (3, *self._square()), q, v, tau, "tau")
        return out[..., 0, :, :], out[..., 1, :, :], out[..., 2, :, :]

    def kinetic_energy(self, q: ArrayLike, v: ArrayLike) -> Any:
        """Return the kinetic energy ½ vᵀ M v [J]."""
        return self._totals(q, v).T[kinematics.KINETIC]

    def potential_energy(self, q: ArrayLike) -> Any:
        """Return the potential energy [J] of the springs, and of the moving links above z = 0."""
        return self._totals(q, self._rest).T[kinematics.POTENTIAL]

    def energy(self, q: ArrayLike, v: ArrayLike) -> Any:
        """Return the sum [J] of the kinetic and the potential energy."""
        totals = self._totals(q, v).T
        return totals[kinematics.KINETIC] + totals[kinematics.POTENTIAL]

    def center_of_mass(self, q: ArrayLike) -> Array:
        """Return the centre of mass [m] of the links that can move, shape (3,)."""
        return self._totals(q, self._rest)[..., kinematics.CENTER_OF_MASS : kinematics.MOMENTUM]

    def momentum(self, q: ArrayLike, v: ArrayLike) -> Array:
        """Return the linear and the angular momentum in the world's axes, shape (6,).

        The angular momentum is taken about the centre of mass.
        """
        return self._totals(q, v)[..., kinematics.MOMENTUM :]

    def _central_differences(self, q: Any, v: Any, tau: Any) -> tuple[Array, Array, Array]:
        """Return the derivatives of `forward_dynamics`, which has no analytic ones with loops."""
        self.forward_dynamics(q, v, tau)  # It checks the arguments.
        steps = np.kron(np.diag((1e-6, 1e-3, 1.0)), np.eye(self.nv))  # It is linear in τ.
        by_q, by_v, by_tau = np.hsplit(np.vstack((steps, -steps)), 3)
        q, v, tau = (np.array(each, np.float64, ndmin=1)[..., None, :] for each in (q, v, tau))
        shape = np.broadcast_shapes((*q.shape[:-1], 1), v.shape, tau.shape, by_q.shape)[:-1]

        def rows(array: Array) -> Array:
            return np.broadcast_to(array, (*shape, array.shape[-1])).reshape(-1, array.shape[-1])

        moved = self.integrate(rows(q), rows(by_q))
        a = self.forward_dynamics(moved, rows(v + by_v), rows(tau + by_tau))
        a = a.reshape(*shape[:-1], 2, len(steps), self.nv).swapaxes(-1, -2)
        by_q, by_v, by_tau = np.split(
            (a[..., 0, :, :] - a[..., 1, :, :]) / (2 * steps.diagonal()), 3, -1
        )
        return by_q, by_v, by_tau

    def _totals(self, q: ArrayLike, v: ArrayLike) -> Array:
        return self._run(kinematics.totals, (kinematics.TOTALS_SIZE,), q, v, self._rest)

    def _method(self, method: Any) -> Algorithm:
        name = str(method).lower().replace("crba", "cholesky")
        if name not in self._methods:
            raise InputError(f"unknown method {show(method)}. {choices(method, self._methods)}")
        return self._methods[name]

    def _square(self) -> tuple[int, int]:
        if self.nv > MAX_DENSE:
            raise InputError(
                f"this needs a dense matrix, and {self.nv} coordinates are above the limit of"
                f" {MAX_DENSE}. RNEA and ABA have none."
            )
        return self.nv, self.nv

    def _pair(self, link: Any, frame: Any) -> Array:
        if not isinstance(frame, str) or frame not in _FRAMES:
            raise InputError(f"unknown frame {show(frame)}. {choices(frame, _FRAMES)}")
        row = self._tree.link(link)
        pair = self._pairs[frame][link] = np.array((row, _WORLD if frame == "world" else row))
        return pair

    def _run(
        self,
        algorithm: Algorithm,
        shape: tuple[int, ...],
        q: Any,
        v: Any = None,
        w: Any = None,
        name: str = "",
        forces: Forces = None,
        links: Array = _NO_LINKS,
    ) -> Array:
        """Try the arguments as one state, which the kernel checks. `name` is the caller's for w."""
        if forces is None:
            out = empty(shape)
            if singly(algorithm)(self._array, links, q, v, w, out, 1):
                return out
        arguments = {"q": q} if algorithm in OF_Q_ALONE else {"q": q, "v": v, name: w}
        return self._run_batch(algorithm, shape, arguments, links, forces)

    def _run_batch(
        self,
        algorithm: Algorithm,
        shape: tuple[int, ...],
        arguments: Mapping[str, Any],
        links: Array,
        forces: Forces,
    ) -> Array:
        """Check and convert any arguments, and say what is wrong with them or with the result."""
        given = {key: self._checked(value, key) for key, value in arguments.items()}
        if forces is not None:
            links, wrenches = self._wrenches(forces)
            given |= wrenches
        sizes = {key: len(array) for key, array in given.items() if array.ndim == 2}
        if len(set(sizes.values())) > 1:
            listed = ", ".join(f"{size} for {key}" for key, size in sizes.items())
            raise InputError(f"the batches differ in size: {listed}. Make them equal.")
        count = max(sizes.values(), default=1)
        qs, *rest = (_rows(array, count) for array in given.values())
        vs, *ws = rest or (EMPTY, EMPTY)
        flat = qs.ravel(), vs.ravel(), (np.hstack(ws) if forces else ws[0]).ravel()
        out = np.empty((count, *shape))
        run = in_lanes if sizes and algorithm in self._in_lanes else singly
        if count and not run(algorithm)(self._array, links, *flat, out.ravel(), count):
            self._explain(qs, out)
        return out if sizes else out[0]

    def _checked(self, value: Any, name: str) -> Array:
        array, size = _numbers(value, name), self.nq if name == "q" else self.nv
        if size == 1 and not array.ndim:
            array = array[None]
        if array.ndim not in (1, 2) or array.shape[-1] != size:
            base = "position (3), quaternion (4)" if name == "q" else "linear (3), angular (3)"
            order = [base] * len(self._tree.bodies) + self.joint_names
            listed = ", ".join(order if len(order) <= 40 else [*order[:5], "…"])
            raise InputError(
                f"{name} has shape {array.shape}; pass ({size},) or a batch of them, ordered as:"
                f" {listed}."
            )
        return array

    def _wrenches(self, forces: Any) -> tuple[Array, dict[str, Array]]:
        if not isinstance(forces, Mapping):
            raise InputError(f"forces is {show(forces)}; pass a dict, such as {{link: [0, 0, 9]}}.")
        links = np.array([self._tree.link(link) for link in forces]).reshape(-1, at.LINK_SIZE)
        wrenches = {}
        for link, value in forces.items():
            name = f"the force on {link}"
            wrench = _numbers(value, name)
            if wrench.ndim not in (1, 2) or wrench.shape[-1] not in (3, 6):
                raise InputError(f"{name} has shape {wrench.shape}; pass (3,), (6,) or a batch.")
            wrenches[name] = np.concatenate((wrench, 0 * wrench), axis=-1)[..., :6]
        return links, wrenches

    def _explain(self, qs: Array, outs: Array) -> None:
        """Raise if a q is why its result is not finite. A NaN that came in simply goes out."""
        failed = ~np.isfinite(outs.reshape(len(outs), -1)).all(axis=1) & np.isfinite(qs).all(axis=1)
        for q in qs[failed][:1]:
            if not all(q[7 * i + 3 : 7 * i + 7].any() for i in range(len(self._tree.bodies))):
                raise InputError("q has a zero quaternion, which is no rotation; level is 0 0 0 1.")
            dof = validation.singular_coordinate(self._tree, q) if self.nv <= MAX_DENSE else None
            if dof is not None and np.abs(q).max() < 1e6:
                raise validation.singular(self._tree, dof, " at this q")


def _numbers(value: Any, name: str) -> Array:
    try:
        if value is not None and not np.iscomplexobj(value):
            # Kernels ask for NumPy's own float64, of which an unpickled array has a copy.
            return np.asarray(value, dtype=np.float64).view(np.float64)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} is {show(value)}; pass an array of numbers.")


def _rows(array: Array, count: int) -> Array:
    """Return `count` rows that a kernel can take."""
    if array.ndim == 2 and array.flags.carray:
        return array
    rows = np.empty((count, array.shape[-1]))
    rows[:] = array
    return rows
