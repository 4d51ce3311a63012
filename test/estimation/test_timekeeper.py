"""What any node makes of the stamps of its trigger."""

import numpy as np
import pytest

from robot_dynamics.core.parts.part import Channel, Part
from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import SECOND, Signal

MS, EPOCH = SECOND // 1000, 1_800_000_000 * SECOND


class Node(Part):
    name, period = "node", 4 * MS
    trigger = Channel("estimate", Signal, period)
    inputs = (trigger,)

    def __init__(self, external=False):
        self.lives, self._clock = [], 0  # The times [ms] of its updates, from each reset on.
        self.reset()
        self.keeper = Timekeeper(self, self.reset, external)

    def reset(self):
        super().reset()
        self.lives.append([])

    def receive(self, channel, signal, now):
        assert signal.stamp == now

    def hear(self, stamps, every=4 * MS):
        for stamp in stamps:
            self._clock += every
            for now in self.keeper.take("estimate", Signal(int(stamp)), self._clock):
                self.lives[-1].append(now // MS)
        return self


def steps(first, last, origin=0, step=4):
    return [origin + k * MS for k in range(first, last, step)]


@pytest.mark.parametrize("origin", [0, EPOCH])
@pytest.mark.parametrize("at", [40, 2000])
@pytest.mark.parametrize(
    ("fault", "offsets"),
    [
        ("unstamped", [None] * 5),
        ("repeated", [-4]),
        ("late", [-30]),
        ("early", [50]),
        ("early", [500, 504, 508, 512, 516]),
        ("early", [10**12]),
    ],
)
def test_a_few_bad_stamps_change_nothing(origin, at, fault, offsets):
    bad = [0 if offset is None else origin + (at + offset) * MS for offset in offsets]
    node = Node(bool(origin)).hear(steps(0, at, origin)).hear(bad, every=1000)
    assert node.hear(steps(at, 3000, origin)).lives == [list(range(0, 3000, 4))]
    assert node.health.counts == {f"{fault} estimate": len(bad)}


def test_a_burst_of_late_samples_is_no_jump():
    node = Node().hear(steps(0, 1000) + steps(1040, 1240) + steps(1000, 1040) + steps(1240, 1300))
    assert len(node.lives) == 1 and node.health.counts == {"late estimate": 10}


@pytest.mark.parametrize("length", [60, 500, 9000])
def test_a_reset_starts_it_afresh_and_loses_no_sample(length):
    node = Node().hear(steps(0, length) + steps(0, 12))
    assert node.lives == [list(range(0, length, 4)), [0, 4, 8]] and not node.health.counts


@pytest.mark.parametrize("length", [400, 9000])
def test_a_bag_that_loops_starts_it_afresh_each_time(length):
    node = Node(external=True).hear(3 * steps(0, length, EPOCH))
    assert node.lives == 3 * [list(range(0, length, 4))] and node.keeper.origin == EPOCH
    assert "jumped by -" in node.health.notices[0]


@pytest.mark.parametrize("first", [0, 2 * EPOCH])
def test_a_bad_first_stamp_does_not_set_the_clock(first):
    node = Node(external=True).hear([first, *steps(0, 200, EPOCH)])
    assert node.lives[-1] == list(range(0, 200, 4)) and node.keeper.origin == EPOCH


def test_a_real_pause_is_believed_at_once_and_a_skip_soon():
    node = Node().hear(steps(0, 100)).hear(steps(60_100, 60_104), every=60 * SECOND)
    assert node.lives[0][-1] == 60_100
    node.hear(steps(90_000, 90_104))
    assert node.lives[0][-26:] == list(range(90_000, 90_104, 4)) and not node.health.counts


@pytest.mark.parametrize("rate", [1, 30, 200])
@pytest.mark.parametrize("speed", [0.1, 1, 1000])
def test_any_jittery_rate_at_any_speed_gets_through(rate, speed):
    gaps = np.random.default_rng(0).uniform(0.85, 2.5, 300) * SECOND / rate
    node = Node(external=True).hear(EPOCH + np.cumsum(gaps).astype(int), int(gaps.mean() / speed))
    assert len(node.lives) == 1 and len(node.lives[0]) >= 298 and not node.health.counts
