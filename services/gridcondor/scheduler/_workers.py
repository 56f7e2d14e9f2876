"""The Scheduler's operations for masters and workers."""

from gridcondor.classad import ClassAd
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import user_named
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded import EmbeddedEngine
from gridcondor.messages import workers as messages
from gridcondor.messages.common import InvalidJob, WrongState
from gridcondor.scheduler._admission import cluster_ad, job_ad
from gridcondor.scheduler._service import BaseScheduler
from gridcondor.scheduler._worker_ads import DEFAULT_CLASS, worker_ad
from gridcontainer.home import SUBMIT
from gridcontainer.hosting import Quota, bounded_wait, operation
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import InvalidRequest, LimitExceeded


class SchedulerOfWorkers(BaseScheduler[EmbeddedEngine]):
    routine = ("sendLetter", "receiveLetters")

    async def _admit(self, job_id: str | None, caller: Caller) -> None:
        """Only its owner speaks for a job, or its Shadow, which is never in another member of the pool."""
        is_shadow = Level.DAEMON in caller.levels and caller.has_role(SUBMIT) and caller.is_at(self.handle)
        if job_id and not is_shadow:
            await self._engine.find(JobId.parse(job_id), caller)

    @operation(Level.WRITE)
    async def request_workers(self, request: messages.RequestWorkers, caller: Caller) -> messages.Workers:
        await self._admit(request.job_id, caller)
        if request.count < 0:
            raise InvalidRequest("count must be at least 0")
        job, name = self._engine.crews.current(request.job_id, request.attempt), request.worker_class
        master = self._engine.ad(JobId.parse(request.job_id or ""))
        try:
            worker = worker_ad(master, name := (name or DEFAULT_CLASS).lower(), executor=request.executor)
        except ValueError as error:
            raise InvalidJob(f"the worker class {name}: {error}") from None
        marks = {"MasterJobId": str(job.id), "MasterAttempt": request.attempt or "", "WorkerClass": name}

        def stage(count: int) -> StagedCluster:
            user = master.get_str("User")  # The caller may be its Shadow.
            is_ours = user == user_named(self.container.own_caller.name)
            self._transactions.check_room(Quota(self.container.settings, user, is_exempt=is_ours), count)
            number, spooled = self._engine.reserve_cluster(), master.get_bool("Spooled")
            common = cluster_ad(worker, number, user, spooled=spooled)
            common.update(marks, MasterHasSlot=HOSTED_BY not in master)
            cluster = StagedCluster(number, common, spooled, inputs=self._engine.inputs_of(job.id.cluster))
            cluster.jobs = [job_ad(ClassAd(), cluster, proc, cluster.inputs) for proc in range(count)]
            return cluster

        return self._engine.crews.request(job, name, request.count, stage)

    @operation(Level.WRITE)
    async def dismiss_worker(self, request: messages.DismissWorker, caller: Caller) -> Done:
        await self._admit(request.job_id, caller)
        crews = self._engine.crews
        crews.dismiss(crews.current(request.job_id, request.attempt), request.worker)
        return Done()

    @operation(Level.WRITE)
    async def send_letter(self, request: messages.SendLetter, caller: Caller) -> messages.Sent:
        await self._admit(request.job_id, caller)
        if len(request.data) > messages.MAX_LETTER_BYTES:
            raise LimitExceeded(f"the letter is past the limit of {messages.MAX_LETTER_BYTES:,} bytes")
        return await self._engine.crews.send(request, bounded_wait(request.wait))

    @operation(Level.WRITE)
    async def receive_letters(self, request: messages.ReceiveLetters, caller: Caller) -> messages.Letters:
        await self._admit(request.job_id, caller)
        crews = self._engine.crews
        job = crews.current(request.job_id, request.attempt)
        return messages.Letters(await crews.receive(job, request.after, bounded_wait(request.wait)))

    async def _clients_job(self, text: str, caller: Caller) -> JobId:
        job_id = await self._engine.find(JobId.parse(text), caller)
        if self._engine.ad(job_id).get(HOSTED_BY) != messages.CLIENT_HOST:
            raise WrongState(f'job {job_id} was not submitted with +{HOSTED_BY} = "{messages.CLIENT_HOST}"')
        return job_id

    @operation(Level.WRITE)
    async def begin_master(self, request: messages.BeginMaster, caller: Caller) -> messages.MasterBegun:
        job_id = await self._clients_job(request.job_id, caller)
        await self._engine.report_hosted(job_id, ClassAd(), None)
        if not (attempt := self._engine.attempt_at(job_id)):
            raise WrongState(f"job {job_id} is held, or has left the queue")
        return messages.MasterBegun(attempt)

    @operation(Level.WRITE)
    async def end_master(self, request: messages.EndMaster, caller: Caller) -> Done:
        job_id = await self._clients_job(request.job_id, caller)
        await self._engine.report_hosted(job_id, ClassAd(), request.exit_code)
        return Done()
