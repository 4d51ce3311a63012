"""Replay a recording's commands on a model, and report its prediction error by horizon."""

from __future__ import annotations

import math
from collections.abc import Sequence

from robot_dynamics.analysis.dataset.angle_units import require_radians
from robot_dynamics.analysis.dataset.dataset import STILL, load_dataset, moves
from robot_dynamics.analysis.findings import Findings, Table
from robot_dynamics.analysis.prediction import multibody
from robot_dynamics.analysis.prediction.errors import default_horizons, lead_time, predict, summary
from robot_dynamics.analysis.prediction.plots import draw
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.readers.series import Progress, Recording, silent
from robot_dynamics.scenario.stack import Robot


def replay_model(
    robot: Robot, recording: Recording, horizons: Sequence[float] = (), progress: Progress = silent
) -> Findings:
    """Return the nominal model's prediction errors at each horizon [s]."""
    for horizon in horizons:
        if not 0.0 < horizon < math.inf:
            raise InputError(f"the horizon is {horizon:g}; give a positive time in seconds.")
    model, dataset = robot.model, load_dataset(robot, recording)
    if model.multibody:
        multibody.require_state(model.multibody, dataset)
    require_radians(robot, recording, dataset.quantities)
    horizons = sorted({float(h) for h in horizons}) or default_horizons(model, dataset)
    lead = lead_time(model, dataset)
    if (prediction := predict(robot, model, dataset, horizons[-1], progress)) is None:
        raise recording.fault(
            f"it is too short: its longest stretch with both commands and measurements lasts"
            f" {dataset.longest:.3g} s, and a horizon of {horizons[-1]:g} s needs {lead:.3g} s"
            " more to start from. Record for longer, or choose a shorter horizon."
        )

    errors, starts = summary([prediction], horizons), len(prediction.windows.starts)
    rows = [(name, of["unit"], of["noise"], *of["rms"]) for name, of in errors.items()]
    times = tuple(f"{h:g} s" for h in horizons)
    tables = [Table("RMS prediction error by horizon", ("quantity", "unit", "noise", *times), rows)]
    for name in ("joint_states.position", "joint_states.effort"):
        if name in errors and len(axes := errors[name]["axes"]) > 1:
            rows = [(joint, *values) for joint, values in axes.items()]
            tables.append(Table(f"{name} [{errors[name]['unit']}]", ("joint", *times), rows))

    notes = [f"The model ran from {starts} starts in {dataset.duration:.1f} s.", *dataset.notes]
    notes += [STILL] * (not moves(dataset.quantities))
    if model.multibody:
        notes += multibody.beyond_limits(model.multibody, dataset)
    if biased := ", ".join(q.name for q in dataset.quantities if q.bias_std):
        notes.append(f"The errors of {biased} include the sensor's bias.")
    if diverged := prediction.diverged:
        notes.append(f"{diverged} runs diverged, and count only until they did.")
    data = {"horizons": horizons, "starts": starts, "diverged": diverged, "gaps": errors}
    page = draw({"model": prediction}, horizons[-1])
    return Findings(f"Replay of {recording.path.name}", tables, notes, data, page=page)
