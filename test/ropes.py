"""Scenarios with cables, and the catenary."""

import numpy as np
from scipy.optimize import brentq

import robot_dynamics as rd

HOOK = [2.0, 0.0, 2.0]


def rope(mass=0.1, **keys):
    return {"cable": {"length": 1.0, "links": 20, "start": HOOK} | keys, "mass": mass}


def ball(mass, position):
    return {"sphere": 0.04, "mass": mass, "position": position}


def simulate(duration, more=None, **objects):
    scenario = {"model": "urdf", "controller": "none", "estimator": "truth", "duration": duration}
    log = rd.simulate(scenario | {"world": {"objects": objects}} | (more or {}))
    assert log.passed, log.failure
    return log


def off_the_catenary(points):
    """Return the largest distance from the catenary between level ends, over its sag."""
    length, width = (
        np.linalg.norm(np.diff(points, axis=0), axis=1).sum(),
        np.ptp(points[[0, -1], 0]),
    )
    a = brentq(lambda a: 2 * a * np.sinh(0.5 * width / a) - length, 0.01, 100.0)
    s = np.linspace(-0.5 * length, 0.5 * length, len(points))
    curve = np.column_stack((a * np.arcsinh(s / a), 0 * s, np.hypot(a, s)))
    return np.linalg.norm(points - points[0] - curve + curve[0], axis=1).max() / np.ptp(curve[:, 2])
