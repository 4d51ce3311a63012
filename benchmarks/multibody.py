"""Derivatives beside Pinocchio's, long chains, and a standing step beside MuJoCo and PyBullet."""

import contextlib
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from helpers import public_data
from mujoco_twin import KD, KP, POSE, standing_go2, without_visuals
from pinocchio_twin import Twin, pin, random_states
from rounds import CALLS, race, repeated
from urdf_text import chain, write

import robot_dynamics as rd

BATCH, AXES = 1024, pin.LOCAL_WORLD_ALIGNED
# The end of a limb. The last link of each of these robots is on its base.
TIPS = {"ur5": "tool0", "go2": "FL_foot", "g1_29dof": "left_wrist_yaw_link"}


def derivatives(name, floating):
    path = public_data(f"urdf/{name}.urdf")
    robot = rd.Robot.from_urdf(path, floating)
    twin, batch = Twin(path, robot), random_states(robot, BATCH)
    single = [array[0].copy() for array in batch]
    state = twin.model, twin.data, twin.q(single[0]), twin.G @ single[1], twin.G @ single[2]
    jacobians = (
        (
            f"Jacobian of {link}",
            robot.jacobian,
            1,
            partial(pin.computeFrameJacobian, *state[:3], twin.frame(link), AXES),
            link,
        )
        for link in (robot.link_names[-1], TIPS[name])
    )
    for title, ours, count, theirs, *others in (
        *jacobians,
        (
            "RNEA's derivatives",
            robot.inverse_dynamics_derivatives,
            3,
            partial(pin.computeRNEADerivatives, *state),
        ),
        (
            "ABA's derivatives",
            robot.forward_dynamics_derivatives,
            3,
            partial(pin.computeABADerivatives, *state),
        ),
    ):
        one, peer, ratio = race(repeated(partial(ours, *single[:count], *others)), repeated(theirs))
        gain = race(partial(ours, *batch[:count], *others), repeated(theirs))[2] * BATCH / CALLS
        measured = f"{1e6 * one / CALLS:.1f} µs; Pinocchio {1e6 * peer / CALLS:.1f} µs;"
        measured += f" {1 / ratio:.2f} times its time; a batch {gain:.1f} times as fast"
        yield f"{title}, {name}", measured, f"≤ {1.5 if others else 3} times; ≥ 3 times"


def chains(folder):
    for title, method in (("RNEA", "inverse_dynamics"), ("ABA", "forward_dynamics")):
        figures = []
        for joints in (10, 100, 1000):
            robot = rd.Robot.from_urdf(write(folder, *chain(joints)))
            work, batch = getattr(robot, method), random_states(robot, 256)
            single = repeated(partial(work, *(array[0] for array in batch)))
            one, many, _ = race(single, partial(work, *batch))
            figures.append(f"{1e9 * one / CALLS / joints:.0f} ({1e9 * many / 256 / joints:.0f})")
        yield f"{title}, ns a joint for 10, 100 and 1,000 (in a batch)", ", ".join(figures), "flat"


@contextlib.contextmanager
def silence():
    """PyBullet prints its warnings from C."""
    kept, null = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    sys.stdout.flush()
    os.dup2(null, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)


def bullet(path, joints, height, folder):
    import pybullet as pb

    (folder / "go2.urdf").write_text(without_visuals(path))
    pb.connect(pb.DIRECT)
    pb.setGravity(0, 0, -9.81)
    pb.setTimeStep(1e-3)
    pb.createMultiBody(0, pb.createCollisionShape(pb.GEOM_PLANE))
    flags = pb.URDF_MERGE_FIXED_LINKS | pb.URDF_USE_INERTIA_FROM_FILE
    body = pb.loadURDF(str(folder / "go2.urdf"), (0, 0, height), flags=flags)
    index = {pb.getJointInfo(body, i)[1].decode(): i for i in range(pb.getNumJoints(body))}
    for name, angle in zip(joints, POSE, strict=True):
        pb.resetJointState(body, index[name], angle)
        pb.setJointMotorControl2(body, index[name], pb.POSITION_CONTROL, angle, force=23.7)
    return pb.stepSimulation


def steps(folder):
    path = public_data("urdf/go2.urdf")
    world, x, mujoco = standing_go2(path)
    states = np.array((x, x))

    def ours():
        for tick in range(CALLS):
            world.run(states, tick, tick + 1)

    with silence():
        peers = (
            ("MuJoCo", mujoco.step, "≤ 2.5 times"),
            ("PyBullet", bullet(path, world.tree.joint_names, x[2], folder), "≤ 0.2 times"),
        )
    for peer, step, goal in peers:
        one, theirs, ratio = race(ours, repeated(step))
        assert states[0, 2] > 0.2 and len(world.contacts) >= 4
        measured = f"{1e6 * one / CALLS:.1f} µs; {peer} {1e6 * theirs / CALLS:.1f} µs;"
        measured += f" {1 / ratio:.2f} times"
        yield f"a step of a standing Go2 (kp {KP:g}, kd {KD:g}), from Python", measured, goal


def rows():
    for name, floating in (("ur5", False), ("go2", True), ("g1_29dof", True)):
        yield from derivatives(name, floating)
    with tempfile.TemporaryDirectory() as folder:
        yield from chains(Path(folder))
        yield from steps(Path(folder))
