"""The Record base class, in which a part keeps its memory and the code that runs at every step.

    class Limiter(Record):
        limit: float
        total: Array

        @method
        def add(self, values: Array, now: int) -> None:
            for i in range(len(values)):
                self.total[i] += values[i]
                if self.total[i] > self.limit:
                    self.warn(i, now)

        def warn(self, index: int, now: int) -> None: ...

An annotation makes a field if it is int, float, bool, an array, a record (which may be None), or a
tuple of any number of records. Fields start as zero. All other attributes are for Python alone.

A `method` is compiled, and may call any method of any record, with all arguments by position. The
call goes to the override of the record's own class, whether that is compiled or not. So what is
rare, and what a user writes, stays in Python, and its exceptions pass through. A Python method
that compiled code calls takes only numbers and records. Methods return a number, a tuple of
numbers if they are compiled, or nothing.

Compiled code assigns only numbers. Python must not replace an array or a record while a compiled
caller still holds it in a variable. Numba cannot compile `if x := self.field`.
"""

from __future__ import annotations

import array
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, UnionType
from typing import Any, ClassVar, TypeVar, cast, get_args, get_origin

import numpy as np
from numba.core import types

from robot_dynamics.core import jit
from robot_dynamics.core.records import fields, lowering
from robot_dynamics.core.records.lowering import RecordType
from robot_dynamics.core.source_digest import source_digest

F = TypeVar("F", bound=Callable[..., Any])
_STORAGE = ("_words", "_floats", "_address", "_addresses")


class Layout:
    """Where a class's fields lie, and the table through which its methods are called."""

    def __init__(self, cls: type[Record]) -> None:
        bases = [base for base in cls.__bases__ if issubclass(base, Record)]
        inherited = bases[0].layout() if bases else None
        self.fields: dict[str, fields.Field] = dict(inherited.fields) if inherited else {}
        self.defaults: dict[str, Any] = dict(inherited.defaults) if inherited else {}
        self.size: int = inherited.size if inherited else lowering.HEADER_WORDS
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if kind := _numba_type(annotation):
                # A subclass may narrow the class of a record that it inherits.
                word = self.fields[name].word if name in self.fields else self.size
                if field := _field(name, word, kind):
                    self.fields[name], self.size = field, max(self.size, word + field.size)
        for name, field in self.fields.items():
            if name in vars(cls):
                self.defaults[name] = vars(cls)[name]
            setattr(cls, name, field)

        found = {name: inspect.getattr_static(cls, name) for name in dir(cls) if name[:2] != "__"}
        found = {name: value for name, value in found.items() if isinstance(value, FunctionType)}
        self.names: list[str] = list(dict.fromkeys((*(inherited.names if bases else ()), *found)))  # type: ignore[union-attr]
        self.methods: dict[str, Method] = {
            name: vars(value)["compiled"]
            for name, value in found.items()
            if hasattr(value, "compiled")
        }
        marks = [lowering.UNLOADED if n in self.methods else lowering.PYTHON for n in self.names]
        self.table = np.array(marks, dtype=np.int64)
        self.table_address, self._cls = self.table.ctypes.data, cls

    def signature(self, name: str) -> Any:
        """Return Numba's signature for a method, without `self`."""
        return _signature(getattr(self._cls, name))


