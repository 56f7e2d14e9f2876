"""Commands that have no effect where a job goes. Unless it is a grid job, only its Scheduler knows where."""

import re
from collections.abc import Iterator

from gridcondor.classad import ClassAd
from gridcondor.classad.series import Series
from gridcondor.common.grid import BATCH_COMMANDS, grid_resource_of, is_grid, manager_words
from gridcondor.languages.submit import has_own_requirements
from gridcontainer.settings import BATCH_ENGINES

_OF_A_MATCH = {
    "Rank": "rank",
    "ConcurrencyLimits": "concurrency_limits",
    "ConcurrencyLimitsExpr": "concurrency_limits_expr",
    "WantIOProxy": "want_io_proxy",
    "SuccessCheckpointExitCode": "checkpoint_exit_code",
}
_OF_A_MANAGER = {**BATCH_COMMANDS, "GridShell": "grid_shell"}
_OF_A_SLOT_JOB = frozenset(map(str.lower, ("JobUniverse", *_OF_A_MANAGER)))  # What its warnings depend on.
_UNASKED = (False, "", "SIGTERM")  # What the submit language fills in.
_REQUEST = re.compile(r"(?i)request(?!(?:cpus|memory|gpus)$)([a-z]\w+)")
_OF_A_STOP = {
    "KillSig": "kill_sig",
    "HoldKillSig": "hold_kill_sig",
    "RemoveKillSig": "remove_kill_sig",
    "JobMaxVacateTime": "job_max_vacate_time",
}


def warnings_for_all(jobs: Series) -> set[str]:
    are_alike = not is_grid(jobs.first) and _OF_A_SLOT_JOB.isdisjoint(jobs.varying)
    return {warning for job in ([jobs.first] if are_alike else jobs) for warning in warnings_for(job)}


def warnings_for(job: ClassAd) -> Iterator[str]:
    manager = manager_words(grid_resource_of(job))[0] if is_grid(job) else None
    if manager is None:
        idle, place = _OF_A_MANAGER, "no job manager"
    elif manager == "fork":
        idle, place = _OF_A_MATCH | BATCH_COMMANDS, manager
    elif manager in BATCH_ENGINES:
        idle, place = _OF_A_MATCH | _OF_A_STOP, manager
    else:
        return
    commands = [command for attribute, command in idle.items() if job.get(attribute, False) not in _UNASKED]
    if manager:
        commands += ["requirements"] if has_own_requirements(job) else []
        commands += (f"request_{name}" for name in _unheard_requests(job))
    for command in commands:
        yield f"warning: {command} has no effect on a job that goes to {place}"


def _unheard_requests(job: ClassAd) -> Iterator[str]:
    """The default for disk is an expression."""
    for name in job:
        if (
            (found := _REQUEST.fullmatch(name))
            and isinstance(amount := job.get(name), int | float)
            and amount
        ):
            yield found[1].lower()
