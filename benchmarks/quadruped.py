"""The quadruped's MPC: time for an update beside DAQP's, accuracy, and a real-time minute."""

import time

import mpc_problems
import numpy as np
import offline
import real_time
from helpers import simulation
from mpc_problems import MOVING_GAITS, walking
from updates import time_updates

RUNS = {gait: walking(gait) for gait in MOVING_GAITS} | {"fast": walking("trot", [3, 0])}


def update_times(overrides):
    """Time each whole update in closed loop: estimate in, signals out."""
    run = simulation(overrides, "quadruped_srb")
    return time_updates(run, run.stack.estimator_and_controllers[-1])


def update_percentiles():
    """Return the median and the p99 [ms] in the offline loop, over all gaits."""
    update_times(walking(duration=1))
    return 1e3 * np.percentile([update_times(run) for run in RUNS.values()], [50, 99])


def beside_daqp():
    """Return how far the first forces are off DAQP's, as shares of the weight, and its times."""
    errors, times = [], []
    for run in RUNS.values():
        for problem, forces in mpc_problems.record(run | {"duration": 3}, every=5):
            began = time.perf_counter()
            exact = mpc_problems.exact_forces(problem)
            times.append(time.perf_counter() - began)
            errors.append(np.linalg.norm((forces - exact).reshape(4, 3), axis=1).max())
    return errors, times


def rows():
    errors, times = beside_daqp()
    yield "DAQP on the same problems, dense and cold [ms]", f"{1e3 * np.median(times):.0f}", ""
    yield "first forces off DAQP's, worst [% of weight]", f"{100 * max(errors):.2f}", "≤ 1"
    speed = np.median([offline.our_speed("quadruped_srb") for _ in range(5)])
    yield "quadruped offline, times real time", f"{speed:.1f}", "≥ 10"

    result, cores, _, memory = real_time.soak(
        "quadruped_srb", "reference={type: velocity, linear: [1.5, 0], angular: 0.5}"
    )
    metrics, late = (
        result["metrics"],
        result["counts"].get("quadruped_mpc", {}).get("late updates", 0),
    )
    yield (
        "60 s: MPC update in its node, median [ms]",
        f"{1e3 * metrics['mpc_update_median']:.2f}",
        "≤ 1",
    )
    yield (
        "60 s: MPC update in its node, p99 [ms]",
        f"{1e3 * metrics['mpc_update_p99']:.2f}",
        "≤ 2.5",
    )
    yield "60 s: updates later than 20 ms", str(late), "0"
    yield "60 s: all processes [cores], largest node [MB]", f"{cores:.2f}, {memory.max():.0f}", ""
