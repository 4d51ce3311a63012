"""Motions in the plane: curves with a speed along them, and turns on the spot.

A table of motion has the columns of `models.planar`, and then the time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.models.planar import (
    ACCELERATION,
    CURVATURE,
    HEADING,
    MOTION_SIZE,
    SPEED,
    YAW_RATE,
)
from robot_dynamics.planning.planar import dubins
from robot_dynamics.planning.planar.curves import Curve, arcs

TIME = MOTION_SIZE


@kernel
def limit_speeds(distance: Array, acceleration: float, squares: Array) -> None:
    """Lower squared speeds until they change by no more than `acceleration` [m/s²] allows."""
    for i in range(1, len(squares)):
        room = 2.0 * acceleration * (distance[i] - distance[i - 1])
        squares[i] = min(squares[i], squares[i - 1] + room)
    for i in range(len(squares) - 2, -1, -1):
        room = 2.0 * acceleration * (distance[i + 1] - distance[i])
        squares[i] = min(squares[i], squares[i + 1] + room)


@kernel
def _sample(table: Array, lap: float, t: float, dt: float, out: Array) -> None:
    end = table[-1, TIME]
    for k in range(len(out)):
        now = t + k * dt
        now = end - lap + (now - end) % lap if lap and now > end else min(now, end)
        low, high = 0, len(table) - 1
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if now >= table[middle, TIME] else (low, middle)
        a, b = table[low], table[high]
        span = max(b[TIME] - a[TIME], 1e-12)
        share = way = (now - a[TIME]) / span
        rate = SPEED if a[SPEED] or b[SPEED] else YAW_RATE
        if a[rate] + b[rate]:  # The rate changes evenly, so the way is quadratic in time.
            way = share * (2.0 * a[rate] + share * (b[rate] - a[rate])) / (a[rate] + b[rate])
        for i in range(ACCELERATION):
            out[k, i] = a[i] + (way if i <= HEADING else share) * (b[i] - a[i])
        out[k, ACCELERATION] = (b[SPEED] - a[SPEED]) / span if now < end else 0.0


@dataclass(frozen=True)
class Motion:
    """After its table it stands still, or repeats the table's last `lap` [s]."""

    table: Array
    lap: float = 0.0

    @property
    def duration(self) -> float:
        return float(self.table[-1, TIME])

    def sample(self, t: float, dt: float, steps: int) -> Array:
        """Return a row for each of the times t, t + dt, … t + steps dt."""
        out = np.empty((steps + 1, MOTION_SIZE))
        _sample(self.table, self.lap, t, dt, out)
        return out


def concatenate(tables: Sequence[Array], lap: float = 0.0) -> Motion:
    """Return one table after another."""
    rows = [tables[0].copy()]
    for table in tables[1:]:
        rows.append(table.copy())
        last, first = rows[-2][-1], rows[-1][0]
        rows[-1][:, HEADING] += math.tau * round((last[HEADING] - first[HEADING]) / math.tau)
        rows[-1][:, TIME] += last[TIME]
    return Motion(np.vstack(rows), lap)


def standing(pose: Sequence[float]) -> Array:
    """Return the table of a vehicle at rest."""
    table = np.zeros((1, TIME + 1))
    table[0, :SPEED] = pose
    return table


