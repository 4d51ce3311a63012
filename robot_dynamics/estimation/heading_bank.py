"""A Gaussian sum over the heading, for a free body whose heading only position fixes can show.

One EKF cannot recover from a heading that is far off. So a start adds rivals to the guess, and each
fix weighs them by how well they predicted it. Once one is left, this costs nothing.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.geometry.rotations import inverse, multiply, quat, unrotate
from robot_dynamics.core.jit import Array
from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.models.free_body import D_ORIENTATION, ORIENTATION
from robot_dynamics.sensors.measurement import Observation

_WRONG_GUESS = 0.1  # The chance, which the rivals share.
# Logarithms of the odds at which a rival takes the lead, and at which one is given up.
_TAKES_OVER, _HOPELESS = 4.0, -12.0
_SAME = 0.15  # [rad]. A rival whose heading is this sure, and this near the leader's, is dropped.
TURNS = slice(D_ORIENTATION, D_ORIENTATION + 3)


class _Member(NamedTuple):
    log_weight: float
    belief: Belief


class _Bank(Belief):
    """The leader's mean and covariance. It is the first of the `members`."""

    members: list[_Member]


def up_in_body(x: Array) -> Array:
    """Return the vertical in the body's axes, which is the direction of an error of heading."""
    return np.array(unrotate(quat(x, ORIENTATION), (0.0, 0.0, 1.0)))


class HeadingBank(Kalman):
    """List this before the filter's own class among the bases, and define `rivals`."""

    def rivals(self, guess: Belief) -> list[Belief]:
        """Return the other beliefs with which to start."""
        raise NotImplementedError

    def weighs(self, observation: Observation) -> bool:
        """Tell whether an observation can favour one heading over another."""
        return True

    def start(self, observation: Observation, signal: Any, u: Array) -> Belief | None:
        if (guess := super().start(observation, signal, u)) is None:
            return None
        rivals = self.rivals(guess)
        others = (_Member(math.log(_WRONG_GUESS / len(rivals)), rival) for rival in rivals)
        return _bank([_Member(math.log(1.0 - _WRONG_GUESS), guess), *others])

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        predict = super().predict
        if not isinstance(belief, _Bank):
            return predict(belief, u, density, dt)
        return _bank([_Member(w, predict(own, u, density, dt)) for w, own in belief.members])

    def measure(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        """The normalised innovation squared is that of the member that fits best."""
        if not isinstance(belief, _Bank):
            return super().measure(belief, observation, signal, u)
        members, least, weighs = [], math.inf, self.weighs(observation)
        for log_weight, own in belief.members:
            posterior, surprise, size = super().measure(own, observation, signal, u)
            if weighs:
                _, H, R = observation.linearize(signal, own.x, u)
                log_weight -= 0.5 * (surprise + np.linalg.slogdet(H @ own.P @ H.T + R)[1])
            if math.isfinite(log_weight + surprise):
                members.append(_Member(log_weight, posterior))
                least = min(least, surprise)
        if not members:
            return belief, math.nan, size
        return _bank(_survivors(members) if weighs else members), least, size

    def reopen(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> Belief | None:
        reopen = super().reopen
        if not isinstance(belief, _Bank):
            return reopen(belief, observation, signal, u)
        found = ((w, reopen(own, observation, signal, u)) for w, own in belief.members)
        members = [_Member(w, own) for w, own in found if own]
        return _bank(members) if members else None

    def summary(self, belief: Belief) -> Belief:
        """Return the leader's mean, and the spread of all members about it."""
        if not isinstance(belief, _Bank):
            return belief
        logs, beliefs = zip(*belief.members, strict=True)
        weights = np.exp(np.array(logs) - max(logs))
        weights /= weights.sum()
        offsets = self.space.minus(np.array([own.x for own in beliefs]), belief.x)
        P = np.tensordot(weights, np.array([own.P for own in beliefs]), 1)
        return Belief(belief.x, P + (offsets.T * weights) @ offsets)


def _bank(members: list[_Member]) -> Belief:
    if len(members) == 1:
        return members[0].belief
    bank = _Bank(*members[0].belief)
    bank.members = members
    return bank


def _survivors(members: list[_Member]) -> list[_Member]:
    """Return the leader, and then the rivals that may yet prove right."""
    best = max(members, key=lambda member: member.log_weight)
    leader = best if best.log_weight > members[0].log_weight + _TAKES_OVER else members[0]
    kept, q_leader = [leader], quat(leader.belief.x, ORIENTATION)
    for member in members:
        (x, P), odds = member.belief, member.log_weight - best.log_weight
        up, between = up_in_body(x), multiply(quat(x, ORIENTATION), inverse(q_leader))
        same = max(2.0 * abs(between[2]), math.sqrt(up @ P[TURNS, TURNS] @ up)) < _SAME
        if member is not leader and odds > _HOPELESS and not same:
            kept.append(member)
    return kept
