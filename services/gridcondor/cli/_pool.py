"""The pool's published operations, with paging and patience."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from gridcondor.classad import ClassAd
from gridcondor.cli._jobs import ID_ATTRIBUTES, id_order
from gridcondor.cli._text import say, some_of
from gridcondor.messages.common import AdFormat, AdPage, job_id_of
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import GetEvents, JobEvents, QueryHistory, QueryJobs
from gridcontainer.cli import Failure
from gridcontainer.client import Client
from gridcontainer.soap import Request, Unavailable

T = TypeVar("T")

SCHEDULER = "Scheduler"
LONGEST_WAIT_SECONDS = 60.0  # Services cut a longer one short.

_PAGE_SIZE = 2000
_PATIENCE_SECONDS = 60.0
_RETRY_SECONDS = 0.1
# Whoever stopped the container may be about to start it with settings of their own.
_REVIVE_AFTER_SECONDS = 2.0


class TimedOut(Exception):
    pass


class UnknownJobs(Failure):
    pass


class Pool:
    def __init__(
        self,
        client: Client,
        *,
        patient: bool = False,
        revive: Callable[[], None] | None = None,
        timeout: float | None = None,
    ) -> None:
        """A patient one rides out a restart of a container that has answered, or that `revive` starts."""
        self.client = client
        self.outages = 0
        self._patient, self._revive = patient, revive
        self._answered = revive is not None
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
            try:
                result = action()
            except Unavailable as fault:
                if not (self._patient and self._answered):
                    raise
                if lost is None:
                    lost = time.monotonic()
                    self.outages += 1
                    say(f"Lost the container ({fault}). Trying again for a minute.", err=True)
                elif time.monotonic() - lost > _PATIENCE_SECONDS:
                    raise
                time.sleep(min(_RETRY_SECONDS, self.time_to_wait()))
                if self._revive and time.monotonic() - lost > _REVIVE_AFTER_SECONDS:
                    self._revive()
            else:
                self._answered = True
                return result

    def call(self, request: Request[T], service: str = SCHEDULER) -> T:
        return self.retrying(lambda: self.client.call(service, request))

    def events(self, ids: Collection[str], after: int, wait: float = LONGEST_WAIT_SECONDS) -> JobEvents:
        """The next events of these jobs; none if the wait runs out."""

        def ask() -> JobEvents:
            # Back from an outage, an answer at once shows the caller that there was one.
            seconds = min(wait, self.time_to_wait()) if self.outages == outages else 0
            return self.client.call(SCHEDULER, GetEvents(after, seconds, tuple(ids), brief=True))

        outages = self.outages
        return self.retrying(ask)

    def pages(
        self, query: QueryJobs | QueryHistory | QueryAds, limit: int | None = None
    ) -> Iterator[tuple[AdPage, list[ClassAd]]]:
        service = "Collector" if isinstance(query, QueryAds) else SCHEDULER
        cursor, count = None, 0
        while limit is None or count < limit:
            size = _PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - count)
            page = self.call(replace(query, format=AdFormat.JSON, limit=size, cursor=cursor), service)
            ads = page.parsed()
            yield page, ads
            cursor, count = page.next, count + len(ads)
            if cursor is None:
                break

    def ads(self, query: QueryJobs | QueryHistory | QueryAds, limit: int | None = None) -> Iterator[ClassAd]:
        for _, ads in self.pages(query, limit):
            yield from ads

    def slots(self) -> list[ClassAd]:
        return list(self.ads(QueryAds("Machine")))

    def find(self, ids: Collection[str], attributes: Iterable[str] = ()) -> tuple[list[ClassAd], int]:
        """These jobs, queued or finished, and the event after which to follow them.

        With no ids, the whole queue. With no attributes, whole ads.
        """
        wanted = tuple(attributes)
        projection = (*ID_ATTRIBUTES, *wanted) if wanted else ()
        found: dict[str, ClassAd] = {}
        sequences = []
        for page, ads in self.pages(QueryJobs(tuple(ids), projections=projection)):
            sequences.append(page.sequence or 0)
            found.update((job_id_of(job), job) for job in ads)
        # In this order, a job that ends meanwhile is seen twice and not missed.
        if elsewhere := tuple(job_id for job_id in ids if job_id not in found):
            finished = self.ads(QueryHistory(elsewhere, projections=projection))
            found.update((job_id_of(job), job) for job in finished)
        clusters = {job_id.partition(".")[0] for job_id in found}
        if unknown := [job_id for job_id in ids if job_id not in found and job_id not in clusters]:
            raise UnknownJobs(f"there is no job {some_of(unknown)} in the queue or the history")
        return sorted(found.values(), key=id_order), sequences[0]

    def job(self, job_id: str) -> ClassAd:
        return self.find([job_id])[0][0]
