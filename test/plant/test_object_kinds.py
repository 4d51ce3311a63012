"""Capsules, meshes and files with joints as objects, and the errors that objects can have."""

import shutil

import numpy as np
import pytest
import trimesh
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.files.snapshot import Snapshot
from robot_dynamics.scenario.source import load

G = 9.81
CUBE = {"box": [0.2] * 3, "position": [2, 0, 0.1], "mass": 1}
LEAF_MASS, WIDTH = 6.0, 0.8
HINGE_INERTIA = LEAF_MASS * WIDTH**2 / 3


def scenario(objects, **blocks):
    usual = {"model": "urdf", "controller": "none", "estimator": "truth", "duration": 1}
    return usual | {"world": {"objects": objects}} | blocks


def door(folder, damping=0.0):
    """A leaf that turns about z through the origin, and reaches along x."""
    shape, middle = f'<box size="{WIDTH} 0.04 1.8"/>', origin((WIDTH / 2, 0, 1))
    leaf = link("leaf", LEAF_MASS, (1.6, 1.9, LEAF_MASS * WIDTH**2 / 12), middle, shape, middle)
    limits = (
        f'<limit lower="0" upper="1.5" effort="0" velocity="0"/><dynamics damping="{damping}"/>'
    )
    hinge = joint("hinge", "frame", "leaf", "revolute", (0, 0, 1), limits)
    return str(write(folder, link("frame", 0), leaf, hinge, name="door.urdf"))


def boxes(path, *extents_and_centers):
    parts = [trimesh.creation.box(e).apply_translation(c) for e, c in extents_and_centers]
    trimesh.util.concatenate(parts).export(path)
    return str(path)


def test_a_door_swings_as_its_inertia_and_damping_say_and_its_twin_stays(tmp_path):
    path = door(tmp_path, damping=2.0)
    objects = {
        "door": {"path": path, "position": [3, 0, 0], "orientation": [0, 0, 1]},
        "gate": {"path": path, "position": [6, 0, 0]},
    }
    initial = {"door_joint_velocity": 1.2, "gate_joint_position": {"hinge": 0.4}}
    sim = rd.Simulation(scenario(objects, initial=initial))
    sim.advance(1)
    log, time_constant = sim.log(), HINGE_INERTIA / 2.0
    angle = 1.2 * time_constant * -np.expm1(-log.time / time_constant)
    np.testing.assert_allclose(log.truth["door_joint_position"][:, 0], angle, atol=1e-3)
    np.testing.assert_allclose(log.truth["gate_joint_position"], 0.4, atol=1e-9)
    assert sim.truth["door_joint_position"] == pytest.approx(angle[-1], abs=1e-3)
    assert log.axes["door_joint_position"] == ["hinge"] and "door_position" not in log.truth


def test_a_ball_opens_a_door_with_its_angular_momentum(tmp_path):
    ball = {"sphere": 0.05, "position": [3.6, -0.2, 1], "mass": 0.5, "friction": 0}
    objects = {"door": {"path": door(tmp_path), "position": [3, 0, 0]}, "ball": ball}
    model = {"type": "urdf", "gravity": 0}
    given = scenario(objects, model=model, initial={"ball_velocity": [0, 2, 0]}, duration=0.1)
    rate = rd.simulate(given).truth["door_joint_velocity"][-1, 0]
    assert rate == pytest.approx(0.5 * 2 * 0.6 / (HINGE_INERTIA + 0.5 * 0.6**2), rel=2e-3)


def test_a_door_is_drawn_where_its_joint_has_turned_it(tmp_path):
    own = {"path": door(tmp_path), "position": [3, 0, 0], "color": [1, 0, 0]}
    stack = build(load(scenario({"door": own}, initial={"door_joint_position": 1.0})))
    objects = stack.robots[""].plant.physics.objects
    (leaf,) = objects.shapes(objects.start)
    np.testing.assert_allclose(leaf.position, (3 + 0.4 * np.cos(1), 0.4 * np.sin(1), 1))
    assert leaf.color == (1, 0, 0, 1)


@pytest.mark.parametrize("loosened", [{"floating": True}, {"mass": 2 * LEAF_MASS}])
def test_a_file_is_loose_with_its_own_masses_or_scaled_ones(tmp_path, loosened):
    path = write(tmp_path, link("crate", LEAF_MASS, shape='<box size="0.2 0.2 0.2"/>'))
    objects = {"crate": {"path": str(path), "position": [3, 0, 9]} | loosened}
    events = [{"at": 0.1, "link": "crate", "push": [6, 0, 0]}]
    velocity = rd.simulate(scenario(objects, events=events)).truth["crate_velocity"][-1]
    np.testing.assert_allclose(velocity, (6 / loosened.get("mass", LEAF_MASS), 0, -G), atol=1e-9)


def test_a_capsule_has_the_inertia_of_a_fine_mesh_of_it():
    mesh = trimesh.creation.capsule(0.5, 0.1, count=(200, 200))
    objects = {"rod": {"capsule": [0.1, 0.5], "position": [3, 0, 9], "mass": 2}}
    events = [{"at": 0.1, "link": "rod", "twist": [1e-4, 0, 1e-4], "duration": 0.001}]
    spin = rd.simulate(scenario(objects, events=events, duration=0.12)).truth[
        "rod_angular_velocity"
    ]
    inertia = 2 * mesh.moment_inertia.diagonal() / mesh.volume
    np.testing.assert_allclose(spin[-1, ::2], 1e-4 / inertia[::2], rtol=1e-3)


