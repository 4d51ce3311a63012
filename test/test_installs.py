"""Installs that lack the extras, cannot be written to, and have awkward names."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT
from read_only import Install

from robot_dynamics.results.log import Log

# One process runs all the commands, since most of a command's time goes to its imports.
WITHOUT_EXTRAS = """
import json, sys
for name in "rclpy std_msgs geometry_msgs viser gymnasium dask distributed mujoco".split():
    sys.modules[name] = None
import robot_dynamics as rd
from robot_dynamics.cli.main import main

assert "pre fix" in rd.__file__ and all(getattr(rd, name) for name in rd.__all__)
for status, *sys.argv[1:] in json.loads(sys.argv[1]):
    assert main() == status, sys.argv
"""


@pytest.fixture
def install(tmp_path):
    with Install(tmp_path) as install:
        yield install


def without_extras(install, *commands, then=""):
    return install.python("-c", WITHOUT_EXTRAS + then, json.dumps(commands, default=str))


def test_a_bare_read_only_install_simulates_and_says_what_it_lacks(install):
    scenario, out = install.out / "mön scé.yaml", install.out / "r ün"
    done = without_extras(
        install,
        (0, "list"),
        (0, "new", "quadrotor_waypoints", scenario),
        (0, "compile", scenario),
        (0, "inspect", "share/robot_dynamics/config/robots/quadruped.urdf.xacro"),
        (0, "sim", scenario, "--set", "duration=1", "--out", out),
        (2, "new", "quadrotor_hover", "here.yaml"),
        (2, "run", scenario),
        (2, "view", out),
        (2, "sweep", scenario, "--seeds", "2", "--workers", "2"),
        then="assert rd.simulate('quadrotor_hover', {'duration': 1}).time[-1] == 1",
    )
    assert Log.load(out).time[-1] == 1 and (out / "report.html").is_file()
    assert "cannot write here.yaml" in done.stderr
    assert all(f"pip install '.[{extra}]'" in done.stderr for extra in ("ros", "view", "sweep"))


def test_a_file_that_skips_hides_no_other_from_a_plugin_that_imports_each(tmp_path):
    shutil.copy(ROOT / "test" / "conftest.py", tmp_path)
    files = {
        "eager.py": "def pytest_pycollect_makemodule(module_path): __import__(module_path.stem)",
        "test_a.py": "import pytest; pytest.importorskip('a_missing_library')",
        "test_b.py": "def test_b(): pass",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-m", "pytest", "-p", "eager"]
    environment = os.environ | {"PYTEST_ADDOPTS": ""}  # colcon passes its arguments in this.
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, timeout=300)
    assert b"1 passed, 1 skipped" in printed


@pytest.mark.slow
def test_a_bare_read_only_install_analyses_into_the_temporary_folder(install):
    arm = install.out / "ärm 1"
    del install.environment["HOME"]
    install.environment["XDG_CACHE_HOME"] = install.environment["XDG_CONFIG_HOME"] = install.prefix
    without_extras(
        install,
        (0, "sim", "arm_excitation", "--out", arm),
        (0, "sim", "arm_excitation"),
        (0, "report", arm),
        (0, "identify", arm),
        (0, "replay", arm),
        (0, "replay", "--ekf", arm),
    )
    assert len(list(install.out.glob("*/report*.html"))) == 6


@pytest.mark.slow
def test_runs_that_compile_at_once_agree_with_one_that_loads_what_they_left(tmp_path):
    command = [sys.executable, "-m", "robot_dynamics", "sim", "unicycle_path", "--json"]
    cache = tmp_path / "ca ché"
    environment = os.environ | {"ROBOT_DYNAMICS_CACHE": str(cache)}

    def metrics(count):
        runs = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in count]
        results = [json.loads(run.communicate(timeout=900)[0]) for run in runs]
        assert all(result["passed"] for result in results)
        return [result["metrics"] for result in results]

    cold = metrics(range(3))
    written = {path: path.stat().st_mtime_ns for path in cache.glob("*/*")}
    assert cold == metrics(range(1)) * 3
    assert written and written == {path: path.stat().st_mtime_ns for path in cache.glob("*/*")}
