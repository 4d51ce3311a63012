"""Nodes from a read-only install, with a read-only home and working directory."""

import shutil

import pytest
from read_only import Install

from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.results.log import Log


@pytest.fixture
def install(tmp_path, domain):
    with Install(tmp_path) as install:
        install.environment["ROS_DOMAIN_ID"] = str(domain)
        yield install


def test_a_run_needs_only_its_own_folder_whatever_that_is_called(install):
    scenario, out = install.out / "it's 🚁 #1: é.yaml", install.out / 'r "ün"'
    shutil.copy(shipped_scenarios()["quadrotor_hover"], scenario)
    words = ("run", scenario, "--lockstep", "--set", "duration=0.5", "--out", out)
    install.python("-m", "robot_dynamics", *words)
    assert Log.load(out).time[-1] == 0.5


def test_a_node_that_is_started_by_hand_needs_no_log_folder(install):
    words = ("plant", "--ros-args", "-p", "scenario:=absent")
    done = install.python("-m", "robot_dynamics.ros", *words, status=2)
    assert "'absent' is neither a file nor a shipped scenario" in done.stderr
