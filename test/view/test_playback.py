"""Playback shows what was sent to a run, and plots its log."""

import shutil

import numpy as np
import pytest
from helpers import distance, simulation, stack

from robot_dynamics.core.signals import JointState, Pose, Wrench
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.recording.folder import save_scenario
from robot_dynamics.view.page.controls import initial_scene
from robot_dynamics.view.report.report import report
from robot_dynamics.view.scene.playback import Playback

GOAL = Pose(0, np.array((2.0, 1.0, 1.5, 0, 0, 0, 1)))
PUSH = Wrench(0, np.array((0.0, 9.0, 0.0)), np.zeros(3))


def steered(folder, scenario, overrides, inputs, bag=False):
    """Run with (time, channel, signal) inputs. Return the log, and the last scene shown live."""
    run = simulation({"expect": {}} | overrides, scenario)
    run.attach(scene := initial_scene(run.stack))
    run.reset()
    save_scenario(run.stack.source, folder)
    run.record(folder) if bag else run.save_inputs(folder)
    for at, channel, signal in inputs:
        run.advance(at - run.now / 1e9)
        run.send(channel, signal)
    run.advance()
    (log := run.log()).save(folder)
    return log, scene


def drawn(scene, group, kind):
    return [np.array(s.points) for s in scene.shapes() if (s.group, s.kind) == (group, kind)]


@pytest.mark.parametrize(
    "source", ["live_inputs.jsonl", pytest.param("bag", marks=pytest.mark.slow)]
)
def test_goals_and_pushes_are_shown_at_their_times(tmp_path, source):
    inputs = (1.0, "goal_pose", GOAL), (1.5, "push", PUSH)
    log, live = steered(tmp_path, "quadrotor_hover", {"duration": 2.4}, inputs, source == "bag")
    if source == "bag":  # As in a folder of an earlier release.
        (tmp_path / "live_inputs.jsonl").unlink()
    assert not log.warnings and log.events == [(1.0, "goal (2, 1, 1.5)"), (1.5, "push 9 N")]
    assert b"<td>1.50 s</td><td>push 9 N</td>" in report([log])

    playback = Playback(tmp_path)
    for t, pushed in ((1.7, True), (0.5, False), (2.4, False)):
        playback.seek(t)
        arrows = drawn(playback.scene, "pushes", "arrow")
        assert len(arrows) == pushed
        assert all(np.sign(tip - tail).tolist() == [0, 1, 0] for tail, tip in arrows)
    (path,) = drawn(playback.scene, "reference", "line")
    assert path[-1] == pytest.approx(GOAL.pose[:3])
    assert path == pytest.approx(drawn(live, "reference", "line")[0])


@pytest.mark.slow
def test_a_goal_from_before_the_trail_is_planned_from_where_the_vehicle_then_was(tmp_path):
    far = Pose(0, np.array((60.0, 5.0, 0, 0, 0, 0, 1)))
    shift = JointState(0, ("position.y",), np.array([0.3]))
    inputs = (0.1, "goal_pose", GOAL), (1.0, "shift", shift), (2.0, "goal_pose", far)
    overrides = {"duration": 34, "reference": "goal_pose", "estimator": "truth"}
    log, live = steered(tmp_path, "unicycle_path", overrides, inputs)
    playback = Playback(tmp_path)
    playback.seek(34)
    (shown,), (then,) = (drawn(s, "reference", "line") for s in (playback.scene, live))
    assert shown == pytest.approx(then, abs=0.05) and (1.0, "shift") in log.events
    playback.seek(1.2)
    assert len(drawn(playback.scene, "pushes", "arrow")) == 1


@pytest.mark.parametrize("lost", ["bag", "log.npz"])
def test_the_plots_hold_the_logs_peak_wherever_playback_has_been(tmp_path, lost):
    overrides = {"duration": 4, "events": [{"at": 2, "push": [0, 1.5, 0]}]}
    log, _ = steered(tmp_path, "quadrotor_hover", overrides, (), bag=True)
    shutil.rmtree(tmp_path / lost) if lost == "bag" else (tmp_path / lost).unlink()
    playback = Playback(tmp_path)
    playback.seek(4)
    time, errors = playback.errors(-11, 4)["from the reference [m]"]
    assert time == pytest.approx(log.time) and errors == pytest.approx(distance(log))
    assert errors[time > 2].max() > 5 * errors[-1]


@pytest.mark.parametrize("scenario", ["pendulum_swingup", "arm_tracking", "formation"])
def test_the_plots_of_playback_are_those_of_the_live_page(tmp_path, scenario):
    _, live = steered(tmp_path, scenario, {"duration": 0.5}, ())
    last = {label: values[-1] for label, (_, values) in Playback(tmp_path).errors(0, 0.5).items()}
    assert last and last == pytest.approx(live.errors(), rel=0.05, abs=1e-3)


@pytest.mark.parametrize("scenario", ["quadrotor_hover", "arm_tracking"])
def test_the_run_of_an_external_plant_is_drawn_as_it_was_estimated(tmp_path, scenario):
    run = simulation({"duration": 0.3, "expect": {}}, scenario)
    external = stack({"plant.type": "external", "expect": {}}, scenario)
    run.attach(recorder := ExternalRecorder(external))
    run.reset()
    run.advance()
    save_scenario(external.source, tmp_path)
    (log := recorder.log({})).save(tmp_path)
    playback, model = Playback(tmp_path), external.model
    playback.seek(playback.end)
    blocks = model.space.blocks.keys() & log.estimate.keys()
    expected = model.shapes(model.state(**{name: log.estimate[name][-1] for name in blocks}))
    shown = [shape.position for shape in playback.scene.shapes()[: len(expected)]]
    np.testing.assert_allclose(shown, [shape.position for shape in expected], atol=1e-9)
    assert [label[:18] for label in playback.errors(0, 1)] == ["from the reference"]


@pytest.mark.parametrize("lost", ["bag", "log.npz"])
def test_objects_are_drawn_where_they_are(tmp_path, lost):
    ball = {"sphere": 0.1, "position": [2, 0, 0.5], "mass": 1}
    table = {"box": [0.4, 0.4, 0.2], "position": [-2, 0, 0.1]}
    overrides = {"duration": 0.2, "world.objects": {"ball": ball, "table": table}}
    _, live = steered(tmp_path, "arm_tracking", overrides, (), bag=True)
    shutil.rmtree(tmp_path / lost) if lost == "bag" else (tmp_path / lost).unlink()
    playback = Playback(tmp_path)
    playback.seek(0.1)
    for scene, t in ((live, 0.2), (playback.scene, 0.1)):
        shapes = scene.shapes() + scene.scenery()
        places = {s.kind: s.position for s in shapes if s.group == "objects"}
        assert places["sphere"] == pytest.approx((2, 0, 0.5 - 9.81 * t**2 / 2))
        assert places["box"] == pytest.approx(table["position"])
