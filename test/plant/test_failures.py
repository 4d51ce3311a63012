"""Falls, crashes, leaving the track and losing the reference: in runs, and in episodes."""

import math
import re

import numpy as np
import pytest
from helpers import public_data, simulation
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.core.signals import Pose

G = 9.81
slow = pytest.mark.slow
DROP = {"controller": "none", "model.rotors": False, "allow": ["lost_reference"], "duration": 1}


def run(scenario, overrides):
    return rd.simulate(scenario, {**overrides, "expect": {}})


def when(log):
    return float(re.search(r"at t = (\d+\.\d+) s", log.failure)[1])


def scenario(folder, *elements):
    path = folder / "run.yaml"
    model = f"{{type: urdf, path: {write(folder, *elements).name}, floating: true}}"
    path.write_text(f"{{model: {model}, estimator: truth, duration: 2}}")
    return path


@pytest.fixture
def cart(tmp_path):
    """A tall box on four wheels."""
    elements = [link("base", 8.0, (0.3, 0.3, 0.1), shape='<box size="0.3 0.2 0.6"/>')]
    for i, (x, y) in enumerate([(0.15, 0.15), (0.15, -0.15), (-0.15, 0.15), (-0.15, -0.15)]):
        elements.append(link(f"w{i}", 0.3, (1e-3,) * 3, shape='<sphere radius="0.08"/>'))
        elements.append(joint(f"j{i}", "base", f"w{i}", extra=origin((x, y, -0.3))))
    return scenario(tmp_path, *elements)


@pytest.fixture
def lift(tmp_path):
    """A trunk on a thigh on a foot, which slide. The thigh can reach the ground."""
    stop = '<limit lower="0" upper="{}" effort="500" velocity="10"/>'
    up, below = (0, 0, 1), origin((0, 0, -0.5))
    return scenario(
        tmp_path,
        link("trunk", 5.0, (0.1,) * 3, shape='<sphere radius="0.05"/>'),
        link("thigh", shape='<sphere radius="0.05"/>'),
        link("foot", 2.0, (0.1,) * 3, shape='<box size="0.8 0.8 0.04"/>'),
        joint("hip", "trunk", "thigh", "prismatic", up, below + stop.format(0.3)),
        joint("knee", "thigh", "foot", "prismatic", up, below + stop.format(0.6)),
    )


@pytest.mark.parametrize("truth_rate", [1, 50])
def test_a_crash_fails_with_the_time_and_speed_of_a_free_fall(truth_rate):
    changes = {"initial.position": [0, 0, 2], "plant.truth_rate": truth_rate}
    log = run("quadrotor_hover", DROP | changes)
    assert not log.passed and log.outcome == "failed" and log.time[-1] == 1
    assert when(log) == pytest.approx(math.sqrt(2 * 2 / G), abs=1e-3)
    assert f"hit the ground at {math.sqrt(2 * 2 * G):.1f} m/s" in log.failure
    assert "allow: [crash]" in log.warnings[0]


@pytest.mark.parametrize(
    ("initial", "crashes"),
    [({}, False), ({"velocity": [6, 0, 0]}, True), ({"orientation": [3, 0, 0]}, True)],
    ids=["gentle", "skimming", "on its back"],
)
def test_a_low_drop_is_a_crash_only_if_it_is_fast_or_upside_down(initial, crashes):
    log = run("quadrotor_hover", DROP | {"initial": {"position": [0, 0, 0.1], **initial}})
    assert log.outcome == ("failed" if crashes else "completed")


def test_a_scenario_can_allow_one_kind_of_failure_and_no_other():
    high = DROP | {"initial.position": [0, 0, 2]}
    assert run("quadrotor_hover", high | {"allow": ["crash"]}).outcome == "completed"
    assert "crashed" in run("quadrotor_hover", high | {"allow": ["fall"]}).failure
    with pytest.raises(rd.InputError, match="allow"):
        run("quadrotor_hover", {"allow": ["falls"]})
    with pytest.raises(rd.InputError, match="cannot go on after a fall"):
        run("quadruped_srb", {"allow": ["fall"]})


