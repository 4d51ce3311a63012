import numpy as np
import pytest
from helpers import public_data, robot, stack
from numpy.testing import assert_allclose

import robot_dynamics as rd

CLEAN = "t,x,y,z,yaw\n0,0,0,1,0\n2,1.5,-0.25,1,0.5\n4.5,0,2,1.75,1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        path = tmp_path / "path.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return robot({"reference": {"type": "file", "path": path, **settings}}).reference

    return read


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , ").upper(),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace("-", "\u2212").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        ("Vol d'essai à Zürich, take 2\n\n" + CLEAN).encode("cp1252"),
        "# made by a planner\n# " + CLEAN + "# the end",
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
        CLEAN.replace("yaw\n", "yaw\ns,m,m,m,rad\n"),
        "note,Z (cm),y_mm,x[m],Time [ms],heading\n"
        "a,100,0,0,0,0\nb,100,-250,1.5,2e3,.5\nc,175,2000,0,4500,1",
        "id,t,x,y,z,yaw\n1,10,0,0,1,0\n2,12,1.5,-0.25,1,0.5\n3,14.5,0,2,1.75,1\n",
    ],
    ids=range(13),
)
def test_a_file_as_people_save_it_gives_the_clean_result(read, variant):
    clean, path = read(CLEAN).course.path, read(variant).course.path
    assert_allclose(path.breaks, [0, 2, 4.5])
    assert_allclose(path.coefficients, clean.coefficients, atol=1e-12)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y,z\n", "no rows"),
        ("x,y\n1,2\n", "no column 'z'"),
        ("x,y,z,X\n1,2,3,4\n", "columns 1 and 4 both give 'x'"),
        ("x,y,z\n1,2,3\n1,abc,3\n", r"path.csv:3: column 'y' holds 'abc'"),
        ("x,y,z\n1,2,3\n#N/A,2,3\n", r"path.csv:3: column 'x' holds '#N/A'"),
        ("x,y,z\n1,2,nan\n", r"path.csv:2: column 'z' holds 'nan'"),
        ("x,y,z\n1,2,3\n1,2\n", r"path.csv:3: column 'z' is empty"),
        ("x,y,z\n1,5,2,0,3,0\n", "decimal commas"),
        ('x,y,z\n"1,250",2.5,3\n', "could mean 1250 or 1.250"),
        ("x[furlong],y,z\n1,2,3\n", "is in 'furlong'"),
        ("t,x,y,z\n0,0,0,1\n2,1,0,1\n2,2,0,1\n", r"path.csv:4: t goes from 2 to 2"),
        ("x,y,z,yaw\n0,0,1,0\n1,0,1,90\n", "looks like degrees"),
        ("0,0,0,1\n1,1,0,1\n", "4 columns without a header"),
        ("x,y,z\n1e300,0,0\n", "too large"),
        ("t,x,y,z\n-1e308,0,0,1\n1e308,1,0,1\n", "too large"),
        (b"PK\x03\x04\x00\x00\x00\x01", "not a text file"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, content, message):
    with pytest.raises(rd.InputError, match=message):
        read(content)


def test_crazyswarms_eight_is_flown_about_the_hover_point(read):
    text = public_data("trajectories/figure8.csv").read_text()
    reference = read(text)
    course = reference.course
    assert course.path.duration == pytest.approx(7.283185)
    values = np.array([course.at(course.start + t) for t in np.linspace(0, 7.283, 3000).tolist()])
    assert_allclose(values[:, 0, 2], 1)
    peaks = np.linalg.norm(values[:, 1:3], axis=2).max(axis=0)
    assert_allclose(peaks, [1.22, 3.07], atol=0.01)  # As the data's own notes give them.
    assert read(text, time_scale=2).course.path.duration == pytest.approx(2 * 7.283185)

    lines = text.splitlines()
    with pytest.raises(rd.InputError, match=r"path.csv:4: this piece starts .* m from"):
        read("\n".join(lines[:3] + lines[4:]))


def test_one_vehicle_is_chosen_from_crazyswarms_waypoints(read):
    text = public_data("trajectories/waypoints.csv").read_text()
    assert "holds the vehicles 1, 2, 3; flying 1" in read(text).warnings[0]
    course = read(text, id=3).course
    assert_allclose(
        [course.at(course.start + t)[0, :3] for t in (0, 2, 4)], [[1, 1, 1], [1, 1, 3], [1, 2, 2]]
    )
    with pytest.raises(rd.InputError, match=r"no vehicle 7\. Choose from: 1, 2, 3"):
        read(text, id=7)


