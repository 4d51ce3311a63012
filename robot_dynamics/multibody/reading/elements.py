"""The values in a URDF's elements, as people and exporters write them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.xml_file import Node
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Array

LARGEST = 1e9  # of any number but a limit
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.I | re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(slots=True)
class Element:
    """An element inside `owner`, such as "joint 'elbow'", which its errors name."""

    node: Node
    owner: str

    def fault(self, problem: str) -> InputError:
        return InputError(f"{self.node.place}: {self.owner} {problem}")

    def all(self, *tags: str) -> Iterator[Element]:
        for child in self.node:
            if child.tag in tags and isinstance(child, Node):
                yield Element(child, self.owner)

    def optional(self, tag: str) -> Element | None:
        """Return the first child with this tag, which is the one that ROS reads."""
        found = self.node.find(tag)
        return Element(found, self.owner) if isinstance(found, Node) else None

    def content(self, path: str) -> Element | None:
        """Return <mu1>0.5</mu1> in its other form, <mu1 value="0.5"/>; None if absent or empty."""
        for node in self.node.findall(path)[-1:]:
            found = Node(node.tag, {"value": (node.text or "").strip(), **node.attrib})
            found.place = node.place if isinstance(node, Node) else self.node.place
            return Element(found, self.owner) if found.get("value") else None
        return None

    def child(self, tag: str) -> Element:
        if found := self.optional(tag):
            return found
        raise self.fault(f"has no <{tag}> in its <{self.node.tag}>. Add one.")

    def text(self, name: str) -> str:
        if value := self.node.get(name, "").strip():
            return value
        raise self.fault(f'has no {name} in its <{self.node.tag}>. Add {name}="…".')

    def number(
        self, name: str, default: float | None = None, signed: bool = True, limit: bool = False
    ) -> float:
        given = None if default is None else (default,)
        return self._values(name, 1, given, signed, limit)[0]

    def numbers(
        self, name: str, count: int, default: tuple[float, ...] | None = None, signed: bool = True
    ) -> Array:
        """Return an attribute's numbers."""
        return np.array(self._values(name, count, default, signed), dtype=np.float64)

    def origin(self) -> Array:
        """Return the pose that its <origin> gives."""
        origin, zero = self.optional("origin"), (0.0, 0.0, 0.0)
        if origin is None:
            return np.eye(4)
        T = pose_of(origin._values("xyz", 3, zero), origin._values("rpy", 3, zero))
        if "quat_xyzw" in origin.node.attrib:  # URDF 1.1
            q = origin.numbers("quat_xyzw", 4)
            if not np.linalg.norm(q) > 1e-12:
                raise origin.fault("has a zero quaternion. For no rotation, write 0 0 0 1.")
            T = pose_of(T[:3, 3], q / np.linalg.norm(q))
        return T

    def _values(
        self,
        name: str,
        count: int,
        default: tuple[float, ...] | None,
        signed: bool = True,
        limit: bool = False,
    ) -> Sequence[float]:
        """Only a `limit` may be infinite."""
        words = self.node.get(name, "").split()
        if default is not None and not words:
            return default
        if len(words) != count or not all(map(_NUMBER.fullmatch, words)):
            words = self._tidied(name, count)
        values = list(map(float, words))
        if not limit and max(map(abs, values)) > LARGEST:
            raise self._misread(name, f", which is beyond {LARGEST:g}. Check its unit.")
        if not signed and min(values) < 0:
            raise self._misread(name, ", which cannot be negative. Check its sign.")
        return values

    def _tidied(self, name: str, count: int) -> list[str]:
        """Return numbers that were written with commas, semicolons or a typeset minus."""
        text = self.text(name)
        words = [word.strip(",") for word in text.replace("−", "-").replace(";", " ").split()]
        words = [word for word in words if word]
        if len(words) != count:
            words = [part for word in words for part in word.split(",")] if len(words) < 2 else []
        elif ambiguous := next(filter(_THOUSANDS.fullmatch, words), None) if count == 1 else None:
            either = f"{ambiguous.replace(',', '.')} or {ambiguous.replace(',', '')}"
            raise self._misread(name, f", whose comma can be read two ways. Write {either}.")
        words = [word.replace(",", ".") for word in words]
        if len(words) != count or not all(map(_NUMBER.fullmatch, words)):
            wanted = "a number" if count == 1 else f"{count} numbers with spaces between them"
            raise self._misread(name, f". Write {wanted}, in SI units and with a decimal point.")
        return words

    def _misread(self, name: str, problem: str) -> InputError:
        return self.fault(f"has <{self.node.tag} {name}={show(self.text(name))}>{problem}")
