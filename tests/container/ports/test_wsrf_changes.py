"""WS-ResourceProperties: changing."""

import pytest
from lxml import etree
from zeep.xsd import AnyObject

from gridcontainer.messages.wsa import ANONYMOUS
from gridcontainer.soap import OGSI
from tests.container.ports.test_wsrf_properties import DOCUMENT, values_in
from tests.container.sample.messages import SAMPLE
from tests.container.wire import path_of

UNTOUCHED = {"value": [7], "label": [], "note": []}


def insert(values):
    return f"<wsrf-rp:Insert>{values}</wsrf-rp:Insert>"


def update(values):
    return f"<wsrf-rp:Update>{values}</wsrf-rp:Update>"


def delete(name):
    return f'<wsrf-rp:Delete ResourceProperty="{name}"/>'


def together(*changes):
    return f"<wsrf-rp:SetResourceProperties>{''.join(changes)}</wsrf-rp:SetResourceProperties>"


def alone(change):
    operation = f"{change[1:15]}ResourceProperties"
    return f"<{operation}>{change}</{operation}>"


def put(document):
    text = etree.tostring(document, encoding="unicode")
    return f"<wsrf-rp:PutResourcePropertyDocument>{text}</wsrf-rp:PutResourcePropertyDocument>"


def state(wire, path):
    """Read in the other dialect."""
    return {name: wire.data(path, SAMPLE[name], int if name == "value" else str) for name in UNTOUCHED}


def failure_in(reply):
    (failure,) = reply.root.iter("{*}ResourcePropertyChangeFailure")
    current, requested = (failure.findall(f"{{*}}{part}Value/*") for part in ("Current", "Requested"))
    return failure.get("Restored"), [item.text for item in current], [item.text for item in requested]


def test_insert_update_and_delete(wire, counter):
    for change, expected in [
        (insert("<s:label>a</s:label>"), {"label": ["a"]}),
        (insert("<s:label>b</s:label>"), {"label": ["a", "b"]}),
        (update("<s:label>c</s:label>"), {"label": ["c"]}),
        (delete("s:label"), {}),
        (insert("<s:note>a</s:note>"), {"note": ["a"]}),
        (update("<s:note>a</s:note><s:note>b</s:note>"), {"note": ["a", "b"]}),
    ]:
        assert wire.send(alone(change), counter).status == 200
        assert state(wire, counter) == UNTOUCHED | expected


def test_set_makes_its_changes_in_order(wire, counter):
    label = "<s:label>{}</s:label>".format
    changes = insert(label("a")), delete("s:label"), update("<s:value>9</s:value>"), insert(label("b") * 2)
    assert wire.send(together(*changes), counter).status == 200
    assert state(wire, counter) == {"value": [9], "label": ["b", "b"], "note": []}


@pytest.mark.parametrize(
    ("change", "fault", "cause"),
    [
        (insert("<s:colour/>"), "InvalidResourcePropertyQNameFault", "no service data s:colour"),
        (update("<s:colour/>"), "InvalidResourcePropertyQNameFault", "no service data s:colour"),
        (delete("s:colour"), "InvalidResourcePropertyQNameFault", "no service data s:colour"),
        (insert("<s:unit>x</s:unit>"), "UnableToModifyResourcePropertyFault", "is constant"),
        (
            update('<wsrf-rl:TerminationTime xsi:nil="1"/>'),
            "UnableToModifyResourcePropertyFault",
            "not modif",
        ),
        (delete("s:note"), "UnableToModifyResourcePropertyFault", "is extendable"),
        (insert("<s:value>8</s:value>"), "InvalidModificationFault", "at most 1"),
        (update("<s:value>many</s:value>"), "InvalidModificationFault", "'many'"),
        (update("<s:value>1</s:value><s:label/>"), "InvalidModificationFault", "for one property"),
        (delete("s:value"), "InvalidModificationFault", "at least 1"),
    ],
    ids=range(10),
)
def test_a_refused_change_undoes_the_whole_request(wire, counter, change, fault, cause):
    for body in alone(change), together(insert("<s:label>a</s:label>"), change):
        reply = wire.send(body, counter)
        assert reply.fault == fault
        assert cause in reply.reason
    assert state(wire, counter) == UNTOUCHED


