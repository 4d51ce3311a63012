"""What all sensors share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import Settings, setting
from robot_dynamics.core.signals import Signal
from robot_dynamics.models.model import Model

# No measurement is believed to be more exact than this, so that a filter's matrices stay positive.
# No sensor of ours claims less, since a variance of zero says that it is not known.
MIN_VARIANCE = 1e-8


class SensorSettings(Settings):
    """Timing."""

    rate: float = setting(100.0, "samples a second; must divide the physics rate", "Hz", ge=0.01)
    delay: float = setting(0.0, "time from a sample's stamp to its release", "s", ge=0, le=5)
    dropout: float = setting(0.0, "chance that a sample is lost", ge=0, le=1)


class Truth(Protocol):
    """What sensors see of the plant. `states` is a ring in which x is `tick % len(states)`."""

    model: Any
    states: Array
    tick: int
    u: Array
    p: Array

    @property
    def x(self) -> Array: ...


class Sensor(ABC):
    """Turns the plant's recent states into noisy signals."""

    signal: ClassVar[type[Signal]]
    in_body_frame: ClassVar[bool] = False
    looks_back: ClassVar[bool] = False  # Whether it reads the states since its last sample.
    topic = ""  # Default: measurements/NAME.
    link = ""
    layout: Any = None  # What it measures, for a filter.

    def __init__(self, name: str, settings: Any, model: Model, seed: int, dt: float) -> None:
        self.name, self.topic = name, self.topic or f"measurements/{name}"
        self.settings = settings
        self.model = model
        self.seed = seed
        self.dt = dt  # [s] of one physics tick
        self.configure()

    def configure(self) -> None:  # noqa: B027
        """Check the settings against the model."""

    def reset(self) -> None:  # noqa: B027
        """Forget the past."""

    @abstractmethod
    def sample(self, stamp: int, index: int, truth: Truth) -> Signal:
        """Return sample number `index`."""


class Observation(ABC):
    """A filter's side of a sensor: z = h(x) + v, with v ~ N(0, R)."""

    gated = True  # Whether an unlikely measurement is rejected.
    # Whether what it measures can really jump, as a wheel's speed or a knocked joint does. The next
    # sample then tells a jump from an outlier, and the gate does not wait for `recovery_time`.
    abrupt = False
    max_rate = math.inf  # [unit/s]. A jump must last as long as it would take at this rate.
    starts = True  # Whether a filter may start from it.
    # Whether a filter that has lost track of it keeps all that this does not measure. That suits
    # dead reckoning, whose heading nothing would bring back.
    reopens = False
    rank: ClassVar[int] = 0  # Of measurements with one stamp, the lowest is applied first.

    @abstractmethod
    def usable(self, signal: Any) -> bool:
        """Tell whether a signal holds any of this measurement, in finite numbers."""

    def complete(self, signal: Any) -> bool:
        """Tell whether a signal is usable, and lacks no value that it should have."""
        return self.usable(signal)

    def can_start(self, signal: Any) -> bool:
        """Tell whether a filter may start from this usable signal."""
        return self.starts

    @abstractmethod
    def linearize(self, signal: Any, x: Array, u: Array) -> tuple[Array, Array, Array]:
        """Return the residual z ⊖ h(x), H = ∂h/∂x in tangent coordinates, and R.

        The next call may overwrite them.
        """

    def guess(self, signal: Any, x: Array) -> None:  # noqa: B027
        """Write into x what the signal says of it outright."""

    def doubt(self, signal: Any, P: Array) -> Array:
        """Return the covariance that goes with that guess, given the one before any measurement."""
        return P
