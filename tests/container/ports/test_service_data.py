import time
from importlib import metadata

import pytest
from lxml import etree
from zeep.xsd import AnyObject

from gridcontainer.messages import ogsi
from gridcontainer.soap import CORE, OGSI, WSRF_SG, Instant, QName
from tests.container.sample.messages import SAMPLE
from tests.container.wire import PREFIXES, extension, path_of


def find(wire, to, expression):
    query = f"<ogsi:queryExpression>{expression}</ogsi:queryExpression>"
    return wire.send(f"<ogsi:findServiceData>{query}</ogsi:findServiceData>", to)


def names(element, *items):
    return f"<ogsi:{element}>{''.join(f'<ogsi:name>{item}</ogsi:name>' for item in items)}</ogsi:{element}>"


def update(wire, to, expression):
    change = f"<ogsi:updateExpression>{expression}</ogsi:updateExpression>"
    return wire.send(f"<ogsi:setServiceData>{change}</ogsi:setServiceData>", to)


def assign(*values):
    return f"<ogsi:setByServiceDataNames>{''.join(values)}</ogsi:setByServiceDataNames>"


def delete(*items):
    return names("deleteByServiceDataNames", *items)


def test_the_elements_of_every_grid_service(wire):
    locator = wire.counter()
    path = path_of(locator)
    assert wire.data(path, OGSI["interface"], QName)[:2] == [SAMPLE["Counter"], OGSI["GridService"]]
    assert [name.local for name in wire.data(path, OGSI["serviceDataName"], QName)][:13] == [
        *("value", "goal", "label", "note", "unit", "interface", "serviceDataName", "factoryLocator"),
        *("gridServiceHandle", "gridServiceReference", "findServiceDataExtensibility"),
        *("setServiceDataExtensibility", "terminationTime"),
    ]
    assert wire.data(path, OGSI["gridServiceHandle"], str) == list(locator.handles)
    (reference,) = wire.data(path, OGSI["gridServiceReference"], ogsi.Reference)
    assert reference.address == f"{wire.pool.url}/services/{path}"
    (factory,) = wire.data(path, OGSI["factoryLocator"], ogsi.Locator)
    assert path_of(factory) == "CounterFactory"
    assert wire.data("CounterFactory", OGSI["factoryLocator"], ogsi.Locator) == [None]
    for name, inputs in {
        "findServiceDataExtensibility": ["queryByServiceDataNames"],
        "setServiceDataExtensibility": ["setByServiceDataNames", "deleteByServiceDataNames"],
    }.items():
        found = wire.data(path, OGSI[name], ogsi.OperationExtensibility)
        assert [item.input_element for item in found] == [OGSI[local] for local in inputs]


@pytest.mark.parametrize(
    "path", ["Master", "Registry", "HandleResolver", "CounterFactory", "Club", "RegistryEntry/Master"]
)
def test_every_element_that_is_listed_can_be_read_at_once(wire, path):
    listed = wire.data(path, OGSI["serviceDataName"], QName)
    result = wire.call(path, ogsi.FindServiceData(extension(ogsi.QueryByServiceDataNames(tuple(listed)))))
    found = {value.name for value in result.result.value.decode(ogsi.ServiceDataValues).values}
    may_be_empty = {
        OGSI["entry"],
        WSRF_SG["Entry"],
        OGSI["addExtensibility"],
        SAMPLE["news"],
        CORE["settingsWarning"],
        CORE["joinError"],
    }
    assert set(listed) - may_be_empty <= found <= set(listed)


def test_the_master_describes_its_process(wire):
    assert wire.data("Master", CORE["processId"], int) == [wire.pool.home.address().pid]
    (container_id,) = wire.data("Master", CORE["containerId"], str)
    assert wire.data("Master", OGSI["gridServiceHandle"], str) == [f"gsh://{container_id}/Master"]
    assert time.time() - 3600 < wire.data("Master", CORE["startTime"], Instant)[0] < time.time()
    assert wire.data("Master", CORE["version"], str) == [metadata.version("gridcontainer")]


def test_values_come_in_the_order_asked_and_once_each(wire, counter):
    reply = find(wire, counter, names("queryByServiceDataNames", "s:unit", "s:label", "s:value", "s:unit"))
    (values,) = reply.payload[0]
    assert etree.QName(values).localname == "serviceDataValues"
    assert [(etree.QName(item).localname, item.text) for item in values] == [
        ("unit", "sheep"),
        ("value", "7"),
    ]
    assert len(find(wire, counter, names("queryByServiceDataNames")).payload[0][0]) == 0


