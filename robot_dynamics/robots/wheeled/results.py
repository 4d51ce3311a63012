"""What a wheeled robot adds to its log."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.parts.part import REFERENCE
from robot_dynamics.core.signals import Mask
from robot_dynamics.results.log import Log
from robot_dynamics.results.resampling import rms
from robot_dynamics.results.term import LogTerm

_PLANAR = [0, 1, 5]  # The entries of a twist that a vehicle in the plane has.


class TwistTerm(LogTerm):
    """Scores whether it moves as `cmd_vel` says, also where its state has no speeds."""

    def subscribe(self) -> None:
        self._true = self.keep("ground_truth/odom", 3, lambda s: (s.twist[_PLANAR],))
        self._wanted = self.keep(REFERENCE, 3, lambda s: (s.velocities[0, 0, _PLANAR],))

    def metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        if not scored.any():
            return {}
        true, wanted = self._true.at(log.time), self._wanted.at(log.time)
        heading = log.truth["heading"][:, 0] if "heading" in log.truth else 0.0
        v_W = (true[:, 0] + 1j * true[:, 1]) * np.exp(1j * heading)
        errors = np.abs(v_W - wanted[:, 0] - 1j * wanted[:, 1])
        found = {"linear_velocity_rmse": rms(errors[scored])}
        if "heading" in log.truth:
            found["turn_rate_rmse"] = rms((true - wanted)[scored, 2])
        return found
