"""The viewer node, with a real browser."""

import numpy as np
import pytest
from browser import Served, Tab, chromium, until

from robot_dynamics.results.log import Log

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("scenario", ["quadrotor_hover", "diff_drive_base"])
def test_the_page_starts_holds_and_pushes_a_run(scenario, tmp_path):
    pytest.importorskip("rclpy")
    pytest.importorskip("viser")
    words = ("run", scenario, "--isolated", "--view", "--wait", "inf", "--out", "out")
    # Lockstep, so that a browser that draws in software cannot starve the controller.
    sets = ("--lockstep", "--set", "duration=null", "--set", "expect={}")
    with chromium() as browser, Served(tmp_path, *words, *sets) as served:
        tab = Tab(browser, served.url)
        until(lambda: tab.time > 1, "the run to start")
        tab.click("Pause")
        tab.click("Reset")
        tab.read(r"0\.00 s · paused")
        tab.click("Step")
        tab.read(r"0\.02 s · paused")
        before = tab.picture()
        tab.click("Resume")
        until(lambda: tab.time > 5, "the robot to settle")
        pushed = tab.time
        tab.click("Push")
        until(lambda: tab.time > pushed + 10, "the push to tell")
        driven = tab.time
        tab.type("Forward [m/s]", 0.3)
        until(lambda: tab.time > driven + 10, "the robot to travel")
        assert (np.abs(tab.picture() - before) > 40).sum() > 150
        served.interrupt()
        tab.read("The run is over.*\n.*\nrobot-dynamics view")
    log = Log.load(tmp_path / "out")
    ahead, left = log.truth["position"][:, :2].T
    assert np.abs(left[log.time <= pushed]).max() < 0.04 and left[log.time < driven].max() > 0.06
    assert ahead[-1] > 0.5
