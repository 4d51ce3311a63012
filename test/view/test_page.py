"""The 3D page in a real browser, and what lies behind its controls."""

import json
import re
import socket
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import yaml
from browser import Served, Tab, chromium, until
from helpers import simulation, stack
from urdf_text import joint, link, write

import robot_dynamics as rd
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import JointState
from robot_dynamics.results.log import Log
from robot_dynamics.ros.processes import plan
from robot_dynamics.view.page.controls import Controls, initial_scene
from robot_dynamics.view.page.page import Page
from robot_dynamics.view.page.pushes import push
from robot_dynamics.view.page.server import PageOptions, exposure_warnings, serving, url_of

MARKUP = "<img src=x onerror=document.title='run'> **b** {1+1}"


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("viser")
    with chromium() as browser:
        yield browser


def test_the_robot_appears_and_moves_and_a_push_disturbs_it(browser, tmp_path):
    file = tmp_path / f"{MARKUP}.yaml"
    hover = {"model": {"type": "quadrotor"}, "initial": {"position": [0, 0, 1]}, "duration": None}
    file.write_text(yaml.safe_dump(hover | {"estimator": {"type": "truth"}}))
    with Served(tmp_path, "sim", file, "--view", "--wait", "inf", "--out", "out") as served:
        tab = Tab(browser, served.url)
        tab.read("running")
        assert MARKUP in tab.text and tab.page.title() != "run" and "Gait" not in tab.text
        until(lambda: tab.reds() > 50, "the robot to appear")
        tab.page.get_by_label("Follow robot").dispatch_event("click")
        tab.click("Pause")  # It is back in its place too soon for a screenshot on a busy machine.
        tab.read("paused")
        before, pushed = tab.picture(), tab.time
        tab.click("Push")
        while (shown := tab.time) < pushed + 0.2:
            tab.click("Step")
            until(lambda: tab.time > shown, "a step")
        until(lambda: (np.abs(tab.picture() - before) > 60).sum() > 150, "the picture to change")
        served.interrupt()
        tab.read("The run is over, and completed.*\n.*\nrobot-dynamics view")
        tab.page.close()
    log = Log.load(tmp_path / "out")
    left = log.truth["position"][:, 1]
    assert np.abs(left[log.time <= pushed]).max() < 0.01 and left.max() > 0.05


@pytest.mark.slow
def test_a_recording_plays_and_its_slider_seeks(browser, tmp_path):
    run = simulation({"duration": 3})
    run.advance()
    run.stack.source.save(tmp_path)
    run.log().save(tmp_path)
    with Served(tmp_path, "view", tmp_path) as served:
        tab = Tab(browser, served.url)
        tab.read(r"3\.00 s of 3 · paused")
        tab.type("Time [s]", 1.5)
        tab.read(r"1\.50 s of 3 · paused")
        tab.click("Play")
        tab.read(r"3\.00 s of 3 · paused")
        served.interrupt()
        tab.page.close()


@pytest.mark.slow
def test_a_run_waits_for_its_page_and_can_be_stepped_and_reset_after_its_end(browser, tmp_path):
    words = ("sim", "quadrotor_hover", "--view", "--wait", "inf", "--set", "duration=1", "--json")
    with Served(tmp_path, *words, "--set", "expect={}") as served:
        tab = Tab(browser, served.url)
        tab.read("The run is over, and .* Reset runs it again")
        tab.click("Pause")
        tab.click("Reset")
        tab.read(r"0\.00 s of 1 · paused")
        tab.click("Step")
        tab.read(r"0\.02 s of 1 · paused")
        tab.click("Resume")
        tab.read("The run is over")
        tab.page.close()
        served.process.wait(120)
    unwatched = rd.simulate("quadrotor_hover", {"duration": 1})
    assert json.loads(served.output.splitlines()[-1])["metrics"] == unwatched.metrics


@pytest.mark.slow
def test_velocity_and_goals_drive_a_robot(browser, tmp_path):
    words = ("sim", "unicycle_path", "--view", "--wait", "inf", "--out", "out")
    sets = ("--set", "duration=null", "--set", "reference={type: goal_pose}", "--set", "expect={}")
    with Served(tmp_path, *words, *sets) as served:
        tab = Tab(browser, served.url)

        def let_pass(seconds):
            end = tab.time + seconds
            until(lambda: tab.time > end, "time to pass")
            return end

        tab.read("running")
        tab.type("Forward [m/s]", 0.5)
        driven = let_pass(4)
        tab.page.get_by_text("Goal", exact=True).click()
        tab.type("x, y [m]", 1, 1)
        tab.click("Go there")
        arrived = let_pass(12)
        tab.click("Pick on the ground")
        tab.read("Now click the ground")
        tab.page.mouse.click(240, 450)
        tab.read("Pick on the ground")
        fields = tab.fields("x, y [m]")
        picked = [float(fields.nth(index).input_value()) for index in range(2)]
        let_pass(10)
        served.interrupt()
        tab.page.close()
    log = Log.load(tmp_path / "out")
    path = log.truth["position"]
    first, second = np.searchsorted(log.time, (driven, arrived))
    assert path[first, 0] - path[first - 50, 0] == pytest.approx(0.5, abs=0.05)
    assert path[second] == pytest.approx((1, 1), abs=0.1)
    # The click was below the robot on the screen, so it lies toward the camera: +x and -y.
    assert picked[0] > 1.2 and picked[1] < 0.7 and path[-1] == pytest.approx(picked, abs=0.1)


