"""Which link is an arm's tool, and which links a push can move."""

import numpy as np
import pytest
from helpers import public_data, simulation
from urdf_text import chain, joint, link, origin, random_tree, write

import robot_dynamics as rd
from robot_dynamics.control.mpc import PREDICTION
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.multibody.tool import mobility, tool_link


@pytest.mark.parametrize(
    ("file", "tool"),
    [
        ("urdf/ur5.urdf", "tool0"),
        ("arms/ur5e.urdf", "tool0"),
        ("urdf/panda.urdf", "panda_hand_tcp"),
        ("urdf/iiwa14.urdf", "iiwa_link_ee"),
        ("urdf/baxter.urdf", "left_gripper"),
    ],
)
def test_the_tools_of_published_arms(file, tool):
    assert rd.model("urdf", path=public_data(file)).tool == tool


@pytest.mark.parametrize("seed", range(4))
def test_the_tool_does_not_depend_on_names_or_on_the_files_order(tmp_path, seed):
    elements = chain(4)
    for name, parent, kind, x in [
        ("far", "l4", "fixed", 0.2),
        ("near", "l4", "fixed", 0.05),
        ("finger1", "near", "prismatic", 0.3),
        ("finger2", "near", "prismatic", 0.3),
        ("stand", "l0", "fixed", 2.0),
        ("tool_rack", "stand", "fixed", 1.0),
        ("camera", "l1", "continuous", 3.0),
    ]:
        elements += link(name), joint(f"to_{name}", parent, name, kind, extra=origin((x, 0, 0)))
    path = write(tmp_path, *np.random.default_rng(seed).permutation(elements))
    assert tool_link(read_urdf(path)) == "far"


def test_a_link_is_mobile_where_its_jacobian_is_not_zero(tmp_path):
    random = np.random.default_rng(0)
    for elements in (chain(3), *(random_tree(random, 6) for _ in range(8))):
        path = write(tmp_path, *elements)
        robot, description = rd.Robot.from_urdf(path), read_urdf(path)
        for name in robot.link_names:
            J = np.abs(robot.jacobian(robot.neutral, name))
            assert mobility(description, name) == (J[:3].max() > 1e-9, J[3:].max() > 1e-9)


@pytest.mark.slow
def test_the_mpcs_plan_shows_the_tool_and_not_the_files_last_link(tmp_path):
    path = write(tmp_path, *chain(2), link("stand"), joint("weld", "l0", "stand", "fixed"))
    scenario = tmp_path / "s.yaml"
    scenario.write_text(f"model: {{type: urdf, path: {path}}}\ncontroller: mpc\nestimator: truth")
    run = simulation({"duration": 0.2}, scenario)
    run.advance()
    poses = dict(run.stack.estimator_and_controllers[-1].update(run.stack.end))[PREDICTION].poses
    np.testing.assert_allclose(poses[:, :3] - (0.2, 0, 0), 0, atol=0.01)
