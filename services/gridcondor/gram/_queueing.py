"""A request's jobs in the Scheduler's queue: putting them there once only, and steering them."""

import asyncio
import os
import posixpath
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from gridcondor.classad import ClassAd, parse_again, unparse
from gridcondor.common.advertising import all_ads
from gridcondor.common.grid import is_grid
from gridcondor.common.job_ids import JobId
from gridcondor.common.queueing import adding, own_scheduler, queue_once
from gridcondor.common.site_universes import universes_of_the_pool
from gridcondor.gram._record import Record
from gridcondor.gram._services import BY_A_PERSON, FAILURE_ATTRIBUTES, failures, restart_rules
from gridcondor.gram._states import STREAMS, Delivery, Part
from gridcondor.gram._terms import Order, Terms
from gridcondor.languages.gram import JobDescription, job_ads, requirements_of
from gridcondor.languages.submit import universe_of
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, AdAttribute, HoldCode, InvalidJob, JobStatus
from gridcondor.messages.gram import FILES_WITH, MANAGED_JOB, MANAGED_PART, STAGING, GramState
from gridcondor.transfer import standard_stream, submit_path
from gridcondor.workflow import NodeOrder
from gridcondor.workflow.unattended import expand_as_owner
from gridcontainer.hosting import Container

OPEN_TRANSACTIONS = 16  # Of all one user's requests. Well within what the Scheduler gives one user.

_GRID_UNIVERSE = 9


def is_submit_file(job: JobDescription) -> bool:
    """Its jobs are known only once it has been staged in."""
    return job.native == "condor"


def _is_ours(container: Container) -> bool:
    return container.engine != "htcondor"


def ads_of(
    container: Container,
    terms: Terms,
    part: Part,
    job: JobDescription,
    universes: Callable[[], set[str]] | None = None,
) -> list[ClassAd]:
    """Raises InputError."""
    job = replace(job, credential=part.credential)
    if not _is_ours(container):  # Its Scheduler cannot tail a job, so File Streams need the files to grow.
        streams = {"stream_output": job.stdout, "stream_error": job.stderr}
        streamed = {name: "true" for name, path in streams.items() if path and not part.grid_resource}
        job = replace(job, credential=None, condor_submit={**streamed, **job.condor_submit})
    owner = terms.owner.partition("@")[0]
    return job_ads(
        job,
        grid_resource=part.grid_resource,
        owner=owner,
        list_outputs=not _is_ours(container),
        site_universes=universes,
    )


def heed_hold(part: Part, jobs: Sequence[ClassAd]) -> None:
    """Every job is queued held, so `hold = true` must be the part's to last."""
    if any(one.get_int("JobStatus") == JobStatus.HELD for one in jobs):
        part.holds.append(GramState.PENDING.value)


