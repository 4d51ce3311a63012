"""A log in Python: its display, its figures and its table."""

import copy
import functools
import gc
import subprocess
import sys
import weakref
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from helpers import ROOT, SIMULATED
from matplotlib.figure import Figure

import robot_dynamics as rd

HOSTILE = r"<script>$\bad{$ & $x$"


@functools.cache
def run(scenario, duration=0.5):
    return rd.simulate(scenario, {"duration": duration})


def svg_texts(figure):
    return {"".join(e.itertext()) for e in ElementTree.fromstring(figure.as_bytes("svg")).iter()}


def test_a_log_shows_its_verdict_and_metrics_with_users_text_escaped():
    changes = {"duration": 0.5, "score_after": 0, "expect.position_rmse.max": 1e-9}
    log = rd.simulate("quadrotor_hover", changes)
    log.name = log.description = HOSTILE
    log.warnings = [HOSTILE, "\x1b[2J\udcff"]
    page = ElementTree.fromstring(f"<p>{log._repr_html_()}</p>")
    assert not page.findall(".//script") and f"{HOSTILE}: failed" in "".join(page.itertext())
    cells = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    value = f"{log.metrics['position_rmse']:.3g} m"
    assert cells[1][:3] == ["position_rmse", value, "✗ ≤ 1e-09"]
    assert {row[0] for row in cells[1:]} == set(log.metrics)
    lines = [" ".join(line.split()) for line in repr(log).encode().decode().splitlines()]
    assert lines[0] == f"{HOSTILE}: failed: position_rmse is not ≤ 1e-09"
    assert f"position_rmse {value} ≤ 1e-09 FAILED" in lines and "\x1b" not in repr(log)


def test_plot_gives_figures_as_a_list_and_by_name_and_leaves_matplotlib_alone():
    before = dict(dict.items(matplotlib.rcParams))  # Reading the backend would choose one.
    figures = run("quadrotor_hover").plot()
    assert all(isinstance(figure, Figure) for figure in figures)
    assert list(figures.keys()) == ["motion", "inputs_and_their_limits", "estimate"]
    assert figures["Motion"] is figures[0] is dict(figures)["motion"] and "motion" in figures
    assert figures[1]._repr_png_().startswith(b"\x89PNG")
    assert dict(dict.items(matplotlib.rcParams)) == before
    figures[0].subplots_adjust(left=0.3)
    assert not figures[0].axes[0].bbox.overlaps(figures[0].axes[1].bbox)
    first = weakref.ref(figures[0])
    del figures
    gc.collect()
    assert first() is None


def test_one_plot_has_the_logs_numbers_and_can_be_edited_for_a_paper(tmp_path):
    log, other = run("quadrotor_hover"), run("quadrotor_hover", 0.2)
    figure = log.plot("height", compare=other, labels=("_long", "$5 or $6"))
    (axes,) = figure.axes
    curves = {line.get_label(): line.get_ydata() for line in axes.lines}
    assert np.array_equal(curves["_long"], log.truth["position"][:, 2])
    assert np.array_equal(curves["$5 or $6"], other.truth["position"][:, 2])
    axes.set_ylabel("$z$")
    axes.set_title("Mine")
    figure.set_size_inches(3.4, 2)
    assert {"_long", "$5 or $6", "Mine"} <= (texts := svg_texts(figure))
    assert not {"$z$", "Height"} & texts
    figure.savefig(tmp_path / "a.pdf")
    data = (tmp_path / "a.pdf").read_bytes()
    assert b"/FontFile2" in data and b"/Type3" not in data
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert box.x0 >= 0 and box.y0 >= 0 and box.x1 <= 3.4 and box.y1 <= 2
    assert not axes.title.get_window_extent().overlaps(axes.get_legend().get_window_extent())


def test_any_robot_of_a_team_can_be_shown():
    log = run("formation")
    (axes,) = log.plot("velocity_command", robot=log.robots[2]).axes
    assert axes.get_title("left").startswith(log.robots[2])
    assert np.array_equal(axes.lines[0].get_ydata(), log.command["velocity"][:, 2, 0])


def test_bad_choices_list_the_good_ones():
    log = run("pendulum_swingup")
    for call, words in (
        (lambda: log.plot("ness"), "Did you mean 'nees'.*joint_position_error"),
        (lambda: log.plot(robot="a"), "no robot 'a'"),
        (lambda: log.plot(compare="runs/a"), "Log.load"),
        (lambda: log.plot(log), "compare="),
        (lambda: log.plot(compare=log, labels=("a", "a")), "two different"),
        (lambda: log.to_dataframe("imu"), "no sensor 'imu'.*joint_states"),
        (lambda: rd.Log.load("no/such"), "is no folder"),
    ):
        with pytest.raises(rd.InputError, match=words):
            call()


