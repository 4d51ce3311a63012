"""Each scenario's rviz file, against the channels of its parts and where its robots really go."""

import numpy as np
import pytest
from helpers import ROOT, simulation, stack
from rviz_files import in_sight, manager, of_class, topics

from robot_dynamics.scenario.frames import Frames

SCENARIOS = sorted(path.stem for path in (ROOT / "config" / "scenarios").glob("*.yaml"))
WITH_A_PLANT = [name for name in SCENARIOS if not name.startswith("external_")]
QUICK = ("quadrotor_waypoints", "formation")


def messages(channels):
    return {channel.name: channel.signal.layout.message for channel in channels}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_topics_types_and_frames_are_those_of_the_stack(scenario, tmp_path):
    built = stack({}, scenario)
    config, frames = manager(built, tmp_path, "lab"), Frames(built, "/lab")
    sent = messages(channel for part in built.parts for channel in part.outputs)
    sent["markers"] = "visualization_msgs/MarkerArray"
    if built.model.multibody:
        sent["robot_description"] = "std_msgs/String"
    shown = topics(config["Displays"])
    for name, kind, quality in shown:
        assert sent[name] == kind
        # Only the description is latched, and a latched reader hears no volatile writer.
        assert (quality["Durability Policy"] == "Transient Local") == (name == "robot_description")
    assert {"markers", "robot_description"} & set(sent) <= {name for name, _, _ in shown}

    heard, tools = messages(built.plant.inputs), topics(config["Tools"])
    assert [name for name, _, _ in tools] == ["goal_pose"] * ("goal_pose" in heard)
    for name, kind, quality in tools:  # Goals are read reliably.
        assert (heard[name], quality["Reliability Policy"]) == (kind, "Reliable")

    assert config["Global Options"]["Fixed Frame"] == frames.truth == "lab/odom"
    bodies = {frames.body(name) for name in built.robots}
    assert config["Views"]["Current"]["Target Frame"] in {"<Fixed Frame>", *bodies}
    drawn = [d["Class"].split("/")[1] for d in config["Displays"] if d["Enabled"]]
    assert "MarkerArray" in drawn and "RobotModel" not in drawn  # That would draw it twice.


@pytest.mark.parametrize(
    "scenario", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in WITH_A_PLANT]
)
def test_the_camera_holds_the_robot_throughout_the_run(scenario, tmp_path):
    view = manager(stack({}, scenario), tmp_path)["Views"]["Current"]
    run = simulation({}, scenario)
    while not run.finished and run.now < 60e9:
        for robot in run.stack.robots.values():
            model, x = robot.model, robot.plant.physics.x
            points = np.array([s.position for s in model.shapes(x) if not len(s.points)])
            if view["Target Frame"] != "<Fixed Frame>":
                points -= model.body.pose(x)[:3]
            assert in_sight(view, points).all(), run.now
        run.advance(0.25)
    assert not run.failure


def test_a_far_task_is_framed_and_a_large_one_is_followed(tmp_path):
    far = {"initial.position": [500, -300, 7], "plant.ground.height": 7}
    config = manager(stack(far, "quadrotor_figure8"), tmp_path)
    assert in_sight(config["Views"]["Current"], np.array([[499, -300, 8], [501, -300, 8]])).all()
    assert config["Views"]["Current"]["Distance"] < 6
    assert of_class(config["Displays"], "Grid")[0]["Offset"] == {"X": 500, "Y": -300, "Z": 7}

    racing = stack({}, "racing")
    views = manager(racing, tmp_path)["Views"]
    assert views["Current"]["Target Frame"] == "base_link"
    assert in_sight(views["Saved"][1], racing.robots[""].reference.preview(0)).all()
    without_tf = manager(stack({"ros.publish_tf": False}, "quadruped_teleop"), tmp_path)
    assert without_tf["Views"]["Current"]["Target Frame"] == "<Fixed Frame>"


def test_a_team_has_a_display_for_each_robot_and_the_first_takes_goals(tmp_path):
    team = {"robots": ["ann", "bob"], "ros.map_frame": "map"}
    config = manager(stack(team, "unicycle_path"), tmp_path, "lab")
    assert config["Global Options"]["Fixed Frame"] == "lab/map"
    names = [name for name, _, _ in topics(config["Displays"] + config["Tools"])]
    assert names == ["markers", "ann/odom", "bob/odom", "ann/goal_pose"]
    arms = manager(stack(team, "arm_tracking"), tmp_path, "lab")["Displays"]
    assert [
        (d["Description Topic"]["Value"], d["TF Prefix"]) for d in of_class(arms, "RobotModel")
    ] == [
        ("ann/robot_description", "lab/ann"),
        ("bob/robot_description", "lab/bob"),
    ]
