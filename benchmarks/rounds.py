"""Timing two things in alternating rounds, so that a change in the machine's speed hits both."""

import statistics
import time

import numpy as np

ROUNDS, CALLS = 15, 500


def race(ours, theirs):
    """Return each one's median time [s], and the median of theirs over ours."""
    ours(), theirs()
    times = np.empty((ROUNDS, 2))
    for row in times:
        for i, work in enumerate((ours, theirs)):
            began = time.perf_counter()
            work()
            row[i] = time.perf_counter() - began
    return *np.median(times, axis=0), statistics.median(times[:, 1] / times[:, 0])


def repeated(work):
    """Return a function that does short work CALLS times."""

    def run():
        for _ in range(CALLS):
            work()

    return run
