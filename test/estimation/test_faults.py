"""Every kind of filter, under what real sensors and clocks do."""

import numpy as np
import pytest
from faults import DURATION, GPS, KINDS, Flight, flight, later, numbers
from numpy.testing import assert_allclose

from robot_dynamics.core.signals import SECOND, Imu, Odometry


def each(kinds):
    """Two kinds meet each fault in the quick tests. There the others meet them all in one run."""
    marks = ([] if kind in ("general", "inertial") else pytest.mark.slow for kind in kinds)
    return pytest.mark.parametrize(
        "kind", [pytest.param(kind, marks=mark) for kind, mark in zip(kinds, marks, strict=True)]
    )


every_kind, with_fixes = each(KINDS), each([kind for kind in KINDS if KINDS[kind][2]])


def assert_sound(run, estimates, since=1.0, worse=2.0, **where):
    """Finite, no more overconfident than a sound run may be, and nearly as near the truth."""
    assert all(np.isfinite(numbers(signals)).all() for signals in estimates)
    errors, nees = run.errors(estimates, since, **where)
    usual = run.errors(run.clean, since)[0]
    assert len(errors) > 0.7 * len(usual)
    assert nees.mean() < 2.5 and nees.max() < 10
    assert errors.mean() < worse * usual.mean()


def position(signal):
    return signal.pose if isinstance(signal, Odometry) else signal.position


@pytest.mark.parametrize("kind", ["particle", "wheels", "vehicle", "arm", "legged", "foreign"])
def test_many_faults_in_one_run(kind):
    run, turns = flight(kind), {}

    def spoil(arrival):
        signal, turn = arrival.signal, turns.get(arrival.channel, 0)
        turns[arrival.channel] = turn + 1
        if turn == 0:
            return [arrival, arrival]
        if turn in (1, 2):
            signal.stamp = (turn - 1) * 3600 * SECOND
        elif turn == 3:
            arrival.time += SECOND // 5
        elif turn == 4 and arrival.channel == run.fix:
            position(signal)[0] += 10
        elif turn == 5 and arrival.channel == "odom":
            signal.pose[3:] *= -3
            signal.twist_covariance *= -1
        return None

    arrivals = run.spoilt(run.sensors, spoil, every=2, since=0.6)
    before = [a for a in arrivals if a.time < 2.2 * SECOND]
    after = later([a for a in arrivals if a.time > 2.5 * SECOND], 60 * SECOND)
    estimates = run.run(before + after)
    assert run.errors(estimates, 0.5)[1].mean() < 2.5
    assert_sound(run, estimates, since=3.2, worse=3.0, delay=60 * SECOND)
    wanted = {f"{f} {name}" for name in run.sensors for f in ("repeated", "unstamped", "early")}
    wanted |= {"pauses", "bad covariances of odom"} if run.fix else {"pauses"}
    counts = run.counts  # A filter on commands may doubt one more, while it has none yet.
    assert bool(run.fix) <= counts.pop("rejected measurements", 0) <= 2
    assert counts == dict.fromkeys(wanted, 1)


@every_kind
def test_samples_200_ms_late_count_as_if_they_had_come_in_order(kind):
    run = flight(kind)

    def delay(arrival):
        arrival.time += SECOND // 5 + 1

    estimates = run.run(run.spoilt(run.sensors, delay, every=9, since=2.0, until=3.2))
    assert run.counts == {}
    if kind == "particle":  # A replay draws other random numbers.
        assert_sound(run, estimates)
    else:  # The legs' own filters, and which feet stand, are not replayed.
        tolerance = 1e-3 if kind.startswith("leg") else 1e-7
        assert_allclose(numbers(estimates[-1]), numbers(run.clean[-1]), atol=tolerance)


@every_kind
def test_repeated_samples_count_once(kind):
    run = flight(kind)
    estimates = run.run(run.spoilt(run.sensors, lambda arrival: [arrival, arrival], every=3))
    assert_allclose(numbers(estimates[-1]), numbers(run.clean[-1]), atol=1e-12)
    assert set(run.counts) == {f"repeated {name}" for name in run.sensors}


