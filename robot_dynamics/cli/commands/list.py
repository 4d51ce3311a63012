"""`list`: show the models and the shipped scenarios."""

from __future__ import annotations

from rich.table import Table

from robot_dynamics.cli import display
from robot_dynamics.core import registry
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.core.files.yaml_file import read_yaml
from robot_dynamics.models.model import model


def main() -> None:
    models = Table("model", "states", "inputs", "classification", "equations", box=None)
    models.columns[0].no_wrap = True
    for name in registry.TYPES["model"]:
        built = model(name)
        models.add_row(name, str(built.nx), str(built.nu), built.classification, built.formula)
    scenarios = Table("scenario", "what it shows", box=None)
    scenarios.columns[0].no_wrap = True
    for name, path in shipped_scenarios().items():
        scenarios.add_row(name, read_yaml(path)[0]["description"])
    display.stdout.print(models, "", scenarios)
