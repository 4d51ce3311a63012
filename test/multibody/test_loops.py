"""Closed loops and couplings, beside closed forms, Pinocchio and conserved quantities."""

import numpy as np
import pytest
from helpers import public_data
from urdf_text import DT, four_bar, four_bar_model, joint, link, origin, run, write

import robot_dynamics as rd
from robot_dynamics.core.errors import InputError

HINGE = {"type": "revolute", "axis": [0, 1, 0]}


def model_of(block, **more):
    return rd.model("urdf", **{k: v for k, v in (block | more).items() if k != "type"})


def rocker_angle(crank, branch, lengths=(0.1, 0.35, 0.3)):
    """Return the rocker's angle for the crank's, by the law of cosines."""
    a, b, c = lengths
    span = a * np.exp(1j * np.asarray(crank)) - 0.3
    return np.angle(span) + branch * np.arccos(
        (c * c + abs(span) ** 2 - b * b) / (2 * c * abs(span))
    )


def off_the_closed_form(q):
    """Return by how much [rad] rows of q miss the branch that they are nearest to."""
    errors = [np.angle(np.exp(1j * (q[..., 2] - rocker_angle(q[..., 0], k)))) for k in (1, -1)]
    return min(np.abs(each).max() for each in errors)


@pytest.mark.parametrize("kind", [{}, HINGE])
def test_a_start_is_assembled_around_the_given_joints(tmp_path, kind):
    model = model_of(four_bar_model(tmp_path, **kind))
    assert off_the_closed_form(model.robot.neutral) < 1e-9
    q, v = np.split(model.state(joint_position={"crank": 2.0}, joint_velocity={"crank": 3.0}), 2)
    assert (q[0], v[0]) == pytest.approx((2.0, 3.0), abs=1e-12)
    assert off_the_closed_form(q) < 1e-9
    assert off_the_closed_form(q + 1e-5 * v) < 1e-8


def test_what_cannot_close_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"loop 'pin' cannot close .* m stays open"):
        model_of(four_bar_model(tmp_path, (0.05, 0.05, 0.05)))
    with pytest.raises(InputError, match=r"0\.01 m stays open"):
        model_of(four_bar_model(tmp_path, to_position=[0.3, 0.01, 0]))
    with pytest.raises(InputError, match="cannot close with these positions of rocker"):
        model_of(four_bar_model(tmp_path)).state(joint_position={"rocker": 0.0})


def test_forward_dynamics_obeys_gauss_principle_with_pinocchios_terms(tmp_path):
    pin = pytest.importorskip("pinocchio")
    block = four_bar_model(tmp_path, **HINGE)
    tips = [link("a", 0), joint("ja", "coupler", "a", "fixed", extra=origin((0.35, 0, 0)))]
    tips += [link("b", 0), joint("jb", "rocker", "b", "fixed", extra=origin((0.3, 0, 0)))]
    theirs = pin.buildModelFromUrdf(str(write(tmp_path, *four_bar(), *tips)))
    model, data, tau = model_of(block), theirs.createData(), np.array((0.3, -0.1, 0.2))
    x = model.state(joint_position={"crank": 0.7}, joint_velocity={"crank": 9.0})
    q, v = np.column_stack((np.cos(x[:3]), np.sin(x[:3]))).ravel(), x[3:]
    pin.computeAllTerms(theirs, data, q, v)
    pin.forwardKinematics(theirs, data, q, v, 0 * v)
    frames, axes = [theirs.getFrameId(name) for name in "ab"], pin.LOCAL_WORLD_ALIGNED
    drift = [pin.getFrameClassicalAcceleration(theirs, data, f, axes).linear for f in frames]
    J = [pin.computeFrameJacobian(theirs, data, q, f, axes)[:3] for f in frames]
    a = pin.forwardDynamics(theirs, data, q, v, tau, (J[0] - J[1])[::2], np.subtract(*drift)[::2])
    assert model.robot.forward_dynamics(x[:3], v, tau) == pytest.approx(a, abs=1e-8)
    a = model.robot.forward_dynamics(x[:3], v, (0.3, 0, 0))
    assert model.f(x, np.array([0.3]))[3:] == pytest.approx(a, abs=1e-6)
    assert model.efforts(x[:3], v, a) == pytest.approx((0.3, 0, 0), abs=1e-9)
    by_tau = model.robot.forward_dynamics_derivatives(x[:3], v, tau)[2]
    assert by_tau @ (0.3, 0, 0) == pytest.approx(a - model.robot.forward_dynamics(x[:3], v, 0 * v))