@pytest.mark.parametrize(
    ("expression", "fault", "cause"),
    [
        (names("queryByServiceDataNames", "s:value", "s:colour"), "targetInvalidFault", "s:colour"),
        (names("queryByServiceDataNames", "value"), "targetInvalidFault", "no service data value"),
        ("<s:queryByXPath/>", "extensibilityNotSupportedFault", "takes ogsi:queryByServiceDataNames"),
        (names("queryByServiceDataNames", "no:value"), "extensibilityTypeFault", "'no:value'"),
        (names("queryByServiceDataNames", "<s:x/>"), "extensibilityTypeFault", "DataNames/name"),
        ("", "fault/InvalidRequestFaultType", "findServiceData/queryExpression"),
    ],
    ids=range(6),
)
def test_a_query_that_cannot_be_answered(wire, counter, expression, fault, cause):
    reply = find(wire, counter, expression)
    assert reply.fault == fault
    assert cause in reply.reason


def test_setting_replaces_what_is_mutable_and_extends_what_is_extendable(wire, counter):
    for word in "ab":
        values = f"<s:label>{word}</s:label><s:value>9</s:value><s:note>{word}</s:note><s:label>z</s:label>"
        reply = update(wire, counter, assign(values))
        assert [len(values) for values in reply.root.iter("{*}serviceDataValues")] == [0]
    assert wire.data(counter, SAMPLE["value"], int) == [9]
    assert wire.data(counter, SAMPLE["label"], str) == ["b", "z"]
    assert wire.data(counter, SAMPLE["note"], str) == ["a", "b"]
    assert update(wire, counter, delete("s:label")).status == 200
    assert wire.data(counter, SAMPLE["label"], str) == []


def test_a_nillable_element_can_be_set_to_nil(wire, counter):
    for value, expected in ("<s:goal>3</s:goal>", 3), ('<s:goal xsi:nil="true"/>', None):
        assert update(wire, counter, assign(value)).status == 200
        assert wire.data(counter, SAMPLE["goal"], int) == [expected]


@pytest.mark.parametrize(
    ("expression", "fault", "cause"),
    [
        ("<s:setByXPath/>", "extensibilityNotSupportedFault", "or ogsi:deleteByServiceDataNames"),
        (assign("text"), "extensibilityTypeFault", "Character content"),
        (assign("<s:colour/>"), "fault/TargetInvalidFaultType", "no service data s:colour"),
        (assign("<ogsi:terminationTime/>"), "modifiabilityViolationFault", "is not modifiable"),
        (delete("ogsi:gridServiceHandle"), "modifiabilityViolationFault", "is not modifiable"),
        (assign("<s:unit>goats</s:unit>"), "mutabilityViolationFault", "s:unit is constant"),
        (delete("s:note"), "mutabilityViolationFault", "s:note is extendable"),
        (assign("<s:value>many</s:value>"), "typeViolationFault", "'many'"),
        (assign('<s:value xsi:nil="true"/>'), "typeViolationFault", "not 'nillable'"),
        (assign("<s:value>1</s:value>" * 2), "cardinalityViolationFault", "2 values, and takes at most 1"),
        (assign("<s:note/>" * 4), "cardinalityViolationFault", "at most 3"),
        (delete("s:value"), "cardinalityViolationFault", "at least 1"),
        (assign("<s:value>-1</s:value>"), "incorrectValueFault", "s:value: it cannot be negative"),
    ],
    ids=range(13),
)
def test_a_refused_update_changes_nothing(wire, counter, expression, fault, cause):
    reply = update(wire, counter, expression)
    assert reply.fault == fault
    assert cause in reply.reason
    assert wire.data(counter, SAMPLE["value"], int) == [7]
    assert wire.data(counter, SAMPLE["note"], str) == []


def test_a_mixed_outcome_names_what_failed_and_keeps_the_rest(wire, counter):
    reply = update(wire, counter, assign("<s:unit>x</s:unit><s:value>8</s:value><s:goal>x</s:goal>"))
    assert (reply.fault, reply.texts("name")) == ("partialFailureFault", ["s:unit", "s:goal"])
    assert wire.data(counter, SAMPLE["value"], int) == [8]


def test_zeep_reads_and_sets_service_data(wire, counter):
    client = wire.zeep(counter)

    def element(prefix, local, *arguments, **fields):
        declared = client.get_element(f"{{{PREFIXES[prefix]}}}{local}")
        return AnyObject(declared, declared(*arguments, **fields))

    change = element("ogsi", "setByServiceDataNames", _value_1=[element("s", "value", 11)])
    client.service.setServiceData({"_value_1": change})
    wanted = [etree.QName(PREFIXES["s"], "value"), etree.QName(PREFIXES["ogsi"], "terminationTime")]
    result = client.service.findServiceData({"_value_1": element("ogsi", "queryByServiceDataNames", wanted)})
    value, termination = result._value_1
    assert value == 11
    assert termination.after == termination.before != "infinity"
