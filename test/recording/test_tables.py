import numpy as np
import pytest
from helpers import robot

import robot_dynamics as rd
from robot_dynamics.recording.readers.reading import read_recording

TIME = 0.01 * np.arange(200)
JOINTS = np.column_stack([np.sin(TIME), 2 * TIME, np.cos(TIME), -TIME])
HEADER = "time,q1,q2,tau1,tau2"
ROWS = [",".join(f"{v:.6f}" for v in row) for row in np.column_stack((TIME, JOINTS))]


@pytest.fixture
def read(tmp_path):
    acrobot = robot(None, "acrobot_swingup")

    def read(lines, *mapping, end="\n", encoding="utf-8"):
        (tmp_path / "log.csv").write_text("\n".join(lines) + end, encoding=encoding)
        return read_recording(tmp_path / "log.csv", acrobot, mapping)

    return read


def joints(recording):
    fields = recording.require("joint_states", "position", "effort").fields
    return np.hstack((fields["position"], fields["effort"]))


@pytest.mark.parametrize(
    "header",
    [
        HEADER,
        "t [s], Q0, Q1, Torque 0 [Nm], Torque 1 [Nm]",
        "timestamp,shoulder_pos,elbow_pos,shoulder_effort,elbow_effort",
        "%time,field.position0,field.position1,field.effort0,field.effort1",
        "__time,/joint_states/shoulder/position,/joint_states/elbow/position,"
        "/joint_states/shoulder/effort,/joint_states/elbow/effort",
    ],
)
def test_usual_names_need_no_mapping(read, header):
    found = read([header, *ROWS])
    assert joints(found) == pytest.approx(JOINTS, abs=1e-6) and not found.counts


def test_a_file_as_a_spreadsheet_saves_it(read):
    rows = [row.replace(",", ";").replace(".", ",") for row in (HEADER.upper(), *ROWS)]
    found = read(["Run 7", "", *rows[:50], ";;;;", *rows[50:]], end="", encoding="utf-16")
    assert joints(found) == pytest.approx(JOINTS, abs=1e-6) and not found.counts


def test_a_mapping_gives_columns_units_and_signs(read, tmp_path):
    table = np.column_stack((1e3 * TIME, np.degrees(JOINTS[:, 1::-1]), -4 * JOINTS[:, 2:]))
    lines = ["clock,b,a,i_1,i_2", *(",".join(map(str, row)) for row in table)]
    mapping = "time=clock [ms]", "joint_states.position=a,b [deg]", "joint_states.effort=i* [-0.25]"
    assert joints(read(lines, *mapping)) == pytest.approx(JOINTS)
    (tmp_path / "map.yaml").write_text(
        "time: clock [ms]\njoint_states:\n  effort: i_? [-0.25]\n  position:\n"
        "    elbow: b [deg]\n    shoulder: a [deg]\n"
    )
    assert joints(read(lines, str(tmp_path / "map.yaml"))) == pytest.approx(JOINTS)


def test_flaws_are_handled_and_counted(read):
    rows = list(ROWS)
    rows[20], rows[21] = rows[21], rows[20]
    rows[40] = rows[40].replace(f"{2 * TIME[40]:.6f}", "")
    rows[-1] = rows[-1][:-4]
    found = read([HEADER, *rows[:10], *rows[9:60], *rows[61:100], *rows[120:]], end="")
    kept = np.r_[:60, 61:100, 120:199]
    assert found.series["joint_states"].time == pytest.approx(TIME[kept])
    assert joints(found) == pytest.approx(JOINTS[kept], abs=1e-6)
    kinds = "stamps out of order", "repeated stamps", "empty cells", "gaps", "uneven steps"
    assert found.counts == {"last line cut off": 1} | {f"joint_states: {kind}": 1 for kind in kinds}
    assert found.series["joint_states"].stretches() == [slice(0, 99), slice(99, 178)]


def test_a_fault_far_down_a_long_file_has_its_line(read):
    rows = [f"{0.001 * k:.3f},0.123456789,0.123456789,0.123456789,0.5" for k in range(50_000)]
    assert len(joints(read([HEADER, *rows]))) == 50_000
    rows[45_000] += "x"
    with pytest.raises(rd.InputError, match=r"log.csv:45002: column 'tau2' holds '0.5x'"):
        read([HEADER, *rows])


