"""Compiling on all cores. Forked copies of this process fill the cache ahead of its needs.

The process itself runs as it would alone, and finds more and more in the cache. A lock for each
entry keeps two of them from compiling the same one. The system frees the lock of a worker that
dies, so nothing depends on a worker, and nobody hears of its errors.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import mmap
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NoReturn

from robot_dynamics.core.compiler import cache
from robot_dynamics.core.compiler.exchange import Exchange
from robot_dynamics.core.compiler.pipeline import import_compiler
from robot_dynamics.core.processes import cores, detach

Job = Callable[[], object]
Report = Callable[[int, str], None]  # It gets the number of functions done, and the `stage`.

_MAX_PROCESSES = 8  # More would mostly wait for the longest function.
_MAX_JOBS = 4096
_POLL = 0.01  # [s] between looks at a lock
# The words that the processes share: how many functions they have compiled, whether the cache
# has failed to keep one, and from there on whether each job is taken.
_COMPILED, _UNWRITABLE, _TAKEN = range(3)


class _CompiledElsewhere(BaseException):
    """Ends a worker's job, which another process is doing already."""


class Workers(cache.Coordinator):
    """Forks workers when the cache lacks something. Until then it costs nothing."""

    stage = ""  # What the process is doing, for its report.

    def __init__(self, report: Report) -> None:
        self._report, self._parent = report, os.getpid()
        self._shared = memoryview(mmap.mmap(-1, 8 * (_TAKEN + _MAX_JOBS))).cast("q")
        self._locks: IO[bytes] | None = None  # A file in which each entry has a byte to lock.
        self._places: dict[Job, int] = {}  # Each job's word.
        self._offered: list[Job] = []
        self._running: list[int] = []
        self._entry, self._waits = "", True

    def offer(self, jobs: Iterable[Job]) -> None:
        """Name calls that may each compile several functions. Workers begin with the last."""
        self._offered += jobs

    def take(self, job: Job) -> bool:
        """Keep the other processes from a job, and tell whether none had it before."""
        place = self._places.setdefault(job, _TAKEN + len(self._places))
        free = self._is_free(place)
        if free:
            self._shared[place] = True
        return free

    def finish(self) -> None:
        """Load or compile all that is expected. An error is left for the function's first call."""
        for job in cache.expected[::-1]:
            self.take(job)
            with contextlib.suppress(Exception):
                job()

    def acquire(self, entry: str) -> None:
        self._unlock()  # A compile that has failed leaves its lock.
        self._entry = entry
        if os.getpid() != self._parent:
            while not self._lock():
                if not self._waits:
                    raise _CompiledElsewhere
                time.sleep(_POLL)
            return
        self._report(self._shared[_COMPILED], self.stage)
        if self._locks is None and _may_fork():
            with contextlib.suppress(OSError):
                self._locks = tempfile.TemporaryFile()  # noqa: SIM115
                self.exchange = Exchange()
        while not self._lock():
            self._fork(cores())  # This process leaves its own core idle.
            self._report(self._shared[_COMPILED], self.stage)
            time.sleep(_POLL)
        self._fork(cores() - 1)

    def release(self, compiled: bool) -> None:
        self._shared[_COMPILED] += compiled
        if not os.path.exists(cache.cache_directory() / self._entry):
            self._shared[_UNWRITABLE] = True
        self._unlock()

    def close(self) -> None:
        """End the workers. What they are still compiling was not needed."""
        for worker in filter(_is_running, self._running):
            os.kill(worker, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(worker, 0)
        if self._locks:
            self._locks.close()
        if self.exchange:
            self.exchange.close()

    def _is_free(self, place: int) -> bool:
        return place < len(self._shared) and not self._shared[place]

    def _lock(self) -> bool:
        """Lock the entry, unless another process has it. Without locks each compiles its own."""
        if self._locks:
            try:
                byte = zlib.crc32(self._entry.encode()) >> 1
                fcntl.lockf(self._locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            except OSError as error:
                return not isinstance(error, BlockingIOError | PermissionError)
        return True

    def _unlock(self) -> None:
        if self._locks:
            with contextlib.suppress(OSError):
                fcntl.lockf(self._locks, fcntl.LOCK_UN)

    def _fork(self, wanted: int) -> None:
        """Start workers until so many run, if there are jobs for them."""
        self._running = list(filter(_is_running, self._running))
        missing = min(wanted, _MAX_PROCESSES) - len(self._running)
        if missing <= 0 or self._shared[_UNWRITABLE] or not (self._locks and _may_fork()):
            return
        jobs = [*reversed(self._offered), *cache.expected]
        places = [self._places.setdefault(job, _TAKEN + len(self._places)) for job in jobs]
        for _ in range(min(missing, sum(map(self._is_free, places)))):
            import_compiler()  # Once for all processes.
            # Python warns of the threads of libraries such as OpenBLAS, which allow for a fork.
            with contextlib.suppress(OSError), warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                self._running.append(os.fork() or self._work(jobs))

    def _work(self, jobs: list[Job]) -> NoReturn:
        try:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            detach(self._parent)
            gc.freeze()  # A collection would touch, and so copy, all the pages that it inherits.
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            for job in jobs:
                if not self._shared[_UNWRITABLE] and self.take(job):
                    self._waits = job in self._offered
                    with contextlib.suppress(Exception, _CompiledElsewhere):
                        job()
                    self._unlock()
        finally:
            os._exit(0)


def _may_fork() -> bool:
    """Another thread may hold a lock that a copy would wait for. A pool has filled the cores."""
    alone = threading.active_count() == 1 and multiprocessing.parent_process() is None
    return sys.platform == "linux" and alone


def _is_running(worker: int) -> bool:
    try:
        return os.waitpid(worker, os.WNOHANG)[0] == 0
    except ChildProcessError:  # The program ignores its children, or has waited for them itself.
        return False


@contextlib.contextmanager
def on_all_cores(report: Report = lambda *_: None) -> Iterator[Workers]:
    """Let workers help with what is compiled inside. `report` is called only if something is."""
    workers, before = Workers(report), cache.Cache.coordinator
    if isinstance(before, Workers) or threading.current_thread() is not threading.main_thread():
        yield before if isinstance(before, Workers) else workers
        return
    cache.Cache.coordinator = workers
    try:
        yield workers
    finally:
        cache.Cache.coordinator = before
        workers.close()
