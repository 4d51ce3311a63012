"""Every model's inputs come back from a recording as the plant would take them."""

import numpy as np
import pytest
from helpers import robot, stack
from model_logs import recorded

from robot_dynamics.analysis.shooting.identify import identify_model
from robot_dynamics.core import registry
from robot_dynamics.core.parts.part import Health
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.readers.series import INPUT
from robot_dynamics.recording.writers.bag_writer import BagWriter
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import of_model


# quadruped_srb's footholds are refused by `replay` and `identify`.
@pytest.mark.parametrize("name", sorted(set(registry.TYPES["model"]) - {"quadruped_srb"}))
def test_inputs_survive_a_bag(name, tmp_path):
    built = build(of_model(name, False))
    (port,), writer = built.model.ports, BagWriter(built, tmp_path / "bag")
    inputs = np.random.default_rng(0).uniform(0.1, 1.0, (5, built.model.nu))
    for k, u in enumerate(inputs):
        writer.write(port.name, port.write(k * 10**7, u), k * 10**7, Health())
    writer.close()
    found = read_recording(tmp_path, built.robots[""])
    assert np.array_equal(found.series[INPUT].fields[INPUT], inputs)


def test_a_spacecrafts_torques_need_no_force_beside_them(tmp_path):
    names = ",".join(f"cmd_wrench.torque.{axis}" for axis in "xyz")
    (tmp_path / "a.csv").write_text(f"time,{names}\n0,1,2,3\n0.1,4,5,6\n")
    found = read_recording(tmp_path / "a.csv", stack(None, "spacecraft").robots[""])
    assert found.series[INPUT].fields[INPUT].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.slow
def test_a_spacecrafts_inertia():
    believed = robot({"model.inertia": [2.5, 3.3, 4.5]}, "spacecraft")
    found = identify_model(believed, ["inertia"], [recorded("spacecraft", {})], [])
    values = [entry["value"] for entry in found.data["parameters"].values()]
    assert values == pytest.approx([2, 3, 4], rel=0.01)
