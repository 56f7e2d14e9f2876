"""Between two pools. They also exchange the Negotiator's requests and offers."""

from gridcondor.messages.common import CONDOR
from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import Request, message


@message(CONDOR)
class ReportDemand(Request[Done]):
    idle_jobs: int
