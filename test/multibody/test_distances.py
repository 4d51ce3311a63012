"""Signed distances against coal's, and the contacts that go with them."""

import numpy as np
import pytest
from coal_twin import KINDS, Shapes, errors
from helpers import public_data
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from urdf_text import joint, link, origin, write

from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import kernel
from robot_dynamics.multibody.algorithms.spatial import axes
from robot_dynamics.multibody.reading.mesh_file import read_mesh
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.collision.collision import CONTACT_SIZE, GAP, KEY, NORMAL, POINT
from robot_dynamics.world.collision.hulls import mesh_hull
from robot_dynamics.world.collision.pairs import collide_pair
from robot_dynamics.world.collision.queries import signed_distances, solid_poses
from robot_dynamics.world.collision.solids import Solids

REACH = 1e-3


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return Shapes(tmp_path_factory.mktemp("shapes"), np.random.default_rng(0), 6)


@kernel
def _collide(solids, points, i, j, frames, contacts):
    first, second = (axes(frames[i], 0), vec(frames[i], 9)), (axes(frames[j], 0), vec(frames[j], 9))
    return collide_pair(solids, points, (i, j), first, second, REACH, contacts, 0)


def contacts_of(solids, pair, T_WS):
    frames, found = T_WS[:, :3].swapaxes(1, 2).reshape(-1, 12), np.empty((8, CONTACT_SIZE))
    return found[: _collide(solids.table, solids.points, *pair, frames.copy(), found)]


@pytest.mark.parametrize("count", [600, pytest.param(10_000, marks=pytest.mark.slow)])
def test_distances_and_depths_are_coals_unless_a_search_shows_coal_wrong(shapes, count):
    pytest.importorskip("coal")
    from_coal, from_search = errors(shapes, np.random.default_rng(count), count).T
    assert np.mean(from_coal < 1e-6) > 0.93
    assert from_search.max() < 1e-6


@pytest.mark.parametrize("gap", [None, 0.0, -5e-5, 5e-4])
def test_witnesses_and_contacts_lie_on_both_shapes_and_agree_in_depth(shapes, gap):
    random, seen = np.random.default_rng(1), set()
    for _ in range(300):
        pair, T_WG = shapes.random_pair(random)
        if gap is not None:  # Just touching, and nearly square-on if it was so.
            distance, normal, _, _ = shapes.distance(pair, T_WG)
            T_WG[0, :3, 3] += (gap - distance) * normal
            turn = Rotation.from_rotvec(random.normal(size=3) * 10 ** random.uniform(-14, -3))
            T_WG[0, :3, :3] = turn.as_matrix() @ T_WG[0, :3, :3]
        distance, normal, on_a, on_b = shapes.distance(pair, T_WG)
        assert_allclose(on_a - on_b, distance * normal, atol=1e-4)
        found = contacts_of(shapes.solids, pair, shapes.poses(pair, T_WG))
        assert (len(found) > 0) == (distance <= REACH)
        assert len(set(found[:, KEY])) == len(found) <= 5
        if len(found):
            assert found[:, GAP].min() == pytest.approx(distance, abs=2e-7)
            seen.add(frozenset(pair % len(KINDS)))
        directions = np.vstack((normal, -normal, Rotation.random(1, random).as_matrix()[0]))
        middle, half = found[:, POINT:NORMAL], 0.5 * found[:, [GAP]] * found[:, NORMAL : NORMAL + 3]
        for k, T, points in zip(
            pair, T_WG, ([on_a, *middle + half], [on_b, *middle - half]), strict=True
        ):
            heights = [shapes.height(k, T, u) for u in directions]
            outside = (points @ directions.T - heights).max(axis=1)
            assert outside[0] < 1e-9
            assert outside.max() < 1e-4  # A face of a hull may bend by 1e-3 rad.
    assert len(seen) == 21


def test_a_robots_solids_are_measured_where_its_joints_put_them(tmp_path):
    slide = joint("slide", "wall", "ball", "prismatic", (1, 0, 0), origin((0, 0, 0.1)))
    wall, ball = link("wall", shape='<box size="0 2 2"/>'), '<sphere radius="0.1"/>'
    tree = Tree(read_urdf(write(tmp_path, wall, link("ball", shape=ball), slide)), False, 0.0)
    solids = Solids(tree)
    for x in (0.7, 0.04):
        T_WS = solid_poses(tree, solids, [x])
        found = np.concatenate(signed_distances(solids, T_WS, [(1, 0)]), axis=None)
        assert_allclose(found, (x - 0.1, 1, 0, 0, x - 0.1, 0, 0.1, 0, 0, 0.1), atol=1e-9)
    far = signed_distances(solids, solid_poses(tree, solids, [0.7]), [(1, 0)], within=0.2)
    assert 0.2 < far.distance[0] <= 0.6
    with pytest.raises(ValueError, match="does not exist"):
        signed_distances(solids, T_WS, [(0, 2)])
    with pytest.raises(ValueError, match="pass 1 finite values"):
        solid_poses(tree, solids, [np.nan])


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("arms/panda_description/meshes/collision/link3.stl", 1e-6),
        ("arms/ur_description/meshes/ur5e/collision/upperarm.stl", 6e-4),  # Its hull has 998.
    ],
)
def test_the_hull_of_a_real_mesh_is_exact_up_to_its_limit_of_vertices(name, error):
    file = public_data(name)
    points = np.vstack([piece.vertices for piece in read_mesh(file, colors=False)])
    planes = mesh_hull(file, np.ones(3)).planes
    assert (points[ConvexHull(points).vertices] @ planes[:, :3].T + planes[:, 3]).max() < error
