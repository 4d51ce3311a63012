"""URDF robots in closed loop."""

import numpy as np
import pytest
from helpers import JOINTED, ROBOTS, public_data, simulation
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.core.signals import JointTrajectory

HEADLINE = ["ur5.urdf", "panda.urdf", "iiwa14.urdf", "ur3e_cylinders_collision.urdf.xacro"]
OTHERS = ["baxter.urdf", "double_pendulum_continuous.urdf", "go2.urdf", "a1.urdf", "solo12.urdf"]
HOLDING = {"reference": "joint_trajectory", "duration": 3.5}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "seeds"),
    [*((name, 1) for name in HEADLINE), *(slow(name, 5) for name in (*HEADLINE, *OTHERS))],
)
def test_computed_torque_tracks_real_arms_to_2_mrad(name, seeds):
    for seed in range(seeds):
        log = rd.simulate("arm_tracking", {"model.path": public_data(f"urdf/{name}"), "seed": seed})
        assert log.metrics["joint_position_rmse"] < 0.002 and not log.warnings
        assert 0.7 < log.metrics["nees"] < 1.3
        assert np.ptp(log.truth["joint_position"], axis=0).max() > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", JOINTED)
def test_ten_seeds_pass(name):
    assert all(rd.simulate(name, {"seed": seed}).passed for seed in range(10))


@pytest.mark.parametrize(
    ("overrides", "bound"),
    [
        ({"plant.parameters.payload.tool": 1.0, "score_after": 1}, 0.03),
        ({"model.motor_lag": 0.01, "model.command_delay": 0.005}, 0.002),
        ({"sensors.joint_states": {"dropout": 0.2, "delay": 0.004}}, 0.003),
        ({"controller": "joint_targets"}, 0.002),
        ({"controller": "lqr"}, 0.01),
        ({"estimator.model": "vehicle"}, 0.01),
    ],
)
def test_the_arm_tracks_in_other_setups(overrides, bound):
    log = rd.simulate("arm_tracking", {"duration": 3, **overrides})
    assert log.metrics["joint_position_rmse"] < bound


def test_a_gantry_sweeps_its_travel(tmp_path):
    stops = '<limit lower="-1.5" upper="1.5" effort="500" velocity="1"/>'
    slides = [
        joint(f"j{i}", f"l{i}", f"l{i + 1}", "prismatic", np.eye(3)[i], stops) for i in range(3)
    ]
    path = write(tmp_path, *(link(f"l{i}", 5) for i in range(4)), *slides)
    log = rd.simulate("arm_tracking", {"model.path": path})
    assert log.passed and np.ptp(log.truth["joint_position"], axis=0).min() > 0.5


def test_a_weak_joint_is_named_and_the_others_keep_on_course():
    weak = {"model.max_effort.elbow": 3, "initial.joint_position": 0, "duration": 4}
    log = rd.simulate("arm_tracking", weak | {"reference.period": 5})
    errors = np.abs(log.truth["joint_position"] - log.reference["joint_position"])
    assert "at elbow, above its limit of 3" in log.warnings[0]
    assert errors[:, 2].max() > 0.3 and np.median(np.delete(errors, 2, axis=1)) < 0.002


def follow(*arrays, names=("elbow", "waist"), times=(1, 2)):
    run = simulation(HOLDING, "arm_tracking")
    run.advance(0.5)
    stamps = tuple(round(1e9 * t) for t in times)
    run.send("joint_trajectory", JointTrajectory(0, names, stamps, *map(np.array, arrays)))
    run.advance()
    return run.log()


@pytest.mark.parametrize("fields", [1, 2, 3])
def test_it_follows_a_joint_trajectory_from_its_arrival(fields):
    arrays = [[0.4, -0.5], [1.0, 0.2]], [[0.5, 0], [0, 0]], [[0, 0.3], [0, 0]]
    log = follow(*arrays[:fields])
    for t, expected in ((1.5, (-0.5, 0, 0.4, 0, 0, 0)), (3.5, (0.2, 0, 1, 0, 0, 0))):
        np.testing.assert_allclose(log.truth["joint_position"][round(50 * t)], expected, atol=3e-3)
    assert log.passed and not log.warnings


