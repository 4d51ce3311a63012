"""Spatial vectors and inertias as tuples (Featherstone, "Rigid Body Dynamics Algorithms", ch. 2).

All are in the world's axes and about one point. A motion is (angular, linear), and a force is
(moment, force).
"""

from __future__ import annotations

from robot_dynamics.core.geometry.rotations import Quat, normalize
from robot_dynamics.core.geometry.vectors import Vec, add, cross, dot, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline

Spatial = tuple[Vec, Vec]
Axes = tuple[Vec, Vec, Vec]  # The columns of a rotation.
Symmetric = tuple[Vec, Vec]  # (xx, yy, zz) and (xy, xz, yz)
# An inertia is kept as ten numbers: the mass, its first moment, and a Symmetric second moment.
INERTIA_SIZE = 10


@inline
def spatial(row: Array, at: int) -> Spatial:
    """Read six values, starting at index `at`."""
    return vec(row, at), vec(row, at + 3)


@inline
def put_spatial(row: Array, at: int, a: Spatial) -> None:
    put(row, at, a[0])
    put(row, at + 3, a[1])


@inline
def axes(row: Array, at: int) -> Axes:
    """Read nine values, starting at index `at`."""
    return vec(row, at), vec(row, at + 3), vec(row, at + 6)


@inline
def put_axes(row: Array, at: int, R: Axes) -> None:
    put(row, at, R[0])
    put(row, at + 3, R[1])
    put(row, at + 6, R[2])


@inline
def step_along(a: Vec, k: float, b: Vec) -> Vec:
    """Return a + k b."""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@inline
def turn(R: Axes, a: Vec) -> Vec:
    """Return R a."""
    return step_along(step_along(scale(a[0], R[0]), a[1], R[1]), a[2], R[2])


@inline
def unturn(R: Axes, a: Vec) -> Vec:
    """Return Rᵀ a."""
    return dot(R[0], a), dot(R[1], a), dot(R[2], a)


@inline
def compose(R_AB: Axes, R_BC: Axes) -> Axes:
    return turn(R_AB, R_BC[0]), turn(R_AB, R_BC[1]), turn(R_AB, R_BC[2])


@inline
def axes_of(q: Array, at: int) -> Axes:
    """Return the rotation of the quaternion at this index, which may have any length but zero."""
    return _axes_of(vec(q, at), q[at + 3])


@inline
def _axes_of(vector: Vec, w: float) -> Axes:
    x, y, z = vector
    k = 2.0 / (x * x + y * y + z * z + w * w)
    return (
        (1.0 - k * (y * y + z * z), k * (x * y + z * w), k * (x * z - y * w)),
        (k * (x * y - z * w), 1.0 - k * (x * x + z * z), k * (y * z + x * w)),
        (k * (x * z + y * w), k * (y * z - x * w), 1.0 - k * (x * x + y * y)),
    )


@inline
def axes_of_vector(r: Vec) -> Axes:
    """Return the rotation of a rotation vector [rad] of up to 25 rad, without a branch or root."""
    # The cosine c and the sinc s of 1/64 of its angle, by their series. Then that angle is doubled.
    z, c, s = dot(r, r) / 4096.0, 1.0 + 0.0 * r[0], 1.0 + 0.0 * r[0]
    for k in range(12, 0, -2):
        c, s = 1.0 - z * c * (1.0 / (k * (k - 1))), 1.0 - z * s * (1.0 / (k * (k + 1)))
    for _ in range(5):
        c, s, z = 1.0 - 2.0 * z * s * s, s * c, 4.0 * z
    return _axes_of((0.5 * s * r[0], 0.5 * s * r[1], 0.5 * s * r[2]), c)


@inline
def quaternion_of(R: Axes) -> Quat:
    """Return a rotation's quaternion, from the largest row of 4 q qᵀ, as `flat_pose` does."""
    x, y, z = R
    trace = x[0] + y[1] + z[2]
    largest = max(x[0], y[1], z[2], trace)
    if largest == x[0]:
        q = 1.0 + 2.0 * x[0] - trace, x[1] + y[0], x[2] + z[0], y[2] - z[1]
    elif largest == y[1]:
        q = x[1] + y[0], 1.0 + 2.0 * y[1] - trace, y[2] + z[1], z[0] - x[2]
    elif largest == z[2]:
        q = x[2] + z[0], y[2] + z[1], 1.0 + 2.0 * z[2] - trace, x[1] - y[0]
    else:
        q = y[2] - z[1], z[0] - x[2], x[1] - y[0], 1.0 + trace
    return normalize(q)


@inline
def plus(a: Spatial, k: float, b: Spatial) -> Spatial:
    """Return a + k b."""
    return step_along(a[0], k, b[0]), step_along(a[1], k, b[1])


@inline
def power(motion: Spatial, force: Spatial) -> float:
    return dot(motion[0], force[0]) + dot(motion[1], force[1])


@inline
def cross_motion(v: Spatial, m: Spatial) -> Spatial:
    """Return v × m: how a motion changes that is fixed in a body of velocity v."""
    return cross(v[0], m[0]), add(cross(v[0], m[1]), cross(v[1], m[0]))


@inline
def cross_force(v: Spatial, f: Spatial) -> Spatial:
    """Return v ×* f, the same for a force."""
    return add(cross(v[0], f[0]), cross(v[1], f[1])), cross(v[0], f[1])


@inline
def at_point(motion: Spatial, point: Vec) -> Vec:
    """Return the linear velocity of a point."""
    return add(motion[1], cross(motion[0], point))


@inline
def outer(a: Vec, b: Vec) -> Symmetric:
    """Return the upper triangle of a bᵀ."""
    return (a[0] * b[0], a[1] * b[1], a[2] * b[2]), (a[0] * b[1], a[0] * b[2], a[1] * b[2])


@inline
def apply(S: Symmetric, a: Vec) -> Vec:
    (xx, yy, zz), (xy, xz, yz) = S
    return dot((xx, xy, xz), a), dot((xy, yy, yz), a), dot((xz, yz, zz), a)


@inline
def inverted(S: Symmetric) -> Symmetric:
    (xx, yy, zz), (xy, xz, yz) = S
    diagonal = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    others = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    k = 1.0 / (xx * diagonal[0] + xy * others[0] + xz * others[1])
    return scale(k, diagonal), scale(k, others)


@inline
def momentum(row: Array, at: int, v: Spatial) -> Spatial:
    """Return I v, for the inertia that starts at this index."""
    h = vec(row, at + 1)
    moment = add(apply(spatial(row, at + 4), v[0]), cross(h, v[1]))
    return moment, sub(scale(row[at], v[1]), cross(h, v[0]))


@inline
def accumulate(source: Array, target: Array, at: int, count: int) -> None:
    """Add a run of one row's values to the same run of another."""
    for i in range(at, at + count):
        target[i] += source[i]
