"""Write docs/reference/settings.md from the declarations: `python docs/make_settings.py`."""

import importlib
import inspect
import json
import re
import textwrap
from pathlib import Path

from robot_dynamics import Controller
from robot_dynamics.core import registry
from robot_dynamics.core.settings import Settings, is_live, unit_of
from robot_dynamics.estimation.settings import Unknown
from robot_dynamics.estimation.twin_settings import TwinSettings
from robot_dynamics.models.no_model import NoModelParameters
from robot_dynamics.models.urdf.changes import LinkSurface
from robot_dynamics.models.urdf.loops import CouplingSettings, LoopSettings
from robot_dynamics.models.urdf.mount import Mount
from robot_dynamics.planning.gaits import Gait
from robot_dynamics.plant.settings import Event, PlantSettings, Wind
from robot_dynamics.results.metrics import METRICS
from robot_dynamics.robots.articulated.references import Waypoint
from robot_dynamics.robots.legged.control.settings import Weights
from robot_dynamics.robots.legged.references.walking_settings import Command
from robot_dynamics.scenario.schema import Obstacle, RosSettings, Scenario, TruthSettings
from robot_dynamics.sensors.sensor import SensorSettings
from robot_dynamics.world.fixed.height_fields import HeightField, Rough
from robot_dynamics.world.mechanisms.cable import CableEnd, CableSettings
from robot_dynamics.world.object_settings import ObjectSettings
from robot_dynamics.world.primitives import Primitive
from robot_dynamics.world.settings import MapSettings, WorldSettings
from robot_dynamics.world.terrain import Box, Ground, Stairs

PAGE = Path(__file__).parent / "reference" / "settings.md"
INTRODUCTION = """# Settings

This page lists every key of a [scenario](scenario_file.md), and every [metric](#metrics). Start
from the top-level keys, which link to their sections. `docs/make_settings.py` generates the page
from the code.

- A heading such as "model: `pendulum`" lists the keys that go beside that `type`, as in
  `model: {type: pendulum, length: 0.5}`.
- An empty default means that the key is unset or empty. Where a value is then chosen for you, the
  key's meaning or the text above its table says how.
- "By state block" means a mapping from the names of [blocks](../concepts.md#block) to values, such
  as `{position: [0, 0, 1]}`.
- A key that is marked *live* can be changed with `ros2 param set` while its node runs.
"""
METRICS_NOTE = """A scenario's `expect` block can set bounds on any of these metrics.

- BLOCK stands for a state block, as in `position_rmse`. A free body, such as a quadrotor, is scored
  on `position`, `heading` and `velocity`.
- PARAMETER stands for a model parameter that the filter estimates.
- Metrics ignore the time before `score_after`. The exceptions are those that say "in the whole
  run", and the metrics of a free body's estimate.
- With several robots, each metric is that of the worst robot.
"""
# The heading that each key links to, by the title of the key's own section.
LINKS = {
    "Top-level keys": {
        "model": "Models",
        "sensors": "Sensors",
        "estimator": "Estimators",
        "controller": "Controllers",
        "reference": "References for any model",
        "expect": "Metrics",
        **{key: key for key in ("world", "plant", "twin", "obstacles", "events", "ros")},
    },
    "model": {"actuators": "Actuators", "link_friction": "model.link_friction.LINK"},
    "world": {"ground": "world.ground", "map": "world.map", "objects": "world.objects.NAME"},
    "world.ground": {
        key: f"world.ground.{key}" for key in ("boxes", "stairs", "heightfield", "rough")
    },
    "plant": {
        "ground": "world.ground",
        "map": "world.map",
        "objects": "world.objects.NAME",
        "wind": "plant.wind",
    },
    "estimator": {"parameters": "estimator.parameters.NAME"},
    "controller": {"weights": "controller.weights"},
    "reference": {key: f"reference.{key}" for key in ("commands", "gaits", "points")},
}


def types(kind, group=""):
    """Return the title and the settings of each shipped type. Types that share settings are one."""
    names = {}
    for key, target in registry.TYPES[kind].items():
        owner, _, name = key.rpartition("/")
        if owner == group:
            module, _, class_name = target.partition(":")
            found = getattr(importlib.import_module(f"robot_dynamics.{module}"), class_name)
            schema = found.Parameters if kind == "model" else found.Settings
            if schema is Controller.Settings:  # It adds none, so its class says what it does.
                schema = type(name, (schema,), {"__doc__": found.__doc__})
            names.setdefault(schema, []).append(f"`{name}`")
    suffix = f" ({group} robots)" * bool(group)
    return {f"{kind}: {', '.join(each)}{suffix}": schema for schema, each in names.items()}


