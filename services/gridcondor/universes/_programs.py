"""Finding and trying the programs that a worker has."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
from collections.abc import Mapping

from gridcondor.classad import ClassAd
from gridcondor.languages.submit import job_arguments
from gridcondor.universes._api import Unusable

PATIENCE_SECONDS = 60
_MOST_BYTES = 2**18


def program_named(name: str) -> str | None:
    """A bare name is looked for on the container's PATH."""
    found = shutil.which(name)
    return found and os.path.abspath(found)


def words_of(text: str) -> list[str]:
    """A knob's arguments, in either of a submit file's two syntaxes. Raises ValueError."""
    quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return job_arguments(ClassAd({"Arguments": text[1:-1].replace('""', '"')} if quoted else {"Args": text}))


async def output_of(*argv: str, environment: Mapping[str, str] | None = None, stderr: bool = True) -> str:
    """Run a program as the container's account, for a probe. Returns its output, by default both streams.

    Raises Unusable unless it exits with 0 within a minute. `environment` adds to the container's.
    """
    shown = shlex.join(argv[:2])
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT if stderr else asyncio.subprocess.DEVNULL,
            env={**os.environ, **(environment or {})},
            cwd="/",
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise Unusable(f"cannot execute {argv[0]}: {getattr(error, 'strerror', error)}") from None
    assert process.stdout
    output = b""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while block := await process.stdout.read(_MOST_BYTES):
                if len(output := output + block) > _MOST_BYTES:
                    raise Unusable(f"`{shown}` printed more than {_MOST_BYTES:,} bytes")
            await process.wait()
    except TimeoutError:
        raise Unusable(f"`{shown}` did not end in {PATIENCE_SECONDS} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    text = output.decode(errors="replace")
    if process.returncode:
        words = " ".join(text.strip().splitlines()[-2:])[-300:]
        raise Unusable(f"`{shown}` exited with {process.returncode}{words and ': ' + words}")
    return text
