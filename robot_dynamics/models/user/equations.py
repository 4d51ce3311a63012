"""Equations written as `f(x, u, p)`, with parameters by name, made into a model function.

An actuator's equations take a fourth argument, the record of its `mount`. Their model function
finds that record at the start of x.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import linecache
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, overload

from robot_dynamics.core import jit
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array, ModelFunction
from robot_dynamics.core.user_code import is_users
from robot_dynamics.models.user.fingerprint import fingerprint, frozen_copies, user_functions

Equations = Callable[..., Any]
Fields = tuple[tuple[str, tuple[int, ...]], ...]  # The name and shape of each parameter.

types: Any = numba.types


def fields_of(p: Mapping[str, Any]) -> Fields:
    """Return the name and the shape of each parameter."""
    return tuple((name, np.shape(value)) for name, value in p.items())


def model_function(f: Equations, fields: Fields, mount: Fields = ()) -> tuple[ModelFunction, bool]:
    """Return `f` as a model function, and whether it is a user's, which may create arrays.

    One that is a model function already stays as it is.
    """
    if not mount and len(inspect.signature(f).parameters) == 4:
        return f, False
    from_user = is_users(f)
    return _model_function(f, fields, mount, fingerprint(f) if from_user else ""), from_user


def address(f: Equations, fields: Fields, mount: Fields = ()) -> int:
    """Compile `f` and return its address. A user's code that Numba refuses is an InputError."""
    function, from_user = model_function(f, fields, mount)
    try:
        return jit.address(function, allocates=from_user)
    except Exception as error:
        if not from_user:
            raise
        raise InputError(_explain(f, [fields, mount] if mount else [fields], error)) from None


@functools.cache
def _model_function(f: Equations, fields: Fields, mount: Fields, checksum: str) -> ModelFunction:
    f, *helpers = frozen_copies(f) if checksum else (f,)
    for function in (f, *helpers):
        jit.inline(function, allocates=bool(checksum))
    by_name, mount_by_name = _record_view(fields), _record_view(mount)
    size = sum(math.prod(shape) for _, shape in mount)
    # Numba only prints an exception in a model function. The NaN that it leaves stops the run.
    may_raise = bool(checksum)

    def derivative(x: Array, u: Array, p: Array, out: Array) -> None:
        if may_raise and len(out):
            out[0] = math.nan
        _store(f(x, u, by_name(p)), out)

    def on_mount(x: Array, u: Array, p: Array, out: Array) -> None:
        if may_raise and len(out):
            out[0] = math.nan
        _store(f(x[size:], u, by_name(p), mount_by_name(x)), out)

    # Numba names the cached files after the function.
    made = on_mount if mount else derivative
    identity = f"{f.__module__}.{f.__qualname__} {fields} {mount} {checksum}"
    made.__qualname__ = f"f_{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
    return made


def _record_view(fields: Fields) -> Any:
    """Return the function with which a kernel reads the start of an array by name."""
    record = _record(fields)

    @intrinsic  # type: ignore[untyped-decorator]
    def by_name(_: Any, array: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            return builder.bitcast(data, context.get_value_type(record))

        return record(array), generate

    return by_name


def _record(fields: Fields) -> Any:
    named = [(name, np.float64, shape) for name, shape in fields or (("unused", ()),)]
    return numba.from_dtype(np.dtype(named))


def _store(values: Any, out: Array) -> None:
    out[:] = values


@overload(_store, jit_options={"_nrt": False})  # type: ignore[untyped-decorator]
def _store_numbers(values, out):  # type: ignore[no-untyped-def]
    def from_tuple(values, out):  # type: ignore[no-untyped-def]
        floats = _floats(values)
        for i in range(min(len(out), len(floats))):
            out[i] = floats[i]

    def from_number(values, out):  # type: ignore[no-untyped-def]
        out[0] = values

    if isinstance(values, types.Number):
        return from_number
    return from_tuple if isinstance(values, types.BaseTuple) else None


@overload(_store, jit_options={"_nrt": True})  # type: ignore[untyped-decorator]
def _store_sequence(values, out):  # type: ignore[no-untyped-def]
    def from_sequence(values, out):  # type: ignore[no-untyped-def]
        for i in range(min(len(out), len(values))):
            out[i] = values[i]

    return from_sequence if isinstance(values, types.Array | types.List) else None


@intrinsic  # type: ignore[untyped-decorator]
def _floats(_: Any, values: Any) -> Any:
    """Numba cannot index a tuple such as (x[1], 0), whose items differ in type."""
    uniform = types.UniTuple(types.float64, len(values))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = zip(cgutils.unpack_tuple(builder, arguments[0]), values, strict=True)
        floats = [context.cast(builder, item, kind, types.float64) for item, kind in items]
        return context.make_tuple(builder, uniform, floats)

    return uniform(values), generate


def _explain(f: Equations, records: list[Fields], error: Exception) -> str:
    """Say which line of a user's f caused an error in compiling its model function."""
    try:  # Alone, so that Numba's complaint is about the user's code and not its wrapper.
        numba.njit(f).compile((types.float64[::1], types.float64[::1], *map(_record, records)))
    except Exception as direct:
        error = direct
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    files = {function.__code__.co_filename for function in user_functions(f)}
    mentions = re.findall(r'File "(.+?)", line (\d+)', text)
    places = [
        (file, int(line))
        for mentioned, line in mentions
        for file in files
        if file.endswith(mentioned.lstrip("./"))
    ]
    file, line = places[0] if places else (inspect.getfile(f), f.__code__.co_firstlineno)
    reasons = [row.strip() for row in text.splitlines() if row.strip()]
    reason = next(
        (row for row in reasons if not row.startswith(("Failed in", "During", "File"))), ""
    )
    reason = re.sub(r"Function\(<\w+ (\w+).*?\)", r"\1", reason).rstrip(".:") or "mixed types"
    return (
        f"{file}:{line}: Numba cannot compile '{linecache.getline(file, line).strip()}':"
        f" {reason[:200]}. Use floats (1.0 in an array), tuples, math, min and max there."
    )