SDF = """<gazebo><joint name="pin" type="revolute"><parent>rocker</parent><child>coupler</child>
<pose>0.35 0 0 1.5707963267949 0 0</pose><axis><xyz>0 0 1</xyz></axis></joint></gazebo>"""
DRAKE = """<drake:ball_constraint><drake:ball_constraint_body_A name="coupler"/>
<drake:ball_constraint_p_AP value="0.35 0 0"/><drake:ball_constraint_body_B name="rocker"/>
<drake:ball_constraint_p_BQ value="0.15 0 0"/></drake:ball_constraint>"""


@pytest.mark.parametrize("text", [SDF, DRAKE])
def test_a_urdf_declares_a_loop_as_for_gazebo_or_drake(tmp_path, text):
    robot = rd.Robot.from_urdf(write(tmp_path, *four_bar(), text))
    q = robot.assemble({"crank": 0.8})
    coupler, rocker = (robot.forward_kinematics(q, name) for name in ("coupler", "rocker"))
    assert coupler @ (0.35, 0, 0, 1) == pytest.approx(rocker @ (0.15, 0, 0, 1), abs=1e-9)


def test_an_sdf_joint_of_another_kind_is_named_in_a_warning(tmp_path):
    path = write(tmp_path, *four_bar(), SDF.replace("revolute", "screw"))
    assert "'pin' is screw, so it is ignored" in rd.model("urdf", path=str(path)).notices[0]


def swing(block, seconds, crank=0.0, speed=0.0, **more):
    """Return a model, and its q and v after each step without any motor."""
    model = model_of(block, **more)
    x = model.state(joint_position={"crank": crank}, joint_velocity={"crank": speed})
    return model, *np.hsplit(run(model.world(DT, None), x, seconds), 2)


@pytest.mark.parametrize("kind", [{}, HINGE])
@pytest.mark.parametrize(("integrator", "drift"), [("rk4", 2e-5), ("semi_implicit", 0.05)])
def test_a_four_bar_swings_closed_and_with_its_energy(tmp_path, kind, integrator, drift):
    model, q, v = swing(four_bar_model(tmp_path, **kind), 5.0, -1.0, 10.0, integrator=integrator)
    assert np.ptp(q[:, 0]) > 20.0
    assert off_the_closed_form(q) < 1e-7
    assert np.ptp(model.robot.energy(q, v)) < drift * model.robot.kinetic_energy(q, v).max()


def test_a_rounded_pi_does_not_lock_a_planar_linkage(tmp_path):
    block = four_bar_model(tmp_path, tilt=np.pi - 3.14, **HINGE)
    model, q, v = swing(block, 2.0, -1.0, 10.0)
    assert np.ptp(q[:, 0]) > 10.0
    assert np.ptp(model.robot.energy(q, v)) < 1e-3


def test_a_parallelogram_stays_one_through_its_flat_poses(tmp_path):
    model = model_of(four_bar_model(tmp_path, (0.1, 0.3, 0.1)))
    q = run(model.world(DT, None), np.array((1.0, -1.0, 1.0, 25.0, -25.0, 25.0)), 2.0)[:, :3]
    assert q[-1, 0] > 30.0
    assert q[:, 2] == pytest.approx(q[:, 0], abs=1e-2)


def test_an_end_stop_on_a_passive_joint_stops_the_motor(tmp_path):
    block = four_bar_model(tmp_path)
    start = model_of(block).state(joint_position={"crank": 1.0})
    stop = f'<limit lower="{start[2] - 0.1}" upper="{start[2] + 0.1}"/>'
    write(
        tmp_path,
        *four_bar()[:-1],
        joint("rocker", "base", "rocker", "revolute", extra=origin((0.3, 0, 0)) + stop),
    )
    states = run(model_of(block).world(DT, None), start, 1.0, (5.0, 0.0, 0.0))
    assert abs(states[-1, 2] - start[2]) == pytest.approx(0.1, abs=2e-4)
    assert np.abs(states[-1, 3:]).max() < 1e-6
    assert off_the_closed_form(states[:, :3]) < 1e-7


def test_a_coupling_is_a_cam_that_conserves_energy(tmp_path):
    slide = joint("lift", "base", "lift", "prismatic", (0, 0, 1))
    path = write(
        tmp_path, link("base"), link("crank"), joint("crank", "base", "crank"), link("lift"), slide
    )
    cam = {"lift": {"follows": "crank", "coefficients": [0.1, 0.0, 0.05]}}
    model, q, v = swing({"path": str(path), "couplings": cam}, 3.0, 1.5)
    assert q[:, 1] == pytest.approx(0.1 + 0.05 * q[:, 0] ** 2, abs=1e-8)
    assert q[:, 0].min() == pytest.approx(-1.5, abs=1e-4)
    assert np.ptp(model.robot.energy(q, v)) < 1e-7


