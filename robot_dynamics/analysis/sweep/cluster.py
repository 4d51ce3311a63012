"""Run jobs on dask.distributed: on a local cluster on loopback, or on the user's."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import queue
import signal
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from robot_dynamics.analysis.sweep.jobs import Job, perform
from robot_dynamics.analysis.sweep.plan import Row
from robot_dynamics.core.errors import InputError, RunError

_CONNECT_TIMEOUT = 5.0  # [s] for a scheduler to answer
_RESTART_TIMEOUT = 120.0  # [s] for Dask to replace a local worker that has died
_LOOPBACK = "127.0.0.1"
_MAX_INLINE_BUNDLE = 100_000  # [bytes] that go with every job; a larger bundle is sent on request
_QUEUED_JOBS = 16  # jobs that are submitted beyond two for each of the workers' threads
_QUIET = {"distributed.admin.large-graph-warning-threshold": "10GB"}
_LOCAL = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


def require_dask() -> None:
    try:
        import distributed  # noqa: F401
    except ImportError:
        raise InputError(
            "a sweep needs dask.distributed. Install it with: pip install '.[sweep]'"
        ) from None


class Cluster:
    """A connection to workers. `home` is where they unpack files, if they share a folder."""

    def __init__(self, client: Any, home: Path | None) -> None:
        self.client, self._home = client, home

    @property
    def threads(self) -> int:
        """How many runs can go on at once."""
        return int(sum(self.client.nthreads().values()))

    def rows(self, jobs: Iterable[Job], idle: Callable[[], None]) -> Iterator[Row]:
        """Yield each job's row as it comes, and call `idle` each second in which none does.

        Dask repeats what a dead worker held, and gives up on a job that has seen several die. That
        may be another job's doing, so it gets a last try with nothing else going on.
        """
        retries: list[Job] = []
        yield from self._rows(iter(jobs), idle, retries)
        for job in retries:
            failed: list[Job] = []
            yield from self._rows(iter([job]), idle, failed)
            if failed:
                yield Row(job.values, failure="this run killed each worker that tried it")

    def _rows(
        self, jobs: Iterator[Job], idle: Callable[[], None], retries: list[Job]
    ) -> Iterator[Row]:
        from distributed import KilledWorker

        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        pending: dict[Any, Job] = {}
        last_worker = time.monotonic()  # when there last was one

        def submit(job: Job, sent: Job) -> None:
            key = f"run-{uuid.uuid4().hex}"
            future = self.client.submit(_on_worker, sent, self._home, key=key)
            pending[future] = job
            future.add_done_callback(done.put)

        with self._connected():
            room = _QUEUED_JOBS + 2 * self.threads
        while True:
            with self._connected():
                while done.empty() and len(pending) < room and (job := next(jobs, None)):
                    submit(job, _without_large_bundles(job))
                if not pending:
                    return
                try:
                    future = done.get(timeout=1.0)
                except queue.Empty:
                    room = _QUEUED_JOBS + 2 * (threads := self.threads)
                    if threads or not self._home:  # A remote cluster may get workers at any time.
                        last_worker = time.monotonic()
                    elif time.monotonic() > last_worker + _RESTART_TIMEOUT:
                        raise RunError("all workers have died, and none has come back.") from None
                    idle()
                    continue
                last_worker = time.monotonic()
                job = pending.pop(future)
                error = future.exception() if future.status == "error" else None
                if isinstance(error, KilledWorker):
                    retries.append(job)
                    continue
                if error:
                    cause = error if isinstance(error, RunError) else f"{error!r}."
                    raise RunError(f"a worker cannot do a run: {cause}")
                if (row := future.result()) is None:
                    submit(job, job)
                    continue
                future.release()
            yield row

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        from distributed.client import ClosedClientError

        try:
            yield
            if self.client.status != "running":
                raise CancelledError
        except (CancelledError, ClosedClientError, OSError):
            raise RunError("the scheduler has gone, or has cancelled the runs.") from None


@contextlib.contextmanager
def local(workers: int, home: Path) -> Iterator[Cluster]:
    """Start worker processes on this machine.

    They listen on loopback, where other users could still send them code to run. So every
    connection needs a TLS key that is made for this cluster, and that only its processes hold.
    """
    import dask
    from distributed import Client, LocalCluster, Security

    anywhere, settings = f"{_LOOPBACK}:0", _QUIET | _LOCAL
    with dask.config.set(settings), _silenced(), contextlib.ExitStack() as stack:
        with _sigint_blocked():
            made = LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=workers, threads_per_worker=1, processes=True, memory_limit=0,
                host=_LOOPBACK, scheduler_port=0, dashboard_address=anywhere,
                scheduler_kwargs={"dashboard": False}, local_directory=str(home),
                silence_logs=logging.CRITICAL, death_timeout=300,
                security=Security.temporary(),  # type: ignore[no-untyped-call]
            )  # fmt: skip
            stack.enter_context(made)
        client = Client(made, set_as_default=False)  # type: ignore[no-untyped-call]
        yield Cluster(stack.enter_context(client), home)


@contextlib.contextmanager
def remote(address: str) -> Iterator[Cluster]:
    """Connect to a scheduler, whose workers keep running afterwards."""
    import dask
    from distributed import Client

    with dask.config.set(_QUIET), _silenced():
        try:
            asyncio.run(asyncio.wait_for(_ping(address), _CONNECT_TIMEOUT))
            client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)  # type: ignore[no-untyped-call]
        except Exception as error:  # Each kind of address and of listener fails in its own way.
            silent = isinstance(error, OSError | asyncio.TimeoutError)
            cause = f"no answer in {_CONNECT_TIMEOUT:g} s" if silent else str(error).rstrip(".")
            raise InputError(
                f"cannot reach a Dask scheduler at '{address}': {cause}. Give the address that"
                " 'dask scheduler' prints, such as tcp://HOST:8786."
            ) from None
        with client:
            yield Cluster(client, None)


async def _ping(address: str) -> None:
    """Check for a scheduler. A client's own timeout misses a port that never answers."""
    from distributed import Security, rpc

    keys = Security().get_connection_args("client")  # type: ignore[no-untyped-call]
    async with rpc(address, connection_args=keys) as peer:  # type: ignore[no-untyped-call]
        if (kind := (await peer.identity())["type"]) != "Scheduler":
            raise ValueError(f"that is a {kind.lower()}")


def _on_worker(job: Job, home: Path | None) -> Row | None:
    from distributed import get_worker

    return perform(job, home or Path(get_worker().local_directory, "robot_dynamics"))


def _without_large_bundles(job: Job) -> Job:
    bundles = {
        digest: bundle if bundle and sum(map(len, bundle.values())) <= _MAX_INLINE_BUNDLE else None
        for digest, bundle in job.bundles.items()
    }
    return replace(job, bundles=bundles)


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Silence Dask, which logs a traceback for much that it recovers from."""
    logging.disable(logging.ERROR)  # Its loggers have levels of their own.
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextlib.contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Block Ctrl-C for the threads and processes that start inside, so they end in order."""
    resource_tracker.ensure_running()  # Starting it unblocks the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
