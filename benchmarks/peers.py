"""Print one table of us beside each peer: `python benchmarks/peers.py [algorithms contact …]`.

Both sides run in alternating rounds, after a check that they give the same answer.
"""

import operator
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test"))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import dynamics
import numpy as np
import offline
import pytest
import quadruped
import real_time
from helpers import public_data

ROUNDS = 3  # of what takes many seconds
MEETS = {"≤": operator.le, "≥": operator.ge}


def row(work, ours, peer, figure, unit, bound, goal):
    verdict = "met" if MEETS[bound](figure, goal) else "**missed**"
    return work, ours, peer, f"{figure:.3g} {unit}", f"{bound} {goal:g}", verdict


def raced(work, peer, times, bound, goal):
    ours, theirs, gain = times
    figure, unit = (1 / gain, "× its time") if bound == "≤" else (gain, "× as fast")
    return row(
        work, f"{1e6 * ours:.3g} µs", f"{peer} {1e6 * theirs:.3g} µs", figure, unit, bound, goal
    )


def algorithms():
    for robot, file in (("Go2", "go2"), ("G1", "g1_29dof")):
        for name, one, batch in dynamics.beside_pinocchio(file):
            yield raced(f"{name}, {robot}: one call", "Pinocchio", one, "≤", 1.5)
            yield raced(f"{name}, {robot}: a state of 1,024", "Pinocchio", batch, "≥", 5)
        fill, whole = 1e6 * dynamics.filling(file)
        sides = f"{whole:.3g} µs", f"`np.ones` {fill:.3g} µs", f"{fill / whole:.0%} of ours"
        yield f"CRBA, {robot}: filling its result alone", *sides, "", ""


def contact():
    yield raced("a trotting Go2's step", "MuJoCo", dynamics.beside_mujoco(), "≤", 1.2)


def mpc():
    assert max(quadruped.beside_daqp()[0]) < 0.01
    median, p99 = quadruped.update_percentiles()
    yield row("MPC update, p99", f"median {median:.2f} ms", "5 ms required", p99, "ms", "≤", 1.5)


def loops():
    ours, theirs, gain = offline.beside_rotorpy()
    speeds = f"{ours:.1f} × real time", f"RotorPy {theirs:.2f} ×"
    yield row("quadrotor loop with EKF, offline", *speeds, gain, "× as fast", "≥", 60)
    go2 = {"model.path": public_data("urdf/go2.urdf")}
    go2["reference"] = {"type": "velocity", "linear": [1, 0]}
    speeds = [offline.our_speed("quadruped_trot", go2) for _ in range(1 + 2 * ROUNDS)][1:]
    yield row("Go2's whole loop, offline", "", "real time", np.median(speeds), "× as fast", "≥", 10)


def nodes():
    def ours():
        result, cores, _, _ = real_time.soak("quadrotor_figure8", duration=28)
        loop = cores - result["cores"]["monitor"] - result["cores"]["runner"]
        return loop, cores, *(1e3 * result["metrics"][f"latency_{k}"] for k in ("median", "p99"))

    def empty():
        cores, latencies = real_time.empty_nodes(28)
        return cores.sum(), cores.sum(), *1e3 * np.percentile(latencies, (50, 99))

    rounds = np.array([(ours(), empty()) for _ in range(ROUNDS)])
    figures = (
        "CPU of its three nodes",
        "CPU with monitor and runner",
        "median latency",
        "p99 latency",
    )
    for what, unit, both in zip(figures, ("cores", "cores", "ms", "ms"), rounds.T, strict=True):
        here, there = np.median(both, axis=1)
        sides = f"{here:.2f} {unit}", f"three empty nodes {there:.2f} {unit}"
        yield row(f"quadrotor on ROS: {what}", *sides, np.median(both[0] / both[1]), "×", "≤", 1.5)


def start_up():
    def seconds(*arguments, cold=False):
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | ({"ROBOT_DYNAMICS_CACHE": folder} if cold else {})
            command, began = [sys.executable, "-m", "robot_dynamics", *arguments], time.monotonic()
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            return time.monotonic() - began

    yield row("`--help`", "", "", np.median([seconds("--help") for _ in range(9)]), "s", "≤", 0.2)
    for scenario in ("quadrotor_figure8", "quadruped_trot"):
        sim = "sim", scenario, "--json", "--set", "duration=0.1", "--set", "expect={}"
        warm = np.median([seconds(*sim) for _ in range(6)][1:])
        yield row(f"`sim {scenario}` of 0.1 s, warm", "", "", warm, "s", "≤", 2)
        yield row("the same, with an empty cache", "", "", seconds(*sim, cold=True), "s", "≤", 40)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (algorithms, contact, mpc, loops, nodes, start_up)}
    print("| work | ours | peer | figure | goal | |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or parts:
        try:
            for cells in parts[name]():
                print(f"| {' | '.join(cells)} |", flush=True)
        except pytest.skip.Exception as absent:
            print(f"| {name} | skipped: {absent} | | | | |")
