"""The Reference base class."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from robot_dynamics import settings
from robot_dynamics.jit import Array
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import Channel, Health
from robot_dynamics.signals import Trajectory

FRAME = ("base_link",)


class Reference(ABC):
    """The task. The plant and the controller each hold a shallow copy, and hear the same inputs.

    A constructor takes the nominal model, and the state in which the scenario says the run starts.
    """

    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    inputs: tuple[Channel, ...] = ()  # The live channels that can change it.
    end: float | None = None  # [s] when it has nothing more to ask, if ever

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        self.settings = settings
        self.model = model
        self.ground = ground
        self.warnings: list[str] = []

    def prepare(self) -> None:  # noqa: B027
        """Load whatever a live input would otherwise stall on."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the scenario's task."""

    @abstractmethod
    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        """Take a live input, or count it in `health` as dropped."""

    @abstractmethod
    def report(self, now: int, x: Array) -> Trajectory:
        """Return the one point that a robot in state x is scored against now."""

    def check(self, duration: float | None) -> None:  # noqa: B027
        """Add to `warnings` whatever the model cannot do in a run of this length [s]."""

    def preview(self, now: float) -> Array:
        """Return points, shape (n, 3) [m], that show the task around this time [s]."""
        return np.empty((0, 3))
