import gc
import select
import signal
import subprocess
import sys
from subprocess import PIPE

import mpc_problems
import numpy as np
import pytest
from helpers import simulation
from mpc_problems import MOVING_GAITS, walking
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

import robot_dynamics as rd
from robot_dynamics.control.qp import NO_BOUND, SETTINGS, Problem, Solver, default_settings
from robot_dynamics.planning.gaits import Gait
from robot_dynamics.robots.legged.control.contacts import ContactSchedule
from robot_dynamics.robots.legged.control.horizon import Horizon
from robot_dynamics.robots.legged.control.plan import Plan
from robot_dynamics.robots.legged.control.problem import MpcProblem
from robot_dynamics.robots.legged.control.rotation_flow import discretise_rotation
from robot_dynamics.robots.legged.control.settings import Weights

PUSHED = walking("trot", [0, 0], 3, step_in_place=True) | {
    "events": [{"at": 1, "push": [0, 40, 0]}]
}
RUNS = {gait: walking(gait, duration=2) for gait in ("stand", *MOVING_GAITS)}
RUNS |= {"fast": walking("trot", [3, 0], 2), "pushed": PUSHED}
STIFF = {"orientation": [200, 200, 200], "position": [100, 2000]}
RUNS["stiff"] = RUNS["trot"] | {"controller.weights": STIFF}
RUNS["cheap forces"] = RUNS["trot"] | {"controller.weights": {"force": 1e-3}}


