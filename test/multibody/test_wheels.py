"""Wheels: round meshes roll without loss, and a rounded π changes nothing."""

import math

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from trimesh.creation import cylinder, icosphere, revolve, torus
from urdf_text import joint, link, origin, run, world_of, write

from robot_dynamics.actuators.motor import KD, VELOCITY
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.world.collision import solids
from robot_dynamics.world.terrain import Ground

MESH = '<mesh filename="wheel.stl"/>'


def treaded():
    """A tyre with 20 lugs, and a hub with one bolt that stands out."""
    lugs = [
        trimesh.creation.box(
            (0.01, 0.012, 0.05),
            pose_of((0, 0, 0), (0, 0, k * math.pi / 10)) @ pose_of((0.0948, 0, 0), (0, 0, 0)),
        )
        for k in range(20)
    ]
    bolt = cylinder(0.003, 0.056).apply_translation((0.01, 0, 0))
    return trimesh.util.concatenate([cylinder(0.092, 0.05), bolt, *lugs])


TYRES = {  # Each has a radius of 0.1 m about z.
    "12 facets": lambda: cylinder(0.1, 0.05, sections=12),
    "33 facets": lambda: cylinder(0.1, 0.05, sections=33),
    "500 facets": lambda: cylinder(0.1, 0.05, sections=500),
    "as wide as it is high": lambda: cylinder(0.1, 0.2, sections=24),
    "torus": lambda: torus(0.08, 0.02, 48, 16),
    "chamfered": lambda: revolve(
        [(0, -0.04), (0.09, -0.03), (0.1, -0.02), (0.1, 0.02), (0.09, 0.03), (0, 0.03)], sections=40
    ),
    "treaded": treaded,
    "ball": lambda: icosphere(2, 0.1),
}


@pytest.mark.parametrize("tyre", TYRES)
@pytest.mark.parametrize("turn", [(0, 0, 0), (-math.pi / 2, 0, 0), (0.3, -0.8, 2.0)])
def test_a_mesh_wheel_rolls_on_however_it_lies_in_its_file(tmp_path, tyre, turn):
    T_FW = pose_of((0.3, -0.1, 0.05), turn)
    TYRES[tyre]().apply_transform(T_FW).export(tmp_path / "wheel.stl")
    T_LF = pose_of((0, 0, 0), (math.pi / 2, 0, 0)) @ np.linalg.inv(T_FW)
    rpy = Rotation.from_matrix(T_LF[:3, :3]).as_euler("xyz")
    wheel = link("wheel", 1, (0.003, 0.005, 0.003), shape=MESH, shape_at=origin(T_LF[:3, 3], rpy))
    world, x = world_of(write(tmp_path, wheel), ground=Ground())
    x[7], x[11] = 1, 10
    states = run(world, world.set_down(x), 3)
    np.testing.assert_allclose(states[-1, :3], (3, 0, 0.1), atol=0.01)
    assert states[-1, 7] == pytest.approx(1, abs=2e-3) and np.ptp(states[:, 2]) < 3e-4


def test_a_mesh_wheel_climbs_onto_a_box_as_a_cylinder_does(tmp_path):
    cylinder(0.1, 0.05, sections=20).export(tmp_path / "wheel.stl")
    ground, ends = Ground(boxes=[{"center": (1.5, 0, 0), "size": (2, 2, 0.04)}]), []
    for shape in (MESH, '<cylinder radius="0.1" length="0.05"/>'):
        upright = origin(rpy=(math.pi / 2, 0, 0))
        wheel = link("wheel", 1, (0.003, 0.005, 0.003), shape=shape, shape_at=upright)
        world, x = world_of(write(tmp_path, wheel), ground=ground)
        x[2], x[7], x[11] = 0.1, 1.5, 15
        ends.append(run(world, x, 1)[-1, :3])
    np.testing.assert_allclose(*ends, atol=1e-3)
    assert ends[0][2] == pytest.approx(0.12, abs=1e-3)


