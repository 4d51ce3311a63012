"""Print one table of us beside each peer: `python benchmarks/peers.py [algorithms contact …]`.

Both sides run in alternating rounds, after a check that they give the same answer.
"""

import operator
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test"))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import dynamics
import numpy as np
import offline
import pytest
import quadruped
import real_time
import start_up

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
            yield raced(f"{name}, {robot}: one call", "Pinocchio", one, "≤", 1)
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
    yield row("quadrotor loop with EKF, offline", *speeds, gain, "× as fast", "≥", 250)
    yield raced("a step of the Go2's whole loop", "MuJoCo's bare", offline.beside_mujoco(), "≤", 4)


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
        ratio, goal = np.median(both[0] / both[1]), 1.2 if "latency" in what else 1.5
        yield row(f"quadrotor on ROS: {what}", *sides, ratio, "×", "≤", goal)


def commands():
    usage = np.median([start_up.seconds("--help") for _ in range(9)])
    yield row("`--help`", "", "", usage, "s", "≤", 0.2)
    for scenario, goal in (("quadrotor_figure8", 6), ("quadruped_trot", 17)):
        warm = np.median([start_up.sim(scenario, cold=False) for _ in range(6)][1:])
        yield row(f"`sim {scenario}` of 0.1 s, warm", "", "", warm, "s", "≤", 2)
        cold = start_up.sim(scenario, cold=True)
        yield row("the same, with an empty cache", "", "", cold, "s", "≤", goal)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (algorithms, contact, mpc, loops, nodes, commands)}
    print("| work | ours | peer | figure | goal | |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or parts:
        try:
            for cells in parts[name]():
                print(f"| {' | '.join(cells)} |", flush=True)
        except pytest.skip.Exception as absent:
            print(f"| {name} | skipped: {absent} | | | | |")
