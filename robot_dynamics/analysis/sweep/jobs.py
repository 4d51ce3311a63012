"""One run of a sweep, packed for a worker, and the function that runs it."""

from __future__ import annotations

import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robot_dynamics.analysis.sweep.plan import Row, Values
from robot_dynamics.core.errors import InputError, RunError, describe_failure, dotted
from robot_dynamics.core.version import VERSION
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.files.job_bundle import Bundle, unpack, with_local_paths
from robot_dynamics.scenario.source import Source
from robot_dynamics.simulation.offline import OfflineDriver


@dataclass
class Job:
    values: Values
    data: dict[str, Any]  # The whole scenario, packed.
    bundles: dict[str, Bundle | None]  # None for one that the worker is expected to have.
    version: str = VERSION

    def simulation(self, home: Path) -> OfflineDriver:
        """Unpack the files under `home`, and build the run."""
        for digest, bundle in self.bundles.items():
            unpack(digest, bundle or {}, home)
        return OfflineDriver(
            build(Source("sweep", with_local_paths(self.data, home), Path(), {}, []))
        )


def perform(job: Job, home: Path) -> Row | None:
    """Return the run's row, or None if it lacks a bundle.

    A fault of this machine says nothing about the job's values, so it is a RunError and no row.
    """
    if job.version != VERSION:
        raise RunError(f"it has robot_dynamics {VERSION}, not {job.version}. Install that.")
    if any(p is None and not (home / digest).is_dir() for digest, p in job.bundles.items()):
        return None
    try:
        # What a user's own controller prints must not end up in the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            simulation = job.simulation(home)
            simulation.advance()
            log = simulation.log()
    except InputError as error:
        if isinstance(error.__cause__, ImportError):
            raise RunError(f"{error.problem}. Install it there.") from None
        row = refusal(job.values, error)
    except (MemoryError, OSError) as error:
        raise RunError(f"{describe_failure(error)}.") from None
    except (Exception, SystemExit) as error:
        row = Row(job.values, failure=describe_failure(error))
    else:
        missed = [verdict.metric for verdict in log.expectations if not verdict.passed]
        metrics = {name: float(value) for name, value in log.metrics.items()}
        row = Row(job.values, log.passed, missed, log.failure, metrics, bool(log.expectations))
    for digest in job.bundles:  # A row is the same wherever it was made.
        row.failure = row.failure.replace(f"{home / digest}/", "")
    return row


def refusal(values: Values, error: InputError) -> Row:
    """Return the row for values that are each allowed, but not together."""
    parts = ("refused", dotted(error.key), error.problem)
    return Row(values, failure=": ".join(filter(None, parts)))
