"""Copy all that some objects hold, however indirectly, and later write it back in place.

Compiled code holds arrays and records by address, and many arrays are views of others. So nothing
is rebuilt: each object, container and base array keeps its identity and gets its old contents. A
part needs no code for this, as long as its state is in attributes, containers and arrays.
"""

from __future__ import annotations

import array
import contextlib
import enum
import functools
import io
import random
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np

from robot_dynamics.core.records.record import Record
from robot_dynamics.core.settings import Settings
from robot_dynamics.results.samples import Chunk, SampleBuffer

T = TypeVar("T")
# Copies one object's state, and returns the objects that it holds.
_Saver = Callable[["Checkpoint", Any], Iterable[Any]]

_CONSTANT = (type, types.ModuleType, enum.Enum, PurePath, io.IOBase, np.generic, Settings, Chunk)
# Objects from these libraries lead to the state of the whole program, which is left alone.
_OUTSIDE = frozenset((
    "_pytest", "asyncio", "concurrent", "ctypes", "ipykernel", "IPython", "ipywidgets", "llvmlite",
    "logging", "matplotlib", "multiprocessing", "numba", "rclpy", "socket", "tempfile", "threading",
    "tqdm", "weakref",
))  # fmt: skip
_UNSET = object()


class Checkpoint:
    """The state of all objects that can be reached from the roots.

    `iterators` has those among them whose position cannot be saved, such as generators.
    """

    def __init__(self, *roots: object) -> None:
        self.iterators: list[Iterator[Any]] = []
        self._dicts: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        self._buffers: list[tuple[Any, Any]] = []  # Those that take `target[...] = copy`.
        self._others: list[tuple[Callable[..., object], Any, Any]] = []
        seen: dict[int, object] = {}  # It keeps them alive, so that no id is used twice.
        pending: list[Iterable[Any]] = [roots]
        while pending:
            for item in pending.pop():
                kind: type = type(item)
                if (saver := _saver_of(kind)) and id(item) not in seen:
                    seen[id(item)] = item
                    pending.append(saver(self, item))

    def restore(self) -> None:
        """Give every object the state that it had. This can be done any number of times."""
        for target, copy in self._dicts:
            target.clear()
            target.update(copy)
        for target, copy in self._buffers:
            target[...] = copy
        for write, target, copy in self._others:
            write(target, copy)

    def name_of(self, held: object) -> str:
        """Return the attribute or the key under which an object is held; empty if there is none."""
        names = (key for _, copy in self._dicts for key, value in copy.items() if value is held)
        return str(next(names, ""))

    def _keep(self, write: Callable[..., object], target: Any, copy: T) -> T:
        self._others.append((write, target, copy))
        return copy

    def _dict(self, target: dict[Any, Any]) -> Iterable[Any]:
        self._dicts.append((target, copy := target.copy()))
        return (*copy, *copy.values())

    def _attributes(self, target: object) -> Iterable[Any]:
        self._dicts.append((target.__dict__, copy := target.__dict__.copy()))
        return copy.values()

    def _record(self, target: Record) -> Iterable[Any]:
        """Its words hold the addresses of the arrays and the records among its attributes."""
        words = vars(target)["_words"]
        self._buffers.append((view := np.frombuffer(words, np.int64), view.copy()))
        return self._attributes(target)

    def _samples(self, target: SampleBuffer) -> Iterable[Any]:
        target.keep_in_memory()
        return self._record(target)

    def _array(self, target: np.ndarray[Any, Any]) -> Iterable[Any]:
        base = target.base
        if isinstance(base, np.ndarray) and base.flags.writeable:
            return (base,)
        if target.flags.writeable:
            self._buffers.append((view := target.view(np.ndarray), view.copy("K")))
        return target.ravel().tolist() if target.dtype == object else ()

    def _slots(self, target: object) -> Iterable[Any]:
        kind: type = type(target)
        values = {}
        for slot in _slots_of(kind):
            values[slot] = _UNSET
            with contextlib.suppress(AttributeError):
                values[slot] = slot.__get__(target)
        return self._keep(_write_slots, target, values).values()

    def _cell(self, target: types.CellType) -> Iterable[Any]:
        try:
            return (self._keep(_write_cell, target, target.cell_contents),)
        except ValueError:  # The variable has no value yet.
            return ()

    def _mapping(self, target: dict[Any, Any]) -> Iterable[Any]:
        return self._keep(_write_items, target, tuple(target.items()))

    def _sequence(self, target: list[Any] | deque[Any]) -> Iterable[Any]:
        return self._keep(_write_sequence, target, tuple(target))

    def _set(self, target: set[Any]) -> Iterable[Any]:
        return self._keep(_write_set, target, target.copy())

    def _bytes(self, target: bytearray | array.array[Any]) -> Iterable[Any]:
        self._keep(_write_slice, target, target[:])
        return ()

    def _bit_generator(self, target: np.random.BitGenerator) -> Iterable[Any]:
        self._keep(_write_state, target, target.state)
        return ()

    def _random_state(self, target: np.random.RandomState) -> Iterable[Any]:
        self._keep(np.random.RandomState.set_state, target, target.get_state(legacy=False))
        return ()

    def _random(self, target: random.Random) -> Iterable[Any]:
        with contextlib.suppress(NotImplementedError):  # The system's generator has no state.
            self._keep(type(target).setstate, target, target.getstate())
        return ()

    def _iterator(self, target: Iterator[Any]) -> Iterable[Any]:
        self.iterators.append(target)
        return ()


