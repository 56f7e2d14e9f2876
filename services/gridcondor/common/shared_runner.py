"""The runner takes one connection, and both the Startd and DAGs' scripts need it."""

import asyncio

from gridcondor.accounts import Accounts
from gridcondor.runner import Runner
from gridcontainer.hosting import Container


class SharedRunner:
    def __init__(self, container: Container) -> None:
        self._accounts = container.shared(Accounts)
        self._runner: Runner | None = None
        self._users: set[str] = set()
        self._turn = asyncio.Lock()

    async def take(self, user: str) -> Runner:
        """Raises RunnerError."""
        async with self._turn:
            self._runner = self._runner or await self._accounts.connect_runner()
            self._runner.take_stock()
            self._users.add(user)
            return self._runner

    async def leave(self, user: str) -> None:
        async with self._turn:
            self._users.discard(user)
            if (runner := self._runner) and not self._users:
                self._runner = None
                await runner.close()
