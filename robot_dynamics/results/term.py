"""The LogTerm base class: one group of series and metrics in a robot's log."""

from __future__ import annotations

from collections.abc import Mapping

from robot_dynamics.core.parts.part import TRUE_STATE, Channel
from robot_dynamics.core.signals import Mask
from robot_dynamics.models.model import Model
from robot_dynamics.plant.physics import Physics
from robot_dynamics.results.log import Log
from robot_dynamics.results.samples import RowOf, SampleBuffer


class LogTerm:
    """Adds series and metrics to a log. A family lists its own in `Family.log_terms`.

    `model` is the nominal robot, `physics` has the true one, and `channels` are those that the
    robot's parts send. Each metric needs a line in `results/metrics.py`.
    """

    def __init__(self, model: Model, physics: Physics, channels: Mapping[str, Channel]) -> None:
        self.model, self.physics, self.channels = model, physics, channels
        self.buffers: dict[str, SampleBuffer] = {}  # By channel.
        self.subscribe()

    def keep(self, channel: str, width: int, row: RowOf, period: int = 0) -> SampleBuffer:
        """Keep a row of a channel for each `period` [ns]; by default, for each row of the log.

        If `row` only picks numbers out of a signal, the offline recorder does that without Python.
        """
        self.buffers[channel] = SampleBuffer(period or self.channels[TRUE_STATE].period, width, row)
        return self.buffers[channel]

    def subscribe(self) -> None:
        """Call `keep` for each channel that this term reads."""

    def fill(self, log: Log) -> None:
        """Add series, units and bounds to a log that has those of the earlier terms."""

    def metrics(self, log: Log, scored: Mask) -> dict[str, float]:
        """Return metrics of a filled log. `scored` marks its rows from `score_after` on."""
        return {}
