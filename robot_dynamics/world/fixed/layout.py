"""The flat array of a static geometry, which kernels call `g`.

It has a header, and then tables. Its pieces are numbered: the plane is 0, and the boxes, the
meshes' triangles and the height grid's triangles follow.
"""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import Vec, cross, dot, sub, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import table

# The header. The first three entries count the pieces up to and including each kind. ROUTINE is the
# address of the code that finds contacts with anything but the plane, or 0.
BOXES, TRIANGLES, PIECES, NODES, HAS_PLANE, ROUTINE = range(6)
# The height grid: how many cells it has along x and y, its least x and y, and a cell's sides.
CELLS, CORNER, CELL, HEADER_SIZE = 6, 8, 10, 12
# A box: its three axes, its centre, and half of its extents. Row 0 is the plane through that
# centre, which faces along the third axis.
FRAME, CENTER, HALF, SURFACE, BOX_SIZE = 0, 9, 12, 15, 16
# A mesh's triangle has three corners. CREASES has bit k if the edge from corner k is convex as
# seen from the front, from where the corners run counterclockwise; and bit 3 + k, from the back.
CREASES, TRIANGLE_SURFACE, TRIANGLE_SIZE = 9, 10, 11
# A node of the bounding volume hierarchy, in depth-first order. NEXT is the node after its subtree.
# A leaf has COUNT pieces from FIRST on. Any other has the children i + 1 and that node's NEXT.
LOW, HIGH, NEXT, FIRST, COUNT, NODE_SIZE = 0, 3, 6, 7, 8, 9
MAX_DEPTH = 64
FLAT_ANGLE = 1e-4  # [rad] of a bend between two triangles, up to which they count as one face


@inline
def boxes_in(g: Array) -> Array:
    return table(g, HEADER_SIZE, int(g[BOXES]), BOX_SIZE)


@inline
def triangles_in(g: Array) -> Array:
    start = HEADER_SIZE + int(g[BOXES]) * BOX_SIZE
    return table(g, start, int(g[TRIANGLES] - g[BOXES]), TRIANGLE_SIZE)


@inline
def nodes_in(g: Array) -> Array:
    return table(g, len(g) - int(g[NODES]) * NODE_SIZE, int(g[NODES]), NODE_SIZE)


@inline
def heights_in(g: Array) -> Array:
    """Return the z of the grid's points. A row runs along x."""
    start = HEADER_SIZE + int(g[BOXES] * BOX_SIZE + (g[TRIANGLES] - g[BOXES]) * TRIANGLE_SIZE)
    return table(g, start, int(g[CELLS + 1]) + 1, int(g[CELLS]) + 1)


@inline
def grid_point(g: Array, column: int, row: int) -> Vec:
    x, y = g[CORNER] + column * g[CELL], g[CORNER + 1] + row * g[CELL + 1]
    return x, y, heights_in(g)[row, column]


@inline
def cell_of(g: Array, piece: int) -> tuple[int, int, int]:
    """Return the column and row of a grid triangle's cell, and 1 if it is the cell's second."""
    index, columns = piece - int(g[TRIANGLES]), int(g[CELLS])
    return (index >> 1) % columns, (index >> 1) // columns, index & 1


@inline
def corners(g: Array, piece: int) -> tuple[Vec, Vec, Vec]:
    """Return a triangle's corners. Those of the grid run counterclockwise, seen from above."""
    if piece < g[TRIANGLES]:
        own = triangles_in(g)[piece - int(g[BOXES])]
        return vec(own, 0), vec(own, 3), vec(own, 6)
    i, j, second = cell_of(g, piece)
    return (
        grid_point(g, i + second, j + second),
        grid_point(g, i + 1 - second, j + second),
        grid_point(g, i + 1 - second, j + 1 - second),
    )


@inline
def surface_of(g: Array, piece: int) -> int:
    """Return a piece's surface id, which is an index into `StaticGeometry.owners`."""
    if piece < g[BOXES]:
        return int(boxes_in(g)[piece, SURFACE])
    if piece < g[TRIANGLES]:
        return int(triangles_in(g)[piece - int(g[BOXES]), TRIANGLE_SURFACE])
    return 0


@inline
def over_grid(g: Array, p: Vec, margin: float = 0.0) -> bool:
    """Tell whether a point is over or under the height grid, which replaces the plane there."""
    x, y = p[0] - g[CORNER], p[1] - g[CORNER + 1]
    along_x = -margin < x < g[CELLS] * g[CELL] + margin
    return g[CELLS] > 0.0 and along_x and -margin < y < g[CELLS + 1] * g[CELL + 1] + margin


@inline
def grid_piece(g: Array, p: Vec) -> int:
    """Return the grid's triangle over or under a point, or else one at the nearest border."""
    x, y = (p[0] - g[CORNER]) / g[CELL], (p[1] - g[CORNER + 1]) / g[CELL + 1]
    i, j = int(min(max(x, 0.0), g[CELLS] - 1.0)), int(min(max(y, 0.0), g[CELLS + 1] - 1.0))
    return int(g[TRIANGLES]) + 2 * (j * int(g[CELLS]) + i) + int(y - j > x - i)


@inline
def under_grid(g: Array, p: Vec) -> bool:
    if not over_grid(g, p):
        return False
    a, b, c = corners(g, grid_piece(g, p))
    return dot(cross(sub(b, a), sub(c, a)), sub(p, a)) < 0.0


@inline
def next_leaf(nodes: Array, i: int, low: Vec, high: Vec) -> int:
    """Return the first leaf from node i on that overlaps a box, or else the number of nodes."""
    while i < len(nodes):
        node = nodes[i]
        overlaps = (node[LOW] <= high[0]) & (node[HIGH] >= low[0])
        overlaps &= (node[LOW + 1] <= high[1]) & (node[HIGH + 1] >= low[1])
        overlaps &= (node[LOW + 2] <= high[2]) & (node[HIGH + 2] >= low[2])
        if overlaps and node[COUNT]:
            break
        i = i + 1 if overlaps else int(node[NEXT])
    return i
