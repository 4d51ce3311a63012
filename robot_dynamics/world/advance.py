"""A whole world's step, for `stepper.loop`: the robot's actuators, and then its islands.

It reaches the large functions by their addresses, so the plant and batches share their code.
"""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array, Indices, call, inline
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody import layout as at
from robot_dynamics.world import islands
from robot_dynamics.world.islands import OBJECTS, ROBOT, TOGETHER, Island, place_of

# `functions` has the addresses of `step.step` and of `touching.robot_meets_object`, and that of
# `Multibody.actuator_step` or 0.
_STEP, _MEETS, _ACTUATORS = range(3)
_TREE, _SETTINGS = map(Island._fields.index, ("tree", "settings"))


@inline
def _share_parameters(robot: Array, together: Array) -> None:
    """Give the tree of all entities the robot's masses and joints, which a batch may have set."""
    axes, all_axes = at.axes_in(robot), at.axes_in(together)
    dofs, all_dofs = at.dofs_in(robot), at.dofs_in(together)
    for i in range(1, len(axes)):
        for k in range(at.MASS, at.AXIS_SIZE):
            all_axes[i, k] = axes[i, k]
    for i in range(6 * int(robot[at.FLOATING]), len(dofs)):
        for k in range(at.ROTOR, at.DOF_SIZE):
            all_dofs[i + len(all_dofs) - len(dofs), k] = dofs[i, k]


@inline
def _step_entities(
    functions: Indices, x: Array, u: Array, p: Array, dt: float, constants: Array
) -> None:
    memory, own = scratch(0.0, 2, len(x)), constants[ROBOT]
    nv, base, size = int(p[at.NV]), 6 * int(p[at.FLOATING]), int(own[islands.ROBOT_SIZE])
    force, together = memory[0][: nv if functions[_ACTUATORS] else 0], False
    if len(constants) > 1:
        call(functions[_MEETS], x, constants[TOGETHER], p, memory[0])
        together = memory[0, 0] > 0.0
    if len(force):  # The actuators give a generalised force, and then their states after the step.
        states, force[0] = size - 2 * nv - base // 6, dt
        parameters = p[: place_of(own, _TREE)[2]]
        call(functions[_ACTUATORS], x[:size], u, parameters, memory[0][: nv + states])
        for i in range(states):
            x[size - states + i] = memory[0, nv + i]
    if together:
        tree = p[place_of(constants[TOGETHER], _TREE)[0] :]
        _share_parameters(p, tree)
        padded = memory[1][: int(tree[at.NV]) if len(force) else 0]
        for i in range(len(padded)):  # The objects' coordinates lie between base and joints.
            source = i if i < base else i + nv - len(padded)
            padded[i] = force[source] if i < base or source >= base else 0.0
        call(functions[_STEP], x, padded, constants[TOGETHER], p)
    else:
        call(functions[_STEP], x, force, own, p)
        if len(x) > size:
            call(functions[_STEP], x, force[:0], constants[OBJECTS], p)
    release(memory)


@inline
def advance(
    functions: Indices,
    layout: Indices,
    x: Array,
    u: Array,
    p: Array,
    dt: float,
    max_step: float,
    method: int,
    constants: Array,
) -> None:
    """Move x on by dt [s], in equal steps of at most `max_step`. If one fails, x[0] is NaN."""
    steps = max(1, math.ceil(dt / max_step - 1e-6))
    p[place_of(constants[ROBOT], _SETTINGS)[0] + islands.DT] = dt / steps
    for _ in range(steps):
        if math.isnan(x[0]):
            break
        if len(constants) > 1 or functions[_ACTUATORS]:
            _step_entities(functions, x, u, p, dt / steps, constants)
        else:
            call(functions[_STEP], x, u[:0], constants[ROBOT], p)
