"""How a container stops, which a socket cannot time exactly."""

import asyncio
import contextlib
import gc
import shutil
import weakref
from types import SimpleNamespace

import pytest

from gridcontainer.home import Home
from gridcontainer.hosting import Container, Service, free_bytes
from gridcontainer.hosting._observer import Observer, Observers
from gridcontainer.hosting._owners import Owner, current_owner
from gridcontainer.settings import Settings
from gridcontainer.soap import OGSI, Unavailable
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


def test_a_fault_is_freed_without_the_garbage_collector(tmp_path):
    async def scenario():
        container = Container(Home(tmp_path), Settings(), Contracts(), (), SimpleNamespace(url=""))

        async def refuse():
            raise Unavailable("no")

        try:
            await container.answer(refuse)
        except Unavailable as fault:
            left = weakref.ref(fault)
        await container.stop()
        return left

    gc.disable()
    try:
        assert asyncio.run(scenario())() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("ending", ["waits", "ignores it", "stops its own owner", "comes late"])
def test_an_owner_that_goes_cancels_its_work_but_not_the_task_that_it_borrowed(ending):
    owner, began = Owner("a service"), asyncio.Event()

    async def work():
        assert current_owner.get() is owner
        began.set()
        if ending == "stops its own owner":
            owner.cancel()
        else:
            with contextlib.suppress(asyncio.CancelledError if ending == "ignores it" else ()):
                await asyncio.Event().wait()
        return "done"

    async def request():
        try:
            result = await owner.borrow_task(work)
        except asyncio.CancelledError:
            result = "cut short"
        await asyncio.sleep(0)  # As the reply is written.
        return result, asyncio.current_task().cancelling(), current_owner.get(None)

    async def scenario():
        task = asyncio.create_task(request())
        if ending != "comes late":
            await began.wait()
        owner.cancel()
        await owner.close()
        return await task

    assert asyncio.run(scenario()) == ("cut short" if ending in ("waits", "comes late") else "done", 0, None)


def test_a_change_that_names_nothing_is_told_only_where_somebody_watches():
    class Watcher(Observer):
        def changed(self, service, names):
            heard.append((service.path, *names))

    observers, watcher, heard = Observers(Owner("the container")), Watcher(), []
    watcher.watched = set()
    observers.append(watcher)
    watcher.watched.add("a")
    for path, *names in ("a",), ("b",), ("b", "size"):
        observers.tell_change(SimpleNamespace(path=path), names)
    assert heard == [("a",), ("b", "size")]


def test_a_file_system_that_gives_no_figures_is_not_taken_for_full(tmp_path, monkeypatch):
    assert free_bytes(tmp_path) <= shutil.disk_usage(tmp_path).total
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: (0, 0, 0))
    assert free_bytes(tmp_path) > 2**50


def test_a_call_that_comes_while_its_service_is_first_deployed_waits_for_it(tmp_path, monkeypatch):
    class Mill(Service):
        interface = OGSI["GridService"]

    async def scenario():
        turn, added = asyncio.Lock(), asyncio.Event()

        async def deploy_waiting(name):
            async with turn:
                if name not in container.deployments:
                    container.deployments.add(name, Mill)
                    added.set()
                    await asyncio.gather(container.deployments[name].start())  # As a reload does.

        process = SimpleNamespace(url="", waits_for_use=lambda name: name, deploy_waiting=deploy_waiting)
        container = Container(Home(tmp_path), Settings(), Contracts(), (), process)
        monkeypatch.setattr(container, "type_of", lambda cls: None)
        first = asyncio.create_task(container.reach("Mill"))
        try:
            await added.wait()
            assert await container.reach("Mill") is await first
        finally:
            await container.stop()

    asyncio.run(scenario())
