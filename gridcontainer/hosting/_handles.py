"""A handle is a name, `gsh://<container id>/<path>`: no host, no port, and never reused."""

import re

from gridcontainer.messages.ogsi import InvalidHandle

_HANDLE = re.compile(r"(?i:gsh)://([\w.-]+)/([\w.~-]+(?:/[\w.~-]+)?)", re.ASCII)


def make_handle(container_id: str, path: str) -> str:
    return f"gsh://{container_id}/{path}"


def split_handle(handle: str) -> tuple[str, str]:
    if not (parts := _HANDLE.fullmatch(handle.strip())):
        raise InvalidHandle(f"{handle!r} is not of the form gsh://CONTAINER/NAME")
    return parts[1], parts[2]
