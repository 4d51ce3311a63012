"""Events, terrain and contact forces in batches."""

import math

import numpy as np
import pytest
from helpers import ROBOTS, robot
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.world.heights import heights_under
from robot_dynamics.world.terrain import Ground, static_geometry

pytestmark = pytest.mark.filterwarnings("error")
slow = pytest.mark.slow
STANDING = {"model.posture": "standing", "model.kp": 60}
FLYING = {"initial.position": [0, 0, 5], "plant.process_noise.velocity": 0.1}
FLYING["events"] = [
    {"at": 0.013, "push": [0.1, 0, 0], "twist": [0, 0, 1e-3], "duration": 0.05},
    {"at": 0, "wind": [3, 0, 0]},
    {"at": 0.03, "push": [0, 0.2, 0], "duration": 0.004, "parameters": {"mass": 0.7}},
    {"at": 0.03, "shift": {"position": [1, 0, 0], "orientation": [0.2, 0, 0]}},
    {"at": 0.071, "parameters": {"motor_lag": 0.001, "thrust_coefficient": 4e-6}},
]
ARM = {"world.objects": {"ball": {"sphere": 0.05, "position": [2, 0, 0.05], "mass": 0.2}}}
ARM["events"] = [
    {"at": 0.005, "push": [0.5, 0, 0], "link": "forearm", "duration": 0.06},
    {"at": 0.01, "push": [0, 0.1, 0], "link": "ball"},
    {"at": 0.02, "parameters": {"payload": {"forearm": 1}, "joint_friction": {"elbow": 2}}},
    {"at": 0.04, "parameters": {"link_length": {"forearm": 0.5}, "self_collision": True}},
    {"at": 0.05, "shift": {"joint_velocity": 0.3, "ball_position": [0, 0, 0.1]}},
    {"at": 0.06, "parameters": {"kp": 20, "motor_lag": 0.01, "gravity": 3}},
]
LEGS = STANDING | {"plant.ground": {"slope": 0.1}, "plant.initial_std.position": 0.5}
LEGS["events"] = [{"at": 0.02, "push": [0, 9, 0]}, {"at": 0.06, "parameters": {"friction": 0.1}}]
CASES = [("quadrotor_hover", FLYING), ("arm_tracking", ARM), ("quadruped_trot", LEGS)]


def inputs_for(batch):
    model = batch.model
    if not model.multibody:
        return {"u": model.typical_input()}
    return {"position": batch.x[0, model.joints.positions] + 0.05}


def plant_after(scenario, overrides, inputs, steps):
    physics = robot(overrides, scenario).plant.physics
    physics.reset()
    if (pose := inputs.get("position")) is not None:
        physics.apply(physics.model.ports[0], np.array([0 * pose, pose, np.nan * pose]))
    else:
        physics.u[:] = inputs["u"]
    physics.run_to(steps)
    return physics


@pytest.mark.parametrize(("scenario", "overrides"), CASES)
def test_each_copy_meets_the_plants_events_at_its_own_time_and_after_each_reset(
    scenario, overrides
):
    batch = rd.Batch(scenario, 40, overrides, seed=3)
    inputs = inputs_for(batch)
    batch.step(steps=85, **inputs)
    batch.reset([1], seed=3)
    batch.step(steps=17, **inputs)
    batch.reset([33], seed=3)
    batch.step(steps=66, **inputs)
    for n, steps in ((0, 168), (1, 83), (33, 66)):
        physics = plant_after(scenario, overrides | {"seed": 3 + n}, inputs, steps)
        assert batch.copies.state[n] == pytest.approx(physics.state, rel=1e-9, abs=1e-9)
        if batch.contacts:
            forces = np.array([force[n] for force in batch.contacts.values()])
            assert forces == pytest.approx(physics.world.contact_forces(), abs=1e-5)


@pytest.mark.parametrize("method", ["rk4", "adaptive"])
def test_the_events_of_other_copies_change_no_bit(method):
    overrides = FLYING | {"model.preset": "crazyflie", "plant.wind.gust_std": 1}
    overrides["events"] = [
        {"at": 0.013, "push": [0.01, 0, 0], "duration": 0.03},
        {"at": 0.027, "parameters": {"mass": 0.04, "command_delay": 0.007}},
    ]
    many = rd.Batch("quadrotor_hover", 70, overrides, method=method, threads=2)
    one = rd.Batch("quadrotor_hover", 1, overrides, method=method, seed=50)
    for k in range(8):
        many.reset([k, 60 + k])
        for batch in (many, one):
            batch.step([0.3 + 0.01 * k, 0, 0, 0], 11)
    assert np.array_equal(many.x[50], one.x[0])


def test_an_events_value_replaces_a_copys_own_until_the_reset():
    events = [{"at": 0.01, "parameters": {"gravity": 5}}, {"at": 0.02, "parameters": {"mass": 0.5}}]
    events.append({"at": 0, "push": [0.4, 0, 0], "duration": 0.005})
    overrides = {"model.rotors": False, "initial.position": [0, 0, 5], "events": events}
    batch, masses = rd.Batch("quadrotor_hover", 2, overrides), np.array([1.0, 2.0])
    batch.set("mass", masses)
    batch.set("external_force", [1, 0, 0])
    for _ in range(2):
        velocity = batch.step([3, 0, 0, 0], 50)[:, 7:10]
        per_newton = 0.02 / masses + 0.03 / 0.5
        assert velocity[:, 0] == pytest.approx(0.4 / masses + per_newton)
        assert velocity[:, 2] == pytest.approx(3 * per_newton - 0.01 * 9.81 - 0.04 * 5)
        batch.reset()


