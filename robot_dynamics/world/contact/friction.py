"""A contact's friction, from the two surfaces that touch.

Friction with a direction lies in an elliptic cone. The solver sees a round one, because the tangent
with the lesser coefficient is shortened by the ratio of the two. That tangent takes velocities into
the row and impulses out of it, so sliding still dissipates the most that the ellipse allows.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, cross, norm, put, scale, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.spatial import Axes, axes, turn, unturn
from robot_dynamics.world import surfaces
from robot_dynamics.world.collision.collision import FORCE, NORMAL, TORQUE
from robot_dynamics.world.contact import solver
from robot_dynamics.world.contact.solver import FRICTION, IMPULSE, TANGENTS
from robot_dynamics.world.surfaces import ACROSS, ALONG, DIRECTION, PRIORITY, UP

_LEAST_SINE = 1e-6  # of the angle between a direction of friction and the normal


@inline
def directions(normal: Vec) -> Axes:
    """Return a contact's normal and two tangents."""
    tangent = cross(normal, (1.0, 0.0, 0.0) if abs(normal[0]) < 0.7 else (0.0, 1.0, 0.0))
    tangent = scale(1.0 / norm(tangent), tangent)
    return normal, tangent, cross(normal, tangent)


@routine
def direction_of(surface: Array, tree: Array, work: Array, axis: int) -> Vec:
    """Return the direction in the world of a surface on this axis; zero if it has none."""
    for _ in range(int(surface[UP])):
        axis = int(at.axes_in(tree)[axis, at.PARENT])
    return turn(axes(work[axis], at.R), vec(surface, DIRECTION))


@inline
def _lesser(a: float, b: float, usual: float) -> float:
    """Return the lesser of those coefficients that are not NaN, or else the usual one."""
    least = a if a < b or math.isnan(b) else b
    return usual if math.isnan(least) else least


@inline
def _frictionless_geom(surface: Array) -> bool:
    """Tell an MJCF geom of `condim` 1 without priority. In MuJoCo it grips any ordinary floor."""
    return bool(surface[ALONG] == 0.0 and surface[PRIORITY] <= 0.0)


@inline
def leading(first: Array, second: Array) -> int:
    """Return which surface gives the direction: 0 or 1, or -1 if neither has one."""
    if first[UP] < 0.0 or second[UP] < 0.0:
        return 0 if first[UP] >= 0.0 else 1 if second[UP] >= 0.0 else -1
    least = _lesser(first[ALONG], first[ACROSS], math.inf)
    return int(_lesser(second[ALONG], second[ACROSS], math.inf) < least)


@routine
def set_cone(
    lead: Array, other: Array, usual: float, direction: Vec, contact: Array, dt: float, row: Array
) -> Axes:
    """Set a contact row's coefficients and its first IMPULSE, and return its three directions.

    If either surface has a direction, that is `lead`. `usual` is the first robot's friction.
    """
    normal, tangent, binormal = directions(vec(contact, NORMAL))
    usual = _lesser(lead[surfaces.USUAL], other[surfaces.USUAL], usual)
    most = max(other[ALONG], other[ACROSS]) if other[ALONG] >= 0.0 else other[ALONG]
    along, across = _lesser(lead[ALONG], most, usual), _lesser(lead[ACROSS], most, usual)
    ahead = lead[PRIORITY] - other[PRIORITY]
    if not math.isnan(ahead):  # Two MJCF geoms: the one of higher priority, or else the greater.
        lead, other = other if ahead < 0.0 else lead, lead if ahead > 0.0 else other
        along = _lesser(lead[ALONG], math.nan, usual)
        along = across = max(along, _lesser(other[ALONG], math.nan, usual))
    elif _frictionless_geom(lead) or _frictionless_geom(other):
        own = other if _frictionless_geom(lead) else lead
        along, across = _lesser(own[ALONG], math.nan, usual), _lesser(own[ACROSS], math.nan, usual)
    row[solver.ROLLING] = max(lead[surfaces.ROLLING], other[surfaces.ROLLING])
    row[solver.SPINNING] = max(lead[surfaces.SPINNING], other[surfaces.SPINNING])
    row[FRICTION], share = max(along, across), 1.0
    if along != across:
        side = cross(normal, direction)
        if norm(side) > _LEAST_SINE:
            side, share = scale(1.0 / norm(side), side), min(along, across) / row[FRICTION]
            tangent = cross(side, normal) if along > across else side
            binormal = cross(normal, tangent)
        else:  # Every tangent is across it.
            row[FRICTION] = across
    last = scale(dt, unturn((normal, tangent, binormal), vec(contact, FORCE)))
    put(row, IMPULSE, (last[0], last[1], last[2] / share if share else 0.0))
    put(row, TANGENTS, tangent)
    put(row, TANGENTS + 3, scale(share, binormal))
    return normal, tangent, scale(share, binormal)


@inline
def resists_turning(row: Array) -> bool:
    """Tell whether the contact of this row needs a second one, for rolling and spinning."""
    return bool(row[solver.ROLLING] + row[solver.SPINNING] > 0.0)


@inline
def set_torques(contact: Array, dt: float, rows: Array, own: int, index: int) -> Axes:
    """Make rows[index] that of the torques at the contact of rows[own]. Return its directions."""
    row, frame = rows[index], directions(vec(contact, NORMAL))
    row[FRICTION], row[solver.SOURCE] = solver.TORQUES, index - own
    row[solver.GAP], row[solver.TARGET], row[solver.LOW], row[solver.HIGH] = math.inf, 0.0, 0.0, 0.0
    put(row, IMPULSE, scale(dt, unturn(frame, vec(contact, TORQUE))))
    return frame


@inline
def keep_force(row: Array, dt: float, contact: Array) -> None:
    """Set a contact's FORCE from its row, and its TORQUE to zero."""
    frame = vec(contact, NORMAL), vec(row, TANGENTS), vec(row, TANGENTS + 3)
    put(contact, FORCE, scale(1.0 / dt, turn(frame, vec(row, IMPULSE))))
    put(contact, TORQUE, (0.0, 0.0, 0.0))


@inline
def keep_torque(row: Array, dt: float, contact: Array) -> None:
    """Set a contact's TORQUE from its second row."""
    frame = directions(vec(contact, NORMAL))
    put(contact, TORQUE, scale(1.0 / dt, turn(frame, vec(row, IMPULSE))))
