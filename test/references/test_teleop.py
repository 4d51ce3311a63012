"""teleop_twist_keyboard's messages and rviz's goals, on every robot that can take them."""

import numpy as np
import pytest
from helpers import ROOT, simulation
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import robot_dynamics as rd
from robot_dynamics.core.geometry.rotations import about_z, headings, wrap
from robot_dynamics.core.signals import Pose, Twist
from robot_dynamics.planning.spatial.paths import value_of
from robot_dynamics.planning.spatial.transitions import Limits
from robot_dynamics.robots.multirotor.references.piloting import Piloted

# What it sends for a key: forward, left, up [m/s] and yaw rate [rad/s].
KEYS = {
    "i": (0.5, 0, 0, 0),
    ",": (-0.5, 0, 0, 0),
    "u": (0.5, 0, 0, 1),
    "j": (0, 0, 0, 1),
    "J": (0, 0.5, 0, 0),
    "t": (0, 0, 0.5, 0),
    "b": (0, 0, -0.5, 0),
    "k": (0, 0, 0, 0),
}
BOAT = str(ROOT / "examples" / "boat" / "boat.yaml")
# Which of forward, left, up and yaw rate a kind of robot obeys.
POINT, WHEELS, LEGS, ROTORS = (1, 1, 0, 0), (1, 0, 0, 1), (1, 1, 0, 1), (1, 1, 1, 1)


class Driver:
    def __init__(self, scenario, overrides=None, after=3.0):
        self.run = simulation({"duration": 200, "expect": {}, **(overrides or {})}, scenario)
        self.model, self._physics = self.run.stack.model, self.run.stack.plant.physics
        self.run.advance(after)

    @property
    def odometry(self):
        """The true pose, and the twist in the body frame."""
        physics = self._physics
        return self.model.body.odometries(physics.x[None], physics.u, physics.p)[0]

    def press(self, key):
        forward, left, up, turn = KEYS.get(key, key)
        self.run.send("cmd_vel", Twist(0, np.array((forward, left, up, 0, 0, turn), dtype=float)))

    def hold(self, key, seconds=3.0):
        """Repeat a key, or none, at 25 Hz. Return the mean twist of the last second."""
        rows = []
        for _ in range(round(25 * seconds)):
            if key:
                self.press(key)
            self.run.advance(0.04)
            rows.append(self.odometry)
        assert not self.run.failure
        last = np.array(rows[-25:])  # A quadrotor leans, so its twist is levelled.
        unturn = Rotation.from_rotvec(np.outer(-headings(last[:, 3:7]), (0, 0, 1)))
        level = unturn * Rotation.from_quat(last[:, 3:7])
        return np.append(
            level.apply(last[:, 7:10]).mean(axis=0), level.apply(last[:, 10:])[:, 2].mean()
        )

    def goal(self, x, y, heading, seconds):
        self.run.send("goal_pose", Pose(0, np.array((x, y, 0, *about_z(heading)))))
        self.run.advance(seconds)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def alone(tmp_path, model):
    (path := tmp_path / "alone.yaml").write_text(f"model: {{type: {model}}}\nreference: cmd_vel")
    return str(path)


def assert_obeys(driver, axes, tolerance):
    for key in "iuj,Jtk":
        wanted, got = np.multiply(KEYS[key], axes), driver.hold(key)
        # Whatever is not on wheels slides outward in a turn, if it cannot push sideways.
        judged = [0, 2, 3] if key == "u" and axes == WHEELS else slice(None)
        assert_allclose(got[judged], wanted[judged], atol=tolerance, err_msg=key)
    driver.hold("i", 2)
    assert_allclose(driver.hold(None), 0, atol=tolerance, err_msg="silence")


# The tolerances cover each scenario's noise, and the slip of real feet.
@pytest.mark.parametrize(
    ("scenario", "axes", "tolerance"),
    [
        slow("unicycle_path", WHEELS, 0.03),
        slow("quadruped_srb", LEGS, 0.06),
        ("quadrotor_figure8", ROTORS, 0.04),
        slow(BOAT, WHEELS, 0.1),
        slow("diff_drive_base", WHEELS, 0.03),
        slow("range_localization", WHEELS, 0.03),
        slow("quadruped_teleop", LEGS, 0.06),
        slow("quadruped_trot", LEGS, 0.1),
        slow("quadrotor_waypoints", ROTORS, 0.04),
        slow("quadrotor_wind", ROTORS, 0.1),
    ],
)
@pytest.mark.parametrize("overrides", [{}, slow({"reference": "cmd_vel"})])
def test_the_keys_take_over_a_shipped_scenario(scenario, axes, tolerance, overrides):
    assert_obeys(Driver(scenario, overrides), axes, tolerance)


@pytest.mark.parametrize("model", ["single_integrator", slow("double_integrator")])
def test_a_point_takes_the_holonomic_keys_and_does_not_turn(tmp_path, model):
    assert_obeys(Driver(alone(tmp_path, model), after=0.5), POINT, 0.03)


