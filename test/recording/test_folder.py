"""A run's folder: one command at a time, whole files, and copies of the scenario's files."""

import errno
import os
import pty
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from browser import PATIENCE, until
from helpers import simulation
from urdf_text import joint, link, write

import robot_dynamics as rd
from robot_dynamics.cli.commands.report import main as report_command
from robot_dynamics.cli.runs import write_files
from robot_dynamics.recording.folder import discard, output_directory, save_scenario
from robot_dynamics.recording.recovery import recovered_log
from robot_dynamics.recording.writers import csv_export
from robot_dynamics.results.log import Log
from robot_dynamics.scenario.source import load
from robot_dynamics.view.scene.playback import Playback

HOLDER = """
import sys
from robot_dynamics.recording.folder import output_directory
output_directory(sys.argv[1], "")
print(flush=True)
sys.stdin.read()
"""
MODEL = """
import robot_dynamics as rd
from sizes import SPEED

class Drifter(rd.Model):
    states, inputs = ("position.x [m]", "position.y [m]"), {"x [m/s]": (-1, 1), "y [m/s]": (-1, 1)}
    parameters = {"drift": SPEED}

    def f(x, u, p):
        return u[0] + p.drift, u[1]
"""


def saved_run(folder, scenario, overrides):
    run = simulation({"duration": 0.2, "expect": {}} | overrides, scenario)
    save_scenario(run.stack.source, folder := output_directory(folder, ""))
    run.advance()
    (log := run.log()).save(folder)
    return log


def arm(folder, mass=1.0, side=0.1):
    """Write a xacro file whose one moving link is drawn by a red OBJ cube, from a package."""
    (folder / "meshes").mkdir(parents=True, exist_ok=True)
    cube = trimesh.exchange.obj.export_obj(trimesh.creation.box((side,) * 3))
    (folder / "meshes" / "cube.obj").write_text(f"mtllib cube.mtl\nusemtl red\n{cube}")
    (folder / "meshes" / "cube.mtl").write_text("newmtl red\nKd 1 0 0\n")
    visual = '<visual><geometry><mesh filename="package://p/meshes/cube.obj"/></geometry></visual>'
    moving = link("b", "${2 * %s}" % mass).replace("</link>", f"{visual}</link>")  # noqa: UP031
    path = write(folder, link("a"), moving, joint("j", "a", "b"))
    return {"model.path": str(path), "model.packages": {"p": str(folder)}}


