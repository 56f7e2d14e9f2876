"""Searching the Registry, listing subscriptions, and joining another container's Registry."""

import pytest

from gridcontainer.client import Client
from gridcontainer.messages import core, ogsi, wsn
from gridcontainer.messages.wsa import ANONYMOUS, EndpointReference
from gridcontainer.soap import CORE, OGSI
from tests.container.wire import path_of
from tests.pool import eventually


def names(wire, *arguments, **options):
    return [one.name for one in wire.call("Registry", core.SearchServices(*arguments, **options)).services]


def test_a_search_pages_through_services_and_then_instances(wire):
    first, second = path_of(wire.counter()), path_of(wire.counter())
    found = wire.call("Registry", core.SearchServices(" cOUNTER"))
    listed = [one.name for one in found.services]
    assert (listed[0], listed[-2:], found.total) == ("CounterFactory", [first, second], len(listed))
    assert {one.name: one.count for one in found.interfaces}[OGSI["Factory"]] == 1
    assert names(wire, "counter", offset=found.total - 2, limit=1) == [first]
    assert names(wire, "counter", OGSI["Factory"]) == ["CounterFactory"]
    assert names(wire, first[-12:]) == names(wire, found.services[-2].handle) == [first]


def test_a_user_is_shown_only_their_own_subscriptions(wire):
    ann, ben = (Client(url=wire.pool.url, token=wire.pool.user(f"{name}@x.org")) for name in ("ann", "ben"))
    ann.call("Club", wsn.Subscribe(EndpointReference(ANONYMOUS)))
    ann.call("Club", wsn.Subscribe(EndpointReference("http://ann:secret@127.0.0.1:1/in")))
    request = core.ListSubscriptions("Club")
    own = ann.call("Registry", request).subscriptions
    assert [(one.owner, one.consumer) for one in own] == [
        ("ann@x.org", None),
        ("ann@x.org", "http://127.0.0.1:1/in"),
    ]
    assert ben.call("Registry", request).total == 0
    assert {one.name for one in own} <= {one.name for one in wire.call("Registry", request).subscriptions}
    for one in own:
        ann.call(one.name, wsn.Unsubscribe())


@pytest.mark.slow
def test_a_container_lists_itself_elsewhere_and_says_why_it_cannot(wire, pool):
    token = pool.write("token", "wrong")
    pool.configure("container.services = []")
    pool.up()
    pool.configure(f'container.services = []\nregistry.join = {{ "{wire.pool.url}" = "{token}" }}')
    pool.cli("master", "reload")
    (problem,) = eventually(lambda: pool.client.service_data("Registry", CORE["joinError"]))
    assert problem.decode(str) == f"{wire.pool.url}: the token is not this container's"

    token.write_text(f"\ufeff{wire.pool.user('site@x.org')}\r\n")
    theirs = ["Master", "Registry", "HandleResolver", "PullPointFactory"]
    eventually(lambda: names(wire, pool.url) == theirs)
    pool.kill()
    pool.up()
    eventually(
        lambda: (
            sum(one.url.startswith(pool.url) for one in wire.call("Registry", core.ListServices()).services)
            == 8
        )
    )
    assert names(wire, pool.url) == theirs
    for one in wire.call("Registry", core.SearchServices(pool.url)).services:
        wire.call(one.entry, ogsi.Destroy())  # The first four, which the kill left.
    url = pool.url
    pool.cli("down")
    assert names(wire, url) == []


@pytest.mark.slow
def test_a_token_is_not_sent_in_the_clear(pool):
    pool.configure('registry.join = { "http://grid.example:80" = "/token" }')
    assert "config.toml:1: registry.join: a token would cross" in pool.cli("up", expect=2).stderr
