"""Job ads for a description. The submit language gives them their defaults and requirements."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import replace

from gridcondor.classad import ClassAd, Value, parse_expr, unparse

from .._errors import InputError
from ..host import NO_HOST
from ..submit import expand_submit, join_arguments
from ._description import JobDescription, is_within
from ._job import PLAIN_TYPES
from ._needs import requirements_of

_MPIRUN = ("-c", 'exec condor_mpirun "$@"', "condor_mpirun")
_COMMANDS = {
    "Cmd": ("executable", "shell"),
    "Arguments": ("arguments", "shell"),
    "Environment": ("environment",),
    "Iwd": ("initialdir",),
    "In": ("input",),
    "Out": ("output",),
    "Err": ("error",),
    "TransferInput": ("transfer_input_files",),
    "TransferOutput": ("transfer_output_files",),
    "JavaVMArguments": ("java_vm_args",),
}


def job_ads(
    job: JobDescription,
    *,
    grid_resource: str | None,
    owner: str,
    list_outputs: bool = False,
    site_universes: Callable[[], Iterable[str]] | None = None,
) -> list[ClassAd]:
    """One cluster, chained to the ad that its jobs share. With no `grid_resource`, for the pool's slots.

    HTCondor brings back a folder only with `list_outputs`. A missing output then hides the exit code.
    With no `site_universes`, any job type is taken.
    """
    if grid_resource == "fork" and job.job_type == "mpi":  # Its limits are for all that is on a machine.
        job = replace(job, needs=job.needs._replace(hosts=1))
    own = {name.lower(): text for name, text in job.condor_submit.items()}
    commands = _commands(job, grid_resource, own.pop("requirements", None))
    commands |= {name: text for name, text in job.condor_submit.items() if name.lower() in own}
    nodes = _nodes(job) if job.job_type == "mpi" and not grid_resource else 1
    try:
        ads = expand_submit(
            f"queue {2 if nodes > 1 else job.copies}",
            source=job.place.source,
            host=NO_HOST,
            owner=owner,
            overrides=commands,
            check_files=False,
            site_universes=site_universes or (lambda: (job.job_type,)),
        ).jobs
    except InputError as error:
        raise job.place.error(error.cause) from None
    expands = not (grid_resource or "").startswith("gt4 ")  # Another factory escapes $$() for itself.

    def put(ad: ClassAd, attributes: dict[str, Value]) -> None:
        """Past the submit language, which could not carry every text."""
        for name, value in attributes.items():
            if own.keys().isdisjoint(_COMMANDS.get(name, ())):
                ad[name] = (
                    value.replace("$$(", "$$(DOLLARDOLLAR)(") if expands and isinstance(value, str) else value
                )

    shared = ads[0].parent
    assert shared is not None
    put(shared, _attributes(job, grid_resource, list_outputs))
    for name, stream in (("Out", job.stdout), ("Err", job.stderr)):
        parts = job.parts_of(stream) if stream else ()
        for ad, part in zip(ads if len(parts) > 1 else [shared], parts, strict=False):
            put(ad, {name: _relative(job, part)})
    if nodes > 1:  # The first node prints for all.
        ads[1].update(
            MinHosts=nodes - 1, MaxHosts=nodes - 1, In="/dev/null", Out="/dev/null", Err="/dev/null"
        )
    return ads


def _nodes(job: JobDescription) -> int:
    return min(job.needs.hosts or job.count, job.count)


def _processes_on_a_slot(job: JobDescription) -> int:
    return -(-job.count // _nodes(job)) if job.job_type == "mpi" else job.count // job.copies


def _commands(job: JobDescription, grid_resource: str | None, requirements: str | None) -> dict[str, str]:
    needs, processes = job.needs, _processes_on_a_slot(job)
    universe = {"mpi": "parallel", "single": "vanilla", "multiple": "vanilla"}.get(job.job_type, job.job_type)
    cpus, sharing = (needs.cpus or 1) * processes, processes if job.job_type == "mpi" else 1
    clauses = [
        *requirements_of(needs),
        *(["TARGET.HasOpenMPI"] if universe == "parallel" and not grid_resource else []),
    ]
    commands: dict[str, object] = {
        "universe": "grid" if grid_resource else universe,
        "grid_resource": grid_resource,
        "executable": "/program",
        "arguments": '"-"',
        "transfer_executable": str(_takes_its_program(job, grid_resource)),
        "should_transfer_files": "IF_NEEDED" if job.portable else "NO",
        "input": job.stdin and "-",
        "output": job.stdout and "-",
        "error": job.stderr and "-",
        "machine_count": 1 if universe == "parallel" and not grid_resource else None,
        "request_cpus": cpus if cpus > 1 else None,
        "request_memory": needs.memory_mib and needs.memory_mib * sharing,
        "request_disk": needs.disk_mib and needs.disk_mib * 1024,
        "request_gpus": needs.gpus,
        "allowed_execute_duration": needs.wall_seconds,
    }
    if limit := needs.cpu_seconds:
        commands["periodic_hold"] = f"JobStatus == 2 && RemoteUserCpu + RemoteSysCpu > {limit * sharing}"
        commands["periodic_hold_reason"] = f'"The job used more than its {limit:,} seconds of CPU time"'
    escaped = {name: str(value).replace("$", "$(DOLLAR)") for name, value in commands.items() if value}
    clauses = [unparse(parse_expr(one), old_syntax=True).replace("$", "$(DOLLAR)") for one in clauses]
    clauses += filter(None, [requirements])
    if clauses:
        escaped["requirements"] = (
            " && ".join(f"({clause})" for clause in clauses) if clauses[1:] else clauses[0]
        )
    return escaped


def _takes_its_program(job: JobDescription, grid_resource: str | None) -> bool:
    by_mpirun = job.job_type == "mpi" and not grid_resource
    return job.portable and is_within(job.executable, job.directory) and not by_mpirun


def _relative(job: JobDescription, path: str) -> str:
    return posixpath.relpath(path, job.directory) if is_within(path, job.directory) else path


def _attributes(job: JobDescription, grid_resource: str | None, list_outputs: bool) -> dict[str, Value]:
    program, arguments = job.executable, job.arguments
    carried = [one.destination for one in (*job.codebases, *job.stage_in) if one.destination != program]
    if job.job_type == "java" and not program.endswith(".jar"):
        main = posixpath.basename(program).removesuffix(".class") if program.startswith("/") else program
        arguments = (main, *arguments)
    if job.job_type == "mpi" and not grid_resource:
        inside = is_within(program, job.directory)
        carried += [program] * inside
        launched = f"./{_relative(job, program)}" if inside else program
        placing = ("-n", str(job.count), "--oversubscribe")
        program, arguments = "/bin/sh", (*_MPIRUN, *placing, *job.parameters, launched, *arguments)
    attributes: dict[str, Value | None] = {
        "Cmd": program,
        "Iwd": job.directory,
        "Arguments": join_arguments(arguments),
        "Environment": join_arguments(f"{name}={value}" for name, value in job.environment.items()),
        "In": job.stdin and _relative(job, job.stdin),
        "JobBatchName": job.name,
        "BatchQueue": job.queue,
        "BatchProject": job.project,
        "BatchRuntime": job.needs.wall_seconds if grid_resource not in (None, "fork") else None,
        "DelegatedCredential": job.credential,
        "NativeScript": True if job.native else None,
        "JarFiles": ",".join(_relative(job, one.destination) for one in job.codebases) or None,
        "GridAttributes": ClassAd(job.others) if job.others else None,
    }
    if job.parameters and (grid_resource or job.job_type != "mpi"):
        name = "JavaVMArguments" if job.job_type == "java" else "UniverseArguments"
        attributes[name] = join_arguments(job.parameters)
    if grid_resource and job.job_type not in PLAIN_TYPES[:2]:
        attributes["GridJobType"] = job.job_type
    if grid_resource and job.job_type == "mpi":
        fewest = _nodes(job) if job.needs.hosts else 1
        attributes |= {"MinHosts": fewest, "MaxHosts": _nodes(job), "MpiRanks": job.count}
    if job.portable:
        outputs = [
            one.source
            for one in job.stage_out
            if one.source not in (job.stdout, job.stderr) and not one.optional
        ]
        attributes |= {"TransferInput": _tops(job, carried), "PreferSharedFiles": True}
        inputs = (_tops(job, carried) or "").split(",")
        unseen = ("/" in (name := _relative(job, path)) or name in inputs or list_outputs for path in outputs)
        if job.directory not in outputs and any(unseen):  # A worker looks for changes at the top alone.
            attributes["TransferOutput"] = _tops(job, outputs)
    return {name: value for name, value in attributes.items() if value is not None}


def _tops(job: JobDescription, paths: Iterable[str]) -> str | None:
    """The entries of the job's folder that hold these."""
    return ",".join(dict.fromkeys(_relative(job, path).partition("/")[0] for path in paths)) or None
