"""The EKF without a model, beside plain integration, on data that breaks its assumptions."""

import numpy as np
import pytest
from helpers import public_data, stack
from numpy.testing import assert_allclose
from rover import ANY, EPOCH, PLANE, WHEELS, Filtered, Rover, merged
from scipy.integrate import trapezoid

from robot_dynamics.analysis.filtering.feed import Feed
from robot_dynamics.analysis.filtering.replay import filtered
from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.signals import SECOND
from robot_dynamics.recording.readers.reading import read_recording

slow = pytest.mark.slow
TWISTS = {"odom_fields": ["velocity", "angular_velocity"]}
FORCES = {"imu_fields": ["angular_velocity", "linear_acceleration"]}
# Each way to reckon from twists: on a plane, with the accelerometer too, and in space.
SETUPS = [
    pytest.param(WHEELS, {}, id="planar"),
    pytest.param(WHEELS, FORCES, id="accelerometer", marks=slow),
    pytest.param(ANY, TWISTS, id="spatial", marks=slow),
]


def exact(t, v, w):
    return v, w


def skidding(t, v, w):
    return v, (1.9 + 0.5 * np.sin(0.8 * t)) * w


def at(arrivals, time):
    return next(i for i, a in enumerate(arrivals) if a.time > time * SECOND)


@pytest.mark.parametrize(("scenario", "settings"), [*SETUPS, pytest.param(ANY, {}, id="poses")])
def test_spikes_and_bursts_in_every_field_leave_no_trace(scenario, settings):
    runs = []
    for spoilt in (False, True):
        rover = Rover(8)
        odom, imu = list(rover.odometry()), list(rover.imu(50))
        if spoilt:
            odom[at(odom, 1)].signal.twist[0] = 65.535
            odom[at(odom, 3)].signal.twist[1] = -3
            odom[at(odom, 4)].signal.twist[5] = 8
            imu[at(imu, 1.5)].signal.angular_velocity[2] = 2
            for k in range(4):
                odom[at(odom, 5) + k].signal.twist[0] = 10
                imu[at(imu, 6) + k].signal.angular_velocity[2] = -34.9
            imu[at(imu, 7)].signal.linear_acceleration[0] = 157
        runs.append(Filtered(rover, merged(odom, imu), scenario, **settings))
    uses_force = scenario == ANY or "imu_fields" in settings
    assert runs[1].health.counts == {"rejected measurements": 12 + uses_force}
    assert_allclose(runs[1].errors[-1], runs[0].errors[-1], atol=0.03)
    assert max(abs(e.twist[0]) for e in runs[1].known) < 1.3


@pytest.mark.parametrize(("scenario", "settings"), SETUPS)
@pytest.mark.parametrize(
    "claim", [1e-4, pytest.param(0, marks=slow), pytest.param(1e3, marks=slow)]
)
def test_stop_and_go_adds_up_whatever_the_covariance(scenario, settings, claim):
    """The accelerometer shows none of the steps."""
    rover = Rover(9.9, motion=lambda t: (2.0 * (t % 2 > 1) * (t < 9), 0), wheels=exact)
    odom, imu = list(rover.odometry(noise=(0, 0))), list(rover.imu(20, bias=0))
    for arrival in odom:
        arrival.signal.twist_covariance[PLANE] = claim * np.eye(3)
    for arrival in imu:
        arrival.signal.linear_acceleration[:] = 0, 0, 9.81
    run = Filtered(rover, merged(odom, imu), scenario, **settings)
    times, speeds = np.transpose([(a.time / SECOND, a.signal.twist[0]) for a in odom])
    share = 0.03 if claim > 1 and settings else 0.01  # The accelerometer then counts for much.
    assert run.last.pose[0] == pytest.approx(trapezoid(speeds, times), rel=share)
    assert "rejected measurements" not in run.health.counts


@pytest.mark.parametrize(("scenario", "settings"), SETUPS)
@pytest.mark.parametrize("start", [0, pytest.param(2, marks=slow)])
def test_skidding_wheels_do_not_pull_the_gyro(scenario, settings, start):
    def motion(t):
        return np.clip(t - start + 0.5, 0, 1) * np.array((0.5 + 0 * t, 0.25 + 0.3 * np.sin(t / 2)))

    rover = Rover(15, motion=motion, wheels=skidding)
    run = Filtered(rover, merged(rover.odometry(20), rover.imu(20, bias=0)), scenario, **settings)
    assert np.abs(run.errors[:, 2]).max() < 0.06 and run.nees < 3


