"""Telling when the angles of a log to be fitted are in degrees.

`evidence.degrees` runs the nominal model to tell. A URDF's inertias may be placeholders, so here
the angles are judged by the best fit that each unit allows.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from robot_dynamics.analysis.regression.bandwidth import Trial, excerpt
from robot_dynamics.analysis.regression.joint_log import DEGREES, JointLog
from robot_dynamics.analysis.regression.regressor import Regressor

_STRIDE = 5  # samples


def require_radians(regressor: Regressor, log: JointLog) -> None:
    """Without end stops, only the recorded speeds or the physics can tell degrees from radians."""
    windows = excerpt(log.stretches)
    longest = max(windows, key=lambda window: window.duration)
    if log.velocity is not None:
        # Travel over a few samples, which noise and a lag change little.
        q, time = longest.positions()[:, ::_STRIDE], longest.time[::_STRIDE]
        rates, speeds = np.diff(q) / np.diff(time), log.velocity[longest.rows[::_STRIDE]].T[:, 1:]
        for joint, x, v in zip(log.model.joint_names, rates, np.nan_to_num(speeds), strict=True):
            if x @ v > 0.7 * np.linalg.norm(x) * np.linalg.norm(v) and 40 < x @ v / (v @ v) < 80:
                problem = f"{joint} moves at {x @ v / (v @ v):.0f} times its recorded velocity"
                raise log.recording.fault(f"{problem}. {DEGREES}")
    if max(np.ptp(log.position[w.rows], axis=0).max() for w in windows) > 2.1 * math.pi:
        trials = (
            Trial(regressor, [replace(w, angle_unit=unit) for w in windows])
            for unit in (1.0, math.pi / 180)
        )
        as_radians, as_degrees = (min(map(trial.misfit, trial.cutoffs[::3])) for trial in trials)
        if as_degrees < 0.5 * as_radians:
            problem = "its efforts fit the motion far better if 180 stands for half a turn"
            raise log.recording.fault(f"{problem}. {DEGREES}")
