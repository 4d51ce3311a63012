"""What a URDF with rotors gets without being asked: a warning, and actions about its hover."""

import numpy as np
import pytest
from drones import drone, fly, ring
from numpy.testing import assert_allclose

import robot_dynamics as rd


def urdf(path, actuators):
    return {"type": "urdf", "path": path, "actuators": actuators}


def test_rotors_that_point_down_are_warned_of(tmp_path):
    log = fly(tmp_path, urdf(drone(tmp_path), ring(4, axis=[0, 0, -1])), duration=0.1)
    assert any("the rotors push the robot down" in warning for warning in log.warnings)


def test_an_action_of_zero_hovers(tmp_path):
    pytest.importorskip("gymnasium")
    blocks = {"model": urdf(drone(tmp_path), ring(4)), "initial.position": [0, 0, 1]}
    env, heights = rd.make_env("quadrotor_hover", blocks), []
    for action in (0.0, -1.0):
        env.reset(seed=0)
        observed = [env.step(np.full(4, action))[0] for _ in range(15)][-1]
        heights.append(observed[env.unwrapped.observation_names.index("odom/position.z")])
    assert_allclose(heights, (1, 1 - 9.81 / 2 * 0.28**2), atol=0.08)
