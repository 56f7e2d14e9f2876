"""Finding and trying the programs that a worker has."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import tempfile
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


async def output_of(
    *argv: str, environment: Mapping[str, str] | None = None, inherit: bool = True, stderr: bool = True
) -> str:
    """Run a program as the container's account, for a probe. Returns its first 256 KiB of output.

    Raises Unusable unless it exits with 0 within a minute. `environment` adds to the container's, or
    without `inherit` replaces it.
    """
    shown, quiet = shlex.join(argv[:2]), asyncio.subprocess.DEVNULL
    # Not a pipe, which a daemon that the program leaves behind would keep open.
    with tempfile.TemporaryFile() as file:
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=quiet,
                stdout=file,
                stderr=file if stderr else quiet,
                env={**(os.environ if inherit else {}), **(environment or {})},
                cwd="/",
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Unusable(f"cannot execute {argv[0]}: {getattr(error, 'strerror', error)}") from None
        try:
            await asyncio.wait_for(process.wait(), PATIENCE_SECONDS)
        except TimeoutError:
            raise Unusable(f"`{shown}` did not end in {PATIENCE_SECONDS} s") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
        text = os.pread(file.fileno(), _MOST_BYTES, 0).decode(errors="replace")
    if process.returncode:
        words = " ".join(text.strip().splitlines()[-2:])[-300:]
        raise Unusable(f"`{shown}` exited with {process.returncode}{words and ': ' + words}")
    return text
