"""LQR, MPC, the barrier filter and consensus, in closed loop."""

import numpy as np
import pytest
from helpers import JOINTED, SIMULATED, simulation, stack
from numpy.testing import assert_allclose

import robot_dynamics as rd
from robot_dynamics.core import registry
from robot_dynamics.core.signals import Pose
from robot_dynamics.results.log import Log

CLASSIC = [name for name in SIMULATED if not name.startswith(("quad", *JOINTED))]
DRIVEN = {"duration": 20, "reference": {"type": "velocity", "linear": 0.6, "angular": 0.2}}


def run(tmp_path, text, **overrides):
    (tmp_path / "run.yaml").write_text(text)
    return rd.simulate(tmp_path / "run.yaml", overrides)


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIC)
def test_ten_seeds_pass_with_a_consistent_filter(name):
    overrides = DRIVEN if name.endswith("_base") else {}
    logs = [rd.simulate(name, {**overrides, "seed": seed}) for seed in range(10)]
    assert [log.metrics for log in logs if not log.passed] == []
    assert 0.7 < np.mean([log.metrics["nees"] for log in logs]) < 1.3


@pytest.mark.parametrize("name", [n for n in registry.TYPES["model"] if not n.startswith("quad")])
def test_each_model_alone_is_a_scenario(tmp_path, name):
    log = run(tmp_path, f"model: {{type: {name}}}\nduration: 2")
    assert log.passed and not log.warnings and log.metrics["nees"] < 3


@pytest.mark.parametrize("controller", ["lqr", "mpc"])
def test_they_fly_a_quadrotor_too(controller):
    overrides = {"controller": controller, "duration": 6, "expect": {}}
    assert rd.simulate("quadrotor_figure8", overrides).metrics["position_rmse"] < 0.05


@pytest.mark.parametrize("name", ["pendulum", "cart_pole"])
def test_mpc_swings_up_within_the_limits_and_recovers_from_a_knock(name):
    knock = [{"at": 9, "shift": {"joint_velocity": 0.2}}]
    log = rd.simulate(f"{name}_swingup", {"controller": "mpc", "events": knock, "score_after": 12})
    assert log.passed and np.abs(log.truth["joint_velocity"][log.time > 9]).max() > 0.1


def test_the_pendulums_motor_is_too_weak_to_lift_it():
    p = stack(scenario="pendulum_swingup").model.parameters
    assert p.max_torque < p.mass * p.gravity * p.length / 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["pendulum", "cart_pole", "acrobot", "pendubot"])
def test_other_linkages_swing_up_untuned(name, seed):
    mass, length, a, b = np.exp(np.random.default_rng(seed).uniform(-1, 0.5, 4)).tolist()
    weight = 9.81 * mass
    model = {
        "pendulum": {"mass": mass, "length": length, "max_torque": 0.2 * a * weight * length}
        | {"damping": 0.02 * mass * length**2},
        "cart_pole": {"cart_mass": mass, "pole_length": length, "rail": length * (0.6 + a)},
    }.get(
        name,
        {"masses": [mass, mass * a], "lengths": [length, length * (0.5 + b)]}
        | {"max_torque": 0.6 * weight * (1 + a) * length},
    )
    log = rd.simulate(f"{name}_swingup", {"model": model, "duration": 25, "score_after": 20})
    assert log.passed, log.metrics


def test_the_spacecraft_tumbles_before_it_points():
    log = rd.simulate("spacecraft", {"duration": 12})
    assert log.truth["angular_velocity"][:, 1].min() < -1.9 and not log.command["torque"][:-1].any()


def test_a_goal_moves_a_state_reference():
    running = simulation({"duration": 8, "obstacles": [], "controller": "mpc"}, "safe_braking")
    running.send("goal_pose", Pose(0, np.array([1, -2, 0, 0, 0, 0, 1.0])))
    running.advance()
    assert_allclose(running.log().truth["position"][-1], (1, -2), atol=0.05)


def test_without_the_barrier_the_same_command_collides():
    reckless = stack(scenario="safe_braking").scenario.controller[:1]
    assert rd.simulate("safe_braking", {"controller": reckless}).metrics["clearance_min"] < -0.1


