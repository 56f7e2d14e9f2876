"""How far counters must skip, so that no number that a lost home gave out is given again.

Nothing may be left of that home, so the skip is what it could have counted in the time. A backup that is
restored twice does not know of the first time, so restores are also noted in a file beside it.
"""

import contextlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from gridcontainer.backup._archive import private, sync
from gridcontainer.home import HomeError

MOST_PER_SECOND = 10_000  # More than a container can count.
_ROOM = 1_900_000_000  # Of 31 bits, less some for what is really counted.
_SHARE = 40  # Of the room that is left, a skip takes between one and two such parts at most.


class Restore(NamedTuple):
    """A row of the table `restores`."""

    taken: float
    restored: float
    skipped: int


def next_restore(taken: float, now: float, own: Collection[Restore], others: Collection[Restore]) -> Restore:
    """`own` are those that the backup has been through. The others made homes that it knows nothing of."""
    others = set(others) - set(own)
    latest = max([taken, *(one.restored for one in (*own, *others))])
    if now < latest:
        raise HomeError(
            f"this machine's clock is {latest - now:,.0f} s behind the backup or its last restore,"
            " so ids could be used twice; set it right"
        )
    seconds = now - min([taken, *(one.taken for one in others)])
    skipped = max((one.skipped for one in (*own, *others)), default=0)
    counted, most = int((seconds + 1) * MOST_PER_SECOND), (_ROOM - skipped) // _SHARE
    if most < MOST_PER_SECOND:
        raise HomeError("this container has been restored so often that its ids are used up")
    if counted > most:  # The remainder keeps apart two restores that do not know of each other.
        counted = most + counted % most + min(int(seconds), most)
    return Restore(taken, now, skipped + counted)


class Ledger:
    """The restores of one container's backups in one folder."""

    def __init__(self, backup: Path, container: str) -> None:
        self.path = backup.absolute().with_name(f"gridcontainer-{container[:12]}.restores")

    def read(self) -> list[Restore]:
        found = []
        with contextlib.suppress(FileNotFoundError):
            for line in self.path.read_bytes().splitlines():
                # One that was cut short is of a restore that went no further.
                with contextlib.suppress(ValueError, TypeError, OverflowError):
                    taken, restored, skipped = json.loads(line)
                    found.append(Restore(float(taken), float(restored), int(skipped)))
        return found

    def add(self, restore: Restore) -> None:
        with open(self.path, "a", opener=private) as file:
            file.write(f"\n{json.dumps(restore)}")
        sync(self.path)
        sync(self.path.parent)
