"""Job managers whose jobs see this machine's disks. Such a job is set up and wound up as a Starter would."""

import os
import tempfile
from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gridcondor.classad import ClassAd, format_ads
from gridcondor.common.grid import Ranks
from gridcondor.common.resources import DEFAULT_REQUESTS
from gridcondor.jobmanagers._api import GridJob, JobManager, State
from gridcondor.jobmanagers._errors import Refused
from gridcondor.jobmanagers._resource import Resource, Setup
from gridcondor.languages.submit import UNIVERSE_NAME, job_arguments, substitute_match, universe_of
from gridcondor.machine import HOST
from gridcondor.messages.common import Chunk, HoldCode, ReadFile, UnknownFile
from gridcondor.messages.execution import Ending, Outcome, Tail
from gridcondor.policy import Policy
from gridcondor.runner import Exit, Runner, Spawn
from gridcondor.starter import (
    JOB_AD_FILE,
    MACHINE_AD_FILE,
    Execution,
    Sandbox,
    ScratchRoot,
    Setback,
    TransferPlugins,
    mark_inputs,
    save_proxy,
    spawn_for,
    tail_of,
)
from gridcondor.transfer import Source, read_chunk, receive, transfers_files, uploads
from gridcondor.universes import Universe
from gridcondor.universes._programs import program_named
from gridcondor.universes.worker import Universes

SINGLE, MPI, NATIVE = "single", "mpi", "native"
_VANILLA, _GRID = 5, 9
_PLAIN = (None, "vanilla", "multiple", SINGLE)
_NOT_JOB_TYPES = ("vanilla", "local", "scheduler", "parallel", "standard")  # They need a pool.
_OF_A_SLOT = ("BATCH_SYSTEM", "_CONDOR_SLOT")


@dataclass
class _Worker:
    universes: Universes
    transfer_plugins: TransferPlugins
    runner: Runner


def job_type(job: ClassAd) -> str:
    if job.get_bool("NativeScript"):
        return NATIVE
    name = job.get_str("GridJobType").lower() or universe_of(_outside_the_grid(job).get)
    return SINGLE if name in _PLAIN else str(name)


def _outside_the_grid(job: ClassAd) -> ClassAd:
    return ClassAd({"JobUniverse": _VANILLA} if job.get("JobUniverse") == _GRID else {}, parent=job)


def _universes(setup: Setup) -> Universes:
    tables = setup.container.settings.written.get("startd", {}).get("universes")
    knob = Policy.of(setup.container).text
    return Universes(tables if isinstance(tables, dict) else {}, knob, tempfile.mkdtemp, lambda: None)


def words_in(setup: Setup, option: str, default: Sequence[str]) -> list[str]:
    if not isinstance(words := setup.options.get(option, list(default)), list):
        raise ValueError(f"{option} must be a list of strings")
    return words


def _mpi_launcher(setup: Setup) -> list[str]:
    words = words_in(setup, "mpirun", ("mpirun", "-np"))
    return [program, *words[1:]] if words and (program := program_named(words[0])) else []


