"""Observations, the action's scale, contacts, pictures, and the calls of Stable-Baselines3."""

import functools
import subprocess
import sys

import numpy as np
import pytest
from helpers import SIMULATED
from scipy.spatial.transform import Rotation

import robot_dynamics as rd

gymnasium = pytest.importorskip("gymnasium")
from gymnasium.utils.env_checker import check_env  # noqa: E402

rd.register_envs()
slow = pytest.mark.slow
IDS = [f"robot_dynamics/{n}-v0" for n in ("CartPoleSwingUp", "QuadrotorHover", "QuadrupedVelocity")]
SWING_UP, HOVER, WALK = IDS
SMALL = {"render_mode": "rgb_array", "render_size": (96, 64)}


def columns(env, observations, start):
    return observations[..., [name.startswith(start) for name in env.unwrapped.observation_names]]


def test_chosen_observations_come_in_their_order_with_their_names():
    def error(state, action, target):
        return target["position"] - state["position"]

    chosen = ["last_action", "imu/angular_velocity", "position.z", "projected_gravity"]
    chosen += ["body_velocity", "target/position", error, "time", "odom/*.z"]
    envs, usual = gymnasium.make_vec(HOVER, 3, observations=chosen), gymnasium.make_vec(HOVER, 3)
    names = envs.observation_names
    assert names[3:5] == ["last_action.moment.z", "imu/angular_velocity.x"]
    assert names[-8:-3] == ["error.0", "error.1", "error.2", "time", "odom/position.z"]
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (3, 4))
    envs.reset(seed=1), usual.reset(seed=1)
    seen, all_sensors, x = envs.step(actions)[0], usual.step(actions)[0], envs.batch.x
    to_body = Rotation.from_quat(x[:, 3:7]).inv()
    for start, wanted in {
        "last_action": actions,
        "imu": columns(usual, all_sensors, "imu/angular"),
        "position": x[:, 2:3],
        "projected_gravity": to_body.apply([0, 0, -1]),
        "body_velocity": to_body.apply(x[:, 7:10]),
        "error": columns(envs, seen, "target") - x[:, :3],
        "time": 0.02,
    }.items():
        assert columns(envs, seen, start) == pytest.approx(wanted, abs=1e-6)
    seen = envs.reset(options={"reset_mask": np.array([False, True, False])})[0]
    assert columns(envs, seen, "last_action").any(axis=1).tolist() == [True, False, True]


def test_a_reward_sees_the_action_before_and_keeps_its_own_defaults():
    def change(state, action, target, weight=2.0):
        return weight * (action - state["last_action"])[:, 0]

    env = gymnasium.make(SWING_UP, reward=change)
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step([a])[1] for a in (0.5, 0.25)] == [1.0, -0.5]


@pytest.mark.parametrize("scale", [0.5, [0.5, 1.5], {"acceleration": 1.5, "x": 0.5}])
def test_an_action_stands_for_the_offset_plus_the_scale_times_it(scale):
    options = {"action_scale": scale, "action_offset": {"*.y": 0.25}, "observations": "velocity"}
    env = rd.make_env({"model": "double_integrator"}, **options)
    env.reset(seed=0)
    wanted = 0.02 * np.array([-0.5, 0.25 + 0.5 * (0.5 if scale == 0.5 else 1.5)])
    assert env.step([-7, 0.5])[0] == pytest.approx(wanted)


def test_a_joint_goes_to_its_scaled_target_about_the_initial_pose():
    options = {"action": "position", "action_offset": "initial", "action_scale": {"elbow": 0.1}}
    overrides = {"initial.joint_position": {"elbow": 0.7}, "allow": ["lost_reference"]}
    env = rd.make_env("arm_tracking", overrides, observations="joint_position.elbow", **options)
    env.reset(seed=0)
    action = np.equal(env.action_names, "elbow")
    assert [env.step(action)[0] for _ in range(100)][-1] == pytest.approx([0.8], abs=0.01)


def test_on_a_platform_a_robot_stands_on_its_feet_until_a_push_makes_it_fall():
    overrides = {"world.ground.boxes": [{"center": [0, 0, 1], "size": [6, 6, 1]}], "model.kd": 5}
    overrides["events"] = [{"at": 2, "twist": [15, 0, 0]}]
    options = {"overrides": overrides, "observations": ["height", "contact.*foot*"]}
    env = gymnasium.make(WALK, reward=lambda s, a, t, c: sum(c.values())[:, 2], **options)
    model = env.unwrapped.batch.model
    for _ in range(2):
        assert env.reset(seed=0)[0] == pytest.approx([model.height, 0, 0, 0, 0], abs=0.02)
        steps = [env.step(np.zeros(12)) for _ in range(100)]
        seen, carried = steps[-1][:2]
        assert carried == pytest.approx(model.weight, rel=0.01) and seen[1:].tolist() == [1] * 4
        assert not any(step[2] for step in steps)
        assert any(env.step(np.zeros(12))[2] for _ in range(75))


