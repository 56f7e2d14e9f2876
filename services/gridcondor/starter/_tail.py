"""Reading a job's standard output or error while it runs."""

import asyncio
import time
from collections.abc import Callable

from gridcondor.classad import ClassAd
from gridcondor.common.attempt import TAIL_BYTES
from gridcondor.messages.common import Chunk, WrongState
from gridcondor.messages.execution import Stream, Tail
from gridcondor.starter._sandbox import Sandbox
from gridcondor.transfer import Account, as_user, chunk_of, read_chunk
from gridcontainer.hosting import bounded_wait

_GROWTH_CHECK_SECONDS = 0.05


async def tail_of(
    account: Account,
    job: ClassAd,
    request: Tail,
    sandbox: Callable[[], Sandbox | None],
    has_ended: Callable[[], bool],
) -> Chunk:
    """`sandbox` gives None until the job has started."""
    deadline = time.monotonic() + bounded_wait(request.wait)
    attribute, command = ("Err", "error") if request.stream is Stream.STDERR else ("Out", "output")
    length = TAIL_BYTES if request.length is None else request.length
    while True:
        ended, chunk = has_ended(), chunk_of(b"", request.offset or 0, 0)
        if place := sandbox():
            if (path := place.stream(job, attribute)) is None:
                raise WrongState(f"the job has no `{command}` file, so that stream is not kept")
            chunk = await as_user(account, read_chunk, path, request.offset, length)
        if chunk.data or ended or time.monotonic() >= deadline:
            return chunk
        await asyncio.sleep(_GROWTH_CHECK_SECONDS)  # A file gives no portable sign of growing.
