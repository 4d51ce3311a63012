import itertools
import math

import numpy as np
import pytest
from helpers import simulation
from mpc_problems import MOVING_GAITS, walking

import robot_dynamics as rd
from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.signals import Text, Twist
from robot_dynamics.results.body_errors import tilts
from robot_dynamics.robots.legged.results import ground_speeds

COMMANDS = {
    "forward": ("trot", [3, 0], 0),
    "sideways": ("trot", [0, 1], 0),
    "turning": ("trot", [0, 0], 3.5),
    **{
        gait: (gait, [0.3 if gait == "walk" else 1, 0], 0)
        for gait in MOVING_GAITS
        if gait != "trot"
    },
}
PAYLOAD = {"plant.parameters": {"mass": 19.5, "inertia": [0.2, 0.56, 0.6]}}


def simulate(overrides):
    log = rd.simulate("quadruped_srb", overrides)
    assert not log.failure
    return log


def stepping(log):
    """Tell for each logged time whether any foot is off the ground."""
    return log.truth["foot_position"][:, 2::3].max(axis=1) > 0


def send_velocity(run, vx, vy, wz, seconds):
    for _ in range(round(10 * seconds)):
        run.send("cmd_vel", Twist(0, np.array([vx, vy, 0, 0, 0, wz], dtype=float)))
        run.advance(0.1)


@pytest.mark.parametrize(
    ("duration", "settle", "seed"),
    [(5, 2, 0), *(pytest.param(20, 0, seed, marks=pytest.mark.slow) for seed in range(1, 4))],
)
@pytest.mark.parametrize("payload", [{}, PAYLOAD], ids=["empty", "loaded"])
@pytest.mark.parametrize("command", COMMANDS)
def test_holds_velocity_and_height(command, payload, duration, settle, seed):
    gait, linear, angular = COMMANDS[command]
    log = simulate(
        walking(gait, linear, duration, settle, angular=angular) | payload | {"seed": seed}
    )
    wanted = np.array([*linear, angular])
    got = [log.metrics[name] for name in ("forward_velocity", "sideways_velocity", "yaw_rate")]
    assert np.linalg.norm(got - wanted) < 0.05 * np.linalg.norm(wanted)
    assert abs(log.truth["position"][:, 2].mean() - 0.29) < 0.02
    assert not log.counts.get("quadruped_mpc")
    if not angular:  # The metrics against the ground that was really covered.
        scored = log.truth["position"][log.time >= settle, :2]
        assert (scored[-1] - scored[0]) / (duration - settle) == pytest.approx(got[:2], abs=0.03)


@pytest.mark.parametrize("gait", ["trot", "gallop"])
def test_every_published_force_is_in_the_cone_and_swing_forces_are_zero(gait):
    overrides = {"plant.truth_rate": 250, "events": [{"at": 1.5, "push": [10, 25, 0]}]}
    log = simulate(walking(gait, duration=3) | overrides)
    forces = log.command["foot_force"].reshape(-1, 4, 3)
    used = np.hypot(forces[..., 0], forces[..., 1])
    assert (used <= 0.8 * forces[..., 2]).all() and (used > 0.65 * forces[..., 2]).any()
    swinging = log.command["touchdown"] > log.time[:, None]
    assert swinging.mean() > 0.4 and not forces[swinging].any()


@pytest.mark.parametrize("phase", range(8))
def test_survives_a_side_push_at_every_phase_of_the_trot(phase):
    events = [{"at": 1 + 0.3 * phase / 8, "push": [0, 40, 0]}]
    log = simulate(
        walking("trot", [0, 0], 4, step_in_place=True) | {"events": events, "seed": phase}
    )
    assert log.truth["velocity"][:, 1].max() > 1.8 and np.abs(log.truth["velocity"][-1]).max() < 0.1


def test_stands_still_until_it_is_pushed_and_then_stands_again():
    log = simulate(walking("trot", [0, 0], 7) | {"events": [{"at": 3, "push": [5, 30, 0]}]})
    steps = log.time[stepping(log)]
    assert steps[0] > 3 and 3.3 < steps[-1] < 6
    assert np.abs(log.truth["position"][log.time < 3] - [0, 0, 0.29]).max() < 0.02


