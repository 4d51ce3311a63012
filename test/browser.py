"""A real headless Chromium, and the command whose page it opens."""

import contextlib
import io
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

PATIENCE = 120.0  # [s]; a passing test never waits this long
_FLAGS = (
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-unsafe-swiftshader",  # WebGL without a graphics card
)
# A picture takes software GL so long that the page would have no time left for clicks.
_SLOW_FRAMES = """
const soon = window.requestAnimationFrame.bind(window);
window.requestAnimationFrame = (draw) => setTimeout(() => soon(draw), 100);
window.cancelAnimationFrame = clearTimeout;
"""


@contextlib.contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH; on Debian: apt-get install chromium")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        with contextlib.closing(browser):
            yield browser


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Served:
    """A `robot-dynamics` command that serves a page on a free port."""

    def __init__(self, folder, *words, port=0):
        self._printed = folder / "printed"
        command = [sys.executable, "-m", "robot_dynamics", *map(str, words)]
        command += [] if port is None else ["--port", str(port)]
        with self._printed.open("w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file, cwd=folder)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait(PATIENCE)

    @property
    def output(self):
        return self._printed.read_text()

    @property
    def url(self):
        def found():
            assert self.process.poll() is None, self.output
            return re.search(r"view: (http://\S+)", self.output)

        return until(found, "the page's address")[1]

    def wait(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.output
        assert "Traceback" not in self.output, self.output

    def interrupt(self, status=0):
        self.process.send_signal(signal.SIGINT)
        self.wait(status)


class Tab:
    """The page, as its user sees it."""

    def __init__(self, browser, url, size=(800, 520), sharpness=0.5):
        self.page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        self.page.set_default_timeout(1e3 * PATIENCE)
        self.page.add_init_script(_SLOW_FRAMES)
        self.page.goto(f"{url}/?fixedDpr={sharpness}")
        # viser's notice about software GL would cover the robot.
        self.page.add_style_tag(content=".mantine-Notification-root { display: none !important }")

    @property
    def text(self):
        return self.page.inner_text("body")

    def read(self, pattern):
        """Wait until the page's text matches, and return the match."""
        return until(lambda: re.search(pattern, self.text), pattern)

    @property
    def time(self):
        return float(self.read(r"([\d.]+) s( of [\d.]+)? ·")[1])

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).dispatch_event("click")

    def fields(self, label):
        """Return the fields in the row of this label."""
        row = self.page.locator(f"xpath=//label[.='{label}']/ancestor::*[.//input][1]")
        return row.locator("input:not([type=hidden])")

    def type(self, label, *values):
        for index, value in enumerate(values):
            self.fields(label).nth(index).fill(str(value))

    def picture(self):
        """Return the pixels beside the panel, shape (rows, columns, 3)."""
        size = self.page.viewport_size
        clip = {"x": 0, "y": 0, "width": size["width"] - 330, "height": size["height"]}
        image = Image.open(io.BytesIO(self.page.screenshot(clip=clip)))
        return np.asarray(image.convert("RGB"), dtype=int)

    def reds(self):
        """Count the pixels that have the colour of a robot's front. Nothing else is red."""
        picture = self.picture()
        return int((picture[..., 0] > picture[..., 1:].max(axis=2) + 60).sum())
