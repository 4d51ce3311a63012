"""The physically consistent parameters that fit an estimate, and are otherwise near the URDF's.

It minimises χ² / 2 plus, for each link, the divergence tr(J₀⁻¹ J) - log det J of its pseudo-inertia
from the URDF's (Lee, Wensing and Park, 2020). That is convex, is the same in every frame, and keeps
J positive definite. Each joint parameter has the same divergence in one dimension.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from robot_dynamics.analysis.regression.instrumental_variables import Estimate
from robot_dynamics.analysis.regression.regressor import (
    INERTIAL,
    Regressor,
    inertial_values,
    pseudo_inertia,
)
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Link

_PRIOR_WEIGHT = 4.0  # of the divergence: a link is taken to be right to within about half.
_MIN_MOMENT = 1e-4  # of a link's largest second moment, for the least one to start from
_ROUNDING = 1e-13  # of the largest, below which rounding could make a second moment negative
_POINT_RADIUS = 0.02  # of the robot's size, for the radius of a link that has no inertia
_PLACEHOLDER = 0.05  # of that link's second moment, below which an inertia is a placeholder
_MIN_JOINT_VALUE = 1e-4  # of its bound, for a joint parameter to start from where the URDF has zero
_DATA_WEIGHTS = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)  # Tried in turn while χ² is large.
_MAX_STEPS = 60  # of Newton's method, at each weight of the data

_UPPER = np.triu_indices(4)
_BASIS = np.zeros((10, 4, 4))  # Orthonormal, of the symmetric matrices.
_BASIS[range(10), _UPPER[0], _UPPER[1]] = _BASIS[range(10), _UPPER[1], _UPPER[0]] = np.where(
    _UPPER[0] == _UPPER[1], 1.0, math.sqrt(0.5)
)


@dataclass
class Fit:
    """Physically consistent parameters."""

    links: dict[str, Array]  # The pseudo-inertia of each link that affects the efforts.
    theta: Array  # With any payload.
    chi_squared: float  # χ² from the estimate.


def consistent_fit(regressor: Regressor, estimate: Estimate, links: dict[str, Link]) -> Fit:
    """`links` are the file's. What the regressor's robot carries beyond them is taken as known."""
    split, matrix = regressor.first_of_joints, estimate.base.matrix
    effective = np.abs(matrix).sum(axis=0) > 0.0
    of_body = effective[:split].reshape(-1, len(INERTIAL)).sum(axis=1)
    names = [n for n, (body, _) in regressor.mounts.items() if links[n].mass and of_body[body]]
    free = split + np.flatnonzero(effective[split:])
    bounds = estimate.bounds[free - split]
    J0 = np.array([_feasible(links[n], regressor.tree.size) for n in names]).reshape(-1, 4, 4)
    x0 = np.maximum(regressor.nominal[free], _MIN_JOINT_VALUE * bounds)
    priors = np.minimum(x0 / bounds, _PRIOR_WEIGHT)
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

    def chi_squared(J: Array, x: Array) -> float:
        return float(np.sum((A @ theta_of(J, x) - b) ** 2))

    def search(J: Array, x: Array, weight: float) -> tuple[Array, Array]:
        """Newton's method, with the data's residuals times this weight."""
        for _ in range(_MAX_STEPS):
            # In the coordinates J = C (1 + Δ) Cᵀ, the divergence's Hessian is the identity.
            C = np.linalg.cholesky(J)
            moves = np.einsum("lij,kjm,lnm->lkin", C, _BASIS, C) / math.sqrt(_PRIOR_WEIGHT)
            changes = inertial_values(T_BL[:, None] @ moves @ T_BL.transpose(0, 2, 1)[:, None])
            columns = [own @ change.T for own, change in zip(of_links, changes, strict=True)]
            B = weight * np.hstack((*columns, A[:, free] * x / np.sqrt(priors)))
            change = np.linalg.inv(J0) - np.linalg.inv(J)
            slopes = _PRIOR_WEIGHT * np.einsum("lkij,lij->lk", moves, change)
            slope = np.concatenate((slopes.ravel(), np.sqrt(priors) * (x / x0 - 1.0)))
            residual = weight * (A @ theta_of(J, x) - b)
            U, s, Vt = np.linalg.svd(B, full_matrices=False)
            step = Vt.T @ (s * (s * (Vt @ slope) - U.T @ residual) / (1.0 + s**2)) - slope

            of_J, of_x = step[: slopes.size].reshape(-1, 10), step[slopes.size :] / np.sqrt(priors)
            growths = np.linalg.eigvalsh(np.tensordot(of_J, _BASIS, 1)) / math.sqrt(_PRIOR_WEIGHT)
            curvature = np.sum((B @ step) ** 2)
            decrement = curvature + step @ step
            weights = np.append(np.full(growths.size, _PRIOR_WEIGHT), priors)
            length = _length(np.append(growths, of_x), weights, curvature, decrement)
            after = J + length * np.einsum("lk,lkij->lij", of_J, moves)
            moments = np.linalg.eigvalsh(after)
            if (moments[:, 0] < _ROUNDING * moments[:, -1]).any():
                break
            J, x = after, x * (1.0 + length * of_x)
            if decrement < 1e-7:
                break
        return J, x

    # The data comes in by degrees, so that each search starts near its end.
    found = J0, x0
    for stage in range(-math.ceil(math.log10(1.0 + chi_squared(*found))), 1):
        found = search(*found, 10.0 ** (0.5 * stage))
    # A file with placeholders is further off than the prior allows, so the data gets more weight.
    tried = found
    for weight in _DATA_WEIGHTS:
        if chi_squared(*found) > len(b):
            tried = search(*tried, weight)
            found = tried if chi_squared(*tried) < 0.8 * chi_squared(*found) else found
    return Fit(dict(zip(names, found[0], strict=True)), theta_of(*found), chi_squared(*found))


def _length(growths: Array, priors: Array, curvature: float, decrement: float) -> float:
    """Return a share of Newton's step that keeps all positive, and lowers the cost enough."""
    length = min(1.0, 0.9 / max(-growths.min(initial=0.0), 1e-300))
    while length > 1e-9:
        barrier = priors @ (length * growths - np.log1p(length * growths))
        if 0.5 * curvature * length**2 + barrier <= 0.9 * length * decrement:
            break
        length /= 2.0
    return length


def _feasible(link: Link, size: float) -> Array:
    """Return a link's pseudo-inertia, thickened if it is flat or impossible."""
    J = pseudo_inertia(link)
    of_center = link.mass * np.outer(link.center, link.center)
    moments, axes = np.linalg.eigh(J[:3, :3] - of_center)
    point = link.mass * (_POINT_RADIUS * size) ** 2
    placeholder = moments.max() < _PLACEHOLDER * point
    moments = np.maximum(np.abs(moments), point if placeholder else _MIN_MOMENT * moments.max())
    J[:3, :3] = of_center + (axes * moments) @ axes.T
    return J