@pytest.mark.parametrize("direction", [1, -1])
def test_ten_full_turns_then_standing_have_no_jolt(direction):
    stop = 20 * math.pi / 3.5
    commands = [{"at": 0, "angular": 3.5 * direction}, {"at": stop, "angular": 0}]
    log = simulate({"reference.commands": commands, "duration": stop + 3})
    assert np.unwrap(headings(log.truth["orientation"]))[-1] == pytest.approx(
        20 * math.pi * direction, abs=0.1
    )
    steady = (log.time > 1.5) & (log.time < stop)
    assert np.abs(ground_speeds(log.truth)[steady, 2] - 3.5 * direction).max() < 0.1
    assert tilts(log.truth["orientation"])[log.time > 1].max() < 0.05
    assert not stepping(log)[-50:].any()
    # In the first second the tilt follows the filter's first samples, and so the seed.
    first = {"reference.commands": commands[:1], "duration": 1, "score_after": 0, "expect": {}}
    assert np.median([simulate(first | {"seed": k}).metrics["tilt_max"] for k in range(5)]) < 0.05


def test_walking_is_the_same_at_any_heading():
    overrides = walking("trot", [2, 0.3], 4) | {"estimator": "truth"}
    first, *others = (
        simulate(overrides | {"initial.orientation": [0, 0, yaw]})
        for yaw in (0, math.pi / 2, math.pi, 0.7)
    )
    for log in others:
        np.testing.assert_allclose(ground_speeds(log.truth), ground_speeds(first.truth), atol=0.01)
        np.testing.assert_allclose(
            tilts(log.truth["orientation"]), tilts(first.truth["orientation"]), atol=0.002
        )


def check_switches(gaits):
    run = simulation(walking("stand", [1, 0], 1.21 * len(gaits) + 0.1), "quadruped_srb")
    for gait in gaits:
        run.send("gait", Text(0, gait))
        run.advance(1.21)
        contacts = run.stack.estimator_and_controllers[-1].law.contacts
        assert contacts.gaits[contacts.gait] == run.stack.robots[""].reference.limits.gaits[gait]
    run.advance()
    log = run.log()
    assert not log.failure and log.metrics["tilt_max"] < 0.2
    assert np.abs(log.truth["position"][:, 2] - 0.29).max() < 0.045


