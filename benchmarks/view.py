"""The 3D page: frames sent, time to the first picture, and its cost to the control loop."""

import contextlib
import json
import tempfile
import time
from pathlib import Path

import msgspec
import viser
import zstandard
from browser import Served, Tab, chromium, until
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

SCENARIOS = ("quadrotor_figure8", "quadruped_trot")
DURATION = 20  # [s]
# viser counts a client as a page once it has told where its camera is.
CAMERA = {
    "type": "ViewerCameraMessage", "wxyz": (1.0, 0.0, 0.0, 0.0), "position": (1.0, 1.0, 1.0),
    "fov": 1.0, "near": 0.1, "far": 100.0, "image_height": 480, "image_width": 640,
    "look_at": (0.0, 0.0, 0.0), "up_direction": (0.0, 0.0, 1.0),
}  # fmt: skip


def watch(url):
    """Take all that a page would, and return the rate [1/s] of frames in which the robot moved.

    It draws nothing, as a browser in software would measure its own load on the cores.
    """
    times, protocol = [], [f"viser-v{viser.__version__}"]
    address = url.replace("http", "ws")
    with connect(address, subprotocols=protocol, max_size=None, proxy=None) as link:
        link.send(msgspec.msgpack.encode(CAMERA))
        with contextlib.suppress(ConnectionClosed):
            for data in link:
                inner = zstandard.decompress(data[16 : 16 + int.from_bytes(data[8:16], "little")])
                messages = msgspec.msgpack.decode(inner)["messages"]
                moved = {m["name"] for m in messages if m["type"] == "SetPositionMessage"}
                if any(name.endswith("_0") for name in moved):  # The first piece of a solid.
                    times.append(time.monotonic())
                if b"The run is over" in inner:
                    break
    times = times[5:]  # The first come before the run starts.
    return (len(times) - 1) / (times[-1] - times[0])


@contextlib.contextmanager
def started(command, scenario, *words):
    with tempfile.TemporaryDirectory() as scratch:
        own = ["--isolated"] * (command == "run")
        words = (command, scenario, *own, "--json", "--set", f"duration={DURATION}", *words)
        with Served(Path(scratch), *words, port=0 if "--view" in words else None) as served:
            yield served


def metrics(served):
    served.process.wait()
    return next(json.loads(s) for s in served.output.splitlines() if s.startswith("{"))["metrics"]


def first_picture(browser, command):
    """Return the seconds from the command, and from opening the page, until the robot shows."""
    began = time.monotonic()
    with started(command, SCENARIOS[0], "--view") as served:
        url, opened = served.url, time.monotonic()
        tab = Tab(browser, url)
        until(lambda: tab.reds() > 20, "the robot")
        shown = time.monotonic()
        tab.page.close()
    return shown - began, shown - opened


def rows():
    for scenario in SCENARIOS:
        with started("sim", scenario, "--view") as served:
            yield f"sim {scenario}: frames sent [1/s]", f"{watch(served.url):.1f}", "≥ 30"
        with started("run", scenario) as served:
            off = metrics(served)
        with started("run", scenario, "--view") as served:
            rate, on = watch(served.url), metrics(served)
        yield f"run {scenario}: frames sent [1/s]", f"{rate:.1f}", "≥ 30"
        missed = f"{on['missed_periods']:.0f}; {off['missed_periods']:.0f}"
        yield f"run {scenario}: periods missed in {DURATION} s, view on; off", missed, "no more"
        p99 = f"{1e3 * on['latency_p99']:.2f}; {1e3 * off['latency_p99']:.2f}"
        yield f"run {scenario}: sample to command, p99 [ms], view on; off", p99, ""
    with chromium() as browser:
        for command in ("sim", "run"):
            whole, page = first_picture(browser, command)
            yield f"{command}: first picture, from the command [s]", f"{whole:.1f}", "≤ 5"
            yield f"{command}: first picture, from opening the page [s]", f"{page:.1f}", "≤ 5"
