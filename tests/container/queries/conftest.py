import asyncio
from types import SimpleNamespace

import pytest
import uvloop

from gridcontainer.home import Home
from gridcontainer.hosting import Container
from gridcontainer.queries import compile_query
from gridcontainer.settings import Settings
from gridcontainer.soap.contracts import Contracts

SCOPE = {
    "a": "urn:a",
    "condor": "urn:gridcontainer:condor:1",
    "math": "http://exslt.org/math",
}


@pytest.fixture(scope="package")
def host(tmp_path_factory):
    """A container with no listener: `compile` makes a query in it, and `run` awaits on its loop."""

    async def start():
        home = Home(tmp_path_factory.mktemp("queries"))
        return Container(home, Settings(), Contracts(), (), SimpleNamespace(url=""))

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        container = runner.run(start())
        yield SimpleNamespace(
            run=runner.run, compile=lambda dialect, text: compile_query(container, dialect, text, SCOPE)
        )
        runner.run(container.stop())
