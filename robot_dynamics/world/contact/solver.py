"""Hard constraints as a complementarity problem in impulses, by projected Gauss-Seidel.

A contact's normal velocity is at least its target, and it pushes only if that is met exactly. Its
friction lies in the round cone, and is on the rim and against the slip unless there is none. Any
other constraint is one impulse between two bounds. Rolling and spinning friction are a second row
for their contact, whose normal impulse bounds them.

With M = Lᵀ D L and Y = J L⁻¹ D^-½, impulses λ change the constraints' velocities by Y Yᵀ λ. A row
of Y is as sparse as the path from its body to the root. `z` is Yᵀ λ.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, add, clamp, dot, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody.algorithms.factor import AXIS, GAIN, SCALE, ZERO
from robot_dynamics.multibody.algorithms.spatial import (
    apply,
    inverted,
    outer,
    plus,
    power,
    put_spatial,
    spatial,
    step_along,
)
from robot_dynamics.multibody.layout import ABOVE, COUPLED, dofs_in

# A constraint has up to three directions, of which the first is a contact's normal. FREE is its
# velocity without any impulse. RESPONSE is its own block of Y Yᵀ, and STIFFNESS the inverse. Then
# come ENTRIES columns of Y, each as its index and three values.
TARGET, LOW, HIGH, FRICTION, ENTRIES = range(5)
FREE, IMPULSE, RESPONSE, STIFFNESS = 5, 8, 11, 17
# For the caller: where it came from, its gap, and its normal velocity before the step.
SOURCE, GAP, BEFORE = 23, 24, 25
# A contact's two tangents, and its coefficients [m] of ROLLING and SPINNING friction.
_CHANGE, _DIRECTION, TANGENTS, ROLLING, SPINNING = 26, 29, 32, 38, 39
MEMBER = 40  # Of a joint's row: which of the island's entities has the joint.
_NORMAL_STEP, _TANGENT_STEP, Y = 41, 42, 43  # The impulse with which a sweep answers an error.
TORQUES = -1.0  # As a FRICTION, it marks the torques at the contact that is SOURCE rows earlier.

TOLERANCE = 1e-7  # [m/s] or [rad/s]
_STICKING_SWEEPS = 10  # Beyond these, two contacts on one limb might stick in turn for ever.
_LEAST_MOBILITY = 1e-12  # [1/kg]: a point that the joints cannot move this way takes no impulse


@routine
def whiten(tree: Array, L: Array, J: Array, tips: tuple[int, int], first: int, row: Array) -> None:
    """Add one tree's entries to a constraint's Y, from its transposed Jacobian J, and leave J zero.

    This is `factor.substitute_inward` on the only rows in which J has entries: the chains of ABOVE
    from two coordinates, of which either may be -1. The tree's coordinates start at `first` in z.
    A row starts with no ENTRIES, takes its trees from the last to the first, and then `respond`s.
    """
    dofs, count, (i, other) = dofs_in(tree), int(row[ENTRIES]), tips
    forces = waiting = ZERO, ZERO, ZERO  # What each chain carries, for each direction.
    while max(i, other) >= 0:
        if i < other:
            i, other, forces, waiting = other, i, waiting, forces
        own, entry, above = L[i], vec(J[i], 0), int(dofs[i, ABOVE])
        f, g, h = forces
        if i == other:
            f, g, h = plus(f, 1.0, waiting[0]), plus(g, 1.0, waiting[1]), plus(h, 1.0, waiting[2])
            other = -1
        put(J[i], 0, (0.0, 0.0, 0.0))
        if tree[COUPLED]:
            j = above
            while j >= 0:
                put(J[j], 0, step_along(vec(J[j], 0), -own[j], entry))
                j = int(dofs[j, ABOVE])
            entry = scale(own[i], entry)
        else:
            axis, gain = spatial(own, AXIS), spatial(own, GAIN)
            entry = sub(entry, (power(axis, f), power(axis, g), power(axis, h)))
            forces = plus(f, entry[0], gain), plus(g, entry[1], gain), plus(h, entry[2], gain)
            entry = scale(own[SCALE], entry)
        row[Y + 4 * count] = first + i
        put(row, Y + 4 * count + 1, entry)
        count, i = count + (dot(entry, entry) != 0.0), above
    row[ENTRIES] = count


@routine
def respond(row: Array) -> None:
    """Set a constraint's RESPONSE and STIFFNESS from its Y, or drop that if nothing can move."""
    block = ZERO
    for k in range(Y, Y + 4 * int(row[ENTRIES]), 4):
        block = plus(block, 1.0, outer(vec(row, k + 1), vec(row, k + 1)))
    if not (norm(block[0]) if row[FRICTION] == TORQUES else block[0][0]) > _LEAST_MOBILITY:
        row[ENTRIES] = 0
    put_spatial(row, RESPONSE, block)
    if row[FRICTION]:  # A point of an arm may have fewer than three ways to move.
        floor = 1e-10 * (block[0][0] + block[0][1] + block[0][2])
        put_spatial(row, STIFFNESS, inverted((add(block[0], (floor, floor, floor)), block[1])))


