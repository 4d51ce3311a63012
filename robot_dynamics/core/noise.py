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
from robot_dynamics.core.lanes import cosine_sine, release, scratch

_GROUP = 32  # rows that `draw` works on at once
_WIDE = 300  # numbers in a row, from which `draw` works along the row instead
_SEED_MODULUS = 2**64 - 59  # A prime, so that all digits of a longer seed count.
Keys = NDArray[np.uint64]
_GOLDEN, _LOW = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xFFFFFFFF)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_LOG_2, _ROOT_HALF_BITS = math.log(2.0), int(np.sqrt(0.5).view(np.int64))
# The Taylor coefficients of log((1 + s) / (1 - s)) / s in s², from the highest.
_LOG_SERIES = tuple(2.0 / (2 * k + 1) for k in range(9, -1, -1))


@inline
def mixed(key: Any, number: Any) -> Any:
    """Return output `number` of SplitMix64 (Steele, Lea and Flood, 2014) from the seed `key`."""
    z = key + _GOLDEN * (np.uint64(number) + np.uint64(1))
    z = (z ^ (z >> np.uint64(30))) * _FIRST
    z = (z ^ (z >> np.uint64(27))) * _SECOND
    return z ^ (z >> np.uint64(31))


@inline
def _log(x: float) -> float:
    """Return the logarithm of a positive number, to rounding. Unlike math's, it vectorises."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # from √½ to √2
    s, total = (mantissa - 1.0) / (mantissa + 1.0), 0.0
    for coefficient in _LOG_SERIES:
        total = total * (s * s) + coefficient
    return float(exponent * _LOG_2 + s * total)


@inline
def normal_pair(key: Any, i: int) -> tuple[float, float]:
    """Return standard normal numbers i and i + 1 of a key, for even i, by Box-Muller."""
    bits = mixed(key, i)
    radius = math.sqrt(-2.0 * _log(((bits >> np.uint64(32)) + 0.5) / 2.0**32))
    cosine, sine = cosine_sine((bits & _LOW) * (math.tau / 2.0**32))
    return radius * cosine, radius * sine


@inline
def fill_normal(key: Any, out: Array) -> None:
    """Fill a row with standard normal numbers."""
    for i in range(0, len(out), 2):
        out[i], second = normal_pair(key, i)
        if i + 1 < len(out):
            out[i + 1] = second


@inline
def _share(key: Any, i: int) -> float:
    return float((mixed(key, i) >> np.uint64(11)) / 2.0**53)


@kernel
def _draw(keys: Keys, source: int, indexes: Indices, uniform: bool, out: Array) -> None:
    """Rows are drawn in full groups, so each meets the same vectorised code wherever it is."""
    width, own, pairs = out.shape[1], scratch(_LOW, 1, _GROUP), scratch(0.0, 2, _GROUP)
    for first in range(0, len(keys), _GROUP):
        group, at, rows = keys[first:], indexes[first:], out[first : first + _GROUP]
        for n in range(_GROUP):
            own[0, n] = mixed(mixed(group[n], source), at[n]) if n < len(rows) else _LOW
        for i in range(0, width, 2):
            if uniform:
                for n in range(_GROUP):
                    pairs[0, n], pairs[1, n] = _share(own[0, n], i), _share(own[0, n], i + 1)
            else:
                for n in range(_GROUP):
                    pairs[0, n], pairs[1, n] = normal_pair(own[0, n], i)
            second = min(i + 1, width - 1)  # In a row of odd width, the first overwrites it.
            for n in range(len(rows)):
                rows[n, second], rows[n, i] = pairs[1, n], pairs[0, n]
    release(own)
    release(pairs)


@kernel
def _draw_wide(keys: Keys, source: int, indexes: Indices, out: Array) -> None:
    """As `_draw`, for normal numbers in rows of even width."""
    for n in range(len(keys)):
        key, row = mixed(mixed(keys[n], source), indexes[n]), out[n]
        for i in range(len(row) // 2):
            row[2 * i], row[2 * i + 1] = normal_pair(key, 2 * i)


def draw(keys: Keys, source: str, indexes: Indices, width: int, uniform: bool = False) -> Array:
    """Return a row for each key: standard normal, or uniform from 0 to 1."""
    if width >= _WIDE and not uniform:
        out = np.empty((len(keys), width + width % 2))
        _draw_wide(keys, zlib.crc32(source.encode()), indexes, out)
        return np.ascontiguousarray(out[:, :width])
    out = np.empty((len(keys), width))
    _draw(keys, zlib.crc32(source.encode()), indexes, uniform, out)
    return out


def key_of(seed: int) -> np.uint64:
    """Return the key for a seed of any length."""
    return np.uint64(seed % _SEED_MODULUS)
