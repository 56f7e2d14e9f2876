"""Doing the work of each state of a request's parts."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from gridcondor.common.following import Follower, News, Queued
from gridcondor.gram import _files
from gridcondor.gram._queueing import Queueing, is_submit_file
from gridcondor.gram._reading import MAX_WARNINGS, Plan
from gridcondor.gram._record import Record
from gridcondor.gram._staging import Staging
from gridcondor.gram._states import QUEUED, Jobs, Part
from gridcondor.gram._transfers import PROBLEMS
from gridcondor.languages.gram import JobDescription, is_within
from gridcondor.messages.common import FileInfo, InvalidJob, JobStatus
from gridcondor.messages.gram import UNRELEASED, GramState
from gridcondor.spool import unpack
from gridcondor.transfer import TransferError, as_user
from gridcontainer.soap import Fault


class Run:
    def __init__(
        self,
        record: Record,
        plan: Plan,
        staging: Staging,
        follower: Follower,
        room: asyncio.Semaphore,
        queued: Callable[[Record, Part], None],
    ) -> None:
        self.record, self.plan, self.staging, self.follower, self.queued = (
            record,
            plan,
            staging,
            follower,
            queued,
        )
        self.queueing = Queueing(record, plan.order, room, self._warn)
        self._jobs = dict(zip(plan.parts, plan.jobs, strict=True))

    def _warn(self, texts: Sequence[str]) -> None:
        if texts:
            receipt = self.plan.receipt
            receipt.warnings = list(dict.fromkeys((*receipt.warnings, *texts)))[:MAX_WARNINGS]
            self.record.tables.set_receipt(self.record.id, receipt)

    async def admit(self, *, anew: bool) -> None:
        """The work of Unsubmitted, for all the parts at once. Raises a Fault if the request is refused."""
        record, receipt = self.record, self.plan.receipt
        if record.is_admitted:
            return
        await self._furnish()
        known = {part: job for part, job in self._jobs.items() if not is_submit_file(job)}
        answer = await self.queueing.queue(known, self.plan.ads)
        if anew and answer.repeated:
            raise InvalidJob("that submission id was used for a ManagedJob that has since been destroyed")
        receipt.sequence = answer.sequence
        record.tables.set_receipt(record.id, receipt)
        for part in record.parts:
            part.advance()
            record.save(part)
            self.queued(record, part)

    async def _furnish(self) -> None:
        terms, container = self.record.terms, self.record.container
        account, folders = terms.account(container), {terms.session, f"{terms.root}/kept"}
        for job in self.plan.jobs:
            streams = (path.rpartition("/")[0] for path in (job.stdout, job.stderr) if path)
            folders.update(one for one in (job.directory, *streams) if is_within(one, terms.session))
        try:
            await as_user(account, _files.make_folders, terms.root, sorted(folders))
        except OSError as error:
            raise Fault(f"cannot make the job's folder {terms.root}: {error.strerror}") from None
        if files := [FileInfo(**one) for one in self.plan.order.files]:
            await unpack(container, terms.user, account, files, terms.sent)

    async def see_through(self) -> None:
        async with asyncio.TaskGroup() as group:
            for part, job in self._jobs.items():
                group.create_task(_PartRun(self, part, job).see_through())
            await self.record.changed.until(lambda: self.record.state is not GramState.STAGE_IN)
            await self.staging.close()


class _PartRun:
    def __init__(self, run: Run, part: Part, job: JobDescription) -> None:
        self._run, self._record, self._queueing = run, run.record, run.queueing
        self._part, self._job, self._jobs = part, job, Jobs(part)
        self._changed, self._container = run.record.part_changed[part.number], run.record.container
        self._is_following = False
        self._has_holds = part.started  # It may have been restarted while nobody was listening.

    async def see_through(self) -> None:
        part = self._part
        work: dict[GramState, Callable[[], Awaitable[None]]] = {
            GramState.STAGE_IN: self._stage_in,
            **dict.fromkeys(QUEUED, self._await_jobs),
            GramState.STAGE_OUT: self._stage_out,
            GramState.CLEAN_UP: self._clean_up,
        }
        while not part.state.has_ended:
            try:
                await self._follow()
                await self._changed.until(lambda: not part.holding)
                await self._container.store.committed()
                await work[part.state]()
            except PROBLEMS as problem:
                await self._changed.until(lambda: not self._container.draining)  # That may be its cause.
                part.keeps_files |= part.state is GramState.STAGE_OUT
                part.fail(str(problem))
            part.advance()
            self._record.save(part)
            self._jobs.mirror()
            self._record.save(part)

    async def _follow(self) -> None:
        part = self._part

        async def known() -> Queued:
            return Queued(part.cluster, part.count, earlier=True)

        if part.cluster and not (part.jobs_ended or self._is_following):
            await self._run.follower.follow(known, lambda queued: None, self._hear)
            self._is_following = True

    def _hear(self, news: News) -> None:
        self._has_holds |= news.status is JobStatus.HELD and self._part.state in QUEUED
        self._jobs.hear(news)
        self._record.save(self._part)
        self._changed.fire()

    async def _unless(self, stopped: Callable[[], object], work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self._changed.fire())
        try:
            if stopped() or (await self._changed.until(lambda: task.done() or stopped()) and not task.done()):
                return
            task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _stage_in(self) -> None:
        part = self._part
        await self._unless(
            lambda: part.cancelled or part.jobs_ended, self._run.staging.stage_in(part, self._job)
        )
        if part.cancelled or part.jobs_ended:
            return
        if not part.cluster:
            await self._queueing.queue_submit_file(part, self._job)
            await self._adopt()
        await self._queueing.staged(part)

    async def _adopt(self) -> None:
        self._record.save(self._part)
        self._run.queued(self._record, self._part)
        await self._follow()

    async def _await_jobs(self) -> None:
        part = self._part
        if not (part.cancelled or part.jobs_ended):
            self._has_holds |= not await self._queueing.release(part)
            part.detail = None if part.detail == UNRELEASED else part.detail
            self._record.save(part)
        while not (part.cancelled or part.jobs_ended):
            if self._has_holds:
                self._has_holds = False
                await self._queueing.review_holds(part)
                self._record.save(part)
            await self._changed.until(lambda: part.cancelled or part.jobs_ended or self._has_holds)

    async def _stage_out(self) -> None:
        part = self._part
        await self._close_streams()
        await self._unless(lambda: part.cancelled, self._run.staging.stage_out(part, self._job))
        asked = [one for one in part.deliveries if one.asked]
        await self._changed.until(
            lambda: part.cancelled or all(one.done or one not in part.deliveries for one in asked)
        )
        if fault := next((one.fault for one in asked if one.done and one.fault), None):
            raise TransferError(fault)

    async def _close_streams(self) -> None:
        """Join the pieces that several copies have written."""
        part, account = self._part, self._record.terms.account(self._container)
        pieces = {
            path: list(self._job.parts_of(path)) for path in part.streams.values() if self._job.copies > 1
        }
        try:
            if pieces and part.started and not part.streams_closed:
                await as_user(account, _files.join, pieces)
        except (OSError, ValueError) as error:
            raise TransferError.wrap("cannot join the output of the job's copies", error) from None
        part.streams_closed = True
        self._record.save(part)
        if pieces and part.started:
            await self._container.store.committed()
            await as_user(account, _files.remove_all, [one for group in pieces.values() for one in group])

    async def _clean_up(self) -> None:
        part = self._part
        if not part.cluster:
            await self._queueing.find_submit_file(part)
            await self._adopt()
        if part.cluster and not part.jobs_ended:
            await self._queueing.remove([str(part.cluster)], part.fault or "its ManagedJob has ended")
            await self._changed.until(lambda: part.jobs_ended)
        await self._close_streams()
        if part.keeps_files:
            part.fault = f"{part.fault}; its files are left in {self._job.directory}"
        else:
            await self._run.staging.clean_up(part, self._job, self._run.plan.order.home)
