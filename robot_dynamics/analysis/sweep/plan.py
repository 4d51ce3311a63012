"""Plan the runs of a sweep. That depends on its options and on results, and never on timing."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from robot_dynamics.analysis.sweep.axes import Axis, is_number, parse_axis, rounded
from robot_dynamics.core.errors import InputError

MAX_RUNS = 100_000
_STEPS = 64  # into which a search splits its range, unless it is given a tolerance
_MIN_TOLERANCE = 1e-9  # tolerance, as a share of the ends' size
_MAX_PROBES = 12  # numbers of one key that are checked before the start

Values = dict[str, Any]  # What one run changes, by dotted key.


@dataclass
class Row:
    """The result of one run."""

    values: Values
    passed: bool = False
    missed: list[str] = field(default_factory=list)  # The expectations that it did not meet.
    failure: str = ""  # Why it fell, crashed, broke down or could not start, if so.
    metrics: dict[str, float] = field(default_factory=dict)
    checked: bool = True  # Whether it had any expectation.

    @property
    def outcome(self) -> str:
        """One word: passed, completed or failed."""
        return "failed" if not self.passed else "passed" if self.checked else "completed"


Rows = Mapping[str, Row]  # By `name_of` their values.


def name_of(values: Values) -> str:
    return json.dumps(values)


def first_seed(given: Any) -> int:
    """Return the seed that a sweep starts from, given the scenario's unchecked `seed`."""
    return given if isinstance(given, int) and given >= 0 else 0


@dataclass
class Search:
    """How far the bisection has got at one point of the grid."""

    runs: list[Values]
    passing: float | None  # The value nearest to the edge that passed.
    failing: float | None


class Plan:
    """Each point of the grid, with each random sample, with each seed; or a search at each point.

    A search's value passes if all of its samples and seeds do.
    """

    def __init__(
        self,
        vary: Sequence[str] = (),
        samples: int | None = None,
        seeds: int | None = None,
        find: str | None = None,
        tolerance: float | None = None,
        first_seed: int = 0,
    ) -> None:
        axes = [parse_axis(text) for text in vary]
        self.searched = searched = parse_axis(find) if find is not None else None
        self.grid = [axis for axis in axes if axis.count and axis.key != "seed"]
        self.random = [axis for axis in axes if not axis.count]
        seeded = [axis for axis in axes if axis.count and axis.key == "seed"]
        if seeds:
            seeded.append(Axis("seed", ends=(first_seed, first_seed + seeds - 1), count=seeds))
        self.keys = [a.key for a in (*self.grid, searched, *self.random, *seeded) if a]
        _check(self.keys, self.random, samples, searched, tolerance)
        self.whole = False  # Whether the searched key takes only whole numbers.
        self.tolerance, tries = 0.0, 1
        if searched:
            low, high = searched.ends
            self.tolerance = tolerance or (high - low) / _STEPS
            tries = 2 + max(0, math.ceil(math.log2((high - low) / self.tolerance) - 1e-9))

        counts = [*(axis.count for axis in (*self.grid, *seeded)), samples or 1, tries]
        self.size = math.prod(counts)  # A search may need fewer.
        if self.size > MAX_RUNS:
            product = " × ".join(f"{count:,}" for count in counts if count > 1)
            raise InputError(
                f"this sweep has {self.size:,} runs{f' ({product})' * ('×' in product)}, above the"
                f" limit of {MAX_RUNS:,}. Give fewer values, or draw --samples from the ranges."
            )
        self.points = _product(self.grid)
        drawn = {axis.key: axis.draw(samples or 1, first_seed) for axis in self.random}
        draws = [{key: drawn[key][i] for key in drawn} for i in range(samples or 1)]
        self.repeats = [draw | seed for draw in draws for seed in _product(seeded)]

    def runs(self, rows: Rows) -> list[Values]:
        """Return the runs that are known to be needed, given these results, in table order."""
        if self.searched:
            return [run for point in self.points for run in self.search(point, rows).runs]
        return [point | repeat for point in self.points for repeat in self.repeats]

    def search(self, point: Values, rows: Rows) -> Search:
        """Try both ends. If one passes and the other fails, halve what lies between the two."""
        assert self.searched
        key, found = self.searched.key, Search([], None, None)
        values = [rounded(end) for end in self.searched.ends]
        while values:
            tries = {v: [point | {key: v} | repeat for repeat in self.repeats] for v in values}
            found.runs += itertools.chain(*tries.values())
            for value, runs in tries.items():
                if any(name_of(run) not in rows for run in runs):
                    return found
                if all(rows[name_of(run)].passed for run in runs):
                    found.passing = value
                else:
                    found.failing = value
            values = self._between(found.passing, found.failing)
        return found

    def probes(self) -> Iterator[Values]:
        """Yield runs that reveal bad keys and values: the first, one key changed, the last."""
        taken = {axis.key: axis.grid() for axis in self.grid}
        if self.searched:
            taken[self.searched.key] = [rounded(end) for end in self.searched.ends]
        taken |= {key: [repeat[key] for repeat in self.repeats] for key in self.repeats[0]}
        first = {key: values[0] for key, values in taken.items()}
        yield first
        for key, values in taken.items():
            if all(map(is_number, values)):
                values = sorted(set(values))
                values = values if len(values) <= _MAX_PROBES else [values[0], values[-1]]
            yield from (first | {key: value} for value in values if value != first[key])
        yield {key: values[-1] for key, values in taken.items()}

    def _between(self, a: float | None, b: float | None) -> list[float]:
        if a is None or b is None or abs(a - b) <= self.tolerance * (1 + 1e-9):
            return []
        middle = (a + b) // 2 if self.whole else rounded((a + b) / 2)
        return [] if middle in (a, b) else [middle]


def _product(axes: Sequence[Axis]) -> list[Values]:
    keys, grids = [axis.key for axis in axes], [axis.grid() for axis in axes]
    return [dict(zip(keys, values, strict=True)) for values in itertools.product(*grids)]


def _check(
    keys: Sequence[str],
    random: Sequence[Axis],
    samples: int | None,
    searched: Axis | None,
    tolerance: float | None,
) -> None:
    if samples and not random:
        raise InputError("--samples needs a key to draw. Add --vary KEY=0..8, or use --seeds.")
    if not keys:
        raise InputError("nothing varies. Add --vary KEY=1,2,5, --seeds 20 or --find KEY=0..8.")
    for key in keys:
        if keys.count(key) > 1:
            raise InputError("this key is varied twice. Keep one.", key)
    if random and not samples:
        fix = "Add --samples 50, or make it a grid with a count, as in 0..8:5."
        raise InputError(f"these values are drawn at random. {fix}", random[0].key)
    if searched is None:
        if tolerance is not None:
            raise InputError("--tolerance is for --find. Leave it out.")
    elif searched.count or searched.normal or searched.log:
        raise InputError("--find takes a plain range, as in KEY=0..8.", searched.key)
    elif tolerance is not None:
        finest = _MIN_TOLERANCE * max(map(abs, searched.ends))
        if not finest <= tolerance < math.inf:
            raise InputError(f"--tolerance is {tolerance:g}. Give a number from {finest:g} up.")