def test_gaits_switch_live_without_a_stumble():
    check_switches(
        ["pronk", "trot", "bound", "pace", "gallop", "walk", "flying_trot", "stand", "bound"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "pair", list(itertools.combinations(["stand", *MOVING_GAITS], 2)), ids="-".join
)
def test_every_pair_of_gaits_switches(pair):
    check_switches(pair * 3)


def test_the_users_own_gait_is_walked_as_written():
    amble = {"period": 0.4, "duty": 0.625, "offsets": [0.25, 0.75, 0, 0.5]}
    log = simulate(
        walking("My amble", [0.6, 0], 5, gaits={"my_amble": amble}) | {"plant.truth_rate": 200}
    )
    down = (log.truth["foot_position"][:, 2::3] == 0)[-400:]
    assert down.mean(axis=0) == pytest.approx([0.625] * 4, abs=0.02)
    assert (down[:-20, 2] == down[20:, 0]).mean() > 0.95  # A quarter of a period apart.


@pytest.mark.parametrize(
    "model", [{"preset": "anymal"}, {"mass": 2.5}, {"mass": 120, "leg_length": 1.0}], ids=str
)
@pytest.mark.parametrize("gait", ["trot", "bound"])
def test_other_robots_need_no_tuning(model, gait):
    log = simulate(walking(gait, [1, 0], 5) | {"model": {"type": "quadruped_srb", **model}})
    assert log.metrics["forward_velocity"] == pytest.approx(1, rel=0.05)
    assert abs(log.metrics["height_error"]) < 0.01


@pytest.mark.parametrize(
    "overrides",
    [
        {"plant.parameters.friction": 0.3},
        {"model.command_delay": 0.03},
        {"sensors.imu": {"delay": 0.02, "dropout": 0.2}},
        {"controller.rate": 100},
    ],
    ids=str,
)
def test_trots_under_other_conditions(overrides):
    log = simulate(walking("trot", [1.5, 0], 5) | overrides)
    assert log.metrics["forward_velocity"] == pytest.approx(1.5, rel=0.05)


@pytest.mark.parametrize(
    "overrides",
    [
        {"controller.weights": {"position": [50, 1000]}},
        {"controller.weights": {"force": 1e-4}},
        {
            "controller.weights": {
                "orientation": [200, 200, 1e3],
                "velocity": [200, 100],
                "force": 10,
            }
        },
        {"model.friction": 0.2},
    ],
    ids=str,
)
def test_no_solve_fails_under_a_push_with_other_weights_or_little_friction(overrides):
    events = [{"at": 1.5, "push": [0, 30, 0]}]
    log = simulate(walking(duration=3) | {"events": events} | overrides)
    assert not log.counts.get("quadruped_mpc")


def test_follows_height_roll_and_pitch():
    posture = {"height": 0.25, "height_amplitude": 0.03, "roll": 0.15, "pitch": -0.2}
    log = simulate(walking("stand", duration=5, **posture))
    late = log.time > 2
    height = 0.25 + 0.03 * np.sin(math.pi * log.time[late])
    assert np.abs(log.truth["position"][late, 2] - height).max() < 0.015
    assert log.truth["orientation"][-1] == pytest.approx(
        [0.0746, -0.0996, 0.0075, 0.9922], abs=0.015
    )
    assert not stepping(log).any()


def test_a_blocked_robot_does_not_wind_up():
    events = [{"at": 1, "push": [-85 * 4, 0, 0], "duration": 4}]
    log = simulate(walking("trot", [0.5, 0], 8) | {"events": events, "allow": ["lost_reference"]})
    assert log.truth["position"][250, 0] < 0.5 * 5 - 0.8
    assert log.truth["velocity"][log.time > 6, 0] == pytest.approx(0.5, abs=0.1)
    assert log.truth["velocity"][:, 0].max() < 1.2


def test_cmd_vel_is_saturated_dropped_or_timed_out():
    run = simulation({"duration": 12}, "quadruped_teleop")
    send_velocity(run, 1e308, 0, 0, 3)
    send_velocity(run, 3, 1, 3.5, 4)
    send_velocity(run, math.nan, 0, math.inf, 2)
    run.advance()
    log = run.log()
    speeds = ground_speeds(log.truth)
    assert 3 < speeds[100:150, 0].mean() < 3.3
    shares = speeds[250:350].mean(axis=0) / [3, 1, 3.5]
    assert 0.3 < shares[0] < 0.9 and shares == pytest.approx([shares[0]] * 3, rel=0.05)
    assert log.passed and not stepping(log)[log.time > 10].any()
    assert log.counts["quadruped_mpc"] == {"cmd_vel scaled back": 70, "dropped cmd_vel": 20}


def retune(mpc, **changes):
    mpc.retune(mpc.settings.model_copy(update=changes))


def test_failed_solves_fall_back_on_the_last_plan_then_on_standing_and_recover():
    run = simulation(walking("trot", [0.3, 0], 7) | {"plant.truth_rate": 250}, "quadruped_srb")
    mpc = run.stack.estimator_and_controllers[-1]
    run.advance(2.01)
    plan = mpc.law.plan.horizon.forces.copy()
    retune(mpc, max_iterations=1, friction_margin=1e-3)  # One is too few for an active constraint.
    run.advance(1)
    assert "standing" in mpc.health.alarm
    retune(mpc, max_iterations=1000, friction_margin=0.9)
    run.advance()
    log = run.log()
    sent = log.command["foot_force"][np.searchsorted(log.time, 2.015 + 0.025 * np.arange(16))]
    np.testing.assert_array_equal(sent, plan.reshape(16, 12))
    assert not log.command["active"][(log.time > 2.41) & (log.time < 3)].any()
    assert log.counts["quadruped_mpc"]["failed solves"] == 15
    assert log.passed and not mpc.health.alarm
    assert log.truth["velocity"][-250:, 0].mean() == pytest.approx(0.3, abs=0.03)


def test_a_late_solve_never_goes_out_and_deadlines_apply_only_in_real_time():
    run = simulation(walking(duration=2) | {"controller.deadline": 1e-9}, "quadruped_srb")
    mpc = run.stack.estimator_and_controllers[-1]
    run.advance(1.01)
    assert not mpc.health.counts
    plan, mpc.real_time = mpc.law.plan.horizon.forces.copy(), True
    run.advance(0.1)
    assert mpc.health.counts == {"late updates": 4, "failed solves": 4}
    np.testing.assert_array_equal(mpc.law.plan.horizon.forces, plan)


def test_updates_that_are_all_late_for_want_of_a_core_still_keep_it_up(monkeypatch):
    run = simulation(walking(duration=4) | {"controller.deadline": 1.0}, "quadruped_srb")
    mpc, wall = run.stack.estimator_and_controllers[-1], itertools.count(step=10**8)
    mpc.real_time = True
    monkeypatch.setattr("time.perf_counter_ns", lambda: next(wall))
    run.advance()
    assert mpc.health.counts["late updates"] > 140 and not run.failure
    assert mpc.health.counts["failed solves"] < 90


def test_a_fall_ends_the_run_with_its_time():
    log = rd.simulate("quadruped_srb", {"events": [{"at": 2, "twist": [30, 0, 0]}]})
    assert "the robot fell" in log.failure and "t = 2." in log.failure and not log.passed


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"gait": "trott"}, "reference.gait: unknown gait 'trott'. Did you mean 'trot'"),
        (
            {"gaits": {"odd": {"period": 0.3, "duty": 1.5, "offsets": [0] * 4}}},
            "gaits.odd.duty: got 1.5",
        ),
        (
            {"gaits": {"odd": {"period": 0.3, "duty": 0.5, "offsets": [0] * 3}}},
            "gaits.odd.offsets: .* too few",
        ),
        (
            {"gaits": {"blur": {"period": 0.05, "duty": 0.5, "offsets": [0] * 4}}},
            "'blur' makes no sense",
        ),
        (
            {"gaits": {"leap": {"period": 1, "duty": 0.3, "offsets": [0] * 4}}},
            "'leap' makes no sense: no foot stands",
        ),
        (
            {"gaits": {"sway": {"period": 0.68, "duty": 0.5, "offsets": [0, 0.5, 0, 0.5]}}},
            "no left foot",
        ),
        (
            {"gaits": {"plod": {"period": 2, "duty": 0.8, "offsets": [0.25, 0.75, 0, 0.5]}}},
            "topple",
        ),
        ({"gaits": {"trot": {"period": 0.3, "duty": 1, "offsets": [0] * 4}}}, "swings for 0 s"),
        ({"height": 0.5}, "reference: .* a hip as high as 0.5 m"),
        (
            {"type": "schedule", "height": 0.37, "commands": [{"at": 1, "pitch": 0.3}]},
            "commands.0: .* a hip as high",
        ),
        (
            {"type": "schedule", "commands": [{"at": 1, "gait": "hop"}]},
            "commands.0.gait: unknown gait 'hop'",
        ),
        ({"type": "circle"}, "is for .*flying robots"),
    ],
)
def test_a_reference_that_makes_no_sense_is_refused_by_name(reference, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate("quadruped_srb", {"reference": {"type": "velocity", **reference}})


def test_a_shipped_gait_is_refused_if_the_legs_are_too_weak_for_it():
    with pytest.raises(rd.InputError, match="in the gait 'flying_trot' the feet stand too briefly"):
        rd.simulate("quadruped_srb", walking("flying_trot") | {"model.mass": 45})


@pytest.mark.parametrize("at", [2.0, 2.05, 2.1])
@pytest.mark.parametrize(("speed", "silence"), [(1, 2.0), (1, 0.2), (2, 0.08)])
def test_the_robot_outlasts_a_silent_controller(speed, silence, at):
    run = simulation(walking("trot", [speed, 0], 7, settle=6), "quadruped_srb")
    mpc = run.stack.estimator_and_controllers[-1]
    run.advance(at)
    mpc.update = lambda now: []
    run.advance(silence)
    del mpc.update
    run.advance()
    assert run.log().metrics.get("forward_velocity") == pytest.approx(speed, rel=0.05)
