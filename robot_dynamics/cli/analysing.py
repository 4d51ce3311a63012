"""`identify` and `replay`."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robot_dynamics.analysis.findings import Findings
from robot_dynamics.cli import display
from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.shipped import shipped_scenarios
from robot_dynamics.recording.folder import output_directory
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.readers.series import INPUT, Recording
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.files.trust import load_found
from robot_dynamics.scenario.source import SAVED, Source, load, of_model, parse_overrides
from robot_dynamics.scenario.stack import Robot

_ROBOT_FILES, _SCENARIO_FILES = (".urdf", ".xacro", ".xml"), (".yaml", ".yml")


def identify(
    paths: Sequence[str],
    fit: Sequence[str],
    noise: bool,
    validate: Sequence[str],
    score: tuple[float, float] | None,
    mapping: Sequence[str],
    assignments: Sequence[str],
    out: str | None,
    as_json: bool,
) -> None:
    source, robot, paths = _subject("identify", paths, assignments)
    names = [name for text in fit for name in re.split(r"[\s,]+", text) if name]
    by_regressor = robot.model.jointed and not noise
    if names and (noise or by_regressor):
        what = "--noise fits the noise alone" if noise else "a URDF's parameters are all fitted"
        raise InputError(f"{what}. Leave out --fit.")
    if score and not noise:
        raise InputError("--score is for the EKF. Add --noise, or leave it out.")
    _check_folder(out)
    mapping = [*_remapped(robot), *mapping]
    only = ("joint_states", "cmd_joints", INPUT) if by_regressor else ()
    with display.progress_bar() as progress:
        fitted, held_out = (
            [read_recording(path, robot, mapping, progress, only) for path in group]
            for group in (paths, validate)
        )
        if noise:
            from robot_dynamics.analysis.filtering.noise import identify_noise

            findings = identify_noise(
                source, robot, fitted, held_out, _span(robot, score), progress
            )
        elif by_regressor:
            from robot_dynamics.analysis.regression.identify import identify_urdf

            findings = identify_urdf(robot, fitted, held_out, progress)
        else:
            from robot_dynamics.analysis.shooting.identify import identify_model

            _require_one_port(robot)
            findings = identify_model(robot, names, fitted, held_out, progress)
    _deliver(findings, [*fitted, *held_out], f"identify-{source.name}", out, as_json)


def replay(
    paths: Sequence[str],
    ekf: bool,
    horizons: Sequence[float],
    score: tuple[float, float] | None,
    mapping: Sequence[str],
    assignments: Sequence[str],
    out: str | None,
    as_json: bool,
) -> None:
    source, robot, paths = _subject("replay", paths, assignments)
    if len(paths) > 1:
        raise InputError(f"got {len(paths)} recordings: {', '.join(paths)}. Replay one at a time.")
    if (ekf or score) and horizons:
        raise InputError("--horizon is for the model, and --ekf and --score for the EKF. Choose.")
    _check_folder(out)
    with display.progress_bar() as progress:
        recording = read_recording(paths[0], robot, [*_remapped(robot), *mapping], progress)
        commanded = INPUT in recording.series or robot.model.ports[0].name in recording.series
        if ekf or score or not (commanded or horizons or "joint_states" in recording.series):
            from robot_dynamics.analysis.filtering.replay import replay_filter

            findings = replay_filter(robot, recording, _span(robot, score), progress)
        else:
            from robot_dynamics.analysis.prediction.replay import replay_model

            _require_one_port(robot)
            findings = replay_model(robot, recording, horizons, progress)
    _deliver(findings, [recording], f"replay-{source.name}", out, as_json)


def _subject(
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


def _remapped(robot: Robot) -> list[str]:
    """Return, as in --map, where a bag has the sensors that `plant.remap` has renamed."""
    sensors, names = {c.name for c in robot.plant.measurements}, robot.scenario.plant.remap
    return [f"{n}=/{topic.lstrip('/')}" for n, topic in names.items() if n in sensors - {topic}]


def _require_one_port(robot: Robot) -> None:
    if len(robot.model.ports) > 1:
        raise InputError(
            "this model's footholds are not read from recordings. Use 'replay --ekf', or the"
            " robot's URDF as the model 'quadruped'."
        )


def _is_model(path: str) -> bool:
    if path.lower().endswith((*_ROBOT_FILES, *_SCENARIO_FILES)) or ".py:" in path:
        return True
    return not os.path.exists(path) and path in (*shipped_scenarios(), *registry.TYPES["model"])


def _span(robot: Robot, given: tuple[float, float] | None) -> tuple[float, float]:
    if given and not given[0] < given[1]:
        raise InputError(f"--score goes from {given[0]:g} to {given[1]:g} s. Put the start first.")
    return given or (robot.scenario.score_after, math.inf)


def _check_folder(out: str | None) -> None:
    """Refuse a folder that holds results before the work, not after it."""
    if out and os.path.exists(os.path.expanduser(out)):
        output_directory(out, "")


def _deliver(
    findings: Findings, recordings: Sequence[Recording], name: str, out: str | None, as_json: bool
) -> None:
    findings.data["counts"] = {str(r.path): dict(r.counts) for r in recordings}
    for recording in recordings:
        if counted := "; ".join(f"{what}: {n:,}" for what, n in recording.counts.items()):
            findings.notes.append(f"Handled in {recording.path.name}: {counted}.")
    report = None
    if out or not as_json:
        report = findings.save(output_directory(out, name, findings.files))
    display.show_findings(findings, report, as_json)
