"""The protocol between the runner and its clients: one JSON object a line, named by its "op"."""

import json
import time
from typing import Any

PROTOCOL_VERSION = 3
ADDITIONS = ["append", "prompt"]  # which a runner of the same version may lack, and so names in its hello
SOCKET_NAME = "socket"
WORKERS_SOCKET_NAME = "spawn"
LOG_NAME = "log"
LOG_VARIABLE = "GRIDCONTAINER_RUNNER_LOG"  # The level, the size in bytes and the number of old files.

Message = dict[str, Any]

# ASCII output, so that the lone surrogates of undecodable file names survive the trip.
_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=True).encode


def lease_clock() -> float:
    """The same in every process of this machine. No one can set it, and it runs on during sleep."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def encode(message: Message) -> bytes:
    return (_to_json(message) + "\n").encode("ascii")


class Decoder:
    """Turns a stream of bytes, cut anywhere, back into messages."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        complete, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._partial += data
            return []
        self._partial += complete
        lines = self._partial.decode("ascii").split("\n")
        self._partial = bytearray(rest)
        return [json.loads(line) for line in lines]


def blank_exit(started: float, ended: float) -> Message:
    """An exit in its wire and journal form, with nothing known of the outcome yet."""
    return {
        "exit_code": None,
        "signal": None,
        "core_dumped": False,
        "lost": False,
        "lease_expired": False,
        "signalled_by_us": False,
        "started": started,
        "ended": ended,
        "user_cpu": 0.0,
        "system_cpu": 0.0,
        "max_rss_kib": 0,
    }