def test_a_loose_mesh_has_its_own_inertia_and_not_its_hulls(tmp_path):
    file = boxes(tmp_path / "weights.stl", *(((100,) * 3, (x, 0, 0)) for x in (-200, 200)))
    objects = {"bar": {"mesh": file, "scale": 0.001, "position": [3, 0, 9], "mass": 2}}
    events = [{"at": 0.1, "link": "bar", "twist": [0, 0, 0.01]}]
    spin = rd.simulate(scenario(objects, events=events)).truth["bar_angular_velocity"][-1]
    assert spin[2] == pytest.approx(0.01 / (2 * (0.2**2 + 0.1**2 / 6)), rel=1e-6)


def test_a_ball_falls_into_a_fixed_mesh_but_onto_the_hull_of_a_loose_one(tmp_path):
    walls = (((0.1, 1, 0.5), (x, 0, 0.35)) for x in (-0.45, 0.45))
    file = boxes(tmp_path / "trough.obj", ((1, 1, 0.1), (0, 0, 0.05)), *walls)
    objects = {
        "fixed": {"mesh": file, "position": [3, 0, 0]},
        "loose": {"mesh": file, "position": [6, 0, 0], "mass": 5},
        **{f"at{x}": {"sphere": 0.1, "position": [x, 0, 0.8], "mass": 1} for x in (3, 6)},
    }
    truth = rd.simulate(scenario(objects)).truth
    assert truth["at3_position"][-1, 2] == pytest.approx(0.2, abs=1e-3)
    assert truth["at6_position"][-1, 2] == pytest.approx(0.7, abs=1e-3)


def test_files_are_found_beside_the_scenario_and_copied_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path))
    (given := tmp_path / "given").mkdir()
    door(given), boxes(given / "cube.stl", ((0.2,) * 3, (0, 0, 0)))
    (given / "room.yaml").write_text(
        "model: urdf\nduration: 0.1\nworld:\n  objects:\n"
        "    door: {path: door.urdf, position: [3, 0, 0]}\n"
        "    payload: {mesh: cube.stl, position: [2, 0, 0.1], mass: 1}\n"
        "    block: {mesh: 'package://given/cube.stl', position: [2, 1, 0.1]}\n"
    )
    (run := tmp_path / "run").mkdir()
    Snapshot(load(given / "room.yaml")).save(run)
    shutil.rmtree(given)
    assert {"door_joint_position", "payload_position"} < rd.simulate(
        run / "scenario.yaml"
    ).truth.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{position: [3, 0, 0]}", "b: give it one shape: box: .*mesh: FILE, path: FILE"),
        ("{capsule: [0, 1], position: [3, 0, 0]}", "b.capsule.0: got 0"),
        ("{sphere: 1, position: [3, 0, 1], mass: 0}", "b.mass: got 0"),
        ("{sphere: 1, position: [3, 0, 1], scale: 2}", "b.scale: .*only for an object with 'mesh'"),
        ("{mesh: absent.stl, position: [3, 0, 0]}", "b.mesh: .*absent.stl"),
        ("{mesh: bad.yaml, position: [3, 0, 0], mass: 1}", "b.mesh: cannot read"),
        ("{path: absent.urdf, position: [3, 0, 0]}", "b.path: .*absent.urdf"),
        ("{path: door.urdf, position: [3, 0, 0], floating: true}", "b.path: .*singular"),
        ("{box: [0.2,0.2,0.2], position: [2.05, 0, 0.1], mass: 1}", "b: .*15.0 cm inside 'a'"),
        ("{sphere: 0.3, position: [2, 0, 0.1]}", "b: 'b' starts 40.0 cm inside 'a'"),
        ("{sphere: 0.1, position: [3, 0, -0.05], mass: 1}", "b: .*15.0 cm inside the terrain"),
        ("{sphere: 0.1, position: [0, 0, 0.2], mass: 1}", "b: .*inside the robot's link"),
    ],
)  # fmt: skip
def test_a_bad_object_is_refused_with_its_line(tmp_path, text, message):
    door(tmp_path)
    lines = "model: urdf", "world:", "  objects:", f"    a: {CUBE}", f"    b: {text}"
    (tmp_path / "bad.yaml").write_text("\n".join(lines))
    with pytest.raises(rd.InputError, match=f"bad.yaml:5: world.objects.{message}"):
        rd.simulate(tmp_path / "bad.yaml")


def test_an_object_deep_in_a_fixed_box_is_refused():
    with pytest.raises(rd.InputError, match=r"objects.a: 'a' starts 50.0 cm inside 'b'"):
        rd.simulate(scenario({"a": CUBE, "b": {"box": [1, 1, 1], "position": [2, 0, 0]}}))


def test_a_start_beyond_a_doors_stop_is_refused(tmp_path):
    objects = {"door": {"path": door(tmp_path), "position": [3, 0, 0]}}
    with pytest.raises(rd.InputError, match=r"initial.door_joint_position.*hinge"):
        rd.simulate(scenario(objects, initial={"door_joint_position": 2}))


def test_sloppy_overlaps_part_gently_and_fixed_objects_may_overlap():
    objects = {
        "a": CUBE,
        "b": CUBE | {"position": [2.13, 0, 0.1]},
        "sunk": CUBE | {"position": [3, 0, 0]},
        "post": {"cylinder": [0.2, 1], "position": [5, 0, 0]},
        "knob": {"sphere": 0.3, "position": [5, 0, 0]},
    }
    truth = rd.simulate(scenario(objects)).truth
    assert truth["b_position"][-1, 0] - truth["a_position"][-1, 0] == pytest.approx(0.2, abs=2e-3)
    assert truth["sunk_position"][:, 2].max() == pytest.approx(0.1, abs=1e-3)
    assert max(np.abs(truth[f"{name}_velocity"]).max() for name in ("a", "b", "sunk")) < 0.05
