"""How a container stops, which a socket cannot time exactly."""

import asyncio
from types import SimpleNamespace

import pytest

from gridcontainer.home import Home
from gridcontainer.hosting import Container
from gridcontainer.settings import Settings
from gridcontainer.soap import Unavailable
from gridcontainer.soap.contracts import Contracts


def test_stopping_answers_a_request_that_is_done_and_cancels_one_that_is_not(tmp_path):
    async def scenario():
        container = Container(Home(tmp_path), Settings(), Contracts(), (), SimpleNamespace(url=""))
        container.store.migrate("test", ["CREATE TABLE t (x)"])
        written = asyncio.Event()

        async def write():
            container.store.write("INSERT INTO t VALUES (1)")
            written.set()
            return "written"

        waiting = asyncio.create_task(container.answer(asyncio.Event().wait))
        done = asyncio.create_task(container.answer(write))
        await written.wait()
        await container.stop()
        assert await done == "written"
        for request in waiting, container.answer(write):
            with pytest.raises(Unavailable, match="the container is stopping"):
                await request

    asyncio.run(scenario())
