"""A world's tables, and how kernels find them.

All tables lie in two arrays. `p` has those that differ between copies or change in a step.
`constants` has a header, a directory of each table's start, rows and columns, and the other tables.
A table that a step changes is all zeros at a fresh start.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import table

# The header: how many entities are robots; then the addresses of `motion.derivative`,
# `mechanism.derivative`, `step.step`, `broad_phase.narrow_phase` and `mechanisms.step`. Those that
# a world does not need are 0.
ROBOTS, DERIVATIVE, MECHANISM_DERIVATIVE, STEP, NARROW_PHASE, MECHANISMS, _HEADER = range(7)
# `settings`: the step [s], the contacts' friction and restitution, 1 if a smooth step is RK4, and 1
# if objects may sleep.
DT, FRICTION, RESTITUTION, RK4, SLEEP = range(5)
# `counts`: the rows of `contacts` in use; how many of those, the first, are of sleeping entities;
# the first row of the island that is being stepped; how many more solids may move before the broad
# phase's tree is built again; and the time [s] since sleep was last considered.
CONTACTS, RESTING, CURRENT, MOVES_LEFT, WATCHED, COUNTS_SIZE = range(6)
# A row of `entities`. TREE is where `trees` has its p, of PARAMETERS numbers. STATE is where the
# world's state has its tree's, of SIZE numbers, which its ACTUATOR_STATES follow. ACTUATORS is the
# address of `Multibody.actuator_step` or 0, and INPUT where its inputs start in u. DOF, RECORD,
# SOLID and ALLOWED are its first rows or items in `drives`, `record`, `solids` and `allowed`; the
# last is -1 without self-collision. PUSHES counts the links that may be pushed. ON_PLANE is 1 if it
# meets the ground's plane, and ONE_TREE if all its bodies hang from one floating base that no tie,
# damping or armature holds back. RADIUS [m] turns its angular speeds into those of its points.
# MECHANISM is 1 if it has ball joints or loops or is a cable, and EQUATIONS counts those of its
# `loops`. A cable has a LINK_LENGTH and a DRAG.
TREE, PARAMETERS, STATE, SIZE, ACTUATOR_STATES, ACTUATORS, INPUT, DOF, RECORD = range(9)
SOLID, SOLIDS, ALLOWED, PUSHES, ON_PLANE, ONE_TREE, RADIUS = range(9, 16)
MECHANISM, EQUATIONS, LINK_LENGTH, DRAG, IS_ROBOT, ENTITY_SIZE = range(16, 22)
# A row of `status`. For an island's first entity: how far [m or rad] unsolved constraints have been
# violated, and which one last, as `impacts.resolve` names it. Then the time [s] left after an
# impact in which energy is limited. For a cable, the tension [N] that a step assumes and the one
# that it finds. SPENT is the time that `effort` has lately given Newton. The rest is for `sleep`.
VIOLATION, VIOLATED, AFTER_IMPACT, TENSION, FOUND_TENSION, SPENT = range(6)
ASLEEP, NEXT, WINDOWS, PEAK, LAST_PEAK, STATUS_SIZE = range(6, 12)
# A row of `loops` has the entities of its two frames, and a loop of `layout`. Then come the point,
# the force and the torque with which it acted on its first frame in the latest step, in the world.
LOOP, LOOP_POINT, LOOP_FORCE, LOOP_TORQUE, LOOP_SIZE = 2, 29, 32, 35, 38
# A push's row is a link's, then its entity, a force in the world's axes and a torque in the link's.
PUSHED, FORCE, TORQUE, PUSH_SIZE = 13, 14, 17, 20


class Tables(NamedTuple):
    """What the step of an island reads and writes. The tables up to `contacts` are in p."""

    trees: Array  # Each entity's p, which starts with its tree.
    settings: Array
    pushes: Array
    drives: Array  # A row for each coordinate, as `motor` lays them out.
    applied: Array  # The generalised force of the robots' actuators, by the rows of `drives`.
    record: Array  # For each robot: its motors' latest efforts, and its deepest overlap [m].
    surfaces: Array  # The solids', and then in reverse order the terrain's.
    status: Array
    counts: Array
    loops: Array  # Each entity's own loops and couplings, and then its ties to others.
    contacts: Array  # The latest step's. It ends p, so that a batch can cut it short.
    entities: Array
    owners: Array  # The entity of each solid.
    solids: Array  # A solid's CARRIER is an axis of its own entity's tree.
    points: Array
    ground: Array  # `StaticGeometry.array`


class Neighbors(NamedTuple):
    """What it takes to find islands. The tables up to `nodes` are in p."""

    seen: Array  # The world's state after the latest step.
    placed: Array  # Each solid's pose and bounding box, as `broad_phase` lays them out.
    order: Array  # These two are the `box_tree` of those boxes.
    nodes: Array
    bounds: Array  # Each solid's half extents along its own axes, and its two collision masks.
    allowed: Array  # For each entity with self-collision, a square of 1 for solids that collide.
    ties: Array  # Pairs of entities that a constraint joins.


_NAMES = (*Tables._fields, *Neighbors._fields, "probes")
# A batch keeps views of the tables up to `probes`, so no event may move those.
_IN_P = (*Tables._fields[: _NAMES.index("contacts")], "probes", *Neighbors._fields[:4], "contacts")
_PROBES = _NAMES.index("probes")
_NEIGHBORS = len(Tables._fields)


class Packed:
    """A world's tables in their two arrays. `starts` says where each one is, by name."""

    def __init__(self, tables: Tables, neighbors: Neighbors, probes: Array) -> None:
        given = dict(zip(_NAMES, (*tables, *neighbors, probes), strict=True))
        self._shapes, self.starts = {name: t.shape for name, t in given.items()}, dict[str, int]()
        others = [name for name in _NAMES if name not in _IN_P]
        for names, first in ((_IN_P, 0), (others, _HEADER + 3 * len(given))):
            starts = itertools.accumulate((given[name].size for name in names), initial=first)
            self.starts |= zip(names, starts, strict=False)
        places = [(self.starts[name], *np.atleast_2d(t).shape) for name, t in given.items()]
        self.p = np.concatenate([given[name] for name in _IN_P], axis=None, dtype=np.float64)
        parts = np.zeros(_HEADER), np.array(places), *(given[name] for name in others)
        self.constants = np.concatenate(parts, axis=None, dtype=np.float64)

    def view(self, name: str, p: Array) -> Array:
        """Return a table as a view. p may have a row for each copy, and may be cut short."""
        flat, shape = p if name in _IN_P else self.constants, self._shapes[name]
        size = int(np.prod(shape))
        part = flat[..., self.starts[name] : self.starts[name] + size]
        rows = shape[0] if part.shape[-1] == size else -1
        return part.reshape(*flat.shape[:-1], rows, *shape[1:])

    def views(self, p: Array) -> Tables:
        """Return the `view` of each of the step's tables."""
        return Tables(*(self.view(name, p) for name in Tables._fields))


