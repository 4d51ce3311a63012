"""Signed distances of random pairs of convex shapes, beside coal's."""

import tempfile
import time
from pathlib import Path

import numpy as np
from coal_twin import Shapes, errors
from scipy.spatial.transform import Rotation

from robot_dynamics.world.collision.queries import signed_distances

PAIRS = 10_000


def rows():
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        shapes = Shapes(Path(folder), random, 20)
    from_coal, from_search = errors(shapes, random, PAIRS).T
    differing = ~(from_coal < 1e-6)
    measured = f"{PAIRS - differing.sum():,} are within 1e-6 m of coal's; on the other"
    measured += (
        f" {differing.sum()} ours is within {from_search[differing].max():.1g} m of a search"
    )
    yield f"Signed distances of {PAIRS:,} random pairs", measured, "≤ 1e-6 m"

    T_WS = np.tile(np.eye(4), (len(shapes.geometries), 1, 1))
    T_WS[:, :3, :3] = Rotation.random(len(T_WS), random).as_matrix()
    T_WS[:, :3, 3] = 0.1 * random.normal(size=(len(T_WS), 3))
    pairs = np.column_stack(np.triu_indices(len(T_WS), 1))
    apart = signed_distances(shapes.solids, T_WS, pairs).distance > 0
    for title, own in (("apart", pairs[apart]), ("overlapping", pairs[~apart])):
        began = time.process_time()
        for _ in range(10):
            signed_distances(shapes.solids, T_WS, own)
        each = (time.process_time() - began) / (10 * len(own))
        yield f"One signed distance, {title}", f"{1e6 * each:.1f} µs", ""
