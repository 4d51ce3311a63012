import json
import subprocess
import sys

import pytest
import yaml


@pytest.fixture
def cli(tmp_path):
    def cli(*words, status=0):
        command = [sys.executable, "-m", "robot_dynamics", *words]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    return cli


def test_list_shows_models_and_scenarios(cli):
    words = cli("list").stdout.split()
    assert {"quadrotor", "17", "quadrotor_figure8"} <= set(words)


def test_a_copied_scenario_runs_and_writes_a_report_in_which_names_stay_text(cli, tmp_path):
    cli("new", "quadrotor_waypoints", "mine/<b>.yaml")
    assert "exists" in cli("new", "quadrotor_waypoints", "mine/<b>.yaml", status=2).stderr
    printed = cli("sim", "mine/<b>.yaml").stdout
    (report,) = tmp_path.glob("runs/*/report.html")
    assert "position_rmse" in printed and str(report) in printed
    page = report.read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and "data:image/png" in page


def test_a_launch_file_is_told_what_to_start_or_what_is_wrong(cli, tmp_path):
    given = {
        "scenario": "quadrotor_hover",
        "set": "duration=1 ros.respawn=[ekf]",
        "out": "out",
        "rviz": "True",
        "view": "false",
        "lockstep": "0",
        "shutdown": "false",
        "host": "127.0.0.1",
        "port": "8080",
        "namespace": "/a",
        "nodes": "",
    }
    refused = cli("plan-launch", json.dumps(given | {"rviz": "yes"}), status=2)
    assert "rviz:=yes is neither" in refused.stderr and not list(tmp_path.iterdir())

    plan = json.loads(cli("plan-launch", json.dumps(given)).stdout)
    assert list(plan["nodes"]) == ["plant", "ekf", "quadrotor_controller", "monitor"]
    assert [name for name, node in plan["nodes"].items() if node["respawn"]] == ["ekf"]
    assert {node["namespace"] for node in plan["nodes"].values()} == {"a"}
    assert plan["shutdown"] is False and plan["result"] == str(tmp_path / "out" / "result.json")
    assert {str(path) for path in tmp_path.glob("out/*.rviz")} == {plan["rviz"]}


def test_json_stands_alone_and_a_failed_expectation_exits_with_one(cli, tmp_path):
    sets = ["--set", "duration=2", "--set", "expect.position_rmse.max=1e-9"]
    result = json.loads(cli("sim", "quadrotor_hover", "--json", *sets, status=1).stdout)
    assert set(result) == {"passed", "outcome", "failure", "metrics"} and not result["passed"]
    assert not list(tmp_path.iterdir())


def test_a_diverging_run_keeps_its_log_and_no_run_overwrites_another(cli, tmp_path):
    words = [
        "sim",
        "quadrotor_hover",
        "--out",
        "kept",
        "--set",
        "events=[{at: 3, twist: [1e6, 1e6, 1e6]}]",
    ]
    assert "diverged at t = 3.0" in cli(*words, status=1).stderr
    assert (tmp_path / "kept" / "log.npz").exists()
    assert "already holds" in cli(*words, status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "quadrotor_figure9"], "Did you mean 'quadrotor_figure8'"),
        (["run", "quadrotor_hover", "--set", "model.mass=-1"], "model.mass: got -1"),
        (["sim", "quadrotor_hover", "--set", "duration"], "Write key.path=value"),
        (["sim", "."], "is not a file"),
        (["sim"], "Missing argument"),
    ],
)
def test_bad_input_exits_with_two_before_anything_starts(cli, tmp_path, words, message):
    done = cli(*words, status=2)
    assert message in done.stderr and not done.stdout and not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    code = (
        "import sys, robot_dynamics.cli.main; assert not {'numpy', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_sim_imports_neither_the_page_nor_the_runner():
    code = "import sys, robot_dynamics.cli.commands.sim; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    unneeded = ("robot_dynamics.view.page", "robot_dynamics.ros.runner", "matplotlib", "rosbags")
    assert "robot_dynamics.simulation.offline" in loaded
    assert not [name for name in loaded if name.startswith(unneeded)]


def test_a_recorded_run_is_identified_and_replayed(cli, tmp_path):
    sets = ["--set", "plant.parameters.damping=0.2", "--set", "duration=6", "--set", "expect={}"]
    cli("sim", "pendulum_swingup", "--out", "run", "--csv", "--json", *sets)
    assert "rosbags" in json.loads((tmp_path / "run" / "versions.json").read_text())
    assert "already holds" in cli("replay", "run", "--out", "run", status=2).stderr
    assert "damping" in cli("identify", "run", "--fit", "damping", "--out", "fit").stdout
    fitted = yaml.safe_load((tmp_path / "fit" / "scenario.yaml").read_text())
    assert fitted["model"]["damping"] == pytest.approx(0.2, rel=0.03)
    found = json.loads(cli("replay", "--ekf", "--json", "fit/scenario.yaml", "run/csv").stdout)
    assert found["sensors"]["joint_states"]["nis"] == pytest.approx(1, abs=0.15)
