"""What is recorded of a URDF quadruped: its feet, and how far its estimate drifts."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.recording.body_sheet import foot_bounds
from robot_dynamics.recording.joint_sheets import FloatingSheet
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import rms
from robot_dynamics.robots.legged.models.quadruped import Quadruped

_SHORTEST_WAY = 0.5  # [m] over which a drift means anything
_STEP = 0.3  # [s] between the points of that way, so that the gait's sway does not add to it


class QuadrupedSheet(FloatingSheet):
    model: Quadruped

    def fill(self, log: Log) -> None:
        super().fill(log)
        truth, legs = log.truth, self.model.legs
        q = np.hstack([truth[name] for name in ("position", "orientation", "joint_position")])
        soles = self.model.feet(q) - np.outer([leg.radius for leg in legs], (0, 0, 1))
        feet = [log.axes["contact_force"].index(leg.foot) for leg in legs]
        forces = truth["contact_force"][:, feet]
        truth["foot_position"], truth["foot_force"] = soles.reshape(-1, 12), forces.reshape(-1, 12)

    def bounds(self) -> dict[str, Array]:
        """A foot's load is bounded by what the MPC plans with. An impact can exceed that."""
        true = self.robot.plant.physics.models[0]
        assert isinstance(true, Quadruped)
        grip = foot_bounds(true.lumped)["foot_grip"]
        return super().bounds() | foot_bounds(self.model.lumped) | {"foot_grip": grip}

    def own_metric_names(self) -> Iterable[str]:
        return (*super().own_metric_names(), "estimate_drift")

    def own_metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        found = super().own_metrics(log, scored)
        return found | self._odometry_errors(log) if log.estimate["known"].any() else found

    def _odometry_errors(self, log: Log) -> dict[str, float]:
        """The estimate may count from where it starts, so it is scored from there."""
        known = log.estimate["known"]
        true = {name: values[known] for name, values in log.truth.items()}
        estimate = {name: values[known] for name, values in log.estimate.items()}
        turn = 0.0
        if "odom" not in self.robot.channels:  # Then nothing tells it its heading.
            turn = (headings(true["orientation"][:1]) - headings(estimate["orientation"][:1]))[0]
        c, s = np.cos(turn), np.sin(turn)
        R_WE = np.array(((c, -s, 0), (s, c, 0), (0, 0, 1)))
        found = {"estimate_velocity_rmse": rms(estimate["velocity"] @ R_WE.T - true["velocity"])}

        every = max(1, round(_STEP / np.ptp(log.time[:2]))) if len(log.time) > 1 else 1
        way = np.linalg.norm(np.diff(true["position"][::every], axis=0), axis=1).sum()
        if way > _SHORTEST_WAY:
            moved = R_WE @ (estimate["position"][-1] - estimate["position"][0])
            miss = moved - (true["position"][-1] - true["position"][0])
            found["estimate_drift"] = np.linalg.norm(miss) / way
        return found