def test_a_wheeled_base_that_tips_over_has_fallen(cart):
    log = run(cart, {"events": [{"at": 0.5, "twist": [6, 0, 0]}]})
    assert "tipped over" in log.failure and log.metrics["falls"] == 1
    tilt = 2 * np.arcsin(np.hypot(*log.truth["orientation"][:, :2].T))
    assert 0.5 < np.interp(when(log), log.time, tilt) < 1.6


@pytest.mark.parametrize(
    "changes",
    [
        {"events": [{"at": 0.5, "twist": [2, 0, 0]}]},
        {"initial.velocity": [3, 0, 0], "controller": "none"},
        {"initial.position": [0, 0, 1]},
        {"initial.orientation": [math.pi / 2, 0, 0]},
        {"initial": {"position": [0, 0, 30], "angular_velocity": [6, 0, 0]}},
        {"plant.ground": {"slope": 0.3}, "initial.orientation": [0, -0.3, 0]},
    ],
    ids=["rocks", "rolls", "hops", "lies", "flips in the air", "on a slope"],
)
def test_what_is_no_fall(cart, changes):
    log = run(cart, changes)
    assert log.outcome == "completed" and log.metrics["falls"] == 0


def test_a_jointed_robot_crashes_into_the_ground_or_a_wall(cart):
    log = run(cart, {"initial.position": [0, 0, 5.38]})
    assert "hit the ground" in log.failure
    assert when(log) == pytest.approx(math.sqrt(2 * 5 / G), abs=0.021)
    wall = {"boxes": [{"center": [1.5, 0, 1], "size": [1, 4, 2]}]}
    assert "a wall" in run(cart, {"initial.velocity": [6, 0, 0], "plant.ground": wall}).failure


def test_a_collapse_is_a_fall_and_a_squat_is_none(lift):
    tall = {"initial.joint_position": 0}
    assert "its trunk sank from 1.02 m" in run(lift, tall | {"controller": "none"}).failure
    points = [{"at": 1.5, "position": {"hip": 0.25, "knee": 0.35}}]
    squat = run(lift, tall | {"reference.points": points})
    assert squat.outcome == "completed" and squat.truth["position"][-1, 2] < 0.45


def test_a_ball_has_no_upright():
    log = run("bouncing_ball", {"initial": {"position": [0, 0, 4], "velocity": [3, 0, 0]}})
    assert log.outcome == "completed"


@slow
def test_a_ragdoll_passes_only_as_it_says_that_it_means_to_fall():
    assert rd.simulate("ragdoll").outcome == "passed"
    assert "fell" in rd.simulate("ragdoll", {"allow": []}).failure
    assert rd.simulate("ragdoll", {"allow": [], "expect.falls.min": 1}).outcome == "passed"


@slow
def test_a_limp_humanoid_falls():
    path = public_data("urdf/g1_29dof.urdf")
    model = {"type": "urdf", "path": path, "floating": True}
    changes = {"model": model, "initial": {}, "plant": {}, "allow": [], "duration": 3}
    assert "fell" in run("ragdoll", changes).failure


@slow
def test_a_quadruped_that_is_pushed_over_falls_and_one_that_never_gets_up_is_lost():
    log = run("quadruped_trot", {"events": [{"at": 3, "push": [0, 100, 0]}], "duration": 5})
    assert "fell" in log.failure and 3 < when(log) < 4
    assert "too low" in run("quadruped_trot", {"controller": "none", "duration": 5}).failure


def test_driving_into_an_obstacle_is_a_crash():
    changes = {"controller": "none", "initial.velocity": [4, 0], "model.process_noise": {}}
    changes |= {"obstacles": [{"center": [3, 0], "radius": 1}], "duration": 1}
    log = run("safe_braking", changes)
    assert "obstacle" in log.failure and when(log) == pytest.approx(2.05 / 4, abs=2e-3)