@pytest.mark.slow
def test_the_barrier_guards_the_driver_and_a_goal_ends_the_drive():
    driver = Driver("safe_braking", {"initial.position": [3, 1.0]}, after=0.0)
    assert_allclose(driver.hold("J", 5), KEYS["J"], atol=0.05)
    assert_allclose(driver.hold((0, -0.5, 0, 0), 5), (0, -0.5, 0, 0), atol=0.05)
    driver.hold("i", 8)  # Straight at the first obstacle.
    assert 0 <= driver.run.log().metrics["clearance_min"] < 0.3
    driver.goal(1, -2, 0, 12)
    assert_allclose(driver.odometry[:2], (1, -2), atol=0.05)


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("ackermann_base", {}),
        slow("racing", {}),
        slow("racing", {"reference": "cmd_vel"}),
        slow("bicycle_path", {}),
        slow("bicycle_path", {"reference": "cmd_vel"}),
    ],
)
def test_a_car_steers_as_far_as_it_can_and_never_turns_on_the_spot(scenario, overrides):
    driver = Driver(scenario, overrides, after=1.5)
    assert_allclose(driver.hold("i", 5), KEYS["i"], atol=0.06)
    forward, left, _, turn = driver.hold("u")
    assert np.hypot(forward, left) == pytest.approx(0.5, abs=0.06)
    assert turn == pytest.approx(0.5 / driver.model.min_radius, rel=0.15)
    assert_allclose(driver.hold(","), KEYS[","], atol=0.06)
    for key in ("j", "J", "k", None):
        driver.hold("i", 1)
        assert_allclose(driver.hold(key, 2.5), 0, atol=0.06, err_msg=key)


@pytest.mark.parametrize("overrides", [{}, slow({"reference": "cmd_vel"})])
def test_the_dubins_car_only_steers(overrides):
    driver = Driver("dubins_tour", overrides)
    for key, turn in (("j", 1), ("k", 0), ("u", 1), (None, 0), (",", 0)):
        assert_allclose(driver.hold(key, 2.5), (1, 0, 0, turn), atol=0.02, err_msg=key)


@pytest.mark.parametrize("scenario", ["diff_drive_base", "quadrotor_hover"])
@pytest.mark.parametrize("timeout", [0.5, slow(4.0)])
def test_one_press_lasts_for_the_timeout(scenario, timeout):
    driver = Driver(scenario, {"reference.timeout": timeout})
    driver.press("i")
    assert_allclose(driver.hold(None, timeout + 2.5), 0, atol=0.02)
    assert driver.odometry[0] == pytest.approx(0.5 * timeout, abs=0.04)


@pytest.mark.parametrize("scenario", [slow("quadrotor_figure8"), "quadrotor_wind"])
def test_the_quadrotor_lands_stays_put_and_takes_off_again(scenario):
    driver = Driver(scenario)
    for key, seconds, height in (("t", 2, 1.25), ("i", 2, 0.25)):
        driver.hold("b", 5)
        landed = driver.odometry[:3]
        driver.hold(None, 4)
        assert_allclose(driver.odometry[:3], (*landed[:2], 0), atol=1e-6)
        driver.hold(key, seconds)
        driver.hold(None, 2)
        assert driver.odometry[2] == pytest.approx(height, abs=0.05)
    driver.hold("b")
    driver.goal(1, 1, 0, 6)
    assert_allclose(driver.odometry[:3], (1, 1, 1), atol=0.05)
    assert not any(driver.run.log().counts.get(part) for part in ("plant", "quadrotor_controller"))


def test_the_quadrotor_switches_between_goals_and_keys_at_its_height():
    driver = Driver("quadrotor_hover", {"reference": "cmd_vel"})
    driver.hold("t", 2)
    driver.hold("u", 2)
    driver.goal(3, 0, np.pi / 2, 6)
    assert_allclose(driver.odometry[:3], (3, 0, 2), atol=0.04)
    assert abs(wrap(headings(driver.odometry[None, 3:7])[0] - np.pi / 2)) < 0.03
    driver.goal(3, -8, np.pi / 2, 2.5)
    assert_allclose(driver.hold("i"), KEYS["i"], atol=0.04)
    driver.press((np.nan, 0, 0, 0))
    assert driver.hold((1e5, 0, 0, 0))[0] == pytest.approx(2.0, abs=0.1)
    log = driver.run.log()
    assert log.counts["plant"] == {"dropped cmd_vel": 1} and log.metrics["position_rmse"] < 0.03


@pytest.mark.parametrize("seed", range(5))
def test_any_commands_give_a_smooth_flight_within_limits_and_above_the_ground(seed):
    random, limits, dt = np.random.default_rng(seed), Limits(2.0, 2.5), 1e-6
    here, ramped = np.zeros((5, 4)), None
    for _ in range(60):
        twist = random.normal((0, 0, -1, 0), 2) * random.integers(0, 2, 4)
        path = Piloted(here, ramped, twist, 0.5, limits, 0.0)
        assert_allclose(value_of(path, 0.0)[:4], here[:4], atol=1e-12)
        for t in np.sort(random.uniform(0, random.choice((0.05, 2.0)), 8)):
            here = value_of(path, t)
            slope = (value_of(path, t + dt) - here) / dt
            assert_allclose(slope[:3], here[1:4], atol=0.01)
            assert here[0, 2] > -0.005 and np.linalg.norm(here[1, :3]) < 1.01 * limits.speed
        ramped = path.ramped(t)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["unicycle_path", "bicycle_path", BOAT])
def test_a_goal_takes_over_from_the_keys(scenario):
    driver = Driver(scenario)
    driver.hold("u", 2)
    driver.goal(-3, 4, 2.0, 40)
    assert_allclose(driver.odometry[:2], (-3, 4), atol=0.25)


def test_a_users_model_that_stands_still_misses_the_whole_commanded_twist():
    changes = {"reference": {"type": "velocity", "linear": 0.5, "angular": 0.3}, "expect": {}}
    changes |= {"controller.type": "none", "estimator.type": "truth", "model.process_noise": {}}
    log = rd.simulate(BOAT, changes | {"duration": 8, "score_after": 2})
    assert np.abs(log.truth["position"]).max() < 0.01
    assert log.metrics["linear_velocity_rmse"] == pytest.approx(0.5, abs=0.01)
    assert log.metrics["turn_rate_rmse"] == pytest.approx(0.3, abs=0.01)
    assert "lost its reference" in log.failure
