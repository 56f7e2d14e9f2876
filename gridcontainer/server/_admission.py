"""What the requests under way may take between them: a place each, and memory.

Nobody may have more of either than is left for the others. So one user alone can have half, two a third each,
and a newcomer always finds room. The pool's own containers are not counted, or results would wait.
"""

import resource
from collections.abc import Callable
from dataclasses import dataclass

from gridcontainer.security import Caller
from gridcontainer.settings import BadSetting
from gridcontainer.soap import Overloaded

MAX_DESCRIPTORS = 65536

_USUAL_CONNECTIONS = 8192
_ASSURED_CALLS = 4
_ASSURED_BYTES = 2**20


def most_descriptors() -> int:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return min(hard, MAX_DESCRIPTORS) if hard > 0 else MAX_DESCRIPTORS


@dataclass(frozen=True)
class OverloadSettings:
    connections: int = min(_USUAL_CONNECTIONS, most_descriptors() // 2)
    memory_mib: int = 512
    patience: float = 60  # Seconds for which a client may keep the container waiting.

    def __post_init__(self) -> None:
        most = most_descriptors() // 2
        if not 16 <= self.connections <= most:
            raise BadSetting("connections", f"must be from 16 to {most}, half of the limit on open files")
        if self.memory_mib < 16:
            raise BadSetting("memory_mib", "must be at least 16")
        if not 0.1 <= self.patience <= 86_400:
            raise BadSetting("patience", "must be from 0.1 to 86400 seconds")


class Shares:
    def __init__(self, capacity: Callable[[], int], assured: int) -> None:
        self._capacity, self._assured = capacity, assured
        self._held: dict[str, int] = {}
        self.total = 0

    @property
    def free(self) -> int:
        return self._capacity() - self.total

    def has_room(self, user: str, amount: int, instead_of: int = 0) -> bool:
        held = self._held.get(user, 0) - instead_of
        if held + amount <= self._assured:
            return True
        free = self.free + instead_of
        # Or the largest message that is allowed might never get in.
        return held + amount <= free - amount or (held <= self._assured and free > 0)

    def add(self, user: str, amount: int) -> None:
        self.total += amount
        if held := self._held.pop(user, 0) + amount:
            self._held[user] = held


class Admission:
    def __init__(self, settings: Callable[[], OverloadSettings]) -> None:
        # The other quarter is for connections that have yet to say whose they are.
        self.calls = Shares(lambda: settings().connections * 3 // 4, _ASSURED_CALLS)
        self.memory = Shares(lambda: settings().memory_mib * 2**20, _ASSURED_BYTES)


class Ticket:
    """One request's part of its sender's shares. Until the sender is known, the listener bounds it."""

    __slots__ = ("_admission", "_bytes", "_user", "caller")

    def __init__(self, admission: Admission) -> None:
        self._admission, self._user, self._bytes = admission, "", 0
        self.caller: Caller | None = None

    def claim(self, caller: Caller) -> None:
        """A credential inside the message may name another sender than the connection did."""
        user, size = "" if caller.is_of_the_pool else caller.name, self._bytes
        if user != self._user:
            if self._user or size:
                self.give_back()
            if user:
                if not self._admission.calls.has_room(user, 1):
                    raise _refusal(user, "the calls under way", "connections")
                self._admission.calls.add(user, 1)
                self._user = user
                if size:
                    self.hold(size)
        self.caller = caller

    def hold(self, size: int, *, refusable: bool = True) -> None:
        """That many bytes from now on, in place of what it held before."""
        if user := self._user:
            memory = self._admission.memory
            if refusable and not memory.has_room(user, size, self._bytes):
                self.hold(0, refusable=False)
                raise _refusal(user, "the memory for messages", "memory_mib")
            if size != self._bytes:
                memory.add(user, size - self._bytes)
        self._bytes = size

    def grow(self, size: int) -> None:
        """One that is let in may pass its share, or in a crowd each would be refused half way."""
        if size > self._bytes:
            self.hold(size, refusable=self._admission.memory.free <= 0)

    def give_back(self) -> None:
        if self._user:
            self._admission.memory.add(self._user, -self._bytes)
            self._admission.calls.add(self._user, -1)
        self._user, self._bytes, self.caller = "", 0, None


def _refusal(user: str, what: str, key: str) -> Overloaded:
    return Overloaded(
        f"the container is busy: {user} has a full share of {what} (overload.{key});"
        " nothing was done, so send the request again in a moment"
    )
