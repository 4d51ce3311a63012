"""The EKF fuses a user's nonlinear sensor with no Jacobian, and stays consistent."""

import numpy as np
import pytest

import robot_dynamics as rd


class Bearings(rd.Sensor):
    """The tangents of the angles at which two cameras on the ground see the robot."""

    outputs = ("a", "b", "c")

    def measure(self, states):
        x, y, z = states.odometry(self.frame)[:, :3].T
        return np.column_stack((y / (x + 6), x / (y + 6), z / np.hypot(x + 6, y)))


class Bob(rd.Sensor):
    outputs = ("x [m]",)

    def measure(self, states):
        return np.sin(states["joint_position"])


ODOM = {"odom": {"rate": 10, "position_std": 0.2}}


@pytest.mark.parametrize(
    ("scenario", "kind", "block"),
    [
        ({"model": "quadrotor", "sensors": ODOM, "reference": "circle"}, Bearings, "position"),
        ({"model": "unicycle", "sensors": ODOM, "reference": "circle"}, Bearings, "position"),
        (
            {
                "model": {"type": "pendulum", "process_noise": {"joint_velocity": 0.1}},
                "initial": {"joint_position": 0.8},
                "sensors": {"joint_states": {"rate": 50, "position_std": 0.2, "velocity_std": 1}},
            },
            Bob,
            "joint_position",
        ),
    ],
)
def test_it_improves_the_estimate(scenario, kind, block):
    own = {"sensors.own": {"type": kind, "rate": 50, "std": 0.002}}
    logs = [rd.simulate(scenario | {"duration": 4}, given) for given in ({}, own)]
    errors = [(log.estimate[block] - log.truth[block])[log.time > 0.5] for log in logs]
    without, fused = (np.sqrt(np.mean(error**2)) for error in errors)
    assert fused < 0.3 * without
    assert 0.3 < logs[1].metrics["nees"] < 2
