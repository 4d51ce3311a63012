"""What a cable adds to its chain of links: air drag, and the stiffness that tension gives it.

A tension T turns each link of length l back into line with the stiffness T l. Under a heavy load
that is far too stiff for an explicit step. So it is implicit: each link gets the rotational damping
dt T l. It acts against turning relative to the links' mean, so a swinging load keeps its energy.

T is assumed from the last step, and the step is solved again if it turns out higher, as when a
slack cable snaps taut.
"""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import add, cross, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import kinematics, rnea
from robot_dynamics.multibody.algorithms.spatial import momentum, put_spatial, spatial, step_along
from robot_dynamics.world.members import BIAS, NEW, OLD, Member
from robot_dynamics.world.tables import (
    DRAG,
    FOUND_TENSION,
    LINK_LENGTH,
    LOOP_FORCE,
    TENSION,
    Tables,
)

_MARGIN = 1.5  # of the assumed tension over the one that was found
_DECAY = 0.9  # of the assumed tension in a step, at most
_NEGLIGIBLE = 0.02  # times a link's m l², as the inertia dt² T l


@routine
def _stiffen(own: Member, inertia: float) -> None:
    """Add a rotational inertia [kg·m²] to each link, once it is weighed."""
    axes = at.axes_in(own.tree)
    for i in range(1, len(axes)):
        if axes[i, at.MASS]:
            own_moments = vec(own.work[i], at.INERTIA + 4)
            put(own.work[i], at.INERTIA + 4, add(own_moments, (inertia, inertia, inertia)))


@inline
def add_inertia(tables: Tables, own: Member, dt: float) -> None:
    """Give an entity's links the inertia of its assumed tension, if it is a cable."""
    length = tables.entities[own.entity, LINK_LENGTH]
    if length:
        _stiffen(own, dt * dt * length * tables.status[own.entity, TENSION])


@routine
def damp(own: Member, rotational: float, drag: float, dt: float) -> None:
    """Add to each link an implicit rotational damping [N·m·s], and a drag [1/s] on its momentum."""
    axes, work = at.axes_in(own.tree), own.work
    kinematics.move(own.tree, own.velocities[OLD], work)
    mean, share = (0.0, 0.0, 0.0), 3.0 / (len(axes) - 4)  # The first link has six axes, others 3.
    for i in range(1, len(axes)):
        mean = step_along(mean, share if axes[i, at.MASS] else 0.0, vec(work[i], at.V))
    for i in range(1, len(axes)):
        V = spatial(work[i], at.V)
        moment, force = momentum(work[i], at.INERTIA, V)
        moment = add(
            scale(drag, moment), scale(rotational if axes[i, at.MASS] else 0.0, sub(V[0], mean))
        )
        put_spatial(work[i], at.F, (moment, scale(drag, force)))
    rnea.inward(own.tree, work, own.terms[BIAS])
    _stiffen(own, dt * rotational)


@inline
def begin(tables: Tables, own: Member, dt: float) -> None:
    """Apply a cable's drag and its assumed tension."""
    row = tables.entities[own.entity]
    if row[LINK_LENGTH]:
        rotational = dt * row[LINK_LENGTH] * tables.status[own.entity, TENSION]
        damp(own, rotational, min(row[DRAG], 1.0 / dt), dt)


@routine
def _found(tables: Tables, own: Member, dt: float) -> float:
    """Return a bound [N] on the tension: what a tie pulls with, and what the links need."""
    axes, nv = at.axes_in(own.tree), len(own.L)
    work, a = scratch(0.0, len(axes), at.WORK_SIZE), scratch(0.0, 1, nv)[0]
    old, tied, needed = own.velocities[OLD], 0.0, 0.0
    for i in range(nv):
        a[i] = (own.velocities[NEW, i] - old[i]) / dt
    put(a, 0, add(vec(a, 0), cross(vec(old, 0), vec(old, 3))))
    rnea.outward(own.tree, table(a, 0, 0, at.LINK_SIZE), own.q, old, a, nv, work)
    rnea.inward(own.tree, work, a)
    for i in range(1, len(axes)):
        needed = max(needed, norm(vec(work[i], at.F + 3)))
    for k in range(len(tables.loops)):
        if tables.loops[k, 0] == own.entity:
            tied = max(tied, norm(vec(tables.loops[k], LOOP_FORCE)))
    release(work)
    release(a)
    return tied + needed


@inline
def revise(tables: Tables, own: Member, again: bool, dt: float) -> bool:
    """Raise a cable's assumed tension if it was too low and the step may be solved `again`.

    Tell whether it was raised.
    """
    length, status = tables.entities[own.entity, LINK_LENGTH], tables.status[own.entity]
    if not length:
        return False
    found, link = _found(tables, own, dt), at.axes_in(own.tree)[6]
    status[FOUND_TENSION] = found
    if not (again and found > status[TENSION] + _NEGLIGIBLE * link[at.MASS] * length / dt**2):
        return False
    damp(own, dt * length * (_MARGIN * found - status[TENSION]), 0.0, dt)
    status[TENSION] = _MARGIN * found
    return True


@inline
def finish(status: Array) -> None:
    """Set the tension that the next step assumes."""
    status[TENSION] = max(_DECAY * status[TENSION], _MARGIN * status[FOUND_TENSION])
