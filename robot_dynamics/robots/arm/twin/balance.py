"""Each joint's balance of impulse: what its motor gave, less what the nominal model needs.

The running sum of that balance is averaged over each batch of samples. The difference between two
such means is the balance under a triangular window, with little of the speeds' noise left in it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody import layout as at
from robot_dynamics.robots.arm.twin.causes import Causes
from robot_dynamics.robots.arm.twin.motors import Motors, Samples

_STICTION_SPEED = 0.005  # [rad/s] below which a joint may be stuck, however good its sensor
_SMOOTHING = 0.02  # [s] to each side, over which a speed is averaged to learn its sign
_STOP_MARGIN = 0.005  # [rad], or that share of a slider's length
_LATENCY = 0.005  # [s] by which the motors may answer later than the model says
_ROUGHNESS = 0.002  # Share of the effort that no rigid model gets right.
_NOISE_BATCHES = 30  # batches over which the sensors' noise is averaged


class Measurement(NamedTuple):
    """One batch's balance, as a linear measurement of the parameters.

    impulse = columns @ parameters + (this batch's error - the last one's) + white noise
    """

    span: float  # [s]
    impulse: Array  # (joints,) [N·m·s]
    columns: Array  # (joints, parameters), as in `Causes`
    error: Array  # (joints, joints), the covariance of this batch's error
    variance: Array  # (joints,) of the white noise
    walk: Array  # (joints,) variance [(N·m)²] that a constant torque has gained
    stuck: Array  # (joints,) [s] in which the sign of dry friction is unknown
    unobserved: Mask  # (joints,) where an unknown effort acted


class Balance:
    """Turns batches of samples into measurements. No interval may exceed `max_gap` [s]."""

    def __init__(self, model: Multibody, causes: Causes, motors: Motors, max_gap: float) -> None:
        self._model, self._causes, self._motors, self._max_gap = model, causes, motors, max_gap
        n = len(model.joint_names)
        self._noise, self._batches = np.zeros((3, n)), 0
        self._tail, self._needed = np.zeros((7, n)), np.zeros(n)
        self._variance, self._unobserved = np.zeros(n), np.ones(n, dtype=bool)

    def measure(self, samples: Samples) -> Measurement:
        """Take at least three samples, of which the first ended the last batch."""
        model, dt = self._model, np.diff(samples.time)[:, None]
        count, ones = len(dt), np.ones(len(model.joint_names))
        self._estimate_noise(samples)
        efforts, (q, v, _) = self._motors.efforts(samples, self._noise), samples.means()
        gain, sign = np.diff(samples.velocity, axis=0), self._directions(samples.time, v)
        needed = model.efforts(q, v, gain / dt) + model.tree.dofs[:, at.FRICTION] * sign

        middles = (samples.time[1:, None] - 0.5 * dt) * ones
        rates = np.array(
            (efforts.mean - needed, sign, sign == 0, v, gain / dt, middles, dt / dt * ones)
        )
        tail = np.einsum("i,kij->kj", np.arange(count) / count * dt[:, 0], rates)
        sums, self._tail = self._tail + (rates * dt).sum(axis=1) - tail, tail
        impulse, stuck, span = sums[0], sums[2], float(sums[-1, 0])
        direction, _, speed, acceleration, middle = sums[1:-1] / span

        # Noise in a column that is also in the impulse would teach that the robot has no inertia.
        acceleration[(acceleration * span) ** 2 < 25.0 * self._noise[1] / count] = 0.0
        pose = samples.position[0] + speed * (middle - samples.time[0])
        pose += acceleration * span**2 / 12.0
        smooth = model.efforts(pose, speed, acceleration)
        columns = span * self._causes.columns(pose, speed, acceleration, direction, smooth)

        by_q, by_v, M = model.robot.inverse_dynamics_derivatives(pose, speed, acceleration)
        by_v = 2.0 * np.abs(by_v) + np.diag(model.tree.dofs[:, at.DAMPING])  # Twice, for dM/dt.
        variance = (by_q**2 @ self._noise[0] + by_v**2 @ self._noise[1]) * (dt**2).sum()
        variance += efforts.variance + (_LATENCY * (smooth - self._needed)) ** 2
        variance += (_ROUGHNESS * span * smooth) ** 2
        unobserved = efforts.unknown | self._at_limits(samples) | (dt.max() > self._max_gap)
        # A PID that is held back stops integrating, and a gap hides what it did.
        walk = efforts.walk + (unobserved & (efforts.walk > 0)) * model.usable_efforts**2
        measured = Measurement(
            span, impulse, columns, (M * self._noise[1] / count) @ M.T,
            0.5 * (variance + self._variance), walk, stuck, unobserved | self._unobserved,
        )  # fmt: skip
        self._needed, self._variance, self._unobserved = smooth, variance, unobserved
        return measured

    def _estimate_noise(self, samples: Samples) -> None:
        """Learn the noise from how far each sample lies off the line between its neighbours."""
        t, x = samples.time[:, None], np.array(samples[1:])
        share = (t[1:-1] - t[:-2]) / (t[2:] - t[:-2])
        off = x[:, 1:-1] - (1.0 - share) * x[:, :-2] - share * x[:, 2:]
        off[0] *= np.abs(off[0]) < 1.0  # An angle has wrapped.
        found = np.nan_to_num(off**2 / (1.0 + share**2 + (1.0 - share) ** 2)).mean(axis=1)
        self._batches += 1
        self._noise += (found - self._noise) / min(self._batches, _NOISE_BATCHES)

    def _directions(self, time: Array, v: Array) -> Array:
        """Return the sign of each interval's speed, or zero where noise hides it."""
        near = np.abs(time[1:, None] - time[1:]) <= _SMOOTHING
        counts = near.sum(axis=1, keepdims=True)
        mean = near @ v / counts
        return np.sign(mean) * (
            np.abs(mean) > _STICTION_SPEED + 3.0 * np.sqrt(self._noise[1] / counts)
        )

    def _at_limits(self, samples: Samples) -> Mask:
        """Tell which joints may have met an end stop, or their motor's top speed."""
        robot, q, speed = self._model.robot, samples.position, np.abs(samples.velocity).max(axis=0)
        (lower, upper), (position_std, velocity_std) = robot.position_limits, self._noise[:2] ** 0.5
        reach = _STOP_MARGIN * self._causes.lengths + position_std
        reach = reach + speed * np.diff(samples.time).max()
        stopped = (q.min(axis=0) < lower + reach) | (q.max(axis=0) > upper - reach)
        return stopped | (speed > 0.98 * robot.velocity_limits + velocity_std)
