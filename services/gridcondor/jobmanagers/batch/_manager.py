"""Submitting to a batch system exactly once, and following all of a user's jobs there with one command.

A job is tagged with its attempt. A submission that may have got through is looked for before it is
repeated: in the system's list, and then in the claim that the job would have left if it has come and gone.
"""

import asyncio
import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from gridcondor.classad import ClassAd
from gridcondor.common.grid import GridSettings
from gridcondor.jobmanagers._api import GridJob, Offer, Status
from gridcondor.jobmanagers._errors import Refused, Unreachable
from gridcondor.jobmanagers._resource import Resource, Setup
from gridcondor.jobmanagers._staging import NATIVE, StagingManager, job_type, words_in
from gridcondor.jobmanagers.batch import _folder, shell
from gridcondor.jobmanagers.batch._needs import Needs
from gridcondor.jobmanagers.batch._system import Dialect, Submission, System, is_installed
from gridcondor.jobmanagers.batch._verdicts import Record, Sighting, ending_of, status_of
from gridcondor.languages.submit import job_environment
from gridcondor.messages.execution import Outcome
from gridcondor.runner import Exit, Spawn, Usage
from gridcondor.starter import usage_ad
from gridcondor.universes.worker import Universes

_NEWS_SECONDS = 0.25


class Batch(StagingManager):
    options = (*StagingManager.options, "submit_arguments", "environment")
    concurrency = 32  # Submit commands wait their turn in `System`.
    cancels_together = True

    dialect: ClassVar[Dialect]

    @classmethod
    def job_types(cls, setup: Setup, universes: Universes | None = None) -> tuple[str, ...]:
        return (*super().job_types(setup, universes), NATIVE)

    @classmethod
    def offers(cls, setup: Setup) -> Sequence[Offer]:
        words_in(setup, "submit_arguments", ())
        offer = Offer(setup.name, f"batch {setup.name}", cls.job_types(setup))
        return (offer,) if is_installed(cls.dialect, setup) else ()

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        self._interval = resource.setup.container.settings.table("grid", GridSettings).poll_interval
        self._system = System(self.dialect, resource, self._interval)
        self._sightings: dict[str, Sighting] = {}
        self._missed_since: dict[str, float] = {}
        self._news = 0

    # Submitting

    async def submit(self, job: GridJob) -> str:
        if "command" not in job.notes:
            await job.note(command=await self._prepare(job))
        elif found := await self._find(job):
            return found
        return await self._system.submit(*job.notes["command"])

    def _tag(self, job: GridJob) -> str:
        return self.dialect.tag(job.attempt)

    async def _find(self, job: GridJob) -> str | None:
        rows = await self._system.search(self._tag(job))
        claimant = await self.resource.as_user(_folder.claimant, self._folder(job))
        return claimant or (rows[0].id if rows else None)

    async def _prepare(self, job: GridJob) -> tuple[list[str], str]:
        """The submit command, and the folder to run it in."""
        needs, spawn = Needs.of(job.ad), await self._stage_in(job)
        needs = needs._replace(extra=[*words_in(self.resource.setup, "submit_arguments", ()), *needs.extra])
        folder, order = self._folder(job), self._order(job.ad, spawn)
        name = job.ad.get_str("JobBatchName") or os.path.basename(job.ad.get_str("Cmd"))
        submission = Submission(self._tag(job), f"{folder}/{_folder.SCRIPT}", needs, name, _folder.COMPLAINTS)
        files, heading = {_folder.SHELL: Path(shell.__file__).read_bytes()}, []
        if native := job_type(job.ad) == NATIVE:
            script = await self.resource.as_user(_folder.read_script, spawn.executable)
            files[_folder.NATIVE_SCRIPT], heading = script, _folder.heading_of(script)
            directed = set(self.dialect.stream_directive.findall(b"\n".join(heading)))
            order |= _native_order(job.ad, spawn, script, f"{folder}/{_folder.NATIVE_SCRIPT}", directed)
            submission = submission._replace(name="", output=os.devnull if order["stdout"] else None)
        files |= {
            _folder.SCRIPT: _folder.script_for(folder, heading),
            shell.ORDER: json.dumps(order).encode(),
        }
        emptied = [path for path in (spawn.stdout, spawn.stderr) if path]
        await self.resource.as_user(_folder.furnish, folder, files, emptied)
        return self.dialect.submit_command(submission), spawn.directory if native else folder

    def _order(self, job: ClassAd, spawn: Spawn) -> dict[str, Any]:
        variables = dict(spawn.environment)
        if "PATH" not in job_environment(job):  # The container's has the system's own commands.
            variables.pop("PATH", None)
        return {
            "argv": spawn.argv,
            "environment": variables,
            "directory": spawn.directory,
            **{name: getattr(spawn, name) or os.devnull for name in ("stdin", "stdout", "stderr")},
            "job_id_in": self.dialect.job_id_in,
            "task_in": (self.dialect.task_in,),
            "no_task": self.dialect.no_task,
            "measure": job.get_bool("GridShell"),
        }

    # Following

    async def poll(self, jobs: Sequence[GridJob]) -> Mapping[str, Status]:
        self._news = await self.resource.as_user(_folder.last_news, await self.resource.folder())
        listing = await self._system.listing()
        # The records are read second, so that one is whole if its job was missing from the list.
        seen = {job.attempt: Sighting.of(listing.rows(self._tag(job), job.id), ()) for job in jobs}
        begun = [job for job in jobs if not seen[job.attempt].is_waiting]
        wanted = [(self._folder(job), not seen[job.attempt].is_active) for job in begun]
        for job, texts in zip(begun, await self.resource.as_user(_folder.records_in, wanted), strict=True):
            records = [record for text in texts if (record := Record.read(text))]
            seen[job.attempt] = Sighting(seen[job.attempt].listed, records).settled()
        self._sightings |= seen
        return {
            job.attempt: status_of(seen[job.attempt], job.status, measured=job.ad.get_bool("GridShell"))
            for job in jobs
            if not self._is_in_doubt(job, seen[job.attempt])
        }

    def _is_in_doubt(self, job: GridJob, sighting: Sighting) -> bool:
        if not sighting.is_unexplained:
            self._missed_since.pop(job.attempt, None)
            return False
        return (
            time.monotonic() - self._missed_since.setdefault(job.attempt, time.monotonic())
            < 2 * self._interval
        )

    async def wait(self, jobs: Sequence[GridJob], seconds: float) -> None:
        """A job says when it starts and ends, so the system is asked mostly when it has news."""
        if any(self._sightings[job.attempt].is_recorded for job in jobs if job.attempt in self._sightings):
            return  # The system is about to say how that one ended.
        folder, deadline = await self.resource.folder(), time.monotonic() + seconds
        while (
            time.monotonic() < deadline
            and await self.resource.as_user(_folder.last_news, folder) == self._news
        ):
            await asyncio.sleep(_NEWS_SECONDS)

    async def collect(self, job: GridJob) -> Outcome:
        sighting = self._sightings[job.attempt]
        if isinstance(ending := ending_of(sighting, self.resource.setup.name, job.id or ""), Exit):
            used = Usage(ending.user_cpu, ending.system_cpu, ending.max_rss_kib)
            return await self._stage_out(job, ending, usage_ad(used, 0, ending.started, ending))
        said = await self.resource.as_user(_folder.complaints_in, self._folder(job))
        words = " ".join(said.replace(b"\0", b"").decode(errors="replace").split())
        return replace(ending, reason=f"{ending.reason}: {words}") if words else ending

    async def cancel(self, job: GridJob) -> None:
        try:
            if "command" in job.notes and (job.id or await self._system.search(self._tag(job))):
                await self._system.cancel(self._tag(job), job.id)
        except Refused as refusal:  # It may be running, so its job must not be free to run again.
            raise Unreachable(str(refusal)) from None

    async def forget(self, job: GridJob) -> None:
        self._sightings.pop(job.attempt, None)
        self._missed_since.pop(job.attempt, None)
        await super().forget(job)


def _native_order(
    job: ClassAd, spawn: Spawn, script: bytes, path: str, directed: set[bytes]
) -> dict[str, Any]:
    """It runs as its system would run it: where the system puts it, and with the streams that it names."""
    first = script.partition(b"\n")[0]
    interpreter = os.fsdecode(first[2:]).strip().split(None, 1) if first.startswith(b"#!") else []
    own = {*job_environment(job), "X509_USER_PROXY"}
    return {
        "argv": (*(interpreter or ["/bin/sh"]), path, *spawn.argv[1:]),
        "environment": {name: value for name, value in spawn.environment.items() if name in own},
        "directory": None,
        "stdout": None if b"o" in directed else spawn.stdout,
        "stderr": None if directed else spawn.stderr or spawn.stdout,
    }
