import os
import time
from importlib import metadata

from gridcontainer.hosting import Container, Service, operation, service_data
from gridcontainer.messages.core import Shutdown, StayUp
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level
from gridcontainer.soap import CORE, Instant


class Master(Service):
    interface = CORE["Master"]

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        self._started = time.time()

    @operation(Level.ADMINISTRATOR)
    async def shutdown(self, request: Shutdown, caller: Caller) -> Done:
        self.container.process.shut_down(keep_work=request.keep_work)
        return Done()

    @operation(Level.ADMINISTRATOR)
    async def stay_up(self, request: StayUp, caller: Caller) -> Done:
        self.container.process.stay_up()
        return Done()

    @service_data
    def container_id(self, caller: Caller) -> str:
        return self.container.id

    @service_data
    def process_id(self, caller: Caller) -> int:
        return os.getpid()

    @service_data
    def start_time(self, caller: Caller) -> Instant:
        return self._started

    @service_data
    def version(self, caller: Caller) -> str:
        return metadata.version("gridcontainer")
