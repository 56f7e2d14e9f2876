import asyncio
import pickle
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from lxml import etree

import gridcontainer
from gridcontainer import ServiceFault, connect, connect_async
from tests.pool import eventually
from tests.relay import Relay


def test_a_factory_gives_a_connected_instance_whose_operations_are_methods(factory):
    counter = factory.create(start=40)
    assert counter.increment(1) == {"value": 41, "direct": False}
    assert counter.call("increment", by=1)["value"] == 42
    assert factory.create().service_data("value") == 0
    assert "increment" in dir(counter)
    assert counter.destroy() is None
    with pytest.raises(ServiceFault) as caught:
        counter.increment(1)
    assert caught.value.name == "ServiceHasTerminated"


def test_a_name_a_url_and_a_handle_reach_the_same_instance(wire, factory, monkeypatch):
    counter = factory.create(start=7, name="three-ways")
    assert counter.url == f"{wire.pool.url}/services/Counter/three-ways"
    monkeypatch.setenv("GRIDCONTAINER_HOME", str(wire.pool.home.path))
    for way in ("Counter/three-ways", counter.handle, counter.url, f"{counter.url}?wsdl"):
        found = connect(way)
        assert (found.handle, found.service_data("value")) == (counter.handle, 7)


def test_text_stays_text(factory):
    texts = ["<a>&amp;</a>", " \r\n\t", "", "é𝄞"]
    assert factory.echo(texts) == texts
    assert (factory.echo("one"), factory.echo()) == (["one"], [])
    with pytest.raises(ValueError, match="echo/text has a character that XML cannot hold"):
        factory.echo("\x00")
    raw = etree.fromstring('<echo xmlns="urn:example:sample"><text>raw</text></echo>')
    assert factory.echo(raw) == ["raw"]


def test_a_fault_has_its_name_and_its_detail(factory):
    counter = factory.create(name="taken")
    with pytest.raises(ServiceFault, match=r"^BelowZero: 0 is less than 5$") as caught:
        counter.increment(-5)
    assert caught.value.detail["originator"]["handle"] == [counter.handle]
    assert pickle.loads(pickle.dumps(caught.value)).name == "BelowZero"
    with pytest.raises(ServiceFault) as caught:
        factory.create(name="taken")
    assert caught.value.name == "ServiceAlreadyExists"
    assert caught.value.detail["existingService"]["reference"][0]["definitions"] == counter.url
    with pytest.raises(ServiceFault, match=r"InvalidRequest: .*increment/by"):
        counter.increment("many")


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda counter: counter.incremnt(1), AttributeError, "no operation 'incremnt'"),
        (lambda counter: counter.call("nope"), ValueError, "it has increment, "),
        (lambda counter: counter.increment(step=1), TypeError, r"increment\(by\) has no 'step'"),
        (lambda counter: counter.increment(1, 2), TypeError, "was given 2 arguments"),
        (lambda counter: counter.increment(1, by=2), TypeError, "by twice"),
        (lambda counter: counter.increment({1}), TypeError, "increment/by cannot be a set"),
        (lambda counter: counter.service_data("nope"), ValueError, "it has value, goal"),
        (lambda counter: counter.create(), TypeError, "is not a factory"),
    ],
)
def test_misuse_is_named_and_changes_nothing(factory, misuse, error, message):
    counter = factory.create()
    with pytest.raises(error, match=message):
        misuse(counter)
    assert counter.service_data("value") == 0


def test_service_data_is_plain_values(factory):
    counter = factory.create(start=3)
    counter.set_service_data(value=5, goal=9, label=["a", "b"])
    data = counter.service_data()
    assert [data[name] for name in ("value", "goal", "label", "note")] == [5, 9, ["a", "b"], []]
    assert data["gridServiceHandle"] == [counter.handle]
    assert "ogsi:GridService" in data["interface"]
    counter.set_service_data(goal=None, label=[])
    assert (counter.service_data("goal"), counter.service_data("{urn:example:sample}label")) == (None, [])
    with pytest.raises(ServiceFault, match="MutabilityViolation"):
        counter.set_service_data(unit="goats")


