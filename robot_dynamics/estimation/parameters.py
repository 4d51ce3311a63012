"""Model parameters as extra states of a filter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.parts.part import PARAMETER_ESTIMATE, Channel, Outputs
from robot_dynamics.core.settings import Settings, setting
from robot_dynamics.core.signals import EMPTY, JointState
from robot_dynamics.estimation.kalman import Belief
from robot_dynamics.models.model import Model

_SPREAD, _WALK = 0.3, 0.01  # as shares of the nominal value


class Unknown(Settings):
    """How unsure the filter is of a parameter. It starts from the value under `model`."""

    std: float | None = setting(None, "at the start; default: 30% of that value", gt=0, le=1e6)
    walk: float | None = setting(
        None, "its random walk; default: 1% of that value", "unit/√s", ge=0, le=1e6
    )


class Unknowns:
    """The parameters to estimate, with what `Kalman` and a prior need to know of them."""

    def __init__(self, model: Model, chosen: Mapping[str, Unknown]) -> None:
        known = model.parameter_blocks()
        for name in chosen:
            if name not in known:
                raise InputError(
                    f"cannot estimate this. {choices(name, known)}", "parameters", name
                )
        self.blocks = tuple(known[name] for name in chosen)
        self.values = {name: model.p[model.p_slices[name]] for name in chosen}
        self.sizes: dict[str, Any] = {}
        self.spread: dict[str, Any] = {}
        self.walks: dict[str, Any] = {}
        for name, unknown in chosen.items():
            size = np.abs(self.values[name])
            size[size == 0] = (unknown.std or _SPREAD) / _SPREAD
            self.sizes[name] = size.tolist()
            self.spread[name] = unknown.std or (_SPREAD * size).tolist()
            self.walks[name] = (_WALK * size).tolist() if unknown.walk is None else unknown.walk
        self._names = StateSpace(self.blocks).names

    def channels(self, estimate: Channel) -> tuple[Channel, ...]:
        """Return the channel that reports them, if there are any."""
        channel = Channel(PARAMETER_ESTIMATE, JointState, estimate.period, estimate.delay)
        return (channel,) if self.blocks else ()

    def report(self, stamp: int, belief: Belief) -> Outputs:
        """Return their values, with their variances in `effort`. They end the filter's state."""
        if not (count := len(self._names)):
            return []
        variances = belief.P.diagonal()[-count:].copy()
        signal = JointState(stamp, self._names, belief.x[-count:], EMPTY, variances)
        return [(PARAMETER_ESTIMATE, signal)]
