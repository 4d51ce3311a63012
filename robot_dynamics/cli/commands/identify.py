"""`identify`: fit a model's parameters, or the EKF's noise, to recordings."""

from __future__ import annotations

import re
from collections.abc import Sequence

from robot_dynamics.cli import display, recordings
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.readers.series import INPUT


def main(
    paths: Sequence[str],
    fit: Sequence[str],
    noise: bool,
    validate: Sequence[str],
    score: tuple[float, float] | None,
    mapping: Sequence[str],
    assignments: Sequence[str],
    out: str | None,
    as_json: bool,
    save_plots: str | None,
) -> None:
    source, robot, paths = recordings.model_and_recordings("identify", paths, assignments)
    names = [name for text in fit for name in re.split(r"[\s,]+", text) if name]
    by_regressor = robot.model.multibody is not None and not noise
    if names and (noise or by_regressor):
        what = "--noise fits the noise alone" if noise else "a URDF's parameters are all fitted"
        raise InputError(f"{what}. Leave out --fit.")
    if score and not noise:
        raise InputError("--score is for the EKF. Add --noise, or leave it out.")
    recordings.check_folder(out)
    mapping = [*recordings.remapped(robot), *mapping]
    only = ("joint_states", "cmd_joints", INPUT) if by_regressor else ()
    with display.progress_bar() as progress:
        fitted, held_out = (
            [read_recording(path, robot, mapping, progress, only) for path in group]
            for group in (paths, validate)
        )
        if noise:
            from robot_dynamics.analysis.filtering.noise import identify_noise

            findings = identify_noise(
                source, robot, fitted, held_out, recordings.scored_span(robot, score), progress
            )
        elif by_regressor:
            from robot_dynamics.analysis.regression.identify import identify_urdf

            findings = identify_urdf(robot, fitted, held_out, progress)
        else:
            from robot_dynamics.analysis.shooting.identify import identify_model

            recordings.require_replayable(robot)
            findings = identify_model(robot, names, fitted, held_out, progress)
    recordings.report(
        findings, [*fitted, *held_out], f"identify-{source.name}", out, as_json, save_plots
    )
