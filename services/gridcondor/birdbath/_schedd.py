import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, ClassVar

from gridcondor.birdbath._ads import Items, read_ad, read_constraint, write_ad
from gridcondor.birdbath._commits import Commits
from gridcondor.birdbath._daemon import Daemon
from gridcondor.birdbath._drafts import Draft, NewJob, Step, Verb
from gridcondor.birdbath._files import read_range
from gridcondor.birdbath._job_ads import missing_files, overridden, required_files, template
from gridcondor.birdbath._queue import OpenSpools, Queue, check_move, id_of
from gridcondor.birdbath._status import UnknownCluster, success
from gridcondor.birdbath._transactions import Transaction, Transactions, granted
from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import USER
from gridcondor.messages import birdbath
from gridcondor.messages import scheduler as messages
from gridcondor.messages.birdbath import BIRDBATH, Array, Result, ResultReply, SpoolFile, StatusReply
from gridcondor.messages.common import Chunk, UnknownJob, WrongState
from gridcondor.messages.matchmaking import Negotiate
from gridcontainer.hosting import Container, Port, operation, sliced
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, QName

_TIDY_SECONDS = 3600
_FLAGS_WITH_NO_EFFECT = ("force_removal", "email_user", "email_admin", "system_hold")


class BirdBathSchedd(Daemon):
    interface = BIRDBATH["BirdBathSchedd"]
    aliases: ClassVar[Mapping[str, QName]] = {"/birdbath/schedd": BIRDBATH["condorSchedd"]}
    relays_to = ("Scheduler", "Negotiator")

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._spools, self._transactions = OpenSpools(container.store), Transactions(container)
        self._commits = Commits(container.store, self._transactions, self._spools)

    async def start(self) -> None:
        await self._transactions.clear_folder()

    async def run(self) -> None:
        scheduler = self.container.port(self.container.handle("Scheduler"))
        while True:
            with contextlib.suppress(Fault):  # The next pass will do.
                await self._spools.drop_forgotten(scheduler, self._transactions.has_cluster)
            await asyncio.sleep(_TIDY_SECONDS)

    def _scheduler(self, caller: Caller) -> Port:
        return self.container.port_as(caller, "Scheduler")

    def _queue(self, caller: Caller, draft: Draft | None) -> Queue:
        return Queue(self._scheduler(caller), self._spools, draft)

    @contextlib.asynccontextmanager
    async def _within(self, given: birdbath.Transaction, caller: Caller) -> AsyncIterator[Transaction]:
        async with self._transactions.turn(key := (caller.name, given.id)):
            yield await self._transactions.renewed(key, self._scheduler(caller))

    @contextlib.asynccontextmanager
    async def _changing(self, given: birdbath.Transaction, caller: Caller) -> AsyncIterator[Draft]:
        async with self._within(given, caller) as transaction:
            transaction.draft.check_unsealed()
            yield transaction.draft

    @contextlib.asynccontextmanager
    async def _draft_if_any(
        self, given: birdbath.Transaction | None, caller: Caller
    ) -> AsyncIterator[Draft | None]:
        if given and given.id:
            async with self._within(given, caller) as transaction:
                yield transaction.draft
        else:
            yield None

    # Transactions

    @operation(Level.WRITE)
    async def begin_transaction(self, request: birdbath.BeginTransaction, caller: Caller) -> ResultReply:
        return _describe(await self._transactions.begin(caller, request.duration, self._commits.has))

    @operation(Level.WRITE)
    async def extend_transaction(self, request: birdbath.ExtendTransaction, caller: Caller) -> ResultReply:
        async with self._transactions.turn(key := (caller.name, request.transaction.id)):
            self._transactions.find(key).duration = granted(request.duration)
            return _describe(await self._transactions.renewed(key, self._scheduler(caller)))

    @operation(Level.WRITE)
    async def commit_transaction(self, request: birdbath.CommitTransaction, caller: Caller) -> StatusReply:
        async with self._transactions.turn(key := (caller.name, request.transaction.id)):
            return StatusReply(success(*await self._commits.commit(key, self._scheduler(caller))))

    @operation(Level.WRITE)
    async def abort_transaction(self, request: birdbath.AbortTransaction, caller: Caller) -> StatusReply:
        async with self._transactions.turn(key := (caller.name, request.transaction.id)):
            await self._commits.abort(key, self._scheduler(caller))
            return StatusReply(success())

    # Submitting

    @operation(Level.READ)
    async def create_job_template(self, request: birdbath.CreateJobTemplate, caller: Caller) -> ResultReply:
        return _result(class_ad=write_ad(template(request, caller.name)))

    @operation(Level.READ)
    async def discover_job_requirements(
        self, request: birdbath.DiscoverJobRequirements, caller: Caller
    ) -> ResultReply:
        return _result(requirements=await _array(required_files(read_ad(request.job_ad))))

    @operation(Level.WRITE)
    async def new_cluster(self, request: birdbath.NewCluster, caller: Caller) -> ResultReply:
        async with self._within(request.transaction, caller) as transaction:
            transaction.draft.check_unsealed()
            cluster = await self._scheduler(caller).call(messages.NewCluster(transaction.scheduler_id))
            transaction.draft.clusters[cluster.cluster_id] = []
            return _result(integer=cluster.cluster_id)

    @operation(Level.WRITE)
    async def new_job(self, request: birdbath.NewJob, caller: Caller) -> ResultReply:
        async with self._changing(request.transaction, caller) as draft:
            return _result(integer=draft.add_job(request.cluster_id).id.proc)

    @operation(Level.WRITE)
    async def submit(self, request: birdbath.Submit, caller: Caller) -> ResultReply:
        async with self._changing(request.transaction, caller) as draft:
            job, ad = draft.job(_job_id(request)), read_ad(request.job_ad)
            draft.submit(job, ad)
            missing = await _array(missing_files(ad, job.files))
            return _result(*overridden(ad, job.files, caller.name), requirements=missing)

    @operation(Level.WRITE)
    async def request_reschedule(self, request: birdbath.RequestReschedule, caller: Caller) -> StatusReply:
        await self.container.port_as(caller, "Negotiator").call(Negotiate())
        return StatusReply(success())

    # Asking

    @operation(Level.READ)
    async def get_job_ad(self, request: birdbath.GetJobAd, caller: Caller) -> ResultReply:
        async with self._draft_if_any(request.transaction, caller) as draft:
            return _result(class_ad=write_ad(await self._queue(caller, draft).job(_job_id(request))))

    @operation(Level.READ)
    async def get_job_ads(self, request: birdbath.GetJobAds, caller: Caller) -> ResultReply:
        async with self._draft_if_any(request.transaction, caller) as draft:
            jobs, items = self._queue(caller, draft).matching(read_constraint(request.constraint)), Items()
            by_id = {id_of(job): items.write(write_ad(job)) async for job in jobs}
            return _result(class_ad_array=Array(tuple(by_id[job_id] for job_id in sorted(by_id))))

    # Steering

    @operation(Level.WRITE)
    async def hold_job(self, request: birdbath.HoldJob, caller: Caller) -> StatusReply:
        return await self._steer_job(Verb.HOLD, request, request.reason, caller)

    @operation(Level.WRITE)
    async def release_job(self, request: birdbath.ReleaseJob, caller: Caller) -> StatusReply:
        return await self._steer_job(Verb.RELEASE, request, request.reason, caller)

    @operation(Level.WRITE)
    async def remove_job(self, request: birdbath.RemoveJob, caller: Caller) -> StatusReply:
        return await self._steer_job(Verb.REMOVE, request, request.reason, caller)

    @operation(Level.WRITE)
    async def close_spool(self, request: birdbath.CloseSpool, caller: Caller) -> StatusReply:
        return await self._steer_job(Verb.CLOSE, request, None, caller)

    @operation(Level.WRITE)
    async def remove_cluster(self, request: birdbath.RemoveCluster, caller: Caller) -> StatusReply:
        cluster = request.cluster_id
        async with self._draft_if_any(request.transaction, caller) as draft:
            if draft and cluster in draft.clusters:
                for job in draft.clusters[cluster]:
                    draft.steer(job, Verb.REMOVE)
            elif cluster > 0 and (jobs := await self._queue(caller, draft).jobs([str(cluster)])):
                await self._steer(Verb.REMOVE, jobs, request.reason, draft, caller)
            else:
                raise UnknownCluster(f"there is no cluster {cluster} in the queue")
        return StatusReply(success())

    async def _steer_job(
        self, verb: Verb, request: birdbath.JobRequest, reason: str | None, caller: Caller
    ) -> StatusReply:
        unused = [flag.replace("_", "-") for flag in _FLAGS_WITH_NO_EFFECT if getattr(request, flag, False)]
        async with self._draft_if_any(request.transaction, caller) as draft:
            if draft and (new := _new_job(draft, request)):
                if verb is not Verb.REMOVE:
                    check_move(verb, draft.preview(new))
                draft.steer(new, verb)
                unused += ["reason, before the job is committed,"] if reason else []
            else:
                job = await self._queue(caller, draft).job(_job_id(request))
                await self._steer(verb, [job], reason, draft, caller)
        return StatusReply(success(*(f"{name} has no effect" for name in unused)))

    async def _steer(
        self, verb: Verb, jobs: list[ClassAd], reason: str | None, draft: Draft | None, caller: Caller
    ) -> None:
        """The Scheduler decides, but not before the commit, and not for a job that has left its queue."""
        for job in jobs:
            caller.require_owner(job.get_str(USER) or job.get_str("User"), f"job {id_of(job)}")
            check_move(verb, job)
        step = Step(verb, [str(id_of(job)) for job in jobs], reason)
        if draft:
            draft.add_step(step)
        elif refusals := await self._queue(caller, None).take(step):
            raise WrongState(refusals[0])

    # Files

    @operation(Level.WRITE)
    async def declare_file(self, request: birdbath.DeclareFile, caller: Caller) -> StatusReply:
        async with (
            self._changing(request.transaction, caller) as draft,
            self._transactions.room_for(caller, request.size),
        ):
            draft.declare(draft.job(_job_id(request)), request)
            return StatusReply(success())

    @operation(Level.WRITE)
    async def send_file(self, request: birdbath.SendFile, caller: Caller) -> StatusReply:
        async with self._changing(request.transaction, caller) as draft:
            await (
                draft.job(_job_id(request))
                .file(request.name or "")
                .write(request.offset, request.data or b"")
            )
            return StatusReply(success())

    @operation(Level.READ)
    async def list_spool(self, request: birdbath.ListSpool, caller: Caller) -> ResultReply:
        async with self._draft_if_any(request.transaction, caller) as draft:
            if new := _new_job(draft, request):
                files = [SpoolFile(file.name, file.received) for file in new.files.values()]
            else:
                listed = await self._scheduler(caller).call(messages.ListJobFiles(str(_job_id(request))))
                files = [SpoolFile(file.name, file.size or 0) for file in listed.files if not file.directory]
            return _result(info=await _array(files))

    @operation(Level.READ)
    async def get_file(self, request: birdbath.GetFile, caller: Caller) -> ResultReply:
        job_id, name = str(_job_id(request)), request.name or ""

        async def read_output(offset: int, length: int) -> Chunk:
            return await self._scheduler(caller).call(messages.ReadJobFile(job_id, name, offset, length))

        async with self._draft_if_any(request.transaction, caller) as draft:
            read = new.file(name).read if (new := _new_job(draft, request)) else read_output
            return _result(data=await read_range(read, request.offset, request.length))


def _job_id(request: birdbath.JobRequest) -> JobId:
    if min(job_id := JobId(request.cluster_id, request.job_id)) < 0:
        raise UnknownJob(f"there is no job {job_id}")
    return job_id


def _new_job(draft: Draft | None, request: birdbath.JobRequest) -> NewJob | None:
    return draft.job(_job_id(request)) if draft and request.cluster_id in draft.clusters else None


async def _array(values: Iterable[object]) -> Array:
    items = Items()
    return Array(tuple([items.write(value) async for value in sliced(values)]))


def _result(*remarks: str, **value: Any) -> ResultReply:
    return ResultReply(Result(success(*remarks), **value))


def _describe(transaction: Transaction) -> ResultReply:
    return _result(transaction=birdbath.Transaction(transaction.key[1], transaction.duration))
