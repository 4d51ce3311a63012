"""Timing one part in a closed loop."""

import time


def time_updates(run, part):
    """Run a simulation to its end, and return how long each whole update of a part took [s]."""
    times, update = [], part.update

    def timed(now):
        began = time.perf_counter()
        outputs = update(now)
        times.append(time.perf_counter() - began)
        return outputs

    part.update = timed
    run.advance()
    assert run.log().passed
    return times
