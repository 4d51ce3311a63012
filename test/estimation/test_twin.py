"""The twin beside our plant, whose changes it is never told of."""

import re

import numpy as np
import pytest
from helpers import ROBOTS, public_data, simulation, stack

import robot_dynamics as rd
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import EMPTY, JointState
from robot_dynamics.multibody import layout as at
from robot_dynamics.robots.arm.twin.twin import RESIDUAL

TOOLS = {"arm": "tool", "ur5": "tool0", "panda": "panda_hand", "iiwa14": "iiwa_link_ee"}
WORN = {
    "plant.parameters": {
        "payload": {"tool": 0.3},
        "joint_friction": [0.6, 0.4, 0.4, 0.06, 0.03, 0.015],
        "joint_damping": [0.7, 0.3, 0.4, 0.03, 0.08, 0.03],
        "rotor_inertia": [0.05, 0.05, 0.03, 0.002, 0.002, 0.001],
        "motor_lag": 0.003,
    }
}
LOSSY = {"sensors.joint_states": {"dropout": 0.2, "delay": 0.008}}
BENT = [1, 0.8, 2.6, 1, 2, 1]  # The elbow and the wrist's pitch are on their end stops.
slow = pytest.mark.slow


def arm(name):
    """Return a `model` block. The public files have no friction, so it is 1% of each limit."""
    if name == "arm":
        return {"path": str(ROBOTS / "arm.urdf")}
    path = str(public_data(f"urdf/{name}.urdf"))
    limits = rd.Robot.from_urdf(path).effort_limits
    return {"path": path, "joint_friction": (0.01 * limits).tolist()}


def watch(overrides, duration, when=None, **change):
    events = [{"at": when, "parameters": change}] if change else []
    return simulation({"duration": duration, "events": events, **overrides}, "twin")


def notices(run):
    run.advance()
    log = run.log()
    assert not log.failure
    return log.metrics, [w.removeprefix("twin: ") for w in log.warnings if w.startswith("twin: ")]


def amount(notice):
    return float(re.search(r"by (\S+)", notice)[1])


def overhear(run, edit=lambda signal: signal):
    """Edit the joint states that the twin alone gets, and return a list of its residuals."""
    twin, heard = run.stack.estimator_and_controllers[-1], []
    receive, original_update = twin.receive, twin.update

    def edited(channel, signal, now):
        receive(channel, edit(signal) if channel == "joint_states" else signal, now)

    def noted(now):
        outputs = original_update(now)
        heard.append(dict(outputs)[RESIDUAL])
        return outputs

    twin.receive, twin.update = edited, noted
    return heard


def without_effort(signal):
    return JointState(signal.stamp, signal.name, signal.position, signal.velocity)


def doubling(name, joint, seed, when):
    """Return the delay [s] of the alarm, having checked that it is the only one, and right."""
    model = rd.model("urdf", **arm(name))
    friction = model.tree.dofs[:, at.FRICTION].copy()
    friction[joint] *= 2
    run = watch({"model": arm(name), "seed": seed}, when + 2, when,
                joint_friction=friction.tolist())  # fmt: skip
    metrics, said = notices(run)
    assert metrics["twin_alarms"] == 1 and metrics["twin_alarm_time"] > when, said
    assert said[0].startswith(f"{model.joint_names[joint]}: friction changed by +"), said
    return metrics["twin_alarm_time"] - when


@pytest.mark.parametrize("joint", [1, 5])
def test_it_names_the_joint_whose_friction_doubles(joint):
    assert doubling("arm", joint, seed=joint, when=6.03) <= 2


@slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", TOOLS)
def test_it_names_every_joint_of_every_arm(name, seed):
    joints = range(6 if name in ("arm", "ur5") else 7)
    delays = [doubling(name, j, 10 * seed + j, 6.0 + 1.23 * seed + 0.17 * j) for j in joints]
    print(name, np.round(delays, 2))
    assert max(delays) <= 2


@pytest.mark.parametrize("name", [n if n == "arm" else pytest.param(n, marks=slow) for n in TOOLS])
def test_it_weighs_a_payload(name):
    run = watch({"model": arm(name)}, 8, 6, payload={TOOLS[name]: 1.0})
    metrics, said = notices(run)
    assert metrics["twin_alarms"] == 1 and metrics["twin_alarm_time"] > 6, said
    assert amount(run.stack.estimator_and_controllers[-1].health.alarm) == pytest.approx(
        1.0, rel=0.2
    ), said


def test_it_tells_damping_from_friction_on_a_worn_robot_with_a_lossy_sensor():
    damping = [1.7, *WORN["plant.parameters"]["joint_damping"][1:]]
    metrics, said = notices(watch(WORN | LOSSY, 11, 7, joint_damping=damping))
    assert metrics["twin_alarms"] == 1 and said[-1].startswith("waist: damping"), said
    assert amount(said[-1]) == pytest.approx(1.0, rel=0.25)


