import math

import numpy as np
import pytest
import rotorpy_bridge
from helpers import distance, public_data, simulation, stack

import robot_dynamics as rd
from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.signals import EMPTY, Odometry, Pose, Trajectory
from robot_dynamics.results.body_errors import tilts

PRESETS = {"crazyflie": 0.03, "hummingbird": 0.5}
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]


def random_vehicle(seed):
    """From 30 g to 5 kg, with 1.6 to 6 times its weight in thrust and up to 150 ms of lag."""
    uniform = np.random.default_rng(seed).uniform
    mass = (0.03, 5.0)[seed] if seed < 2 else math.exp(uniform(math.log(0.03), math.log(5)))
    arm, top = 0.2 * mass ** (1 / 3) * uniform(0.7, 1.5), uniform(600, 1200) * mass**-0.2
    k = uniform(1.6, 6) * mass * 9.81 / (4 * top**2)
    return {
        "type": "quadrotor",
        "mass": mass,
        "arm_length": arm,
        "inertia": mass * arm**2 * uniform(0.15, 0.4) * np.array([1, 1.1, 1.9]),
        "thrust_coefficient": k,
        "moment_coefficient": k * arm * uniform(0.04, 0.2),
        "motor_lag": math.exp(uniform(math.log(0.005), math.log(0.15))),
        "max_rotor_speed": top,
        "rotor_drag": uniform(0.1, 0.6, 2) * math.sqrt(mass * k / (4 * 9.81)),
    }


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("estimator", ["inertial", "vehicle"])
@pytest.mark.parametrize("path", ["default", "crazyswarm"])
def test_flies_the_eight_on_its_estimate(path, estimator, seed):
    overrides = {"seed": seed, "estimator.model": estimator}
    if path == "crazyswarm":
        overrides["reference"] = {"type": "file", "path": public_data("trajectories/figure8.csv")}
    log = rd.simulate("quadrotor_figure8", overrides)
    assert log.passed and np.ptp(log.truth["position"], axis=0) == pytest.approx([2, 1, 1], abs=0.1)
    assert np.sqrt(np.mean(distance(log) ** 2)) == pytest.approx(log.metrics["position_rmse"])
    assert log.metrics["position_rmse"] <= 0.03
    assert log.metrics["estimate_position_rmse"] < 0.5 * log.metrics["sensor_position_rmse"]


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(s, marks=pytest.mark.slow) for s in range(2, 30))]
)
def test_flies_any_vehicle_untuned(seed):
    vehicle = random_vehicle(seed)
    overrides = {"model": vehicle, "duration": 8, "seed": seed}
    assert rd.simulate("quadrotor_figure8", overrides).metrics["position_rmse"] < 0.03
    heavy = rd.simulate(
        "quadrotor_hover", overrides | {"plant.parameters.mass": 1.2 * vehicle["mass"]}
    )
    assert distance(heavy, after=3).max() < 0.03
    windy = rd.simulate("quadrotor_hover", overrides | {"events": [{"at": 3, "wind": [3, 4, 0]}]})
    assert distance(windy, after=6).max() < 0.03


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("at", [0, 4])
@pytest.mark.parametrize("change", ["mass", "wind"])
def test_is_back_on_the_eight_three_seconds_after_a_change(preset, at, change):
    event = (
        {"wind": [0, 5, 0]} if change == "wind" else {"parameters": {"mass": 1.2 * PRESETS[preset]}}
    )
    overrides = {"model.preset": preset, "duration": 10, "events": [{"at": at, **event}]}
    assert distance(rd.simulate("quadrotor_figure8", overrides), after=at + 3).max() < 0.03


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("direction", np.linspace(0, math.pi, 5)[:-1])
def test_recovers_from_upside_down(preset, direction):
    s, c = math.sin(math.radians(89)), math.cos(math.radians(89))
    turned = [s * math.cos(direction), s * math.sin(direction), 0, c]
    log = rd.simulate("quadrotor_recovery", {"model.preset": preset, "initial.orientation": turned})
    assert log.passed and log.metrics["tilt_max"] > 3.1
    assert log.truth["position"][:, 2].min() >= 3 - 1.5