@pytest.mark.parametrize(
    ("lines", "mapping", "message"),
    [
        (["time,q1,q2,a,b", *ROWS], (), "no effort of joint_states.*columns are: time, q1, q2, a"),
        (["time,q1,q2,tau1,b", *ROWS], (), "no effort for elbow"),
        (["when,q1,q2,tau1,tau2", *ROWS], (), "a column 'time'; name another with --map time="),
        (["time,q1,pos1,q2,tau2", *ROWS], (), "'q1' and 'pos1' could both be"),
        ([HEADER, *ROWS, *ROWS], (), "goes back by 1.99 s after sample 200"),
        ([HEADER, *(f"{10 * k},0,0,0,0" for k in range(50))], (), "not in seconds.*time \\[ms\\]"),
        ([HEADER], (), "a header but no rows"),
        ([HEADER, *ROWS], ("joint_states.effort=tau1,tua2",), "no column 'tua2'. Did you mean"),
        ([HEADER, *ROWS], ("joint_states.effort=t*",), "matches 3 columns"),
        ([HEADER, *ROWS], ("joint_states.effort=tau* [furlong]",), "unknown unit 'furlong'"),
        ([HEADER, *ROWS], ("joints.effort=tau*",), "no such topic"),
        ([HEADER, *ROWS], ("joint_states.every=0",), "a count from 1"),
    ],
)
def test_bad_input_names_its_cause(read, lines, mapping, message):
    with pytest.raises(rd.InputError, match=message):
        joints(read(lines, *mapping))


def test_units_are_converted_and_other_words_in_brackets_are_counted(read):
    found = read(["time,q1 [mrad],q2 [rev],tau1 [N·cm],tau2 (motor)", *ROWS])
    assert joints(found) == pytest.approx(JOINTS * (1e-3, 2 * np.pi, 0.01, 1), abs=1e-5)
    assert found.counts == {"columns in the unknown unit 'motor', taken as SI": 1}


def test_a_current_is_no_effort_without_its_factor(read):
    lines = ["time,q1,q2,tau1,tau2 [mA]", *ROWS]
    with pytest.raises(rd.InputError, match=r"'tau2' is in 'ma'.*effort.elbow=tau2 \[0.001\]"):
        read(lines)
    found = read(lines, "joint_states.effort.elbow=tau2 [0.5]")
    assert joints(found) == pytest.approx(JOINTS * (1, 1, 1, 0.5), abs=1e-6)


def test_empty_optional_columns_and_notes_with_line_breaks(read):
    rows = [f'"a\n1,2",{row},,,,' for row in ROWS]
    found = read([f"note,{HEADER},dq1,dq2,u1,gyro_x", *rows])
    assert joints(found) == pytest.approx(JOINTS, abs=1e-6) and not found.counts
    assert set(found.series) == {"joint_states"}
    assert set(found.series["joint_states"].fields) == {"position", "effort"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("joint_states.every: 2\njoint_states: {every: 3}", "map.yaml:2: .* twice, also on line 1"),
        ("time:", "map.yaml:1: time: got null; name 1 column"),
    ],
)
def test_a_fault_in_a_mapping_file_is_named(read, tmp_path, text, message):
    (tmp_path / "map.yaml").write_text(text)
    with pytest.raises(rd.InputError, match=message):
        read([HEADER, *ROWS], str(tmp_path / "map.yaml"))


@pytest.mark.filterwarnings("error")
def test_an_absurd_value_counts_as_an_empty_cell(read):
    rows = [*ROWS[:9], "0.09,1e308,-3.4e38,1e308,-0.09", *ROWS[10:]]
    found = read([HEADER, *rows], "joint_states.effort=tau1 [10], tau2 [10]")
    assert joints(found) == pytest.approx(JOINTS * (1, 1, 10, 10), abs=1e-3)
    assert found.counts == {"joint_states: empty cells": 3}


def test_a_row_of_quotes_alone_is_empty(read):
    found = read([HEADER, *ROWS[:-1], "''", ROWS[-1]], end="")
    assert joints(found) == pytest.approx(JOINTS, abs=1e-6)
