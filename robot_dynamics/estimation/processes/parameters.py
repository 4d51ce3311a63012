"""Model parameters as extra states of a filter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.parts.part import PARAMETER_ESTIMATE, Channel, Outputs
from robot_dynamics.core.signals import EMPTY, JointState
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.settings import Unknown
from robot_dynamics.models.model import Model

_STD, _WALK = 0.3, 0.01  # as shares of the nominal value


class EstimatedParameters:
    """The parameters to estimate, with what a process and its prior need to know of them."""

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
        self.stds: dict[str, Any] = {}
        self.walks: dict[str, Any] = {}
        for name, unknown in chosen.items():
            size = np.abs(self.values[name])
            size[size == 0] = (unknown.std or _STD) / _STD
            self.sizes[name] = size.tolist()
            self.stds[name] = unknown.std or (_STD * size).tolist()
            self.walks[name] = (_WALK * size).tolist() if unknown.walk is None else unknown.walk
        self._names = StateSpace(self.blocks).names

    def channels(self, estimate: Channel) -> tuple[Channel, ...]:
        """Return the channel that reports them, if there are any."""
        channel = Channel(PARAMETER_ESTIMATE, JointState, estimate.period, estimate.delay)
        return (channel,) if self.blocks else ()

    def report(self, stamp: int, space: StateSpace, belief: Belief) -> Outputs:
        """Return their values in a belief of this space, with their variances in `effort`."""
        if not self.blocks:
            return []
        first, count = self.blocks[0].name, len(self._names)
        values = belief.x[space.slices[first].start :][:count]
        variances = belief.P.diagonal()[space.tangent_slices[first].start :][:count].copy()
        signal = JointState(stamp, self._names, values, EMPTY, variances)
        return [(PARAMETER_ESTIMATE, signal)]