@pytest.mark.parametrize(
    "overrides",
    [
        {"model.command_delay": 0.05},
        {"sensors.imu.delay": 0.03, "sensors.odom.delay": 0.1},
        {"plant.parameters.command_delay": 0.03, "controller.delay": 0.03},
        {"plant.parameters.motor_lag": 0.11},
        {"plant.process_noise": {"velocity": 0.05, "angular_velocity": 0.5}},
        {"sensors.imu.dropout": 0.3, "sensors.odom.dropout": 0.5},
        {"sensors.imu": None},
        {"model.rotors": False},
        {"model.motor_lag": 0},
        {"controller.rate": 50},
        {"reference.period": math.pi, "reference.yaw": math.pi},
        {"estimator": "truth"},
        {"plant.ground": -4, "plant.rate": 500},
    ],
    ids=str,
)
def test_tracks_under_other_conditions(overrides):
    assert rd.simulate("quadrotor_figure8", overrides | {"duration": 8}).passed


def test_rejects_a_constant_torque():
    events = [{"at": 2, "twist": [0.5, -0.3, 0.1], "duration": 10}]
    log = rd.simulate("quadrotor_hover", {"events": events, "duration": 6, "estimator": "truth"})
    assert distance(log, after=5).max() < 1e-3


def test_keeps_to_its_tilt_limit_and_does_not_wind_up():
    overrides = {
        "controller.max_tilt": 0.3,
        "events": [{"at": 3, "push": [5, 0, 0], "duration": 2}],
    }
    log = rd.simulate("quadrotor_hover", overrides | {"duration": 16})
    assert tilts(log.truth["orientation"]).max() < 0.35
    assert distance(log).max() > 3 and distance(log)[-1] < 0.03
    assert log.truth["position"][:, 0].min() > -0.3


def test_a_goal_from_rviz_keeps_the_height():
    run = simulation({"duration": 8})
    run.advance(3)
    run.send("goal_pose", Pose(0, np.array([2, -1, 0, 0, 0, 1, 0.0])))
    run.send("goal_pose", Pose(0, np.full(7, np.nan)))
    run.advance()
    log = run.log()
    assert log.truth["position"][-1] == pytest.approx([2, -1, 1], abs=0.03)
    assert abs(headings(log.truth["orientation"])[-1]) == pytest.approx(math.pi, abs=0.02)
    assert distance(log).max() < 0.04
    assert log.counts["plant"] == {"dropped goal_pose": 1}


def test_flies_a_trajectory_message_on_time():
    run = simulation({"duration": 10})
    run.advance(3)
    points = [[0, 0, 1], [1, 0, 1.5], [1, 1, 1]]
    poses = np.array([[[*point, 0, 0, 0, 1]] for point in points], dtype=float)
    run.send(
        "trajectory", Trajectory(0, ("base_link",), (0, 2 * 10**9, 4 * 10**9), poses, EMPTY, EMPTY)
    )
    run.advance()
    np.testing.assert_allclose(run.log().truth["position"][[150, 250, 350]], points, atol=0.03)


def point(seconds, position, velocity=None, acceleration=None):
    poses = np.array([[[*position, 0, 0, 0, 1]]], dtype=float)
    twists = [
        EMPTY if v is None else np.array([[[*v, 0, 0, 0]]], dtype=float)
        for v in (velocity, acceleration)
    ]
    return Trajectory(0, ("base_link",), (seconds * 10**9,), poses, *twists)


def test_a_single_point_is_reached_at_its_time():
    run = simulation({"duration": 10})
    run.advance(3)
    run.send("trajectory", point(6, [1, 0, 1]))
    run.advance()
    assert run.log().truth["position"][[300, 450], 0] == pytest.approx([0.5, 1], abs=0.02)


