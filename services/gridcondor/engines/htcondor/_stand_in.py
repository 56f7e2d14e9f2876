"""A hosted job in a real schedd: a process that sleeps until its service is done.

So `condor_q`, `condor_hold` and `condor_rm` treat it as any job. The schedd takes an exit code only from
a process, so at the end the job is given a command that exits with it, and is started again.
"""

from gridcondor.bindings import negotiator, queue
from gridcondor.classad import ClassAd, Expr, Value, parse_expr
from gridcondor.common.job_ids import JobId
from gridcondor.engines.htcondor._constraints import naming
from gridcondor.engines.htcondor._schedd import Schedd
from gridcondor.engines.htcondor._translation import spelled

STAND_IN: dict[str, Value | Expr] = {
    "Cmd": "/bin/sh",
    "Arguments": "-c 'exec sleep 2147483647'",
    "Requirements": True,
    "OnExitRemove": parse_expr("ExitBySignal =!= true"),
}


async def report_to_stand_in(
    schedd: Schedd, job_id: JobId, attributes: ClassAd, exit_code: int | None
) -> None:
    calls, changes = schedd.site.calls, attributes.copy()
    if exit_code is not None:
        changes["Arguments"] = f"-c 'exit {exit_code}'"
    await calls.call(
        queue.edit, naming([job_id]), {name: spelled(name, value) for name, value in changes.items()}
    )
    if exit_code is not None:
        await calls.call(queue.act, "Vacate", [str(job_id)], "its service is done")
        await calls.call(negotiator.reschedule)