def test_a_point_without_a_time_is_reached_smoothly():
    log = follow([[1.0, 0.0]], times=(0,))
    assert log.passed and log.truth["joint_position"][-1, 2] == pytest.approx(1, abs=3e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"names": ("elbow", "wasit")}, "no joint 'wasit'"),
        ({"times": (2, 1)}, "must rise"),
        ({"names": ("elbow",)}, "a position for each"),
    ],
)
def test_a_bad_joint_trajectory_is_dropped_with_its_cause(change, message):
    log = follow([[0.4, -0.5], [1.0, 0.2]], **change)
    assert message in log.warnings[0] and not log.reference["joint_position"].any()


def test_without_the_obstacle_mpc_would_go_through_it():
    log, model = (
        rd.simulate("arm_mpc", {"obstacles": [], "expect": {}, "duration": 2}),
        rd.model("urdf"),
    )
    wrists = model.robot.forward_kinematics(log.truth["joint_position"], "wrist")[:, :3, 3]
    assert np.linalg.norm(wrists - (0.62, 0, 0.36), axis=1).min() < 0.15


def test_mpc_keeps_every_link_out_of_the_ball_on_its_weak_motors():
    log, robot = rd.simulate("arm_mpc"), rd.model("urdf").robot
    origins = robot.forward_kinematics(log.truth["joint_position"])[:, :, :3, 3]
    points = np.linspace(origins[:, :-1], origins[:, 1:], 20)
    assert np.linalg.norm(points - (0.62, 0, 0.36), axis=-1).min() > 0.15 + 0.045
    assert np.abs(log.truth["joint_effort"][:, 0]).max() == pytest.approx(12)


def test_mpc_steers_any_model_round_an_obstacle():
    ball = [{"center": [6, 0.3], "radius": 1}]
    log = rd.simulate("safe_braking", {"controller": {"type": "mpc"}, "obstacles": ball})
    assert log.metrics["clearance_min"] > 0 and log.metrics["position_error_final"] < 0.05


def test_lqr_balances_a_urdf_with_a_passive_joint(tmp_path):
    slide = joint("slide", "rail", "cart", "prismatic", (1, 0, 0), '<limit effort="20"/>')
    pole = link("pole", 0.2, at=origin((0, 0, 0.5))), joint("hinge", "cart", "pole")
    model = {
        "path": write(tmp_path, link("rail"), link("cart"), slide, *pole),
        "passive": ["hinge"],
    }
    task = {"model": model, "controller": "lqr", "reference": "state", "duration": 6, "expect": {}}
    log = rd.simulate("arm_tracking", task | {"initial.joint_position.hinge": 0.1})
    assert log.metrics["joint_position_error_final"] < 0.02


@pytest.mark.parametrize("imu", [None, "imu"])
def test_a_floating_go2_stands_on_its_targets_and_is_estimated(tmp_path, imu):
    (tmp_path / "run.yaml").write_text("model: {type: urdf, floating: true}\nduration: 3")
    overrides = {"model.path": public_data("urdf/go2.urdf"), "sensors.imu.link": imu}
    log = rd.simulate(
        tmp_path / "run.yaml", overrides | {"initial.joint_position": [0, 0.9, -1.8] * 4}
    )
    assert log.metrics["position_error_final"] < 0.02 and log.metrics["nees"] < 2
    assert log.metrics["estimate_joint_position_rmse"] < 0.5 * 1e-3 * np.sqrt(12)
    assert log.truth["contact_force"][-1, :, 2].sum() == pytest.approx(16.087 * 9.81, rel=0.01)


