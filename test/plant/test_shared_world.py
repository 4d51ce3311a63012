"""Several robots in one world: contacts, shared objects, crashes and range sensors."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from urdf_text import joint, link, origin, write

import robot_dynamics as rd

LIMP = {"controller": "none", "estimator": "truth", "duration": 1}
G = 9.81


@pytest.fixture
def balls(tmp_path):
    """Two robots of one ball each, of 2 and 1 kg. The first runs into the second at 0.2 s."""
    path = write(tmp_path, link("body", 2, (0.008,) * 3, shape='<sphere radius="0.1"/>'))
    model = {"type": "urdf", "path": str(path), "floating": True, "gravity": 0, "restitution": 1}
    robots = {
        "a": {"initial": {"position": [0, 0, 1], "velocity": [1.5, 0, 0]}},
        "b": {"initial": {"position": [0.5, 0, 1]}, "model": {"link_mass": {"body": 1}}},
    }
    return LIMP | {"model": model, "robots": robots}


def unicycles(**more):
    robots = {"a": {}, "b": {"initial": {"position": [3, 0], "heading": np.pi}}}
    return LIMP | {"model": "unicycle", "plant": {"safe_input": [1, 0]}, "robots": robots} | more


@pytest.mark.parametrize("ground", [0, None])
def test_two_robots_collide_elastically(balls, ground):
    log = rd.simulate(balls, {"plant.truth_rate": 1000, "world.ground": ground})
    np.testing.assert_allclose(log.truth["velocity"][-1, :, 0], (0.5, 2), atol=1e-6)
    np.testing.assert_allclose(log.truth["velocity"][..., 0] @ (2, 1), 3, atol=1e-9)
    impulses = 1e-3 * log.truth["contact_force"][:, :, 0, 0].sum(axis=0)
    np.testing.assert_allclose(impulses, (-2, 2), atol=1e-6)
    assert not log.warnings


def test_the_key_turns_collisions_off(balls):
    log = rd.simulate(balls, {"world.robots_collide": False})
    assert log.truth["velocity"][-1, :, 0].tolist() == [1.5, 0] and not log.warnings


def test_an_object_carries_momentum_from_one_robot_to_another(balls):
    changes = {"world.objects.puck": {"sphere": 0.1, "position": [0.5, 0, 1], "mass": 2}}
    log = rd.simulate(balls, changes | {"robots.b.initial.position": [1, 0, 1]})
    np.testing.assert_allclose(log.truth["velocity"][-1, :, 0], (0, 2), atol=1e-6)
    np.testing.assert_allclose(log.truth["puck_velocity"][-1, :, 0], 0.5, atol=1e-6)


def test_the_scenarios_events_act_once_on_an_object_and_on_each_robot(balls):
    events = [
        {"at": 0.01, "link": "puck", "push": [0, 1, 0], "duration": 0.01},
        {"at": 0.03, "shift": {"puck_velocity": [0, 0, 1]}},
        {"at": 0.05, "push": [0, 0, 2], "duration": 0.01},
    ]
    puck = {"sphere": 0.1, "position": [0, 3, 1], "mass": 2}
    truth = rd.simulate(
        balls, {"world.objects.puck": puck, "events": events, "duration": 0.1}
    ).truth
    np.testing.assert_allclose(truth["puck_velocity"][-1], [(0, 0.5, 1)] * 2, atol=1e-9)
    np.testing.assert_allclose(truth["velocity"][-1, :, 2], (1, 2), atol=1e-9)


def test_an_event_changes_a_robots_mass_in_the_shared_world(balls):
    events = [{"at": 0.1, "parameters": {"link_mass": {"body": 2}}}]
    truth = rd.simulate(balls, {"robots.b.events": events}).truth
    np.testing.assert_allclose(truth["velocity"][-1, :, 0], (0, 1.5), atol=1e-6)


def test_one_robot_carries_another(tmp_path):
    path = write(tmp_path, link("body", 2, shape='<box size="0.4 0.4 0.2"/>'))
    robots = {"low": {}, "high": {"initial": {"position": [0.05, 0, 0.32]}}}
    model = {"type": "urdf", "path": str(path), "floating": True}
    log = rd.simulate(LIMP | {"model": model, "robots": robots})
    np.testing.assert_allclose(log.truth["position"][-1, :, 2], (0.1, 0.3), atol=3e-4)
    np.testing.assert_allclose(log.truth["contact_force"][-1, :, 0, 2], 2 * G, rtol=1e-3)


def test_two_arms_from_different_files_push_each_other(tmp_path):
    robots = {}
    for name, x, speed in (("a", 0, 1), ("b", 0.5, 0)):
        rail = joint("rail", "base", "cart", "prismatic", (1, 0, 0), origin((x, 0, 1)))
        cart = link("cart", 2, shape='<sphere radius="0.1"/>')
        path = write(tmp_path, link("base"), cart, rail, name=f"{name}.urdf")
        robots[name] = {"model": {"path": str(path)}, "initial": {"joint_velocity": speed}}
    log = rd.simulate(LIMP | {"model": {"type": "urdf", "passive": "rail"}, "robots": robots})
    np.testing.assert_allclose(log.truth["joint_velocity"][-1], 0.5, atol=1e-6)
    assert "contact_force" in log.truth


@pytest.mark.slow
def test_two_arms_from_one_file_meet_where_they_are_mounted(tmp_path):
    middle = origin((0.5, 0, 0))
    arm = link("arm", 1, at=middle, shape='<box size="1 0.02 0.02"/>', shape_at=middle)
    path = write(tmp_path, link("base"), arm, joint("hinge", "base", "arm", axis=(0, 0, 1)))
    facing = {"position": [1.5, 0.3, 0], "orientation": [0, 0, np.pi]}
    robots = {"a": {"initial": {"joint_velocity": 1}}, "b": {"model": {"mount": facing}}}
    scenario = LIMP | {
        "model": {"type": "urdf", "path": str(path), "passive": "hinge"},
        "robots": robots,
    }
    log = rd.simulate(scenario)
    assert not log.warnings and log.truth["joint_velocity"][-1, 1, 0] < -0.1
    log = rd.simulate(scenario, {"robots.b.model.mount.position": [2.5, 0.3, 0]})
    np.testing.assert_allclose(log.truth["joint_velocity"][-1, :, 0], (1, 0), atol=1e-9)


def test_a_mount_moves_the_links_and_the_published_description(tmp_path):
    mount = {"position": [1, 2, 3], "orientation": [0.3, -0.2, 1]}
    plain, moved = rd.model("urdf"), rd.model("urdf", mount=mount)
    (tmp_path / "published.urdf").write_text(moved.tree.description.text)
    published = rd.model("urdf", path=str(tmp_path / "published.urdf"))
    x, y, z = plain.frame("tool").pose(plain.state())[:3]
    wanted = Rotation.from_euler("xyz", mount["orientation"]).apply((x, y, z)) + mount["position"]
    for model in (moved, published):
        np.testing.assert_allclose(model.frame("tool").pose(model.state())[:3], wanted, atol=1e-12)
    with pytest.raises(rd.InputError, match=r"mount.*floats"):
        rd.model("urdf", mount=mount, floating=True)


@pytest.mark.parametrize("collision", [None, {"sphere": 0.1}])
def test_points_meet_only_if_they_are_given_a_shape(collision):
    robots = {"a": {"plant": {"safe_input": [1, 0]}}, "b": {"initial": {"position": [0.5, 0]}}}
    model = {"type": "single_integrator", "collision": collision}
    assert rd.simulate(LIMP | {"model": model, "robots": robots}).passed == (collision is None)


def test_walking_robots_that_stay_apart_move_as_they_do_alone():
    places = {"a": {}, "b": {"initial": {"position": [0, 3, 0.4]}}}
    changes = {"duration": 1, "robots": places, "plant.process_noise": {"velocity": 0.01}}
    shared = rd.simulate("quadruped_trot", changes)
    alone = rd.simulate("quadruped_trot", changes | {"world.robots_collide": False})
    assert not any("independent" in warning for warning in shared.warnings)
    for name in ("position", "joint_effort", "contact_force"):
        np.testing.assert_allclose(shared.truth[name], alone.truth[name], atol=1e-6)


def test_a_saved_collision_repeats(balls):
    sim = rd.Simulation(balls)
    sim.advance(0.1)
    saved, ends = sim.save(), []
    for _ in range(2):
        sim.advance(0.5)
        ends.append(sim.log().truth["position"][-1])
        sim.restore(saved)
    np.testing.assert_array_equal(*ends)


def test_small_models_crash_into_each_other():
    log = rd.simulate(unicycles(duration=2))
    assert log.failure == "a: the robot crashed: it hit 'b' at 1.0 m/s at t = 1.301 s"
    assert not rd.simulate(unicycles(duration=2), {"robots.b.initial.position": [3, 0.41]}).failure


def test_fast_quadrotors_do_not_miss_each_other():
    model = {"type": "quadrotor", "rotors": False, "gravity": 1e-9}
    robots = {
        "a": {"initial": {"position": [-11, 0, 1], "velocity": [100, 0, 0]}},
        "b": {"initial": {"position": [0, -11, 1], "velocity": [0, 100, 0]}},
    }
    assert (
        "hit 'b' at 100.0 m/s at t = 0.107"
        in rd.simulate(LIMP | {"model": model, "robots": robots}).failure
    )


def test_a_lidar_sees_the_other_robot():
    scan = {"type": "lidar", "position": [0, 0, 0.1], "std": 0}
    log = rd.simulate(unicycles(sensors={"scan": scan}), {"plant.safe_input": [0, 0]})
    assert np.nanmin(log.measurements["a/scan"]["ranges"]) == pytest.approx(2.8, abs=1e-3)


@pytest.mark.parametrize("offset", [0, 0.1])
def test_robots_that_start_inside_each_other_are_independent_copies(balls, offset):
    for given, place in ((balls, [offset, 0, 1]), (unicycles(), [offset, 0])):
        log = rd.simulate(given, {"robots.b.initial.position": place})
        (warning,) = log.warnings
        assert "a and b start inside each other" in warning and not log.failure


def test_robots_in_different_surroundings_do_not_meet(balls):
    log = rd.simulate(balls, {"robots.b.plant.ground": -1})
    assert log.truth["velocity"][-1, :, 0].tolist() == [1.5, 0]
    assert any("a and b differ in their ground" in warning for warning in log.warnings)


@pytest.mark.parametrize(("ground", "wanted"), [({}, (1, 0.3)), ({"friction": 0.8}, (0.8, 0.8))])
def test_a_robot_has_the_friction_that_it_has_alone(tmp_path, ground, wanted):
    path = write(tmp_path, link("body", shape='<box size="0.4 0.4 0.1"/>'))
    a, b = ({"initial": {"position": [0, y, 0.05], "velocity": [2, 0, 0]}} for y in (0, 2))
    team = {"model": {"type": "urdf", "path": str(path), "floating": True}}
    team["robots"] = {"a": a, "b": b | {"model": {"friction": 0.3}}}
    log = rd.simulate(LIMP | team, {"world.ground": ground})
    np.testing.assert_allclose(log.truth["position"][-1, :, 0], 2 / G / np.array(wanted), rtol=0.01)
