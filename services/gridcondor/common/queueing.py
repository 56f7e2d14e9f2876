"""For a service that queues jobs for their owner, who may be long gone."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from gridcondor.classad import ClassAd
from gridcondor.common.patience import PatientPort
from gridcondor.common.renumbering import ask_to_renumber
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, InvalidJob, UnknownTransaction
from gridcontainer.hosting import Container
from gridcontainer.security import Caller, Identity, Level
from gridcontainer.soap import Fault, InvalidRequest


def own_scheduler(container: Container) -> PatientPort:
    """In the container's name, for what must work even if the owner has since been barred."""
    return PatientPort(container.port(container.handle("Scheduler")))


def caller_for(container: Container, owner: str, identity: tuple[Any, ...]) -> Caller:
    """The owner's name goes on after their credential has expired, as their jobs do."""
    caller = replace(container.own_caller, name=owner, identity=Identity.restore(identity))
    if "@" in owner:  # Otherwise it is the home's token, which owns its jobs as the administrator.
        caller = replace(caller, levels=frozenset({Level.READ, Level.WRITE}))
    return caller


def scheduler_for(container: Container, owner: str, identity: tuple[Any, ...]) -> PatientPort:
    return PatientPort(container.port_as(caller_for(container, owner, identity), "Scheduler"))


async def queue_once(
    scheduler: PatientPort, key: str, stage: Callable[[str], Awaitable[None]]
) -> messages.Submitted:
    """`stage` fills the transaction, unless one with this key has been committed. Raises a Fault."""
    while True:
        transaction = await scheduler.call(messages.BeginTransaction(submission_id=key))
        repeats = scheduler.repeats
        try:
            if not transaction.committed:
                await stage(transaction.transaction_id)
            return await scheduler.call(messages.CommitTransaction(transaction.transaction_id))
        except UnknownTransaction:
            # The Scheduler has restarted, or has kept us waiting past the lease, as on a full disk.
            if time.time() < transaction.expires or scheduler.repeats > repeats:
                continue
            raise InvalidJob("its submit description took too long to read") from None
        except Fault:
            with contextlib.suppress(Fault):
                await scheduler.call(messages.AbortTransaction(transaction.transaction_id))
            raise


def adding(transaction: str, cluster: int, jobs: Sequence[ClassAd], *, renumber: bool) -> messages.AddJobs:
    """The jobs have one parent. With `renumber`, the engine will give the cluster another id."""
    common = jobs[0].parent or ClassAd()
    own = [job.own() for job in jobs]
    values = (value for ad in (common, *own) for name, value in ad.items() if name != "ClusterId")
    if renumber and any(str(cluster) in str(value) for value in values):
        ask_to_renumber(common, cluster)
    return messages.AddJobs(transaction, cluster, 0, Ad(text=common), tuple(Ad(text=job) for job in own))


def pairs(texts: Sequence[str], what: str) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise InvalidRequest(f"each {what} must be NAME=VALUE, and {text[:100]!r} is not")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}
