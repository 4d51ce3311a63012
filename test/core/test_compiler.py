"""Compiled code gives what Python gives for the same source, wherever we lower it ourselves."""

import itertools
import math
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from robot_dynamics.core.jit import inline, kernel, routine

LIMITS = (-9, -5, -2, 0, 1, 3, 5, 9)


def agree(function, cases, size):
    compiled = kernel(function)
    for case in cases:
        ours, pythons = np.zeros(size), np.zeros(size)
        compiled(*case, ours)
        function(*case, pythons)
        np.testing.assert_array_equal(ours, pythons, str(case))


@inline
def _tail(table, start):
    return table[start:]


def _slices(cube, a, b, out):
    row, table = cube[-1, 1], cube[1]
    for k, part in enumerate((row[a:b], row[a:], row[:b], row[1:-1])):
        out[2 * k], out[2 * k + 1] = len(part), part.sum()
    rows = _tail(table, a)[:b]
    out[8], out[9], out[10] = rows.size, rows.sum(), rows[:, 1].sum()


def test_slices_and_rows_are_numpys():
    cube = np.arange(60.0).reshape(3, 4, 5) ** 2
    agree(_slices, [(cube, *pair) for pair in itertools.product(LIMITS, LIMITS)], 11)


def _loops(values, a, b, step, out):
    for i in range(a, b):
        out[0] += values[i] * (i + 10)
        out[i] += 1
    for i in range(b, a, -2):
        out[1] += values[i - 1]
    for i in range(a, b, step):
        if i == 1:
            continue
        for k in range(i):
            if k > 3:
                break
            out[2] += values[k - 2]
        out[3] += i
    x, y = 1.0, 2.0
    for _ in range(b):
        x, y = y, x + y
    out[4] += x


def test_loops_and_negative_indices_are_pythons():
    cases = itertools.product([np.arange(12.0) ** 2], LIMITS, LIMITS, (-3, 1, 2))
    agree(_loops, cases, 12)


def _numbers(x, y, n, out):
    out[0], out[1], out[2], out[3] = min(x, y), max(x, y), max(n, x, y), min(n, 2)
    out[4], out[5], out[6], out[7] = x < y, x >= y, x == y, x != y
    out[8], out[9], out[10] = int(n * -0.7), float(n) / 2, n / 4 - x


def test_numbers_and_nans_are_pythons():
    values = (-1.5, 2.0, math.nan, math.inf)
    agree(_numbers, itertools.product(values, values, (-3, 4)), 11)


@inline
def _checked(x, scale=2.0):
    if x < 0:
        raise ValueError("negative")
    return scale * x


@routine
def _through(x):
    return _checked(x) + _checked(x, scale=1.0)


@pytest.mark.parametrize("compiler", [kernel, numba.njit])
def test_an_exception_passes_through_helpers_to_any_caller(compiler):
    compiled = compiler(lambda x: _through(x))
    assert compiled(2.0) == 6.0
    with pytest.raises(ValueError, match="negative"):
        compiled(-1.0)


SHARING = """
import os
from robot_dynamics.core.compiler import cache, exchange, helpers
from robot_dynamics.core.geometry.rotations import about_z, log, multiply
from robot_dynamics.core.jit import kernel

def turned(angle):
    return log(multiply(about_z(angle), about_z(0.5)))[2]

def half_turned(angle):
    return log(multiply(about_z(angle / 2), about_z(0.5)))[2]

cache.Cache.coordinator.exchange = exchange.Exchange()
if os.fork() == 0:
    kernel(turned)(1.0)
    os._exit(0)
os.wait()
helpers.HelperCompiler = "this process cannot compile a helper"
print(kernel(half_turned)(1.0))
"""


def test_a_process_links_the_helpers_that_another_has_compiled(tmp_path):
    (script := tmp_path / "sharing.py").write_text(SHARING)
    environment = os.environ | {"ROBOT_DYNAMICS_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, script], env=environment)
    assert float(printed) == pytest.approx(1.0)
