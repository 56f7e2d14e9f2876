"""A description as an ad, for its author to check. Every quantity has its unit."""

from collections.abc import Iterable

from gridcondor.classad import ClassAd, Value

from ..submit import without_secrets
from ._description import JobDescription, Transfer
from ._needs import requirements_of

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def understood(job: JobDescription) -> ClassAd:
    """It names the environment's variables, but not their values."""
    needs = job.needs
    found: dict[str, Value | None] = {
        "Name": job.name,
        "Executable": _brief(job, job.executable),
        "Arguments": job.arguments,
        "Directory": job.directory,
        "Environment": tuple(job.environment),
        "Stdin": _brief(job, job.stdin or ""),
        "Stdout": _brief(job, job.streams_to.get("stdout", job.stdout or "")),
        "Stderr": _brief(job, job.streams_to.get("stderr", job.stderr or "")),
        "Count": job.count,
        "JobType": f"{job.native} script" if job.native else job.job_type,
        "JobManager": job.manager,
        "Contact": without_secrets(job.contact or ""),
        "Queue": job.queue,
        "Project": job.project,
        "Cpus": needs.cpus,
        "Gpus": needs.gpus,
        "Hosts": needs.hosts,
        "Memory": needs.memory_mib and f"{needs.memory_mib} MiB",
        "Disk": needs.disk_mib and f"{needs.disk_mib} MiB",
        "WallTime": _duration(needs.wall_seconds or 0),
        "CpuTime": _duration(needs.cpu_seconds or 0),
        "RuntimeEnvironments": tuple(" ".join(one).removeprefix("= ") for one in needs.runtime_environments),
        "Requirements": " && ".join(requirements_of(needs._replace(runtime_environments=()))),
        "Parameters": job.parameters,
        "Codebases": tuple(without_secrets(one.source) for one in job.codebases),
        "StageIn": _transfers(job, job.stage_in),
        "StageOut": _transfers(job, job.stage_out),
        "CleanUp": tuple(_brief(job, one.target) for one in job.clean_up),
        "Scratch": job.scratch,
        "HoldState": job.hold_state,
        "Service": job.service,
        "SubmitCommands": tuple(f"{name} = {text}" for name, text in job.condor_submit.items()),
        "PassedOn": tuple(job.others),
    }
    ad = ClassAd({name: value for name, value in found.items() if value})
    if job.restarts is not None:
        ad["Restarts"] = job.restarts
    return ad


def _brief(job: JobDescription, end: str) -> str:
    return "." if end == job.directory else without_secrets(end).removeprefix(f"{job.directory}/")


def _transfers(job: JobDescription, transfers: Iterable[Transfer]) -> tuple[str, ...]:
    return tuple(f"{_brief(job, one.source)} -> {_brief(job, one.destination)}" for one in transfers)


def _duration(seconds: int) -> str:
    parts = []
    for unit, length in _UNITS:
        count, seconds = divmod(seconds, length)
        parts += [f"{count} {unit}{'s' * (count > 1)}"] * bool(count)
    return " ".join(parts)
