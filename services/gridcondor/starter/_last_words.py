"""What a node of a parallel job sends back if it is stopped: its standard output and error.

The pool stops nodes as a matter of course, when node 0 ends or another fails, and what they have printed is
often the only account of what went wrong. Their other files may be half written, and stay behind.
"""

from gridcondor.classad import ClassAd
from gridcondor.common.parallel import is_parallel
from gridcondor.messages.execution import Outcome
from gridcondor.starter._sandbox import Sandbox
from gridcondor.transfer import Account, Source, TransferError, WorkerFailed, as_user, uploads


async def last_words(account: Account, job: ClassAd, sandbox: Sandbox, outcome: Outcome) -> list[Source]:
    """Nothing once the lease has ended, since the next attempt may be writing the same files."""
    if not is_parallel(job) or (outcome.update and outcome.update.get_bool("LeaseExpired")):
        return []
    try:
        streams, _ = await as_user(account, sandbox.collect, ClassAd({"TransferOutput": ""}, parent=job))
        return uploads(job, streams)[1]
    except (WorkerFailed, TransferError):
        return []
