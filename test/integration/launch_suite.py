"""What the launch_testing suites share. Importing this skips a suite that cannot run here."""

# ruff: noqa: E402
import contextlib
import os
import tempfile
from pathlib import Path

import pytest

# `import launch` alone would find this repository's folder of launch files.
for module in ("launch.actions", "launch_ros.actions", "launch_testing.actions"):
    pytest.importorskip(module, reason="ROS's launch packages come only with a ROS install")

import checks
from ament_index_python.packages import PackageNotFoundError, get_package_share_path
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch_testing.actions import ReadyToTest
from probe import PATIENCE, Probe

from robot_dynamics.ros.environment import free_domain

try:
    SHARE = get_package_share_path("robot_dynamics")
except (OSError, PackageNotFoundError):
    pytest.skip("build the package with colcon, and source it", allow_module_level=True)

_held = contextlib.ExitStack()


def describe(launch_file, duration):
    """Return a lockstep run in a free domain, and the arguments for its tests."""
    domain = _held.enter_context(free_domain())
    os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    out = Path(_held.enter_context(tempfile.TemporaryDirectory()))
    arguments = {
        "lockstep": "true",
        "shutdown": "false",
        "out": str(out),
        "set": f"duration={duration}",
    }
    include = IncludeLaunchDescription(
        str(SHARE / "launch" / launch_file), launch_arguments=arguments.items()
    )
    return LaunchDescription([ReadyToTest(), include]), {"domain": domain, "out": out}


def check_run(proc_info, domain, out, topics, duration):
    with contextlib.closing(Probe(domain)) as probe:
        checks.check_rates(probe, topics)
        checks.check_tf(probe)
    proc_info.assertWaitForShutdown(process="monitor", timeout=PATIENCE)
    checks.check_tracking(out, duration)


def check_exit(proc_info, proc_output):
    output = "".join(event.text.decode(errors="replace") for event in proc_output)
    checks.check_clean_exit([event.returncode for event in proc_info], output)
