import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, SIMULATED, robot

import robot_dynamics as rd

gymnasium = pytest.importorskip("gymnasium")
from gymnasium.utils.env_checker import check_env  # noqa: E402
from gymnasium.vector import AutoresetMode, SyncVectorEnv  # noqa: E402

rd.register_envs()
SWING_UP = "robot_dynamics/CartPoleSwingUp-v0"
EXAMPLE = ROOT / "examples" / "learning"
QUICK = ("quadrotor_figure8", "diff_drive_base", "arm_tracking")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["CartPoleSwingUp", "QuadrotorHover", "QuadrupedVelocity"])
def test_the_registered_environments_pass_gymnasiums_checks(name):
    check_env(gymnasium.make(f"robot_dynamics/{name}-v0").unwrapped)


@pytest.mark.parametrize(
    "name",
    [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in SIMULATED],
)
def test_every_scenario_is_an_environment(name):
    envs = rd.make_vector_env(name, 3, {"duration": 0.1})
    envs.action_space.seed(0)
    first, _ = envs.reset(seed=0)
    for _ in range(5):
        observations, rewards, terminated, truncated, _ = envs.step(envs.action_space.sample())
    assert observations in envs.observation_space and (observations != first).any()
    assert ((rewards > 0) & (rewards <= 1)).all() and truncated.all() and not terminated.any()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_env_is_gymnasiums_own_over_single_ones(mode):
    sensor = {"delay": 0.04, "dropout": 0.2, "rate": 25}
    options = {"overrides": {"duration": 0.7, "sensors.joint_states": sensor}}
    options["randomize"] = {"cart_mass": (0.5, 2.0)}
    ours = gymnasium.make_vec(SWING_UP, 4, autoreset_mode=mode, **options)
    theirs = SyncVectorEnv([lambda: gymnasium.make(SWING_UP, **options)] * 4, autoreset_mode=mode)
    assert np.array_equal(ours.reset(seed=5)[0], theirs.reset(seed=5)[0])
    ends = np.zeros(2)
    for actions in np.random.default_rng(0).uniform(0, 1, (90, 4, 1)).astype(np.float32):
        (*own, infos), (*wanted, their_infos) = ours.step(actions), theirs.step(actions)
        assert all(map(np.array_equal, own, wanted)) and set(infos) == set(their_infos)
        ends, over = ends + np.sum(own[2:], axis=1), own[2] | own[3]
        for i in np.flatnonzero(over) if mode is AutoresetMode.SAME_STEP else ():
            assert np.array_equal(infos["final_obs"][i], their_infos["final_obs"][i])
        if mode is AutoresetMode.DISABLED and over.any():
            first, second = (envs.reset(options={"reset_mask": over})[0] for envs in (ours, theirs))
            assert np.array_equal(first, second)
    assert ends.all()


@pytest.mark.parametrize(
    ("scenario", "sensor", "given", "more"),
    [
        (
            "quadrotor_hover",
            "odom",
            {},
            {"initial": {"position": [0, 0, 2], "velocity": [1, 2, 0]}},
        ),
        (
            "quadrotor_hover",
            "imu",
            {},
            {"initial": {"position": [0, 0, 2], "orientation": [1, 0, 1]}},
        ),
        ("bicycle_path", "odom", {}, {"initial.speed": 3, "model.process_noise": {}}),
        ("arm_tracking", "imu", {"link": "forearm"}, {"initial.joint_velocity": 0.5}),
    ],
)
def test_observations_are_the_plants_sensors(scenario, sensor, given, more):
    """Over many copies, the mean is the plant's exact sample and the spread is the scenario's."""
    block = {"rate": 1000} | given
    if sensor == "imu":
        block |= {"gyro_bias_std": 0, "accelerometer_bias_std": 0}
    overrides = more | {f"sensors.{sensor}": block}
    envs = rd.make_vector_env(scenario, 1500, overrides, rate=1000)
    envs.reset(seed=0)
    columns = [name.startswith(f"{sensor}/") for name in envs.observation_names]
    for _ in range(2):
        seen = envs.step(np.zeros(envs.action_space.shape))[0][:, columns]

    stds = robot(overrides, scenario).plant.sensors[sensor].settings.model_dump()
    exact = {f"sensors.{sensor}.{key}": 0 for key in stds if key.endswith(("_std", "_drift"))}
    plant = robot(overrides | exact, scenario).plant
    plant.reset()
    plant.physics.u[:] = envs.batch.copies.u[0]
    signal = [dict(plant.update(now)) for now in (0, 10**6, 2 * 10**6)][-1][sensor]
    wanted = np.concatenate(dataclasses.astuple(signal)[1:3])
    assert seen.mean(axis=0) == pytest.approx(wanted, abs=0.006)
    spread = stds["position_std" if sensor == "odom" else "gyro_std"]
    assert seen[:, 0].std() == pytest.approx(spread, rel=0.07)


