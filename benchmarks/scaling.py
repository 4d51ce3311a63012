"""What ten times the duration, path length, robots or joints cost, in CPU time of this process.

A run is all of: reading and building the scenario, the loop, the bag, the metrics and saving.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from urdf_text import chain, limbs, write

import robot_dynamics as rd
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load
from robot_dynamics.simulation.offline import OfflineDriver

TIMES = 10
OBSTACLES = [{"center": [3, 0], "radius": 0.5}, {"center": [-2, 2], "radius": 0.5}]


def lasting(seconds, **others):
    return lambda scale, folder: {"duration": seconds * scale, **others}


def following(header, points):
    """The run lasts until the path's end, so a step whose cost grows with the path shows too."""

    def overrides(scale, folder):
        path = folder / "path.csv"
        np.savetxt(path, np.column_stack(points(scale)), delimiter=",", header=header, comments="")
        return {"reference.path": str(path)}

    return overrides


def team(**others):
    return lambda scale, folder: {"robots": 8 * scale, **others}


def slalom(scale):
    x = np.arange(0.0, 120 * scale, 2.0)
    return x, 2.5 * np.sin(x / 8)


def circuit(scale):
    """A ring of 900 m with six bends each way, or a longer one with more of the same bends."""
    angle = np.linspace(0, 2 * np.pi, 180 * scale, endpoint=False)
    radius = 130 * scale + 16 * np.cos(6 * scale * angle)
    return radius * np.cos(angle), radius * np.sin(angle), 5 + 0 * angle, 5 + 0 * angle


def waypoints(scale):
    i = np.arange(10 * scale)
    return 1.5 * i, 1.5 * (i % 2), 1.3 + 0.3 * np.sin(i)


def trajectory(scale):
    t = np.arange(0, 20 * scale, 0.01)
    return t, np.sin(t), np.sin(0.7 * t), 1 + 0.3 * np.sin(0.4 * t)


WALKING = {"reference.commands": [{"at": 2, "linear": [0.7, 0], "angular": 0.3}]}
FILTERED = {"controller": [{"type": "consensus"}, {"type": "barrier"}], "obstacles": OBSTACLES}
CASES = {
    "duration of a quadrotor's flight": ("quadrotor_figure8", lasting(20)),
    "duration of a URDF quadruped's trot": ("quadruped_trot", lasting(20, **WALKING)),
    "duration of a race": ("racing", lasting(40)),
    "length of a car's path": ("bicycle_path", following("x,y", slalom)),
    "length of a race track": ("racing", following("x,y,w_tr_right,w_tr_left", circuit)),
    "waypoints": ("quadrotor_waypoints", following("x,y,z", waypoints)),
    "length of a 100 Hz trajectory": ("quadrotor_waypoints", following("t,x,y,z", trajectory)),
    "robots in a formation": ("formation", team()),
    "robots with barrier filters": ("formation", team(**FILTERED)),
}


def cost(scenario, overrides, scale, **others):
    """Return the CPU time [s] of one run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        changes = overrides(scale, folder) | others
        began = time.process_time()
        simulation = OfflineDriver(build(load(scenario, changes)))
        simulation.stack.source.save(folder)
        simulation.record(folder)
        simulation.advance()
        log = simulation.log()
        log.save(folder)
        spent = time.process_time() - began
    assert not log.failure, log.failure
    return spent


def row(what):
    """The usual size runs before and after the large one, in case the machine's speed drifts."""
    case = CASES[what]
    cost(*case, 1, duration=3)
    before, large, after = ([cost(*case, scale) for scale in s] for s in ((1, 1), (TIMES,), (1, 1)))
    usual = statistics.mean(before + after)
    measured = f"{large[0] / usual:.1f} ({large[0]:.1f} s against {usual:.2f} s)"
    return f"ten times the {what}, times the CPU time", measured, "≤ 12"


def hanging(count):
    return limbs(count, count)


def on_stops(count):
    """Return a hanging chain whose joints all start 1 mrad from their lower limits."""
    return [element.replace('lower="-2"', 'lower="-0.001"') for element in hanging(count)]


SWINGING = {"controller": "none", "initial.joint_position.j1": 0.1}
FLOATING, DRY = {"model.floating": True}, {"model.joint_friction": 0.1}
# A robot's elements for a number of joints, and the overrides.
SHAPES = {
    "a chain": (chain, {}),
    "a chain on joint targets": (chain, {"controller": "joint_targets"}),
    "a limp chain that hangs": (hanging, SWINGING),
    "a chain with dry friction": (chain, DRY),
    "a limp chain with dry friction": (hanging, SWINGING | DRY),
    "a limp chain on its end stops": (on_stops, SWINGING),
    "limbs of five": (lambda n: limbs(n, 5), {}),
    "limbs of five with dry friction": (lambda n: limbs(n, 5), DRY),
    "a floating chain in the air": (chain, FLOATING | {"plant.ground": None, "model.gravity": 0}),
    "floating limbs of three on the ground": (lambda n: limbs(n, 3), FLOATING),
}


def joints_ratio(shape, rounds=3, **others):
    """Return the CPU time of `rd.simulate` with 200 joints over that with 20, and both times [s].

    A floating base takes six of a scenario's 200 coordinates, so its robot has 190 and 19 joints.
    """
    elements, overrides = SHAPES[shape]
    few = 19 if "model.floating" in overrides else 20
    with tempfile.TemporaryDirectory() as name:
        scenario = Path(name, "scenario.yaml")
        scenario.write_text("model: {type: urdf, path: robot.urdf}")

        def spent(joints):
            write(Path(name), *elements(joints))
            began = time.process_time()
            log = rd.simulate(scenario, overrides | others)
            assert not log.failure, log.failure
            return time.process_time() - began

        spent(few)
        times = np.array([(spent(few), spent(TIMES * few), spent(few)) for _ in range(rounds)])
    small, large = times[:, ::2].mean(axis=1), times[:, 1]
    return np.median(large / small), np.median(large), np.median(small)


def joints_row(shape):
    measured = "{:.1f} ({:.1f} s against {:.2f} s)".format(*joints_ratio(shape))
    return f"ten times the joints of {shape}, times the CPU time", measured, "≤ 15"


def rows():
    yield from map(row, CASES)
    yield from map(joints_row, SHAPES)
