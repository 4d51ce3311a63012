"""Objects beside a robot: from its own file, and from the scenario's `world` and `plant`."""

import numpy as np
import pytest
from helpers import ROBOTS
from urdf_text import joint, link, origin, write

import robot_dynamics as rd

G = 9.81
BALL = {"sphere": 0.1, "position": [2, 0, 0.5], "mass": 1}
SPHERE = '<sphere radius="0.1"/>'
LIMP = {"controller": "none", "estimator": "truth", "duration": 1}


def run(tmp_path, **blocks):
    (tmp_path / "run.yaml").write_text("model: urdf")
    return rd.simulate(tmp_path / "run.yaml", blocks)


def arm_and_ball(tmp_path):
    ball = link("ball", 1, (0.004,) * 3, shape=SPHERE)
    loose = joint("loose", "base_link", "ball", "floating", extra=origin(BALL["position"]))
    text = (ROBOTS / "arm.urdf").read_text().replace("</robot>", f"{ball}{loose}</robot>")
    (tmp_path / "arm.urdf").write_text(text)
    return str(tmp_path / "arm.urdf")


@pytest.fixture
def slider(tmp_path):
    """A sphere of 2 kg on a rail along x, 1 m above the ground, without a motor."""
    rail = joint("rail", "base", "cart", "prismatic", (1, 0, 0), origin((0, 0, 1)))
    path = write(tmp_path, link("base"), link("cart", 2, shape=SPHERE), rail)
    return {"type": "urdf", "path": str(path), "passive": "rail", "gravity": 0, "restitution": 1}


@pytest.mark.parametrize("key", ["model.path", "world.objects.ball", "plant.objects.ball"])
def test_an_arm_beside_a_loose_ball_runs_as_it_does_alone(tmp_path, key):
    task = {"controller": "computed_torque", "duration": 1.5}
    task["reference"] = {"type": "sweep"}
    alone = run(tmp_path, **task)
    log = run(tmp_path, **task, **{key: arm_and_ball(tmp_path) if key == "model.path" else BALL})
    assert not log.failure and np.ptp(log.truth["joint_position"], axis=0).max() > 0.01
    assert {name: log.metrics[name] for name in alone.metrics} == alone.metrics
    assert "position" not in log.truth and list(log.measurements) == ["joint_states"]
    falling = log.time < 0.25
    heights = log.truth["ball_position"][:, 2]
    np.testing.assert_allclose(heights[falling], 0.5 - G / 2 * log.time[falling] ** 2, atol=1e-9)
    np.testing.assert_allclose(log.truth["ball_position"][-1], (2, 0, 0.1), atol=2e-4)
    np.testing.assert_allclose(log.truth["ball_orientation"][-1], (0, 0, 0, 1), atol=1e-6)


def test_a_robot_and_a_ball_collide_elastically(tmp_path, slider):
    objects = {"ball": BALL | {"position": [0.5, 0, 1]}}
    log = run(
        tmp_path, model=slider, world={"objects": objects}, initial={"joint_velocity": 1.5}, **LIMP
    )
    # (m - M) / (m + M) and 2 m / (m + M) of its speed, for m = 2 and M = 1.
    assert log.truth["joint_velocity"][-1] == pytest.approx(0.5)
    np.testing.assert_allclose(log.truth["ball_velocity"][-1], (2, 0, 0), atol=1e-6)


@pytest.mark.parametrize("shape", [{"sphere": 0.1}, {"box": [0.2, 1, 1]}])
def test_an_object_without_a_mass_is_fixed(tmp_path, slider, shape):
    objects = {"post": shape | {"position": [0.5, 0, 1]}}
    log = run(
        tmp_path, model=slider, world={"objects": objects}, initial={"joint_velocity": 1}, **LIMP
    )
    assert log.truth["joint_position"][-1] == pytest.approx(0.3 - 0.7, abs=2e-3)
    assert "post_position" not in log.truth


@pytest.mark.parametrize(
    ("shape", "inertia"),
    [({"sphere": 0.1}, 0.008), ({"box": [1, 0.3, 0.6]}, 0.075), ({"cylinder": [0.2, 0.6]}, 0.08)],
)
def test_a_push_on_an_object_meets_its_mass_and_inertia(tmp_path, slider, shape, inertia):
    objects = {"thing": shape | {"position": [0, 3, 3], "mass": 2}}
    events = [{"at": 0.1, "link": "thing", "push": [0, 1, 0], "twist": [0.01, 0, 0]}]
    truth = run(tmp_path, model=slider, plant={"objects": objects}, events=events, **LIMP).truth
    np.testing.assert_allclose(truth["thing_velocity"][-1], (0, 0.5, 0), atol=1e-9)
    np.testing.assert_allclose(
        truth["thing_angular_velocity"][-1], (0.01 / inertia, 0, 0), atol=1e-9
    )
    assert not truth["joint_velocity"].any()