def test_a_vehicle_leaves_the_track_when_its_side_crosses_the_edge(tmp_path):
    rows = "".join(f"{x},0,1,1\n" for x in range(12))
    (tmp_path / "lane.csv").write_text(f"x_m,y_m,w_tr_right_m,w_tr_left_m\n{rows}")
    lane = {"reference.path": tmp_path / "lane.csv", "model.process_noise": {}, "duration": 2}
    for shift, failure in ((0.9, ""), (0.95, "the vehicle left the track at t = 1.001 s")):
        events = [{"at": 1, "shift": {"position": [0, shift]}}]
        log = run("unicycle_path", lane | {"events": events, "estimator": "truth"})
        assert log.failure == failure


@slow
def test_a_car_that_meets_ice_leaves_the_track():
    log = run("racing", {"events": [{"at": 5, "parameters": {"friction": 0.15}}], "duration": 20})
    assert "left the track" in log.failure and log.metrics["track_margin_min"] < 0


@slow
def test_a_circle_that_needs_too_much_tilt_is_warned_of_and_lost():
    circle = {"type": "circle", "radius": 8, "period": math.tau * 8 / 12.9}
    log = run("quadrotor_hover", {"reference": circle, "estimator": "truth", "duration": 30})
    assert "max_tilt" in log.warnings[0] and "lost its reference" in log.failure


def test_drag_counts_in_the_thrust_that_a_path_needs():
    """In a steady climb at v, the thrust T has to match m g + 4 k_z v √(T / 4 k_f)."""
    from robot_dynamics.robots.multirotor.airframe import Airframe
    from robot_dynamics.robots.multirotor.references.feasibility import problems

    model = rd.model("quadrotor", preset="crazyflie")
    top = (model.max_thrust - model.weight) / (4 * 7.553e-7 * 2500)
    for share in (0.97, 1.03):
        values = np.zeros((1, 5, 3))
        values[0, :2, 2] = 5.0, share * top
        assert bool(problems(Airframe(model, model.state()), 0.0, np.zeros(1), values)) == (
            share > 1
        )


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("quadrotor_hover", {"plant.parameters.max_rotor_speed": 400}, "on the ground"),
        ("unicycle_path", {"controller": "none"}, "velocity"),
        ("arm_tracking", {"plant.parameters.max_effort": 0.5}, "joint"),
        pytest.param("pendulum_swingup", {"plant.parameters.max_torque": 0.3}, "rad", marks=slow),
    ],
)
def test_a_robot_that_cannot_follow_has_lost_its_reference(name, changes, cause):
    log = run(name, changes | {"duration": 12 if "swing" in name else 7, "estimator": "truth"})
    assert "lost its reference" in log.failure and cause in log.failure


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("quadrotor_recovery", {"estimator": "truth"}),
        ("quadrotor_hover", {"events": [{"at": 3, "push": [6, 0, 0]}], "estimator": "truth"}),
        pytest.param(
            "quadrotor_hover",
            {"events": [{"at": 2, "shift": {"position": [15, 0, 0]}}]},
            marks=slow,
        ),
        ("safe_braking", {"reference.target.position": [500, 0], "controller": "lqr"}),
        (
            "safe_braking",
            {"reference.target": {}, "initial.velocity": [-9, 0], "controller": "lqr"},
        ),
    ],
    ids=["upside down", "pushed", "moved", "a far goal", "overshoot"],
)
def test_a_robot_on_its_way_has_lost_nothing(name, changes):
    log = run(name, changes | {"obstacles": [], "duration": 8})
    assert log.outcome == "completed", log.failure
    assert log.metrics["position_error_max"] > 0.5


@pytest.mark.parametrize(("impulse", "lost"), [(20, True), (0.5, False)])
def test_a_run_that_ends_far_from_its_reference_has_lost_it(impulse, lost):
    changes = {"initial.position": [0, 0, 30], "estimator": "truth", "duration": 2}
    log = run("quadrotor_hover", changes | {"events": [{"at": 1.2, "push": [impulse, 0, 0]}]})
    assert (log.metrics["position_error_final"] > 3) == lost
    assert ("lost its reference" in log.failure) == lost


