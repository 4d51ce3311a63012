"""What stands in place of a file, and the kinds of input on which fuzzing tripped the readers."""

import os

import numpy as np
import pytest
from helpers import robot, stack
from urdf_text import joint, link, write

import robot_dynamics as rd
from robot_dynamics.core.errors import choices
from robot_dynamics.core.files.yaml_file import dump_yaml, parse_yaml
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.scenario.source import load, parse_overrides


def included(path):
    body = f'<xacro:include filename="{path.name}"/>'
    return read_urdf(write(path.parent, body, link("a"), name="main.xacro"))


READERS = {
    "s.yaml": lambda path: stack(None, path),
    "r.urdf": read_urdf,
    "part.xacro": included,
    "path.csv": lambda path: stack({"reference.path": path}, "unicycle_path"),
    "flight.csv": lambda path: stack({"reference.path": path}, "quadrotor_waypoints"),
    "log.csv": lambda path: read_recording(path, robot()),
    "map.yaml": lambda path: read_recording(path.parent, robot(), [str(path)]),
    "b.mcap": lambda path: read_recording(path, robot()),
    "b.db3": lambda path: read_recording(path, robot()),
    "b.bag": lambda path: read_recording(path, robot()),
}
STAND_INS = {
    "empty": lambda path: path.touch(),
    "binary": lambda path: path.write_bytes(np.random.default_rng(0).bytes(5000)),
    "zeros": lambda path: path.write_bytes(bytes(5000)),
    "folder": lambda path: path.mkdir(),
    "pipe": lambda path: os.mkfifo(path),
    "dangling link": lambda path: path.symlink_to("gone"),
    "link to itself": lambda path: path.symlink_to(path.name),
}


@pytest.mark.parametrize("kind", STAND_INS)
@pytest.mark.parametrize("name", READERS)
def test_what_is_no_such_file_is_refused_by_name(tmp_path, name, kind):
    STAND_INS[kind](tmp_path / name)
    with pytest.raises(rd.InputError, match=name) as caught:
        READERS[name](tmp_path / name)
    assert "cannot build" not in str(caught.value)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (r'description="\U00110000"', "not valid YAML"),
        (r'plant={wind:, type: "\U00110000"}', "is no character"),
        (r'description="\0"', "is no character"),
        (r'description="C:\Users\me"', "backslash in single quotes"),
        ("description=\udcff", "control character"),
        ("initial.heading=!degrees 90", "tag !degrees means nothing here"),
        ("plant={rate: 50, rate: 100}", "rate: given twice"),
        ("plant={<<: {rate: 50}, <<: {rate: 100}}", "<<: given twice"),
        ("plant={<<: 5}", "only blocks merge"),
        ("plant..rate=5", "cannot read the key"),
        ("a." * 2000 + "a=1", "nested deeper"),
        ("events." + "9" * 5000 + "=1", "events"),
        ("reference.yaw=1e308", r"reference.yaw: got 1e\+308, which is beyond"),
        ("model.gravity=5e-324", "model.gravity: got 0.0; it should be greater than 0"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(rd.InputError, match=message) as caught:
        stack(parse_overrides([override]))
    assert len(str(caught.value)) < 1000


def test_an_override_that_holds_itself_is_refused():
    block = {}
    block["plant"] = block
    with pytest.raises(rd.InputError, match="contains itself"):
        load("quadrotor_hover", block)


def test_a_lap_at_a_crawl_is_timed():
    assert stack({"model.max_speed": 1e-6}, "racing").robots[""].reference.end > 1e7


def test_a_barrier_is_refused_for_an_arm_among_obstacles():
    with pytest.raises(rd.InputError, match="cannot keep an arm"):
        stack({"controller.type": "barrier"}, "arm_mpc")


def test_of_merged_blocks_the_first_counts():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}"
    assert parse_yaml(text, "")[0]["c"] == {"x": 3, "y": 1, "z": 2}


def test_numbers_are_those_of_yaml_1_2_and_text_that_looks_like_one_stays_text():
    data = parse_yaml("{1: 010, on: 1e-3, c: 1:30, d: [No, NULL, 2020-01-01, !!str 5]}", "")[0]
    assert data == {"1": 10, "on": 0.001, "c": "1:30", "d": [False, None, "2020-01-01", "5"]}
    texts = ["1e3", "010", "nO", "", "<<", "-.INF", 1e-7, 1e20]
    assert parse_yaml(dump_yaml(texts), "")[0] == texts


def test_a_key_in_braces_may_have_no_value():
    assert parse_yaml("{a: {imu:}, b: c.py:D}", "")[0] == {"a": {"imu": None}, "b": "c.py:D"}


def test_a_message_stays_short_and_harmless():
    assert len(choices("a", map(str, range(25_000)))) < 500
    message = str(rd.InputError(f"link '\x1b[2J{'x' * 10**6}' is wrong."))
    assert len(message) < 500 and message.isprintable() and message.endswith("x' is wrong.")


def test_a_vanishing_quaternion_is_a_zero_one(tmp_path):
    turned = joint("j", "a", "b", extra='<origin quat_xyzw="0 0 0 1e-300"/>')
    with pytest.raises(rd.InputError, match="zero quaternion"):
        read_urdf(write(tmp_path, link("a"), link("b"), turned))


def test_mimic_joints_cannot_multiply_without_bound(tmp_path):
    mimics = ["", *(f'<mimic joint="j{i}" multiplier="1e9"/>' for i in range(40))]
    joints = [joint(f"j{i}", "a", f"l{i}", extra=mimic) for i, mimic in enumerate(mimics)]
    with pytest.raises(rd.InputError, match="joint 'j2' follows 'j0' with a multiplier"):
        read_urdf(write(tmp_path, link("a"), *(link(f"l{i}") for i in range(41)), *joints))


def test_yaml_that_xacro_loads_has_units_and_the_last_of_a_repeated_key_counts(tmp_path):
    path = write(tmp_path, link("a", "${xacro.load_yaml('m.yaml')['mass']}"))
    (tmp_path / "m.yaml").write_text("mass: !millimeters 2000\n", encoding="utf-16")
    assert read_urdf(path).links["a"].mass == 2.0
    (tmp_path / "m.yaml").write_text("mass: 1\nmass: 3\n")
    assert read_urdf(path).links["a"].mass == 3.0
