"""The bodies, joints, sites and equalities of a compiled MJCF model, as links and joints."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy.spatial.transform import Rotation

from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Coupling, Joint, Keyframe, Link, Loop
from robot_dynamics.multibody.reading.mjcf.compiled import Compiled, pose
from robot_dynamics.multibody.reading.mjcf.document import unsupported

WORLD = "world"
_KINDS = {"free": "floating", "ball": "ball", "slide": "prismatic", "hinge": "revolute"}


def unique(name: str, taken: Container[str]) -> str:
    """Return a name, with a number after it if it is taken."""
    found, count = name, 1
    while found in taken:
        count += 1
        found = f"{name}_{count}"
    return found


class Bodies:
    """A link for each body and site, in depth-first order, under the link `world`.

    A link has one joint, at its origin. So massless links carry a body's other joints, and a joint
    that has a `pos`. A joint's `ref` is part of its pose, so that positions are MuJoCo's `qpos`.
    """

    def __init__(self, compiled: Compiled) -> None:
        self._compiled, model = compiled, compiled.model
        self.links = {WORLD: Link(WORLD, str(compiled.document.file))}
        self.joints: dict[str, Joint] = {}
        self.sites: dict[int, Link] = {}
        self.of_body: list[Link] = []  # These two are in the model's order.
        self.of_joint: list[Joint] = []
        self.bases: dict[int, str] = {}  # The first link of each child of the world, by body.
        self.T_WB = [np.eye(4)]  # Each body's pose at qpos0.
        # Names that the file gives come first, so that no made-up one takes their place.
        self._link_names = {WORLD, *(body.name for body in compiled.spec.bodies)}
        self._joint_names = {joint.name for joint in compiled.spec.joints}
        sites: dict[int, list[int]] = {}
        for site, body in enumerate(model.site_bodyid.tolist()):
            sites.setdefault(body, []).append(site)
        for body in range(model.nbody):
            self.of_body.append(self._add_body(body) if body else self.links[WORLD])
            for site in sites.get(body, ()):
                name, T = (
                    compiled.name("site", site),
                    pose(model.site_pos[site], model.site_quat[site]),
                )
                name += "_site" * (name in self._link_names)
                place = compiled.place("site", site)
                self.sites[site] = self.add_frame(name, place, self.of_body[body].name, T)

    def add_frame(self, name: str, place: str, parent: str, T_PL: Array) -> Link:
        """Add a massless link that is fixed to another."""
        link = self._new_link(name, place)
        self._fix(parent, link, T_PL)
        return link

    def keyframes(self) -> dict[str, Keyframe]:
        """Return the keyframes by name, and under "" the pose in which the file is written."""
        compiled, model = self._compiled, self._compiled.model
        found = {"": self._keyframe(model.qpos0, np.zeros(model.nv))}
        for key in range(model.nkey):
            found[compiled.name("key", key)] = self._keyframe(
                model.key_qpos[key], model.key_qvel[key]
            )
        return found

    def equalities(self) -> tuple[tuple[Loop, ...], tuple[Coupling, ...]]:
        """Return the active equalities."""
        compiled, model = self._compiled, self._compiled.model
        loops, couplings = [], []
        off = compiled.disabled("constraint", "equality")
        for index in () if off else np.flatnonzero(model.eq_active0).tolist():
            kind = compiled.kind("mjtEq", model.eq_type[index])
            if kind == "joint":
                couplings.append(self._coupling(index))
            elif kind == "tendon":
                couplings.append(self._tendon_coupling(index))
            elif kind not in ("connect", "weld"):
                raise unsupported(*compiled.about("equality", index), f"is a {kind} equality")
            elif loop := self._loop(index, kind):
                loops.append(loop)
        return tuple(loops), tuple(couplings)

    def _new_link(self, name: str, place: str, reserved: bool = False) -> Link:
        name = name if reserved else unique(name, self._link_names)
        self._link_names.add(name)
        self.links[name] = Link(name, place, inertia=np.zeros((3, 3)))
        return self.links[name]

    def _new_joint_name(self, name: str) -> str:
        name = unique(name, self._joint_names)
        self._joint_names.add(name)
        return name

    def _fix(self, parent: str, link: Link, T_PL: Array) -> None:
        name = self._new_joint_name(f"{link.name}_fixed")
        self.joints[name] = Joint(name, link.place, "fixed", parent, link.name, T_PL)

    def _add_body(self, body: int) -> Link:
        compiled, model = self._compiled, self._compiled.model
        name, place = compiled.name("body", body), compiled.place("body", body)
        named, above = bool(compiled.element("body", body).name), model.body_parentid[body]
        parent, T_PB = self.of_body[above].name, pose(model.body_pos[body], model.body_quat[body])
        self.T_WB.append(self.T_WB[above] @ T_PB)
        indexes = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        kinds = [_KINDS[compiled.kind("mjtJoint", model.jnt_type[index])] for index in indexes]
        if not above and kinds and kinds != ["floating"]:  # As an object, it needs a fixed base.
            parent = self.bases[body] = self.add_frame(f"{name}_base", place, WORLD, T_PB).name
            T_PB = np.eye(4)

        link = None
        for index, kind in zip(indexes, kinds, strict=True):
            joint = self._joint(index, kind, name, parent)
            anchor = model.jnt_pos[index] * (kind in ("revolute", "ball"))
            joint.T_PJ, T_PB = T_PB @ pose(anchor) @ joint.T_PJ, pose(-anchor)
            if index == indexes[-1] and not anchor.any():
                link = self._new_link(name, place, named)
            parent = joint.child = (link or self._new_link(f"{joint.name}_link", joint.place)).name
        if not link:
            link = self._new_link(name, place, named)
            self._fix(parent, link, T_PB)
        if not above:
            self.bases.setdefault(body, link.name)
        T_BC = pose(model.body_ipos[body], model.body_iquat[body])
        link.mass, link.center = float(model.body_mass[body]), T_BC[:3, 3].copy()
        link.inertia = T_BC[:3, :3] * model.body_inertia[body] @ T_BC[:3, :3].T
        return link

    def _joint(self, index: int, kind: str, body: str, parent: str) -> Joint:
        """Add a joint without its child, and with only its `ref` in its pose."""
        compiled, model = self._compiled, self._compiled.model
        name = compiled.element("joint", index).name or self._new_joint_name(f"{body}_joint")
        dof, q = model.jnt_dofadr[index], model.jnt_qposadr[index]
        joint = Joint(name, compiled.place("joint", index), kind, parent, "", np.eye(4), motor=None)
        self.joints[name] = joint
        self.of_joint.append(joint)
        joint.armature = float(model.dof_armature[dof])
        if not compiled.disabled("passive", "damper"):
            joint.damping = float(model.dof_damping[dof])
        if not compiled.disabled("passive", "spring"):
            joint.stiffness = float(model.jnt_stiffness[index])
        if not compiled.disabled("constraint", "frictionloss"):
            joint.friction = float(model.dof_frictionloss[dof])
        if model.jnt_limited[index] and not compiled.disabled("constraint", "limit"):
            joint.lower, joint.upper = model.jnt_range[index].tolist()

        if kind == "floating":
            if joint.stiffness:
                raise unsupported(*compiled.about("joint", index), "is free and has a stiffness")
        elif kind == "ball":
            joint.lower = -math.inf
        else:
            joint.axis, joint.spring_position = model.jnt_axis[index].copy(), model.qpos_spring[q]
            back = -model.qpos0[q] * joint.axis
            if kind == "prismatic":
                joint.T_PJ[:3, 3] = back
            else:
                joint.T_PJ[:3, :3] = Rotation.from_rotvec(back).as_matrix()
                joint.kind = kind if joint.upper - joint.lower < math.inf else "continuous"
        return joint

    def _keyframe(self, qpos: Array, qvel: Array) -> Keyframe:
        model, found = self._compiled.model, Keyframe({}, {})
        for joint, q, v in zip(self.of_joint, model.jnt_qposadr, model.jnt_dofadr, strict=True):
            if joint.kind == "floating":
                position, size = pose(qpos[q : q + 3], _unit(qpos[q + 3 : q + 7])), 6
            elif joint.kind == "ball":
                turn = Rotation.from_quat(np.roll(_unit(qpos[q : q + 4]), -1))
                position, size = turn.as_rotvec(), 3
            else:
                position, size = np.clip(qpos[q : q + 1], joint.lower, joint.upper), 1
            found.positions[joint.name] = position
            found.velocities[joint.name] = qvel[v : v + size].copy()
        return found

    def _coupling(self, index: int) -> Coupling:
        """MuJoCo's polynomial is in the joints' departures from `qpos0`."""
        compiled, model = self._compiled, self._compiled.model
        own, other = model.eq_obj1id[index], model.eq_obj2id[index]
        departure: Any = Polynomial(
            (-model.qpos0[model.jnt_qposadr[other]], 1.0) if other >= 0 else (0.0,)
        )
        law = Polynomial(model.eq_data[index, :5])(departure) + model.qpos0[model.jnt_qposadr[own]]
        return Coupling(
            compiled.name("equality", index), compiled.place("equality", index),
            self.of_joint[own].name, self.of_joint[other].name if other >= 0 else None,
            tuple(law.trim().coef.tolist()),
        )  # fmt: skip

    def _tendon_coupling(self, index: int) -> Coupling:
        """Return a linear equality of fixed tendons, if they come to one joint or two."""
        compiled, model = self._compiled, self._compiled.model
        (offset, slope, *higher), other = model.eq_data[index, :5], model.eq_obj2id[index]
        levers = compiled.levers(model.eq_obj1id[index])
        for joint, lever in compiled.levers(other).items() if other >= 0 else ():
            levers[joint] = levers.get(joint, 0.0) - slope * lever
        levers = {joint: lever for joint, lever in levers.items() if lever}
        if len(levers) not in (1, 2) or (other >= 0 and any(higher)):
            what = "is a tendon equality that is not linear in one or two joints"
            raise unsupported(*compiled.about("equality", index), what)
        total = offset + sum(k * model.qpos0[model.jnt_qposadr[j]] for j, k in levers.items())
        (own, lever), *others = levers.items()
        return Coupling(
            compiled.name("equality", index), compiled.place("equality", index),
            self.of_joint[own].name, self.of_joint[others[0][0]].name if others else None,
            (total / lever, *(-k / lever for _, k in others)),
        )  # fmt: skip

    def _loop(self, index: int, kind: str) -> Loop | None:
        """Return the loop of a connect or a weld, unless both its bodies move as one anyway."""
        compiled, model = self._compiled, self._compiled.model
        data, ends = model.eq_data[index], (model.eq_obj1id[index], model.eq_obj2id[index])
        if compiled.kind("mjtObj", model.eq_objtype[index]) == "site":
            frames = [pose(model.site_pos[site], model.site_quat[site]) for site in ends]
            ends = tuple(model.site_bodyid[site] for site in ends)
        elif kind == "connect":
            frames = [pose(data[:3]), pose(data[3:6])]
        else:
            frames = [pose(data[3:6], _unit(data[6:10])), pose(data[:3])]
        if any(model.body_mocapid[model.body_rootid[body]] >= 0 for body in ends):
            what, fix = f"is a {kind} to a mocap body", 'Remove it, or mocap="true".'
            raise unsupported(*compiled.about("equality", index), what, fix)
        if model.body_weldid[ends[0]] == model.body_weldid[ends[1]]:
            return None
        sides = [
            (self.of_body[body].name, T) if model.body_weldid[body] else (None, self.T_WB[body] @ T)
            for body, T in zip(ends, frames, strict=True)
        ]
        (first, T_FA), (second, T_SB) = sides if sides[0][0] else sides[::-1]
        assert first
        rigid = kind == "weld" and data[10] != 0.0  # That is its torquescale.
        return Loop(
            compiled.name("equality", index), compiled.place("equality", index),
            "fixed" if rigid else "ball", first, second, T_FA, T_SB,
        )  # fmt: skip


def _unit(wxyz: Array) -> Array:
    """As in MuJoCo, a quaternion of zeros is no rotation."""
    return wxyz if np.linalg.norm(wxyz) > 1e-12 else np.array((1.0, 0.0, 0.0, 0.0))
