"""The Master's moves, on a container whose clock the test moves."""

import asyncio
import json
import time

import pytest
from click.testing import CliRunner
from counter import Counter

from gridcontainer.cli import main
from gridcontainer.hosting import Observer, Service
from gridcontainer.soap import OGSI
from tests.authoring.support import fault, send, status, wire_to
from tests.pool import eventually


@pytest.fixture
def sandbox(gridcontainer_sandbox):
    return gridcontainer_sandbox


@pytest.fixture
def master(sandbox):
    return sandbox.connect("Master")


@pytest.fixture
def verb(sandbox):
    def verb(*arguments, expect=0):
        remote = {"GRIDCONTAINER_URL": sandbox.url, "GRIDCONTAINER_TOKEN": sandbox.token}
        result = CliRunner().invoke(main, ("master", *arguments), env=remote, catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result.output

    return verb


def test_a_stopped_service_is_unavailable_and_keeps_state_lifetimes_and_subscriptions(sandbox, verb):
    factory = sandbox.deploy(Counter)
    brief, lasting = factory.create(), factory.create(5)
    lasting.requestTerminationAfter("infinity")
    endings, news = sandbox.capture(brief), sandbox.capture(lasting)
    assert verb("stop", "CounterFactory") == "CounterFactory is stopped.\n"

    sandbox.restart(down_for=3600)
    assert status(sandbox, "CounterFactory")["state"] == "stopped"
    answers = [
        send(sandbox, service, body, Counter).fault
        for service, body in [
            (lasting, "<s:add><s:amount>1</s:amount></s:add>"),
            (lasting, "<ogsi:destroy/>"),
            (lasting, "<wsrf-rl:Destroy/>"),
            (factory, "<ogsi:createService/>"),
        ]
    ]
    ogsi = "fault/UnavailableFaultType"
    assert answers == ["unavailableFault", ogsi, "ResourceUnavailableFault", ogsi]
    with fault("TemporarilyUnavailable", "CounterFactory is stopped"):
        sandbox.connect("HandleResolver").findByHandle({"handle": [lasting.handle]})
    assert wire_to(sandbox).exists("CounterFactory")
    assert "CounterFactory" in [one["name"] for one in sandbox.connect("Registry").listServices()["service"]]

    assert verb("start", "CounterFactory") == "CounterFactory is running.\n"
    assert lasting.add(-5) == 0
    assert [one.value for one in news.pull()] == [5]
    assert [one.name for one in endings.pull(30)] == ["TerminationNotification"]


def test_a_deactivated_service_returns_for_a_call_or_an_expiry(sandbox, verb):
    counter = sandbox.deploy(Counter).create(5)

    def state():
        return status(sandbox, "CounterFactory")["state"]

    for wake in (
        lambda: counter.add(1),
        lambda: verb("activate", "CounterFactory"),
        lambda: sandbox.advance(3600),
    ):
        assert verb("deactivate", "CounterFactory") == "CounterFactory is deactivated.\n"
        assert (wire_to(sandbox).exists("CounterFactory"), state()) == (True, "deactivated")
        wake()
        assert state() == "running"
    assert status(sandbox, "CounterFactory")["instances"] == 0


def test_the_registry_tells_of_services_that_a_reload_adds_and_removes(sandbox):
    news = sandbox.capture(sandbox.connect("Registry"))
    sandbox.configure('[container]\nservices = ["Collector"]')
    sandbox.configure("")
    assert [one.name for one in news.pull() if "/Collector<" in one.xml] == [
        "EntryAdditionNotification",
        "EntryRemovalNotification",
    ]


def test_a_verb_takes_a_handle_or_a_url(sandbox, verb):
    factory = sandbox.deploy(Counter)
    assert verb("deactivate", factory.create().handle).endswith(" is deactivated.\n")
    assert verb("stop", factory.url) == "CounterFactory is stopped.\n"
    assert verb("start", factory.handle) == "CounterFactory is running.\n"
    verb("stop", "gsh://another/CounterFactory", expect=2)


def test_refusals(sandbox, verb):
    sandbox.deploy(Counter)
    for arguments, cause in [
        (("stop", "Registry"), "Registry is part of every container"),
        (("deactivate", "Master"), "Master is part of every container"),
        (("start", "Abacus"), "there is no service Abacus; this container has Master, Registry"),
        (("stop", "Counter"), "it runs as part of CounterFactory"),
        (("activate", "Counter/1"), "Counter/1 has ended, or never existed"),
        (("deactivate", "RegistryEntry/Master"), "cannot be deactivated on its own"),
    ]:
        assert cause in verb(*arguments, expect=2)
    verb("stop", "CounterFactory")
    for move in "activate", "deactivate":
        assert "`gridcontainer master start CounterFactory` starts it" in verb(
            move, "CounterFactory", expect=1
        )
    writer = sandbox.connect("Master", levels=["read", "write", "daemon"])
    for refused in writer.listDeployments, writer.reloadConfiguration, lambda: writer.startService("Master"):
        with fault("NotAuthorized"):
            refused()


def test_what_a_service_began_goes_with_it_unless_it_is_shared(sandbox, master):
    heard, tasks = [], {}

    class Listener(Observer):
        def began(self, service):
            heard.append("observer")

    class Busy(Service):
        interface = OGSI["GridService"]

        async def start(self):
            container = self.container
            container.observers.append(Listener())
            for shared in False, True:
                tasks[shared] = container.spawn(asyncio.Event().wait(), shared=shared)
                container.deadlines.set(
                    shared, time.time() + 60, lambda s=shared: heard.append(s), shared=shared
                )

    sandbox.deploy(Busy)
    master.stopService("Busy")
    heard.clear()
    sandbox.deploy(Counter).create()
    sandbox.advance(60)
    assert (heard, tasks[False].cancelled(), tasks[True].done()) == ([True], True, False)


def test_a_failed_service_is_restarted_after_longer_and_longer_pauses(sandbox, master, verb):
    troubles, loops, crash = [], [], []

    class Flaky(Service):
        interface = OGSI["GridService"]

        async def start(self):
            if troubles:
                raise troubles.pop()

        async def run(self):
            loops.append(asyncio.get_running_loop())
            crash.append(loops[-1].create_future())
            await crash[-1]

    def fail():
        loops[-1].call_soon_threadsafe(eventually(lambda: crash).pop().set_exception, OSError("no disk"))

    def pause():
        now = eventually(lambda: (one := status(sandbox, "Flaky"))["retryTime"] and one)
        return round((now["retryTime"] - now["since"]).total_seconds()), now["restarts"], now["lastError"]

    flaky, counter = sandbox.deploy(Flaky), sandbox.deploy(Counter).create()
    troubles += [ValueError("still bad")] * 100
    fail()
    # The clock also runs by itself, so a slow machine may be some restarts ahead.
    while (seen := pause())[0] < 300:
        assert seen[0] == 2 ** seen[1]
        assert seen[2] == ("ValueError: still bad" if seen[1] else "OSError: no disk")
        sandbox.advance(seen[0])
    assert seen[:2] == (300, 9)
    assert "failed, retry in" in verb("list")
    with fault("Unavailable", "Flaky has failed"):
        flaky.service_data("interface")
    assert counter.add(1) == 1

    assert "Flaky failed to start: still bad" in verb("start", "Flaky", expect=1)
    sandbox.restart()
    assert pause()[2] == "ValueError: still bad"
    troubles.clear()
    crash.clear()
    sandbox.advance(300)
    listed = {one["name"]: one for one in json.loads(verb("list", "--json"))}
    assert (listed["Flaky"]["state"], listed["CounterFactory"]["instances"]) == ("running", 1)

    sandbox.advance(600)
    troubles += [ValueError("still bad")] * 100
    fail()
    seconds, restarts, _ = pause()
    assert seconds == 2 ** (restarts - listed["Flaky"]["restarts"])
