"""Identify chosen parameters of any model that is not a URDF, by multiple shooting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.angle_units import require_radians
from robot_dynamics.analysis.dataset.dataset import Dataset, load_dataset, require_motion
from robot_dynamics.analysis.findings import Findings, Table
from robot_dynamics.analysis.prediction.errors import default_horizons, predict, summary
from robot_dynamics.analysis.prediction.plots import draw
from robot_dynamics.analysis.shooting.fit import MIN_SEGMENTS, Fit, fit
from robot_dynamics.analysis.shooting.unknowns import Unknowns
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.yaml_file import dump_yaml
from robot_dynamics.core.settings import plain
from robot_dynamics.recording.readers.series import Progress, Recording, silent
from robot_dynamics.scenario.source import SAVED
from robot_dynamics.scenario.stack import Robot

_HELD_OUT = np.isin(range(8), (2, 6))  # Eighths from the middle, since many runs end at rest.
_POOR_FIT = 2.0  # times the noise, from which residuals get a note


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
    training, testing = ([_checked(robot, r) for r in each] for each in (fitted, held_out))
    notes = [note for dataset in (*training, *testing) for note in dataset.notes]
    if not testing:
        testing = [dataset.parts(_HELD_OUT) for dataset in training]
        training = [dataset.parts(~_HELD_OUT) for dataset in training]
        notes.append(
            "A quarter of the data (its third and seventh eighths) is held out of the fit, to"
            " validate it. Give --validate to use another recording instead."
        )
    _require_length(training)
    result = fit(unknowns, training, progress)

    findings = Findings(f"Identification of {type(robot.model).__name__}", notes=notes)
    _add_parameters(findings, result)
    _add_segments(findings, result, training)
    _add_validation(findings, robot, result, testing, progress)
    findings.files[SAVED] = _scenario(robot, result)
    return findings


def _checked(robot: Robot, recording: Recording) -> Dataset:
    dataset = load_dataset(robot, recording)
    _require_length([dataset])
    require_motion(dataset)
    require_radians(robot, recording, dataset.quantities)
    return dataset


def _require_length(recordings: Sequence[Dataset]) -> None:
    length = max(dataset.shortest for dataset in recordings)
    if sum(len(d.starts(length, length, 100)) for d in recordings) < MIN_SEGMENTS:
        raise recordings[0].recording.fault(
            f"it is too short: {sum(d.duration for d in recordings):.3g} s with both commands and"
            f" measurements are left to fit, but at this rate that takes {MIN_SEGMENTS}"
            f" unbroken stretches of {length:.3g} s. Record for longer."
        )


def _add_parameters(findings: Findings, result: Fit) -> None:
    unknowns, names, rows, data = result.unknowns, result.unknowns.names, [], {}
    collinear = {i for others in result.held.values() for i in others}
    for i, name in enumerate(names):
        start, value = float(unknowns.start[i]), float(result.values[i])
        error = None if i in result.held else float(result.errors[i])
        probe = np.eye(len(names))[i] * 1e-5 * unknowns.sizes(result.values)
        bounded = not all(unknowns.valid(result.values + side * probe) for side in (-1.0, 1.0))
        remark = "at a bound" if bounded else ""
        if error is None:
            remark = "not determined"
        elif i in collinear:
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
        std = "-" if error is None else f"{error:.2g}"
        rows.append((name, unknowns.units[i], f"{start:.5g}", f"{value:.5g}", std, remark))
    headings = ("parameter", "unit", "start", "fitted", "standard error", "")
    findings.tables.append(Table("Parameters", headings, rows))
    for i, others in sorted(result.held.items()):
        partners = ", ".join(names[k] for k in others)
        findings.notes.append(
            f"The data determines {names[i]} only in combination with {partners}. It stays at its"
            f" starting value, and what is found for {partners} is right only if that value is."
            if others
            else f"The data does not determine {names[i]}. It stays at its starting value."
        )
    findings.data["parameters"] = data
    findings.data["undetermined"] = [name for name in names if not data[name]["determined"]]


def _add_segments(findings: Findings, result: Fit, training: Sequence[Dataset]) -> None:
    inliers = result.inliers
    share = min(len(inliers) * result.length / sum(d.duration for d in training), 1.0)
    note = f"The fit used {len(inliers)} segments of {result.length:.3g} s"
    note += f", std over the data and covering {share:.1%} of it." if share < 0.8 else "."
    if left_out := int(np.sum(~inliers)):
        note += f" It left out {left_out} that the model does not explain."
    findings.notes.append(note)
    rms, name = max(
        (float(rms), samples.quantity.name)
        for batch in result.batches
        for rms, samples in zip(
            batch.relative_rms(result.model), batch.windows.samples, strict=True
        )
    )
    if rms > _POOR_FIT:
        findings.notes.append(
            f"Even within a segment, the residual of {name} is {rms:.3g} times its noise. If a"
            " wrong parameter that was not fitted causes that, the standard errors do not show it."
        )
    if not result.converged:
        findings.notes.append("The fit did not converge. Start nearer, or fit fewer parameters.")
    findings.data["converged"] = result.converged
    findings.data["segments"] = {
        "count": len(inliers),
        "length": result.length,
        "left_out": left_out,
    }


def _add_validation(
    findings: Findings, robot: Robot, result: Fit, testing: Sequence[Dataset], progress: Progress
) -> None:
    horizon = min(default_horizons(robot.model, dataset)[-1] for dataset in testing)
    models, runs = {"before": robot.model, "after": result.model}, {}
    for index, (label, model) in enumerate(models.items()):
        progress("validating", index / len(models))
        runs[label] = [p for d in testing if (p := predict(robot, model, d, horizon))]
    progress("validating", 1.0)
    if not runs["after"]:
        findings.notes.append("The held-out data is too short to validate the fit.")
        return
    before, after = (summary(each, [horizon]) for each in runs.values())
    errors = {
        name: {"unit": of["unit"], "noise": of["noise"]}
        | {"before": before[name]["rms"][0], "after": of["rms"][0]}
        for name, of in after.items()
    }
    columns = ("noise", "before", "after")
    rows = [(name, of["unit"], *(of[c] for c in columns)) for name, of in errors.items()]
    caption = f"RMS prediction error on held-out data, {horizon:g} s ahead"
    findings.tables.append(Table(caption, ("quantity", "unit", *columns), rows))
    for label, each in runs.items():
        if diverged := sum(prediction.diverged for prediction in each):
            findings.notes.append(f"{diverged} held-out runs diverged {label} the fit.")
    findings.data["validation"] = {"horizon": horizon, "gaps": errors}
    findings.page = draw({label: each[0] for label, each in runs.items()}, horizon)


def _scenario(robot: Robot, result: Fit) -> str:
    """Return the scenario with the fitted values in its model block."""
    data: dict[str, Any] = plain(robot.scenario.model_dump(exclude_unset=True))
    block = data["model"] | result.unknowns.changes(result.values)
    # A default may line_search from a fitted value, as a quadrotor's size does from its mass.
    build: Any = type(robot.model)
    implied = build(**{key: value for key, value in block.items() if key != "type"}).parameters
    block |= {key: plain(v) for key, v in result.model.parameters if v != getattr(implied, key)}
    return dump_yaml(data | {"model": block})
