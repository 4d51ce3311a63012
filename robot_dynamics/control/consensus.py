"""Formation by consensus: each robot receives only its neighbours' estimates."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from robot_dynamics.control.estimates import estimate_inbox
from robot_dynamics.control.lqr import Lqr
from robot_dynamics.control.tracking import TrackingSettings
from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.references.states import Formation

_NEIGHBOR_TIMEOUT = SECOND  # A neighbour that has been silent for this long is left out.


class ConsensusSettings(TrackingSettings):
    """Formation control for several robots.

    Each neighbour's position implies a target for this robot. LQR steers to the mean target.
    """

    neighbors: Literal["ring", "all"] | tuple[str, ...] = setting(
        "ring",
        "robots whose estimates this robot receives: ring for the previous and the next robot,"
        " all, or a list of names",
    )


class Consensus(Lqr):
    """Holds a place in the pattern, about the mean of the centers that its neighbours imply."""

    Settings = ConsensusSettings
    reference: Formation

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        if not isinstance(reference, Formation):
            raise InputError("consensus needs 'reference: {type: formation}'. Add that.", "type")
        super().__init__(settings, model, reference, estimate)
        team = list(reference.places)
        own, names = team.index(reference.name), settings.neighbors
        if isinstance(names, str):
            names = team if names == "all" else (team[own - 1], team[(own + 1) % len(team)])
        for name in set(names) - set(team):
            raise InputError(f"there is no robot '{name}'. {choices(name, team)}", "neighbors")
        self._neighbors = {
            f"../{name}/{estimate.name}": name for name in names if name != team[own]
        }
        self.inputs += tuple(Channel(c, estimate.signal, repeated=True) for c in self._neighbors)

    def reset(self) -> None:
        super().reset()
        self._centers: dict[str, tuple[int, Array]] = {}  # When, and the centre that it implies.
        self._heard = estimate_inbox(self.model, self._joint_estimate)

    def receive_other(self, channel: str, signal: Any, now: int) -> None:
        if channel not in self._neighbors:
            super().receive_other(channel, signal, now)
            return
        self._heard.receive(signal, now)
        if (x := self.state_in(self._heard, now)) is not None:
            position = x[self.model.space.slices["position"]]
            self._centers[channel] = now, position - self.reference.places[self._neighbors[channel]]

    def track(self, t: float, x: Array) -> Array:
        where, (place, u) = self.model.space.slices["position"], self.reference.goal
        centers = [c for when, c in self._centers.values() if t * SECOND - when < _NEIGHBOR_TIMEOUT]
        target = place.copy()
        target[where] = place[where] + np.mean(centers, axis=0) if centers else x[where]
        return self.hold(x, target, u)
