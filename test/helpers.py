"""What many tests need."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load
from robot_dynamics.simulation.offline import OfflineDriver

ROOT = Path(__file__).resolve().parents[1]
ROBOTS = ROOT / "config" / "robots"
SIMULATED = [name for name in shipped_scenarios() if not name.startswith("external_")]
# The URDF scenarios.
JOINTED = ("arm_tracking", "arm_mpc", "arm_excitation", "ragdoll", "bouncing_ball", "twin")


def public_data(name):
    """Return the path of a public data file beside the checkout, or skip the test."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.is_file():
        pytest.skip(f"the public data file {name} is not in ../shared/data")
    return path


def stack(overrides=None, scenario="quadrotor_hover"):
    return build(load(scenario, overrides))


def robot(overrides=None, scenario="quadrotor_hover"):
    return stack(overrides, scenario).robots[""]


def simulation(overrides=None, scenario="quadrotor_hover"):
    return OfflineDriver(stack(overrides, scenario))


def distance(log, after=0.0):
    """Return the distance from the reference at each logged time from `after` on."""
    error = log.truth["position"] - log.reference["position"]
    return np.linalg.norm(error, axis=1)[log.time >= after]


def plant_outputs(overrides, duration, commands=(), scenario="quadrotor_hover"):
    """Run the plant alone, with (time, channel, signal) inputs; return its signals by channel."""
    plant = stack(overrides, scenario).plant
    plant.reset()
    commands, heard = list(commands), {channel.name: [] for channel in plant.outputs}
    for now in plant.ticks(round(duration * 1e9)):
        while commands and commands[0][0] * 1e9 < now:
            at, channel, signal = commands.pop(0)
            plant.receive(channel, signal, round(at * 1e9))
        for channel, signal in plant.update(now):
            heard[channel].append(signal)
    return heard, plant


def need_namespace(kind):
    """Skip the test unless this user may make a namespace, such as with '--net'."""
    command = ["unshare", "--map-root-user", kind, "true"]
    if not shutil.which("unshare") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"'{' '.join(command)}' does not work here")
