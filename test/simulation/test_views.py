import numpy as np
import pytest
from helpers import JOINTED, simulation

from robot_dynamics.files.shipped import shipped_scenarios
from robot_dynamics.view.plots import figure
from robot_dynamics.view.scene import Scene

CLASSIC = [name for name in shipped_scenarios() if not name.startswith("quad")]
CLASSIC += ["quadruped_trot"]


@pytest.mark.parametrize("name", [name for name in CLASSIC if name != "pendubot_swingup"])
def test_every_scenario_has_a_scene_and_plots(name):
    run = simulation({"duration": 0.5}, name)
    scene = Scene(run.stack)
    scene.reset()
    for channel in scene.inputs:
        run._receivers[channel.name].append(scene)
    run.advance()
    shapes = scene.shapes() + scene.scenery()
    wanted = {"racing": "edges", "safe_braking": "obstacles", "range_localization": "beacons"}
    wanted |= {"arm_mpc": "obstacles", "ragdoll": "ground"}
    assert {"vehicle", wanted.get(name, "vehicle")} <= {shape.group for shape in shapes}
    for shape in shapes:
        assert np.isfinite([*shape.size, *shape.position, *np.ravel(shape.points)]).all()
        assert np.linalg.norm(shape.orientation) == pytest.approx(1)
    titles = " ".join(axes.get_title("left") for axes in figure(run.log()).axes)
    own = "Gait" if name == "quadruped_trot" else "Energy" if name in JOINTED else "Command"
    assert own in titles and "3σ" in titles