@dataclass(frozen=True)
class Planner:
    """Makes tables within a vehicle's limits."""

    speed: float  # [m/s]
    acceleration: float  # [m/s²]
    lateral_acceleration: float  # [m/s²]
    yaw_rate: float  # [rad/s]
    radius: float  # [m] of the turns that it plans; zero to turn on the spot
    spacing: float  # [m] between samples
    fixed_speed: bool
    turns: bool  # Whether the vehicle has a heading.

    def drive(self, curve: Curve, reverse: bool = False, speeds: Array | None = None) -> Array:
        """Go along a curve from rest to rest, at no more than its `speeds` if it has any."""
        squares = self._squared_speeds(curve, speeds)
        if not self.fixed_speed:
            squares[[0, -1]] = 0.0
            limit_speeds(curve.distance, self.acceleration, squares)
        return _table(curve, squares, reverse)

    def laps(
        self, curve: Curve, reverse: bool = False, speeds: Array | None = None
    ) -> tuple[list[Array], float]:
        """Return a lap of a closed curve from rest and a flying one, and that one's time [s]."""
        n, lap = len(curve.distance) - 1, self._squared_speeds(curve, speeds)
        squares = np.append(np.tile(lap[:-1], 3), lap[0])
        if not self.fixed_speed:
            steps = np.tile(np.diff(curve.distance), 3)
            distance = np.concatenate(([0.0], np.cumsum(steps)))
            limit_speeds(distance, self.acceleration, squares)
            flying = squares[n : 2 * n + 1]
            # It may take more than a lap to gather speed.
            gain = 2.0 * self.acceleration
            count = min(50, math.ceil(flying.max() / (gain * curve.length)))
            run_up = [gain * (curve.distance + i * curve.length) for i in range(count)]
            tables = [_table(curve, np.minimum(flying, limit), reverse) for limit in run_up]
            tables.append(_table(curve, flying, reverse))
        else:
            tables = [_table(curve, lap, reverse)]
        return tables, float(tables[-1][-1, TIME])

    def pivot(self, pose: Sequence[float], heading: float) -> Array:
        """Turn on the spot, the short way."""
        turn = wrap(heading - pose[2])
        if not self.turns or abs(turn) < 1e-6:
            return standing((pose[0], pose[1], heading))
        peak = min(self.yaw_rate, math.sqrt(2.0 * abs(turn) * self.yaw_rate))
        table = np.repeat(standing(pose), 3, axis=0)
        table[:, HEADING] += (0.0, turn / 2, turn)
        table[1, YAW_RATE] = math.copysign(peak, turn)
        table[:, TIME] = np.arange(3) * abs(turn) / peak
        return table

    def connect(self, start: Sequence[float], goal: Sequence[float]) -> list[Array]:
        """Go from one pose to another: by a Dubins path, or else straight between two pivots."""
        distance = math.dist(start[:2], goal[:2])
        if self.radius:
            curve = self.through([start, goal])
            return [self.drive(curve) if curve.length else standing(goal)]
        if distance < self.spacing:
            return [self.pivot((goal[0], goal[1], start[2]), goal[2])]
        bearing = math.atan2(goal[1] - start[1], goal[0] - start[0])
        line = arcs((start[0], start[1], bearing), [(0.0, distance)], self.spacing)
        return [self.pivot(start, bearing), self.drive(line), self.pivot(line.end, goal[2])]

    def through(self, poses: Sequence[Sequence[float]]) -> Curve:
        """Return the shortest Dubins paths from each pose to the next."""
        pieces = []
        for i in range(len(poses) - 1):
            word, lengths = dubins.shortest(poses[i], poses[i + 1], self.radius)
            pieces += [
                (dubins.TURNS[w] / self.radius, n) for w, n in zip(word, lengths, strict=True)
            ]
        return arcs(poses[0], pieces, self.spacing)

    def brake(self, row: Array) -> Array:
        """Come to rest along the arc that a row of motion is on."""
        speed = row[SPEED]
        distance = speed * speed / (2.0 * self.acceleration)
        if self.fixed_speed or distance < 1e-6:
            return standing(row[:SPEED].tolist())
        pose = (row[0], row[1], row[HEADING] + math.pi * (speed < 0))
        arc = arcs(pose, [(row[YAW_RATE] / abs(speed), distance)], self.spacing)
        return _table(arc, speed * speed * (1.0 - arc.distance / arc.length), speed < 0)

    def finish(self, tables: list[Array], lap: float = 0.0) -> Motion:
        """Join tables. Without a lap, a vehicle that cannot stop circles through the last pose."""
        if lap or not self.fixed_speed:
            return concatenate(tables, lap)
        circle = arcs(
            tables[-1][-1, :SPEED].tolist(),
            [(1 / self.radius, math.tau * self.radius)],
            self.spacing,
        )
        laps, lap = self.laps(circle)
        return concatenate([*tables, *laps], lap)

    def _squared_speeds(self, curve: Curve, speeds: Array | None) -> Array:
        if self.fixed_speed:
            return np.full(len(curve.distance), self.speed**2)
        bend = np.maximum(np.abs(curve.curvature), 1e-9)
        wanted = self.speed if speeds is None else np.clip(np.abs(speeds), 0.05, self.speed)
        return np.minimum(
            np.minimum(wanted, self.yaw_rate / bend) ** 2, self.lateral_acceleration / bend
        )


def _table(curve: Curve, squares: Array, reverse: bool) -> Array:
    speed, sign = np.sqrt(np.maximum(squares, 0.0)), -1.0 if reverse else 1.0
    table = np.zeros((len(speed), TIME + 1))
    table[:, :HEADING], table[:, HEADING] = curve.points, curve.heading + math.pi * reverse
    table[:, SPEED], table[:, YAW_RATE] = sign * speed, speed * curve.curvature
    table[:, CURVATURE] = sign * curve.curvature
    table[1:, TIME] = np.cumsum(2.0 * np.diff(curve.distance) / (speed[1:] + speed[:-1]))
    return table
