"""The public names as they are now. Run this file to add new ones to promised/names.txt."""

import ast
import importlib
import inspect
import runpy
import typing
from pathlib import Path

import robot_dynamics as rd
from robot_dynamics.cli.main import commands
from robot_dynamics.core import registry
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.core.settings import Settings
from robot_dynamics.results.metrics import METRICS
from robot_dynamics.ros.environment import EXECUTABLES
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.schema import Scenario
from robot_dynamics.scenario.source import load

PROMISED = Path(__file__).with_name("promised")
ROOT = PROMISED.parents[1]
API = runpy.run_path(str(ROOT / "docs" / "make_api.py"))  # All that its page shows is promised.
# Between them, these use every kind of channel.
WIRED = (
    "quadrotor_hover quadruped_trot quadruped_teleop twin safe_braking racing diff_drive_base"
    " pendulum_swingup external_ekf"
)


def arguments(name, function):
    """An argument that can be given by position must keep its place."""
    for place, given in enumerate(inspect.signature(function).parameters.values()):
        where = f" at {place}" * (given.kind == given.POSITIONAL_OR_KEYWORD)
        yield f"python {name}({given.name}{where})"


def python():
    for name in rd.__all__:
        yield f"python {name}"
        if API["is_called"](name):
            yield from arguments(name, getattr(rd, name))
    robot = build(load("quadrotor_hover")).robots[""]
    controller = robot.estimator_and_controllers[-1]
    controller.reset()
    examples = {
        "Model": rd.model("pendulum"),
        "Robot": rd.Robot.from_urdf(ROOT / "config" / "robots" / "arm.urdf"),
        "Simulation": rd.Simulation("quadrotor_hover"),
        "Batch": rd.Batch(rd.model("pendulum"), 1),
        "Controller": controller,
        "Reference": robot.reference,
        "Estimator": rd.Estimator(None, robot.model, {}, 0.01),
        "Sensor": robot.plant.sensors["imu"],
        "Actuator": rd.Actuator,
        "Log": rd.simulate("quadrotor_hover", {"duration": 0.1}),
    }
    for owner, names in API["MEMBERS"].items():
        for name in names.split():
            member = getattr(examples[owner], name)
            yield f"python {owner}.{name}"
            if inspect.ismethod(member):
                yield from arguments(f"{owner}.{name}", member)


def command_line():
    for name, command in commands.commands.items():
        yield f"command {name}"
        yield from (f"command {name} {o}" for p in command.params for o in p.opts if o[0] == "-")


def blocks_in(annotation):
    if inspect.isclass(annotation) and not typing.get_args(annotation):
        return [annotation] if issubclass(annotation, Settings) else []
    return [block for inner in typing.get_args(annotation) for block in blocks_in(inner)]


def keys(schema):
    for key, field in schema.model_fields.items():
        yield key
        yield from (f"{key}.{k}" for block in blocks_in(field.annotation) for k in keys(block))


def scenarios():
    yield from (f"scenario {name}" for name in shipped_scenarios())
    yield from (f"metric {name}" for name in METRICS)
    yield from (f"key {key}" for key in keys(Scenario))
    for kind, types in registry.TYPES.items():
        if kind == "family":  # No scenario names one.
            continue
        for name, target in types.items():
            module, _, class_name = target.partition(":")
            found = getattr(importlib.import_module(f"robot_dynamics.{module}"), class_name)
            yield f"{kind} {name}"
            schema = found.Parameters if kind == "model" else found.Settings
            yield from (f"{kind} {name} {key}" for key in keys(schema))


def declared(module, table):
    """Return the keys of a table in a module that cannot be imported without ROS."""
    tree = ast.parse((ROOT / "robot_dynamics" / "ros" / module).read_text(encoding="utf-8"))
    found = next(n for n in tree.body if ast.unparse(n).startswith((f"{table} ", f"{table}:")))
    return [key.value for key in found.value.keys]


def ros():
    yield from (f"executable {name}" for name in EXECUTABLES)
    yield from (f"launch {path.name}" for path in ROOT.glob("launch/*.launch.py"))
    yield from (f"launch {name}:=" for name in declared("launching.py", "_ARGUMENTS"))
    for module in ("startup.py", "viewer.py"):
        yield from (f"parameter {name}" for name in declared(module, "_OPTIONS"))
    for part in (part for name in WIRED.split() for part in build(load(name)).parts):
        yield f"node {part.name}"
        for channel in (*part.inputs, *part.outputs):
            yield f"topic {channel.name} {channel.signal.layout.message}"


def present():
    return {*python(), *command_line(), *scenarios(), *ros()}


def promised():
    return set((PROMISED / "names.txt").read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    names = sorted(promised() | present())
    (PROMISED / "names.txt").write_text("\n".join(names) + "\n", encoding="utf-8")
