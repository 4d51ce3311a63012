import numpy as np
import pytest
from helpers import public_data, robot, simulation, stack
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robot_dynamics as rd
from robot_dynamics.core.geometry.rotations import about_z, wrap
from robot_dynamics.core.signals import Pose, Twist
from robot_dynamics.planning.planar import dubins
from robot_dynamics.planning.planar.curves import arcs
from robot_dynamics.planning.planar.path_file import read_path
from robot_dynamics.planning.planar.segments import drivable_segments
from robot_dynamics.scenario.checks import check_stack

POSES = st.tuples(*[st.floats(-6, 6).map(lambda value: round(value, 3))] * 3)


@given(POSES, POSES)
def test_every_dubins_word_arrives_and_the_shortest_is_so_backwards_too(start, goal):
    for word, lengths in dubins.candidates(start, goal, 1.5):
        pieces = [(dubins.TURNS[w] / 1.5, n) for w, n in zip(word, lengths, strict=True)]
        x, y, heading = arcs(start, pieces, 0.5).end
        assert_allclose([x, y, wrap(heading - goal[2])], [*goal[:2], 0], atol=1e-6)
    turned = [(x, y, heading + np.pi) for x, y, heading in (goal, start)]
    forward, backward = (sum(dubins.shortest(*ends, 1.5)[1]) for ends in ((start, goal), turned))
    assert forward == pytest.approx(backward, abs=1e-6)


@pytest.mark.parametrize(
    ("goal", "length"),
    [((5, 0, 0), 5), ((0, 2, np.pi), np.pi), ((0, 0, 0), 0), ((0, 0, np.pi), 7 * np.pi / 3)],
)
def test_dubins_lengths_have_their_closed_forms(goal, length):
    assert sum(dubins.shortest((0, 0, 0), goal, 1.0)[1]) == pytest.approx(length)


def test_the_tour_takes_all_six_words():
    tour = robot(scenario="dubins_tour").reference
    poses, radius = tour.settings.poses, tour.planner.radius
    assert len({dubins.shortest(*poses[i : i + 2], radius)[0] for i in range(6)}) == 6


@pytest.mark.parametrize(
    ("name", "length", "widths", "speeds"),
    [
        ("Norisring", 2295.8, True, False),
        ("Norisring_raceline", 2260.3, False, False),
        ("Oschersleben_centerline", 260.7, True, False),
        ("Oschersleben_raceline", 250.3, False, True),
    ],
)
def test_published_tracks_are_read(name, length, widths, speeds):
    file = read_path(str(public_data(f"tracks/{name}.csv")), None, 0.05)
    assert file.closed and (file.widths is not None, file.speeds is not None) == (widths, speeds)
    assert drivable_segments(file, rd.model("unicycle"), 0.1)[0].line.length == pytest.approx(
        length, rel=1e-3
    )
    if speeds:
        assert (file.speeds.min(), file.speeds.max()) == pytest.approx((4.67, 8), abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy path\r\n\r\nV [km/h];Y [cm];X_mm\r\n3,6;0;0\r\n3,6;50;1000\r\n7,2;0;2500\r\n",
        "# x_m\ty_m\tvx_mps\n0\t0\t1\n0\t0\t1\n1\t.5\t1\n1\t.5\t1\n2.5\t0\t2\n",
        "# columns: x y v\n0 0 1\n1 .5 1\n2.5 0 2\n",
        "x,y,width,speed\n0,0,,1\n1,.5,,1\n2.5,0,,2\n",
        "x,y,vx,vy,speed\n0,0,9,9,1\n1,.5,9,9,1\n2.5,0,9,9,2\n",
        "x,y,vx,vy\n0,0,.8,.6\n1,.5,1,0\n2.5,0,1.6,-1.2\n",
        "x,y,yaw,v,w\n0,0,.5,1,-.3\n1,.5,0,1,-.3\n2.5,0,-.4,2,0\n",
        "x,y,Target speed\n0,0,1\n1,.5,1\n2.5,0,2\n",
    ],
)
def test_a_path_as_people_save_it_gives_the_clean_result(tmp_path, text):
    (tmp_path / "path.csv").write_text(text, encoding="utf-8", newline="")
    file = read_path(str(tmp_path / "path.csv"), None, 0.05)
    assert_allclose(
        np.column_stack((file.points, file.speeds)), [[0, 0, 1], [1, 0.5, 1], [2.5, 0, 2]]
    )