@contextlib.contextmanager
def undone(root: object) -> Iterator[None]:
    """Undo all that the block changes in an object, and in those that it holds."""
    before = Checkpoint(root)
    try:
        yield
    finally:
        before.restore()


# What is inside an object of each class, apart from its attributes. The first that fits applies.
_CONTENTS: tuple[tuple[Any, _Saver], ...] = (
    (np.ndarray, Checkpoint._array),
    (tuple | frozenset, lambda _, items: items),
    (list | deque, Checkpoint._sequence),
    (dict, Checkpoint._mapping),
    (set, Checkpoint._set),
    (bytearray | array.array, Checkpoint._bytes),
    (types.MappingProxyType, lambda _, mapping: tuple(mapping.values())),
    (types.CellType, Checkpoint._cell),
    (functools.partial, lambda _, call: (call.func, call.args, call.keywords)),
    (np.random.Generator, lambda _, generator: (generator.bit_generator,)),
    (np.random.BitGenerator, Checkpoint._bit_generator),
    (np.random.RandomState, Checkpoint._random_state),
    (random.Random, Checkpoint._random),
)


@functools.cache
def _saver_of(kind: type) -> _Saver | None:
    """Return how to save an object of this class, or None if there is nothing to save."""
    has_slots = bool(_slots_of(kind))
    libraries = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    if issubclass(kind, (*_CONSTANT, Checkpoint)) or libraries & _OUTSIDE:
        return None
    if kind is dict:
        return Checkpoint._dict
    if kind is types.FunctionType:
        return lambda _, function: function.__closure__ or ()
    if kind in (types.MethodType, types.BuiltinMethodType):
        return lambda _, bound: (bound.__self__,)
    if issubclass(kind, Record):
        return Checkpoint._samples if issubclass(kind, SampleBuffer) else Checkpoint._record
    savers = [saver for base, saver in _CONTENTS if issubclass(kind, base)][:1]
    savers += [Checkpoint._attributes] * bool(kind.__dictoffset__)
    savers += [Checkpoint._slots] * has_slots
    if len(savers) > 1:
        return lambda checkpoint, item: [each for save in savers for each in save(checkpoint, item)]
    return savers[0] if savers else Checkpoint._iterator if issubclass(kind, Iterator) else None


@functools.cache
def _slots_of(kind: type) -> tuple[Any, ...]:
    members = (vars(base).values() for base in kind.__mro__ if "__slots__" in vars(base))
    return tuple(m for each in members for m in each if isinstance(m, types.MemberDescriptorType))


def _write_slots(target: object, values: dict[Any, Any]) -> None:
    for slot, value in values.items():
        slot.__set__(target, value)
        if value is _UNSET:
            slot.__delete__(target)


def _write_cell(target: types.CellType, value: Any) -> None:
    target.cell_contents = value


def _write_items(target: dict[Any, Any], items: tuple[tuple[Any, Any], ...]) -> None:
    target.clear()
    for key, value in items:
        target[key] = value


def _write_sequence(target: list[Any] | deque[Any], items: tuple[Any, ...]) -> None:
    target.clear()
    target.extend(items)


def _write_set(target: set[Any], items: set[Any]) -> None:
    if target != items:
        target.clear()
        target.update(items)


def _write_slice(target: Any, copy: Any) -> None:
    target[:] = copy


def _write_state(target: np.random.BitGenerator, state: Any) -> None:
    target.state = state
