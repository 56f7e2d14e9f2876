"""The two ends of a link, joined in memory."""

import asyncio
import contextlib
import struct

import pytest
from aiohttp import WSMessage, WSMsgType

from gridcontainer.server._link import Link
from gridcontainer.server._relay import _response_to
from gridcontainer.server._ways import PIECE_BYTES, Answer, Call, whole
from gridcontainer.soap import Unavailable


class End:
    def __init__(self):
        self.inbox, self.other = asyncio.Queue(), None

    async def send_bytes(self, data):
        self.other.inbox.put_nowait(WSMessage(WSMsgType.BINARY, data, None))

    async def __aiter__(self):
        while message := await self.inbox.get():
            yield message


class Member:
    """Answers /echo with the body, /endless without end, and /never not at all."""

    def __init__(self):
        self.made = self.open = 0

    async def _endless(self):
        while True:
            self.made += 1
            yield bytes(PIECE_BYTES)

    @contextlib.asynccontextmanager
    async def send(self, call):
        self.open += 1
        try:
            if call.target == "/never":
                await asyncio.Event().wait()
            yield Answer(
                200, {}, self._endless() if call.target == "/endless" else await whole(call.body, 2**30)
            )
        finally:
            self.open -= 1


def linked(scenario):
    async def run():
        near, far, member = End(), End(), Member()
        near.other, far.other = far, near
        link = Link(near, "the member", print)
        ends = asyncio.gather(link.run(), Link(far, "the head", print).run(member))
        await scenario(link, member, near)
        assert not ends.done()
        ends.cancel()

    asyncio.run(run())


async def settle():
    for _ in range(100):
        await asyncio.sleep(0)


async def echo(link, data):
    async with link.send(Call("POST", "/echo", {}, data)) as answer:
        return await whole(answer.body, 2**30)


def test_bodies_of_any_size_arrive_whole_and_apart():
    async def scenario(link, member, socket):
        sizes = (0, 1, PIECE_BYTES, PIECE_BYTES + 1, 30 * PIECE_BYTES)
        bodies = [bytes([number]) * size for number, size in enumerate(sizes)]
        assert await asyncio.gather(*(echo(link, body) for body in bodies)) == bodies

    linked(scenario)


def test_a_slow_reader_holds_up_its_own_answer_only_and_cancels_it_by_leaving():
    async def scenario(link, member, socket):
        async with link.send(Call("GET", "/endless", {})):
            await settle()
            assert member.made < 12
            assert await echo(link, b"meanwhile") == b"meanwhile"
        await settle()
        assert member.open == 0

    linked(scenario)


LAST_FRAMES = {
    "none": None,
    "nonsense": b"nonsense",
    "too large a piece": struct.pack("!BQ", 2, 1) + bytes(PIECE_BYTES + 1),
    "too deep a notice": struct.pack("!BQ", 6, 0) + b"[" * 1_000_000,
}


@pytest.mark.parametrize("last_frame", LAST_FRAMES.values(), ids=LAST_FRAMES)
def test_calls_end_with_the_link(last_frame):
    async def scenario(link, member, socket):
        message = last_frame and WSMessage(WSMsgType.BINARY, last_frame, None)
        asyncio.get_running_loop().call_soon(socket.inbox.put_nowait, message)
        for _ in ("under way", "begun afterwards"):
            with pytest.raises(Unavailable, match="the link with the member is lost"):
                async with link.send(Call("GET", "/never", {})):
                    pass

    linked(scenario)


@pytest.mark.parametrize(("method", "body", "length"), [("GET", b"four", 4), ("HEAD", b"", 1)])
def test_a_relayed_answer_has_the_length_of_its_body_whatever_it_claims(method, body, length):
    assert _response_to(Answer(200, {"Content-Length": "1"}, body), method).content_length == length
