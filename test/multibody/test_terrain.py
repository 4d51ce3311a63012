"""Contact with height fields, fixed meshes and many boxes."""

import math

import numpy as np
import pytest
import trimesh
from helpers import ROBOTS
from test_contact import SHAPES, G, body, energies, gain
from urdf_text import joint, link, run, world_of, write

import robot_dynamics as rd
from robot_dynamics.core.geometry.poses import flat_pose, pose_of
from robot_dynamics.world.fixed.geometry import Fixed
from robot_dynamics.world.heights import heights_under
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.terrain import Ground, static_geometry

LOW = Ground(height=-9)
ROUGH = Ground(rough={"height": 0.1, "size": (20, 20)})


def of_mesh(mesh, ground=LOW):
    return {"ground": ground, "scene": Scene(fixed=(Fixed("mesh", triangles=mesh.triangles),))}


def floor(kind):
    """Return the options of a world whose floor at z = 0 is made of many pieces."""
    if kind == "field":
        field = {"heights": np.ones((61, 47)), "size": (6, 6)}
        return {"ground": Ground(height=-1, heightfield=field)}
    if kind == "boxes":
        centers = np.mgrid[-1:3:0.25, -1:2:0.25, -0.1:0].reshape(3, -1).T
        boxes = [{"center": center, "size": (0.25, 0.25, 0.2)} for center in centers]
        return {"ground": Ground(height=-9, boxes=boxes)}
    slab = trimesh.creation.box(bounds=((-3, -3, -0.2), (0.5, 3, 0))).subdivide().subdivide()
    # The second slab's corners lie on the first one's edges, and it is inside out.
    other = trimesh.creation.box(bounds=((0.5, -2, -0.2), (3, 2.3, 0))).subdivide_to_size(0.3)
    other.invert()
    return of_mesh(slab + other)


@pytest.mark.parametrize("kind", ["field", "mesh", "boxes"])
@pytest.mark.parametrize("shape", [*SHAPES, "wheel"])
def test_a_floor_of_many_pieces_acts_as_a_plane(tmp_path, kind, shape):
    ends = []
    for options in ({"ground": Ground()}, floor(kind)):
        if shape == "wheel":
            tyre = '<cylinder radius="0.1" length="0.1"/>'
            parts = link("hub", 1.0, (0.01,) * 3), link("wheel", 1.0, (0.005,) * 3, shape=tyre)
            axle = joint("axle", "hub", "wheel", "continuous", (0, 0, 1))
            world, x = world_of(write(tmp_path, *parts, axle), friction=0.5, **options)
            x[3:7] = flat_pose(pose_of((0, 0, 0), (math.pi / 2, 0, 0)))[3:]
        else:
            world, x = body(tmp_path, shape, friction=0.1, **options)
            x[3:7] = flat_pose(pose_of((0, 0, 0), (math.pi / 2, 0, 2.0)))[3:]
        x[:2], x[7:9] = (0.01, 0.02), (1.5, 0.0 if shape == "wheel" else 0.5)
        states = run(world, world.set_down(x), 0.25 if shape == "mesh" else 1.0)
        ends.append(states[-1])
    assert ends[0][0] > 0.3
    np.testing.assert_allclose(ends[1][:3], ends[0][:3], atol=1e-3)
    # On two boxes a cylinder has more contacts, which changes the torque of friction a little.
    np.testing.assert_allclose(ends[1][7:10], ends[0][7:10], atol=3e-3)


