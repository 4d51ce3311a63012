"""Input past each limit is refused, and the manual states the limits that the code has."""

import importlib
import re

import oversized
import pytest
from helpers import ROOT, stack

import robot_dynamics as rd


@pytest.mark.parametrize("name", oversized.CASES)
def test_input_past_a_limit_is_refused(tmp_path, name):
    case = oversized.CASES[name]
    path = oversized.write(tmp_path, case)
    with pytest.raises(rd.InputError, match=re.escape(case.message)):
        oversized.reader(path)()
    path.unlink()


@pytest.mark.slow
def test_the_longest_run_and_the_largest_team_are_not():
    assert stack({"duration": 36_000, "plant.rate": 20_000}).duration == 36_000
    assert len(stack({"robots": 200, "duration": 300}, "formation").robots) == 200


def test_a_robots_own_settings_count():
    team = {name: {"plant": {"rate": 20_000}} for name in "ab"}
    with pytest.raises(rd.InputError, match=r"plant.rate × robots is 1,440,000,000"):
        stack({"robots": team, "duration": 36_000})


ROWS = {
    "a YAML file": "core.files.yaml_file: MAX_BYTES/1e6 MAX_VALUES MAX_DEPTH",
    "a number in a scenario": "scenario.schema: LARGEST SMALLEST",
    "`duration`": "scenario.schema: MAX_DURATION/3600",
    "`robots`": "scenario.schema: MAX_ROBOTS",
    "`duration` × `plant.rate`": "scenario.size: MAX_PHYSICS_STEPS",
    "`duration` × `plant.truth_rate`": "scenario.size: MAX_LOG_ROWS",
    "`particles`": "scenario.size: MAX_PARTICLES",
    "a controller's `steps`": "scenario.size: MAX_HORIZON_STEPS",
    "`obstacles` × `steps`": "scenario.size: MAX_AVOIDANCES",
    "logged rows × states": "scenario.size: MAX_LOGGED",
    "`particles` × states, and `steps` × states²": "scenario.size: MAX_ENTRIES",
    "a run's folder": "results.storage: MAX_BYTES/1e6 MAX_RATIO",
    "`events`": "scenario.size: MAX_EVENTS",
    "a model of your own": "models.user.declaration: MAX_COORDINATES",
    "a URDF or xacro file": "core.files.xml_file: MAX_BYTES/1e6 MAX_ELEMENTS MAX_DEPTH",
    "a robot": "multibody.reading.urdf: MAX_LINKS MAX_COUPLED",
    "a robot in a scenario": "models.urdf.parameters: MAX_JOINTS",
    "an nv × nv matrix": "multibody.robot: MAX_DENSE",
    "a number in a URDF or MJCF file": "multibody.reading.elements: LARGEST",
    "xacro's expansion": "multibody.reading.xacro_process: MAX_STEPS MAX_INCLUDES",
    "xacro's process": "multibody.reading.xacro_process: MAX_EXPRESSION_SECONDS MAX_SECONDS"
    " MAX_MEMORY/1e6",
    "a mesh": "multibody.reading.mesh_file: MAX_BYTES/1e6",
    "a path or trajectory file": "core.files.table: MAX_BYTES/1e6 MAX_LINES",
    "a path": "planning.planar.path_file: MAX_LENGTH/1e3 MAX_CUSPS",
    "a trajectory's coordinates and time": "references.reference: MAX_VALUE",
    "a CSV file's line": "core.files.table: MAX_COLUMNS MAX_LINE",
    "a topic of a recording": "recording.readers.samples: MAX_VALUES",
    "a bag's chunk or message": "recording.readers.unpacking: MAX_BYTES/1e6",
    "a bag's `.zstd` file": "recording.readers.unpacking: MAX_RATIO",
}


@pytest.mark.parametrize("row", ROWS)
def test_the_page_gives_the_codes_figures(row):
    page = (ROOT / "docs" / "reference" / "limits.md").read_text(encoding="utf-8")
    cell = re.search(rf"^\| {re.escape(row)} \|(.*?)\|", page, re.MULTILINE)[1]
    stated = [float(n) for n in re.findall(r"\d[\d.]*(?:e-?\d+)?", cell.replace(",", ""))]
    home, *names = ROWS[row].replace(":", "").split()
    module = importlib.import_module(f"robot_dynamics.{home}")
    held = [getattr(module, n) / float(k or 1) for n, _, k in (n.partition("/") for n in names)]
    assert stated[: len(held)] == held
