"""The cache of compiled code, in real processes."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import robot_dynamics
from robot_dynamics.core.source_digest import imported_files

PACKAGE = Path(robot_dynamics.__file__).parent
KERNELS = """
from robot_dynamics.core.jit import kernel

@kernel
def double(values):
    values[0] *= 2
"""
# It doubles an array of each type named, and counts the compiles.
PROGRAM = """
import json, sys
import numpy as np
from kernels import double

{prelude}
for kind in sys.argv[1:]:
    values = np.full(1, 21, kind)
    double(values)
    assert values[0] == 42, (kind, values)
print(json.dumps(sum(double.stats.cache_misses.values())))
"""
KINDS = ("float64", "int16", "float32")


class Machine:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "caché"
        (folder / "kernels.py").write_text(KERNELS)
        self.environment = os.environ | {
            "ROBOT_DYNAMICS_CACHE": str(self.cache),
            "PYTHONPATH": str(PACKAGE.parent),
        }

    def start(self, *kinds, prelude=""):
        return subprocess.Popen(
            [sys.executable, "-B", "-c", PROGRAM.format(prelude=prelude), *kinds],
            cwd=self.folder, env=self.environment, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        )  # fmt: skip

    def compiles(self, *kinds, prelude=""):
        """Return how many kernels a new process had to compile."""
        process = self.start(*kinds, prelude=prelude)
        out, self.said = process.communicate(timeout=300)
        assert process.returncode == 0, self.said
        return json.loads(out)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_processes_that_compile_at_once_each_leave_their_own_code(machine):
    # Each stops before its first file appears, so all have decided where to write by then.
    prelude = """
from pathlib import Path
replace = Path.replace
def wait(*arguments):
    Path.replace = replace
    print("ready", flush=True)
    sys.stdin.read()
    replace(*arguments)
Path.replace = wait
"""
    processes = [machine.start(kind, prelude=prelude) for kind in (*KINDS[:2], KINDS[0])]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    assert [process.communicate("", timeout=300) for process in processes] == [("1\n", "")] * 3
    assert machine.compiles(*KINDS[:2]) == 0


# The process compiles one kernel, and then needs another, which its worker has begun.
WORKER = """
import os
from numba.core import event
from robot_dynamics.core import jit
from robot_dynamics.core.compiler.workers import on_all_cores

os.sched_getaffinity = lambda _: {{0, 1}}
parent, (begun, begin) = os.getpid(), os.pipe()

class InWorker(event.Listener):
    def on_start(self, _):
        if os.getpid() != parent:
            os.write(begin, b".")
            {fate}
    def on_end(self, _):
        pass

event.register("numba:compile", InWorker())
jit.expect(lambda: double(np.ones(1, "int16")))
with on_all_cores():
    double(np.ones(1))
    os.read(begun, 1)
    double(np.ones(1, "int16"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
@pytest.mark.parametrize(("fate", "own"), [("pass", 1), ("os.kill(os.getpid(), 9)", 2)])
def test_a_worker_spares_its_parent_a_kernel_unless_it_is_killed(machine, fate, own):
    assert machine.compiles(*KINDS[:2], prelude=WORKER.format(fate=fate)) == own
    assert machine.said == "" and len([*machine.cache.glob("*/*")]) == 2


def test_damaged_files_are_compiled_again_and_so_is_an_edited_kernel(machine):
    assert machine.compiles(*KINDS) == 3
    empty, cut, holed = machine.cache.glob("*/*")
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-1000])
    data = holed.read_bytes()
    holed.write_bytes(data[:1000] + bytes(1000) + data[2000:])
    assert machine.compiles(*KINDS) == 3
    assert machine.compiles(*KINDS) == 0
    (machine.folder / "kernels.py").write_text(KERNELS.replace("*= 2", "+= 21"))
    assert machine.compiles(KINDS[0]) == 1


def test_an_edit_of_any_file_that_a_kernel_imports_compiles_it_again(machine):
    copy = shutil.copytree(PACKAGE, machine.folder / "robot_dynamics")
    (copy / "factors.py").write_text("FACTOR = 2\n")
    (copy / "between.py").write_text("from robot_dynamics.factors import (\n    FACTOR,\n)\n")
    kernels = KERNELS.replace("*= 2", "*= between.FACTOR")
    (machine.folder / "kernels.py").write_text(f"from robot_dynamics import between{kernels}")
    assert machine.compiles(KINDS[0]) == 1
    (copy / "core" / "registry.py").write_text("")
    assert machine.compiles(KINDS[0]) == 0
    (copy / "factors.py").write_text("FACTOR = 3\n")
    assert "[63.]" in machine.start(KINDS[0]).communicate(timeout=300)[1]


def test_the_cache_sees_every_import_that_python_does():
    for file in set(PACKAGE.rglob("*.py")) - set(PACKAGE.rglob("__*__.py")):
        names = []
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ImportFrom):
                names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            elif isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
        paths = {PACKAGE.parent / f"{name.replace('.', '/')}.py" for name in names}
        assert set(map(str, filter(Path.is_file, paths))) <= imported_files(str(file)), file


def test_a_full_disk_costs_a_warning_and_leaves_no_stub(machine):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert machine.compiles(*KINDS[:2], prelude=full) == 2
    assert machine.said.count("warning") == 1 and "Set ROBOT_DYNAMICS_CACHE" in machine.said
    assert not [*machine.cache.glob("*/*")]


def test_an_unwritable_cache_costs_one_warning(machine):
    machine.cache.touch()  # A file in the way stops root too.
    assert machine.compiles(*KINDS[:2]) == 2
    assert machine.said.count("warning") == 1
    assert "Every process will compile it again" in machine.said


def test_a_user_without_a_home_leaves_nothing_in_the_working_directory(machine):
    for name in ("HOME", "XDG_CACHE_HOME", "ROBOT_DYNAMICS_CACHE"):
        machine.environment.pop(name, None)
    (machine.folder / "kernels.py").write_text(
        f"import pwd\npwd.getpwuid = {{}}.__getitem__{KERNELS}"
    )
    assert machine.compiles(KINDS[0]) == 1
    assert "no home" in machine.said
    assert {path.name for path in machine.folder.iterdir()} == {"kernels.py"}
