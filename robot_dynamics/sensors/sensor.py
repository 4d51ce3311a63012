"""The Sensor base class: z = h(x) + bias + white noise, and the message that carries z."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import AfterValidator

from robot_dynamics.core import settings
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import ROTATION, Block, StateSpace
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.part import Mount
from robot_dynamics.core.settings import Coordinate, NonNegative, Vector3, setting
from robot_dynamics.core.signals import EMPTY, JointState, Mask, Signal, finite, is_rotation
from robot_dynamics.core.user_code import is_users
from robot_dynamics.models.frames import Frame
from robot_dynamics.models.model import Model
from robot_dynamics.models.user import declaration
from robot_dynamics.multibody.reading.gazebo_sensors import TOPIC
from robot_dynamics.sensors.measurement import (
    MIN_VARIANCE,
    MeasurementTerm,
    NumericalTerm,
    named_values,
)
from robot_dynamics.sensors.sampling import Sampler, add_errors
from robot_dynamics.sensors.states import NoWorldError, States
from robot_dynamics.sensors.true_world import TrueWorld
from robot_dynamics.world.probes import Probe

# `noise(source, width)` gives this sample's standard normal numbers, a row for each copy.
Draw = Callable[[str, int], Array]
S = TypeVar("S", bound="Sensor")
# A class that defines any of these has its own way of sampling.
_SAMPLING = {
    "sampler", "measure", "exact", "start", "sample", "add_errors", "publish", "message", "example"
}  # fmt: skip


def sample_rate(default: float, lowest: float = 0.01) -> Any:
    """Declare a sensor's `rate`."""
    return setting(default, "sample rate; must divide the physics rate", "Hz", ge=lowest)


def rounded_rate(default: float, lowest: float = 0.01, highest: float | None = None) -> Any:
    """Declare the `rate` of a sensor that reads the world."""
    meaning = "sample rate; the period is rounded to whole physics steps"
    return setting(default, meaning, "Hz", ge=lowest, le=highest)


class TimingSettings(settings.Settings):
    """When a sensor's samples are taken and delivered."""

    rate: float = sample_rate(100.0)
    delay: float = setting(
        0.0, "time from when a sample is taken until it is published", "s", ge=0, le=5
    )
    dropout: float = setting(0.0, "probability that a sample is lost", ge=0, le=1)


class SensorSettings(TimingSettings):
    """A sensor that is mounted on a link, with white noise and a bias that is a random walk."""

    link: str | None = setting(None, "link on which the sensor is mounted; default: the base")
    position: Vector3 = setting((0.0, 0.0, 0.0), "mounting position, in the link's frame", "m")
    orientation: tuple[Coordinate, ...] = setting(
        (0.0, 0.0, 0.0),
        "mounting orientation in the link's frame, as [roll, pitch, yaw] or a quaternion [x, y,"
        " z, w]",
        "rad",
    )
    std: NonNegative = setting(
        0.01, "standard deviation of the white noise, in the unit of the measured values", le=1e6
    )
    bias_std: NonNegative = setting(0.0, "standard deviation of the initial bias", le=1e6)
    bias_drift: NonNegative = setting(
        0.0, "random walk of the bias, in the unit of the measured values per √s", le=1e6
    )


def _topic(name: str) -> str:
    if not TOPIC.fullmatch(name):
        raise ValueError(f"'{name}' is no topic's name. Give a relative one, such as front/scan.")
    return name


class TopicSettings(SensorSettings):
    """A sensor whose topic a scenario or a robot's file may choose."""

    topic: Annotated[str, AfterValidator(_topic)] | None = setting(
        None, "topic of its messages; default: the usual one for its type"
    )


class Bias(NamedTuple):
    """An error of a sensor that a filter estimates as a state."""

    block: Block
    std: Any  # at the start; one number, or a list
    drift: float  # its random walk [unit/√s]


