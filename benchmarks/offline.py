"""The whole offline loop beside RotorPy's, both with physics at 1 kHz, in alternating rounds."""

import statistics
import time

import numpy as np
import rotorpy_bridge

import robot_dynamics as rd

ROUNDS = 7


class Eight:
    def update(self, t):
        return rotorpy_bridge.flat_output("figure8", 1.0, t)


def rotorpy_speed(duration=2.0):
    """RotorPy's own loop: plant, SE3 controller, IMU and motion capture. It runs no filter."""
    from rotorpy.controllers.quadrotor_control import SE3Control
    from rotorpy.environments import Environment
    from rotorpy.vehicles.multirotor import Multirotor

    parameters = rotorpy_bridge.parameters("crazyflie")
    vehicle = Multirotor(parameters, rotorpy_bridge.start("crazyflie", [0, 0, 1], [1, 1, 0]))
    environment = Environment(vehicle, SE3Control(parameters), Eight(), sim_rate=1000)
    began = time.perf_counter()
    result = environment.run(t_final=duration, terminate=False)
    elapsed = time.perf_counter() - began
    assert np.isclose(result["time"][-1], duration, atol=0.01)
    return duration / elapsed


def our_speed(scenario, overrides=None, duration=20.0):
    """All of `simulate`: reading the scenario, the loop with its EKF, the log and the metrics."""
    began = time.perf_counter()
    log = rd.simulate(scenario, {"duration": duration, **(overrides or {})})
    elapsed = time.perf_counter() - began
    assert log.passed
    return duration / elapsed


def rows():
    our_speed("quadrotor_figure8", duration=1.0)
    ours, theirs = np.array(
        [(our_speed("quadrotor_figure8"), rotorpy_speed()) for _ in range(ROUNDS)]
    ).T
    yield "quadrotor offline, times real time", f"{statistics.median(ours):.1f}", ""
    yield "RotorPy, times real time", f"{statistics.median(theirs):.2f}", ""
    yield "quadrotor offline, times RotorPy", f"{statistics.median(ours / theirs):.0f}", "≥ 25"
