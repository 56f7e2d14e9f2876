"""A job's way to its workers and its letters, and messages of any size on top of letters."""

import json
import os
import struct
from collections import Counter, defaultdict
from typing import Any, NamedTuple, Protocol

from gridcondor.chirp.client import Chirp

MASTER = "master"
WAIT_SECONDS = 60

_HEAD = struct.Struct("!Q?")  # Its place among those sent to this address, and whether it ends a message.
_PIECE_BYTES = 2**20 - _HEAD.size


class Refused(Exception):
    pass


class Letter(NamedTuple):
    number: int
    type: str
    sender: str
    data: bytes
    about: dict[str, Any]


class Post(Protocol):
    """Each call waits out a restart, and may raise Refused."""

    def request(self, worker_class: str, count: int, *, executor: bool) -> list[str]: ...

    def send(self, to: str, data: bytes) -> bool:
        """False if nobody has that address any more."""

    def receive(self, after: int) -> list[Letter]: ...


class ChirpPost:
    def __init__(self) -> None:
        self.chirp = Chirp()

    def _ask(self, command: str, *words: object, body: bytes | None = None) -> tuple[dict[str, Any], bytes]:
        head, _, data = self.chirp.ask(command, *words, body=body).partition(b"\n")
        if "error" in (answer := json.loads(head)):
            raise Refused(answer["error"])
        return answer, data

    def request(self, worker_class: str, count: int, *, executor: bool = False) -> list[str]:
        command = "request_executor_workers" if executor else "request_workers"
        return list(self._ask(command, worker_class, count)[0]["jobs"])

    def dismiss(self, worker: str) -> None:
        self._ask("dismiss_worker", worker)

    def send(self, to: str, data: bytes) -> bool:
        return bool(self._ask("send_letter", to, os.urandom(8).hex(), body=data)[0]["sent"])

    def receive(self, after: int, wait: int = WAIT_SECONDS) -> list[Letter]:
        answer, data = self._ask("receive_letters", after, wait)
        letters, start = [], 0
        for one in answer["letters"]:
            content, start = data[start : start + one["size"]], start + one["size"]
            letters.append(Letter(one["number"], one["type"], one["sender"], content, one["about"]))
        return letters


class Messages:
    """One thread may read, and one at a time may write to each address."""

    def __init__(self, post: Post) -> None:
        self._post, self._after = post, 0
        self._sent: Counter[str] = Counter()
        self._received: Counter[str] = Counter()
        self._pieces: dict[str, list[bytes]] = defaultdict(list)

    def send(self, to: str, data: bytes) -> None:
        """If the recipient has gone, a `Left` says so."""
        for start in range(0, len(data), _PIECE_BYTES):
            self._sent[to] += 1
            head = _HEAD.pack(self._sent[to], start + _PIECE_BYTES >= len(data))
            if not self._post.send(to, head + data[start : start + _PIECE_BYTES]):
                return

    def receive(self) -> list[Letter]:
        """Whole messages and news of workers. None, if a wait ran out."""
        whole = []
        for letter in self._post.receive(self._after):
            self._after, sender = letter.number, letter.sender
            if letter.type != "Message":
                self._pieces.pop(sender, None)
                self._received.pop(sender, None)
                whole.append(letter)
            elif len(letter.data) > _HEAD.size:
                place, is_last = _HEAD.unpack_from(letter.data)
                if place > self._received[sender]:
                    self._received[sender] = place
                    self._pieces[sender].append(letter.data[_HEAD.size :])
                    if is_last:
                        whole.append(letter._replace(data=b"".join(self._pieces.pop(sender))))
        return whole
