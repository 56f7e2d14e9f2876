"""Any service, as a Python object."""

import functools
import os
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Self

from gridcontainer.api._awaiting import Facade, awaitable, on_thread
from gridcontainer.api._errors import public_errors
from gridcontainer.api._remote import Remote
from gridcontainer.client import choose_service
from gridcontainer.home import Home


class Proxy:
    """A service, from `connect`. Each operation in its WSDL is a method. Threads may share one."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    @property
    def handle(self) -> str:
        """The GSH, which names this service for good."""
        return self._remote.handle

    @property
    @public_errors()
    def url(self) -> str:
        """Where it answers today."""
        client = self._remote.client
        return client.endpoint()[0] + client.path(self._remote.name)

    @public_errors()
    def call(self, operation: str, /, *positional: Any, **named: Any) -> Any:
        """Call an operation by its name in the WSDL. The request is sent once, and never again."""
        return self._remote.call(operation, positional, named)

    @public_errors()
    def create(self, /, *positional: Any, **named: Any) -> "Proxy":
        """Have this factory make an instance, from creation parameters or with its defaults."""
        return Proxy(self._remote.create(positional, named))

    @public_errors()
    def service_data(self, name: str | None = None) -> Any:
        """One element's value or, with no name, a dict of all that are small enough to read at once."""
        if name is None:
            return self._remote.read_all()[0]
        return self._remote.read([self._remote.member(name)]).popitem()[1]

    @public_errors()
    def set_service_data(self, /, **values: Any) -> None:
        """Set modifiable elements. An empty list deletes an element's values."""
        self._remote.update(values)

    def close(self) -> None:
        """Close idle connections. The service lives on."""
        self._remote.client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @public_errors()
    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if not self._remote.operation(name):
            raise AttributeError(f"{self._remote.name} has no operation {name!r}", name=name, obj=self)
        return functools.partial(self.call, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._remote.description.operations]

    def __repr__(self) -> str:
        return f"<Proxy {self.handle}>"


class AsyncProxy(Facade[Proxy]):
    """A `Proxy` whose methods are coroutines, from `connect_async`."""

    call = awaitable(Proxy.call)
    service_data = awaitable(Proxy.service_data)
    set_service_data = awaitable(Proxy.set_service_data)
    close = awaitable(Proxy.close)

    @property
    def handle(self) -> str:
        return self._blocking.handle

    @property
    def url(self) -> str:
        return self._blocking.url

    async def create(self, /, *positional: Any, **named: Any) -> "AsyncProxy":
        return AsyncProxy(await on_thread(lambda: self._blocking.create(*positional, **named)))

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        if name.startswith("_"):
            raise AttributeError(name)
        # Looked up on the thread, since that may mean reading the WSDL.
        return lambda *positional, **named: on_thread(
            lambda: getattr(self._blocking, name)(*positional, **named)
        )

    def __repr__(self) -> str:
        return f"<AsyncProxy {self.handle}>"


@public_errors()
def connect(
    service: str,
    *,
    url: str | None = None,
    token: str | None = None,
    home: str | os.PathLike[str] | None = None,
) -> Proxy:
    """Connect to a service by its name, such as `Scheduler`, its handle or its URL.

    The container is the one at `url`, or that of `home`. By default it is the one that the command uses.
    """
    client, name = choose_service(service, url, token, None if home is None else Home(Path(home)))
    return Proxy(Remote.connect(client, name))


async def connect_async(
    service: str,
    *,
    url: str | None = None,
    token: str | None = None,
    home: str | os.PathLike[str] | None = None,
) -> AsyncProxy:
    """`connect`, for asyncio."""
    return AsyncProxy(await on_thread(lambda: connect(service, url=url, token=token, home=home)))