class Record:
    """An object whose annotated fields lie in a block of words, where compiled methods use them."""

    _layouts: ClassVar[dict[type, Layout]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for value in vars(cls).values():
            if isinstance(value, FunctionType) and hasattr(value, "compiled"):
                value.compiled.owner = cls

    def __new__(cls, *_: Any, **__: Any) -> Any:
        self: Any = super().__new__(cls)
        layout = cls.layout()
        _expect_methods(layout)
        block = array.array("q", bytes(8 * layout.size))
        block[lowering.OBJECT], block[lowering.TABLE] = id(self), layout.table_address
        self._words, self._address, self._addresses = memoryview(block), block.buffer_info()[0], {}
        self._floats = self._words.cast("B").cast("d")
        for name, value in layout.defaults.items():
            setattr(self, name, value)
        return self

    @classmethod
    def layout(cls) -> Layout:
        """Return the layout. It is made on first use, so annotations may name later classes."""
        if cls not in cls._layouts:
            cls._layouts[cls] = Layout(cls)
        return cls._layouts[cls]

    def __getstate__(self) -> dict[str, Any]:
        scalars = (n for n, f in self.layout().fields.items() if isinstance(f, fields.Scalar))
        state = {name: value for name, value in vars(self).items() if name not in _STORAGE}
        return state | {name: getattr(self, name) for name in scalars}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def _load(self, slot: int) -> None:
        """Put a method into the table. Compiled code asks for this at its first call."""
        layout = self.layout()
        name = layout.names[slot]
        if name not in layout.methods:
            raise TypeError(f"{name} takes an array or a tuple, so it must be compiled")
        layout.table[slot] = layout.methods[name].compile()


class Method:
    """A compiled method. Its one machine code serves all subclasses."""

    owner: type[Record]

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._address = function, 0
        source_digest(function)  # The source is read now, since it may be edited before a call.

    def compile(self) -> int:
        """Compile it, or load it from the cache, and return its address."""
        if not self._address:
            own = _signature(self.function)
            whole = own.return_type(RecordType(self.owner), *own.args)
            self._address = jit.entry_point(self.function, whole)
        return self._address

    def caller(self) -> Callable[..., Any]:
        """Return the function that calls it with a record's address and its arguments."""
        own = _signature(self.function)
        enter = functools.partial(lowering.entry(own), self.compile())
        padding = (0,) * (lowering.MAX_ARGUMENTS - len(own.args))
        classes = [getattr(kind, "cls", None) for kind in own.args]
        if not any(classes):
            return functools.partial(enter, *padding)

        def with_records(address: int, *arguments: Any) -> Any:
            pairs = zip(arguments, classes, strict=True)
            given = (fields.address_of(value, cls) if cls else value for value, cls in pairs)
            return enter(*padding, address, *given)

        return with_records


def method(function: F) -> F:
    """Compile a method of a record on its first call, for the types in its annotations."""
    compiled, enter = Method(function), None

    @functools.wraps(function)
    def call(self: Any, *arguments: Any) -> Any:
        nonlocal enter
        if enter is None:
            enter = compiled.caller()
        return enter(self._address, *arguments)

    vars(call)["compiled"] = compiled
    return cast(F, call)


def methods_of(owner: object) -> list[Method]:
    """Return the compiled methods of all the records that an object holds, however indirectly."""
    found: dict[Method, None] = {}
    seen, pending = {id(owner)}, [owner]
    while pending:
        held = pending.pop()
        if isinstance(held, Record):
            found |= dict.fromkeys(held.layout().methods.values())
        for value in vars(held).values():
            value = tuple(value.values()) if isinstance(value, dict) else value
            for item in value if isinstance(value, (tuple, list)) else (value,):
                if isinstance(item, Record) and id(item) not in seen:
                    seen.add(id(item))
                    pending.append(item)
    return list(found)


@functools.cache
def _expect_methods(layout: Layout) -> None:
    for compiled in layout.methods.values():
        jit.expect(compiled.compile)


def _numba_type(annotation: Any) -> Any:
    """Return what an annotation means in compiled code, or None if it means nothing there."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType and arguments[1:] == (type(None),):
        kind = _numba_type(arguments[0])
        return kind if isinstance(kind, RecordType) else None
    if origin is tuple:
        items = [_numba_type(argument) for argument in arguments]
        if arguments[1:] == (...,) and isinstance(items[0], RecordType):
            return types.Array(items[0], 1, "C")
        return types.Tuple(items) if None not in items else None
    if origin is None and isinstance(annotation, type):
        is_record = issubclass(annotation, Record)
        return RecordType(annotation) if is_record else fields.SCALARS.get(annotation)
    return fields.array_type(annotation)


def _field(name: str, word: int, kind: Any) -> fields.Field | None:
    if isinstance(kind, types.Array):
        of_records = isinstance(kind.dtype, RecordType)
        return (fields.RecordsField if of_records else fields.ArrayField)(name, word, kind)
    if isinstance(kind, RecordType):
        return fields.RecordField(name, word, kind)
    return fields.Scalar(name, word, kind) if kind in fields.SCALARS.values() else None


@functools.cache
def _signature(function: Callable[..., Any]) -> Any:
    *arguments, result = inspect.get_annotations(function, eval_str=True).values()
    kinds = [types.none if each is None else _numba_type(each) for each in (result, *arguments)]
    if None in kinds:
        raise TypeError(f"compiled code cannot pass all that {function.__qualname__} annotates")
    return kinds[0](*kinds[1:])