class Queueing:
    def __init__(
        self, record: Record, order: Order, room: asyncio.Semaphore, warn: Callable[[Sequence[str]], None]
    ) -> None:
        """`room` is for its owner's open transactions."""
        self._record, self._order, self._room, self._warn = record, order, room, warn
        self._container, self._terms = record.container, record.terms
        self._scheduler, self._embedded = self._terms.scheduler(self._container), _is_ours(self._container)

    async def queue(
        self, jobs: Mapping[Part, JobDescription], ads: dict[int, list[ClassAd]]
    ) -> messages.Submitted:
        """All or none. Even with none, it leaves a receipt for the submission id."""

        def cluster_of(part: Part) -> list[ClassAd]:
            made = ads.pop(part.number, None) or ads_of(self._container, self._terms, part, jobs[part])
            self._mark(made, part)
            return made

        async def stage(transaction: str) -> None:
            for part in jobs:
                cluster = (await self._scheduler.call(messages.NewCluster(transaction))).cluster_id
                await self._scheduler.call(adding(transaction, cluster, cluster_of(part), renumber=False))

        key = self._record.service.handle
        if [len(made) for made in ads.values()] == [1]:  # One job, which one call can carry.
            ad = Ad(text=cluster_of(*jobs)[0])
            answer = await self._scheduler.call(messages.Submit(jobs=(ad,), submission_id=key))
        else:
            async with self._room:
                answer = await queue_once(self._scheduler, key, stage)
        self._warn(answer.warnings)
        for (part, job), (cluster, count) in zip(jobs.items(), _clusters(answer).items(), strict=False):
            part.cluster, part.count = cluster, count
            paths = dict(zip(STREAMS, (job.stdout, job.stderr), strict=True))
            part.streams = {name: path for name, path in paths.items() if path}
            part.first_pieces = {name: job.parts_of(path)[0] for name, path in part.streams.items()}
            part.deliveries = [Delivery(name, url, 0, 0, asked=True) for name, url in job.streams_to.items()]
        return answer

    async def queue_submit_file(self, part: Part, job: JobDescription) -> None:
        async def stage(transaction: str) -> None:
            cluster = (await self._scheduler.call(messages.NewCluster(transaction))).cluster_id
            made = await self._expand(part, job, cluster)
            heed_hold(part, made)
            self._record.save(part)
            self._mark(made, part)
            await self._scheduler.call(adding(transaction, cluster, made, renumber=not self._embedded))

        await self._adopt(part, stage)

    async def find_submit_file(self, part: Part) -> None:
        """Its jobs, if they were queued just before a crash."""

        async def stage(transaction: str) -> None:
            raise InvalidJob("it was never queued")

        try:
            await self._adopt(part, stage)
        except InvalidJob:
            return

    async def _adopt(self, part: Part, stage: Callable[[str], Awaitable[None]]) -> None:
        async with self._room:
            answer = await queue_once(self._scheduler, f"{self._record.service.handle}#{part.number}", stage)
        self._warn(answer.warnings)
        asked = messages.QueryJobs(answer.job_ids[:1], projections=("Iwd", "Out", "Err"))
        for first in await all_ads(self._scheduler, asked):
            paths = (
                standard_stream(first, name) and submit_path(first, first.get_str(name))
                for name in ("Out", "Err")
            )
            part.streams = part.first_pieces = {
                name: path for name, path in zip(STREAMS, paths, strict=True) if path
            }
        ((part.cluster, part.count),) = _clusters(answer).items()

    async def _expand(self, part: Part, job: JobDescription, cluster: int) -> list[ClassAd]:
        needs = job.needs
        asked = {
            "request_cpus": needs.cpus,
            "request_memory": needs.memory_mib,
            "request_disk": needs.disk_mib and needs.disk_mib * 1024,
            "request_gpus": needs.gpus,
            "allowed_execute_duration": needs.wall_seconds,
        }
        commands = {name: str(value) for name, value in asked.items() if value} | dict(job.condor_submit)
        file = posixpath.relpath(job.executable, job.directory)
        made = await expand_as_owner(
            self._terms.account(self._container),
            NodeOrder(
                job.place,
                "",
                job.executable if file.startswith("..") else file,
                None,
                self._order.variables,
                commands,
            ),
            job.directory,
            {"PATH": os.defpath, "HOME": self._order.home, **job.environment},
            self._terms.owner,
            cluster,
            lambda: universes_of_the_pool(self._container),
        )
        self._warn((*made.warnings, *(made.limitations if self._embedded else ())))
        more = {
            "JobBatchName": job.name,
            "BatchQueue": job.queue,
            "BatchProject": job.project,
            "DelegatedCredential": part.credential if self._embedded else None,
            "GridAttributes": ClassAd(job.others) if job.others else None,
        }
        for ad in _carriers(made.jobs):
            ad.update({name: value for name, value in more.items() if value is not None})
        for ad in made.jobs:
            if part.grid_resource and not is_grid(ad):
                if (universe := universe_of(ad.get)) not in (None, "vanilla", "local"):
                    ad["GridJobType"] = "mpi" if universe == "parallel" else universe
                ad.update(JobUniverse=_GRID_UNIVERSE, GridResource=part.grid_resource, Requirements=True)
            elif clauses := requirements_of(needs):
                clauses.append(unparse(ad.get("Requirements", True)))
                ad["Requirements"] = parse_again(" && ".join(f"({clause})" for clause in clauses))
        return made.jobs

    def _mark(self, jobs: list[ClassAd], part: Part) -> None:
        handle = self._record.service.handle
        for ad in _carriers(jobs):
            ad.update({MANAGED_JOB: handle, MANAGED_PART: part.number, STAGING: True})
            ad.update({} if self._terms.folder else {FILES_WITH: handle})
            if part.allowed_restarts is not None:
                ad.update(restart_rules(ad, part.allowed_restarts, embedded=self._embedded))
        for ad in jobs:
            ad["JobStatus"] = JobStatus.HELD

    async def staged(self, part: Part) -> None:
        """From now on its jobs may be released."""
        await self._scheduler.call(
            messages.EditJobs((str(part.cluster),), attributes=(AdAttribute.of(STAGING, False),))
        )

    async def release(self, part: Part) -> bool:
        """Whether that was all of them. A hold that their owner has put on them since stays."""
        ours = f"HoldReasonCode =?= {HoldCode.SUBMITTED_ON_HOLD:d}"
        acted = await self._scheduler.call(
            messages.ReleaseJobs((str(part.cluster),), ours, "its files are staged in")
        )
        return len(acted.job_ids) == part.count

    async def remove(self, job_ids: Sequence[str], reason: str) -> None:
        await own_scheduler(self._container).call(messages.RemoveJobs(tuple(job_ids), reason=reason))

    async def review_holds(self, part: Part) -> None:
        """As in GRAM, a job that the system holds has failed, unless a rule of its own may release it."""
        names = (
            "ProcId",
            "JobStatus",
            "HoldReason",
            "HoldReasonCode",
            "PeriodicRelease",
            *FAILURE_ATTRIBUTES,
        )
        failed: dict[str, list[str]] = {}
        for job in await all_ads(
            own_scheduler(self._container), messages.QueryJobs((str(part.cluster),), projections=names)
        ):
            if isinstance(count := failures(embedded=self._embedded).evaluate(job), int):
                part.restarts = max(part.restarts, min(count, part.allowed_restarts or 0))
            if job.get_int("JobStatus") != JobStatus.HELD:
                continue
            job_id, reason = f"{part.cluster}.{job.get_int('ProcId')}", job.get_str("HoldReason")
            part.detail = f"job {job_id} is held: {reason}"
            has_rule = job.get("PeriodicRelease", False) is not False
            if not (has_rule or job.get_int("HoldReasonCode") in BY_A_PERSON):
                failed.setdefault(reason, []).append(job_id)
        for reason, job_ids in failed.items():
            part.fail(f"job {job_ids[0]} failed: {reason}")
            await self.remove(job_ids, reason[: messages.MAX_REASON_CHARACTERS])


def _carriers(jobs: list[ClassAd]) -> list[ClassAd]:
    """The ads to change, so that all the jobs change."""
    return jobs if jobs[0].parent is None else [jobs[0].parent]


def _clusters(answer: messages.Submitted) -> dict[int, int]:
    """Each one's number of jobs."""
    return {job_id.cluster: job_id.proc + 1 for job_id in map(JobId.parse, answer.job_ids)}
