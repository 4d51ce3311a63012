"""Whole runs on the motors' default gains, and a run whose contact cannot be solved."""

import numpy as np
import pytest
from helpers import public_data, simulation
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.multibody import layout

AHEAD = """
import robot_dynamics as rd

class Ahead(rd.Controller):
    def command(self, t, x):
        return {"velocity": [4.0, 4.0]}
"""
CROUCH = {
    f"{side}_{name}_joint": angle
    for side in ("left", "right")
    for name, angle in (("hip_pitch", -0.4), ("knee", 0.8), ("ankle_pitch", -0.4))
}


def simulate(folder, path, overrides):
    (folder / "run.yaml").write_text("model: {type: urdf, floating: true}\nestimator: truth")
    return rd.simulate(folder / "run.yaml", {"model.path": str(path), **overrides})


@pytest.mark.parametrize(("mass", "damping"), [(1, 0.05), (300, 0)])
def test_light_wheels_bring_a_base_of_any_mass_up_to_speed(tmp_path, mass, damping):
    caster, tyre = '<sphere radius="0.02"/>', '<cylinder radius="0.05" length="0.02"/>'
    inertia, behind = np.multiply(mass, (0.01, 0.02, 0.03)), origin((-0.1, 0, 0))
    elements = [link("base", mass, inertia, behind, caster, origin((-0.3, 0, -0.03)))]
    for name, y in (("left", 0.15), ("right", -0.15)):
        elements.append(link(name, 0.02, (1e-5, 2e-5, 1e-5), "", tyre, origin(rpy=(1.57, 0, 0))))
        extra = origin((0, y, 0)) + f'<dynamics damping="{damping}"/>'
        elements.append(joint(f"{name}_axle", "base", name, extra=extra))
    (tmp_path / "ahead.py").write_text(AHEAD)
    overrides = {"controller.type": f"{tmp_path}/ahead.py:Ahead", "duration": 1}
    log = simulate(tmp_path, write(tmp_path, *elements), overrides)
    np.testing.assert_allclose(log.truth["velocity"][log.time > 0.7, 0], 0.2, rtol=0.02)


@pytest.mark.parametrize(
    ("file", "overrides"),
    [
        ("urdf/g1_29dof.urdf", {"events": [{"at": 1, "push": [4, 4, 0]}]}),
        ("humanoid/g1_12dof.urdf", {"initial.joint_position": CROUCH, "plant.rate": 500}),
        ("humanoid/g1_29dof_rev_1_0.urdf", {"plant.parameters.payload": {"torso_link": 10}}),
    ],
)
def test_a_g1_stands(tmp_path, file, overrides):
    log = simulate(tmp_path, public_data(file), {"duration": 6, **overrides})
    positions = log.truth["position"]
    assert not log.failure and np.abs(positions - positions[0]).max() < 0.04
    assert np.abs(log.truth["velocity"][log.time > 5]).max() < 0.01


def test_the_gains_know_neither_the_plants_rate_nor_its_payload(tmp_path):
    def path(overrides):
        hold = {"model.floating": False, "controller": "joint_targets", "duration": 0.3}
        bent = {"initial.joint_position": {"shoulder": 1.2}}
        log = simulate(tmp_path, rd.model("urdf").parameters.path, hold | bent | overrides)
        return log.truth["joint_position"]

    unknown = {"plant.parameters.payload": {"tool": 2}}
    names = ("model.kp", "model.kd", "model.ki")
    nominal = dict(zip(names, rd.model("urdf").gains(1e-3).tolist(), strict=True))
    np.testing.assert_allclose(path(unknown | {"plant.rate": 5000}), path(unknown), atol=2e-3)
    np.testing.assert_allclose(path(unknown | nominal), path(unknown), atol=1e-9)


def test_an_unsolved_contact_fails_the_run(tmp_path):
    foot = link("foot", 1e-6, (3e-9,) * 3, shape='<box size="0.2 0.2 0.02"/>')
    stops = origin((0, 0, 0.2)) + '<limit lower="-0.05" upper="0.05"/>'
    slider = joint("slider", "foot", "load", "prismatic", (0, 0, 1), stops)
    path = write(tmp_path, foot, link("load", 100, (0.2,) * 3), slider)
    model = {"type": "urdf", "path": str(path), "floating": True, "passive": "slider"}
    run = simulation({"model": model, "initial": {"position": [0, 0, 0.5]}}, "bouncing_ball")
    # A file whose foot is this light is refused as singular, so it is lightened afterwards.
    run.stack.plant.physics.world.tree.axes[6, layout.MASS :] *= 1e-7
    run.advance()
    assert "could not be solved at t = 0.3" in run.log().failure
