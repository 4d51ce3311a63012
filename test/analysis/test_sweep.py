"""Sweeps in this process: their plans, tables, searches and bundles."""

import csv
import json
import pickle
import shutil
import signal

import numpy as np
import pytest
import trimesh
from scipy.stats import binomtest

import robot_dynamics as rd
from robot_dynamics.analysis.sweep.folder import Folder, table
from robot_dynamics.analysis.sweep.jobs import perform
from robot_dynamics.analysis.sweep.plan import Plan, Row
from robot_dynamics.analysis.sweep.study import Study
from robot_dynamics.analysis.sweep.summary import interval
from robot_dynamics.cli.main import commands
from robot_dynamics.core.errors import InputError

# It is let go level, and no motor acts. Its speed at the bottom is √(2 g / l).
DROP = """
model: {type: pendulum, damping: 0}
initial: {joint_position: [1.5707963]}
reference: {type: state, target: {joint_position: [0]}}
estimator: truth
controller: none
duration: 1
expect: {joint_velocity_error_max: {max: 5}}
"""


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # Pytest keeps its own handlers.
    (tmp_path / "drop.yaml").write_text(DROP)

    def run(*arguments):
        words = ["sweep", "drop.yaml", *arguments, "--workers", "0", "--out", "out", "--json"]
        capsys.readouterr()
        commands.main(words, standalone_mode=False)
        with open("out/sweep.csv", newline="") as file:
            return json.loads(capsys.readouterr().out), list(csv.DictReader(file))

    return run


def test_each_form_of_values():
    plan = Plan(["a=1,x,[2, 3]", "b=-1..0:3", "c=1..100:3log", "d=2..3", "e=5+-0.5"], 2000)
    assert plan.size == 54_000
    assert [a.grid() for a in plan.grid] == [[1, "x", [2, 3]], [-1, -0.5, 0], [1, 10, 100]]
    d, e = (np.array([repeat[key] for repeat in plan.repeats]) for key in "de")
    assert d.min() >= 2 and d.max() <= 3 and d.mean() == pytest.approx(2.5, abs=0.03)
    assert (e.mean(), e.std()) == pytest.approx((5, 0.5), abs=0.05)
    assert [repeat["d"] for repeat in Plan(["d=2..3"], 5).repeats] == list(d[:5])


def test_intervals_are_wilson_s():
    for passed, count in ((0, 1), (3, 10), (20, 20), (999, 1000)):
        wilson = binomtest(passed, count).proportion_ci(method="wilson")
        assert interval(passed, count) == pytest.approx(tuple(wilson))


def test_rows_are_those_of_single_runs_and_one_that_diverges_is_a_row(sweep, tmp_path):
    noise = "plant.process_noise.joint_velocity"
    grid = "--vary", f"{noise}=0.1,0.2", "--vary", "plant.parameters.mass=1,1e-3"
    result, rows = sweep(*grid, "--seeds", "2", "--set", "model.damping=9")
    assert result["runs"] == len(rows) == 8
    for row in rows:
        changes = {key: json.loads(row[key]) for key in (noise, "plant.parameters.mass", "seed")}
        log = rd.simulate("drop.yaml", changes | {"model.damping": 9})
        assert (row["passed"], row["failure"]) == (str(log.passed).lower(), log.failure)
        assert {name: float(row[name]) for name in log.metrics} == log.metrics
    assert any("diverged" in row["failure"] for row in rows) and result["passes"] == 4
    assert "data:image/png" in (tmp_path / "out" / "report.html").read_text()


def test_a_value_that_another_block_refuses_is_a_row(sweep):
    _, rows = sweep("--vary", "plant.rate=200,1000", "--set", "duration=0.1")
    assert rows[0]["failure"].startswith("refused: estimator.rate") and rows[1]["passed"] == "true"


def test_a_search_brackets_the_closed_form(sweep):
    options = "--find", "model.gravity=1..40", "--tolerance", "0.05"
    result, _ = sweep(*options, "--vary", "model.length=0.5,1,8")
    short, long, never = result["found"]
    for found, length in ((short, 0.5), (long, 1)):
        assert found["passing"] == pytest.approx(5**2 * length / 2, abs=0.07)
        assert 0 < found["failing"] - found["passing"] <= 0.05
    assert (never["passing"], never["failing"]) == (40, None)


def test_a_search_of_whole_numbers_from_above():
    plan, rows = Plan(find="n=0..37"), {}
    plan.whole = True
    while runs := [run for run in plan.runs(rows) if json.dumps(run) not in rows]:
        rows |= {json.dumps(run): Row(run, run["n"] >= 12) for run in runs}
    search = plan.search({}, rows)
    assert (search.passing, search.failing) == (12, 11) and len(rows) <= plan.size


