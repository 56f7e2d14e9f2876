"""The one door to users' paths.

Work goes through it as a module-level function and plain arguments, so that a container with many users
can run it in a process under the owner's account. What it returns is then that user's word, and must fit
the function's annotation. With one user, a thread keeps it off the loop.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, TypeVar, TypeVarTuple, cast

from gridcontainer.soap import Fault

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_threads = ThreadPoolExecutor(32, "user-files")


class WorkerFailed(Fault):
    """The work may have been done in part."""


class _Workers(Protocol):
    async def call(
        self, ids: tuple[int, int], function: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> Any: ...


class Account(NamedTuple):
    ids: tuple[int, int] | None  # uid and gid.
    home: str | None
    workers: _Workers | None


OWN_ACCOUNT = Account(None, None, None)  # The container's. With many users, only for files in its home.


async def as_user(account: Account, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    import asyncio  # The command plans transfers too, and starts faster without it.

    if account.workers is None:
        return await asyncio.get_running_loop().run_in_executor(_threads, function, *arguments)
    if account.ids is None:
        raise WorkerFailed("the job's account is not known")
    return cast(T, await account.workers.call(account.ids, function, arguments))
