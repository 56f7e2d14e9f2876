import time
import uuid

import pytest

from gridcontainer.hosting import MAX_SERVICE_DATA_VALUES
from gridcontainer.messages import ogsi
from gridcontainer.messages.core import ListServices, ServiceSummary
from gridcontainer.soap import OGSI, AnyElement, InvalidRequest, LimitExceeded, QName
from tests.container.sample.messages import SAMPLE, Motto, Populate, Texts
from tests.container.wire import extension, path_of


def pages(wire, **options):
    page = wire.call("Registry", ListServices(**options))
    yield page.services
    while page.next:
        page = wire.call("Registry", ListServices(**options, cursor=page.next))
        yield page.services


def listed(wire, **options):
    return {service.name: service for page in pages(wire, **options) for service in page}


def test_it_lists_every_service_for_as_long_as_it_lives(wire):
    persistent = [
        "Club",
        "CounterFactory",
        "HandleResolver",
        "Master",
        "PullPointFactory",
        "Registry",
        "Shelf",
    ]
    assert list(listed(wire, persistent_only=True)) == persistent
    counter = wire.counter()
    path = path_of(counter)
    found = listed(wire)
    assert found.keys() >= {*persistent, path}
    assert (found[path].handle, found[path].url, found[path].interfaces) == (
        counter.handles[0],
        counter.references[0].address,
        counter.interfaces,
    )
    wire.call(path, ogsi.Destroy())
    assert path not in listed(wire)


def test_its_entries_describe_their_members_and_last_as_long(wire):
    counter = wire.counter()
    entries = {
        entry.member_service_locator.handles[0].split("/", 3)[-1]: entry
        for entry in wire.data("Registry", OGSI["entry"], ogsi.Entry)
    }
    assert entries["CounterFactory"].content.values[0].decode(ServiceSummary) == ServiceSummary(
        "CounterFactory", f"{wire.pool.url}/services/CounterFactory", "Makes counters."
    )
    entry = wire.resolve(*entries[path_of(counter)].service_group_entry_locator.handles)
    with pytest.raises(ogsi.ServiceNotDestroyed):
        wire.call(path_of(entry), ogsi.Destroy())
    with pytest.raises(ogsi.TerminationTimeUnchanged):
        wire.call(path_of(entry), ogsi.RequestTerminationBefore(0.0))
    wire.call(path_of(counter), ogsi.Destroy())
    assert not wire.exists(path_of(entry))


def test_paging_by_interface_gives_each_entry_once(wire):
    interface = QName("urn:example:x", "Paged")
    handles = [uuid.uuid4().urn for _ in range(6)]
    for handle in handles:
        added = wire.call("Registry", ogsi.Add(ogsi.Locator((handle,), (), (interface,)), extension(Motto())))
        assert added.current_termination_time.before == pytest.approx(time.time() + 3600, abs=20)
    for limit, sizes in (3, [3, 3]), (4, [4, 2]), (6, [6]):
        found = list(pages(wire, interface=interface, limit=limit))
        assert list(map(len, found)) == sizes
        assert sorted(service.handle for page in found for service in page) == sorted(handles)
    with pytest.raises(InvalidRequest, match="at least 1"):
        listed(wire, limit=0)


def test_content_keeps_the_prefixes_that_its_text_uses(wire):
    member = "<ogsi:serviceLocator><ogsi:handle>urn:example:x</ogsi:handle></ogsi:serviceLocator>"
    reply = wire.send(
        f"<ogsi:add>{member}<ogsi:content><kind>s:Counter</kind></ogsi:content></ogsi:add>", "Registry"
    )
    (content,) = wire.data(reply.texts("handle")[0].split("/", 3)[3], OGSI["content"], ogsi.EntryContent)
    assert content.values[0].decode(QName) == SAMPLE["Counter"]


def test_an_entry_that_is_too_large_is_refused(wire):
    content = ogsi.Extensibility(AnyElement.of(Texts(("x" * 65_536,))))
    with pytest.raises(ogsi.AddRefused, match="65,536 characters"):
        wire.call("Registry", ogsi.Add(ogsi.Locator(("urn:example:x",)), content))


def test_too_many_entries_for_service_data_can_still_be_paged(own):
    names = [f"c{number}" for number in range(MAX_SERVICE_DATA_VALUES)]
    own.up().call("CounterFactory", Populate(tuple(names)))
    with pytest.raises(LimitExceeded, match=r"2,007 values.*page through them with listServices"):
        own.data("Registry", OGSI["entry"], ogsi.Entry)
    found = list(pages(own, interface=SAMPLE["Counter"], limit=5000))
    assert list(map(len, found)) == [1000, 1000]
    assert {service.name for page in found for service in page} == {f"Counter/{name}" for name in names}
