"""A job's Chirp endpoint with no socket, in front of a Shadow that only checks what it is sent."""

import asyncio
import contextlib
import functools
from types import SimpleNamespace

from gridcondor.chirp import protocol
from gridcondor.classad import ClassAd
from gridcondor.common.job_attributes import Wants
from gridcondor.messages.remote import ChangeFile, FileResult, GetJobAttribute, InspectFile
from gridcondor.starter import _chirp_attributes, _chirp_files  # noqa: F401  They fill the table.
from gridcondor.starter._chirp import MAX_LINE_BYTES, Endpoint, Hangup, Session
from gridcontainer.soap import AnyElement, Fault, decode

_JOB = ClassAd({"Owner": "ann", "Odd": "\x01\udcff"})


class _Shadow:
    handle = "gsh://fuzz/Shadow/1"

    def __init__(self):
        self._calls = 0

    async def call(self, request, again=None):
        with contextlib.suppress(Fault):
            decode(AnyElement.of(request).element(), type(request))
        AnyElement.of(request).element()
        self._calls += 1
        if isinstance(request, GetJobAttribute):
            return SimpleNamespace(attributes=_JOB)
        if isinstance(request, ChangeFile | InspectFile):
            return FileResult(error="ENOENT") if self._calls > 20 else FileResult(figures=(0,) * 13)
        return None


class _Writer:
    def write(self, data):
        assert isinstance(data, bytes)

    def is_closing(self):
        return False

    async def drain(self):
        pass


@functools.cache
def _loop():
    return asyncio.new_event_loop()


async def _converse(data):
    container = SimpleNamespace(spawn=asyncio.create_task)
    endpoint = Endpoint(container, _Shadow(), _JOB, Wants(True, True, True))
    reader = asyncio.StreamReader(MAX_LINE_BYTES)
    reader.feed_data(data)
    reader.feed_eof()
    with contextlib.suppress(Hangup):
        await Session(endpoint, reader, _Writer()).serve()
    await endpoint.settle()


def converse(data):
    words = protocol.words_of(data)
    assert protocol.words_of(line := protocol.line_of(*words)) == words
    assert protocol.is_whole(line)
    _loop().run_until_complete(_converse(data))
