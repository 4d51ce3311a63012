"""What is recorded of a URDF robot beyond its state: efforts, energy and contact."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from robot_dynamics.core.parts.part import CONTACT_FORCES, TRUE_JOINTS
from robot_dynamics.core.signals import Array, Mask, by_name, finite
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.plant.jointed import JointedPhysics
from robot_dynamics.recording.body_sheet import BodySheet
from robot_dynamics.recording.logger.robot_logger import Columns, Sheet
from robot_dynamics.recording.state_sheet import StateSheet
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import covered, interpolate, rms
from robot_dynamics.sensors.reports import JOINT_ESTIMATE

_METRICS = ("energy_gain_max", "kinetic_energy_final", "penetration_max", "penetration_final")


class _Jointed(Sheet):
    model: Urdf

    def columns(self) -> Columns:
        links = self.model.tree.description.links.values()
        self._links = tuple(link.name for link in links if link.collisions)

        def forces(signal: Any) -> Any:
            named = dict(zip(signal.name, signal.wrench, strict=False))
            return [named[link][:3] if link in named else np.zeros(3) for link in self._links]

        return super().columns() | {  # type: ignore[safe-super]
            TRUE_JOINTS: (len(self.model.joint_names), lambda s: (s.effort,)),
            CONTACT_FORCES: (3 * len(self._links), forces),
        }

    def fill(self, log: Log) -> None:
        super().fill(log)  # type: ignore[safe-super]
        model, time, truth, physics = self.model, log.time, log.truth, self.robot.plant.physics
        assert isinstance(physics, JointedPhysics)
        found = physics.energies_and_overlaps(time, self.states(truth))
        truth["energy"], log.units["energy"] = found[:, :2], "J"
        log.axes["energy"] = ["kinetic", "potential"]
        if model.nu:
            truth["joint_effort"] = interpolate(time, *self.read(TRUE_JOINTS))
            log.units["joint_effort"] = model.inputs.blocks["effort"].unit
            log.axes["joint_effort"] = list(model.joint_names)
        if physics.touches and self._links:
            forces = interpolate(time, *self.read(CONTACT_FORCES))
            truth["contact_force"] = forces.reshape(len(time), len(self._links), 3)
            truth["penetration"] = found[:, 2:]
            log.units |= {"contact_force": "N", "penetration": "m"}
            log.axes["contact_force"] = list(self._links)

    def bounds(self) -> dict[str, Array]:
        """Those of the motors are the true robot's, as it starts."""
        true: Any = self.robot.plant.physics.models[0]
        limits = true.robot.effort_limits
        return super().bounds() | {"joint_effort": np.array((-limits, limits))}

    def own_metric_names(self) -> Iterable[str]:
        return (*super().own_metric_names(), *_METRICS)  # type: ignore[safe-super]

    def own_metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        found, truth = super().own_metrics(log, scored), log.truth  # type: ignore[safe-super]
        total = truth["energy"].sum(axis=1)
        found["energy_gain_max"] = (total - np.minimum.accumulate(total)).max()
        found["kinetic_energy_final"] = truth["energy"][-1, 0]
        if "penetration" in truth:
            found["penetration_max"] = truth["penetration"].max()
            found["penetration_final"] = truth["penetration"][-1, 0]
        return found


class ArmSheet(_Jointed, StateSheet):
    """For a fixed base."""


class FloatingSheet(_Jointed, BodySheet):
    def columns(self) -> Columns:
        names = self.model.joint_names

        def joints(signal: Any) -> Any:
            rows = [by_name(row, signal.name, names) for row in (signal.position, signal.velocity)]
            return rows if all(row is not None and finite(row) for row in rows) else None

        return super().columns() | {JOINT_ESTIMATE: (2 * len(names), joints)}

    def fill(self, log: Log) -> None:
        super().fill(log)
        if self.model.joint_names:
            rows = interpolate(log.time, *self.read(JOINT_ESTIMATE))
            log.estimate["joint_position"], log.estimate["joint_velocity"] = np.hsplit(rows, 2)

    def own_metric_names(self) -> Iterable[str]:
        own = "estimate_joint_position_rmse", "rebound_height", "falls"
        return (*super().own_metric_names(), *own)

    def own_metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        found, truth = super().own_metrics(log, scored), log.truth
        if (known := covered(log.time, self.read(JOINT_ESTIMATE)[0])).any():
            errors = log.estimate["joint_position"] - truth["joint_position"]
            found["estimate_joint_position_rmse"] = rms(errors[known])
        climb = truth["velocity"][:, 2]
        if len(turns := np.flatnonzero((climb[:-1] < 0) & (climb[1:] > 0))):
            found["rebound_height"] = truth["position"][turns[0] + 1 :, 2].max()
        return found
