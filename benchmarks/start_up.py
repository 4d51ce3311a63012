"""The seconds that a command takes, as measurements for `checkouts.py` too."""

import os
import subprocess
import sys
import tempfile
import time


def seconds(*arguments, cold=False):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"ROBOT_DYNAMICS_CACHE": folder} if cold else {})
        command, began = [sys.executable, "-m", "robot_dynamics", *arguments], time.monotonic()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return time.monotonic() - began


def sim(scenario, cold):
    """A `sim` of 0.1 s, with an empty cache if `cold`."""
    words = "--json", "--set", "duration=0.1", "--set", "expect={}"
    return seconds("sim", scenario, *words, cold=cold)


def first_quadrotor():
    return sim("quadrotor_figure8", cold=True)


def first_quadruped():
    return sim("quadruped_trot", cold=True)
