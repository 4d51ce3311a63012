"""Run the examples on a page of the manual, by the rules in docs/architecture.md."""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from helpers import ROOT

import robot_dynamics as rd
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load

_FENCE = re.compile(r"^( *)```(\w*) *(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
_NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?")
_WATCHED = re.compile(r"--view\b|^robot-dynamics view|duration=null")  # These wait for the user.
_PROGRAMS = {"robot-dynamics": [sys.executable, "-m", "robot_dynamics"], "python": [sys.executable]}


@dataclass
class Block:
    language: str
    tag: str  # The word after the language.
    text: str
    line: int

    @property
    def file(self):
        """The name that a comment in its first line gives it."""
        named = re.match(r"(?:#|<!--) ([\w./-]+\.\w+)(?: -->)?\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else ()
        ours = (line for line in lines if line.partition(" ")[0] in _PROGRAMS)
        return [line for line in ours if not _WATCHED.search(line)]

    @property
    def is_slow(self):
        return self.tag == "slow" or (self.tag != "manual" and bool(self.commands))


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            found[2],
            found[3],
            re.sub(f"(?m)^{found[1]}", "", found[4]),
            text.count("\n", 0, found.start()) + 1,
        )
        for found in _FENCE.finditer(text)
    ]


def run(page, folder, monkeypatch, slow):
    """Run a page's blocks in order in an empty folder, and check each `text output` block."""
    for shipped in ("examples", "config"):
        (folder / shipped).symlink_to(ROOT / shipped)
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, page.stem, module := types.ModuleType(page.stem))
    printed = None
    try:
        for block in blocks(page):
            if block.tag == "output":
                assert printed is None or shows(printed, block.text), (
                    f"{page.name}:{block.line} shows\n{block.text}\nbut it printed\n{printed}"
                )
            elif block.tag == "manual" or (block.is_slow and not slow):
                printed = None
            else:
                printed = _run_block(block, page, vars(module))
    finally:  # Another page may have a file of the same name.
        for file in folder.glob("*.py"):
            sys.modules.pop(file.stem, None)


def _run_block(block, page, names):
    if block.file and block.file.startswith(("examples/", "config/")):
        assert block.text.partition("\n")[2] == Path(block.file).read_text(encoding="utf-8")
    elif block.file:
        Path(block.file).parent.mkdir(parents=True, exist_ok=True)
        Path(block.file).write_text(block.text, encoding="utf-8")
        if block.language == "python":
            compile(block.text, block.file, "exec")
    elif block.language == "python":
        code = compile("\n" * block.line + block.text, page, "exec", dont_inherit=True)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        return printed.getvalue()
    elif block.language == "yaml" and block.tag:
        build(load(block.tag, yaml.safe_load(block.text)))
    elif block.language == "yaml":
        Path("unnamed.yaml").write_text(block.text, encoding="utf-8")
        log = rd.simulate("unnamed.yaml")
        assert log.passed, f"{page.name}:{block.line}: {log.summary}"
    elif block.commands:
        return "".join(map(_run_command, block.commands))
    return None


def _run_command(line):
    program, *words = shlex.split(line, comments=True)
    if words[0] == "run":
        pytest.importorskip("rclpy")
        words += [flag for flag in ("--isolated", "--lockstep") if flag not in words]
    done = subprocess.run(
        [*_PROGRAMS[program], *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"COLUMNS": "110"},
    )
    status = re.search(r"# exits with (\d+)", line)
    assert done.returncode == (int(status[1]) if status else 0), f"{line}\n{done.stdout}"
    return done.stdout


def shows(printed, shown):
    """Tell whether each shown line was printed, in order, with its numbers within 30%."""
    lines = iter(printed.splitlines())
    wanted = (line for line in shown.splitlines() if line.strip() not in ("", "..."))
    return all(any(_alike(line, other) for other in lines) for line in wanted)


def _alike(shown, printed):
    words = ("".join(_NUMBER.sub("#", line).split()) for line in (shown, printed))
    numbers = ([float(n) for n in _NUMBER.findall(line)] for line in (shown, printed))
    return next(words) == next(words) and pytest.approx(next(numbers), rel=0.3) == next(numbers)
