"""A scenario that asks a vehicle for more than it can do is told what it gets instead."""

import pytest

import robot_dynamics as rd


@pytest.mark.parametrize(
    ("name", "reference", "words"),
    [
        ("diff_drive_base", {"type": "velocity", "linear": 4, "angular": 2}, "and 0.5 rad/s"),
        ("ackermann_base", {"type": "velocity", "angular": 1}, "and 0 rad/s"),
        ("diff_drive_base", {"type": "circle", "speed": 3}, "top speed is 1 m/s"),
        ("diff_drive_base", {"type": "velocity", "linear": -1, "angular": 2}, ""),
        ("ackermann_base", {"type": "velocity", "linear": 1, "angular": 0.1}, ""),
    ],
)
def test_a_speed_beyond_the_limits_is_warned_of(name, reference, words):
    log = rd.simulate(name, {"reference": reference, "duration": 0.2, "expect": {}})
    assert len(log.warnings) == bool(words) and words in "".join(log.warnings)
