"""The whole offline loop beside RotorPy's and MuJoCo's step, at 1 kHz, in alternating rounds."""

import time

import numpy as np
import rotorpy_bridge
from helpers import public_data
from mujoco_twin import DT, standing_go2, trot_targets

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
    assert np.linalg.norm(result["state"]["x"] - result["flat"]["x"], axis=1).max() < 0.1
    return duration / elapsed


def our_speed(scenario, overrides=None, duration=20.0):
    """All of `simulate`: reading the scenario, the loop with its EKF, the log and the metrics."""
    began = time.perf_counter()
    log = rd.simulate(scenario, {"duration": duration, **(overrides or {})})
    elapsed = time.perf_counter() - began
    assert log.passed
    return duration / elapsed


def beside_rotorpy():
    """Return how many times real time each is, on the same eight, and the median ratio."""
    eight = {"reference.period": 2 * np.pi}
    assert rotorpy_bridge.plants_differ("crazyflie", seed=0) < 1e-3
    our_speed("quadrotor_figure8", eight)
    rounds = [(our_speed("quadrotor_figure8", eight), rotorpy_speed()) for _ in range(ROUNDS)]
    ours, theirs = np.transpose(rounds)
    return np.median(ours), np.median(theirs), np.median(ours / theirs)


def beside_mujoco():
    """Return the times [s] of a step of the Go2's whole loop and of MuJoCo's, and their ratio.

    MuJoCo trots on PD targets that change each 10 steps, so that its time has almost no Python.
    """
    path = public_data("urdf/go2.urdf")
    task = {"model.path": path, "reference": {"type": "velocity", "linear": [1, 0]}}
    mujoco, targets = standing_go2(path)[2], trot_targets()[::10]

    def theirs(strides=40):
        began = time.perf_counter()
        for target in np.tile(targets, (strides, 1)):
            mujoco.data.ctrl[:] = target
            mujoco.step(10)
        assert mujoco.data.qpos[2] > 0.2, "it has fallen"
        return (time.perf_counter() - began) / (10 * strides * len(targets))

    rounds = [(DT / our_speed("quadruped_trot", task), theirs()) for _ in range(1 + ROUNDS)]
    ours, peer = np.transpose(rounds[1:])
    return np.median(ours), np.median(peer), np.median(peer / ours)
