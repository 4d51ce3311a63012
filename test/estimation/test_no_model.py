"""The EKF on a robot of which it has no model."""

import numpy as np
import pytest
from faults import Arrival
from helpers import public_data, stack
from numpy.testing import assert_allclose
from rover import ANY, EPOCH, PLANE, WHEELS, Filtered, Rover, merged

import robot_dynamics as rd
from robot_dynamics.analysis.filtering.replay import replay_filter
from robot_dynamics.core.signals import SECOND, UncertainPose
from robot_dynamics.recording.readers.reading import read_recording

ANGLES, PLACE = (np.pi, 0.3, 1.0), (0.4, -0.3, 0.2)  # Upside down, askew and off-centre.
MOUNTED = {"imu_orientation": list(ANGLES), "imu_position": list(PLACE)}


@pytest.fixture
def rover():
    return Rover(6)


@pytest.mark.slow
def test_the_gyro_halves_the_wheels_drift_and_the_covariance_says_what_is_left():
    found = []
    for rover in (Rover(30, seed) for seed in range(12)):
        arrivals = merged(rover.odometry(), rover.imu(50, ANGLES, PLACE))
        run, raw = Filtered(rover, arrivals, **MOUNTED), (rover.drifting - rover.poses)[30_000]
        heading = run.errors[-1, 2] ** 2 / run.last.pose_covariance[5, 5]
        found.append((np.hypot(*run.errors[-1, :2]), np.hypot(*raw[:2]), run.nees, heading))
    ours, theirs, nees, heading = np.mean(found, axis=0)
    print(ours, theirs, nees, heading)
    assert ours < 0.5 * theirs and 0.3 < nees < 2.5 and 0.3 < heading < 2


