"""Expanding xacro. It runs in a process of its own, since macros can take any time and memory."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.files.xml_file import MAX_BYTES, Node, parse_xml, read_xml
from robot_dynamics.multibody.reading import xacro_limits as limits
from robot_dynamics.multibody.reading.packages import find_package

_PLACE = "robot_dynamics_place"  # The attribute that takes an element's place through xacro.
_STEPS_A_FILE = 10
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
    if not answer or times != _times(answer["files"]):
        answer = _ask(request, path)
        _answers[request] = answer, _times(answer["files"])
    root = parse_xml(answer["text"], str(path))
    for node in root.iter():
        assert isinstance(node, Node)
        index = node.attrib.pop(_PLACE, None)
        node.place = str(path) if index is None else answer["places"][int(index)]
    return root


def _as_argument(value: Any) -> str:
    """Spell a value as on xacro's command line. YAML reads an empty one as null."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _times(files: list[str]) -> list[int]:
    return [os.stat(file).st_mtime_ns if os.path.exists(file) else 0 for file in files]


def _ask(request: str, path: Path) -> dict[str, Any]:
    # Python puts the working directory first on its path, where a stranger's xacro.py would run.
    code = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as module; module.serve()"
    folders = (*filter(None, sys.path), str(Path(__file__).parents[3]))
    try:
        printed = subprocess.check_output(
            (sys.executable, "-c", code, *folders),
            input=request.encode(),
            stderr=subprocess.DEVNULL,
            timeout=10 * limits.MAX_SECONDS,
        )
    except subprocess.SubprocessError:
        raise InputError(
            f"{path}: xacro did not finish within the limits of {limits.MAX_EXPRESSION_SECONDS} s"
            f" for an expression, {limits.MAX_SECONDS} s and {limits.MAX_MEMORY / 1e6:g} MB. Look"
            " for a huge number or a loop in its expressions."
        ) from None
    answer: dict[str, Any] = json.loads(printed.splitlines()[-1])
    if "error" in answer:
        raise InputError(answer["error"])
    return answer


def _answer(file: str, arguments: dict[str, str], packages: dict[str, str]) -> dict[str, Any]:
    """Run xacro with our own ways to read a file and to find a package."""
    from xml.dom import minidom

    import xacro
    from xacro import substitution_args

    files: list[str] = []
    places: list[str] = []
    words: set[str] = set()
    declared: set[str] = set()
    current, spend = file, limits.impose(xacro)

    def parse(_: Any, filename: str) -> Any:
        files.append(filename)
        if len(xacro.filestack) > limits.MAX_INCLUDES + 1:
            raise limits.Refusal(
                f"includes are nested deeper than the limit of {limits.MAX_INCLUDES}, at"
                f" {filename}. Look for a file that includes itself"
            )
        if not os.path.exists(filename):  # As xacro does, for the sake of optional includes.
            xacro.filestack.pop()
            problem = f"there is no file {filename}"
            if package := re.search(r"package://([^/]+)", filename):
                problem = f"found no package '{package[1]}'. Source its workspace, or name its"
                problem += " folder under 'packages'"
            raise xacro.XacroException(problem, exc=OSError())
        root = read_xml(Path(filename))
        nodes: list[Any] = list(root.iter())
        spend(_STEPS_A_FILE + len(nodes), "")
        spend(0, text := tostring(root, encoding="unicode"))
        words.update(re.findall(r"[\w.-]+", text))
        names = (name for node in nodes for name in (node.tag, *node.attrib) if ":" in name)
        for prefix in {name.partition(":")[0] for name in names} - {"xml", "xmlns"}:
            root.attrib.setdefault(f"xmlns:{prefix}", prefix)
        for node in nodes:
            declared.update([node.get("name", "")] * (node.tag == "xacro:arg"))
            if not node.tag.startswith("xacro:"):
                node.set(_PLACE, str(len(places)))
                places.append(node.place)
        return minidom.parseString(tostring(root, encoding="unicode"))

    def find(name: str) -> str:
        """Without its package, a mesh is merely missing."""
        return str(find_package(name, Path(file), packages) or f"package://{name}")

    def evaluate(node: Any, *context: Any) -> None:
        nonlocal current
        if node.hasAttribute(_PLACE):
            current = places[int(node.getAttribute(_PLACE))]
        evaluate_all(node, *context)

    evaluate_all, xacro.eval_all = xacro.eval_all, evaluate
    xacro.parse, substitution_args._eval_find = parse, find
    try:
        document = xacro.process_file(file, mappings=arguments)
    except InputError as error:
        return {"error": str(error)}
    except (Exception, limits.Refusal) as error:
        cause = " ".join(str(error).split())[:400].rstrip(".")
        if isinstance(error, RecursionError) or "recursion depth" in cause:
            cause = "its macros expand without end. Look for one that calls itself"
        elif isinstance(getattr(error, "exc", error), MemoryError):
            cause = f"it needs more than the limit of {limits.MAX_MEMORY / 1e6:g} MB. {cause}"
        fix = ". Give it under 'xacro_args'" * ("Undefined substitution argument" in cause)
        return {"error": f"{current}: xacro stopped at or after this element: {cause}{fix}."}
    for name in sorted(set(arguments) - words):
        return {"error": f"{file} has no argument '{name}'. {choices(name, sorted(declared))}"}
    text = document.toxml()
    if len(text) > MAX_BYTES:
        return {"error": f"{file} expands to more than the limit of {MAX_BYTES / 1e6:g} MB."}
    return {"text": text, "places": places, "files": files + xacro.all_includes}


def serve() -> None:
    """Answer the request on standard input. This is all that xacro's process does."""
    print("\n" + json.dumps(_answer(*json.load(sys.stdin))))
