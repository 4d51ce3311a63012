"""Check a robot description for errors and implausible values."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.batches import singly
from robot_dynamics.multibody.algorithms.crba import crba
from robot_dynamics.multibody.reading.description import Description, Joint, Link
from robot_dynamics.multibody.tree import Tree

_ROUNDING = 1e-3  # Files give few digits, so a flat plate may break the inequality by this share.
_LARGEST_FACTORED = 300  # coordinates
_NO_LINKS = np.empty((0, at.LINK_SIZE))
_GIVE_INERTIA = "Give it an <inertial> with a mass and an inertia"


class Problem(NamedTuple):
    """A fault in a description. A `serious` one makes the robot move wrongly, so a run warns."""

    place: str
    text: str
    serious: bool = False


def problems(tree: Tree) -> Iterator[Problem]:
    """Yield the faults that still allow a simulation, each with its fix."""
    description = tree.description
    for joint in tree.unstopped:
        yield Problem(
            joint.place,
            f"joint '{joint.name}' cannot be within its limits while the joint that it mimics is,"
            " so they are ignored. Check their signs, and its multiplier.",
            True,
        )
    massless = {joint.child: joint for joint in _moving_nothing(description)}
    for link in description.links.values():
        if link.name in massless:
            yield Problem(link.place, _moves_nothing(massless[link.name]), True)
        elif not (link.name == description.root == "world" and link.inertia is None):
            yield from _of_inertia(link)
    yield from _of_missing_meshes(description)
    # In MJCF, a joint without limits is meant to have none.
    for joint in description.joints.values() if description.format == "URDF" else ():
        if joint.kind in ("revolute", "prismatic") and math.isinf(joint.upper - joint.lower):
            text = f"joint '{joint.name}' is taken to have no end stops. Give lower and upper."
            yield Problem(joint.place, text)
        if joint.kind not in ("fixed", "floating") and not joint.mimic and math.isinf(joint.effort):
            text = (
                f"joint '{joint.name}' is taken to be of any strength. Give its <limit> an effort."
            )
            yield Problem(joint.place, text)


def _of_inertia(link: Link) -> Iterator[Problem]:
    subject = f"link '{link.name}'"
    if link.inertia is None:
        text = f"{subject} has no inertia, so it weighs nothing. If it is more than a frame, add an"
        yield Problem(link.place, f"{text} <inertial>.")
        return
    least, middle, most = moments = np.linalg.eigvalsh(link.inertia)
    listed = f"principal moments {', '.join(f'{moment:.3g}' for moment in moments)}"
    if least < -_ROUNDING * most:
        text = f"{subject} has a negative moment of inertia ({listed}). Check ixy, ixz and iyz."
        yield Problem(link.place, text, True)
    elif most - least - middle > _ROUNDING * most:
        yield Problem(
            link.place,
            f"{subject} breaks the triangle inequality ({listed}). Make the largest no more than"
            " the sum of the others.",
        )
    elif link.mass and not most:
        text = f"{subject} has a mass but no inertia, like a point. Give ixx, iyy and izz."
        yield Problem(link.place, text)
    elif most > 0 and not link.mass:
        yield Problem(link.place, f"{subject} has an inertia but no mass. Give both, or neither.")


def _moving_nothing(description: Description) -> list[Joint]:
    """Return the joints below which there is neither mass nor inertia."""
    links = description.links
    heavy = {n for n, link in links.items() if link.mass or np.any(link.inertia)}
    for joint in reversed(description.joints.values()):
        heavy |= {joint.parent} if joint.child in heavy and joint.kind != "floating" else set()
    driving = {j.mimic.joint for j in description.joints.values() if j.mimic and j.child in heavy}
    return [
        joint
        for joint in description.joints.values()
        if not (
            joint.kind == "fixed" or joint.mimic or joint.child in heavy or joint.name in driving
        )
    ]


def _moves_nothing(joint: Joint) -> str:
    return (
        f"joint '{joint.name}' moves link '{joint.child}', which has no mass, nor has any link"
        f" below it. {_GIVE_INERTIA}, or make the joint fixed."
    )


def require_regular(tree: Tree) -> None:
    """Raise an InputError that names the joint at which the mass matrix is singular, if it is."""
    rotors = {
        j.name: dof[at.ROTOR] for j, dof in zip(tree.joints.values(), tree.of_joints, strict=True)
    }
    for joint in _moving_nothing(tree.description):
        if not rotors.get(joint.name):
            raise InputError(f"{joint.place}: the mass matrix is singular: {_moves_nothing(joint)}")
    if 0 < tree.nv <= _LARGEST_FACTORED:
        random, first = np.random.default_rng(0), tree.nq - len(tree.joints)
        q = tree.neutral()
        q[first:] += random.uniform(0.05, 0.5, len(tree.joints))
        if (dof := singular_coordinate(tree, q)) is not None:
            raise singular(tree, dof, "")


def singular_coordinate(tree: Tree, q: np.ndarray) -> int | None:
    """Return the outermost coordinate that has no inertia of its own at q, if there is one."""
    M = np.empty((tree.nv, tree.nv))
    singly(crba)(tree.array, _NO_LINKS, q, None, None, M, 1)
    # Rounding leaves a share of the inertia that this coordinate's subtree has about the origin.
    reach = 1.0 + np.abs(tree.axes[:, at.ORIGIN : at.MASS]).sum()
    noise = 1e-13 * M.diagonal() + 1e-16 * _masses_below(tree) * min(reach, 10.0) ** 2
    with contextlib.suppress(np.linalg.LinAlgError):  # LAPACK is faster, but does not say where.
        if (np.linalg.cholesky(M[::-1, ::-1]).diagonal()[::-1] ** 2 > noise).all():
            return None
    for dof in reversed(range(tree.nv)):
        if not M[dof, dof] > noise[dof]:
            return dof
        M[:dof, :dof] -= np.outer(M[dof, :dof], M[dof, :dof] / M[dof, dof])
    return None


def _masses_below(tree: Tree) -> np.ndarray:
    below, found = tree.axes[:, at.MASS].copy(), np.zeros(tree.nv)
    for i in range(len(below) - 1, 0, -1):
        below[int(tree.axes[i, at.PARENT])] += below[i]
        found[int(tree.axes[i, at.DOF])] += below[i]
    return found


def singular(tree: Tree, dof: int, when: str) -> InputError:
    """Return the error for a coordinate that has no inertia of its own."""
    if joint := tree.joint_of(dof):
        link, place, subject = joint.child, joint.place, f"joint '{joint.name}'"
    else:
        link = list(tree.bodies)[dof // 6]
        place, subject = tree.description.links[link].place, f"the floating link '{link}'"
    return InputError(
        f"{place}: the mass matrix is singular{when}: {subject} can move without moving any mass."
        f" Look at link '{link}'. {_GIVE_INERTIA} that are positive."
    )


def _of_missing_meshes(description: Description) -> Iterator[Problem]:
    """Yield one problem for all missing meshes, since they mostly share a cause."""
    missing = [
        (link, shape.mesh)
        for link in description.links.values()
        for shape in link.collisions
        if shape.mesh and not shape.file
    ]
    if missing:
        first, mesh = missing[0]
        names = ", ".join(dict.fromkeys(f"'{link.name}'" for link, _ in missing))
        fix = "Source its workspace, or name its folder under 'packages'."
        yield Problem(
            first.place,
            f"a collision mesh such as {mesh} was not found, so the box of the link's inertia"
            f" stands in, for {names}. {fix if description.format == 'URDF' else 'Check meshdir.'}",
        )
