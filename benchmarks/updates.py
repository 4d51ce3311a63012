"""Timing one part in a closed loop."""

import time


def time_updates(run, part):
    """Run a simulation from start to end, and return how long each update of a part took [s].

    An update is timed as a node calls it: from Python, and with the making of its signals.
    """
    times, kind = [], type(part)

    def update(self, now):
        began = time.perf_counter()
        outputs = kind.update(self, now)
        times.append(time.perf_counter() - began)
        return outputs

    part.__class__ = type(kind.__name__, (kind,), {"update": update})
    run.reset()  # The offline loop calls a compiled part directly, unless `update` is overridden.
    run.advance()
    part.__class__ = kind
    assert run.log().passed
    return times
