"""Write docs/reference/settings.md from the declarations: `python docs/make_settings.py`."""

import importlib
import inspect
import json
from pathlib import Path

from robot_dynamics import Controller
from robot_dynamics.core import registry
from robot_dynamics.core.settings import Settings, is_live, unit_of
from robot_dynamics.estimation.settings import Unknown
from robot_dynamics.estimation.twin_settings import TwinSettings
from robot_dynamics.planning.gaits import Gait
from robot_dynamics.plant.settings import Event, PlantSettings, Wind
from robot_dynamics.results.metrics import METRICS
from robot_dynamics.robots.articulated.references import Waypoint
from robot_dynamics.robots.legged.control.settings import Weights
from robot_dynamics.robots.legged.references.walking_settings import Command
from robot_dynamics.scenario.schema import Obstacle, RosSettings, Scenario, TruthSettings
from robot_dynamics.sensors.sensor import SensorSettings
from robot_dynamics.world.settings import ObjectSettings, WorldSettings
from robot_dynamics.world.terrain import Box, Ground

PAGE = Path(__file__).parent / "reference" / "settings.md"
INTRODUCTION = """# Settings

Every key of a [scenario](scenario_file.md), and every metric. `docs/make_settings.py` writes
this page from the code. A key marked *live* can change while its node runs, with `ros2 param set`.
"""
METRICS_NOTE = """BLOCK is any state block, such as `position`; a free body is scored
on position, heading and velocity. Metrics leave out the time before `score_after`, except where
they say otherwise and for a free body's estimate. With several robots each is the worst robot's,
and `nees` is the mean.
"""


def sections():
    yield "Top level", Scenario
    for kind, types in registry.TYPES.items():
        if kind == "family":  # No scenario names one.
            continue
        names = {}
        for key, target in types.items():
            family, _, name = key.rpartition("/")
            module, _, class_name = target.partition(":")
            found = getattr(importlib.import_module(f"robot_dynamics.{module}"), class_name)
            schema = found.Parameters if kind == "model" else found.Settings
            if schema is Controller.Settings:  # It adds none, so its class says what it does.
                schema = type(name, (schema,), {"__doc__": found.__doc__})
            names.setdefault((family, schema), []).append(f"`{name}`")
        for (family, schema), spellings in names.items():
            yield f"{kind}: {', '.join(spellings)}{f' ({family} robots)' * bool(family)}", schema
        if kind == "reference":
            yield from (("reference.commands", Command), ("reference.gaits", Gait))
            yield "reference.points", Waypoint
        if kind == "sensor":
            yield "sensor: your own class", SensorSettings
        if kind == "controller":
            yield "controller.weights", Weights
        if kind == "estimator":
            yield "estimator: `truth`", TruthSettings
            yield "estimator.parameters.NAME", Unknown
    yield from (("world", WorldSettings), ("world.objects.NAME", ObjectSettings))
    yield from (("plant", PlantSettings), ("plant.wind", Wind))
    yield from (("plant.ground", Ground), ("plant.ground.boxes", Box))
    yield "twin", TwinSettings
    yield from (("events", Event), ("obstacles", Obstacle), ("ros", RosSettings))


def default(field):
    if field.is_required():
        return "required"
    unsaid = isinstance(field.default, Settings) or field.default in (None, "", (), {})
    value = round(field.default, 6) if isinstance(field.default, float) else field.default
    return "" if unsaid else json.dumps(value).strip('"')


def page():
    lines, seen = [INTRODUCTION], {}
    for title, schema in sections():
        lines += [f"## {title}\n", f"{inspect.getdoc(schema)}\n"]
        rows, repeated = [], {}
        for key, field in schema.model_fields.items():
            meaning = field.description + " (*live*)" * is_live(field)
            row = f"| `{key}` | {default(field)} | {unit_of(field)} | {meaning} |"
            first = seen.setdefault((title.split(":")[0], row), title)
            (rows if first == title else repeated.setdefault(first, [])).append((key, row))
        if rows:
            lines.append("| key | default | unit | meaning |\n|---|---|---|---|")
            lines += [*(row for _, row in rows), ""]
        for first, shared in repeated.items():
            keys = ", ".join(f"`{key}`" for key, _ in shared)
            lines.append(f"Also {keys}, as for {first.split(': ')[1]}.\n")
    lines += ["## Metrics\n", METRICS_NOTE, "| metric | unit | meaning |\n|---|---|---|"]
    lines += [f"| `{name}` | {unit} | {meaning} |" for name, (unit, meaning) in METRICS.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
