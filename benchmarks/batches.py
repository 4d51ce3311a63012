"""Batches beside Gymnasium and MuJoCo's rollout, in alternating rounds; threads, and memory."""

import itertools
import time
import tracemalloc

import gymnasium
import numpy as np
from helpers import public_data
from mujoco_twin import KD, KP, POSE, Mujoco, mujoco

import robot_dynamics as rd

COPIES = 4096
# Gymnasium's CartPole takes one Euler step of 20 ms, and has no noise.
LIKE_GYMNASIUM = {
    "plant.rate": 50,
    "model": {"process_noise": {}, "rail": 2.4},
    "sensors.joint_states": {"rate": 50, "position_std": 0, "velocity_std": 0},
}


def seconds(*works, rounds=15):
    """Return each one's median time."""
    times = np.empty((rounds + 1, len(works)))
    for row, (column, work) in itertools.product(times, enumerate(works)):
        began = time.perf_counter()
        work()
        row[column] = time.perf_counter() - began
    return np.median(times[1:], axis=0)


def cart_poles():
    rd.register_envs()
    theirs = gymnasium.make_vec("CartPole-v1", COPIES, vectorization_mode="vector_entry_point")
    name, options = "robot_dynamics/CartPoleSwingUp-v0", {"method": "euler"}
    ours = gymnasium.make_vec(name, COPIES, overrides=LIKE_GYMNASIUM, **options)
    batch = rd.Batch("cart_pole_swingup", COPIES, LIKE_GYMNASIUM, **options)
    pushes = np.random.default_rng(0).integers(0, 2, (100, COPIES))
    actions = 2.0 * pushes[..., None] - 1
    theirs.reset(seed=0), ours.reset(seed=0)

    def stepping(step, inputs):
        def run():
            for row in inputs:
                step(row)

        return run

    peer, *own = seconds(
        stepping(theirs.step, pushes),
        stepping(ours.step, actions),
        stepping(batch.step, 10 * actions),
    )
    for what, taken in zip(("VectorEnv", "Batch"), own, strict=True):
        figure = f"{pushes.size / taken / 1e6:.0f} million a second; {peer / taken:.1f} times"
        yield f"4,096 cart-poles as a {what}, beside Gymnasium's", figure, "≥ 3 times"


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
    yield from cart_poles()
    yield from quadrotors()
    yield from go2s()
