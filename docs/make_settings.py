"""Write docs/settings.md from the declarations: `python docs/make_settings.py`."""

import importlib
import inspect
import json
from pathlib import Path

from robot_dynamics import registry
from robot_dynamics.control.quadruped_mpc import Weights
from robot_dynamics.plant.settings import Event, PlantSettings, Sensors, Wind
from robot_dynamics.recording.metrics import METRICS
from robot_dynamics.references.gaits import Gait
from robot_dynamics.references.walking import Command
from robot_dynamics.scenario.schema import RosSettings, Scenario, TruthSettings
from robot_dynamics.settings import Settings, is_live, unit_of

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

Every key of a [scenario](scenarios.md), and every metric. `docs/make_settings.py` writes this page
from the code. A key marked *live* can change while its node runs, with `ros2 param set`.
"""


def sections():
    yield "Top level", Scenario
    for kind, types in registry.TYPES.items():
        names = {}
        for name, target in types.items():
            module, _, class_name = target.partition(":")
            found = getattr(importlib.import_module(f"robot_dynamics.{module}"), class_name)
            schema = found.Parameters if kind == "model" else found.Settings
            names.setdefault(schema, []).append(f"`{name}`")
        for schema, spellings in names.items():
            yield f"{kind}: {', '.join(spellings)}", schema
        if kind == "reference":
            yield from (("reference.commands", Command), ("reference.gaits", Gait))
        if kind == "controller":
            yield "controller.weights", Weights
        if kind == "estimator":
            yield "estimator: `truth`", TruthSettings
    yield from (("plant", PlantSettings), ("plant.wind", Wind))
    for name, field in Sensors.model_fields.items():
        yield f"sensors.{name}", type(field.default)
    yield from (("events", Event), ("ros", RosSettings))


def default(field):
    if field.is_required():
        return "required"
    unsaid = isinstance(field.default, Settings) or field.default in (None, "", (), {})
    value = round(field.default, 6) if isinstance(field.default, float) else field.default
    return "" if unsaid else json.dumps(value).strip('"')


def page():
    lines = [INTRODUCTION]
    for title, schema in sections():
        lines += [f"## {title}\n", f"{inspect.getdoc(schema)}\n"]
        lines.append("| key | default | unit | meaning |\n|---|---|---|---|")
        for key, field in schema.model_fields.items():
            meaning = field.description + " (*live*)" * is_live(field)
            lines.append(f"| `{key}` | {default(field)} | {unit_of(field)} | {meaning} |")
        lines.append("")
    lines += ["## Metrics\n", "| metric | unit | meaning |\n|---|---|---|"]
    lines += [f"| `{name}` | {unit} | {meaning} |" for name, (unit, meaning) in METRICS.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