def test_times_are_datetimes_and_may_be_given_as_durations(factory):
    counter, soon = factory.create(), datetime.now(UTC) + timedelta(minutes=5)
    assert counter.requestTerminationBefore(soon)["before"] == soon
    granted = counter.requestTerminationAfter(timedelta(hours=2))
    assert abs(granted["after"] - granted["timestamp"] - timedelta(hours=2)) < timedelta(seconds=5)
    assert factory.service_data("terminationTime")["before"] == "infinity"


def test_a_wildcard_takes_a_declared_element_by_name(factory):
    made = factory.createService(creationParameters={"counterParameters": {"name": "wild", "start": 4}})
    assert made["locator"]["handle"][0].endswith("/Counter/wild")
    answer = factory.findServiceData({"ogsi:queryByServiceDataNames": ["ogsi:gridServiceHandle"]})
    assert answer == {"serviceDataValues": {"gridServiceHandle": [factory.handle]}}


def test_a_proxy_follows_its_container_to_another_port(own):
    counter = connect("CounterFactory", home=own.up().pool.home.path).create(start=1)
    old = own.pool.url
    own.pool.kill()
    with pytest.raises(ConnectionError, match="no container is up"):
        counter.increment(1)
    with socket.create_server(("127.0.0.1", int(old.rpartition(":")[2]))) as squatter:
        squatter.setblocking(False)
        own.up()
        assert counter.increment(1)["value"] == 2
        assert counter.url.partition("/services/")[0] == own.pool.url != old
        with pytest.raises(BlockingIOError):
            squatter.accept()


def test_a_request_is_never_sent_twice_and_a_closed_connection_is_not_used(wire):
    with Relay(wire.pool.url) as relay:
        counter = connect("CounterFactory", url=relay.url, token=wire.pool.token).create()
        relay.lose_reply_to = b"increment"
        with pytest.raises(ConnectionError, match="did not answer"):
            counter.increment(1)
        assert counter.service_data("value") == 1
        relay.cut()
        assert counter.increment(1)["value"] == 2


def test_a_token_goes_only_to_its_own_container(wire, monkeypatch):
    with Relay(wire.pool.url) as stranger:
        foreign = f"{stranger.url}/services/Registry"
        monkeypatch.setenv("GRIDCONTAINER_HOME", str(wire.pool.home.path))
        with pytest.raises(ValueError, match="set GRIDCONTAINER_TOKEN"):
            connect(foreign)
        monkeypatch.setenv("GRIDCONTAINER_URL", wire.pool.url)
        monkeypatch.setenv("GRIDCONTAINER_TOKEN", wire.pool.token)
        for options in ({}, {"home": wire.pool.home.path}, {"url": wire.pool.url, "token": wire.pool.token}):
            with pytest.raises(ValueError, match="needs its own token"):
                connect(foreign, **options)
        assert stranger.sent == b""
        with pytest.raises(ServiceFault, match="NotAuthorized"):
            connect(foreign, token="its own")
        assert wire.pool.token.encode() not in eventually(lambda: stranger.sent)


def test_proxy_variables_are_ignored(wire, monkeypatch):
    with Relay(wire.pool.url) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert connect("Master", home=wire.pool.home.path).service_data("processId") > 0
        assert proxy.sent == b""


def test_the_async_proxy_runs_calls_side_by_side(wire):
    async def main():
        async with await connect_async("CounterFactory", home=wire.pool.home.path) as factory:
            counter = await factory.create(start=1)
            answers = await asyncio.gather(*(counter.increment(1) for _ in range(20)))
            assert sorted(answer["value"] for answer in answers) == list(range(2, 22))
            await counter.set_service_data(value=0)
            assert await counter.service_data("value") == 0
            with pytest.raises(ServiceFault, match="BelowZero"):
                await counter.call("increment", by=-1)

    asyncio.run(main())


def test_importing_the_packages_or_the_command_loads_no_client_library():
    program = "import sys, gridcontainer.cli, gridcondor.cli.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"zeep", "aiohttp", "gridcontainer.api", "gridcondor.api"} & set(loaded)
    assert all(getattr(gridcontainer, name) for name in gridcontainer.__all__)