@pytest.mark.parametrize("sides", [4, 6, 8])
def test_a_prism_stays_a_prism(tmp_path, sides):
    cylinder(0.1, 0.3, sections=sides).export(tmp_path / "wheel.stl")
    world, _ = world_of(write(tmp_path, link("nut", shape=MESH)), ground=Ground())
    assert world.solids.table[0, solids.KIND] == solids.HULL


def base(folder, axles, shape, quarter=math.pi / 2, turned="shape"):
    """Return a skid-steered base with wheels of 0.15 m, at these x and y = ±0.3 m."""
    elements = [link("base", 40, (0.6, 1.7, 2), origin((0.02, -0.05, 0.06)))]
    for i, (x, y) in enumerate((x, y) for x in axles for y in (0.3, -0.3)):
        turn = (-math.copysign(quarter, y), 0, 0)
        if turned == "shape":
            wheel = link(f"w{i}", 2, (0.013, 0.022, 0.013), shape=shape, shape_at=origin(rpy=turn))
            axle = joint(f"j{i}", "base", f"w{i}", extra=origin((x, y, 0)))
        elif turned == "mirror":  # The right side's wheels are the left's, turned round.
            wheel = link(f"w{i}", 2, (0.013, 0.022, 0.013), shape=shape, shape_at=origin(rpy=turn))
            place = origin((x, y, 0), (0, 0, 2 * quarter * (y < 0)))
            axle = joint(f"j{i}", "base", f"w{i}", axis=(0, math.copysign(1, y), 0), extra=place)
        else:
            wheel = link(f"w{i}", 2, (0.013, 0.013, 0.022), shape=shape)
            axis = (0, 0, math.copysign(1, y))
            axle = joint(f"j{i}", "base", f"w{i}", axis=axis, extra=origin((x, y, 0), turn))
        elements += [wheel, axle]
    world, x = world_of(write(folder, *elements), ground=Ground())
    world.drives[:, KD], world.drives[:, VELOCITY] = 1e3, np.tile((-2.0, 2.0), len(axles))
    return world, world.set_down(x)


TYRE = '<cylinder radius="0.15" length="0.12"/>'


@pytest.mark.parametrize("axles", [(0.25, -0.25), (0.35, 0, -0.35)])
@pytest.mark.parametrize("turned", ["shape", "joint", "mirror"])
@pytest.mark.parametrize("shape", [TYRE, MESH])
def test_a_rounded_pi_does_not_change_how_a_base_turns(tmp_path, axles, turned, shape):
    cylinder(0.15, 0.12, sections=24).export(tmp_path / "wheel.stl")
    exact, *rounded = (
        run(*base(tmp_path, axles, shape, quarter, turned), 4)[1000::500, 12]
        for quarter in (math.pi / 2, 1.570795, 1.5708, 1.57)
    )
    np.testing.assert_allclose(rounded, np.tile(exact, (3, 1)), rtol=0.02)


def test_a_skid_steered_base_turns_at_the_rate_that_balances_its_friction(tmp_path):
    """With wheels at (±a, ±b), the slips' moments cancel at ω = v b / (a² + b²)."""
    yaw_rate = run(*base(tmp_path, (0.25, -0.25), TYRE), 1)[-1, 12]
    # The tolerance is for its centre of mass, which is off the middle.
    assert yaw_rate == pytest.approx(0.3 * 0.3 / (0.25**2 + 0.3**2), rel=0.03)


def test_a_wheel_whose_mesh_is_missing_is_the_disc_of_its_inertia(tmp_path):
    world, x = base(tmp_path, (0.25, -0.25), MESH)
    world.drives[:, VELOCITY] = 2.0
    states = run(world, x, 2)
    assert states[-1, 7] == pytest.approx(2 * math.sqrt(0.022), rel=1e-3)
    assert np.ptp(states[:, 2]) < 1e-3
