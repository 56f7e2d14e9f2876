"""The Negotiator rests after a cycle, and takes together the changes that come meanwhile."""

import asyncio
from types import SimpleNamespace

import pytest

from gridcondor.classad import ClassAd
from gridcondor.negotiator import Negotiator, _service
from gridcontainer.home import Home
from gridcontainer.hosting import Container
from gridcontainer.ports import ADAPTERS
from gridcontainer.settings import Settings
from gridcontainer.soap.contracts import Contracts


@pytest.mark.parametrize(("slots", "rests"), [(8, []), (500, [0.05]), (10_001, [1])])
def test_the_rest_grows_with_the_pool_and_no_change_is_lost(slots, rests, tmp_path, monkeypatch):
    ads, story = [ClassAd({"MyAddress": "gsh://far/Startd"})] * slots, []
    real_sleep = asyncio.sleep

    async def sleep(seconds):
        story.extend([seconds] if seconds else [])
        await real_sleep(0)

    async def all_ads(collector, query):
        return ads if query.ad_type == "Machine" else []

    class Watched(Negotiator):
        async def _watch_ads(self):
            self._wake()

        def _note_cycle(self, *figures):
            story.append("cycle")
            if story.count("cycle") == 2:
                raise InterruptedError
            self._wake()
            self._wake()

    async def scenario():
        process = SimpleNamespace(url="", soap_port=lambda path: None)
        container = Container(Home(tmp_path), Settings(), Contracts(), ADAPTERS, process)
        with pytest.raises(InterruptedError):
            await asyncio.wait_for(Watched(container, "Negotiator").run(), 30)
        await container.stop()

    monkeypatch.setattr(_service, "all_ads", all_ads)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    asyncio.run(scenario())
    assert story == ["cycle", *rests, "cycle"]
