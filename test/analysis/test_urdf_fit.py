"""Identifying URDF robots: against Pinocchio, known truths and a real double pendulum."""

import json
import re

import helpers
import identified
import numpy as np
import pytest
import urdf_text as text
from helpers import ROBOTS, public_data
from identified import altered, base_table, recording, robot_of, swings

import robot_dynamics as rd
from robot_dynamics.analysis.regression.identify import identify_urdf
from robot_dynamics.analysis.regression.joint_log import JointLog
from robot_dynamics.analysis.regression.regressor import Regressor, pseudo_inertia
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import JointState
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.readers.series import INPUT, Series, Topic

PENDULUM = ROBOTS / "double_pendulum.urdf"
JOINTS = {"rotor_inertia": 0.02, "joint_damping": 0.3, "joint_friction": 0.2}


def fit(path, true, change=lambda time, q, effort: (time, q, effort), **parameters):
    time, q, effort = change(*swings(true))
    log = recording(true, time, position=q, effort=effort)
    return identify_urdf(robot_of(path, **parameters), [log], [])


def written(findings, folder):
    """Save the files in a new folder, and return the model that their scenario gives."""
    (out := folder / "out").mkdir()
    for name, content in findings.files.items():
        (out / name).write_text(content, encoding="utf-8")
    return helpers.stack(None, out / "scenario.yaml").model


def assert_recovers(findings, true, share=0.02):
    """Nothing is far outside its interval, and what is said to be known to 0.5% is right."""
    truth, estimate, std, kept = base_table(findings, true)
    assert (np.abs(estimate - truth) < 4.5 * std).all()
    sharp = std < 0.005 * np.abs(truth)
    assert sharp.sum() >= 3
    np.testing.assert_allclose(kept[sharp], truth[sharp], rtol=share)


def assert_physical(model):
    for link in model.tree.description.links.values():
        assert not link.mass or np.linalg.eigvalsh(pseudo_inertia(link))[0] > 0


def assert_same_efforts(model, true, share):
    q, v, a = np.random.default_rng(1).uniform(-1, 1, (3, 200, true.tree.nv))
    ours, theirs = (m.efforts(q, v, a) + m.dry_friction(v) for m in (model, true))
    assert ((ours - theirs).std(axis=0) < share * theirs.std(axis=0)).all()


@pytest.fixture
def pendulum(tmp_path):
    return rd.model("urdf", path=str(altered(PENDULUM, tmp_path)), **JOINTS)


