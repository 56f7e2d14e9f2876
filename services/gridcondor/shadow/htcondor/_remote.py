"""In a real pool, a job's remote I/O and checkpoints go to HTCondor's own shadow."""

from gridcondor.common.unsupported import EngineService
from gridcondor.messages import remote
from gridcondor.messages.common import Chunk
from gridcontainer.hosting import operation
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level

REMOTE_CALLS = (
    *("inspectFile", "changeFile", "getJobAttribute", "setJobAttributes", "logJobText"),
    *("storeCheckpoint", "findCheckpoint", "readCheckpoint"),
)
_REASON = "the job calls HTCondor's own shadow"


class WithoutRemoteCalls(EngineService):
    @operation(Level.READ)
    async def inspect_file(self, request: remote.InspectFile, caller: Caller) -> remote.FileResult:
        raise self.not_supported("inspectFile", _REASON)

    @operation(Level.DAEMON)
    async def change_file(self, request: remote.ChangeFile, caller: Caller) -> remote.FileResult:
        raise self.not_supported("changeFile", _REASON)

    @operation(Level.READ)
    async def get_job_attribute(
        self, request: remote.GetJobAttribute, caller: Caller
    ) -> remote.JobAttributes:
        raise self.not_supported("getJobAttribute", _REASON)

    @operation(Level.DAEMON)
    async def set_job_attributes(self, request: remote.SetJobAttributes, caller: Caller) -> Done:
        raise self.not_supported("setJobAttributes", _REASON)

    @operation(Level.DAEMON)
    async def log_job_text(self, request: remote.LogJobText, caller: Caller) -> Done:
        raise self.not_supported("logJobText", _REASON)

    @operation(Level.DAEMON)
    async def store_checkpoint(
        self, request: remote.StoreCheckpoint, caller: Caller
    ) -> remote.CheckpointProgress:
        raise self.not_supported("storeCheckpoint", _REASON)

    @operation(Level.DAEMON)
    async def find_checkpoint(self, request: remote.FindCheckpoint, caller: Caller) -> remote.FoundCheckpoint:
        raise self.not_supported("findCheckpoint", _REASON)

    @operation(Level.READ)
    async def read_checkpoint(self, request: remote.ReadCheckpoint, caller: Caller) -> Chunk:
        raise self.not_supported("readCheckpoint", _REASON)
