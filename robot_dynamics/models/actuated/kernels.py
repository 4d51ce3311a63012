"""Compiling the kernels of a model's actuators into the table at the end of its p."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.actuators import table
from robot_dynamics.actuators.actuator import Actuator
from robot_dynamics.core.errors import within
from robot_dynamics.core.jit import Array
from robot_dynamics.models.dynamics import packed
from robot_dynamics.models.user import declaration, equations
from robot_dynamics.models.user.classes import stable_step


class Kernel(NamedTuple):
    """Equations that give a wrench or a torque, and what they are given."""

    owner: Any  # The actuator, or the class of the model, that declares them.
    states: slice  # of x
    inputs: slice  # of u
    parameters: slice  # of p
    values: Mapping[str, Any]  # Those parameters by name.
    mounts: Sequence[Array]  # as links of `multibody.layout`
    joint: Sequence[int] = (0, 0, 0)  # Without mounts: as `ActuatedModel.joint_indices` gives.


def compiled_table(kernels: Sequence[Kernel], p: Mapping[str, Any], own: Sequence[int]) -> Array:
    """Return the `table` that follows p. `own` is what the model keeps in its header."""
    rows, mounts, (array, slices), max_step = [], list[Array](), packed(p), math.inf
    for kernel in kernels:
        key = ("actuators", kernel.owner.name) if isinstance(kernel.owner, Actuator) else ()
        with within(*key):
            address, step = _compile(kernel)
        spans, max_step = (kernel.states, kernel.inputs, kernel.parameters), min(max_step, step)
        ends = [end for span in spans for end in (span.start, span.stop)]
        rows += [address, *ends, len(mounts), len(mounts) + len(kernel.mounts), *kernel.joint]
        mounts += kernel.mounts
    wind = slices["wind"].start if "wind" in slices else -1
    header = np.zeros(table.HEADER)
    header[: table.OWN + len(own)] = len(kernels), len(mounts), min(max_step, 1.0), wind, *own
    return np.concatenate((header, rows, *mounts, [len(array)]))


def _compile(kernel: Kernel) -> tuple[int, float]:
    """Check and compile a kernel. Return its address, and the longest step [s] for its states."""
    count, name = len(kernel.mounts), "wrench" if kernel.mounts else "torque"
    mount = tuple((key, (count,) * (count > 1) + shape) for key, shape in table.FRAME)
    mount = mount if count else table.JOINT
    f = inspect.unwrap(inspect.getattr_static(kernel.owner, name, None))  # As the plain function.
    nx, nu = (span.stop - span.start for span in (kernel.states, kernel.inputs))
    plain = declaration.checked_equations(kernel.owner, name, f, kernel.values, nx, nu, mount)
    address = equations.address(f, equations.fields_of(kernel.values), mount)
    return address, stable_step(plain, nx, nu) if nx else math.inf
