"""The outlier gate, on sequences whose outliers are known."""

import numpy as np
import pytest

from robot_dynamics.core.signals import SECOND, Signal
from robot_dynamics.estimation.outliers import Limits, OutlierGate

SPEED = Limits(step=0.3, rate=2.0, max_rate=15.0, first=5.0)


def gated(values, rate=50, limits=SPEED):
    """Return the indexes that a gate lets through, and how many it rejects."""
    gate, kept, rejected = OutlierGate(1, limits, 5.0), [], 0
    for k, value in enumerate(values):
        passed, outliers = gate.check(Signal(k * SECOND // rate), np.array([value], dtype=float))
        kept += [round(s.stamp * rate / SECOND) for s in passed]
        rejected += outliers
    return kept, rejected


@pytest.mark.parametrize(("rate", "spike"), [(10, 2.4), (5, 3.5), (5, -1.0), (2, 5.0), (1, 7.0)])
def test_the_gate_rejects_a_lone_spike_that_a_robot_could_have_reached(rate, spike):
    values = np.where(np.arange(30) == 20, spike, 0.5)
    assert gated(values, rate) == ([k for k in range(30) if k != 20], 1)


@pytest.mark.parametrize(("rate", "speed"), [(2, 1.0), (1, 2.0)])
def test_the_gate_keeps_a_short_move_that_slow_odometry_shows_in_one_sample(rate, speed):
    assert gated(speed * (np.arange(30) == 20), rate) == (list(range(30)), 0)


@pytest.mark.parametrize("rate", [10, 50, 500])
@pytest.mark.parametrize("burst", [[65.535], [-10], [1e200], [10] * 4, [30, -50, 12, 90, -7]])
def test_the_gate_rejects_exactly_the_samples_of_a_burst(rate, burst):
    start = 20 if len(burst) > 1 else 0
    values, bad = np.full(2 * rate + 30, 0.5), range(start, start + len(burst))
    values[bad] = burst
    assert gated(values, rate) == ([k for k in range(len(values)) if k not in bad], len(bad))


@pytest.mark.parametrize("rate", [10, 50, 500])
@pytest.mark.parametrize(
    "shape",
    [
        lambda t: 2.0 * ((t > 0.5) & (t < 1)),  # A sudden start and stop.
        lambda t: 30.0 + 0 * t,  # It joins a car on a motorway.
        lambda t: 15.0 * np.sin(np.pi * np.clip(t - 0.5, 0, 0.8) / 0.8) ** 2,  # A quadrotor's flip.
    ],
)
def test_the_gate_loses_no_sample_of_a_real_change(rate, shape):
    assert gated(shape(np.arange(3 * rate) / rate), rate) == (list(range(3 * rate)), 0)


def test_without_a_max_rate_the_second_sample_confirms_a_jump():
    assert gated([0, 0, 0, 9], limits=Limits(0.1)) == ([0, 1, 2], 0)
    assert gated([0, 0, 0, 9, 9], limits=Limits(0.1)) == ([0, 1, 2, 3, 4], 0)


def test_a_missing_value_passes_and_does_not_hide_a_spike():
    assert gated([np.nan, 1, 1, np.nan, 9, 1]) == ([0, 1, 2, 3, 5], 1)
