"""Input past each limit: the time and memory that it takes to refuse, in a new process."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import oversized

# The time is that of the processor, xacro's process included, and leaves out the imports.
REFUSE = """
import json, pathlib, resource, sys
from robot_dynamics import InputError
import oversized
def used():
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(u.ru_utime + u.ru_stime for u in both)
def peak():  # ru_maxrss would count the process that this one was forked from.
    own = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024
read, before = oversized.reader(pathlib.Path(sys.argv[1])), used()
try:
    read()
except InputError as error:
    print(json.dumps([used() - before, peak(), str(error)]))
"""


def measure(name, case):
    with tempfile.TemporaryDirectory() as folder:
        path = oversized.write(Path(folder), case)
        command = [sys.executable, "-c", REFUSE, path]
        printed = subprocess.check_output(command, cwd=Path(oversized.__file__).parent)
    seconds, memory, message = json.loads(printed)
    assert case.message in message, (name, message)
    return f"{seconds:.2f}, {memory:.0f}"


def rows():
    for name, case in oversized.CASES.items():
        yield f"refusing {name}: time [s], peak memory [MB]", measure(name, case), "< 1, < 500"
