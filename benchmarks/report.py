"""The time and size of a report. Each is made in a new process, so Matplotlib's import counts."""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import robot_dynamics as rd
from robot_dynamics.results.data import GROUPS

ROUNDS = 3
SCENARIOS = ("quadrotor_figure8", "quadruped_trot", "arm_tracking", "formation")
# It walks to the end, which takes the most ink.
WALKING = {"reference.commands": [{"at": 2, "linear": [0.7, 0], "angular": 0.3}]}
WRITE = """
import json, pathlib, sys, time
from robot_dynamics.results.log import Log
folder = pathlib.Path(sys.argv[1])
log = Log.load(folder)
wall, cpu = time.perf_counter(), time.process_time()
from robot_dynamics.view.report.report import write_report
size = write_report(log, folder).stat().st_size
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, size / 1e6]))
"""


def measure(log, rounds):
    with tempfile.TemporaryDirectory() as folder:
        log.save(Path(folder))
        command = [sys.executable, "-c", WRITE, folder]
        found = [json.loads(subprocess.check_output(command)) for _ in range(rounds)]
    wall, cpu, size = map(statistics.median, zip(*found, strict=True))
    return f"{wall:.1f} s ({cpu:.1f} s of CPU), {size:.2f} MB"


def repeated(log, times):
    """The same minute over and over stands in for a long run, which would take an hour to make."""
    groups = {
        group: {name: np.concatenate([rows] * times) for name, rows in getattr(log, group).items()}
        for group in GROUPS
    }
    return replace(log, time=np.arange(times * len(log.time)) * log.time[1], **groups)


def rows():
    logs = {}
    for name in SCENARIOS:
        logs[name] = rd.simulate(name, {"duration": 60, **(WALKING if "trot" in name else {})})
        assert logs[name].time[-1] == 60
        yield f"report of 60 s of {name}", measure(logs[name], ROUNDS), "≤ 3 s, ≤ 2 MB"
    long = repeated(logs[SCENARIOS[0]], 600)
    yield f"report of those 60 s of {SCENARIOS[0]}, repeated for 10 h", measure(long, 1), ""
