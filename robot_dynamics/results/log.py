"""The result of a run: its arrays, metrics and verdict."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robot_dynamics.core.signals import Array

INTERRUPTED = "it was interrupted"  # How the failure of a run that the user cut short begins.
GROUPS = ("truth", "estimate", "reference", "command")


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
    def complaint(self) -> str:
        """What is wrong if it has not passed, such as "position_rmse is not ≤ 0.03"."""
        whose = f" of {self.robot}" * bool(self.robot)
        return f"{self.metric}{whose} is not {'measured' if self.value is None else self.wanted}"


@dataclass(repr=False)
class Log:
    """Arrays by name, each with one row for every entry of `time` [s].

    With several `robots`, each array has a second axis for them.
    """

    name: str
    time: Array
    truth: dict[str, Array]  # The model's state blocks.
    estimate: dict[str, Any]  # Those, its covariance, and where it is `known`.
    reference: dict[str, Array]
    command: dict[str, Array]  # The model's input blocks, as last commanded.
    metrics: dict[str, float] = field(default_factory=dict)
    expectations: list[Verdict] = field(default_factory=list)
    failure: str = ""  # The time and cause of a fall, a crash, a breakdown or the like.
    warnings: list[str] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # Faults, by part.
    units: dict[str, str] = field(default_factory=dict)  # Of the blocks.
    axes: dict[str, list[str]] = field(default_factory=dict)  # Of the blocks.
    limits: dict[str, list[list[float]]] = field(default_factory=dict)  # Of the commands.
    scenery: dict[str, Array] = field(default_factory=dict)  # Edges, obstacles and beacons.
    robots: list[str] = field(default_factory=list)
    # By block, true or commanded: its lowest and highest values, shape (2, n); may be infinite.
    bounds: dict[str, Array] = field(default_factory=dict)
    description: str = ""
    score_after: float = 0.0  # [s]
    events: list[tuple[float, str]] = field(default_factory=list)  # The scenario's: when, and what.
    # The topics of the control loop: sender, topic, period [s] and delay [s].
    rates: list[tuple[str, str, float, float]] = field(default_factory=list)
    deadlines: dict[str, float] = field(default_factory=dict)  # [s] for latency and mpc_update

    @property
    def passed(self) -> bool:
        """Whether the run went to its end without a failure, and missed no expectation."""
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
        missed = ", ".join(v.complaint for v in self.expectations if not v.passed)
        return ": ".join(filter(None, (self.outcome, self.failure or missed)))

    def __repr__(self) -> str:
        return f"<Log of {self.name}: {len(self.time)} rows, {self.outcome}>"

    def save(self, directory: Path) -> None:
        """Write log.npz and result.json."""
        from robot_dynamics.results import storage

        storage.save(self, directory)

    @classmethod
    def load(cls, directory: Path, need_arrays: bool = True) -> Log:
        """Read what `save` wrote. A folder that holds anything else raises InputError."""
        from robot_dynamics.results import storage

        return storage.load(directory, need_arrays)

    def save_result(self, directory: Path) -> None:
        """Write result.json alone."""
        from robot_dynamics.results import storage

        storage.save_result(self, directory)

    @contextlib.contextmanager
    def unless_the_disk_fails(self, name: str, directory: Path) -> Iterator[None]:
        """Turn a failure to write a file into a warning, since the verdict still stands."""
        try:
            yield
        except OSError as error:
            self.warnings.append(f"could not write {name.lstrip('.')}: {error.strerror or error}")
