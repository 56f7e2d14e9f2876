"""Following a ManagedJob through its staging, its jobs and its clean-up, as `run` and `wait` do."""

from collections.abc import Callable

from gridcondor.cli._progress import summary
from gridcondor.cli._text import say
from gridcondor.cli._watch import Watch
from gridcondor.client.managed import BEFORE_THE_QUEUE, Managed
from gridcondor.client.pool import Pool
from gridcondor.messages.gram import GramState, PartStatus

_MOST_NAMED = 10


def follow(pool: Pool, job: Managed, on_hopeless: Callable[[list[str]], None] | None = None) -> None:
    job.until_staged()
    if clusters := [str(part.cluster_id) for part in job.parts.values() if _is_let_go(part)]:
        watch = Watch(pool, clusters)
        watch.follow(on_hopeless=on_hopeless)
        say(summary(watch.tally))
        if watch.tally.active:
            return job.refresh()
    return job.until_at_rest()


def _is_let_go(part: PartStatus) -> bool:
    kept_back = part.state in BEFORE_THE_QUEUE or (part.holding and part.state is GramState.PENDING)
    return bool(part.cluster_id) and not kept_back


def conclude(job: Managed) -> bool:
    """Whether it is Done, with every exit code 0."""
    if job.status.state is GramState.FAILED:
        say(f"The ManagedJob failed: {job.status.fault}", err=True)
    elif holding := [part for part in job.parts.values() if part.holding]:
        ids = " ".join(str(part.cluster_id) for part in holding)
        go, stop = f"release {ids}", f"rm {ids}"
        if len(holding) > _MOST_NAMED or not all(part.cluster_id for part in holding):
            go, stop = f"call {job.handle} releaseManagedJob", f"call {job.handle} cancelManagedJob"
        steps = f"`gridcontainer {go}` lets it go on, and `gridcontainer {stop}` gives up"
        say(f"The ManagedJob is held at {holding[0].state.value}: {steps}.", err=True)
    elif not job.status.state.has_ended:
        say(f"The ManagedJob is still {job.status.state.value}.", err=True)
    return job.status.state is GramState.DONE and not job.status.exit_code