@pytest.mark.slow
def test_a_closed_tab_changes_nothing_and_gaits_stay_text(browser, tmp_path):
    gait = {"period": 0.3, "duty": 0.5, "offsets": [0, 0.5, 0.5, 0]}
    reference = {"type": "cmd_vel", "gaits": {"<b>x</b>": gait}}
    scenario = {"model": {"type": "quadruped_srb"}, "reference": reference, "duration": 12}
    (file := tmp_path / "walk.yaml").write_text(yaml.safe_dump(scenario))
    with Served(tmp_path, "sim", file, "--view", "--wait", "inf", "--json") as served:
        tab = Tab(browser, served.url)
        tab.fields("Gait").first.click()
        tab.read("<b>x</b>")
        tab.page.close()
        served.wait()
    assert json.loads(served.output.splitlines()[-1])["metrics"] == rd.simulate(file).metrics


@pytest.mark.slow
def test_a_mesh_is_drawn_and_a_broken_one_is_named(browser, tmp_path):
    import trimesh

    trimesh.creation.cone(0.2, 0.4).export(tmp_path / "cone.stl")
    (tmp_path / "broken.stl").write_text("no mesh")
    red = '<material name="red"><color rgba="1 0 0 1"/></material>'
    links = [
        link(name).replace(
            "</link>",
            f'<visual><geometry><mesh filename="{file}"/></geometry>{paint}</visual></link>',
        )
        for name, file, paint in (("base", "cone.stl", red), ("&lt;script&gt;", "broken.stl", ""))
    ]
    urdf = write(tmp_path, *links, joint("hinge", "base", "&lt;script&gt;"))
    scenario = {"model": {"type": "urdf", "path": str(urdf)}, "duration": None}
    (file := tmp_path / "cone.yaml").write_text(yaml.safe_dump(scenario))
    with Served(tmp_path, "sim", file, "--view", "--wait", "inf") as served:
        tab = Tab(browser, served.url)
        until(lambda: tab.reds() > 500, "the cone to appear")
        served.interrupt()
        tab.page.close()
    assert re.search(r"warning: cannot draw \S*broken.stl", served.output)


@pytest.mark.parametrize("name", ["quadruped_trot", "racing", "formation", "arm_tracking"])
def test_each_family_has_its_page_and_controls(name):
    pytest.importorskip("viser")
    built = stack({}, name)
    with serving(PageOptions(port=0)) as server:
        controls = Controls(Page(server, initial_scene(built), name), built, Mock())
        gaits = controls._gait.options if controls._gait else ()
    assert ("gallop" in gaits) == (name == "quadruped_trot")


def test_a_port_in_use_moves_on_and_no_share_link_is_made(capsys):
    pytest.importorskip("viser")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with serving(PageOptions(port=port)) as server:
            assert port < server.get_port() < port + 100 and not exposure_warnings(server)
            assert url_of(server) == f"http://127.0.0.1:{server.get_port()}"
            assert type(server).request_share_url.__module__ == serving.__module__
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    "options", [{"host": "\0"}, {"port": 70000}, {"port": -1}, {"wait": float("nan")}]
)
def test_bad_options_are_refused(options):
    pytest.importorskip("viser")
    with pytest.raises(InputError, match="Give"):
        PageOptions(**options).check()


def test_a_missing_extra_names_its_install_command_before_anything_is_made(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "viser", None)
    with pytest.raises(InputError, match=r"pip install '\.\[view\]'"):
        plan(stack(), False, tmp_path / "out", view=PageOptions())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    [
        *("quadrotor_hover", "unicycle_path", "pendulum_swingup"),
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("arm_tracking", "cart_pole_swingup")),
    ],
)
def test_a_push_shows_and_the_robot_recovers(name):
    run = simulation({"duration": 20}, name)
    scene = initial_scene(run.stack)
    run.attach(scene)
    run.reset()
    run.advance(10)
    x = run.stack.robots[""].plant.physics.x
    run.send(*push(run.stack.robots[""].family, x, "left", 1.0))
    errors = []
    for _ in range(50):
        run.advance(0.1)
        errors.append(next(iter(scene.errors().values())))
    assert max(errors) > 0.05 and errors[-1] < 0.02 and not run.failure


def test_a_shift_adds_to_the_named_coordinate_and_a_bad_one_is_dropped():
    run = simulation({}, "unicycle_path")
    x = run.stack.robots[""].plant.physics.x
    before = x.copy()
    for names, values in ((("position.y",), [0.5]), (("nose",), [1.0]), (("heading",), [np.nan])):
        run.send("shift", JointState(0, names, np.array(values)))
    assert x - before == pytest.approx((0.0, 0.5, 0.0))
    assert run.stack.plant.health.counts["dropped shift"] == 2