@pytest.mark.parametrize("every", [11, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("run", RUNS)
def test_first_forces_are_within_one_percent_of_the_exact_solution(run, every):
    pytest.importorskip("daqp")
    assert mpc_problems.worst_force_error(RUNS[run], every) < 0.01


def test_the_rotation_is_discretised_exactly():
    w, J, work = np.array([0.2, -0.3, 1.5]), np.array([0.13, 0.38, 0.41]), np.zeros((6, 6, 6))
    discretise_rotation(tuple(w), tuple(J), 0.15, work)
    hat, M = (lambda v: np.cross(np.eye(3), v)), np.zeros((12, 12))
    M[:3, :3], M[:3, 3:6], M[:6, 6:] = -hat(w), np.eye(3), np.eye(6)
    M[3:6, 3:6] = (hat(J * w) - hat(w) * J) / J[:, None]
    assert_allclose(np.hstack(work[:2]), expm(0.15 * M)[:6], atol=1e-11)


@pytest.mark.parametrize("yaw", [0.0, 2.0])
def test_a_stage_predicts_the_nonlinear_plant(yaw):
    """Turning at 3 rad/s and tilted, off the reference by a little, under uneven forces."""
    dog, tick, h = rd.model("quadruped_srb"), 0.025, 0.29
    T, attitude = dog.time_unit, lambda t: Rotation.from_euler("xyz", [0.1, -0.1, yaw + 3 * t])
    reference = np.array([[t, 0, h, 1, 0, 0, 0.1, -0.1, yaw + 3 * t, 3] for t in (0, tick)])
    spin = attitude(0).inv().apply([0, 0, 3])
    start = {"orientation": (attitude(0) * Rotation.from_rotvec([0.02, 0.01, 0])).as_quat()}
    x = dog.start(start | {"velocity": [1.1, 0.1, 0], "angular_velocity": spin + 0.1}, 0)
    forces = np.array([[5, 0, 50], [0, 4, 30], [-3, 2, 35], [0, 0, 40.0]])
    after = dog.rollout(x, [np.r_[forces.ravel(), 1, np.zeros(16)]] * 25, 1e-3)[-1]

    horizon = Horizon(1, tick, dog.p, np.zeros((4, 3)))
    problem = MpcProblem(horizon, np.ones(12), 1.0)
    prediction = np.array([np.r_[s[:3], s[7:10], yaw + 3 * t] for s, t in ((x, 0), (after, tick))])
    horizon.reference[:], horizon.prediction[:] = reference, prediction
    horizon.footholds[:], horizon.shares[:] = x[13:25].reshape(4, 3), 1.0
    problem.update(x[:13])
    A = np.zeros((32, 24))
    A[problem.rows, problem.columns] = problem.entries
    error = problem.upper[:12] - A[:12, :12] @ forces.ravel() / dog.weight

    turn = (attitude(tick).inv() * Rotation.from_quat(after[3:7])).as_rotvec()
    assert_allclose(error[:3], turn, atol=5e-4)
    # The 0.02 rad by which the body is off the reference turns the moment by as much.
    change = np.linalg.norm(after[10:13] - x[10:13])
    assert change > 0.1 and np.linalg.norm(error[3:6] / T - (after[10:13] - spin)) < 0.02 * change
    assert_allclose(error[6:9] * h, after[:3] - reference[1, :3], atol=1e-12)
    assert_allclose(error[9:] * h / T, after[7:10] - reference[1, 3:6], atol=1e-12)


@pytest.mark.parametrize("count", [2, 3, 6])
def test_any_number_of_feet_hold_a_body_in_static_balance(count):
    body, angles = rd.model("quadruped_srb"), 2 * np.pi * np.arange(count) / count
    hips = 0.2 * np.column_stack((np.cos(angles), np.sin(angles), 0 * angles))
    x = body.start({"position": [0.02, 0, 0]}, 0)[:13]  # Off the middle of its feet.
    plan = Plan(horizon := Horizon(16, 0.025, body.p, hips))
    plan.set_weights(Weights(force=1e-4))
    horizon.reference[:, :3] = x[:3]
    horizon.begin(hips)
    stand = Gait.model_construct(period=0.3, duty=1.0, offsets=(0.0,) * count)
    assert plan.solve(x, 0, ContactSchedule([stand], 0.025, 16))
    plan.accept()
    forces = horizon.forces[0]
    assert_allclose(forces.sum(axis=0), (0, 0, body.weight), atol=0.01 * body.weight)
    # Equal shares would leave a moment of 0.02 m times the weight.
    assert_allclose(np.cross(hips - x[:3], forces).sum(axis=0), 0, atol=0.002 * body.weight)


def test_settings_lie_where_osqp_has_them():
    from osqp import ext_builtin

    ext_builtin.osqp_set_default_settings(theirs := ext_builtin.OSQPSettings())
    (ours,) = default_settings()
    shown = [name for name in SETTINGS.names if hasattr(theirs, name)]
    assert shown[-1] == SETTINGS.names[-1] and len(shown) > 25
    for name in shown:
        value = getattr(theirs, name)
        assert ours[name] == getattr(value, "value", value), name


def test_a_steady_gait_takes_one_or_two_iterations():
    run, counts = simulation(walking(duration=3), "quadruped_srb"), []
    run.advance(1)
    while not run.finished:
        run.advance(0.025)
        counts.append(run.stack.estimator_and_controllers[-1].law.plan.solver.iterations)
    assert set(counts) <= {1, 2}


def box():
    """Minimise ½ z² - z for 0 ≤ z ≤ 0.5, with a second row that can contradict it."""
    rows, columns = np.array([0, 1]), np.array([0, 0])
    return Problem(
        np.ones(1),
        -np.ones(1),
        rows,
        columns,
        np.ones(2),
        np.array([0, -NO_BOUND]),
        np.array([0.5, 9]),
    )


@pytest.mark.parametrize(
    ("field", "index", "value"),
    [
        ("q", 0, np.nan),
        ("entries", 1, np.inf),
        ("upper", 0, np.nan),
        ("upper", 0, -1),
        ("upper", 1, -1),
    ],
)
def test_a_bad_problem_fails_and_does_not_spoil_the_next(field, index, value):
    problem = box()
    solver, array = Solver(problem, eps_abs=1e-7, eps_rel=1e-7), getattr(problem, field)
    good, array[index] = array[index], value
    assert not solver.solve() and solver.failure
    array[index] = good
    assert solver.solve() and not solver.failure and solver.z == pytest.approx(0.5)


@pytest.fixture
def ctrl_c():
    """A process that sends SIGINT to this one for each byte that it reads, and then answers."""
    code = """
import os, random, time
random.seed(0)
while os.read(0, 1):
    time.sleep(random.uniform(0, 0.002))
    os.kill(os.getppid(), 2)
    os.write(1, b".")
"""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job may ignore it.
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    with subprocess.Popen([sys.executable, "-c", code], 0, stdin=PIPE, stdout=PIPE) as sender:
        yield sender
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    signal.signal(signal.SIGINT, handler)


def test_ctrl_c_is_not_lost_in_a_solve(ctrl_c):
    # OSQP looks for it as an iteration begins. In a solve of one iteration, most come after that.
    n = 3000
    diagonal, ones = np.arange(n), np.ones(n)
    solver = Solver(Problem(ones, -ones, diagonal, diagonal, ones, 0 * ones, ones), max_iter=1)
    solver.solve()
    gc.collect()  # The compiler's leftovers have finalisers, which would swallow the exception.
    for _ in range(100):
        with pytest.raises(KeyboardInterrupt):
            ctrl_c.stdin.write(b".")
            while not select.select([ctrl_c.stdout], [], [], 0)[0]:
                solver.solve()
            for _ in range(10):
                solver.solve()
        ctrl_c.stdout.read(1)