@slow
def test_a_pose_from_skidding_wheels_is_followed_without_a_false_bias():
    rover = Rover(
        15, motion=lambda t: (0.5, 0.5 * np.sin(np.pi * np.clip(t / 12, 0, 1))), wheels=skidding
    )
    run = Filtered(rover, merged(rover.odometry(20), rover.imu(20, bias=0)), ANY)
    assert abs(np.mean([e.twist[5] for e in run.known[-40:]])) < 0.02


@pytest.mark.parametrize(
    ("bias", "noise"),
    [(0.02, (0.01, 0.02)), (-0.08, (0, 0)), pytest.param(0.005, (0, 0), marks=slow)],
)
def test_a_parked_robot_does_not_turn_even_if_the_bias_steps(bias, noise):
    rover = Rover(12, motion=lambda t: (0, 0))
    imu = list(rover.imu(20, bias=bias))
    for arrival in imu[at(imu, 6) :]:
        arrival.signal.angular_velocity[2] += 0.015
    run = Filtered(rover, merged(rover.odometry(20, noise=noise), imu))
    assert abs(run.errors[len(run.errors) // 2 - 20, 2]) < 0.003 and abs(run.errors[-1, 2]) < 0.01


@pytest.mark.parametrize(
    ("rate", "wheels"),
    [(0.01, exact), (0.3, lambda t, v, w: (v, 0 * w))],
    ids=["creeps", "is turned"],
)
def test_a_robot_that_turns_on_the_spot_is_not_taken_for_parked(rate, wheels):
    rover = Rover(8, motion=lambda t: (0, rate * np.clip(t - 2, 0, 1)), wheels=wheels)
    run = Filtered(rover, merged(rover.odometry(20, noise=(0, 0)), rover.imu(20, bias=0.02)))
    assert abs(run.errors[-1, 2]) < 0.015


@slow
def test_good_wheels_show_the_bias_of_a_gyro_that_never_rests():
    rover = Rover(30, motion=lambda t: (0.5, 0.3 * np.sin(t / 2)), wheels=exact)
    run = Filtered(rover, merged(rover.odometry(20), rover.imu(20, bias=0.02)))
    assert abs(run.errors[-1, 2]) < 0.4 * 0.02 * 30 and run.nees < 3


@pytest.mark.parametrize("poses", ["counted", "empty", pytest.param("restarted", marks=slow)])
def test_a_gap_in_skidding_odometry_keeps_the_gyros_heading(poses):
    rover = Rover(8, motion=lambda t: (0.8, 0.2), wheels=skidding)
    odom = [a for a in rover.odometry(20) if not 4 < a.time / SECOND < 6]
    first = at(odom, 6)
    origin = odom[first].signal.pose[:3].copy()
    for k, arrival in enumerate(odom):
        if poses == "empty":
            arrival.signal.pose[:] = 0
        elif poses == "restarted" and k >= first:
            arrival.signal.pose[:3] -= origin
    run = Filtered(rover, merged(odom, rover.imu(20, bias=0)))
    assert np.hypot(*run.errors[-1, :2]) < 0.15 and abs(run.errors[-1, 2]) < 0.02 and run.nees < 3


@pytest.mark.parametrize(
    "angles", [(np.pi / 2, 0, 0), (np.pi, 0.3, 1), pytest.param((0.4, -1.2, 2), marks=slow)]
)
def test_gravity_shows_which_way_is_up_even_in_a_fast_bend(angles):
    rover = Rover(5, motion=lambda t: (6, 0.6 + 0.2 * np.sin(t)), wheels=skidding)
    run = Filtered(rover, merged(rover.odometry(20), rover.imu(50, angles, bias=0)))
    assert abs(run.errors[-1, 2] - run.errors[10, 2]) < 0.02 and not run.health.counts


@slow
def test_a_level_robot_with_an_imu_on_its_side_needs_no_planar_setting():
    rover = Rover(8)
    run = Filtered(
        rover, merged(rover.odometry(20), rover.imu(25, (np.pi / 2, 0, 0))), ANY, **TWISTS
    )
    assert np.abs(run.errors).max() < 0.1 and run.nees < 3


@slow
def test_the_covariance_allows_for_when_a_step_came_between_two_samples():
    def motion(t):
        return 1.5 * (t % 3 > 1) * (t % 3 < 2.2), 2.0 * (t % 3 > 2.4) * (t % 3 < 2.9)

    rovers = [Rover(6.5, seed, motion, exact) for seed in range(6)]
    runs = [Filtered(r, merged(r.odometry(25, noise=(0, 0)), r.imu(25))) for r in rovers]
    assert 0.2 < np.mean([run.nees for run in runs]) < 2


def test_a_mount_that_the_user_names_is_kept():
    rover = Rover(5, wheels=exact)
    arrivals = merged(rover.odometry(20), rover.imu(20, (np.pi, 0, 0), bias=0))
    run = Filtered(rover, arrivals, imu_orientation=[0, 0, 0])
    turn = rover.poses[(run.last.stamp + run.origin - EPOCH) // 10**6, 2]
    assert headings(run.last.pose[None, 3:])[0] == pytest.approx(-turn, abs=0.1)


@slow
@pytest.mark.parametrize(
    ("odom", "imu", "wheels"),
    [
        ({"rate": 5}, {"rate": 25}, None),
        (
            {"rate": 25, "noise": (0.2, 0.2)},
            {"rate": 25, "noise": 0.05},
            None,
        ),  # Not as they claim.
        ({"rate": 25}, {"rate": 10}, skidding),
        ({"rate": 25}, None, None),
    ],
)
def test_the_covariance_covers_the_error_and_the_wheels_alone_do_no_better(odom, imu, wheels):
    found = []
    for rover in (Rover(15, seed, wheels=wheels) for seed in range(10)):
        samples = list(rover.odometry(**odom))
        run = Filtered(rover, merged(samples, rover.imu(**imu) if imu else ()))
        times, turns = np.transpose([(a.time / SECOND, a.signal.twist[5]) for a in samples])
        plain = (
            trapezoid(turns, times) - rover.poses[(samples[-1].signal.stamp - EPOCH) // 10**6, 2]
        )
        found.append((abs(run.errors[-1, 2]), abs(plain), run.nees))
    ours, plain, nees = np.mean(found, axis=0)
    print(ours, plain, nees)
    assert ours < 1.02 * plain and 0.15 < nees < 2


def test_a_table_with_one_gyro_axis_and_no_accelerometer_is_enough(tmp_path):
    t, robot = np.arange(0, 4.01, 0.1), stack({}, WHEELS).robots[""]
    table = np.column_stack((t, 0.5 + 0 * t, 0.25 + 0 * t))
    np.savetxt(
        tmp_path / "log.csv", table, delimiter=",", header="time,body_vx,gyro_z", comments=""
    )
    feed = Feed(robot, read_recording(tmp_path / "log.csv", robot))
    done = filtered(feed, feed.block, lambda task, share: None)
    assert_allclose(done.states[-1, :2], (2 * np.sin(1), 2 - 2 * np.cos(1)), atol=1e-3)


def replayed(name):
    robot, shares = stack({}, WHEELS).robots[""], []
    recording = read_recording(public_data(f"bags/{name}"), robot)
    feed = Feed(robot, recording)
    done = filtered(feed, feed.block, lambda task, share: shares.append(share))
    assert 0.7 < max(shares) <= 1
    return recording.series, done.states


def test_a_turtlebots_twists_add_up_to_its_own_pose():
    """Its covariances are zero, and it has a gap of 1.8 s."""
    series, states = replayed("nav2_turtlebot.mcap")
    assert np.linalg.norm(states[-1, :3] - series["odom"].fields["position"][-1]) < 0.012


@slow
def test_a_jackals_heading_is_the_gyros_though_its_wheels_count_31_rad_more():
    series, states = replayed("jackal.bag")
    turn = trapezoid(series["imu"].fields["angular_velocity"][:, 2], series["imu"].time)
    assert np.unwrap(headings(states[:, 3:7]))[-1] == pytest.approx(turn, abs=0.2)
