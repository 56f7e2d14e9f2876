"""`fork`: a process on this machine, at once and with no slot. The runner keeps it as it does any job."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import psutil

from gridcondor.classad import ClassAd
from gridcondor.jobmanagers._api import GridJob, Offer, State, Status
from gridcondor.jobmanagers._errors import Refused
from gridcondor.jobmanagers._resource import Resource, Setup
from gridcondor.jobmanagers._staging import StagingManager
from gridcondor.machine import HOST
from gridcondor.messages.execution import Ending, Outcome
from gridcondor.policy import Policy
from gridcondor.runner import Runner, RunnerError, Spawn, SpawnFailure, Usage
from gridcondor.starter import (
    UsageKnobs,
    failure_outcome,
    kill_signal,
    over_memory,
    signal_named,
    usage_ad,
    vacate_seconds,
    with_earlier,
)
from gridcontainer.hosting import Pulse

PREFIX = "grid:"  # Of its jobs' names with the runner.


def _name(job: GridJob) -> str:
    return PREFIX + job.attempt


def _knows(runner: Runner, job: GridJob) -> bool:
    return not runner.has_ended(_name(job)) or runner.exit_of(_name(job)) is not None


class Fork(StagingManager):
    stops_with_container = runs_here = True
    concurrency = 16

    @classmethod
    def offers(cls, setup: Setup) -> Sequence[Offer]:
        """A container runtime that is installed often cannot be used, and only running it would tell."""
        kinds = tuple(kind for kind in cls.job_types(setup) if kind not in ("container", "docker"))
        return (Offer(setup.name, setup.name, kinds),)

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        self._knobs = UsageKnobs(Policy.of(resource.setup.container))
        self._exited = Pulse()

    async def submit(self, job: GridJob) -> str:
        runner = await self.resource.runner()
        if _knows(runner, job):  # Then the runner only says which process it is.
            spawn = Spawn(_name(job), "", (), {}, "/")
        else:
            limit = self._knobs.memory_limit_kib(job.ad, self._slot(job.ad))
            spawn = replace(await self._stage_in(job), memory_limit_kib=limit, cgroup=self._knobs.cgroup)
        if isinstance(answer := await runner.start(spawn), SpawnFailure):
            outcome = failure_outcome(answer)
            raise Refused(outcome.reason or "", outcome.hold_code or 0, outcome.hold_subcode or 0)
        await self.reattach(job)
        return str(answer)

    async def reattach(self, job: GridJob) -> None:
        self.resource.setup.container.spawn(self._await_exit(job))

    async def _await_exit(self, job: GridJob) -> None:
        with contextlib.suppress(KeyError, RunnerError):
            await (await self.resource.runner()).wait(_name(job))
        self._exited.fire()

    async def poll(self, jobs: Sequence[GridJob]) -> Mapping[str, Status]:
        runner = await self.resource.runner()
        return {job.attempt: _status(runner, job) for job in jobs}

    async def wait(self, jobs: Sequence[GridJob], seconds: float) -> None:
        runner = await self.resource.runner()
        await self._exited.until(lambda: any(runner.has_ended(_name(job)) for job in jobs), seconds)

    async def collect(self, job: GridJob) -> Outcome:
        runner = await self.resource.runner()
        await self._clean_up(job)
        if (exit := runner.exit_of(_name(job))) is None or exit.lost:
            return Outcome(Ending.EVICTED, "the job was lost with the process that watched it")
        measured = with_earlier(Usage(), runner.usage(_name(job)), exit)
        usage = usage_ad(measured, 0, exit.started, exit)
        if exit.exceeded_kib:
            return over_memory(exit.exceeded_kib, usage)
        if exit.ended < psutil.boot_time():  # Its files were never synced, so they may be hollow.
            return Outcome(Ending.EVICTED, "the machine restarted before the job's outputs were saved")
        return await self._stage_out(job, exit, usage)

    async def cancel(self, job: GridJob) -> None:
        if _knows(runner := await self.resource.runner(), job):
            signal = signal_named(job.stop_signal or "") or kill_signal(job.ad)
            runner.stop(_name(job), signal, vacate_seconds(job.ad, ClassAd()))
            with contextlib.suppress(KeyError):
                await runner.wait(_name(job))
            await self._clean_up(job)

    async def _clean_up(self, job: GridJob) -> None:
        await (await self._execution(job, self._ad(job))).clean_up(self._sandbox(job))

    async def forget(self, job: GridJob) -> None:
        if (runner := await self.resource.runner()).has_ended(_name(job)):
            runner.acknowledge(_name(job))
        await super().forget(job)


def _status(runner: Runner, job: GridJob) -> Status:
    if runner.has_ended(name := _name(job)):
        exit = runner.exit_of(name)
        return Status(State.ENDED, "COMPLETED", host=HOST, since=int(exit.started) if exit else None)
    usage = runner.usage(name)
    began = job.ad.get_float("JobCurrentStartDate", time.time())
    return Status(
        State.RUNNING, "RUNNING", host=HOST, usage=usage_ad(usage, 0, began) if usage.processes else None
    )
