"""When a trajectory message starts, and how far a continuous joint turns."""

import math

import numpy as np
import pytest
from external_plant import stack_of
from urdf_text import joint, link, write

from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.signals import EMPTY, JointTrajectory, Trajectory, nanoseconds
from robot_dynamics.simulation.offline import OfflineDriver

TURN = math.tau


@pytest.fixture
def table(tmp_path):
    """Return a function that builds a scenario for a plate on one continuous joint."""
    limits = '<limit effort="10" velocity="20"/>'
    spin = joint("spin", "stand", "plate", "continuous", (0, 0, 1), limits)
    model = {"type": "urdf", "path": str(write(tmp_path, link("stand"), link("plate"), spin))}

    def build(start=0.0, changes=None, **keys):
        initial = {"joint_position": start}
        return stack_of({"model": model | (changes or {}), "initial": initial, **keys})

    return build


def message(points, stamp=0.0):
    times, positions = tuple(map(nanoseconds, points)), np.array([[*points.values()]], float).T
    return JointTrajectory(nanoseconds(stamp), ("spin",), times, positions)


def send(stack, now, points, stamp=0.0):
    health = Health()
    stack.robots[""].reference.receive(
        "joint_trajectory", message(points, stamp), nanoseconds(now), health
    )
    return health.notices


def positions(stack, *times):
    return stack.robots[""].reference.joints(np.array(times, float))[0, :, 0]


def test_the_present_motion_goes_on_until_a_stamp_in_the_future(table):
    stack = table()
    send(stack, 1, {4: 2.0})
    send(stack, 2, {1: -1.0}, stamp=3)
    send(stack, 2.5, {1: 0.5}, stamp=6)
    expected = 0, 2 * (3 / 16 - 2 / 64), 1, -1, -1, 0.5
    np.testing.assert_allclose(positions(stack, 1, 2, 3, 4, 6, 7), expected, atol=1e-9)


def test_a_message_that_starts_sooner_cancels_one_that_waits(table):
    stack = table()
    send(stack, 1, {1: 2.0}, stamp=5)
    send(stack, 2, {1: -1.0})
    np.testing.assert_allclose(positions(stack, 3, 9), -1)


def test_points_whose_time_has_passed_are_left_out(table):
    stack = table()
    assert not send(stack, 5, {1: -3.0, 3: 1.0, 4: 2.0}, stamp=3.1)
    np.testing.assert_allclose(positions(stack, 5, 6.1, 7.1), (0, 1, 2), atol=1e-9)
    assert "ended 1 s ago" in send(stack, 10, {1: 0.0}, stamp=8)[0]
    assert positions(stack, 20) == pytest.approx(2)


def test_a_stamp_from_the_wall_clock_starts_on_arrival(table):
    stack = table()
    assert "another clock" in send(stack, 1, {1: 1.0}, stamp=1.8e9)[0]
    assert positions(stack, 2) == pytest.approx(1)


@pytest.mark.parametrize(
    ("start", "points", "end"),
    [
        (-3.1415, {1: 3.1415}, 3.1415 - TURN),
        (-3.1, {0: 3.1832, 1: 2.0}, 2 - TURN),
        (2 * TURN + 0.1, {1: 0.5}, 2 * TURN + 0.5),
        (0.0, {0: TURN, 1: TURN + 1}, 1),
        (0.0, {0: 0, 4: 2 * TURN}, 2 * TURN),
        (0.0, {4: -2 * TURN}, -2 * TURN),
    ],
)
def test_a_first_point_is_reached_the_short_way_unless_it_counts_turns(table, start, points, end):
    stack = table(start)
    send(stack, 1, points, stamp=0.999)
    way = positions(stack, *np.linspace(1, 6, 200))
    assert way[-1] == pytest.approx(end) and np.ptp(way) < abs(end - start) + 0.01


def test_wrapped_setpoints_that_pass_pi_do_not_unwind_the_joint(table):
    stack = table(2 * TURN + 3.0)
    send(stack, 1, {0.1: 3.1})
    send(stack, 2, {0.1: 3.2})
    assert positions(stack, 3) == pytest.approx(2 * TURN + 3.2)


def final_position(stack):
    run = OfflineDriver(stack)
    run.advance()
    return run.log().truth["joint_position"][-1, 0]


@pytest.mark.parametrize("controller", ["computed_torque", "joint_targets", "lqr"])
@pytest.mark.parametrize(("start", "target", "end"), [(0, 2 * TURN, 2 * TURN), (3, -3, TURN - 3)])
def test_a_target_beyond_pi_counts_whole_turns(table, controller, start, target, end):
    reference = {"type": "state", "target": {"joint_position": target}}
    stack = table(start, reference=reference, controller=controller, duration=4)
    assert final_position(stack) == pytest.approx(end, abs=0.02)


def test_a_joint_that_lags_by_over_half_a_turn_still_makes_all_its_turns(table):
    reference = {"type": "joint_trajectory", "points": [{"at": 0.2, "position": 2 * TURN}]}
    stack = table(changes={"max_velocity": 5}, reference=reference, duration=8)
    assert final_position(stack) == pytest.approx(2 * TURN, abs=0.02)


@pytest.mark.parametrize(("stamp", "arrival"), [(8.0, 10.0), (0.0, 7.0), (4.5, 6.5)])
def test_a_quadrotors_trajectory_counts_from_its_stamp(stamp, arrival):
    hovering = {"model": {"type": "quadrotor"}, "initial": {"position": [0, 0, 1]}}
    flight = stack_of(hovering).robots[""].reference
    poses = np.array([[(0, 0, 1, 0, 0, 0, 1)], [(0.3, 0, 1, 0, 0, 0, 1)]], float)
    times = 0, nanoseconds(2)
    signal = Trajectory(nanoseconds(stamp), ("base_link",), times, poses, EMPTY, EMPTY)
    flight.receive("trajectory", signal, nanoseconds(5), Health())
    x = [flight.course.at(t)[0, 0] for t in (max(5, stamp), arrival - 0.5, arrival)]
    assert x[0] == pytest.approx(0, abs=1e-9) and x[1] < 0.29 and x[2] == pytest.approx(0.3)
