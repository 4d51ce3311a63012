"""Many objects: the broad phase, islands, sleeping, stacks and piles."""

import numpy as np
import pytest
from object_scenes import X, energies_and_overlap, mujoco_model, pour, scenario, stack, states

import robot_dynamics as rd
from robot_dynamics.core.jit import kernel
from robot_dynamics.simulation.batch.subject import parts_of
from robot_dynamics.world.collision import box_tree
from robot_dynamics.world.collision.collision import GAP

G = 9.81
CUBE = {"box": [0.1] * 3, "mass": 1, "position": [X, 0, 0.05]}
ON_SLOPE = CUBE | {"orientation": [0, -0.1, 0], "position": [X, 0, X * np.tan(0.1) + 0.0503]}
BALL = {"sphere": 0.05, "mass": 1, "rolling_friction": 0, "spinning_friction": 0}


def run(objects, duration, **blocks):
    log = rd.simulate(scenario(objects, duration, **blocks))
    assert not log.failure
    return log, states(log, objects)


def asleep(rows):
    """Only sleep leaves a velocity of exactly zero, and a pose that keeps every digit."""
    return not rows[-2:, ..., 7:].any() and np.array_equal(rows[-1], rows[-2])


@kernel
def _overlaps(boxes, moved, order, nodes, found, out):
    box_tree.build(boxes, 0, order, nodes)
    for i in range(len(boxes)):
        for k in range(6):
            boxes[i, k] = moved[i, k]
        box_tree.follow(boxes[i], nodes)
    for i in range(len(boxes)):
        for k in range(box_tree.overlapping(boxes[i], order, nodes, found)):
            out[i, int(found[k])] += 1


@pytest.mark.parametrize("count", [1, 2, 3, 64, 201])
@pytest.mark.parametrize("spread", [(1, 1, 1), (0, 5, 0), (0, 0, 5), (0, 0, 0)])
def test_the_tree_finds_each_overlap_once_after_its_boxes_have_moved(count, spread):
    rng = np.random.default_rng(count)
    middles, halves = rng.normal(size=(2, count, 3)) * spread, rng.uniform(0, 0.2, (count, 3))
    middles[1, ::2], halves[0, :2] = middles[0, ::2], 100.0
    first, moved = (np.c_[each - halves, each + halves, np.zeros(count)] for each in middles)
    nodes, found = (
        np.zeros((box_tree.node_count(count), box_tree.NODE_SIZE)),
        np.zeros((count,) * 2),
    )
    _overlaps(first, moved, np.zeros(count), nodes, np.zeros(count), found)
    near = np.abs(middles[1, :, None] - middles[1]) <= halves[:, None] + halves
    np.testing.assert_array_equal(found, near.all(axis=2))


@pytest.mark.parametrize(
    "objects",
    [
        stack(offset=0.01, turn=0.5),
        stack(masses=[0.1] * 9 + [100], offset=0.01, turn=0.5),
        dict(sorted(stack(20, offset=0.005, turn=0.1).items(), key=lambda item: item[0][::-1])),
    ],
    ids=["even", "top-heavy", "tall-and-shuffled"],
)
def test_a_stack_stands_without_sleeping(objects):
    rows = run(objects, 1.0, plant={"sleep": False})[1]
    assert np.abs(rows - rows[0])[..., :3].max() < 2e-5 and not asleep(rows)


def test_a_stack_falls_when_its_support_is_taken_away():
    events = [{"at": 1.0, "shift": {"o0_position": [0, 1, 0]}}]
    log, rows = run(stack(3), 2.0, events=events)
    assert asleep(rows[log.time < 1.0]) and asleep(rows)
    falling = (log.time > 1.0) & (log.time < 1.13)
    drop = G / 2 * (log.time[falling] - 1.0) ** 2
    np.testing.assert_allclose(rows[falling, 2, 2], 0.25 - drop, atol=1e-3)
    np.testing.assert_allclose(rows[-1, :, 2], (0.05, 0.05, 0.15), atol=2e-4)


@pytest.mark.parametrize(
    "blocks",
    [
        {"events": [{"at": 0.6, "link": "o1", "push": [4, 0, 0]}]},
        {"events": [{"at": 0.6, "shift": {"o2_velocity": [0, 0.5, 0]}}]},
        {"plant": {"process_noise": {"o2_velocity": 0.3}}},
        {"initial": {"ball_position": [X, 0, 3]}},
    ],
    ids=["push", "shift", "noise", "touch"],
)
def test_sleep_does_not_change_what_happens(blocks):
    objects = stack(3, offset=0.01) | {"ball": BALL | {"position": [X, 2, 0.05]}}
    plant = blocks.get("plant", {})
    slept, awake = (
        run(objects, 0.8, **blocks | {"plant": plant | {"sleep": sleep}})[1][:, :3]
        for sleep in (True, False)
    )
    assert (asleep(slept[:30]) or plant) and not asleep(slept[:39])
    np.testing.assert_allclose(slept[..., :7], awake[..., :7], atol=1e-4)


