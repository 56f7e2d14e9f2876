"""Telling of a job's end, once the schedd has its last ad and its spooled outputs are here."""

import asyncio
import contextlib
import logging
import os
import shutil
import time
import uuid

from gridcondor.bindings import can_confine, queue, submit
from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import USER
from gridcondor.engines.htcondor._constraints import naming
from gridcondor.engines.htcondor._ledger import Ledger
from gridcondor.engines.htcondor._sandboxes import SiteFiles, listed_outputs, take_in
from gridcondor.engines.htcondor._schedd import Schedd
from gridcondor.engines.htcondor._story import ending, hides_moves
from gridcondor.messages.common import JobStatus
from gridcondor.site import SiteRefusal
from gridcondor.spool import Manifest
from gridcondor.transfer import TransferError
from gridcontainer.soap import Unavailable

_JOBS_PER_LOOK = 2000
_JOBS_PER_TRANSFER = 50
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 5
_TRANSFER_TRIES = 6

log = logging.getLogger(__name__)


class Endings:
    def __init__(self, schedd: Schedd, ledger: Ledger, files: SiteFiles) -> None:
        self._schedd, self._site, self._ledger, self._files = schedd, schedd.site, ledger, files
        self._folder = self._site.container.home.path / "htcondor-outputs"
        self._looked_at: dict[JobId, None] = {}  # Leaving, and not gone when last looked at.
        self._collecting: set[JobId] = set()

    async def run(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)
        self._site.container.spawn(self._let_go(list(self._ledger.lingering)))
        ledger, pause = self._ledger, _FIRST_PAUSE_SECONDS
        while True:
            await ledger.changed.until(
                lambda: len(ledger.leaving) > len(self._collecting & ledger.leaving.keys())
            )
            waiting = [one for one in ledger.leaving if one not in self._collecting]
            waiting.sort(key=self._looked_at.__contains__)
            began = time.monotonic()
            with contextlib.suppress(Unavailable, SiteRefusal):  # The follower reports it.
                await self._look_at(waiting[:_JOBS_PER_LOOK])
            news = waiting[0] not in self._looked_at
            self._looked_at = dict.fromkeys(
                one for one in (*self._looked_at, *waiting[:_JOBS_PER_LOOK]) if one in ledger.leaving
            )
            pause = _FIRST_PAUSE_SECONDS if news else min(2 * pause, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(
                max(time.monotonic() - began, _FIRST_PAUSE_SECONDS)
            )  # Half of the time at most.
            await ledger.changed.until(
                lambda: len(ledger.leaving.keys() - self._collecting - self._looked_at.keys()),
                pause - _FIRST_PAUSE_SECONDS,
            )

    async def _look_at(self, job_ids: list[JobId]) -> None:
        queued = await self._schedd.queued(self._site.calls, job_ids)
        finished = await self._schedd.finished(
            self._site.calls, [one for one in job_ids if one not in queued]
        )
        # A transfer can write anywhere in its folder, so no two users share one.
        ready: dict[str, list[tuple[JobId, ClassAd]]] = {}
        for job_id in job_ids:
            if (ad := queued.get(job_id)) is None:
                self._tell(job_id, finished.get(job_id))
            elif ad.get_bool("Spooled") and ad.get("JobStatus") == JobStatus.COMPLETED:
                ready.setdefault(ad.get_str(USER), []).append((job_id, ad))
            elif ad.get("JobStatus") in (JobStatus.REMOVED, JobStatus.COMPLETED) and ad.get_bool(
                "LeaveJobInQueue"
            ):
                self._tell(job_id, ad)
        for batch in ready.values():
            for start in range(0, len(batch), _JOBS_PER_TRANSFER):
                jobs = dict(batch[start : start + _JOBS_PER_TRANSFER])
                self._collecting.update(jobs)
                self._site.container.spawn(self._collect(jobs))

    def _tell(
        self, job_id: JobId, ad: ClassAd | None, outputs: Manifest | None = None, problem: str = ""
    ) -> None:
        if not (job := self._ledger.leaving.get(job_id)):
            return
        kind, details = ending(job.ending, ad)
        last = ad or self._ledger.tables.ads[job_id]
        if job.ending is None and hides_moves(job.stage, self._ledger.tables.ads[job_id], ad):
            self._ledger.events.append_gap(f"job {job_id} has ended, and not all that it did before is known")
        if kind == "Terminated" and last.get_bool("Spooled") and outputs is None:
            details["Reason"] = f"its outputs could not be collected: {problem or 'it was removed first'}"
        found = outputs if last.get_bool("Spooled") else listed_outputs(last)
        if kind == "Terminated" and found:
            self._files.record_outputs(job_id, last, found)
        self._ledger.tell(job, kind, details, ad, time.time(), lingers=outputs is not None)

    async def _collect(self, jobs: dict[JobId, ClassAd]) -> None:
        """One job's trouble fails a whole transfer, so then each is tried alone."""
        try:
            if len(jobs) == 1 or await self._transfer(jobs):
                await asyncio.gather(*(self._insist(job_id, ad) for job_id, ad in jobs.items()))
        finally:
            self._collecting.difference_update(jobs)
            self._ledger.changed.fire()
        await self._let_go([one for one in jobs if one in self._ledger.lingering])

    async def _insist(self, job_id: JobId, ad: ClassAd) -> None:
        """A failure counts only if the schedd answers after it. If it is away, it all begins again."""
        with contextlib.suppress(Unavailable, SiteRefusal):
            for attempt in range(_TRANSFER_TRIES):
                await asyncio.sleep((2**attempt - 1) / 4)
                if not (problem := await self._transfer({job_id: ad})):
                    return
                if not await self._schedd.queued(self._site.calls, [job_id]):
                    return
            log.warning("the outputs of job %s stay in the schedd's spool: %s", job_id, problem)
            self._tell(job_id, ad, None, problem or "")

    async def _transfer(self, jobs: dict[JobId, ClassAd]) -> str | None:
        """Returns what went wrong."""
        folder, confined = f"{self._folder}/{uuid.uuid4().hex}", self._site.settings.confine and can_confine()
        try:
            for job_id in jobs:
                os.makedirs(f"{folder}/{job_id}", 0o700)
            await self._site.transfers.call(submit.retrieve, list(map(str, jobs)), folder, confined)
            for job_id, ad in jobs.items():
                outputs = await asyncio.to_thread(take_in, ad, f"{folder}/{job_id}", self._files.content(ad))
                self._tell(job_id, ad, outputs)
        except (Unavailable, SiteRefusal, OSError, TransferError) as error:
            return str(error)
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
        return None

    async def _let_go(self, job_ids: list[JobId]) -> None:
        """Only when the outputs are on our disk may the schedd drop its own."""
        await self._site.container.store.committed()
        while job_ids := [one for one in job_ids if one in self._ledger.lingering]:
            with contextlib.suppress(Unavailable, SiteRefusal):
                await self._site.calls.call(queue.edit, naming(job_ids), {"LeaveJobInQueue": "false"})
                return
            await asyncio.sleep(_LONGEST_PAUSE_SECONDS)
