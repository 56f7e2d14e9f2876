"""What only a request under way needs is imported on use, since every container starts this service."""

import asyncio
import functools
import hashlib
import json
import logging
import time
import uuid
import weakref
from collections import deque
from typing import TYPE_CHECKING

from gridcondor.classad import from_json_object
from gridcondor.gram._record import Record
from gridcondor.gram._roll import Roll
from gridcondor.gram._service import ManagedJob
from gridcondor.gram._settings import GramSettings
from gridcondor.gram._states import Part
from gridcondor.gram._streams import FileStream
from gridcondor.gram._tables import GramTables
from gridcondor.gram._terms import Receipt
from gridcondor.messages.common import CONDOR, InvalidJob
from gridcondor.messages.gram import (
    MAX_HANDLES,
    CreateManagedJob,
    JobManagerInfo,
    JobManagerList,
    ManagedJobCreated,
    Survey,
    SurveyManagedJobs,
)
from gridcontainer.events import Subscriptions
from gridcontainer.hosting import Container, Factory, Pulse, Quota, bounded_wait, operation, service_data
from gridcontainer.ports.wsn import prepare_subscription
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, Fault, InvalidRequest, LimitExceeded, NotAuthorized

if TYPE_CHECKING:
    from gridcondor.gram._managers import Managers
    from gridcondor.gram._reading import Plan
    from gridcondor.gram._workshop import Workshop

_MANAGERS_SECONDS = 2
_NATIVE_SECONDS = 20  # How long an answer waits for the ids of a submit file that must first be staged.
_NO_IDS = "warning: part {}'s jobs have no ids until its submit file is staged in; see jobPart of {}"

log = logging.getLogger(__name__)


