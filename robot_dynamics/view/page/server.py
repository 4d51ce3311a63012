"""Where the page is served, and viser's server on that address."""

from __future__ import annotations

import contextlib
import errno
import importlib.util
import io
import ipaddress
import math
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from robot_dynamics.core.errors import InputError
from robot_dynamics.view.page.access import own_site_only

_PORTS_TRIED, _LAST_PORT = 100, 65535


@dataclass(frozen=True)
class PageOptions:
    """Where to listen, and how long [s] a run waits at its start for the page to be opened."""

    host: str = "127.0.0.1"
    port: int = 8080
    wait: float = math.inf

    @property
    def start(self) -> str:
        """What the user is told of the wait."""
        limit = f", or in {self.wait:g} s" if math.isfinite(self.wait) else ""
        return f"The run starts when you open it{limit}."

    def check(self) -> tuple[str, int]:
        """Return the address and the first free port, or raise an InputError.

        viser would hang on an address that it cannot have.
        """
        if importlib.util.find_spec("viser") is None:
            raise InputError(
                "the 3D page needs viser, which is not installed. Install the 'view' extra:"
                " pip install '.[view]' in the checkout."
            )
        if not 0 <= self.port <= _LAST_PORT:
            raise InputError(f"there is no port {self.port}. Give one from 0 to {_LAST_PORT}.")
        if not self.wait >= 0:
            raise InputError(f"cannot wait {self.wait:g} s for the page. Give 0 or more.")
        for port in range(self.port, min(self.port + _PORTS_TRIED, _LAST_PORT + 1)):
            try:
                family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
                with socket.create_server((self.host, port), family=family) as trial:
                    return trial.getsockname()[:2]
            except (OSError, TypeError, ValueError) as error:
                if getattr(error, "errno", None) != errno.EADDRINUSE:
                    why = str(getattr(error, "strerror", error)).partition(" (while")[0]
                    raise InputError(
                        f"cannot serve the page on host '{self.host}', port {port}: {why}."
                        " Give an address of this machine, and a port above 1023."
                    ) from None
        raise InputError(f"ports {self.port} to {port} are all in use. Give another port.")


@contextlib.contextmanager
def serving(options: PageOptions) -> Iterator[Any]:
    """Give a ViserServer that prints nothing, refuses other sites and opens no public tunnel."""
    host, port = options.check()
    import viser

    class Server(viser.ViserServer):
        def request_share_url(self, verbose: bool = True) -> None:
            return None

    with contextlib.redirect_stdout(io.StringIO()), own_site_only(options.host):
        server = Server(host, port, verbose=False)
    try:
        yield server
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()


def url_of(server: Any) -> str:
    """Return the address to open on this machine."""
    host = ipaddress.ip_address(server.get_host())
    name = "localhost" if host.is_unspecified else f"[{host}]" if host.version == 6 else host
    return f"http://{name}:{server.get_port()}"


def exposure_warnings(server: Any) -> list[str]:
    """Return a warning if other machines can reach the page."""
    if ipaddress.ip_address(host := server.get_host()).is_loopback:
        return []
    return [f"the page has no password: whoever can reach {host} can watch it and use its controls"]
