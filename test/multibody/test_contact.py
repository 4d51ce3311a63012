"""Contact, friction and end stops against closed forms and conserved quantities."""

import math

import numpy as np
import pytest
from helpers import ROBOTS, public_data
from urdf_text import DT, joint, link, origin, run, world_of, write

from robot_dynamics.actuators import motor
from robot_dynamics.core.geometry.poses import flat_pose, pose_of
from robot_dynamics.multibody import layout
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.state import split
from robot_dynamics.world.collision import collision, solids
from robot_dynamics.world.terrain import Ground

G, MU = 9.81, 0.5
BLOCK = link("block", 2.0, (0.008, 0.017, 0.022), shape='<box size="0.3 0.2 0.1"/>')
SHAPES = {
    "sphere": '<sphere radius="0.1"/>',
    "capsule": '<capsule radius="0.06" length="0.2"/>',
    "cylinder": '<cylinder radius="0.1" length="0.2"/>',
    "box": '<box size="0.3 0.2 0.1"/>',
    "mesh": '<mesh filename="rock.stl" scale="0.001 0.001 0.001"/>',
}


def body(folder, shape, **options):
    import trimesh

    points = np.random.default_rng(0).normal(size=(200, 3)) * (60, 40, 30)
    trimesh.convex.convex_hull(points).export(folder / "rock.stl")
    return world_of(write(folder, link("body", 1.0, (0.004,) * 3, shape=SHAPES[shape])), **options)


def energies(world, states):
    robot, (q, v) = Robot(world.tree, vectorised=False), split(world.tree, states)
    return robot.kinetic_energy(q, v), robot.potential_energy(q)


def gain(world, states):
    total = np.add(*energies(world, states))
    return (total - np.minimum.accumulate(total)).max()


def on_slope(folder, angle, direction, yaw):
    ground = Ground(slope=angle, direction=direction)
    world, x = world_of(write(folder, BLOCK), ground=ground, friction=MU)
    x[:7] = flat_pose(ground.pose @ pose_of((0, 0, 0.05), (0, 0, yaw)))
    return world, x


@pytest.mark.parametrize("direction", [0.0, 0.4, math.pi / 4, 2.0, -2.5])
@pytest.mark.parametrize("share", [0.5, 0.99])
def test_a_block_holds_below_the_angle_of_friction(tmp_path, direction, share):
    states = run(*on_slope(tmp_path, share * math.atan(MU), direction, 0.3), 10)
    assert np.linalg.norm(states[:, :3] - states[0, :3], axis=1).max() < 1e-5


@pytest.mark.parametrize("direction", [0.0, 0.4, math.pi / 4, 2.0, -2.5])
@pytest.mark.parametrize("share", [1.02, 1.5])
def test_a_block_slides_above_it_straight_down(tmp_path, direction, share):
    angle = share * math.atan(MU)
    states = run(*on_slope(tmp_path, angle, direction, 0.3), 2)
    down = -np.array((math.cos(direction), math.sin(direction), math.tan(angle))) * math.cos(angle)
    expected = 2 * G * (math.sin(angle) - MU * math.cos(angle)) * down
    assert np.linalg.norm(states[-1, 7:10] - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("restitution", [0.2, 0.5, 0.8, 1.0])
@pytest.mark.parametrize("height", [0.05, 0.777, 5.0])
def test_a_ball_rebounds_to_e_squared(restitution, height):
    world, x = world_of(ROBOTS / "ball.urdf", ground=Ground(), restitution=restitution)
    x[2] = 0.1 + height
    heights = run(world, x, 2.2 * math.sqrt(2 * height / G))[:, 2] - 0.1
    assert heights.min() > -1e-9
    first = np.flatnonzero(np.diff(heights) > 0)[0]
    assert heights[first:].max() == pytest.approx(restitution**2 * height, rel=0.002)


@pytest.mark.parametrize("shape", ["sphere", "cylinder"])
def test_what_slides_ends_up_rolling(tmp_path, shape):
    """Angular momentum about the contact is kept: v = v0 / (1 + J / m r²)."""
    world, x = body(tmp_path, shape, ground=Ground(), friction=MU)
    x[:10] = *flat_pose(pose_of((0, 0, 0.1), (math.pi / 2, 0, 0))), 2.0, 0.0, 0.0
    states = run(world, x, 2)
    np.testing.assert_allclose(states[1000::500, 7], 2.0 / 1.4, rtol=1e-3)
    assert np.abs(states[:, 2] - 0.1).max() < 2e-4


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_any_shape_tumbles_onto_boxes_and_is_borne(tmp_path, shape, seed):
    random = np.random.default_rng(seed)
    boxes = [
        {"center": (*random.uniform(-0.3, 0.3, 2), 0.05), "size": random.uniform(0.1, 0.4, 3)}
        | {"orientation": (0, 0, random.uniform(0, 3))}
        for _ in range(4)
    ]
    world, x = body(tmp_path, shape, ground=Ground(boxes=boxes))
    x[:7], x[10:] = flat_pose(pose_of((0, 0, 0.8), random.uniform(-3, 3, 3))), random.normal(size=3)
    states = run(world, x, 4)
    assert max(map(world.penetration, states[::5])) < 2e-3
    assert world.penetration(states[-1]) < 2e-4
    assert gain(world, states) < 0.01
    if shape == "box":  # The others may roll or rock for ever.
        assert energies(world, states[-1:])[0] < 1e-8
        np.testing.assert_allclose(world.contact_forces(), [(0, 0, G)], atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "turn", "height"),
    [("box", 0, 0.05), ("capsule", 1, 0.06), ("cylinder", 1, 0.1), ("cylinder", 0, 0.1)],
)
@pytest.mark.parametrize("top", [(0.05, 1.0), (0.04, 0.04)])
def test_a_shape_rests_on_a_box_that_is_narrower_than_it(tmp_path, shape, turn, height, top):
    ground = Ground(boxes=[{"center": (0, 0, 0.25), "size": (*top, 0.5)}])
    world, x = body(tmp_path, shape, ground=ground)
    x[:7] = flat_pose(pose_of((0.005, 0, 0.51 + height), (0, turn * math.pi / 2, 0)))
    end = run(world, x, 2)[-1]
    np.testing.assert_allclose(end[:3], (0.005, 0, 0.5 + height), atol=3e-4)


