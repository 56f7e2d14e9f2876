from gridcondor.common.unsupported import EngineService
from gridcondor.messages import workers
from gridcontainer.hosting import operation
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level

WORKER_CALLS = ("requestWorkers", "dismissWorker", "sendLetter", "receiveLetters")
_REASON = "HTCondor has no masters and workers"


class WithoutWorkers(EngineService):
    @operation(Level.DAEMON)
    async def request_workers(self, request: workers.RequestWorkers, caller: Caller) -> workers.Workers:
        raise self.not_supported("requestWorkers", _REASON)

    @operation(Level.DAEMON)
    async def dismiss_worker(self, request: workers.DismissWorker, caller: Caller) -> Done:
        raise self.not_supported("dismissWorker", _REASON)

    @operation(Level.DAEMON)
    async def send_letter(self, request: workers.SendLetter, caller: Caller) -> workers.Sent:
        raise self.not_supported("sendLetter", _REASON)

    @operation(Level.DAEMON)
    async def receive_letters(self, request: workers.ReceiveLetters, caller: Caller) -> workers.Letters:
        raise self.not_supported("receiveLetters", _REASON)