@pytest.mark.parametrize("kind", ["mesh", "boxes"])
def test_a_box_slides_off_a_ledge_and_into_a_corner_without_catching(tmp_path, kind):
    solids = [((0, 0, 0.25), (1, 2, 0.5)), ((1, 0, -0.1), (4, 2, 0.2)), ((2.5, 0, 0.5), (1, 2, 1))]
    options = {"ground": Ground(height=-9, boxes=[{"center": c, "size": s} for c, s in solids])}
    if kind == "mesh":
        boxes = [trimesh.creation.box(s).apply_translation(c) for c, s in solids]
        options = of_mesh(trimesh.util.concatenate(boxes))
    world, x = body(tmp_path, "box", friction=0.0, **options)
    x[:3], x[7] = (0, 0, 0.54992), 1.0
    states = run(world, x, 0.7)
    assert np.diff(states[:, 7]).min() > -1e-6 and states[-1, 2] < 0.5
    x[:3] = 1.5, 0, 0.04992
    end = run(world, x, 2)[-1]
    np.testing.assert_allclose(end[:7], (1.85, 0, 0.05, 0, 0, 0, 1), atol=2e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["field", "mesh"])
def test_any_shape_tumbles_onto_rough_ground_and_is_borne(tmp_path, shape, kind):
    random, options = np.random.default_rng(len(shape)), {"ground": ROUGH}
    if kind == "mesh":
        bowl = trimesh.creation.icosphere(2, 0.7)
        bowl.vertices *= random.uniform(0.9, 1.1, (len(bowl.vertices), 1))
        options = of_mesh(bowl.apply_translation((0, 0, 0.7)))
    world, x = body(tmp_path, shape, **options)
    x[:7], x[10:] = (
        flat_pose(pose_of((0.2, 0, 0.8), random.uniform(-3, 3, 3))),
        random.normal(size=3),
    )
    states = run(world, x, 7 if shape == "box" else 2)  # A box rocks for some time.
    assert max(map(world.penetration, states[:2000:5])) < 2e-3 and gain(world, states) < 0.01
    geometry = static_geometry(options["ground"], options.get("scene", Scene()).fixed)
    clearance = states[:, 2] - heights_under(geometry.array, states[:, :3])
    assert clearance.min() > 0.045 and clearance[-1] < 0.25
    if shape == "box":
        assert energies(world, states[-1:])[0] < 1e-8
        np.testing.assert_allclose(world.contact_forces(), [(0, 0, G)], atol=1e-3)


@pytest.mark.parametrize("kind", ["spike", "ridge", "mesa"])
def test_a_plate_rests_on_what_is_narrower_than_it(tmp_path, kind):
    heights = np.zeros((201, 201))
    places = {"spike": np.ix_((92, 108), (90, 110)), "ridge": np.s_[:, 90:111:20]}
    heights[places.get(kind, np.s_[85:116, 80:121])] = 0.3
    world, x = body(
        tmp_path, "box", ground=Ground(heightfield={"heights": heights, "size": (1, 1)})
    )
    assert world.set_down(x)[2] == pytest.approx(0.35, abs=1e-6)
    x[:7] = flat_pose(pose_of((0.003, 0, 0.4), (0.02, 0.03, 0.1)))
    end = run(world, x, 1)[-1]
    assert end[2] == pytest.approx(0.35, abs=2e-4) and np.abs(end[7:]).max() < 1e-4
    assert len(world.contacts) <= 24


def test_a_ball_swings_in_a_bowl_with_the_period_of_a_pendulum(tmp_path):
    bowl = trimesh.creation.icosphere(5, 1.1).apply_translation((0, 0, 1.1))
    world, x = body(tmp_path, "sphere", friction=0.0, **of_mesh(bowl))
    x[:3] = math.sin(0.3), 0, 1.101 - math.cos(0.3)
    swing = run(world, x, 3)[:, 0]
    first, _, third = np.flatnonzero(np.diff(np.sign(swing))) * world.dt
    assert third - first == pytest.approx(math.tau / math.sqrt(G) * (1 + 0.3**2 / 16), rel=0.01)
    assert swing[1500:].max() > 0.9 * swing[0]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("depth", [0.02, 1.0])
