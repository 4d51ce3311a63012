"""Recording the MPC's problems in closed loop, and solving them exactly with DAQP."""

from ctypes import c_int

import numpy as np
from helpers import simulation

from robot_dynamics.control.qp import Problem

_ARRAYS = ("P", "q", "rows", "columns", "entries", "lower", "upper")
MOVING_GAITS = ("walk", "trot", "flying_trot", "pace", "bound", "pronk", "gallop")


def walking(gait="trot", linear=None, duration=20, settle=2, **more):
    """Return the overrides of quadruped_srb for a constant command: by default the gait's usual."""
    linear = linear or {"walk": [0.3, 0], "stand": [0, 0]}.get(gait, [1, 0])
    reference = {"type": "velocity", "gait": gait, "linear": linear, **more}
    return {"reference": reference, "duration": duration, "score_after": settle, "expect": {}}


def record(overrides, every):
    """Return (problem, OSQP's first forces) for one in `every` updates of a run."""
    run = simulation(overrides, "quadruped_srb")
    mpc, recorded = run.stack.estimator_and_controllers[-1], []
    while not run.finished:
        run.advance(0.025 * every)
        if (solver := mpc.law.plan.solver).iterations:
            arrays = (getattr(solver.problem, name).copy() for name in _ARRAYS)
            recorded.append((Problem(*arrays), solver.z[:12].copy()))
    assert not run.failure and not mpc.health.counts
    return recorded


def exact_forces(problem):
    """Return the first forces of the exact solution, in body weights."""
    import daqp

    A = np.zeros((len(problem.lower), len(problem.P)))
    A[problem.rows, problem.columns] = problem.entries
    sense = np.where(problem.lower == problem.upper, 5, 0).astype(c_int)
    z, _, status, _ = daqp.solve(
        np.diag(problem.P), problem.q, A, problem.upper, problem.lower, sense
    )
    assert status > 0
    return z[:12]


def worst_force_error(overrides, every):
    recorded = record(overrides, every)
    errors = [(forces - exact_forces(problem)).reshape(4, 3) for problem, forces in recorded]
    return np.linalg.norm(errors, axis=2).max()
