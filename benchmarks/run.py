"""Print the figures that peers.py leaves out: `python benchmarks/run.py [real_time accuracy …]`."""

import importlib
import os
import sys
from pathlib import Path

SUITES = ("real_time", "accuracy", "quadruped", "models", "multibody", "mjcf", "legs")
SUITES += ("objects", "mechanisms", "distances", "rays", "terrain")
SUITES += ("identification", "recordings", "view", "report", "batches", "sweep")
SUITES += ("refusals", "scaling")  # "soak" takes an hour, and runs only when it is named.

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "test"))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    print("| figure | measured | goal |\n|---|---|---|")
    for suite in sys.argv[1:] or SUITES:
        for row in importlib.import_module(suite).rows():
            print(f"| {' | '.join(row)} |", flush=True)
