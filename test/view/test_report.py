import copy
import functools
import json
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from actuators.drones import drone, fly, ring
from helpers import ROBOTS, SIMULATED
from matplotlib.text import Text

import robot_dynamics as rd
from robot_dynamics.cli.commands.report import main as report_command
from robot_dynamics.core.errors import InputError
from robot_dynamics.results.data import GROUPS
from robot_dynamics.results.log import Log
from robot_dynamics.results.plots import thinning
from robot_dynamics.results.plots.figures import draw_logs
from robot_dynamics.results.plots.panels import Panels, curves
from robot_dynamics.results.summary import metric_rows
from robot_dynamics.scenario.source import load
from robot_dynamics.view.report.document import picture
from robot_dynamics.view.report.report import report

PUSHED = {"duration": 3, "events": [{"at": 2, "push": [0, 0.3, 0]}]}
HOSTILE = r"_<script>$\bad{$"


@functools.cache
def run(scenario, duration=0.5):
    return rd.simulate(scenario, {"duration": duration})


@pytest.fixture(scope="module")
def pushed():
    return rd.simulate("quadrotor_hover", PUSHED)


def panels(*logs):
    """Return each panel's axes, top to bottom, by its title."""
    found = {}
    for axes in (axes for page in draw_logs(logs).pages.values() for axes in page.finish().axes):
        if title := axes.get_title("left"):
            strips = found[title] = []
        strips.append(axes)
    return found


def lines(axes, label):
    return [line.get_ydata() for line in axes.lines if line.get_label() == label]


def limits(axes):
    return [y[0] for y in lines(axes, "limit")]


class Html(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(page.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())

    def after(self, text, count):
        texts = list(filter(None, self.texts))
        return texts[texts.index(text) + 1 :][:count]


def test_the_verdict_comes_first_and_nothing_is_fetched(pushed):
    page = Html(report([pushed]))
    order = ["failed" if not pushed.passed else "passed", "Expectations", "position_rmse", "Motion"]
    order += ["Inputs and their limits", "Estimate", "Timing"]
    assert [text for text in page.texts if text in order] == order
    assert page.links and all(link.startswith("data:") for link in page.links)
    assert page.after("odom", 2) == ["100 Hz", "10 ms"]


@pytest.mark.parametrize(
    ("scenario", "titles"),
    [
        ("quadrotor_hover", ["From above", "Position: truth − reference", "Rotor speed"]),
        ("quadruped_srb", ["Gait: feet on the ground", "Vertical force"]),
        ("quadruped_trot", ["Gait: feet on the ground", "Motor effort as a share of the limit"]),
        ("arm_tracking", ["Joint position: truth − reference", "Motor effort", "Energy"]),
        ("ragdoll", ["Contact force", "Joint position", "Tilt from the vertical"]),
        ("racing", ["From above", "Steering command", "Friction: estimate"]),
        ("diff_drive_base", ["Speed command", "Heading: estimate − truth"]),
        ("spacecraft", ["Orientation: angle from the reference", "Torque command"]),
        ("formation", ["Each robot's distance from its place", "robot1: Velocity command"]),
    ],
)
def test_each_kind_of_model_gets_its_plots_with_units_and_none_is_empty(scenario, titles):
    found = panels(run(scenario))
    assert set(titles) <= set(found)
    assert any("NEES" in title for title in found)
    for title, strips in found.items():
        assert "[" in strips[-1].get_xlabel()
        for axes in strips if "Gait" not in title else ():
            assert "[" in axes.get_ylabel()
            first = next(line for line in axes.lines if "terrain" not in line.get_label())
            assert np.isfinite(first.get_ydata()).any(), title


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SIMULATED)
def test_every_shipped_scenario_can_be_drawn_over_another_model(scenario, pushed):
    assert "Estimate" in Html(report([run(scenario, 5), pushed])).texts


def test_a_urdf_on_rotors_is_scored_and_plotted_as_a_flying_robot(tmp_path):
    model = {"type": "urdf", "path": str(drone(tmp_path)), "floating": True, "actuators": ring(4)}
    log = fly(tmp_path, model, duration=0.5)
    assert {"position_rmse", "heading_rmse", "tilt_max"} <= log.metrics.keys()
    found = panels(log)
    assert {"Position: truth − reference", "Speed of the rotor actuators", "Energy"} <= set(found)
    assert lines(found["From above"][0], "reference")


def test_an_older_log_that_names_no_family_gets_its_familys_plots():
    log = run("quadruped_srb")
    assert set(panels(replace(log, family=None))) == set(panels(log)) >= {"Vertical force"}