@pytest.mark.parametrize("seed", range(4))
def test_the_barrier_holds_in_random_fields_of_obstacles(seed):
    random = np.random.default_rng(seed)
    balls = [
        {"center": random.uniform((4, -3), (14, 3)).tolist(), "radius": random.uniform(0.3, 1.5)}
        for _ in range(8)
    ]
    overrides = {"obstacles": balls, "duration": 10, "model.max_acceleration": 0.5 + 2 * seed}
    log = rd.simulate("safe_braking", overrides)
    assert log.metrics["clearance_min"] > 0 and log.metrics["input_peak"] <= 1 and not log.counts
    assert log.truth["position"][:, 0].max() > 2


@pytest.mark.parametrize("model", ["single_integrator", "unicycle", "kinematic_bicycle"])
def test_the_barrier_stops_other_models_at_a_wall(tmp_path, model):
    text = f"""
model: {{type: {model}}}
reference: {{type: velocity, linear: 1.0}}
obstacles: [{{center: [4, 0], radius: 1}}]
controller: [{{type: lqr}}, {{type: barrier}}]
duration: 7
"""
    assert 0 < run(tmp_path, text).metrics["clearance_min"] < 0.3


def test_the_barrier_bounds_a_spacecrafts_spin():
    bounds = {"angular_velocity.z": [-0.1, 0.1]}
    chain = [{"type": "lqr"}, {"type": "barrier", "bounds": bounds, "margin": 0.01}]
    log = rd.simulate("spacecraft", {"controller": chain, "initial": {}, "duration": 5})
    assert 0.08 < log.truth["angular_velocity"][:, 2].max() < 0.1


def test_consensus_keeps_the_centre_and_needs_no_one_to_know_it(tmp_path):
    log = rd.simulate("formation", {"model.max_speed": None, "duration": 10})
    assert log.robots == [f"robot{i}" for i in range(1, 9)]
    positions = log.truth["position"]
    centre = positions[0].mean(axis=0)
    assert np.linalg.norm(centre) > 0.2
    assert_allclose(np.linalg.norm(positions[-1] - centre, axis=1), 2.0, atol=0.06)
    log.save(tmp_path)
    assert np.array_equal(Log.load(tmp_path).truth["position"], positions)


def test_a_robot_hears_only_its_neighbours():
    team = stack({"robots.robot1.controller.neighbors": ["robot5"]}, "formation")
    heard = {
        part.name: {c.name.split("/")[0] for c in part.inputs if c.name.endswith("state/filtered")}
        for part in team.estimator_and_controllers
    }
    assert heard["robot1/controller"] == {"robot1", "robot5"}
    assert heard["robot8/controller"] == {"robot7", "robot8", "robot1"}


@pytest.mark.parametrize(
    ("scenario", "overrides", "message"),
    [
        ("unicycle_path", {"reference.type": "state"}, "controller: .* not controllable"),
        ("pendulum_swingup", {"reference.duration": 1}, "found no way to this state in 1 s"),
        ("pendulum_swingup", {"reference": "circle"}, "is for planar or flying robots"),
        ("pendulum_swingup", {"events": [{"at": 1, "push": [1, 0, 0]}]}, "feels no push.*shift"),
        ("pendulum_swingup", {"controller.state_weights.angle": 1}, "angle: unknown name"),
        ("safe_braking", {"controller": "barrier"}, "filters one controller before it"),
        ("safe_braking", {"obstacles.0.center": [1]}, r"obstacles.0.center: .* give \[x, y\]"),
        ("dubins_tour", {"reference.turning_radius": 0.5}, "tighter than the vehicle's R_min"),
        ("quadruped_srb", {"controller": "mpc"}, "contacts cannot be linearised"),
        ("formation", {"robots": 5000}, "give 1 to 200"),
        ("formation", {"robots": ["a b", "c"]}, "no namespace"),
        ("formation", {"robots.robot2.initial.speed": 1}, "robots.robot2.initial.speed: unknown"),
        ("formation", {"controller.neighbors": ["bob"]}, "no robot 'bob'"),
    ],
)
def test_bad_input_names_the_cause(scenario, overrides, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate(scenario, overrides)
