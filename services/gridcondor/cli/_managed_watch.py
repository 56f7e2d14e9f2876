"""Following a ManagedJob through its staging, its jobs and its clean-up, as `run` and `wait` do."""

from collections.abc import Callable

from gridcondor.cli._progress import summary
from gridcondor.cli._text import say
from gridcondor.cli._watch import Watch
from gridcondor.client.managed import BEFORE_THE_QUEUE, Managed
from gridcondor.client.pool import Pool
from gridcondor.messages.gram import GramState, PartStatus


def follow(pool: Pool, job: Managed, on_hopeless: Callable[[list[str]], None] | None = None) -> None:
    job.until_staged()
    if clusters := [str(part.cluster_id) for part in job.parts.values() if _is_let_go(part)]:
        watch = Watch(pool, clusters)
        watch.follow(on_hopeless=on_hopeless)
        say(summary(watch.tally))
        if watch.tally.active:
            return
    job.until_at_rest()


def _is_let_go(part: PartStatus) -> bool:
    kept_back = part.state in BEFORE_THE_QUEUE or (part.holding and part.state is GramState.PENDING)
    return bool(part.cluster_id) and not kept_back


def conclude(job: Managed) -> bool:
    """Whether it is Done, with every exit code 0."""
    if job.status.state is GramState.FAILED:
        say(f"The ManagedJob failed: {job.status.fault}", err=True)
    elif not job.status.state.has_ended:
        why = "as its holdState asks" if job.status.holding else f"and is {job.status.state.value}"
        ids = " ".join(job.clusters())
        steps = f"`gridcontainer release {ids}` lets it go on, and `gridcontainer rm {ids}` gives up"
        say(f"The ManagedJob waits, {why}: {steps}.", err=True)
    return job.status.state is GramState.DONE and not job.status.exit_code