def test_a_sensors_delay_and_rate_show():
    exact = {"std": 0, "rate": 25, "delay": 0.04}
    overrides = {
        "sensors": {},
        "sensors.state": exact,
        "model": "single_integrator",
        "obstacles": [],
    }
    env = rd.make_env(
        "safe_braking", overrides | {"initial": {}, "reference": "state", "expect": {}}
    )
    env.reset(seed=0)
    seen = [env.step([1, 0])[0][0] for _ in range(7)]
    assert seen == pytest.approx([0, 0, 0, 0.04, 0.04, 0.08, 0.08])


def test_the_reward_and_the_end_can_be_replaced_and_parameters_vary():
    envs = gymnasium.make_vec(
        SWING_UP,
        200,
        overrides={"plant.initial_std": {}, "model.process_noise": {}},
        randomize={"cart_mass": (10, 20)},
        reward=lambda state, action, target: state["joint_velocity"][:, 0],
        terminated=lambda state, action, target: action[:, 0] > 0.5,
    )
    envs.reset(seed=0)
    _, rewards, terminated, _, _ = envs.step(np.full((200, 1), 7.0))
    masses = 10 * 0.02 / rewards
    assert terminated.all() and 10 < masses.min() < 10.5 and 19.5 < masses.max() < 20.1


def test_a_copy_of_an_environment_is_the_same_among_many():
    many, one = gymnasium.make_vec(SWING_UP, 77), gymnasium.make_vec(SWING_UP, 1)
    many.reset(seed=0), one.reset(seed=41)
    for actions in np.random.default_rng(0).uniform(-0.5, 1, (150, 77, 1)):
        for rows, row in zip(many.step(actions)[:4], one.step(actions[41:42])[:4], strict=True):
            assert np.array_equal(rows[41], row[0])
    assert one.batch.copies.episodes[0] > 2


def test_a_nan_action_ends_only_its_own_episode():
    envs = gymnasium.make_vec("robot_dynamics/QuadrotorHover-v0", 3)
    envs.reset(seed=0)
    actions = np.zeros((3, 4))
    actions[1] = np.nan
    for ended in ([False, True, False], [False] * 3):
        observations, rewards, terminated, _, _ = envs.step(actions)
        assert terminated.tolist() == ended and observations in envs.observation_space
        assert rewards[1] == 0 and rewards[0] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 33}, "does not divide"),
        ({"randomize": {"pole_mas": (1, 2)}}, "randomize.pole_mas: .*Did you mean 'pole_mass'"),
        ({"randomize": {"pole_mass": (-1, 2)}}, "randomize.pole_mass: got -1"),
        ({"randomize": {"pole_mass": (2, 1)}}, "lowest first"),
        ({"action": "position"}, "Choose from: effort"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.make_env("cart_pole_swingup", **options)


def test_a_number_of_steps_sets_an_episodes_length_at_any_rate():
    envs = gymnasium.make_vec(SWING_UP, 2, max_episode_steps=3, rate=100)
    envs.reset(seed=0)
    assert [envs.step(np.zeros((2, 1)))[3].all() for _ in range(3)] == [False, False, True]
    with pytest.raises(rd.InputError, match="rate: got 0"):
        gymnasium.make_vec(SWING_UP, 2, max_episode_steps=3, rate=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_example_learns_to_swing_up(seed, tmp_path):
    weights = tmp_path / "weights.npy"
    subprocess.run([sys.executable, EXAMPLE / "train.py", str(seed), weights], check=True)
    for run in range(5):
        assert rd.simulate(
            EXAMPLE / "swingup.yaml", {"controller.path": weights, "seed": run}
        ).passed
    pytest.importorskip("rclpy")
    command = ["run", EXAMPLE / "swingup.yaml", "--lockstep", "--isolated", "--out", tmp_path / "o"]
    command += ["--set", f"controller.path={weights}"]
    subprocess.run([sys.executable, "-m", "robot_dynamics", *command], check=True)


def length(env):
    env.reset(seed=0)
    still = np.zeros(env.action_space.shape)
    return next((step for step in range(1, 701) if np.any(env.step(still)[2:4])), None)


@pytest.mark.parametrize(
    ("given", "steps"),
    [(None, 400), (30, 30), (600, 600), pytest.param(-1, None, marks=pytest.mark.slow)],
)
def test_every_maker_ends_an_episode_after_the_steps_that_it_is_given(given, steps):
    options = {} if given is None else {"max_episode_steps": given}
    options["overrides"] = {"plant.initial_std": {}}  # Or the cart drifts to the end of its rail.
    assert length(gymnasium.make(SWING_UP, **options)) == steps
    assert length(gymnasium.make(gymnasium.make(SWING_UP, **options).spec)) == (steps or 400)
    for mode in ("vector_entry_point", "sync"):
        assert length(gymnasium.make_vec(SWING_UP, 1, mode, **options)) == steps
    options["overrides"]["duration"] = 8
    assert length(rd.make_env("cart_pole_swingup", **options)) == steps


def test_a_limit_that_is_registered_counts_too(monkeypatch):
    options = {"overrides": {"plant.initial_std": {}}}
    spec = dataclasses.replace(gymnasium.spec(SWING_UP), id="Long-v0", max_episode_steps=450)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert length(gymnasium.make("Long-v0", **options)) == 450
