import time
import uuid

import pytest
import zeep
from lxml import etree

from gridcontainer.messages import ogsi
from gridcontainer.soap import OGSI
from tests.container.sample.messages import SAMPLE, Badge, Motto
from tests.container.wire import extension, from_now, path_of
from tests.pool import eventually

BADGE = extension(Badge(1))


def add(wire, member, content=BADGE, window=None):
    return wire.call("Club", ogsi.Add(member, content, window))


def remove(wire, *members, group="Club"):
    return wire.call(group, ogsi.Remove(extension(ogsi.MatchByLocatorEquivalence(members))))


def entries_of(wire, member):
    entries = wire.data("Club", OGSI["entry"], ogsi.Entry)
    return [entry for entry in entries if entry.member_service_locator.handles == member.handles]


def test_a_group_states_its_rules_and_what_it_takes(wire):
    assert wire.data("Club", OGSI["membershipContentRule"], ogsi.MembershipContentRule) == [
        ogsi.MembershipContentRule(SAMPLE["Counter"], (SAMPLE["badge"],))
    ]
    for name, inputs in {
        "addExtensibility": [SAMPLE["badge"], SAMPLE["motto"]],
        "removeExtensibility": [OGSI["matchByLocatorEquivalence"]],
    }.items():
        found = wire.data("Club", OGSI[name], ogsi.OperationExtensibility)
        assert [item.input_element for item in found] == inputs


def test_a_group_is_a_bag_of_entries_that_are_services(wire):
    member = wire.counter()
    added = [add(wire, member, extension(Badge(rank))).service_locator for rank in (1, 2)]
    assert added[0].interfaces[:2] == (OGSI["ServiceGroupEntry"], OGSI["GridService"])
    assert [
        (entry.service_group_entry_locator.handles, entry.content.values[0].decode(Badge))
        for entry in entries_of(wire, member)
    ] == [(added[0].handles, Badge(1)), (added[1].handles, Badge(2))]

    (locator,) = wire.data(path_of(added[1]), OGSI["memberServiceLocator"], ogsi.Locator)
    assert (locator.handles, locator.references[0].address) == (member.handles, member.references[0].address)
    (content,) = wire.data(path_of(added[1]), OGSI["content"], ogsi.EntryContent)
    assert [value.decode(Badge) for value in content.values] == [Badge(2)]

    wire.call(path_of(added[0]), ogsi.Destroy())
    assert [entry.service_group_entry_locator.handles for entry in entries_of(wire, member)] == [
        added[1].handles
    ]


def test_remove_ends_every_matching_entry_and_leaves_the_member(wire):
    member, other = wire.counter(), wire.counter()
    entry, *_ = (add(wire, locator).service_locator for locator in (member, member, other))
    # A locator read at another time differs in its validity alone.
    remove(wire, wire.resolve(*member.handles))
    assert (len(entries_of(wire, member)), len(entries_of(wire, other))) == (0, 1)
    assert (wire.exists(path_of(entry)), wire.exists(path_of(member))) == (False, True)
    for locator in member, ogsi.Locator(other.handles):
        with pytest.raises(ogsi.MatchFailed):
            remove(wire, locator)


def test_an_entry_is_soft_state(wire):
    member = wire.counter()
    end = time.time() + 0.5
    granted = add(wire, member, window=ogsi.TerminationTime(before=end)).current_termination_time
    assert granted.before == pytest.approx(end, abs=0.001)
    eventually(lambda: not entries_of(wire, member))
    assert time.time() >= end - 0.001


def test_what_add_refuses(wire):
    member = wire.counter()
    for fault, arguments in [
        (ogsi.ExtensibilityNotSupported, (member, extension(ogsi.Destroy()))),
        (ogsi.ExtensibilityType, (member, extension(Badge(2**40)))),
        (ogsi.ContentCreationFailed, (member, extension(Motto()))),
        (ogsi.UnsupportedMemberInterface, (ogsi.Locator(member.handles),)),
        (ogsi.AddRefused, (ogsi.Locator(interfaces=member.interfaces),)),
        (ogsi.AddRefused, (member, BADGE, ogsi.TerminationTime(before=from_now(-5)))),
        (ogsi.AddRefused, (member, BADGE, ogsi.TerminationTime(after=from_now(600)))),
    ]:
        with pytest.raises(fault):
            add(wire, *arguments)
    assert entries_of(wire, member) == []


def test_what_remove_refuses(wire):
    for expression, fault in [
        ("<s:matchAll/>", "extensibilityNotSupportedFault"),
        ("<ogsi:matchByLocatorEquivalence><s:x/></ogsi:matchByLocatorEquivalence>", "extensibilityTypeFault"),
        ("<ogsi:matchByLocatorEquivalence/>", "matchFailedFault"),
    ]:
        body = f"<ogsi:remove><ogsi:matchExpression>{expression}</ogsi:matchExpression></ogsi:remove>"
        assert wire.send(body, "Club").fault == fault
    with pytest.raises(ogsi.RemoveFailed, match="as long as its member"):
        remove(wire, wire.counter(), group="Registry")


def test_a_handle_may_be_labelled_with_its_base_type_as_axis_does(wire):
    handle = '<ogsi:handle xmlns:x="http://www.w3.org/2001/XMLSchema" xsi:type="x:anyURI">urn:a</ogsi:handle>'
    add = f"<ogsi:serviceLocator>{handle}</ogsi:serviceLocator><ogsi:content><s:motto/></ogsi:content>"
    assert wire.send(f"<ogsi:add>{add}</ogsi:add>", "Registry").status == 200
    locator = f"<ogsi:locator>{handle}</ogsi:locator>"
    match = f"<ogsi:matchByLocatorEquivalence>{locator}</ogsi:matchByLocatorEquivalence>"
    remove = f"<ogsi:remove><ogsi:matchExpression>{match}</ogsi:matchExpression></ogsi:remove>"
    assert wire.send(remove, "Registry").status == 200


def test_zeep_adds_and_removes(wire):
    registry = wire.zeep("Registry")
    member = {"handle": [uuid.uuid4().urn], "interface": [etree.QName("urn:example:x", "Printer")]}
    added = registry.service.add(member, {"_value_1": etree.Element("{urn:example:x}room", floor="2")})
    entry = added.serviceLocator.handle[0].split("/", 3)[3]
    assert wire.data(entry, OGSI["content"], ogsi.EntryContent)[0].values[0].element().get("floor") == "2"
    match = registry.get_element(OGSI["matchByLocatorEquivalence"].tag)
    registry.service.remove({"_value_1": zeep.xsd.AnyObject(match, match([member]))})
    assert not wire.exists(entry)
