"""MuJoCo's compiled model of a document, with the name and place of each of its elements."""

from __future__ import annotations

import os
import re
import threading
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.mjcf.document import Document

# In place of a mesh that MuJoCo need not read. Its size never counts.
_TETRAHEDRON = [0.0, 0.0, 0.0, 0.01, 0.0, 0.0, 0.0, 0.01, 0.0, 0.0, 0.0, 0.01]
_LEAST_SIDE, _WATER = 0.01, 1000.0  # of the cube that stands for a missing mesh [m], [kg/m³]
_WEIGHTLESS = -1  # A group that gives no inertia. Older versions refuse a mass of zero.
_LISTS = {"equality": "equalities", "body": "bodies", "mesh": "meshes"}
_HANDLER = threading.Lock()  # MuJoCo has one handler of warnings for all threads.


class MeshFile(NamedTuple):
    """A geom's mesh, as a file that we read by ourselves, or that is missing."""

    path: Path
    scale: Array


class Compiled:
    """`model` is an MjModel. `notices` tell of guesses, each with its place."""

    def __init__(self, document: Document) -> None:
        try:
            import mujoco
        except ImportError as error:
            raise InputError(
                f"{document.file} is MJCF, which needs MuJoCo's parser ({error}). Install the"
                " 'mjcf' extra: pip install '.[mjcf]' in the checkout."
            ) from None
        self.mujoco: Any = mujoco
        self.document = document
        self.notices: list[str] = []
        (_, main), *attached = document.texts().items()
        with _HANDLER, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            handler = mujoco.get_mju_user_warning()
            mujoco.set_mju_user_warning(lambda _: None)  # Its own would write MUJOCO_LOG.TXT.
            try:
                self.spec = spec = mujoco.MjSpec.from_string(
                    main, {name: text.encode() for name, text in attached}
                )
                spec.compiler.fusestatic = spec.compiler.discardvisual = False
                spec.compiler.LRopt.mode = 0  # It would simulate, to find the ranges of muscles.
                groups, files = [(geom, geom.group) for geom in spec.geoms], self._spare_meshes()
                self.model = spec.compile()
            except (ValueError, MemoryError, mujoco.FatalError) as error:
                raise self._refusal(str(error)) from None
            finally:
                mujoco.set_mju_user_warning(handler)
        for geom, group in groups:
            self.model.geom_group[geom.id] = group
        self.mesh_files = {geom.id: file for geom, file in files}  # By geom.
        self._elements: dict[str, dict[int, Any]] = {}

    def element(self, kind: str, index: int) -> Any:
        """Return the spec's element of a kind such as "geom", by its index in the model."""
        if kind not in self._elements:
            elements = getattr(self.spec, _LISTS.get(kind, f"{kind}s"))
            self._elements[kind] = {element.id: element for element in elements}
        return self._elements[kind][index]

    def name(self, kind: str, index: int) -> str:
        """Return an element's name, or for one without a name, one such as geom_3."""
        return str(self.element(kind, index).name or f"{kind}_{index}")

    def place(self, kind: str, index: int) -> str:
        element = self.element(kind, index)
        return self.document.place(f"{element.info}, name '{element.name}'")

    def about(self, kind: str, index: int) -> tuple[str, str]:
        """Return an element's place, and how a message calls it."""
        name = self.element(kind, index).name
        return self.place(kind, index), f"{kind} '{name}'" if name else f"this {kind}"

    def kind(self, enum: str, value: int) -> str:
        """Return the name of a constant in lower case, such as "hinge" for mjJNT_HINGE."""
        return str(getattr(self.mujoco, enum)(int(value)).name.partition("_")[2].lower())

    def disabled(self, *flags: str) -> bool:
        """Tell whether <flag> turns any of these off. Versions of MuJoCo differ in their flags."""
        bits = (getattr(self.mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}", 0) for flag in flags)
        return any(int(bit) & self.model.opt.disableflags for bit in bits)

    def levers(self, tendon: int) -> dict[int, float]:
        """Return how a fixed tendon's length grows with each of its joints."""
        model, found = self.model, dict[int, float]()
        for wrap in model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon]):
            joint = int(model.wrap_objid[wrap])
            found[joint] = found.get(joint, 0.0) + float(model.wrap_prm[wrap])
        return found

    def _refusal(self, message: str) -> InputError:
        text = re.sub(r"(XML )?Error: |Element name '',?|,? id -?\d+|,? ?\bline \d+", "", message)
        text = "; ".join(filter(None, (line.strip(" .") for line in text.splitlines())))
        return InputError(f"{self.document.place(message)}: MuJoCo refuses this: {text}.")

    def _spare_meshes(self) -> list[tuple[Any, MeshFile]]:
        """Keep MuJoCo from reading meshes that are missing, or that decide no inertia or size.

        Return each geom whose mesh is a file that is missing, or that we can read.
        """
        spec, users = self.spec, defaultdict(list)
        for geom in spec.geoms:
            users[geom.meshname].append(geom)
        files, guessed = [], []
        for mesh in spec.meshes:
            path = Path(mesh.file)
            mesh.name = mesh.name or path.stem
            missing = bool(mesh.file) and not os.path.isfile(path)
            moved = np.any(mesh.refpos) or np.any(mesh.refquat[1:])
            if not (missing or (path.suffix.lower() in (".stl", ".obj") and not moved)):
                continue
            fitted = [g for g in users[mesh.name] if self.kind("mjtGeom", g.type) != "mesh"]
            weighed = [geom for geom in users[mesh.name] if self._weighs(geom)]
            files += [
                (geom, MeshFile(path, np.array(mesh.scale)))
                for geom in users[mesh.name]
                if missing or geom not in fitted
            ]
            if missing:
                guessed += weighed
            if missing or not (fitted or weighed):
                mesh.file = mesh.content_type = ""
                mesh.uservert, mesh.scale = _TETRAHEDRON, np.ones(3)
                mesh.refpos, mesh.refquat = np.zeros(3), np.array((1.0, 0.0, 0.0, 0.0))
        self._guess_inertias(guessed)
        return files

    def _weighs(self, geom: Any) -> bool:
        """Tell whether a geom counts toward its body's inertia."""
        body, compiler = geom.parent, getattr(geom, "compiler", self.spec.compiler)
        source = self.kind("mjtInertiaFromGeom", compiler.inertiafromgeom)
        low, high = compiler.inertiagrouprange
        heavy = geom.density > 0 if np.isnan(geom.mass) else geom.mass > 0
        derived = source == "true" or (source == "auto" and not body.explicitinertial)
        return bool(heavy and derived and low <= geom.group <= high and body.name != "world")

    def _guess_inertias(self, geoms: list[Any]) -> None:
        """Put a cube in the place of each missing mesh from which a body's inertia would come.

        One without a `mass` weighs nothing, if its body has another source of mass to move with.
        """
        missing = {geom.meshname for geom in geoms}

        def has_mass(body: Any) -> bool:
            known = (geom for geom in body.geoms if geom.meshname not in missing)
            own = body.name == "world" or body.explicitinertial or any(map(self._weighs, known))
            return bool(own or (not body.joints and has_mass(body.parent)))

        for geom, negligible in [(geom, has_mass(geom.parent)) for geom in geoms]:
            body = geom.parent
            if np.isnan(geom.mass):
                length = max((np.linalg.norm(child.pos) for child in body.bodies), default=0.0)
                side = length / 3.0 / np.cbrt(len(body.geoms))
            else:
                side = np.cbrt(geom.mass / _WATER)
            if negligible and np.isnan(geom.mass):
                geom.group = _WEIGHTLESS
            geom.type, geom.meshname = self.mujoco.mjtGeom.mjGEOM_BOX, ""
            geom.size = np.full(3, 0.5 * max(side, _LEAST_SIDE))
        if names := list(dict.fromkeys(f"'{geom.parent.name}'" for geom in geoms)):
            listed = ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)
            text = (
                f"the inertia of {listed} is a guess, because it would come from a mesh that was"
                " not found. Add the meshes, or give each body an <inertial>."
            )
            self.notices.append(f"{self.document.place(geoms[0].info)}: {text}")


def pose(position: Array, wxyz: Array = (1.0, 0.0, 0.0, 0.0)) -> Array:  # type: ignore[assignment]
    """Return the 4×4 pose of a position and a quaternion in MuJoCo's order."""
    return pose_of(position, np.roll(wxyz, -1) / np.linalg.norm(wxyz))


def inverse(T: Array) -> Array:
    """Return the inverse of a pose."""
    found = np.eye(4)
    found[:3, :3], found[:3, 3] = T[:3, :3].T, -T[:3, :3].T @ T[:3, 3]
    return found
