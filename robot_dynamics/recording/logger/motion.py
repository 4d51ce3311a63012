"""The terms that log a robot's reference and estimate, and score both.

A free body has them as a trajectory point and as odometry. Any other model has them as states.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, rotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.parts.part import (
    COVARIANCE,
    ODOMETRY_ESTIMATE,
    REFERENCE,
    STATE_ESTIMATE,
    STATE_REFERENCE,
)
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Array, Mask
from robot_dynamics.models.free_body import BODY_BLOCKS
from robot_dynamics.multibody import assembling
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.results.body_errors import estimate_errors, heading_errors
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import (
    covered,
    interpolate,
    interpolate_states,
    joined,
    mahalanobis_squared,
    rms,
)
from robot_dynamics.results.samples import named_row
from robot_dynamics.results.term import LogTerm
from robot_dynamics.sensors.reports import JOINT_ESTIMATE, covariance_names, many_jointed

_MAX_NEES_GAP = 0.011  # [s] to the nearest estimate. Further off, the error is the interpolation's.
_STATISTICS = ("rmse", "error_max", "error_final")
Blocks = dict[str, Array]


class MotionTerm(LogTerm, ABC):
    """Where `estimate["known"]` is false there was no estimate, and the nearest one stands in.

    These terms also fill a log that has no truth.
    """

    reference_channel: ClassVar[str]
    estimate_channel: ClassVar[str]

    @abstractmethod
    def metric_names(self) -> Iterable[str]:
        """Return the names of its metrics that name a block."""

    @abstractmethod
    def errors(self, actual: Blocks, wanted: Blocks) -> Blocks:
        """Return actual ⊖ wanted for each block that a reference has."""

    def references(self) -> tuple[Array, Array]:
        """Return the times [s] and rows of the reference."""
        return self.buffers[self.reference_channel].read()

    def estimates(self) -> tuple[Array, Array]:
        """Return the times [s] and rows of the usable estimates."""
        return self.buffers[self.estimate_channel].read()

    def tracking(self, actual: Blocks, wanted: Blocks, scored: Any = ...) -> dict[str, float]:
        """Return the statistics of each block's distance from the reference, where it has one."""
        found: dict[str, float] = {}
        for name, error in self.errors(actual, wanted).items():
            distance = np.linalg.norm(error[scored], axis=1)
            if len(distance := distance[np.isfinite(distance)]):
                values = rms(distance), float(distance.max()), float(distance[-1])
                found |= {f"{name}_{s}": v for s, v in zip(_STATISTICS, values, strict=True)}
        return found