def test_a_value_that_the_service_refuses_is_the_operations_own_fault(wire):
    path = path_of(wire.counter(start=7, pinned=True))
    wire.send(alone(insert("<s:label>a</s:label>")), path)
    negative = update("<s:value>-1</s:value>")
    for body, fault, current, requested in [
        (alone(insert("<s:label>b</s:label>")), "InsertResourcePropertiesRequestFailedFault", ["a"], ["b"]),
        (alone(negative), "UpdateResourcePropertiesRequestFailedFault", ["7"], ["-1"]),
        (alone(delete("s:label")), "DeleteResourcePropertiesRequestFailedFault", ["a"], []),
        (together(insert("<s:note/>"), negative), "SetResourcePropertyRequestFailedFault", ["7"], ["-1"]),
    ]:
        reply = wire.send(body, path)
        assert (reply.fault, failure_in(reply)) == (fault, ("true", current, requested))
    assert state(wire, path) == UNTOUCHED | {"label": ["a"]}


def test_a_change_that_the_service_will_not_undo_is_reported(wire):
    path = path_of(wire.counter(start=7, pinned=True))
    reply = wire.send(together(insert("<s:label>a</s:label>"), update("<s:value>-1</s:value>")), path)
    assert failure_in(reply)[0] == "false"
    assert state(wire, path) == UNTOUCHED | {"label": ["a"]}


def test_a_request_has_a_limit_of_changes(wire, counter):
    assert "limit of 1,000 changes" in wire.send(together(delete("s:label") * 1001), counter).reason


def test_a_document_that_was_read_can_be_changed_and_put_back(wire, counter):
    wire.send(together(insert("<s:label>a</s:label>"), insert("<s:note>n</s:note>")), counter)
    (document,) = wire.send(DOCUMENT, counter).payload
    document.find("{*}value").text = "9"
    document.remove(document.find("{*}label"))
    document.find("{*}TerminationTime").text = "2001-01-01T00:00:00Z"
    (result,) = wire.send(put(document), counter).payload
    assert values_in(result)[:4] == [("value", "9"), ("goal", None), ("note", "n"), ("unit", "sheep")]
    assert not result.findtext("{*}TerminationTime").startswith("2001")
    assert state(wire, counter) == {"value": [9], "label": [], "note": ["n"]}


def test_a_constant_time_that_is_put_back_is_not_a_change(wire):
    consumer = f"<wsnt:ConsumerReference><wsa:Address>{ANONYMOUS}</wsa:Address></wsnt:ConsumerReference>"
    address = wire.send(f"<wsnt:Subscribe>{consumer}</wsnt:Subscribe>").texts("Address")[0]
    subscription = address.partition("/services/")[2]
    assert wire.send(put(wire.send(DOCUMENT, subscription).payload[0]), subscription).status == 200
    wire.send("<wsnt:Unsubscribe/>", subscription)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda document: setattr(document, "tag", "{urn:example:sample}other"), "root must be"),
        (lambda document: etree.SubElement(document, SAMPLE["colour"].tag), "no service data s:colour"),
        (lambda document: document.remove(document.find("{*}goal")), "at least 1"),
        (lambda document: setattr(document.find("{*}unit"), "text", "goats"), "s:unit is constant"),
        (lambda document: document.remove(document.find(OGSI["interface"].tag)), "interface is constant"),
        (lambda document: setattr(document.find("{*}value"), "text", "-1"), "cannot be negative"),
    ],
    ids=range(6),
)
def test_a_document_that_cannot_be_put_changes_nothing(wire, counter, spoil, cause):
    (document,) = wire.send(DOCUMENT, counter).payload
    document.insert(0, etree.Element(SAMPLE["label"].tag))
    spoil(document)
    reply = wire.send(put(document), counter)
    assert reply.fault == "UnableToPutResourcePropertyDocumentFault"
    assert cause in reply.reason
    assert state(wire, counter) == UNTOUCHED


def test_zeep_makes_every_kind_of_change(wire, counter):
    client = wire.zeep(counter)
    service, label = client.service, etree.QName(SAMPLE["label"].tag)

    def values(local, *items):
        return {"_value_1": [AnyObject(client.get_element(SAMPLE[local].tag), item) for item in items]}

    service.InsertResourceProperties(values("label", "a", "b"))
    service.UpdateResourceProperties(values("value", 8))
    assert state(wire, counter) == {"value": [8], "label": ["a", "b"], "note": []}
    service.DeleteResourceProperties({"ResourceProperty": label})
    service.SetResourceProperties(_value_1=[{"Insert": values("note", "n")}, {"Update": values("value", 9)}])
    assert state(wire, counter) == {"value": [9], "label": [], "note": ["n"]}
    (document,) = wire.send(DOCUMENT, counter).payload
    document.find("{*}value").text = "10"
    assert service.PutResourcePropertyDocument(document).value == 10
