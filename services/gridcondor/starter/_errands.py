"""Programs that are run for a job before or after its own: transfer plug-ins, and a universe's cleanup.

The runner starts them as it does jobs, so they have the job's account, end whole and cannot run for ever.
Nothing is kept of them across a restart, when whatever needed them is done again.
"""

import asyncio
import contextlib
import os
import secrets
import signal
from collections.abc import Mapping, Sequence

from gridcondor.runner import Exit, Runner, RunnerError, Spawn, SpawnFailure, lease_clock
from gridcondor.transfer import Account

ERRAND = "errand-"  # How the names of a Starter's begin.

_DYING_SECONDS = 5


def home_of(account: Account, scratch: str) -> str:
    return (account.home or scratch) if account.ids else os.path.expanduser("~")


async def run_errand(
    runner: Runner,
    account: Account,
    argv: Sequence[str],
    environment: Mapping[str, str],
    folder: str,
    *,
    seconds: float,
    output: str | None = None,
    errors: str | None = None,
    prefix: str = ERRAND,
) -> Exit | SpawnFailure:
    """It is killed after so many seconds, or if this is cancelled. `errors` is by default `output`."""
    name = f"{prefix}{secrets.token_hex(16)}"
    ends = lease_clock() + seconds
    spawn = Spawn(
        name,
        argv[0],
        tuple(argv),
        environment,
        folder,
        None,
        output,
        errors or output,
        ends,
        account=account.ids,
    )
    try:
        answer = await runner.start(spawn)
        return answer if isinstance(answer, SpawnFailure) else await runner.wait(name)
    finally:
        await _end(runner, name)


async def end_errands(runner: Runner, prefix: str = "") -> None:
    """Those from before a restart, which have no note. With no prefix, it spares the names with a colon."""
    unnoted = (name for name, note in runner.recovered.items() if not note)
    errands = [name for name in unnoted if (name.startswith(prefix) if prefix else ":" not in name)]
    await asyncio.gather(*(_end(runner, name) for name in errands))


async def _end(runner: Runner, name: str) -> None:
    with contextlib.suppress(KeyError, RunnerError, TimeoutError):  # The next start finds what is left.
        runner.stop(name, signal.SIGKILL, 0)
        await asyncio.wait_for(runner.wait(name), _DYING_SECONDS)
        runner.acknowledge(name)
