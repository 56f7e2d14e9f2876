"""The job managers for another container's Scheduler, and for this one's pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from gridcondor.common.grid import ROUTED_TO
from gridcondor.condor_c._ads import JOB_TYPES
from gridcondor.condor_c._schedulers import SchedulerManager
from gridcondor.jobmanagers import (
    GridJob,
    Offer,
    Refused,
    Resource,
    Setup,
)
from gridcondor.jobmanagers.remote import OnwardCredentials, Remote, Remotes, container_url, site_credentials
from gridcontainer.home import EXECUTE
from gridcontainer.hosting import Container
from gridcontainer.security import Identity, Level
from gridcontainer.soap import Request

T = TypeVar("T")


class ContainerManager(SchedulerManager):
    """`gridcontainer URL`. The URL may end in a private Scheduler's name."""

    options: tuple[str, ...] = ("credentials",)

    @classmethod
    def offers(cls, setup: Setup) -> Sequence[Offer]:
        site_credentials(setup.options)
        return ()

    def __init__(self, resource: Resource, address: str | None = None) -> None:
        super().__init__(resource)
        if address is None and len(resource.words) != 1:
            raise Refused("the gridcontainer job manager takes one word: a container's address")
        self.where, service = container_url(address or resource.words[0])
        if service and service.partition("/")[0] not in ("Scheduler", "PrivateScheduler"):
            raise Refused(f"{service} is not a Scheduler; for a ManagedJobFactory, write `gt4 URL`")
        self._service, self._remotes = service or "Scheduler", Remotes(resource, self.where)
        self._onward = OnwardCredentials(self._remotes)

    async def _remote(self, job: GridJob) -> Remote:
        return await self._remotes.for_job(job)

    def _caller(self, job: GridJob) -> object:
        return self._remotes.origin(job)

    async def _credential(self, job: GridJob) -> str | None:
        return await self._onward.delegate(job)

    async def reattach(self, job: GridJob) -> None:
        self._onward.recall(job)

    async def refresh(self, job: GridJob) -> None:
        await self._onward.delegate(job)

    async def cancel(self, job: GridJob) -> None:
        with self._remotes.insisting(job):
            await super().cancel(job)

    async def forget(self, job: GridJob) -> None:
        await super().forget(job)
        await self._onward.release(job)


@dataclass(frozen=True)
class _AtHome:
    container: Container
    user: str

    async def call(self, service: str, request: Request[T]) -> T:
        """The user has submitted here already, so needs no other credential; `access.deny` still counts."""
        container, levels = self.container, frozenset({Level.WRITE})
        identity = Identity("QUEUE", self.user, levels, levels)
        caller = container.guard.rules().caller(identity, self.user, container.process.url)
        return await container.port_as(caller, service).call(request)


class PoolManager(SchedulerManager):
    """`pool`: a second job in this container's queue, which is matched as usual."""

    where = "the pool"

    @classmethod
    def offers(cls, setup: Setup) -> Sequence[Offer]:
        container = setup.container
        workers = (peer for peer in container.peers.members.values() if EXECUTE in peer.roles)
        has_pool = "Startd" in container.deployments or container.peers.head or any(workers)
        return (Offer("pool", "pool", JOB_TYPES),) if has_pool else ()

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        if resource.words:
            raise Refused(f"the pool job manager takes no {resource.words[0]!r} after its name")

    async def submit(self, job: GridJob) -> str:
        if ROUTED_TO in job.ad:
            raise Refused("grid.resource cannot be pool: each job would be sent there again, without end")
        return await super().submit(job)

    async def _remote(self, job: GridJob) -> Remote:
        return _AtHome(self.resource.setup.container, self.resource.user)

    async def _credential(self, job: GridJob) -> str | None:
        return job.ad.get_str("DelegatedCredential") or None

    def _takes_files(self, job: GridJob) -> bool:
        """The same Shadows can reach the user's own folders."""
        return job.ad.get_bool("Spooled")
