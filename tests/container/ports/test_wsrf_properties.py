"""WS-ResourceProperties: reading and querying."""

import time

import psutil
import pytest
import zeep
from lxml import etree

from gridcontainer.queries import XPATH
from gridcontainer.soap import OGSI, QName
from tests.container.sample.messages import SAMPLE, Increment
from tests.container.wire import PREFIXES, SOAP_12, envelope, path_of, seconds
from tests.pool import eventually, is_alive

CLASSAD = "urn:gridcontainer:condor:1:classad"
DOCUMENT = "<wsrf-rp:GetResourcePropertyDocument/>"


def get(name):
    return f"<wsrf-rp:GetResourceProperty>{name}</wsrf-rp:GetResourceProperty>"


def get_several(*names):
    items = "".join(f"<wsrf-rp:ResourceProperty>{name}</wsrf-rp:ResourceProperty>" for name in names)
    return f"<wsrf-rp:GetMultipleResourceProperties>{items}</wsrf-rp:GetMultipleResourceProperties>"


def query(text, dialect=XPATH):
    expression = f'<wsrf-rp:QueryExpression Dialect="{dialect}">{text}</wsrf-rp:QueryExpression>'
    return f"<wsrf-rp:QueryResourceProperties>{expression}</wsrf-rp:QueryResourceProperties>"


def values_in(element):
    return [(etree.QName(child).localname, child.text) for child in element]


def test_properties_are_the_service_data(wire, counter):
    wire.call(counter, Increment(1))
    assert values_in(wire.send(get("s:value"), counter).payload) == [("value", "8")]
    assert values_in(wire.send(get("s:label"), counter).payload) == []
    assert wire.send(get("ogsi:gridServiceHandle"), counter).payload[0].text.endswith(counter)
    reply = wire.send(get_several("s:unit", "s:label", "s:value", "wsrf-rl:CurrentTime"), counter)
    unit, value, (_, now) = values_in(reply.payload)
    assert (unit, value) == (("unit", "sheep"), ("value", "8"))
    assert seconds(now) == pytest.approx(time.time(), abs=20)


@pytest.mark.parametrize("name", [" s:value\n", "{urn:example:sample}value"])
def test_a_name_may_be_spelt_as_stubs_can(wire, counter, name):
    for body in get(name), get_several(name, "s:label"):
        assert values_in(wire.send(body, counter).payload) == [("value", "7")]
        undeclared = envelope(body.replace(name, "s:value")).replace(' xmlns:s="urn:example:sample"', "")
        assert values_in(wire.post(undeclared, counter).payload) == [("value", "7")]


def test_an_undeclared_prefix_may_stand_for_the_default_namespace(wire):
    uri = PREFIXES["wsrf-rp"]
    body = f'<GetResourceProperty xmlns="{uri}">wsrf-rp:QueryExpressionDialect</GetResourceProperty>'
    message = envelope(body).replace(f' xmlns:wsrf-rp="{uri}"', "")
    assert wire.post(message).payload[0].text == XPATH


@pytest.mark.parametrize("name", ["", "{", "{}", "{urn:a}", "s:", "nowhere:value", "{urn:a}1"])
def test_what_is_not_a_name_is_refused(wire, name):
    assert "breaks its schema" in wire.send(get(name)).reason


@pytest.mark.parametrize("body", [get("value"), get_several("s:unit", "s:Value")], ids=["one", "several"])
def test_an_unknown_property_is_told_its_namesake(wire, counter, body):
    reply = wire.send(body, counter)
    assert reply.fault == "InvalidResourcePropertyQNameFault"
    assert reply.reason.endswith("did you mean {urn:example:sample}value?")


@pytest.mark.parametrize("path", ["Master", "Registry", "CounterFactory", "Club", "RegistryEntry/Master"])
def test_the_document_is_the_one_that_the_wsdl_declares(wire, path):
    (document,) = wire.send(DOCUMENT, path).payload
    port_type = wire.http("GET", f"/services/{path}?wsdl").root.find("{*}portType")
    declared = port_type.get(f"{{{PREFIXES['wsrf-rp']}}}ResourceProperties")
    assert QName.from_tag(document.tag) == QName.from_text(declared, port_type.nsmap)
    listed = [name.tag for name in wire.data(path, OGSI["serviceDataName"], QName)]
    found = list(dict.fromkeys(child.tag for child in document))
    assert found == [tag for tag in listed if tag in found]
    assert {OGSI["interface"].tag, f"{{{PREFIXES['wsrf-rl']}}}TerminationTime"} <= set(found)