def test_limits_are_those_of_the_true_robot():
    weak = rd.simulate("quadrotor_hover", {"duration": 1, "plant.parameters.max_rotor_speed": 900})
    assert limits(panels(weak)["Rotor speed"][0]) == [0, 900]
    feet = panels(run("quadruped_srb"))
    assert limits(feet["Vertical force"][0]) == [0, 300]
    log = run("arm_tracking")
    (axes,) = panels(log)["Motor effort as a share of the limit"]
    peak = max(np.abs(lines(axes, joint)).max() for joint in log.axes["joint_effort"])
    logged = np.abs(log.truth["joint_effort"] / log.bounds["joint_effort"][1]).max()
    assert peak == pytest.approx(100 * logged) and logged <= log.metrics["effort_peak"]


def test_each_axis_has_its_own_band_and_its_share_inside(pushed):
    log, sigmas = copy.deepcopy(pushed), np.array((0.01, 0.02, 0.04))
    log.estimate["known"][:] = True
    log.estimate["pose_covariance"][:, :3, :3] = np.diag(sigmas**2)
    log.estimate["position"] = log.truth["position"] + 0.05
    strips = panels(log)["Position: estimate − truth"]
    for axes, sigma, share in zip(strips, sigmas, ("0.0%", "100.0%", "100.0%"), strict=True):
        edges = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert np.abs(edges) == pytest.approx(300 * sigma)
        assert f"{share} inside" in [text.get_text() for text in axes.texts]


def test_a_large_start_goes_off_the_scale_but_a_push_never_does(pushed):
    log = copy.deepcopy(pushed)
    log.truth["position"][:5, 0] += 50.0
    log.score_after = 2.9
    (axes,) = panels(log)["Position: truth − reference"]
    assert lines(axes, "y")[0].max() < axes.get_ylim()[1] < 100
    assert {"push", "start off the scale, to 5e+03"} == {t.get_text().strip() for t in axes.texts}
    assert [2, 2] in [list(line.get_xdata()) for line in axes.lines]


def test_the_gait_shows_the_feet_that_carry_weight():
    log = run("quadruped_srb", 3)
    (axes,) = panels(log)["Gait: feet on the ground"]
    spans = [
        np.array([path.get_extents().intervalx for path in bar.get_paths()])
        for bar in axes.collections
    ]
    time = log.time[:, None] + 1e-9 * np.sign(log.time[-1] - 1e-6 - log.time[:, None])
    down = np.array([((s[:, 0] <= time) & (time <= s[:, 1])).any(axis=1) for s in spans]).T
    assert down[log.truth["foot_force"][:, 2::3] > 0].all()
    trotting = down[log.time > 2]
    assert np.array_equal(trotting[:, 0], trotting[:, 3]) and 0.3 < trotting.mean() < 0.8


def test_thinning_keeps_every_spike_and_every_excursion():
    time = np.arange(1_000_003) * 0.02
    values, spikes = np.sin(time), [5, 400_001, 700_000, len(time) - 2]
    values[spikes], values[1000:9000] = (7, -8, 9, -6), np.nan
    kept_time, kept = thinning.extremes(time, values)
    assert len(kept) <= 2 * thinning.BINS + 2 and np.isnan(kept).any()
    assert kept_time[np.abs(kept) > 1].tolist() == time[spikes].tolist()

    laps = np.column_stack((np.cos(time), np.sin(time)))
    laps[800_000] = 3, 0
    path = thinning.thinned_path(laps)
    assert len(path) < len(laps) / 20 and np.nanmax(path) == 3
    steps = np.linalg.norm(np.diff(path, axis=0), axis=1)
    assert np.count_nonzero(steps > 0.03) == 2  # Out and back, and no chord across the circle.


def test_more_curves_than_colours_name_the_largest():
    axes = Panels().panel("", "")
    curves(axes, np.arange(2.0), np.outer((0, 1), range(20)), [f"j{i}" for i in range(20)])
    names = [text.get_text() for text in axes.get_legend().get_texts()]
    assert names == [*(f"j{i}" for i in range(9, 20)), "9 others"]