class StagingManager(JobManager, ABC):
    options: tuple[str, ...] = ("mpirun",)
    runs_here = False  # If not, nothing can be run where the job was, once it has ended.

    @classmethod
    def job_types(cls, setup: Setup, universes: Universes | None = None) -> tuple[str, ...]:
        universes = universes or _universes(setup)
        names = (
            name
            for name in universes.attributes().get_str("Universes").split(",")
            if name not in _NOT_JOB_TYPES
            and (universe := universes.known(name))
            and (cls.runs_here or type(universe).cleanup is Universe.cleanup)
        )
        return (SINGLE, *([MPI] if _mpi_launcher(setup) else []), *names)

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        setup = resource.setup
        if resource.words:
            raise Refused(f"the {setup.name} job manager takes no {resource.words[0]!r} after its name")
        self._universes = _universes(setup)
        self._job_types = self.job_types(setup, self._universes)
        self._plugins = TransferPlugins(Policy.of(setup.container), lambda: None)
        self._outputs: dict[str, dict[str, str]] = {}  # By attempt, and then by name.

    def _slot(self, job: ClassAd) -> ClassAd:
        """What the job has asked for, as if it had been given that."""
        amounts = {
            name: max(job.get_int(f"Request{name}", usual), 1) for name, usual in DEFAULT_REQUESTS.items()
        }
        slot = ClassAd({"Name": self.resource.setup.name, "Machine": HOST, **amounts})
        slot["FileSystemDomain"] = job.get_str("FileSystemDomain")
        return slot

    def _ad(self, job: GridJob) -> ClassAd:
        """As a worker would be given it."""
        ad = _outside_the_grid(job.ad)
        if (kind := job_type(job.ad)) not in (SINGLE, MPI, NATIVE):
            ad[UNIVERSE_NAME] = kind
        try:
            ad.update(substitute_match(job.ad, self._slot(job.ad)))
        except ValueError as error:
            raise Refused(str(error)) from None
        return ad

    async def _execution(self, job: GridJob, ad: ClassAd) -> Execution:
        await self._plugins.run()
        worker = _Worker(self._universes, self._plugins, await self.resource.runner())
        return Execution(worker, job.attempt, self.resource.account, ad)

    def _sandbox(self, job: GridJob) -> Sandbox:
        return Sandbox(**job.notes["sandbox"])

    def _folder(self, job: GridJob) -> str:
        """It holds the scratch folder, and may hold the manager's own files."""
        return str(job.notes["folder"])

    async def _stage_in(self, job: GridJob) -> Spawn:
        """From the beginning, so only for an attempt that cannot have started."""
        if (kind := job_type(job.ad)) not in self._job_types:
            name, kinds = self.resource.setup.name, ", ".join(self._job_types)
            raise Refused(f"the {name} job manager cannot run a job of type {kind}; it has {kinds}")
        ad, slot = self._ad(job), self._slot(job.ad)
        execution = await self._execution(job, ad)
        try:
            if execution.needs_check:
                await execution.check(again=True)
            sandbox = await self._furnish(job, ad, slot)
            if moves := execution.urls_to_fetch(sandbox):
                sandbox = await execution.fetch(moves, sandbox)
            # The thread counts follow from this.
            share = ClassAd({"Cpus": Ranks.of(ad).cpus_each}, parent=slot) if kind == MPI else slot
            spawn = spawn_for(f"grid:{job.attempt}", ad, share, sandbox, self.resource.account, "")
            variables = {name: value for name, value in spawn.environment.items() if name not in _OF_A_SLOT}
            spawn = await execution.in_universe(replace(spawn, environment=variables), slot, sandbox)
        except Setback as setback:
            outcome = setback.outcome
            raise Refused(outcome.reason or "", outcome.hold_code or 0, outcome.hold_subcode or 0) from None
        except ValueError as error:
            raise Refused(str(error), HoldCode.FAILED_TO_CREATE_PROCESS) from None
        await job.note(sandbox=vars(sandbox))
        if kind != MPI:
            return spawn
        options = job_arguments(ClassAd({"Arguments": ad.get_str("UniverseArguments")}))
        argv = (*_mpi_launcher(self.resource.setup), str(Ranks.of(ad).total), *options, *spawn.argv)
        # Who a job runs as is the container's decision, as in the parallel universe.
        allowed = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        return replace(spawn, executable=argv[0], argv=argv, environment={**allowed, **spawn.environment})

    async def _furnish(self, job: GridJob, ad: ClassAd, slot: ClassAd) -> Sandbox:
        resource = self.resource
        if "folder" not in job.notes:
            await job.note(folder=f"{await resource.folder()}/{job.attempt}")
        ads = {JOB_AD_FILE: format_ads([ad], "long"), MACHINE_AD_FILE: format_ads([slot], "long")}
        scratch = await resource.as_user(_make_scratch, self._folder(job), ads, job.proxy)
        if not transfers_files(ad, slot):
            return Sandbox(scratch, False)
        inputs = await job.inputs()
        targets = [Source(f"{scratch}/{file.name}", file) for file in inputs]
        # A batch job may wait for longer than this machine stays up.
        if problem := await receive(
            resource.account,
            targets,
            job.read_input,
            durable=not self.runs_here,
        ):
            raise Refused(problem.message, HoldCode.TRANSFER_INPUT, problem.code)
        marks = await resource.as_user(mark_inputs, scratch)
        return Sandbox(scratch, True, marks, sum(file.size or 0 for file in inputs))

    async def _stage_out(self, job: GridJob, exit: Exit, usage: ClassAd) -> Outcome:
        ad, sandbox = self._ad(job), self._sandbox(job)
        execution = await self._execution(job, ad)
        try:
            status = await execution.result_of(exit, sandbox, lambda: usage)
        except Setback as setback:
            return setback.outcome
        outputs, problem, disk_kib = await self.resource.as_user(sandbox.finish, ad)
        moves, outputs = uploads(ad, outputs)
        sent, unsent = await execution.send(moves, sandbox) if moves else (0, None)
        self._outputs[job.attempt] = {source.file.name: source.path for source in outputs}
        files, update = tuple(source.file for source in outputs), usage.copy()
        update.update(status, DiskUsage=disk_kib, BytesRecvd=sandbox.bytes_received)
        update["BytesSent"] = sent + sum(file.size or 0 for file in files)
        if problem := problem or unsent:
            code = HoldCode.TRANSFER_OUTPUT.value
            return Outcome(Ending.FAILED, problem.message, code, problem.code, update, files)
        return Outcome(Ending.EXITED, update=update, outputs=files)

    async def read_output(self, job: GridJob, request: ReadFile) -> Chunk:
        if (path := self._outputs.get(job.attempt, {}).get(request.name)) is None:
            raise UnknownFile(f"the job has no output {request.name}")
        return await self.resource.as_user(read_chunk, path, request.offset, request.length)

    async def tail(self, job: GridJob, request: Tail) -> Chunk:
        def state() -> State:
            return job.status.state if job.status else State.PENDING

        return await tail_of(
            self.resource.account,
            self._ad(job),
            request,
            lambda: None if state() is State.PENDING else self._sandbox(job),
            lambda: state() is State.ENDED,
        )

    async def refresh(self, job: GridJob) -> None:
        if job.proxy:
            await self.resource.as_user(save_proxy, self._sandbox(job).scratch, job.proxy)

    async def forget(self, job: GridJob) -> None:
        self._outputs.pop(job.attempt, None)
        if "folder" in job.notes:
            await self.resource.as_user(ScratchRoot.remove, self._folder(job))


def _make_scratch(folder: str, files: dict[str, str], proxy: bytes | None) -> str:
    ScratchRoot.remove(folder)
    os.mkdir(folder, 0o700)
    os.mkdir(scratch := f"{folder}/scratch", 0o700)
    for name, text in files.items():
        with open(f"{scratch}/{name}", "wb") as file:
            file.write(text.encode(errors="replace"))
    if proxy:
        save_proxy(scratch, proxy)
    return scratch
