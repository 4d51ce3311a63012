"""Comparing the gyro with the wheels, to learn the gyro's bias and the wheels' errors.

The heading is the gyro's. The wheels' turn rate enters only here, summed over a short window:

- Wheels that stand say that the robot has not turned at all. That gives the bias.
- Noisy wheels may only seem to stand. Their sum over many windows then shows a slow turn.
- Wheels that roll say how far it has turned, but for their errors and their skid. The skid is
  measured from how badly they have agreed with the gyro so far, and weighs them down.

Until the robot has stood, the bias may be far larger than its prior says (`foreign_bias`).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import SECOND, Array, Odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.odom_imu.large_bias import MARGIN, BiasFit
from robot_dynamics.estimation.odom_imu.model import (
    GYRO,
    GYRO_BIAS,
    GYRO_TURN,
    PULL_ERROR,
    TURN_ERROR,
)
from robot_dynamics.models.free_body import D_ORIENTATION

Correct = Callable[[Belief, Array, Array, Array], tuple[Belief, float]]

_SHORTEST, _FEWEST = 0.4, 4  # [s] and steps of a window
_SIGMAS = 3.0  # A window that disagrees by more than this corrects nothing.
_STANDING, _CREEPING, _NOISIEST = 0.002, 0.05, 0.1  # [m/s or rad/s]
_LEAST_SKID = 0.05  # as a share of the turn
_TURN_PER_METRE = 0.2  # [rad/m] that skids as much as driving straight does
_SKID_RISE, _SKID_FALL = 0.3, 0.02  # The weight of one window in the measured skid.
_LEAST_TURN = 0.02  # [rad] in a window, from which it shows the wheels' turn error
_SKID_STEER = 0.5  # The spread of that error, since the base may be skid-steered.
_LATENCY = 0.03  # [s] by which the two sensors' stamps may disagree
_CALIBRATED = 0.003  # [rad/s] of doubt in the bias
# How far [rad/s] the bias of a standing robot's gyro may step, and how fast that grows with the
# time [s] for which it stays. More than this is a robot that is being turned.
_BIAS_STEP, _BIAS_STEP_GROWTH, _LARGEST_BIAS = 0.02, 0.002, 0.12
_CONSTANT = 1.0  # [s] for which nobody turns a robot at a rate that is constant within the noise
_SURE = 8.0  # The log odds from which noisy wheels are known to stand, and not to turn slowly.
_CREEP_MEMORY = 10.0  # [s] over which the turn of wheels that seem to stand is added up
_CREEP_BEGINS, _CREEP_ENDS = 4.5, 2.0  # σ of that sum
_LEAST_GRIP = 0.35  # The share of the wheels' turn that even a skidding base makes.
_D_BIAS, _D_TURN = GYRO_BIAS + 1, GYRO_TURN - 1  # Tangent coordinates, about z.
_D_TURN_ERROR, _D_PULL_ERROR = TURN_ERROR - 1, PULL_ERROR - 1
_FITTED = np.array((_D_BIAS, _D_TURN_ERROR, _D_PULL_ERROR))


class _Sums(NamedTuple):
    """The wheels' speed, or their turn rate, over a window."""

    integral: float = 0.0
    travel: float = 0.0  # The integral of its magnitude.
    change: float = 0.0
    squares: float = 0.0  # of its steps

    def extended(self, before: float, after: float, dt: float) -> _Sums:
        mean, step = 0.5 * (before + after), after - before
        return _Sums(
            self.integral + mean * dt,
            self.travel + abs(mean) * dt,
            self.change + step,
            self.squares + step * step,
        )

    def noise(self, steps: int) -> float:
        """Return the standard deviation of one sample."""
        return math.sqrt(0.5 * self.squares / steps)

    def stands(self, duration: float, steps: int) -> bool:
        noise = self.noise(steps)
        return (
            noise < _NOISIEST
            and abs(self.integral) / duration <= _STANDING + 3.5 * noise / math.sqrt(steps)
            and self.travel / duration <= _STANDING + noise
        )


