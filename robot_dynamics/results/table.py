"""A log as named columns of numbers, for pandas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.signals import Array
from robot_dynamics.results.data import GROUPS, LogData, sensor_prefix

if TYPE_CHECKING:
    import pandas

# Entries of the estimate whose columns are tangent coordinates, which the log does not name.
_TANGENT = ("error", "covariance", "pose_covariance", "twist_covariance", "joint_covariance")


class Column(NamedTuple):
    name: str
    unit: str
    values: Array


def log_columns(log: LogData) -> list[Column]:
    """Return the time, and each coordinate of each robot as GROUP.ROBOT.BLOCK.AXIS."""
    columns = [Column("time", "s", log.time)]
    for group in GROUPS:
        for block, values in getattr(log, group).items():
            if group == "estimate" and block in _TANGENT:
                continue
            described = block if block in log.axes else block.removesuffix("_std")
            axes, unit = log.axes.get(described, ()), log.units.get(described, "")
            for i, robot in enumerate(log.robots or [""]):
                name = _dotted(group, robot, block)
                columns += _split(name, unit, axes, values[:, i] if robot else values)
    return columns


def sensor_columns(log: LogData, sensor: str) -> list[Column]:
    """Return the times of a sensor's samples, and each coordinate as FIELD.AXIS."""
    if not (isinstance(sensor, str) and sensor in log.measurements):
        fix = choices(sensor, log.measurements) if log.measurements else "It has no samples at all."
        raise InputError(f"the log of {log.name} has no sensor {sensor!r:.80}. {fix}")
    samples = dict(log.measurements[sensor])
    columns = [Column("time", "s", samples.pop("time"))]
    for name, values in samples.items():
        key = sensor_prefix(sensor) + name
        columns += _split(name, log.units.get(key, ""), log.axes.get(key, ()), values)
    return columns


def dataframe(columns: Sequence[Column]) -> pandas.DataFrame:
    """Return a pandas table with copies of the columns, and their units in `attrs`."""
    try:
        import pandas
    except ImportError:
        raise InputError(
            "to_dataframe needs pandas, which is not installed. Install it: pip install pandas"
        ) from None
    frame = pandas.DataFrame({column.name: np.asarray(column.values) for column in columns})
    frame.attrs["units"] = {column.name: column.unit for column in columns}
    return frame


def _split(name: str, unit: str, axes: Sequence[str], values: Array) -> Iterator[Column]:
    """Yield a block's coordinates. If `axes` does not name them, they are numbered."""
    if values.ndim == 1:
        yield Column(name, unit, values)
        return
    count, units = values.shape[1], unit.split(", ")
    if len(axes) != count:
        axes = [str(i) for i in range(count)] if count > 1 else [""] * count
    for i, axis in enumerate(axes):
        own = units[i] if len(units) == count else unit
        # A third axis holds a vector, such as each link's contact force.
        yield from _split(_dotted(name, axis), own, "xyz", values[:, i])


def _dotted(*names: str) -> str:
    return ".".join(filter(None, names))
