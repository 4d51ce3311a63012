"""A URDF fit's tables, notes and data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from robot_dynamics.analysis.findings import Findings, Table
from robot_dynamics.analysis.regression import validation
from robot_dynamics.analysis.regression.instrumental_variables import EffortErrors, Estimate
from robot_dynamics.analysis.regression.joint_log import JointLog
from robot_dynamics.analysis.regression.physical_consistency import Fit
from robot_dynamics.analysis.regression.regressor import JOINT_KEYS, Regressor, moments_by_name
from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody.reading.description import Link

_MAX_RELATIVE_ERROR = 0.25  # of a value, from which its standard error leaves it undetermined
_POOR_FIT = 0.5  # of the effort, from which a prediction's error is worth a note
_SHOWN_TERMS = 4


def log_notes(logs: list[JointLog], fitted: int) -> Iterator[str]:
    """Yield notes on the logs, of which the first so many were fitted."""
    for log in logs:
        name = log.recording.path.name
        if log.commanded:
            yield (
                f"{name} has no measured efforts, so the commanded ones stand in. That holds only"
                " if the drives add nothing, as they would for position or velocity targets."
            )
        if log.zero.any():
            shifts = zip(log.model.joint_names, log.zero, strict=True)
            yield (
                f"{name} starts hanging at zero, so its encoders are taken to have been zeroed"
                " where friction held the joints, and the links to balance as in the URDF. At true"
                f" rest they read {', '.join(f'{x:+.2g} rad at {joint}' for joint, x in shifts)}."
            )
        if lost := len(log.time) - sum(len(stretch.rows) for stretch in log.stretches):
            yield f"Left out {lost:,} samples of {name}: incomplete, or between close gaps."
    moves = np.any([log.moves for log in logs[:fitted]], axis=0)
    if still := [joint for joint, m in zip(logs[0].model.joint_names, moves, strict=True) if not m]:
        yield f"Stood still, so that stiction hides their load: {', '.join(still)}."


def add_effort_errors(findings: Findings, model: Multibody, errors: EffortErrors) -> None:
    findings.data |= {"delay": errors.delay, "delay_std": errors.delay_std}
    findings.notes.append(
        f"The efforts are recorded {1e3 * errors.delay:.1f} ± {1e3 * errors.delay_std:.1f} ms after"
        " the motion that they cause."
    )
    offsets = [
        (log.recording.path.name, model.joint_names[j], x) for (log, j), x in errors.offsets.items()
    ]
    keys = ("recording", "joint", "offset")
    findings.data["effort_offsets"] = [dict(zip(keys, row, strict=True)) for row in offsets]
    if listed := ", ".join(f"{x:+.2g} at {joint} in {name}" for name, joint, x in offsets):
        findings.notes.append(f"The efforts have offsets, which the model leaves out: {listed}.")


def add_score(findings: Findings, model: Multibody, score: validation.Score) -> None:
    joints, units = model.joint_names, ["N" if slides else "N·m" for slides in model.tree.slides]
    table = np.column_stack((score.effort, score.before, score.after)).tolist()
    keys = ("effort_rms", "rmse_before", "rmse_after")
    findings.data["validation"] = {
        joint: dict(zip(keys, row, strict=True)) for joint, row in zip(joints, table, strict=True)
    }
    rows = [(j, *row, unit) for j, row, unit in zip(joints, table, units, strict=True)]
    headings = ("joint", "effort's RMS", "RMSE before", "RMSE after", "unit")
    findings.tables.append(Table("Held-out efforts, unfiltered", headings, rows))
    findings.page = validation.plot(score, joints, units)
    if poor := [joints[j] for j in model.driven if score.after[j] > _POOR_FIT * score.effort[j]]:
        findings.notes.append(
            f"Over half of the held-out effort is unexplained at {', '.join(poor)}. Unless that is"
            " noise or stiction, check the signs, zeros and units of the log against the URDF."
        )


def add_links(findings: Findings, old: dict[str, Link], links: dict[str, Link]) -> None:
    findings.data["links"] = {
        name: {
            "mass": link.mass,
            "center": link.center.tolist(),
            "inertia": moments_by_name(np.asarray(link.inertia)),
        }
        for name, link in links.items()
    }
    rows = [
        (
            name,
            f"{old[name].mass:.4g} → {link.mass:.4g}",
            " ".join(f"{round(x, 4) + 0.0:.4f}" for x in link.center),
            " ".join(f"{x:.3g}" for x in np.linalg.eigvalsh(np.asarray(link.inertia))),
        )
        for name, link in links.items()
    ]
    headings = ("link", "mass [kg]", "centre of mass [m]", "principal moments [kg·m²]")
    findings.tables.append(Table("Links, as written", headings, rows))


def add_joints(findings: Findings, regressor: Regressor, of_joints: Array) -> None:
    joints, before = regressor.tree.joint_names, regressor.nominal[regressor.first_of_joints :]
    rows, findings.data["joints"] = [], {}
    for joint, old, new in zip(joints, before.reshape(3, -1).T, of_joints.T, strict=True):
        findings.data["joints"][joint] = dict(zip(JOINT_KEYS, new.tolist(), strict=True))
        rows.append((joint, *(f"{a:.3g} → {b:.3g}" for a, b in zip(old, new, strict=True))))
    headings = ("joint", "rotor inertia", "damping", "friction")
    findings.tables.append(Table("Joints, as written, in SI units", headings, rows))


def add_base(findings: Findings, regressor: Regressor, found: Estimate, fit: Fit) -> None:
    base, names, k = found.base, regressor.names, found.first_of_base
    entries: list[dict[str, Any]] = []
    by_verdict: dict[bool, list[tuple[str, ...]]] = {True: [], False: []}
    nominal, written = base.matrix @ regressor.nominal, base.matrix @ fit.theta
    numbers = np.column_stack((nominal, found.values[k:], found.errors[k:], written)).tolist()
    for row, (before, value, std, after) in enumerate(numbers):
        terms, unit = base.terms(row, names), regressor.units[base.leaders[row]]
        determined = std < _MAX_RELATIVE_ERROR * abs(value)
        entry = {"name": next(iter(terms)), "terms": terms, "unit": unit, "nominal": before}
        entry |= {"estimate": value, "std": std, "written": after, "determined": determined}
        entries.append(entry)
        cells = f"{round(before, 9) + 0.0:.4g}", f"{value:.4g} ± {std:.2g}", f"{after:.4g}"
        by_verdict[determined].append((_as_sum(terms), *cells, unit))
    headings = ("parameter or combination", "before", "data ± standard error", "written", "unit")
    captions = "Determined base parameters", "Base parameters with a large relative error"
    for caption, rows in zip(captions, by_verdict.values(), strict=True):
        findings.tables += [Table(caption, headings, rows)] * bool(rows)

    alone = {e["name"] for e in entries if len(e["terms"]) == 1}
    effective = {name for entry in entries for name in entry["terms"]}
    idle = [name for name in names if name not in effective]
    combined = [name for name in names if name in effective - alone]
    findings.data |= {"base_parameters": entries, "no_effect": idle, "only_combined": combined}
    for what, listed in (
        ("Without effect on these efforts", idle),
        ("Known only in combinations", combined),
    ):
        if listed:
            findings.notes.append(f"{what}, so chosen near the URDF: {_grouped(listed)}.")
    # χ² has this mean and variance at most, if the truth is a robot like the URDF's.
    if fit.chi_squared > len(entries) + 5.0 * np.sqrt(2.0 * len(entries)):
        findings.notes.append(
            "No physically consistent robot near the URDF fits within the standard errors. The log"
            " holds something that the model lacks, such as a wrong sign, zero, length or load."
        )


def _grouped(names: list[str]) -> str:
    """Return parameters' names with each link or joint only once."""
    groups: dict[str, list[str]] = {}
    for owner, _, key in (name.rpartition(".") for name in names):
        groups.setdefault(owner, []).append(key)
    return "; ".join(f"{owner} ({', '.join(keys)})" for owner, keys in groups.items())


def _as_sum(terms: dict[str, float]) -> str:
    """Return the start of a combination as a sum."""
    words = []
    for name, factor in list(terms.items())[:_SHOWN_TERMS]:
        size = f"{abs(factor):.3g}"
        words += ["+" if factor > 0 else "-", name if size == "1" else f"{size} {name}"]
    more = len(terms) - _SHOWN_TERMS
    return " ".join(words[1:]) + f" + {more} more" * (more > 0)
