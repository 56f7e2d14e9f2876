"""Making do with a runner of protocol 2, which jobs kept alive through an upgrade.

It cannot measure or suspend, and its leases run only while no client is connected. So the client keeps the
leases, and has the runner kill a leased job as soon as the client is gone: early is safe, and late is not.
"""

import asyncio
import os
from collections.abc import Callable

from .wire import Message, lease_clock

VERSION = 2
PROMPT_SECONDS = 600


def appending(start: Message) -> Message:
    """For any runner that would empty the streams: a shell opens them."""
    program = os.path.join(start["directory"], start["executable"])
    script = 'exec >>"$1" 2>>"$2"; shift 2; exec "$@"'
    streams = [start[name] or os.devnull for name in ("stdout", "stderr")]
    argv = ["sh", "-c", script, "sh", *streams, program, *start["argv"][1:]]
    return {**start, "executable": "/bin/sh", "argv": argv, "stdout": None, "stderr": None}


class Translator:
    def __init__(self, expire: Callable[[str], None]) -> None:
        self._expire = expire
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def translate(self, request: Message) -> Message | None:
        if (ends := request.get("lease_ends")) is not None:
            self.forget(attempt := request["attempt"])
            loop = asyncio.get_running_loop()
            self._timers[attempt] = loop.call_later(ends - lease_clock(), self._expire, attempt)
        if request["op"] == "start":
            return {**request, "lease": None if ends is None else 0.0}
        if request["op"] == "acknowledge":
            self.forget(request["attempt"])
        return None if request["op"] in ("renew", "suspend") else request

    def forget(self, attempt: str) -> None:
        if timer := self._timers.pop(attempt, None):
            timer.cancel()

    def close(self) -> None:
        for attempt in list(self._timers):
            self.forget(attempt)
