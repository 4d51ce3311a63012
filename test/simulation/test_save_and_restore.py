"""A restored run must equal, to the last digit, a run that was never saved."""

import collections
import copy
import dataclasses
import functools
import gc
import logging
import pickle
import random
import tracemalloc

import numpy as np
import pytest
from helpers import ROOT, SIMULATED
from same_runs import assert_same, readings

import robot_dynamics as rd
from robot_dynamics.control import qp
from robot_dynamics.simulation.stepping.checkpoint import Checkpoint

QUICK = ("quadrotor_wind", "quadruped_srb", "bouncing_ball")


@dataclasses.dataclass(slots=True)
class Memory:
    total: float = 0.0


def counter():
    count = 0

    def step():
        nonlocal count
        count += 1
        return count

    return step


class Forgetful(rd.Controller):
    def reset(self):
        super().reset()
        self.rng, self.legacy = np.random.default_rng(1), np.random.RandomState(2)
        self.gauss, self.count = random.Random(3).gauss, counter()
        self.seen, self.window, self.memory = [], collections.deque(maxlen=5), Memory()
        self.table = np.zeros((2, 2), order="F")
        self.row = self.table[1]
        self.nested = collections.defaultdict(list, sets={0})
        self.logger = logging.getLogger("forgetful")

    def command(self, t, x):
        self.seen.append(x)
        self.window.append(x[0])
        self.row += 0.01 * x[:2]
        self.memory.total += 0.01 * x[1]
        self.nested["sets"].add(round(100 * x[0]))
        self.nested[len(self.seen) % 3].append(t)
        if t > 0.5:
            self.late = getattr(self, "late", 0.0) + 0.01
        noise = self.rng.normal() + self.legacy.normal() + self.gauss(0, 1)
        counts = self.count() + len(self.nested["sets"]) + len(self.nested[0])
        memory = sum(self.window) + self.memory.total + self.seen[len(self.seen) // 2][0]
        return 0.1 * (noise - memory + getattr(self, "late", 0) + 1e-3 * counts) - self.table[1]


class Lagging(rd.Sensor):
    outputs = ("x [m]",)

    def measure(self, states):
        return states.x[:, 0]

    def add_errors(self, values, noise, memory, dt):
        self.last = 0.5 * (getattr(self, "last", 0.0) + values)
        return self.last + 0.01 * noise(self.name, 1)


class Generating(rd.Controller):
    def reset(self):
        super().reset()
        self.plan = ([k, 0] for k in range(10**6))

    def command(self, t, x):
        return next(self.plan)


def disturb(sim, size):
    """Send every live input that the first robot takes."""
    prefix = f"{sim.robots[0]}/" if sim.robots else ""
    blocks = sim.model.space.blocks
    fields = {
        "goal_pose": {"position": [size, 1, 0]},
        "cmd_vel": {"linear": 0.3 * size, "angular": 0.2},
        "trajectory": {"positions": [[0, size, 1], [1, 1, 2]]},
        "joint_trajectory": {"positions": np.full(len(sim.model.joint_names), 0.1 * size)},
        "gait": {"text": "walk" if size > 1 else "trot"},
        "push": {"force": [size, 0, 0], "torque": [0, 0, 0.01]},
        "shift": {next(name for name in blocks if name != "orientation"): 0.01 * size},
    }
    for name in sim.inputs:
        if name.startswith(prefix):
            sim.send(name, **fields[name.removeprefix(prefix)])


def assert_branches_repeat(make, span, act=disturb):
    """Follow two branches in new simulations, and then in one that jumps between them."""

    def start(sim):
        sim.advance(0.7 * span)
        act(sim, 0.5)  # What this sends is still under way at the save.
        sim.advance(0.0105)

    def finish(sim, size):
        sim.advance(0.3 * span)
        if size:
            act(sim, size)
        sim.advance(0.7 * span)
        return {"log": sim.log(), **readings(sim)}

    wanted = []
    for size in (0, 2):
        start(sim := make())
        wanted.append(finish(sim, size))
    assert str(wanted[0]["truth"]) != str(wanted[1]["truth"])

    start(sim := make())
    fork, at_fork = sim.save(), readings(sim)
    act(sim, 3)
    finish(sim, 1)
    sim.restore(fork)
    assert_same(readings(sim), at_fork)
    assert_same(finish(sim, 2), wanted[1])
    end = sim.save()
    sim.reset()
    sim.advance(0.2 * span)
    gc.collect()
    sim.restore(fork)
    assert_same(finish(sim, 0), wanted[0])
    sim.restore(end)
    assert_same({"log": sim.log(), **readings(sim)}, wanted[1])


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in SIMULATED],
)
def test_branches_of_each_shipped_scenario_repeat(name):
    assert_branches_repeat(lambda: rd.Simulation(name, {"duration": None}), 1.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATED)