@pytest.mark.parametrize("controller", ["computed_torque", "joint_targets"])
def test_without_measured_effort_the_residual_is_the_added_friction(controller):
    run = watch({"controller": controller}, 9, 6, joint_friction={"waist": 0.8})
    heard = overhear(run, without_effort)
    metrics, said = notices(run)
    assert metrics["twin_alarms"] == 1 and said[0].startswith("waist: friction"), said
    log, times = run.log(), np.array([signal.stamp / 1e9 for signal in heard])
    speed = np.interp(times - 0.1, log.time, log.truth["joint_velocity"][:, 0])
    drag = np.array([signal.effort[0] for signal in heard]) * np.sign(speed)
    moving = np.abs(speed) > 0.2
    assert drag[moving & (times > 3) & (times < 6)].mean() == pytest.approx(0, abs=0.05)
    assert drag[moving & (times > 6.3)].mean() == pytest.approx(0.4, abs=0.1)


def test_stiction_and_end_stops_raise_no_alarm_but_a_load_at_rest_does():
    poses = [(1, 0), (1.5, 0), (3, BENT), (3.5, BENT), (5, BENT), (7, 0.5), (7.5, 0.5)]
    reference = {"type": "joint_trajectory", "points": [{"at": t, "position": q} for t, q in poses]}
    metrics, said = notices(watch(WORN | {"reference": reference}, 12, 10, payload={"tool": 1.3}))
    assert metrics["twin_alarms"] >= 1 and metrics["twin_alarm_time"] > 10, said


@slow
@pytest.mark.parametrize(
    ("seed", "overrides"), [(1, {}), (2, WORN | LOSSY), (3, WORN | {"controller": "joint_targets"})]
)
def test_ten_minutes_without_a_change_raise_no_alarm(seed, overrides):
    metrics, said = notices(watch({"seed": seed, **overrides}, 600))
    assert metrics["twin_alarms"] == 0 and metrics["twin_coverage"] > 0.95, said


def test_broken_samples_are_counted_and_shuffled_ones_are_read():
    def spoil(signal):
        position = signal.position * (np.nan if signal.stamp % 10**8 == 2 * 10**7 else 1.0)
        return JointState(signal.stamp, signal.name[::-1], position[::-1], signal.velocity[::-1])

    run = watch({}, 2)
    overhear(run, spoil)
    run.stack.estimator_and_controllers[-1].receive(
        "cmd_joints", JointState(0, ("knee",), EMPTY, np.ones(1)), 0
    )
    metrics, _ = notices(run)
    assert run.log().counts["twin"] == {"dropped joint_states": 20, "dropped cmd_joints": 1}
    assert metrics["twin_alarms"] == 0 and metrics["twin_coverage"] > 0.8


def test_it_is_turned_on_and_off_and_can_be_all_that_runs():
    assert (
        stack({"twin.tolerance": 0.8}, "twin").estimator_and_controllers[-1].settings.tolerance
        == 0.8
    )
    assert "twin" not in stack({"twin": False}, "twin").keys
    assert "twin" in stack({"twin": {}}, "arm_tracking").keys
    outside = {"plant.type": "external", "estimator": "external", "controller": "none"}
    twin = stack(outside, "twin").estimator_and_controllers[-1]
    assert [channel.name for channel in twin.inputs] == ["joint_states", "cmd_joints"]


@pytest.mark.parametrize(
    ("scenario", "overrides", "message"),
    [
        ("pendulum_swingup", {"twin": True}, "URDF robot with a fixed base"),
        ("ragdoll", {"twin": True}, "URDF robot with a fixed base"),
        ("twin", {"sensors.joint_states.rate": 20}, "50 Hz or more"),
        ("twin", {"robots": 2}, "one robot"),
        ("twin", {"twin.sigma": 5}, "sigmas"),
    ],
)
def test_what_it_cannot_watch_is_refused(scenario, overrides, message):
    with pytest.raises(InputError, match=f"twin.*{message}"):
        stack(overrides, scenario)


def test_without_measured_speeds_it_still_weighs_a_payload():
    run = watch({}, 8, 6, payload={"tool": 1.0})
    overhear(run, lambda s: JointState(s.stamp, s.name, s.position, EMPTY, s.effort))
    metrics, said = notices(run)
    assert metrics["twin_alarms"] == 1 and metrics["twin_alarm_time"] > 6, said
    assert amount(run.stack.estimator_and_controllers[-1].health.alarm) == pytest.approx(
        1.0, rel=0.2
    ), said
