"""Bugs to plant in the product's own functions, each a slip that a change could make."""

import contextlib
import inspect
import pkgutil
import textwrap
from typing import NamedTuple

from tests.simulation import witness


class Bug(NamedTuple):
    function: str
    right: str
    wrong: str
    breaks: str
    depth: str = "decisions"


_ENGINE = "gridcondor.engines.embedded"
BUGS = {
    "answer-before-commit": Bug(
        "gridcontainer.hosting:Container.durably",
        "    await self.store.committed()\n    return result",
        "    return result",
        witness.LOST,
        "services",
    ),
    "survivors-not-counted": Bug(
        "gridcondor.startd._slots:Slot.recount",
        "for claim in self.claims]",
        "for claim in self.claims if not claim.last_job]",
        witness.OVERCOMMITTED,
    ),
    "impatient-scheduler": Bug(
        f"{_ENGINE}._leases:Watch.renew", "lease * _DRIFT + _MARGIN_SECONDS", "lease * 0.6", witness.TWICE
    ),
    "lease-from-arrival": Bug(
        "gridcondor.starter._lease:Lease.renew",
        "= stamp + self.seconds,",
        "= now + self.seconds,",
        witness.TWICE,
    ),
    "lease-cut-short": Bug(
        "gridcondor.starter._lease:Lease.renew",
        "= stamp + self.seconds,",
        "= stamp + min(self.seconds, 10),",
        witness.WASTED,
    ),
    "unknown-outcome-ignored": Bug(
        f"{_ENGINE}._policy:JobPolicy.at_end",
        " or ending.attributes.get(OUTCOME_UNKNOWN)",
        "",
        witness.AT_MOST_ONCE,
    ),
    "silence-told-twice": Bug(
        f"{_ENGINE}._attempts:Attempts._note_silence",
        "not self.is_disconnected(job.id)",
        "True",
        witness.ORDER,
    ),
    "stale-match-trusted": Bug(
        f"{_ENGINE}._dispatch:Dispatcher._claim", ") is None:", ") is False:", witness.ERROR
    ),
    "one-parent-is-enough": Bug(
        "gridcondor.dagman._board:Board.is_free",
        "not self._waiting[node.number]",
        "self._waiting[node.number] < max(len(node.links_in), 1)",
        witness.DAG_ORDER,
    ),
    "stopping-jobs-not-resumed": Bug(
        f"{_ENGINE}._dispatch:Dispatcher.resume",
        "and attempt.startd:",
        "and attempt.startd and job.stage in UNDER_WAY:",
        witness.ENDS,
    ),
}


@contextlib.contextmanager
def planted(bug):
    function = inspect.unwrap(pkgutil.resolve_name(bug.function))
    source = textwrap.dedent(inspect.getsource(function))
    if source.count(bug.right) != 1:
        raise LookupError(f"{bug.function} no longer has {bug.right!r} just once; plant the bug anew")
    made, code = {}, function.__code__
    exec(source.replace(bug.right, bug.wrong), function.__globals__, made)
    function.__code__ = made[function.__name__].__code__
    try:
        yield function
    finally:
        function.__code__ = code