def follow(tmp_path, scenario, text, **overrides):
    (tmp_path / "path.csv").write_text(text)
    return rd.simulate(scenario, {"reference.path": tmp_path / "path.csv", **overrides})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n0,0\n9,0\n10,1\n9,2\n0,2\n", r"path.csv:[345]: .* tighter than .* R_min of 3.77 m"),
        ("x,y\n1,1\n1,1\n", "all of its points are at one place"),
        ("x,y,left\n0,0,1\n9,0,1\n", "one side only"),
        ("x,y,width\n0,0,1\n9,0,-1\n", "path.csv:3: 'width' is -1"),
        ("0,0,1\n9,0,1\n", "3 columns without a header"),
    ],
)
def test_a_bad_path_names_the_cause(tmp_path, text, message):
    with pytest.raises(rd.InputError, match=message):
        follow(tmp_path, "bicycle_path", text)


@pytest.mark.parametrize(
    "text",
    ["0,0\n1,0\n2,0\n2,0\n2.1,.06\n2,.12\n1,.12\n0,.12\n", "0,0\n2,0\n0,0\n"],
    ids=["hairpin", "there and back"],
)
def test_a_unicycle_takes_hairpins_forwards(tmp_path, text):
    log = follow(tmp_path, "unicycle_path", text)
    assert log.passed and log.truth["position"][:, 0].max() > 1.95
    assert log.metrics["position_error_final"] < 0.05 and log.command["speed"].min() > -0.2


def test_the_car_drives_forward_and_then_in_reverse():
    log = rd.simulate("bicycle_path")
    assert log.truth["speed"].max() > 5 and log.truth["speed"].min() < -3
    assert_allclose(log.truth["position"][-1], (50, -13), atol=0.12)
    assert wrap(log.truth["heading"][-1, 0]) == pytest.approx(np.pi / 2, abs=0.05)


def test_a_vehicle_that_is_placed_elsewhere_drives_to_the_path(tmp_path):
    start = {"initial": {"position": [-1, -2], "heading": 3}}
    log = follow(tmp_path, "unicycle_path", "0,0\n2,0\n", **start)
    assert log.passed and log.truth["position"][0].tolist() == [-1, -2]


@pytest.mark.parametrize("scenario", ["unicycle_path", "bicycle_path"])
def test_a_goal_takes_over_in_mid_drive(scenario):
    run = simulation({"duration": 22}, scenario)
    run.advance(3)
    run.send("goal_pose", Pose(0, np.array([-3, 4, 0, *about_z(2.0)])))
    run.advance()
    log = run.log()
    assert_allclose(log.truth["position"][-1], (-3, 4), atol=0.15)
    assert abs(wrap(log.truth["heading"][-1, 0] - 2.0)) < 0.06


def drive(run, forward, turn, seconds):
    for _ in range(round(10 * seconds)):
        run.send("cmd_vel", Twist(0, np.array([forward, 0, 0, 0, 0, turn], dtype=float)))
        run.advance(0.1)


def test_the_diff_drive_base_ramps_saturates_times_out_and_ignores_goals():
    run = simulation({"duration": 7}, "diff_drive_base")
    assert "goal_pose" not in {c.name for part in run.stack.parts for c in part.inputs}
    drive(run, 0.5, 0.4, 2)
    drive(run, 4, 2, 2)
    drive(run, np.nan, 0, 0.1)
    run.advance()
    log = run.log()
    u = np.hstack((log.command["speed"], log.command["yaw_rate"]))
    assert_allclose(u[np.searchsorted(log.time, (1.9, 3.9, 6))], [[0.5, 0.4], [1, 0.5], [0, 0]])
    assert (np.abs(np.diff(u, axis=0)) / 0.02 <= (2.5001, 3.2001)).all()
    assert log.counts["plant"] == {"dropped cmd_vel": 1}


