"""RNEA, CRBA and ABA beside Pinocchio, and a trotting Go2's step beside MuJoCo's."""

from functools import partial

import numpy as np
from helpers import public_data
from mujoco_twin import STRIDE, standing_go2, trot_targets
from pinocchio_twin import Twin, pin, random_states
from rounds import CALLS, race, repeated
from urdf_text import DT

import robot_dynamics as rd
from robot_dynamics.actuators import motor

BATCH = 1024


def same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9 * np.abs(theirs).max())


def beside_pinocchio(name):
    """Yield each algorithm's name, the times of one call, and those of a state in a batch."""
    path = public_data(f"urdf/{name}.urdf")
    robot = rd.Robot.from_urdf(path, floating=True)
    twin, (q, v, w) = Twin(path, robot), random_states(robot, BATCH)
    model, data, G, pool = twin.model, twin.data, twin.G, pin.ModelPool(twin.model, 1)
    rows = np.array([twin.q(one) for one in q]), v @ G.T, w @ G.T
    columns, first = [array.T for array in rows], [array[0] for array in rows]

    def crba_loop():
        return [pin.crba(model, data, one) for one in rows[0]]

    cases = (
        ("RNEA", robot.inverse_dynamics, (q, v, w), pin.rnea, twin.rnea, pin.rneaInParallel),
        ("CRBA", robot.mass_matrix, (q,), pin.crba, twin.crba, None),
        ("ABA", robot.forward_dynamics, (q, v, w), pin.aba, twin.aba, pin.abaInParallel),
    )
    for title, ours, batch, theirs, answer, parallel in cases:
        single = [array[0].copy() for array in batch]
        in_batch = partial(parallel, 1, pool, *columns) if parallel else crba_loop
        same(ours(*single), answer(*single))
        same(ours(*batch), in_batch().T @ G if parallel else G.T @ in_batch() @ G)
        call = partial(theirs, model, data, *first[: len(batch)])
        one = race(repeated(partial(ours, *single)), repeated(call))
        many = race(partial(ours, *batch), in_batch)
        yield title, np.divide(one, (CALLS, CALLS, 1)), np.divide(many, (BATCH, BATCH, 1))


def filling(name):
    """Return the time a state that it takes only to fill a batch's mass matrices, and CRBA's."""
    robot = rd.Robot.from_urdf(public_data(f"urdf/{name}.urdf"), floating=True)
    q, shape = random_states(robot, BATCH)[0], (BATCH, robot.nv, robot.nv)
    return np.divide(race(partial(np.ones, shape), partial(robot.mass_matrix, q))[:2], BATCH)


def beside_mujoco():
    """Return the times of a step from Python, once both are seen to trot alike on PD targets."""
    world, x, mujoco = standing_go2(public_data("urdf/go2.urdf"))
    states, targets = np.array((x, x)), list(trot_targets())
    our_targets, their_targets = world.drives[:, motor.POSITION], mujoco.data.ctrl
    feet = []

    def ours(watch=False):
        for tick, target in enumerate(targets):
            our_targets[:] = target
            world.run(states, tick, tick + 1)
            if watch:
                feet.append(np.count_nonzero(world.contact_forces()[:, 2]))

    def theirs():
        for target in targets:
            their_targets[:] = target
            mujoco.step()

    for _ in range(round(4 / DT / STRIDE)):
        ours(watch=True), theirs()
    here, there = states[0, :3], mujoco.data.qpos[:3]
    far, theirs_far = np.hypot(*here[:2]), np.hypot(*there[:2])
    assert np.median(feet) == 2 and far > 1, "it does not trot"
    assert abs(far / theirs_far - 1) < 0.15 and abs(here[2] - there[2]) < 0.02, (here, there)
    times = race(ours, theirs)
    assert min(states[0, 2], there[2]) > 0.2
    return np.divide(times, (STRIDE, STRIDE, 1))
