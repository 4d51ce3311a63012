"""The inertial process: any free body, predicted from its IMU."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.rotations import heading, put_quat, quat
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import SECOND, JointState
from robot_dynamics.estimation.contacts import leg_odometry, state
from robot_dynamics.estimation.contacts.heading import turned
from robot_dynamics.estimation.inertial import imu_sample, strapdown
from robot_dynamics.estimation.inertial.imu_gate import ImuGate
from robot_dynamics.estimation.inertial.imu_input import ImuInput, imu_mount
from robot_dynamics.estimation.inertial.joint_filter import JointFilter, joint_filter
from robot_dynamics.estimation.inertial.rest import RestDetector, RestTerm
from robot_dynamics.estimation.kalman.beliefs import Beliefs, Filter, Gaussians
from robot_dynamics.estimation.kalman.correction import Correction
from robot_dynamics.estimation.kalman.entries import Entries
from robot_dynamics.estimation.kalman.gaussian_sum import GaussianSum
from robot_dynamics.estimation.kalman.kalman import Kalman
from robot_dynamics.estimation.kalman.process_model import Belief, make_belief
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.processes.inertial_drive import (
    ImuInbox,
    InertialDrive,
    JointInbox,
    OdometryInbox,
)
from robot_dynamics.estimation.processes.odometry import BODY_STDS, OdometryCorrection
from robot_dynamics.estimation.processes.process import Drive, Process
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.models.free_body import ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.imu import resting_imu, tilted
from robot_dynamics.sensors.measurement import MeasurementTerm
from robot_dynamics.sensors.odometry import FreeBodyOdometryTerm
from robot_dynamics.sensors.reports import JOINT_ESTIMATE

# The error of integration itself, which remains with a perfect IMU [unit/√s].
_WALKS: dict[str, Any] = {"orientation": 5e-5, "velocity": 5e-4}
# For a start from a position fix. In flight an accelerometer shows the thrust, not the vertical.
_FIX_STDS = {"orientation": [0.05, 0.05, 0.3], "velocity": 1.0}
_FIX_RESTART_STDS = {"orientation": 0.3, "velocity": 3.0}
_RESTART_SPEED_STD = 30.0  # [m/s]. With less, the gate would reject each second fix of a fast body.
_LOCATED_STD = 150.0  # [m], half of that before any fix
_HEADINGS, _HEADING_STD = 6, 0.3  # How many it tries, and the std [rad] added to all but the guess.


class InertialProcess(Process):
    """Integrates the IMU, which needs no knowledge of the robot. Each joint has its own filter.

    It starts from odometry, from the robot's contact points, or else from a position fix. A fix
    comes with the accelerometer's tilt and the heading of `initial`. If several sensors each
    measure a part of the position, the process reports nothing until it has all parts.
    """

    sample_size = imu_sample.SIZE
    joints: JointFilter | None = None
    legs: leg_odometry.LegOdometry | None = None

    def __init__(
        self, robot: Model, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        channels = {channel.name: channel for channel in sensors}
        imu, encoders = channels["imu"], channels.get("joint_states")
        fixes = {c.name: set(c.sensor.position_axes) for c in sensors if c.name != "odom"}
        fixed = set[str]().union(*fixes.values())
        located = "odom" in channels or len(fixed) == 3
        points = robot.contact_points(needed=not located) if encoders else None
        if not (located or points):
            raise InputError(
                "the EKF needs odometry; or an IMU, with either the joints of legs or sensors that"
                " between them measure position.x, .y and .z. Turn sensors.odom on, or use 'truth'."
            )
        self.from_fixes = "odom" not in channels and not points
        self._gravity, self._period = robot.parameters.gravity, imu.period
        self._T_BS, self.outputs = imu_mount(imu.sensor.frame), (estimate,)

        self.inputs = (imu, encoders) if encoders else (imu,)
        stds, walks = BODY_STDS | (_FIX_STDS if self.from_fixes else {}), _WALKS
        if points:
            stds, walks = stds | leg_odometry.STDS, walks | leg_odometry.WALKS
        extra = state.blocks(points.names) if points else ()
        self.assemble(strapdown.Strapdown(self._gravity), sensors, settings, stds, walks, extra)
        self._set_initial(robot, settings, bool(points))
        for name, term in self.terms.items():
            term.starts = name == "odom" or (self.from_fixes and bool(fixes[name]))
            if "odom" not in channels:  # What this term does not measure, nothing may bring back.
                term.reacquires = bool(points) or 0 < len(fixes[name]) < 3
        self._in_parts = self.from_fixes and any(term.reacquires for term in self.terms.values())
        self.restart_stds = _FIX_RESTART_STDS if self.from_fixes else {}
        self._rest_term = RestTerm(self.space, self._gravity)
        self.corrections: dict[MeasurementTerm, Correction] = {
            term: OdometryCorrection(self.space)
            for term in self.terms.values()
            if type(term) is FreeBodyOdometryTerm
        }

        if not (encoders and "joint_position" in robot.space.blocks):
            self.inputs = (imu,)
            return
        self.joints = joint_filter(encoders.sensor.term(robot, robot.space), robot)
        self._motors = len(robot.joint_names) if robot.multibody else 0
        # The joints come first, so that a controller has them when it updates.
        joints = Channel(JOINT_ESTIMATE, JointState, estimate.period, estimate.delay)
        self.outputs = (joints, estimate)
        if points:
            self.legs = leg_odometry.LegOdometry(self, points, self.joints, channels, fixed)
            self.terms[encoders.name] = self.joints.term
            self.updates[self.joints.term] = self.legs.update
            self.corrections[self.joints.term] = self.legs.correction
            self.joints.term.abrupt = False  # The joints' own filter has gated them.
            self.warnings = points.warnings((encoders.period + encoders.delay - imu.delay) / SECOND)
            if points.plan:
                self.inputs += (Channel(points.plan.name, points.plan.signal, repeated=True),)

    def _set_initial(self, robot: Model, settings: EkfSettings, has_legs: bool) -> None:
        if self.from_fixes and set(settings.initial) - {"orientation"}:
            raise InputError("this filter starts from a fix. Give only 'orientation'.", "initial")
        if settings.initial and not (self.from_fixes or has_legs):
            raise InputError("a free body's filter starts from odometry. Remove this.", "initial")
        with within("initial"):
            self.prior.x[:7] = robot.state(**{"position": (0, 0, 0), **settings.initial})[:7]
        self._first_heading = heading(quat(self.prior.x, ORIENTATION))

    def kalman_filter(self) -> Filter:
        """Return the filter. With fixes, it tries several headings until motion shows one."""
        if self.legs and self.legs.finds_heading:
            return GaussianSum(Kalman(self), self.legs.alternatives)
        return GaussianSum(Kalman(self), _other_headings) if self.from_fixes else Kalman(self)

    def beliefs(self, core: Filter, entries: Entries) -> Beliefs:
        if isinstance(core, Kalman | GaussianSum):
            return Gaussians(core, entries, self._prediction, self.prior)
        beliefs = super().beliefs(core, entries)
        beliefs.mirror(self.prior)
        return beliefs

    def drive(self, timeline: Timeline) -> Drive:
        gate, extension = ImuGate(self.rejected), self.legs.input if self.legs else None
        self._imu = ImuInput(timeline, gate, self._period, self._gravity, self.density, extension)
        timeline.add_source("rest", self._rest_term, None)
        drive = InertialDrive(self, timeline, self._imu)
        if self._T_BS is None:
            drive.inboxes["imu"] = ImuInbox(resting_imu(self._gravity), self._imu)
        if self.joints:
            drive.inboxes["joint_states"] = JointInbox(self.joints, self._motors, timeline)
        for name, term in self.terms.items():
            if isinstance(self.corrections.get(term), OdometryCorrection):
                drive.inboxes[name] = OdometryInbox(timeline, term)
        return drive

    @functools.cached_property
    def _prediction(self) -> strapdown.StrapdownPrediction:
        return strapdown.StrapdownPrediction(self.model, self.space.tangent_size)

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        x, P = belief.x.copy(), belief.P.copy()
        self._prediction.predict(u, density, dt, x, P)
        return make_belief((x, P))

    def after_correction(self, before: Belief, posterior: Belief) -> Belief:
        if self.legs and self.legs.finds_heading:
            self.legs.follow_fix(before, posterior)
        return posterior

    def first_belief(self, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        if self.legs and term in self.updates:
            return self.legs.first_belief(signal, u)
        if self.from_fixes and not self._started:
            put_quat(self.prior.x, ORIENTATION, tilted(vec(u, 3), self._first_heading))
        return super().first_belief(term, signal, u)

    def widen(self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        return super().widen(self.legs.lifted(belief) if self.legs else belief, term, signal, u)

    def walks(self) -> dict[str, Array]:
        """Leave out the error of integration, since the IMU's own noise has the same effect."""
        return {name: walk for name, walk in super().walks().items() if name not in _WALKS}

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self._started, self._located = False, not self._in_parts
        self._rest = RestDetector()
        self._rest.finished = not self.from_fixes
        if self.joints:
            self.joints.reset(self.rejected)
        if self.legs:
            self.legs.reset()

    def resume(self, last: Belief | None) -> None:
        super().resume(last)
        self._located, self._rest.finished = not self._in_parts, True
        if self.legs:
            self.legs.resume(paused=bool(last))

    def adapt(self, channel: str, signal: Any) -> Any:
        if channel == "imu" and self._T_BS is not None:
            return self._imu.at_base(signal, self._T_BS)
        return signal

    def complete(self, channel: str, signal: Any) -> bool:
        return channel == "imu" or not self.joints or self.joints.term.complete(signal)

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        if channel == "imu":
            return self._imu.receive(signal)
        if self.legs:  # The joints have a term, so this is the plan.
            return self.legs.receive_plan(signal)
        return bool(self.joints and self.joints.term.usable(signal) and self.joints.take(signal))

    def screen(self, channel: str, signal: Any) -> list[Any]:
        return [self.joints.take(signal) if self.joints and channel == "joint_states" else signal]

    def watch(self, timeline: Timeline, stamp: int, begins: bool) -> bool:
        """Follow a timeline that `begins` or has just begun. Tell whether to go on doing so."""
        waiting = False
        if begins:
            self._began = stamp
        if self.legs:
            waiting = not self.legs.may_start(stamp - self._began)
            self.terms["joint_states"].starts = not waiting
        if not self._rest.finished and (rest := self._rest.update(self._imu.latest, self._started)):
            timeline.insert(self._rest_term, rest)
        return waiting or not self._rest.finished

    def revise(self, timeline: Timeline, signal: Any) -> None:
        self._imu.revise(signal)

    def alarm(self, belief: Belief | None) -> str:
        return super().alarm(belief) or "waiting for all of the position" * (not self._located)

    def locate(self, P: Array) -> bool:
        """Tell whether fixes have shown all of the position in a covariance P.

        A later start from a fix will know nothing of the speed.
        """
        if not self._started:
            self._started, speed = True, self.space.tangent_slices["velocity"]
            self.prior.P[speed, speed] = _RESTART_SPEED_STD**2 * np.eye(3)
        self._located = self._located or P.diagonal()[:3].max() < _LOCATED_STD**2
        return self._located


def _other_headings(guess: Belief) -> list[Belief]:
    return [turned(guess, 0, math.tau * i / _HEADINGS, _HEADING_STD) for i in range(1, _HEADINGS)]
