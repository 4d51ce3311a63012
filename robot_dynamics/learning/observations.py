"""The observation of every copy: by default its sensors and any moving target, or a choice."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.settings import show
from robot_dynamics.learning.readings import Reading, Rows
from robot_dynamics.learning.state import Quantity, State, step_function
from robot_dynamics.learning.tasks import Task
from robot_dynamics.sensors.sensor import Sensor
from robot_dynamics.simulation.batch.copies import ALL

_OPTION, _ALL_SENSORS = "observations", "sensors"


class _Source(NamedTuple):
    """Columns that can be observed. They come from a sensor, or else from `read(rows)`."""

    names: list[str]
    sensor: str = ""
    read: Callable[[Rows], Array] | None = None


class Observations:
    """`names` has the name of each column."""

    def __init__(
        self, chosen: Any, sensors: dict[str, Sensor], state: State, task: Task, steps: int
    ) -> None:
        """`chosen` is the option `observations`. An action lasts `steps` of the batch's."""
        self._state, self._task = state, task
        of_sensors = [
            _Source([f"{name}/{value}" for value in sensor.space.names], name)
            for name, sensor in sensors.items()
        ]
        usual = [source for source in of_sensors if not sensors[source.sensor].declared]
        target = _Source([f"target/{name}" for name in task.names], read=task.observed)
        self._parts: list[tuple[_Source, Any]] = []  # Each with the columns to take of it.
        self._usual = chosen is None
        if self._usual:
            self._parts += [(source, ALL) for source in usual]
            self._parts += [(target, task.moving)] * bool(len(task.moving))
        else:
            true = [_true(name, quantity) for name, quantity in state.quantities.items()]
            for item in chosen if isinstance(chosen, list | tuple) else [chosen]:
                if not (isinstance(item, str) or callable(item)):
                    problem = f"got {show(item)}; give a list of names and functions."
                    raise InputError(problem, _OPTION)
                if not isinstance(item, str):
                    self._parts.append((self._of_function(item), ALL))
                elif item == _ALL_SENSORS and _ALL_SENSORS not in sensors:
                    self._parts += [(source, ALL) for source in usual]
                else:
                    self._parts += _select(item, [*true, *of_sensors, target])
        self.names = [n for s, columns in self._parts for n in np.array(s.names)[columns].tolist()]
        if not self.names and self._usual:
            raise InputError("there is nothing to observe. Turn one on.", "sensors")
        if not self.names:
            raise InputError("this chooses nothing to observe. Name something.", _OPTION)
        used = dict.fromkeys(source.sensor for source, _ in self._parts if source.sensor)
        self._readings = {name: Reading(sensors[name], task.batch, steps) for name in used}

    def reset(self, rows: Indices) -> Array:
        """Return the observations of copies that were just reset."""
        return self._joined({n: reading.reset(rows) for n, reading in self._readings.items()}, rows)

    def update(self, restarted: Indices) -> Array:
        """Return all copies' observations after a step. Some of them may have just been reset."""
        samples = {name: reading.update(restarted) for name, reading in self._readings.items()}
        return self._joined(samples, ALL)

    def _joined(self, samples: dict[str, Array], rows: Rows) -> Array:
        parts: list[Any] = []
        for (_, sensor, read), columns in self._parts:
            values = read(rows) if read else samples[sensor]
            parts.append(values if columns is ALL else values[:, columns])
        if len(parts) == 1:  # This is a microsecond faster.
            joined = parts[0].astype(np.float32, order="C")
        else:
            joined = np.concatenate(parts, axis=1, dtype=np.float32)
        return joined if self._usual else joined.clip(-DIVERGED, DIVERGED, out=joined)

    def _of_function(self, given: Any) -> _Source:
        """The function is called once here, which shows how many columns it gives."""
        state, task, count = self._state, self._task, len(self._task.batch)
        function = step_function(given, task.batch, _OPTION)
        name = getattr(given, "__name__", "function").strip("<>")

        def values(width: int | None = None) -> Array:
            result = function(state, state["last_action"], task.target())
            try:
                found = np.asarray(result, dtype=np.float64)
            except (TypeError, ValueError):
                raise InputError(
                    f"{name} returned {show(result)}; return an array.", _OPTION
                ) from None
            found = found[:, None] if found.shape == (count,) else found
            if found.ndim != 2 or found.shape != (count, width or found.shape[1]):
                wanted = f"a row for each copy, shape ({count}, {width or 'k'})"
                raise InputError(
                    f"{name} returned shape {np.shape(result)}; return {wanted}.", _OPTION
                )
            return found

        with np.errstate(all="ignore"):
            width = values().shape[1]
        names = [name] if width == 1 else [f"{name}.{i}" for i in range(width)]
        return _Source(names, read=lambda rows: values(width)[rows])


def _true(name: str, quantity: Quantity) -> _Source:
    names = [f"{name}.{axis}" if axis else name for axis in quantity.axes]
    return _Source(names, read=lambda rows: quantity.read()[rows])


def _select(given: str, sources: Sequence[_Source]) -> list[tuple[_Source, Any]]:
    """Return the columns with this name or under it; failing those, all that match a pattern."""
    for source in sources:
        if columns := [i for i, name in enumerate(source.names) if given in _stems(name)]:
            return [(source, np.array(columns))]
    found = []
    for source in sources:
        matches = [any(fnmatchcase(stem, given) for stem in _stems(n)) for n in source.names]
        found += [(source, np.flatnonzero(matches))] * any(matches)
    if not found:
        stems = dict.fromkeys(stem for s in sources for name in s.names for stem in _stems(name))
        # The choices are those of the deepest level that the name gets right.
        known = max((stem for stem in _stems(given) if stem in stems), key=len, default="")
        valid = [stem for stem in stems if ["", *_stems(stem)][-2] == known] or [known]
        raise InputError(f"there is no {show(given)}. {choices(given, valid)}", _OPTION)
    return found


def _stems(name: str) -> Iterator[str]:
    """Yield `imu`, `imu/angular_velocity` and `imu/angular_velocity.x` for the last of these."""
    yield from (name[:i] for i, letter in enumerate(name) if letter in "./")
    yield name
