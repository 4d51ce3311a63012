"""Run measurements on this checkout and on another, in alternating rounds.

    python benchmarks/checkouts.py PATH mpc_p99.offline mpc_p99.node

A measurement is a function of this folder that takes no arguments and returns a number. Both sides
run its file as it is here. What that imports comes from the checkout: `robot_dynamics`, the tests'
helpers and other benchmarks, each from here only if the checkout lacks it. The same holds in the
processes that it starts.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROUNDS = 5
# As a script, this file would put its own folder first on the path.
_SERVE = "import runpy, sys; runpy.run_path(sys.argv[1])['serve']()"


class Checkout:
    """A process that makes measurements on the checkout in a folder. Use it with `with`."""

    def __init__(self, folder):
        folder = Path(folder).resolve()
        if not (folder / "robot_dynamics").is_dir():
            raise SystemExit(f"{folder} has no robot_dynamics/. Give the root of a checkout.")
        paths = folder, folder / "benchmarks", folder / "test", HERE, os.environ.get("PYTHONPATH")
        environment = {"OPENBLAS_NUM_THREADS": "1"} | dict(os.environ)
        environment["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE, str(HERE / "checkouts.py")],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def measure(self, name):
        """Return the result of the measurement with this name, MODULE.FUNCTION."""
        print(name, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"{name} failed")
        return float(answer)


def serve():
    """Answer each name on the standard input with that measurement."""
    answers, modules = os.fdopen(os.dup(1), "w"), {}
    os.dup2(2, 1)  # Whatever a measurement prints is no answer.
    for line in sys.stdin:
        module, function = line.strip().rsplit(".", 1)
        if module not in modules:
            spec = importlib.util.spec_from_file_location(module, HERE / f"{module}.py")
            modules[module] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(modules[module])
        print(float(getattr(modules[module], function)()), file=answers, flush=True)


def compare(other, name, rounds=ROUNDS):
    """Return a measurement's medians here and in the other checkout, and that of their ratio."""
    with Checkout(HERE.parent) as ours, Checkout(other) as theirs:
        results = np.array([(ours.measure(name), theirs.measure(name)) for _ in range(rounds)])
    return *np.median(results, axis=0), np.median(results[:, 0] / results[:, 1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", help="the root of the other checkout")
    parser.add_argument("names", nargs="+", metavar="MODULE.FUNCTION")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    given = parser.parse_args()
    print("| measurement | here | there | ratio |\n|---|---|---|---|")
    for name in given.names:
        figures = (f"{value:.3g}" for value in compare(given.other, name, given.rounds))
        print(f"| {name} | {' | '.join(figures)} |", flush=True)
