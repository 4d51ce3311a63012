import csv

import numpy as np
import pytest

import robot_dynamics as rd
from robot_dynamics.core.files.long_table import LongTable
from robot_dynamics.core.files.table import read_table
from robot_dynamics.core.files.units import ANGLE

SPACES, COMMAS = "0 5 9\n1 6 9\n", "0,5,9\n1,6,9\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_text(text)
        return read_table(tmp_path / "a.csv", lambda names: {"x", "y"} <= set(names), "Name them.")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "# columns: x y theta\n" + SPACES,
        "# Format: x, y, theta\n" + COMMAS,
        "% fields = x;y;theta\n" + COMMAS.replace(",", ";"),
        "# x y theta\n" + COMMAS,
        "# x, y, theta\n" + SPACES,
        "# x y theta speed\n" + SPACES,
        *(f"# {names}\n7 0 5\n8 1 6\n" for names in ("t x y", "index x y", "gate, x, y")),
        "# columns: gate x y\n7 0 5\n8 1 6\n",
        "# made from x y data\nx,y,theta\n" + COMMAS,
        "# old, x, y\nx y theta\n" + SPACES,
        "Route x y\nx y theta\n" + SPACES,
        "Plane: y, x\nx,y,theta\n" + COMMAS,
        "# old x y\n# x y theta\n# the end of the x y header\n" + SPACES,
        "# path in x y coordinates\n0 5\n1 6\n",
        "x,y,theta # in metres\n0,5,9  # gate, left\n1,6,9 #end\n",
        "x y\n0 5 # 2 m on\n1 6 // end\n",
        'name,x,y\ngate # 1,0,5\n"gate # 2",1,6\n',
        'name,x,y\n"first\ngate",0,5\n"a ""b""\n\n# c\n7,7,7",1,6\n',
        'x,y,"long\nnote",more\n0,5,"a\nb","c\nd"\n1,6\n',
        '# a 5" wheel, "open\nx,y,note\n0,5,5" wheel\n1,6,"b"\n',
        'x,"speed\n(m/s)",y\n0,9,5\n1,9,6\n',
        'x,y,note\n0,5,"stray\n1,6,"stray\n',
    ],
)
def test_comments_titles_and_quotes_leave_the_columns_in_place(read, text):
    table = read(text)
    assert [table.numbers(table.find(name)).tolist() for name in "xy"] == [[0, 1], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# route x y theta\n" + SPACES, "a.csv:1: cannot tell which column"),
        ("# route x y\n" + SPACES, "a.csv:1: cannot tell which column"),
        ("% waypoints x y\n" + COMMAS, "a.csv:1: cannot tell which column"),
        ("Route x y theta\n" + SPACES, "a.csv:1: cannot tell which column"),
        ("# route, x, y, theta\n" + COMMAS, "a.csv:1: cannot tell which column"),
        ("id x y z\n1 0 5 9\n1 6 9\n", "a.csv:3: 3 cells, but there are 4 columns"),
        ('x,y,note\n0,5,"a\nb"\n1,six,c\n', "a.csv:4: column 'y' holds 'six'"),
    ],
)
def test_what_could_shift_a_column_is_refused_with_its_line(read, text, message):
    with pytest.raises(rd.InputError, match=message):
        table = read(text)
        table.numbers(table.find("y"))


@pytest.mark.parametrize("text", ["# x and y\n0 5 9\n", "# the x y plane\n0 5 9 9\n"])
def test_a_sentence_names_no_columns(read, text):
    assert read(text).names == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_the_sign_of_a_unit_survives_the_encoding(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("Zürich\nx;yaw [°];t\nm;;µs\n1;180;2\n", encoding)
    table = read_table(tmp_path / "a.csv", lambda names: "x" in names, "")
    assert table.units == ["m", "°", "µs"] and table.numbers(1, ANGLE) == pytest.approx([np.pi])


def test_an_empty_optional_column_is_absent(read):
    table = read("x,speed,y,v,yaw\n0,,5,2,\n1,NaN,6,3,\n")
    assert [table.optional(*n) for n in (["speed"], ["speed", "v"], ["yaw"])] == [None, 3, None]


def test_quoted_line_breaks_throughout_a_long_file(tmp_path):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        rows = ((k, "3,4\n" * (k % 60), 2 * k) for k in range(20_000))
        csv.writer(file).writerows([("t", "note", "q"), *rows])
    table = LongTable(tmp_path / "a.csv", lambda names: "t" in names, "")
    batches = [values for values, _ in table.numbers([0, 2])]
    assert len(batches) > 2 and not table.cut_off
    assert np.array_equal(np.vstack(batches), np.outer(np.arange(20_000), (1, 2)))
