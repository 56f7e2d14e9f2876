"""Users' priorities and usage."""

from gridcondor.messages.common import CONDOR, AdFormat, AdPage
from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import NotFound, Request, message


@message(CONDOR)
class QueryPriorities(Request[AdPage]):
    constraint: str | None = None
    projections: tuple[str, ...] = ()
    format: AdFormat | None = None
    limit: int | None = None
    cursor: str | None = None


@message(CONDOR)
class SetPriorityFactor(Request[Done]):
    user: str
    factor: float
    audited = ("user", "factor")


@message(CONDOR)
class ResetUsage(Request[Done]):
    user: str
    audited = ("user",)


@message(CONDOR)
class Usage:
    submitter: str
    slots: int
    weight: float


@message(CONDOR)
class Standing:
    submitter: str
    priority: float
    weight: float  # Slots are shared out in proportion to it.


@message(CONDOR)
class Standings:
    standings: tuple[Standing, ...]


@message(CONDOR)
class RecordUsage(Request[Standings]):
    pool_weight: float
    usages: tuple[Usage, ...]


class UnknownUser(NotFound, namespace=CONDOR):
    pass
