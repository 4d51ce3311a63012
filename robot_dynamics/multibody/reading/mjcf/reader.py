"""Reading an MJCF file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from robot_dynamics.multibody.reading.description import Coupling, Description
from robot_dynamics.multibody.reading.mjcf.bodies import Bodies
from robot_dynamics.multibody.reading.mjcf.compiled import Compiled
from robot_dynamics.multibody.reading.mjcf.document import Document
from robot_dynamics.multibody.reading.mjcf.geoms import Geoms
from robot_dynamics.multibody.reading.mjcf.motors import add_motors
from robot_dynamics.multibody.reading.mjcf.refusals import refuse_unsupported
from robot_dynamics.multibody.reading.mjcf.sensors import sensors_of
from robot_dynamics.multibody.reading.to_urdf import to_urdf


def read_mjcf(file: Path) -> Description:
    """Return all that a file describes, at its default keyframe. `scenery` is what is no robot."""
    compiled = Compiled(Document(file))
    refuse_unsupported(compiled)
    model, bodies = compiled.model, Bodies(compiled)
    geoms, (loops, couplings) = Geoms(compiled, bodies), bodies.equalities()
    add_motors(compiled, bodies.of_joint, couplings)
    robot = _robot(compiled, bodies, couplings)
    others = [link for body, link in bodies.bases.items() if body not in robot]
    roots = model.body_rootid[model.jnt_bodyid].tolist()
    floats = any(
        j.kind == "floating" and r in robot for j, r in zip(bodies.of_joint, roots, strict=True)
    )
    name = str(next(iter(compiled.document.roots.values())).get("model") or file.stem)
    description = Description(
        name, file, bodies.links, bodies.joints, to_urdf(name, bodies.links, bodies.joints),
        loops=loops,
        couplings=couplings,
        excluded=geoms.excluded(),
        sensors=sensors_of(compiled, bodies, robot),
        format="MJCF",
        gravity=0.0 if compiled.disabled("gravity") else abs(float(model.opt.gravity[2])),
        floor=geoms.floor or (geoms.lowered_floor() if floats else None),
        scenery=(*others, *geoms.fixed) if robot else (),
        keyframes=bodies.keyframes(),
        notices=tuple(compiled.notices),
    )  # fmt: skip
    keys = list(description.keyframes)
    description.pose_at("home" if "home" in keys else keys[min(1, len(keys) - 1)])
    return description


def _robot(compiled: Compiled, bodies: Bodies, couplings: Sequence[Coupling]) -> set[int]:
    """Return the children of the world that make up the robot.

    They are those with motors, or else the one with most joints, and any that is geared to another.
    """
    model = compiled.model
    roots = model.body_rootid[model.jnt_bodyid].tolist()
    root_of = {joint.name: root for joint, root in zip(bodies.of_joint, roots, strict=True)}
    found = {root_of[joint.name] for joint in bodies.of_joint if joint.motor}
    jointed = [root_of[joint.name] for joint in bodies.of_joint if joint.kind != "floating"]
    if roots and not found:
        found = {int(np.bincount(jointed).argmax()) if jointed else roots[0]}
    for coupling in couplings:
        geared = {root_of[coupling.joint], root_of[coupling.other or coupling.joint]}
        found |= geared if len(geared) > 1 else set()
    return found
