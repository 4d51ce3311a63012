"""The physically consistent parameters that fit an estimate, and are otherwise near the URDF's.

It minimises χ² / 2 plus, for each link, the divergence tr(J₀⁻¹ J) - log det J of its pseudo-inertia
from the URDF's (Lee, Wensing and Park, 2020). That is convex, is the same in every frame, and keeps
J positive definite. Each joint parameter has the same divergence in one dimension.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from robot_dynamics.analysis.regression.instruments import Estimate
from robot_dynamics.analysis.regression.regressor import (
    INERTIAL,
    Regressor,
    inertial_values,
    pseudo_inertia,
)
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Link

_TRUST = 4.0  # The divergence's weight: a link is taken to be right to within about half.
_THINNEST = 1e-4  # of a link's largest second moment, for the least one to start from
_FLAT = 1e-13  # of the largest, below which rounding could make a second moment negative
_POINT = 0.02  # of the robot's size, for the radius of a link that has no inertia
_PLACEHOLDER = 0.05  # of that link's second moment, below which one only stands in for none
_TRACE = 1e-4  # of its bound, for a joint parameter to start from where the URDF has zero
_INSISTING = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)  # Further weights of the data.
_MAX_STEPS = 60  # of Newton's method, at each weight of the data

_UPPER = np.triu_indices(4)
_BASIS = np.zeros((10, 4, 4))  # Orthonormal, of the symmetric matrices.
_BASIS[range(10), _UPPER[0], _UPPER[1]] = _BASIS[range(10), _UPPER[1], _UPPER[0]] = np.where(
    _UPPER[0] == _UPPER[1], 1.0, math.sqrt(0.5)
)


@dataclass
class Fit:
    links: dict[str, Array]  # The pseudo-inertia of each link that the data says anything of.
    theta: Array  # With any payload.
    tension: float  # χ² from the estimate.


def consistent_fit(regressor: Regressor, estimate: Estimate, links: dict[str, Link]) -> Fit:
    """`links` are the file's. What the regressor's robot carries beyond them is taken as known."""
    split, matrix = regressor.first_of_joints, estimate.base.matrix
    felt = np.abs(matrix).sum(axis=0) > 0.0
    of_body = felt[:split].reshape(-1, len(INERTIAL)).sum(axis=1)
    names = [n for n, (body, _) in regressor.mounts.items() if links[n].mass and of_body[body]]
    free = split + np.flatnonzero(felt[split:])
    bounds = estimate.bounds[free - split]
    J0 = np.array([_possible(links[n], regressor.tree.size) for n in names]).reshape(-1, 4, 4)
    x0 = np.maximum(regressor.nominal[free], _TRACE * bounds)
    trusts = np.minimum(x0 / bounds, _TRUST)
    payload = regressor.nominal[:split] - regressor.of_links({}, links)

    def theta_of(J: Array, x: Array) -> Array:
        theta = regressor.nominal.copy()
        theta[:split] = payload + regressor.of_links(dict(zip(names, J, strict=True)), links)
        theta[free] = x
        return theta

    first = estimate.first_of_base
    root = estimate.root[first:, first:]  # Whatever the offsets and the delay are.
    A, b = root @ matrix, root @ estimate.values[first:]
    of_links = [A[:, 10 * regressor.mounts[name][0] :][:, :10] for name in names]
    T_BL = np.array([regressor.mounts[name][1] for name in names]).reshape(-1, 4, 4)

    def tension(J: Array, x: Array) -> float:
        return float(np.sum((A @ theta_of(J, x) - b) ** 2))

    def search(J: Array, x: Array, weight: float) -> tuple[Array, Array]:
        """Newton's method, with the data's residuals times this weight."""
        for _ in range(_MAX_STEPS):
            # In the coordinates J = C (1 + Δ) Cᵀ, the divergence's Hessian is the identity.
            C = np.linalg.cholesky(J)
            moves = np.einsum("lij,kjm,lnm->lkin", C, _BASIS, C) / math.sqrt(_TRUST)
            changes = inertial_values(T_BL[:, None] @ moves @ T_BL.transpose(0, 2, 1)[:, None])
            columns = [own @ change.T for own, change in zip(of_links, changes, strict=True)]
            B = weight * np.hstack((*columns, A[:, free] * x / np.sqrt(trusts)))
            pulls = _TRUST * np.einsum("lkij,lij->lk", moves, np.linalg.inv(J0) - np.linalg.inv(J))
            pull = np.concatenate((pulls.ravel(), np.sqrt(trusts) * (x / x0 - 1.0)))
            residual = weight * (A @ theta_of(J, x) - b)
            U, s, Vt = np.linalg.svd(B, full_matrices=False)
            step = Vt.T @ (s * (s * (Vt @ pull) - U.T @ residual) / (1.0 + s**2)) - pull

            of_J, of_x = step[: pulls.size].reshape(-1, 10), step[pulls.size :] / np.sqrt(trusts)
            growths = np.linalg.eigvalsh(np.tensordot(of_J, _BASIS, 1)) / math.sqrt(_TRUST)
            decrement = np.sum((B @ step) ** 2) + step @ step
            length = _length(
                np.append(growths, of_x),
                np.append(np.full(growths.size, _TRUST), trusts),
                np.sum((B @ step) ** 2),
                decrement,
            )
            after = J + length * np.einsum("lk,lkij->lij", of_J, moves)
            moments = np.linalg.eigvalsh(after)
            if (moments[:, 0] < _FLAT * moments[:, -1]).any():
                break
            J, x = after, x * (1.0 + length * of_x)
            if decrement < 1e-7:
                break
        return J, x

    # The data comes in by degrees, so that each search starts near its end.
    found = J0, x0
    for stage in range(-math.ceil(math.log10(1.0 + tension(*found))), 1):
        found = search(*found, 10.0 ** (0.5 * stage))
    # A file with placeholders is further off than _TRUST allows, and has to give way.
    tried = found
    for weight in _INSISTING:
        if tension(*found) > len(b):
            tried = search(*tried, weight)
            found = tried if tension(*tried) < 0.8 * tension(*found) else found
    return Fit(dict(zip(names, found[0], strict=True)), theta_of(*found), tension(*found))


def _length(growths: Array, trusts: Array, curvature: float, decrement: float) -> float:
    """Return a share of Newton's step that keeps all positive, and lowers the cost enough."""
    length = min(1.0, 0.9 / max(-growths.min(initial=0.0), 1e-300))
    while length > 1e-9:
        barrier = trusts @ (length * growths - np.log1p(length * growths))
        if 0.5 * curvature * length**2 + barrier <= 0.9 * length * decrement:
            break
        length /= 2.0
    return length


def _possible(link: Link, size: float) -> Array:
    """Return a link's pseudo-inertia, thickened if it is flat or impossible."""
    J = pseudo_inertia(link)
    of_center = link.mass * np.outer(link.center, link.center)
    moments, axes = np.linalg.eigh(J[:3, :3] - of_center)
    point = link.mass * (_POINT * size) ** 2
    placeholder = moments.max() < _PLACEHOLDER * point
    moments = np.maximum(np.abs(moments), point if placeholder else _THINNEST * moments.max())
    J[:3, :3] = of_center + (axes * moments) @ axes.T
    return J
