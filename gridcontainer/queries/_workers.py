"""The processes that evaluate queries, so that none can stall the container.

There are two lanes of one worker each. A query starts in the quick lane, where it has little time. If that
is not enough it starts again in the slow lane, so costly queries wait for each other and not the rest.
"""

import asyncio
import json
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from gridcontainer.children import keep_process, kill
from gridcontainer.limits import QUERY_MILLISECONDS
from gridcontainer.queries._dialects import QueryFailed
from gridinput import limits

if TYPE_CHECKING:
    from gridcontainer.hosting import Container

MAX_RESULT = 32 * 2**20
MAX_SLOW_QUERIES = 32

# Processor time for one task, and more for each character of its documents.
_QUICK_SECONDS, _SECONDS_PER_CHARACTER = 0.1, 0.5 / 2**20
_QUICK_CHARACTERS = 2**20
_STUCK_SECONDS = 120  # By the wall clock, for a worker that waits instead of computing.
_IDLE_SECONDS = 300
_REMEMBERED_TEXTS = 256


class Task(NamedTuple):
    dialect: str
    text: str
    scope: dict[str, str]
    selects: bool
    documents: list[tuple[str, dict[str, bool]]]  # Each one's XML and outline.


class Reply(NamedTuple):
    results: list[Any]
    error: str | None
    seconds: float


def frame(value: object) -> bytes:
    data = json.dumps(value).encode()
    return b"%d\n%b" % (len(data), data)


class _OutOfTime(QueryFailed):
    pass


class _Lane:
    def __init__(self, container: "Container", niceness: int) -> None:
        self._container, self._niceness = container, niceness
        self._turn = asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None
        self._idle: asyncio.TimerHandle | None = None

    async def run(self, task: Task, seconds: float) -> Reply:
        async with self._turn:
            if self._idle:
                self._idle.cancel()
            try:
                async with asyncio.timeout(_STUCK_SECONDS):
                    reply = await self._exchange(task, seconds)
            except BaseException as error:
                self._dismiss()  # Its next reply would answer the wrong task.
                if isinstance(error, TimeoutError):
                    raise QueryFailed(f"the query did not end in {_STUCK_SECONDS} seconds") from None
                raise
            self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._dismiss)
            return reply

    async def _exchange(self, task: Task, seconds: float) -> Reply:
        if self._process is None or self._process.returncode is not None:
            self._process = await self._start()
        process = self._process
        assert process.stdin
        assert process.stdout
        # uvloop raises RuntimeError for a pipe that has closed.
        with suppress(OSError, RuntimeError, asyncio.IncompleteReadError):
            process.stdin.write(frame((seconds, limits.changed(), task)))
            if length := await process.stdout.readline():
                return Reply(*json.loads(await process.stdout.readexactly(int(length))))
        if await process.wait() == -signal.SIGPROF:
            raise _OutOfTime(f"the query was stopped at {QUERY_MILLISECONDS}")
        raise QueryFailed(f"the process that evaluates queries ended with status {process.returncode}")

    async def _start(self) -> asyncio.subprocess.Process:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "gridcontainer.queries", str(self._niceness)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the container.
            )
        except OSError as error:
            raise QueryFailed(f"no process can be started to evaluate the query: {error}") from None
        self._container.spawn(keep_process(process), shared=True)
        return process

    def _dismiss(self) -> None:
        if self._process:
            kill(self._process)
            self._process = None


class Workers:
    def __init__(self, container: "Container") -> None:
        self._quick, self._slow = _Lane(container, 0), _Lane(container, 10)
        self._slow_queries = 0
        self._costly: dict[str, None] = {}  # Texts that need not hold up the quick lane again.

    async def run(self, task: Task) -> list[Any]:
        size = sum(len(xml) for xml, _ in task.documents)
        allowance = size * _SECONDS_PER_CHARACTER
        reply = None
        if size <= _QUICK_CHARACTERS and task.text not in self._costly:
            try:
                reply = await self._quick.run(task, _QUICK_SECONDS + allowance)
            except _OutOfTime:
                self._note_costly(task.text)
        reply = reply or await self._run_slowly(task, QUERY_MILLISECONDS.value / 1000 + allowance)
        if reply.error is not None:
            raise QueryFailed(reply.error)
        if reply.seconds < _QUICK_SECONDS + allowance:
            self._costly.pop(task.text, None)
        return reply.results

    def _note_costly(self, text: str) -> None:
        self._costly[text] = None
        if len(self._costly) > _REMEMBERED_TEXTS:
            del self._costly[next(iter(self._costly))]

    async def _run_slowly(self, task: Task, seconds: float) -> Reply:
        if self._slow_queries >= MAX_SLOW_QUERIES:
            raise QueryFailed(f"the limit of {MAX_SLOW_QUERIES} costly queries at once is reached: try later")
        self._slow_queries += 1
        try:
            return await self._slow.run(task, seconds)
        finally:
            self._slow_queries -= 1
