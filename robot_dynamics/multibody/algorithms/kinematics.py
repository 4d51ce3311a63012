"""Where each body is and how it moves, and the poses and Jacobians of links."""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import Vec, add, cross, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import cosine_sine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.spatial import (
    INERTIA_SIZE,
    Axes,
    at_point,
    axes,
    axes_of,
    axes_of_vector,
    compose,
    momentum,
    outer,
    plus,
    power,
    put_axes,
    put_spatial,
    spatial,
    step_along,
    turn,
    unturn,
)
from robot_dynamics.multibody.layout import INERTIA, P, R, S, V, axes_in

_ZERO = (0.0, 0.0, 0.0)
_LEVEL = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
# What `totals` gives: the energies, the centre of mass, and the momentum about it, linear first.
KINETIC, POTENTIAL, CENTER_OF_MASS, MOMENTUM, TOTALS_SIZE = 0, 1, 2, 5, 11


@inline
def _place_world(tree: Array, q: Array, work: Array) -> None:
    put_axes(work[0], R, _LEVEL)
    put(work[0], P, _ZERO)
    if tree[at.FLOATING]:
        put(work[0], P, scale(-1.0, vec(q, 0)))


@routine
def _place_ball(axis: Array, rotation: Vec, first: int, work: Array) -> None:
    """Place all three axes of a ball joint, which are its child's."""
    parent = work[int(axis[at.PARENT])]
    p = add(vec(parent, P), turn(axes(parent, R), vec(axis, at.ORIGIN)))
    R_WB = compose(compose(axes(parent, R), axes(axis, at.FRAME)), axes_of_vector(rotation))
    for k in range(3):
        own = work[first + k]
        put_axes(own, R, R_WB)
        put(own, P, p)
        put_spatial(own, S, (R_WB[k], cross(p, R_WB[k])))


@inline
def _place_axis(tree: Array, i: int, q: Array, work: Array) -> None:
    axis, own = axes_in(tree)[i], work[i]
    kind, dof, ratio = int(axis[at.KIND]), int(axis[at.DOF]), axis[at.RATIO]
    if kind == at.FREE:  # All six axes of a floating body, which are its own.
        first = dof + dof // 6
        p = add(vec(q, first), vec(work[0], P))
        body = work[i + 5]
        put_axes(body, R, axes_of(q, first + 3))
        put(body, P, p)
        for k in range(3):
            direction = vec(body, R + 3 * k)
            put(work[i + k], S, _ZERO)
            put(work[i + k], S + 3, direction)
            put_spatial(work[i + 3 + k], S, (direction, cross(p, direction)))
    if kind == at.BALL:
        _place_ball(axis, vec(q, dof + int(tree[at.FLOATING])), i, work)
    if kind >= at.BALL:
        return
    parent = work[int(axis[at.PARENT])]
    position = ratio * q[dof + int(tree[at.FLOATING])] + axis[at.OFFSET]
    R_WP = axes(parent, R)
    x, y, z = compose(R_WP, axes(axis, at.FRAME))
    p, direction = add(vec(parent, P), turn(R_WP, vec(axis, at.ORIGIN))), scale(ratio, z)
    if kind == at.TURNS:
        c, s = cosine_sine(position)
        x, y = step_along(scale(c, x), s, y), sub(scale(c, y), scale(s, x))
        put_spatial(own, S, (direction, cross(p, direction)))
    else:
        p = step_along(p, position, z)
        put(own, S, _ZERO)
        put(own, S + 3, direction)
    put_axes(own, R, (x, y, z))
    put(own, P, p)


@routine
def place(tree: Array, q: Array, work: Array) -> None:
    """Set the columns R, P and S."""
    _place_world(tree, q, work)
    for i in range(1, len(work)):
        _place_axis(tree, i, q, work)


@routine
def _place_path(tree: Array, tip: int, q: Array, work: Array) -> None:
    """As `place`, for one axis and those above it."""
    _place_world(tree, q, work)
    depth = 0
    while tip:
        work[depth, at.OWN], depth, tip = tip, depth + 1, int(axes_in(tree)[tip, at.PARENT])
    for k in range(depth - 1, -1, -1):
        _place_axis(tree, int(work[k, at.OWN]), q, work)


