"""Scenarios and runs in which a URDF's first floating body is a loose object, and is the base."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.view.scene.playback import Playback

SPHERE = '<sphere radius="0.1"/>'


def run(folder, text, floating=False):
    """Run a ball, and after it in the file a trunk with one joint."""
    write(
        folder,
        link("world", 0),
        *(link(name, shape=SPHERE) for name in ("ball", "trunk")),
        link("arm"),
        joint("loose", "world", "ball", "floating", extra=origin((2, 0, 1))),
        joint("mount", "world", "trunk", "floating" if floating else "fixed"),
        joint("shoulder", "trunk", "arm"),
    )
    model = "model: {type: urdf, path: robot.urdf, gravity: 0}\nduration: 0.2"
    (folder / "scenario.yaml").write_text(f"{model}\n{text}")
    return rd.simulate(folder / "scenario.yaml")


def drawn(folder, group):
    playback = Playback(folder)
    playback.seek(playback.end)
    return [shape for shape in playback.scene.shapes() if shape.group == group]


@pytest.mark.parametrize("floating", [False, True])
def test_its_start_and_its_log_may_name_the_ball_as_the_base(tmp_path, floating):
    trunk = ", trunk_position: [0, 0, 2]" * floating
    log = run(tmp_path, f"initial: {{position: [1, 0, 1], velocity: [0, 1, 0]{trunk}}}", floating)
    assert_allclose(log.truth["ball_position"][-1], (1, 0.2, 1), atol=1e-9)
    assert not floating or log.truth["position"][0].tolist() == [0, 0, 2]

    body = ("position", "orientation", "velocity", "angular_velocity")
    truth = {
        f"trunk_{name}" if name in body else name.removeprefix("ball_"): rows
        for name, rows in log.truth.items()
    }
    reference = {name: truth[name] for name in body}
    replace(log, truth=truth, reference=reference, estimate=log.estimate | reference).save(tmp_path)
    assert_allclose(drawn(tmp_path, "objects")[0].position, (1, 0.2, 1), atol=1e-9)


def test_a_push_on_it_is_drawn_there(tmp_path):
    (log := run(tmp_path, "events: [{at: 0.1, push: [0, 1, 0], link: ball}]")).save(tmp_path)
    tail, tip = np.array(drawn(tmp_path, "pushes")[0].points)
    assert_allclose(tip + 0.4 * (tip - tail), log.truth["ball_position"][-1], atol=1e-9)


@pytest.mark.parametrize(
    ("initial", "message"),
    [
        ("{position: [0, 0, 1], ball_position: [0, 0, 2]}", "also given as ball_position"),
        ("{bal_position: [0, 0, 1]}", "unknown state. Did you mean 'ball_position'"),
    ],
)
def test_mistakes_in_its_start_are_named(tmp_path, initial, message):
    with pytest.raises(rd.InputError, match=message):
        run(tmp_path, f"initial: {initial}")
