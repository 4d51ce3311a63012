"""Which requests the 3D page's server answers."""

import http.client
import socket

import pytest

from robot_dynamics.view.page.server import PageOptions, serving

viser = pytest.importorskip("viser")


@pytest.fixture(scope="module")
def port():
    with serving(PageOptions(port=0)) as server:
        yield server.get_port()


def scene(port, host, origin):
    """Return the first message for a tab of `origin` that reaches the page by the name `host`."""
    from websockets.sync.client import connect

    options = {"origin": origin, "subprotocols": [f"viser-v{viser.__version__}"], "max_size": None}
    with (
        socket.create_connection(("127.0.0.1", port)) as link,
        connect(f"ws://{host}", sock=link, open_timeout=60, **options) as page,
    ):
        return page.recv(60)


def get(port, path):
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    link.request("GET", path)
    with link.getresponse() as response:
        return response.status, response.headers


@pytest.mark.parametrize(
    "host", ["127.0.0.1:8080", "localhost:9000", "[::1]:8080", "robot.local:8080", "robot:8080"]
)
def test_the_page_itself_connects_also_through_a_tunnel(port, host):
    assert scene(port, host, f"http://{host}")


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("127.0.0.1:8080", "https://other-site.example"),
        ("127.0.0.1:8080", "http://127.0.0.1:3000"),
        ("127.0.0.1:8080", "http://127.0.0.1:8080.other-site.example"),
        ("127.0.0.1:8080", "null"),
        ("other-site.example:8080", "http://other-site.example:8080"),
    ],
)
def test_other_sites_are_refused(port, host, origin):
    from websockets.exceptions import InvalidStatus

    with pytest.raises(InvalidStatus, match="403"):
        scene(port, host, origin)


def test_other_sites_can_neither_frame_the_page_nor_point_it_at_their_server(port):
    status, headers = get(port, "/?fixedDpr=0.5")
    assert (status, headers["Content-Security-Policy"]) == (200, "frame-ancestors 'none'")
    status, headers = get(port, "/?websocket=ws://other-site.example")
    assert (status, headers["Location"]) == (302, "/")
