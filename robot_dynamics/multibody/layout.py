"""How kernels see a robot: one flat array, so that a new robot needs no new compile.

It holds a header, and tables of axes, coordinates and loops. An axis is one way for a body to move:
a joint turns about or slides along the z of its frame, a planar or ball joint is three axes and a
floating one six, of which the last carries the body. Parents come first, and row 0 is the world.
"""

from __future__ import annotations

from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import table

# The header: the number of axes, of velocities and of floating bodies, whether any joint mimics
# another, the acceleration of gravity [m/s²], and the number of loops and of their equations.
AXES, NV, FLOATING, COUPLED, GRAVITY, LOOPS, EQUATIONS, HEADER = range(8)

# An axis is at RATIO times coordinate DOF plus OFFSET. FRAME and ORIGIN are its pose in its
# parent's frame, and its body's inertia is about CENTER, in its own axes.
PARENT, KIND, DOF, RATIO, OFFSET, FRAME, ORIGIN = 0, 1, 2, 3, 4, 5, 14
MASS, CENTER, SECOND_MOMENT, AXIS_SIZE = 17, 18, 21, 27
# Kinds. BALL + k is entry k of a ball joint's angular velocity, in its child's axes, and its three
# positions are a rotation vector. FREE + k is entry k of a floating body's velocity.
TURNS, SLIDES, BALL, FREE = 0, 1, 2, 5
CONE = OFFSET  # On a ball joint's first axis, the largest angle [rad] by which it can turn.

# A coordinate. ABOVE is the next lower one that M's factor couples it to, or -1; MOTOR is the index
# of its input, or -1. Its spring has a STIFFNESS, and is relaxed at REST.
ABOVE, MOTOR, ROTOR, DAMPING, FRICTION, STIFFNESS, REST = range(7)
LOWER, UPPER, EFFORT, SPEED, DOF_SIZE = range(7, 12)

# A link, or anything else that is fixed to an axis: that axis, and the pose in its frame.
CARRIER, LINK_FRAME, LINK_ORIGIN, LINK_SIZE = 0, 1, 10, 13

# A loop has a COUNT of equations: 3, 5 or 6 between the links FRAME_A and FRAME_B. A coupling has
# one, which holds coordinate FOLLOWER at a polynomial of coordinate LEADER, highest power first.
COUNT, FRAME_A, FRAME_B, LOOP_SIZE = 0, 1, 14, 27
FOLLOWER, LEADER, POLYNOMIAL = 1, 2, 3

# The work table has a row for each axis, in the world's axes. To keep their digits far from the
# origin, positions count from the first floating body; the world's row says where that puts it.
R, P, S, INERTIA, V, A, F = 0, 9, 12, 18, 28, 34, 40  # pose, axis, inertia, motion and force
OWN, WORK_SIZE = 46, 80  # From OWN on, each algorithm has columns of its own.


@inline
def axes_in(tree: Array) -> Array:
    return table(tree, HEADER, int(tree[AXES]), AXIS_SIZE)


@inline
def dofs_in(tree: Array) -> Array:
    return table(tree, HEADER + int(tree[AXES]) * AXIS_SIZE, int(tree[NV]), DOF_SIZE)


@inline
def loops_in(tree: Array) -> Array:
    start = HEADER + int(tree[AXES]) * AXIS_SIZE + int(tree[NV]) * DOF_SIZE
    return table(tree, start, int(tree[LOOPS]), LOOP_SIZE)
