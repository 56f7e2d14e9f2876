"""Where an executor's workers come from: this job's Shadow, or a Scheduler that we submit a master to."""

import contextlib
import os
import sys
import textwrap
import threading
from collections.abc import Callable
from pathlib import Path

from gridcondor.analysis import Analyst, Verdict
from gridcondor.classad import to_json_object
from gridcondor.client.job_file import JobFile
from gridcondor.client.jobs import IS_IDLE
from gridcondor.client.pool import Pool
from gridcondor.client.submitter import Submitter
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.resources import emptied
from gridcondor.messages import workers as messages
from gridcondor.messages.common import NotSupported
from gridcondor.messages.scheduler import QueryJobs, RemoveJobs
from gridcondor.workers.post import WAIT_SECONDS, ChirpPost, Letter
from gridcontainer.client import Client, SharedContainer
from gridcontainer.home import EXECUTE
from gridcontainer.messages.core import ListMembers
from gridcontainer.soap import Fault

_ONE_AT_A_TIME = threading.Lock()  # A job has one box of letters.
_MASTER = f"""\
executable = /bin/sh
transfer_executable = false
description = $(batch_name)
job_lease_duration = 60
+{HOSTED_BY} = "{messages.CLIENT_HOST}"
"""


class JobMaster(ChirpPost):
    def __init__(self, most: int | None) -> None:
        allowed = "0"
        with contextlib.suppress(OSError):
            super().__init__()
            allowed = self.chirp.get_job_attr("MaxWorkers") or "0"
        if not allowed.isdecimal() or not int(allowed):
            raise RuntimeError("this job may have no workers: its submit file needs max_workers")
        self.most = min(most or int(allowed), int(allowed))
        self.at_home = os.environ.get("_CONDOR_JOB_IWD") != os.environ.get("_CONDOR_SCRATCH_DIR")
        if not _ONE_AT_A_TIME.acquire(blocking=False):
            raise RuntimeError("a job can have only one PoolExecutor at a time")

    def why_never(self, job_id: str) -> str | None:
        """A job has no credential with which to look at the pool."""
        return None

    def close(self, problem: str | None) -> None:
        _ONE_AT_A_TIME.release()


class ClientMaster:
    """This process, as a job that needs no slot. The job carries the files and demands of the workers."""

    def __init__(
        self, client: Client, most: int | None, commands: str, patience: float, log: Callable[[str], None]
    ) -> None:
        self.at_home = client.home is not None
        with contextlib.ExitStack() as stack:
            self._shared = stack.enter_context(SharedContainer(client.home)) if client.home else None
            stack.callback(client.close)
            if client.home and (address := client.home.address()) and not address.temporary:
                self._shared = None  # Whoever started it, with settings of their own, is to start it again.
            self._pool = pool = Pool(
                client, patience=patience, warn=log, revive=self._revive if self._shared else None
            )
            if not pool.is_embedded:
                raise NotSupported(
                    "a PoolExecutor needs the embedded engine: HTCondor has no masters and workers"
                )
            self.most = (
                most or sum(slot.get_int("Cpus") for _, slot in emptied(pool.slots())) or os.cpu_count() or 1
            )
            name = "".join(filter(lambda one: one.isalnum() or one in "._-", Path(sys.argv[0]).name))
            text = f"{_MASTER}{textwrap.dedent(commands)}\nmax_workers = {self.most}\nqueue\n"
            file = JobFile(
                "<submit>", text=text, warn=log, variables={"batch_name": name or "python"}, overrides={}
            )
            self._job_id, *others = job_ids = Submitter(pool, file, spool=None).submit().job_ids
            if others:
                pool.call(RemoveJobs(job_ids))
                raise ValueError("`submit` describes one worker, and so takes no queue statement")
            self._attempt = pool.call(messages.BeginMaster(self._job_id)).attempt
            self._stack = stack.pop_all()

    def _revive(self) -> None:
        if self._shared:
            self._shared.ensure_up()

    def request(self, worker_class: str, count: int, *, executor: bool) -> list[str]:
        request = messages.RequestWorkers(count, worker_class, executor, self._job_id, self._attempt)
        return list(self._pool.call(request).job_ids)

    def why_never(self, job_id: str) -> str | None:
        """What keeps this worker from every slot for good, as far as the pool can say now."""
        pool = self._pool.impatient()
        with contextlib.suppress(Fault):
            for job in pool.ads(QueryJobs((job_id,), IS_IDLE)):
                found = Analyst(pool.slots()).analyse(job)
                if found.verdict is Verdict.NEVER and not any(
                    EXECUTE in one.roles and not one.linked
                    for one in pool.call(ListMembers(), "Master").members
                ):
                    clauses = (one for one in (*found.clauses, *found.refusals) if one.rejected)
                    rejections = (f"{one.text} rejects {one.rejected} of {found.slots}" for one in clauses)
                    features = (f"{one.command}: {one.reason}" for one in found.unsupported)
                    return "; ".join((*features, *found.lacking, *rejections)) or "none suits them"
        return None

    def send(self, to: str, data: bytes) -> bool:
        request = messages.SendLetter(to, data, None, WAIT_SECONDS, self._job_id, self._attempt)
        while not ((sent := self._pool.call(request)).accepted or sent.gone):
            pass
        return sent.accepted

    def receive(self, after: int) -> list[Letter]:
        reply = self._pool.call(messages.ReceiveLetters(after, WAIT_SECONDS, self._job_id, self._attempt))
        return [
            Letter(
                one.number,
                one.type,
                one.sender,
                one.data or b"",
                to_json_object(one.about) if one.about else {},
            )
            for one in reply.letters
        ]

    def close(self, problem: str | None) -> None:
        """If the container is out of reach, the job's lease does the same."""
        self._shared = None
        with self._stack, contextlib.suppress(Fault):
            pool = self._pool.impatient()
            pool.call(messages.EndMaster(self._job_id, 1 if problem else 0))
            pool.call(RemoveJobs((self._job_id,), reason=problem))  # It may be held.
