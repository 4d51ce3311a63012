import importlib
import re
import runpy
import shlex
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT

import robot_dynamics as rd

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [
        pytest.param(block, id=page.name)
        for page in PAGES
        for block in pattern.findall(page.read_text(encoding="utf-8"))
    ]


def test_the_settings_page_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_settings.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run make_settings.py"


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    names = runpy.run_path(str(tmp_path / "example.py"))
    if "log" in names:
        assert names["log"].passed
    elif "fit" in names:
        assert names["fit"].x == pytest.approx([0.7, 0.15], abs=1e-4)
    elif "batch" in names:
        assert (names["batch"].time == 0).sum() == pytest.approx(500, abs=10)
    elif "envs" in names:
        assert (names["rewards"] < 0).all() and names["observations"].shape == (64, 23)
    elif "imu" in names:
        assert names["imu"]["angular_velocity"].shape == (len(names["imu"]["time"]), 3) == (251, 3)
    elif "tau" in names:
        assert names["tau"].shape == (6,) and names["Ms"].shape == (1000, 6, 6)
    elif "Altimeter" in names:
        own = {"type": f"{tmp_path / 'example.py'}:Altimeter", "std": 0}
        log = rd.simulate("quadrotor_hover", {"sensors.own": own, "duration": 0.1, "expect": {}})
        assert log.measurements["own"]["height"][0] == log.truth["position"][0, 2]
    elif "Hopper" in names:
        hopper = rd.model(f"{tmp_path / 'example.py'}:Hopper")
        slope = hopper.f(hopper.state(velocity=[1, 0, 0]), [19.62])
        assert slope[7:10] == pytest.approx([-0.15, 0, 0])
    elif "Thruster" in names:
        jet = {"type": f"{tmp_path / 'example.py'}:Thruster", "position": [0, 1, 0]}
        body = rd.model("rigid_body", actuators={"jet": jet})
        assert body.f(body.state(jet_force=2), [0, 0, 0, 3])[4:] == pytest.approx([1, 0, 0, 20])
    elif "Counter" in names:
        monkeypatch.syspath_prepend(tmp_path)  # The cache refers to a record by its module.
        (tmp_path / "example.py").rename(tmp_path / "counter_example.py")
        counter, warned = importlib.import_module("counter_example").Counter(), []
        counter.limit, counter.total = 1, np.zeros(2)
        counter.warn = lambda *given: warned.append(given)
        counter.add(np.array([0.5, 2.0]), 7)
        assert counter.total.tolist() == [0.5, 2] and warned == [(1, 7)]
    elif "K" in names:
        assert names["K"].shape == (1, 4) and names["xs"].shape == (101, 4)
    else:
        assert issubclass(names.get("Lift") or names["Cart"], rd.Controller | rd.Model)


@pytest.mark.parametrize("text", blocks("yaml"))
def test_scenario_examples_pass(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text, encoding="utf-8")
    assert rd.simulate(tmp_path / "example.yaml").passed


def anchors(page):
    text = re.sub("```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall("^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
        for file, anchor in links:
            target = page.parent / (file or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.slow
def test_the_tutorials_commands_run(tmp_path):
    pytest.importorskip("rclpy")
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    (tmp_path / "mine.yaml").write_text(re.search("```yaml\n(.*?)```", text, re.DOTALL)[1], "utf-8")
    commands = re.findall("^robot-dynamics (.*)", text, re.MULTILINE)
    for words in map(shlex.split, commands):
        command = [
            sys.executable,
            "-m",
            "robot_dynamics",
            *words,
            *["--isolated"] * ("run" in words),
        ]
        subprocess.run(command, cwd=tmp_path, check=True)
    assert len(commands) > 5 and (tmp_path / "both.html").exists()
