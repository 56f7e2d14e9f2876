"""Keeps a Shadow for each running job. The job's ad is the truth, and an event only a reason to read it."""

import asyncio
import logging
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.common.pages import MAX_PAGE
from gridcondor.common.unsupported import EngineService
from gridcondor.messages.common import CONDOR, AdFormat, job_id_of
from gridcondor.messages.execution import AssignJob, Outcome, Phase
from gridcondor.messages.scheduler import GetEvents, JobEvent, QueryJobs
from gridcondor.shadow._factory import MAX_SHADOWS
from gridcondor.shadow.htcondor._attempts import IS_ACTIVE, PROGRESS, attempt_of, outcome_of, phase_of
from gridcondor.shadow.htcondor._shadow import Shadow
from gridcondor.site import FRESH_SECONDS
from gridcontainer.hosting import Container, Factory, Port, Service, service_data, sliced
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault

_SHADOW_PATH = re.compile(r"Shadow/(([1-9]\d{0,8})-(0|[1-9]\d{0,8})-(\d{1,9}))", re.ASCII)
_SURVEY_SECONDS = 60
_RECHECK_SECONDS = 0.5
_GATHERING_SECONDS = 0.2  # So that many events cost one query.
_OUTCOME_SECONDS = 5
_RETRY_SECONDS = 2
_JOBS_IN_A_QUERY = 500

log = logging.getLogger(__name__)


