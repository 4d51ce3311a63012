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

from robot_dynamics.ros.environment import free_domain, node_environment

COMMAND = [sys.executable, "-m", "robot_dynamics", "run", "--isolated", "--json"]


def launch(scenario, duration, directory, *overrides, bag=False, **environment):
    """Start a run; return it, and the seconds from the command to simulated time zero."""
    began = time.monotonic()
    sets = [word for text in (f"duration={duration}", *overrides) for word in ("--set", text)]
    run = subprocess.Popen(
        [*COMMAND, scenario, *sets, *["--out", "out"] * bag],
        cwd=directory,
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
        run, seconds = launch(scenario, 3, scratch, **empty)
        run.communicate()
    return seconds


def cores_used(processes, seconds):
    """Return the share of a core that each process takes from now on, for so long."""

    def spent():
        return np.array([sum(process.cpu_times()[:2]) for process in processes])

    before, began = spent(), time.monotonic()
    time.sleep(seconds)
    return (spent() - before) / (time.monotonic() - began)


def own_memory(nodes):
    """Return it [MB] without mapped files, which the kernel may drop at any time."""
    return np.array([(m := node.memory_info()).rss - m.shared for node in nodes]) / 1e6


def soak(scenario, *overrides, duration=60, bag=False):
    """Return the run's result, the cores used, and each node's memory [MB] early and late."""
    with tempfile.TemporaryDirectory() as scratch:
        run, _ = launch(scenario, duration, scratch, *overrides, bag=bag)
        reader = threading.Thread(target=run.communicate)  # Or a full pipe would stop the runner.
        reader.start()
        runner = psutil.Process(run.pid)
        nodes = runner.children()
        time.sleep(3)
        early = own_memory(nodes)
        cores = cores_used([runner, *nodes], duration - 8)
        late, largest = own_memory(nodes), max(node.memory_info().rss for node in nodes) / 1e6
        names = ["runner", *(node.cmdline()[3] for node in nodes)]
        reader.join()
        result = json.loads(next(Path(scratch).rglob("result.json")).read_text())
    assert result["passed"], result
    result |= {"largest_node": largest, "cores": dict(zip(names, cores, strict=True))}
    return result, cores.sum(), early, late


def empty_nodes(duration):
    """Return the cores that each of three empty nodes uses, and the latencies [s] of their loop."""
    with free_domain() as domain:
        command = [sys.executable, str(Path(__file__).with_name("empty_nodes.py"))]
        options = {"env": node_environment(domain), "stdout": subprocess.PIPE}
        names = ("plant", "ekf", "controller")
        nodes = [psutil.Popen([*command, name, str(duration)], **options) for name in names]
        try:
            nodes[0].stdout.readline()
            time.sleep(3)
            cores = cores_used(nodes, duration - 8)
            latencies = json.loads(nodes[0].stdout.readline())
        finally:
            for node in nodes:
                node.kill()
                node.communicate()
    assert len(latencies) > 0.95 * 250 * (duration - 2), f"only {len(latencies)} commands came"
    return cores, latencies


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
