"""The fields of a record: which annotations make one, and how each lies in the record's words."""

from __future__ import annotations

import ctypes
import functools
import struct
from typing import Annotated, Any, get_args, get_origin

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype, from_dtype

from robot_dynamics.core.jit import Array, Indices

# A plain `Array` or `Indices` has one dimension. These say how many they have.
Matrix = Annotated[Array, 2]
Matrices = Annotated[Array, 3]
IndexMatrix = Annotated[Indices, 2]

SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_NO_BYTES: Any = ctypes.c_char * 0


class Field:
    """A field of `size` words at index `word`, which has the type `kind` in compiled code."""

    size = 1

    def __init__(self, name: str, word: int, kind: Any) -> None:
        self.name, self.word, self.kind = name, word, kind


class Scalar(Field):
    """An int, a float or a bool. It lives in the words alone, so compiled code may assign it."""

    def __init__(self, name: str, word: int, kind: Any) -> None:
        super().__init__(name, word, kind)
        self._is_float, self._is_bool = kind == types.float64, kind == types.boolean

    def __get__(self, record: Any, _: object = None) -> Any:
        if record is None:
            return self
        value = (record._floats if self._is_float else record._words)[self.word]
        return bool(value) if self._is_bool else value

    def __set__(self, record: Any, value: Any) -> None:
        words = record._floats if self._is_float else record._words
        words[self.word] = bool(value) if self._is_bool else value


class ArrayField(Field):
    """An array, which the record's __dict__ owns. The words hold Numba's description of it."""

    def __init__(self, name: str, word: int, kind: Any) -> None:
        super().__init__(name, word, kind)
        self.size = 5 + 2 * kind.ndim
        self._format = struct.Struct(f"{self.size}q")

    @functools.cached_property
    def _dtype(self) -> Any:
        return as_dtype(self.kind.dtype)

    def __set__(self, record: Any, array: Any) -> None:
        kind, flags = self.kind, array.flags
        fits = array.ndim == kind.ndim and array.dtype == self._dtype
        if not (fits and flags.c_contiguous and flags.writeable):
            raise TypeError(f"{type(record).__name__}.{self.name} takes a writeable {kind}")
        self._describe(record, array)
        record.__dict__[self.name] = array

    def _describe(self, record: Any, array: Any) -> None:
        data = ctypes.addressof(_NO_BYTES.from_buffer(array))  # Faster than `array.ctypes.data`.
        # The first two are for reference counts, which kernels do not keep.
        words = 0, 0, array.size, array.itemsize, data, *array.shape, *array.strides
        self._format.pack_into(record._words, 8 * self.word, *words)


class RecordField(Field):
    """Another record, or None. The word holds its address."""

    def __set__(self, record: Any, other: Any) -> None:
        record._words[self.word] = address_of(other, self.kind.cls)
        record.__dict__[self.name] = other


class RecordsField(ArrayField):
    """A tuple of records, which compiled code sees as an array."""

    def __set__(self, record: Any, others: Any) -> None:
        others, cls = tuple(others), self.kind.dtype.cls
        addresses = np.array([address_of(other, cls) for other in others], dtype=np.int64)
        self._describe(record, addresses)
        record.__dict__[self.name], record._addresses[self.name] = others, addresses


def address_of(record: Any, cls: type) -> int:
    """Return the address of a record of this class, or 0 for None."""
    if record is None:
        return 0
    if not isinstance(record, cls):
        raise TypeError(f"expected a {cls.__name__}, got a {type(record).__name__}")
    return int(record._address)  # type: ignore[attr-defined]


def array_type(annotation: Any) -> Any:
    """Return Numba's type for an array's annotation, or None if it is no array's."""
    dimensions = 1
    if get_origin(annotation) is Annotated:
        annotation, dimensions = get_args(annotation)
    if getattr(get_origin(annotation), "__name__", "").lower() != "ndarray":
        return None
    item = get_args(annotation)[-1]  # NDArray[X] stands for ndarray[shape, dtype[X]].
    return types.Array(from_dtype(np.dtype((get_args(item) or (item,))[0])), dimensions, "C")
