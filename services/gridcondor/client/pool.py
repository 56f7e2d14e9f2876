"""The pool's published operations, with paging and patience."""

import contextlib
import copy
import functools
import json
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

from gridcondor.classad import ClassAd, from_json_object
from gridcondor.client.jobs import ID_ATTRIBUTES, id_order
from gridcondor.messages.accounting import QueryPriorities
from gridcondor.messages.common import CONDOR, MATERIALIZED, Ad, AdFormat, AdPage, UnknownJob, job_id_of
from gridcondor.messages.matchmaking import QueryAds
from gridcondor.messages.scheduler import GetEvents, JobEvents, QueryHistory, QueryJobs
from gridcontainer.client import LONGEST_WAIT_SECONDS, Patience
from gridcontainer.messages.ogsi import TargetInvalid
from gridcontainer.settings import BUILT_IN_ENGINE
from gridcontainer.soap import CORE, Request

T = TypeVar("T")
Query = QueryJobs | QueryHistory | QueryAds | QueryPriorities

SCHEDULER = "Scheduler"

_ANSWERED_BY: dict[type, str] = {QueryAds: "Collector", QueryPriorities: "Accountant"}
_PAGE_SIZE = 2000
_MOST_NAMED = 5

_FEW_JOBS = 8
_MANY_EVENTS = 500  # After so many in one answer, more are likely to be there already.
_GATHERING_SECONDS_A_JOB = 0.0005
_LONGEST_GATHERING_SECONDS = 0.1


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


Report = Callable[[str, int], None]  # The file in hand, and the bytes that are done of them all.
Meter = Callable[[str, int], contextlib.AbstractContextManager[Report]]  # What is done, to how many bytes.


def unmetered(doing: str, total: int) -> contextlib.AbstractContextManager[Report]:
    return contextlib.nullcontext(lambda name, done: None)


class Pool(Patience):
    meter: Meter = staticmethod(unmetered)
    _is_behind = False

    def metered(self, meter: Meter) -> Self:
        self.meter = meter
        return self

    def call(self, request: Request[T], service: str = SCHEDULER) -> T:
        return self.retrying(lambda: self.client.call(service, request))

    def impatient(self) -> Self:
        """For what can be done without, and may be another container's to answer."""
        other = copy.copy(self)
        other._patience = 0
        return other

    @functools.cached_property
    def is_embedded(self) -> bool:
        try:
            values = self.retrying(lambda: self.client.service_data(SCHEDULER, CONDOR["engine"]))
        except TargetInvalid:  # A container from before there was a choice.
            return True
        return values[0].decode(str) == BUILT_IN_ENGINE

    @functools.cached_property
    def container_id(self) -> str:
        return self.retrying(lambda: self.client.service_data("Master", CORE["containerId"]))[0].decode(str)

    @functools.cached_property
    def job_policy(self) -> ClassAd:
        """The site's rules, by the names of their knobs."""
        try:
            values = self.retrying(lambda: self.client.service_data(SCHEDULER, CONDOR["jobPolicy"]))
        except TargetInvalid:  # A container from before there were any.
            return ClassAd()
        return values[0].decode(Ad).parsed() if values else ClassAd()

    def events(
        self, ids: Collection[str], after: int, wait: float = LONGEST_WAIT_SECONDS, *, awaited: int = 0
    ) -> JobEvents:
        """The next events of these jobs; none if the wait runs out.

        While many jobs are `awaited`, events are left to gather, or the pool would answer a call for each.
        """
        if awaited > _FEW_JOBS and not self._is_behind:
            time.sleep(min(awaited * _GATHERING_SECONDS_A_JOB, _LONGEST_GATHERING_SECONDS))
        answer = self.polling(
            lambda seconds: self.client.call(SCHEDULER, GetEvents(after, seconds, tuple(ids), brief=True)),
            wait,
        )
        self._is_behind = len(answer.events) >= _MANY_EVENTS
        return answer

    def pages(self, query: Query, limit: int | None = None) -> Iterator[tuple[AdPage, list[ClassAd]]]:
        for page, objects in self._pages_in_json(query, limit):
            yield page, list(map(from_json_object, objects))

    def objects(self, query: Query, limit: int | None = None) -> list[dict[str, Any]]:
        """The ads as `to_json_object` gives them."""
        return [one for _, objects in self._pages_in_json(query, limit) for one in objects]

    def _pages_in_json(
        self, query: Query, limit: int | None
    ) -> Iterator[tuple[AdPage, list[dict[str, Any]]]]:
        service = _ANSWERED_BY.get(type(query), SCHEDULER)
        cursor, count = None, 0
        while limit is None or count < limit:
            size = _PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - count)
            page = self.call(replace(query, format=AdFormat.JSON, limit=size, cursor=cursor), service)
            ads = json.loads(page.json or "[]")
            yield page, ads
            cursor, count = page.next, count + len(ads)
            if cursor is None:
                break

    def ads(self, query: Query, limit: int | None = None) -> Iterator[ClassAd]:
        for _, ads in self.pages(query, limit):
            yield from ads

    def slots(self) -> list[ClassAd]:
        return list(self.ads(QueryAds("Machine")))

    def find(self, ids: Collection[str], attributes: Iterable[str] = ()) -> tuple[list[ClassAd], int]:
        """These jobs, queued or finished, and the event after which to follow them.

        With no ids, the caller's queued jobs. With no attributes, whole ads, and a latent job
        only by its own id.
        """
        wanted = tuple(attributes)
        projection = (*ID_ATTRIBUTES, MATERIALIZED, *wanted) if wanted else ()
        found: dict[str, ClassAd] = {}
        sequences = []
        for page, ads in self.pages(QueryJobs(tuple(ids), projections=projection, own=not ids)):
            sequences.append(page.sequence or 0)
            found.update((job_id_of(job), job) for job in ads)
        # In this order, a job that ends meanwhile is seen twice and not missed.
        if elsewhere := tuple(job_id for job_id in ids if job_id not in found):
            finished = self.ads(QueryHistory(elsewhere, projections=projection))
            found.update((job_id_of(job), job) for job in finished)
        clusters = {job_id.partition(".")[0] for job_id in found}
        if unknown := [job_id for job_id in ids if job_id not in found and job_id not in clusters]:
            raise UnknownJob(f"there is no job {some_of(unknown)} in the queue or the history")
        return sorted(found.values(), key=id_order), sequences[0]

    def job(self, job_id: str) -> ClassAd:
        return self.find([job_id])[0][0]
