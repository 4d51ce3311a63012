"""What all sensors share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from robot_dynamics.jit import Array
from robot_dynamics.models.model import Model
from robot_dynamics.settings import Settings, setting
from robot_dynamics.signals import Signal

# No measurement is believed to be more exact than this, so that a filter's matrices stay positive.
MIN_VARIANCE = 1e-8


class SensorSettings(Settings):
    """Timing."""

    rate: float = setting(100.0, "samples a second; must divide the physics rate", "Hz", ge=0.01)
    delay: float = setting(0.0, "time from a sample's stamp to its release", "s", ge=0, le=5)
    dropout: float = setting(0.0, "chance that a sample is lost", ge=0, le=1)


class Sensor(ABC):
    """Turns the plant's recent states into noisy signals."""

    signal: ClassVar[type[Signal]]
    in_body_frame: ClassVar[bool] = False
    looks_back: ClassVar[bool] = False  # Whether it reads the states since its last sample.

    def __init__(self, settings: Any, model: Model, seed: int, dt: float) -> None:
        self.settings = settings
        self.model = model
        self.seed = seed
        self.dt = dt  # [s] of one physics tick

    def reset(self) -> None:  # noqa: B027
        """Forget the past."""

    @abstractmethod
    def sample(self, stamp: int, index: int, states: Array, tick: int, p: Array) -> Signal:
        """Return sample number `index`. The true state now is `states[tick % len(states)]`."""


class Observation(ABC):
    """A filter's side of a sensor: z = h(x) + v, with v ~ N(0, R)."""

    gated: ClassVar[bool] = True  # Whether an unlikely measurement is rejected.
    rank: ClassVar[int] = 0  # Of measurements with one stamp, the lowest is applied first.

    @abstractmethod
    def usable(self, signal: Any) -> bool:
        """Tell whether a signal holds this measurement, in finite numbers."""

    @abstractmethod
    def linearize(self, signal: Any, x: Array, u: Array) -> tuple[Array, Array, Array]:
        """Return the residual z ⊖ h(x), H = ∂h/∂x in tangent coordinates, and R.

        The next call may overwrite them.
        """

    def guess(self, signal: Any, x: Array) -> bool:
        """Write into x what the signal says of it; False if that is too little to start from."""
        return False
