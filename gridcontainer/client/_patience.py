"""Riding out a container's restart, for calls that are safe to repeat."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from gridcontainer.client._client import Client
from gridcontainer.client._connections import silence_of_at_most
from gridcontainer.client._interruption import pause
from gridcontainer.soap import Unavailable

T = TypeVar("T")

LONGEST_WAIT_SECONDS = 60.0  # Services cut a longer one short.
PATIENCE_SECONDS = 60.0

_RETRY_SECONDS = 0.1
_OVERTIME_SECONDS = 5.0  # For an answer that is on its way when a timeout runs out.
# Whoever stopped the container may be about to start it with settings of their own.
_REVIVE_AFTER_SECONDS = 2.0


class TimedOut(Exception):
    pass


class Patience:
    def __init__(
        self,
        client: Client,
        *,
        patience: float = 0,
        warn: Callable[[str], None] = lambda text: None,
        revive: Callable[[], None] | None = None,
        timeout: float | None = None,
    ) -> None:
        """It waits `patience` seconds for a container that has answered once, or that `revive` starts."""
        self.client, self.warn = client, warn
        self.outages = 0
        self._patience, self._revive = patience, revive
        self._deadline = None if timeout is None else time.monotonic() + timeout

    def time_to_wait(self) -> float:
        """How long the next call may block."""
        if self._deadline is None:
            return LONGEST_WAIT_SECONDS
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimedOut
        return min(left, LONGEST_WAIT_SECONDS)

    def retrying(self, action: Callable[[], T]) -> T:
        lost = None
        while True:
            left = math.inf if self._deadline is None else max(self._deadline - time.monotonic(), 0)
            try:
                with silence_of_at_most(left + _OVERTIME_SECONDS):
                    return action()
            except Unavailable as fault:
                if not (self._patience and (self.client.answered or self._revive)):
                    raise
                if lost is None:
                    lost = time.monotonic()
                    self.outages += 1
                    self.warn(
                        f"The container is unavailable ({fault}). Trying again for {self._patience:g} s."
                    )
                elif time.monotonic() - lost > self._patience:
                    raise
                pause(min(_RETRY_SECONDS, self.time_to_wait()))
                if self._revive and time.monotonic() - lost > _REVIVE_AFTER_SECONDS:
                    self._revive()

    def polling(self, ask: Callable[[float], T], wait: float = LONGEST_WAIT_SECONDS) -> T:
        """A long poll, given its wait. Back from an outage it has none, so that the outage is seen to end."""
        outages = self.outages
        return self.retrying(lambda: ask(min(wait, self.time_to_wait()) if self.outages == outages else 0))
