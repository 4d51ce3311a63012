"""Loose objects against a robot's boxes and meshes, and against each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull
from urdf_text import joint, link, origin, write

import robot_dynamics as rd

SHAPES = {
    "sphere": '<sphere radius="0.1"/>',
    "box": '<box size="0.2 0.3 0.4"/>',
    "mesh": '<mesh filename="wedge.obj"/>',
}
BALL, CUBE = {"sphere": 0.1}, {"box": [0.2] * 3}


def run(folder, **blocks):
    (folder / "run.yaml").write_text("{model: urdf, controller: none, estimator: truth}")
    return rd.simulate(folder / "run.yaml", {"duration": 0.5} | blocks)


def slider(folder, shape, *more):
    """A cart of 2 kg on a rail along x, 1 m up. Each shape ends 0.1 m ahead of it."""
    corners = [
        (x, y, z) for x, w in ((0.1, 0.2), (-0.1, 0.3)) for y in (w, -w) for z in (0.4, -0.4)
    ]
    lines = [f"v {x} {y} {z}" for x, y, z in corners]
    lines += [f"f {a} {b} {c}" for a, b, c in ConvexHull(corners).simplices + 1]
    (folder / "wedge.obj").write_text("\n".join(lines))
    rail = joint("rail", "base", "cart", "prismatic", (1, 0, 0), origin((0, 0, 1)))
    path = write(folder, link("base"), link("cart", 2, shape=SHAPES[shape]), rail, *more)
    return {"type": "urdf", "path": str(path), "passive": "rail", "gravity": 0, "restitution": 1}


@pytest.mark.parametrize(
    ("shape", "thing"),
    [("sphere", CUBE), ("box", BALL), ("box", CUBE), ("mesh", BALL), ("mesh", CUBE)],
)
def test_a_robot_strikes_an_object_elastically(tmp_path, shape, thing):
    objects = {"thing": thing | {"position": [0.5, 0, 1], "mass": 1}}
    model, initial = slider(tmp_path, shape), {"joint_velocity": 1.5}
    log = run(tmp_path, model=model, world={"objects": objects}, initial=initial)
    # They meet after 0.2 s, and leave at (m - M) / (m + M) and 2 m / (m + M) of 1.5 m/s.
    assert not log.warnings and log.truth["joint_velocity"][-1] == pytest.approx(0.5, abs=1e-3)
    assert_allclose(log.truth["thing_velocity"][-1], (2, 0, 0), atol=1e-3)
    assert_allclose(log.truth["thing_position"][-1], (0.5 + 2 * 0.3, 0, 1), atol=5e-3)


def test_loose_objects_rest_on_each_other(tmp_path):
    turned = CUBE | {"orientation": [0, 0, 0.7]}
    things = {"a": CUBE, "b": CUBE, "c": turned, "d": {"cylinder": [0.08, 0.2]}}
    objects = {
        name: thing | {"position": [3, 0, 0.1 + 0.205 * i], "mass": 1}
        for i, (name, thing) in enumerate(things.items())
    }
    truth = run(tmp_path, world={"objects": objects}, duration=1).truth
    ends = np.array([truth[f"{name}_position"][-1] for name in things])
    assert_allclose(ends, [(3, 0, z) for z in (0.1, 0.3, 0.5, 0.7)], atol=1e-3)


def test_two_meshes_collide(tmp_path):
    loose = joint("loose", "base", "wedge", "floating", extra=origin((0.5, 0, 1)))
    model = slider(tmp_path, "mesh", link("wedge", shape=SHAPES["mesh"]), loose)
    log = run(tmp_path, model=model, initial={"joint_velocity": 1.5})
    assert not log.warnings
    assert_allclose(log.truth["wedge_velocity"][-1], (2, 0, 0), atol=1e-3)
