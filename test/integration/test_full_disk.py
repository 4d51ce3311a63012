"""Runs on a small file system, which also holds their temporary files."""

import json

import pytest
from helpers import need_namespace, robot

from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.results.log import Log

SCRIPT = """
mkdir disk && mount -t tmpfs -o size=$0 tmpfs disk || exit 9
TMPDIR=$PWD/disk "$@" --out disk/out; status=$?
cp -r disk/out out; exit $status
"""


def fly(python, size, *words):
    need_namespace("--mount")
    under = "unshare", "--map-root-user", "--mount", "sh", "-c", SCRIPT, size
    program = python("-m", "robot_dynamics", *words, "--json", under=under).wait()
    verdict = next(line for line in program.output.splitlines() if line.startswith('{"passed"'))
    assert json.loads(verdict)["passed"]
    return program


@pytest.mark.parametrize(
    "command", [("sim",), pytest.param(("run", "--lockstep"), marks=pytest.mark.slow)], ids=str
)
def test_the_bag_loses_its_tail_and_the_run_is_judged_whole(python, command):
    program = fly(python, "2m", *command, "quadrotor_figure8", "--set", "duration=8")
    assert "the bag ends early (No space left on device)" in program.output
    assert 1 < read_recording(program.out, robot()).series["imu"].time[-1] < 7
    assert program.log().passed and (program.out / "report.html").exists()


@pytest.mark.parametrize(
    ("size", "command"),
    [
        ("200k", ("sim", "--csv")),
        pytest.param("16k", ("sim", "--csv"), marks=pytest.mark.slow),
        pytest.param("200k", ("run", "--lockstep"), marks=pytest.mark.slow),
        pytest.param("32k", ("run", "--lockstep"), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_with_no_room_for_the_log_either_the_verdict_still_comes(python, size, command):
    program = fly(python, size, *command, "quadrotor_figure8", "--set", "duration=8")
    assert "log.npz" in program.output and "No space left on device" in program.output
    assert not (program.out / "report.html").exists()
    if size == "200k":
        assert 0 < Log.load(program.out).time[-1] < 8