def test_a_wheeled_base_with_an_arm_drives_and_reaches_from_a_scenario_alone(tmp_path):
    radius, turn, stop = 0.1, 10.0, '<limit lower="-2" upper="2" effort="40" velocity="5"/>'
    parts = [link("base", 12.0, (0.2, 0.4, 0.5), shape='<box size="0.5 0.3 0.1"/>')]
    tyre = f'<cylinder radius="{radius}" length="0.04"/>'
    for i, (x, y) in enumerate([(0.2, 0.2), (0.2, -0.2), (-0.2, 0.2), (-0.2, -0.2)]):
        parts.append(link(f"w{i}", 0.5, (2e-3,) * 3, "", tyre, origin(rpy=(np.pi / 2, 0, 0))))
        parts.append(joint(f"wheel{i}", "base", f"w{i}", extra=origin((x, y, 0))))
    for name, parent, z in (("shoulder", "base", 0.1), ("elbow", "shoulder_link", 0.3)):
        parts.append(link(f"{name}_link", at=origin((0, 0, 0.15))))
        parts.append(
            joint(name, parent, f"{name}_link", "revolute", extra=origin((0, 0, z)) + stop)
        )
    goal = {f"wheel{i}": turn for i in range(4)} | {"shoulder": 0.8, "elbow": -0.5}
    (tmp_path / "run.yaml").write_text(
        f"model: {{type: urdf, path: {write(tmp_path, *parts).name}, floating: true}}\n"
        f"reference: {{points: [{{at: 2, position: {goal}}}]}}"
    )
    log = rd.simulate(tmp_path / "run.yaml")
    assert log.passed and log.metrics["falls"] == 0
    # Wheels that roll without slip carry the base by their radius times their angle.
    np.testing.assert_allclose(log.truth["position"][-1], (radius * turn, 0, radius), atol=0.01)
    np.testing.assert_allclose(log.truth["joint_position"][-1, -2:], (0.8, -0.5), atol=0.01)


def test_a_users_controller_sees_a_floating_robots_joints_and_sends_targets(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import robot_dynamics as rd\n"
        "class Mine(rd.Controller):\n"
        "    def command(self, t, x):\n"
        "        assert len(x) == self.model.nx\n"
        "        return {'position': [0.3] * self.model.nu}\n"
    )
    free = {"model.gravity": 0, "plant.ground": None, "duration": 2, "expect": {}}
    log = rd.simulate("ragdoll", free | {"controller": f"{tmp_path}/mine.py:Mine"})
    assert not log.failure and log.truth["joint_position"][-1, 0] == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"initial.joint_position": [0, 0]}, "initial.joint_position: .* a list of 6 for: waist"),
        ({"initial.joint_position.elbow": 90}, "elbow = 90 is outside its limits .* radians"),
        ({"model.kp.elbo": 3}, "model.kp.elbo: unknown joint. Did you mean 'elbow'"),
        ({"model.joint_friction": -1}, "model.joint_friction: .* negative"),
        ({"model.payload.hnd": 1}, "model.payload.hnd: unknown link. Did you mean 'hand'"),
        ({"model.path": ROBOTS / "ball.urdf"}, "nothing in it can move. Set 'floating: true'"),
        ({"model.path": "nowhere.urdf"}, "model.path: there is no file"),
        ({"model.floating": True, "controller": "computed_torque"}, "needs a fixed base"),
        ({"sensors.imu.rate": 100}, "sensors.imu.link: a fixed base does not move"),
        (
            {"events": [{"at": 1, "push": [1, 0, 0], "link": "x"}]},
            "events.0.link: there is no link",
        ),
        ({"reference": {"type": "state", "target": {"joint_position": {"elbow": 90}}}}, "outside"),
        ({"reference.amplitude": 3}, "shoulder has room for 2.2"),
    ],
)
def test_bad_settings_are_named(overrides, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate("arm_tracking", overrides)
