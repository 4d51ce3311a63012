"""What a run recorded: its arrays, metrics and verdict. `log.py` adds plots, tables and files."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.signals import Array

INTERRUPTED = "it was interrupted"  # How the failure of a run that the user cut short begins.
GROUPS = ("truth", "estimate", "reference", "command")
D = TypeVar("D", bound="LogData")


@dataclass(frozen=True)
class Verdict:
    """One line of a scenario's `expect` block, judged. A metric that was not measured fails."""

    metric: str
    value: float | None
    min: float | None
    max: float | None
    robot: str = ""  # Of several robots, the one that does worst.

    @property
    def passed(self) -> bool:
        low = -math.inf if self.min is None else self.min
        high = math.inf if self.max is None else self.max
        return self.value is not None and low <= self.value <= high

    @property
    def wanted(self) -> str:
        bounds = (("≥", self.min), ("≤", self.max))
        return ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)

    @property
    def violation(self) -> str:
        """What is wrong if it has not passed, such as "position_rmse is not ≤ 0.03"."""
        whose = f" of {self.robot}" * bool(self.robot)
        return f"{self.metric}{whose} is not {'measured' if self.value is None else self.wanted}"


@dataclass(repr=False)
class LogData:
    """The fields of a `Log`. Charts, tables and summaries read these, and `Log` calls them."""

    name: str
    """The scenario's name."""
    time: Array
    """The time [s] of each row, shape (n,)."""
    truth: dict[str, Array]
    """The true state by block, such as `truth["position"]`, each of shape (n, size)."""
    estimate: dict[str, Any]
    """The estimated state by block, with its covariance, `nees`, and the rows that are `known`."""
    reference: dict[str, Array]
    """The state that the controller was asked to follow, by block."""
    command: dict[str, Array]
    """The latest command at each time, by input block."""
    measurements: dict[str, dict[str, Array]] = field(default_factory=dict)
    """Every sample of each sensor, by name: the samples' own `time` [s], and an array a field."""
    metrics: dict[str, float] = field(default_factory=dict)
    """The numbers that the run is judged by, such as `metrics["position_rmse"]`, in SI units."""
    expectations: list[Verdict] = field(default_factory=list)
    """The lines of the scenario's `expect`, each with `metric`, `value`, `min`, `max`, `passed`."""
    failure: str = ""
    """The time and cause of a fall, a crash or a breakdown. It is empty if there was none."""
    warnings: list[str] = field(default_factory=list)
    """The warnings of the scenario and of its parts."""
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """How often each fault occurred, such as a rejected measurement, by part."""
    units: dict[str, str] = field(default_factory=dict)
    """The unit of each block."""
    axes: dict[str, list[str]] = field(default_factory=dict)
    """The names of each block's columns, such as `["x", "y", "z"]` or the joints' names."""
    scenery: dict[str, Array] = field(default_factory=dict)  # What a top view shows.
    robots: list[str] = field(default_factory=list)
    """The names of a team's robots. The list is empty for a single robot."""
    # By block, true or commanded: its lowest and highest values, shape (2, n); may be infinite.
    bounds: dict[str, Array] = field(default_factory=dict)
    family: str | None = None  # Its name in the registry; None in a log from before families.
    description: str = ""
    score_after: float = 0.0  # [s]
    events: list[tuple[float, str]] = field(default_factory=list)  # The scenario's: when, and what.
    # The topics of the control loop: sender, topic, period [s] and delay [s].
    rates: list[tuple[str, str, float, float]] = field(default_factory=list)
    deadlines: dict[str, float] = field(default_factory=dict)  # [s] for latency and mpc_update

    @property
    def passed(self) -> bool:
        """Whether the run went to its end without a failure, and met every expectation."""
        return not self.failure and all(verdict.passed for verdict in self.expectations)

    @property
    def outcome(self) -> str:
        """One word: passed, failed, interrupted, or completed if nothing was expected."""
        if self.failure.startswith(INTERRUPTED):
            return "interrupted"
        return "failed" if not self.passed else "passed" if self.expectations else "completed"

    @property
    def summary(self) -> str:
        """The outcome with its reason, such as "failed: the robot fell at t = 3.200 s"."""
        unmet = ", ".join(v.violation for v in self.expectations if not v.passed)
        return ": ".join(filter(None, (self.outcome, self.failure or unmet)))

    def select(self: D, index: Any) -> D:
        """Return the log with this index applied to each array of its four groups."""
        groups: Any = {g: {k: v[index] for k, v in getattr(self, g).items()} for g in GROUPS}
        return replace(self, **groups)

    def of_robot(self: D, index: int) -> D:
        """Return the arrays of one of several robots."""
        return self.select(np.s_[:, index]) if self.robots else self

    def describe(self, space: StateSpace, prefix: str = "") -> None:
        """Note the units and axes of a space's blocks."""
        self.units |= {prefix + name: block.unit for name, block in space.blocks.items()}
        self.axes |= {prefix + name: list(block.axes) for name, block in space.blocks.items()}


def sensor_prefix(sensor: str) -> str:
    """Return what stands before a sensor's field in the keys of `units`, `axes` and log.npz."""
    return f"measurements.{sensor}."
