import numpy as np
import pytest
from helpers import ROBOTS, ROOT, robot

import robot_dynamics as rd

AIRBORNE = {"initial.position": [0, 0, 5]}
NOISY = {"plant.initial_std.velocity": 0.1, "plant.process_noise.angular_velocity": 0.1}
SMOOTH = ["double_integrator", "dubins", "dynamic_bicycle", "cart_pole", "acrobot", "rigid_body"]


def plant_after(scenario, overrides, command, steps):
    """Return the state of the scenario's own plant after holding a command."""
    physics = robot(overrides, scenario).plant.physics
    physics.reset()
    physics.apply(physics.model.ports[0], np.array(command, dtype=float))
    physics.run_to(steps)
    return physics.x


@pytest.mark.parametrize(
    "name",
    [
        *("cart_pole", "quadrotor", f"{ROOT}/examples/boat/boat.py:Boat"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in SMOOTH),
    ],
)
@pytest.mark.parametrize("method", ["euler", "semi_implicit", "rk4"])
def test_each_copy_follows_the_models_own_rollout(name, method):
    model, random = rd.model(name), np.random.default_rng(0)
    batch = rd.Batch(model, 37, {"ground": None}, method=method)
    x0 = batch.x[:] = model.space.plus(batch.x, random.normal(size=(37, model.space.tangent_size)))
    us = np.clip(model.input_sizes * random.uniform(-1, 1, (37, model.nu)), *model.input_limits)
    wanted = model.rollout(x0, np.repeat(us[:, None], 50, axis=1), 1e-3, method)[:, -1]
    assert batch.step(us, 50) == pytest.approx(wanted, rel=1e-9, abs=1e-9)
    assert batch.time == pytest.approx(0.05)


def test_each_copy_has_its_own_parameters():
    batch, masses = rd.Batch("quadrotor_hover", 70, AIRBORNE), np.linspace(0.3, 0.8, 70)
    batch.set("mass", masses)
    batch.set("wind", [3, 0, 0], where=[69])
    batch.step([5, 1e-3, 0, 0], 300)
    for i, wind in ((0, [0, 0, 0]), (33, [0, 0, 0]), (69, [3, 0, 0])):
        overrides = AIRBORNE | {"plant.parameters.mass": masses[i], "plant.wind": wind}
        assert batch.x[i] == pytest.approx(
            plant_after("quadrotor_hover", overrides, [5, 1e-3, 0, 0], 300)
        )


@pytest.mark.slow
def test_a_model_with_a_constraint_repeats_its_plant():
    moving = {"initial.velocity": [0.3, 0.1, 0]}
    batch = rd.Batch("quadruped_teleop", 2, moving)
    command = batch.model.safe_input()[batch.model.ports[0].inputs]
    wanted = plant_after("quadruped_teleop", moving, command, 300)
    assert batch.step(steps=300)[1] == pytest.approx(wanted, abs=1e-9)


def test_a_robot_with_contact_repeats_its_plant():
    standing = {"model.posture": "standing", "model.kp": 60}
    batch = rd.Batch("quadruped_trot", 3, standing)
    base, pose = batch.model.base, batch.model.standing + 0.1
    changes = {"friction": 0.2, "joint_damping": 0.3, f"payload.{base}": 3.0}
    for name, value in changes.items():
        batch.set(name, value, where=[1])
    for _ in range(3):
        batch.step(position=pose, steps=100)
    command = [0 * pose, pose, np.nan * pose]
    assert np.array_equal(batch.x[2], plant_after("quadruped_trot", standing, command, 300))
    changed = standing | {f"plant.parameters.{name}": value for name, value in changes.items()}
    changed["plant.parameters.kd"] = batch.parameters["kd"].tolist()
    assert batch.x[1] == pytest.approx(
        plant_after("quadruped_trot", changed, command, 300), abs=1e-6
    )


@pytest.mark.parametrize(
    ("scenario", "overrides", "u"),
    [
        ("quadrotor_wind", AIRBORNE | NOISY, [5, 0, 0, 0]),
        ("quadruped_trot", NOISY | {"model.command_delay": 0.003}, np.ones(12)),
    ],
)
def test_a_copy_is_the_same_in_any_batch_on_any_threads(scenario, overrides, u):
    def after(count, seed, threads):
        batch = rd.Batch(scenario, count, overrides, seed=seed, threads=threads)
        batch.step(u, 70)
        return batch.step(u, 70)

    whole = after(99, 10, 3)
    assert np.array_equal(whole, after(99, 10, 1)) and len(np.unique(whole[:, 7])) == 99
    assert np.array_equal(whole[70], after(1, 80, 1)[0])


