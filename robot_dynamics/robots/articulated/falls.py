"""Detect falls and crashes of a floating URDF robot, from its pose and its contacts."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from robot_dynamics.core.geometry.rotations import about_z, heading, quat
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.free_body import FALLEN_TILT, ORIENTATION, VELOCITY
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody import layout as at
from robot_dynamics.plant.failures.detector import (
    CHECK_PERIOD,
    Context,
    Detector,
    Samples,
    previous,
    up_in_body,
)
from robot_dynamics.world.collision.collision import FIRST, NORMAL, POINT, SECOND
from robot_dynamics.world.fixed.geometry import Fixed
from robot_dynamics.world.heights import heights_under
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.terrain import Ground, static_geometry
from robot_dynamics.world.world import World

_LEAN_ANGLE, _LEAN_TIME = 0.5, 0.6  # [rad] and [s] of leaning on the trunk that count as a fall
_STANDING_SHARE, _SUNK_SHARE, _FLAT_SHARE = 0.8, 0.5, 0.25  # of the trunk's standing height
_LEAST_HEIGHT = 0.15  # In robot sizes. A lower trunk, such as a chassis, cannot collapse.
_FLOOR_COSINE = 0.5  # The least upward part of a floor's normal. Anything steeper is a wall.
_HARD_LANDING, _HARD_BUMP = 6.0, 2.0  # [m/s] into a floor, and into a wall
_STEP = 1e-3  # [s] in which a point must reach the ground to count as touching it
_UP = np.array((0.0, 0.0, 1.0))
_AROUND = np.array(((0, 0, 0), (1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0)))


def contact_detectors(context: Context, standing: Array | None = None) -> list[Detector]:
    """Return `Impact` and `Fall`, if the robot can fall. `standing` is as for `Fall`."""
    model, ground = context.model.multibody, context.terrain
    if not (model and model.free_body and ground and model.parameters.gravity):
        return []
    if model.tree.links[model.base][at.CARRIER] not in model.tree.axes[:, at.PARENT]:
        return []  # A body without joints, such as a ball, has no upright.
    contacts = GroundContacts(model, ground, context.fixed)
    return [Impact(context, contacts), Fall(context, contacts, standing)]


class GroundContacts:
    """Finds where the robot, but no loose body beside it, touches the ground."""

    def __init__(self, model: Multibody, ground: Ground, fixed: tuple[Fixed, ...]) -> None:
        self.model, self.ground, self.fixed = model, ground, fixed

    @cached_property
    def _world(self) -> World:
        return self.model.world(_STEP, self.ground, Scene(fixed=self.fixed))

    def of(self, x: Array) -> tuple[Array, Indices]:
        """Return a state's contacts as rows of `collision`, and the axis that carries each."""
        found = self._world.touching(x)
        carriers = self._world.solids.table[found[:, FIRST].astype(int), at.CARRIER].astype(int)
        kept = (found[:, SECOND] < 0) & (np.take(self.model.tree.roots, carriers) == 0)
        return found[kept], carriers[kept]