def test_a_mounted_imu_gives_what_one_at_the_origin_does():
    """With odometry at 2 Hz, the speed in between is the accelerometer's."""
    fields, errors = ["angular_velocity", "linear_acceleration"], []
    for mount, settings in (((), {}), ((ANGLES, PLACE), MOUNTED)):
        rover = Rover(6)
        arrivals = merged(rover.odometry(2), rover.imu(50, *mount))
        run = Filtered(rover, arrivals, imu_fields=fields, **settings)
        ticks = [(e.stamp + run.origin - EPOCH) // 10**6 for e in run.known]
        twists = np.array([e.twist[[0, 1, 5]] for e in run.known])
        true = np.column_stack((rover.v[ticks], np.zeros(len(ticks)), rover.w[ticks]))
        errors.append(np.sqrt(np.mean((twists - true) ** 2)))
        assert not run.health.counts and run.nees < 5
    assert errors[1] < min(0.02, 1.5 * errors[0])


@pytest.mark.parametrize(
    ("angles", "scale", "advice"),
    [(ANGLES, 1, "check estimator.imu_orientation"), ((0, 0, 0), 0.1, "lacks gravity")],
)
def test_an_imu_that_is_not_as_described_is_named(angles, scale, advice):
    rover = Rover(1.5)
    imus = list(rover.imu(50, angles))
    for arrival in imus:
        arrival.signal.linear_acceleration *= scale
    run = Filtered(rover, merged(rover.odometry(), imus), ANY)
    assert any(advice in notice for notice in run.health.notices)


@pytest.mark.parametrize("unused", [0, 99999, np.inf])
def test_planar_odometry_stays_on_its_plane_without_a_setting(rover, unused):
    run = Filtered(rover, merged(rover.odometry(unused=unused), rover.imu(50)), ANY)
    assert max(abs(e.pose[2]) for e in run.known) < 0.02
    assert_allclose(run.errors[-1], (rover.drifting - rover.poses)[6000], atol=0.03)
    assert set(run.health.counts) <= {"bad covariances of odom"}


@pytest.mark.parametrize(("odom", "imu"), [(50, 5), (3, 100), (30, 0)])
def test_it_answers_at_the_rate_of_the_faster_sensor(rover, odom, imu):
    run = Filtered(rover, merged(rover.odometry(odom), rover.imu(imu) if imu else ()))
    assert len(run.all) > 0.9 * 6 * max(odom, imu)
    assert run.nees < 5 and np.abs(run.errors).max() < 0.15
    assert run.health.counts == ({} if imu else {"silences of imu": 1})


def test_an_imu_alone_gives_the_tilt_and_says_that_the_position_is_unknown(rover):
    run = Filtered(rover, merged(rover.imu(50, ANGLES)), ANY, imu_orientation=list(ANGLES))
    assert not run.known and run.health.alarm == "waiting for odom"
    assert np.abs(run.all[-1].pose[3:5]).max() < 0.06
    assert abs(run.errors_of(rover, run.all)[-1, 2]) < 0.15


def test_fields_that_are_not_chosen_or_not_given_may_hold_anything():
    runs = []
    for junk in (False, True):
        rover = Rover(4)
        arrivals = merged(rover.odometry(), rover.imu(50))
        for arrival in arrivals if junk else ():
            if arrival.channel == "odom":
                arrival.signal.pose[:] = np.nan, 0, 0, 0, 0, 0, 0
                arrival.signal.twist[5] = np.nan
            else:
                arrival.signal.linear_acceleration[:] = np.nan
                arrival.signal.linear_acceleration_covariance[0, 0] = -1
        fields = ["angular_velocity.z"] + ["linear_acceleration"] * junk
        runs.append(Filtered(rover, arrivals, odom_fields=["velocity"], imu_fields=fields))
    assert_allclose(runs[1].last.pose, runs[0].last.pose, atol=1e-6)
    assert not runs[1].health.counts


def test_an_imus_heading_counts_from_the_start(rover):
    arrivals = merged(rover.odometry(), rover.imu(50, ANGLES, north=2.0))
    run = Filtered(rover, arrivals, imu_fields=["orientation.z"], **MOUNTED)
    assert np.abs(run.errors[:, 2]).max() < 0.03 and run.last.pose_covariance[5, 5] < 0.01**2


def test_an_imus_heading_from_before_a_pause_is_not_taken_for_the_present_one():
    rover = Rover(7)
    arrivals = merged(rover.odometry(), rover.imu(50, north=2.0))
    ends = {"odom": 5.0, "imu": 5.3}
    heard = [a for a in arrivals if not 3 < a.time / SECOND < ends[a.channel]]
    run = Filtered(rover, heard, imu_fields=["orientation.z"])
    assert abs(run.errors[-1, 2]) < 0.05


def test_an_axis_of_an_imu_that_is_not_chosen_may_be_nan(rover):
    imus = list(rover.imu(50))
    for arrival in imus:
        arrival.signal.angular_velocity[0] = np.nan
        arrival.signal.angular_velocity_covariance[0, 0] = np.nan
    imus[100].signal.angular_velocity[2] = np.nan
    run = Filtered(rover, merged(rover.odometry(), imus), imu_fields=["angular_velocity.z"])
    assert run.health.counts == {"dropped imu": 1} and run.nees < 5


@pytest.mark.parametrize("scenario", [ANY, WHEELS])
def test_the_initial_pose_is_set_in_the_scenario_and_again_live(scenario):
    rover, facing_y = Rover(5), (0, 0, np.sqrt(0.5), np.sqrt(0.5))
    live = UncertainPose(0, np.array((-3, 7, 0, *facing_y)), np.diag([0.25, 0.25, 0, 0, 0, 0.01]))
    broken = UncertainPose(0, np.zeros(7), np.zeros((6, 6)))
    poses = [Arrival(4 * SECOND, "initialpose", live), Arrival(SECOND, "initialpose", broken)]
    initial = {"position": [10, 20, 0], "orientation": [0, 0, np.pi]}
    run = Filtered(rover, merged(rover.odometry(), rover.imu(50), poses), scenario, initial=initial)
    at_4 = [e for e in run.known if e.stamp + run.origin < EPOCH + 3.98 * SECOND][-1]
    assert_allclose(at_4.pose[:2], (10, 20) - rover.poses[3970, :2], atol=0.05)
    (x, y, _), yaw = rover.poses[5000] - rover.poses[4000], rover.poses[4000, 2]
    ahead, left = x * np.cos(yaw) + y * np.sin(yaw), y * np.cos(yaw) - x * np.sin(yaw)
    assert_allclose(run.last.pose[:2], (-3 - left, 7 + ahead), atol=0.06)
    assert (run.last.pose_covariance[0, 0] > 0.25) == (scenario == WHEELS)
    assert run.health.counts == {"dropped initialpose": 1}


@pytest.mark.parametrize("silent", [{"odom"}, {"imu"}, {"odom", "imu"}])
def test_it_carries_on_from_where_the_wheels_got_to_in_a_pause(silent):
    rover, start = Rover(8), {"position": [5, 5, 0]}
    arrivals = merged(rover.odometry(), rover.imu(50))
    heard = [a for a in arrivals if not (a.channel in silent and 3 < a.time / SECOND < 7)]
    run = Filtered(rover, heard, initial=start)
    error, P = run.errors[-1] - (5, 5, 0), run.last.pose_covariance[PLANE]
    assert np.abs(error).max() < 0.15 and error @ np.linalg.solve(P, error) / 3 < 5


@pytest.mark.parametrize(
    ("scenario", "overrides", "message"),
    [
        (ANY, {"estimator.odom_fields": ["velocity.w"]}, "odom_fields: unknown field 'velocity.w'"),
        (ANY, {"estimator.imu_fields": []}, "sensors.imu: null"),
        (ANY, {"estimator.imu_orientation": [180, 0, 0]}, "imu_orientation.0: got 180"),
        (ANY, {"estimator.imu_orientation": [0, 0, 0, 0]}, "zero quaternion"),
        (ANY, {"estimator.initial.velocity": [1, 0, 0]}, "only a pose"),
        (ANY, {"initial.position": [1, 0, 0]}, "Set estimator.initial"),
        (ANY, {"controller": "lqr"}, "controller: this needs a model"),
        (ANY, {"plant": {"type": "simulated"}}, "nothing to simulate"),
        (ANY, {"sensors.gps.measures": "position"}, "only odom and imu"),
        ("quadrotor_hover", {"estimator.planar": True}, "planar: this is for 'model: none'"),
    ],
)
def test_bad_settings_name_the_cause(scenario, overrides, message):
    with pytest.raises(rd.InputError, match=message):
        stack(overrides, scenario)


@pytest.mark.slow
def test_a_real_crazyflie_is_tracked_with_no_setting():
    """The bounds are those for a filter whose noise is fitted to this flight."""
    robot = stack({}, ANY).robots[""]
    mapping = ["imu.linear_acceleration=imu_acc_* [g]", "odom.every=10", "odom.noise=0.02"]
    for topic in ("odom", "ground_truth/odom"):
        mapping += [f"{topic}.position=px,py,pz", f"{topic}.orientation=qx,qy,qz,qw"]
    mapping += ["ground_truth/odom.world_velocity=vx,vy,vz"]
    recording = read_recording(public_data("flights/B3_figure8_medium_rep2.csv"), robot, mapping)
    found = replay_filter(robot, recording, (3.34, 38.171)).data
    assert found["metrics"]["estimate_position_rmse"] <= 0.03
    assert found["metrics"]["estimate_velocity_rmse"] <= 0.13
    assert all(0.5 < sensor["nis"] < 2 for sensor in found["sensors"].values())
