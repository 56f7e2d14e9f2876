"""Each user's ManagedJobs, under way and ended, and how many there may be. No I/O, and no clock."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator

from gridcondor.gram._record import Record
from gridcontainer.soap import LimitExceeded

MAX_PARTS = 100_000  # Under way, of all requests.
MAX_PARTS_PER_USER = 20_000
# Past either of these the oldest go early, unless they keep a submitter's outputs.
MAX_ENDED_PER_USER = MAX_PARTS_PER_USER  # Whoever has had so many under way can still ask how each ended.
MAX_OLD_PER_USER = 500
OLD_SECONDS = 3600


class Roll:
    def __init__(self) -> None:
        self._under_way: dict[str, dict[Record, None]] = defaultdict(dict)
        self._ended: dict[str, OrderedDict[Record, float]] = defaultdict(OrderedDict)  # With when.
        self._parts, self._all_parts = Counter[str](), 0
        self.with_services: set[Record] = set()  # Of those under way.

    def under_way(self, owner: str) -> list[Record]:
        return list(self._under_way.get(owner, ()))

    def is_under_way(self, record: Record) -> bool:
        return record in self._under_way[record.terms.owner]

    def check_room(self, owner: str, parts: int) -> None:
        if self._parts[owner] + parts > MAX_PARTS_PER_USER or self._all_parts + parts > MAX_PARTS:
            raise LimitExceeded(
                f"managed jobs under way would be past their limit, of {MAX_PARTS_PER_USER:,} for one user"
                f" and {MAX_PARTS:,} in all"
            )

    def add(self, record: Record) -> None:
        self._under_way[record.terms.owner][record] = None
        self._count(record.terms.owner, len(record.parts))
        if any(part.service for part in record.parts):
            self.with_services.add(record)

    def note_end(self, record: Record, now: float) -> None:
        self.remove(record)
        if record.terms.folder and not any(part.keeps_files for part in record.parts):
            self._ended[record.terms.owner][record] = now

    def remove(self, record: Record) -> None:
        owner = record.terms.owner
        self._ended[owner].pop(record, None)
        if self.is_under_way(record):
            del self._under_way[owner][record]
            self._count(owner, -len(record.parts))
            self.with_services.discard(record)

    def take_spent(self, owner: str, now: float, quota: float | None = None) -> Iterator[Record]:
        """Those that are to go early. `quota` is for all the owner's ManagedJobs, and new ones come first."""
        ended, most = self._ended[owner], float(MAX_ENDED_PER_USER)
        if quota is not None:
            most = min(most, quota - MAX_PARTS_PER_USER)
        while len(ended) > MAX_OLD_PER_USER and (
            len(ended) > most or now - next(iter(ended.values())) > OLD_SECONDS
        ):
            yield ended.popitem(last=False)[0]

    def _count(self, owner: str, parts: int) -> None:
        self._parts[owner] += parts
        self._all_parts += parts
