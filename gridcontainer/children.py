"""Helper processes that must not outlive the container. Private."""

import asyncio
from contextlib import suppress


def kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()


async def keep_process(process: asyncio.subprocess.Process) -> None:
    """Spawn this as the container's own work, and the process ends when the container stops."""
    try:
        await process.wait()
    finally:
        kill(process)
        await process.wait()
