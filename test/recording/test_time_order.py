from collections import Counter

import numpy as np
import pytest

import robot_dynamics as rd
from robot_dynamics.core.signals import JointState
from robot_dynamics.recording.readers.mapping import Slot
from robot_dynamics.recording.readers.samples import Samples
from robot_dynamics.recording.readers.series import Topic

TIME = 100.0 + 0.01 * np.arange(1000)


def series(stamps, *values):
    names = tuple("ab"[: len(values)])
    samples = Samples(
        Topic("joint_states", JointState, names), [Slot("position", n) for n in names]
    )
    samples.add(np.column_stack((stamps, *values)))
    return samples.series(counts := Counter()), counts


def arrivals(delays):
    return TIME[np.argsort(TIME + delays, kind="stable")]


@pytest.mark.parametrize("jitter", [0.0, 0.025])
@pytest.mark.parametrize("after", [40, 500, 985])
@pytest.mark.parametrize("step", [0.123, 0.5, 3.0, 50.0, 1e5])
def test_a_clock_that_is_set_back_is_refused(step, after, jitter):
    time = arrivals(np.random.default_rng(0).uniform(0, jitter, len(TIME)))
    with pytest.raises(rd.InputError, match="goes back by") as error:
        series(time - step * (np.arange(len(time)) >= after), time)
    if not jitter:
        assert f"by {step - 0.01:g} s after sample {after:,}," in str(error.value)


@pytest.mark.parametrize(
    "time",
    [
        *(
            arrivals(np.random.default_rng(s).uniform(0, most, 1000))
            for s, most in enumerate([0.03, 0.08, 0.3])
        ),
        arrivals(0.5 * ((TIME > 104) & (TIME < 104.2))),
        arrivals(0.05 * (np.arange(1000) == 0)),
        TIME[np.r_[:520, 500:1000]],
        TIME[::-1],
    ],
    ids=["30 ms", "80 ms", "300 ms", "a burst", "the first", "sent twice", "newest first"],
)
def test_late_arrivals_are_sorted(time):
    found, _ = series(time, 2 * time)
    assert np.array_equal(found.time, TIME)
    assert np.array_equal(found.fields["position"][:, 0], 2 * TIME)


def test_two_publishers_may_be_seconds_apart():
    stamps, second = np.column_stack((TIME, TIME + 3.0)).ravel(), np.arange(2000) % 2 == 1
    found, _ = series(stamps, np.where(second, np.nan, stamps), np.where(second, stamps, np.nan))
    assert np.nanmax(np.abs(found.fields["position"] - found.time[:, None])) < 1e-9


@pytest.mark.parametrize(
    ("rows", "stamp"), [([500], 0.0), ([500, 501], 1e4), ([0], 1e4), ([999], 3.0)]
)
def test_a_single_wrong_stamp_loses_only_its_sample(rows, stamp):
    stamps = TIME.copy()
    stamps[rows] = stamp
    found, counts = series(stamps, TIME)
    assert np.array_equal(found.time, np.delete(TIME, rows))
    assert counts["joint_states: samples with a wrong time"] == len(rows)
