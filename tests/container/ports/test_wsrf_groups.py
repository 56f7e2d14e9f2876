"""WS-ServiceGroup."""

import time
import uuid

import pytest
from lxml import etree

from gridcontainer.messages import ogsi
from gridcontainer.messages import wsrf_groups as sg
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import OGSI, WSRF_SG, QName
from tests.container.ports.test_lifetime import SPELLINGS
from tests.container.ports.test_wsrf_lifetime import DESTROY
from tests.container.ports.test_wsrf_properties import get, get_several, query
from tests.container.sample.club import Membership
from tests.container.sample.messages import SAMPLE, Badge
from tests.container.wire import envelope, extension, from_now, path_of, seconds

BADGE = "<s:badge><s:rank>1</s:rank></s:badge>"
STRANGER = "<wsa:Address>urn:example:printer</wsa:Address>"
CLAIMS_TO_COUNT = f"""{STRANGER}<wsa:Metadata>
  <InterfaceName xmlns="http://www.w3.org/2007/05/addressing/metadata">s:Counter</InterfaceName>
</wsa:Metadata>"""


def add(member=STRANGER, content="", time=None, attributes=""):
    parts = f"<wsrf-sg:MemberEPR>{member}</wsrf-sg:MemberEPR><wsrf-sg:Content>{content}</wsrf-sg:Content>"
    if time is not None:
        parts += f"<wsrf-sg:InitialTerminationTime{attributes}>{time}</wsrf-sg:InitialTerminationTime>"
    return f"<wsrf-sg:Add>{parts}</wsrf-sg:Add>"


def entry_path(reply):
    assert reply.status == 200, reply.reason
    return reply.texts("Address")[0].partition("/services/")[2]


def outline(element):
    return element.tag, element.text, dict(element.attrib), list(map(outline, element))


def test_a_group_states_its_rules(wire):
    rule = WSRF_SG["MembershipContentRule"]
    assert wire.data("Club", rule, sg.MembershipContentRule) == [
        sg.MembershipContentRule((SAMPLE["badge"],), (SAMPLE["Counter"],))
    ]
    (anyone,) = wire.send(get("wsrf-sg:MembershipContentRule"), "Registry").payload
    assert dict(anyone.attrib) == {"ContentElements": ""}


def test_an_entry_keeps_its_endpoint_and_content_whole_across_a_kill(own):
    member = (
        f"{STRANGER}<wsa:ReferenceParameters><s:tray n='2'>s:Upper</s:tray></wsa:ReferenceParameters>"
        "<wsa:Metadata><ogsi:handle>urn:example:handle</ogsi:handle><s:floor/></wsa:Metadata><s:more/>"
    )
    body = add(member, "<wsrf-sg:RPDoc><s:printer/></wsrf-sg:RPDoc><s:room>1</s:room><s:room>2</s:room>")
    entry = entry_path(own.up().send(body, "Registry"))
    own.pool.kill()
    names = "wsrf-sg:MemberEPR", "wsrf-sg:Content", "wsrf-sg:ServiceGroupEPR"
    *kept, group = own.up().send(get_several(*names), entry).payload
    sent = etree.fromstring(envelope(body)).find("{*}Body/*")
    assert list(map(outline, kept)) == list(map(outline, sent))
    assert kept[0].find(".//{*}tray").nsmap["s"] == SAMPLE.uri
    assert group[0].text == f"{own.pool.url}/services/Registry"

    (listed,) = own.send(query("wsrf-sg:Entry[wsrf-sg:Content/s:room = 2]"), "Registry").payload
    assert listed[0][0].text.endswith(entry)
    assert outline(listed[1])[3] == outline(sent[0])[3]

    (locator,) = own.data(entry, OGSI["memberServiceLocator"], ogsi.Locator)
    assert (locator.handles, locator.references[0].address) == (
        ("urn:example:handle",),
        "urn:example:printer",
    )
    (content,) = own.data(entry, OGSI["content"], ogsi.EntryContent)
    assert [value.name.local for value in content.values] == ["RPDoc", "room", "room"]
    own.call("Registry", ogsi.Remove(extension(ogsi.MatchByLocatorEquivalence((locator,)))))
    assert own.send(DESTROY, entry).fault == "ResourceUnknownFault"


