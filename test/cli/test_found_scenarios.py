"""A scenario that a command finds by itself runs no code."""

import shutil

import pytest
import yaml
from helpers import ROBOTS

import robot_dynamics as rd
from robot_dynamics.cli import recordings
from robot_dynamics.scenario.files import trust

MODULE = """
from pathlib import Path
from robot_dynamics.robots.mechanisms.pendulum import Pendulum as Own
Path(__file__).with_name("imported").touch()
"""
CLASS = {"type": "own.py:Own"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder with a recording two levels down, a Python file and a xacro file."""
    monkeypatch.setattr(trust, "cache_directory", lambda: tmp_path / "cache" / "version")
    (folder := tmp_path / "run" / "logs").mkdir(parents=True)
    (folder / "log.csv").write_text("t,q,tau\n0,0,0\n")
    (folder.parent / "own.py").write_text(MODULE)
    text = (ROBOTS / "double_pendulum.urdf").read_text()
    (folder.parent / "plain.urdf").write_text(text)
    (folder.parent / "macro.urdf").write_text(
        text.replace('<robot name="', '<robot name="${1 + 1}')
    )
    return folder.parent


def subject(folder, scenario, *paths, assignments=()):
    (folder / "scenario.yaml").write_text(yaml.safe_dump({"version": 1} | scenario))
    return recordings.model_and_recordings("replay", [str(path) for path in paths], assignments)[1]


@pytest.mark.parametrize("below", ["", "logs", "logs/log.csv"])
@pytest.mark.parametrize(
    "scenario",
    [
        {"model": CLASS},
        {"model": "own.py:Own"},
        {"model": "own:Own"},
        {"model": "pendulum", "estimator": CLASS},
        {"model": "pendulum", "reference": CLASS},
        {"model": "pendulum", "robots": {"a": {"model": "own.py:Own"}}},
        {"model": {"type": "urdf", "path": "macro.urdf"}},
        {"model": {"type": "urdf", "path": "package://run/macro.urdf"}},
        {"model": {"type": "quadruped", "xacro_args": {"mass": "${1 + 1}"}}},
        {"model": "urdf", "plant": {"parameters": {"path": "macro.urdf"}}},
        {"model": "urdf", "world": {"objects": {"reference": {"path": "macro.urdf"}}}},
    ],
)
def test_code_is_refused_with_the_command_that_names_the_scenario(folder, scenario, below):
    with pytest.raises(rd.InputError, match=r"would run code.* replay \S+/run/scenario.yaml \S+"):
        subject(folder, scenario, folder / below)
    assert not (folder / "imported").exists()


def test_a_scenario_without_code_is_found(folder):
    scenario = {"model": {"type": "urdf", "path": "plain.urdf"}}
    assert subject(folder, scenario, folder / "logs" / "log.csv").model.nu == 2


def test_a_recording_opens_though_its_start_would_now_be_refused(folder):
    ball = {"sphere": 0.1, "position": [2, 0, 0.1], "mass": 1}
    scenario = {"model": "urdf", "world": {"objects": {"a": ball, "b": dict(ball)}}}
    assert len(subject(folder, scenario, folder / "logs").plant.physics.objects.moving) == 2
    with pytest.raises(rd.InputError, match="inside 'a'"):
        rd.simulate(folder / "scenario.yaml")


def test_a_controller_is_left_out_since_its_commands_were_recorded(folder):
    robot = subject(folder, {"model": "pendulum", "controller": [CLASS]}, folder / "logs")
    assert "cmd_joints" in robot.channels and not (folder / "imported").exists()


def test_code_that_the_user_names_runs(folder):
    subject(folder, {"model": CLASS}, folder / "scenario.yaml", folder / "logs")
    assert (folder / "imported").exists()
    given = [f"model.type={folder}/own.py:Own"]
    assert subject(folder, {"model": "acrobot"}, folder, assignments=given).model.nx == 2


def test_the_users_own_run_opens_by_its_folder_until_it_is_changed_or_moved(folder):
    subject(folder, {"model": CLASS}, folder / "scenario.yaml", folder)
    trust.remember(folder)
    assert subject(folder, {"model": CLASS}, folder).model.nx == 2
    copy = shutil.copytree(folder, folder.with_name("copy"))
    for scenario, home, path in (
        ({"model": CLASS}, folder, folder / "logs"),
        ({"model": CLASS, "seed": 1}, folder, folder),
        ({"model": CLASS}, copy, copy),
    ):
        with pytest.raises(rd.InputError, match="would run code"):
            subject(home, scenario, path)
