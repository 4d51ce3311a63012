"""What a robot's file says beyond its tree: its motors' laws, and its floor."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.jit import Array
from robot_dynamics.multibody.reading.description import Floor, Motor, Surface
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.terrain import Ground

_PLAIN = Surface()


def motors_of(tree: Tree) -> list[Motor]:
    """Return what the file says of the motor of each of `joint_names`."""
    return [joint.motor or Motor() for joint in tree.joints.values()]


def servo_gains(tree: Tree, usual: Array) -> Array:
    """Return rows of kp, kd and ki, with the file's for its servos."""
    found = usual.copy()
    for gains, own in zip(found.T, motors_of(tree), strict=True):
        if own.kp is not None:
            gains[:] = own.kp, own.kd, 0.0
    return found


def set_up_drives(drives: Array, tree: Tree, lag: float, dt: float) -> None:
    """Give the motors the file's ranges and tendons, and this lag [s] or else the file's."""
    for drive, own in zip(drives, motors_of(tree), strict=True):
        drive[motor.MIN_TARGET : motor.MAX_TARGET + 1] = own.targets
        drive[motor.TENDON : motor.SHARE + 1] = own.tendon, own.share
        sizes = np.abs(own.efforts)
        if np.isfinite(sizes).all():
            drive[motor.LACKS_BACKWARD : motor.LACKS_FORWARD + 1] = 1.0 - sizes / sizes.max()
        if lag or own.lag:
            drive[motor.LAG_GAIN] = -math.expm1(-dt / (lag or own.lag))


class _Floor(Ground):
    """A ground whose surface has more than the keys can say, such as a priority."""

    _surface: Surface = _PLAIN

    def surface(self, usual: Surface = _PLAIN) -> Surface:
        return self._surface


def ground_of(floor: Floor) -> Ground:
    """Return a file's floor as the ground."""
    (x, y, z), point = floor.T_WF[:3, 2].tolist(), floor.T_WF[:3, 3]
    ground = _Floor(
        height=float(point @ (x, y, z) / z),
        slope=math.atan2(math.hypot(x, y), z),
        direction=math.atan2(-y, -x) if x or y else 0.0,
    )
    ground._surface = floor.surface
    return ground
