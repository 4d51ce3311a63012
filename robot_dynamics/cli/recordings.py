"""What `identify` and `replay` share: finding the model, checking options, and reporting."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robot_dynamics.analysis.findings import Findings
from robot_dynamics.cli import display
from robot_dynamics.cli.plot_files import save_findings_plots
from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.recording.folder import output_directory
from robot_dynamics.recording.readers.series import Recording
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.files.trust import load_found
from robot_dynamics.scenario.source import SAVED, Source, load, of_model, parse_overrides
from robot_dynamics.scenario.stack import Robot

_ROBOT_FILES, _SCENARIO_FILES = (".urdf", ".xacro", ".xml", ".mjcf"), (".yaml", ".yml")


def model_and_recordings(
    command: str, paths: Sequence[str], assignments: Sequence[str]
) -> tuple[Source, Robot, list[str]]:
    """Return the scenario, its robot, and the paths that are recordings."""
    models = [path for path in paths if _is_model(path)]
    recordings = [path for path in paths if path not in models]
    if len(models) > 1 or not recordings:
        raise InputError(f"got {', '.join(paths)}. Give at most one model, and a recording.")
    overrides = parse_overrides(assignments)
    if not models:
        source = _found(Path(recordings[0]), command, overrides)
    elif models[0].lower().endswith(_SCENARIO_FILES) or models[0] in shipped_scenarios():
        source = load(models[0], overrides)
    else:
        source = of_model(models[0], models[0].lower().endswith(_ROBOT_FILES), overrides)
    if source.file.name == SAVED:
        source.name = source.file.resolve().parent.name
    robots = build(source).robots
    if len(robots) > 1:
        raise InputError(f"{source.file} has several robots. Use --set robots=null, and --map.")
    return source, next(iter(robots.values())), recordings


def _found(recording: Path, command: str, overrides: Mapping[str, Any]) -> Source:
    """Return the scenario in a run's folder, or in one of the two folders above a recording."""
    if not os.path.exists(recording):
        raise InputError(f"there is no recording or model {recording}. Check the name.")
    for folder in (recording, *recording.resolve().parents[:2]):
        if (folder / SAVED).is_file():
            naming = f"{command} {{}} {shlex.quote(str(recording))}"
            return load_found(folder, naming, overrides, named=folder is recording)
    raise InputError(
        f"there is no {SAVED} beside {recording}. Name the model before it: a URDF, a"
        " scenario, or a model from 'robot-dynamics list'."
    )


def remapped(robot: Robot) -> list[str]:
    """Return, as in --map, where a bag has the sensors that `plant.remap` has renamed."""
    sensors, names = {c.name for c in robot.plant.measurements}, robot.scenario.plant.remap
    return [f"{n}=/{topic.lstrip('/')}" for n, topic in names.items() if n in sensors - {topic}]


def require_replayable(robot: Robot) -> None:
    """Refuse a model that cannot be run on a recording's commands."""
    model = robot.model
    if model.actuators and (model.own_inputs or model.multibody):
        raise InputError(
            "the commands of model.actuators cannot be replayed on this model. Use 'replay --ekf',"
            " or leave out the actuators if they were idle."
        )
    if len(model.ports) > 1:
        raise InputError(
            f"the commands on {model.ports[1].name} are not read from recordings. Use"
            " 'replay --ekf', or a model from the robot's URDF."
        )


def _is_model(path: str) -> bool:
    if path.lower().endswith((*_ROBOT_FILES, *_SCENARIO_FILES)) or ".py:" in path:
        return True
    return not os.path.exists(path) and path in (*shipped_scenarios(), *registry.TYPES["model"])


def scored_span(robot: Robot, given: tuple[float, float] | None) -> tuple[float, float]:
    if given and not given[0] < given[1]:
        raise InputError(f"--score goes from {given[0]:g} to {given[1]:g} s. Put the start first.")
    return given or (robot.scenario.score_after, math.inf)


def check_folder(out: str | None) -> None:
    """Refuse a folder that holds results before the work, not after it."""
    if out and os.path.exists(os.path.expanduser(out)):
        output_directory(out, "")


def report(
    findings: Findings,
    recordings: Sequence[Recording],
    name: str,
    out: str | None,
    as_json: bool,
    save_plots: str | None,
) -> None:
    findings.data["counts"] = {str(r.path): dict(r.counts) for r in recordings}
    for recording in recordings:
        if counted := "; ".join(f"{what}: {n:,}" for what, n in recording.counts.items()):
            findings.notes.append(f"Handled in {recording.path.name}: {counted}.")
    report = None
    if out or save_plots or not as_json:
        report = findings.save(output_directory(out, name, findings.files))
    display.show_findings(findings, report, as_json)
    if report:
        save_findings_plots(findings, report.parent, save_plots, as_json)
