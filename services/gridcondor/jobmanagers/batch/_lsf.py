"""IBM Spectrum LSF. Never run against it."""

import re
from collections.abc import Collection, Iterable

from gridcondor.jobmanagers._resource import Completed
from gridcondor.jobmanagers.batch._manager import Batch
from gridcondor.jobmanagers.batch._needs import given
from gridcondor.jobmanagers.batch._system import Dialect, Submission
from gridcondor.jobmanagers.batch._verdicts import Listed, Standing

_STANDINGS = {
    **dict.fromkeys(("RUN", "UNKWN"), Standing.RUNNING),
    **dict.fromkeys(("USUSP", "SSUSP"), Standing.SUSPENDED),
    **dict.fromkeys(("DONE", "EXIT"), Standing.FINISHED),
    "ZOMBI": Standing.LEAVING,
}
_ROW = re.compile(r"(?m)^(\d+)\|([A-Z]+)\|(.*)$")
_FROM_STDIN = 'script=$1; shift; exec "$@" <"$script"'  # Only there does bsub read directives.


class LSFDialect(Dialect):
    submit_program = "bsub"
    settings_in = ("LSF_ENVDIR", "LSF_SERVERDIR", "LSF_BINDIR", "LSF_LIBDIR")
    job_id_in = ("LSB_JOBID",)
    task_in, no_task = "LSB_JOBINDEX", "0"
    passing_trouble = re.compile(r"(?i)not responding|is down|cannot connect|timed out|threshold reached")
    stream_directive = re.compile(rb"(?m)^#BSUB\b[^#\n]*?[ \t]-([oe])o?[ \t]")

    def submit_command(self, submission: Submission) -> list[str]:
        needs, cpus = submission.needs, submission.needs.cpus or 1
        slots = (needs.mpi.slots if needs.mpi else 1) * cpus
        anywhere = needs.mpi and not needs.mpi.apart and cpus == 1
        return [
            *("sh", "-c", _FROM_STDIN, "sh", submission.script, "bsub"),
            *(["-rn"] if submission.name else []),
            *given(
                ("-q", needs.queue),
                ("-P", needs.project),
                ("-W", needs.minutes),
                ("-n", slots > 1 and slots),
                ("-R", slots > 1 and not anywhere and f"span[ptile={cpus}]"),
                ("-M", needs.memory_mib and f"{needs.memory_mib}MB"),
                ("-gpu", needs.gpus and f"num={needs.gpus}"),
                ("-o", submission.output),
            ),
            *needs.extra,
            *("-J", submission.tag),
        ]

    def id_in(self, answer: str) -> str | None:
        return found[1] if (found := re.search(r"Job <(\d+)> is submitted", answer)) else None

    def list_command(self, account: str) -> list[str]:
        return ["bjobs", "-u", account, "-noheader", "-o", "jobid stat job_name delimiter='|'"]

    def rows_in(self, answer: Completed) -> Iterable[Listed] | None:
        if answer.exit_code and "No unfinished job found" not in answer.stdout + answer.stderr:
            return None
        return (
            Listed(job_id, name, _STANDINGS.get(state, Standing.PENDING), state)
            for job_id, state, name in _ROW.findall(answer.stdout)
        )

    def cancel_command(self, ids: Collection[str]) -> list[str]:
        return ["bkill", *ids]


class LSF(Batch):
    dialect = LSFDialect()
