"""The async client is the blocking one, run on threads. Cancelling a call cuts its connection."""

import asyncio
import concurrent.futures
import functools
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from gridcontainer.client import Interruption

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
U = TypeVar("U")


async def on_thread(work: Callable[[], T]) -> T:
    """A thread of its own: long polls would fill a shared pool, and starve the calls that end them."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()
    interruption = Interruption()

    def run() -> None:
        try:
            outcome.set_result(interruption.run(work))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="gridcontainer-call", daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        interruption.interrupt()
        raise


class Facade(Generic[S]):
    """The base of a class whose methods are `awaitable` forms of those of an `S`."""

    def __init__(self, blocking: S) -> None:
        self._blocking = blocking

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await on_thread(self._blocking.close)  # type: ignore[attr-defined]


def awaitable(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[Facade[S], P], Coroutine[Any, Any, T]]:
    return awaitable_as(method, lambda result: result)


def awaitable_as(
    method: Callable[Concatenate[S, P], T], convert: Callable[[T], U]
) -> Callable[Concatenate[Facade[S], P], Coroutine[Any, Any, U]]:
    @functools.wraps(method)
    async def call(self: Facade[S], /, *positional: P.args, **named: P.kwargs) -> U:
        return convert(await on_thread(lambda: method(self._blocking, *positional, **named)))

    return call


class Feed(Generic[T]):
    """Items that come in batches, for `for` and `async for`. A cancelled wait for one loses none."""

    def __init__(self, fetch: Callable[[], Iterable[T] | None]) -> None:
        """`fetch` blocks for the next batch, and returns None after the last."""
        self._fetch = fetch
        self._lock = threading.Lock()
        self.ended = False
        self.ready: deque[T] = deque()

    def fill(self, fetch: Callable[[], Iterable[T] | None] | None = None) -> None:
        with self._lock:
            if not self.ready and not self.ended:
                batch = (fetch or self._fetch)()
                self.ended = batch is None
                self.ready.extend(batch or ())

    def drain(self) -> list[T]:
        return [self.ready.popleft() for _ in range(len(self.ready))]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        while not self.ready:
            if self.ended:
                raise StopIteration
            self.fill()
        return self.ready.popleft()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self.ready:
            if self.ended:
                raise StopAsyncIteration
            await on_thread(self.fill)
        return self.ready.popleft()