@routine
def weigh(tree: Array, work: Array) -> None:
    """Set each body's INERTIA, once it is placed."""
    rows = axes_in(tree)
    for i in range(1, len(rows)):
        axis, own = rows[i], work[i]
        if at.FREE <= axis[at.KIND] < at.FREE + 5:
            for k in range(INERTIA, INERTIA + INERTIA_SIZE):
                own[k] = 0.0
            continue
        R_WB, m = axes(own, R), axis[at.MASS]
        (xx, yy, zz), (xy, xz, yz) = spatial(axis, at.SECOND_MOMENT)
        c = add(vec(own, P), turn(R_WB, vec(axis, at.CENTER)))
        h = scale(m, c)
        # R J Rᵀ, and m (|c|² - c cᵀ) by the parallel axis theorem.
        (x2, y2, z2), products = outer(h, c)
        J = (y2 + z2, x2 + z2, x2 + y2), scale(-1.0, products)
        J = plus(J, 1.0, outer(turn(R_WB, (xx, xy, xz)), R_WB[0]))
        J = plus(J, 1.0, outer(turn(R_WB, (xy, yy, yz)), R_WB[1]))
        J = plus(J, 1.0, outer(turn(R_WB, (xz, yz, zz)), R_WB[2]))
        own[INERTIA] = m
        put(own, INERTIA + 1, h)
        put_spatial(own, INERTIA + 4, J)


@routine
def move(tree: Array, v: Array, work: Array) -> None:
    """Set each body's velocity V, once it is placed."""
    rows = axes_in(tree)
    put_spatial(work[0], V, (_ZERO, _ZERO))
    for i in range(1, len(rows)):
        parent, rate = work[int(rows[i, at.PARENT])], v[int(rows[i, at.DOF])]
        put_spatial(work[i], V, plus(spatial(parent, V), rate, spatial(work[i], S)))


@inline
def frame(link: Array, work: Array) -> tuple[Axes, Vec]:
    """Return the rotation of a link's row, and its position as the work table counts it."""
    carrier = work[int(link[at.CARRIER])]
    R_WA = axes(carrier, R)
    p = add(vec(carrier, P), turn(R_WA, vec(link, at.LINK_ORIGIN)))
    return compose(R_WA, axes(link, at.LINK_FRAME)), p


@inline
def poses(tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array) -> None:
    """Write a 4×4 pose for each link."""
    if len(links) == 1:
        _place_path(tree, int(links[0, at.CARRIER]), q, work)
    else:
        place(tree, q, work)
    for k in range(len(links)):
        R_WL, p = frame(links[k], work)
        p = sub(p, vec(work[0], P))
        for i in range(3):
            put(out, 16 * k + 4 * i, (R_WL[0][i], R_WL[1][i], R_WL[2][i]))
            out[16 * k + 4 * i + 3], out[16 * k + 12 + i] = p[i], 0.0
        out[16 * k + 15] = 1.0


@inline
def jacobian(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write the 6×nv Jacobian of the first link's origin, linear first, in the second's axes."""
    rows, nv, i = axes_in(tree), int(tree[at.NV]), int(links[0, at.CARRIER])
    _place_path(tree, i, q, work)
    p, R_WE = frame(links[0], work)[1], frame(links[1], work)[0]
    for k in range(len(out)):
        out[k] = 0.0
    while i:
        axis, dof = spatial(work[i], S), int(rows[i, at.DOF])
        linear, angular = unturn(R_WE, at_point(axis, p)), unturn(R_WE, axis[0])
        for k in range(3):
            out[k * nv + dof] += linear[k]
            out[(k + 3) * nv + dof] += angular[k]
        i = int(rows[i, at.PARENT])


@inline
def totals(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write the TOTALS_SIZE sums over the bodies that can move."""
    place(tree, q, work)
    weigh(tree, work)
    move(tree, v, work)
    mass, twice_kinetic, moment, total = 0.0, 0.0, _ZERO, (_ZERO, _ZERO)
    for i in range(1, len(work)):
        own = work[i]
        h = momentum(own, INERTIA, spatial(own, V))
        mass, moment = mass + own[INERTIA], add(moment, vec(own, INERTIA + 1))
        twice_kinetic, total = twice_kinetic + power(spatial(own, V), h), plus(total, 1.0, h)
    dofs, elastic = at.dofs_in(tree), 0.0
    for i in range(len(dofs)):
        stretch = q[i + int(tree[at.FLOATING])] - dofs[i, at.REST]
        elastic += 0.5 * dofs[i, at.STIFFNESS] * stretch * stretch
        twice_kinetic += dofs[i, at.ROTOR] * v[i] * v[i]
    center = scale(1.0 / mass, moment) if mass else _ZERO
    put(out, CENTER_OF_MASS, sub(center, vec(work[0], P)))
    out[KINETIC] = 0.5 * twice_kinetic
    out[POTENTIAL] = mass * tree[at.GRAVITY] * out[CENTER_OF_MASS + 2] + elastic
    put_spatial(out, MOMENTUM, (total[1], sub(total[0], cross(center, total[1]))))
