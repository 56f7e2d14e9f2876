"""The one door to users' paths.

Work goes through it as a module-level function and plain arguments, so that a container with many users
can run it in a process under the owner's account. With one user, a thread keeps it off the loop.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_threads = ThreadPoolExecutor(32, "user-files")


async def as_user(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    import asyncio  # The command plans transfers too, and starts faster without it.

    return await asyncio.get_running_loop().run_in_executor(_threads, function, *arguments)
