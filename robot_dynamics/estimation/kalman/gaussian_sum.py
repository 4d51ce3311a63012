"""A Gaussian sum over the heading, for a free body whose heading only position fixes can show.

One EKF cannot recover from a heading that is far off. So the filter starts with several hypotheses,
and each fix weighs them by how well they predicted it. Once one is left, this costs nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.geometry.rotations import inverse, multiply, quat, unrotate
from robot_dynamics.core.jit import Array
from robot_dynamics.estimation.kalman.kalman import Kalman
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.models.free_body import D_ORIENTATION, ORIENTATION
from robot_dynamics.sensors.measurement import MeasurementTerm

_WRONG_GUESS_CHANCE = 0.1  # which the other hypotheses share
_LEAD_LOG_ODDS, _DROP_LOG_ODDS = 4.0, -12.0  # at which a hypothesis takes the lead, and is dropped
_SAME_HEADING = 0.15  # [rad]. One that is this sure, and this near the leader, is dropped too.
# At which the hypothesis without an assumption starts, and is dropped. Its wider covariance alone
# loses it up to 20, before a wrong gyro bias has had the time to show.
_WRONG_ASSUMPTION_LOG_ODDS, _DROP_FALLBACK_LOG_ODDS = -4.0, -30.0
_MAX_ASSUMPTION_NIS = 4.0  # for each dimension


class Assumption(MeasurementTerm):
    """A measurement that may be false. A `GaussianSum` keeps a hypothesis that has not used it."""

    gated = starts = False


class _Hypothesis(NamedTuple):
    log_weight: float
    belief: Belief
    drop_log_odds: float = _DROP_LOG_ODDS


class _Mixture(Belief):
    """The mean and covariance of the leading hypothesis, which is the first of `members`."""

    members: list[_Hypothesis]


class GaussianSum:
    """A Kalman filter's steps on several hypotheses. `alternatives` gives those beside a guess."""

    def __init__(self, kalman: Kalman, alternatives: Callable[[Belief], list[Belief]]) -> None:
        self._kalman, self._alternatives = kalman, alternatives

    def start(self, term: MeasurementTerm, signal: Any, u: Array) -> Belief | None:
        if (guess := self._kalman.start(term, signal, u)) is None:
            return None
        beliefs = self._alternatives(guess)
        others = (_Hypothesis(math.log(_WRONG_GUESS_CHANCE / len(beliefs)), b) for b in beliefs)
        return _mixture([_Hypothesis(math.log(1.0 - _WRONG_GUESS_CHANCE), guess), *others])

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        predict = self._kalman.predict
        if not isinstance(belief, _Mixture):
            return predict(belief, u, density, dt)
        return _mixture(
            [_Hypothesis(w, predict(own, u, density, dt), drop) for w, own, drop in belief.members]
        )

    def measure(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        """Correct and weigh each hypothesis. The NIS is that of the one that fits best."""
        kalman = self._kalman
        if isinstance(term, Assumption):
            return self._assume(belief, term, signal, u)
        if not isinstance(belief, _Mixture):
            return kalman.measure(belief, term, signal, u)
        members, least = [], math.inf
        for log_weight, own, drop in belief.members:
            posterior, nis, size = kalman.measure(own, term, signal, u)
            if innovation := kalman.process.linearize(own, term, signal, u):
                _, H, R = innovation
                log_weight -= 0.5 * (nis + np.linalg.slogdet(H @ own.P @ H.T + R)[1])
            if math.isfinite(log_weight + nis):
                members.append(_Hypothesis(log_weight, posterior, drop))
                least = min(least, nis)
        if not members:
            return belief, math.nan, size
        return _mixture(_pruned(members) if innovation else members), least, size

    def reacquire(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> Belief | None:
        found = ((m, self._kalman.reacquire(m.belief, term, signal, u)) for m in _members(belief))
        members = [member._replace(belief=own) for member, own in found if own]
        return _mixture(members) if members else None

    def summary(self, belief: Belief) -> Belief:
        """Return the leader's mean, and the covariance of all hypotheses about it."""
        if not isinstance(belief, _Mixture):
            return belief
        logs, beliefs, _ = zip(*belief.members, strict=True)
        weights = np.exp(np.array(logs) - max(logs))
        weights /= weights.sum()
        offsets = self._kalman.process.space.minus(np.array([own.x for own in beliefs]), belief.x)
        P = np.tensordot(weights, np.array([own.P for own in beliefs]), 1)
        return Belief(belief.x, P + (offsets.T * weights) @ offsets)

    def _assume(
        self, belief: Belief, term: Assumption, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        """Correct each hypothesis, unless that is implausible, and keep the leader as it was."""
        before = _members(belief)
        results = [self._kalman.measure(member.belief, term, signal, u) for member in before]
        _, nis, size = results[0]
        if not nis < _MAX_ASSUMPTION_NIS * size:
            return belief, 0.0, size  # No sensor is at fault, so nothing counts as rejected.
        members = [m._replace(belief=own) for m, (own, _, _) in zip(before, results, strict=True)]
        log_weight = before[0].log_weight + _WRONG_ASSUMPTION_LOG_ODDS
        members.append(_Hypothesis(log_weight, before[0].belief, _DROP_FALLBACK_LOG_ODDS))
        return _mixture(members), nis, size


def _members(belief: Belief) -> list[_Hypothesis]:
    return belief.members if isinstance(belief, _Mixture) else [_Hypothesis(0.0, belief)]


def _mixture(members: list[_Hypothesis]) -> Belief:
    if len(members) == 1:
        return members[0].belief
    mixture = _Mixture(*members[0].belief)
    mixture.members = members
    return mixture


def _pruned(members: list[_Hypothesis]) -> list[_Hypothesis]:
    """Return the leader, and then the hypotheses that may yet prove right."""
    best = max(members, key=lambda member: member.log_weight)
    leader = best if best.log_weight > members[0].log_weight + _LEAD_LOG_ODDS else members[0]
    kept, q_leader = [leader], quat(leader.belief.x, ORIENTATION)
    rows = slice(D_ORIENTATION, D_ORIENTATION + 3)
    for member in members:
        (x, P), odds = member.belief, member.log_weight - best.log_weight
        up_B = np.array(unrotate(quat(x, ORIENTATION), (0.0, 0.0, 1.0)))
        apart = 2.0 * abs(multiply(quat(x, ORIENTATION), inverse(q_leader))[2])
        same = max(apart, math.sqrt(up_B @ P[rows, rows] @ up_B)) < _SAME_HEADING
        if member is not leader and odds > member.drop_log_odds and not same:
            kept.append(member)
    return kept
