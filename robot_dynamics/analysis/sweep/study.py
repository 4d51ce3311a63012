"""Check a sweep's keys and values, and make its runs."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from robot_dynamics.analysis.sweep.axes import as_text
from robot_dynamics.analysis.sweep.folder import Folder
from robot_dynamics.analysis.sweep.jobs import Job, perform, refusal
from robot_dynamics.analysis.sweep.plan import Plan, Row, Values, first_seed, name_of
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.version import VERSION
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.files.job_bundle import Packer
from robot_dynamics.scenario.source import load
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.simulation.offline import OfflineDriver

_WARM_UP = 0.1  # [s] of a run, in which each of its parts has been updated

Executor = Callable[[Iterable[Job]], Iterable[Row]]


class Study:
    """A checked sweep. `home` is a folder of its own for as long as it lasts."""

    def __init__(
        self, scenario: str, fixed: Mapping[str, Any], options: Mapping[str, Any], home: Path
    ) -> None:
        """`fixed` are the overrides of every run, and `options` the arguments of `Plan`."""
        source = load(scenario)
        self.name, self.home, self._fixed = source.name, home, dict(fixed)
        seed = load(scenario, fixed).data.get("seed")
        self.plan = plan = Plan(**options, first_seed=first_seed(seed))
        for key in plan.keys:
            if key in fixed and key != "seed":
                raise InputError("this key is both set and varied. Keep one.", key)
        self._packer = Packer()
        self._file = source.save(home)  # An edit of the original changes no later run.

        self._probes: list[Job] = []  # Those that can be built.
        self._check(scenario)
        if searched := plan.searched:
            if not any(self.first.scenario.expect.values()):
                example = "--set expect.effort_peak.max=0.9"
                raise InputError(f"--find needs something to pass. Add one, as in {example}.")
            if all(end.is_integer() for end in searched.ends):
                plan.whole = self._refuses(searched.key, searched.ends[0] + 0.5)
        self.definition = {
            "version": VERSION,
            "scenario": source.data,
            "--set": self._fixed,
            **{f"--{name}": value for name, value in sorted(options.items())},
            "files": {digest: sorted(p) for digest, p in sorted(self._packer.bundles.items())},
        }

    def compile(self) -> None:
        """Start each kind of run here, so that no two workers compile the same code."""
        kinds = {name_of(_without_numbers(job.values)): job for job in self._probes}
        with contextlib.redirect_stdout(sys.stderr):
            for job in kinds.values():
                simulation = job.simulation(self.home)
                for part in simulation.stack.parts:
                    with contextlib.suppress(Exception):  # The run's row will tell of it.
                        part.prepare()
                simulation.reset()
                simulation.advance(_WARM_UP)
                with contextlib.suppress(Exception):
                    simulation.log()

    def missing(self, folder: Folder) -> list[Values]:
        """Return the runs that can be made now."""
        runs = {name_of(run): run for run in self.plan.runs(folder.rows)}
        return [run for name, run in runs.items() if name not in folder.rows]

    def run(self, folder: Folder, execute: Executor, saved: Callable[[], None]) -> None:
        """Make every run that the folder lacks."""
        while runs := self.missing(folder):
            for row in execute(self._jobs(runs, folder)):
                folder.add(row)
                saved()

    def in_series(self, jobs: Iterable[Job]) -> Iterator[Row]:
        """Do jobs in this process."""
        return filter(None, (perform(job, self.home) for job in jobs))

    def _jobs(self, runs: Sequence[Values], folder: Folder) -> Iterator[Job]:
        for values in runs:
            try:
                yield self.job(values)
            except InputError as error:
                folder.add(refusal(values, error))

    def job(self, values: Values) -> Job:
        """Return a run with all that it needs."""
        data, digests = self._packer.pack(load(self._file, self._fixed | values))
        return Job(values, data, {digest: self._packer.bundles[digest] for digest in digests})

    def _check(self, scenario: str) -> None:
        """Refuse a bad key or value, and set `first` to the first run that can be built.

        A sound value that another block refuses is an answer, as when a load is more than the
        controller will walk with. It gets a row, unless no run can be built at all.
        """
        refusals = []
        for values in self.plan.probes():
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    stack = OfflineDriver(build(load(scenario, self._fixed | values))).stack
            except InputError as error:
                given = ", ".join(f"{key}={as_text(value)}" for key, value in values.items())
                error.place = f"{error.place.removesuffix(' with overrides')} with {given}".strip()
                if any(_concerns(error, key) for key in values):
                    raise
                refusals.append(error)
                continue
            if not self._probes:
                self.first: Stack = stack
            self._probes.append(self.job(values))
        if not self._probes:
            raise refusals[0]
        self.warnings = self.first.warnings
        self.warnings += [f"some runs will count as failed: {error}" for error in refusals[:1]]

    def _refuses(self, key: str, value: float) -> bool:
        try:
            build(load(self._file, self._fixed | self._probes[0].values | {key: value}))
        except InputError as error:
            return _concerns(error, key)
        return False


def _concerns(error: InputError, key: str) -> bool:
    """Tell whether an error is about this key, a block around it, or a key inside it."""
    return all(str(a) == b for a, b in zip(error.key, key.split("."), strict=False))


def _without_numbers(values: Values) -> Values:
    """Numbers are run-time data, so they never call for other code."""
    return {key: value for key, value in values.items() if type(value) not in (int, float)}
