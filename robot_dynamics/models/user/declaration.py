"""Reading a model or an actuator from its class: `states`, `inputs`, `parameters` and equations."""

from __future__ import annotations

import inspect
import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
from pydantic import create_model

from robot_dynamics.core.errors import InputError, choices, describe_failure
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import Settings, plain, setting, show
from robot_dynamics.models.user.equations import Fields

MAX_COORDINATES = 200
_COORDINATE = re.compile(r"\s*([^\W\d]\w*)(?:\.(\w+))?\s*(?:\[(.*)\])?\s*")


def schema(kind: type, base: type[Settings], reserved: tuple[str, ...] = ()) -> Any:
    """Return the Settings class for a model's `parameters`, a dict of defaults."""
    defaults = vars(kind)["parameters"]
    if not isinstance(defaults, Mapping):
        raise _fault(kind, "parameters", 'should be a dict of defaults, such as {"mass": 2.0}.')
    fields: dict[str, Any] = {}
    for text, default in plain(defaults).items():
        name, axis, unit = _parse(kind, "parameters", text)
        numbers = default if isinstance(default, list) else [default]
        if (
            axis
            or name.startswith("_")
            or hasattr(base, name)
            or name in base.model_fields
            or name in ("type", "path", *reserved)
        ):
            raise _fault(kind, "parameters", f"cannot hold the name '{text}'. Choose another.")
        if not numbers or not all(isinstance(n, Real) and math.isfinite(n) for n in numbers):
            problem = f"gives {name} the value {show(default)}. Give a number, or a list of them."
            raise _fault(kind, "parameters", problem)
        if isinstance(default, list):
            count: Any = {"min_length": len(default), "max_length": len(default)}
            fields[name] = tuple[float, ...], setting(tuple(default), name, unit, **count)
        else:
            fields[name] = float, setting(float(default), name, unit)
    return create_model(f"{kind.__name__}Parameters", __base__=base, **fields)


def blocks(kind: Any, attribute: str, fewest: int = 1) -> tuple[Block, ...]:
    """Return `states` or `inputs` as blocks: "position.x [m]" is axis x of the block position."""
    given = getattr(kind, attribute, None)
    given = [given] if isinstance(given, str) else given
    if not isinstance(given, list | tuple | Mapping) or not fewest <= len(given) <= MAX_COORDINATES:
        problem = f'should be {fewest} to {MAX_COORDINATES} names, such as ("angle [rad]", "rate").'
        raise _fault(kind, attribute, problem)
    parsed = [_parse(kind, attribute, text) for text in given]
    declared = getattr(kind, "angles", ())
    angles = {declared} if isinstance(declared, str) else set(declared)
    found: list[Block] = []
    for name, group in itertools.groupby(parsed, key=lambda coordinate: coordinate[0]):
        _, axes, units = zip(*group, strict=True)
        block = Block(name, units[0], axes)
        if name in (other.name for other in found) or len(set(axes)) < len(axes):
            problem = f"names '{name}' twice. Name each once, and keep a block's axes together."
            raise _fault(kind, attribute, problem)
        named = zip(axes, block.names, strict=True)
        turning = [axis for axis, full in named if {name, full} & {"heading", *angles}]
        found.append(replace(block, angles=tuple(turning) if attribute == "states" else ()))
    names = [name for block in found for name in (block.name, *block.names)]
    for name in sorted(angles - set(names)) if attribute == "states" else ():
        raise _fault(kind, "angles", f"names '{name}', which is no state. {choices(name, names)}")
    return tuple(found)


def limits(kind: Any) -> Array:
    """Return the lowest and highest inputs, shape (2, nu), if `inputs` maps names to them."""
    given = [kind.inputs] if isinstance(kind.inputs, str) else kind.inputs
    found = np.tile((-math.inf, math.inf), (len(given), 1))
    for row, (name, pair) in (
        zip(found, given.items(), strict=True) if isinstance(given, Mapping) else ()
    ):
        numbers = isinstance(pair, list | tuple) and all(isinstance(n, Real) for n in pair)
        if pair is not None and not (numbers and len(pair) == 2 and pair[0] < pair[1]):
            problem = f"gives {name} the limits {show(pair)}. Give (lowest, highest), or None."
            raise _fault(kind, "inputs", problem)
        row[:] = row if pair is None else pair
    return np.ascontiguousarray(found.T)


