"""Which job manager a description goes to."""

from typing import NamedTuple

from gridcondor.common.grid import manager_words
from gridcondor.jobmanagers import Offer, offers
from gridcondor.jobmanagers.catalogue import default_resource
from gridcondor.languages import excerpt
from gridcondor.languages.gram import JobDescription, scheme_of
from gridcondor.messages.gram import JobManagerInfo
from gridcontainer.hosting import Container

_POOL, _CONDOR, _FORK, _ANOTHER_FACTORY = "pool", "condor", "fork", "gt4"
_OF_A_POOL = ("single", "native", "mpi", "java", "python", "perl")


class Route(NamedTuple):
    manager: str
    grid_resource: str | None  # None is the Scheduler's own matchmaking.


class Managers:
    def __init__(self, container: Container, preferred: str | None) -> None:
        self._offers = offers(container)
        self._own = _CONDOR if container.engine == "htcondor" else _POOL
        types = self._offers.pop(_POOL).job_types if _POOL in self._offers else _OF_A_POOL
        if resource := default_resource(container):  # The queue's jobs go there, and not to slots.
            self._own = manager_words(resource)[0]
            known = self._offers.get(self._own)
            self._offers[self._own] = Offer(self._own, resource, known.job_types if known else types)
        elif "Negotiator" in container.deployments or container.peers.head:
            self._offers[self._own] = Offer(self._own, "", types)
        else:
            self._own = _FORK
        self._preferred = preferred or self._own

    def listed(self) -> tuple[JobManagerInfo, ...]:
        return tuple(
            JobManagerInfo(name, offer.job_types, name == self._preferred)
            for name, offer in sorted(self._offers.items())
        )

    def route(self, job: JobDescription, asked: str | None) -> Route:
        """`asked` is for a description that names none. Raises InputError."""
        name = job.manager or (asked and asked.lower())
        if job.contact:
            if scheme_of(job.contact) not in ("http", "https") or len(job.contact.split()) > 1:
                raise job.place.error(
                    f"the contact {excerpt(job.contact)} is not the http or https URL of a ManagedJobFactory"
                )
            return Route(_ANOTHER_FACTORY, f"{_ANOTHER_FACTORY} {job.contact} {name or ''}".strip())
        name = name or job.native or self._preferred
        if name not in self._offers and name in (_CONDOR, _POOL):  # Whatever runs a Condor job here.
            name = self._own
        if not (offer := self._offers.get(name)):
            raise job.place.error(
                f"there is no job manager {excerpt(name)} here; there are {', '.join(sorted(self._offers))}"
            )
        kind = "native" if job.native else {"multiple": "single"}.get(job.job_type, job.job_type)
        if offer.grid_resource and job.native != _CONDOR and kind not in offer.job_types:
            raise job.place.error(
                f"the job manager {name} has no job type {excerpt(kind)}; it has {', '.join(offer.job_types)}"
            )
        return Route(name, offer.grid_resource or None)
