"""Refuse what a compiled MJCF model has and we cannot simulate. `motors` checks the actuators."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.multibody.reading.elements import LARGEST
from robot_dynamics.multibody.reading.mjcf.compiled import Compiled
from robot_dynamics.multibody.reading.mjcf.document import unsupported

_TILT = 1e-5  # [rad] of gravity that is ignored. Some files have it to topple a balanced pole.
# Arrays of the model that must be zero, by the kind of element. Older versions lack some.
_ZERO = {
    "body": {"body_gravcomp": "gravity compensation (gravcomp)"},
    "geom": {"geom_adhesion": "adhesion", "geom_surfacevel": "a moving surface (surfacevel)"},
    "pair": {"pair_adhesion": "adhesion"},
    "joint": {
        "jnt_stiffnesspoly": "a nonlinear stiffness",
        "jnt_springyield": "a plastic spring (springyield)",
    },
    "dof": {"dof_dampingpoly": "nonlinear damping"},
    "tendon": {
        "tendon_limited": "a range",
        "tendon_stiffness": "a stiffness",
        "tendon_stiffnesspoly": "a stiffness",
        "tendon_damping": "damping",
        "tendon_dampingpoly": "damping",
        "tendon_frictionloss": "friction (frictionloss)",
        "tendon_armature": "an armature",
    },
    "actuator": {"actuator_delay": "a delay", "actuator_dampingpoly": "nonlinear damping"},
}
# Arrays that must be of a sensible size, and those of them that must not be negative.
_BOUNDED = {
    "body": ("body_pos", "body_quat", "body_ipos", "body_mass", "body_inertia"),
    "geom": ("geom_pos", "geom_quat", "geom_size", "geom_friction"),
    "site": ("site_pos", "site_quat"),
    "joint": ("jnt_pos", "jnt_axis", "jnt_stiffness"),
    "dof": ("dof_damping", "dof_armature", "dof_frictionloss"),
    "equality": ("eq_data",),
    "actuator": ("actuator_gear", "actuator_gainprm", "actuator_biasprm"),
    "key": ("key_qpos", "key_qvel"),
}
_UNSIGNED = ("geom_friction", "jnt_stiffness", "dof_damping", "dof_armature", "dof_frictionloss")


def refuse_unsupported(compiled: Compiled) -> None:
    """Raise an InputError that names the first such thing and its place."""
    model, document = compiled.model, compiled.document

    def first(kind: str, flags: np.ndarray) -> tuple[str, str] | None:
        rows = np.nonzero(flags)[0]
        if len(rows) and kind == "dof":
            return compiled.about("joint", model.dof_jntid[rows[0]])
        return compiled.about(kind, rows[0]) if len(rows) else None

    for kind, arrays in _BOUNDED.items():
        for array in arrays:
            values, least = getattr(model, array), 0.0 if array in _UNSIGNED else -LARGEST
            wrong = ~((least <= values) & (values <= LARGEST))
            if found := first(kind, wrong):
                raise InputError(
                    f"{found[0]}: {found[1]} has {values[wrong][0]:g} in its"
                    f" {array.partition('_')[2]}. Give a number from {least:g} to {LARGEST:g}."
                )
    for kind, meanings in _ZERO.items():
        for array, what in meanings.items():
            if found := first(kind, np.asarray(getattr(model, array, ()))):
                raise unsupported(*found, f"has {what}")
    if found := first("geom", model.geom_type == int(compiled.mujoco.mjtGeom.mjGEOM_SDF)):
        raise unsupported(*found, "is a signed distance field (sdf)", "Make it a mesh.")

    for key in ("density", "viscosity"):
        if getattr(model.opt, key) and not compiled.disabled("passive"):
            place = document.place_of("option", key)
            raise unsupported(place, "<option>", f"has a {key}, and so a fluid", "Set it to 0.")
    x, y, z = gravity = model.opt.gravity
    upright = np.hypot(x, y) <= _TILT * -z and z >= -100
    if not (upright or compiled.disabled("gravity")):
        what = f"has the gravity {gravity.tolist()}"
        fix = "Give one along -z, of at most 100 m/s²."
        raise unsupported(document.place_of("option", "gravity"), "<option>", what, fix)
