"""URDF quadrupeds, walking on their own sensors."""

import math
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROBOTS, public_data, simulation, stack
from quadrupeds import froude_speed, random_quadruped, walk

import robot_dynamics as rd
from robot_dynamics.robots.legged.control.mpc import QuadrupedMpc

SLOPE = math.radians(15)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def seeds(count):
    return pytest.mark.parametrize("seed", [0, *map(slow, range(1, count))])


def assert_keeps_pace(log, linear, angular):
    """No fall, and the mean velocity within 10%."""
    found = log.metrics
    assert not log.failure and not found["falls"], log.warnings
    means = [found[name] for name in ("forward_velocity", "sideways_velocity", "yaw_rate")]
    wanted = np.array((*linear, angular))
    assert np.abs(means - wanted).max() < max(0.1 * np.abs(wanted).max(), 0.06)


def assert_holds(log, linear=(0, 0), angular=0):
    """The pace is kept, and the estimate is within its figures."""
    assert_keeps_pace(log, linear, angular)
    found = log.metrics
    assert found["estimate_velocity_rmse"] < 0.05 and found.get("estimate_drift", 0) < 0.02


FAST = [((2, 0), 0), ((0, 0.8), 0), ((0, 0), 4)]


@pytest.mark.parametrize(("linear", "angular"), FAST)
def test_a_go2_goes_fast(linear, angular):
    assert_holds(walk("go2", linear, angular), linear, angular)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("linear", "angular"), [*FAST, ((2.5, 0), 0)])
def test_for_twenty_seconds(linear, angular, seed):
    log = walk("go2", linear, angular, duration=23, score_after=3, seed=seed)
    assert_holds(log, linear, angular)
    assert abs(log.estimate["position"][-1, 2] - log.truth["position"][-1, 2]) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("linear", [(3, 0), (0, 1)])
def test_at_the_edge_of_its_envelope_it_stays_up_and_keeps_pace(linear, seed):
    """Here the estimate is past its figures: docs/benchmarks.md says by how much."""
    assert_keeps_pace(walk("go2", linear, duration=23, score_after=3, seed=seed), linear, 0)


@pytest.mark.parametrize("phase", [0, 3, *map(slow, (1, 2, 4, 5, 6, 7))])
@seeds(5)
def test_a_side_push_at_any_phase(phase, seed):
    push = {"at": 2 + 0.3 * phase / 8, "push": [0, 20, 0]}
    assert_holds(walk("go2", (0.5, 0), events=[push], score_after=3.5, seed=seed), (0.5, 0))


STEPS = [{"center": [1.5 + i, 0, 0.02], "size": [0.5, 4, 0.04]} for i in range(2)]
STAIRS = [{"center": [6, 0, 0.02 + 0.04 * i], "size": [5 - 0.6 * i, 4, 0.04]} for i in range(4)]


@pytest.mark.parametrize(
    "hardship",
    [
        {"plant.ground.slope": SLOPE, "initial.orientation": [0, -SLOPE, 0]},
        {"plant.ground.slope": -SLOPE, "initial.orientation": [0, SLOPE, 0]},
        {"plant.ground.boxes": STEPS + STAIRS, "duration": 12},
        {"plant.parameters.payload.base": 4},
        {"plant.parameters.friction": 0.4},
        {"plant.parameters.command_delay": 0.004, "model.kp": 0, "model.kd": 0},
    ],
    ids=["up", "down", "steps", "payload", "slippery", "late torques alone"],
)
@seeds(5)
def test_a_go2_is_not_told(hardship, seed):
    assert_holds(walk("go2", (0.8, 0), seed=seed, **hardship), (0.8, 0))


def test_the_body_follows_a_ramp_that_it_walks_onto():
    middle = 1 + 3 * math.cos(SLOPE), 0, 3 * math.sin(SLOPE) - 0.05 / math.cos(SLOPE)
    ramp = {"center": middle, "size": [6, 3, 0.1], "orientation": [0, -SLOPE, 0]}
    log = walk(None, (0.7, 0), duration=7, **{"plant.ground.boxes": [ramp]})
    pitches = -2 * np.arcsin(log.truth["orientation"][log.time > 5, 1])
    assert pitches.mean() == pytest.approx(SLOPE, abs=0.02) and not log.metrics["falls"]


@seeds(5)
def test_every_gait_and_the_switches_between_them(seed):
    gaits = ["walk", "trot", "flying_trot", "pace", "bound", "pronk", "walk", "bound", "trot"]
    gaits = gaits if not seed else list(np.random.default_rng(seed).permutation(gaits))
    commands = [{"at": 1 + 1.5 * i, "linear": [0.5, 0], "gait": g} for i, g in enumerate(gaits)]
    task = {"type": "schedule", "commands": commands}
    assert_holds(walk("go2", reference=task, duration=14.5, seed=seed), (0.5, 0))


