"""A bounded set of processes that do file work under users' accounts.

A user can stop, kill or trace their own workers, so a worker is given nothing but that user's work,
and is believed no further than the user is. One that misbehaves is killed, and its call fails.
"""

import asyncio
import json
import pickle
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gridcondor.accounts._replies import MAX_REPLY_BYTES, Reply, read_reply
from gridcondor.accounts.worker import LENGTH
from gridcondor.runner import Spawner
from gridcondor.transfer import WorkerFailed
from gridinput import limits

MAX_WORKERS = 64
MAX_WORKERS_EACH = 4
IDLE_SECONDS = 300
LONGEST_CALL_SECONDS = 3600
_BEATS_IN_PATIENCE = 4
_LONG_REPLY_BYTES = 2**16  # Past this, it is read off the loop.
_PROGRAM = str(Path(__file__).with_name("worker.py"))

Ids = tuple[int, int]


class _Worker:
    def __init__(self, ids: Ids, number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter):
        self.ids, self.number, self.reader, self.writer = ids, number, reader, writer

    async def ask(self, request: bytes, patience: float) -> bytes:
        """While it works, it sends empty frames as a sign of life."""
        beat = patience / _BEATS_IN_PATIENCE
        self.writer.write(LENGTH.pack(int(beat * 1000)) + LENGTH.pack(len(request)) + request)
        for _ in range(int(LONGEST_CALL_SECONDS / beat)):
            async with asyncio.timeout(patience):
                (length,) = LENGTH.unpack(await self.reader.readexactly(LENGTH.size))
                if length > MAX_REPLY_BYTES:
                    raise ValueError(f"it is past the limit of {MAX_REPLY_BYTES:,} bytes")
                if length:
                    return await self.reader.readexactly(length)
        raise TimeoutError


class Workers:
    def __init__(self, spawner: Spawner) -> None:
        self.spawner = spawner
        self.patience: Callable[[], float] = lambda: 30
        self._argv = [sys.executable, "-I", "-B", "-X", "utf8", _PROGRAM, json.dumps(sys.path)]
        self._room = asyncio.Semaphore(MAX_WORKERS)
        self._turns: weakref.WeakValueDictionary[Ids, asyncio.Semaphore] = weakref.WeakValueDictionary()
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}  # Longest idle first.
        self._calls: set[asyncio.Task[Reply]] = set()

    async def call(self, ids: Ids, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """As with a thread, cancelling does not stop work that has begun."""
        request = pickle.dumps((limits.changed(), function, arguments))
        turns = self._turns.setdefault(ids, asyncio.Semaphore(MAX_WORKERS_EACH))
        await turns.acquire()
        try:
            await self._room.acquire()
        except BaseException:
            turns.release()
            raise

        def finished(call: asyncio.Task[Reply]) -> None:
            self._calls.remove(call)
            self._room.release()
            turns.release()

        self._calls.add(call := asyncio.create_task(self._perform(ids, function, request)))
        call.add_done_callback(finished)
        result, error = await asyncio.shield(call)
        if error:
            raise error
        return result

    async def _perform(self, ids: Ids, function: Callable[..., Any], request: bytes) -> Reply:
        worker = self._take_idle(ids)
        try:
            worker = worker or await self._start(ids)
            data = await worker.ask(request, self.patience())
            if len(data) > _LONG_REPLY_BYTES:
                reply = await asyncio.to_thread(read_reply, data, function)
            else:
                reply = read_reply(data, function)
        except (EOFError, OSError, ValueError) as error:
            if worker:
                self._dismiss(worker)
            return None, WorkerFailed(f"the process that handles the files of uid {ids[0]} {_cause(error)}")
        self._idle[worker] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._dismiss, worker)
        return reply

    def _take_idle(self, ids: Ids) -> _Worker | None:
        for worker in [worker for worker in reversed(self._idle) if worker.ids == ids]:
            if not (worker.reader.at_eof() or worker.writer.is_closing()):
                self._idle.pop(worker).cancel()
                return worker
            self._dismiss(worker)
        return None

    async def _start(self, ids: Ids) -> _Worker:
        if self._idle and len(self._idle) + len(self._calls) > MAX_WORKERS:
            self._dismiss(next(iter(self._idle)))
        number, connection = self.spawner.start(ids, self._argv)
        return _Worker(ids, number, *await asyncio.open_unix_connection(sock=connection, limit=2**20))

    def _dismiss(self, worker: _Worker) -> None:
        if timer := self._idle.pop(worker, None):
            timer.cancel()
        worker.writer.transport.abort()
        self.spawner.kill(worker.number)


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "did not answer in time"
    if isinstance(error, ValueError):
        return f"gave an answer that cannot be used: {error}"
    return "was killed, or could not start"
