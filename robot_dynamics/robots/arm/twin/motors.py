"""Reconstruct the efforts of a robot's motors from its commands."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.model import Multibody


class Samples(NamedTuple):
    """Joint states in order of time. N + 1 of them bound N intervals."""

    time: Array  # (N + 1,) [s]
    position: Array  # (N + 1, joints)
    velocity: Array
    effort: Array  # NaN where it is not measured

    def means(self) -> tuple[Array, Array, Array]:
        """Return each interval's mean position and velocity, and the velocity by the positions."""
        dt, q, v = np.diff(self.time)[:, None], self.position, self.velocity
        speed, travel = 0.5 * (v[:-1] + v[1:]), np.diff(q, axis=0)
        travel -= math.tau * np.round((travel - dt * speed) / math.tau)  # An angle may wrap.
        return q[1:] - 0.5 * travel - dt * np.diff(v, axis=0) / 12.0, speed, travel / dt


class Efforts(NamedTuple):
    """Each joint's effort in N intervals, and how far to trust it."""

    mean: Array  # (N, joints) [N·m]
    unknown: Mask  # (joints,)
    variance: Array  # (joints,) of the whole impulse [(N·m·s)²]
    walk: Array  # (joints,) variance [(N·m)²] that the PID's integral has gained


class Motors:
    """The nominal motors, whose PIDs run every `tick` [s].

    A stiff PID hides a change from the encoders and turns their noise into effort. So a joint that
    follows a target is taken at its measured effort, if there is one.
    """

    def __init__(self, model: Multibody, tick: float, timeout: float) -> None:
        self._model, self._tick, self._timeout = model, tick, timeout
        self._gains, self._limits = model.gains(tick), model.robot.effort_limits
        self._strengths, n = model.usable_efforts, len(model.joint_names)
        self._passive = ~np.isin(np.arange(n), model.driven)
        self._times, self._targets = [-np.inf], [np.full((3, n), np.nan)]
        self._lateness = [0.0]
        self._integral, self._torque = np.zeros(n), np.zeros(n)
        self._followed = np.zeros(n, dtype=bool)  # Whether the integral is the robot's.

    def command(self, time: float, lateness: float, targets: Array) -> None:
        """Take targets from `Port.targets`, which the robot got within `lateness` of `time` [s]."""
        named, merged = ~np.isnan(targets[0]), self._targets[-1].copy()
        merged[:, self._model.driven[named]] = targets[:, named]
        self._times.append(max(time + self._model.parameters.command_delay, self._times[-1]))
        self._targets.append(merged)
        self._lateness.append(lateness)

    def forget(self, time: float) -> None:
        """Drop the commands that had been replaced by this time [s]."""
        while len(self._times) > 1 and self._times[1] <= time:
            del self._times[0], self._targets[0], self._lateness[0]

    def efforts(self, samples: Samples, noise: Array) -> Efforts:
        """Advance the motors over the samples. `noise` is the variance of q, v and effort."""
        t, dt = samples.time, np.diff(samples.time)[:, None]
        starts, targets = np.array(self._times), np.array(self._targets)
        ends = np.minimum(np.append(starts[1:], np.inf), starts + self._timeout)
        overlaps = np.minimum(ends, t[1:, None]) - np.maximum(starts, t[:-1, None])
        shares = np.maximum(overlaps, 0.0) / dt
        given, values = ~np.isnan(targets), np.nan_to_num(targets)
        fresh, placed, paced = np.einsum("ic,ckj->kij", shares, given)
        forward, position, velocity = np.einsum("ic,ckj->kij", shares, values)
        paced = np.maximum(placed, paced)
        stale, servoed = (fresh < 1.0 - 1e-6).any(axis=0) & ~self._passive, paced.any(axis=0)

        # Targets come in steps, so the speed ripples in time with the samples, which biases them.
        (kp, kd, ki), (q, sampled, v) = self._gains, samples.means()
        ripple = (dt * (v - sampled)).sum(axis=0) * dt.mean()  # [rad·s], at most, in the integral
        # A PID sees the position in the middle of its tick, and the velocity at the end.
        v = v + 0.5 * self._tick * np.diff(samples.velocity, 1, 0) / dt
        pull, push = kp * (position - placed * q), kd * (velocity - paced * v)
        rate = np.divide(ki, kp, out=np.zeros_like(ki), where=kp > 0)
        growth = dt * rate * np.where(placed > 0, pull, push)
        integral = self._integral + np.cumsum(growth, axis=0)
        demand = forward + pull + push + paced * (integral - 0.5 * growth)
        # Noise would saturate single samples that the motor never did.
        mean = np.where(servoed, demand, np.clip(demand, -self._limits, self._limits))
        noise_std = np.sqrt(noise[0]) * (kp + 2.0 * kd / dt.min())
        saturated = servoed & (np.abs(demand) > self._limits + 4.0 * noise_std).any(axis=0)
        saturated |= servoed & (np.abs(demand.mean(axis=0)) > 0.9 * self._limits)
        self._integral = np.clip(integral[-1], -self._limits, self._limits) * (paced[-1] > 0)

        # Each step in the command may have come earlier or later, in concert or at random.
        steps = np.diff(values[:, 0] + kp * values[:, 1] + kd * values[:, 2], axis=0)
        slips = (steps * np.array(self._lateness[1:])[:, None])[starts[1:] <= t[-1]]
        squares = (dt**2).sum()
        variance = slips.sum(axis=0) ** 2 + (slips**2).sum(axis=0)
        variance += noise[0] * (placed.max(axis=0) * kp**2 * squares + servoed * kd**2 / len(dt))

        measured = (stale | servoed) & np.isfinite(samples.effort[1:]).all(axis=0)
        unknown, modelled = (stale | saturated) & ~measured, servoed & ~measured
        followed = modelled & ~unknown
        walk = modelled * (rate**2 * variance + (ki * ripple) ** 2)
        walk += (followed != self._followed) * self._strengths**2
        self._followed = followed
        self.forget(t[-1])
        mean = np.where(measured, samples.effort[1:], self._lagged(mean, dt[:, 0]))
        return Efforts(mean, unknown, np.where(measured, noise[2] * squares, variance), walk)

    def _lagged(self, demands: Array, dts: Array) -> Array:
        if lag := self._model.parameters.motor_lag:
            for demand, dt in zip(demands, dts, strict=True):
                change = (self._torque - demand) * np.expm1(-dt / lag)
                self._torque = self._torque + change
                demand -= lag * change / dt
        return demands
