"""Signals that are reused, so that compiled parts exchange them without Python."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import Matrices, Matrix
from robot_dynamics.core.records.record import Record
from robot_dynamics.core.signals import Signal


class SignalBuffer(Record):
    """Room for one signal like the `example`. Its arrays are views, side by side in `values`.

    A subclass declares the arrays that compiled code uses, by their names in the signal. To send,
    compiled code writes them and the `stamp`, and sets `sent`. Python may `put` any signal instead.
    """

    stamp: int
    values: Array
    sent: bool
    replaced: bool  # Whether what was sent is the signal from `put`.

    def __init__(self, example: Signal) -> None:
        self._kind, self._put = type(example), example
        self._fixed = {f.name: getattr(example, f.name) for f in dataclasses.fields(example)[1:]}
        arrays = {n: value for n, value in self._fixed.items() if isinstance(value, np.ndarray)}
        self.values = np.concatenate([np.empty(0), *(array.ravel() for array in arrays.values())])
        self.places: dict[str, slice] = {}  # By the name of an array, where it is in `values`.
        self._views, end = {}, 0
        for name, array in arrays.items():
            self.places[name] = slice(end, end := end + array.size)
            self._views[name] = self.values[self.places[name]].reshape(array.shape)
            setattr(self, name, self._views[name])
        self._filled = [(n, self.places[n], a.shape) for n, a in arrays.items() if a.size]

    def fits(self, signal: Any) -> bool:
        """Tell whether a signal has the example's class, names and shapes."""
        if type(signal) is not self._kind:
            return False
        for name, value in self._fixed.items():
            given = getattr(signal, name)
            if given.shape != value.shape if name in self._views else given != value:
                return False
        return True

    def write(self, signal: Any) -> None:
        """Copy a signal that `fits` into the arrays."""
        self.stamp, views = signal.stamp, self._views
        for name, _, _ in self._filled:
            views[name][...] = getattr(signal, name)

    def read(self) -> Any:
        """Return what the arrays hold as a new signal, which its receiver may keep."""
        values, given = self.values.copy(), self._fixed.copy()
        for name, place, shape in self._filled:
            given[name] = values[place] if len(shape) == 1 else values[place].reshape(shape)
        return self._kind(self.stamp, *given.values())

    def put(self, signal: Signal) -> None:
        """Send a signal of any shape, and leave the arrays as they are."""
        self._put, self.stamp, self.sent, self.replaced = signal, signal.stamp, True, True

    def collect(self) -> Signal:
        """Return the signal that was sent, and get ready for the next."""
        signal = self._put if self.replaced else self.read()
        self.sent = self.replaced = False
        return signal


class OdometryBuffer(SignalBuffer):
    pose: Array
    twist: Array
    pose_covariance: Matrix
    twist_covariance: Matrix


class ImuBuffer(SignalBuffer):
    angular_velocity: Array
    linear_acceleration: Array
    angular_velocity_covariance: Matrix
    linear_acceleration_covariance: Matrix


class JointBuffer(SignalBuffer):
    position: Array
    velocity: Array
    effort: Array


class TrajectoryBuffer(SignalBuffer):
    poses: Matrices


class Inbox(Record):
    """Where a part takes the signals of one channel in compiled code."""

    buffer: SignalBuffer  # The part's own copy of the latest.

    def take(self, now: int) -> None:
        """Do what the part's `receive` does, with the signal in `buffer`."""
        raise NotImplementedError


class Updater(Record):
    """The compiled update of a part. It has a buffer for each of the part's outputs, in order."""

    outputs: tuple[SignalBuffer, ...]

    def update(self, now: int) -> None:
        """Send what is due in `outputs`."""
        raise NotImplementedError
