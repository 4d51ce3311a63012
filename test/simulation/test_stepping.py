"""rd.Simulation: advancing, reading, live inputs and commands."""

import math

import numpy as np
import pytest
from same_runs import assert_same, readings

import robot_dynamics as rd

G = 9.81
POINT = {
    "model": {"type": "double_integrator", "max_acceleration": 2.0},
    "controller": "external",
    "estimator": "truth",
    "duration": None,
}


def point_mass(**changes):
    return rd.Simulation(POINT | changes)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("quadrotor_wind", {"sensors.odom.delay": 0.013, "sensors.odom.dropout": 0.2}),
        ("formation", {"robots": 3, "duration": 5.037, "score_after": 1}),
    ],
)
def test_any_advances_and_readings_give_the_run_of_simulate(name, changes):
    changes = {"duration": 2.5, "score_after": 1} | changes
    sim, random = rd.Simulation(name, changes), np.random.default_rng(0)
    while not sim.finished:
        sim.advance(random.choice([0.0, 1e-4, 0.001, 0.0137, 0.21]))
        readings(sim)
        if random.random() < 0.1:
            sim.log()
    assert sim.time == changes["duration"]
    assert_same(sim.log(), rd.simulate(name, changes))


@pytest.mark.parametrize("name", ["quadrotor_hover", "pendulum_swingup", "arm_tracking"])
def test_the_readings_are_the_last_rows_of_the_log(name):
    sim = rd.Simulation(name)
    sim.advance(0.6)
    log = sim.log()
    assert log.time[-1] == sim.time == 0.6
    for group in ("truth", "estimate", "reference"):
        for key, value in getattr(sim, group).items():
            wanted = log.time if key == "time" else getattr(log, group)[key]
            assert value == pytest.approx(wanted[-1], abs=1e-12), (group, key)
    last = {name: {k: v[-1] for k, v in rows.items()} for name, rows in log.measurements.items()}
    assert_same(sim.measurements, last)
    assert not log.failure
    assert "judged up to t = 0.6 s" in log.warnings[-1]


def test_the_truth_is_current_between_samples_and_is_a_copy():
    sim = point_mass()
    sim.command([1.0, -2.0])
    for _ in range(23):
        sim.advance(0.001)
        assert sim.truth["position"] == pytest.approx(0.5 * sim.time**2 * np.array([1, -2]))
    before = readings(sim)
    for values in (sim.truth, sim.estimate, sim.reference, *sim.measurements.values()):
        values["position"][:] = 7.0
    assert_same(readings(sim), before)


def test_thirds_of_a_second_add_up():
    sim = point_mass()
    for _ in range(300):
        sim.advance(1 / 3)
    assert sim.time == 100.0
    assert not sim.finished


def test_what_has_not_arrived_is_nan():
    delays = {"sensors.odom.delay": 0.05, "sensors.imu.delay": 0.02}
    sim = rd.Simulation("quadrotor_hover", delays)
    assert not sim.estimate["known"]
    assert np.isnan(sim.estimate["position"]).all()
    assert np.isnan(sim.measurements["odom"]["position"]).all()
    sim.advance(0.2)
    assert sim.measurements["odom"]["time"] == pytest.approx(0.145, abs=0.0051)
    assert sim.estimate["known"]
    with pytest.raises(KeyError, match="Did you mean 'position'"):
        sim.truth["positon"]


def test_a_finished_run_stays_at_its_end_and_warns():
    sim = rd.Simulation("quadrotor_hover", {"duration": 0.25})
    sim.advance(1e9)
    assert sim.finished and sim.time == 0.25
    with pytest.warns(RuntimeWarning, match="its duration is 0.25 s"):
        sim.advance(1.0)
    with pytest.warns(RuntimeWarning, match="send"):
        sim.send("push", force=[1, 0, 0])
    sim.reset()
    assert not sim.finished and sim.time == 0.0


def test_a_crash_shows_at_once_and_the_run_goes_on():
    sim = rd.Simulation("quadrotor_hover", {"controller": "none", "initial.position": [0, 0, 5]})
    while not sim.failure:
        sim.advance(0.01)
    assert sim.time == pytest.approx(math.sqrt(2 * 5 / G), abs=0.15)
    assert sim.failure == sim.log().failure
    assert not sim.finished


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_broken_run_stops_until_it_is_restored(error):
    class Broken(rd.Controller):
        def command(self, t, x):
            if t >= 0.1:
                raise error
            return [0, 0]

    sim = point_mass(controller={"type": Broken})
    saved = sim.save()
    is_bug = error is ZeroDivisionError
    with pytest.warns(RuntimeWarning, match="Zero") if is_bug else pytest.raises(error):
        sim.advance(1.0)
    assert sim.finished and sim.time == 0.1
    assert "t = 0.100 s" in sim.failure and sim.log().failure == sim.failure
    sim.restore(saved)
    sim.advance(0.05)
    assert not sim.failure


