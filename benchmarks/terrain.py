"""What terrain costs: to build, and in a step as it grows."""

import time

import numpy as np

import robot_dynamics as rd
from robot_dynamics.core.settings import validate
from robot_dynamics.world.settings import WorldSettings
from robot_dynamics.world.terrain import static_geometry

DURATION, ROUNDS = 4.0, 3


def tiles(count):
    """Return a floor of count × count boxes around the origin."""
    centers = np.mgrid[:count, :count, :1].reshape(3, -1).T - (count // 2, count // 2, 0)
    return {"boxes": [{"center": center, "size": (1, 1, 0.2)} for center in centers]}


def building(world):
    began = time.process_time()
    world = validate(WorldSettings, world)
    static_geometry(world.ground, [])
    return f"{time.process_time() - began:.3f} s"


def trotting(ground):
    """Return the processor time [s] of the whole loop."""
    task = {"type": "velocity", "linear": [0.7, 0]}
    overrides = {"plant.ground": ground, "model.posture": "standing", "reference": task}
    run = rd.Simulation("quadruped_trot", overrides | {"duration": 2.0 * DURATION + 1.0})
    run.advance(DURATION)  # The detectors set up their copy of the terrain in this time.
    began = time.process_time()
    run.advance(DURATION)
    return time.process_time() - began


def rows():
    grounds = {
        "a plane": 0,
        "rough ground of 20,000 triangles": {"rough": {"size": (10, 10)}},
        "rough ground of 8 million triangles": {"rough": {"size": (200, 200)}},
        "100 boxes": tiles(10),
        "10,000 boxes": tiles(100),
    }
    times = np.min([list(map(trotting, grounds.values())) for _ in range(ROUNDS)], axis=0)
    for k, name in enumerate(grounds):
        goal = f"≥ {DURATION / times[k - 1] / 1.2:.1f}" if k in (2, 4) else ""
        yield f"a trot on {name} [× real time]", f"{DURATION / times[k]:.1f}", goal
    yield "building 8 million triangles", building({"ground": {"rough": {"size": (200, 200)}}}), ""
