"""Every pair of shapes in the real step: resting, sliding and rolling, against closed forms."""

import itertools
import math
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from urdf_text import DT, joint, link, origin, run, write

from robot_dynamics.actuators import motor
from robot_dynamics.core.geometry.poses import flat_pose, pose_of
from robot_dynamics.multibody.entities import Entity
from robot_dynamics.multibody.reading.description import Description, Geometry, Link
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.multibody.state import at_rest
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.collision.collision import FORCE, GAP, KEY
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.terrain import Ground
from robot_dynamics.world.world import World

G, MU, R, J = 9.81, 0.5, 0.05, 0.001  # Each body has 1 kg and this inertia, and lies R high.
UPRIGHT, ALONG_Y = (0, 0, 0.3), (math.pi / 2, 0, 0)
SLIDERS = {
    "box": ("box", (0.2, 0.16, 2 * R), UPRIGHT),
    "prism": ("prism", (0.2, 0.2, 2 * R), UPRIGHT),
    "cylinder on its cap": ("cylinder", (0.2, 0.2, 2 * R), UPRIGHT),
    "cone on its base": ("cone", (0.2, 0.2, 2 * R), UPRIGHT),
}
ROLLERS = {
    "sphere": ("sphere", (2 * R,) * 3, UPRIGHT),
    "capsule": ("capsule", (2 * R, 2 * R, 0.3), ALONG_Y),
    "cylinder": ("cylinder", (2 * R, 2 * R, 0.2), ALONG_Y),
    "ellipsoid": ("ellipsoid", (2 * R, 2 * R, 0.3), ALONG_Y),
}
TOPS = SLIDERS | ROLLERS
TABLES = ("box", "cylinder", "prism")


def geometry(folder, kind, size, T_LG):
    """A prism has seven sides, and is turned in its file so that rounding bends its faces."""
    if kind not in ("prism", "cone"):
        return Geometry(kind, np.array(size, float), T_LG)
    outline = [(0, -0.5), (0.5, -0.5), (0.5 if kind == "prism" else 0.3, 0.5), (0, 0.5)]
    mesh = trimesh.creation.revolve(outline, sections=7 if kind == "prism" else 40)
    T_FG, file = pose_of((0.1, 0.2, 0.3), (0.4, 0.5, 0.6)), folder / f"{kind}{size}.stl"
    mesh.apply_scale(size).apply_transform(T_FG).export(file)
    return Geometry("mesh", np.ones(3), T_LG @ np.linalg.inv(T_FG), file=file)


def body(name, *shapes):
    own = Link(name, "", 1.0, inertia=J * np.eye(3), collisions=list(shapes))
    return Description(name, Path(), {name: own}, {}, Element("robot"))


def on(folder, top, supports, height, slope=0.0):
    """Return a world with a body over some fixed shapes, all on a slope that falls along x."""
    kind, size, turn = top
    T_WS = pose_of((0, 0, 0), (0, slope, 0))
    tree = Tree(body("top", geometry(folder, kind, size, pose_of((0, 0, 0), turn))), True, G)
    fixed = Entity(body("fixed", *(geometry(folder, *own) for own in supports)), T_WS, False)
    x = at_rest(tree, flat_pose(T_WS @ pose_of((0, 0, height), (0, 0, 0))))
    return World(tree, DT, friction=MU, scene=Scene(objects=(fixed,))), x


def table(kind, width=4.0):
    return [(kind, (width, width, 0.2), pose_of((0, 0, -0.1), (0, 0, 0.2)))]


def assert_at_rest(world, x, height):
    states = run(world, x, 1.0)
    keys = world.contacts[:, KEY].copy()
    assert_allclose(states[-1, :3], (0, 0, height), atol=1e-4)
    assert np.abs(run(world, states[-1], 0.1)[:, 7:]).max() < 1e-4
    assert_allclose(world.contacts[:, KEY], keys)
    assert_allclose(world.contacts[:, FORCE : FORCE + 3].sum(axis=0), (0, 0, G), atol=1e-2)


@pytest.mark.parametrize("top", TOPS)
@pytest.mark.parametrize(("kind", "width"), itertools.product(TABLES, (1.0, 0.2, 0.06)))
def test_a_shape_rests_on_a_wider_or_a_narrower_face(tmp_path, top, kind, width):
    world, x = on(tmp_path, TOPS[top], table(kind, width), R + 0.002)
    assert_at_rest(world, x, R)
    assert len(world.contacts) <= 5