@pytest.mark.parametrize("seconds", [-0.1, math.nan, math.inf, "1", None, True])
def test_advance_takes_a_time(seconds):
    with pytest.raises(rd.InputError, match="advance: got"):
        point_mass().advance(seconds)


def test_a_quadrotor_follows_each_of_its_live_inputs():
    sim = rd.Simulation("quadrotor_hover", {"duration": None, "estimator": "truth"})
    assert sim.inputs == ["cmd_vel", "goal_pose", "push", "shift", "trajectory"]
    sim.send("goal_pose", position=[1, 0, 1], yaw=math.pi / 2)
    sim.advance(6.0)
    assert sim.truth["position"] == pytest.approx([1, 0, 1], abs=0.02)
    for _ in range(30):
        sim.send("cmd_vel", linear=0.5)  # It faces along y.
        sim.advance(0.1)
    assert sim.truth["velocity"] == pytest.approx([0, 0.5, 0], abs=0.02)
    sim.send("trajectory", positions=[[1, 2, 2], [0, 0, 2]], times=[3, 7])
    sim.advance(3.0)
    assert sim.truth["position"] == pytest.approx([1, 2, 2], abs=0.05)
    height = sim.truth["position"][2]
    sim.send("shift", position={"z": 0.25})
    assert sim.truth["position"][2] == height + 0.25
    assert [text.split()[0] for _, text in sim.log().events] == [
        "goal", "cmd_vel", "trajectory", "shift"
    ]  # fmt: skip


def test_a_push_gives_its_impulse():
    changes = {"controller": "none", "initial": None, "plant.process_noise": {}}
    sim = rd.Simulation("spacecraft", changes)
    sim.send("push", torque=[0, 0, 0.5])
    sim.advance(0.3)
    inertia = np.ravel(sim.model.parameters.inertia)[-1]
    assert sim.truth["angular_velocity"][2] == pytest.approx(0.05 / inertia, rel=1e-6)


def test_an_arm_follows_a_joint_trajectory():
    sim = rd.Simulation("arm_tracking", {"reference": "joint_trajectory"})
    start, name = sim.truth["joint_position"], sim.model.joint_names[0]
    sim.send("joint_trajectory", joint_names=[name], positions=[[0.2], [0.4]], times=[0.5, 1.0])
    sim.advance(1.2)
    assert sim.truth["joint_position"] == pytest.approx([0.4, *start[1:]], abs=0.005)


def test_a_refused_gait_changes_nothing():
    sim, plain = (rd.Simulation("quadruped_teleop", {"duration": 0.5}) for _ in range(2))
    with pytest.raises(rd.InputError, match=r"gait: .*trot"):
        sim.send("gait", text="trod")
    sim.advance(0.5), plain.advance(0.5)
    assert_same(sim.log(), plain.log())


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("goal", {}, "Did you mean 'goal_pose'. Choose from: cmd_vel, goal_pose"),
        ("goal_pose", {}, "goal_pose.position: this is missing. The fields are: position, yaw"),
        ("goal_pose", {"pos": [1, 0, 1]}, "unknown field. .*position, yaw, orientation"),
        ("goal_pose", {"position": [1]}, r"got \[1\]; give \[x, y, z\]"),
        ("goal_pose", {"position": [1, math.nan, 0]}, "not finite"),
        ("goal_pose", {"position": "123"}, "got '123'"),
        ("goal_pose", {"position": [1, 0, 1], "orientation": [0, 0, 0, 0]}, "a quaternion"),
        ("cmd_vel", {"angular": [1, 2]}, "cmd_vel.angular"),
        ("trajectory", {"positions": np.ones((2, 3)), "times": [2, 1]}, "rise"),
        ("trajectory", {"positions": np.ones((2, 3)), "times": [1]}, "each of the 2"),
        ("trajectory", {"positions": [[1, 2, 3], [1]]}, "trajectory.positions"),
        ("shift", {"orientation": [0, 0, 1]}, "Choose from: position, velocity"),
    ],
)
def test_a_bad_live_input_names_its_fix(name, fields, words):
    with pytest.raises(rd.InputError, match=words):
        rd.Simulation("quadrotor_hover").send(name, **fields)


