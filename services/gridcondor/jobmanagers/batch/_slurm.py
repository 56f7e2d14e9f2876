"""Slurm, from 20.02. It needs no accounting database."""

import os
import re
from collections.abc import Collection, Iterable, Iterator

from gridcondor.jobmanagers._resource import Completed
from gridcondor.jobmanagers.batch._manager import Batch
from gridcondor.jobmanagers.batch._needs import Needs, given
from gridcondor.jobmanagers.batch._system import Dialect, Submission
from gridcondor.jobmanagers.batch._verdicts import Listed, Standing

# Any other state, such as CONFIGURING or REQUEUED, comes before a start.
_STANDINGS = {
    **dict.fromkeys(("RUNNING", "RESIZING", "SIGNALING"), Standing.RUNNING),
    **dict.fromkeys(("SUSPENDED", "STOPPED"), Standing.SUSPENDED),
    **dict.fromkeys(("COMPLETING", "STAGE_OUT"), Standing.LEAVING),
    **dict.fromkeys(("COMPLETED", "FAILED"), Standing.FINISHED),
    **dict.fromkeys(("CANCELLED", "TIMEOUT", "DEADLINE", "REVOKED"), Standing.KILLED),
    **dict.fromkeys(("NODE_FAIL", "BOOT_FAIL", "PREEMPTED"), Standing.DISPLACED),
    "OUT_OF_MEMORY": Standing.OUT_OF_MEMORY,
}
_ROW = re.compile(r"(?m)^(\d+)\|([A-Z_]+)\|([^|\n]*)\|([^|\n]*)\|(.*)$")


def _literal(path: str) -> str:
    """Slurm reads a whole path as a pattern, its working folder included, unless it has a backslash."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def _amounts(needs: Needs) -> Iterator[tuple[str, object]]:
    if (mpi := needs.mpi) and not mpi.apart:
        yield from (("--ntasks=", mpi.total), ("--cpus-per-task=", needs.cpus))
        yield from (
            ("--mem-per-cpu=", -(-needs.memory_mib // mpi.cpus_each)),
            ("--gpus-per-task=", needs.gpus),
        )
        return
    if mpi:
        yield from (("--nodes=", mpi.slots), ("--ntasks-per-node=", mpi.on_a_slot))
    yield "--cpus-per-task=", (mpi.cpus_each > 1 and mpi.cpus_each) if mpi else needs.cpus
    yield from (("--mem=", needs.memory_mib), ("--gres=", needs.gpus and f"gpu:{needs.gpus}"))


class SlurmDialect(Dialect):
    submit_program = "sbatch"
    settings_in = ("SLURM_CONF", "SLURM_CONF_SERVER")
    job_id_in = ("SLURM_ARRAY_JOB_ID", "SLURM_JOB_ID")
    task_in = "SLURM_ARRAY_TASK_ID"
    passing_trouble = re.compile(
        r"(?i)unable to contact|timed out|temporarily|zero bytes|connection re|transport endpoint"
        r"|standby mode|munge|protocol authentication|MaxSubmitJob|send/recv"
    )
    stream_directive = re.compile(rb"(?m)^#SBATCH\b[^#\n]*?[ \t]-(?:-(?=output|error))?([oe])")

    def submit_command(self, submission: Submission) -> list[str]:
        needs, folder = submission.needs, os.path.dirname(submission.script)
        return [
            "sbatch",
            # The queue's own policy says whether a job runs again.
            *(["--no-requeue", f"--job-name={submission.name}"] if submission.name else []),
            *given(
                ("--partition=", needs.queue),
                ("--account=", needs.project),
                ("--time=", needs.minutes),
                *_amounts(needs),
                ("--output=", submission.output and _literal(os.path.join(folder, submission.output))),
            ),
            *needs.extra,
            *("--parsable", f"--comment={submission.tag}", submission.script),
        ]

    def id_in(self, answer: str) -> str | None:
        return found[1] if (found := re.search(r"(?m)^(\d+)(;.*)?$", answer)) else None

    def list_command(self, account: str) -> list[str]:
        return ["squeue", "--me", "--all", "--states=all", "--noheader", "--format=%F|%T|%N|%r|%k"]

    def rows_in(self, answer: Completed) -> Iterable[Listed] | None:
        if answer.exit_code:
            return None
        return (
            Listed(
                job_id,
                tag,
                _STANDINGS.get(state, Standing.PENDING),
                state,
                nodes,
                "" if why == "None" else why,
            )
            for job_id, state, nodes, why, tag in _ROW.findall(answer.stdout)
        )

    def cancel_command(self, ids: Collection[str]) -> list[str]:
        return ["scancel", "--quiet", *ids]


class Slurm(Batch):
    dialect = SlurmDialect()
