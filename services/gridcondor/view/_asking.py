"""The command's own ways of asking a pool, run on a thread in a caller's name."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from gridcondor.client.pool import SCHEDULER, Pool
from gridcontainer.client import Client
from gridcontainer.hosting import Container, Port, Threads, split_handle
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.security import Caller
from gridcontainer.soap import Request

T = TypeVar("T")


def port_for(container: Container, caller: Caller, service: str) -> Port:
    """What a pool has one of is the manager's, which shows the same to all who may read."""
    if service.startswith("gsh:"):
        container_id, service = split_handle(service)
        if container_id != container.id:
            raise NoReferencesAvailable(f"{service} is in another container")
    if container.peers.head and service in ("Collector", "Negotiator"):
        return container.port(container.peers.head_handle(service))
    return container.port_as(caller, service)


class _InsideClient(Client):
    def __init__(self, container: Container, caller: Caller) -> None:
        super().__init__(home=container.home)
        self._container, self._caller, self._loop = container, caller, asyncio.get_running_loop()

    def call(self, service: str, request: Request[T]) -> T:
        async def call() -> T:
            port = port_for(self._container, self._caller, self.aliases.get(service, service))
            return await port.call(request)

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()


async def ask(
    container: Container, caller: Caller, scheduler: str, threads: Threads, question: Callable[[Pool], T]
) -> T:
    client = _InsideClient(container, caller)
    client.aliases[SCHEDULER] = scheduler
    return await asyncio.shield(await threads.start(lambda: question(Pool(client))))
