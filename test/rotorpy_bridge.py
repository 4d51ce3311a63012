"""Flying RotorPy's plant with our controller or its own. Tests and benchmarks share this."""

import importlib
import math

import numpy as np
from scipy.spatial.transform import Rotation

import robot_dynamics as rd
from robot_dynamics.core.signals import Odometry, nanoseconds
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load

STEP = 0.002


def parameters(preset):
    return dict(importlib.import_module(f"rotorpy.vehicles.{preset}_params").quad_params)


def flat_output(shape, w, t):
    """Circle (cos wt, sin wt, 1) or eight (sin wt, ½ sin 2wt, 1), as RotorPy takes a reference."""
    terms = [(1, w, math.pi / 2), (1, w, 0)] if shape == "circle" else [(1, w, 0), (0.5, 2 * w, 0)]
    flat = {"yaw": 0.0, "yaw_dot": 0.0, "yaw_ddot": 0.0}
    for n, key in enumerate(("x", "x_dot", "x_ddot", "x_dddot", "x_ddddot")):
        xy = [a * f**n * math.sin(f * t + phase + n * math.pi / 2) for a, f, phase in terms]
        flat[key] = np.array([*xy, float(n == 0)])
    return flat


def start(preset, position, velocity=(0, 0, 0)):
    """A level state with the rotors at hover speed."""
    p = parameters(preset)
    return {
        "x": np.array(position, dtype=float),
        "v": np.array(velocity, dtype=float),
        "q": np.array([0.0, 0, 0, 1]),
        "w": np.zeros(3),
        "wind": np.zeros(3),
        "rotor_speeds": np.full(4, math.sqrt(p["mass"] * 9.81 / (4 * p["k_eta"]))),
    }


def our_controller(preset, shape, w, state):
    overrides = {
        "model": {"type": "quadrotor", "preset": preset},
        "estimator": {"type": "truth", "rate": 1 / STEP},
        "initial": {"position": state["x"], "velocity": state["v"]},
        "reference": {"type": shape, "period": math.tau / w, "center": [0, 0, 1]},
    }
    (controller,) = build(load("quadrotor_figure8", overrides)).estimator_and_controllers
    controller.reset()

    def update(t, state, flat):
        now, zero = nanoseconds(t), np.zeros((6, 6))
        v_B = Rotation.from_quat(state["q"]).inv().apply(state["v"])
        odometry = Odometry(now, np.r_[state["x"], state["q"]], np.r_[v_B, state["w"]], zero, zero)
        controller.receive("odometry/filtered", odometry, now)
        ((_, wrench),) = controller.update(now)
        return {"cmd_thrust": wrench.force[2], "cmd_moment": wrench.torque}

    return update


def tracking_rmse(preset, shape, w, ours):
    """Start on the reference, fly with all aerodynamics on, and score from t = 3 to 3 + 2π."""
    from rotorpy.controllers.quadrotor_control import SE3Control
    from rotorpy.vehicles.multirotor import Multirotor

    first = flat_output(shape, w, 0.0)
    state = start(preset, first["x"], first["x_dot"])
    abstraction = "cmd_ctbm" if ours else "cmd_motor_speeds"
    plant = Multirotor(parameters(preset), state, control_abstraction=abstraction, aero=True)
    update = (
        our_controller(preset, shape, w, state) if ours else SE3Control(parameters(preset)).update
    )
    squares = []
    for t in np.arange(0, 3 + math.tau, STEP):
        flat = flat_output(shape, w, t)
        if t >= 3:
            squares.append(np.sum((state["x"] - flat["x"]) ** 2))
        state = plant.step(state, update(t, state, flat), STEP)
    return math.sqrt(np.mean(squares))


def plants_differ(preset, seed):
    """Return how far [m] the two plants get apart in 2 s of the same random rotor commands."""
    from rotorpy.vehicles.multirotor import Multirotor

    model, random = rd.model("quadrotor", preset=preset), np.random.default_rng(seed)
    plain = parameters(preset) | {"k_h": 0, "c_Dx": 0, "c_Dy": 0, "c_Dz": 0}
    state = start(preset, [0, 0, 1], [1, -2, 0.5])
    theirs = Multirotor(plain, state)
    x = model.state(position=state["x"], velocity=state["v"], rotor_speed=state["rotor_speeds"])
    frequencies, phases = random.uniform(3, 12, 4), random.uniform(0, 6, 4)
    gaps = []
    for k in range(1000):
        speeds = model.hover_speed * (1 + 0.03 * np.sin(frequencies * k * 0.002 + phases))
        state = theirs.step(state, {"cmd_motor_speeds": speeds}, 0.002)
        x = model.rollout(x, [theirs.f_to_TM @ (plain["k_eta"] * speeds**2)] * 2, 1e-3)[-1]
        gaps.append(np.linalg.norm(x[:3] - state["x"]))
    assert np.linalg.norm(x[:3] - [0, 0, 1]) > 1
    return np.max(gaps)
