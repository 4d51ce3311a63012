"""Plots as SVG and PDF files, from the folder of a run or of a sweep."""

import json
import signal
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import robot_dynamics as rd
from robot_dynamics.cli.main import commands
from robot_dynamics.results.plots import thinning


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # Pytest keeps its own handlers.
    return lambda line: commands.main(line.split(), standalone_mode=False)


def save(log, name):
    Path(name).mkdir()
    log.save(Path(name))


def texts(path):
    return {"".join(e.itertext()) for e in ElementTree.parse(path).iter() if e.tag[-4:] == "text"}


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_each_plot_of_a_run_gets_its_file_and_nothing_is_overwritten(cli):
    log = rd.simulate("pendulum_swingup", {"duration": 0.2})
    log.events, log.units["joint_velocity"] = [(0.1, "$5 <&> $6\x01")], r"$\bad{$"
    save(log, "run")
    cli("report run --save-plots svg")
    saved = files("run/plots")
    assert {"joint_position_error.svg", "joint_velocity.svg", "nees.svg"} <= saved.keys()
    wanted = {"Joint velocity", r"joint velocity [$\bad{$]", " $5 <&> $6\ufffd "}
    assert wanted <= (found := texts("run/plots/joint_velocity.svg"))
    assert "Joint position" not in found

    cli("report run --plot nees")  # The same file again is no loss.
    Path("run/plots/nees.svg").write_text("edited")
    Path("run/plots/joint_velocity.svg").unlink()
    with pytest.raises(rd.InputError, match=r"nees\.svg: it exists"):
        cli("report run --plot joint_velocity --plot nees")
    assert files("run/plots")["nees.svg"] == b"edited" and len(files("run/plots")) == len(saved) - 1


def test_one_plot_of_two_runs_goes_to_a_named_file_and_bad_options_are_refused(cli):
    save(rd.simulate("pendulum_swingup", {"duration": 0.2}), "run")
    cli("report run run --plot nees --out nees.pdf")
    data = Path("nees.pdf").read_bytes()
    assert data.startswith(b"%PDF") and b"/FontFile2" in data and b"/Type3" not in data
    for options, words in (
        ("--plot ness", "Did you mean 'nees'.*joint_velocity"),
        ("--out a.pdf", "Give one --plot.*nees"),
        ("--plot nees --save-plots svg --out a.pdf", "Choose one"),
        ("--plot nees --out a.png", r"\.svg or \.pdf"),
    ):
        with pytest.raises(rd.InputError, match=words):
            cli(f"report run {options}")
    assert sorted(path.name for path in Path().iterdir()) == ["nees.pdf", "run"]


@pytest.mark.slow
def test_an_hours_gait_is_a_small_vector_file(cli):
    log = rd.simulate("quadruped_srb", {"duration": 3})
    rows = np.arange(180_000) % len(log.time)
    save(replace(log.select(rows), time=0.02 * np.arange(len(rows)), measurements={}), "run")
    cli("report run --plot gait_feet_on_the_ground --plot vertical_force --plot from_above")
    for name, data in files("run/plots").items():
        assert b"<image" not in data and len(data) < 700_000, name


def test_thinned_dots_keep_each_outlier():
    points = np.random.default_rng(0).normal(size=(100_000, 2))
    points[[7, 99_000]] = (9, 0), (0, -9)
    rows = thinning.distinct_dots(points)
    assert {7, 99_000} <= set(rows) and len(rows) < 6000


def test_a_sweeps_folder_gives_the_same_plots_as_the_sweep_did(cli):
    sweep = "sweep pendulum_swingup --set duration=0.2 --set score_after=0 --set seed=3"
    sweep += " --set expect.nees=null --set expect.saturation_time=null"
    cli(f"{sweep} --vary model.mass=1..2 --samples 3 --workers 0 --out out --save-plots svg")
    cli("report out --save-plots svg --out again")
    assert files("again") == files("out/plots") and "pass_rate_vs_model_mass.svg" in files("again")
    found = texts("again/joint_position_error_max_vs_model_mass.svg")
    assert {"joint_position_error_max [rad]", "expected", "model.mass"} <= found
    with pytest.raises(rd.InputError, match=r"read_csv\('out/sweep.csv'\)"):
        rd.Log.load("out")

    result = json.loads(Path("out/result.json").read_text())
    del result["expect"], result["units"]  # An older release wrote neither.
    Path("out/result.json").write_text(json.dumps(result))
    cli("report out --plot pass_rate_vs_model_mass --out older.svg")
    Path("out/runs.jsonl").write_text("")
    with pytest.raises(rd.InputError, match="lacks some runs"):
        cli("report out --save-plots pdf")