def test_an_event_changes_the_delay_and_the_limits_of_its_own_copy():
    event = {"at": 0.02, "parameters": {"command_delay": 0.015, "max_acceleration": 1}}
    batch = rd.Batch({"model": "double_integrator", "events": [event]}, 2)
    batch.step([0, 0], 30)
    batch.reset([1])
    assert batch.step([1.5, 0], 20)[:, 2] == pytest.approx([1 * 0.005, 1.5 * 0.02])


@pytest.mark.parametrize("ground", [{}, {"slope": 0.15, "direction": 1}])
def test_the_forces_on_a_standing_robots_feet_sum_to_its_weight(ground):
    batch = rd.Batch("quadruped_trot", 2, STANDING | {"plant.ground": ground, "model.kd": 5})
    model, contacts = batch.model, batch.contacts
    batch.set(f"payload.{model.base}", [0, 2])
    batch.step(position=model.standing, steps=2500)
    feet = sum(contacts[leg.foot] for leg in model.legs)
    weights = (model.robot.mass + np.array([0, 2])) * 9.81
    assert feet == pytest.approx(np.outer(weights, (0, 0, 1)), abs=0.2)
    assert not contacts[model.base].any()
    batch.reset([0])
    assert not sum(contacts.values())[0].any() and sum(contacts.values())[1].any()
    with pytest.raises(rd.InputError, match=f"Did you mean '{model.base}'"):
        contacts[f"{model.base}s"]


def test_the_forces_are_whole_with_more_contacts_than_a_copy_keeps(tmp_path):
    parts = [link("base_link", 1.0)]
    for i in range(20):
        parts.append(link(f"pad_{i}", 0.1, shape='<box size="0.05 0.05 0.05"/>'))
        at = origin((0.1 * (i % 5) - 0.2, 0.1 * (i // 5) - 0.15, -0.1))
        parts.append(joint(f"mount_{i}", "base_link", f"pad_{i}", "fixed", extra=at))
    batch = rd.Batch(rd.model("urdf", path=str(write(tmp_path, *parts)), floating=True), 1)
    batch.step(steps=30)
    assert sum(batch.contacts.values())[0] == pytest.approx([0, 0, 3 * 9.81], abs=0.01)


@slow
def test_the_feet_of_a_single_rigid_body_are_its_contacts():
    batch = rd.Batch("quadruped_srb", 1)
    batch.step(steps=500)
    assert batch.contacts["rear_left"][0] == pytest.approx([0, 0, batch.model.weight / 4], abs=0.1)


def test_a_scattered_start_rests_on_the_slope_or_the_box_under_it():
    ground = {"slope": 0.2, "boxes": [{"center": [0, 6, 0], "size": [20, 10, 4]}]}
    scatter = {"ground": ground, "initial_std": {"position": [1, 2, 0]}}
    batch = rd.Batch(rd.model("urdf", path=str(ROBOTS / "ball.urdf"), floating=True), 60, scatter)
    x, y, z = batch.x[np.abs(batch.x[:, 1] - 1) > 0.1, :3].T
    on_slope = math.tan(0.2) * x + 0.1 / math.cos(0.2)
    assert (y > 1).any() and z == pytest.approx(np.where(y > 1, 2.1, on_slope), abs=1e-6)


def test_the_height_of_the_terrain_under_a_point():
    ramp = {"center": [5, 0, 1], "size": [2, 2, 0.2], "orientation": [0, -0.3, 0]}
    table = {"center": [0, 5, 1], "size": [1, 1, 0.2], "orientation": [0, 0, math.pi / 4]}
    ground = static_geometry(Ground(height=-1, slope=0.1, boxes=[ramp, table])).array
    points = [(2, 0, 9), (5.5, 0, 9), (0.6, 5, 9), (0.45, 5.45, 9), (0, 5, 0.5), (0, 5, 1)]
    plane = [math.tan(0.1) * x - 1 for x, _, _ in points]
    wanted = plane[0], 1 + 0.5 * math.tan(0.3) + 0.1 / math.cos(0.3), 1.1, *plane[3:5], 1.1
    assert heights_under(ground, np.array(points, float)) == pytest.approx(wanted)


@pytest.mark.parametrize("ground", [-1, None])
def test_sensors_and_friction_outlast_an_event_that_turns_self_collision_on(tmp_path, ground):
    parts = (link(name, shape='<sphere radius="0.1"/>') for name in ("base", "rod"))
    path = write(tmp_path, *parts, joint("pivot", "base", "rod", extra=origin((0.5, 0, 0))))
    scenario = {"model": {"type": "urdf", "path": str(path)}, "plant": {"ground": ground}}
    scenario["sensors"] = {"load": {"type": "force_torque", "link": "rod", "std": 0}}
    scenario["events"] = [{"at": 0.01, "parameters": {"self_collision": True}}]
    batch = rd.Batch(scenario, 1)
    batch.step(steps=20)
    batch.set("friction", 0.5)
    batch.step(steps=20)
    assert np.linalg.norm(batch.measure("load")["force"]) == pytest.approx(9.81, rel=0.01)


def test_a_scattered_start_rests_on_the_fixed_cylinder_under_it():
    scatter = {"objects": {"pad": {"cylinder": [2, 0.5], "position": [0, 0, 0.25]}}}
    scatter["initial_std"] = {"position": [2, 2, 0]}
    batch = rd.Batch(rd.model("urdf", path=str(ROBOTS / "ball.urdf"), floating=True), 30, scatter)
    radius, z = np.hypot(*batch.x[:, :2].T), batch.x[:, 2]
    assert z[radius < 2] == pytest.approx(0.6) and z[radius > 2.11] == pytest.approx(0.1)
    assert (radius < 2).any() and (radius > 2.11).any()
