"""The shapes that do not move."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.recording.logger.robot_logger import RobotLogger
from robot_dynamics.view.scene.robot_scene import LINE_WIDTH, in_space
from robot_dynamics.view.scene.terrain import MOST_TRIANGLES, terrain_shapes

_EDGE: Color = (0.2, 0.2, 0.2, 1.0)
_OBSTACLE: Color = (0.75, 0.3, 0.3, 0.7)
_BEACON: Color = (0.55, 0.3, 0.85, 1.0)


def scenery(logger: RobotLogger, most: int = MOST_TRIANGLES) -> list[Shape]:
    """Return the terrain, fixed objects, edges, obstacles and beacons around a robot.

    The terrain is thinned to about `most` triangles.
    """
    physics = logger.robot.plant.physics
    shapes = terrain_shapes(physics, most)
    if not physics.objects.moving:
        shapes += physics.objects.shapes(physics.objects.start)
    for name, rows in logger.scenery().items():
        if name == "obstacles":
            balls = ((in_space(ball[:-1]), (2 * ball[-1],) * 3) for ball in rows)
            shapes += [Shape(name, "sphere", size, _OBSTACLE, at) for at, size in balls]
        elif name == "beacons":
            post = (0.15, 0.15, 0.6)
            shapes += [Shape(name, "cylinder", post, _BEACON, in_space(at)) for at in rows]
        else:
            width = (3 * LINE_WIDTH * logger.model.size, 0, 0)
            shapes.append(Shape("edges", "line", width, _EDGE, points=list(map(in_space, rows))))
    return shapes


def grid_cell(radius: float) -> float:
    """Return the side [m] of the floor's squares, a round number, for a view of this radius [m]."""
    sides = (k * 10.0**n for k in (1, 2, 5) for n in range(-4, 5))
    return min(sides, key=lambda side: abs(math.log(2.5 * side / radius)))
