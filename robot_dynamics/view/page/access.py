"""Keeping other web sites out of the 3D page.

A browser lets any site open a WebSocket to this machine, and viser accepts them all.
"""

from __future__ import annotations

import contextlib
import ipaddress
import socket
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs, urlsplit

_HARMLESS_OPTIONS = {"darkMode", "fixedDpr"}  # of viser's client, in the page's address


@contextlib.contextmanager
def own_site_only(host: str) -> Iterator[None]:
    """Make the viser server that starts inside this block refuse requests from other sites.

    viser has no hook for that, so this wraps the function of `websockets` that it starts with.
    """
    import websockets.asyncio.server

    module: Any = websockets.asyncio.server
    serve = module.serve

    def guarded_serve(*arguments: Any, process_request: Any, **options: Any) -> Any:
        def respond(connection: Any, request: Any) -> Any:
            response = _refusal(connection, request, host) or process_request(connection, request)
            if response:  # Another site could show the page in a frame, and steer clicks onto it.
                response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
            return response

        return serve(*arguments, process_request=respond, **options)

    module.serve = guarded_serve
    try:
        yield
    finally:
        module.serve = serve


def _refusal(connection: Any, request: Any, host: str) -> Any:
    """Return the response to a request that must not reach viser, or None."""
    address = ",".join(request.headers.get_all("Host")).lower()
    if not _names_this_machine(address, host):
        return connection.respond(HTTPStatus.FORBIDDEN, "Open this page by its IP address.\n")
    # Browsers always name the origin of a WebSocket. Programs that are no browser name none.
    own = (f"http://{address}", f"https://{address}")
    if any(origin.lower() not in own for origin in request.headers.get_all("Origin")):
        return connection.respond(HTTPStatus.FORBIDDEN, "Other sites may not use this page.\n")
    if parse_qs(request.path.partition("?")[2], keep_blank_values=True).keys() - _HARMLESS_OPTIONS:
        # A link with `?websocket=` would make viser's client run another server's scripts as ours.
        response = connection.respond(HTTPStatus.FOUND, "")
        response.headers["Location"] = "/"
        return response
    return None


def _names_this_machine(address: str, host: str) -> bool:
    """Tell a name of this machine from a site's own name that was pointed here (DNS rebinding)."""
    try:
        name = urlsplit(f"//{address}").hostname or ""
    except ValueError:
        return False
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    # No public site can have a name without a dot, or under these endings.
    private = "." not in name or name.endswith((".localhost", ".local", ".internal", ".home.arpa"))
    return private or name in (host.lower(), socket.gethostname().lower())