@pytest.mark.parametrize("top", SLIDERS)
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("share", [0.95, 1.3])
def test_a_face_holds_or_slides_by_coulombs_law(tmp_path, top, kind, share):
    slope = share * math.atan(MU)
    end = run(*on(tmp_path, TOPS[top], table(kind), R, slope), 1.0)[-1]
    speed = max(G * (math.sin(slope) - MU * math.cos(slope)), 0.0)
    assert np.linalg.norm(end[7:10]) == pytest.approx(speed, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("top", ROLLERS)
@pytest.mark.parametrize("kind", TABLES)
def test_a_round_shape_rolls_down_a_face_without_loss(tmp_path, top, kind):
    end = run(*on(tmp_path, TOPS[top], table(kind), R, 0.3), 1.0)[-1]
    speed = G * math.sin(0.3) / (1 + J / R**2)
    assert_allclose(end[7:10], speed * np.array((math.cos(0.3), 0, -math.sin(0.3))), atol=1e-3)
    assert_allclose(end[10:], (0, speed / R, 0), atol=0.02)


def rails(kind, turn, offsets):
    """Return long shapes whose tops are at 0. A box or a prism has an edge up."""
    side = 2 * R / math.sqrt(2) if kind == "box" else 2 * R
    roll = pose_of((0, 0, 0), (0, 0, {"box": math.pi / 4, "prism": math.pi}.get(kind, 0)))
    lying = pose_of((0, 0, 0), (0, math.pi / 2, turn)) @ roll
    return [(kind, (side, side, 3.0), pose_of((*at, -R), (0, 0, 0)) @ lying) for at in offsets]


@pytest.mark.parametrize("top", [*SLIDERS, "capsule", "cylinder"])
@pytest.mark.parametrize("kind", ["capsule", "cylinder", "box", "prism"])
def test_a_shape_rests_across_two_rails_and_moves_down_them(tmp_path, top, kind):
    supports = rails(kind, 0.0, [(0, -0.05), (0, 0.05)])
    assert_at_rest(*on(tmp_path, TOPS[top], supports, R + 0.002), R)
    end = run(*on(tmp_path, TOPS[top], supports, R, 0.55), 0.5)[-1]
    rolling, sliding = math.sin(0.55) / (1 + J / R**2), math.sin(0.55) - MU * math.cos(0.55)
    speed = 0.5 * G * (rolling if top in ROLLERS else sliding)
    assert np.linalg.norm(end[7:10]) == pytest.approx(speed, rel=5e-3)


@pytest.mark.parametrize("top", ["sphere", "capsule", "cylinder"])
@pytest.mark.parametrize("kind", ["capsule", "cylinder", "box"])
def test_a_round_shape_rests_in_the_groove_between_two_rails(tmp_path, top, kind):
    half, height = (0.06, 0.03) if kind in ROLLERS else (0.03, 0.04)  # Sides as 3, 4 and 5.
    supports = rails(kind, math.pi / 2, [(-half, 0), (half, 0)])
    world, x = on(tmp_path, TOPS[top], supports, height + 0.002)
    assert_at_rest(world, x, height)
    assert len(world.contacts) == (2 if top == "sphere" else 4)


@pytest.mark.parametrize("top", [*SLIDERS, "sphere"])
@pytest.mark.parametrize("kind", ["sphere", "ellipsoid"])
def test_a_shape_rests_on_three_balls(tmp_path, top, kind):
    places = [(0.06 * math.cos(a), 0.06 * math.sin(a), -R) for a in np.arange(3) * math.tau / 3]
    supports = [(kind, (2 * R,) * 3, pose_of(place, (1, 2, 3))) for place in places]
    height = 0.03 if top == "sphere" else R
    assert_at_rest(*on(tmp_path, TOPS[top], supports, height + 0.002), height)


@pytest.mark.parametrize("kind", TABLES)
def test_a_coin_rolls_round_on_its_rim(tmp_path, kind):
    """With its centre still, a disc at the tilt a precesses at sqrt(m g r / (J sin a))."""
    tilt, coin = 0.5, ("cylinder", (2 * R, 2 * R, 2e-5), (0, 0, 0))
    world, x = on(tmp_path, coin, table(kind), 0.0)
    x[:7] = flat_pose(pose_of((0, 0, R * math.sin(tilt) + 1e-5), (tilt, 0, 0)))
    x[11] = math.sqrt(G * R / (J * math.sin(tilt))) * math.sin(tilt)
    states = run(world, x, 0.3)
    # The error of the step is of first order, and is the same on the ground's plane.
    assert np.abs(states[:100, :3] - x[:3]).max() < 5e-4
    on_plane = run(World(world.tree, DT, Ground(), MU), x, 0.3)
    assert_allclose(states[:, :3], on_plane[:, :3], atol=5e-5)


@pytest.mark.parametrize("top", TOPS)
@pytest.mark.parametrize("kind", [*TABLES, "sphere", "capsule", "ellipsoid"])
def test_a_shape_inside_another_comes_out_without_a_throw(tmp_path, top, kind):
    size = (0.4, 0.4, 0.4 if kind == "sphere" else 0.6)
    world, x = on(tmp_path, TOPS[top], [(kind, size, np.eye(4))], 0.0)
    assert world.touching(x, everything=True)[:, GAP].min() < -0.2
    states = run(world, x, 0.6)
    assert np.min(world.touching(states[-1], everything=True)[:, GAP], initial=0.0) > -2e-4
    assert (G * states[:, 2] + 0.5 * (states[:, 7:10] ** 2).sum(axis=1)).max() < G * 0.5


@pytest.mark.parametrize("pad", ["box", "prism", "cylinder", "capsule"])
@pytest.mark.parametrize(("squeeze", "holds"), [(1.1, True), (0.8, False)])
def test_two_fingers_hold_a_cube_if_their_friction_bears_it(tmp_path, pad, squeeze, holds):
    elements = [link("hand")]
    for name, side in (("left", 1), ("right", -1)):
        place = origin((0, side * (R + 0.01), 0))
        elements += [link(name, 0.05), joint(name, "hand", name, "prismatic", (0, -side, 0), place)]
    hand = read_urdf(write(tmp_path, *elements))
    size = (0.02, 0.02, 0.06) if pad == "capsule" else (0.03, 0.03, 0.02)
    for name in ("left", "right"):
        turn = UPRIGHT if pad == "capsule" else ALONG_Y
        hand.links[name].collisions = [geometry(tmp_path, pad, size, pose_of((0, 0, 0), turn))]
    cube = Entity(body("cube", Geometry("box", np.full(3, 2 * R), np.eye(4))), np.eye(4), True)
    world = World(Tree(hand, False, G), DT, friction=MU, scene=Scene(objects=(cube,)))
    world.drives[:, motor.FEED_FORWARD] = squeeze * G / (2 * MU)
    states = run(world, np.r_[np.zeros(10), 1.0, np.zeros(6)], 2.0 if holds else 0.1)
    if holds:
        assert np.abs(states[:, 4:7]).max() < 1e-5
    else:
        assert states[-1, 13] == pytest.approx(-0.1 * G * (1 - squeeze), rel=0.02)


def test_a_fine_hull_rests_on_its_true_face_on_the_ground_as_on_a_box(tmp_path):
    points = np.random.default_rng(0).normal(size=(200, 3))
    points *= (0.1, 0.07, 0.03) / np.linalg.norm(points, axis=1)[:, None]
    trimesh.convex.convex_hull(points).export(tmp_path / "pebble.stl")
    pebble = Geometry("mesh", np.ones(3), np.eye(4), file=tmp_path / "pebble.stl")
    tree, box = Tree(body("top", pebble), True, G), geometry(tmp_path, *table("box")[0])
    scene = Scene(objects=(Entity(body("table", box), np.eye(4), False),))
    for world in (World(tree, DT, Ground()), World(tree, DT, scene=scene)):
        end = run(world, at_rest(tree, flat_pose(pose_of((0, 0, 0.035), (0.1, 0, 0)))), 4.0)[-1]
        heights = np.sort(points @ pose_of(end[:3], end[3:7])[2, :3] + end[2])
        assert np.abs(heights[:3]).max() < 1e-4 and np.abs(end[7:]).max() < 1e-4


def folding(folder):
    """Return three bars in a row, of which the last hits the first as the joints fold."""
    bar, middle = '<box size="0.3 0.05 0.05"/>', origin((0.15, 0, 0))
    links = [link(name, at=middle, shape=bar, shape_at=middle) for name in "abc"]
    ends = origin((0.3, 0, 0))
    hinges = [joint(b, a, b, axis=(0, 0, 1), extra=ends) for a, b in ("ab", "bc")]
    return write(folder, *links, *hinges)


@pytest.mark.parametrize("rule", ["none", "excluded", "masked", "masked one way"])
def test_a_robots_own_boxes_collide_unless_its_file_says_otherwise(tmp_path, rule):
    robot = read_urdf(folding(tmp_path))
    if rule == "excluded":
        robot.excluded = frozenset({frozenset("ac")})
    elif rule != "none":
        robot.links["a"].collisions[0].contact_type = 2
        robot.links["a"].collisions[0].contact_affinity = 2 if rule == "masked" else 1
    world = World(Tree(robot, False, 0.0), DT, self_collision=True)
    assert world.penetration(np.zeros(4)) == 0.0
    depth = world.penetration(np.array((2.3, 2.3, 0.0, 0.0)))
    assert depth == pytest.approx(0.05 if rule in ("none", "masked one way") else 0.0)
