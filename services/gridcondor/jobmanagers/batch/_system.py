"""A batch system's commands, as one user runs them."""

import asyncio
import math
import os
import pwd
import re
import shutil
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from gridcondor.jobmanagers._errors import Refused, Unreachable
from gridcondor.jobmanagers._resource import Completed, Resource, Setup
from gridcondor.jobmanagers.batch._needs import Needs
from gridcondor.jobmanagers.batch._verdicts import Listed, Standing
from gridcondor.starter import home_of

_LISTING_GAP_SECONDS = 1.0  # The least between two questions to the system.
_SUBMITTING_AT_ONCE = 4
_INHERITED = ("PATH", "LD_LIBRARY_PATH")
_OUR_TAG = re.compile(r"gridcontainer-\d+\.\d+-\w+|gc[0-9a-f]{13}")


class Submission(NamedTuple):
    tag: str
    script: str
    needs: Needs
    name: str  # For people. Empty for a native script, which may have its own.
    output: str | None  # None leaves it to a native script's directives, or to the system.


class Dialect(ABC):
    """One system's words. No I/O."""

    submit_program: str
    settings_in: tuple[str, ...]  # The container's variables that the commands need.
    job_id_in: tuple[str, ...]  # A running job's variables.
    task_in: str
    no_task = ""
    passing_trouble: re.Pattern[str]
    stream_directive: re.Pattern[bytes]  # Its group is `o` or `e`.

    def tag(self, attempt: str) -> str:
        return f"gridcontainer-{attempt}"

    @abstractmethod
    def submit_command(self, submission: Submission) -> list[str]: ...

    @abstractmethod
    def id_in(self, answer: str) -> str | None: ...

    @abstractmethod
    def list_command(self, account: str) -> list[str]: ...

    @abstractmethod
    def rows_in(self, answer: Completed) -> Iterable[Listed] | None:
        """None if the command failed."""

    @abstractmethod
    def cancel_command(self, ids: Collection[str]) -> list[str]: ...


class Listing:
    def __init__(self, rows: Iterable[Listed]) -> None:
        self._by_tag: dict[str, list[Listed]] = defaultdict(list)
        self._untagged: dict[str, list[Listed]] = defaultdict(list)
        for row in rows:
            (self._by_tag[row.tag] if _OUR_TAG.fullmatch(row.tag) else self._untagged[row.id]).append(row)

    def rows(self, tag: str, job_id: str | None) -> list[Listed]:
        """An id can come round again, so it counts only if the tag has been written over."""
        return self._by_tag.get(tag) or self._untagged.get(job_id or "", [])


def _environment(dialect: Dialect, setup: Setup) -> dict[str, str]:
    if not isinstance(chosen := setup.options.get("environment", {}), dict):
        raise ValueError('environment must be a table, such as { NAME = "value" }')
    return environment_for(dialect, chosen)


def environment_for(dialect: Dialect, chosen: dict[str, str]) -> dict[str, str]:
    names = (*_INHERITED, *dialect.settings_in)
    return {name: os.environ[name] for name in names if name in os.environ} | chosen


def is_installed(dialect: Dialect, setup: Setup) -> bool:
    return shutil.which(dialect.submit_program, path=_environment(dialect, setup).get("PATH")) is not None


class System:
    def __init__(self, dialect: Dialect, resource: Resource, poll_interval: float) -> None:
        self._dialect, self._resource = dialect, resource
        self._environment = _environment(dialect, resource.setup)
        self._gap = min(_LISTING_GAP_SECONDS, poll_interval)
        self._submitting, self._asking = asyncio.Semaphore(_SUBMITTING_AT_ONCE), asyncio.Lock()
        self._asked_at = -math.inf
        self._answer: Listing | str = Listing(())  # Or why there is none.
        self._unwanted: set[str] = set()
        self._account = ""
        self._path_of(dialect.submit_program)

    def _path_of(self, program: str) -> str:
        if (path := shutil.which(program, path=self._environment.get("PATH"))) is None:
            name = self._resource.setup.name
            raise Refused(f"{name} is not installed here: the container's PATH has no {program}")
        return os.path.abspath(path)

    async def _account_name(self) -> str:
        self._account = self._account or await self._resource.as_user(_own_name)
        return self._account

    async def _run(self, argv: Sequence[str], folder: str = "/") -> Completed:
        own = dict.fromkeys(("USER", "LOGNAME"), await self._account_name())
        variables = {"HOME": home_of(self._resource.account, "/"), **own, **self._environment}
        return await self._resource.run((self._path_of(argv[0]), *argv[1:]), variables, folder=folder)

    async def submit(self, command: Sequence[str], folder: str) -> str:
        async with self._submitting:
            answer = await self._run(command, folder)
        if answer.exit_code == 0 and (job_id := self._dialect.id_in(answer.stdout)):
            return job_id
        complaint = _complaint(self._dialect.submit_program, answer)
        raise (
            Unreachable(complaint) if self._dialect.passing_trouble.search(complaint) else Refused(complaint)
        )

    async def listing(self) -> Listing:
        """One that is begun after this call. All who wait share it, and the cancellations before it."""
        wanted = time.monotonic()
        async with self._asking:
            if self._asked_at < wanted:
                await asyncio.sleep(max(self._asked_at + self._gap - time.monotonic(), 0))
                began = time.monotonic()
                try:
                    self._answer = await self._ask()
                except Unreachable as error:
                    self._answer = str(error)
                self._asked_at = began
        if isinstance(self._answer, str):
            raise Unreachable(self._answer)
        return self._answer

    async def search(self, tag: str) -> list[Listed]:
        """For a submission that had no answer. A server that was stalled may take it in as it answers the
        first question, so only a second one shows that it is not there."""
        if rows := (await self.listing()).rows(tag, None):
            return rows
        await asyncio.sleep(self._gap)
        return (await self.listing()).rows(tag, None)

    async def _ask(self) -> Listing:
        if unwanted := sorted(self._unwanted):  # It fails for a job that has ended, so the list is the judge.
            self._unwanted.clear()
            await self._run(self._dialect.cancel_command(unwanted))
        answer = await self._run(command := self._dialect.list_command(await self._account_name()))
        if (rows := self._dialect.rows_in(answer)) is None:
            raise Unreachable(_complaint(command[0], answer))
        return Listing(rows)

    async def cancel(self, tag: str, job_id: str | None) -> None:
        """Only what is listed is cancelled, since an old id may be another job's by now."""
        listing = self._answer if isinstance(self._answer, Listing) else Listing(())
        while True:
            rows = listing.rows(tag, job_id)
            self._unwanted |= {row.id for row in rows if row.standing.value < Standing.LEAVING.value}
            listing = await self.listing()
            if not any(row.standing.is_active for row in listing.rows(tag, job_id)):
                return


def _complaint(program: str, answer: Completed) -> str:
    words = " ".join((answer.stderr or answer.stdout).replace("\0", "").split())[-1000:]
    return words if words.startswith(program) else f"{program} exited with {answer.exit_code}: {words}"


def _own_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
