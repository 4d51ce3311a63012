"""The articulated family."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.models.model import Model, Multibody
from robot_dynamics.planning.joints.joint_moves import continuous_joints
from robot_dynamics.plant.failures.detector import Context, Detector
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.failures.tracking_errors import ANGLE, Coordinates
from robot_dynamics.results.charts import motion
from robot_dynamics.results.charts.chart import MOTION, Sections
from robot_dynamics.results.data import LogData
from robot_dynamics.robots.articulated.falls import contact_detectors
from robot_dynamics.robots.articulated.follower import JointFollower
from robot_dynamics.robots.family import Defaults, Family, JointActions

_MAX_SLIDE = 0.25  # The tolerance of a prismatic joint, in robot sizes


class Articulated(Family):
    """A robot that a URDF describes."""

    model: Multibody
    references = "jointed"
    follower = JointFollower
    log_series = ("energy",)
    steers_body = False
    rviz = "urdf"

    @staticmethod
    def recognises(model: Model) -> bool:
        return model.multibody is not None

    def defaults(self) -> Defaults:
        controller = "joint_targets" if len(self.model.driven) else "none"
        return Defaults((controller,), "joint_trajectory")

    def crash_detectors(self, context: Context) -> list[Detector]:
        return contact_detectors(context)

    def tracking_detector(self, context: Context) -> LostReference:
        """A trajectory asks nothing of a passive joint or a floating base, and wheels slip."""
        model, found = self.model, []
        slides = model.tree.slides
        wheels = continuous_joints(model) & model.free_body if model.joint_names else ()
        for i in range(len(model.joint_names)) if context.reference.goal else model.driven.tolist():
            name, at = model.joint_names[i], model.space.tangent_slices["joint_position"].start + i
            limit = (_MAX_SLIDE * model.size, "m") if slides[i] else (ANGLE, "rad")
            if not wheels[i]:
                found.append(Coordinates(f"joint {name}", slice(at, at + 1), *limit))
        return LostReference(context, found)

    @staticmethod
    def charts(log: LogData) -> Sections:
        return {MOTION: motion.unsteered_body(log)} if "pose_covariance" in log.estimate else {}

    def joint_actions(self) -> JointActions:
        """Actions span each joint's range, or at most one turn."""
        limits = self.model.robot.position_limits[:, self.model.driven]
        span = limits[1] - limits[0]
        center = np.where(np.isfinite(span), limits, 0.0).mean(axis=0)
        return JointActions(center, np.minimum(0.5 * span, math.pi))
