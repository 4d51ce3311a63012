"""Passes if the controller meets the scenario's `expect`. Try it broken: position_gain:=-9.0."""

import tempfile
import unittest

import launch_testing.actions
import launch_testing.asserts
import pytest
from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription


@pytest.mark.launch_test
def generate_test_description():
    fly = str(get_package_share_path("my_controller") / "fly.launch.py")
    # Lockstep makes the result independent of the machine's load.
    arguments = {"lockstep": "true", "shutdown": "false", "out": tempfile.mkdtemp()}
    # The test is ready at once: launch_testing would give up on a first compile after 15 s.
    return LaunchDescription(
        [
            launch_testing.actions.ReadyToTest(),
            IncludeLaunchDescription(fly, launch_arguments=arguments.items()),
        ]
    )


class TestFlight(unittest.TestCase):
    def test_the_monitor_passes_the_run(self, proc_info):
        proc_info.assertWaitForShutdown(process="monitor", timeout=240)
        launch_testing.asserts.assertExitCodes(proc_info, process="monitor")