@inline
def _entry(row: Array, k: int, z: Array) -> tuple[Array, Vec]:
    """Return a view of the item of z that a row's k-th entry is for, and the entry's values."""
    entry = table(row, Y + 4 * k, 1, 4)[0]  # Unlike an index, a view is not tested for its sign.
    return table(z, int(entry[0]), 1, 1)[0], vec(entry, 1)


@inline
def _add_impulse(row: Array, impulse: Vec, z: Array) -> None:
    for k in range(int(row[ENTRIES])):
        item, values = _entry(row, k, z)
        item[0] += dot(values, impulse)


@inline
def velocity_error(row: Array, z: Array) -> Vec:
    """Return how far a constraint's velocity is from sticking on target."""
    error = row[FREE] - row[TARGET], row[FREE + 1], row[FREE + 2]
    for k in range(int(row[ENTRIES])):
        item, values = _entry(row, k, z)
        error = step_along(error, item[0], values)
    return error


@routine
def violation(rows: Array, z: Array) -> tuple[float, int]:
    """Return the highest speed at which a contact or an end stop is passed, and its row."""
    worst, where = 0.0, 0
    for i in range(len(rows)):
        if rows[i, ENTRIES] and rows[i, HIGH] == math.inf:
            speed = -velocity_error(rows[i], z)[0]
            if not speed <= worst:
                worst, where = speed, i
    return worst, where


@inline
def _set_steps(row: Array) -> None:
    (nn, tt, bb), (nt, nb, tb) = spatial(row, RESPONSE)
    # While it slides, more pressure brings more friction, which may lift it as well.
    lift = max(row[FRICTION], 0.0) * math.sqrt(nt * nt + nb * nb)
    row[_NORMAL_STEP] = 1.0 / max(nn + lift, _LEAST_MOBILITY)
    # One step length for both tangents, so that friction ends up exactly against the slip.
    row[_TANGENT_STEP] = 1.0 / (max(tt, bb) + abs(tb) + _LEAST_MOBILITY)


@inline
def _with_tangents(row: Array, error: Vec, normal: float, bound: float) -> Vec:
    """Return a row's next impulse, given its first part and the bound on the other two."""
    more, length = normal - row[IMPULSE], row[_TANGENT_STEP]
    t = row[IMPULSE + 1] - length * (error[1] + row[RESPONSE + 3] * more)
    b = row[IMPULSE + 2] - length * (error[2] + row[RESPONSE + 4] * more)
    if t * t + b * b <= bound * bound:
        return normal, t, b
    share = bound / math.sqrt(t * t + b * b)
    return normal, share * t, share * b


@inline
def _in_cone(row: Array, error: Vec, try_sticking: bool) -> Vec:
    """Return a contact's next impulse, given how far its velocity is from sticking on target.

    With `try_sticking`, that is the one that makes it stick, if the cone holds it.
    """
    if try_sticking:
        stuck = sub(vec(row, IMPULSE), apply(spatial(row, STIFFNESS), error))
        if stuck[0] > 0.0 and stuck[1] ** 2 + stuck[2] ** 2 <= (row[FRICTION] * stuck[0]) ** 2:
            return stuck
    normal = max(0.0, row[IMPULSE] - error[0] * row[_NORMAL_STEP])
    return _with_tangents(row, error, normal, row[FRICTION] * normal)


@inline
def _within_torques(row: Array, contact: Array, error: Vec) -> Vec:
    """Return the next angular impulse at a contact, given how fast it spins and rolls."""
    normal = max(contact[IMPULSE], 0.0)
    spinning = contact[SPINNING] * normal
    spin = clamp(row[IMPULSE] - error[0] * row[_NORMAL_STEP], -spinning, spinning)
    return _with_tangents(row, error, spin, contact[ROLLING] * normal)