@pytest.mark.parametrize(("top", "lost"), [(0.01, True), (2.0, False)])
def test_a_base_that_does_not_turn_as_asked_has_lost_its_reference(top, lost):
    twist = {"type": "velocity", "linear": 0.0, "angular": -1.5}
    changes = {"reference": twist, "plant.parameters.max_yaw_rate": top, "duration": 5}
    assert ("turn rate" in run("diff_drive_base", changes).failure) == lost


def test_a_pole_that_starts_just_beyond_the_tolerance_and_drops_has_lost_its_reference():
    upright = {"type": "state", "target": {"joint_position": [3.1416]}}
    changes = {"reference": upright, "initial.joint_position": [2.5], "model.max_torque": 1}
    changes |= {"score_after": 0, "estimator": "truth", "duration": 11}
    assert "lost its reference" in run("pendulum_swingup", changes).failure


@slow
def test_a_new_goal_is_not_lost_while_the_robot_sets_off():
    slowly = {"model.max_acceleration": 0.02, "controller": "lqr", "obstacles": []}
    sim = simulation(slowly | {"reference.target": {}, "expect": {}, "duration": 6}, "safe_braking")
    sim.advance(1.0)
    sim.send("goal_pose", Pose(0, np.array([30.0, 0, 0, 0, 0, 0, 1])))
    sim.advance()
    assert sim.log().outcome == "completed"


def test_a_pole_that_drops_and_keeps_swinging_past_the_top_has_lost_its_reference():
    upright = {"type": "state", "target": {"joint_position": [0, 3.1416]}}
    changes = {"reference": upright, "initial.joint_position": [0, 3.1], "controller": "none"}
    log = run(
        "cart_pole_swingup", changes | {"score_after": 0, "estimator": "truth", "duration": 7}
    )
    assert "lost its reference" in log.failure


@slow
def test_a_racing_car_that_stands_still_has_lost_its_reference():
    assert (
        "stands still" in run("racing", {"controller": "none", "duration": 4, "events": []}).failure
    )


@slow
def test_a_base_that_rocks_on_its_chassis_has_not_fallen(cart):
    changes = {"model.path": public_data("wheeled/turtlebot4.urdf"), "duration": 3}
    log = run(cart, changes | {"events": [{"at": 1, "twist": [1.5, 0, 0]}]})
    assert log.metrics["tilt_max"] > 0.5 and log.outcome == "completed"


def test_a_mechanism_without_a_task_may_swing_freely(tmp_path):
    (tmp_path / "free.yaml").write_text("{model: pendulum, controller: none, duration: 8}")
    log = rd.simulate(tmp_path / "free.yaml", {"initial.joint_velocity": [9]})
    assert log.outcome == "completed"


def episode_end(name, overrides, action=0.0, **options):
    pytest.importorskip("gymnasium")
    envs = rd.make_vector_env(name, 2, overrides, **options)
    envs.reset(seed=0)
    for step in range(1, 10_000):
        _, _, terminated, truncated, _ = envs.step(np.full(envs.action_space.shape, action))
        if (terminated | truncated).any():
            return step * envs.dt if terminated.any() else None


@pytest.mark.parametrize("rate", [2, 50])
def test_an_episode_ends_at_the_step_in_which_the_run_fails(cart, rate):
    tipping = {"initial.angular_velocity": [20, 0, 0], "controller": "none"}
    dropped = DROP | {"initial.position": [0, 0, 2]}
    for name, changes, action in ((cart, tipping, 0), ("quadrotor_hover", dropped, (-1, 0, 0, 0))):
        failed = when(run(name, changes))
        ended = episode_end(name, changes, action, rate=rate)
        assert ended == pytest.approx(math.ceil(failed * rate - 1e-6) / rate)
        allowed = changes | {"allow": ["fall", "crash"]}
        assert episode_end(name, allowed, action, rate=rate) is None


@slow
def test_an_episode_ends_off_the_track_or_far_from_the_reference_but_not_before_a_swing_up():
    assert episode_end("racing", {}, (0.5, 0.3)) < 10
    assert 3 < episode_end("unicycle_path", {}) < 6
    assert episode_end("pendulum_swingup", {"score_after": 0, "duration": 10}) is None