class ManagedJobFactory(Factory):
    interface = CONDOR["ManagedJobFactory"]
    creates = ManagedJob
    creation_parameters = (CreateManagedJob,)

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._settings = container.settings.table("gram", GramSettings)
        self._tables = GramTables(container.store)
        self._jobs: dict[str, ManagedJob] = {}
        self._streams: dict[str, FileStream] = {}
        self._roll = Roll()
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._known: tuple[float, Managers] | None = None
        self._interrupted: deque[Record] = deque()  # By the last stop.
        self._stirred = Pulse()  # By any change to any job.
        container.host(ManagedJob, self._jobs)
        container.host(FileStream, self._streams)

    @functools.cached_property
    def workshop(self) -> "Workshop":
        from gridcondor.gram._workshop import Workshop

        return Workshop(self.container, self._settings, self._managers, self._list_streams)

    async def start(self) -> None:
        for job_id, terms, parts in self._tables.jobs():
            record = (job := ManagedJob(self, self._tables, job_id, terms, parts)).record
            self._jobs[job_id] = job
            self._streams.update(one for part in parts for one in self._streams_of(record, part).items())
            self._roll.add(record)
            if record.state.has_ended:
                self._roll.note_end(record, time.monotonic())
            else:
                self._interrupted.append(record)

    async def run(self) -> None:
        for stream in self._streams.values():
            if not all(delivery.done for delivery in stream.deliveries):
                self.workshop.deliveries.resume(stream)
        while self._interrupted:
            self.container.spawn(self._resume(self._interrupted.popleft()))

    def _managers(self) -> "Managers":
        """Finding them takes longer than making a job does."""
        from gridcondor.gram._managers import Managers

        if not self._known or time.monotonic() > self._known[0]:
            self._known = (
                time.monotonic() + _MANAGERS_SECONDS,
                Managers(self.container, self._settings.manager),
            )
        return self._known[1]

    def registry_content(self) -> tuple[AnyElement, ...]:
        return (AnyElement.of(JobManagerList(self._managers().listed())),)

    @service_data
    def job_managers(self, caller: Caller) -> tuple[JobManagerInfo, ...]:
        return self._managers().listed()

    @service_data
    def instance_count(self, caller: Caller) -> int:
        return len(self._jobs)

    @operation(Level.READ)
    async def survey_managed_jobs(self, request: SurveyManagedJobs, caller: Caller) -> Survey:
        if len(request.handles) > MAX_HANDLES:
            raise LimitExceeded(f"the survey is past the limit of {MAX_HANDLES:,} handles")
        named = (
            self._jobs.get(one.removeprefix(self.container.handle("ManagedJob/"))) for one in request.handles
        )
        records = [job.record for job in named if job and job.access.admits(caller)]
        if not request.handles:
            records = self._roll.under_way(caller.name)
        await self._stirred.until(
            lambda: sum(one.version for one in records if not one.discarded) != request.after,
            bounded_wait(request.wait),
        )
        return Survey(tuple(one.surveyed() for one in records if not one.discarded))

    # Creating

    async def create(self, parameters: object, caller: Caller) -> ManagedJob:
        if not isinstance(parameters, CreateManagedJob) or parameters.dry_run:
            raise InvalidRequest("give a createManagedJob element, with no dryRun, as the creation parameter")
        return (await self._find_or_make(parameters, caller))[0]

    @operation(Level.WRITE)
    async def create_managed_job(self, request: CreateManagedJob, caller: Caller) -> ManagedJobCreated:
        if request.dry_run:
            plan = await self.workshop.read(request, caller)
            try:
                await self.workshop.judge(plan, self._roll.with_services)
            except NotAuthorized as refusal:
                plan.receipt.warnings.append(refusal.description)
            return _told(plan.receipt)
        job, repeated = await self._find_or_make(request, caller)
        await self.container.store.committed()
        receipt, parts = self._tables.receipt(job.record.id), job.record.parts
        told, path = _told(receipt), receipt.subscription
        late = [part.fault or _NO_IDS.format(part.number, job.handle) for part in parts if not part.cluster]
        return ManagedJobCreated(
            job.handle,
            self.container.endpoint(job, caller),
            job.record.status(),
            tuple(f"{part.cluster}.{proc}" for part in parts for proc in range(part.count)),
            told.descriptions,
            (*told.warnings, *late[:10]),
            receipt.sequence,
            repeated,
            self.container.endpoint_at(path, caller) if path else None,
        )

    async def _find_or_make(self, request: CreateManagedJob, caller: Caller) -> tuple[ManagedJob, bool]:
        if caller.identity.limited:
            raise NotAuthorized("a limited proxy may move files, but not start jobs")
        key = repr((caller.name, request.submission_id or uuid.uuid4()))
        job_id = hashlib.sha256(key.encode()).hexdigest()[:32]
        async with self._turn(job_id):
            if job := self._jobs.get(job_id):
                record = job.record
                await record.changed.until(lambda: record.is_admitted or record.discarded)
                if not record.discarded:
                    return job, True
            plan = await self.workshop.read(request, caller)
            job = ManagedJob(self, self._tables, job_id, plan.terms, plan.parts)
            await self._list(job, plan, request, caller)
            await self._begin(job, plan)
            return job, False

    def _turn(self, key: str) -> asyncio.Lock:
        return self._turns.setdefault(key, asyncio.Lock())

    async def _list(self, job: ManagedJob, plan: "Plan", request: CreateManagedJob, caller: Caller) -> None:
        record, container = job.record, self.container
        quota = Quota.of(container.settings, caller)["instances"]
        for spent in self._roll.take_spent(caller.name, time.monotonic(), quota):
            container.spawn(self.discard(self._jobs[spent.id]))
        # Or two services could each be granted the last place.
        async with self._turn("services" if any(part.service for part in plan.parts) else f"{record.id}/"):
            await self.workshop.judge(plan, self._roll.with_services)
            container.ownership.check_room(caller, "ManagedJob")
            self._roll.check_room(caller.name, len(plan.parts))
            if subscribe := request.subscription:
                try:
                    terms = prepare_subscription(job, subscribe, caller)
                except NotAuthorized:
                    raise
                except Fault as refusal:
                    raise InvalidRequest(f"Subscribe: {refusal}") from None
            self._jobs[record.id] = job
            self._roll.add(record)
            container.began(job, caller)
            if subscribe:
                subscription = container.shared(Subscriptions).add(
                    job, terms, subscribe.initial_termination_time
                )
                plan.receipt.subscription = subscription.path
            self._tables.add(record.id, plan.terms, plan.receipt, plan.order)
            for part in plan.parts:
                record.save(part)
            self.changed()

    async def _begin(self, job: ManagedJob, plan: "Plan") -> None:
        """If this raises, nothing is left of the request."""
        record, run = job.record, self.workshop.run_of(job.record, plan)
        try:
            await self.container.store.committed()  # Or its jobs could be left with no ManagedJob.
            await run.admit(anew=True)
            self.container.spawn(run.see_through())
            if late := [part for part in record.parts if not part.cluster and not part.holding]:
                await record.changed.until(
                    lambda: all(part.cluster or part.state.has_ended for part in late), _NATIVE_SECONDS
                )
                if record.state.has_ended and not any(part.cluster for part in record.parts):
                    raise InvalidJob(record.status().fault or "")
        except Fault:
            await self.discard(job)
            raise

    async def _resume(self, record: Record) -> None:
        run = await self.workshop.run_again(record)
        try:
            await run.admit(anew=False)
        except Fault as fault:  # Its submitter had no answer, and so does not count on it.
            log.warning("the managed job %s could not be queued: %s", record.id, fault)
            await self.discard(self._jobs[record.id])
        else:
            await run.see_through()

    def _streams_of(self, record: Record, part: Part) -> dict[str, FileStream]:
        return {record.stream_id(part, name): FileStream(self, record, part, name) for name in part.streams}

    def _list_streams(self, record: Record, part: Part) -> None:
        for stream_id, stream in self._streams_of(record, part).items():
            if self._streams.setdefault(stream_id, stream) is stream:
                self.container.began(stream)
                self.workshop.deliveries.resume(stream)

    # Ending

    def job_changed(self, job: ManagedJob) -> None:
        """In the same step as the change."""
        self._stirred.fire()
        if not job.record.state.has_ended or not self._roll.is_under_way(job.record):
            return
        self._roll.note_end(job.record, time.monotonic())
        if (until := time.time() + self._settings.keep_days * 86_400) < job.lifetime.before:
            self.container.grant(job, job.lifetime.not_after(until))

    async def discard(self, job: ManagedJob) -> None:
        record = job.record
        await self.workshop.remove_files(record)
        if record.discarded:
            return
        record.discarded = True
        record.changed.fire()
        self._stirred.fire()
        self._tables.remove(record.id)
        self._roll.remove(record)
        for stream_id in (record.stream_id(part, name) for part in record.parts for name in part.streams):
            if stream := self._streams.pop(stream_id, None):
                self.container.ended(stream)
        del self._jobs[record.id]
        self.container.ended(job)


def _told(receipt: Receipt) -> ManagedJobCreated:
    descriptions = tuple(from_json_object(json.loads(text)) for text in receipt.descriptions)
    return ManagedJobCreated(descriptions=descriptions, warnings=tuple(receipt.warnings))
