"""Runs jobs side by side under asyncio, each as one awaitable call. Start a container first."""

import asyncio

from gridcondor import AsyncPoolClient

ECHO = "executable = /bin/echo\narguments = $(word)\noutput = out\nqueue"


async def echo(pool: AsyncPoolClient, word: str) -> str:
    job = await pool.submit(ECHO, variables={"word": word}, spool=True)
    (outcome,) = await pool.wait(job, timeout=60)
    return (await pool.read(outcome.job_id, "out")).decode().strip()


async def main() -> None:
    async with AsyncPoolClient() as pool:
        print(*await asyncio.gather(*(echo(pool, word) for word in ("one", "two", "three"))))


asyncio.run(main())