def test_the_regressor_is_pinocchios():
    pin = pytest.importorskip("pinocchio")
    path = ROBOTS / "arm.urdf"
    theirs, ours = pin.buildModelFromUrdf(str(path)), Regressor(Tree(read_urdf(path), False, 9.81))
    order = np.add.outer(10 * np.arange(6), (4, 6, 9, 5, 7, 8, 1, 2, 3, 0)).ravel()
    for q, v, a in np.random.default_rng(0).uniform(-2, 2, (5, 3, 6, 1)):
        Y = pin.computeJointTorqueRegressor(theirs, theirs.createData(), q, v, a)
        np.testing.assert_allclose(ours(q, v, a, v)[:, :60, 0], Y[:, order], atol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_the_regressor_gives_rneas_efforts_for_every_kind_of_joint(tmp_path, seed):
    random = np.random.default_rng(seed)
    elements = [e.replace('"floating"', '"fixed"') for e in text.random_tree(random, 12, True)]
    model = rd.model("urdf", path=str(text.write(tmp_path, *elements)), **JOINTS)
    regressor, (q, v, a) = Regressor(model.tree), random.uniform(-2, 2, (3, model.tree.nv, 9))
    efforts = regressor.nominal @ regressor(q, v, a, np.sign(v))
    expected = model.efforts(q.T, v.T, a.T) + 0.2 * np.sign(v.T)
    np.testing.assert_allclose(efforts.T, expected, atol=1e-9)


@pytest.mark.parametrize("shared", (False, True))
@pytest.mark.parametrize("runs", (("02", "03"), ("03", "02")))
def test_the_real_double_pendulum(tmp_path, runs, shared):
    path = PENDULUM
    if shared:
        content = public_data("identification/design_a0_model_1.0.urdf").read_text()
        path = tmp_path / "theirs.urdf"
        path.write_text(content.replace("</robot>", '<link name="world"/></robot>'))
    robot = robot_of(path)
    logs = [[identified.real_pendulum(robot.model, run)] for run in runs]
    findings = identify_urdf(robot, *logs)
    first, second = (row["rmse_after"] for row in findings.data["validation"].values())
    assert first <= 0.12 and second <= 0.095
    assert_physical(written(findings, tmp_path))
    json.dumps(findings.data, allow_nan=False)


def test_an_arm_is_recovered_and_what_has_no_effect_stays(tmp_path):
    path = ROBOTS / "arm.urdf"
    true = rd.model("urdf", path=str(altered(path, tmp_path)), **JOINTS)
    findings = fit(path, true)
    assert_recovers(findings, true)
    assert_physical(model := written(findings, tmp_path))
    assert_same_efforts(model, true, 0.02)
    assert "turret.mass" in findings.data["no_effect"]
    assert "waist.rotor_inertia" in findings.data["only_combined"]
    assert findings.data["links"]["turret"]["mass"] == pytest.approx(3.0, rel=1e-3)
    assert len(findings.page.finish().axes) == 6


def test_the_written_scenario_runs(tmp_path, pendulum):
    written(fit(PENDULUM, pendulum), tmp_path)
    log = rd.simulate(tmp_path / "out" / "scenario.yaml", {"duration": 1})
    assert log.passed and log.metrics["joint_position_rmse"] < 0.01


def test_all_else_in_the_file_is_kept(tmp_path, pendulum):
    extras = """<!-- <link name="link1"> --><gazebo reference='link1'><selfCollide>1</selfCollide>
      <![CDATA[<mass>]]></gazebo><link name="mark" ><visual><geometry>
      <mesh filename="mark.stl"/></geometry></visual></link>"""
    extras += text.joint("weld", "link2", "mark", "fixed")
    path = tmp_path / "mine.urdf"
    path.write_text(PENDULUM.read_text().replace("</robot>", f"{extras}</robot>"))
    (tmp_path / "mark.stl").touch()
    findings = fit(path, pendulum)

    def rest(content):
        return re.sub(r"<inertial>.*?</inertial>|\s*<dynamics .*?/>", "", content, flags=re.DOTALL)

    moved = path.read_text().replace("mark.stl", (tmp_path / "mark.stl").resolve().as_uri())
    assert rest(findings.files["mine_identified.urdf"]) == rest(moved)


def test_sliders_mimics_merged_links_and_a_payload_in_a_xacro(tmp_path):
    def build(name, scale):
        mimic = '<mimic joint="turn" multiplier="-0.5"/><dynamics damping="0.1" friction="0.05"/>'
        tilted = text.origin((0.1, 0.02, 0), (0.3, 0.2, 0.1))
        return text.write(
            tmp_path,
            '<xacro:property name="two" value="2"/>',
            text.link("base"),
            *(text.link(n, scale * m, (0.01, 0.02, 0.025), tilted) for n, m in masses.items()),
            text.joint("slide", "base", "cart", "prismatic", (1, 0, 0.3)),
            text.joint("turn", "cart", "arm"),
            text.joint("weld", "arm", "tool", "fixed", extra='<origin xyz="${two / 10} 0 0"/>'),
            text.joint("follow", "tool", "finger", extra=tilted + mimic),
            name=name,
        )

    masses, payload = {"cart": 2, "arm": 1, "tool": 0.5, "finger": 0.3}, {"tool": 0.4}
    true = rd.model("urdf", path=str(build("true.xacro", 1.25)), payload=payload, **JOINTS)
    findings = fit(build("mine.urdf.xacro", 1.0), true, payload=payload)
    assert_recovers(findings, true)
    assert_physical(model := written(findings, tmp_path))
    assert_same_efforts(model, true, 0.02)
    assert "xacro:" not in findings.files["mine_identified.urdf"]
    np.testing.assert_allclose(*base_table(findings, model)[[0, 3]], rtol=1e-5, atol=1e-8)


def test_flaws_of_a_log_are_borne(pendulum):
    """Wrapped angles, uneven steps, a gap, empty cells, and efforts that are late and offset."""

    def spoil(time, q, effort):
        random = np.random.default_rng(0)
        time, q, effort = (
            time[2:],
            (q[2:] + 2 * np.pi) % (2 * np.pi),
            effort[:-2] + np.array((0, 0.3)),
        )
        q[random.random(q.shape) < 0.02] = np.nan
        kept = (random.random(len(time)) < 0.8) & (np.abs(time - 9) > 0.4)
        return time[kept], q[kept], effort[kept]

    findings = fit(PENDULUM, pendulum, spoil)
    assert_recovers(findings, pendulum)
    assert findings.data["delay"] == pytest.approx(0.008, abs=0.002)
    [offset] = findings.data["effort_offsets"]
    assert offset["joint"] == "joint2" and offset["offset"] == pytest.approx(0.3, abs=0.02)


def test_a_passive_joint_and_stiction_in_the_simulator(tmp_path):
    """The motor pauses, and friction holds both joints with whatever it takes."""
    true = {"path": str(altered(PENDULUM, tmp_path)), "rotor_inertia": [0.02, 0]}
    true |= {"joint_damping": [0.1, 0.005], "joint_friction": [0.3, 0.02]}
    angles = np.repeat(np.random.default_rng(0).uniform(0.5, 1.3, 10) * ((1, -1) * 5), 2)
    points = [{"at": 0.9 * k + 1, "position": {"joint1": x}} for k, x in enumerate(angles.tolist())]
    log = identified.simulated({
        "model": {"path": str(PENDULUM), "passive": "joint2"}, "plant.parameters": true,
        "reference": {"type": "joint_trajectory", "points": points}, "controller": "joint_targets",
        "sensors.joint_states.position_std": 1e-4, "estimator": "truth", "duration": 18,
    })  # fmt: skip
    log.series["joint_states"].fields["effort"][:, 1] = np.nan
    findings = identify_urdf(robot_of(PENDULUM, passive="joint2"), [log], [])
    truth, estimate, std, _ = base_table(findings, rd.model("urdf", **true))
    assert (np.abs(estimate - truth) < 4.5 * std).all()
    assert findings.data["joints"]["joint1"]["friction"] == pytest.approx(0.3, rel=0.1)
    assert written(findings, tmp_path).nu == 1


def test_a_joint_that_stands_still_keeps_its_friction(pendulum):
    time = np.arange(5000) / 250
    q, v, a = np.zeros((3, len(time), 2))
    for pace in (1.0, 2.7):
        q[:, 0] += 0.5 * np.sin(pace * time)
        v[:, 0] += 0.5 * pace * np.cos(pace * time)
        a[:, 0] -= 0.5 * pace**2 * np.sin(pace * time)
    effort = pendulum.efforts(q, v, a) + pendulum.dry_friction(v)
    q += 1e-4 * np.random.default_rng(0).normal(size=q.shape)
    log = recording(pendulum, time, position=q, effort=effort)
    findings = identify_urdf(robot_of(PENDULUM, joint_friction=0.5), [log], [])
    frictions = [joint["friction"] for joint in findings.data["joints"].values()]
    assert frictions == [pytest.approx(0.2, rel=0.05), 0.5]
    assert any("Stood still" in note and "joint2" in note for note in findings.notes)


def test_commands_stand_in_for_efforts(pendulum):
    time, q, effort = swings(pendulum)
    log = recording(pendulum, time, position=q, effort=0 * effort)
    topic = Topic(INPUT, JointState, pendulum.joint_names)
    log.series[INPUT] = Series(topic, time[4::4] - 0.008, {"input": effort[4::4]})
    findings = identify_urdf(robot_of(PENDULUM), [log], [])
    assert_recovers(findings, pendulum)
    assert abs(findings.data["delay"]) < 0.002
    assert any("commanded" in note for note in findings.notes)


def test_commands_with_targets_do_not_stand_in_for_efforts(pendulum, tmp_path):
    time, q, effort = swings(pendulum, seconds=8)
    header = "time,q1,q2,q_des1,q_des2,tau_des1,tau_des2"
    np.savetxt(tmp_path / "a.csv", np.column_stack((time, q, q, effort)), "%g", ",", header=header)
    arm = robot_of(PENDULUM)
    with pytest.raises(rd.InputError, match="commands hold position targets"):
        identify_urdf(arm, [read_recording(tmp_path / "a.csv", arm)], [])
    named = read_recording(tmp_path / "a.csv", arm, ["input=tau_des*"])
    assert JointLog(named, arm.model).commanded


def test_placeholder_inertias_give_way(tmp_path, pendulum):
    content = re.sub(r'(ixx|iyy|izz)=".*?"', r'\1="1e-9"', PENDULUM.read_text())
    (path := tmp_path / "blank.urdf").write_text(content.replace('value="0.5"', 'value="0.01"'))
    findings = fit(path, pendulum)
    assert_recovers(findings, pendulum)
    assert_physical(written(findings, tmp_path))


def test_efforts_of_the_wrong_sign_still_give_a_possible_robot(tmp_path, pendulum):
    findings = fit(PENDULUM, pendulum, lambda time, q, effort: (time, q, -effort))
    assert_physical(written(findings, tmp_path))
    assert min(min(joint.values()) for joint in findings.data["joints"].values()) >= 0
    assert any("wrong sign" in note for note in findings.notes)


@pytest.mark.parametrize(
    ("path", "change", "words"),
    [
        (PENDULUM, lambda t, q, e: (t, np.degrees(q), e), "likely in degrees"),
        (ROBOTS / "arm.urdf", lambda t, q, e: (t, np.degrees(q), e), "limits.*likely in degrees"),
        (PENDULUM, lambda t, q, e: (t, q[0] + 1e-3 * np.sin(1e6 * q), e), "no motion"),
        (PENDULUM, lambda t, q, e: (t[:200], q[:200], e[:200]), "too short"),
        (PENDULUM, lambda t, q, e: (t[:1], q[:1], e[:1]), "too short"),
        (PENDULUM, lambda t, q, e: (t[:800], q[:800], e[:800]), "--validate"),
        (PENDULUM, lambda t, q, e: (t, q, e * (1, 0)), "effort of joint2 is zero"),
        (PENDULUM, lambda t, q, e: (t, q, e * (1, np.nan)), "no effort for joint2"),
    ],
)
def test_a_bad_log_is_named(path, change, words):
    with pytest.raises(InputError, match=f"log.csv: .*{words}"):
        fit(path, rd.model("urdf", path=str(path), **JOINTS), change)


def test_recorded_speeds_reveal_degrees_in_a_small_motion(pendulum):
    time, q, effort = swings(pendulum)
    speeds = 0.02 * np.gradient(q, time, axis=0)
    log = recording(pendulum, time, position=np.degrees(0.02 * q), velocity=speeds, effort=effort)
    with pytest.raises(InputError, match=r"likely in degrees: joint1 moves at 5\d"):
        identify_urdf(robot_of(PENDULUM), [log], [])


def test_a_floating_base_is_refused():
    robot = helpers.robot(None, "bouncing_ball")
    with pytest.raises(InputError, match="floats"):
        identify_urdf(robot, [], [])


@pytest.mark.slow
def test_a_simulated_ur5_lies_within_its_intervals(tmp_path):
    tables = [identified.ur5_table(tmp_path, seed) for seed in range(10)]
    truth, estimate, std, kept = np.hstack(tables)
    assert 0.92 < np.mean(np.abs(estimate - truth) < 1.96 * std) < 0.99
    sharp = std < 0.005 * np.abs(truth)
    assert sharp.mean() > 0.25
    np.testing.assert_allclose(kept[sharp], truth[sharp], rtol=0.02)
