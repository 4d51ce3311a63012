"""Models without a URDF among terrain and objects: what they stand on, and what they hit."""

import re

import numpy as np
import pytest
import trimesh

import robot_dynamics as rd

G = 9.81
RADIUS = 1.55 * 0.17  # [m] to the tips of the default quadrotor's rotors
WALL = {"box": [0.001, 4, 4], "position": [5, 0, 2]}
TABLE = {"box": [1, 1, 0.02], "position": [0, 0, 0.69]}
COASTING = {"type": "quadrotor", "rotors": False, "gravity": 1e-9}


class Cart(rd.Model):
    states = ("position.x [m]", "position.y [m]", "heading [rad]")
    inputs = {"speed [m/s]": (-5, 5)}
    collision = {"box": [2, 1, 1], "position": [0.5, 0, 0.5]}

    def f(x, u, p):
        return u[0] * np.cos(x[2]), u[0] * np.sin(x[2]), 0.0


def scenario(model, world, duration=1, **blocks):
    usual = {"controller": "none", "estimator": "truth", "duration": duration}
    return usual | {"model": model, "world": world} | blocks


def crash(log):
    """Return what was hit, the speed and the time."""
    found = re.fullmatch(
        r"the robot crashed: it hit (.*) at (\S+) m/s.* at t = (\S+) s", log.failure
    )
    assert found, log.failure
    return found[1], float(found[2]), float(found[3])


def drive(world, duration=6, model="unicycle", speed=(1, 0)):
    return rd.simulate(scenario(model, world, duration, plant={"safe_input": speed}))


@pytest.mark.parametrize("speed", [1, 30, 900])
def test_a_quadrotor_hits_a_thin_wall_at_any_speed(speed):
    initial = {"position": [0, 0, 1], "velocity": [speed, 0, 0]}
    log = rd.simulate(scenario(COASTING, {"objects": {"pane": WALL}}, 5, initial=initial))
    assert crash(log) == ("'pane'", speed, pytest.approx((5 - RADIUS) / speed, abs=1.1e-3))


@pytest.mark.parametrize(("gap", "hits"), [(0.002, False), (-0.002, True)])
def test_a_quadrotor_passes_a_post_by_the_tips_of_its_rotors(gap, hits):
    post = {"cylinder": [0.1, 3], "position": [2, 0.1 + RADIUS + gap, 1.5]}
    initial = {"position": [0, 0, 1], "velocity": [20, 0, 0]}
    log = rd.simulate(scenario(COASTING, {"objects": {"post": post}}, initial=initial))
    assert ("'post'" in log.failure) == hits


def test_a_quadrotor_flies_through_the_hole_of_a_concave_mesh(tmp_path):
    trimesh.creation.annulus(0.5, 0.8, 0.05).export(tmp_path / "gate.stl")
    gate = {
        "mesh": str(tmp_path / "gate.stl"),
        "position": [2, 0, 1],
        "orientation": [0, 1.5708, 0],
    }
    for y, hits in ((0, False), (0.4, True)):
        initial = {"position": [0, y, 1], "velocity": [10, 0, 0]}
        log = rd.simulate(scenario(COASTING, {"objects": {"gate": gate}}, initial=initial))
        assert ("'gate'" in log.failure) == hits


@pytest.mark.parametrize(
    "world",
    [
        {"objects": {"table": TABLE}},
        {"objects": {"pad": {"cylinder": [0.5, 0.7], "position": [0, 0, 0.35]}}},
        {"objects": {"crate": {"box": [1, 1, 0.7], "position": [0, 0, 0.35], "mass": 5}}},
        {"ground": {"stairs": {"start": -0.7, "rise": 0.35, "run": 0.3, "count": 2}}},
        {"ground": {"height": 0.7, "slope": 0.3}},
    ],
)
def test_a_quadrotor_lands_on_what_is_under_it(world):
    log = rd.simulate(scenario("quadrotor", world, initial={"position": [0, 0, 0.75]}))
    assert not log.failure
    np.testing.assert_allclose(log.truth["position"][-1], (0, 0, 0.7), atol=1e-3)
    assert not log.truth["velocity"][-10:].any()


def test_a_hard_landing_on_a_table_is_a_crash():
    given = scenario(COASTING | {"gravity": G}, {"objects": {"table": TABLE}})
    log = rd.simulate(given | {"initial": {"position": [0, 0, 2.7]}})
    assert crash(log) == pytest.approx(("'table'", np.sqrt(4 * G), np.sqrt(4 / G)), abs=0.05)


def test_a_quadrotor_that_comes_down_beside_a_table_hits_it_with_a_rotor():
    given = scenario("quadrotor", {"objects": {"table": TABLE}})
    assert crash(rd.simulate(given | {"initial": {"position": [0.6, 0, 0.75]}}))[0] == "'table'"


def test_a_quadrotor_takes_off_from_a_table_and_flies_as_in_an_empty_world():
    changes = {"duration": 3, "initial.position": [0, 0, 0.7]}
    raised = rd.simulate("quadrotor_hover", changes | {"world.objects.table": TABLE})
    assert not raised.failure and raised.truth["position"][:, 2].min() > 0.7 - 1e-3
    alone = rd.simulate("quadrotor_hover", {"duration": 2})
    beside = rd.simulate("quadrotor_hover", {"duration": 2, "world.objects.wall": WALL})
    np.testing.assert_array_equal(beside.truth["position"], alone.truth["position"])


