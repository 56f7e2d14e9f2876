"""How much one input may ask for. Each layer declares its own limits, and `[limits]` sets them all.

They belong to the process. One that reads input for another is sent its `changed()`, to `apply`.
"""

import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import IO

# Enough for every depth at its ceiling, and well within a stack of 8 MiB.
_FRAMES = 5000
_PIECE_BYTES = 2**20

_declared: list["Limit"] = []
_changed: dict[str, int] = {}
_accepted = ContextVar("accepted", default=False)
_budget: ContextVar["budget | None"] = ContextVar("budget", default=None)


class Limit:
    """As text it is the end of a refusal, with the key to raise."""

    __slots__ = ("default", "key", "least", "most", "unit", "value")

    def __init__(self, key: str, default: int, unit: str, least: int, most: int) -> None:
        self.key, self.default, self.unit, self.least, self.most = key, default, unit, least, most
        self.value = _changed.get(key, default)
        _declared.append(self)

    @property
    def allowed(self) -> int:
        """For text that may be `already_accepted`, to which a service may have added a little."""
        return self.most + self.most // 10 if _accepted.get() else self.value

    def __str__(self) -> str:
        return f"the limit of {self.value:,} {self.unit} (limits.{self.key})"


class already_accepted:
    """Text is read again from a store or a reply, so a limit that is lower here and now must not lose it."""

    def __enter__(self) -> None:
        self._token = _accepted.set(True)

    def __exit__(self, *error: object) -> None:
        _accepted.reset(self._token)


def is_reading_again() -> bool:
    return _accepted.get()


class budget:
    """For all that is read inside it, which must not wait: a task that began there would share it."""

    def __init__(self, limit: Limit, refusal: Callable[[], Exception]) -> None:
        self.left, self.refusal = limit.allowed, refusal

    def __enter__(self) -> None:
        self._token = _budget.set(self)

    def __exit__(self, *error: object) -> None:
        _budget.reset(self._token)


def spend(amount: int) -> None:
    """Outside a `budget` it is free."""
    if current := _budget.get():
        current.left -= amount
        if current.left < 0:
            raise current.refusal()


def changed() -> dict[str, int]:
    return dict(_changed)


def apply(values: Mapping[str, int]) -> None:
    """The values have been checked. A limit that they leave out returns to its default."""
    _changed.clear()
    _changed.update(values)
    for limit in _declared:
        limit.value = values.get(limit.key, limit.default)
    make_room_to_recurse()


def read_up_to(stream: IO[bytes], size: int) -> bytes:
    """In pieces, since one read would first set aside memory for the whole size."""
    pieces = []
    while size and (piece := stream.read(min(size, _PIECE_BYTES))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def make_room_to_recurse() -> None:
    if sys.getrecursionlimit() < _FRAMES:
        sys.setrecursionlimit(_FRAMES)
