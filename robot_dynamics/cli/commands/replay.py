"""`replay`: run a model or the EKF on a recording, and compare."""

from __future__ import annotations

from collections.abc import Sequence

from robot_dynamics.cli import display, recordings
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.readers.series import INPUT


def main(
    paths: Sequence[str],
    ekf: bool,
    horizons: Sequence[float],
    score: tuple[float, float] | None,
    mapping: Sequence[str],
    assignments: Sequence[str],
    out: str | None,
    as_json: bool,
    save_plots: str | None,
) -> None:
    source, robot, paths = recordings.model_and_recordings("replay", paths, assignments)
    if len(paths) > 1:
        raise InputError(f"got {len(paths)} recordings: {', '.join(paths)}. Replay one at a time.")
    if (ekf or score) and horizons:
        raise InputError("--horizon is for the model, and --ekf and --score for the EKF. Choose.")
    recordings.check_folder(out)
    with display.progress_bar() as progress:
        recording = read_recording(
            paths[0], robot, [*recordings.remapped(robot), *mapping], progress
        )
        commanded = INPUT in recording.series or robot.model.ports[0].name in recording.series
        if ekf or score or not (commanded or horizons or "joint_states" in recording.series):
            from robot_dynamics.analysis.filtering.replay import replay_filter

            findings = replay_filter(
                robot, recording, recordings.scored_span(robot, score), progress
            )
        else:
            from robot_dynamics.analysis.prediction.replay import replay_model

            recordings.require_replayable(robot)
            findings = replay_model(robot, recording, horizons, progress)
    recordings.report(findings, [recording], f"replay-{source.name}", out, as_json, save_plots)
