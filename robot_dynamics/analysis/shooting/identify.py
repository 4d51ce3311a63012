"""Identifying chosen parameters of any model that is not a URDF, by multiple shooting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.analysis.evidence.degrees import require_radians
from robot_dynamics.analysis.evidence.gathering import Evidence, evidence, require_motion
from robot_dynamics.analysis.findings import Findings, Listing, figure
from robot_dynamics.analysis.prediction.gaps import predict, summary, usual_horizons
from robot_dynamics.analysis.prediction.plots import draw
from robot_dynamics.analysis.shooting.fit import FEWEST_SEGMENTS, Fit, fit
from robot_dynamics.analysis.shooting.unknowns import Unknowns
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.yaml_file import dump_yaml
from robot_dynamics.core.settings import plain
from robot_dynamics.recording.readers.series import Progress, Recording, silent
from robot_dynamics.scenario.source import SAVED
from robot_dynamics.scenario.stack import Robot

_PARTS, _HELD_OUT = 8, (2, 6)  # Parts from the middle, since many runs end at rest.
_POOR = 2.0  # times the noise, from which gaps are worth a note


def identify_model(
    robot: Robot,
    names: Sequence[str],
    fitted: Sequence[Recording],
    held_out: Sequence[Recording],
    progress: Progress = silent,
) -> Findings:
    """Fit the named parameters to some recordings, and judge the result on others."""
    if robot.model.multibody:
        raise InputError("a URDF robot is identified by its regressor. Leave out --fit.")
    unknowns = Unknowns(robot.model, names)
    training, checks = ([_checked(robot, r) for r in each] for each in (fitted, held_out))
    notes = [note for gathered in (*training, *checks) for note in gathered.notes]
    if not checks:
        checks = [_parts(gathered, _HELD_OUT) for gathered in training]
        training = [_parts(g, sorted(set(range(_PARTS)) - set(_HELD_OUT))) for g in training]
        notes.append(
            "A quarter of the data (its third and seventh eighths) is held out of the fit, to"
            " validate it. Give --validate to use another recording instead."
        )
    _require_length(training)
    result = fit(unknowns, training, progress)

    findings = Findings(f"Identification of {type(robot.model).__name__}", notes=notes)
    _add_parameters(findings, result)
    _add_segments(findings, result, training)
    _add_validation(findings, robot, result, checks, progress)
    findings.files[SAVED] = _scenario(robot, result)
    return findings


def _checked(robot: Robot, recording: Recording) -> Evidence:
    gathered = evidence(robot, recording)
    _require_length([gathered])
    require_motion(gathered)
    require_radians(robot, recording, gathered.quantities)
    return gathered


def _require_length(recordings: Sequence[Evidence]) -> None:
    length = max(gathered.shortest for gathered in recordings)
    if sum(len(g.starts(length, length, 100)) for g in recordings) < FEWEST_SEGMENTS:
        raise recordings[0].recording.fault(
            f"it is too short: {sum(g.duration for g in recordings):.3g} s with both commands and"
            f" measurements are left to fit, but at this rate that takes {FEWEST_SEGMENTS}"
            f" unbroken stretches of {length:.3g} s. Record for longer."
        )


def _parts(gathered: Evidence, chosen: Sequence[int]) -> Evidence:
    """Return only some of equally long parts of the usable time."""
    spans, found = gathered.spans, []
    elapsed = np.concatenate(([0.0], np.cumsum(np.diff(spans))))
    runs = np.flatnonzero(np.diff(np.isin(range(_PARTS), chosen), prepend=False, append=False))
    for part in runs.reshape(-1, 2) * gathered.duration / _PARTS:
        found.append(np.clip(spans[:, :1] + part - elapsed[:-1, None], spans[:, :1], spans[:, 1:]))
    pieces = np.concatenate(found)
    return replace(gathered, spans=pieces[pieces[:, 1] > pieces[:, 0]])


def _add_parameters(findings: Findings, result: Fit) -> None:
    unknowns, names, rows, data = result.unknowns, result.unknowns.names, [], {}
    tied = {i for others in result.held.values() for i in others}
    for i, name in enumerate(names):
        start, value = float(unknowns.start[i]), float(result.values[i])
        error = None if i in result.held else float(result.errors[i])
        probe = np.eye(len(names))[i] * 1e-5 * unknowns.sizes(result.values)
        bounded = not all(unknowns.valid(result.values + side * probe) for side in (-1.0, 1.0))
        remark = "at a bound" if bounded else ""
        if error is None:
            remark = "not determined"
        elif i in tied:
            remark = "only in combination"
        elif start and error > 0.5 * max(abs(start), abs(value)):
            remark = "poorly determined"
        data[name] = {
            "start": start,
            "value": value,
            "std": error,
            "unit": unknowns.units[i],
            "determined": remark in ("", "at a bound"),
        }
        spread = "-" if error is None else f"{error:.2g}"
        rows.append((name, unknowns.units[i], f"{start:.5g}", f"{value:.5g}", spread, remark))
    headings = ("parameter", "unit", "start", "fitted", "standard error", "")
    findings.listings.append(Listing("Parameters", headings, rows))
    for i, others in sorted(result.held.items()):
        partners = ", ".join(names[k] for k in others)
        findings.notes.append(
            f"The data determines {names[i]} only in combination with {partners}. It stays at its"
            f" starting value, and what is found for {partners} is right only if that value is."
            if others
            else f"The data says next to nothing of {names[i]}. It stays at its starting value."
        )
    findings.data["parameters"] = data
    findings.data["undetermined"] = [name for name in names if not data[name]["determined"]]


def _add_segments(findings: Findings, result: Fit, training: Sequence[Evidence]) -> None:
    kept = np.concatenate([batch.kept for batch in result.batches])
    share = min(len(kept) * result.length / sum(g.duration for g in training), 1.0)
    note = f"The fit used {len(kept)} segments of {result.length:.3g} s"
    note += f", spread over the data and covering {share:.1%} of it." if share < 0.8 else "."
    if left_out := int(np.sum(~kept)):
        note += f" It left out {left_out} that the model does not explain."
    findings.notes.append(note)
    misfit, name = max(
        (float(misfit), samples.quantity.name)
        for batch in result.batches
        for misfit, samples in zip(batch.misfits(result.model), batch.windows.samples, strict=True)
    )
    if misfit > _POOR:
        findings.notes.append(
            f"Even within a segment, {name} is missed by {misfit:.3g} times its noise. If that is"
            " for a wrong parameter that was not fitted, the standard errors do not show it."
        )
    if not result.converged:
        findings.notes.append("The fit did not converge. Start nearer, or fit fewer parameters.")
    findings.data["converged"] = result.converged
    findings.data["segments"] = {"count": len(kept), "length": result.length, "left_out": left_out}


def _add_validation(
    findings: Findings, robot: Robot, result: Fit, checks: Sequence[Evidence], progress: Progress
) -> None:
    horizon = min(usual_horizons(robot.model, gathered)[-1] for gathered in checks)
    models, runs = {"before": robot.model, "after": result.model}, {}
    for index, (label, model) in enumerate(models.items()):
        progress("validating", index / len(models))
        runs[label] = [p for g in checks if (p := predict(robot, model, g, horizon))]
    progress("validating", 1.0)
    if not runs["after"]:
        findings.notes.append("The held-out data is too short to validate the fit.")
        return
    before, after = (summary(each, [horizon]) for each in runs.values())
    gaps = {
        name: {"unit": of["unit"], "noise": of["noise"]}
        | {"before": before[name]["rms"][0], "after": of["rms"][0]}
        for name, of in after.items()
    }
    columns = ("noise", "before", "after")
    rows = [(name, of["unit"], *(figure(of[c]) for c in columns)) for name, of in gaps.items()]
    caption = f"RMS gap on held-out data, {horizon:g} s ahead"
    findings.listings.append(Listing(caption, ("quantity", "unit", *columns), rows))
    for label, each in runs.items():
        if diverged := sum(prediction.diverged for prediction in each):
            findings.notes.append(f"{diverged} held-out runs diverged {label} the fit.")
    findings.data["validation"] = {"horizon": horizon, "gaps": gaps}
    findings.page = draw({label: each[0] for label, each in runs.items()}, horizon)


def _scenario(robot: Robot, result: Fit) -> str:
    """Return the scenario with the fitted values in its model block."""
    data: dict[str, Any] = plain(robot.scenario.model_dump(exclude_unset=True))
    block = data["model"] | result.unknowns.changes(result.values)
    # A default may follow from a fitted value, as a quadrotor's size does from its mass.
    build: Any = type(robot.model)
    implied = build(**{key: value for key, value in block.items() if key != "type"}).parameters
    block |= {key: plain(v) for key, v in result.model.parameters if v != getattr(implied, key)}
    return dump_yaml(data | {"model": block})