def test_streamed_setpoints_are_tracked_with_their_feed_forward():
    run = simulation({"duration": 12})
    run.advance(3)
    while not run.finished:
        c, s = math.cos(run.now / 1e9), math.sin(run.now / 1e9)
        run.send("trajectory", point(0, [c, s, 1], [-s, c, 0], [-c, -s, 0]))
        run.advance(0.05)
    assert run.log().truth["position"][-1] == pytest.approx(
        [math.cos(12), math.sin(12), 1], abs=0.03
    )


def restart_controller(run):
    """Reset it in the middle of a run, and wire its new buffers to the other parts."""
    scheduler, last = run._scheduler, len(run.stack.estimator_and_controllers)
    scheduler.parts[last].reset()
    scheduler._nodes = (*scheduler._nodes[:last], scheduler._node(last))
    scheduler.attach(scheduler.parts[last])


def test_a_restarted_controller_joins_the_reference_smoothly_and_finds_a_missed_goal():
    run = simulation({"duration": 14})
    run.advance(3)
    run.send("goal_pose", Pose(0, np.array([3, -2, 2, 0, 0, 0, 1.0])))
    run.advance(2)
    restart_controller(run)
    run.advance()
    log = run.log()
    assert log.truth["position"][-1] == pytest.approx([3, -2, 2], abs=0.03)
    assert distance(log).max() < 0.15 and log.counts == {
        "quadrotor_controller": {"missed goals": 1}
    }


@pytest.mark.parametrize(
    "overrides",
    [{"model.gravity": 1.62}, {"initial": {"position": [0, 0, 1.5], "velocity": [0, 0, -3]}}],
    ids=["on the moon", "thrown at the ground"],
)
def test_planned_moves_can_be_flown(overrides):
    log = rd.simulate(
        "quadrotor_figure8", overrides | {"model.preset": "hummingbird", "duration": 10}
    )
    assert not log.warnings and distance(log, after=7).max() < 0.05


def test_a_plant_too_heavy_to_fly_says_so_and_a_preset_replaces_the_truth():
    log = rd.simulate("quadrotor_figure8", {"plant.parameters.mass": 0.06, "duration": 1})
    assert "too little to fly" in log.warnings[0]
    truth = rd.model("quadrotor", preset="crazyflie", gravity=9).with_parameters(
        {"preset": "hummingbird"}
    )
    assert (truth.parameters.mass, truth.parameters.gravity) == (0.5, 9)


@pytest.mark.parametrize(
    ("preset", "shape", "w", "theirs"),
    [
        ("hummingbird", "figure8", 2, 0.0804),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("crazyflie", "circle", 1, 0.0107),
                ("crazyflie", "circle", 2, 0.134),
                ("crazyflie", "figure8", 1, 0.048),
                ("crazyflie", "figure8", 2, 0.416),
                ("hummingbird", "circle", 1, 0.0528),
                ("hummingbird", "circle", 2, 0.0332),
                ("hummingbird", "figure8", 1, 0.0392),
            ]
        ),
    ],
)
def test_flies_rotorpys_plant_ten_times_closer_than_its_own_controller(preset, shape, w, theirs):
    """`theirs` is the RMSE of its SE3 controller, which the benchmarks measure again."""
    pytest.importorskip("rotorpy")
    assert rotorpy_bridge.tracking_rmse(preset, shape, w, ours=True) <= theirs / 10


def test_nan_estimates_repeat_the_last_command_briefly_and_then_give_the_safe_input():
    controller = stack({"initial.position": [0, 0, 1]}).estimator_and_controllers[-1]
    controller.reset()
    thrusts = []
    for k in range(100):
        pose = np.array([0, 0, 1 if k == 0 else np.nan, 0, 0, 0, 1.0])
        estimate = Odometry(k * 4_000_000, pose, np.zeros(6), np.zeros((6, 6)), np.zeros((6, 6)))
        controller.receive("odometry/filtered", estimate, estimate.stamp)
        thrusts.append(controller.update(estimate.stamp)[0][1].force[2])
    assert thrusts == pytest.approx([0.5 * 9.81] * 63 + [0] * 37)
    assert controller.health.counts == {"dropped odometry/filtered": 99}