def test_an_entry_added_with_ogsi_has_an_endpoint(wire):
    counter = wire.counter()
    url = counter.references[0].address
    for locator, address in [
        (counter, url),
        (ogsi.Locator(counter.handles, (), counter.interfaces), url),
        (ogsi.Locator(("gsh://far/Counter/1",), (), counter.interfaces), "gsh://far/Counter/1"),
    ]:
        added = wire.call("Club", ogsi.Add(locator, extension(Badge(3)))).service_locator
        entries = wire.data("Club", WSRF_SG["Entry"], sg.Entry)
        (entry,) = (entry for entry in entries if entry.entry.handles == added.handles)
        assert (entry.member.address, entry.member.handles) == (address, locator.handles)
        assert SAMPLE["Counter"] == entry.member.metadata.values[1].decode(QName)
        assert [value.decode(Badge) for value in entry.content.values] == [Badge(3)]
        assert wire.send(DESTROY, path_of(added)).status == 200
        assert len(wire.data("Club", OGSI["entry"], ogsi.Entry)) == len(entries) - 1


def test_the_registry_gives_an_endpoint_for_each_service_here(wire, counter):
    (member,) = wire.data(
        f"RegistryEntry/{counter.replace('/', '~')}", WSRF_SG["MemberEPR"], EndpointReference
    )
    assert member.address == f"{wire.pool.url}/services/{counter}"


def test_a_members_interfaces_are_in_its_metadata_or_known_here(wire, counter):
    for member in CLAIMS_TO_COUNT, f"<wsa:Address>{wire.pool.url}/services/{counter}</wsa:Address>":
        entry = entry_path(wire.send(add(member, BADGE), "Club"))
        (locator,) = wire.data(entry, OGSI["memberServiceLocator"], ogsi.Locator)
        assert locator.interfaces[0] == SAMPLE["Counter"]
    assert path_of(locator) == counter


@pytest.mark.parametrize(
    ("body", "fault", "cause"),
    [
        (add(STRANGER, BADGE), "UnsupportedMemberInterfaceFault", "s:Counter"),
        (add(CLAIMS_TO_COUNT), "ContentCreationFailedFault", "must have s:badge"),
        (add(CLAIMS_TO_COUNT, "<s:motto/>"), "ContentCreationFailedFault", "must have s:badge"),
        (add(CLAIMS_TO_COUNT, "<s:badge/>"), "ContentCreationFailedFault", "breaks its schema"),
        (add(CLAIMS_TO_COUNT, BADGE + "<s:hat/>"), "ContentCreationFailedFault", "s:hat is not supported"),
        (add(CLAIMS_TO_COUNT, BADGE * 2), "ContentCreationFailedFault", "one element, not 2"),
        (add(CLAIMS_TO_COUNT, BADGE, "-PT1S"), "AddRefusedFault", "in the past"),
        (add("<wsa:Address/>", BADGE), "AddRefusedFault", "no address"),
    ],
    ids=range(8),
)
def test_what_add_refuses(wire, body, fault, cause):
    before = len(wire.data("Club", OGSI["entry"], ogsi.Entry))
    reply = wire.send(body, "Club")
    assert reply.fault == fault
    assert cause in reply.reason
    assert len(wire.data("Club", OGSI["entry"], ogsi.Entry)) <= before


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_add_takes_any_spelling_of_a_time(wire, spelling):
    text, expected = SPELLINGS[spelling](from_now(7200))
    reply = wire.send(add(time=text), "Registry")
    assert seconds(reply.texts("TerminationTime")[0]) == expected
    wire.send(DESTROY, entry_path(reply))


def test_add_says_what_was_granted(wire):
    for group, body, lifetime in [
        ("Registry", add(), 3600),
        ("Club", add(CLAIMS_TO_COUNT, BADGE, "P1D"), Membership.longest_lease),
        ("Club", add(CLAIMS_TO_COUNT, BADGE, "", ' xsi:nil="true"'), Membership.longest_lease),
    ]:
        reply = wire.send(body, group)
        end, now = (seconds(reply.texts(local)[0]) for local in ("TerminationTime", "CurrentTime"))
        assert (now, end - now) == (pytest.approx(time.time(), abs=20), pytest.approx(lifetime, abs=5))
        wire.send(DESTROY, entry_path(reply))


def test_zeep_adds_a_member_and_finds_it(wire):
    registry, address = wire.zeep("Registry").service, uuid.uuid4().urn
    content = {"_value_1": [etree.Element("{urn:example:x}room", floor="2")]}
    added = registry.AddEntry({"Address": address}, content, "PT5M")
    assert (added.TerminationTime - added.CurrentTime).total_seconds() == pytest.approx(300, abs=5)
    entries = registry.GetResourceProperty(etree.QName(WSRF_SG["Entry"].tag))
    (entry,) = (entry for entry in entries if entry.MemberServiceEPR.Address == address)
    assert entry.Content._value_1[0].get("floor") == "2"
    assert entry.ServiceGroupEntryEPR.Address == added.ServiceGroupEntryReference.Address
    wire.zeep(entry.ServiceGroupEntryEPR.Address).service.DestroyResource()