def test_the_ackermann_base_steers_within_its_limits_both_ways():
    run = simulation({"duration": 9}, "ackermann_base")
    for twist in ((1, 0.5), (-1, 0.5), (0.5, 5)):
        drive(run, *twist, 3)
    log = run.log()
    rows = np.searchsorted(log.time, (2.9, 5.9, 8.9))
    rates = np.gradient(log.truth["heading"][:, 0], log.time)[rows]
    assert_allclose(log.truth["speed"][rows, 0], (1, -1, 0.5), rtol=0.04)
    assert_allclose(rates, (0.5, 0.5, 0.5 / run.stack.model.min_radius), rtol=0.04)
    assert np.abs(np.diff(log.command["steering"][:, 0])).max() / 0.02 < np.tan(0.4189) / 0.3


RACES = {
    "Norisring": {"model.preset": "saloon"},
    "Oschersleben_centerline": {"model.preset": "racer"},
}


@pytest.mark.slow
@pytest.mark.parametrize("track", RACES)
@pytest.mark.parametrize(("seed", "drop"), [(0, 22), (1, 9), (2, 31)])
def test_a_lap_of_a_real_track_near_the_limit(track, seed, drop):
    path = public_data(f"tracks/{track}.csv")
    overrides = {"reference.path": path, "seed": seed, "events.0.at": drop, **RACES[track]}
    log = rd.simulate("racing", overrides)
    assert log.passed, log.metrics
    for end in (log.time < drop, log.time > 0):
        last = np.flatnonzero(end)[-1]
        assert log.estimate["friction"][last] == pytest.approx(log.truth["friction"][last], rel=0.1)


def test_a_files_first_speed_sets_the_gear_and_a_wide_spline_is_reported(tmp_path):
    racer = {"model.preset": "racer"}
    log = follow(tmp_path, "bicycle_path", "x,y,v\n0,0,-1\n2,0,-1\n1,0,1\n0,0,1\n-2,0,1\n", **racer)
    assert log.truth["speed"][50] < -0.9 and log.truth["speed"].max() > 0.9 and not log.warnings
    log = follow(tmp_path, "bicycle_path", "0,0\n5,0\n5,.2\n0,.2\n", duration=0.1, **racer)
    assert "the spline swings" in log.warnings[0]


@pytest.mark.parametrize(
    ("text", "speeds"),
    [
        ("x,y,vx,vy\n0,0,-.6,.8\n-3,4,-.6,.8\n", [1, 1]),
        ("x,y,vx,vy\n0,0,-1,0\n0,4,-1,0\n", [-1, -1]),
        ("x,y,v\n0,0,1\n2,0,1\n2,0,0\n4,0,1\n", [1, 0, 1]),
    ],
    ids=["world frame", "body frame", "a stop on a repeated point"],
)
def test_a_files_speeds_keep_their_meaning(tmp_path, text, speeds):
    (tmp_path / "path.csv").write_text(text)
    assert_allclose(read_path(str(tmp_path / "path.csv"), None, 0.05).speeds, speeds)


def test_a_unicycle_backs_up_where_the_speeds_say_so_and_unread_columns_are_named(tmp_path):
    text = "x,y,v,pace\n0,0,-.001,1\n1,0,.5,1\n2,0,0,1\n1,0,-.5,1\n0,0,-.5,1\n"
    (tmp_path / "path.csv").write_text(text)
    reference = robot({"reference.path": tmp_path / "path.csv"}, "unicycle_path").reference
    table = np.vstack(reference.tables(np.zeros(3))[0])
    assert_allclose(wrap(table[:, 2]), 0, atol=1e-9)
    assert (table[:, 3].min(), table[:, 3].max()) == pytest.approx((-0.5, 0.5), abs=0.02)
    assert "ignoring pace" in reference.warnings[0]


def test_a_run_that_ends_before_its_path_says_so():
    built = stack({"duration": 2}, "bicycle_path")
    check_stack(built)
    assert built.warnings[0].startswith("the run ends at 2 s but the path at")
