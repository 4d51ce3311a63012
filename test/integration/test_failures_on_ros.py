"""A failure that the plant finds reaches the monitor's verdict and the exit status."""

import robot_dynamics as rd
from robot_dynamics.scenario.source import parse_overrides


def test_a_crash_in_the_last_moments_fails_the_run_as_it_does_offline(run):
    overrides = ("controller=none", "initial.position=[0, 0, 2]", "duration=0.8", "expect={}")
    program = run("quadrotor_hover", *overrides).wait(status=1)
    log, offline = program.log(), rd.simulate("quadrotor_hover", parse_overrides(overrides))
    assert "crashed" in log.failure and log.failure == offline.failure
    assert log.failure in program.output and log.metrics == offline.metrics
