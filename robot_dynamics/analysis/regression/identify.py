"""Identify a URDF robot's links, rotors and friction from recordings of its joints."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_dynamics.analysis.dataset.angle_units import degrees_error, rate_mismatches
from robot_dynamics.analysis.dataset.quantities import quantities
from robot_dynamics.analysis.findings import Findings
from robot_dynamics.analysis.regression import encoder_offsets, tables, validation
from robot_dynamics.analysis.regression.bandwidth import Bandwidth, Trial, choose, excerpt
from robot_dynamics.analysis.regression.instrumental_variables import Estimate, estimate
from robot_dynamics.analysis.regression.joint_log import (
    MAX_DURATION,
    MIN_DURATION,
    MIN_SAMPLES,
    JointLog,
    Window,
)
from robot_dynamics.analysis.regression.physical_consistency import consistent_fit
from robot_dynamics.analysis.regression.regressor import Regressor
from robot_dynamics.analysis.regression.urdf_writer import fitted_files, link_of
from robot_dynamics.core.errors import InputError
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody.reading.robot_file import read_robot
from robot_dynamics.recording.readers.series import Progress, Recording, silent
from robot_dynamics.scenario.stack import Robot

MAX_JOINTS = 40
_FIT_SHARE = 0.75
_ROUNDS = 2


def identify_urdf(
    robot: Robot,
    fitted: Sequence[Recording],
    held_out: Sequence[Recording],
    progress: Progress = silent,
) -> Findings:
    """Fit to some recordings and validate on others, or else on a quarter that is kept back."""
    model = robot.model.multibody
    assert model
    _require_identifiable(model)
    progress("checking", 0.0)
    logs = [JointLog(recording, model) for recording in (*fitted, *held_out)]
    training = [window for log in logs[: len(fitted)] for window in log.stretches]
    testing = [window for log in logs[len(fitted) :] for window in log.stretches]
    regressor = Regressor(model.tree)
    for log in logs:
        _require_radians(regressor, log)
    if not held_out:
        training, testing = _split(training)

    progress("choosing the filter", 0.0)
    sample = excerpt(training)
    bandwidth = choose(regressor, sample)
    for log in logs[: len(fitted)]:
        own = [window for window in training if window.log is log]
        if own and encoder_offsets.starts_hanging(regressor, log):
            _find_zero(regressor, excerpt(own), bandwidth)
    found = _iterated(regressor, sample, bandwidth)
    found = estimate(regressor, training, bandwidth, found, functools.partial(progress, "fitting"))
    if found is None:
        raise fitted[0].fault(
            "the part that is fitted holds no motion that stands out from its noise. Record the"
            " robot while its joints swing, as in the scenario arm_excitation."
        )
    values = model.parameters
    described = read_robot(model.tree.description.path, values.xacro_args, values.packages)
    old = {name: described.links[name] for name in model.tree.links}
    fit = consistent_fit(regressor, found, old)
    links = {name: link_of(old[name], J) for name, J in fit.links.items()}
    of_joints = fit.theta[regressor.first_of_joints :].reshape(3, -1)
    errors = found.effort_errors(fit.theta)
    bandwidth = validation.with_best_harmonics(regressor, sample, bandwidth, fit.theta, errors)
    score = validation.score(
        regressor, testing, bandwidth, fit.theta, errors, functools.partial(progress, "validating")
    )

    findings = Findings(f"Identification of {model.tree.description.name}")
    findings.data["cutoff"] = bandwidth.cutoff
    seconds = [sum(window.duration for window in windows) for windows in (training, testing)]
    source = "other recordings" if held_out else "the same data, which were kept out of the fit"
    findings.notes += [
        f"Fitted on {seconds[0]:.1f} s, and validated on {seconds[1]:.1f} s of {source}.",
        f"The filter's cut-off is {bandwidth.cutoff:.2g} Hz, which predicts the efforts best.",
        *tables.log_notes(logs, len(fitted)),
    ]
    tables.add_effort_errors(findings, model, errors)
    tables.add_score(findings, model, score)
    tables.add_links(findings, old, links)
    tables.add_joints(findings, regressor, of_joints)
    tables.add_base(findings, regressor, found, fit)
    findings.files, notes = fitted_files(model, described, robot.scenario.model, links, of_joints)
    findings.notes += notes
    return findings


def _require_identifiable(model: Multibody) -> None:
    path, joints = model.tree.description.path, len(model.joint_names)
    if model.free_body:
        raise InputError(
            f"{path}: '{model.base}' floats, and joint efforts do not give the forces on it."
            " Record the robot with its base clamped, and identify it without 'floating'."
        )
    if not len(model.driven):
        raise InputError(
            f"{path}: every joint is passive, and without a known effort no mass can be found."
            " Take the joints that have motors out of model.passive."
        )
    if joints > MAX_JOINTS:
        raise InputError(
            f"{path} has {joints} joints, above the limit of {MAX_JOINTS} for a fit. Identify one"
            " limb at a time, with the other joints fixed."
        )


def _require_radians(regressor: Regressor, log: JointLog) -> None:
    """Refuse angles in degrees. Inertias may be placeholders, so each unit gets its best fit."""
    name, windows = "joint_states.position", excerpt(log.stretches)
    for q, why in rate_mismatches(quantities(log.model, (), log.recording)):
        if q.name == name:  # The fit uses no recorded velocity.
            raise degrees_error(log.recording, name, why)
    if max(np.ptp(log.position[w.rows], axis=0).max() for w in windows) > 2.1 * math.pi:
        units = 1.0, math.radians(1)
        trials = (Trial(regressor, [replace(w, angle_unit=u) for w in windows]) for u in units)
        as_radians, as_degrees = (min(map(trial.error, trial.cutoffs[::3])) for trial in trials)
        if as_degrees < 0.5 * as_radians:
            raise degrees_error(log.recording, name, "the efforts fit far better in that unit")


def _iterated(regressor: Regressor, sample: list[Window], bandwidth: Bandwidth) -> Estimate | None:
    """Return an estimate whose delay and weights come from an earlier one."""
    found = None
    for _ in range(_ROUNDS):
        found = estimate(regressor, sample, bandwidth, found)
    return found


def _find_zero(regressor: Regressor, sample: list[Window], bandwidth: Bandwidth) -> None:
    found = _iterated(regressor, sample, bandwidth)
    if found and (zero := encoder_offsets.true_zero(regressor, found.theta())) is not None:
        sample[0].log.zero = zero


def _split(stretches: list[Window]) -> tuple[list[Window], list[Window]]:
    """Keep back the end of each minute or so. Of stretches too short for that, every fourth."""
    pieces = [p for stretch in stretches for p in stretch.pieces(MAX_DURATION / _FIT_SHARE)]
    training, testing, whole = [], [], []
    for piece in pieces:
        first, last = piece.cut(0.0, _end_of_fit(piece), 1.0)
        if last.usable:
            training.append(first)
            testing.append(last)
        else:
            whole.append(piece)
    testing += whole[1::4]
    training += [piece for index, piece in enumerate(whole) if index % 4 != 1]
    if not testing:
        raise stretches[0].log.recording.fault(
            f"its {stretches[0].duration:.3g} s are too short to keep a part back for validation."
            f" Record at least {MIN_DURATION / (1 - _FIT_SHARE):g} s, or add one with --validate."
        )
    return training, testing


def _end_of_fit(window: Window) -> float:
    """Return a share of the window that leaves some motion after it, even if its end is idle."""
    blocks = np.array_split(window.positions(), MIN_SAMPLES, axis=1)
    travel = np.cumsum([block.std(axis=1).sum() for block in blocks])
    share = np.interp(_FIT_SHARE * travel[-1], travel, np.linspace(0.0, 1.0, MIN_SAMPLES + 1)[1:])
    if abs(share - _FIT_SHARE) > 0.1 and all(p.usable for p in window.cut(0.0, share, 1.0)):
        return float(share)
    return _FIT_SHARE