def test_a_mesh_comes_to_rest_on_a_face_of_its_hull(tmp_path):
    world, x = body(tmp_path, "mesh", ground=Ground())
    x[2] = 0.5
    end = run(world, x, 4)[-1]
    pressing = world.contacts[:, collision.FORCE + 2] > 0
    assert np.abs(end[7:]).max() < 1e-5 and np.count_nonzero(pressing) >= 3


@pytest.mark.parametrize("shape", ["box", "sphere"])
def test_the_seam_between_two_boxes_catches_nothing(tmp_path, shape):
    boxes = [{"center": (x, 0, 0.1), "size": (1, 1, 0.2)} for x in (0, 1)]
    world, x = body(tmp_path, shape, ground=Ground(boxes=boxes), friction=0.0)
    x[7] = 1.0
    states = run(world, world.set_down(x), 1)
    np.testing.assert_allclose(states[-1, 7:10], (1, 0, 0), atol=1e-6)


def test_a_fast_ball_does_not_pass_through_a_thin_wall():
    wall = {"center": (3, 0, 1), "size": (0.01, 4, 4)}
    world, x = world_of(ROBOTS / "ball.urdf", ground=Ground(boxes=[wall]))
    x[2], x[7] = 1.0, 300.0
    assert run(world, x, 0.1)[:, 0].max() == pytest.approx(2.895, abs=1e-6)


@pytest.mark.parametrize("ratio", [100, 1000, 10_000])
def test_a_heavy_body_on_a_light_foot_lands_dead(tmp_path, ratio):
    foot = link("foot", 10 / ratio, [0.04 / ratio] * 3, shape=SHAPES["sphere"])
    leg = joint("leg", "body", "foot", "prismatic", (0, 0, 1), '<limit lower="-0.1" upper="0.1"/>')
    world, x = world_of(write(tmp_path, link("body", 10, (1, 1, 1)), foot, leg), ground=Ground())
    x[2] = 0.4
    states = run(world, x, 1)
    assert states[:, 9].max() < 0.01 and abs(states[-1, 2]) < 3e-4 and states[:, 2].min() > -2e-3


@pytest.mark.parametrize("height", [0.01, 5.0])
def test_a_long_narrow_plank_comes_to_rest_across_a_beam(tmp_path, height):
    plank = link("plank", 4, (0.0135, 1.33, 1.35), shape='<box size="2 0.2 0.02"/>')
    ground = Ground(boxes=[{"center": (0, 0, 0.25), "size": (0.1, 3, 0.5)}])
    world, x = world_of(write(tmp_path, plank), ground=ground)
    assert world.set_down(x)[2] == pytest.approx(0.51, abs=1e-6)
    x[:7] = flat_pose(pose_of((0, 0, 0.51 + height), (0, 0, 0.2)))
    end = run(world, x, 3)[-1]
    assert end[2] == pytest.approx(0.51, abs=3e-4) and np.abs(end[7:]).max() < 1e-4


