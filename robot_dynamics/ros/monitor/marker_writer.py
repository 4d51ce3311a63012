"""Shapes as rviz markers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.messages.objects import Types, write_pose, write_xyz

_TYPES = {
    "box": "CUBE",
    "sphere": "SPHERE",
    "cylinder": "CYLINDER",
    "line": "LINE_STRIP",
    "segments": "LINE_LIST",
    "arrow": "ARROW",
    "mesh": "MESH_RESOURCE",
    "triangles": "TRIANGLE_LIST",
}


class MarkerWriter:
    """Makes a MarkerArray of each scene, which also deletes what the last had and this has not."""

    def __init__(self, frame: str, types: Types) -> None:
        self._frame, self._types = frame, types
        self._shown: set[tuple[str, int]] = set()

    def write(self, shapes: Iterable[Shape]) -> Any:
        """Return the message. Its stamps are zero, which tells rviz to use the latest transform."""
        array = self._types("visualization_msgs/MarkerArray")()
        point_type = self._types("geometry_msgs/Point")
        counts: Counter[str] = Counter()
        for shape in shapes:
            marker = self._marker(shape.group, counts[shape.group])
            counts[shape.group] += 1
            marker.type = getattr(marker, _TYPES[shape.kind])
            pose = map(float, (*shape.position, *shape.orientation))
            write_pose(marker.pose.position, marker.pose.orientation, pose)
            write_xyz(marker.scale, map(float, shape.size))
            marker.color.r, marker.color.g, marker.color.b, marker.color.a = shape.color
            if shape.file:
                marker.mesh_resource = Path(shape.file).as_uri()
                marker.mesh_use_embedded_materials = shape.group == "vehicle"
            vertices, faces = shape.mesh or (shape.points, None)
            points = [point_type(x=float(x), y=float(y), z=float(z)) for x, y, z in vertices]
            marker.points = points if faces is None else [points[i] for i in faces.ravel().tolist()]
            array.markers.append(marker)

        shown = {(marker.ns, marker.id) for marker in array.markers}
        for group, number in self._shown - shown:
            marker = self._marker(group, number)
            marker.action = marker.DELETE
            array.markers.append(marker)
        self._shown = shown
        return array

    def _marker(self, group: str, number: int) -> Any:
        marker = self._types("visualization_msgs/Marker")(ns=group, id=number)
        marker.header.frame_id = self._frame
        return marker
