"""A job ad as a request in RSL, for another container's factory. No I/O."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from gridcondor.classad import ClassAd, unparse
from gridcondor.common.grid import HOPS, Ranks, next_hop
from gridcondor.languages.gram import CLIENT
from gridcondor.languages.submit import (
    REMOTE,
    file_list,
    job_arguments,
    job_environment,
    url_file_name,
    url_scheme,
)
from gridcondor.messages.common import FileInfo
from gridcondor.transfer import STDERR, STDOUT, downloads, standard_stream, submit_path

Relation = tuple[str, Sequence[str | Sequence[str]]]

_COUNTS = {"cpus": "RequestCpus", "min_memory": "RequestMemory", "gpus": "RequestGPUs"}


def takes_files(job: ClassAd) -> bool:
    """If not, it runs in its own folder, which the other side must have too."""
    return job.get_bool("Spooled") or job.get_str("ShouldTransferFiles").upper() != "NO"


def rsl_for(job: ClassAd, inputs: Sequence[FileInfo], manager: str | None) -> str:
    """Raises ValueError, or TransferError."""
    relations = [*_program(job, inputs, manager), *_files(job, inputs), *_needs(job), *_others(job)]
    return "&" + "\n ".join(f"({name}={_spelled(values)})" for name, values in relations if values)


def _spelled(values: Iterable[str | Sequence[str]]) -> str:
    return " ".join(
        '"' + one.replace('"', '""') + '"' if isinstance(one, str) else f"({_spelled(one)})" for one in values
    )


def _here(name: str) -> str:
    """So that no name is taken for a URL."""
    return f"./{name}"


def _program(job: ClassAd, inputs: Sequence[FileInfo], manager: str | None) -> Iterator[Relation]:
    program, arguments, kind = job.get_str("Cmd"), job_arguments(job), job.get_str("GridJobType")
    if takes_files(job) and job.get_bool("TransferExecutable", True):
        program = _here(posixpath.basename(program))
    if kind == "java" and not program.endswith(".jar") and arguments:
        program, *arguments = arguments
    if job.get_bool("NativeScript"):
        if not manager:
            raise ValueError("a native script needs the manager's name after the URL, as in gt4 URL slurm")
        kind = manager
    yield "executable", [program]
    yield "arguments", arguments
    yield "environment", list(job_environment(job).items())
    yield "job_type", [kind] if kind else []
    yield "jobmanager", [manager] if manager else []
    options = job.get_str("JavaVMArguments") or job.get_str("UniverseArguments")
    yield "parameters", job_arguments(ClassAd({"Arguments": options}))
    jars = file_list(job.get_str("JarFiles"))
    if takes_files(job):
        yield "codebases", [one if url_scheme(one) else _here(posixpath.basename(one)) for one in jars]
    else:
        yield "codebases", [submit_path(job, one) for one in jars]


def _files(job: ClassAd, inputs: Sequence[FileInfo]) -> Iterator[Relation]:
    stdin, out, err = (standard_stream(job, name) for name in ("In", "Out", "Err"))
    if not takes_files(job):
        yield "directory", [job.get_str("Iwd")]
        for name, path in (("stdin", stdin), ("stdout", out), ("stderr", err)):
            yield name, [path] if path else []
        return
    tops = dict.fromkeys(file.name.partition("/")[0] for file in inputs)
    fetched = [(move.path.lstrip("/"), move.url) for move in downloads(job, "")]
    yield "input_files", [*((name, _here(name)) for name in tops), *fetched]
    if stdin and job.get_bool("TransferIn", True):
        stdin = _here(url_file_name(stdin) if url_scheme(stdin) else posixpath.basename(stdin))
    yield "stdin", [stdin] if stdin else []
    is_joined = bool(out and err) and submit_path(job, out or "") == submit_path(job, err or "")
    yield "stdout", [CLIENT + STDOUT] if out else []
    yield ("join", ["yes"]) if is_joined else ("stderr", [CLIENT + STDERR] if err else [])
    if "TransferOutput" not in job:
        yield "output_files", [("/", "")]
        return
    keeps_paths = job.get_bool("PreserveRelativePaths")
    yield (
        "output_files",
        [
            (name, _here(name if keeps_paths else posixpath.basename(name)))
            for name in file_list(job.get_str("TransferOutput"))
        ],
    )


def _needs(job: ClassAd) -> Iterator[Relation]:
    """Only what the ad states as a number. An expression is the submit language's guess."""
    numbers = {name: job.get(attribute) for name, attribute in _COUNTS.items()}
    if job.get_str("GridJobType") == "mpi":
        ranks, memory = Ranks.of(job), numbers["min_memory"]
        numbers |= {"count": ranks.total, "host_count": ranks.slots if ranks.apart else None}
        numbers["cpus"] = ranks.cpus_each if ranks.cpus_each > 1 else None
        numbers["min_memory"] = -(-memory // ranks.on_a_slot) if isinstance(memory, int) else None
    if isinstance(kib := job.get("RequestDisk"), int):
        numbers["disk"] = -(-kib // 1024)
    for name, number in numbers.items():
        yield name, [str(number)] if isinstance(number, int) and number > 0 else []
    if seconds := job.get_int("BatchRuntime"):
        yield "max_wall_time", [f"{seconds} seconds"]
    for name, attribute in (
        ("queue", "BatchQueue"),
        ("project", "BatchProject"),
        ("job_name", "JobBatchName"),
    ):
        yield name, [text] if (text := job.get_str(attribute)) else []
    if job.get("Requirements", True) is not True:
        yield "requirements", [unparse(job["Requirements"])]


def _others(job: ClassAd) -> Iterator[Relation]:
    theirs = {
        name[len(REMOTE) :]: value for name, value in job.items() if name.lower().startswith(REMOTE.lower())
    }
    theirs = {name: one for name, one in theirs.items() if name.lower() != HOPS.lower()}
    theirs[HOPS] = next_hop(job)
    yield (
        "condor_submit",
        [(f"+{name}", unparse(value).replace("$", "$(DOLLAR)")) for name, value in theirs.items()],
    )
    if isinstance(others := job.get("GridAttributes"), ClassAd):
        for name in others:
            if not re.fullmatch(r"[\w.-]+", name):
                raise ValueError(f"{name!r}, in GridAttributes, cannot be the name of an attribute in RSL")
            yield name, [others.get_str(name)]
