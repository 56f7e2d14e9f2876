"""One attempt at a job manager, from before its submission until nothing is left of it there.

Its row is on disk before the manager hears of it, and its end is on disk before the manager may forget it.
So after a restart the same attempt goes on, and there is never a second one beside it.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.common.patience import PatientPort
from gridcondor.common.submit_side import Spool, SubmitSide, UserFolders
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._stages import UNDER_WAY, Cause, Stage, Stimulus
from gridcondor.engines.embedded._states import ending_of
from gridcondor.engines.embedded._tables import Job
from gridcondor.engines.embedded.grid import _news as news
from gridcondor.engines.embedded.grid._lane import Lane, words_for
from gridcondor.engines.embedded.grid._ledger import Ledger, Row
from gridcondor.engines.embedded.grid._proxies import proxy_for
from gridcondor.jobmanagers import Refused, State, Status, Unreachable
from gridcondor.messages.common import Chunk, FileInfo, HoldCode, ReadFile, WrongState
from gridcondor.messages.execution import Ending, Outcome, Tail
from gridcondor.messages.scheduler import MAX_REASON_CHARACTERS
from gridcondor.starter import JobProxy, NoProxy
from gridcondor.transfer import TransferError
from gridcontainer.hosting import Pulse, Service
from gridcontainer.soap import Request, Unavailable

T = TypeVar("T")

_CHORE_SECONDS = 7 * 86_400  # Since the container's start, to tidy up at a resource that is down.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Home:
    """The queue's side."""

    scheduler: Service
    queue: JobQueue
    files: FilesWithInputs
    policy: JobPolicy
    ledger: Ledger

    def job_of(self, row: Row) -> Job | None:
        """While the attempt is the job's."""
        job = self.queue.get(row.job_id)
        return job if job and job.attempt and job.attempt.id == row.attempt else None

    def end(self, job: Job, outcome: Outcome) -> None:
        ad, now = self.queue.ad(job.id), int(time.time())
        update = ClassAd({"RemoteWallClockTime": news.running_time(ad, now)})
        update.update(outcome.update or {})
        outcome = replace(outcome, reason=(outcome.reason or "")[:MAX_REASON_CHARACTERS], update=update)
        self.queue.apply(job, self.policy.at_end(job.stage, ad, ending_of(outcome, ad), now))


def failure(error: Exception, transfer: HoldCode = HoldCode.TRANSFER_INPUT) -> Outcome:
    if isinstance(error, TransferError):
        return Outcome(Ending.FAILED, error.message, transfer.value, error.code)
    if isinstance(error, NoProxy):
        return Outcome(Ending.FAILED, str(error), HoldCode.CORRUPTED_CREDENTIAL.value, 0)
    codes = (error.code, error.subcode) if isinstance(error, Refused) else (0, 0)
    return Outcome(Ending.FAILED, words_for(error), *codes)


