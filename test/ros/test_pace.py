import numpy as np
import pytest

from robot_dynamics.core.signals import SECOND
from robot_dynamics.ros.plant.pace import Pace

TICK = SECOND // 250


def drive(freeze, seconds=30):
    """Step a plant that takes no time but freezes once; return each tick's wall time [s]."""
    wall, walls, delays = 0, [], []
    pace = Pace(lambda: wall)
    for now in range(0, seconds * SECOND + 1, TICK):
        wall += max(0, now - pace.due()) + round(freeze * SECOND) * (now == SECOND)
        delays.append(pace.reach(now))
        walls.append(wall / SECOND)
    return pace, walls, [delay / SECOND for delay in delays if delay]


def test_a_short_delay_is_made_up_at_once():
    pace, walls, delays = drive(0.05)
    assert walls[275] == pytest.approx(1.1) and not delays and pace.error() == 0


@pytest.mark.parametrize(("freeze", "lost"), [(2.0, 0.0), (60.0, 57.0)])
def test_a_long_one_is_made_up_without_a_burst_and_only_in_part(freeze, lost):
    pace, walls, delays = drive(freeze)
    assert delays == [freeze]
    assert np.diff(walls).min() > 0.004 / 1.201
    assert walls[-1] == pytest.approx(30 + lost) and pace.error() == pytest.approx(lost / 30)


def test_a_pause_is_no_delay():
    wall = 0
    pace = Pace(lambda: wall)
    wall = 100 * SECOND
    pace.resume()
    wall += TICK
    assert pace.reach(TICK) == 0 and pace.error() == 0
