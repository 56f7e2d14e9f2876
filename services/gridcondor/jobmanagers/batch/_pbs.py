"""OpenPBS and PBS Professional. Never run against either."""

import re
from collections.abc import Collection, Iterable

from gridcondor.jobmanagers._resource import Completed
from gridcondor.jobmanagers.batch._manager import Batch
from gridcondor.jobmanagers.batch._needs import given
from gridcondor.jobmanagers.batch._system import Dialect, Submission
from gridcondor.jobmanagers.batch._verdicts import Listed, Standing

_STANDINGS = {
    **dict.fromkeys("RB", Standing.RUNNING),
    **dict.fromkeys("SU", Standing.SUSPENDED),
    **dict.fromkeys("FX", Standing.FINISHED),
    "E": Standing.LEAVING,
}
# The id, user, queue and name come first, and the state is last but one.
_ROW = re.compile(r"(?m)^(\d+(?:\[\])?)\S* +\S+ +\S+ +(\S+) .* ([A-Z]) +\S+ *$")


class PBSDialect(Dialect):
    submit_program = "qsub"
    settings_in = ("PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER")
    job_id_in = ("PBS_JOBID",)
    task_in = "PBS_ARRAY_INDEX"
    passing_trouble = re.compile(
        r"(?i)cannot connect|connection re|timed out|communication failure|would exceed"
    )
    stream_directive = re.compile(rb"(?m)^#PBS\b[^#\n]*?[ \t]-([oe])")

    def tag(self, attempt: str) -> str:
        """It is the job's name, of which qstat shows 15 characters."""
        return f"gc{attempt[-13:]}"

    def submit_command(self, submission: Submission) -> list[str]:
        needs, mpi = submission.needs, submission.needs.mpi
        amounts = given(
            ("ncpus=", needs.cpus),
            ("mpiprocs=", mpi and mpi.on_a_slot),
            ("mem=", needs.memory_mib and f"{needs.memory_mib}mb"),
            ("ngpus=", needs.gpus),
        )
        return [
            "qsub",
            *(["-r", "n"] if submission.name else []),
            *given(
                ("-q", needs.queue),
                ("-A", needs.project),
                ("-l", needs.seconds and f"walltime={needs.seconds}"),
                ("-l", amounts and ":".join((f"select={mpi.slots if mpi else 1}", *amounts))),
                ("-o", submission.output),
                ("-j", submission.output and "oe"),
            ),
            *needs.extra,
            *("-N", submission.tag, submission.script),
        ]

    def id_in(self, answer: str) -> str | None:
        return found[0] if (found := re.search(r"(?m)^\d+(\[\])?", answer)) else None

    def list_command(self, account: str) -> list[str]:
        return ["qstat", "-w", "-u", account]

    def rows_in(self, answer: Completed) -> Iterable[Listed] | None:
        if answer.exit_code:
            return None
        return (
            Listed(job_id, name, _STANDINGS.get(state, Standing.PENDING), state)
            for job_id, name, state in _ROW.findall(answer.stdout)
        )

    def cancel_command(self, ids: Collection[str]) -> list[str]:
        return ["qdel", *ids]


class PBS(Batch):
    dialect = PBSDialect()