def test_an_outside_loop_gives_the_run_of_the_same_controller_inside():
    class Pd(rd.Controller):
        def command(self, t, x):
            return 1.0 - x[:2] - x[2:]

    changes = {"estimator": "ekf", "duration": 2, "sensors": {"state": {"rate": 100}}}
    inside = point_mass(**changes, controller={"type": Pd})
    outside = point_mass(**changes)
    inside.advance(2.0)
    while not outside.finished:
        outside.command([9, 9])  # The last command for a time holds.
        outside.command(1.0 - outside.estimate["position"] - outside.estimate["velocity"])
        outside.advance(0.01)
    for group in ("truth", "estimate", "command"):
        logs = (sim.log().select(slice(-1)) for sim in (inside, outside))
        assert_same(*(getattr(log, group) for log in logs))


def test_a_command_holds_unless_the_scenario_sets_a_timeout():
    held, watched = point_mass(), point_mass(plant={"command_timeout": 0.5})
    for sim in (held, watched):
        sim.command([1.0, 5.0])  # The second is above its limit.
        sim.advance(3.0)
    assert held.truth["velocity"] == pytest.approx([3.0, 6.0])
    timeouts = [
        sim.log().counts.get("plant", {}).get("command timeouts") for sim in (held, watched)
    ]
    assert timeouts == [None, 1]
    assert not held.failure  # Without a reference it has no task.


def test_a_barrier_filters_outside_commands():
    controllers = [{"type": "external"}, {"type": "barrier", "bounds": {"position.y": [-1, None]}}]
    sim = rd.Simulation("safe_braking", {"controller": controllers, "reference": None})
    sim.command([0.0, -2.0])
    sim.advance(5.0)
    assert sim.truth["position"][1] == pytest.approx(-0.95, abs=0.05)


def test_motors_take_a_dict():
    sim = rd.Simulation("arm_tracking", {"controller": "external", "reference": None})
    goal = sim.truth["joint_position"] + 0.1
    with pytest.raises(rd.InputError, match="Did you mean 'position'"):
        sim.command({"positions": goal})
    with pytest.raises(rd.InputError, match="6 numbers: waist, shoulder"):
        sim.command({"position": goal[:2]})
    sim.command({"position": goal})
    sim.advance(2.0)
    assert sim.truth["joint_position"] == pytest.approx(goal, abs=0.02)


def test_each_robot_of_a_team_is_read_and_commanded_by_name():
    sim = point_mass(robots={"a": {}, "b": {"initial": {"position": [0, 3]}}})
    with pytest.raises(rd.InputError, match="Choose from: a, b"):
        sim.command([1, 0])
    sim.command([1, 0], robot="b")
    sim.send("a/shift", position=[0.0, -1.0])
    sim.advance(1.0)
    assert sim.robots == ["a", "b"]
    assert sim.truth["position"] == pytest.approx(np.array([[0, -1], [0.5, 3]]))
    assert sim.measurements.keys() == sim.log().measurements.keys()


@pytest.mark.parametrize("u", [[1.0], [1, math.nan], None, {"effort": [1, 1]}, [[1, 1]], "up"])
def test_a_bad_command_lists_the_inputs(u):
    with pytest.raises(rd.InputError, match=r"2 numbers: acceleration\.x"):
        point_mass().command(u)


def test_only_an_external_controller_can_be_stood_in_for():
    with pytest.raises(rd.InputError, match='"controller": "external"'):
        rd.Simulation("quadrotor_hover").command([0, 0, 0, 0])
    with pytest.raises(rd.InputError, match="needs ROS"):
        rd.Simulation("quadrotor_hover", {"estimator": "external"})


def test_reset_leaves_nothing_of_an_earlier_run_in_an_arms_filter():
    sim = rd.Simulation("arm_tracking")
    sim.advance(0.3)
    first = sim.log()
    sim.send("shift", joint_position=0.1)
    sim.advance(0.3)
    sim.reset()
    sim.advance(0.3)
    assert_same(sim.log(), first)


def test_the_log_lists_only_the_events_that_have_happened():
    sim = point_mass(events=[{"at": at, "shift": {"position": 1}} for at in (0.105, 0.115, 9)])
    sim.advance(0.11)
    assert sim.truth["position"] == pytest.approx([1, 1])
    assert [at for at, _ in sim.log().events] == [0.105]


def test_a_joint_trajectory_beyond_the_limits_is_clipped_with_a_warning():
    sim = rd.Simulation("arm_tracking")
    sim.send("joint_trajectory", positions=[2.6], joint_names=["elbow"])
    assert not any("clipped" in warning for warning in sim.log().warnings)
    sim.send("joint_trajectory", positions=[1, 90], joint_names=["waist", "elbow"])
    assert "takes elbow to 90, beyond its limits [-2.6, 2.6]" in " ".join(sim.log().warnings)