def test_names_stay_text_in_the_page_and_in_the_plots(tmp_path):
    name = HOSTILE.replace("<", "&lt;").replace(">", "&gt;")
    urdf = (ROBOTS / "double_pendulum.urdf").read_text()
    joint = rd.Robot.from_urdf(ROBOTS / "double_pendulum.urdf").joint_names[0]
    (tmp_path / "r.urdf").write_text(urdf.replace(f'name="{joint}"', f'name="{name}"'))
    changes = {"model.path": str(tmp_path / "r.urdf"), "description": HOSTILE, "duration": 0.2}
    log = rd.simulate("arm_tracking", changes)
    log.name = log.failure = log.units["joint_velocity"] = HOSTILE
    log.warnings, log.events = [HOSTILE, "\udcff"], [(0.1, HOSTILE)]
    log.axes["joint_velocity"][1] = "关节"
    page = Html(report([log]))
    assert "script" not in page.tags and f"Warning: {HOSTILE}" in page.texts
    (axes,) = panels(log)["Joint position"]
    assert HOSTILE in [text.get_text() for text in axes.get_legend().findobj(Text)]

    own = Panels()
    own.panel(HOSTILE, HOSTILE, HOSTILE)
    assert picture(own.finish()).startswith("<img")


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_a_run_that_ends_at_once_or_diverges_has_a_report(rows):
    log = copy.deepcopy(run("quadruped_srb"))
    log.time, log.failure = log.time[:rows], "it diverged"
    for arrays in (getattr(log, group) for group in GROUPS):
        arrays |= {name: array[:rows] for name, array in arrays.items()}
    for array, value in zip(log.truth.values(), (1e308, np.nan, np.inf) * 3, strict=False):
        array[1:] = value
    texts = Html(report([log])).texts
    assert "The run stopped: it diverged" in texts and ("Motion" in texts) == (rows == 2)


def test_thousands_are_written_out():
    log = copy.copy(run("quadruped_srb"))
    log.metrics = {"missed_periods": 2288, "energy_used": 999.7, "nees": 1.234e9}
    texts = {name: text for name, text, *_ in metric_rows(log)}
    assert [texts[name] for name in log.metrics] == ["2,288", "1,000 J", "1.23e+09"]


def test_real_time_figures_stand_against_their_periods():
    log = copy.copy(run("quadruped_srb"))
    log.time, period = log.time[:1], log.deadlines["mpc_update"]
    log.metrics = {"mpc_update_median": 0.001, "mpc_update_p99": period / 5, "clock_error": 2e-4}
    page = Html(report([log]))
    assert page.after("MPC update", 4) == ["1 ms", "5 ms", "25 ms", "20%"]
    assert any("0.020% off" in text for text in page.texts)


def test_two_runs_share_their_plots_whatever_their_lengths(pushed):
    short = run("quadrotor_hover")
    x, y, _ = panels(short, pushed)["Position: truth − reference"]
    for name, log in (("A", short), ("B", pushed)):
        error = 100 * (log.truth["position"] - log.reference["position"])
        assert np.array_equal(lines(y, name)[0], error[:, 1])
    assert x.get_xlim() == (0, 3)
    mixed = panels(short, run("spacecraft"))
    assert lines(mixed["Rotor speed"][0], "A") and lines(mixed["Torque command"][0], "B")


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, changes in (("a", {"seed": 1}), ("b", {"description": "<script>"})):
        (tmp_path / name).mkdir()
        changes = changes | {"duration": 0.2}
        rd.simulate("pendulum_swingup", changes).save(tmp_path / name)
        load("pendulum_swingup", changes).save(tmp_path / name)
    return tmp_path / "a", tmp_path / "b"


def test_the_command_tells_what_differs_and_overwrites_nothing(folders, tmp_path):
    (first := tmp_path / "comparison.html").write_text("mine")
    report_command(folders, None)
    page = Html((tmp_path / "comparison-2.html").read_bytes())
    assert page.after("seed", 2) == ["1", "not given"] and "duration" not in page.texts
    assert page.after("description", 2)[1] == "<script>" and "script" not in page.tags
    peaks = [f"{Log.load(folder).metrics['input_peak']:.3g}" for folder in folders]
    assert page.after("input_peak", 2) == peaks
    for arguments, message in (
        ((folders, first), "it exists"),
        ((folders, tmp_path / "no" / "r.html"), "there is no folder"),
        ((folders * 2, None), "got 4 folders"),
        (([first], None), "is no folder"),
        (([tmp_path], None), "holds no result.json"),
    ):
        with pytest.raises(InputError, match=message):
            report_command(*arguments)
    assert first.read_text() == "mine"


def test_a_damaged_run_gets_one_clear_error(folders, tmp_path):
    good = folders[0]
    data, result = (good / "log.npz").read_bytes(), json.loads((good / "result.json").read_text())
    wrong = [[], {}, result | {"version": 2}, result | {"metrics": {"nees": "x"}}]
    wrong += [result | {"expectations": [3]}, result | {"units": {}}]
    cases = [("result.json", json.dumps(value).encode()) for value in wrong]
    cases += [("result.json", b'{"version": 1, "na'), ("result.json", b"\xff\x00")]
    cases += [("log.npz", d) for d in (b"", data[:-40], data[:150] + bytes(50) + data[200:])]
    for file, content in cases:
        bad = shutil.copytree(good, tmp_path / "bad", dirs_exist_ok=True)
        (bad / file).write_bytes(content)
        with pytest.raises(InputError, match=f"{file}.*Run the scenario again") as caught:
            report_command([bad], None)
        assert "\n" not in str(caught.value) and not (bad / "report.html").exists()
