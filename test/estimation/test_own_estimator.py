"""A user's `rd.Estimator`."""

import numpy as np
import pytest
from helpers import ROOT
from scipy.spatial.transform import Rotation

import robot_dynamics as rd

PENDULUM = {"model": "pendulum", "reference.target.joint_position": 0.2, "duration": 2}


def estimator(function):
    return type("Mine", (rd.Estimator,), {"estimate": lambda _, *given: function(*given)})


def test_a_kalman_filter_drives_lqr_and_is_consistent():
    """On a linear plant the textbook filter's NEES is one, if it gets the right samples and u."""

    class Kalman(rd.Estimator):
        def reset(self):
            self.x, self.P = np.zeros(4), 1e-6 * np.eye(4)
            self.A, self.B = self.model.linearize(self.x, np.zeros(2), self.dt)
            self.Q = self.model.noise_covariance(self.x, np.zeros(2), self.dt)

        def update(self, z):  # The name of a method that parts have.
            R = self.sensors["gps"].settings.std ** 2 * np.eye(2)
            K = self.P[:, :2] @ np.linalg.inv(self.P[:2, :2] + R)
            self.x, self.P = self.x + K @ (z - self.x[:2]), self.P - K @ self.P[:2]

        def estimate(self, t, measurements, u):
            if t:
                self.x, self.P = self.A @ self.x + self.B @ u, self.A @ self.P @ self.A.T + self.Q
            self.update(measurements["gps"]["position"])
            return self.x, self.P

    log = rd.simulate(
        {
            "model": {"type": "double_integrator", "process_noise": {"velocity": 0.1}},
            "sensors": {"state": None, "gps": {"measures": "position", "rate": 20, "std": 0.02}},
            "estimator": Kalman,
            "controller": "lqr",
            "reference": {"type": "state", "target": {"position": [2, 1]}},
            "duration": 40,
        }
    )
    assert log.truth["position"][-1] == pytest.approx((2, 1), abs=0.3)
    assert log.metrics["nees"] == pytest.approx(1, abs=0.3)


def test_it_gets_each_sample_once_as_new_and_waits_for_a_late_sensor():
    seen = []

    def estimate(t, measurements, u):
        slow = measurements["slow"]
        if slow["new"]:
            seen.append((slow["time"], *slow["joint_position"]))
        return {
            name: measurements["joint_states"][name]
            for name in ("joint_velocity", "joint_position")
        }

    sensor = {"measures": "joint_position", "rate": 10, "delay": 0.25}
    log = rd.simulate(PENDULUM, {"sensors.slow": sensor, "estimator": estimator(estimate)})
    logged = log.measurements["slow"]
    assert np.array_equal(seen, np.column_stack((logged["time"], logged["joint_position"])))
    assert not log.estimate["known"][log.time < 0.1].any() and log.estimate["known"][-1]
    assert log.truth["joint_position"][-1] == pytest.approx(0.2, abs=0.03)
    assert "nees" not in log.metrics


def from_odometry(t, measurements, u):
    odom, joints = measurements["odom"], measurements.get("joint_states", {})
    velocity = Rotation.from_quat(odom["orientation"]).apply(odom["velocity"])
    blocks = {name: joints[name] for name in ("joint_position", "joint_velocity") if name in joints}
    names = "position", "orientation", "angular_velocity"
    return {name: odom[name] for name in names} | {"velocity": velocity} | blocks


def test_a_free_bodys_covariance_is_scored():
    def estimate(*given):
        return from_odometry(*given), np.diag(np.repeat((0.01, 0.001, 0.03, 0.01), 3) ** 2)

    odom = {"rate": 250, "position_std": 0.01, "orientation_std": 0.001, "velocity_std": 0.03}
    overrides = {"sensors": {"imu": None, "odom": odom}, "estimator": estimator(estimate)}
    log = rd.simulate({"model": "quadrotor", "duration": 4}, overrides)
    assert log.truth["position"][-1] == pytest.approx((0, 0, 1), abs=0.05)
    assert log.metrics["nees"] == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_it_walks_a_quadruped_and_moves_an_arm():
    noise = dict.fromkeys(("position_std", "orientation_std", "velocity_std"), 0.002)
    given = {"sensors.odom": {"rate": 250, **noise}, "estimator": estimator(from_odometry)}
    log = rd.simulate("quadruped_trot", given | {"duration": 6, "expect": {}})
    assert log.passed and log.truth["position"][-1, 0] > 0.5

    def encoders(t, measurements, u):
        return [measurements["joint_states"][name] for name in ("joint_position", "joint_velocity")]

    arm = {"type": "urdf", "path": ROOT / "config/robots/arm.urdf"}
    log = rd.simulate({"model": arm, "reference": "sweep", "estimator": estimator(encoders)})
    assert log.metrics["joint_position_rmse"] < 0.02


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda *_: [0.0],
            r"shape (1,) at t = 0.000 s; it should return 2 numbers: joint_position",
        ),
        (lambda *_: "up", "Mine.estimate returned 'up'"),
        (lambda t, *_: [0, np.nan if t > 1 else 0], "joint_velocity"),
        (lambda *_: ([0, 0], np.eye(3)), "a covariance of shape (3, 3)"),
        (lambda *_: ([0, 0], -np.eye(2)), "a negative variance"),
        (lambda *_: {"joint_position": 0}, "returned no joint_velocity"),
        (lambda *_: {"angle": 0}, "the unknown key 'angle'"),
        (lambda t, given, u: given["joints"], "Choose from: joint_states"),
        (lambda *_: 1 / 0, "ZeroDivisionError: division by zero (" + __file__),
    ],
)
def test_a_mistake_stops_the_run_with_its_cause(function, message):
    assert message in rd.simulate(PENDULUM, {"estimator": estimator(function)}).failure


def test_a_class_must_be_an_estimator_and_estimate():
    with pytest.raises(rd.InputError, match=r"estimator.type: Estimator needs a method estimate"):
        rd.simulate(PENDULUM, {"estimator": rd.Estimator})
    with pytest.raises(rd.InputError, match=r"derived from rd\.Estimator"):
        rd.simulate(PENDULUM, {"estimator": "math:pi"})
