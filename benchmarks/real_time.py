"""Real-time runs through the command line: start-up, latency, CPU and memory."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

COMMAND = [sys.executable, "-m", "robot_dynamics", "run", "--isolated", "--json"]


def launch(scenario, duration, directory, *overrides, **environment):
    """Start a run; return it, and the seconds from the command to simulated time zero."""
    began = time.monotonic()
    sets = [word for text in (f"duration={duration}", *overrides) for word in ("--set", text)]
    run = subprocess.Popen(
        [*COMMAND, scenario, *sets, "--out", directory],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )
    for line in run.stderr:
        if line.startswith(f"{scenario}  t = "):
            return run, time.monotonic() - began - float(line.split()[3])
    raise RuntimeError(f"{scenario} did not start")


def start_up(scenario, cold):
    with tempfile.TemporaryDirectory() as scratch:
        empty = {"ROBOT_DYNAMICS_CACHE": f"{scratch}/cache"} if cold else {}
        run, seconds = launch(scenario, 3, f"{scratch}/out", **empty)
        run.communicate()
    return seconds


def soak(scenario, *overrides, duration=60):
    """Return the run's result, the cores used, and each node's memory [MB] early and late.

    That is its own memory, without mapped files, which the kernel may drop at any time.
    """
    with tempfile.TemporaryDirectory() as scratch:
        run, _ = launch(scenario, duration, scratch, *overrides)
        reader = threading.Thread(target=run.communicate)  # Or a full pipe would stop the runner.
        reader.start()
        runner = psutil.Process(run.pid)
        nodes = runner.children()
        samples = []
        for wait in (3, duration - 8):
            time.sleep(wait)
            seconds = sum(sum(process.cpu_times()[:2]) for process in (runner, *nodes))
            memory = [node.memory_info() for node in nodes]
            samples.append([time.monotonic(), seconds, *((m.rss - m.shared) / 1e6 for m in memory)])
        reader.join()
        result = json.loads(Path(scratch, "result.json").read_text())
    result["largest_node"] = max(m.rss for m in memory) / 1e6
    early, late = np.array(samples)
    assert result["passed"], result
    return result, (late[1] - early[1]) / (late[0] - early[0]), early[2:], late[2:]


def rows():
    scenario = "quadrotor_figure8"
    yield "first start, empty cache [s]", f"{start_up(scenario, cold=True):.1f}", "≤ 60"
    start_up(scenario, cold=False)
    later = np.median([start_up(scenario, cold=False) for _ in range(3)])
    yield "later starts [s]", f"{later:.1f}", "≤ 5"
    result, cores, early, late = soak(scenario)
    metrics = result["metrics"]
    yield "60 s: simulated time off the clock [%]", f"{100 * metrics['clock_error']:.4f}", "≤ 0.1"
    yield "60 s: sample to command, median [ms]", f"{1e3 * metrics['latency_median']:.2f}", ""
    yield "60 s: sample to command, p99 [ms]", f"{1e3 * metrics['latency_p99']:.2f}", "≤ 5"
    yield "60 s: all processes [cores]", f"{cores:.2f}", "≤ 1.2"
    yield "60 s: largest node [MB]", f"{result['largest_node']:.0f}", "≤ 350"
    yield "60 s: largest growth of a node [MB]", f"{(late - early).max():.1f}", ""
