"""Any service, as a Python object."""

import functools
import os
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Self

from gridcontainer.api._arguments import home_of, several
from gridcontainer.api._awaiting import Facade, awaitable, awaitable_as, on_thread
from gridcontainer.api._errors import public_errors
from gridcontainer.api._notifications import XPATH, Interest
from gridcontainer.api._subscription import AsyncSubscription, Subscription
from gridcontainer.api.remote import Remote
from gridcontainer.client import PATIENCE_SECONDS, choose_service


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

    @public_errors()
    def subscribe(
        self,
        *topics: str,
        after: int | None = None,
        where: str | None = None,
        dialect: str = XPATH,
        attributes: Iterable[str] = (),
        lease: float = 3600,
        patience: float = PATIENCE_SECONDS,
    ) -> Subscription:
        """Notifications on these topics or the service's usual ones, from now or `after` a sequence number.

        The subscription is renewed while it is read, and lasts `lease` seconds if it is abandoned.
        """
        interest = Interest(topics, where, dialect, several(attributes))
        return Subscription(self._remote, interest, after, lease, patience)

    @public_errors()
    def push_to(
        self,
        consumer: str,
        /,
        *topics: str,
        after: int | None = None,
        where: str | None = None,
        dialect: str = XPATH,
        attributes: Iterable[str] = (),
        lease: float | None = None,
    ) -> "Proxy":
        """Have notifications sent to a URL. Returns the subscription, which outlives this program."""
        interest = Interest(topics, where, dialect, several(attributes))
        return Proxy(interest.subscribe(self._remote, consumer, after, lease)[0])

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


def _as_async(proxy: Proxy) -> "AsyncProxy":
    return AsyncProxy(proxy)


class AsyncProxy(Facade[Proxy]):
    """A `Proxy` whose methods are coroutines, from `connect_async`."""

    call = awaitable(Proxy.call)
    service_data = awaitable(Proxy.service_data)
    set_service_data = awaitable(Proxy.set_service_data)
    close = awaitable(Proxy.close)
    create = awaitable_as(Proxy.create, _as_async)
    push_to = awaitable_as(Proxy.push_to, _as_async)
    subscribe = awaitable_as(Proxy.subscribe, AsyncSubscription)

    @property
    def handle(self) -> str:
        return self._blocking.handle

    @property
    def url(self) -> str:
        return self._blocking.url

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
    on_behalf_of: str | None = None,
) -> Proxy:
    """Connect to a service by its name, such as `Scheduler`, its handle or its URL.

    The container is the one at `url`, or that of `home`. By default it is the one that the command uses.
    A portal names the user@domain that it acts for in `on_behalf_of`.
    """
    client, name = choose_service(service, url, token, home_of(home), on_behalf_of)
    return Proxy(Remote.connect(client, name))


async def connect_async(
    service: str,
    *,
    url: str | None = None,
    token: str | None = None,
    home: str | os.PathLike[str] | None = None,
    on_behalf_of: str | None = None,
) -> AsyncProxy:
    """`connect`, for asyncio."""
    return AsyncProxy(
        await on_thread(lambda: connect(service, url=url, token=token, home=home, on_behalf_of=on_behalf_of))
    )