def checked_equations(
    kind: Any, name: str, f: Any, p: Mapping[str, Any], nx: int, nu: int, mount: Fields = ()
) -> Callable[[Array, Array], Array]:
    """Return equations as plain Python that gives x', and checks indexes as compiled code does not.

    With a `mount`, they return a joint's torque, or a wrench on each frame, ahead of x'.
    """
    shapes = dict(mount)
    ahead = 2 * math.prod(shapes["position"]) if "rotation" in shapes else int(bool(mount))
    wanted = "x'"
    if mount:
        wanted = ("the force and torque" if ahead > 1 else "the torque") + " and x'" * bool(nx)
    arguments = list(inspect.signature(f).parameters) if inspect.isfunction(f) else []
    if len(arguments) != 3 + bool(mount) or "self" in arguments:
        call = f"{name}(x, u, p{(', frame' if ahead > 1 else ', joint') * bool(mount)})"
        raise _fault(
            kind, name, f"should be a function {call}, without self, that returns {wanted}."
        )
    records = [SimpleNamespace(**{k: np.array(v) if np.ndim(v) else v for k, v in p.items()})]
    if mount:
        random = np.random.default_rng(0)
        records.append(SimpleNamespace(**{k: random.uniform(size=s or None) for k, s in mount}))
    place = f"{f.__code__.co_filename}:{f.__code__.co_firstlineno}"

    def evaluate(x: Array, u: Array, strict: bool = False) -> Array:
        xs, us = x.copy(), u.copy()
        try:
            with np.errstate(all="ignore"):
                returned = f(xs, us, *records)
        except Exception as error:
            if not strict or (
                isinstance(error, ArithmeticError | ValueError) and "unpack" not in str(error)
            ):
                return np.full(nx, np.nan)  # The state may lie outside f's domain.
            fields = ", ".join(f"p.{key}" for key in p) or "nothing"
            sizes = f"x has {nx} values and u {nu}; p has {fields}"
            raise InputError(f"{name} failed with {describe_failure(error)}. {sizes}.") from None
        if not (np.array_equal(xs, x) and np.array_equal(us, u)):
            raise InputError(
                f"{place}: {name} changes x or u. Work on a copy, and return {wanted}."
            )
        values = list(returned) if np.iterable(returned) else [returned]
        if len(values) != ahead + nx or not all(isinstance(value, Real) for value in values):
            fix = f"return {ahead + nx} numbers, {wanted}"
            raise InputError(f"{place}: {name} returned {show(returned)}; {fix}.")
        return np.array(values[ahead:], dtype=np.float64)

    evaluate(np.full(nx, 0.3), np.full(nu, 0.1), strict=True)
    return evaluate


def with_configuration(
    state: tuple[Block, ...], f: Callable[[Array, Array], Array], nu: int
) -> tuple[Block, ...]:
    """Mark the blocks whose derivative is simply another state, for the semi-implicit step."""
    random = np.random.default_rng(0)
    x = random.uniform(0.1, 1.0, sum(block.size for block in state))
    copied = iter(np.isin(f(x, random.uniform(0.1, 1.0, nu)), x).tolist())
    return tuple(replace(b, configuration=all([next(copied) for _ in b.axes])) for b in state)  # noqa: C419


def _parse(kind: Any, attribute: str, text: Any) -> tuple[str, str, str]:
    match = _COORDINATE.fullmatch(text) if isinstance(text, str) else None
    if not match:
        problem = f'holds {show(text)}. Write a name such as "speed" or "position.x [m]".'
        raise _fault(kind, attribute, problem)
    return match[1], match[2] or "", match[3] or ""


def _fault(kind: Any, attribute: str, problem: str) -> InputError:
    """`kind` is the class, or an instance of it."""
    return InputError(f"{getattr(kind, '__name__', type(kind).__name__)}.{attribute} {problem}")
