"""A filter does the same whether its samples come through its inboxes or through all its checks."""

import copy

import numpy as np
import pytest
from faults import flight, later, numbers

from robot_dynamics.core.signals import SECOND, Imu, JointState, Odometry

MS = SECOND // 1000


def values(signal):
    names = {Imu: "angular_velocity", Odometry: "pose", JointState: "position"}
    return getattr(signal, names[type(signal)])


def spoil(turn, arrival):
    signal, fault = arrival.signal, turn % 12
    claims = [getattr(signal, n) for n in signal.__dataclass_fields__ if "covariance" in n]
    if fault == 0:
        return [arrival, arrival]
    if fault == 1:
        arrival.time += 30 * MS
    elif fault == 2:
        arrival.time += 1500 * MS
    elif fault == 3 and arrival.channel != "imu":  # The driver checks the clock's stamps.
        signal.stamp += 60 * MS if turn % 24 == 3 else 3600 * SECOND
    elif fault == 4:
        signal.stamp = 0
    elif fault in (5, 6, 7):
        values(signal)[0] += (np.nan, 10.0, 1e200)[fault - 5]
    elif fault == 8:
        values(signal)[3:] = 0.0
    elif claims:
        claims[0] *= (4.0, -1.0, np.nan)[fault % 3]
    return None


def estimates(ekf, arrivals, through_inboxes):
    """Return all the numbers of each estimate, with the alarm then, and how many took an inbox."""
    ekf.reset()
    if not through_inboxes:
        ekf.inboxes = {}
    found, updated, taken = [], -1, 0
    for time, channel, signal in ((a.time, a.channel, a.signal) for a in arrivals):
        taken += channel in ekf.inboxes and ekf.inboxes[channel].buffer.fits(signal)
        ekf.receive(channel, signal, time)
        if channel == "imu" and signal.stamp > updated:
            found.append((numbers(dict(ekf.update(time))).tobytes(), ekf.health.alarm))
            updated = signal.stamp
    return found, taken


@pytest.mark.parametrize("kind", ["inertial", "fixes", "legged"])
def test_inboxes_miss_no_fault(kind):
    run, turns = flight(kind), {}

    def in_turn(arrival):
        turn = turns[arrival.channel] = turns.get(arrival.channel, -1) + 1
        return spoil(turn, arrival)

    arrivals = run.spoilt(run.sensors, in_turn, every=5, since=0.6, until=2.6)
    after = later([a for a in arrivals if a.time > 3.6 * SECOND], 60 * SECOND)
    arrivals = [a for a in arrivals if a.time < 3.6 * SECOND] + after
    with np.errstate(all="ignore"):
        expected, _ = estimates(run.filter, arrivals, through_inboxes=False)
        health = copy.deepcopy(run.filter.health)
        found, taken = estimates(run.filter, arrivals, through_inboxes=True)
    assert found == expected and run.filter.health == health
    assert taken > 0.6 * len(arrivals) and len(health.counts) > 8


def test_ordinary_samples_need_no_checks_in_python(monkeypatch):
    run, checked = flight("inertial"), []
    adapt = run.filter.process.adapt
    monkeypatch.setattr(
        run.filter.process, "adapt", lambda *given: checked.append(given[0]) or adapt(*given)
    )
    estimates(run.filter, run.arrivals, through_inboxes=True)
    assert sorted(checked) == ["imu", "odom"]  # The first of each.


def test_a_timeline_that_outgrows_its_slots_loses_nothing():
    """Each odometry comes with nine more, too vague to count, so the slots run out."""
    run = flight("inertial")

    def multiply(arrival):
        vague = [copy.deepcopy(arrival) for _ in range(9)]
        for k, each in enumerate(vague, 1):
            each.signal.stamp -= k
            each.signal.pose_covariance[:] = each.signal.twist_covariance[:] = 9e5 * np.eye(6)
        return [arrival, *vague]

    found = run.run(run.spoilt(["odom"], multiply))
    assert run.counts == {}
    np.testing.assert_allclose(numbers(found[-1]), numbers(run.clean[-1]), atol=1e-4)
