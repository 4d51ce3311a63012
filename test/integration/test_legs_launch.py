"""launch_testing: rates, tracking and a clean exit. test_legged_robots.py makes the same checks."""

import sys
import unittest
from pathlib import Path

import pytest

sys.path.extend(map(str, Path(__file__).resolve().parents[:2]))  # launch_test does not do this.

import checks
import launch_suite
import launch_testing

DURATION = 20


@pytest.mark.launch_test
def generate_test_description():
    return launch_suite.describe("quadruped_trot.launch.py", DURATION)


class TestRun(unittest.TestCase):
    def test_rates_and_tracking(self, proc_info, domain, out):
        launch_suite.check_run(proc_info, domain, out, checks.LEGS_TOPICS, DURATION)


@launch_testing.post_shutdown_test()
class TestExit(unittest.TestCase):
    def test_clean_exit(self, proc_info, proc_output):
        launch_suite.check_exit(proc_info, proc_output)