@pytest.mark.parametrize("heading", [3.0, *map(slow, (0.0, 1.2, -2.0))])
def test_it_stops_and_stands_still_at_any_heading(heading):
    commands = [
        {"at": 1, "linear": [1, 0], "angular": 0.3},
        {"at": 3, "linear": [0, 0], "angular": 0},
    ]
    task = {"reference": {"type": "schedule", "commands": commands}, "duration": 7}
    log = walk("go2", **task, **{"initial.orientation": [0, 0, heading]})
    still = log.time > 5.5
    assert (log.truth["foot_force"][still, 2::3] > 10).all()
    assert np.abs(log.truth["angular_velocity"][still]).max() < 0.1
    assert np.ptp(log.truth["position"][still], axis=0).max() < 0.003


@pytest.mark.parametrize("name", ["a1", "solo12", "anymal_c"])
@seeds(5)
def test_other_robots_trot_and_turn_untuned(name, seed):
    speed = froude_speed(public_data(f"urdf/{name}.urdf"))
    assert_holds(walk(name, (speed, 0), seed=seed), (speed, 0))
    assert_holds(walk(name, (speed / 2, 0), 0.8, seed=seed), (speed / 2, 0), 0.8)


@pytest.mark.parametrize("seed", [0, 1, *map(slow, range(2, 30))])
def test_so_does_any_build(tmp_path, seed):
    speed = froude_speed(path := random_quadruped(tmp_path, seed))
    assert_holds(walk(path, (speed, 0), 0.3, duration=6, score_after=3), (speed, 0), 0.3)


@pytest.mark.parametrize("joints", [{"rate": 100}, {"delay": 0.001}, slow({"delay": 0.006})])
def test_joint_samples_need_not_come_with_the_imus(joints):
    log = walk(None, (0.5, 0), duration=4, **{"sensors.joint_states": joints})
    assert_holds(log, (0.5, 0))
    assert log.metrics["tilt_max"] < 0.04 and not log.warnings


