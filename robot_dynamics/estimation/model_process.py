"""Filtering any model with its own equations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.space import ROTATION, Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import SECOND
from robot_dynamics.estimation import process
from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.estimation.parameters import Unknowns
from robot_dynamics.estimation.settings import FilterSettings
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.imu import GyroTerm, gyro_axes
from robot_dynamics.sensors.joints import JointMeasurement
from robot_dynamics.sensors.odometry import OdometryTerm
from robot_dynamics.sensors.reports import StateReport

_WIDE, _ANY_ANGLE = 10.0, math.pi / 2  # The spread of what is not known at the start.
# Without a density from the scenario, the input is taken to be off by this share of its limit
# [1/√s], and each state to wander a little in its own unit.
_INPUT_WALK, _LEAST_WALK = 0.01, 1e-3
_JITTER = 1e-3  # [s]


class ModelProcess(process.CommandedProcess):
    """x' = f(x, u, p) + w, with chosen parameters and the gyro's bias as extra states."""

    longest_gap = 3.0  # Its sensors may take long to find the state again.

    def __init__(
        self,
        model: Model,
        sensors: Sequence[Channel],
        estimate: Channel,
        settings: FilterSettings,
        unknowns: Unknowns,
    ) -> None:
        super().__init__(model)
        names = {channel.name for channel in sensors}
        axes = tuple("xyz"[i] for i in gyro_axes(model)) if "imu" in names and model.body else ()
        extra = [Block("gyro_bias", "rad/s", axes)] if axes else []
        self.kalman = Kalman(model, (*extra, *unknowns.blocks), unknowns.sizes)
        self._unknowns, space = unknowns, self.kalman.space

        self.observations = {**process.own_measurements(model, space, sensors)}
        if "odom" in names:
            self.observations["odom"] = OdometryTerm(model, space)
        if "joint_states" in names:
            stds = settings.joint_position_std, settings.joint_velocity_std
            self.observations["joint_states"] = JointMeasurement(model, space, *stds)
        if not self.observations:
            raise InputError(f"an IMU alone is too little. Turn sensors.{model.sensors[0]} on.")
        if axes:
            self.observations["imu"] = GyroTerm(model, space)

        x = space.origin()
        with within("initial"):
            x[: model.nx] = model.state(**settings.initial)
        for name, value in unknowns.values.items():
            x[space.slices[name]] = value
        bias_spread, bias_walks = process.biases(space, settings)
        wide = {name: _wide(block) for name, block in model.space.blocks.items()}
        usual = wide | bias_spread | unknowns.spread
        spread = process.spread(space, usual, settings, "initial_std")
        self.kalman.prior = Belief(x, np.diag(spread**2))
        self.adrift = space.per_axis(wide) ** 2

        walks = process.spread(space, bias_walks | unknowns.walks, settings, "process_noise")
        n = model.space.tangent_size
        self.density = np.zeros((space.tangent_size,) * 2)
        self.density[:n, :n] = model.noise_density if model.noise_density.any() else _guess(model)
        for name in settings.process_noise:
            where = space.tangent_slices[name]
            self.density[where] = self.density[:, where] = 0.0
        self.density += np.diag(walks**2)

        self._report = StateReport(model, model, estimate.period, estimate.delay)
        self.outputs = (*unknowns.channels(estimate), *self._report.channels)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        self._real_time, self._held, self._x = real_time, self.u, self.kalman.prior.x

    def hold(self, timeline: Timeline, stamp: int) -> None:
        """In real time, when a new command took effect is known only roughly."""
        model, density, end = self.model, self.density, timeline.end
        if self.robot_brakes and self.timed_out and end is not None and stamp > end:
            self.u = model.braking_input(self._x[: model.nx], (stamp - end) / SECOND)
        if self._real_time and self.u is not self._held and end is not None and stamp > end:
            B = model.jacobians(self._x[None, : model.nx].copy(), self.u[None])[1][0]
            kick = np.zeros(len(density))
            kick[: len(B)] = _JITTER * np.nan_to_num(B @ (self.u - self._held))
            density = density + np.outer(kick, kick) * (SECOND / (stamp - end))
        self._held = self.u
        timeline.extend(stamp, self.u, density)

    def report(self, stamp: int, belief: Belief | None) -> Outputs:
        shown = belief or self.kalman.prior
        self._x = shown.x
        state = self._report.signals(stamp, shown.x, belief.P if belief else None, self.u)
        return [*self._unknowns.report(stamp, shown), *state]


def _wide(block: Block) -> Any:
    if block.kind == ROTATION:
        return _ANY_ANGLE
    return [_ANY_ANGLE if axis in block.angles else _WIDE for axis in block.axes]


def _guess(model: Model) -> Array:
    """Return a density for a model that declares none."""
    random = np.random.default_rng(0)
    xs = model.space.plus(model.space.origin(), random.normal(size=(16, model.space.tangent_size)))
    B = model.jacobians(xs, np.tile(model.safe_input(), (len(xs), 1)))[1] * model.input_sizes
    effect = np.sqrt(np.mean(np.sum(np.nan_to_num(B) ** 2, axis=2), axis=0))
    return np.diag((_INPUT_WALK * effect) ** 2 + _LEAST_WALK**2)