@pytest.mark.parametrize("rows", [0, 1])
def test_a_log_that_ends_at_once_can_be_shown(rows):
    whole = run("pendulum_swingup")
    log = replace(whole.select(np.s_[:rows]), time=whole.time[:rows], failure="it diverged")
    assert log.plot() == [] == log.plot_names() and len(log.to_dataframe()) == rows
    assert "it diverged" in repr(log) and "it diverged" in log._repr_html_()
    with pytest.raises(rd.InputError, match="too little was recorded"):
        log.plot("nees")


def test_the_table_has_a_named_column_for_each_coordinate():
    log = copy.deepcopy(run("quadrotor_hover"))
    table = log.to_dataframe()
    assert table.columns[0] == "time" and np.array_equal(table["time"], log.time)
    assert np.array_equal(table["estimate.orientation.w"], log.estimate["orientation"][:, 3])
    assert np.array_equal(table["command.thrust.z"], log.command["thrust"][:, 0])
    assert table["estimate.known"].dtype == bool
    assert table.attrs["units"]["truth.velocity.x"] == "m/s"
    table.loc[:, "truth.position.z"] = 99.0
    assert log.truth["position"].max() < 99

    team = run("formation")
    found = team.to_dataframe()[f"truth.{team.robots[1]}.position.y"]
    assert np.array_equal(found, team.truth["position"][:, 1, 1])
    doll = run("ragdoll")
    found = doll.to_dataframe()[f"truth.contact_force.{doll.axes['contact_force'][1]}.z"]
    assert np.array_equal(found, doll.truth["contact_force"][:, 1, 2])


def test_a_sensors_table_has_its_own_times_and_names_also_from_a_folder(tmp_path):
    robots = {"a": {}, "b": {"initial": {"position": [3, 0, 0]}, "sensors": {"barometer": {}}}}
    rd.simulate("quadrotor_hover", {"duration": 0.2, "robots": robots}).save(tmp_path)
    log = rd.Log.load(str(tmp_path))
    imu = log.to_dataframe("b/imu")
    assert np.allclose(np.diff(imu["time"]), 1 / 250)
    assert imu.attrs["units"]["angular_velocity.z"] == "rad/s"
    assert log.to_dataframe("b/odom")["position.x"].mean() == pytest.approx(3, abs=0.05)
    assert "Pa" in log.to_dataframe("b/barometer").attrs["units"].values()


def test_an_older_folder_has_a_table_and_plots():
    log = rd.Log.load(ROOT / "test" / "promised" / "version1" / "run")
    assert np.array_equal(log.to_dataframe()["truth.position.z"], log.truth["position"][:, 2])
    assert "rotor_speed" in log.plot_names()


def test_without_pandas_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(rd.InputError, match="pip install pandas"):
        run("pendulum_swingup").to_dataframe()


@pytest.mark.slow
def test_a_script_can_show_figures_and_pyplot_keeps_none():
    code = """
import sys, robot_dynamics as rd
figures = rd.simulate("pendulum_swingup", {"duration": 0.1}).plot()
assert "matplotlib.pyplot" not in sys.modules
from matplotlib import pyplot
pyplot.switch_backend("agg")
shown = []
pyplot.show = lambda: shown.extend(map(pyplot.figure, pyplot.get_fignums()))
figures.show()
figures[0].show()
assert shown == [*figures, figures[0]] and not pyplot.get_fignums()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SIMULATED)
def test_every_shipped_scenario_has_plots_and_tables_with_names(scenario):
    log = run(scenario, 1)
    assert log.plot() and "failed" in repr(replace(log, failure="x"))
    for table in (log.to_dataframe(), *map(log.to_dataframe, log.measurements)):
        assert len(table) and not [name for name in table if name.endswith(".0")]


def test_a_single_plot_names_its_quantity_and_keeps_its_labels_beside_ticks_of_any_size():
    log = run("quadrotor_hover")
    assert log.plot("position_error").axes[0].get_ylabel() == "position error [cm]"
    for size in (6, 20):
        figure = log.plot("height")
        (axes,) = figure.axes
        axes.tick_params(labelsize=size)
        figure.draw_without_rendering()
        left = min(text.get_window_extent().x0 for text in axes.get_yticklabels())
        bottom = min(text.get_window_extent().y0 for text in axes.get_xticklabels())
        assert 0 < left - axes.yaxis.label.get_window_extent().x1 < 0.1 * figure.dpi
        assert 0 < bottom - axes.xaxis.label.get_window_extent().y1 < 0.1 * figure.dpi


def test_two_runs_share_a_reference_in_the_legend_only_if_it_is_the_same():
    log = run("quadrotor_hover")
    same = rd.simulate("quadrotor_hover", {"duration": 0.5, "seed": 1})
    other = rd.simulate("quadrotor_hover", {"duration": 0.5, "reference.position": [1, 1, 2]})
    for name in ("height", "from_above"):
        for second, wanted in (same, {"reference"}), (other, {"A reference", "B reference"}):
            texts = svg_texts(log.plot(name, compare=second))
            assert {text for text in texts if text.endswith("reference")} == wanted