def test_a_box_that_sleeps_on_a_slope_slides_once_an_event_removes_the_friction():
    events, plant = [{"at": 0.6, "parameters": {"friction": 0}}], {"ground": {"slope": 0.1}}
    log, rows = run({"box": ON_SLOPE}, 0.7, plant=plant, events=events)
    assert asleep(rows[log.time < 0.6])
    assert np.linalg.norm(rows[-1, 0, 7:10]) == pytest.approx(0.1 * G * np.sin(0.1), abs=1e-4)


def test_a_ball_wakes_the_box_that_it_hits_and_momentum_is_kept():
    objects = {"box": CUBE, "ball": BALL | {"position": [X - 1, 0, 0.05]}}
    model = {"type": "urdf", "friction": 0}
    log, rows = run(objects, 1.2, model=model, initial={"ball_velocity": [1, 0, 0]})
    assert asleep(rows[log.time < 0.8, 0])
    np.testing.assert_allclose(rows[-1, :, 7], 0.5, atol=1e-5)


def test_noise_on_one_object_lets_another_sleep():
    objects = {
        "still": CUBE | {"orientation": [0, 0, 0.3]},
        "shaken": CUBE | {"position": [X, 1, 1]},
    }
    rows = run(objects, 0.6, plant={"process_noise": {"shaken_velocity": 0.1}})[1]
    assert asleep(rows[:, 0]) and not asleep(rows[:, 1])


def test_a_ball_that_rolls_at_a_tenth_of_a_millimetre_a_second_stays_awake():
    initial = {"ball_velocity": [1e-4, 0, 0], "ball_angular_velocity": [0, 2e-3, 0]}
    rows = run({"ball": BALL | {"position": [X, 0, 0.05]}}, 2.0, initial=initial)[1]
    assert rows[-1, 0, 0] - X == pytest.approx(2e-4, rel=0.01)


def test_a_box_that_is_balanced_on_an_edge_to_a_tenth_of_a_microradian_topples():
    tilted = {"box": [1, 1, 1], "orientation": [np.pi / 4 + 1e-7, 0, 0]}
    rows = run({"box": CUBE | tilted | {"position": [X, 0, 0.5**0.5]}}, 7.0)[1]
    assert rows[-1, 0, 2] == pytest.approx(0.5, abs=1e-3)


def test_restoring_a_run_repeats_its_sleep_and_waking_in_every_digit():
    events = [{"at": 0.6, "link": "o0", "push": [8, 0, 0]}]
    sim = rd.Simulation(scenario(stack(3), 2.0, events=events))
    sim.advance(0.5)
    saved, ends = sim.save(), []
    for _ in range(2):
        sim.advance(0.3)
        ends.append(sim.truth["o2_position"].tolist())
        sim.restore(saved)
    assert ends[0] == ends[1] and abs(ends[0][0] - X) > 1e-3


def test_a_batch_wakes_what_is_moved_or_loses_its_friction():
    batch = rd.Batch(rd.model("urdf"), 3, {"objects": {"box": ON_SLOPE}, "ground": {"slope": 0.1}})
    batch.step(steps=600)
    assert not batch.objects["box_velocity"].any()
    batch.set("friction", 0.0, where=[1])
    batch.objects["box_position"][2, 2] += 1.0
    batch.step(steps=100)
    speeds = np.linalg.norm(batch.objects["box_velocity"], axis=1)
    np.testing.assert_allclose(speeds, (0, 0.1 * G * np.sin(0.1), 0.1 * G), atol=1e-4)


@pytest.mark.parametrize(
    ("count", "seed"), [(25, 0), *(pytest.param(100, s, marks=pytest.mark.slow) for s in range(3))]
)
def test_a_pile_comes_to_rest_without_overlap_or_gain_of_energy(tmp_path, count, seed):
    pytest.importorskip("mujoco")
    objects = pour(tmp_path, count, seed)
    rows = run(objects, 8.0)[1]
    energies, overlap = energies_and_overlap(mujoco_model(objects), rows)
    assert asleep(rows) and overlap < 3e-4
    assert np.diff(energies).max() < 1e-6 * energies[0]


@pytest.mark.slow
def test_a_heap_that_is_too_large_for_newtons_method_does_not_give_way():
    rng, walls = np.random.default_rng(0), ((0.65, 0), (-0.65, 0), (0, 0.65), (0, -0.65))
    objects = {
        f"wall{k}": {"box": [0.1, 1.4, 2] if x else [1.2, 0.1, 2], "position": [X + x, y, 1]}
        for k, (x, y) in enumerate(walls)
    }
    for i, cell in enumerate(np.ndindex(7, 10, 10)):
        place = 0.11 * np.flip(cell) + (X - 0.5, -0.5, 0.06) + rng.uniform(-0.004, 0.004, 3)
        shape = {"sphere": 0.05} if i % 2 else {"box": [0.07] * 3}
        objects[f"o{i}"] = shape | {"mass": 10 ** rng.uniform(-1.3, 0.7), "position": list(place)}
    physics = parts_of(scenario(objects, 1.0), None)[0]
    physics.reset()
    physics.run_to(300)
    gaps = physics.world.touching(physics.state, everything=True)[:, GAP]
    assert len(gaps) > 1500 and gaps.min() > -5e-4
