"""The Chart class: a quantity against time, described once and drawn for one run or for two."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.results.data import LogData

MOTION, INPUTS, ESTIMATE, MECHANICS = "Motion", "Inputs and their limits", "Estimate", "Mechanics"
MAX_BLOCKS = 8  # of a state or an input that get charts
UNNAMED = ("",)  # The labels of a chart with one column.


@dataclass
class Chart:
    """`values`, `reference` and `std` have shape (n, k). Two runs' charts match by title."""

    title: str
    unit: str  # Or several, with commas between.
    values: Array
    labels: Sequence[str] = "xyz"
    reference: Array | None = None
    names: tuple[str, str] = ("truth", "reference")  # Of the values and of the reference.
    bounds: Array | None = None  # Each finite one is drawn as a limit.
    std: Array | None = None  # Gives each column a strip, with a 3σ band.
    settles: bool = False  # Whether a large start may go off the scale.
    logarithmic: bool = False  # If it spans decades.
    bars: bool = False  # Whether each column is a bar, which shows where its value is true.
    span: tuple[float, float] = (-np.inf, np.inf)  # [s] to show, for a close-up

    def __post_init__(self) -> None:
        if self.reference is not None and not np.isfinite(self.reference).any():
            self.reference = None

    @property
    def name(self) -> str:
        """The words of its plot's name, such as "Position error"."""
        title = self.title.replace(": truth − reference", " error")
        return re.sub(r" \(.*\)$", "", title.replace(": estimate − truth", " estimate error"))

    def unit_of(self, column: int | None) -> str:
        """Return the unit of one column, or of all."""
        units = self.unit.split(", ")
        own = units[column] if column is not None and len(units) == len(self.labels) else ""
        return own or " or ".join(units) or "no unit"


Sections = dict[str, Iterable[Chart]]  # By their heading in the report.


def title_of(block: str) -> str:
    """Return a block's name as the start of a title."""
    return (block[:1].upper() + block[1:]).replace("_", " ")


def is_rotation(log: LogData, block: str) -> bool:
    """Tell whether a block is a quaternion."""
    return log.axes[block] == list("xyzw") and not log.units[block]
