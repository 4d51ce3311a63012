"""A fixed-base robot's joint efforts as a linear function of its parameters: τ = Y(q, v, a) θ.

θ holds `INERTIAL` for each body, then each of `JOINT_KEYS` for all joints. A body is the
links that move as one. It has the name and the frame of the first, and its inertia is about that
frame's origin (Atkeson, An and Hollerbach, 1986). This is plain NumPy, so a fit compiles nothing.
"""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.mechanism import is_mechanism
from robot_dynamics.multibody.reading.description import Link
from robot_dynamics.multibody.tree import Tree

INERTIAL = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz", "mx", "my", "mz", "mass")
JOINT_KEYS = {"rotor_inertia": at.ROTOR, "damping": at.DAMPING, "friction": at.FRICTION}
_ENTRIES = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)  # Where the first six lie in an inertia matrix.
_INERTIAL_UNITS = ("kg·m²",) * 6 + ("kg·m",) * 3 + ("kg",)
_JOINT_UNITS = (("kg·m²", "kg"), ("N·m·s/rad", "N·s/m"), ("N·m", "N"))  # Turning, and sliding.


def pseudo_inertia(link: Link) -> Array:
    """Return ∫ [r, 1] [r, 1]ᵀ dm, which is positive definite just if a real body can have it."""
    inertia, point = np.zeros((3, 3)) if link.inertia is None else link.inertia, (*link.center, 1.0)
    J = link.mass * np.outer(point, point)
    J[:3, :3] += 0.5 * np.trace(inertia) * np.eye(3) - inertia
    return J


def inertial_values(J: Array) -> Array:
    """Return `INERTIAL` (…, 10) of pseudo-inertias (…, 4, 4)."""
    moments = J[..., :3, :3]
    inertia = np.trace(moments, axis1=-2, axis2=-1)[..., None, None] * np.eye(3) - moments
    return np.concatenate((inertia[..., _ENTRIES[0], _ENTRIES[1]], J[..., 3]), axis=-1)


def moments_by_name(inertia: Array) -> dict[str, float]:
    """Return an inertia matrix as a URDF gives it."""
    return dict(zip(INERTIAL[:6], inertia[_ENTRIES].tolist(), strict=True))