def test_a_walkers_target_height_is_above_the_slope_under_it():
    overrides = {"model.posture": "standing", "reference": {"type": "cmd_vel"}, "score_after": 0}
    overrides |= {"plant.ground.slope": 0.15, "plant.initial_std.position": [4, 0, 0]}
    envs = rd.make_vector_env("quadruped_trot", 8, overrides, observations="target/position.z")
    targets, x = envs.reset(seed=0)[0][:, 0], envs.batch.x[:, 0]
    assert x.min() < -2 and np.ptp(targets - np.tan(0.15) * x) < 1e-6
    assert not any(envs.step(np.zeros((8, 12)))[2].any() for _ in range(175))


def test_an_episode_can_end_on_a_contact():
    def landed(state, action, target, *, contacts):
        return contacts["base_link"][:, 2] > 0

    overrides = {"model.restitution": 0}
    envs = rd.make_vector_env("bouncing_ball", 2, overrides, terminated=landed)
    envs.reset(seed=0)
    steps = next(k for k in range(1, 99) if envs.step(np.zeros((2, 0)))[2].all())
    assert steps == np.ceil(np.sqrt(2 * 1.0 / 9.81) / envs.dt)


def test_a_model_may_be_a_class():
    class Cart(rd.Model):
        states = ("travel [m]", "speed [m/s]")
        inputs = {"force [N]": (-4, 4)}

        def f(x, u, p):
            return x[1], u[0]

    scenario = {"model": Cart, "events": [{"at": 0.01, "shift": {"speed": 1}}]}
    assert rd.Batch(scenario, 2).step([2], 20)[:, 1] == pytest.approx(1.04)
    env = rd.make_env(scenario, observations="speed")
    env.reset(seed=0)
    assert env.step([0.5])[0] == pytest.approx(1.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observations": ["joint_positon"]}, "observations: .*Did you mean 'joint_position'"),
        ({"observations": ["joint_position.pol"]}, "Did you mean 'joint_position.pole'"),
        ({"observations": ["projected_gravity"]}, "there is no 'projected_gravity'"),
        ({"observations": []}, "nothing to observe"),
        ({"observations": [3]}, "observations: got 3"),
        ({"observations": lambda s, a, t: np.zeros(4)}, r"returned shape \(4,\)"),
        ({"observations": lambda s, a, t: s["speed"]}, "the state has no 'speed'"),
        ({"reward": lambda state: 0}, r"reward: this function takes \(state\)"),
        ({"action_scale": [1, 2]}, "action_scale: got .*a list of 1"),
        ({"action_scale": np.nan}, "action_scale: got nan"),
        ({"action_scale": {"push": 1}}, "action_scale.push: unknown action"),
        ({"action_offset": "initial"}, "action_offset: got 'initial'"),
        ({"observation": ["time"]}, "Did you mean 'observations'"),
        ({"overrides": "seed=1"}, "overrides: got 'seed=1'"),
        ({"render_mode": "ansi"}, "render_mode: got 'ansi'"),
        ({"render_size": (0, 5)}, "render_size: got"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.make_env("cart_pole_swingup", **options)


def test_a_picture_shows_its_own_copy_and_changes_no_result():
    envs, env = gymnasium.make_vec(SWING_UP, 2, **SMALL), gymnasium.make(SWING_UP, **SMALL)
    envs.reset(seed=0), env.reset(seed=1)
    assert envs.metadata["render_fps"] == env.metadata["render_fps"] == 50
    for _ in range(15):
        envs.render()
        assert np.array_equal(envs.step([[-1], [1]])[0][1], env.step([1])[0])
    first, second = envs.render()
    assert first.shape == (64, 96, 3) and first.dtype == np.uint8
    assert np.array_equal(second, env.render())
    # The dark pixels are those of the cart, which has gone left in one and right in the other.
    left, right = (np.nonzero(frame.max(axis=2) < 150)[1].mean() for frame in (first, second))
    assert left + 5 < right


def test_gymnasium_collects_the_pictures_even_of_a_diverged_copy():
    env = gymnasium.make(SWING_UP, **SMALL | {"render_mode": "rgb_array_list", "rate": 25})
    env.reset(seed=0), env.step([0]), env.step([np.nan])
    assert np.shape(env.render()) == (3, 64, 96, 3) and env.metadata["render_fps"] == 25


@pytest.mark.parametrize(
    "block",
    [
        {"ground": {"slope": 0.3}},
        {"ground": {"boxes": [{"center": [0, 0.3, 0.8], "size": [0.2, 0.2, 0.6]}]}},
        {"objects": {"cube": {"box": [0.1] * 3, "position": [0.2, 0, 1.1], "mass": 1}}},
    ],
)
def test_terrain_and_objects_are_drawn(block):
    def picture(overrides):
        env = rd.make_env("bouncing_ball", overrides | {"initial.position": [0, 0, 0.9]}, **SMALL)
        env.reset(seed=0)
        return env.render()

    assert (picture({"world": block}) != picture({})).any(axis=2).sum() > 20


def test_a_wide_floor_that_reaches_behind_the_camera_is_drawn():
    floor = {"world.ground.boxes": [{"center": [3, 7, 0], "size": [200, 200, 0.2]}]}
    env = rd.make_env("bouncing_ball", floor, **SMALL)
    env.reset(seed=0)
    red, _, blue = env.render()[-8:].astype(int).T
    assert (red > blue + 20).all()  # The terrain is brown, and the sky is bluish.


@slow
@pytest.mark.filterwarnings("ignore:a batch copies only")
@pytest.mark.parametrize("name", SIMULATED)
def test_every_scenario_is_drawn(name):
    env = rd.make_env(name, **SMALL)
    env.reset(seed=0), env.step(env.action_space.sample())
    assert env.render()[16:48, 24:72].min() < 170  # Something is darker than the sky and the grid.


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["arm_tracking", pytest.param("ragdoll", marks=slow)])
def test_a_urdfs_environment_passes_gymnasiums_checks(name):
    check_env(rd.make_env(name, render_size=(32, 32)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IDS)
def test_the_calls_and_types_that_stable_baselines_relies_on(name):
    env = gymnasium.make(name, render_mode="rgb_array")
    observation, info = env.reset(seed=int(np.iinfo(np.uint32).max))
    assert observation in env.observation_space and observation.ndim == 1 and info == {}
    assert env.action_space == gymnasium.spaces.Box(-1, 1, env.action_space.shape, np.float32)
    found = env.step(env.action_space.sample())
    assert [*map(type, found)] == [np.ndarray, float, bool, bool, dict]
    assert env.render_mode == "rgb_array" and not np.shares_memory(found[0], observation)
    env.close()


@slow
def test_an_id_with_its_module_is_found_in_a_new_process():
    made = f"gymnasium.make('robot_dynamics.learning.envs:{SWING_UP}', render_mode='rgb_array')"
    subprocess.run([sys.executable, "-c", f"import gymnasium; {made}.reset()"], check=True)


@slow
@pytest.mark.parametrize("name", [*IDS, "arm_tracking", "quadruped_trot"])
def test_stable_baselines_checks_an_environment_and_trains_in_it(name, recwarn):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common import env_checker, env_util, vec_env

    make = functools.partial(gymnasium.make if name in IDS else rd.make_env, name)
    env_checker.check_env(make(render_mode="rgb_array"), skip_render_check=False)
    assert not [str(warning.message) for warning in recwarn if warning.category is UserWarning]
    near, far = (name, f"robot_dynamics.learning.envs:{name}") if name in IDS else (make, make)
    for source, kind in ((near, vec_env.DummyVecEnv), (far, vec_env.SubprocVecEnv)):
        envs = env_util.make_vec_env(source, 2, seed=0, vec_env_cls=kind)
        try:
            sb3.PPO("MlpPolicy", envs, n_steps=32, batch_size=32, n_epochs=2).learn(192)
            assert name not in IDS or envs.render().ndim == 3
        finally:
            envs.close()


def test_a_users_function_may_change_or_keep_its_arguments():
    heights = []

    def careless(state, action, target, contacts):
        heights.append(state["position"][:, 2])
        for values in (state["velocity"], state["height"], action, *target.values()):
            values -= 100.0
        for force in contacts.values():
            force *= 0.0
        return heights[-1]

    def harmless(state, action, target):
        return state["position"][:, 2]

    steps, chosen = [], ["velocity", "last_action", "target", "contact_force"]
    for function in (careless, harmless):
        envs = gymnasium.make_vec(WALK, 2, reward=function, observations=[*chosen, function])
        envs.reset(seed=0)
        steps.append([envs.step(np.full((2, 12), 0.1))[:2] for _ in range(3)])
    for (seen, reward), (wanted, wanted_reward) in zip(*steps, strict=True):
        assert np.array_equal(seen, wanted) and np.array_equal(reward, wanted_reward)
    assert np.array_equal(heights[-6::2], [reward for _, reward in steps[1]])


def test_what_has_no_effect_or_spoils_the_training_gets_a_warning():
    with pytest.warns(UserWarning, match=r"events\.0 never happens: .* 9 s, .* ends at 8 s"):
        gymnasium.make(HOVER, overrides={"events": [{"at": 9, "push": [1, 0, 0]}]})
    for env in (gymnasium.make(HOVER), gymnasium.make_vec(HOVER, 2)):
        with pytest.warns(UserWarning, match="reset ignores the option 'position'"):
            env.reset(options={"position": [0, 0, 3]})

    def slip(state, action, target):
        return state["rotor_speed"][:, 0] - target["rotor_speed"][:, 0]

    for options, what in ({"reward": slip}, "reward"), ({"observations": ["time", slip]}, "'slip'"):
        envs = gymnasium.make_vec(HOVER, 2, **options)
        envs.reset(seed=0)
        with pytest.warns(UserWarning, match=f"{what} is NaN"):
            envs.step(np.zeros((2, 4)))
