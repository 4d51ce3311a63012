"""The process of a model's own equations, predicted from the commands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.space import ROTATION, Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Channel, Outputs
from robot_dynamics.core.signals import SECOND, JointState
from robot_dynamics.estimation.inertial.imu_gate import IMPACT, ImuGate
from robot_dynamics.estimation.kalman.entries import NEVER
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.processes.commands import Commands
from robot_dynamics.estimation.processes.odometry import BODY_STDS, OdometryReport
from robot_dynamics.estimation.processes.parameters import EstimatedParameters
from robot_dynamics.estimation.processes.process import Process
from robot_dynamics.estimation.settings import FilterSettings
from robot_dynamics.models.free_body import D_VELOCITY, INERTIA, MASS
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.joints import exact_joints
from robot_dynamics.sensors.reports import JOINT_ESTIMATE, StateReport

_WIDE_STD, _ANGLE_STD = 10.0, math.pi / 2  # of what is not known at the start
# Without a density from the scenario, the input is taken to be off by this share of its limit
# [1/√s], and each state to wander a little in its own unit.
_INPUT_WALK, _LEAST_WALK = 0.01, 1e-3
_COMMAND_JITTER = 1e-3  # [s]

_WRENCH = (Block("external_force", "N"), Block("external_torque", "N·m"))
_WRENCH_STD, _WRENCH_WALKS = 10.0, (3.0, 10.0)  # as accelerations, [m/s² or rad/s²] and that /√s
_SPIN_STD, _ROTOR_STD, _ROTOR_WALK = 30.0, 2000.0, 20.0  # [rad/s] and [rad/s/√s]


class ModelProcess(Process):
    """x' = f(x, u, p) + w, with the parameters that the settings name as extra states.

    On a free body, an unknown force and torque are extra states too. They stand for all that the
    model lacks: the ground, wind, pushes and wrong parameters.
    """

    def __init__(
        self, robot: Model, sensors: Sequence[Channel], estimate: Channel, settings: FilterSettings
    ) -> None:
        if not robot.smooth or (robot.free_body and "external_force" not in robot.p_slices):
            problem = "this robot's own model cannot be filtered. Use 'inertial', with an IMU."
            raise InputError(problem, "model")
        chosen = getattr(settings, "parameters", {})  # A particle filter has no such setting.
        self._parameters = parameters = EstimatedParameters(robot, chosen)
        self.inputs = tuple(Channel(port.name, port.signal) for port in robot.ports)
        stds, walks = _free_body_noise(robot) if robot.free_body else (_wide_stds(robot), {})
        self.assemble(
            robot, sensors, settings, stds | parameters.stds, walks | parameters.walks,
            (*_WRENCH * robot.free_body, *parameters.blocks), parameters.sizes,
        )  # fmt: skip
        for name, value in parameters.values.items():
            self.prior.x[self.space.slices[name]] = value
        self.outputs = parameters.channels(estimate)
        if robot.free_body:
            self._configure_free_body(estimate, settings)
        else:
            self._configure(estimate, settings)

    def _configure(self, estimate: Channel, settings: FilterSettings) -> None:
        model, n = self.model, self.model.space.tangent_size
        if not set(self.terms) - {"imu"}:
            raise InputError(f"an IMU alone is too little. Turn sensors.{model.sensors[0]} on.")
        with within("initial"):
            self.prior.x[: model.nx] = model.state(**settings.initial)
        # Its sensors may take long to find the state again, so it predicts through a pause.
        self.restart_stds, self.longest_gap = _wide_stds(model), 3.0
        own = np.zeros((self.space.tangent_size,) * 2)
        own[:n, :n] = model.noise_density if model.noise_density.any() else _usual_density(model)
        for where in map(self.space.tangent_slices.get, settings.process_noise):
            own[where] = own[:, where] = 0.0
        self.density = own + np.diag(self.density)
        self._state_report = StateReport(model, model, estimate.period, estimate.delay)
        self.outputs += self._state_report.channels

    def _configure_free_body(self, estimate: Channel, settings: FilterSettings) -> None:
        if "odom" not in self.terms:
            problem = "the EKF needs odometry to filter a free body by its own model"
            raise InputError(f"{problem}. Turn sensors.odom on, or use 'truth'.")
        if settings.initial:
            raise InputError("a free body's filter starts from odometry. Remove this.", "initial")
        for name, term in self.terms.items():
            term.starts = name == "odom"
        joints = Channel(JOINT_ESTIMATE, JointState, estimate.period, estimate.delay)
        self._odometry_report, self._joints = OdometryReport(), self.model.joints
        self.outputs += (estimate, joints) if self.model.joint_names else (estimate,)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        self._commands, self._gate = Commands(self.model, command_timeout), ImuGate(self.rejected)
        self._real_time, self._held, self._x = real_time, self._commands.u, self.prior.x
        self._jitter = _COMMAND_JITTER  # [s] of error in when the newest command took effect
        self._force: list[float] | None = None  # The accelerometer's last reading,
        self._impact = 0.0  # and by how much more than IMPACT it differs from the one before.

    def resume(self, last: Belief | None) -> None:
        """Start rotors at their speed in flight, since at rest their thrust has no slope."""
        super().resume(last)
        if self.model.free_body and self.model.joint_names:
            speeds = self.space.slices[self.model.joint_velocity_block]
            self.prior.x[speeds] = self.model.start({}, -math.inf)[speeds]

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        # The robot may get a command sooner or later than this filter, by up to the latency.
        age = min(max(now - signal.stamp, 0), 2 * self.command_latency)
        self._jitter = max(_COMMAND_JITTER, abs(self.command_latency - age) / SECOND)
        return self._commands.receive(channel, signal, now)

    def screen(self, channel: str, signal: Any) -> list[Any]:
        if channel == "imu" and self.model.free_body:
            signal = self._gate.screen(signal)
            force = signal.linear_acceleration.tolist()
            self._force, self._impact = force, math.dist(force, self._force or force) - IMPACT
        return [signal]

    def extend(self, timeline: Timeline, stamp: int) -> None:
        for time in self._commands.changes(stamp):
            if NEVER < timeline.end < time:
                self._hold(timeline, time)
        self._hold(timeline, stamp)

    def _hold(self, timeline: Timeline, stamp: int) -> None:
        """Extend the timeline under the present input."""
        model, commands, density = self.model, self._commands, self.density
        dt = 0.0 if (end := timeline.end) == NEVER else (stamp - end) / SECOND
        if dt > 0.0 and self.robot_brakes and commands.timed_out:
            commands.u = np.array(model.braking_input(self._x[: model.nx], dt), dtype=np.float64)
        if model.free_body:
            if self._impact > 0.0:  # The external force cannot follow an impact exactly.
                density = density.copy()
                density[D_VELOCITY : D_VELOCITY + 3] += self._impact**2 * dt / 4.0
        elif dt > 0.0 and self._real_time and commands.u is not self._held:
            # When a new command took effect is known only roughly.
            B = model.jacobians(self._x[None, : model.nx].copy(), commands.u[None])[1][0]
            kick = np.zeros(len(density))
            kick[: len(B)] = self._jitter * np.nan_to_num(B @ (commands.u - self._held))
            density = density + np.outer(kick, kick) / dt
        self._held = commands.u
        timeline.extend(stamp, commands.u, density.ravel())

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        shown, model = belief or self.prior, self.model
        self._x, outputs = shown.x, self._parameters.report(stamp, self.space, shown)
        if not model.free_body:
            P = belief.P if belief else None
            return outputs + self._state_report.signals(stamp, shown.x, P, self._commands.u)
        report = self._odometry_report
        odometry = report.known(stamp, belief) if belief else report.unknown(stamp, shown)
        self._gate.twist[:] = odometry.twist
        outputs.append((ODOMETRY_ESTIMATE, odometry))
        if model.joint_names:
            outputs.append((JOINT_ESTIMATE, exact_joints(self._joints, stamp, shown.x)))
        return outputs


def _wide_stds(model: Model) -> dict[str, Any]:
    """Return, by block, the stds of a state of which nothing is known."""
    return {
        name: _ANGLE_STD
        if block.kind == ROTATION
        else [_ANGLE_STD if axis in block.angles else _WIDE_STD for axis in block.axes]
        for name, block in model.space.blocks.items()
    }


def _free_body_noise(model: Model) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the first stds and the random walks of a free body's states and its wrench."""
    stds, walks = _wide_stds(model) | BODY_STDS | {"angular_velocity": _SPIN_STD}, {}
    inertias = model.p[MASS], model.p[INERTIA : INERTIA + 3]
    for block, inertia, walk in zip(_WRENCH, inertias, _WRENCH_WALKS, strict=True):
        stds[block.name] = (_WRENCH_STD * inertia).tolist()
        walks[block.name] = (walk * inertia).tolist()
    if model.joint_names:
        stds[model.joint_velocity_block] = _ROTOR_STD
        walks[model.joint_velocity_block] = _ROTOR_WALK
    return stds, walks


def _usual_density(model: Model) -> Array:
    """Return a density for a model that declares none."""
    random = np.random.default_rng(0)
    xs = model.space.plus(model.space.origin(), random.normal(size=(16, model.space.tangent_size)))
    B = model.jacobians(xs, np.tile(model.safe_input(), (len(xs), 1)))[1] * model.input_sizes
    effect = np.sqrt(np.mean(np.sum(np.nan_to_num(B) ** 2, axis=2), axis=0))
    return np.diag((_INPUT_WALK * effect) ** 2 + _LEAST_WALK**2)
