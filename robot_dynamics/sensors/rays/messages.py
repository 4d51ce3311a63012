"""The messages of range sensors. Signals keep doubles, and their ROS messages have float32."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.messages.layout import Layout, Member, Reader, with_array, with_text
from robot_dynamics.core.signals import Array, Signal

_FLOAT, _COUNT, _BYTE, _DOUBLE = "<f4", "<u4", "u1", "<f8"
_FLOAT32 = 7  # as a PointField's datatype
_DEPTH = "32FC1"


def _with_floats(data: bytes, values: Array) -> bytes:
    """Append float32 values as a list of bytes."""
    return with_array(with_array(data, _COUNT, 4 * values.size), _FLOAT, values)


def _floats(reader: Reader, *shape: int) -> Array:
    return reader.array(_FLOAT, reader.count() // 4).astype(np.float64).reshape(shape)


class _Scan(Member):
    def write(self, data: bytes, signal: LaserScan) -> bytes:
        data = with_array(with_array(data, _FLOAT, signal.geometry), _COUNT, len(signal.ranges))
        return with_array(with_array(data, _FLOAT, signal.ranges), _COUNT, 0)  # No intensities.

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        out["geometry"] = reader.array(_FLOAT, 7).astype(np.float64)
        out["ranges"] = reader.array(_FLOAT, reader.count()).astype(np.float64)


@dataclass(slots=True)
class LaserScan(Signal):
    """A scan in one plane. Its stamp is the time of the first beam."""

    layout = Layout("sensor_msgs/LaserScan", _Scan())

    # angle_min, angle_max, angle_increment, time_increment, scan_time, range_min and range_max
    geometry: Array
    ranges: Array  # (beams,) [m]


class _Cloud(Member):
    def write(self, data: bytes, signal: PointCloud) -> bytes:
        height, width, count = signal.points.shape
        data = with_array(data, _COUNT, (height, width, count))
        for index, name in enumerate(signal.fields):
            data = with_array(with_text(data, name), _COUNT, 4 * index)
            data = with_array(with_array(data, _BYTE, _FLOAT32), _COUNT, 1)
        data = with_array(with_array(data, _BYTE, 0), _COUNT, (4 * count, 4 * count * width))
        return with_array(_with_floats(data, signal.points), _BYTE, 0)  # It is not dense.

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        height, width, fields = reader.count(), reader.count(), []
        for index in range(reader.count()):
            fields.append(reader.text())
            kind = reader.count(), reader.array(_BYTE, 1)[0], reader.count()
            if kind != (4 * index, _FLOAT32, 1):
                raise ValueError("its fields are not packed float32")
        reader.array(_BYTE, 1)
        reader.array(_COUNT, 2)
        out["fields"], out["points"] = tuple(fields), _floats(reader, height, width, len(fields))


@dataclass(slots=True)
class PointCloud(Signal):
    """An organised point cloud. A ray without a return has NaN for x, y and z."""

    layout = Layout("sensor_msgs/PointCloud2", _Cloud())

    fields: tuple[str, ...]
    points: Array  # (rows, columns, fields)

    def field(self, name: str) -> Array:
        """Return one field of all points, flat; empty if the cloud lacks it."""
        if name not in self.fields:
            return np.empty(0)
        return self.points[..., self.fields.index(name)].ravel()


class _Depth(Member):
    def write(self, data: bytes, signal: DepthImage) -> bytes:
        data = with_text(with_array(data, _COUNT, signal.depth.shape), _DEPTH)
        data = with_array(with_array(data, _BYTE, 0), _COUNT, 4 * signal.depth.shape[1])
        return _with_floats(data, signal.depth)

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        height, width = reader.count(), reader.count()
        if (reader.text(), reader.array(_BYTE, 1)[0], reader.count()) != (_DEPTH, 0, 4 * width):
            raise ValueError(f"it is not packed {_DEPTH}")
        out["depth"] = _floats(reader, height, width)


@dataclass(slots=True)
class DepthImage(Signal):
    """Distances along a camera's optical axis, by REP 118."""

    layout = Layout("sensor_msgs/Image", _Depth())

    depth: Array  # (height, width) [m]


class _Pinhole(Member):
    def write(self, data: bytes, signal: CameraInfo) -> bytes:
        data = with_text(with_array(data, _COUNT, signal.size), "plumb_bob")
        parts = np.zeros(5), signal.k, np.eye(3), np.column_stack((signal.k, np.zeros(3)))
        data = with_array(with_array(data, _COUNT, 5), _DOUBLE, np.concatenate(parts, axis=None))
        return with_array(with_array(data, _COUNT, [0] * 6), _BYTE, 0)  # No binning and no ROI.

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        out["size"] = reader.count(), reader.count()
        reader.skip_text()
        out["k"] = reader.numbers(reader.count() + 9)[-9:].reshape(3, 3)


@dataclass(slots=True)
class CameraInfo(Signal):
    """The calibration of a pinhole camera without distortion."""

    layout = Layout("sensor_msgs/CameraInfo", _Pinhole())

    size: tuple[int, int]  # The height and the width [pixels].
    k: Array  # (3, 3), the camera matrix
