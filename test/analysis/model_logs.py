"""Recordings for the tests of shooting and prediction."""

import copy
import functools
import json
import tempfile
from pathlib import Path

import numpy as np
from helpers import simulation
from scipy.integrate import solve_ivp

from robot_dynamics.core.signals import JointState
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.readers.series import INPUT, Recording, Series, Topic


def recorded(scenario, overrides):
    """Return a run as it is read back from its bag, without the truth. The caller may change it."""
    return copy.deepcopy(_recorded(str(scenario), json.dumps(overrides)))


@functools.lru_cache(8)
def _recorded(scenario, overrides):
    run = simulation(json.loads(overrides), scenario)
    with tempfile.TemporaryDirectory() as folder:
        run.record(Path(folder))
        run.advance()
        assert not run.log().failure
        recording = read_recording(folder, run.stack.robots[""])
    recording.series = {k: v for k, v in recording.series.items() if "ground_truth" not in k}
    return recording


def keep(recording, **fields):
    """Drop all measurements but these fields of these topics."""
    for name, series in list(recording.series.items()):
        if name in fields:
            series.fields = {key: series.fields[key] for key in fields[name]}
        elif name != INPUT:
            del recording.series[name]
    return recording


def integrated(f, x0, times, inputs):
    """Return the states at these times by SciPy's integrator, with each input held to the next."""
    xs = [np.array(x0, dtype=float)]
    for start, end, u in zip(times, times[1:], inputs, strict=False):
        xs.append(solve_ivp(f, (start, end), xs[-1], args=(u,), rtol=1e-9, atol=1e-10).y[:, -1])
    return np.array(xs)


def made(times, inputs, topic, names, **fields):
    series = [
        Series(Topic(INPUT, JointState), times, {INPUT: inputs}),
        Series(Topic(topic, JointState, names), times, fields),
    ]
    return Recording(Path("made.csv"), {each.topic.name: each for each in series})


@functools.cache
def _swing(delay_steps, limit):
    times = np.cumsum(np.random.default_rng(0).uniform(0.01, 0.03, 600))
    times = 0.02 * np.arange(600) if delay_steps else times
    torques = 2.5 * np.sign(np.sin(2.6 * times + np.sin(0.7 * times)))
    applied = np.concatenate((np.zeros(delay_steps), np.clip(torques, -limit, limit)))

    def f(t, x, u):
        return x[1], u - 0.4 * x[1] - 9.81 * np.sin(x[0])

    return times, torques[:, None], integrated(f, (0.3, 0.0), times, applied)


def swing(delay_steps=0, limit=3.0, noise=1.0):
    """A pendulum of 1 kg and 1 m, with a damping of 0.4. Without a delay, its steps are uneven."""
    times, torques, xs = copy.deepcopy(_swing(delay_steps, limit))
    xs += np.random.default_rng(1).normal(0.0, noise * np.array((1e-3, 0.02)), xs.shape)
    return made(times, torques, "joint_states", ("pivot",), position=xs[:, :1], velocity=xs[:, 1:])