class Fall(Detector):
    """A robot on the ground has tipped over, or has collapsed after it stood.

    The trunk is the base with all that is fixed to it. A turn in the air is no fall, and neither is
    a squat in which only the ends of the limbs touch the ground.

    A walking robot has a state in which it is `standing`. It is judged by that and not by its
    start, and is never meant to be on its side or to sink far.
    """

    kind = "fall"

    def __init__(self, context: Context, contacts: GroundContacts, standing: Array | None) -> None:
        model, ground, count = contacts.model, contacts.ground, context.count
        self._model, self._contacts, self._walks = model, contacts, standing is not None
        self._start = context.x0 if standing is None else standing
        self._trunk = int(model.tree.links[model.base][at.CARRIER])
        self._center = model.tree.axes[self._trunk, at.CENTER : at.SECOND_MOMENT]
        self._plane, self._geometry = ground.plane, static_geometry(ground, contacts.fixed)
        # Until it has been upright about z, the axis that starts upward also counts as up.
        up_B = up_in_body(self._start)
        self._first_up = np.round(up_B) if np.abs(up_B).max() > 0.98 else _UP
        self._up, self._stood = np.zeros((count, 3)), np.zeros(count, dtype=bool)
        self._last_level = np.zeros(count)  # [s] when each copy was last near level

    @cached_property
    def _height(self) -> float:
        """The trunk's height [m] as it stands on level ground; zero if it does not start so."""
        model, x = self._model, self._start.copy()
        if up_in_body(x)[2] < math.cos(FALLEN_TILT):
            return 0.0
        x[ORIENTATION:VELOCITY] = about_z(heading(quat(x, ORIENTATION)))
        x[2] = 0.0
        height = float(model.world(_STEP, Ground()).set_down(x)[2] + self._center[2])
        return height if height > _LEAST_HEIGHT * model.size else 0.0

    @cached_property
    def _starts_standing(self) -> bool:
        """A robot that starts on its side or its trunk may get up, which is no fall."""
        return not (self._walks or self._classify(self._start, self._first_up, True, True)[0])

    def reset(self, rows: Indices, x: Array) -> None:
        self._up[rows], self._stood[rows] = self._first_up, self._starts_standing
        self._last_level[rows] = 0.0

    def update(self, samples: Samples) -> Mask:
        x, up_B = samples.x, up_in_body(samples.x)
        level = up_B[..., 2] > math.cos(_LEAN_ANGLE)
        low = x[..., 2] + up_B @ self._center - self._under(x) < _SUNK_SHARE * self._height
        self._found = found = np.zeros(level.shape, dtype=bool)
        last_level = np.maximum.accumulate(np.where(level, samples.time, self._last_level))
        finite = np.isfinite(x.sum(axis=2))  # A copy that has diverged is NaN.
        # Contacts are costly, so they are found only where the pose may be that of a fall.
        suspect = ~level | low
        for k, n in zip(*np.nonzero((suspect | ~self._stood) & finite), strict=True):
            if (suspect[k, n] or not self._stood[n]) and not found[:, n].any():
                rested = samples.time[k, n] - last_level[k, n] > _LEAN_TIME
                up = _UP if level[:k, n].any() else self._up[n]
                self._cause, standing = self._classify(x[k, n], up, self._stood[n], rested)
                found[k, n] = bool(self._cause)
                self._stood[n] |= standing
        self._last_level = last_level[-1]
        self._up[level.any(axis=0)] = _UP
        return found

    def cause(self, k: int) -> str:
        return f"the robot fell ({self._cause})"

    def metrics(self, scored: Mask) -> dict[str, Array]:
        return {"falls": self._found.astype(np.float64)}

    def _under(self, x: Array) -> Array:
        """Return the z [m] of the highest terrain that the robot may stand on in each state."""
        if self._geometry.is_bare:
            return np.asarray(self._plane[0] + x[..., :2] @ self._plane[1:])
        points = np.nan_to_num(x[..., None, :3]) + 0.5 * self._model.size * _AROUND
        heights = heights_under(self._geometry.array, points.reshape(-1, 3))
        return np.asarray(heights.reshape(points.shape[:-1]).max(axis=-1))

    def _classify(self, x: Array, up: Array, stood: bool, rested: bool) -> tuple[str, bool]:
        """Describe the fall that a state shows, if any, and tell whether the robot stands.

        `rested` says that it has been leaning for too long to be merely rocking.
        """
        contacts, carriers = self._contacts.of(x)
        if not len(contacts):
            return "", False
        up_B, normals = up_in_body(x), contacts[:, NORMAL : NORMAL + 3]
        z_W = up_in_body(x[:VELOCITY] * (1, 1, 1, -1, -1, -1, 1))  # By the inverse rotation.
        on_slope = (normals[normals[:, 2] > _FLOOR_COSINE] @ z_W).max(initial=-1.0)
        tilt = math.acos(min(max(up_B[2], up_B @ up, on_slope), 1.0))
        height = x[2] + up_B @ self._center - contacts[:, POINT + 2].min()

        rests = rested and self._trunk in carriers and not self._walks
        if tilt > (_LEAN_ANGLE if rests else FALLEN_TILT) and (stood or self._walks):
            return f"it tipped over by {math.degrees(tilt):.0f}°", False
        kneels = self._walks or np.isin(carriers, self._model.tree.axes[:, at.PARENT]).any()
        lowest = _SUNK_SHARE if kneels else _FLAT_SHARE
        if stood and self._height and height < lowest * self._height:
            return f"its trunk sank from {self._height:.2f} m to {height:.2f} m", False
        high = height > _STANDING_SHARE * self._height or not self._height
        return "", tilt < _LEAN_ANGLE and high


class Impact(Detector):
    """The robot hits the ground after a drop of about 2 m, or a wall at running speed."""

    kind = "crash"

    def __init__(self, context: Context, contacts: GroundContacts) -> None:
        self._contacts, self._last = contacts, np.zeros((context.count, 3))

    def reset(self, rows: Indices, x: Array) -> None:
        self._last[rows] = x[:, VELOCITY : VELOCITY + 3]

    def update(self, samples: Samples) -> Mask:
        velocity = samples.x[..., VELOCITY : VELOCITY + 3]
        before = previous(velocity, self._last)
        change = velocity - before
        landed = (before[..., 2] < -_HARD_LANDING) & (change[..., 2] > 0.0)
        bumped = np.hypot(change[..., 0], change[..., 1]) > _HARD_BUMP
        found = np.zeros(landed.shape, dtype=bool)
        for k, n in zip(*np.nonzero(landed | bumped), strict=True):
            # It may have bounced off since. At this speed, what it has hit shows as a contact.
            x = samples.x[k, n].copy()
            x[VELOCITY : VELOCITY + 3] = before[k, n] * (CHECK_PERIOD / _STEP)
            normals = self._contacts.of(x)[0][:, NORMAL : NORMAL + 3]
            walls = normals[:, 2] < _FLOOR_COSINE
            speeds = np.where(walls, normals @ change[k, n], -normals @ before[k, n])
            hard = speeds > np.where(walls, _HARD_BUMP, _HARD_LANDING)
            if hard.any() and not found[:, n].any():
                what = "a wall" if walls[hard].all() else "the ground"
                self._cause = f"it hit {what} at {np.linalg.norm(before[k, n]):.1f} m/s"
                found[k, n] = True
        return found

    def cause(self, k: int) -> str:
        return f"the robot crashed: {self._cause}"