class StateTerm(MotionTerm):
    """Angles are logged on the same turn as the truth's. `error` is estimate ⊖ truth."""

    reference_channel, estimate_channel = STATE_REFERENCE, STATE_ESTIMATE

    def subscribe(self) -> None:
        names, pairs = self.model.space.names, covariance_names(self.model)
        self.keep(STATE_REFERENCE, len(names), lambda s: (s.position,))
        self.keep(STATE_ESTIMATE, len(names), named_row(names, "position"))
        self._covariance = self.keep(COVARIANCE, len(pairs), named_row(pairs, "position"))

    def fill(self, log: Log) -> None:
        space, time, n = self.model.space, log.time, self.model.space.tangent_size
        times, estimates = self.estimates()
        x = joined(space, log.truth) if log.truth else estimates
        wanted = interpolate_states(space, time, *self.references())
        near = space.plus(x, space.minus(np.where(np.isnan(wanted), x, wanted), x))
        log.reference = space.split(np.where(np.isnan(wanted), np.nan, near))

        # The covariance has a block for each of many joints, or else is one block.
        by_joint = many_jointed(self.model)
        blocks, size = (n // 2, 2) if by_joint else (1, n)
        P, (i, j) = np.empty((len(time) * blocks, size, size)), np.triu_indices(size)
        P[:, i, j] = P[:, j, i] = self._covariance.at(time).reshape(len(P), len(i))
        kept = {"joint_covariance": P.reshape(-1, blocks, 2, 2)} if by_joint else {"covariance": P}
        known = covered(time, times)
        error = space.minus(interpolate_states(space, time, times, estimates), x)
        log.estimate = {**space.split(space.plus(x, error)), **kept, "known": known}
        if log.truth:
            before, after = (np.searchsorted(times, time + k * _MAX_NEES_GAP) for k in (-1, 1))
            errors = error.reshape(-1, size, blocks).swapaxes(1, 2).reshape(-1, size)
            if self.model.multibody and self.model.multibody.tree.closures and not by_joint:
                errors, P = _along_loops(self.model.multibody.tree, x, errors, P)
                n = errors.shape[1]
                log.estimate["nees_dof"] = np.full(len(time), float(n))
            squares = mahalanobis_squared(errors, P).reshape(-1, blocks).sum(axis=1)
            nees = np.where(known & (after > before), squares / n, np.nan)
            log.estimate |= {"error": error, "nees": nees}

    def errors(self, actual: Blocks, wanted: Blocks) -> Blocks:
        space = self.model.space
        errors = space.minus(joined(space, actual), joined(space, wanted))
        return {name: errors[:, where] for name, where in space.tangent_slices.items()}

    def metric_names(self) -> Iterable[str]:
        blocks = self.model.space.blocks
        yield from (f"{block}_{statistic}" for block in blocks for statistic in _STATISTICS)
        yield from (f"estimate_{block}_rmse" for block in blocks)

    def metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        found = self.tracking(log.truth, log.reference, scored)
        if (known := log.estimate["known"] & scored).any():
            for name, where in self.model.space.tangent_slices.items():
                found[f"estimate_{name}_rmse"] = rms(log.estimate["error"][known, where])
        return found | _mean_nees(log.estimate["nees"][known])


class FreeBodyTerm(MotionTerm):
    """The metrics of the estimate are over the whole run."""

    reference_channel, estimate_channel = REFERENCE, ODOMETRY_ESTIMATE

    def subscribe(self) -> None:
        names = self.model.joint_names * ("joint_position" in self.model.space.blocks)
        self.keep(REFERENCE, 13, lambda s: (s.poses, s.velocities))
        odometry = attrgetter("pose", "twist", "pose_covariance", "twist_covariance")
        self.keep(ODOMETRY_ESTIMATE, 13 + 2 * 36, odometry)
        self._odom = self.keep("odom", 3, lambda s: (s.pose[:3],))
        if names:
            self.keep(JOINT_ESTIMATE, 2 * len(names), named_row(names, "position", "velocity"))

    def estimates(self) -> tuple[Array, Array]:
        times, rows = super().estimates()
        known = ~(rows[:, 13] >= UNKNOWN_VARIANCE) & rows[:, 3:7].any(axis=1)
        known &= np.isfinite(rows[:, :13]).all(axis=1)
        return times[known], rows[known]

    def fill(self, log: Log) -> None:
        log.reference = _body_blocks(_interpolate_poses(log.time, *self.references()))
        times, rows = self.estimates()
        rows = _interpolate_poses(log.time, times, rows)
        log.estimate = estimate = _body_blocks(rows)
        estimate["velocity"] = np.array(rotate(quat(rows.T, 3), vec(rows.T, 7))).T
        if joints := self.buffers.get(JOINT_ESTIMATE):
            positions, velocities = np.hsplit(joints.at(log.time), 2)
            estimate |= {"joint_position": positions, "joint_velocity": velocities}
        P_pose, P_twist = (block.reshape(-1, 6, 6) for block in np.hsplit(rows[:, 13:], 2))
        known: Any = covered(log.time, times)
        estimate |= {"pose_covariance": P_pose, "twist_covariance": P_twist}
        log.estimate["known"] = known
        if log.truth:  # The NEES is that of pose and linear velocity.
            errors = estimate_errors(log.truth, estimate)
            total = mahalanobis_squared(errors[:, :6], P_pose)
            total += mahalanobis_squared(errors[:, 6:], P_twist[:, :3, :3])
            estimate["nees"] = np.where(known, total / 9, np.nan)

    def errors(self, actual: Blocks, wanted: Blocks) -> Blocks:
        """Its reference has no tilt, so of the orientation only the heading counts."""
        position, velocity = (actual[name] - wanted[name] for name in ("position", "velocity"))
        heading = heading_errors(actual, wanted)
        return {"position": position, "heading": heading, "velocity": velocity}

    def metric_names(self) -> Iterable[str]:
        yield from (f"position_{statistic}" for statistic in _STATISTICS)
        yield from ("heading_rmse", "velocity_rmse")
        yield from ("estimate_position_rmse", "estimate_velocity_rmse")
        yield from ["estimate_joint_position_rmse"] * (JOINT_ESTIMATE in self.buffers)

    def metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        truth, estimate = log.truth, log.estimate
        found = self.tracking(truth, log.reference, scored)
        known = dict.fromkeys(("position", "velocity"), estimate["known"])
        if joints := self.buffers.get(JOINT_ESTIMATE):
            known["joint_position"] = covered(log.time, joints.read()[0])
        for name, rows in known.items():
            if rows.any():
                found[f"estimate_{name}_rmse"] = rms((estimate[name] - truth[name])[rows])
        times, positions = self._odom.read()
        if (rows := (times <= log.time[-1]) & np.isfinite(positions).all(axis=1)).any():
            there = interpolate(times, log.time, truth["position"])
            found["sensor_position_rmse"] = rms((positions - there)[rows])
        return found | _mean_nees(estimate["nees"])


def _along_loops(tree: Tree, x: Array, errors: Array, P: Array) -> tuple[Array, Array]:
    """Return errors and covariances in the directions in which the loops let q and v move."""
    if not (free := int(assembling.leaders(tree, tree.neutral(), [*range(tree.nv)]).sum())):
        return errors, P
    J = assembling.equations(tree, np.nan_to_num(x[:, : tree.nq]))[1]
    B = np.tile(np.eye(errors.shape[1])[2 * (tree.nv - free) :], (len(x), 1, 1))
    B[:, : 2 * free, : 2 * tree.nv] = np.kron(np.eye(2), np.linalg.svd(J)[2][:, -free:])
    return (B @ errors[..., None])[..., 0], B @ P @ B.swapaxes(1, 2)


def _mean_nees(nees: Array) -> dict[str, float]:
    return {"nees": float(np.nanmean(nees))} if np.isfinite(nees).any() else {}


def _body_blocks(rows: Array) -> Blocks:
    blocks = np.hsplit(rows[:, :13], (3, 7, 10))
    return {block.name: values for block, values in zip(BODY_BLOCKS, blocks, strict=True)}


def _interpolate_poses(wanted: Array, times: Array, rows: Array) -> Array:
    """As `interpolate`, for rows that start with a pose. Its quaternion keeps its length."""
    flipped = np.cumsum(np.sum(rows[1:, 3:7] * rows[:-1, 3:7], axis=1) < 0) % 2 == 1
    rows[1:][flipped, 3:7] *= -1.0
    found = interpolate(wanted, times, rows)
    found[:, 3:7] /= np.linalg.norm(found[:, 3:7], axis=1, keepdims=True)
    return found