class Regressor:
    """The regressor Y of one tree, with the names, units and nominal values of θ."""

    def __init__(self, tree: Tree) -> None:
        if is_mechanism(tree):
            raise InputError(
                "inertial parameters cannot be fitted with ball joints or closed loops."
            )
        self.tree, links = tree, tree.description.links
        carried: dict[int, list[str]] = {}
        for name, row in tree.links.items():
            carried.setdefault(int(row[at.CARRIER]), []).append(name)
        bodies = {i: names for i, names in carried.items() if i and tree.axes[i, at.MASS]}
        self._frames = {i: _pose(tree.links[names[0]][1:]) for i, names in bodies.items()}
        # By link: the index of its body, and its pose there.
        self.mounts = {
            name: (body, np.linalg.inv(self._frames[i]) @ _pose(tree.links[name][1:]))
            for body, (i, names) in enumerate(bodies.items())
            for name in names
        }
        self.first_of_joints = len(INERTIAL) * len(bodies)
        self.names = [f"{names[0]}.{key}" for names in bodies.values() for key in INERTIAL]
        self.names += [f"{joint}.{key}" for key in JOINT_KEYS for joint in tree.joint_names]
        self.units = list(_INERTIAL_UNITS * len(bodies))
        self.units += [units[int(slides)] for units in _JOINT_UNITS for slides in tree.slides]
        of_joints = tree.dofs[:, list(JOINT_KEYS.values())].T.ravel()
        self.nominal = np.concatenate((self.of_links({}, links), of_joints))

        # Sizes that make efforts, and the parameters' effects on them, comparable.
        self.levers = np.where(tree.slides, tree.size, 1.0)
        of_body = tree.size ** np.array((2,) * 6 + (1,) * 3 + (0,))
        inertias = (tree.size / self.levers) ** 2
        self.sizes = np.concatenate(
            (np.tile(of_body, len(bodies)), inertias, inertias, inertias * self.levers)
        )

    def of_links(self, changed: dict[str, Array], links: dict[str, Link]) -> Array:
        """Return the bodies' part of θ for these links, of which some have a new pseudo-inertia."""
        total = np.zeros((len(self._frames), 4, 4))
        for name, (body, T_BL) in self.mounts.items():
            total[body] += T_BL @ changed.get(name, pseudo_inertia(links[name])) @ T_BL.T
        return inertial_values(total).ravel()

    def __call__(self, q: Array, v: Array, a: Array, direction: Array) -> Array:
        """Return Y (joints, len(θ), samples). The arguments are (joints, samples).

        `direction` is the share of its dry friction that each joint meets, from -1 to 1.
        """
        joints, count = q.shape
        Y = np.zeros((joints, len(self.names), count))
        rest, up = np.zeros((3, count)), np.zeros((3, count))
        up[2] = self.tree.array[at.GRAVITY]
        # For each axis, in its own frame: its spin, that spin's rate, its origin's acceleration,
        # and by joint the spin and velocity that a unit of that joint's speed gives it.
        frames: list[tuple[Array, Array, Array, dict[int, Array]]] = [(rest, rest, up, {})]
        bodies = {axis: body for body, axis in enumerate(self._frames)}
        for index, axis in enumerate(self.tree.axes[1:], 1):
            dof, ratio = int(axis[at.DOF]), axis[at.RATIO]
            place, speed, rate = ratio * q[dof] + axis[at.OFFSET], ratio * v[dof], ratio * a[dof]
            T_PA = _pose(axis[at.FRAME : at.MASS])
            w, dw, dv, twists = _moved(*frames[int(axis[at.PARENT])], T_PA[:3, :3], T_PA[:3, 3:])
            z = np.array(((0.0,), (0.0,), (1.0,)))
            if slides := axis[at.KIND] == at.SLIDES:
                w, dw, dv, twists = _moved(w, dw, dv, twists, np.eye(3), z * place)
                dv += z * rate + 2.0 * _cross(w, z * speed)
            else:
                cos, sin = np.cos(place), np.sin(place)
                for u in (w, dw, dv, *(half for twist in twists.values() for half in twist)):
                    u[0], u[1] = cos * u[0] + sin * u[1], cos * u[1] - sin * u[0]
                dw += z * rate + _cross(w, z * speed)
                w[2] += speed
            twists.setdefault(dof, np.zeros((2, 3, count)))[int(slides), 2] += ratio
            frames.append((w, dw, dv, twists))
            if index in bodies:
                T_AB, first = self._frames[index], len(INERTIAL) * bodies[index]
                _fill(Y[:, first:], *_moved(w, dw, dv, twists, T_AB[:3, :3], T_AB[:3, 3:]))
        each = np.arange(joints)
        for k, values in enumerate((a, v, direction)):
            Y[each, self.first_of_joints + k * joints + each] = values
        return Y


def _pose(columns: Array) -> Array:
    return np.vstack((columns.reshape(4, 3).T, (0.0, 0.0, 0.0, 1.0)))


def _cross(a: Array, b: Array) -> Array:
    return np.array([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


def _moved(
    w: Array, dw: Array, dv: Array, twists: dict[int, Array], R_AB: Array, p_AB: Array
) -> tuple[Array, Array, Array, dict[int, Array]]:
    """Return the motion of a frame B that is fixed to A."""
    dv = dv + _cross(dw, p_AB) + _cross(w, _cross(w, p_AB))
    twists = {j: R_AB.T @ np.array((s, u + _cross(s, p_AB))) for j, (s, u) in twists.items()}
    return R_AB.T @ w, R_AB.T @ dw, R_AB.T @ dv, twists


def _fill(Y: Array, w: Array, dw: Array, dv: Array, twists: dict[int, Array]) -> None:
    """Set a body's columns: the power of its Newton-Euler wrench along each joint's twist."""
    for joint, (spin, velocity) in twists.items():
        turned = _cross(spin, w)
        for k, (i, j) in enumerate(zip(*_ENTRIES, strict=True)):
            Y[joint, k] = spin[i] * dw[j] + turned[i] * w[j]
            if i != j:
                Y[joint, k] += spin[j] * dw[i] + turned[j] * w[i]
        Y[joint, 6:9] = _cross(velocity, dw) + _cross(_cross(velocity, w), w) + _cross(dv, spin)
        Y[joint, 9] = (velocity * dv).sum(axis=0)
