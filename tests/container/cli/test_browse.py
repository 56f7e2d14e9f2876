"""`services`, `inspect`, `call`, `wsdl`, and `watch` on a service."""

import json
import signal

import pytest
import zeep
from lxml import etree

from gridcontainer.messages.core import ListServices
from gridcontainer.soap import CORE
from tests.cli.support import read_until
from tests.container.sample.messages import Increment
from tests.container.wire import path_of


def test_services_lists_the_registry(wire):
    counter = wire.counter()
    (listed,) = (one for one in wire.pool.json("services") if one["handle"] == counter.handles[0])
    assert listed["url"] == f"{wire.pool.url}/services/{listed['name']}"
    assert listed["interfaces"][0] == "{urn:example:sample}Counter"
    lines = wire.pool.cli("services", "--interface", "Factory").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["NAME", "CounterFactory", "PullPointFactory"]


def test_inspect_takes_a_name_a_handle_or_a_url(wire):
    counter = wire.counter(start=12)
    assert wire.pool.json("inspect", counter.handles[0])["value"] == 12
    shown = wire.pool.cli("inspect", counter.references[0].address, "unit", "goal").stdout
    assert shown.split() == ["ELEMENT", "VALUE", "unit", "sheep", "goal", "null"]
    assert "increment(by)\n" in wire.pool.cli("inspect", path_of(counter), "--operations").stdout


def test_call_takes_text_json_and_files(wire):
    pool = wire.pool
    assert pool.json("call", "CounterFactory", "echo", "text=a=b", "text=<2>") == ["a=b", "<2>"]
    made = pool.json(
        "call", "CounterFactory", "createService", 'creationParameters:={"counterParameters":{"start":4}}'
    )
    (handle,) = made["locator"]["handle"]
    assert made["currentTerminationTime"]["before"].endswith("Z")
    (pool.folder / "by.json").write_bytes(b'\xef\xbb\xbf{\r\n\t"by": 2}\r\n')
    assert pool.json("call", handle, "increment", "--input", "by.json")["value"] == 6
    xml = '<increment xmlns="urn:example:sample"><by>1</by></increment>'
    assert json.loads(pool.cli("call", handle, "increment", "--input", "-", input=xml).stdout)["value"] == 7


@pytest.mark.parametrize(
    ("words", "given", "status", "message"),
    [
        ("increment by=-1", "", 1, "BelowZero: 0 is less than 1"),
        ("increment many", "", 2, "InvalidRequest: "),
        ("increment step=1", "", 2, "increment(by) has no 'step'"),
        ("increment --input -", '{\n"by": }', 2, "<stdin>:2: Expecting value"),
        ("destroy --input -", '<increment xmlns="urn:example:sample"/>', 2, "takes the element ogsi:destroy"),
    ],
)
def test_a_failed_call_says_why_and_prints_no_json(wire, words, given, status, message):
    done = wire.pool.cli(
        "call", path_of(wire.counter()), *words.split(), "--json", input=given, expect=status
    )
    assert (done.stdout, message in done.stderr) == ("", True), done.stderr


def test_saved_contracts_need_no_network(wire):
    class Offline(zeep.Transport):
        def _load_remote_data(self, url):
            raise AssertionError(f"it asked for {url}")

    wire.pool.cli("wsdl", "saved/here")
    folder = wire.pool.folder / "saved/here"
    assert {"Registry.wsdl", "Counter.wsdl", "Subscription.wsdl"} <= {file.name for file in folder.iterdir()}
    for file in folder.iterdir():
        assert all((folder / name).is_file() for name in etree.parse(file).xpath("//@schemaLocation"))
    assert zeep.Client(str(folder / "Counter.wsdl"), transport=Offline()).service.increment


def test_watch_goes_on_through_a_kill_and_ends_its_subscription(own):
    pool, counter = own.pool, path_of(own.up().counter())

    def change():
        pool.client.call(counter, Increment(1))
        return json.loads(watch.stdout.readline())

    with pool.popen("watch", counter, "--topic", "value", "--json") as watch:
        try:
            read_until(watch.stderr, "Watching")
            first = change()
            pool.kill()
            read_until(watch.stderr, "The container is unavailable")
            own.up()
            assert [one["value"]["NewValues"] for one in (first, change())] == [
                {"value": [1]},
                {"value": [2]},
            ]
            again = pool.cli("watch", counter, "--topic", "value", "--after", first["sequence"], "--limit", 1)
            assert '"NewValues": {"value": [2]}' in again.stdout
            watch.send_signal(signal.SIGTERM)
            assert watch.wait() == 128 + signal.SIGTERM
        finally:
            watch.kill()
    assert pool.client.call("Registry", ListServices(CORE["Subscription"])).services == ()
