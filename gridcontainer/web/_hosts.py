"""DNS rebinding: a site points its own name at this machine, so that its pages may read our answers."""

import ipaddress
import socket
from collections.abc import Callable
from urllib.parse import urlsplit

from aiohttp import hdrs, web


def is_rebound(request: web.Request, public_url: Callable[[], str | None]) -> bool:
    """With TLS the certificate settles it. Programs may use any name, as through a tunnel."""
    return _is_a_browsers(request) and not request.secure and not _is_ours(request.host, public_url())


def _is_a_browsers(request: web.Request) -> bool:
    headers = request.headers
    if hdrs.ORIGIN in headers:
        return True
    if (languages := headers.get(hdrs.ACCEPT_LANGUAGE)) is None:  # A page can change this, but not drop it.
        return False
    return languages != "*" or headers.get(hdrs.USER_AGENT, "").startswith("Mozilla/")  # Node.js sends *.


def _is_ours(host: str, public_url: str | None) -> bool:
    try:
        name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        if name.rpartition(".")[2] == "localhost":
            return True
        if name not in (socket.gethostname().lower(), urlsplit(public_url or "").hostname):
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