@inline
def work_and_energy(rows: Array, z: Array) -> tuple[float, float]:
    """Return the two terms by which the impulses change the kinetic energy: λ · FREE and ½ |z|²."""
    work = energy = 0.0
    for i in range(len(rows)):
        work += dot(vec(rows[i], IMPULSE), vec(rows[i], FREE))
    for i in range(len(z)):
        energy += 0.5 * z[i] * z[i]
    return work, energy


@inline
def _start(rows: Array, z: Array) -> None:
    """Set z. Impulses of an impact that is over would throw the robot, so they are scaled back."""
    for i in range(len(z)):
        z[i] = 0.0
    aimed = 0.0
    for i in range(len(rows)):
        _set_steps(rows[i])
        if not rows[i, ENTRIES]:
            put(rows[i], IMPULSE, (0.0, 0.0, 0.0))
        _add_impulse(rows[i], vec(rows[i], IMPULSE), z)
        aimed += rows[i, IMPULSE] * rows[i, TARGET]
    work, energy = work_and_energy(rows, z)
    if aimed - work < 1.9 * energy:
        share = max(aimed - work, 0.0) / (2.0 * energy + 1e-300)
        for i in range(len(rows)):
            put(rows[i], IMPULSE, scale(share, vec(rows[i], IMPULSE)))
        for i in range(len(z)):
            z[i] *= share


@inline
def _sweep(rows: Array, z: Array, try_sticking: bool) -> tuple[float, float]:
    """Improve each impulse in turn. Return the largest and the total square of their effects."""
    largest = total = 0.0
    for i in range(len(rows)):
        row = rows[i]
        put(row, _CHANGE, (0.0, 0.0, 0.0))
        idle = row[IMPULSE] == 0.0 and row[IMPULSE + 1] == 0.0 and row[IMPULSE + 2] == 0.0
        if not row[ENTRIES]:
            continue
        if idle and row[FRICTION] == TORQUES and rows[i - int(row[SOURCE]), IMPULSE] <= 0.0:
            continue
        error = velocity_error(row, z)
        if idle and row[FRICTION] > 0.0 and error[0] >= 0.0:
            continue
        if row[FRICTION] > 0.0:
            impulse = _in_cone(row, error, try_sticking)
        elif row[FRICTION]:
            impulse = _within_torques(row, rows[i - int(row[SOURCE])], error)
        else:
            wanted = row[IMPULSE] - error[0] * row[_NORMAL_STEP]
            impulse = clamp(wanted, row[LOW], row[HIGH]), 0.0, 0.0
        change = sub(impulse, vec(row, IMPULSE))
        if change[0] != 0.0 or change[1] != 0.0 or change[2] != 0.0:
            put(row, IMPULSE, impulse)
            put(row, _CHANGE, change)
            _add_impulse(row, change, z)
            effect = apply(spatial(row, RESPONSE), change)
            largest, total = max(largest, dot(effect, effect)), total + dot(effect, change)
    return largest, total


@routine
def solve(rows: Array, z: Array, sweeps: int) -> float:
    """Improve each IMPULSE from its present value, set z, and return the last sweep's error.

    Sweeps alone crawl under a heavy body on a light one. So they are carried on along conjugate
    directions, as in Silcowitz-Hansen, Niebe and Erleben's nonsmooth method (2010).
    """
    _start(rows, z)
    memory, before, largest = scratch(0.0, 2, len(z)), 0.0, 0.0
    z_before, z_direction = memory[0], memory[1]  # The second is Yᵀ times the _DIRECTION.
    for sweep in range(sweeps):
        for i in range(len(z)):
            z_before[i] = z[i]
        largest, total = _sweep(rows, z, sweep < _STICKING_SWEEPS)
        if largest < TOLERANCE**2 or sweep == sweeps - 1:
            break
        share = total / before if total < before else 0.0
        for i in range(len(rows)):
            row = rows[i]
            further = scale(share, vec(row, _DIRECTION)) if share else (0.0, 0.0, 0.0)
            put(row, _DIRECTION, add(further, vec(row, _CHANGE)))
            put(row, IMPULSE, add(vec(row, IMPULSE), further))
        for i in range(len(z)):
            more = share * z_direction[i] if share else 0.0
            z_direction[i] = more + (z[i] - z_before[i])
            z[i] += more
        before = total if 1 < sweep < sweeps - 4 else 0.0
    release(memory)
    return math.sqrt(largest)
