"""Timing one part in a closed loop."""

import time


def firing_times(run, part):
    """Run a simulation to its end, and return how long each whole firing of a part took [s]."""
    times, fire = [], part.update

    def timed(now):
        began = time.perf_counter()
        outputs = fire(now)
        times.append(time.perf_counter() - began)
        return outputs

    part.update = timed
    run.advance()
    assert run.log().passed
    return times
