"""`robot-dynamics sweep` on real Dask schedulers and workers, all on loopback."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from robot_dynamics.analysis.sweep import cluster
from robot_dynamics.analysis.sweep.jobs import Job
from robot_dynamics.core.errors import RunError

# A run with a mass of 3 tells which process has it, and waits for the gate to open.
GATED = """
import os, pathlib, time
import robot_dynamics as rd

class Gated(rd.Controller):
    def command(self, t, x):
        folder, mass = pathlib.Path({folder!r}), self.model.parameters.mass
        if t > 0.2 and mass == 3:
            (folder / f"{{os.getpid()}}.held").touch()
            while not list(folder.glob("open*")):
                time.sleep(0.01)
        if t > 0.2 and mass == 99:
            os._exit(1)
        return [-x[1]]
"""
SCENARIO = """
model: {type: pendulum, process_noise: {joint_velocity: 0.1}}
controller: gated.py:Gated
estimator: truth
duration: 0.5
"""
GRID = "--vary", "model.mass=1..8:8"


@pytest.fixture
def start(tmp_path):
    """Start Python in a process group of its own, which ends with the test."""
    # The padding makes it a bundle that workers have to ask for.
    (tmp_path / "gated.py").write_text(GATED.format(folder=str(tmp_path)) + "#" * 200_000)
    (tmp_path / "run.yaml").write_text(SCENARIO)
    started = []

    def python(*arguments, pipe=subprocess.PIPE):
        command = [sys.executable, *arguments]
        options = {"stdout": pipe, "stderr": pipe, "text": True, "start_new_session": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, **options))
        return started[-1]

    yield python
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def sweep(start, out, *arguments):
    return start("-m", "robot_dynamics", "sweep", "run.yaml", "--json", "--out", out, *arguments)


def finish(process):
    out, errors = process.communicate(timeout=300)
    assert process.returncode == 0 and "Traceback" not in errors, errors
    return json.loads(out)


def until(condition, process):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def saved(folder):
    journal = folder / "runs.jsonl"
    return journal.read_text().count("\n") if journal.exists() else 0


def own_cluster(start, folder):
    """Return a scheduler with two workers, and its address."""
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    local += "--scheduler-file", "scheduler.json"
    quiet, file = {"pipe": subprocess.DEVNULL}, folder / "scheduler.json"
    scheduler = start("-m", "dask", "scheduler", "--port", "0", *local, **quiet)
    until(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
    local += "--nthreads", "1", "--no-nanny", "--local-directory", str(folder)
    for _ in range(2):
        start("-m", "dask", "worker", *local, **quiet)
    return scheduler, json.loads(file.read_text())["address"]


def same_as_in_series(start, folder):
    finish(sweep(start, "series", *GRID, "--workers", "0"))
    return (folder / "sweep.csv").read_text() == (folder / "../series/sweep.csv").read_text()


@pytest.mark.slow
def test_a_local_cluster_stays_on_loopback_and_resumes_after_ctrl_c(start, tmp_path):
    process = sweep(start, "out", *GRID, "--workers", "2")
    until(lambda: list(tmp_path.glob("*.held")) and saved(tmp_path / "out"), process)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    sockets = [socket for member in family for socket in member.net_connections("inet")]
    assert sum(s.status == psutil.CONN_LISTEN for s in sockets) >= 5  # Scheduler, nannies, workers.
    assert {address.ip for s in sockets for address in (s.laddr, s.raddr) if address} == {
        "127.0.0.1"
    }

    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and "--out" in errors and "Traceback" not in errors, errors
    assert 0 < saved(tmp_path / "out") < 8
    (tmp_path / "open").touch()
    finish(sweep(start, "out", *GRID, "--workers", "2"))
    assert saved(tmp_path / "out") == 8 and same_as_in_series(start, tmp_path / "out")


@pytest.mark.slow
def test_a_local_cluster_talks_only_to_those_who_hold_its_key(tmp_path):
    distributed = pytest.importorskip("distributed")

    async def greet(address, security):
        keys = security.get_connection_args("client")
        async with distributed.rpc(address, connection_args=keys, timeout=2) as peer:
            return (await peer.identity())["type"]

    with cluster.local(1, tmp_path) as pool:
        assert pool.threads == 1 and pool.client.submit(abs, -2).result() == 2
        ((worker, about),) = pool.client.scheduler_info()["workers"].items()
        # This one trusts the cluster, but has a key of its own.
        stranger = distributed.Security.temporary()
        stranger.tls_ca_file = pool.client.security.tls_ca_file
        for address in (pool.client.scheduler.address, worker, about["nanny"]):
            assert asyncio.run(greet(address, pool.client.security))
            plain = address.replace("tls://", "tcp://")
            for attempt in ((plain, distributed.Security()), (address, stranger)):
                with pytest.raises(OSError):
                    asyncio.run(greet(*attempt))


@pytest.mark.slow
def test_a_killed_worker_loses_nothing(start, tmp_path):
    scheduler, address = own_cluster(start, tmp_path)
    process = sweep(start, "out", *GRID, "--scheduler", address)
    (held,) = until(lambda: list(tmp_path.glob("*.held")), process)
    os.kill(int(held.stem), signal.SIGKILL)
    (tmp_path / "open").touch()
    assert finish(process)["passes"] == 8 and len(list(tmp_path.glob("*.held"))) == 2
    assert scheduler.poll() is None and same_as_in_series(start, tmp_path / "out")


@pytest.mark.slow
def test_a_killed_scheduler_ends_the_sweep_with_its_rows_saved(start, tmp_path):
    scheduler, address = own_cluster(start, tmp_path)
    process = sweep(start, "out", *GRID, "--scheduler", address)
    until(lambda: list(tmp_path.glob("*.held")) and saved(tmp_path / "out"), process)
    scheduler.kill()
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and "has gone" in errors and "Traceback" not in errors, errors
    assert (tmp_path / "out" / "sweep.csv").read_text().count("\n") == 1 + saved(tmp_path / "out")


@pytest.mark.slow
def test_a_run_that_kills_its_workers_is_a_row_and_takes_no_other_with_it(start, tmp_path):
    result = finish(sweep(start, "out", "--vary", "model.mass=1,99,2,4", "--workers", "2"))
    assert [point["passes"] for point in result["points"]] == [1, 0, 1, 1]
    assert "killed each worker" in (tmp_path / "out" / "sweep.csv").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler_is_reported(start, tmp_path, listens):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listens:
            reserved.listen()
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        process = sweep(start, "out", *GRID, "--scheduler", address)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 2 and errors.count("\n") == 1, errors
    assert address in errors and not (tmp_path / "out").exists()


def test_a_missing_extra_names_the_install(start):
    hidden = "import sys; sys.modules['distributed'] = None; import robot_dynamics.cli.main as m"
    process = start("-c", f"{hidden}; sys.exit(m.main())", "sweep", "run.yaml", "--seeds", "2")
    assert "pip install '.[sweep]'" in process.communicate(timeout=120)[1]
    assert process.returncode == 2


@pytest.mark.slow
def test_a_local_sweep_stops_if_no_worker_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_RESTART_TIMEOUT", 0.0)
    with cluster.local(0, tmp_path) as workers, pytest.raises(RunError, match="none has come back"):
        list(workers.rows([Job({}, {}, {})], idle=lambda: pytest.fail("it went on waiting")))