class HTCondorShadowFactory(Factory, EngineService):
    interface = CONDOR["ShadowFactory"]
    creates = Shadow
    creation_parameters = (AssignJob,)
    creation_level = Level.ADMINISTRATOR
    left_out = ("createService",)

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._shadows: dict[str, Shadow] = {}
        self._by_job: dict[str, Shadow] = {}
        # The schedd's ad lags behind both the start of a program and the event of its end.
        self._starting: set[str] = set()
        self._executed: dict[str, str | None] = {}  # The handle in each job's last Execute event.
        self._ending: dict[str, Outcome] = {}
        self._unexplained: dict[str, float] = {}  # Here the event lags, and is awaited until then.
        self._sequence = 0
        self._turn = asyncio.Lock()  # Or an older ad could follow a newer one.
        container.host(Shadow, self._shadows)

    @property
    def _scheduler(self) -> Port:
        return self.container.port(self.container.handle("Scheduler"))

    async def create(self, parameters: object, caller: Caller) -> Service:
        raise self.not_supported("createService", "a job gets its Shadow when HTCondor starts it")

    async def seek(self, path: str) -> None:
        """A client can read the handle in the job's ad before any event has told of it."""
        if not (named := _SHADOW_PATH.fullmatch(path)):
            return
        shadow_id, job_id, starts = named[1], f"{named[2]}.{named[3]}", int(named[4])
        for pause in 0, FRESH_SECONDS:  # The first answer may be a shared one, older than the client's.
            await asyncio.sleep(pause)
            job = (await self._jobs([job_id], PROGRESS)).get(job_id)
            if attempt_of(job) == shadow_id:
                await self._check([job_id])
                return
            if job is None or job.get_int("NumShadowStarts") + 1 != starts:
                return

    async def run(self) -> None:
        failing = False
        while True:
            try:
                await self._survey()
                failing = False
                await self._follow_events(time.monotonic() + _SURVEY_SECONDS)
            except Fault as fault:
                if not failing:
                    log.warning("cannot learn which jobs are running: %s", fault)
                failing = True
                await asyncio.sleep(_RETRY_SECONDS)

    async def _survey(self) -> None:
        jobs, sequence = await self._query(QueryJobs(constraint=IS_ACTIVE, projections=PROGRESS))
        await self._check(
            [one async for one in sliced({*jobs, *self._by_job}) if self._differs(one, jobs.get(one))]
        )
        self._sequence = self._sequence or sequence

    async def _follow_events(self, until: float) -> None:
        """Or until some have been lost."""
        while (left := until - time.monotonic()) > 0:
            wait = min(left, _RECHECK_SECONDS) if self._unsettled() else left
            news = await self._scheduler.call(GetEvents(self._sequence, wait, limit=MAX_PAGE))
            started = {event.job_id async for event in sliced(news.events) if self._note(event)}
            self._sequence = news.sequence
            await self._check(started | self._unsettled())
            await asyncio.sleep(_GATHERING_SECONDS)
            if any(event.type == "Gap" for event in news.events):
                return

    def _unsettled(self) -> set[str]:
        return {*self._starting, *self._ending, *self._unexplained}

    def _note(self, event: JobEvent) -> bool:
        """Whether it tells of a start."""
        shadow = self._by_job.get(event.job_id)
        if event.type == "Execute":
            self._executed[event.job_id] = event.shadow
            if shadow and event.shadow == shadow.handle:
                self._ending.pop(event.job_id, None)  # That was the end of an earlier attempt.
        elif shadow and (outcome := outcome_of(event)):
            self._ending.setdefault(event.job_id, outcome)
        return event.type == "Execute"

    async def _catch_up(self, job_id: str) -> None:
        news = await self._scheduler.call(GetEvents(self._sequence, 0, (job_id,), brief=True))
        self._executed |= {event.job_id: event.shadow for event in news.events if event.type == "Execute"}
        if (shadow := self._by_job.get(job_id)) and self._executed.get(job_id) == shadow.handle:
            await self._check([job_id])

    def _phase(self, shadow: Shadow, job: ClassAd) -> Phase:
        return phase_of(job, executed=self._executed.get(shadow.job_id) == shadow.handle)

    async def _check(self, job_ids: Collection[str]) -> None:
        ordered = sorted(job_ids)
        for first in range(0, len(ordered), _JOBS_IN_A_QUERY):
            some = ordered[first : first + _JOBS_IN_A_QUERY]
            async with self._turn:
                await self._reconcile(some, await self._jobs(some, PROGRESS))

    def _differs(self, job_id: str, job: ClassAd | None) -> bool:
        if (shadow := self._by_job.get(job_id)) is None:
            return attempt_of(job) is not None
        return (
            job is None or attempt_of(job) != shadow.id or self._phase(shadow, job) is not shadow.known_phase
        )

    async def _reconcile(self, job_ids: Collection[str], progress: Mapping[str, ClassAd]) -> None:
        changed = [job_id for job_id in job_ids if self._differs(job_id, progress.get(job_id))]
        whole = await self._jobs([job_id for job_id in changed if attempt_of(progress.get(job_id))])
        async for job_id in sliced(changed):
            self._show(job_id, whole.get(job_id))
        for job_id in job_ids:
            if job_id not in self._by_job:
                self._executed.pop(job_id, None)

    def _show(self, job_id: str, job: ClassAd | None) -> None:
        shadow, attempt = self._by_job.get(job_id), attempt_of(job)
        self._starting.discard(job_id)
        if shadow and shadow.id != attempt:
            if attempt is None and self._awaits_outcome(job_id):
                return
            self._unexplained.pop(job_id, None)
            del self._by_job[job_id], self._shadows[shadow.id]
            shadow.end(self._ending.pop(job_id, None))
            self.container.ended(shadow)
        if job is None or attempt is None:
            return
        if (is_new := attempt not in self._shadows) and len(self._shadows) >= MAX_SHADOWS:
            return
        shadow = self._shadows.get(attempt) or Shadow(self, attempt, job, self._catch_up)
        self._by_job[job_id] = self._shadows[attempt] = shadow
        shadow.show(job, self._phase(shadow, job))
        if shadow.known_phase is Phase.STAGING_IN:
            self._starting.add(job_id)
        if is_new:
            self.container.began(shadow)
            self.changed()

    def _awaits_outcome(self, job_id: str) -> bool:
        deadline = self._unexplained.setdefault(job_id, time.monotonic() + _OUTCOME_SECONDS)
        return job_id not in self._ending and time.monotonic() < deadline

    async def _jobs(self, job_ids: Collection[str], names: tuple[str, ...] = ()) -> dict[str, ClassAd]:
        # With no constraint, the answer would wait for the outputs of the jobs that have ended.
        return (await self._query(QueryJobs(tuple(job_ids), "true", names)))[0] if job_ids else {}

    async def _query(self, query: QueryJobs) -> tuple[dict[str, ClassAd], int]:
        """The jobs by id, and the last event that they all reflect."""
        query = replace(query, format=AdFormat.JSON)
        page = first = await self._scheduler.call(query)
        jobs = page.parsed()
        while page.next:
            jobs += (page := await self._scheduler.call(replace(query, cursor=page.next))).parsed()
        return {job_id_of(job): job for job in jobs}, first.sequence or 0

    @service_data
    def shadow_count(self, caller: Caller) -> int:
        return len(self._shadows)
