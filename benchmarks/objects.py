"""Stacks, piles and scattered objects beside an arm, through `rd.simulate` and `rd.Simulation`."""

import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from object_scenes import (
    energies_and_overlap,
    mujoco_model,
    pour,
    scattered,
    scenario,
    stack,
    states,
)

import robot_dynamics as rd

POUR_TIME, SEEDS, ROUNDS = 4.0, 3, 5
ASKEW = {"offset": 0.01, "turn": 0.5}
STACKS = {
    "1 kg, 10 cm": (stack(), True),
    "moved and turned, never asleep": (stack(**ASKEW), False),
    "1 g, 1 cm, never asleep": (stack(size=(0.01,) * 3, masses=1e-3, offset=1e-3, turn=0.5), False),
    "100 kg on nine of 0.1 kg": (stack(masses=[0.1] * 9 + [100], **ASKEW), True),
}


def timed(work, *arguments):
    began = time.process_time()
    result = work(*arguments)
    return time.process_time() - began, result


def stacks():
    for title, (objects, sleep) in STACKS.items():
        seconds, log = timed(rd.simulate, scenario(objects, 60, plant={"sleep": sleep}))
        assert log.time[-1] == 60
        places = states(log, objects)[..., :3]
        moved = np.linalg.norm(places - places[0], axis=-1).max()
        measured = f"{1e3 * moved:.4f} mm, in {seconds:.1f} s"
        yield f"ten stacked boxes move in 60 s: {title}", measured, "< 1 mm"


def piles(folder):
    for seed in range(SEEDS):
        objects = pour(folder, seed=seed)
        ours, log = timed(rd.simulate, scenario(objects, POUR_TIME))
        assert log.time[-1] == POUR_TIME
        model, rows = mujoco_model(objects), states(log, objects)
        data, times = mujoco.MjData(model), []
        for _ in range(2):
            times.append(timed(mujoco.mj_step, model, data, round(500 * POUR_TIME))[0])
        half = timed(rd.simulate, scenario(objects, POUR_TIME / 2))[0]
        energies, overlap = energies_and_overlap(model, rows)
        gain = (energies - np.minimum.accumulate(energies)).max()
        moving = np.flatnonzero(rows[..., 7:].any(axis=(1, 2)))[-1] + 1
        rest = f"at rest from {log.time[moving]:.1f} s" if moving < len(rows) else "still moving"
        measured = f"{rest}; overlap {1e3 * overlap:.2f} mm; gain {gain:.0e} of {energies[0]:.0f} J"
        title = f"100 mixed objects poured into a bin, seed {seed}"
        yield title, measured, "at rest; < 1 mm; no gain"
        measured = f"{half:.1f} s, {half / times[0]:.2f} times MuJoCo's; "
        measured += f"{ours:.1f} s, {ours / sum(times):.2f} times"
        yield f"its time for {POUR_TIME / 2:g} s, and for {POUR_TIME:g} s", measured, "≤ 1.5 times"


def scaling():
    for title, height, layout in (
        ("falling, in a grid", 100, "grid"),
        ("falling, in a column", 100, "column"),
        ("at rest, in a line along y", 0, "line"),
    ):
        runs, steps = [], 0.1 if height else 2.0
        for count in (10, 100, 1000):
            built, run = timed(rd.Simulation, scenario(scattered(count, height, layout), 60))
            run.advance(0.01 if height else 0.5)
            runs.append((built, run))
        times = [[timed(run.advance, steps)[0] for _, run in runs] for _ in range(ROUNDS)]
        each = 1e3 * np.median(times, axis=0) / steps
        measured = f"{', '.join(f'{t:.0f}' for t in each)} µs a step: "
        measured += f"{each[1] / each[0]:.1f} and {each[2] / each[1]:.1f} times"
        yield f"10, 100 and 1,000 objects {title}", measured, "≤ 12 times"
    yield "building those runs", ", ".join(f"{built:.2f} s" for built, _ in runs), "≤ 12 times"


def rows():
    rd.simulate(scenario(stack(), 0.1))  # It compiles.
    yield from stacks()
    with tempfile.TemporaryDirectory() as folder:
        yield from piles(Path(folder))
    yield from scaling()
