"""Batches beside Gymnasium and MuJoCo's rollout, in alternating rounds; threads, and memory."""

import itertools
import os
import time
import tracemalloc

import gymnasium
import numpy as np
from helpers import public_data
from mujoco_twin import KD, KP, POSE, Mujoco, mujoco

import robot_dynamics as rd

COPIES = 4096


def seconds(*works, rounds=15):
    """Return each one's median time."""
    times = np.empty((rounds + 1, len(works)))
    for row, (column, work) in itertools.product(times, enumerate(works)):
        began = time.perf_counter()
        work()
        row[column] = time.perf_counter() - began
    return np.median(times[1:], axis=0)


def cart_poles(count, steps=100):
    """Both get the same random pushes at full force, and reset their episodes as these end."""
    rd.register_envs()
    theirs = gymnasium.make_vec("CartPole-v1", count, vectorization_mode="vector_entry_point")
    ours = gymnasium.make_vec("robot_dynamics/CartPoleSwingUp-v0", count)
    pushes = np.random.default_rng(0).integers(0, 2, (steps, count))
    actions = (2 * pushes[..., None] - 1).astype(np.float32)
    theirs.reset(seed=0), ours.reset(seed=0)

    def stepping(envs, inputs):
        def run():
            for row in inputs:
                envs.step(row)

        return run

    peer, own = seconds(stepping(theirs, pushes), stepping(ours, actions), rounds=25)
    figure = f"{pushes.size / own / 1e6:.1f} million a second; {peer / own:.2f} times"
    return f"{count:,} of CartPoleSwingUp-v0, beside Gymnasium's CartPole", figure, "≥ 1 time"


def on_one_core(work, *arguments):
    """A batch that is made meanwhile takes one thread, with no setting of its own."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return work(*arguments)
    finally:
        os.sched_setaffinity(0, cores)


def quadrotors():
    def flying(count, threads):
        return rd.Batch("quadrotor_hover", count, {"initial.position": [0, 0, 9]}, threads=threads)

    one, two, u = flying(COPIES, 1), flying(COPIES, 2), (4.9, 0, 0, 1e-4)
    alone, together = seconds(lambda: one.step(u, 200), lambda: two.step(u, 200))
    assert np.array_equal(one.x, two.x)
    yield (
        "quadrotors by RK4: million steps a second a core",
        f"{200e-6 * COPIES / alone:.1f}",
        "≥ 5",
    )
    yield "quadrotors: two threads over one", f"{alone / together:.2f}", "≥ 1.7"
    sizes = []
    for count in (10_000, 100_000):
        tracemalloc.start()
        flying(count, 2).step(u, 10)
        sizes.append(f"{tracemalloc.get_traced_memory()[1] / count:.0f}")
        tracemalloc.stop()
    yield "peak bytes a quadrotor, of 10,000 and 100,000", ", ".join(sizes), "linear"


def go2s(count=64, steps=200):
    from mujoco import rollout

    path = public_data("urdf/go2.urdf")
    model = rd.model("urdf", path=str(path), floating=True, kp=KP, kd=KD, ki=0)
    overrides = {"model": model.parameters.model_dump() | {"type": "urdf"}, "initial": {}}
    overrides |= {"initial.joint_position": POSE.tolist(), "events": [], "plant": {}}
    times = []
    for threads in (1, 2):
        batch = rd.Batch("ragdoll", count, overrides, threads=threads)
        peer = Mujoco(path, model.joint_names, batch.x[0, 2])
        peer.step(500), batch.step(steps=500, position=POSE)
        assert abs(peer.data.qpos[2] - batch.x[0, 2]) < 0.02
        kind = mujoco.mjtState.mjSTATE_FULLPHYSICS
        state = np.empty(mujoco.mj_stateSize(peer.model, kind))
        mujoco.mj_getState(peer.model, peer.data, state, kind)
        datas = [mujoco.MjData(peer.model) for _ in range(threads)]
        arguments = peer.model, datas, np.tile(state, (count, 1)), np.tile(POSE, (count, steps, 1))
        ours, theirs = seconds(
            lambda batch=batch: batch.step(steps=steps, position=POSE),
            lambda arguments=arguments: rollout.rollout(*arguments, persistent_pool=True),
            rounds=9,
        )
        times.append(ours)
        figure = f"{count * steps / ours / 1e3:.0f} thousand a second; {theirs / ours:.2f} times"
        yield f"standing Go2s on {threads} thread(s), beside mujoco.rollout", figure, "≥ 0.5 times"
    rollout.shutdown_persistent_pool()
    yield "Go2s: two threads over one", f"{times[0] / times[1]:.2f}", "≥ 1.7"


def rows():
    for count in (64, 1024, COPIES):
        yield on_one_core(cart_poles, count)
    yield from quadrotors()
    yield from go2s()
