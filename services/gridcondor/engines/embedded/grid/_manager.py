import asyncio
import contextlib
import math
import secrets
import time
from functools import partial

from gridcondor.classad import ClassAd
from gridcondor.common.grid import ROUTED_TO, GridSettings, grid_resource_of, is_grid, manager_words
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.common.universes import runs_at_home
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._batches import Batch
from gridcondor.engines.embedded._deferral import offered_from, start_time
from gridcondor.engines.embedded._idle import Turn
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._stages import Cause, Stage, Stimulus
from gridcondor.engines.embedded._tables import Attempt, Job, JobTables
from gridcondor.engines.embedded.grid import _news as news
from gridcondor.engines.embedded.grid._attempt import GridAttempt, Home, failure
from gridcondor.engines.embedded.grid._lane import Lane
from gridcondor.engines.embedded.grid._ledger import Ledger, Row
from gridcondor.engines.embedded.grid._shell import GridShell, Shells
from gridcondor.jobmanagers import Refused, Resource, Unreachable, catalogue
from gridcondor.jobmanagers._resource import RunnerLine
from gridcondor.messages.common import Chunk, WrongState
from gridcondor.messages.execution import Tail
from gridcontainer.hosting import Pulse, Service, sliced

MAX_RESOURCES = 100  # That one user has jobs at.
_LINGER_SECONDS = 60  # An empty lane is kept, for the next node of a DAG.
_VACATING_SECONDS = 660  # Longer than any job is given to leave.
_TIDYING_SECONDS = 5

Key = tuple[str, tuple[str, ...]]  # The user, and the words of the GridResource.


def _key(ad: ClassAd, resource: str) -> Key:
    return ad.get_str("User"), manager_words(resource)