@pytest.mark.parametrize(
    ("model", "inputs", "nose"),
    [
        ("unicycle", (1, 0), 0.2),
        ("single_integrator", (1, 0), 0.1),
        (Cart, (1,), 1.5),
        ({"type": Cart, "collision": {"sphere": 0.3}}, (1,), 0.3),
    ],
)
def test_a_planar_model_hits_a_wall_with_its_nose(model, inputs, nose):
    log = drive({"objects": {"wall": WALL}}, model=model, speed=inputs)
    assert crash(log) == ("'wall'", 1.0, pytest.approx(5 - nose, abs=2e-3))


def test_a_vehicle_drives_over_floors_and_under_a_table_but_not_up_stairs():
    ramp = {"box": [2.02, 2, 0.02], "position": [2, 0, 0.14], "orientation": [0, -0.149, 0]}
    objects = {
        "carpet": {"box": [20, 20, 0.01], "position": [0, 0, 0]},
        "table": TABLE,
        "ramp": ramp,
        "stage": {"box": [2, 2, 0.3], "position": [3.997, 0, 0.15]},
    }
    assert not drive({"objects": objects}).failure
    assert not drive({"ground": {"height": 2, "slope": 0.2, "rough": 0.05}}).failure
    assert crash(drive({"ground": {"stairs": {"start": 2}}})) == ("the ground", 1, 1.801)


def test_a_vehicle_hits_the_walls_of_a_map(tmp_path):
    cells = np.full((20, 40), 254, np.uint8)
    cells[:, 30] = 0
    (tmp_path / "room.pgm").write_bytes(b"P5 40 20 255\n" + cells.tobytes())
    (tmp_path / "room.yaml").write_text(
        "{image: room.pgm, resolution: 0.1, origin: [-1, -1, 0], negate: 0, occupied_thresh: 0.65,"
        " free_thresh: 0.2}"
    )
    log = drive({"map": str(tmp_path / "room.yaml")})
    assert crash(log) == ("a wall of the map", 1, pytest.approx(1.8, abs=2e-3))


@pytest.mark.parametrize("slope", [0.1, -0.1])
def test_a_walking_body_follows_a_slope_and_hits_a_wall(slope):
    walk = {"model": "quadruped_srb", "reference": {"type": "velocity", "linear": [0.5, 0]}}
    walk |= {"duration": 5, "estimator": "truth"}
    log = rd.simulate(walk | {"world": {"ground": {"slope": slope}}})
    x, _, z = log.truth["position"][-1]
    assert not log.failure and x > 1.5 and z - x * np.tan(slope) == pytest.approx(0.29, abs=0.05)
    log = rd.simulate(walk | {"world": {"objects": {"wall": WALL | {"position": [1, 0, 2]}}}})
    assert crash(log)[0] == "'wall'"


def test_loose_objects_beside_a_vehicle_fall_rest_and_are_hit():
    ball = {"sphere": 0.1, "position": [2, 0, 0.5], "mass": 1}
    log = drive({"objects": {"ball": ball}}, 2)
    heights, falling = log.truth["ball_position"][:, 2], log.time < 0.25
    np.testing.assert_allclose(heights[falling], 0.5 - G / 2 * log.time[falling] ** 2, atol=1e-9)
    assert heights[-1] == pytest.approx(0.1, abs=2e-4)
    assert crash(log) == ("'ball'", 1, pytest.approx(1.7, abs=2e-3))


def test_an_object_beside_a_vehicle_can_be_pushed_in_the_plant_and_in_a_batch():
    ball = {"sphere": 0.1, "position": [2, 2, 9], "mass": 2}
    events = [{"at": 0.1, "link": "ball", "push": [1, 0, 0]}]
    given = scenario("unicycle", {"objects": {"ball": ball}}, events=events)
    (batch := rd.Batch(given, 2)).step(steps=1000)
    for velocity in (
        rd.simulate(given).truth["ball_velocity"][-1],
        *batch.objects["ball_velocity"],
    ):
        np.testing.assert_allclose(velocity, (0.5, 0, -G), atol=1e-9)


def test_a_batch_tells_which_copies_have_crashed():
    given = scenario(COASTING, {"objects": {"pane": WALL}}, initial={"position": [0, 0, 1]})
    batch = rd.Batch(given, 40)
    batch.x[:, 7] = speeds = np.linspace(-100, 100, 40)
    batch.step(steps=200)
    np.testing.assert_array_equal(batch.crashed, 0.2 * speeds > 5 - RADIUS)
    batch.reset([39])
    assert batch.crashed[38] and not batch.crashed[39]


def test_a_hit_ends_an_episode():
    initial = {"position": [0, 0, 1], "velocity": [100, 0, 0]}
    given = scenario(COASTING, {"objects": {"pane": WALL}}, initial=initial)
    env = rd.make_env(given)
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step(np.zeros(4))[2] for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"initial": {"position": [5, 0]}}, r"initial.position: the robot starts inside 'wall'"),
        ({"model": {"type": "unicycle", "collision": {}}}, "collision.*give it one shape"),
        ({"model": {"type": "pendulum", "collision": {"sphere": 1}}}, "it has no position"),
        ({"model": {"type": "urdf", "collision": {"sphere": 1}}}, "its file gives its shapes"),
    ],
)
def test_bad_input_is_refused(blocks, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate(scenario("unicycle", {"objects": {"wall": WALL}}) | blocks)
