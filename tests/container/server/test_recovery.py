"""What outlasts a container's process, and what happens when its disk fails."""

import resource
import socket
import time
from urllib.parse import urlsplit

import psutil
import pytest

from gridcontainer.messages import ogsi
from gridcontainer.soap import OGSI, Unavailable
from tests.container.sample.messages import SAMPLE, Badge, Increment
from tests.container.wire import SERVICES, envelope, extension, from_now, path_of
from tests.pool import eventually


def test_handles_entries_and_lifetimes_survive_a_kill_and_a_move(own):
    pool, end = own.up().pool, from_now(1000)
    counter = own.counter(ogsi.TerminationTime(end, end), start=41)
    member = ogsi.Locator(("urn:example:x",), counter.references, counter.interfaces)
    kept, dropped = (
        own.call("Registry", ogsi.Add(member, extension(Badge(5)), ogsi.TerminationTime(end, end)))
        for _ in range(2)
    )
    own.call(path_of(dropped.service_locator), ogsi.Destroy())
    assert pool.client.call(counter.handles[0], Increment(1)).value == 42
    old_url, token = urlsplit(pool.url), pool.token
    pool.kill()

    with socket.create_server((old_url.hostname, old_url.port)):
        own.up()
    assert (urlsplit(pool.url).port != old_url.port, pool.token) == (True, token)
    assert own.resolve(*counter.handles).references[0].address == f"{pool.url}/services/{path_of(counter)}"
    assert pool.client.call(counter.handles[0], Increment(1)).value == 43
    entry = path_of(own.resolve(*kept.service_locator.handles))
    assert own.data(entry, OGSI["content"], ogsi.EntryContent)[0].values[0].decode(Badge) == Badge(5)
    (stored,) = own.data(entry, OGSI["memberServiceLocator"], ogsi.Locator)
    assert (stored.handles, stored.interfaces) == (member.handles, member.interfaces)
    for path in entry, path_of(counter):
        assert own.data(path, OGSI["terminationTime"], ogsi.TerminationTime)[0].before == end
    with pytest.raises(ogsi.NoSuchService):
        own.resolve(*dropped.service_locator.handles)
    own.call("Registry", ogsi.Remove(extension(ogsi.MatchByLocatorEquivalence((member,)))))
    assert not own.exists(entry)


def test_an_instance_expires_even_if_its_type_was_not_deployed_at_the_time(own):
    pool = own.up().pool
    lasting, end = path_of(own.counter()), time.time() + 1
    brief = path_of(own.counter(ogsi.TerminationTime(before=end)))
    pool.kill()
    pool.configure("[container]\nservices = []")
    own.up()
    eventually(lambda: time.time() > end + 0.1)
    assert not own.exists(lasting)
    pool.kill()
    pool.configure(SERVICES)
    own.up()
    eventually(lambda: not own.exists(brief))
    assert own.exists(lasting)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs to limit another process")
def test_a_failed_commit_is_never_acknowledged_and_the_container_reloads(own):
    pool = own.up().pool
    path = path_of(own.counter(start=1))
    address = pool.home.address()
    process = psutil.Process(address.pid)
    usual = process.rlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk():
        process.rlimit(resource.RLIMIT_FSIZE, (4096, usual[1]))  # Less than one page of the WAL takes.

    def recover():
        process.rlimit(resource.RLIMIT_FSIZE, usual)
        eventually(lambda: own.http("GET", "/healthz").status == 200)

    fill_the_disk()
    with pytest.raises(Unavailable, match="the store could not be written"):
        own.call(path, Increment(10))
    recover()
    assert own.call(path, Increment(1)).value == 2

    # A partial failure says that the rest succeeded, so it too must wait for the disk.
    fill_the_disk()
    values = "<ogsi:setByServiceDataNames><s:value>50</s:value><s:unit/></ogsi:setByServiceDataNames>"
    update = f"<ogsi:updateExpression>{values}</ogsi:updateExpression>"
    reply = own.post(envelope(f"<ogsi:setServiceData>{update}</ogsi:setServiceData>"), path)
    assert (reply.fault, reply.headers["Retry-After"]) == ("fault/UnavailableFaultType", "1")
    recover()
    assert own.data(path, SAMPLE["value"], int) == [2]
    assert pool.home.address() == address