def test_a_whole_run_with_detours_and_a_reset_is_that_of_simulate(name):
    changes = {"duration": 10} if name == "quadruped_teleop" else {}
    sim, wanted = rd.Simulation(name, changes), rd.simulate(name, changes)
    disturb(sim, 1)
    sim.advance(0.3)
    sim.reset()
    while not sim.finished:
        saved = sim.save()
        disturb(sim, 2)
        sim.advance(sim.duration / 20)
        sim.restore(saved)
        sim.advance(sim.duration / 6.7)
    assert_same(sim.log(), wanted)


def test_late_and_lost_samples_and_delayed_commands_are_restored():
    changes = {
        "sensors.odom": {"delay": 0.08, "dropout": 0.3},
        "sensors.imu": {"delay": 0.004, "dropout": 0.1},
        "model.command_delay": 0.015,
        "events": [{"at": 1.0, "parameters": {"mass": 0.6}}],
    }
    assert_branches_repeat(lambda: rd.Simulation("quadrotor_hover", changes), 1.0)


def test_a_solver_whose_penalty_and_scaling_osqp_adapts_is_restored():
    def solutions(seed):
        rng, found = np.random.default_rng(seed), []
        for _ in range(5):
            problem.q[:] = rng.normal(size=4) * 10 ** rng.uniform(-2, 2)
            problem.entries[:] = rng.normal(size=24)
            assert solver.solve()
            found.append(solver.z.copy())
        return np.array(found)

    rows, columns = np.divmod(np.arange(24), 4)
    P, bounds = np.array([1.0, 3.0, 0.1, 1e4]), np.outer((-1.0, 1.0), np.ones(6))
    problem = qp.Problem(P, np.zeros(4), rows, columns, np.ones(24), *bounds)
    solver = qp.Solver(problem, eps_abs=1e-9, eps_rel=1e-9, max_iter=100_000)
    solutions(0)
    saved, wanted = Checkpoint(solver), solutions(1)
    solutions(2)
    saved.restore()
    assert_same(solutions(1), wanted)


def test_a_held_command_and_its_barrier_are_restored():
    changes = {
        "controller": [{"type": "external"}, {"type": "barrier"}],
        "initial": {"position": [3.5, 0.8], "velocity": [1, 0]},
        "reference": None,
    }
    make = functools.partial(rd.Simulation, "safe_braking", changes)
    assert_branches_repeat(make, 1.0, lambda sim, size: sim.command([2.0, 0.1 * size]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fan", "complementary", "helix", "rangefinder", "boat", "blimp"])
def test_branches_of_each_example_of_a_users_part_repeat(name):
    (path,) = ROOT.glob(f"examples/*/{name}.yaml")
    assert_branches_repeat(lambda: rd.Simulation(path, {"duration": None}), 1.0)


def test_the_attributes_of_a_users_parts_are_restored():
    changes = {
        "controller": {"type": Forgetful},
        "sensors.lagging": {"type": Lagging, "delay": 0.03},
    }
    assert_branches_repeat(lambda: rd.Simulation("safe_braking", changes), 0.6)


def test_a_generator_is_refused_by_name():
    sim = rd.Simulation("safe_braking", {"controller": {"type": Generating}})
    sim.advance(0.1)
    with pytest.raises(rd.InputError, match="generator in 'plan'"):
        sim.save()
    assert sim.log().time[-1] == 0.1


def test_a_log_from_the_disk_and_from_memory_is_whole():
    sim = rd.Simulation("quadrotor_hover", {"duration": 12})
    sim.advance(6.0)
    early, saved = sim.log(), sim.save()
    kept = copy.deepcopy(early)
    sim.send("goal_pose", position=[2, 0, 1])
    sim.advance(5.0)
    sim.restore(saved)
    sim.advance(6.0)
    assert_same(sim.log(), rd.simulate("quadrotor_hover", {"duration": 12}))
    assert_same(early, kept)


def test_a_save_does_not_grow_with_the_run_and_rollouts_leave_nothing():
    def growth(work):
        gc.collect()
        tracemalloc.start()
        kept = work()  # noqa: F841
        gc.collect()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    def rollouts():
        for _ in range(10):
            sim.advance(2.0)
            sim.restore(saved)

    sim = rd.Simulation("quadrotor_hover", {"duration": None})
    sim.advance(15.0)  # By then the filter's history has its full length.
    sim.save()
    early = growth(sim.save)
    sim.advance(40.0)
    assert growth(sim.save) < 1.05 * early
    saved = sim.save()
    assert growth(rollouts) < 0.05 * early


def test_a_saved_state_stays_with_its_simulation():
    sim, other = (rd.Simulation("quadrotor_hover") for _ in range(2))
    saved = sim.save()
    with pytest.raises(rd.InputError, match="another Simulation"):
        other.restore(saved)
    with pytest.raises(rd.InputError, match=r"what save\(\) has returned"):
        sim.restore(None)
    for each in (saved, sim):
        with pytest.raises(rd.InputError, match="pickled"):
            pickle.dumps(each)
    other.advance(0.5)
    before = readings(other)
    sim.restore(copy.deepcopy(saved))
    assert_same(readings(other), before)
