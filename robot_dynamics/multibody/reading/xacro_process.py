"""The child process that runs xacro within limits.

Xacro has no hooks, so this replaces its `parse`, `eval_all`, `eval_text` and `open`. That and the
resource limits change the whole process, which is why `xacro_file.py` starts one for it.
"""

from __future__ import annotations

import io
import json
import os
import re
import signal
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from xml.dom import minidom
from xml.etree.ElementTree import tostring

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.files import yaml_file
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.xml_file import MAX_BYTES, read_xml
from robot_dynamics.multibody.reading.packages import find_package

MAX_STEPS = 30_000  # Elements that are included or that a macro makes, and expressions.
MAX_INCLUDES = 20  # within each other
MAX_EXPRESSION_SECONDS, MAX_SECONDS = 0.5, 10  # of processor time
MAX_MEMORY = 400_000_000  # [bytes]
PLACE = "robot_dynamics_place"  # The attribute that takes an element's file and line through xacro.
_STEPS_PER_CALL, _STEPS_PER_FILE = 8, 10  # Each takes as long as this many elements.


class _LimitExceeded(BaseException):
    """This is no Exception, since xacro catches those and sometimes carries on."""


class _Expansion:
    """One run of xacro. It counts steps, so that any machine stops a blow-up at the same place."""

    def __init__(self, file: str, packages: dict[str, str]) -> None:
        def find(name: str) -> str:
            """Without its package, a mesh is merely missing."""
            return str(find_package(name, Path(file), packages) or f"package://{name}")

        # Xacro asks ROS's package index for $(find …). We answer in its place, with or without ROS.
        index: Any = SimpleNamespace(get_package_share_directory=find)
        sys.modules["ament_index_python"] = sys.modules["ament_index_python.packages"] = index
        import xacro

        self._xacro, self._eval_all, self._eval_text = xacro, xacro.eval_all, xacro.eval_text
        xacro.parse, xacro.open = self._parse, _open_yaml
        xacro.eval_all, xacro.eval_text = self._evaluate_element, self._evaluate_text
        self._file = self._current_place = file
        self._files: list[str] = []
        self._places: list[str] = []
        self._words: set[str] = set()  # All that the files hold; an argument must be among them.
        self._declared: set[str] = set()  # The names of each <xacro:arg>.
        self._steps = self._characters = 0

    def run(self, arguments: dict[str, str]) -> dict[str, Any]:
        """Return the expanded text, its elements' places, and the files read; or an error."""
        try:
            text = self._xacro.process_file(self._file, mappings=arguments).toxml()
        except InputError as error:
            return {"error": str(error)}
        except (Exception, _LimitExceeded) as error:
            stopped = f"{self._current_place}: xacro stopped at or after this element"
            return {"error": f"{stopped}: {_explain(error)}."}
        for name in sorted(set(arguments) - self._words):
            fix = choices(name, sorted(self._declared))
            return {"error": f"{self._file} has no argument '{name}'. {fix}"}
        if len(text) > MAX_BYTES:
            return {
                "error": f"{self._file} expands to more than the limit of {MAX_BYTES / 1e6:g} MB."
            }
        return {
            "text": text,
            "places": self._places,
            "files": self._files + self._xacro.all_includes,
        }

    def _count(self, steps: int, text: Any) -> None:
        self._steps += steps
        self._characters += len(text) if isinstance(text, str) else 0
        if self._steps > MAX_STEPS or self._characters > MAX_BYTES:
            raise _LimitExceeded(
                f"its macros expand past the limit of {MAX_STEPS:,} steps or {MAX_BYTES / 1e6:g}"
                " MB. Look for one that calls itself, or expand the file with the xacro command"
                " first"
            )

    def _parse(self, _: Any, filename: str) -> Any:
        """Read a file with our own XML reader, and mark each element with its place."""
        self._files.append(filename)
        if len(self._xacro.filestack) > MAX_INCLUDES + 1:
            raise _LimitExceeded(
                f"includes are nested deeper than the limit of {MAX_INCLUDES}, at {filename}."
                " Look for a file that includes itself"
            )
        if not os.path.exists(filename):  # As xacro does, for the sake of optional includes.
            self._xacro.filestack.pop()
            problem = f"there is no file {filename}"
            if package := re.search(r"package://([^/]+)", filename):
                problem = f"found no package '{package[1]}'. Source its workspace, or name its"
                problem += " folder under 'packages'"
            raise self._xacro.XacroException(problem, exc=OSError())
        root = read_xml(Path(filename))
        nodes: list[Any] = list(root.iter())
        self._count(_STEPS_PER_FILE + len(nodes), "")
        self._count(0, text := tostring(root, encoding="unicode"))
        self._words.update(re.findall(r"[\w.-]+", text))
        self._declared.update(node.get("name", "") for node in root.iter("xacro:arg"))
        names = (name for node in nodes for name in (node.tag, *node.attrib) if ":" in name)
        for prefix in {name.partition(":")[0] for name in names} - {"xml", "xmlns"}:
            root.attrib.setdefault(f"xmlns:{prefix}", prefix)
        for node in nodes:
            if not node.tag.startswith("xacro:"):
                node.set(PLACE, str(len(self._places)))
                self._places.append(node.place)
        return minidom.parseString(tostring(root, encoding="unicode"))

    def _evaluate_element(self, node: Any, *context: Any) -> None:
        if node.hasAttribute(PLACE):
            self._current_place = self._places[int(node.getAttribute(PLACE))]
        if self._xacro.macrostack:  # Any other element was counted with its file.
            self._count(_STEPS_PER_CALL if node.tagName == "xacro:macro" else 1, "")
        self._eval_all(node, *context)

    def _evaluate_text(self, text: str, symbols: Any) -> Any:
        if "$" not in text:
            self._count(0, text if self._xacro.macrostack else "")
            return self._eval_text(text, symbols)
        self._count(text.count("$"), text)
        before = _set_cpu_timer(MAX_EXPRESSION_SECONDS)
        try:
            value = self._eval_text(text, symbols)
        finally:
            _set_cpu_timer(before)
        self._count(0, value)
        return value


def _open_yaml(name: str) -> io.StringIO:
    """Hold what `xacro.load_yaml` reads to the size limits of our own YAML."""
    _set_cpu_timer(0.0)
    text = read_text(Path(name), yaml_file.MAX_BYTES)
    yaml_file.parse_yaml(text, name, check_only=True)
    return io.StringIO(text)


def _set_cpu_timer(seconds: float) -> float:
    """End the process after this much processor time, or for 0 never. Return what was left."""
    return 0.0 if sys.platform == "win32" else signal.setitimer(signal.ITIMER_PROF, seconds)[0]


def _explain(error: BaseException) -> str:
    cause = " ".join(str(error).split())[:400].rstrip(".")
    if isinstance(error, RecursionError) or "recursion depth" in cause:
        return "its macros expand without end. Look for one that calls itself"
    if isinstance(getattr(error, "exc", error), MemoryError):
        return f"it needs more than the limit of {MAX_MEMORY / 1e6:g} MB. {cause}"
    return cause + ". Give it under 'xacro_args'" * ("Undefined substitution argument" in cause)


def serve() -> None:
    """Answer the request on standard input, as one line of JSON."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for kind, most in ((resource.RLIMIT_CPU, MAX_SECONDS), (resource.RLIMIT_DATA, MAX_MEMORY)):
            if not 0 <= resource.getrlimit(kind)[1] < most:
                resource.setrlimit(kind, (most, most))
    file, arguments, packages = json.load(sys.stdin)
    print("\n" + json.dumps(_Expansion(file, packages).run(arguments)))
