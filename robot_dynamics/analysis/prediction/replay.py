"""Replay: how far a model strays from a recording, by how far ahead it predicts."""

from __future__ import annotations

import math
from collections.abc import Sequence

from robot_dynamics.analysis.evidence.degrees import require_radians
from robot_dynamics.analysis.evidence.gathering import STILL, evidence, moves
from robot_dynamics.analysis.findings import Findings, Listing, figure
from robot_dynamics.analysis.prediction import multibody
from robot_dynamics.analysis.prediction.gaps import lead_of, predict, summary, usual_horizons
from robot_dynamics.analysis.prediction.plots import draw
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.readers.series import Progress, Recording, silent
from robot_dynamics.scenario.stack import Robot


def replay_model(
    robot: Robot, recording: Recording, horizons: Sequence[float] = (), progress: Progress = silent
) -> Findings:
    """Run the nominal model under the recorded commands, and give its gaps at each horizon [s]."""
    for horizon in horizons:
        if not 0.0 < horizon < math.inf:
            raise InputError(f"the horizon is {horizon:g}; give a positive time in seconds.")
    model, gathered = robot.model, evidence(robot, recording)
    if model.multibody:
        multibody.require_state(model.multibody, gathered)
    require_radians(robot, recording, gathered.quantities)
    horizons = sorted({float(h) for h in horizons}) or usual_horizons(model, gathered)
    lead = lead_of(model, gathered)
    if (prediction := predict(robot, model, gathered, horizons[-1], progress)) is None:
        raise recording.fault(
            f"it is too short: its longest stretch with both commands and measurements lasts"
            f" {gathered.longest:.3g} s, and a horizon of {horizons[-1]:g} s needs {lead:.3g} s"
            " more to start from. Record for longer, or choose a shorter horizon."
        )

    gaps, starts = summary([prediction], horizons), len(prediction.windows.starts)
    rows = [
        (name, of["unit"], *map(figure, (of["noise"], *of["rms"]))) for name, of in gaps.items()
    ]
    times = tuple(f"{h:g} s" for h in horizons)
    listings = [Listing("RMS gap by horizon", ("quantity", "unit", "noise", *times), rows)]
    for name in ("joint_states.position", "joint_states.effort"):
        if name in gaps and len(axes := gaps[name]["axes"]) > 1:
            rows = [(joint, *map(figure, values)) for joint, values in axes.items()]
            listings.append(Listing(f"{name} [{gaps[name]['unit']}]", ("joint", *times), rows))

    notes = [f"The model ran from {starts} starts in {gathered.duration:.1f} s.", *gathered.notes]
    notes += [STILL] * (not moves(gathered.quantities))
    if model.multibody:
        notes += multibody.beyond_limits(model.multibody, gathered)
    if any(q.bias for q in gathered.quantities):
        notes.append("The IMU's gaps include its biases.")
    if prediction.diverged:
        notes.append(f"{prediction.diverged} runs diverged, and count only until they did.")
    data = {"horizons": horizons, "starts": starts, "diverged": prediction.diverged, "gaps": gaps}
    page = draw({"model": prediction}, horizons[-1])
    return Findings(f"Replay of {recording.path.name}", listings, notes, data, page=page)