@pytest.mark.parametrize("seed", range(5))
def test_a_lively_rod_with_friction_gains_no_energy(tmp_path, seed):
    rod = link("rod", 1, (0.03, 0.03, 1e-4), shape='<capsule radius="0.01" length="0.6"/>')
    world, x = world_of(write(tmp_path, rod), ground=Ground(), restitution=1.0)
    x[:7], x[7] = flat_pose(pose_of((0, 0, 1), np.random.default_rng(seed).normal(size=3))), 1.0
    total = np.add(*energies(world, run(world, x, 3)))
    assert total.max() < 1.01 * total[0]


def test_an_overlap_is_undone_without_a_throw(tmp_path):
    world, x = world_of(write(tmp_path, BLOCK), ground=Ground())
    states = run(world, x, 1)
    assert states[:, 2].max() <= 0.05 and states[-1, 2] > 0.0498


def test_two_balls_trade_their_velocities(tmp_path):
    balls = [link(name, shape=SHAPES["sphere"]) for name in "ab"]
    joints = [joint(n, "world", n, "floating", extra=origin((i, 0, 0))) for i, n in enumerate("ab")]
    path = write(tmp_path, link("world", 0), *balls, *joints)
    world, x = world_of(path, gravity=0.0, restitution=1.0, self_collision=True)
    x[7] = 2.0
    np.testing.assert_allclose(run(world, x, 1)[-1, [7, 20]], (0, 2), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"rk4": False}, {"self_collision": True}])
def test_free_flight_keeps_its_momentum(options):
    """Its joints fly into their end stops, and its limbs into each other."""
    world, x = world_of(ROBOTS / "ragdoll.urdf.xacro", **options)
    random, robot = np.random.default_rng(0), Robot(world.tree, vectorised=False)
    x[7:13], x[-16:] = random.normal(size=6), 3 * random.normal(size=16)
    states = run(world, x, 2, efforts=random.normal(size=16))
    momenta = robot.momentum(*split(world.tree, states))
    momenta[:, 2] += robot.mass * G * DT * np.arange(len(states))
    np.testing.assert_allclose(momenta, np.tile(momenta[0], (len(states), 1)), atol=1e-6)


def test_limbs_do_not_pass_through_each_other():
    def deepest(self_collision):
        world, x = world_of(ROBOTS / "ragdoll.urdf.xacro", False, self_collision=self_collision)
        judge, _ = world_of(ROBOTS / "ragdoll.urdf.xacro", False, self_collision=True)
        efforts = [-20.0 * name.endswith("hip_roll") for name in world.tree.joint_names]
        return max(map(judge.penetration, run(world, x, 1, efforts)[::10]))

    assert deepest(True) < 1e-3 and deepest(False) > 0.05


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 20))]
)
def test_a_g1_ragdoll_comes_to_rest_without_gaining_energy(seed):
    world, x = world_of(public_data("urdf/g1_29dof.urdf"), ground=Ground())
    x[:7] = flat_pose(pose_of((0, 0, 1.1), np.random.default_rng(seed).uniform(-1, 1, 3)))
    states = run(world, x, 10)
    kinetic, potential = energies(world, states)
    # Its joints have no friction at all, so a hand that is in the air may swing on.
    assert kinetic[-1000:].max() < 1e-3 * potential[0]
    assert gain(world, states) < 5e-4 * potential[0]
    assert world.penetration(states[-1]) < 1e-3


def pendulum(folder, extra):
    """1 kg at 0.5 m, level at zero, where gravity gives it 4.905 N·m. J = 0.26 kg·m²."""
    arm = link("arm", at=origin((0.5, 0, 0)))
    path = write(folder, link("base"), arm, joint("j", "base", "arm", "revolute", extra=extra))
    return world_of(path, False)


def test_a_stuck_joint_does_not_creep(tmp_path):
    world, x = pendulum(tmp_path, '<dynamics friction="4.91"/>')
    assert not run(world, x, 10).any()


def test_stiction_holds_a_whole_arm():
    world, x = world_of(ROBOTS / "arm.urdf", False)
    world.tree.dofs[:, layout.FRICTION] = 50.0
    x[:6] = 0.3, 1.2, 0.5, 1.0, 0.8, 0.2
    assert np.abs(run(world, x, 10) - x).max() < 1e-7


