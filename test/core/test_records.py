from __future__ import annotations

import copy
import sys

import numpy as np
import pytest

from robot_dynamics.core.geometry.vectors import Vec
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method, methods_of


class Shape(Record):
    size: float = 1.0

    def area(self, scale: float, double: bool) -> float:
        raise NotImplementedError


class Square(Shape):
    @method
    def area(self, scale: float, double: bool) -> float:
        return (1 + double) * (scale * self.size) ** 2


class Disc(Shape):
    size = 2.0

    def area(self, scale, double):
        assert double is True or double is False
        return (1 + double) * np.pi * (scale * self.size) ** 2


class Drawing(Record):
    shapes: tuple[Shape, ...]
    frame: Shape | None
    table: Matrix
    order: Indices
    calls: int
    large: bool

    @method
    def total(self, scale: float) -> float:
        self.calls += 1
        total = 0.0
        for shape in self.shapes:
            total += shape.area(scale, False)
        if self.frame:
            total += self.frame.area(scale, True)
        self.large = total > 10
        return total

    @method
    def unframed(self) -> int:
        return (self.frame is None) + (not self.frame) - (self.frame is not None)

    @method
    def row(self, index: int, weights: Array) -> Vec:
        row = self.table[self.order[index]]
        return row[0] * weights[0], row[1] * weights[1], row[2] * weights[2]

    @method
    def square_row(self, shape: Shape) -> float:
        self.table[0, 0] = shape.size
        return self.row(0, self.table[1])[2] * self.accepts(shape, 2**40)

    def accepts(self, shape: Shape, number: int) -> bool:
        self.seen = shape, number
        return np.True_


@pytest.fixture
def drawing():
    drawing = Drawing()
    drawing.shapes, drawing.frame = (Square(), Disc()), None
    drawing.table, drawing.order = np.arange(6.0).reshape(2, 3), np.array([1, 0])
    return drawing


def test_a_call_goes_to_the_override_whether_compiled_or_python(drawing):
    assert drawing.total(1) == pytest.approx(1 + 4 * np.pi)
    assert (drawing.calls, drawing.large, drawing.unframed()) == (1, True, 2)
    drawing.frame, drawing.shapes = Disc(), ()
    assert drawing.total(0.5) == pytest.approx(2 * np.pi)
    assert (drawing.calls, drawing.large, drawing.unframed()) == (2, False, -1)


def test_python_and_compiled_code_share_arrays_and_records(drawing):
    assert drawing.row(1, np.array([1.0, 2, 3])) == (0, 2, 6)
    disc = Disc()
    assert drawing.square_row(disc) == 25
    assert drawing.table[0, 0] == 2 and drawing.seen == (disc, 2**40)


@pytest.mark.parametrize("error", [ValueError("no area"), KeyboardInterrupt()])
def test_an_exception_passes_through_compiled_callers(drawing, error):
    def fail(scale, double):
        raise error

    drawing.shapes[1].area = fail
    with pytest.raises(type(error)) as caught:
        drawing.total(1)
    assert caught.value is error


def test_a_result_of_the_wrong_type_is_an_error(drawing):
    drawing.shapes[1].area = lambda scale, double: "large"
    with pytest.raises(TypeError):
        drawing.total(1)


def test_calls_to_python_leave_reference_counts_alone(drawing):
    result, disc = float("2.5"), drawing.shapes[1]
    disc.area = lambda scale, double: result
    drawing.square_row(disc)
    before = sys.getrefcount(result), sys.getrefcount(disc)
    for _ in range(100):
        drawing.total(1), drawing.square_row(disc)
    assert (sys.getrefcount(result), sys.getrefcount(disc)) == before


@pytest.mark.parametrize(
    "name, value",
    [
        ("table", np.zeros(3)),
        ("table", np.zeros((2, 3), dtype=np.float32)),
        ("table", np.zeros((3, 2)).T),
        ("frame", Drawing()),
        ("shapes", [Drawing()]),
        ("calls", 1.5),
    ],
)
def test_a_field_refuses_what_compiled_code_would_misread(drawing, name, value):
    with pytest.raises(TypeError):
        setattr(drawing, name, value)


def test_a_copy_has_its_own_fields(drawing):
    drawing.total(1)
    other = copy.deepcopy(drawing)
    other.shapes[0].size = 3
    assert other.total(1) - drawing.total(1) == pytest.approx(8)
    assert (other.calls, drawing.calls) == (2, 2)


def test_the_methods_of_held_records_are_found(drawing):
    names = {found.function.__qualname__ for found in methods_of(drawing)}
    assert {"Square.area", "Drawing.total"} <= names and "Disc.area" not in names
