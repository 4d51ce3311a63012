"""Lowering of elements, rows and slices of contiguous arrays."""

from __future__ import annotations

from typing import Any

from numba.core import types

from robot_dynamics.core.compiler.values import FLOAT, INDEX, INT, ZERO, LowerValues, constant

ITEMS, ITEM_SIZE, DATA, SHAPE, STRIDES = range(2, 7)  # An array's fields, after its two owners.
# The types that are the same in an array as in a register.
_ELEMENTS = {"Lanes", *(kind.name for kind in types.integer_domain | types.real_domain)}


def _is_plain(kind: Any) -> bool:
    contiguous = type(kind) is types.Array and kind.layout == "C" and kind.aligned
    return contiguous and kind.dtype.name in _ELEMENTS


class LowerIndexing(LowerValues):
    """Reads and writes arrays. As in Python, a negative index counts from the end."""

    def _get_item(self, kind: Any, array: Any, index: Any) -> Any:
        """Return `array[index]`, or None if it has no short form."""
        owner = self.typeof(array.name)
        if index is None or not _is_plain(owner):
            return None
        count = self._count_integers(index)
        if count and count == owner.ndim:
            return self._cast(self.builder.load(self._address(array, index)), owner.dtype, kind)
        if count and kind == owner.copy(ndim=owner.ndim - count):
            shape = self._shape(array)[count:]
            return self._view(kind, array, self._address(array, index), shape)
        if self.typeof(index.name) == types.slice2_type and kind == owner:
            return self._slice(kind, array, self.loadvar(index.name))
        return None

    def _set_item(self, array: Any, index: Any, value: Any) -> bool:
        """Assign `array[index]`, and tell whether that has a short form."""
        owner, given = self.typeof(array.name), types.unliteral(self.typeof(value.name))
        fits = index is not None and _is_plain(owner) and given in (owner.dtype, INT, FLOAT)
        if fits := fits and 0 < self._count_integers(index) == owner.ndim:
            self.builder.store(self._load(value, owner.dtype), self._address(array, index))
        return fits

    def _count_integers(self, index: Any) -> int:
        """Return of how many integers an index consists, or 0 if it holds anything else."""
        kind = self.typeof(index.name)
        kinds = list(kind) if isinstance(kind, types.BaseTuple) else [kind]
        return len(kinds) if all(types.unliteral(each) == INT for each in kinds) else 0

    def _shape(self, array: Any) -> list[Any]:
        whole, axes = self.loadvar(array.name), range(self.typeof(array.name).ndim)
        return [self.builder.extract_value(whole, [SHAPE, axis]) for axis in axes]

    def _wrapped(self, place: Any, extent: Any) -> Any:
        if self._is_counter(place):
            return place
        negative = self.builder.icmp_signed("<", place, ZERO)
        return self.builder.add(place, self.builder.select(negative, extent, ZERO))

    def _address(self, array: Any, index: Any) -> Any:
        """Return the address of an element, or of the first one in a row."""
        places = [self.loadvar(index.name)]
        if isinstance(kind := self.typeof(index.name), types.BaseTuple):
            places = [self._field(places[0], axis) for axis in range(len(kind))]
        shape = self._shape(array)
        return self._element(array, [*map(self._wrapped, places, shape)], shape)

    def _element(self, array: Any, places: list[Any], shape: list[Any]) -> Any:
        builder, offset = self.builder, places[0]
        for axis in range(1, len(shape)):
            offset = builder.mul(offset, shape[axis])
            offset = builder.add(offset, places[axis]) if axis < len(places) else offset
        return builder.gep(builder.extract_value(self.loadvar(array.name), DATA), [offset])

    def _slice(self, kind: Any, array: Any, limits: Any) -> Any:
        builder, shape = self.builder, self._shape(array)

        def clamped(place: Any, least: Any) -> Any:
            place = self._wrapped(place, shape[0])
            place = builder.select(builder.icmp_signed("<", place, shape[0]), place, shape[0])
            return builder.select(builder.icmp_signed(">", place, least), place, least)

        start = self._field(limits, 0)
        start = start if constant(start) == 0 else clamped(start, ZERO)
        length = builder.sub(clamped(self._field(limits, 1), start), start)
        return self._view(kind, array, self._element(array, [start], shape), [length, *shape[1:]])

    def _view(self, kind: Any, array: Any, address: Any, shape: list[Any]) -> Any:
        builder, view = self.builder, self.loadvar(array.name)
        if kind.ndim != self.typeof(array.name).ndim:
            view = self.context.get_value_type(kind)(None)
        size = INDEX(self.context.get_abi_sizeof(self.context.get_data_type(kind.dtype)))
        items, view = None, builder.insert_value(view, address, DATA)
        for axis in reversed(range(len(shape))):
            stride = size if items is None else builder.mul(items, size)
            items = shape[axis] if items is None else builder.mul(items, shape[axis])
            view = builder.insert_value(view, shape[axis], [SHAPE, axis])
            view = builder.insert_value(view, stride, [STRIDES, axis])
        return builder.insert_value(builder.insert_value(view, items, ITEMS), size, ITEM_SIZE)