class GridAttempt:
    """The `GridJob` that a job manager is given."""

    def __init__(self, home: Home, lane: Lane, row: Row, *, resumed: bool) -> None:
        self._home, self.lane, self._row = home, lane, row
        self._container, self._manager = home.scheduler.container, lane.manager
        self._may_be_known = resumed  # To the manager.
        self._side: SubmitSide | None = None
        self._revoked: Outcome | None = None
        self.attempt, self.job_id = row.attempt, row.job_id
        self.status: Status | None = None
        self.proxy: bytes | None = None
        self._proxy_given: bytes | None = None
        self.outcome: Outcome | None = None
        self.changed = Pulse()

    @property
    def ad(self) -> ClassAd:
        return self._home.queue.ad(self.job_id)

    @property
    def id(self) -> str | None:
        return self._row.remote_id

    @property
    def stop_signal(self) -> str | None:
        return job.attempt.signal if (job := self.job) and job.attempt else None

    @property
    def notes(self) -> Mapping[str, Any]:
        return self._row.notes

    @property
    def job(self) -> Job | None:
        return self._home.job_of(self._row)

    async def note(self, **notes: Any) -> None:
        merged = self._row.notes | notes
        self._home.ledger.save(replace(self._row, notes=merged))
        self._row.notes = merged
        await self._container.store.committed()

    # Its files

    async def _submit_side(self) -> SubmitSide:
        if self._side is None and self.ad.get_bool("Spooled"):
            scheduler = PatientPort(self._container.port(self._home.scheduler.handle))
            self._side = Spool(self.ad, await self._home.files.spooled_inputs(self.ad), scheduler)
        self._side = self._side or UserFolders(self.ad, self._container.shared(Accounts))
        return self._side

    async def inputs(self) -> tuple[FileInfo, ...]:
        return await (await self._submit_side()).inputs()

    async def read_input(self, request: ReadFile) -> Chunk:
        return await (await self._submit_side()).read(request)

    async def tail(self, request: Tail) -> Chunk:
        try:
            return await self._manager.tail(self, request)
        except Unreachable as error:
            raise Unavailable(str(error)) from None
        except Refused as error:
            raise WrongState(str(error)) from None

    async def call(self, request: Request[T]) -> T:
        """To the submit side, it stands where a Starter would."""
        return cast(T, await self._manager.read_output(self, cast(ReadFile, request)))

    async def _collect(self) -> Outcome:
        outcome, files = await self._manager.collect(self), self._home.files
        if not (outcome.outputs or outcome.ending is Ending.EXITED):
            return outcome
        saved, problem = await (await self._submit_side()).save(outcome.outputs, self)
        files.record_outputs(self.job_id, self.ad, await files.take_outputs(self.ad, saved))
        if problem and outcome.ending is Ending.EXITED:
            return replace(failure(problem, HoldCode.TRANSFER_OUTPUT), update=outcome.update)
        return outcome

    # What the manager says

    def _tell(self, stimuli: Iterable[Stimulus]) -> bool:
        told = list(stimuli)
        for stimulus in told:
            if job := self.job:
                self._home.queue.apply(job, stimulus)
        return bool(told)

    def hear(self, status: Status) -> bool:
        self.status, moved = status, False
        if job := self.job:
            moved = self._tell(news.heard(job.stage, self.ad, self._row.resource, status, int(time.time())))
            if status.usage is not None:
                self._home.queue.measure(job, status.usage)
        if status.state is State.ENDED:
            self.lane.unfollow(self)
        self.changed.fire()
        return moved

    def note_reach(self, trouble: str | None) -> None:
        if self.job:
            self._tell(news.reachability(self.ad, self._row.resource, trouble, int(time.time())))
        if trouble:
            self.changed.fire()

    @property
    def has_ended(self) -> bool:
        return self.status is not None and self.status.state is State.ENDED

    # Its course

    def vacate(self, reason: str) -> None:
        if (job := self.job) and job.stage in UNDER_WAY:
            self._home.queue.apply(job, Stimulus(Cause.VACATE, reason))

    async def see_through(self) -> None:
        await self._container.store.committed()
        outcome = await self._while_wanted() if self.job else None
        self.lane.unfollow(self)
        self.status = replace(self.status or Status(State.ENDED), state=State.ENDED)
        await self._container.store.committed()  # The order to stop, if that is why.
        cancelling = self._container.spawn(self._cancel())
        cancelling.add_done_callback(lambda _: self.changed.fire())
        await self.changed.until(lambda: cancelling.done() or self._is_abandoned())
        if outcome and (job := self.job):
            if outcome.ending is Ending.EXITED and job.stage is Stage.PENDING:
                self._tell(news.started(self.ad, self._row.resource, self.status, int(time.time())))
            self.outcome = outcome
            self._home.ledger.save(self._row)
            self._home.end(job, outcome)
            self.changed.fire()
        await cancelling
        await self._container.store.committed()
        if self._may_be_known:
            await self._chore("forget", self._manager.forget)
        self._home.ledger.drop(self._row)

    def _is_abandoned(self) -> bool:
        """A removed job is never run again, so it need not stay in the queue for a resource that is down."""
        return (job := self.job) is not None and job.stage is Stage.STOPPING_TO_REMOVED and self.lane.is_down

    def _stopped(self) -> Outcome | None:
        job = self.job
        if not (job and job.attempt):
            return Outcome(Ending.EVICTED)
        if self.has_ended and job.stage in UNDER_WAY:  # Its result is worth more than a vacate.
            return None
        return self._revoked or (
            None if job.attempt.stop is None else Outcome(Ending.EVICTED, job.attempt.stop)
        )

    async def _while_wanted(self) -> Outcome:
        if stopped := self._stopped():
            return stopped
        work = self._container.spawn(self._work(), awaited=True)
        work.add_done_callback(lambda _: self.changed.fire())
        await self.changed.until(lambda: work.done() or self._stopped())
        if stopped := None if work.done() else self._stopped():
            work.cancel()
            await asyncio.wait([work])
        if stopped and work.cancelled():
            return stopped
        try:
            return work.result()
        except Exception as error:
            return failure(error, HoldCode.TRANSFER_OUTPUT if self.has_ended else HoldCode.TRANSFER_INPUT)

    async def _work(self) -> Outcome:
        lane, keeper = self.lane, None
        proxy = proxy_for(self._manager.resource, self.ad, self._renewed)
        if proxy:
            await lane.insist(self, lane.submitting, proxy.renew)
        if self.id is None:
            await lane.insist(self, lane.submitting, self._submit)
        else:
            await lane.insist(self, lane.submitting, lambda: self._manager.reattach(self))
        lane.follow(self)
        try:
            keeper = proxy and self._container.spawn(self._keep_fresh(proxy))
            await self.changed.until(lambda: self.has_ended)
        finally:
            if keeper:
                keeper.cancel()
        outcome = await lane.insist(self, lane.finishing, self._collect)
        self._row.over = True
        return outcome

    async def _submit(self) -> None:
        self._may_be_known, self._proxy_given = True, self._proxy_given or self.proxy
        self._row.remote_id = remote_id = str(await self._manager.submit(self))
        self._home.ledger.save(self._row)
        self._tell([news.submitted(self._row.resource, remote_id)])

    async def _cancel(self) -> None:
        if self._may_be_known and not self._row.over:
            await self._chore("cancel", self._manager.cancel)
            self._row.over = True

    async def _chore(self, name: str, call: Callable[["GridAttempt"], Awaitable[None]]) -> None:
        turn = self.lane.cancelling if name == "cancel" else self.lane.finishing
        try:
            async with asyncio.timeout(_CHORE_SECONDS):
                await self.lane.insist(self, turn, lambda: call(self))
        except Exception as error:
            log.warning(
                "job %s: %s failed at %s: %s", self.job_id, name, self._row.resource, words_for(error)
            )

    # Its credential

    async def _renewed(self, pem: bytes) -> None:
        self.proxy = pem
        self.changed.fire()

    async def _keep_fresh(self, proxy: JobProxy) -> None:
        async with asyncio.TaskGroup() as group:
            passing = group.create_task(self._pass_on_proxies())
            self._revoked = failure(NoProxy(await proxy.keep_fresh()))
            passing.cancel()
        self.changed.fire()

    async def _pass_on_proxies(self) -> None:
        while True:
            await self.changed.until(lambda: self.proxy != self._proxy_given)
            self._proxy_given = self.proxy
            await self._chore("refresh", self._manager.refresh)
