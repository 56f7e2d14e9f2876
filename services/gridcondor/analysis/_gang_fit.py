"""Cutting a parallel job down to as many nodes as the pool can seat."""

from collections.abc import Sequence

from gridcondor.classad import ClassAd, parse_expr
from gridcondor.common.parallel import is_parallel, node_count
from gridcondor.common.seating import Part, room, seat


def fit_gang(jobs: list[ClassAd], slots: Sequence[ClassAd]) -> tuple[list[str], list[str]]:
    """Replaces the jobs that it cuts. Returns the changes, and what it cannot mend. The slots are empty."""
    domain = {"FileSystemDomain": parse_expr("TARGET.FileSystemDomain")}  # The Scheduler sets it.
    ads = {place: ClassAd({**domain, **job}) for place, job in enumerate(jobs) if is_parallel(job)}
    counts = {
        place: min(node_count(ad), sum(room(ad, slot, node_count(ad)) for slot in slots))
        for place, ad in ads.items()
    }
    if not counts or not all(counts.values()):  # Then it is not their number that is in the way.
        return [], []
    while not seat([Part(ads[place], count) for place, count in counts.items()], dict(enumerate(slots))):
        if counts[largest := max(counts, key=counts.__getitem__)] == 1:
            return [], [f"the pool has no room for all {len(counts):,} jobs of the parallel cluster at once"]
        counts[largest] -= 1
    changes = []
    for place, count in counts.items():
        if count < (asked := node_count(jobs[place])):
            jobs[place] = jobs[place].copy()
            jobs[place].update(MinHosts=count, MaxHosts=count)
            changes.append(f"lowered machine_count from {asked:,} to {count:,}")
    return list(dict.fromkeys(changes)), []
