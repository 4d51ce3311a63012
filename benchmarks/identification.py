"""Identifying URDF robots: a real double pendulum, a simulated UR5, and an hour's log."""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import identified
import numpy as np
from helpers import ROBOTS, public_data

import robot_dynamics as rd
from robot_dynamics.analysis.regression.identify import identify_urdf

SEEDS = 20


def pendulum(folder):
    for runs in (("02", "03"), ("03", "02")):
        fitted, other = (public_data(f"identification/design_a0_trajectory_{n}.csv") for n in runs)
        out = folder / runs[0]
        command = [
            sys.executable,
            "-m",
            "robot_dynamics",
            "identify",
            ROBOTS / "double_pendulum.urdf",
        ]
        command += [fitted, "--validate", other, "--out", out]
        cold = os.environ | {"ROBOT_DYNAMICS_CACHE": str(folder / f"cache{runs[0]}")}
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=cold)
        seconds = time.perf_counter() - began
        scores = json.loads((out / "result.json").read_text())["validation"].values()
        name = "real double pendulum, fitted on {} and validated on {}".format(*runs)
        errors = ", ".join(f"{score['rmse_after']:.3f}" for score in scores)
        yield f"{name}: RMSE [N·m]", errors, "≤ 0.12, 0.095"
        yield f"{name}: the command, with an empty cache [s]", f"{seconds:.1f}", "< 10"


def ur5(folder):
    tables = np.array([identified.ur5_table(folder, seed) for seed in range(SEEDS)])
    truth, estimate, std, written = tables.transpose(1, 0, 2)
    inside, errors = np.abs(estimate - truth) < 1.96 * std, np.abs(written - truth)
    name = f"UR5, 60 s, {SEEDS} seeds, {truth.shape[1]} base parameters"
    yield f"{name}: inside their 95% intervals", f"{inside.mean():.1%}", "about 95%"
    yield f"{name}: within 2%", f"{np.mean(errors <= 0.02 * np.abs(truth)):.0%}", ""
    for percent in (0.5, 1):
        sharp = std < 0.01 * percent * np.abs(truth)
        measured = f"{sharp.mean():.0%}; {(errors[sharp] / np.abs(truth[sharp])).max():.1%}"
        yield f"{name}: share with a standard error under {percent}%; worst error", measured, "2%"


def long_fit(minutes):
    """Return a fit's time [s], and the process's peak memory [MB]."""
    path = ROBOTS / "arm.urdf"
    true = rd.model("urdf", path=str(path), rotor_inertia=0.05)
    q, v, effort = np.ones((3, 60_000 * minutes, 6))
    for minute in range(minutes):
        rows = slice(60_000 * minute, 60_000 * (minute + 1))
        times, q[rows], effort[rows] = identified.swings(true, 60, 1000, start=60 * minute)
        v[rows] = np.gradient(q[rows], times, axis=0)
    log = identified.recording(
        true, np.arange(len(q)) / 1000, position=q, velocity=v, effort=effort
    )
    robot, began = identified.robot_of(path), time.perf_counter()
    identify_urdf(robot, [log], [])
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def long_logs():
    for minutes in (15, 60):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, peak = pool.apply(long_fit, (minutes,))
        name = f"fitting {minutes} min of six joints at 1 kHz: time [s], and peak memory [MB]"
        yield name, f"{seconds:.1f}, {peak:.0f}", "linear, < 2,000"


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from pendulum(Path(folder))
        yield from long_logs()
        yield from ur5(Path(folder))
