import gc
import os
import signal

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
# Under nohup the programs that tests start would ignore SIGHUP too. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

gc.set_threshold(20_000)  # As in the command line: imports and compiling leave little garbage.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare each later garbage collection the modules and tests, which stay to the end."""
    gc.freeze()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """Keep an earlier test's unclosed file from failing one that turns warnings into errors."""
    if item.get_closest_marker("filterwarnings"):
        gc.collect()
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_pycollect_makemodule(module_path, parent):
    """Let a file that lacks a library skip alone.

    launch_testing's plugin imports each file in this hook, where a skip would end all collecting,
    and `colcon test` would pass without a test. A plain module skips when it is collected.
    """
    outcome = yield
    if outcome.excinfo and isinstance(outcome.excinfo[1], pytest.skip.Exception):
        outcome.force_result(pytest.Module.from_parent(parent, path=module_path))
