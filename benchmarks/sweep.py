"""A sweep of 200 runs on two workers beside the same in series: whole commands, by the clock."""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = (sys.executable, "-m", "robot_dynamics", "sweep", "quadrotor_figure8", "--json")
GRID = ("--vary", "plant.parameters.mass=0.026..0.036:20", "--seeds", "10")


def timed(*arguments, status=0):
    began = time.perf_counter()
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return time.perf_counter() - began


def rows():
    with tempfile.TemporaryDirectory() as folder:
        timed("--seeds", "1", "--workers", "0", "--out", f"{folder}/compiled")
        series, two = (timed(*GRID, "--workers", n, "--out", f"{folder}/{n}") for n in "02")
        tables = [Path(folder, n, "sweep.csv").read_text().splitlines() for n in "02"]
    assert len(tables[0]) == 201
    same = sum(a == b for a, b in zip(*tables, strict=True)) - 1
    measured = f"{series / two:.2f} ({two:.1f} s against {series:.1f} s)"
    yield "sweep of 200 flights of 20 s on two workers, times series", measured, "≥ 1.7"
    yield "rows of those two sweeps that are identical", str(same), "200"
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        waited = timed(*GRID, "--scheduler", f"127.0.0.1:{reserved.getsockname()[1]}", status=2)
    yield "time to report an unreachable scheduler", f"{waited:.1f} s", "≤ 15 s"
