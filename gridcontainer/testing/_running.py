"""A real server on a thread of the test's process, where its mocks, breakpoints and coverage apply."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from gridcontainer.home import Home
from gridcontainer.server import Catalogue, Server, listen

T = TypeVar("T")

_SETTLE_SECONDS = 5  # Only work that does not end takes this long.


class Running:
    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._ready: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._serve, args=(home, catalogue), name="container", daemon=True
        )
        self._thread.start()
        self._ready.result()

    def _serve(self, home: Home, catalogue: Catalogue) -> None:
        try:
            with listen(home, catalogue.own_settings) as listener, asyncio.Runner() as runner:
                self._loop = runner.get_loop()
                self.server = Server(home, catalogue, listener, temporary=False)
                runner.run(self.server.run(self._started))
        except Exception as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)

    def _started(self, url: str) -> None:
        self.ring().add_done_callback(lambda settled: self._ready.set_result(None))

    def ring(self) -> asyncio.Task[None]:
        """On the loop: run the deadlines that are due. The task ends when the work that they set off has."""
        before = asyncio.all_tasks()
        self.server.current().deadlines.ring()
        set_off = asyncio.all_tasks() - before

        async def settle() -> None:
            if set_off:
                await asyncio.wait(set_off, timeout=_SETTLE_SECONDS)

        return asyncio.create_task(settle())

    def call(self, work: Callable[[Server], Coroutine[Any, Any, T]]) -> T:
        return asyncio.run_coroutine_threadsafe(work(self.server), self._loop).result()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(lambda: self.server.shut_down(keep_work=False))
            self._thread.join()