@pytest.mark.slow
def test_late_joints_need_no_compile_in_the_loop():
    script = (
        "import robot_dynamics as rd; rd.simulate('quadruped_trot', {'duration': 0.02})\n"
        "from robot_dynamics.robots.legged.models.leg_motion import leave_feet\n"
        "print(len(leave_feet.signatures))\n"
        "rd.simulate('quadruped_trot', {'duration': 0.1, 'sensors.joint_states.rate': 100})\n"
        "print(len(leave_feet.signatures))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "1"]


def test_very_late_joints_get_a_warning_whose_fix_works():
    chain = [{"type": "quadruped_mpc"}, {"type": "legs", "bandwidth": 15}]
    log = walk(None, (0.5, 0), duration=4, controller=chain, **{"sensors.joint_states.rate": 50})
    assert_holds(log, (0.5, 0))
    assert log.metrics["tilt_max"] < 0.04 and "at most 15 rad/s" in log.warnings[0]


@pytest.mark.parametrize(("name", "gait"), [("anymal_c", "trot"), slow("solo12", "walk")])
def test_a_command_is_scaled_back_to_what_motors_and_knees_allow(name, gait):
    log = walk(name, (9, 0), gait=gait, duration=4)
    assert not log.failure and not log.metrics["falls"] and "scaled back" in log.warnings[0]
    assert log.metrics["speed_error"] < 0.1 < 0.5 < log.metrics["forward_velocity"]


def test_a_slipping_foot_is_left_out_of_the_estimate():
    ice = [{"at": 2, "parameters": {"friction": 0.15}}, {"at": 2, "push": [0, 10, 0]}]
    log = walk(None, (0.5, 0), events=ice, duration=2.5, score_after=0)
    loaded = log.truth["foot_force"][:, 2::3] > 10
    moves = np.linalg.norm(np.diff(log.truth["foot_position"].reshape(-1, 4, 3), axis=0), axis=2)
    assert 50 * moves[loaded[1:] & loaded[:-1]].max() > 0.5
    assert np.abs(log.estimate["velocity"] - log.truth["velocity"]).max() < 0.05


def test_odometry_is_fused_when_it_is_offered():
    away = {"initial.position": [5, -3, 0.15], "initial.orientation": [0, 0, 2]}
    odom = {"sensors.odom": {"rate": 10, "delay": 0.05}}
    logs = [walk(None, (0.5, 0), seed=seed, **away, **odom) for seed in range(3)]
    for log in logs:
        assert_keeps_pace(log, (0.5, 0), 0)
        assert log.metrics["estimate_velocity_rmse"] < 0.05
    # These two follow the odometry's noise of 2 cm.
    errors = [np.abs(g.estimate["position"] - g.truth["position"])[g.time > 2].max() for g in logs]
    assert np.median(errors) < 0.02
    assert np.median([log.metrics["estimate_drift"] for log in logs]) < 0.02


def test_it_gets_up_from_a_sprawl():
    log = walk(None, duration=3, **{"initial.joint_position": [0.6, 1.4, -2, -0.6, 0.4, -2.5] * 2})
    assert log.truth["position"][0, 2] < 0.2
    assert log.truth["position"][-1, 2] == pytest.approx(rd.model("quadruped").height, abs=0.01)


@pytest.mark.parametrize("silent", ["quadruped_mpc", "legs"])
def test_without_commands_it_sinks_gently_and_after_them_gets_up(silent):
    run = simulation({"duration": 8, "reference": "cmd_vel"}, "quadruped_trot")
    run.advance(1.5)
    scheduler, everyone = run._scheduler, run._scheduler._nodes
    scheduler._nodes = [node for node in everyone if scheduler.parts[node.part].name != silent]
    run.advance(3)
    scheduler._nodes = everyone
    run.advance()
    log = run.log()
    height = log.truth["position"][:, 2]
    assert height[log.time == 4.5] < 0.5 * height[log.time == 1.5]
    assert log.truth["velocity"][:, 2].min() > -0.6  # It would fall at 1.8 m/s.
    assert height[-1] == pytest.approx(height[log.time == 1.5][0], abs=0.01)


def test_after_a_fall_the_joints_only_damp():
    log = walk(None, events=[{"at": 1.5, "push": [0, 60, 0], "twist": [-6, 0, 0]}], duration=4)
    assert log.metrics["falls"] == 1 and not log.passed and log.counts["legs"]["falls"] == 1
    assert (log.truth["joint_effort"] * log.truth["joint_velocity"])[log.time > 2.5].max() < 0.1


def test_it_is_the_rigid_bodys_mpc_on_what_the_file_says():
    built = stack({"model.path": public_data("urdf/go2.urdf")}, "quadruped_trot")
    mpc, legs = built.estimator_and_controllers[1], built.model.legs
    assert type(mpc) is QuadrupedMpc and mpc.model.parameters.mass == pytest.approx(16.087)
    assert mpc.model.parameters.hip_offset == pytest.approx((0.1934, 0.142))
    assert [leg.foot for leg in legs] == ["FL_foot", "FR_foot", "RL_foot", "RR_foot"]


def test_what_is_found_can_be_overridden():
    path, feet = public_data("urdf/solo12.urdf"), ["HR_FOOT", "FL_FOOT", "FR_FOOT", "HL_FOOT"]
    usual = rd.model("quadruped", path=path)
    given = rd.model(
        "quadruped",
        path=path,
        feet=feet,
        knees="backward",
        standing_height=0.25,
        lumped={"mass": 3},
    )
    assert (usual.standing[2::3] < 0).tolist() == [True, True, False, False]
    assert (given.standing[2::3] < 0).all() and given.lumped.parameters.mass == 3
    soles = given.feet(np.array((0, 0, 0.25, 0, 0, 0, 1, *given.standing)))[:, 2]
    np.testing.assert_allclose(soles, given.legs[0].radius, atol=1e-9)


def spider(name, kind, axis):
    return kind, (0, 0, 1) if name.startswith("roll") else axis


def pogo(name, kind, axis):
    return ("prismatic", (0, 0, 1)) if name == "knee2" else (kind, axis)


def stiff(name, kind, axis):
    return "fixed" if name.startswith("roll") else kind, axis


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (spider, r"joint 'roll0' turns about \(0, 0, 1\) .* needs four legs"),
        (pogo, "joint 'knee2' is prismatic"),
        (stiff, "no quadruped: its limbs have this many joints: 2 from hip0"),
    ],
)
def test_another_build_is_refused(tmp_path, change, message):
    with pytest.raises(rd.InputError, match=message):
        walk(random_quadruped(tmp_path, 0, change))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.path": ROBOTS / "arm.urdf"}, "is no quadruped: .* 6 from waist"),
        ({"model.max_effort": 2}, r"too weak to stand: with 2 N·m at \w+ .* walking takes \d"),
        ({"model.max_velocity": 0.7}, r"too slow to walk: .* \d.* times their speed"),
        ({"plant": {"type": "external", "remap": {"imu": "/joint_states"}}}, "is taken by joint"),
        ({"model.standing_height": 0.5}, "model.standing_height: .* stand from 0.1.* to 0.3"),
        ({"model.knees": "forward"}, "model.knees: .* cannot get below its hip"),
        ({"model.feet": ["base_link"] * 4}, "model.feet: these are not on the ends"),
        ({"model.lumped.mas": 3}, "overrides: model.lumped.mas: unknown key"),
        ({"plant.type": "external"}, "plant.type: this needs ROS"),
        ({"plant": {"type": "external", "remap": {"imus": "/imu"}}}, "Did you mean 'imu'"),
        ({"plant": {"type": "external", "torques": ["knee"]}}, "'knee' is no motor"),
        ({"plant.torques": True}, "for an external plant"),
    ],
)
def test_bad_input_is_refused_before_the_start(overrides, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate("quadruped_trot", overrides)
