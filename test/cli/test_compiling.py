"""A first start compiles on all cores, and says so."""

import contextlib
import json
import os
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="this machine has one core"),
]
COMMAND = [sys.executable, "-m", "robot_dynamics", "compile", "quadruped_trot"]
IS_COLD = """
import robot_dynamics as rd, robot_dynamics.core.jit
rd.simulate("quadruped_trot", {"duration": 3})
print(robot_dynamics.core.jit.is_cold())
"""


def sim():
    command = [*COMMAND[:3], "sim", "quadrotor_figure8", "--json", "--set", "duration=0.1"]
    done = subprocess.run([*command, "--set", "expect={}"], capture_output=True, text=True)
    assert json.loads(done.stdout)["passed"], done.stderr
    return done


def test_a_command_says_that_it_compiles_whenever_the_cache_lacks_something(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBOT_DYNAMICS_CACHE", str(tmp_path))
    cold, warm = sim(), sim()
    assert cold.stderr.startswith("Compiling") and "functions done" in cold.stderr
    assert "Compiling" not in warm.stderr and warm.stdout == cold.stdout
    max(tmp_path.glob("*/*.bin"), key=lambda file: file.stat().st_size).unlink()
    assert sim().stderr.startswith("Compiling")


@pytest.fixture
def compiling(tmp_path, monkeypatch):
    """The command with an empty cache, and its second process."""
    monkeypatch.setenv("ROBOT_DYNAMICS_CACHE", str(tmp_path))
    with psutil.Popen(COMMAND, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as first:
        while not (copies := [c for c in first.children() if is_copy(c, first)]):
            assert first.poll() is None, "it compiled alone"
            time.sleep(0.2)
        yield first, copies[0]


def is_copy(child, parent):
    try:
        return child.cmdline() == parent.cmdline() and os.getpgid(child.pid) == child.pid
    except (psutil.NoSuchProcess, ProcessLookupError):
        return False


def test_the_second_process_may_die_and_the_cache_is_still_whole(compiling):
    first, second = compiling
    second.kill()
    assert first.communicate()[0] == "quadruped_trot is compiled\n"
    assert subprocess.check_output([sys.executable, "-c", IS_COLD], text=True) == "False\n"


def test_the_second_process_ends_with_the_first(compiling):
    first, second = compiling
    used = sum(second.cpu_times()[:2])
    first.kill()
    first.wait()
    with contextlib.suppress(psutil.NoSuchProcess):
        while second.status() != psutil.STATUS_ZOMBIE:
            assert sum(second.cpu_times()[:2]) < used + 1, "it goes on compiling"
            time.sleep(0.05)