def test_a_live_shift_moves_a_sleeping_object():
    cube = {"box": [0.1] * 3, "position": [2, 0, 0.05], "mass": 1}
    sim = rd.Simulation({"model": "urdf", "world": {"objects": {"cube": cube}}} | LIMP)
    sim.advance(0.4)
    sim.send("shift", cube_position=[0, 1, 0.1])
    sim.advance(0.4)
    assert sim.truth["cube_position"] == pytest.approx((2, 1, 0.05), abs=1e-4)


def test_a_cube_rests_on_a_table(tmp_path):
    table = {"box": [0.6, 1, 0.4], "position": [2, 0, 0.2]}
    cube = {"box": [0.04] * 3, "position": [2, 0, 0.5], "mass": 0.1}
    log = run(tmp_path, world={"objects": {"table": table, "cube": cube}}, duration=1)
    np.testing.assert_allclose(log.truth["cube_position"][-1], (2, 0, 0.42), atol=2e-4)
    assert not log.warnings


def test_the_plant_replaces_the_ground_and_the_objects_of_the_world(tmp_path):
    world = {"ground": -0.3, "objects": {"a": BALL, "b": BALL | {"position": [3, 0, 0]}}}
    told = run(tmp_path, world=world, duration=1).truth
    plant = {"ground": -0.5, "objects": {"a": BALL | {"sphere": 0.2}, "b": None}}
    true = run(tmp_path, world=world, plant=plant, duration=1).truth
    assert told["a_position"][-1, 2] == pytest.approx(-0.2, abs=2e-4) and "b_position" in told
    assert true["a_position"][-1, 2] == pytest.approx(-0.3, abs=2e-4) and "b_position" not in true


def test_a_file_of_two_floating_bodies_keeps_the_names_of_their_states(tmp_path):
    joints = [joint(n, "world", n, "floating", extra=origin((i, 0, 1))) for i, n in enumerate("ab")]
    path = write(tmp_path, link("world", 0), *(link(n, shape=SPHERE) for n in "ab"), *joints)
    model = {"type": "urdf", "path": str(path), "gravity": 0}
    initial = {"position": [0, 0, 1], "b_position": [0, 2, 1], "b_velocity": [1, 0, 0]}
    events = [{"at": 0.5, "shift": {"b_velocity": [0, 0, 2]}}]
    truth = run(tmp_path, model=model, initial=initial, events=events, **LIMP).truth
    np.testing.assert_allclose(truth["position"][-1], (0, 0, 1), atol=1e-9)
    np.testing.assert_allclose(truth["b_position"][-1], (1, 2, 2), atol=1e-9)


def test_each_copy_of_a_batch_has_its_own_objects(slider):
    batch = rd.Batch(rd.model("urdf", **{k: v for k, v in slider.items() if k != "type"}), 2,
                     {"objects": {"ball": BALL | {"position": [0.5, 0, 1]}}})  # fmt: skip
    batch.set("payload.cart", 1.0, where=[1])
    batch.x[:, 1] = 1.5
    batch.step(steps=1000)
    np.testing.assert_allclose(batch.objects["ball_velocity"][:, 0], (2, 2.25), atol=1e-6)
    batch.reset([0])
    assert batch.objects["ball_position"][0].tolist() == [0.5, 0, 1]


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"world.objects.a": {"position": [0, 0, 0]}}, "world.objects.a: give it one shape"),
        ({"world.objects.a": BALL | {"mass": 0}}, "world.objects.a.mass: got 0"),
        ({"world.objects.a": BALL | {"orientation": [0] * 4}}, "or a quaternion"),
        ({"world.objects": dict.fromkeys(map(str, range(10_001)))}, "10,001 entries, above the"),
        ({"world.objects.tool": BALL}, "world.objects.tool: .*a link"),
        ({"plant.objects.joint": BALL}, "plant.objects.joint: .*second state named joint_position"),
    ],
)
def test_bad_objects_are_refused(tmp_path, blocks, message):
    with pytest.raises(rd.InputError, match=message):
        run(tmp_path, **blocks)


def test_an_object_that_starts_inside_another_is_named(tmp_path, slider):
    objects = {"ball": BALL | {"position": [0.15, 0, 1]}}
    log = run(tmp_path, model=slider, world={"objects": objects}, **LIMP)
    assert any("'cart' starts 5.0 cm inside 'ball'" in warning for warning in log.warnings)


def test_a_push_on_an_object_from_the_robots_file_is_logged(tmp_path):
    events = [{"at": 0.05, "link": "ball", "push": [1, 0, 0], "duration": 0.01}]
    model = {"type": "urdf", "path": arm_and_ball(tmp_path)}
    log = run(tmp_path, model=model, events=events, **LIMP | {"duration": 0.2})
    np.testing.assert_allclose(log.truth["ball_velocity"][-1], (1, 0, -0.2 * G), atol=1e-6)
