"""Expanding xacro. It runs in a process of its own, since macros can take any time and memory."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.xml_file import Node, parse_xml
from robot_dynamics.multibody.reading import xacro_process as child

# By request: the answer, and when each file that it read was last changed.
_answers: dict[str, tuple[dict[str, Any], list[int]]] = {}


def is_xacro(root: Node) -> bool:
    """Tell whether a document has anything to expand."""
    return any(
        node.tag.startswith("xacro:") or any("${" in v or "$(" in v for v in node.attrib.values())
        for node in root.iter()
    )


def expand(path: Path, arguments: Mapping[str, Any], packages: Mapping[str, str]) -> Node:
    """Return the expanded document. Its elements have their places in the xacro files."""
    texts = {name: _as_argument(value) for name, value in arguments.items()}
    request = json.dumps([str(path), texts, dict(packages)])
    answer, times = _answers.get(request, ({}, []))
    if not answer or times != _modification_times(answer["files"]):
        answer = _run_xacro(request, path)
        _answers[request] = answer, _modification_times(answer["files"])
    root = parse_xml(answer["text"], str(path))
    for node in root.iter():
        assert isinstance(node, Node)
        index = node.attrib.pop(child.PLACE, None)
        node.place = str(path) if index is None else answer["places"][int(index)]
    return root


def _as_argument(value: Any) -> str:
    """Spell a value as on xacro's command line. YAML reads an empty one as null."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _modification_times(files: list[str]) -> list[int]:
    return [os.stat(file).st_mtime_ns if os.path.exists(file) else 0 for file in files]


def _run_xacro(request: str, path: Path) -> dict[str, Any]:
    # Python puts the working directory first on its path, where a stranger's xacro.py would run.
    code = f"import sys; sys.path[:] = sys.argv[1:]; import {child.__name__} as m; m.serve()"
    folders = (*filter(None, sys.path), str(Path(__file__).parents[3]))
    try:
        printed = subprocess.check_output(
            (sys.executable, "-c", code, *folders),
            input=request.encode(),
            stderr=subprocess.DEVNULL,
            timeout=10 * child.MAX_SECONDS,
        )
    except subprocess.SubprocessError:
        raise InputError(
            f"{path}: xacro did not finish within the limits of {child.MAX_EXPRESSION_SECONDS} s"
            f" for an expression, {child.MAX_SECONDS} s and {child.MAX_MEMORY / 1e6:g} MB. Look"
            " for a huge number or a loop in its expressions."
        ) from None
    answer: dict[str, Any] = json.loads(printed.splitlines()[-1])
    if "error" in answer:
        raise InputError(answer["error"])
    return answer