def test_a_folder_is_refused_while_another_process_has_it_and_free_once_that_is_killed(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(rd.InputError, match="another command is writing"):
            output_directory(tmp_path, "")
        holder.kill()
    assert output_directory(tmp_path, "") == tmp_path and not list(tmp_path.iterdir())


def test_the_folder_of_an_unfinished_sweep_is_taken(tmp_path):
    (tmp_path / "sweep.json").write_text("{}")
    with pytest.raises(rd.InputError, match=r"already holds a sweep\.json"):
        output_directory(tmp_path, "")


def test_only_a_folder_without_a_recording_is_discarded(tmp_path):
    for name in "ab":
        save_scenario(load("arm_tracking"), output_directory(tmp_path / name, ""))
    (tmp_path / "b" / "bag").mkdir()
    for name in "ab":
        discard(tmp_path / name)
    assert os.listdir(tmp_path) == ["b"] and len(os.listdir(tmp_path / "b")) == 3


def test_a_folder_keeps_the_module_of_an_actuator(tmp_path, monkeypatch):
    text = "from robot_dynamics.actuators.rotor import Rotor\nclass Fan(Rotor): pass\n"
    (tmp_path / "own_fans.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    fan = {"model.actuators": {"fan": {"type": "own_fans:Fan"}}}
    source = simulation(fan, "quadrotor_hover").stack.source
    save_scenario(source, folder := output_directory(tmp_path / "run", ""))
    assert next(folder.rglob("own_fans.py")).read_text() == text


def test_a_moved_folder_plays_and_repeats_its_run_after_the_robot_is_deleted(tmp_path):
    log = saved_run(tmp_path / "run", "arm_tracking", arm(tmp_path / "robot"))
    shutil.rmtree(tmp_path / "robot")
    moved = (tmp_path / "run").rename(tmp_path / "elsewhere")
    (shape,) = (s for s in Playback(moved).scene.shapes() if s.kind == "mesh")
    mesh = trimesh.load(shape.file)
    assert mesh.extents == pytest.approx([0.1] * 3)
    assert mesh.visual.material.main_color[:3].tolist() == [255, 0, 0]
    again = rd.simulate(moved / "scenario.yaml")
    np.testing.assert_array_equal(again.command["effort"], log.command["effort"])


def test_a_path_file_and_a_users_model_are_kept_with_what_they_import(tmp_path):
    (home := tmp_path / "mine").mkdir()
    (home / "drifter.py").write_text(MODEL)
    (home / "sizes.py").write_text("SPEED = 0.25")
    (home / "path.csv").write_text("x,y\n0,0\n1,0\n2,1\n")
    (home / "s.yaml").write_text(
        "model: drifter.py:Drifter\nreference: {type: file, path: path.csv}\n"
        "estimator: truth\ncontroller: none\n"
    )
    saved_run(tmp_path / "run", home / "s.yaml", {})
    assert load(tmp_path / "run" / "scenario.yaml").data["model"]["type"].startswith(str(home))
    (home / "sizes.py").write_text("SPEED = 0.75")
    (home / "path.csv").write_text("x,y\n0,0\n0,-5\n")
    scene = Playback(tmp_path / "run").scene
    (line,) = (s for s in scene.shapes() if (s.group, s.kind) == ("reference", "line"))
    assert line.points[-1][:2] == pytest.approx([2, 1], abs=0.05)
    assert scene.loggers[""].model.parameters.drift == 0.25


@pytest.mark.slow
def test_a_comparison_tells_how_the_robots_file_was_edited_between_two_runs(tmp_path):
    for name, mass in (("a", 1.5), ("b", 3.5)):
        saved_run(tmp_path / name, "arm_tracking", arm(tmp_path / "robot", mass))
    report_command([tmp_path / "a", tmp_path / "b"], tmp_path / "both.html")
    section = (tmp_path / "both.html").read_text().split("What differs")[1].split("<h2>")[0]
    assert section.count("<tr>") == 2 and "robot.urdf, line" in section
    assert "value=&quot;3.0&quot;" in section and "value=&quot;7.0&quot;" in section


def test_a_full_disk_leaves_no_csv_file_cut_off_and_the_result_says_so(tmp_path, monkeypatch):
    def fill_the_disk(log, path):
        path.write_text("time [s]\n0.0")
        raise OSError(errno.ENOSPC, "No space left on device")

    log = saved_run(tmp_path, "quadrotor_hover", {"duration": 0.01})
    monkeypatch.setattr(csv_export, "_write_log", fill_the_disk)
    write_files(log, tmp_path, csv=True)
    assert not list(tmp_path.rglob("*csv*"))
    assert "could not write csv: No space left on device" in Log.load(tmp_path).warnings


def test_the_log_of_a_killed_run_is_made_again_from_its_bag(tmp_path):
    run = simulation({"duration": 1}, "quadrotor_figure8")
    run.record(tmp_path)
    run.advance()
    whole, again = run.log(), recovered_log(tmp_path, run.stack)
    assert not again.passed
    for group in ("truth", "estimate", "reference", "command"):
        for name, rows in getattr(whole, group).items():
            np.testing.assert_allclose(getattr(again, group)[name], rows, atol=1e-12)


@pytest.mark.parametrize("nohup", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_run_is_saved_when_its_terminal_closes_and_goes_on_under_nohup(tmp_path, nohup):
    terminal, line = pty.openpty()
    words = ["sim", "quadrotor_hover", "--set", f"duration={60 if nohup else 3600}", "--out", "out"]
    command = [*["nohup"] * nohup, sys.executable, "-m", "robot_dynamics", *words]
    with subprocess.Popen(command, stdout=line, stderr=line, cwd=tmp_path) as program:
        os.close(line)
        until(lambda: (tmp_path / "out" / "bag" / "metadata.yaml").exists(), "a second of the run")
        os.close(terminal)
        program.send_signal(signal.SIGHUP)
        assert program.wait(PATIENCE) == (0 if nohup else 130)
    log = Log.load(tmp_path / "out")
    assert log.time[-1] >= 1 and (log.outcome == "interrupted") != nohup
    assert (tmp_path / "out" / "report.html").exists()
