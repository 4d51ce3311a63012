"""Recording and scoring any model by its state blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from robot_dynamics.core.parts.part import COVARIANCE, REFERENCE, STATE_ESTIMATE, STATE_REFERENCE
from robot_dynamics.core.signals import Array, Mask, by_name, finite
from robot_dynamics.recording.logger.robot_logger import Columns, Sheet
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import (
    covered,
    interpolate,
    interpolate_states,
    rms,
    squared_distances,
)
from robot_dynamics.sensors.reports import covariance_names

_NEAR = 0.011  # [s]
_TRUE_ODOMETRY = "ground_truth/odom"
_PLANAR = [0, 1, 5]  # The entries of a twist that a vehicle in the plane has.


class StateSheet(Sheet):
    def columns(self) -> Columns:
        names, pairs = self.model.space.names, covariance_names(self.model)
        twists: Columns = {
            REFERENCE: (3, lambda s: (s.velocities[0, 0, _PLANAR],)),
            _TRUE_ODOMETRY: (3, lambda s: (s.twist[_PLANAR],)),
        }
        return (twists if self.model.reference_group == "planar" else {}) | {
            STATE_REFERENCE: (len(names), lambda s: (s.position,)),
            STATE_ESTIMATE: (len(names), _named(names)),
            COVARIANCE: (len(pairs), _named(pairs)),
        }

    def fill(self, log: Log) -> None:
        """Angles are given on the same turn as the truth's. `error` is estimate ⊖ truth."""
        space, time = self.model.space, log.time
        truth, n = self.states(log.truth), space.tangent_size
        wanted = interpolate_states(space, time, *self.read(STATE_REFERENCE))
        near = space.plus(truth, space.minus(np.where(np.isnan(wanted), truth, wanted), truth))
        log.reference = space.split(np.where(np.isnan(wanted), np.nan, near))

        times, rows = self.read(STATE_ESTIMATE)
        error = space.minus(interpolate_states(space, time, times, rows), truth)
        P, (i, j) = np.empty((len(time), n, n)), np.triu_indices(n)
        P[:, i, j] = P[:, j, i] = interpolate(time, *self.read(COVARIANCE))
        known = covered(time, times)
        blocks = space.split(space.plus(truth, error))
        log.estimate = {**blocks, "error": error, "covariance": P, "known": known}
        # Between two estimates that are far apart, the error would be the interpolation's.
        fresh = np.searchsorted(times, time + _NEAR) > np.searchsorted(times, time - _NEAR)
        log.estimate["nees"] = np.where(known & fresh, squared_distances(error, P) / n, np.nan)

    def own_metric_names(self) -> Iterable[str]:
        blocks = self.model.space.blocks
        tracking = (f"{b}_{end}" for b in blocks for end in ("rmse", "error_max", "error_final"))
        twist = ("linear_velocity_rmse", "turn_rate_rmse") * (
            self.model.reference_group == "planar"
        )
        return (*tracking, *twist, *(f"estimate_{block}_rmse" for block in blocks), "nees")

    def own_metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        space, found = self.model.space, {}
        errors = space.minus(self.states(log.truth), self.states(log.reference))[scored]
        known = log.estimate["known"] & scored
        for name, where in space.tangent_slices.items():
            distance = np.linalg.norm(errors[:, where], axis=1)
            if len(distance := distance[np.isfinite(distance)]):
                found[f"{name}_rmse"], found[f"{name}_error_max"] = rms(distance), distance.max()
                found[f"{name}_error_final"] = distance[-1]
            if known.any():
                found[f"estimate_{name}_rmse"] = rms(log.estimate["error"][known, where])
        if np.isfinite(nees := log.estimate["nees"][known]).any():
            found["nees"] = float(np.nanmean(nees))
        if self.model.reference_group == "planar" and scored.any():
            found = self._twist_errors(log, scored) | found
        return found

    def _twist_errors(self, log: Log, scored: Mask) -> dict[str, float]:
        """These show whether it does as `cmd_vel` says, also where its state has no speeds."""
        true, wanted = (
            interpolate(log.time, *self.read(channel)) for channel in (_TRUE_ODOMETRY, REFERENCE)
        )
        heading = log.truth["heading"][:, 0] if "heading" in log.truth else 0.0
        v_W = (true[:, 0] + 1j * true[:, 1]) * np.exp(1j * heading)
        errors = np.abs(v_W - wanted[:, 0] - 1j * wanted[:, 1])
        found = {"linear_velocity_rmse": rms(errors[scored])}
        if "heading" in log.truth:
            found["turn_rate_rmse"] = rms((true - wanted)[scored, 2])
        return found


def _named(names: tuple[str, ...]) -> Callable[[Any], tuple[Array] | None]:
    def row(signal: Any) -> tuple[Array] | None:
        values = by_name(signal.position, signal.name, names)
        return (values,) if values is not None and finite(values) else None

    return row
