"""Chirp commands for workers and letters, each of which is an operation of the job's Shadow.

Each answers with a line of JSON, which has `error` if the request was refused: Chirp's own errors are only
numbers. The data of letters follows that line.
"""

import asyncio
import functools
import json
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar

from gridcondor.classad import to_json_object
from gridcondor.messages.workers import DismissWorker, ReceiveLetters, RequestWorkers, SendLetter
from gridcondor.starter._chirp import Hangup, Session, command
from gridcontainer.soap import Fault, Request

P = ParamSpec("P")
T = TypeVar("T")

_WAIT_SECONDS = 60


def _line(**answer: Any) -> bytes:
    return json.dumps(answer).encode() + b"\n"


def _explained(handler: Callable[P, Awaitable[bytes]]) -> Callable[P, Awaitable[bytes]]:
    @functools.wraps(handler)
    async def explaining(*arguments: P.args, **keywords: P.kwargs) -> bytes:
        try:
            return await handler(*arguments, **keywords)
        except Fault as fault:
            return _line(error=fault.description)

    return explaining


async def _while_it_runs(session: Session, request: Request[T]) -> T:
    """A job that has exited is not kept waiting by a call that it left behind."""
    spawn = session.endpoint.container.spawn
    call, ending = spawn(session.shadow.call(request), awaited=True), spawn(session.endpoint.ending.wait())
    try:
        await asyncio.wait((call, ending), return_when=asyncio.FIRST_COMPLETED)
        if not call.done():
            raise Hangup
        return call.result()
    finally:
        call.cancel()
        ending.cancel()


async def _request(session: Session, request: RequestWorkers) -> bytes:
    workers = await session.shadow.call(request)
    return _line(wanted=workers.wanted, jobs=workers.job_ids)


@command("request_workers")
@_explained
async def request_workers(session: Session, worker_class: str, count: int) -> bytes:
    return await _request(session, RequestWorkers(min(count, 2**31 - 1), worker_class))


@command("request_executor_workers")
@_explained
async def request_executor_workers(session: Session, worker_class: str, count: int) -> bytes:
    return await _request(session, RequestWorkers(min(count, 2**31 - 1), worker_class, executor=True))


@command("dismiss_worker")
@_explained
async def dismiss_worker(session: Session, worker: str) -> bytes:
    await session.shadow.call(DismissWorker(worker))
    return _line()


@command("send_letter")
@_explained
async def send_letter(session: Session, to: str, key: str, length: int) -> bytes:
    request = SendLetter(to, await session.body(length), key, _WAIT_SECONDS)
    while not ((sent := await _while_it_runs(session, request)).accepted or sent.gone):
        pass
    return _line(sent=sent.accepted)


@command("receive_letters")
@_explained
async def receive_letters(session: Session, after: int, wait: int) -> bytes:
    letters = (await _while_it_runs(session, ReceiveLetters(after, wait))).letters
    heads = [
        {
            "number": one.number,
            "type": one.type,
            "sender": one.sender,
            "size": len(one.data or b""),
            "about": to_json_object(one.about) if one.about else {},
        }
        for one in letters
    ]
    return _line(letters=heads) + b"".join(one.data or b"" for one in letters)