def test_the_run_lasts_as_long_as_the_file_unless_told(tmp_path):
    (tmp_path / "long.csv").write_text("t,x,y,z\n0,0,0,1\n30,5,0,1\n")
    overrides = {"reference": {"type": "file", "path": tmp_path / "long.csv"}}
    assert stack(overrides).duration == 34
    assert (
        "raise duration" in rd.simulate("quadrotor_hover", overrides | {"duration": 1}).warnings[0]
    )


@pytest.mark.parametrize(
    ("degrees", "turn"),
    [((0, 270), 270), ((170, -170), 20), ((350, 10), 20), ((0, 180), 180), ((0, 720), 720)],
)
def test_yaw_is_unwrapped_only_where_it_was_wrapped(read, degrees, turn):
    course = read("x,y,z,yaw [deg]\n0,0,1,{}\n1,0,1,{}\n".format(*degrees)).course
    assert np.degrees(course.at(1e3)[0, 3] - course.at(course.start)[0, 3]) == pytest.approx(turn)


def test_an_unknown_column_and_a_path_on_the_ground_get_warnings(read):
    reference = read("when,x,y,z\n0,0,0,0\n20,1,0,0\n", offset=[0, 0, 0])
    reference.check(20)
    assert "ignoring when" in reference.warnings[0] and "along the ground" in reference.warnings[1]


def flown(reference):
    """Return the position, velocity and acceleration of (x, y, z, yaw) along a file's path."""
    course = reference.course
    times = course.start + np.union1d(np.linspace(0, course.path.duration, 400), course.path.breaks)
    return np.array([course.at(t)[:3] for t in times.tolist()])


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n0,0,1\n2,0,1\n2,0,1\n4,0,1\n",
        "x,y,z\n0,0,1\n0,0,1\n1,1,1\n2,0,1\n2,0,1\n2,0,1\n4,1,2\n4,1,2\n",
        "x,y,z\n0,0,1\n2,0,1\n2.001,0,1\n4,0,1\n",
        "x,y,z\n" + "".join(f"{x / 50},0,1\n" for x in (*range(101), *range(100, 200))),
        "x,y,z,yaw\n0,0,1,0\n2,0,1,0\n2,0,1,1.5\n4,0,1,1.5\n",
        "t,x,y,z\n0,0,0,1\n3,2,0,1\n3.2,2,0,1\n6,4,0,1\n",
        "t,x,y,z,yaw\n0,0,0,1,0\n3,2,0,1,0\n5,2,0,1,1\n8,4,0,1,1\n",
    ],
    ids=["twice", "often", "rounded", "dense", "turning", "briefly", "timed turn"],
)
def test_a_repeated_point_is_a_stop(read, text):
    values = flown(read(text))
    there = np.linalg.norm(values[:, 0, :3] - (2, 0, 1), axis=1) < 1e-9
    assert there.any() and np.abs(values[there, 1:, :3]).max() < 1e-3
    assert np.diff(values[:, 0, 0]).min() > -1e-6  # It never overshoots and comes back.


def test_samples_of_a_curve_that_happen_to_agree_are_no_stop(read):
    rounded = "x,y,z\n" + "".join(f"{x / 300:.2f},0,1\n" for x in range(1200))
    assert flown(read(rounded))[40:-40, 1, 0].min() > 0.1
    times = np.arange(0.125, 8, 0.25)
    swing = "t,x,y,z\n" + "".join(f"{t},{np.sin(np.pi * t / 2):.9f},0,1\n" for t in times)
    values = flown(read(swing))[120:280]
    assert_allclose(values[:, 2, 0], -((np.pi / 2) ** 2) * values[:, 0, 0], atol=0.02)


@pytest.mark.parametrize(
    ("z", "height"), [("-0.000000", 1), ("1e-17", 1), ("0.000001", 1), ("0.3", 0.3)]
)
def test_a_path_that_is_level_up_to_rounding_is_flown_at_the_hover_height(read, z, height):
    row = ["1", "0", "1", *["0"] * 14, z, "0", "0", "-2e-6", *["0"] * 12]
    for text in (",".join(row), f"x,y,z\n0,0,{z}\n1,0,{z}"):
        assert_allclose(flown(read(text))[:, 0, 2], height, atol=1e-4)


def test_optional_columns_may_be_empty(read):
    clean = read("x,y,z\n0,0,1\n1,2,1\n").course.path
    assert_allclose(
        read("id,t,x,y,z,yaw\n,,0,0,1,\n,,1,2,1,\n").course.path.coefficients, clean.coefficients
    )