def test_only_the_same_sweep_resumes(sweep, tmp_path):
    first = sweep("--vary", "model.length=1..2:3")
    journal = tmp_path / "out" / "runs.jsonl"
    journal.write_bytes(journal.read_bytes()[:-30])
    assert sweep("--vary", "model.length=1..2:3") == first
    assert len(journal.read_text().splitlines()) == 4  # Only the one that was cut off is repeated.
    with pytest.raises(InputError, match="different sweep: it differs in --vary"):
        sweep("--vary", "model.length=1..2:4")
    (tmp_path / "drop.yaml").write_text(DROP.replace("max: 5", "max: 6"))
    with pytest.raises(InputError, match="differs in scenario"):
        sweep("--vary", "model.length=1..2:3")


def test_two_sweeps_cannot_share_a_folder(tmp_path):
    folder = Folder(str(tmp_path), "", {})
    with pytest.raises(InputError, match="is running"):
        Folder(str(tmp_path), "", {})
    folder.close()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--vary model.lenght=1,2", "Did you mean 'length'"),
        ("--vary plant.parameters.mas=1,2", "Did you mean 'mass'"),
        ("--vary model.mass=1,2,-3", "with model.mass=-3"),
        ("--vary model.mass=1..2:999999999999 --seeds 2", "1,999,999,999,998 runs"),
        ("--vary model.mass=1..2", "Add --samples"),
        ("--vary model.mass=2..1:3", "lower one first"),
        ("--vary model.mass=1:2:3", "cannot read"),
        ("--vary model.mass", "cannot read"),
        ("--vary model.mass=1,2 --set model.mass=3", "both set and varied"),
        ("--vary seed=1,2 --seeds 2", "varied twice"),
        ("--find model.mass=1,2", "plain range"),
        ("--find model.mass=1..2 --tolerance nan", "--tolerance is nan"),
        ("--find model.mass=1..2 --set expect={}", "needs something to pass"),
        ("--seeds 2 --set expect.energy.max=1", "unknown metric"),
        ("", "nothing varies"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(sweep, tmp_path, arguments, words):
    with pytest.raises(InputError, match=words):
        sweep(*arguments.split())
    assert not (tmp_path / "out").exists()


def test_a_formula_stays_text_and_a_number_a_number():
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "-1+1"]
    rows = [Row({"=key": value}) for value in (*texts, -1.5e-7, "plain")]
    cells = [line[0] for line in csv.reader(table(["=key"], rows).splitlines())]
    assert cells == ["'=key", *(f"'{text}" for text in texts), "-1.5e-07", "plain"]


def test_a_job_needs_none_of_the_original_files(tmp_path):
    here = tmp_path / "here"
    (here / "parts").mkdir(parents=True)
    trimesh.creation.icosphere(4, 0.1).export(here / "parts" / "my ball.stl")
    xacro = '<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{}</robot>'
    link = """<link name="ball"><inertial><mass value="$(arg mass)"/>
        <inertia ixx="1" iyy="1" izz="1"/></inertial><collision><geometry>
        <mesh filename="package://parts/my ball.stl"/></geometry></collision></link>"""
    (here / "parts" / "link.xacro").write_text(xacro.format(link))
    (here / "r.xacro").write_text(xacro.format('<xacro:include filename="parts/link.xacro"/>'))
    (here / "ball.yaml").write_text("""
        model: {type: urdf, path: r.xacro, floating: true, xacro_args: {mass: 1}}
        plant: {parameters: {xacro_args: {mass: 2}}}
        initial: {position: [0, 0, 0.3]}
        estimator: truth
        duration: 0.5""")
    (here / "path.csv").write_text("t,x,y,z\n0,0,0,0\n4,0,0,1\n8,1,0,1\n")
    (here / "gain.txt").write_text("0.4")
    (here / "sweep_gains.py").write_text(
        "import pathlib\nK = float(pathlib.Path(__file__).with_name('gain.txt').read_text())"
    )
    (here / "lift.py").write_text(
        "import robot_dynamics as rd\nfrom sweep_gains import K\n"
        "class Lift(rd.Controller):\n    def command(self, t, x): return [K, 0, 0, 0]"
    )
    (here / "fly.yaml").write_text("""
        model: {type: quadrotor, preset: crazyflie}
        reference: {type: file, path: path.csv}
        controller: lift.py:Lift
        estimator: truth
        duration: 0.5""")
    jobs, expected = [], []
    for name in ("ball.yaml", "fly.yaml"):
        study = Study(str(here / name), {}, {"seeds": 1}, tmp_path)
        jobs.append(pickle.dumps(study.job({"seed": 0})))
        expected.append(rd.simulate(here / name).metrics)
    shutil.rmtree(here)
    rows = [perform(pickle.loads(job), tmp_path / "there") for job in jobs]
    assert [row.metrics for row in rows] == expected and all(row.passed for row in rows)
    assert rows[0].metrics["height_loss"] == pytest.approx(0.2, abs=0.005)  # It lies on its mesh.
    assert {"gain.txt", "sweep_gains.py"} <= {file.name for file in tmp_path.glob("there/*/*")}
