"""Split a file's path at its changes of gear, into segments that a vehicle can drive."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.models.model import Model
from robot_dynamics.planning.planar.corridor import HALF_WIDTH, Corridor
from robot_dynamics.planning.planar.curves import MAX_SAMPLES, Curve, Headings, spline
from robot_dynamics.planning.planar.path_file import CUSP, MAX_CUSPS, MAX_LENGTH, PathFile, turns
from robot_dynamics.planning.planar.smoothing import HEADING_SLACK, end_headings, widen_turns

_SHARP = math.radians(120)  # From this turn on, a car that cannot steer round changes gear.
_ROUNDING = 1.02  # A turn counts as too tight from this multiple of the greatest curvature.
# Multiples of R_min to try on a track. The first leaves the controller some steering to spare.
_TRACK_RADII = (1.3, 1.15, 1.0)
# In vehicle sizes: how far a path without widths may move at its points, the room to keep beside
# a track's edge, and the move from which the user is told.
_TOLERANCE, _CLEARANCE, _NOTICEABLE = 0.04, 0.2, 0.02
_RIGHT_ANGLE = 5.0  # A spline takes a right angle on about a fifth of the spacing of its points.
_LEEWAY = 0.15  # Between its points it may move further, by this share of the way to the nearest.


@dataclass(frozen=True)
class Segment:
    """A stretch of a path that is driven in one gear."""

    given: Curve  # The spline through the file's points.
    line: Curve  # The same, with its turns widened for the vehicle.


def drivable_segments(file: PathFile, model: Model, spacing: float) -> list[Segment]:
    """Return the segments, sampled every `spacing` [m]. Refuse a turn that has no room to widen."""
    length = float(np.linalg.norm(np.diff(file.points, axis=0), axis=1).sum())
    if length > MAX_LENGTH:
        problem = f"it is {length / 1e3:,.0f} km long, above the limit of {MAX_LENGTH / 1e3:,.0f}"
        raise file.table.fault(f"{problem} km. Name its unit in the header, as in 'x [mm]'.")
    spacing, radius = max(spacing, length / MAX_SAMPLES), model.envelope.min_radius
    cusps = _cusps(file, radius, spacing)
    curves = _splines(file, cusps, spacing)
    headings: list[Headings] = [(None, None)] * len(curves)
    if radius and len(cusps):
        headings = _shared_headings(file, cusps, curves)
        curves = _splines(file, cusps, spacing, headings)
    segments = []
    for curve, ends in zip(curves, headings, strict=True):
        given = _limit_overshoot(file, model, curve, ends, spacing)
        segments.append(
            Segment(given, _steerable(file, model, given, ends, spacing) if radius else given)
        )
    return segments


def deviation_warnings(file: PathFile, segments: list[Segment], size: float) -> list[str]:
    """Say where the segments of a vehicle of this size [m] depart from what the file shows."""
    swings, moves = [], []
    for segment in segments:
        offsets = _chord_offsets(file, segment.given)
        swings.append((offsets.max(), int(segment.given.source[offsets.argmax()])))
        if segment.line is not segment.given:
            offsets = np.abs(segment.given.locate(segment.line.points)[1])
            moves.append((offsets.max(), round(segment.line.source[offsets.argmax()])))
    (swing, swung_at), (move, moved_at) = max(swings), max(moves, default=(0.0, 0))
    found = []
    if swing > size:
        found.append(
            f"{file.place(swung_at)}: the spline swings {swing:.2g} m wide of the straight line to"
            " the next point; the vehicle cannot turn tightly enough to keep closer"
        )
    if move > _NOTICEABLE * size:
        found.append(
            f"{file.place(moved_at)}: the turn is too tight for the vehicle, so it is driven on a"
            f" wider arc, up to {move:.2g} m from the file's line"
        )
    return found


def _chord_offsets(file: PathFile, curve: Curve) -> Array:
    """Return each sample's distance [m] from the straight line between the file's points."""
    index = np.minimum(curve.source.astype(int), len(file.points) - 2)
    start = file.points[index]
    (dx, dy), (ox, oy) = (file.points[index + 1] - start).T, (curve.points - start).T
    return np.abs(dx * oy - dy * ox) / np.hypot(dx, dy)


def _limit_overshoot(
    file: PathFile, model: Model, curve: Curve, headings: Headings, spacing: float
) -> Curve:
    """Where a spline swings over a vehicle size wide, pin it to the straight line by more points.

    That tightens the corners, so it goes only as far as the vehicle can steer them.
    """
    first, last = round(curve.source[0]), round(curve.source[-1])
    wide = np.unique(curve.source[_chord_offsets(file, curve) > model.size].astype(int)) - first
    points, radius = file.points[first : last + 1], _TRACK_RADII[0] * model.envelope.min_radius
    shortest = max(_RIGHT_ANGLE * radius, model.size, 10.0 * spacing)
    pieces = np.ones(len(points) - 1, dtype=int)  # Of each straight line.
    pieces[wide] = np.maximum(
        np.linalg.norm(points[wide + 1] - points[wide], axis=1) // shortest, 1
    )
    while pieces.max() > 1:
        ends = np.append(0, np.cumsum(pieces))
        knots = np.interp(np.arange(ends[-1] + 1), ends, np.arange(len(points)))
        more = np.column_stack([np.interp(knots, np.arange(len(points)), a) for a in points.T])
        held = spline(more, file.closed, spacing, headings)
        corners = np.round(held.interpolate(knots)[np.abs(held.curvature) * radius > 1.0]).astype(
            int
        )
        beside = np.unique((corners - 1, corners)) % len(pieces)
        if not (pieces[beside] > 1).any():
            return replace(held, source=first + held.interpolate(knots))
        pieces[beside] = np.maximum(3 * pieces[beside] // 4, 1)
    return curve


def _cusps(file: PathFile, radius: float, spacing: float) -> Indices:
    """Return the points at which the path doubles back.

    Between sparse points on arcs, a change of gear shows as a turn of well under 180°.
    """
    angles = np.pad(np.abs(turns(file.points)), 1)
    is_cusp = angles > CUSP
    _require_few_cusps(file, np.flatnonzero(is_cusp))
    if radius and not file.closed and (angles[~is_cusp] > _SHARP).any():
        for curve in _splines(file, np.flatnonzero(is_cusp), spacing):
            # A sharp tip may lie between two samples, so go by the headings.
            tight = np.abs(np.diff(curve.heading)) * radius > _ROUNDING * np.diff(curve.distance)
            points = np.round(curve.source[:-1][tight]).astype(int)
            is_cusp[points] |= angles[points] > _SHARP
        _require_few_cusps(file, np.flatnonzero(is_cusp))
    return np.flatnonzero(is_cusp)


def _require_few_cusps(file: PathFile, cusps: Indices) -> None:
    if len(cusps) > MAX_CUSPS:
        problem = f"the path doubles back more often than the limit of {MAX_CUSPS:,} times."
        raise file.table.fault(f"{problem} Smooth it.", int(file.rows[cusps[MAX_CUSPS]]))


def _splines(
    file: PathFile, cusps: Indices, spacing: float, headings: list[Headings] | None = None
) -> list[Curve]:
    ends, curves = [0, *cusps.tolist(), len(file.points) - 1], []
    for i, (first, last) in enumerate(itertools.pairwise(ends)):
        own = headings[i] if headings else (None, None)
        curve = spline(file.points[first : last + 1], file.closed, spacing, own)
        curves.append(replace(curve, source=curve.source + first))
    return curves


def _shared_headings(file: PathFile, cusps: Indices, curves: list[Curve]) -> list[Headings]:
    """Return the headings at each segment's ends, such that a car need not turn at a cusp.

    Each side of a cusp gives an estimate. Evenly spaced points give it by the circle
    through the nearest three, which is exact on an arc. Any others give their spline's.
    """
    ends, arrivals = [0, *cusps.tolist(), len(file.points) - 1], []
    for i, cusp in enumerate(ends[1:-1]):
        before = file.points[max(ends[i], cusp - 2) : cusp + 1]
        after = file.points[cusp : min(ends[i + 2], cusp + 2) + 1][::-1]
        first, first_error = _arrival_heading(before, curves[i].heading[-1])
        second, second_error = _arrival_heading(after, curves[i + 1].heading[0] + math.pi)
        arrivals.append(first + wrap(second - first) * first_error / (first_error + second_error))
    leavings = (heading + math.pi for heading in arrivals)
    return list(zip((None, *leavings), (*arrivals, None), strict=True))


def _arrival_heading(points: Array, of_spline: float) -> tuple[float, float]:
    """Return the heading at the last of two or three points, and its relative uncertainty."""
    chords = np.linalg.norm(np.diff(points, axis=0), axis=1)
    if len(chords) > 1 and chords.max() < 2.5 * chords.min():
        return end_headings(points)[1], 0.01 * float(chords[-1])
    return float(of_spline), float(chords[-1])


def _steerable(
    file: PathFile, model: Model, curve: Curve, headings: Headings, spacing: float
) -> Curve:
    """Return the curve itself, or one with wider turns that keeps to the room beside it."""
    least, track = model.envelope.min_radius, file.corridor(curve)
    turning = np.abs(np.diff(curve.heading)) / np.maximum(np.diff(curve.distance), 1e-12)
    bends = np.maximum(np.abs(curve.curvature), np.append(turning, 0.0))
    radii: tuple[float, ...]
    if track is None:
        radii, room = (least,), _room_between_points(file, curve, model.size)
        aim = 0.9 * room
    else:
        radii = tuple(factor * least for factor in _TRACK_RADII)
        room = np.maximum(track.widths - HALF_WIDTH * model.size, _TOLERANCE * model.size)
        aim = np.maximum(room - _CLEARANCE * model.size, 0.5 * room)
    for radius in radii:
        if bends.max() * radius <= _ROUNDING:
            return curve
        line = widen_turns(Corridor(curve, aim), headings, radius, spacing)
        wide = (
            line and np.abs(line.curvature).max() * radius <= _ROUNDING and _meets(line, headings)
        )
        if line and wide and Corridor(curve, room).margins(line.points).min() >= 0.0:
            return line

    # Name the tightest of the turns that could not be widened.
    if line is not None:
        stuck = line.source[np.argmax(np.abs(line.curvature))]
        distance = np.interp(stuck, curve.source, curve.distance)
        bends = bends * np.where(np.abs(curve.distance - distance) < math.tau * least, 1.0, 1e-6)
    worst = int(np.argmax(bends))
    no_room = ", and the track is too narrow for a wider arc" * (track is not None)
    raise file.table.fault(
        f"the path turns here on a radius of {1 / bends[worst]:.3g} m, tighter than the vehicle's"
        f" R_min of {least:.3g} m{no_room}. Widen the turn, or choose a vehicle that fits.",
        int(file.rows[round(curve.source[worst])]),
    )


def _meets(line: Curve, headings: Headings) -> bool:
    ends = zip(line.heading[[0, -1]].tolist(), headings, strict=True)
    return all(want is None or abs(wrap(own - want)) < 2.0 * HEADING_SLACK for own, want in ends)


def _room_between_points(file: PathFile, curve: Curve, size: float) -> Array:
    """Return how far [m] a path without widths may move to the right and left, at each sample."""
    nearest = file.points[np.round(curve.source).astype(int)]
    room = _TOLERANCE * size + _LEEWAY * np.linalg.norm(curve.points - nearest, axis=1)
    return np.array((room, room))