class GridManager:
    def __init__(
        self,
        scheduler: Service,
        tables: JobTables,
        queue: JobQueue,
        files: FilesWithInputs,
        policy: JobPolicy,
    ) -> None:
        self._container = container = scheduler.container
        self._settings, self._queue = container.settings.table("grid", GridSettings), queue
        catalogue.check_settings(container)
        self.route_to = catalogue.default_resource(container)
        self._home = Home(scheduler, queue, files, policy, Ledger(container.store, tables))
        self._line = RunnerLine(container, scheduler.path)
        self._lanes: dict[Key, Lane] = {}
        self._attempts: dict[str, GridAttempt] = {}
        self._stored: list[Row] = []
        self._due: dict[JobId, None] = {}  # Idle, and not yet in a lane.
        self._waiting: dict[JobId, Lane] = {}
        self._stirred: set[Lane] = set()
        self._changed = Pulse()
        self._draining = False
        if scheduler.persistent:
            container.host(GridShell, container.shared(Shells))
        queue.greeters.append(self._greet)
        queue.observers.append(self._observe)

    def route(self, cluster: StagedCluster) -> None:
        """Mark the jobs that would want a slot, so that they go where they were sent whatever changes."""
        for ad in cluster.jobs if self.route_to else ():
            if not (is_grid(ad) or runs_at_home(ad) or HOSTED_BY in ad):
                ad[ROUTED_TO] = self.route_to

    def load(self) -> None:
        self._stored = self._home.ledger.rows()

    async def end_forgotten_jobs(self) -> None:
        """After a restore: those of `fork` that the runner has, and no queue of this container knows."""
        from gridcondor.jobmanagers._fork import PREFIX
        from gridcondor.starter import end_errands

        with contextlib.suppress(Unreachable):
            runner = await self._line.get()
            found = [name for name in runner.recovered if name.startswith(PREFIX)]
            await self._container.store.committed()
            known = self._home.ledger.attempts_of_all_queues()
            for name in found:
                if name.removeprefix(PREFIX) not in known:
                    await end_errands(runner, name)

    def _greet(self, batch: Batch) -> None:
        if is_grid(batch.ad) or "jobuniverse" in batch.ads.varying:
            for job, ad in self._queue.each(batch):
                self._observe(job, ad)

    def _observe(self, job: Job, ad: ClassAd) -> None:
        if lane := self._waiting.pop(job.id, None):
            lane.discard(job.id)
            self._stirred.add(lane)
        if job.attempt and (attempt := self._attempts.get(job.attempt.id)):
            attempt.changed.fire()
        elif is_grid(ad):
            self._due.pop(job.id, None)
            self._container.deadlines.clear((self, job.id))
            if job.stage is Stage.IDLE:
                self._due[job.id] = None
            self._changed.fire()

    async def run(self) -> None:
        try:
            async for row in sliced(self._stored):
                self._resume(row)
            self._stored = []
            while True:
                await self._changed.until(lambda: self._due or self._stirred)
                async for job_id in sliced(list(self._due)):
                    if self._due.pop(job_id, False) is None:
                        self._schedule(job_id)
                while self._stirred:
                    await self._fill(self._stirred.pop())
        finally:
            await self._line.close()

    # Lanes

    def _lane(self, key: Key, *, limited: bool) -> Lane:
        """Raises what the manager does if it cannot be made."""
        if key not in self._lanes:
            user, (name, *words) = key
            in_use = sum(other == user and not lane.is_empty for (other, _), lane in self._lanes.items())
            if limited and in_use >= MAX_RESOURCES:
                raise Refused(
                    f"{user} has jobs at {MAX_RESOURCES} grid resources already, which is the limit"
                )
            cls, setup = catalogue.load(self._container, name)
            resource = Resource(setup, tuple(words), user, self._home.scheduler.handle, self._line)
            self._lanes[key] = lane = Lane(self._container, cls(resource), self._settings)
            self._container.spawn(self._keep(key, lane))
        return self._lanes[key]

    async def _keep(self, key: Key, lane: Lane) -> None:
        polling = self._container.spawn(lane.run())
        while True:
            await asyncio.sleep(_LINGER_SECONDS)
            if lane.is_empty:
                del self._lanes[key]
                polling.cancel()
                return

    def _schedule(self, job_id: JobId) -> None:
        ad, now = self._queue.ad(job_id), time.time()
        if (moment := max(offered_from(ad, now), start_time(ad))) <= now:
            self._line_up(job_id)
        elif moment != math.inf:
            self._container.deadlines.set(
                (self, job_id), moment, partial(self._line_up, job_id), by_calendar=True
            )

    def _line_up(self, job_id: JobId) -> None:
        job, ad = self._queue.get(job_id), self._queue.ad(job_id)
        if not (job and job.stage is Stage.IDLE and is_grid(ad)):  # It has been edited.
            return
        try:
            lane = self._waiting[job_id] = self._lane(_key(ad, grid_resource_of(ad)), limited=True)
        except Exception as error:
            held = failure(error)
            self._queue.apply(job, Stimulus(Cause.POLICY_HOLD, held.reason or "", {}, held.hold_code or 0))
        else:
            lane.add(Turn(-ad.get_int("JobPrio"), job_id))
            self._stir(lane)

    def _stir(self, lane: Lane) -> None:
        self._stirred.add(lane)
        self._changed.fire()

    async def _fill(self, lane: Lane) -> None:
        def next_due() -> JobId | None:
            return None if self._draining or self._container.draining else lane.next_due()

        async for _ in sliced(range(self._settings.max_jobs)):
            if not (job_id := next_due()) or not (job := self._queue.get(job_id)):
                return
            row = Row(f"{job_id}-{secrets.token_hex(8)}", job_id, grid_resource_of(self._queue.ad(job_id)))
            self._home.ledger.save(row)
            job.attempt = Attempt(row.attempt, "", "", ClassAd())
            self._queue.apply(job, news.sent())
            self._begin(GridAttempt(self._home, lane, row, resumed=False))

    # Attempts

    def _resume(self, row: Row) -> None:
        try:
            lane = self._lane(_key(self._queue.ad(row.job_id), row.resource), limited=False)
        except Exception as error:  # Its row stays, for a start that has the manager again to cancel it.
            if job := self._home.job_of(row):
                self._home.end(job, failure(error))
        else:
            self._begin(GridAttempt(self._home, lane, row, resumed=True))

    def _begin(self, attempt: GridAttempt) -> None:
        async def see_through() -> None:
            try:
                await attempt.see_through()
            finally:
                del self._attempts[attempt.attempt]
                attempt.lane.attempts -= 1
                self._stir(attempt.lane)

        self._attempts[attempt.attempt] = attempt
        attempt.lane.attempts += 1
        self._container.spawn(see_through())
        if (
            (job := attempt.job)
            and attempt.ad.get_bool("GridShell")
            and "GridShell" in self._container.transient
        ):
            shell = GridShell(self._home.scheduler, attempt)
            self._queue.apply(job, Stimulus(Cause.GRID_NEWS, attributes={"StarterHandle": shell.handle}))
            self._container.spawn(shell.serve())

    async def tail(self, job_id: JobId, request: Tail) -> Chunk:
        job = self._queue.get(job_id)
        attempt = self._attempts.get(job.attempt.id) if job and job.attempt else None
        if attempt is None or attempt.id is None:
            raise WrongState(f"job {job_id} is not with a job manager")
        return await attempt.tail(request)

    async def drain(self) -> None:
        """Jobs elsewhere go on, and are found again at the next start."""

        def stopping() -> list[GridAttempt]:
            return [one for one in self._attempts.values() if one.lane.manager.stops_with_container]

        self._draining = True
        for attempt in stopping():
            attempt.vacate("the container is stopping")
        await self._changed.until(
            lambda: not any(one.job and not one.lane.is_down for one in stopping()), _VACATING_SECONDS
        )
        await self._changed.until(
            lambda: not any(one.has_ended and not one.lane.is_down for one in self._attempts.values()),
            _TIDYING_SECONDS,
        )
