"""Process noise, wind and the scatter of the start, for the plant and for batches alike.

All of it is a function of a copy's random key and the tick.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.geometry.space import ROTATION, plus
from robot_dynamics.core.jit import Array, Indices, inline, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.noise import fill_normal, mixed

# A copy's `air`: the steady wind and the gust [m/s], the gusts' standard deviation [m/s] and
# correlation time [s], and room for three random numbers.
STEADY, GUST, GUST_STD, GUST_TIME, _DRAWN, AIR_SIZE = 0, 3, 6, 7, 8, 11
_PROCESS, _START, _GUSTS = -2, -3, -4  # Sources of noise. Any other is a CRC, which is positive.


class Disturbances(NamedTuple):
    """What acts at random on one copy."""

    layout: Indices  # That of its state space.
    factor: Array  # The `sparse_factor` L, where L Lᵀ is the covariance of one tick's noise.
    air: Array
    key: Any


CALM = Disturbances(np.empty((0, 5), np.int64), np.empty((0, 3)), np.zeros(AIR_SIZE), np.uint64(0))


def still_air(gust_std: float, gust_time: float) -> Array:
    """Return a copy's air, without a steady wind and before its first gust."""
    air = np.zeros(AIR_SIZE)
    air[[GUST_STD, GUST_TIME]] = gust_std, gust_time
    return air


def sparse_factor(first: Array, deviations: Array) -> Array:
    """Return the row, column and value of each entry of a matrix that a diagonal continues."""
    rows, columns = np.nonzero(first)
    further = np.flatnonzero(deviations)
    rest = len(first) + further, first.shape[1] + np.arange(len(further)), deviations[further]
    return np.vstack((np.c_[rows, columns, first[rows, columns]], np.column_stack(rest)))


@inline
def add_noise(layout: Indices, factor: Array, key: Any, tick: int, x: Array, work: Array) -> None:
    """Add one tick's process noise to a state. Overwrites two rows of `work`.

    A block without noise keeps every digit, so that an object that sleeps is not woken.
    """
    change, sources = work[1], 0
    for k in range(len(factor)):
        sources = max(sources, int(factor[k, 1]) + 1)
    fill_normal(mixed(mixed(key, _PROCESS), tick), work[0][:sources])
    k = 0
    for block in range(len(layout)):
        first, before = layout[block, 2], k
        last = first + (3 if layout[block, 0] == ROTATION else layout[block, 3])
        for i in range(first, last):
            change[i] = 0.0
        while k < len(factor) and factor[k, 0] < last:
            change[int(factor[k, 0])] += factor[k, 2] * work[0, int(factor[k, 1])]
            k += 1
        if k > before:
            plus(layout[block : block + 1], x, change, x)
        if k == len(factor):
            break


@inline
def _advance_gust(air: Array, key: Any, index: int, duration: float) -> None:
    """Move the gust, a first-order Gauss-Markov process, on by a time [s]."""
    if air[GUST_STD] > 0.0:
        decay, drawn = math.exp(-duration / air[GUST_TIME]), air[_DRAWN:]
        fill_normal(mixed(mixed(key, _GUSTS), index), drawn)
        std = air[GUST_STD] * math.sqrt(1.0 - decay * decay)
        for i in range(3):
            air[GUST + i] = decay * air[GUST + i] + std * drawn[i]


@inline
def update_wind(air: Array, key: Any, tick: int, duration: float, wind: Array) -> None:
    """Set the wind [m/s] that holds for a time [s] from this tick, and move the gust on."""
    for i in range(3):
        wind[i] = air[STEADY + i] + air[GUST + i]
    _advance_gust(air, key, tick + 1, duration)


@kernel
def begin(
    layout: Indices, start: Array, std: Array, seed: Any, episode: int, air: Array, x: Array
) -> Any:
    """Set a copy's first gust, and its state x, scattered about `start`. Return its random key."""
    key, change = mixed(mixed(seed, 0), episode), scratch(0.0, 1, len(std))
    fill_normal(mixed(key, _START), change[0])
    for i in range(len(std)):
        change[0, i] *= std[i]
    plus(layout, start, change[0], x)
    _advance_gust(air, key, 0, math.inf)
    release(change)
    return key
