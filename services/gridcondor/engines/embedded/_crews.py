"""Masters and their workers. A worker is an ordinary job, which names its master's attempt in its ad."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from gridcondor.classad import ClassAd
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._batches import Batch
from gridcondor.engines.embedded._gang_rules import EXIT_STATUS, Node
from gridcondor.engines.embedded._mail import BOX_BYTES, Box, Mail
from gridcondor.engines.embedded._nodes import NodeQueue
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._stages import FINAL, STOPPING, Cause, IllegalMove, Stage, Stimulus
from gridcondor.engines.embedded._tables import Attempt, Job
from gridcondor.messages.common import WrongState
from gridcondor.messages.workers import CLIENT_HOST, MASTER, Letter, LetterType, SendLetter, Sent, Workers
from gridcontainer.hosting import Container, Pulse
from gridcontainer.soap import Fault, InvalidRequest

MAX_WORKERS = 10_000  # Of one master.
_CLIENT_LEASE_SECONDS = 60
_UNWANTED, _WAS_HELD = "its master no longer wants it", "it was held"  # The master has heard of these.
_WAITING = (Stage.IDLE, Stage.STARTING)


class Crews:
    def __init__(self, container: Container, prefix: str, queue: JobQueue, nodes: NodeQueue) -> None:
        self._deadlines, self._queue, self._nodes = container.deadlines, queue, nodes
        self._mail = Mail(container.store, prefix)
        self._crews: dict[tuple[str, str], dict[JobId, Job]] = defaultdict(
            dict
        )  # By user and master's attempt.
        self._joined: dict[str, Job] = {}  # By their own attempts.
        self._someone_joined = Pulse()
        self._loaded = False
        queue.greeters.append(self._greet)
        queue.observers.append(self._observe)
        queue.followers.append(self._follow)
        queue.mourners.append(self._after_attempt)
        nodes.mourners.append(self._mail.close)

    def load(self) -> None:
        self._mail.load()
        self._loaded = True

    def _greet(self, batch: Batch) -> None:
        if "MasterAttempt" in batch.ad or HOSTED_BY in batch.ad:
            for job, ad in self._queue.each(batch):
                self._observe(job, ad)

    def _observe(self, job: Job, ad: ClassAd) -> None:
        if "MasterAttempt" in ad:
            master = ad.get_str("User"), ad.get_str("MasterAttempt")
            if job.stage not in FINAL:
                self._crews[master][job.id] = job
                if not self._loaded and job.attempt and job.stage is not Stage.STARTING:
                    self._joined[job.attempt.id] = job
            elif (crew := self._crews.get(master)) and crew.pop(job.id, None) and not crew:
                del self._crews[master]
        elif ad.get(HOSTED_BY) == CLIENT_HOST:
            self._renew(job)

    # A master that is a client

    def lease_of(self, job: Job) -> float:
        return max(self._queue.ad(job.id).get_float("JobLeaseDuration", _CLIENT_LEASE_SECONDS), 1)

    def _renew(self, job: Job) -> None:
        if job.stage in FINAL:
            self._deadlines.clear((self, job.id))
        else:
            lapse = partial(self._remove, job, "its client has not been heard from within its lease")
            self._deadlines.set((self, job.id), time.time() + self.lease_of(job), lapse)

    # Coming and going

    def _master_of(self, worker: ClassAd) -> Box | None:
        with contextlib.suppress(Fault):
            master = self.current(worker.get_str("MasterJobId"), attempt := worker.get_str("MasterAttempt"))
            if self._owner(master) == worker.get_str("User"):
                return self._mail.box(attempt)
        return None

    def _owner(self, job: Job) -> str:
        return (job.ad if isinstance(job, Node) else self._queue.ad(job.id)).get_str("User")

    def _crew(self, master: Job, attempt: Attempt | None) -> dict[JobId, Job]:
        return self._crews.get((self._owner(master), attempt.id), {}) if attempt and self._crews else {}

    def _tell(self, job: Job, type: LetterType, sender: str, **more: str | bool) -> None:
        ad = self._queue.ad(job.id)
        if box := self._master_of(ad):
            about = ClassAd({"JobId": str(job.id), "WorkerClass": ad.get_str("WorkerClass"), **more})
            about.update({name: ad[name] for name in ("RemoteHost", *EXIT_STATUS) if name in ad})
            self._mail.put(box, type, sender, about=about)

    def _follow(self, job: Job, stimulus: Stimulus) -> None:
        if not self._crews or "MasterAttempt" not in (ad := self._queue.ad(job.id)):
            return
        if stimulus.cause is Cause.STARTED and job.attempt:
            self._joined[job.attempt.id] = job
            self._tell(job, LetterType.JOINED, job.attempt.id)
            self._someone_joined.fire()
        elif job.stage is Stage.HELD:  # Nobody would release it, and its master can ask for another.
            self._remove(job, f"{_WAS_HELD}: {ad.get_str('HoldReason')}")

    def _after_attempt(self, job: Job, attempt: Attempt | None, stimulus: Stimulus) -> None:
        if attempt:
            self._mail.close(attempt.id)
            for worker in list(self._crew(job, attempt).values()):
                self._remove(worker, f"its master, job {job.id}, has ended")
        if "MasterAttempt" not in (ad := self._queue.ad(job.id)):
            return
        held = job.stage is Stage.HELD
        reason = ad.get_str("HoldReason" if held else "RemoveReason") or stimulus.reason
        if attempt and self._joined.pop(attempt.id, None):
            returns = job.stage is Stage.IDLE
            self._tell(job, LetterType.LEFT, attempt.id, Reason=reason, Returns=returns, Held=held)
        elif held or (job.stage is Stage.REMOVED and not reason.startswith((_UNWANTED, _WAS_HELD))):
            self._tell(job, LetterType.FAILED, str(job.id), Reason=reason, Held=held)
        self._someone_joined.fire()

    def _remove(self, job: Job, reason: str) -> None:
        with contextlib.suppress(IllegalMove):
            self._queue.apply(job, Stimulus(Cause.POLICY_REMOVE, reason))

    def request(
        self, master: Job, worker_class: str, count: int, stage: Callable[[int], StagedCluster]
    ) -> Workers:
        """`stage` makes so many more."""
        if isinstance(master, Node) or not master.attempt:
            raise WrongState("a parallel job cannot have workers")

        def members() -> list[Job]:
            crew = self._crew(master, master.attempt).values()
            return [job for job in crew if job.stage not in STOPPING]

        def of_class() -> list[Job]:
            return [job for job in members() if self._queue.ad(job.id).get_str("WorkerClass") == worker_class]

        most = min(self._queue.ad(master.id).get_int("MaxWorkers"), MAX_WORKERS)
        have = of_class()
        count = max(min(count, most - len(members()) + len(have)), 0)
        if count > len(have):
            self._queue.add(stage(count - len(have)))
        waiting = sorted((job for job in have if job.stage in _WAITING), key=lambda job: job.stage.value)
        for job in waiting[: max(len(have) - count, 0)]:  # The idle before the starting.
            self._remove(job, _UNWANTED)
        return Workers(count, tuple(str(job.id) for job in of_class()))

    def dismiss(self, master: Job, address: str) -> None:
        if worker := self._worker_of(master, address):
            self._remove(worker, "its master has dismissed it")

    def _worker_of(self, master: Job, address: str) -> Job | None:
        worker = self._joined.get(address)
        return worker if worker and worker.id in self._crew(master, master.attempt) else None

    # Letters

    def current(self, job_id: str | None, attempt_id: str | None) -> Job:
        """The job or the node that is making this attempt."""
        if not (job_id and attempt_id):
            raise InvalidRequest("give jobId and attempt")
        node = self._nodes.making(attempt_id)
        if node and str(node.job_id) == job_id:
            return node
        job = self._queue.get(JobId.parse(job_id))
        if not (job and job.attempt and job.attempt.id == attempt_id):
            raise WrongState(f"job {job_id} has ended, or has been stopped")
        return job

    def _route(self, sender: Job, to: str) -> tuple[Box | None, str]:
        """The recipient's box, and the sender's address as the recipient knows it."""
        assert sender.attempt
        if isinstance(sender, Node):
            nodes = self._nodes.gangs[sender.id.cluster]
            if not (to.isascii() and to.isdecimal() and len(to) < 9 and int(to) < len(nodes)):
                raise InvalidRequest(f"the address of a node is a number from 0 to {len(nodes) - 1}")
            attempt = nodes[int(to)].attempt
            return self._mail.box(attempt.id) if attempt else None, str(sender.number)
        if "MasterAttempt" in (ad := self._queue.ad(sender.id)):
            if to != MASTER:
                raise InvalidRequest(f"a worker can write only to {MASTER!r}")
            return self._master_of(ad), sender.attempt.id
        return self._mail.box(to) if self._worker_of(sender, to) else None, MASTER

    async def send(self, request: SendLetter, wait: float) -> Sent:
        sender = self.current(request.job_id, request.attempt)
        own = self._mail.box(request.attempt or "")
        if (
            sender.stage is Stage.STARTING and request.to == MASTER
        ):  # Its master hears first that it has joined.
            await self._someone_joined.until(lambda: sender.stage is not Stage.STARTING, wait)
            return await self.send(request, 0) if sender.stage is not Stage.STARTING else Sent(False)
        box, address = self._route(sender, request.to)
        if box and request.key not in own.keys:
            await box.changed.until(lambda: box.used < BOX_BYTES or box.closed, wait)
        if request.key in own.keys:
            return Sent(True)
        if not box or box.closed or own.closed or (request.to == MASTER and own.attempt not in self._joined):
            return Sent(False, gone=True)
        if box.used >= BOX_BYTES:
            return Sent(False)
        self._mail.put(box, LetterType.MESSAGE, address, request.data)
        if request.key:
            self._mail.note_sent(own, request.key)
        return Sent(True)

    async def receive(self, job: Job, after: int, wait: float) -> tuple[Letter, ...]:
        assert job.attempt
        if after > (box := self._mail.box(job.attempt.id)).last:
            raise InvalidRequest(f"after is {after}, but the last letter is {box.last}")
        if not isinstance(job, Node) and self._queue.ad(job.id).get(HOSTED_BY) == CLIENT_HOST:
            self._renew(job)
            wait = min(wait, self.lease_of(job) / 3)
        return await self._mail.take(box, after, wait)
