"""The tools for any model beside plain NumPy and FilterPy, in alternating rounds."""

import numpy as np
from helpers import simulation
from rounds import race
from updates import time_updates

import robot_dynamics as rd
from robot_dynamics.estimation.kalman.kalman import Kalman
from robot_dynamics.estimation.kalman.process_model import Belief, ProcessModel

DT = 0.01


def rollouts():
    car, x0 = rd.model("kinematic_bicycle", wheelbase=2.6), np.array([0, 0, 0, 5.0])
    us = np.random.default_rng(0).normal(0, 0.2, (1000, 2))

    def f(x, u):
        return np.array([x[3] * np.cos(x[2]), x[3] * np.sin(x[2]), x[3] * np.tan(u[1]) / 2.6, u[0]])

    def plain():
        xs = np.empty((len(us) + 1, 4))
        xs[0] = x = x0
        for k, u in enumerate(us):
            a = f(x, u)
            b = f(x + DT / 2 * a, u)
            c = f(x + DT / 2 * b, u)
            xs[k + 1] = x = x + DT / 6 * (a + 2 * b + 2 * c + f(x + DT * c, u))
        return xs

    np.testing.assert_allclose(car.rollout(x0, us, DT), plain(), atol=1e-9)
    ours, theirs, ratio = race(lambda: car.rollout(x0, us, DT), plain)
    measured = f"{1e3 * ours:.2f} ms; NumPy {1e3 * theirs:.1f} ms; {ratio:.0f} times"
    return "1,000 RK4 steps of a kinematic bicycle", measured, "≥ 50 times"


def filter_steps(name, x0, u, steps=500):
    """Ours integrates, differentiates and discretises the noise. FilterPy is handed F and Q."""
    from filterpy.kalman import ExtendedKalmanFilter

    model = rd.model(name)
    n, x0, u = model.nx, np.array(x0, dtype=float), np.array(u, dtype=float)
    H, R, density = np.eye(n)[:3], 1e-2 * np.eye(min(n, 3)), 0.1 * np.eye(n)
    zs = model.rollout(x0, np.tile(u, (steps, 1)), DT)[1:, :3]
    kalman, peer = Kalman(ProcessModel(model)), ExtendedKalmanFilter(n, len(H))
    peer.F, peer.R = model.linearize(x0, u, DT)[0], R
    peer.Q = model.noise_covariance(x0, u, DT, density)

    def ours():
        belief = Belief(x0, np.eye(n))
        for z in zs:
            belief = kalman.predict(belief, u, density, DT)
            belief, _ = kalman.correct(belief, z - belief.x[:3], H, R)

    def theirs():
        peer.x, peer.P = x0.copy(), np.eye(n)
        for z in zs:
            peer.predict()
            peer.update(z, lambda x: H, lambda x: x[:3])

    mine, other, ratio = race(ours, theirs)
    measured = f"{1e6 * mine / steps:.1f} µs; FilterPy {1e6 * other / steps:.0f} µs"
    return f"EKF step, {name}, {n} states", f"{measured}; {ratio:.1f} times", "≥ 5 times"


def update_times(scenario, index):
    """Return how long a part takes to update in an offline run, and its period, in ms."""
    run = simulation(scenario=scenario)
    part = run.stack.estimator_and_controllers[index]
    part.prepare()
    run.reset()
    return 1e3 * np.array(time_updates(run, part)), part.period / 1e6


def rows():
    yield rollouts()
    yield filter_steps("pendulum", [1, 0], [0.5])
    yield filter_steps("kinematic_bicycle", [0, 0, 0, 5], [0, 0.1])
    yield filter_steps("dynamic_bicycle", [0, 0, 0, 15, 0, 0], [0, 0.02])
    for scenario in ("dubins_tour", "bicycle_path", "spacecraft", "racing"):
        times, period = update_times(scenario, 1)
        measured = "{:.1f} and {:.1f} ms".format(*np.percentile(times, (50, 99)))
        yield f"MPC in {scenario}, median and p99", measured, f"p99 < {period / 2:g} ms"
    times, period = update_times("range_localization", 0)
    measured = "{:.1f} and {:.1f} ms".format(*np.percentile(times, (50, 99)))
    yield "5,000 particles, median and p99", measured, f"< {period:g} ms"
