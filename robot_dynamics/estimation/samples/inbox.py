"""Where a filter takes a sensor's ordinary samples in compiled code."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer
from robot_dynamics.core.records.record import Record, method

_MAX_SQUARES = 1e11  # The sum of those of an ordinary sample's values.


class Receiver(Record):
    """The times [ns] against which a filter checks a stamp, and its checks of any signal."""

    now: int
    stamp: int  # The latest of its clocks.
    stamps: Indices  # Of each sensor's last usable sample.
    memory: int  # How far a sample may be behind `stamp`,
    lead: int  # and ahead of it.
    has_early: bool  # Whether samples may be waiting for their time.
    eventful: bool  # Whether there may be something to report at the next update.

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        """Check any signal. Tell whether it was a usable sample with valid covariances."""
        raise NotImplementedError


class SampleInbox(Inbox):
    """Takes a sample that is in time and in range, and claims the same covariances as the last.

    Any other goes through all the checks of the `receiver`. The buffer's values begin with `size`
    readings, and `claims` entries of covariances follow them.
    """

    receiver: Receiver
    index: int  # in the receiver's `stamps`
    is_clock: bool
    vetted: bool  # Whether the receiver has found nothing wrong with `_claim`.
    _claim: Array
    _size: int
    channel = ""

    def __init__(self, buffer: SignalBuffer, size: int, claims: int) -> None:
        self.buffer, self._size, self._claim = buffer, size, np.zeros(claims)

    @method
    def take(self, now: int) -> None:
        receiver, stamp, values = self.receiver, self.buffer.stamp, self.buffer.values
        claim, size, squares = self._claim, self._size, 0.0
        ordinary = self.vetted and not receiver.has_early
        ordinary &= stamp > max(0, receiver.stamps[self.index], receiver.stamp - receiver.memory)
        if self.is_clock:
            ordinary &= stamp > receiver.stamp
        else:
            ordinary &= stamp <= receiver.stamp + receiver.lead
        for i in range(size):
            squares += values[i] * values[i]
        for i in range(len(claim)):
            ordinary &= values[size + i] == claim[i]
        if ordinary and squares < _MAX_SQUARES and self.accept():
            receiver.now, receiver.stamps[self.index] = now, stamp
            if self.is_clock:
                receiver.stamp = stamp
        else:
            self._receive(now)

    def accept(self) -> bool:
        """Use the sample in the buffer. Return False, and do nothing, if it needs more checks."""
        raise NotImplementedError

    def _receive(self, now: int) -> None:
        self.vetted = self.receiver.receive(self.channel, self.buffer.read(), now)
        self._claim[:] = self.buffer.values[self._size :][: len(self._claim)]
