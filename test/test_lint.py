"""`make lint` holds the design. Each test plants faults in a copy of the source."""

import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

MODEL_CLASSES = (sys.executable, ROOT / "lint" / "model_classes.py")
IMPORTS = (sys.executable, "-c", "from importlinter.cli import lint_imports; exit(lint_imports())")


@pytest.fixture
def lint(tmp_path):
    """Return a function that adds files to the package, runs a linter, and gives its complaint."""
    package = tmp_path / "robot_dynamics"
    shutil.copytree(ROOT / "robot_dynamics", package, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    def run(command, files):
        for name, text in files.items():
            (package / name).write_text(text)
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return " ".join((done.stdout + done.stderr).split()) if done.returncode else ""

    return run


def test_a_models_class_may_be_tested_only_in_models_and_robots(lint):
    files = {
        "view/a.py": "isinstance(model, (int, Quadruped))",
        "plant/b.py": "issubclass(kind, model.Urdf)",
        "ros/c.py": "from x import Pendulum as Rod\ntype(model) is Rod",
        "robots/d.py": "isinstance(model, Urdf)",
        "view/e.py": "isinstance(signal, Odometry)",
    }
    complaint = lint(MODEL_CLASSES, files)
    assert complaint.count("tests for") == 3
    assert all(f"{place}: tests for" in complaint for place in ("a.py:1", "b.py:1", "c.py:2"))


def test_circles_and_imports_from_a_family_are_refused(lint):
    pytest.importorskip("importlinter", reason="it comes with the extra 'lint'")
    files = {
        "cli/a.py": "def main():\n    import robot_dynamics.cli.b",
        "cli/b.py": "import robot_dynamics.cli.a",
        "cli/c.py": "from robot_dynamics import __version__",
        "view/d.py": "from robot_dynamics.robots.multirotor import quadrotor",
    }
    complaint = lint(IMPORTS, files)
    assert "No cycles are allowed in robot_dynamics.cli" in complaint
    assert "would close a circle BROKEN" in complaint
    assert "Only the registry names a family BROKEN" in complaint
