"""A scenario's parts, wired by channel name."""

from __future__ import annotations

from dataclasses import dataclass, field

from robot_dynamics.core.errors import Key
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import Channel, Clock, Part
from robot_dynamics.core.signals import nanoseconds
from robot_dynamics.models.model import Model
from robot_dynamics.plant.plant import Plant
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.family import Family
from robot_dynamics.scenario.schema import Scenario
from robot_dynamics.scenario.source import Source


@dataclass
class Robot:
    """One robot's share of a scenario, with channel names as they are inside its namespace."""

    name: str  # Its namespace; empty for a single robot.
    scenario: Scenario
    model: Model  # The nominal one.
    family: Family
    reference: Reference
    plant: Plant
    # In the order of their updates, and with the twin if there is one.
    estimator_and_controllers: list[Part] = field(default_factory=list)
    keys: dict[str, Key] = field(default_factory=dict)  # Each of those parts' block, by its name.

    @property
    def channels(self) -> dict[str, Channel]:
        """What its parts send."""
        parts = self.plant, *self.estimator_and_controllers
        return {c.name: c for part in parts for c in part.outputs}


@dataclass
class Stack:
    """All that a scenario describes, checked but not yet reset."""

    source: Source
    scenario: Scenario
    robots: dict[str, Robot]  # By name.
    plant: Clock
    estimator_and_controllers: list[Part]
    keys: dict[str, Key]  # Each part's block in the scenario, by its name.
    duration: float | None  # [s]
    left_out: list[str] = field(default_factory=list)  # Warnings of keys that take no effect.

    @property
    def parts(self) -> list[Part]:
        return [self.plant, *self.estimator_and_controllers]

    @property
    def channels(self) -> dict[str, Channel]:
        """What its parts send, by name."""
        return {c.name: c for part in self.parts for c in part.outputs}

    @property
    def command_names(self) -> set[str]:
        """The channels that carry the robots' inputs, whether or not a part of ours sends them."""
        return {inside(name, port.name) for name in self.robots for port in self.model.ports}

    @property
    def model(self) -> Model:
        """The first robot's. All have the same states and inputs."""
        return next(iter(self.robots.values())).model

    @property
    def external(self) -> bool:
        """Whether the plant is hardware or another simulator. Ours then only declares topics."""
        return self.scenario.plant.type == "external"

    @property
    def end(self) -> int | None:
        """The time [ns] at which the run ends."""
        return None if self.duration is None else nanoseconds(self.duration)

    @property
    def warnings(self) -> list[str]:
        """What `check_stack`, the references and the parts have found."""
        found = list(self.left_out)
        for robot in self.robots.values():
            found += robot.reference.warnings
            found += (
                warning for part in robot.estimator_and_controllers for warning in part.warnings
            )
        return list(dict.fromkeys(found))