def chapters():
    """Yield the heading, the opening text and the sections of each chapter."""
    yield (
        "Models",
        "The keys under `model`. [Models](models.md) gives the states and the equations."
        " [Multirotors](multirotor.md) and [Quadrupeds](quadruped.md) list their presets' values.",
        types("model")
        | {"model: `none`": NoModelParameters, "model.link_friction.LINK": LinkSurface}
        | {
            "model.mount": Mount,
            "model.loops.NAME": LoopSettings,
            "model.couplings.JOINT": CouplingSettings,
        }
        | {"model.collision": Primitive},
    )
    yield "Actuators", "The keys under `model.actuators.NAME`.", types("actuator")
    yield (
        "World and plant",
        "The keys that describe the robot's surroundings and the simulation.",
        {
            "world": WorldSettings,
            "world.ground": Ground,
            "world.ground.boxes": Box,
            "world.ground.stairs": Stairs,
            "world.ground.heightfield": HeightField,
            "world.ground.rough": Rough,
            "world.map": MapSettings,
            "world.objects.NAME": ObjectSettings,
            "world.objects.NAME.cable": CableSettings,
            "world.objects.NAME.cable.start, end": CableEnd,
            "plant": PlantSettings,
            "plant.wind": Wind,
        },
    )
    yield (
        "Sensors",
        "The keys under `sensors.NAME`. A sensor that is named after its type needs no `type` key."
        " [Sensors and filters](estimation.md) says which sensors are on by default.",
        types("sensor") | {"sensor: your own class": SensorSettings},
    )
    yield (
        "Estimators",
        "The keys under `estimator`. [Sensors and filters](estimation.md) describes the filters.",
        types("estimator")
        | {"estimator: `truth`": TruthSettings, "estimator.parameters.NAME": Unknown},
    )
    yield (
        "Controllers",
        "The keys under `controller`. [Controllers](controllers.md) describes the methods.",
        types("controller") | {"controller.weights": Weights},
    )
    groups = {
        "planar": ("wheeled robots, cars and other models that move in the plane", {}),
        "flying": ("multirotors", {}),
        "walking": ("quadrupeds", {"reference.commands": Command, "reference.gaits": Gait}),
        "jointed": ("arms and other URDF robots", {"reference.points": Waypoint}),
    }
    assert {key.rpartition("/")[0] for key in registry.TYPES["reference"]} == {"", *groups}
    links = ", ".join(link(group, f"References for {group} robots") for group in groups)
    yield (
        "References for any model",
        f"The keys under `reference`. These kinds of robot have further types: {links}.",
        types("reference"),
    )
    for group, (robots, nested) in groups.items():
        opening = f"The keys under `reference`, for {robots}."
        yield f"References for {group} robots", opening, types("reference", group) | nested
    yield (
        "Other blocks",
        "The keys under the remaining top-level keys.",
        {"events": Event, "obstacles": Obstacle, "twin": TwinSettings, "ros": RosSettings},
    )


def link(text, heading):
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"


def wrapped(text, indent=""):
    return textwrap.fill(
        text, 110, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def default(field):
    if field.is_required():
        return "required"
    unsaid = isinstance(field.default, Settings) or field.default in (None, "", (), {})
    value = round(field.default, 6) if isinstance(field.default, float) else field.default
    return "" if unsaid else json.dumps(value).strip('"')


def section(title, schema, seen):
    """Yield a section's text. `seen` has the title under which each row was first listed."""
    yield f"{inspect.getdoc(schema)}\n"
    kind, rows, repeated = title.split(":")[0], [], {}
    for key, field in schema.model_fields.items():
        target = LINKS.get(kind, {}).get(key)
        name = link(f"`{key}`", target) if target else f"`{key}`"
        meaning = field.description + " (*live*)" * is_live(field)
        row = f"| {name} | {default(field)} | {unit_of(field)} | {meaning} |"
        first = seen.setdefault((kind, row), title)
        if first == title:
            rows.append(row)
        else:
            repeated.setdefault(first, []).append(f"`{key}`")
    if rows:
        yield from ("| key | default | unit | meaning |\n|---|---|---|---|", *rows, "")
    if repeated:
        yield f"It {'also ' * bool(rows)}takes these keys, which are described above:\n"
        for first, keys in repeated.items():
            yield wrapped(f"- From {link(first.split(': ')[1], first)}: {', '.join(keys)}", "  ")
        yield ""


def page():
    seen = {}
    lines = [INTRODUCTION, "## Top-level keys\n", *section("Top-level keys", Scenario, seen)]
    for heading, opening, sections in chapters():
        lines += [f"## {heading}\n", f"{wrapped(opening)}\n"]
        for title, schema in sections.items():
            lines += [f"### {title}\n", *section(title, schema, seen)]
    lines += ["## Metrics\n", METRICS_NOTE, "| metric | unit | meaning |\n|---|---|---|"]
    for name, (unit, meaning) in METRICS.items():
        lines.append(f"| `{name}` | {unit.replace('its unit', 'as BLOCK')} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
