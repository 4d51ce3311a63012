"""The particle filter, for beliefs that are far from one Gaussian."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import StateSpace, plus
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.estimation.filtering import Filtering
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.processes.model import ModelProcess
from robot_dynamics.estimation.settings import ParticleSettings
from robot_dynamics.models import discrete, process_noise
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import NumericalTerm

_BOX = 2.0  # The first particles are uniform over this many `initial_std` either way.
_SEARCH_STEPS = 60
_JITTER, _NEIGHBOURS = 0.25, 6
_CANDIDATES = 32  # for the middle of the likeliest cluster


class Cloud(NamedTuple):
    """Weighted samples of the state."""

    xs: Array  # (n, size)
    weights: Array  # (n,), adding up to one


@kernel
def _move(
    functions: Indices,
    layout: Indices,
    nx: int,
    xs: Array,
    u: Array,
    p: Array,
    dt: float,
    max_step: float,
    noise: Array,
    work: Array,
) -> None:
    for k in range(len(xs)):
        discrete.advance(functions, layout, xs[k, :nx], u, p, dt, max_step, discrete.RK4, work)
        plus(layout, xs[k], noise[k], xs[k])


class Particles:
    """Sampling-importance-resampling, with the steps of `Filter`."""

    def __init__(self, model: Model, space: StateSpace, prior: Belief, count: int) -> None:
        self._model, self._space, self._prior, self._count = model, space, prior, count
        self._work = np.empty((discrete.WORK_ROWS, model.nx))
        self.random = np.random.default_rng(0)

    def predict(self, cloud: Cloud, u: Array, density: Array, dt: float) -> Cloud:
        model, n = self._model, self._model.space.tangent_size
        Q = dt * density
        likeliest = cloud.xs[np.argmax(cloud.weights), : model.nx]
        Q[:n, :n] = model.noise_covariance(likeliest, u, dt, density[:n, :n])
        L = process_noise.factor(Q)
        xs, noise = cloud.xs.copy(), self.random.standard_normal((self._count, L.shape[1])) @ L.T
        _move(
            model.functions, self._space.layout, model.nx, xs, u, model.p,
            dt, model.max_step, noise, self._work,
        )  # fmt: skip
        return Cloud(xs, cloud.weights)

    def measure(
        self, cloud: Cloud, term: NumericalTerm, signal: Any, u: Array
    ) -> tuple[Cloud, float, int]:
        """Reweight the particles. The NIS is that of the one that fits best."""
        nis, dimension = _nis_of(term, signal, cloud.xs, u)
        scores = np.log(np.maximum(cloud.weights, 1e-300)) - 0.5 * nis
        if not math.isfinite(best := scores.max()):
            return cloud, math.nan, dimension
        weights = np.exp(scores - best)
        cloud = Cloud(cloud.xs, weights / weights.sum())
        if 1.0 / (cloud.weights @ cloud.weights) < 0.5 * self._count:
            cloud = self._resample(cloud)
        return cloud, float(nis.min()), dimension

    def start(self, term: NumericalTerm, signal: Any, u: Array) -> Cloud:
        """Sample the first posterior by annealed Metropolis steps.

        Of samples from a wide prior, next to none would fit a sharp measurement.
        """
        random, space, middle = self.random, self._space, self._prior.x.copy()
        term.guess(signal, middle)
        reach = _BOX * np.sqrt(self._prior.P.diagonal())
        offsets = reach * random.uniform(-1, 1, (self._count, len(reach)))
        nis = _nis_of(term, signal, space.plus(middle, offsets), u)[0]
        sharpness = 0.0
        for step in range(_SEARCH_STEPS):
            # Sharpen the likelihood as far as leaves half the samples effective, and resample.
            change = 1.0 - sharpness
            while change > 1e-300 and _effective_share(change * nis) < 0.5:
                change *= 0.5
            if change:
                kept = self._draw(np.exp(-0.5 * change * (nis - nis.min())))
                offsets, nis, sharpness = offsets[kept], nis[kept], sharpness + change
            scales = offsets.std(axis=0) * 10 ** random.uniform(-3, 0.5, offsets.shape)
            tried = offsets + scales * random.standard_normal(offsets.shape)
            tried_nis = _nis_of(term, signal, space.plus(middle, tried), u)[0]
            better = sharpness * (tried_nis - nis) < 2 * random.exponential(size=len(nis))
            better &= (np.abs(tried) <= reach).all(axis=1)
            offsets[better], nis[better] = tried[better], tried_nis[better]
            if sharpness >= 1.0 and step > _SEARCH_STEPS // 2:
                break
        return Cloud(space.plus(middle, offsets), np.full(self._count, 1.0 / self._count))

    def reacquire(self, cloud: Cloud, term: NumericalTerm, signal: Any, u: Array) -> Cloud:
        """Start afresh, since no particle is near the signal."""
        return self.start(term, signal, u)

    def summary(self, cloud: Cloud) -> Belief:
        """Return the mean of the likeliest cluster, and the covariance of all particles about it.

        The mean of two clusters would be a state that no particle believes in.
        """
        space, (xs, weights) = self._space, cloud
        first = xs[np.argmax(weights)]
        offsets = space.minus(xs, first)
        variances = weights @ (offsets - weights @ offsets) ** 2
        scaled = offsets / np.sqrt(variances + 1e-300)
        sample = np.searchsorted(np.cumsum(weights), (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES)
        candidates = scaled[sample]
        gaps = np.sum((candidates[:, None] - candidates) ** 2, axis=2)
        centre = candidates[np.argmin(np.median(gaps, axis=1))]
        distances = np.sum((scaled - centre) ** 2, axis=1)
        near = weights * (distances <= 16.0 * np.median(distances[sample]))
        x = space.plus(first, near @ offsets / near.sum())[0]
        offsets = space.minus(xs, x)
        return Belief(x, (offsets.T * weights) @ offsets)

    def _draw(self, weights: Array) -> Indices:
        """Systematic resampling."""
        totals = np.cumsum(weights)
        marks = (self.random.random() + np.arange(self._count)) * (totals[-1] / self._count)
        return np.minimum(np.searchsorted(totals, marks), self._count - 1)

    def _resample(self, cloud: Cloud) -> Cloud:
        """Copies are parted along the way to a near neighbour, which keeps clusters apart."""
        random, space, count = self.random, self._space, self._count
        xs = cloud.xs[self._draw(cloud.weights)]
        ways = np.array(
            [space.minus(xs[random.permutation(count)], xs) for _ in range(_NEIGHBOURS)]
        )
        lengths = ways**2 @ (1.0 / (np.mean(ways[0] ** 2, axis=0) + 1e-300))
        nearest = ways[np.argmin(np.where(lengths > 0, lengths, np.inf), axis=0), np.arange(count)]
        jitter = _JITTER * random.standard_normal((count, 1)) * nearest
        return Cloud(space.plus(xs, jitter), np.full(count, 1.0 / count))


def _nis_of(term: NumericalTerm, signal: Any, xs: Array, u: Array) -> tuple[Array, int]:
    """Return each state's squared Mahalanobis distance from a signal, and the signal's size."""
    residuals = term.residuals(signal, xs, u)
    weighted = residuals @ np.linalg.pinv(term.covariance(signal))
    return np.nan_to_num(np.einsum("ij,ij->i", weighted, residuals), nan=np.inf), residuals.shape[1]


def _effective_share(nis: Array) -> float:
    """Return the effective share of samples that have these NIS values."""
    weights = np.exp(-0.5 * (nis - nis.min()))
    return float(weights.sum() ** 2 / (weights @ weights) / len(weights))


class Particle(Filtering):
    """The particle filter. It has the same process and measurement terms as a model's EKF."""

    name = "particle_filter"
    Settings = ParticleSettings
    settings: ParticleSettings

    def __init__(
        self, settings: ParticleSettings, model: Model, sensors: Sequence[Channel]
    ) -> None:
        super().__init__(settings, model, sensors)
        if model.free_body or any(channel.sensor.kind == "wheels" for channel in sensors):
            problem = "a free body, or wheel odometry, has too many unknowns for particles"
            raise InputError(f"{problem}. Use 'ekf'.", "type")
        process = ModelProcess(model, self.sensors, self.outputs[0], self.settings)
        self._particles = Particles(model, process.space, process.prior, settings.particles)
        self.run(process, self._particles)

    def reset(self) -> None:
        super().reset()
        self._particles.random = np.random.default_rng(self.settings.seed)
