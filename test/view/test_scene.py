import numpy as np
import pytest
from helpers import SIMULATED, simulation

from robot_dynamics.view.scene.scene import Scene

GROUPS = {
    "racing": {"edges", "prediction"},
    "safe_braking": {"obstacles"},
    "range_localization": {"beacons", "estimate"},
    "arm_mpc": {"obstacles", "prediction", "trail"},
    "ragdoll": {"ground"},
    "quadruped_trot": {"forces"},
    "quadrotor_figure8": {"reference", "trail", "estimate"},
}


@pytest.mark.parametrize("name", [n for n in SIMULATED if n != "pendubot_swingup"])
def test_every_scenario_has_a_scene(name):
    run = simulation({"duration": 0.3}, name)
    scene = Scene(run.stack, keep=False)
    scene.prepare()
    scene.reset()
    run.attach(scene)
    run.advance()
    shapes = scene.shapes() + scene.scenery()
    assert {"vehicle", *GROUPS.get(name, ())} <= {shape.group for shape in shapes}
    for shape in shapes:
        assert np.isfinite([*shape.size, *shape.position, *np.ravel(shape.points)]).all()
        assert np.linalg.norm(shape.orientation) == pytest.approx(1)
    center, radius = scene.focus()
    solids = [s.position for s in shapes if s.group == "vehicle" and not len(s.points)]
    assert np.linalg.norm(solids - center, axis=1).max() < 1.3 * radius
    assert scene.errors() and not scene.warnings