def test_process_noise_has_its_variance_and_is_new_after_a_reset():
    batch = rd.Batch(rd.model("double_integrator", process_noise={"velocity": 2.0}), 20_000)
    first = batch.step(steps=100).copy()
    t = 0.1  # Integrated white noise.
    wanted = 4 * np.kron([[t**3 / 3, t**2 / 2], [t**2 / 2, t]], np.eye(2))
    scale = np.sqrt(np.outer(wanted.diagonal(), wanted.diagonal()))
    assert np.cov(first.T) / scale == pytest.approx(wanted / scale, abs=0.03)
    batch.reset()
    assert abs(np.corrcoef(first[:, 2], batch.step(steps=100)[:, 2])[0, 1]) < 0.03
    batch.reset(seed=0)
    assert np.array_equal(batch.step(steps=100), first)


def test_inputs_are_limited_and_delayed():
    batch = rd.Batch(rd.model("double_integrator", command_delay=0.015), 1)
    for _ in range(4):
        batch.step([50, -1], 10)
    assert batch.x[0, 2:] == pytest.approx([2 * 0.025, -0.025])


@pytest.mark.parametrize("scenario", ["quadrotor_hover", "quadruped_trot"])
def test_a_nan_stays_in_its_copy_until_that_is_reset(scenario):
    clean, batch = rd.Batch(scenario, 5), rd.Batch(scenario, 5)
    u = np.ones((5, batch.model.nu))
    clean.step(u, 40)
    u[1, 0], batch.x[3, 8] = np.nan, np.inf
    batch.step(u, 40)
    assert batch.diverged.tolist() == [False, True, False, True, False]
    assert np.array_equal(batch.x[::2], clean.x[::2])
    batch.reset(batch.diverged)
    assert np.array_equal(batch.step(u[0], 40)[1], clean.x[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.set("mas", 1), "Did you mean 'mass'"),
        (lambda b: b.set("mass", [1, -1, 1]), "mass: got -1"),
        (lambda b: b.set("mass", [1, 2]), r"pass shape \(3, 1\)"),
        (lambda b: b.set("mass", 1, where=[3]), "indexes below"),
        (lambda b: b.step([1, 2]), r"u: got \[1, 2\]; pass shape \(3, 4\)"),
        (lambda b: b.step(position=[0] * 4), "only a URDF"),
        (lambda b: b.step(steps=0), "steps: got 0"),
        (lambda b: b.reset(seed=-1), "seed: got -1"),
        (lambda b: rd.Batch(b.model, 10**9), "from 1 to 10,000,000"),
        (lambda b: rd.Batch("quadrotor_hover", 1, {"plant.rat": 1}), "Did you mean 'rate'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(rd.InputError, match=message):
        call(rd.Batch(rd.model("quadrotor"), 3))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("payload.forearm", np.inf),
        ("kp", np.inf),
        ("kd", -1),
        ("restitution", 2),
        ("max_effort", 0),
    ],
)
def test_a_urdfs_copies_have_the_bounds_of_its_model(name, value):
    batch = rd.Batch("arm_tracking", 2)
    batch.set("max_velocity", np.inf)
    with pytest.raises(rd.InputError, match=f"^{name}: got"):
        batch.set(name, value, where=[1])


def test_a_batch_too_large_for_memory_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr("os.sysconf", lambda name: 2**15)
    with pytest.raises(rd.InputError, match=r"1,000,000 copies take \d.* GB, and this machine"):
        rd.Batch(rd.model("urdf", path=str(ROBOTS / "arm.urdf")), 10**6)


@pytest.mark.parametrize("scenario", ["quadrotor_hover", "bouncing_ball"])
def test_a_copy_has_the_noise_of_the_plant_with_its_seed(scenario):
    batch = rd.Batch(scenario, 3, AIRBORNE | NOISY, seed=5)
    u = batch.model.safe_input()
    physics = robot(AIRBORNE | NOISY | {"seed": 7}, scenario).plant.physics
    physics.reset()
    physics.u[:] = u
    physics.run_to(50)
    assert batch.step(u, 50)[2] == pytest.approx(physics.x, abs=1e-9)
    assert np.abs(batch.x[1] - physics.x).max() > 1e-3


def test_a_push_on_a_urdfs_copy_gives_its_impulse():
    batch = rd.Batch("bouncing_ball", 2, AIRBORNE | {"initial.velocity": [0, 0, 0]})
    batch.set("external_force", [1, 0, 0], where=[1])
    assert batch.step(steps=100)[:, 7] == pytest.approx([0, 0.1 / batch.model.robot.mass])
