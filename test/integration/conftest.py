"""Real nodes under the built-in runner, each test in a ROS domain of its own."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys

import psutil
import pytest
from probe import PATIENCE, Probe

from robot_dynamics.results.log import Log
from robot_dynamics.ros.environment import free_domain


class Program:
    """A Python process whose output goes to a file."""

    def __init__(self, arguments, domain, folder, under=(), pass_fds=()):
        folder.mkdir()
        self.out, self._printed = folder / "out", folder / "printed"
        with self._printed.open("w") as file:
            self.process = subprocess.Popen(
                [*map(str, (*under, sys.executable, *arguments))],
                stdout=file,
                stderr=subprocess.STDOUT,
                cwd=folder,
                pass_fds=pass_fds,
                env=os.environ | {"ROS_DOMAIN_ID": str(domain)},
            )

    @property
    def output(self):
        return self._printed.read_text()

    def nodes(self):
        found = {}
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error, StopIteration):
                found[next(w[8:] for w in child.cmdline() if w.startswith("__node:="))] = child
        return found

    def wait(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.output
        assert "Traceback" not in self.output, self.output
        return self

    def interrupt(self, status=0):
        self.process.send_signal(signal.SIGINT)
        return self.wait(status)

    def log(self):
        return Log.load(self.out)


@pytest.fixture
def domain():
    pytest.importorskip("rclpy")
    with free_domain() as domain:
        yield domain


@pytest.fixture
def probe(domain):
    with contextlib.closing(Probe(domain)) as probe:
        yield probe


@pytest.fixture
def python(domain, tmp_path):
    programs, numbers = [], itertools.count()

    def start(*arguments, **options):
        programs.append(Program(arguments, domain, tmp_path / str(next(numbers)), **options))
        return programs[-1]

    yield start
    for program in programs:
        program.process.terminate()
    for program in programs:
        program.process.wait(PATIENCE)


@pytest.fixture
def run(python):
    def start(scenario, *overrides, lockstep=True, flags=(), **options):
        sets = [word for text in overrides for word in ("--set", text)]
        words = ["run", scenario, "--out", "out", *["--lockstep"] * lockstep, *flags, *sets]
        return python("-m", "robot_dynamics", *words, **options)

    return start


@pytest.fixture
def node(python):
    """Start one node by hand, as `ros2 run` would."""

    def start(executable, *parameters):
        words = [word for text in parameters for word in ("-p", text)]
        return python("-m", "robot_dynamics.ros", executable, "--ros-args", *words)

    return start
