"""Holding xacro to limits. This changes the whole process, so it is for xacro's own."""

from __future__ import annotations

import io
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.dom import minidom

from robot_dynamics.core.files import xml_file, yaml_file
from robot_dynamics.core.files.text import read_text

MAX_STEPS = 30_000  # Elements that are copied or included, and expressions.
_STEPS_A_CALL = 8  # of a macro, which takes as long as so many elements
MAX_INCLUDES = 20  # within each other
MAX_EXPRESSION_SECONDS, MAX_SECONDS = 0.5, 10  # of processor time
MAX_MEMORY = 400_000_000  # [bytes]


class Refusal(BaseException):
    """No Exception, since xacro catches those and sometimes carries on."""


def impose(xacro: Any) -> Callable[[int, Any], None]:
    """Count xacro's work, so that a blow-up ends early, and on any machine at the same place.

    Return the function that counts further steps, and the text that they make.
    """
    steps = letters = 0
    evaluate, copy = xacro.eval_text, minidom._clone_node  # type: ignore[attr-defined]

    def spend(count: int, text: Any) -> None:
        nonlocal steps, letters
        steps, letters = steps + count, letters + (len(text) if isinstance(text, str) else 0)
        if steps > MAX_STEPS or letters > xml_file.MAX_BYTES:
            limit = f"{MAX_STEPS:,} steps or {xml_file.MAX_BYTES / 1e6:g} MB"
            raise Refusal(
                f"its macros expand past the limit of {limit}. Look for one that calls itself, or"
                " expand the file with the xacro command first"
            )

    def copied(node: Any, *context: Any) -> Any:
        values = [value for _, value in node.attributes.items()] if node.attributes else []
        count = _STEPS_A_CALL if node.nodeName == "xacro:macro" else node.nodeType != node.TEXT_NODE
        spend(count, node.nodeValue or "".join(values))
        return copy(node, *context)

    def evaluated(text: str, symbols: Any) -> Any:
        if "$" not in text:
            return evaluate(text, symbols)
        spend(text.count("$"), text)
        before = _allow(MAX_EXPRESSION_SECONDS)
        try:
            value = evaluate(text, symbols)
        finally:
            _allow(before)
        spend(0, value)
        return value

    def opened(name: str) -> io.StringIO:
        """What load_yaml reads is held to the size limits of our own YAML."""
        _allow(0.0)
        text = read_text(Path(name), yaml_file.MAX_BYTES)
        yaml_file.parse_yaml(text, name, lenient=True)
        return io.StringIO(text)

    xacro.eval_text, xacro.open = evaluated, opened
    minidom._clone_node = copied  # type: ignore[attr-defined]
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for kind, most in ((resource.RLIMIT_CPU, MAX_SECONDS), (resource.RLIMIT_DATA, MAX_MEMORY)):
            if not 0 <= resource.getrlimit(kind)[1] < most:
                resource.setrlimit(kind, (most, most))
    return spend


def _allow(seconds: float) -> float:
    """End the process after this much processor time, or for 0 never. Return what was left."""
    return 0.0 if sys.platform == "win32" else signal.setitimer(signal.ITIMER_PROF, seconds)[0]