@pytest.mark.parametrize("passive", [["coupler", "rocker"], []])
def test_the_default_filter_and_controller_turn_a_four_bar(tmp_path, passive):
    log = rd.simulate({
        "model": four_bar_model(tmp_path) | {"passive": passive},
        "reference": {"type": "joint_trajectory", "points": [{"at": 2, "position": {"crank": 15}}]},
        "duration": 2.5,
    })  # fmt: skip
    assert log.passed and not log.warnings
    truth = log.truth["joint_position"]
    assert truth == pytest.approx(log.reference["joint_position"], abs=0.02)
    assert off_the_closed_form(truth) < 1e-7


def test_the_filter_of_a_swinging_four_bar_is_consistent(tmp_path):
    start = {"joint_velocity": {"crank": 10}}
    blocks = {"model": four_bar_model(tmp_path), "controller": "none", "initial": start}
    log = rd.simulate(blocks | {"duration": 2})
    assert 0.6 < log.metrics["nees"] < 1.6
    (band,) = log.plot("nees").axes[0].patches
    corners = band.get_patch_transform().transform(band.get_path().vertices)
    assert corners[:, 1].max() == pytest.approx(-np.log(0.025))  # χ² of 2, over 2


def test_a_shift_of_one_joint_is_taken_up_without_any_speed(tmp_path):
    log = rd.simulate({
        "model": four_bar_model(tmp_path) | {"gravity": 0},
        "controller": "none",
        "events": [{"at": 0.1, "shift": {"joint_position": {"crank": 0.5}}}],
        "duration": 0.3,
    })  # fmt: skip
    assert off_the_closed_form(log.truth["joint_position"][-10:]) < 1e-7
    assert np.abs(log.truth["joint_velocity"]).max() < 1e-9


def test_the_robotiq_closes_its_fingers_in_parallel():
    pytest.importorskip("mujoco")
    closing = {"at": 1, "position": {"right_driver_joint": 0.7}}
    log = rd.simulate({
        "model": {"type": "urdf", "path": str(public_data("mjcf/robotiq_2f85/2f85.xml"))},
        "reference": {"type": "joint_trajectory", "points": [closing]},
        "duration": 1.2,
    })  # fmt: skip
    assert log.passed
    assert log.truth["joint_position"][-1] == pytest.approx([0.7, 0, 0.7, -0.7] * 2, abs=0.04)
    assert log.metrics["joint_position_rmse"] < 0.01


def test_cassie_bears_its_weight_through_its_loops_and_springs():
    """In MuJoCo, with the same gains, its pelvis is at x = 0.076 and z = 0.964 m after 0.5 s."""
    pytest.importorskip("mujoco")
    path = str(public_data("mjcf/agility_cassie/cassie.xml"))
    log = rd.simulate({"model": {"type": "urdf", "path": path}, "duration": 0.5})
    assert log.passed
    assert log.truth["position"][-1] == pytest.approx((0.076, 0, 0.964), abs=0.015)


def test_a_batch_steps_each_copy_closed(tmp_path):
    scenario = {
        "model": four_bar_model(tmp_path),
        "plant": {"initial_std": {"joint_position": 0.2}},
    }
    batch = rd.Batch(scenario, 3)
    for _ in range(20):
        batch.step(np.full((3, 1), 0.5))
    assert np.ptp(batch.x[:, 0]) > 0.01
    assert off_the_closed_form(batch.x[:, :3]) < 1e-7


@pytest.mark.parametrize("to", [None, "frame"])
def test_a_floating_body_that_is_pinned_in_the_air_swings_as_on_a_hinge(tmp_path, to):
    parts = link("frame", 0), link("rod", at=origin((0.2, 0, 0)), shape='<sphere radius="0.1"/>')
    limp, ends = {"controller": "none", "estimator": "truth", "duration": 0.3}, []
    for kind, loops in (("continuous", {}), ("floating", {"pin": {"link": "rod", "to": to}})):
        path = write(tmp_path, *parts, joint("j", "frame", "rod", kind, extra=origin((0, 0, 2))))
        model = {"type": "urdf", "path": str(path), "integrator": "semi_implicit", "loops": loops}
        ends.append(rd.simulate(limp | {"model": model}).truth)
    hinged, pinned = ends
    assert np.abs(pinned["position"] - (0, 0, 2)).max() < 1e-6
    wanted = hinged["joint_velocity"][:, 0]
    assert pinned["angular_velocity"][:, 1] == pytest.approx(wanted, abs=0.03)