@every_kind
def test_stamps_of_zero_or_in_the_future_are_dropped_and_named(kind):
    run, turns = flight(kind), {}

    def restamp(arrival):
        turn = turns[arrival.channel] = turns.get(arrival.channel, 0) + 1
        ahead = (None, SECOND // 2, 3600 * SECOND, 1_800_000_000 * SECOND)[turn % 4]
        arrival.signal.stamp = arrival.signal.stamp + ahead if ahead else 0

    estimates = run.run(run.spoilt(run.sensors, restamp, every=7, since=0.6, until=3.7))
    assert_sound(run, estimates, worse=4.0)  # A seventh of a trotting IMU's samples is much.
    stamps = [next(iter(signals.values())).stamp for signals in estimates]
    assert min(np.diff(stamps)) > 0 and stamps[-1] == DURATION * SECOND
    wanted = {f"unstamped {name}": count // 4 for name, count in turns.items()}
    assert run.counts == wanted | {f"early {name}": n - n // 4 for name, n in turns.items()}


@every_kind
@pytest.mark.parametrize("pause", [0, 60])
def test_it_comes_back_from_a_pause_in_which_the_robot_moved_on(kind, pause):
    run, delay = flight(kind), pause * SECOND
    before = [a for a in run.arrivals if a.time < 1.5 * SECOND]
    after = later([a for a in run.arrivals if a.time >= 2 * SECOND], delay)
    estimates = run.run(before + after)
    assert_sound(run, estimates, since=3.2, worse=3.0, delay=delay)
    assert run.errors(estimates, since=2, delay=delay)[1].max() < 10
    assert pause < 60 or run.counts["pauses"] == 1


@every_kind
def test_a_long_pause_is_not_predicted_through(kind, monkeypatch):
    run, steps = flight(kind), []
    core = run.filter.core

    class Watched:  # Unlike a plain Kalman filter, it is always run in Python.
        def __getattr__(self, name):
            return getattr(core, name)

        def predict(self, *given):
            steps.append(given[-1])
            return core.predict(*given)

    monkeypatch.setattr(run.filter, "core", Watched())
    arrivals = [a for a in run.arrivals if a.time < 0.2 * SECOND]
    run.run(arrivals + later(arrivals, 60 * SECOND))
    assert 0.3 < sum(steps) < 1


@every_kind
def test_when_time_jumps_back_it_starts_afresh(kind):
    # Over half a second, the NEES of a few hundred particles depends much on the seed.
    runs = [Flight(kind, 2, seed) for seed in range(5)] if kind == "particle" else [flight(kind)]
    means = []
    for run in runs:
        first, again = ([a for a in run.arrivals if a.time <= t * SECOND] for t in (1.2, 1))
        estimates = run.run(first + later(again, 2 * SECOND, stamps=0))
        stamps = np.array([next(iter(signals.values())).stamp for signals in estimates])
        assert stamps[1:][np.diff(stamps) < 0].tolist() == [0] and run.counts == {}
        errors, nees = run.errors(estimates[np.argmin(np.diff(stamps)) + 1 :], since=0.5)
        assert errors.mean() < 3 * run.errors(run.clean, 0.5, 1)[0].mean()
        means.append(nees.mean())
    assert np.median(means) < 2.5


@with_fixes
def test_covariances_that_are_zero_negative_or_lopsided_are_mended(kind):
    """Odometry has the usual noise. Another sensor's is known only if it has told it once."""
    run = flight(kind)
    since = 0 if run.fix == "odom" else 0.05

    def spoil(arrival):
        signal, turn = arrival.signal, arrival.time // (SECOND // 2) % 4
        names = [n for n in signal.__dataclass_fields__ if "covariance" in n] or ["effort"]
        for C in (getattr(signal, name) for name in names if arrival.channel != "joint_states"):
            if turn < 2 or C.ndim == 1:
                C *= -0.5 * turn
            elif C.size:
                C[0, -1] += 5.0
                C[-1, 0] += 5.0 * (turn == 3)

    assert_sound(run, run.run(run.spoilt(run.sensors, spoil, since=since)), worse=3.0)
    named = {f"bad covariances of {name}" for name in run.sensors if name != "joint_states"}
    assert set(run.counts) == named


@each([kind for kind in KINDS if "odom" in KINDS[kind] or kind == "wheels"])
def test_a_quaternion_may_be_scaled_or_flipped_and_a_zero_one_is_dropped(kind):
    run, factors = flight(kind), np.random.default_rng(0)

    def scale(arrival):
        arrival.signal.pose[3:] *= factors.choice([-1, 0.3, -7, 2])

    estimates = run.run(run.spoilt(["odom"], scale, since=0))
    assert run.counts == {}
    assert_allclose(run.errors(estimates)[0], run.errors(run.clean)[0], atol=1e-5)

    def clear(arrival):
        arrival.signal.pose[3:] = 0

    assert_sound(run, run.run(run.spoilt(["odom"], clear, every=10)))
    assert list(run.counts) == ["dropped odom"] and "quaternion" in run.filter.health.notices[0]


def test_so_may_that_of_a_sensor_of_the_state(monkeypatch):
    monkeypatch.setitem(KINDS, "craft", ("spacecraft", {"controller": "none"}, ""))
    run = Flight("craft")

    def scale(arrival):
        arrival.signal.position *= (0, -1, 0.3, -7)[arrival.time // (SECOND // 5) % 4]

    assert_sound(run, run.run(run.spoilt(["measurements/star_tracker"], scale)))
    assert run.counts == {"dropped measurements/star_tracker": 5}


@each(["general", "particle", "wheels", "floating"])
def test_the_heading_crosses_pi(kind):
    run = flight(kind)
    halves = [truth.pose[5:] for truth in run.truth.values()]
    assert np.abs(np.diff([np.arctan2(2 * z * w, w * w - z * z) for z, w in halves])).max() > 6
    assert_sound(run, run.clean)


@with_fixes
def test_one_fix_in_twenty_is_10_m_off(kind):
    run, count = flight(kind), []

    def throw(arrival):
        position(arrival.signal)[len(count) % 2] += 10
        count.append(arrival)

    assert_sound(run, run.run(run.spoilt([run.fix], throw, every=20, since=0)))
    assert run.counts == {"rejected measurements": len(count)}
    assert run.fix in run.filter.health.notices[0]


@with_fixes
def test_a_robot_that_was_moved_10_m_is_found_within_2_s(kind):
    run = flight(kind)

    def move(arrival):
        position(arrival.signal)[0] += 10

    assert_sound(run, run.run(run.spoilt([run.fix], move, since=1.5)), 3, worse=3.0, moved=10)
    assert run.counts["restarts"] == 1


def test_an_arm_whose_joints_jump_is_followed_at_once():
    run = flight("arm")

    def jump(arrival):
        arrival.signal.position[0] += 1

    assert_sound(run, run.run(run.spoilt(["joint_states"], jump, since=1, until=1.5)), since=2)


@every_kind
def test_absurd_numbers_never_give_a_nan(kind):
    run = flight(kind)

    def blow_up(arrival):
        signal = arrival.signal
        (signal.linear_acceleration if isinstance(signal, Imu) else position(signal))[:1] = 1e200

    with np.errstate(all="ignore"):
        estimates = run.run(run.spoilt(run.sensors, blow_up, since=1, until=1.001))
    assert_sound(run, estimates, since=3, worse=3.0)


def assert_joins(run, at):
    estimates = run.run([a for a in run.arrivals if a.time >= at * SECOND])
    assert run.counts == {}
    errors, nees = run.errors(estimates)
    assert len(errors) >= len(run.errors(run.clean, at + 0.15)[0]) and nees.max() < 10
    # It is held to the sound run at that time, or at its own age, whichever is worse.
    usual = np.maximum(*(run.errors(run.clean, t, t + 2).mean(axis=1) for t in (1.2, at + 1.2)))
    error, nees = run.errors(estimates, at + 1.2).mean(axis=1)
    # With a GPS that run was told its true start, and this one has only the fixes to go by.
    floor = GPS["std"] * (run.fix == "measurements/gps")
    assert error < 3 * max(usual[0], floor) and nees < max(2.5, 1.5 * usual[1])


@every_kind
def test_a_filter_that_starts_in_mid_run_knows_what_it_does_not_know(kind):
    assert_joins(flight(kind), 2.002)


@pytest.mark.slow
@every_kind
@pytest.mark.parametrize("seed", range(3))
def test_it_joins_at_any_moment_of_a_longer_run(kind, seed):
    run = Flight(kind, 11, seed)
    for at in 8 + 0.13 * np.arange(4):
        assert_joins(run, at)


@pytest.mark.slow
def test_it_joins_a_lap_at_the_limit_of_grip(monkeypatch):
    monkeypatch.setitem(KINDS, "lap", ("racing", {}, "odom"))
    assert_joins(Flight("lap", 11), 8.002)


@pytest.mark.parametrize("yaw_rate", [0.4, pytest.param(-0.6, marks=pytest.mark.slow)])
def test_legs_and_fixes_find_a_heading_that_has_turned_meanwhile(monkeypatch, yaw_rate):
    scenario, overrides, fix = KINDS["legs and fixes"]
    circling = {"reference": {"type": "velocity", "linear": [0.7, 0], "angular": yaw_rate}}
    monkeypatch.setitem(KINDS, "circling", (scenario, overrides | circling, fix))
    run = Flight("circling", 7)
    estimates = run.run([a for a in run.arrivals if a.time >= 4 * SECOND])
    error, nees = run.errors(estimates, 6).mean(axis=1)
    assert error < 0.15 and nees < 2.5


def test_fixes_alone_catch_up_with_a_body_that_is_far_faster_than_the_filter_expects():
    run = flight("fixes")

    def carry(arrival):
        arrival.signal.position[0] += 25 * arrival.signal.stamp / SECOND

    (last,) = run.run(run.spoilt([run.fix], carry, since=0))[-1].values()
    (usual,) = run.clean[-1].values()
    assert_allclose(last.pose[:3] - usual.pose[:3], (25 * DURATION, 0, 0), atol=0.2)
    assert run.counts["restarts"] == 1


def test_a_sensor_that_ends_on_outliers_is_not_doubted_for_ever():
    """As a GPS may at the mouth of a tunnel, and again at its other end."""
    run = flight("inertial")
    fixes = [a for a in run.arrivals if a.channel == "odom"]
    silent = {a.signal.stamp for a in fixes[102:250]}
    thrown = {a.signal.stamp for a in (*fixes[100:102], fixes[250])}

    def throw(arrival):
        arrival.signal.pose[0] += 30 * (arrival.signal.stamp in thrown)

    heard = run.spoilt(["odom"], throw)
    heard = [a for a in heard if a.channel != "odom" or a.signal.stamp not in silent]
    assert_sound(run, run.run(heard), since=3)
    assert run.counts == {"rejected measurements": 3, "silences of odom": 1, "returns of odom": 1}
