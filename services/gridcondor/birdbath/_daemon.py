"""What the schedd and the collector have in common."""

from functools import cache
from importlib.metadata import version

from gridcondor.birdbath._status import failure, success
from gridcondor.machine import ARCH, OPSYS
from gridcondor.messages import birdbath
from gridcondor.messages.birdbath import InsertReply, Result, ResultReply, StatusReply
from gridcontainer.hosting import Operation, Service, operation
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, response_type


@cache
def _version() -> str:
    """Clients parse this, so it has the form and the number of the last release that had the API."""
    return f"$CondorVersion: 8.6.13 Oct 30 2018 BuildID: gridcontainer-{version('gridcontainer')} $"


class Daemon(Service):
    def reply_to_fault(self, operation: Operation, fault: Fault) -> object:
        if operation.contract.input.namespace == birdbath.BIRDBATH.uri:
            reply: type = response_type(operation.request_type)
            if reply is ResultReply:
                return ResultReply(Result(failure(fault)))
            if reply in (StatusReply, InsertReply):
                return reply(failure(fault))
        raise fault

    @operation(Level.READ)
    async def get_version_string(self, request: birdbath.GetVersionString, caller: Caller) -> ResultReply:
        return ResultReply(Result(success(), message=_version()))

    @operation(Level.READ)
    async def get_platform_string(self, request: birdbath.GetPlatformString, caller: Caller) -> ResultReply:
        return ResultReply(Result(success(), message=f"$CondorPlatform: {ARCH}-{OPSYS} $"))
