"""A copy of the package, laid out as pip does it, for a user who can write almost nowhere."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import robot_dynamics
from robot_dynamics.core.files.shipped import config_directory
from robot_dynamics.core.jit import cache_directory

# Without its capabilities, root is held to a file's mode like anyone else.
UNPRIVILEGED = () if os.getuid() else ("setpriv", "--bounding-set=-all", "--inh-caps=-all")


class Install:
    """The prefix is also the home and the working directory. Only `out` can be written."""

    def __init__(self, folder):
        self.prefix, self.out = folder / "pre fix é 机", folder / "o ut é 机"
        self.out.mkdir()
        shutil.copytree(Path(robot_dynamics.__file__).parent, self.prefix / "lib/robot_dynamics")
        shutil.copytree(config_directory(), self.prefix / "share/robot_dynamics/config")
        subprocess.run(["chmod", "-R", "a-w", self.prefix], check=True)
        elsewhere = ("XDG_", "MPLCONFIGDIR", "ROS_HOME", "ROS_LOG_DIR")
        paths = filter(None, (str(self.prefix / "lib"), os.environ.get("PYTHONPATH")))
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(elsewhere)} | {
            "HOME": str(self.prefix),
            "TMPDIR": str(self.out),
            "PYTHONPATH": os.pathsep.join(paths),
            "ROBOT_DYNAMICS_CACHE": str(cache_directory().parent),
        }

    def __enter__(self):
        if UNPRIVILEGED and not shutil.which(UNPRIVILEGED[0]):
            pytest.skip("root needs setpriv to make a folder read-only for itself")
        if not subprocess.run([*UNPRIVILEGED, "test", "-w", self.prefix]).returncode:
            pytest.skip("this user can write to read-only folders")
        return self

    def __exit__(self, *_):
        subprocess.run(["chmod", "-R", "u+w", self.prefix], check=True)

    def python(self, *arguments, status=0):
        done = subprocess.run(
            [*UNPRIVILEGED, sys.executable, *arguments],
            cwd=self.prefix, env=self.environment, capture_output=True, text=True, timeout=900,
        )  # fmt: skip
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done