class Sensor:
    """The base class of sensors. To write your own, name its `outputs` and write `measure`:

        class Altimeter(rd.Sensor):
            outputs = ("height [m]",)

            def measure(self, states):
                return states.odometry(self.frame)[:, 2]

    The plant adds noise and a bias to these values, and the filters fuse them without a Jacobian.
    The plant, batches and filters share one sensor object, so it must not change during a run.
    """

    Settings: ClassVar[type[TimingSettings]] = SensorSettings
    """The keys of the sensor's block, such as `rate` and `std`. Subclass it to add your own."""
    settings: Any
    """The values of those keys."""
    kind: ClassVar[str] = ""  # Its type in the registry.
    outputs: ClassVar[Any] = ()
    """The names of its values, with optional units, such as `("range [m]", "bearing [rad]")`."""
    signal: ClassVar[type[Signal]] = JointState
    # A `CompiledSampler`, which the plant then uses in place of `publish`.
    sampler: ClassVar[type[Sampler] | None] = None
    topic = ""  # Default: measurements/NAME.
    in_body_frame = True  # Whether its messages are in the frame of its link.
    link = ""  # Only if the scenario or the model names one.
    tf_frame: Mount | None = None  # On that link, if its messages have a frame of their own.
    declared = False  # Whether it is on only because the robot's file declares it.
    frame: Frame
    """The frame that the keys `link`, `position` and `orientation` give."""
    space: StateSpace  # Its values.
    std: Array  # These three have an entry for each tangent coordinate of `space`.
    bias_std = bias_drift = EMPTY
    position_axes: str = ""
    """The axes of the robot's position that its values determine, such as `"xy"`."""
    position_std = 0.0  # [m], the noise on those
    sweep_time = 0.0  # [s] from a sample's stamp until its last value is measured
    landmarks = EMPTY  # The places in the world that it refers to, for drawing.
    # What the step must add up for it. A sample is then the mean since the totals in its memory.
    probes: tuple[Probe, ...] = ()

    def __init__(self, name: str, settings: Any, model: Model) -> None:
        self.name, self.settings, self.model = name, settings, model
        self.configure()

    def configure(self) -> None:
        """Check the settings against the model, and set `space`, the noise and any `frame`."""
        s = self.settings
        self.space = StateSpace(declaration.blocks(type(self), "outputs"))
        self.link, self.frame = s.link or "", self.model.frame(s.link, s.position, s.orientation)
        self.std = np.full(self.space.tangent_size, s.std)
        if s.bias_std or s.bias_drift:
            self.bias_std = np.full_like(self.std, s.bias_std)
            self.bias_drift = np.full_like(self.std, s.bias_drift)

    @functools.cached_property
    def reads_world(self) -> bool:
        """Whether it reads the true world, as `states.cast` does. The filters then ignore it."""
        try:
            if is_users(type(self)):
                self.exact(self._at_rest(None))
        except NoWorldError:
            return True
        except InputError:  # One that only has `sample`. `example` reports any other mistake.
            pass
        return False

    def assuming(self: S, **changes: Any) -> S:
        """Return the same sensor with some other settings."""
        other = type(self)(self.name, self.settings.model_copy(update=changes), self.model)
        other.topic, other.declared = self.topic, self.declared
        return other

    def measure(self, states: States) -> Array:
        """Return the values without noise in each of n states, shape (n, number of outputs).

        `states["speed"]` is one block of the state, shape (n, its size).
        `states.odometry(self.frame)` has shape (n, 13): the frame's position [m] and quaternion in
        the world, and its linear [m/s] and angular [rad/s] velocity in its own axes.
        """
        raise InputError(f"{type(self).__name__} needs a method measure(self, states).")

    def exact(self, states: States) -> Array:
        """Return `measure` as a new array of the right shape, which kernels can take."""
        values = np.array(self.measure(states), dtype=np.float64, order="C")
        count, size = len(states.x), self.space.size
        if values.shape == (count, size):
            return values
        if values.shape == (count,) and size == 1:
            return values.reshape(count, 1)
        raise InputError(
            f"{type(self).__name__}.measure returned shape {values.shape} for {count} states."
            f" Return a row of {size} values for each."
        )

    def start(self, states: States, noise: Draw) -> Array:
        """Return each copy's memory at time zero, a row for each. It begins with the bias."""
        if not len(self.bias_std):
            return np.empty((len(states.x), 0))
        return self.bias_std * noise(f"{self.name} bias", len(self.bias_std))

    def sample(self, states: States, noise: Draw, memory: Array, dt: float) -> Array:
        """Return each copy's noisy values, dt [s] after its last, and update the memory."""
        return self.add_errors(self.exact(states), noise, memory, dt)

    def add_errors(self, values: Array, noise: Draw, memory: Array, dt: float) -> Array:
        """Add the noise and the bias to exact values, in place if it can, and return them."""
        if (scales := self.error_scales).size:
            values = np.ascontiguousarray(values, np.float64)
            normals = noise(self.name, scales.size)
            add_errors(self.space.layout, scales, dt, normals, memory, values)
        return values

    @functools.cached_property
    def error_scales(self) -> Array:
        """A row for the white noise and one for the drift of the bias, as far as it has those."""
        if len(self.bias_drift):
            return np.array((self.std, self.bias_drift), float)
        return np.array([self.std], float)[: int(self.std.any())]

    def sampler_class(self) -> Callable[..., Sampler] | None:
        """Return its `sampler`, unless it inherits that and has changed how it is sampled."""
        own = next(k for k in type(self).__mro__ if _SAMPLING & vars(k).keys())
        return vars(own).get("sampler")

    def publish(self, stamp: int, states: States, noise: Draw, memory: Array) -> Signal:
        """Return the next message of a single robot's sensor."""
        return self.message(stamp, self.sample(states, noise, memory, 1 / self.settings.rate)[0])

    def message(self, stamp: int, values: Array) -> Signal:
        """Return the message for some values: by default, with their variances in `effort`."""
        return JointState(stamp, self.space.names, values, EMPTY, self.declared_variances)

    def spare_topic(self) -> str:
        """Return its topic if it has no usual one, or if another sensor has taken that."""
        return f"measurements/{self.name}"

    def companions(self) -> dict[str, Signal]:
        """Return, by topic, the constant messages that go out with each of its samples."""
        return {}

    def example(self, stamp: int) -> Signal:
        """Return the message of a robot at rest, on which a filter can load its compiled code."""
        return self.message(stamp, self.exact(self._at_rest(TrueWorld()))[0])

    def _at_rest(self, world: TrueWorld | None) -> States:
        model = self.model
        return States(model, model.state()[None], model.safe_input(), model.p, world)

    @functools.cached_property
    def declared_variances(self) -> Array:
        """The variance of each value's white noise, by the scenario."""
        variances = np.zeros(self.space.size)
        variances[self.tangent_indices] = self.std**2
        return np.maximum(variances, MIN_VARIANCE)

    @functools.cached_property
    def tangent_indices(self) -> Indices:
        """For each tangent coordinate, the index of its value. A quaternion's w has none."""
        return np.flatnonzero(np.isin(self.space.names, self.space.tangent_names))

    def values(self, signal: Any) -> Array:
        """Return the values in a message, with NaN for those that it lacks."""
        values = named_values(signal.position, signal.name, self.space.names)
        if not (finite(values) or self.reads_world):  # A ray that meets nothing gives infinity.
            values = np.where(np.isfinite(values), values, np.nan)
        for name, block in self.space.blocks.items():
            if block.kind == ROTATION:
                q = (values := values.copy())[self.space.slices[name]]
                q /= math.hypot(*q) if is_rotation(q) else np.nan
        return values

    def variances(self, signal: Any) -> Array:
        """Return the variance that a message claims for each value; NaN where it claims none."""
        return named_values(signal.effort, signal.name, self.space.names)

    @property
    def noise_fields(self) -> dict[str, tuple[str, int, Any]]:
        """By key of white noise: the message's field for it, its first row there, and its std."""
        return {"std": ("effort", 0, np.sqrt(self.declared_variances).tolist())}

    @property
    def logged(self) -> StateSpace:
        """The columns of `row`."""
        return self.space

    def row(self, signal: Any) -> tuple[Array, ...]:
        """Return what the log keeps of a message, as the arrays that make up its row."""
        return (self.values(signal),)

    def fields(self, rows: Array) -> dict[str, Array]:
        """Return the fields of such rows by name. Any leading axes stay."""
        return self.logged.split(rows)

    @property
    def log_limit(self) -> int | None:
        """The most samples that a log keeps, if it has a limit."""
        return None

    def bounded(self, values: Array) -> Array:
        """Return values as a policy observes them, with no infinite one."""
        return values

    def biases(self, model: Model) -> tuple[Bias, ...]:
        """Return the states that a filter on this model needs for the sensor's errors."""
        if not len(self.bias_std):
            return ()
        unit = ", ".join(dict.fromkeys(block.unit for block in self.space.blocks.values()))
        block = Block(f"{self.name}_bias", unit, self.space.tangent_names)
        return (Bias(block, self.bias_std.tolist(), float(self.bias_drift.max())),)

    def term(self, model: Model, space: StateSpace) -> MeasurementTerm | None:
        """Return how a filter uses the sensor; None if it cannot learn from it.

        The filter runs `model`, and its `space` holds that model's blocks and then any `biases`.
        """
        term = SensorTerm(self, model, space, f"{self.name}_bias" if self.biases(model) else "")
        term.iterated = is_users(type(self))
        term.expected(space.origin()[None], model.safe_input())  # The filter may lack a state.
        return term


