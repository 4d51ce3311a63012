"""The values that one key takes in a sweep, as `--vary` and `--find` write them."""

from __future__ import annotations

import json
import math
import re
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.yaml_file import parse_yaml

_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?::\s*(\d{{0,30}})\s*(log)?)?")
_NORMAL = re.compile(rf"{_NUMBER}(?:\+-|±){_NUMBER}")
_FORMS = "Write KEY=1,2,5 or KEY=0..8:5 for a grid, and KEY=0..8 or KEY=4+-0.5 for samples."


@dataclass(frozen=True)
class Axis:
    """A list of values, a range with or without a count, or a normal distribution."""

    key: str
    listed: tuple[Any, ...] = ()
    ends: tuple[float, float] = (0.0, 0.0)  # Of a normal one: its mean and standard deviation.
    count: int = 0  # Zero if its values are drawn at random.
    log: bool = False
    normal: bool = False

    def grid(self) -> list[Any]:
        """Return the values of an axis that has a count."""
        space = np.geomspace if self.log else np.linspace
        return list(self.listed or map(rounded, space(*self.ends, self.count)))

    def draw(self, count: int, seed: int) -> list[float]:
        """Return random values, which do not depend on the other axes."""
        random = np.random.default_rng((seed, zlib.crc32(self.key.encode())))
        if self.normal:
            values = random.normal(*self.ends, count)
        elif self.log:
            values = np.exp(random.uniform(math.log(self.ends[0]), math.log(self.ends[1]), count))
        else:
            values = random.uniform(*self.ends, count)
        return list(map(rounded, values))


def parse_axis(assignment: str) -> Axis:
    """Read KEY=VALUES."""
    key, _, text = (part.strip() for part in assignment.partition("="))
    if not (key and text):
        raise InputError(f"cannot read '{assignment}'. {_FORMS}")
    if match := _RANGE.fullmatch(text):
        low, high, log = float(match[1]), float(match[2]), bool(match[4])
        if not 0 < high - low < math.inf:
            raise InputError(f"got {text}; give two finite numbers, the lower one first.", key)
        if log and low <= 0:
            raise InputError(f"got {text}; a log range starts above zero.", key)
        if match[3] and int(match[3]) < 2:
            raise InputError(f"got {text}; a range needs a count of 2 or more.", key)
        return Axis(key, ends=(low, high), count=int(match[3] or 0), log=log)
    if match := _NORMAL.fullmatch(text):
        mean, std = float(match[1]), float(match[2])
        if not (std > 0 and math.isfinite(mean + 10 * std)):
            raise InputError(f"got {text}; give a finite mean, and a deviation above zero.", key)
        return Axis(key, ends=(mean, std), normal=True)
    if re.match(rf"{_NUMBER}(\.\.|\+-|±|:)", text):
        raise InputError(f"cannot read '{text}'. {_FORMS}", key)
    if key.endswith((".path", ".mesh")) and text[0] not in "'\"":
        values = [path.strip() for path in text.split(",")]
    else:
        values = parse_yaml(f"[{text}]", f"the values of {key}")[0]
    if not (isinstance(values, list) and values):
        raise InputError(f"cannot read '{text}'. {_FORMS}", key)
    if len(set(map(json.dumps, values))) < len(values):
        raise InputError(f"'{text}' has a value twice. To repeat a run, use --seeds.", key)
    return Axis(key, tuple(values), count=len(values))


def rounded(number: float) -> float:
    """Round to 12 digits. A whole number becomes an int, which any numeric key accepts."""
    number = float(f"{number:.12g}")
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_text(value: Any) -> str:
    """Write a value as `--set` takes it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
