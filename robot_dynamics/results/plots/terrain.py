"""The terrain and the objects, under the paths in the view from above."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize

from robot_dynamics.core.signals import Array
from robot_dynamics.results.data import LogData
from robot_dynamics.results.plots.thinning import thinned_path

TOP_VIEW = "heights", "faces", "objects"  # in a log's scenery
_SHADES = LinearSegmentedColormap.from_list("height", ("#f7f4ec", "#cbbd9f", "#6b6150"))
_OBJECT, _OBJECT_EDGE = "#cfdcc8", "#6f8f62"
_HEADROOM = 1.0  # [m] above the robot, beyond which a mesh is a ceiling and is left out
_LEAST_SPAN = 0.1  # [m] of heights over all shades
_MARGIN = 1.5  # [m] of the surroundings that show beside the paths
_MOST_TRAILS = 100


def draw_terrain(axes: Any, log: LogData) -> None:
    """Draw what the log's scenery has of them. The higher the terrain, the darker it is."""
    if not log.scenery.keys() & TOP_VIEW:
        return
    path = (log.truth or log.estimate)["position"]
    path = path.reshape(-1, path.shape[-1])
    if not len(path := path[np.isfinite(path).all(axis=1)]):
        return
    points = log.scenery.get("heights", np.empty((0, 0, 3)))
    faces = log.scenery.get("faces", np.empty((0, 4, 3)))
    of_mesh = (faces[:, 2] == faces[:, 3]).all(axis=1)
    faces = faces[~of_mesh | (faces[..., 2].min(axis=1) < path[:, 2:].max(initial=0) + _HEADROOM)]
    levels = faces[..., 2].mean(axis=1)
    if len(heights := np.r_[points[..., 2].ravel(), levels]):
        _draw_heights(axes, points, faces[np.argsort(levels), :, :2], np.sort(levels), heights)
    if "objects" in log.scenery:
        _draw_objects(axes, log)
    axes.update_datalim((path[:, :2].min(axis=0) - _MARGIN, path[:, :2].max(axis=0) + _MARGIN))


def _draw_heights(axes: Any, points: Array, faces: Array, levels: Array, heights: Array) -> None:
    low = heights.min() if points.size else min(heights.min() - 0.25 * _LEAST_SPAN, 0.0)
    norm = Normalize(low, max(heights.max(), low + _LEAST_SPAN))
    style: dict[str, Any] = {"cmap": _SHADES, "norm": norm}
    if points.size:
        limits = axes.dataLim.frozen()
        mesh = axes.pcolormesh(
            *points.transpose(2, 0, 1), shading="gouraud", rasterized=True, zorder=0.2, **style
        )
        mesh.sticky_edges.x.clear()
        mesh.sticky_edges.y.clear()
        axes.dataLim.set(limits)  # The view is of the paths, which the field may dwarf.
    solids = PolyCollection(list(faces), array=levels, edgecolors="face", linewidths=0.2, **style)
    solids.set(zorder=0.3, rasterized=len(faces) > 100)
    axes.add_collection(solids, autolim=False)
    label = f"terrain, darker up to {heights.max():.2f} m"
    axes.plot([], "s", color=_SHADES(0.6), label=label)


def _draw_objects(axes: Any, log: LogData) -> None:
    """Draw each object where it starts, and the paths of those that are loose."""
    outlines = PolyCollection(list(log.scenery["objects"]), facecolors=_OBJECT)
    outlines.set(edgecolor=_OBJECT_EDGE, linewidth=0.6, zorder=0.4)
    axes.add_collection(outlines, autolim=False)
    truth = log.of_robot(0).truth
    names = (name.removesuffix("orientation") for name in truth if name.endswith("_orientation"))
    paths = [truth[key][:, :2] for name in names if (key := f"{name}position") in truth]
    trails = LineCollection([thinned_path(path) for path in paths[:_MOST_TRAILS]])
    trails.set(color=_OBJECT_EDGE, linewidth=0.8, linestyle=":")
    axes.add_collection(trails, autolim=False)
    axes.plot([], "s", color=_OBJECT, markeredgecolor=_OBJECT_EDGE, label="object at the start")
