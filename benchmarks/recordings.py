"""Long logs from their files: the whole `identify` command, on a CSV file and on a bag."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import identified
import numpy as np
from helpers import ROBOTS, stack

import robot_dynamics as rd
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.signals import JointState
from robot_dynamics.recording.writers.bag_writer import BagWriter

ARM = ROBOTS / "arm.urdf"


def measured(*arguments):
    """Return a command's time [s] and peak memory [MB]."""
    began, command = time.perf_counter(), [sys.executable, "-m", "robot_dynamics", *arguments]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert not status, command
    return f"{time.perf_counter() - began:.0f}, {usage.ru_maxrss / 1024:.0f}"


def write(folder, minutes):
    true = rd.model("urdf", path=str(ARM), rotor_inertia=0.05)
    writer = BagWriter(stack(None, "arm_tracking"), folder / "bag")
    with (folder / "log.csv").open("w") as file:
        print(
            "time", *(f"{n}{i}" for n in ("q", "dq", "tau") for i in range(6)), sep=",", file=file
        )
        for minute in range(minutes):
            times, q, effort = identified.swings(true, 60, 1000, start=60 * minute)
            v, stamps = np.gradient(q, times, axis=0), 60_000 * minute + np.arange(60_000)
            np.savetxt(file, np.column_stack((stamps / 1000, q, v, effort)), "%.10g", ",")
            for stamp, *row in zip((10**6 * stamps).tolist(), q, v, effort, strict=True):
                writer.write(
                    "joint_states", JointState(stamp, true.joint_names, *row), stamp, Health()
                )
    writer.close()


def rows():
    for minutes in (15, 60):
        with tempfile.TemporaryDirectory() as name:
            write(folder := Path(name), minutes)
            for file, kind in (("log.csv", "CSV"), ("bag", "a bag")):
                what = f"`identify` on {minutes} min of six joints at 1 kHz, from {kind}"
                figures = measured("identify", ARM, folder / file, "--json")
                yield f"{what}: time [s], peak memory [MB]", figures, "linear, < 2,000"