class _Drift(NamedTuple):
    """A steady turn that the gyro has read beyond its bias, while the wheels seemed to stand."""

    rate: float = 0.0  # [rad/s]
    duration: float = 0.0  # [s]
    wheels: float = 0.0  # [rad] that the wheels have turned meanwhile,
    variance: float = 0.0  # and the variance of that.
    constant: float = 0.0  # [s] for which the rate has changed by no more than its noise

    @property
    def refuted(self) -> bool:
        """Whether the wheels show, beyond their noise, that this turn has not happened."""
        turn = self.rate * self.duration
        return (self.wheels - turn) ** 2 - self.wheels**2 > 2.0 * _SURE * self.variance


class _Creep(NamedTuple):
    """The wheels' turn over many windows. It shows a turn that their noise hides in each one."""

    turn: float = 0.0  # [rad]
    variance: float = 0.0
    gyro: float = 0.0  # [rad] that the gyro has read meanwhile, with its bias
    duration: float = 0.0  # [s]
    found: bool = False
    missed: bool = False  # Whether the gyro's reading of it had been taken for bias by then.

    def extended(self, turn: float, variance: float, duration: float, x: Array) -> _Creep:
        """Add a window, at whose end the filter's state is x."""
        kept, bias = math.exp(-duration / _CREEP_MEMORY), x[GYRO_BIAS + 2]
        turn, gyro = turn + kept * self.turn, x[GYRO_TURN] + bias * duration + kept * self.gyro
        variance, duration = variance + kept**2 * self.variance, duration + kept * self.duration
        least = (_CREEP_ENDS if self.found else _CREEP_BEGINS) * math.sqrt(variance)
        found = abs(turn) > _STANDING * duration + least
        missed = found and (self.missed or (gyro - bias * duration) / turn < _LEAST_GRIP)
        return _Creep(turn, variance, gyro, duration, found, missed)