def test_a_sliding_joint_loses_its_friction_and_damping(tmp_path):
    world, x = pendulum(tmp_path, '<dynamics friction="0.5" damping="0.26"/>')
    world.tree.array[layout.GRAVITY] = 0.0  # No gravity, so J v' = τ - f - b v.
    speeds = run(world, x, 1, efforts=1.5)[:, 1]
    assert speeds[-1] == pytest.approx((1 - math.exp(-1)) / 0.26, rel=1e-3)


def test_any_damping_is_stable(tmp_path):
    world, x = pendulum(tmp_path, '<dynamics damping="1e5"/>')
    assert run(world, x, 1)[-1, 1] == pytest.approx(4.905e-5, rel=1e-3)


def test_an_end_stop_is_hard(tmp_path):
    world, x = pendulum(tmp_path, '<limit lower="-1" upper="0.7"/>')
    angles = run(world, x, 2)[:, 0]
    assert angles.max() < 0.7 + 1e-9 and angles[-1] == pytest.approx(0.7, abs=1e-9)
    assert run(world, x, 2, efforts=-500.0)[:, 0].min() == pytest.approx(-1, abs=1e-9)


def test_a_motor_keeps_to_its_limits_and_reports_what_it_gave(tmp_path):
    world, x = pendulum(tmp_path, '<limit effort="2.6" velocity="4"/>')
    world.tree.array[layout.GRAVITY] = 0.0
    speeds = run(world, x, 1, efforts=100.0)[:, 1]
    np.testing.assert_allclose(speeds, np.minimum(10 * DT * np.arange(1001), 4), atol=1e-6)
    assert world.drives[0, motor.DELIVERED] == pytest.approx(0.26 * 4)


def test_a_frictionless_double_pendulum_keeps_its_energy():
    world, x = world_of(public_data("urdf/double_pendulum_continuous.urdf"), False)
    world.tree.dofs[:, layout.DAMPING], x[:2] = 0.0, (1.0, 0.5)
    kinetic, potential = energies(world, run(world, x, 5))
    assert np.ptp(kinetic + potential) < 1e-4 * np.ptp(kinetic)


def test_a_go2_stands_on_its_weight_as_in_mujoco():
    from mujoco_twin import standing_go2

    ours, x, theirs = standing_go2(public_data("urdf/go2.urdf"))
    end = run(ours, x, 12)[-1]
    theirs.harden()
    theirs.step(12_000)
    assert end[2] == pytest.approx(theirs.data.qpos[2], abs=1e-3)
    np.testing.assert_allclose(end[13:25], theirs.data.qpos[7:], atol=0.005)
    forces = dict(zip(ours.solids.links, ours.contact_forces(), strict=True))
    total = sum(force for name, force in forces.items() if name.endswith("foot"))
    np.testing.assert_allclose(total, (0, 0, 16.087 * G), atol=0.05)
    assert ours.penetration(end) < 1e-4


def test_contacts_that_share_a_leg_keep_coulombs_law_in_every_step_of_a_trot():
    """At times a foot and its shin both slide, with friction enough to jam either."""
    from mujoco_twin import standing_go2, trot_targets

    world, x, _ = standing_go2(public_data("urdf/go2.urdf"))
    robot, states, shared = Robot(world.tree), np.array((x, x)), 0
    for tick, target in enumerate(np.tile(trot_targets(), (6, 1))):
        world.drives[:, motor.POSITION] = target
        before = states[tick % 2].copy()
        world.run(states, tick, tick + 1)
        owners = world.solids.table[world.contacts[:, collision.FIRST].astype(int)]
        if len(set(owners[:, layout.CARRIER])) == len(owners):
            continue
        shared += 1
        before[7:13], before[25:] = states[1 - tick % 2, 7:13], states[1 - tick % 2, 25:]
        q, v = split(world.tree, before)
        for contact, owner in zip(world.contacts, owners, strict=True):
            name = world.solids.links[int(owner[solids.LINK])]
            linear, angular = (robot.jacobian(q, name) @ v).reshape(2, 3)
            arm = contact[collision.POINT :][:3] - robot.forward_kinematics(q, name)[:3, 3]
            velocity, force = linear + np.cross(angular, arm), contact[collision.FORCE :][:3]
            parting, slip = velocity[2] + max(contact[collision.GAP], 0) / DT, velocity[:2]
            # A step that runs out of sweeps is left 0.2 mm/s off; a solver that cycles, 50 mm/s.
            assert parting > -1e-3 and (force[2] == 0 or parting < 1e-3), tick
            if np.linalg.norm(slip) > 0.02:
                against = -force[2] * slip / np.linalg.norm(slip)
                np.testing.assert_allclose(force[:2], against, atol=0.01 * force[2])
    assert shared > 100
