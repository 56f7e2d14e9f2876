"""Waiting for a busy container, so that its clients do not all return at once."""

import random
import time

_LONGEST_PAUSE_SECONDS = 8.0


class Backoff:
    def __init__(self, seconds: float) -> None:
        self._deadline, self._tries = time.monotonic() + seconds, 0

    def next_wait(self, retry_after: str) -> float | None:
        """At least as long as the container has asked. None if there is no time for that."""
        least = float(retry_after) if retry_after.isascii() and retry_after.isdigit() else 1.0
        left = self._deadline - time.monotonic()
        if least > left:
            return None
        self._tries += 1
        most = max(least, min(least * 2**self._tries, _LONGEST_PAUSE_SECONDS, left))
        return random.uniform(least, most)