class Calibration(NamedTuple):
    """The open window, and what earlier ones have shown. It is never changed once made."""

    duration: float = 0.0  # [s]
    steps: int = 0
    speed: _Sums = _Sums()
    turning: _Sums = _Sums()
    skid: float = 0.0  # How far the wheels' turn is off, as a share of it.
    has_turned: bool = False
    drift: _Drift = _Drift()
    creep: _Creep = _Creep()
    fit: BiasFit | None = BiasFit()  # None once the robot has stood, which shows the bias itself.

    def extended(self, before: Odometry, after: Odometry) -> Calibration:
        dt = (after.stamp - before.stamp) / SECOND
        a, b = before.twist.tolist(), after.twist.tolist()
        forward = (math.copysign(math.hypot(*twist[:2]), twist[0]) for twist in (a, b))
        # Sideways noise must not look like speed, nor a holonomic base's strafing like rest.
        speeds = tuple(forward) if abs(a[1] + b[1]) > 2 * _CREEPING else (a[0], b[0])
        return self._replace(
            duration=self.duration + dt,
            steps=self.steps + 1,
            speed=self.speed.extended(speeds[0], speeds[1], dt),
            turning=self.turning.extended(a[5], b[5], dt),
        )

    @property
    def full(self) -> bool:
        return self.duration >= _SHORTEST and self.steps >= _FEWEST

    @property
    def _turn_noise(self) -> float:
        """The standard deviation [rad] of the wheels' turn in this window."""
        return self.turning.noise(self.steps) * self.duration / math.sqrt(self.steps)

    def reopened(self, belief: Belief) -> tuple[Belief, Calibration]:
        """Begin a new window."""
        x, P = belief.x.copy(), belief.P.copy()
        x[GYRO_TURN] = P[_D_TURN] = P[:, _D_TURN] = 0.0
        return Belief(x, P), self._replace(duration=0.0, steps=0, speed=_Sums(), turning=_Sums())

    def closed(self, belief: Belief, correct: Correct) -> tuple[Belief, Calibration]:
        """Correct the belief by a full window, and begin a new one."""
        sums, learnt = (self.speed, self.turning), self._replace(drift=_Drift())
        stands = all(each.stands(self.duration, self.steps) for each in sums)
        if not stands and any(each.travel > _CREEPING * self.duration for each in sums):
            belief, learnt = learnt._replace(creep=_Creep())._rolling(belief, correct)
            return learnt.reopened(belief)
        creep, noise = _Creep(), self._turn_noise
        if noise:  # Exact wheels hide nothing.
            creep = self.creep.extended(self.turning.integral, noise**2, self.duration, belief.x)
        if creep.missed:
            belief = self._creeping(belief, creep, correct)
        elif stands and not creep.found:
            belief, learnt = self._standing(belief, correct)
        return learnt._replace(creep=creep).reopened(belief)

    def _creeping(self, belief: Belief, creep: _Creep, correct: Correct) -> Belief:
        """Learn the bias anew from wheels whose slow turn had been taken for bias."""
        x, P = belief.x, belief.P.copy()
        if not self.creep.missed:
            lost = creep.turn - creep.gyro + x[GYRO_BIAS + 2] * creep.duration
            P[D_ORIENTATION + 2, D_ORIENTATION + 2] += lost**2
            P[_D_BIAS, _D_BIAS] += (lost / creep.duration) ** 2
        H = np.zeros((1, len(P)))
        H[0, _D_TURN] = 1.0
        residual = (1.0 - x[TURN_ERROR]) * self.turning.integral - x[GYRO_TURN]
        variance = 2.0 * self._turn_noise**2  # One window shows its own noise only roughly.
        return correct(Belief(x, P), np.array([residual]), H, np.array([[variance]]))[0]

    def _standing(self, belief: Belief, correct: Correct) -> tuple[Belief, Calibration]:
        (x, P), calm = belief, self._replace(drift=_Drift())
        turn, bias, bias_std = x[GYRO_TURN], x[GYRO_BIAS + 2], math.sqrt(P[_D_BIAS, _D_BIAS])
        drift, noise = turn / self.duration, math.sqrt(P[GYRO + 1, GYRO + 1])
        if abs(x[GYRO + 2] - bias - drift) > 4.0 * noise:  # It has just begun or ceased to turn.
            return belief, calm
        if turn**2 > _SIGMAS**2 * P[_D_TURN, _D_TURN]:
            steady = self.drift.duration > 0 and abs(drift - self.drift.rate) < 0.5 * abs(drift)
            _, drifted, wheels, variance, constant = self.drift if steady else _Drift()
            drifted, wheels = drifted + self.duration, wheels + self.turning.integral
            same = abs(drift - self.drift.rate) < _SIGMAS * noise
            constant = constant + self.duration if same else 0.0
            seen = _Drift(drift, drifted, wheels, variance + self._turn_noise**2, constant)
            step = min(_BIAS_STEP + _BIAS_STEP_GROWTH * drifted, _LARGEST_BIAS) + 10.0 * bias_std
            likely = abs(drift) < step or abs(bias + drift) < abs(bias)
            first = self.fit is not None and bias_std > _CALIBRATED
            likely = likely or (first and constant > _CONSTANT)
            if not (likely and seen.refuted and (steady or bias_std > _CALIBRATED)):
                return belief, self._replace(drift=seen)
            stepped = np.zeros(len(P))  # What a step of the bias, that long ago, has done since.
            stepped[[_D_BIAS, _D_TURN, D_ORIENTATION + 2]] = 1.0, -self.duration, -drifted
            if first:  # It has been there from the start.
                stepped = P[_D_BIAS] / bias_std**2
            belief = Belief(x, P + (10.0 * drift) ** 2 * np.outer(stepped, stepped))
        H = np.zeros((1, len(P)))
        H[0, _D_TURN] = 1.0
        return correct(belief, np.array([-turn]), H, np.array([[1e-10]]))[0], calm._replace(
            fit=None
        )

    def _rolling(self, belief: Belief, correct: Correct) -> tuple[Belief, Calibration]:
        """The wheels' turn Θ and distance D say that gyro_turn = (1 - e₂) Θ - e₃ D."""
        x, P = belief.x, belief.P.copy()
        turn, distance = self.turning.integral, self.speed.integral
        white = self._turn_noise
        variance = white**2 + (_LATENCY * self.turning.change) ** 2
        fit = self._fitted(belief, variance)
        H = np.zeros((1, len(P)))
        H[0, [_D_TURN, _D_PULL_ERROR]] = 1.0, distance
        # A turn that is only noise would seem to show that the wheels overstate every turn.
        if turned := abs(turn) > max(_LEAST_TURN, 5.0 * white):
            H[0, _D_TURN_ERROR] = turn
            widening = (0.1 * self.skid) ** 2 * abs(turn) if self.has_turned else _SKID_STEER**2
            P[_D_TURN_ERROR, _D_TURN_ERROR] += widening
        else:
            doubt = P[_D_TURN_ERROR, _D_TURN_ERROR] if self.has_turned else _SKID_STEER**2
            variance += doubt * turn**2
        residual = (1.0 - x[TURN_ERROR]) * turn - x[PULL_ERROR] * distance - x[GYRO_TURN]
        predicted = (H @ P @ H.T).item()

        effort = self.turning.travel + _TURN_PER_METRE * self.speed.travel
        seen = max(0.0, residual**2 - predicted - variance) / effort**2
        weight = _SKID_RISE if seen > self.skid**2 else _SKID_FALL
        skid = math.sqrt(self.skid**2 + weight * (seen - self.skid**2))
        # Skid lasts for several windows, so it averages out more slowly than noise would.
        variance += (max(3.0 * skid, _LEAST_SKID) * effort) ** 2
        belief = Belief(x, P)
        if fit and fit.widened:
            belief = self._as_fitted(belief, fit, correct)
        elif residual**2 < _SIGMAS**2 * (predicted + variance):
            belief = correct(belief, np.array([residual]), H, np.array([[variance]]))[0]
        return belief, self._replace(skid=skid, has_turned=self.has_turned or turned, fit=fit)

    def _fitted(self, belief: Belief, noise: float) -> BiasFit | None:
        """Return the fit with this window, in which the wheels' turn has a variance of `noise`."""
        if self.fit is None:
            return None
        (x, P), turn = belief, self.turning.integral
        read = x[GYRO_TURN] + x[GYRO_BIAS + 2] * self.duration
        row = np.array((self.duration, -turn, -self.speed.integral, read - turn))
        noise += P[GYRO + 1, GYRO + 1] * self.duration**2 / self.steps
        skid = _LEAST_SKID * (MARGIN * self.turning.travel + _TURN_PER_METRE * self.speed.travel)
        stds = np.sqrt((P[_D_BIAS, _D_BIAS], _SKID_STEER**2, P[_D_PULL_ERROR, _D_PULL_ERROR]))
        return self.fit.extended(row, MARGIN**2 * noise + skid**2, stds)

    def _as_fitted(self, belief: Belief, fit: BiasFit, correct: Correct) -> Belief:
        """Replace what the belief says of the fitted errors, and of all that they have caused."""
        (x, P), (mean, covariance) = belief, fit.estimate()
        if not (self.has_turned or self.turning.travel) and abs(mean[0]) > _LARGEST_BIAS:
            # The odometry may just leave its turn rate at zero, so neither sensor is refuted.
            mean, covariance = np.zeros(3), covariance + np.outer(mean, mean)
        # Until the wheels have turned, only their noise has shown their turn error.
        used = np.array((True, self.has_turned, True))
        rows = _FITTED[used]
        effects = P[:, rows] @ np.linalg.pinv(P[np.ix_(rows, rows)], hermitian=True)
        forgotten = Belief(x, P + 100.0 * effects @ effects.T)
        H, R = np.eye(len(P))[rows], covariance[np.ix_(used, used)] + 1e-12 * np.eye(len(rows))
        return correct(forgotten, mean[used] - x[rows + 1], H, R)[0]