def test_a_body_under_a_height_field_comes_up(tmp_path, shape, depth):
    world, x = body(tmp_path, shape, ground=ROUGH)
    x[2] = -depth
    states = run(world, x, 2)
    above = states[:, 2] - heights_under(static_geometry(ROUGH).array, states[:, :3])
    assert 0.045 < above[-1] < 0.25 and above.max() < 0.3


def test_a_ball_rolls_off_the_plane_into_a_pit_and_stays_there(tmp_path):
    ground = Ground(heightfield={"heights": np.full((3, 3), -1), "size": (1, 1), "center": (1, 0)})
    world, x = body(tmp_path, "sphere", ground=ground)
    x[2], x[7] = 0.1, 3.0
    states = run(world, x, 2)
    assert states[:, 0].max() == pytest.approx(1.4) and states[-1, 2] == pytest.approx(-0.9)
    assert world.set_down(x + np.eye(13)[0])[2] == pytest.approx(-0.9)


@pytest.mark.parametrize("shape", ["sphere", "box", "mesh"])
def test_a_fast_body_stays_in_a_room_of_thin_sheets(tmp_path, shape):
    room = trimesh.creation.box(bounds=((-2, -2, 0), (2, 2, 2))).subdivide().subdivide()
    room.invert()
    world, x = body(tmp_path, shape, restitution=0.8, **of_mesh(room))
    x = world.set_down(x)
    assert 0 < x[2] < 0.12
    x[7:] = 60, 47, 31, 5, 9, -7
    assert (np.abs(run(world, x, 1)[:, :3] - (0, 0, 1)) < (2, 2, 1)).all()


def test_a_plank_that_starts_right_through_a_post_is_pushed_out(tmp_path):
    ground = Ground(boxes=[{"center": (0, 0.08, 0.5), "size": (0.02, 0.02, 1)}])
    world, x = body(tmp_path, "box", ground=ground)
    x[2] = 0.05
    assert world.penetration(x) == pytest.approx(0.03)
    assert world.penetration(run(world, x, 1)[-1]) < 2e-4


def test_the_quadruped_crosses_the_obstacle_course():
    log = rd.simulate("obstacle_course")
    assert log.passed and log.truth["position"][-1, 0] > 6.3
    assert np.ptp(log.truth["position"][:, 2]) > 0.1
    assert np.linalg.norm(np.ptp(log.truth["ball_position"], axis=0)) > 0.2


def test_a_robot_is_set_down_at_a_place_and_copies_are_scattered_over_the_terrain():
    overrides = {"plant.ground": {"stairs": {}}, "initial.position": [1.75, 1], "duration": 0.1}
    assert rd.simulate("bouncing_ball", overrides).truth["position"][0] == pytest.approx(
        (1.75, 1, 0.55)
    )
    overrides |= {"plant.ground": {"rough": 0.05}, "plant.initial_std.position": [2, 2, 0]}
    batch = rd.Batch("bouncing_ball", 20, overrides)
    ground = heights_under(static_geometry(Ground(rough=0.05)).array, batch.x[:, :3])
    assert np.ptp(ground) > 0.02 and batch.x[:, 2] - ground == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize(
    ("shape", "height"),
    [
        ({"cylinder": [0.5, 0.6]}, 0.3),
        ({"cylinder": [0.4, 2], "orientation": [math.pi / 2, 0, 0]}, 0.4),
        ({"sphere": 0.5, "position": [0.3, 0, 0]}, math.sqrt(0.6**2 - 0.3**2) - 0.1),
        ({"capsule": [0.2, 0.6]}, 0.5),
        ({"sphere": 0.5, "position": [0, 0, 2]}, 0),
    ],
)
def test_a_robot_is_set_down_on_a_fixed_round_object_or_under_it(shape, height):
    model = {"type": "urdf", "path": str(ROBOTS / "ball.urdf"), "floating": True}
    scenario = {"model": model, "world": {"objects": {"thing": {"position": [0, 0, 0]} | shape}}}
    assert -1e-9 < rd.Batch(scenario, 1).x[0, 2] - 0.1 - height < 2e-3