@inline
def _table(constants: Array, source: Array, field: int) -> Array:
    entry = _HEADER + 3 * field
    start, rows, columns = constants[entry], constants[entry + 1], constants[entry + 2]
    return table(source, int(start), int(rows), int(columns))


@inline
def tables_in(constants: Array, p: Array) -> Tables:
    """Return the step's tables in a kernel."""
    return Tables(
        _table(constants, p, 0)[0],
        _table(constants, p, 1)[0],
        _table(constants, p, 2),
        _table(constants, p, 3),
        _table(constants, p, 4)[0],
        _table(constants, p, 5)[0],
        _table(constants, p, 6),
        _table(constants, p, 7),
        _table(constants, p, 8)[0],
        _table(constants, p, 9),
        _table(constants, p, 10),
        _table(constants, constants, 11),
        _table(constants, constants, 12)[0],
        _table(constants, constants, 13),
        _table(constants, constants, 14),
        _table(constants, constants, 15)[0],
    )


@inline
def neighbors_in(constants: Array, p: Array) -> Neighbors:
    """Return the other tables in a kernel."""
    return Neighbors(
        _table(constants, p, _NEIGHBORS)[0],
        _table(constants, p, _NEIGHBORS + 1),
        _table(constants, p, _NEIGHBORS + 2)[0],
        _table(constants, p, _NEIGHBORS + 3),
        _table(constants, constants, _NEIGHBORS + 4),
        _table(constants, constants, _NEIGHBORS + 5)[0],
        _table(constants, constants, _NEIGHBORS + 6),
    )


@inline
def probes_in(constants: Array, p: Array) -> Array:
    """Return the table of `probes` in a kernel."""
    return _table(constants, p, _PROBES)


@inline
def part(values: Array, start: float, size: float) -> Array:
    """Return a view of so many values from `start` on. Unlike a slice, it checks no bounds."""
    found: Array = table(values, int(start), 1, int(size))[0]
    return found


@inline
def tree_of(tables: Tables, entity: int) -> Array:
    """Return an entity's p, which starts with its tree."""
    return part(tables.trees, tables.entities[entity, TREE], tables.entities[entity, PARAMETERS])


@inline
def state_of(tables: Tables, entity: int, state: Array) -> Array:
    """Return the view of the world's state that is the state of an entity's tree."""
    return part(state, tables.entities[entity, STATE], tables.entities[entity, SIZE])


@inline
def solids_of(tables: Tables, entity: int) -> tuple[int, int]:
    """Return the index of an entity's first solid, and the one after its last."""
    first = int(tables.entities[entity, SOLID])
    return first, first + int(tables.entities[entity, SOLIDS])