class SensorTerm(NumericalTerm):
    """The term of any sensor, from its `measure`. It uses those values that a message has."""

    def __init__(self, sensor: Sensor, model: Model, space: StateSpace, bias: str = "") -> None:
        """`bias` names the block of `space` that holds the sensor's bias, if there is one."""
        super().__init__(space)
        self.sensor, self.model, self._bias = sensor, model, space.slices.get(bias)
        self.values = sensor.values

    def expected(self, xs: Array, u: Array) -> Array:
        """Return h(x) for each row of xs."""
        return self.sensor.exact(States(self.model, xs, u, self.model.p))

    def usable(self, signal: Any) -> bool:
        return bool(np.isfinite(self.values(signal)).any())

    def complete(self, signal: Any) -> bool:
        return finite(self.values(signal))

    def residuals(self, signal: Any, xs: Array, u: Array) -> Array:
        values = self.values(signal)
        found = self.sensor.space.minus(values, self.expected(xs, u))
        if self._bias:
            found -= xs[:, self._bias]
        return np.ascontiguousarray(found[:, self.present(values)])

    def covariance(self, signal: Any) -> Array:
        return np.diag(self.variances(signal)[self.present(self.values(signal))])

    def variances(self, signal: Any) -> Array:
        """Return each tangent coordinate's variance: the message's, or else the scenario's."""
        sensor, claimed = self.sensor, self.sensor.variances(signal)
        variances = np.where(np.isfinite(claimed), claimed, sensor.declared_variances)
        return np.maximum(variances[sensor.tangent_indices], MIN_VARIANCE)

    def present(self, values: Array) -> Mask | slice:
        """Select the tangent coordinates that have a value."""
        return slice(None) if finite(values) else np.isfinite(values[self.sensor.tangent_indices])