def test_a_fault_is_a_base_fault_with_the_standard_action(wire, counter):
    headers = "<wsa:Action>urn:example:any</wsa:Action>"
    reply = wire.send(get("s:value"), counter, headers)
    action = "http://docs.oasis-open.org/wsrf/rpw-2/GetResourceProperty/GetResourcePropertyResponse"
    assert reply.texts("Action") == [action]
    reply = wire.send(get("s:colour"), counter, headers, SOAP_12)
    assert (reply.status, reply.texts("Action")) == (400, ["http://docs.oasis-open.org/wsrf/fault"])
    assert reply.texts("Description") == [reply.reason]
    assert reply.texts("Address") == [f"{wire.pool.url}/services/{counter}"]
    assert seconds(reply.texts("Timestamp")[0]) == pytest.approx(time.time(), abs=20)
    reply = wire.send(get_several(), counter)
    assert (reply.fault, reply.texts("ErrorCode")) == (
        "BaseFault",
        [f"{{{PREFIXES['gc']}}}invalidRequestFault"],
    )


@pytest.mark.parametrize(
    ("text", "dialect", "bare", "kind"),
    [
        ("/*/s:value > 5", XPATH, "true", "boolean"),
        ("s:value * 2", XPATH, "14", "number"),
        ("//s:unit/text()", XPATH, "sheep", "string"),
        ('value == 7 &amp;&amp; unit == "sheep" &amp;&amp; size(label) == 0', CLASSAD, "true", "boolean"),
        ("TerminationTime > time()", CLASSAD, "true", "boolean"),
        ("goal", CLASSAD, "undefined", "expression"),
        ("s:label", XPATH, None, "empty"),
    ],
)
def test_a_value_comes_as_text_and_as_an_element(wire, counter, text, dialect, bare, kind):
    result = wire.send(query(text, dialect), counter).payload
    assert (result.text, [(item.get("type"), item.get("value")) for item in result]) == (bare, [(kind, bare)])


def test_xpath_selects_elements_with_the_prefixes_of_the_request(wire, counter):
    body = query("s:unit | ogsi:value").replace("Dialect", 'xmlns:ogsi="urn:example:sample" Dialect')
    assert values_in(wire.send(body, counter).payload) == [("value", "7"), ("unit", "sheep")]
    (interface,) = wire.send(query("ogsi:interface[1]"), counter).payload
    assert QName.from_text(interface.text, interface.nsmap) == SAMPLE["Counter"]
    dialects = wire.send(get("wsrf-rp:QueryExpressionDialect"), counter).texts("QueryExpressionDialect")
    assert dialects == [XPATH, CLASSAD]


@pytest.mark.parametrize(
    ("body", "fault", "cause"),
    [
        (query("1", "urn:example:sql"), "UnknownQueryExpressionDialectFault", XPATH),
        (query("<s:select/>", "urn:example:xml"), "UnknownQueryExpressionDialectFault", CLASSAD),
        (query("1").replace(f' Dialect="{XPATH}"', ""), "UnknownQueryExpressionDialectFault", XPATH),
        (query("s:value["), "InvalidQueryExpressionFault", "not an XPath"),
        (query("nowhere:value"), "InvalidQueryExpressionFault", "prefix"),
        (query("value ==", CLASSAD), "InvalidQueryExpressionFault", "column"),
        (query("count(1)"), "QueryEvaluationErrorFault", "Invalid type"),
        (query("value / 0", CLASSAD), "QueryEvaluationErrorFault", "error"),
    ],
    ids=range(8),
)
def test_a_query_that_cannot_be_answered(wire, counter, body, fault, cause):
    reply = wire.send(body, counter)
    assert reply.fault == fault
    assert cause in reply.reason


def test_a_worker_is_replaced_when_lost_and_ends_with_a_killed_container(own):
    container = psutil.Process(own.up().pool.home.address().pid)
    assert container.children() == []
    for _ in range(2):
        assert own.send(query("1 + 1"), "Master").payload.text == "2"
        (worker,) = container.children()
        worker.kill()
        eventually(lambda: not container.children())
    own.send(query("1"), "Master")
    (worker,) = container.children()
    own.pool.kill()
    eventually(lambda: not is_alive(worker.pid))


def test_zeep_reads_and_queries(wire, counter):
    service = wire.zeep(counter).service
    value, unit = (etree.QName(SAMPLE[local].tag) for local in ("value", "unit"))
    assert service.GetResourceProperty(value) == service.GetResourceProperty("s:value") == [7]
    assert service.GetMultipleResourceProperties([value, unit]) == [7, "sheep"]
    document = service.GetResourcePropertyDocument()
    assert (document.value, document.unit, document.label) == (7, "sheep", [])
    assert service.QueryResourceProperties({"_value_1": "s:value", "Dialect": XPATH}) == [7]
    (result,) = service.QueryResourceProperties({"_value_1": "value + 1", "Dialect": CLASSAD})
    assert (result.type, result.value) == ("number", "8")
    with pytest.raises(zeep.exceptions.Fault, match="no service data s:colour"):
        service.GetResourceProperty("s:colour")


def test_a_locator_lists_the_port_types_of_both_dialects(wire):
    locator = wire.counter()
    assert wire.data(path_of(locator), OGSI["interface"], QName) == list(locator.interfaces)
    assert (
        QName("http://docs.oasis-open.org/wsrf/rlw-2", "ScheduledResourceTermination") in locator.interfaces
    )
