"""WS-ResourceLifetime."""

import math
import time
from datetime import UTC, datetime, timedelta

import pytest
import zeep

from gridcontainer.messages import ogsi
from gridcontainer.messages import wsrf_lifetime as rl
from gridcontainer.messages.core import StartService, StopService
from gridcontainer.soap import WSRF_RL, Expiry
from tests.container.ports.test_lifetime import SPELLINGS, planned
from tests.container.ports.test_wsrf_changes import alone, delete, insert, together, update
from tests.container.ports.test_wsrf_properties import DOCUMENT, get, get_several, query
from tests.container.sample.counters import Counter
from tests.container.sample.messages import Motto
from tests.container.wire import extension, from_now, path_of, seconds
from tests.pool import eventually

DESTROY = "<wsrf-rl:Destroy/>"


def set_time(text=None, element="RequestedTerminationTime", attributes=""):
    choice = "" if text is None else f"<wsrf-rl:{element}{attributes}>{text}</wsrf-rl:{element}>"
    return f"<wsrf-rl:SetTerminationTime>{choice}</wsrf-rl:SetTerminationTime>"


def granted_in(reply):
    assert seconds(reply.texts("CurrentTime")[0]) == pytest.approx(time.time(), abs=20)
    return seconds(reply.texts("NewTerminationTime")[0])


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("element", ["RequestedTerminationTime", "RequestedLifetimeDuration"])
def test_any_spelling_of_a_time_sets_the_one_lifetime(wire, counter, element, spelling):
    text, expected = SPELLINGS[spelling](from_now(7200))
    granted = granted_in(wire.send(set_time(text, element), counter))
    assert granted == expected
    assert planned(wire, counter) == (granted, granted)


@pytest.mark.parametrize(
    "body",
    [set_time(), set_time("", attributes=' xsi:nil="true"'), set_time("P9Y")],
    ids=["absent", "nil", "far"],
)
def test_no_end_is_cut_to_the_longest_lease(wire, counter, body):
    assert granted_in(wire.send(body, counter)) == pytest.approx(time.time() + Counter.longest_lease, abs=20)


def test_no_end_is_granted_as_nil(wire):
    content = extension(Motto())
    entry = path_of(
        wire.call("Registry", ogsi.Add(ogsi.Locator(("urn:example:x",)), content)).service_locator
    )
    for path in entry, "Registry":
        assert wire.call(path, rl.SetTerminationTime()).new_termination_time == math.inf
        assert wire.data(path, WSRF_RL["TerminationTime"], Expiry) == [None]
    wire.call(entry, rl.Destroy())


def test_the_property_shows_what_ogsi_set(wire, counter):
    wire.call(counter, ogsi.RequestTerminationBefore(end := from_now(100)))
    assert seconds(wire.send(get("wsrf-rl:TerminationTime"), counter).payload[0].text) == end


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (set_time("2001-01-01T00:00:00Z"), "TerminationTimeChangeRejectedFault"),
        (set_time("-PT1S", "RequestedLifetimeDuration"), "TerminationTimeChangeRejectedFault"),
        (set_time("PT0S", "RequestedLifetimeDuration"), "TerminationTimeChangeRejectedFault"),
        (set_time("tomorrow"), "BaseFault"),
        (set_time(""), "BaseFault"),
    ],
    ids=range(5),
)
def test_a_past_or_unreadable_time_changes_nothing(wire, counter, body, fault):
    before = planned(wire, counter)
    assert wire.send(body, counter).fault == fault
    assert planned(wire, counter) == before


def test_what_the_container_keeps_cannot_be_ended(wire):
    for path in "Registry", "RegistryEntry/Master":
        assert wire.send(set_time("PT60S"), path).fault == "UnableToSetTerminationTimeFault"
    for path in "Registry", "RegistryEntry/Master", path_of(wire.counter(pinned=True)):
        assert wire.send(DESTROY, path).fault == "ResourceNotDestroyedFault"
        assert wire.exists(path)


def every_request():
    changes = insert("<s:label/>"), update("<s:label/>"), delete("s:label")
    return (
        *(DOCUMENT, get("s:value"), get_several("s:value"), query("1"), DESTROY, set_time()),
        *(together(*changes), *map(alone, changes)),
        "<wsrf-rp:PutResourcePropertyDocument><s:x/></wsrf-rp:PutResourcePropertyDocument>",
    )


def test_a_destroyed_instance_is_unknown_to_every_operation(wire, counter):
    assert wire.send(DESTROY, counter).status == 200
    with pytest.raises(ogsi.ServiceHasTerminated):
        planned(wire, counter)
    for path in counter, "Counter/never-made", "Nothing":
        assert {wire.send(body, path).fault for body in every_request()} == {"ResourceUnknownFault"}


def test_a_stopped_service_is_unavailable_to_every_operation(wire):
    wire.call("Master", StopService("Shelf"))
    try:
        assert {wire.send(body, "Shelf").fault for body in every_request()} == {"ResourceUnavailableFault"}
    finally:
        wire.call("Master", StartService("Shelf"))


def test_an_instance_is_unknown_from_its_termination_time_though_not_yet_removed(wire):
    counter = path_of(wire.counter(name="slow-to-end"))
    end = granted_in(wire.send(set_time("PT0.1S", "RequestedLifetimeDuration"), counter))
    eventually(lambda: time.time() > end)
    assert wire.send(set_time("PT60S"), counter).fault == "ResourceUnknownFault"
    eventually(lambda: not wire.exists(counter))


def test_zeep_sets_the_time_and_destroys(wire, counter):
    service = wire.zeep(counter).service
    end = datetime.fromtimestamp(from_now(100), UTC)
    assert service.SetTerminationTime(RequestedTerminationTime=end).NewTerminationTime == end
    granted = service.SetTerminationTime(RequestedLifetimeDuration=timedelta(minutes=5))
    assert (granted.NewTerminationTime - granted.CurrentTime).total_seconds() == pytest.approx(300, abs=0.01)
    for choice in {}, {"RequestedTerminationTime": zeep.xsd.Nil}:
        assert service.SetTerminationTime(**choice).NewTerminationTime > end + timedelta(days=6)
    service.DestroyResource()
    with pytest.raises(zeep.exceptions.Fault, match="has ended") as caught:
        service.DestroyResource()
    assert caught.value.detail[0].tag.endswith("}ResourceUnknownFault")
