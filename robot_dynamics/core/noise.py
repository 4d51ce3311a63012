"""Random numbers as a function of (seed, source, index), so that no source disturbs another.

They come from a hash of those three, so kernels, batches and single runs share one generator.
"""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.jit import Array, Indices, inline, kernel
from robot_dynamics.core.lanes import cosine_sine

_CHUNK = 256  # rows that `Noise` draws at once
_SEED_MODULUS = 2**64 - 59  # A prime, so that all digits of a longer seed count.
Keys = NDArray[np.uint64]
_GOLDEN, _LOW = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xFFFFFFFF)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def mixed(key: Any, number: Any) -> Any:
    """Return output `number` of SplitMix64 (Steele, Lea and Flood, 2014) from the seed `key`."""
    z = key + _GOLDEN * (np.uint64(number) + np.uint64(1))
    z = (z ^ (z >> np.uint64(30))) * _FIRST
    z = (z ^ (z >> np.uint64(27))) * _SECOND
    return z ^ (z >> np.uint64(31))


@inline
def fill_normal(key: Any, out: Array) -> None:
    """Fill a row with standard normal numbers, by Box and Muller's method."""
    for i in range(0, len(out), 2):
        bits = mixed(key, i)
        radius = math.sqrt(-2.0 * math.log(((bits >> np.uint64(32)) + 0.5) / 2.0**32))
        cosine, sine = cosine_sine((bits & _LOW) * (math.tau / 2.0**32))
        out[i] = radius * cosine
        if i + 1 < len(out):
            out[i + 1] = radius * sine


@kernel
def _draw(keys: Keys, source: int, indexes: Indices, uniform: bool, out: Array) -> None:
    for n in range(len(keys)):
        key = mixed(mixed(keys[n], source), indexes[n])
        if uniform:
            for i in range(out.shape[1]):
                out[n, i] = (mixed(key, i) >> np.uint64(11)) / 2.0**53
        else:
            fill_normal(key, out[n])


def draw(keys: Keys, source: str, indexes: Indices, width: int, uniform: bool = False) -> Array:
    """Return a row for each key: standard normal, or uniform from 0 to 1."""
    out = np.empty((len(keys), width))
    _draw(keys, zlib.crc32(source.encode()), indexes, uniform, out)
    return out


def key_of(seed: int) -> np.uint64:
    """Return the key for a seed of any length."""
    return np.uint64(seed % _SEED_MODULUS)


class Noise:
    """The rows that `draw` gives for one seed and source, drawn ahead to save calls."""

    def __init__(self, seed: int, source: str, width: int, uniform: bool = False) -> None:
        self._keys, self._arguments = np.full(_CHUNK, key_of(seed)), (source, width, uniform)
        self._first = -1

    def row(self, index: int) -> Array:
        """Return one row, shape (1, width)."""
        at = index % _CHUNK
        if index - at != self._first:
            (source, width, uniform), self._first = self._arguments, index - at
            self._rows = draw(self._keys, source, self._first + np.arange(_CHUNK), width, uniform)
        return self._rows[at : at + 1]
