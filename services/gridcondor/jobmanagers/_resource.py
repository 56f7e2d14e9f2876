"""What a job manager is given: its settings, and the means to act as one user."""

import asyncio
import contextlib
import os
import secrets
import stat
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from gridcondor.accounts import Accounts
from gridcondor.common.grid import GridSettings
from gridcondor.common.shared_runner import SharedRunner
from gridcondor.jobmanagers._errors import Refused, Unreachable
from gridcondor.runner import Runner, RunnerError, SpawnFailure
from gridcondor.starter import run_errand
from gridcondor.transfer import Account, as_user, open_regular
from gridcontainer.hosting import Container

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

MAX_OUTPUT_BYTES = 32 * 2**20  # Of a command, on each stream.
_OUTPUT = ".command-"
_LITTER_SECONDS = 86_400


class Completed(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Setup:
    container: Container
    name: str
    """Of the entry point."""
    options: Mapping[str, Any]
    """The table `[grid.managers.NAME]`."""


class RunnerLine:
    """A queue's use of the runner, from when a job manager first needs it. Private."""

    def __init__(self, container: Container, path: str) -> None:
        self._shared = container.shared(SharedRunner)
        self._runner: Runner | None = None
        self._turn = asyncio.Lock()
        self.prefix = f"command:{path}:"  # With a colon, the Startd leaves a process alone.

    async def get(self) -> Runner:
        async with self._turn:
            if self._runner is None:
                try:
                    runner = await self._shared.take(self.prefix)
                    # A submit command that outlived the container must have its effect before any question.
                    for name in [one for one in runner.recovered if one.startswith(self.prefix)]:
                        with contextlib.suppress(KeyError):
                            await runner.wait(name)
                            runner.acknowledge(name)
                except RunnerError as error:
                    raise Unreachable(str(error)) from None
                self._runner = runner
            return self._runner

    async def close(self) -> None:
        self._runner = None
        await self._shared.leave(self.prefix)


class Resource:
    """One `GridResource`, as one user reaches it."""

    def __init__(
        self, setup: Setup, words: tuple[str, ...], user: str, scheduler: str, line: RunnerLine
    ) -> None:
        self.setup, self.user = setup, user
        self.words = words
        """Those that follow the manager's name."""
        self.scheduler = scheduler
        """The handle of the Scheduler that has the jobs."""
        self._line, self._folder = line, ""

    @property
    def account(self) -> Account:
        return self.setup.container.shared(Accounts).account_for(self.user)

    async def runner(self) -> Runner:
        """For processes that are to outlive the container. Their names must hold a colon."""
        return await self._line.get()

    async def as_user(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Call a module-level function in the user's account. Its result must fit its annotation."""
        return await as_user(self.account, function, *arguments)

    async def folder(self) -> str:
        """The user's own, under `grid.folder`. It lasts, so whatever is put there must be removed."""
        if not self._folder:
            container, account = self.setup.container, self.account
            root = container.settings.table("grid", GridSettings).folder
            if root is None and account.ids is None:
                root = str(container.home.path.absolute())
            try:
                self._folder = await as_user(account, _own_folder, root, account.home, container.id[:12])
            except OSError as error:
                raise Refused(f"the folder for grid jobs cannot be used: {error.strerror}") from None
        return self._folder

    async def run(
        self, argv: Sequence[str], environment: Mapping[str, str], *, folder: str = "/", seconds: float = 60
    ) -> Completed:
        """Run a program in the user's account, with no shell. Raises Unreachable if it is cut short.

        One that a killed container left running has ended before another is run.
        """
        runner, stem = await self.runner(), f"{await self.folder()}/{_OUTPUT}{secrets.token_hex(8)}"
        files = (f"{stem}.out", f"{stem}.err")
        try:
            exit = await run_errand(
                runner,
                self.account,
                argv,
                environment,
                folder,
                seconds=seconds,
                output=files[0],
                errors=files[1],
                prefix=self._line.prefix,
            )
        except RunnerError as error:
            raise Unreachable(str(error)) from None
        finally:
            stdout, stderr = await self.as_user(_take, *files)
        program = os.path.basename(argv[0])
        if isinstance(exit, SpawnFailure):
            if exit.what in ("executable", "directory"):
                raise Refused(f"cannot run {program}: {exit.path}: {exit.message}")
            self._folder = ""  # It may have been removed.
            raise Unreachable(f"cannot run {program}: {exit.path}: {exit.message}")
        if exit.exit_code is None:
            ending = f"did not answer in {seconds:g} s" if exit.lease_expired else "was killed"
            raise Unreachable(f"{program} {ending}")
        if max(len(stdout), len(stderr)) > MAX_OUTPUT_BYTES:
            raise Unreachable(f"{program} wrote more than the limit of {MAX_OUTPUT_BYTES:,} bytes")
        return Completed(exit.exit_code, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


def _own_folder(root: str | None, home: str | None, container_id: str) -> str:
    name = f"grid-{container_id}-{os.getuid()}"
    if root is None and home and os.access(home, os.W_OK):
        root, name = home, f".{name}"
    path = os.path.join(root or tempfile.gettempdir(), name)
    try:
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
        status = os.lstat(path)
    except OSError as error:
        raise OSError(error.errno, f"{path}: {error.strerror}") from None
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(1, f"{path} is not a folder that the job's account alone can enter")
    for entry in os.scandir(path):  # What commands wrote as their container was killed.
        with contextlib.suppress(OSError):
            if entry.name.startswith(_OUTPUT) and entry.stat().st_mtime < time.time() - _LITTER_SECONDS:
                os.unlink(entry.path)
    return path


def _take(*paths: str) -> list[bytes]:
    contents = [b""] * len(paths)
    for index, path in enumerate(paths):
        with contextlib.suppress(OSError), open_regular(path) as file:
            contents[index] = file.read(MAX_OUTPUT_BYTES + 1)
            os.unlink(path)
    return contents
