"""Check what a user's estimator returns, and make it the signals that our own filters send."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.errors import RunError, choices
from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.space import ROTATION, StateSpace
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import COVARIANCE, Channel, Outputs
from robot_dynamics.core.settings import plain, show
from robot_dynamics.core.signals import EMPTY, SECOND, UNKNOWN_VARIANCE, JointState, Odometry
from robot_dynamics.models.free_body import (
    BODY_BLOCKS,
    BODY_SIZE,
    D_SPIN,
    ORIENTATION,
    SPIN,
    VELOCITY,
)
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.odometry import odometry_jacobian
from robot_dynamics.sensors.reports import JOINT_ESTIMATE, StateReport

_JOINT_BLOCKS = "joint_position", "joint_velocity"


class UserReport:
    """Reports the estimates of the class `author`. `space` has the blocks that it must give."""

    def __init__(self, model: Model, estimate: Channel, author: str) -> None:
        self._model, self._author, self.space = model, author, model.space
        self._states: StateReport | None = None
        if not model.free_body:
            self._states = StateReport(model, model, estimate.period, estimate.delay)
            self.channels = self._states.channels
            return
        joints = [model.space.blocks[n] for n in _JOINT_BLOCKS if n in model.space.blocks]
        joints *= len(joints) == len(_JOINT_BLOCKS)
        self.space = StateSpace((*BODY_BLOCKS, *joints))
        # The joints come first, so that a controller has them when it updates.
        first = (Channel(JOINT_ESTIMATE, JointState, estimate.period, estimate.delay),)
        self.channels = (*first * bool(joints), estimate)

    def signals(self, stamp: int, returned: Any, u: Array) -> Outputs:
        """Return a signal for each channel, or raise a RunError that says what is wrong."""
        x, P = (self.space.origin(), None) if returned is None else self._read(returned, stamp)
        if not self._states:
            return self._body_signals(stamp, x, P, known=returned is not None)
        if returned is None or P is not None:
            return self._states.signals(stamp, x, P, u)
        outputs = self._states.signals(stamp, x, np.zeros((self.space.tangent_size,) * 2), u)
        for signal in (signal for channel, signal in outputs if channel == COVARIANCE):
            assert isinstance(signal, JointState)
            signal.position = EMPTY
        return outputs

    def _body_signals(self, stamp: int, x: Array, P: Array | None, known: bool) -> Outputs:
        """As in ROS, a covariance of zeros says that none is given."""
        n = BODY_SIZE - 1
        C = np.zeros((n, n)) if known else UNKNOWN_VARIANCE * np.eye(n)
        if P is not None:
            odometry_jacobian(x, J := np.zeros((n, n)))
            J[D_SPIN:, D_SPIN:] = np.eye(3)
            C = J @ P[:n, :n] @ J.T
        values = x.tolist()
        v_B = unrotate(quat(values, ORIENTATION), vec(values, VELOCITY))
        twist = np.array((*v_B, *values[SPIN:BODY_SIZE]))
        signals: list[Any] = [Odometry(stamp, x[:7], twist, C[:6, :6].copy(), C[6:, 6:].copy())]
        if len(self.channels) > 1:
            q, v = np.split(x[BODY_SIZE:], 2) if known else (EMPTY, EMPTY)
            signals.insert(0, JointState(stamp, self._model.joint_names, q, v, EMPTY))
        return [(c.name, signal) for c, signal in zip(self.channels, signals, strict=True)]

    def _read(self, returned: Any, stamp: int) -> tuple[Array, Array | None]:
        space, model, P = self.space, self._model, None
        try:
            if isinstance(returned, tuple) and len(returned) == 2 and np.ndim(returned[1]) == 2:
                returned, P = returned[0], np.array(returned[1], dtype=np.float64)
            if isinstance(returned, Mapping):
                returned = self._in_order(returned, stamp)
            pieces = np.hstack(returned) if isinstance(returned, tuple | list) else returned
            x = np.array(pieces, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError):
            raise self._refusal(stamp, show(returned), self._wanted()) from None
        sizes = {space.size: space.tangent_size, model.nx: model.space.tangent_size}
        if x.ndim > 1 or len(x) not in sizes:
            raise self._refusal(stamp, f"shape {x.shape}", self._wanted())
        if P is not None and P.shape != (n := sizes[len(x)], n):
            raise self._refusal(stamp, f"a covariance of shape {P.shape}", f"shape ({n}, {n})")
        if P is not None and not (np.isfinite(P).all() and P.diagonal().min() >= 0.0):
            got = "a covariance with NaN, infinity or a negative variance"
            raise self._refusal(stamp, got, "a valid one, or the state alone")
        if len(x) != space.size:  # A free body's whole state, of which controllers take a part.
            x = np.concatenate([x[model.space.slices[name]] for name in space.blocks])
        for i in np.flatnonzero(~np.isfinite(x))[:1]:
            got = f"{space.names[i]} = {x[i]}"
            raise self._refusal(stamp, got, "finite numbers, or None while it knows nothing")
        for name in (name for name, block in space.blocks.items() if block.kind == ROTATION):
            if (length := np.linalg.norm(q := x[space.slices[name]])) < 1e-3:
                raise self._refusal(stamp, f"a zero {name}", "a quaternion such as [0, 0, 0, 1]")
            q /= length
        return x, P

    def _in_order(self, blocks: Mapping[str, Any], stamp: int) -> list[Any]:
        for name in blocks.keys() - self._model.space.blocks.keys():
            fix = choices(name, self.space.blocks)
            raise RunError(f"{self._author}.estimate returned the unknown key {show(name)}. {fix}")
        for name, block in self.space.blocks.items():
            if np.size(blocks.get(name, ())) != block.size:
                got = f"the {name} {show(plain(blocks[name]))}" if name in blocks else f"no {name}"
                raise self._refusal(stamp, got, self._wanted())
        return [blocks[name] for name in self.space.blocks]

    def _wanted(self) -> str:
        blocks = ", ".join(f"{name} ({block.size})" for name, block in self.space.blocks.items())
        return f"{self.space.size} numbers: {blocks}; or those and a square covariance matrix"

    def _refusal(self, stamp: int, got: str, wanted: str) -> RunError:
        return RunError(
            f"{self._author}.estimate returned {got} at t = {stamp / SECOND:.3f} s; it should"
            f" return {wanted}"
        )
