import pytest
from lxml import etree

from tests.container.wire import ECHO, MEDIA_TYPES, SOAP_11, SOAP_12, envelope, path_of

STRANGER = '<x:Ticket xmlns:x="urn:example:x" {}/>'


@pytest.mark.parametrize("version", [SOAP_11, SOAP_12], ids=["1.1", "1.2"])
def test_the_reply_is_in_the_version_of_the_request(wire, version):
    # The envelope decides, even when the media type is the other version's.
    for media_type in MEDIA_TYPES.values():
        reply = wire.post(envelope(version=version), headers={"Content-Type": media_type})
        assert (reply.status, reply.texts("text"), reply.soap_headers) == (200, ["hello"], [])
        assert reply.root.tag == f"{{{version}}}Envelope"
        assert reply.headers["Content-Type"] == f"{MEDIA_TYPES[version]}; charset=utf-8"


@pytest.mark.parametrize("action", [None, '""', '"urn:example:sample#echo"', '"something else"'])
def test_the_body_element_chooses_the_operation(wire, action):
    assert wire.post(envelope(), headers={"SOAPAction": action}).texts("text") == ["hello"]


@pytest.mark.parametrize(("version", "status", "code"), [(SOAP_11, 500, "Client"), (SOAP_12, 400, "Sender")])
def test_a_fault_of_the_sender_is_typed_and_names_its_origin(wire, version, status, code):
    counter = wire.counter(start=2)
    path = path_of(counter)
    reply = wire.send("<s:increment><s:by>-3</s:by></s:increment>", path, version=version)
    assert (reply.status, reply.code, reply.fault) == (status, code, "belowZeroFault")
    assert [reply.reason] == reply.texts("description") == ["2 is less than 3"]
    assert reply.texts("handle") == list(counter.handles)


def test_a_bug_in_a_service_is_logged_and_not_shown(wire):
    for version, code in (SOAP_11, "Server"), (SOAP_12, "Receiver"):
        reply = wire.send("<s:crash/>", version=version)
        assert (reply.status, reply.code, reply.fault) == (500, code, "fault")
        assert b"a secret" not in reply.body
    log = wire.pool.home.log.read_text()
    assert log.count("Traceback") == log.count("KeyError: 'a secret'") == 2
    wire.pool.home.log.write_text("")


def test_an_undeclared_fault_travels_as_a_subtype_of_a_declared_one(wire):
    assert wire.send("<ogsi:destroy><s:x/></ogsi:destroy>").fault == "fault/InvalidRequestFaultType"
    assert wire.send("<s:echo><s:x/></s:echo>").fault == "invalidRequestFault"
    reply = wire.send(to="Counter/nobody")
    assert (reply.code, reply.fault) == ("Client", "fault/NoSuchServiceFaultType")


def test_an_unknown_version_is_told_which_are_supported(wire):
    reply = wire.post(envelope().replace(SOAP_11, "urn:example:soap3"))
    assert (reply.status, reply.code) == (500, "VersionMismatch")
    (upgrade,) = reply.soap_headers
    assert upgrade.tag == f"{{{SOAP_12}}}Upgrade"
    assert [item.nsmap[item.get("qname").partition(":")[0]] for item in upgrade] == [SOAP_12, SOAP_11]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("", "not well-formed XML"),
        (envelope("\n<s:echo>\n</s:oops>"), "line 3"),
        ("<echo/>", "expected a SOAP 1.1 or 1.2 Envelope, not echo"),
        (envelope(""), "one element, not 0"),
        (envelope(ECHO * 2), "one element, not 2"),
        (envelope().replace("e:Body", "Body"), "a Body in its own namespace"),
        (envelope().replace("</e:Body>", "</e:Body><e:Header/>"), "after any Header"),
        (envelope().replace("</e:Body>", "</e:Body><e:Body/>"), "a Body in its own namespace"),
        (envelope("<Echo/>"), "no operation that takes Echo; did you mean {urn:example:sample}echo?"),
        (envelope(headers=STRANGER.format('e:mustUnderstand="yes"')), "must be 1 or 0, not 'yes'"),
    ],
    ids=range(10),
)
def test_a_malformed_envelope_is_refused_with_the_cause(wire, message, cause):
    reply = wire.post(message)
    assert (reply.code, reply.fault) == ("Client", "invalidRequestFault")
    assert cause in reply.reason


@pytest.mark.parametrize(
    ("version", "attributes", "refused"),
    [
        (SOAP_11, "", False),
        (SOAP_11, 'e:mustUnderstand="0"', False),
        (SOAP_11, 'e:mustUnderstand="1"', True),
        (SOAP_11, 'e:mustUnderstand="1" e:actor="http://schemas.xmlsoap.org/soap/actor/next"', True),
        (SOAP_11, 'e:mustUnderstand="1" e:actor="urn:example:gateway"', False),
        (SOAP_11, 'mustUnderstand="1"', False),
        (SOAP_12, 'e:mustUnderstand="false"', False),
        (SOAP_12, 'e:mustUnderstand=" true "', True),
        (SOAP_12, f'e:mustUnderstand="1" e:role="{SOAP_12}/role/next"', True),
        (SOAP_12, f'e:mustUnderstand="1" e:role=" {SOAP_12}/role/ultimateReceiver "', True),
        (SOAP_12, f'e:mustUnderstand="1" e:role="{SOAP_12}/role/none"', False),
        (SOAP_12, 'e:mustUnderstand="1" e:role="urn:example:gateway"', False),
    ],
)
def test_a_mandatory_header_for_us_stops_the_operation(wire, version, attributes, refused):
    path = path_of(wire.counter())
    increment = "<s:increment><s:by>1</s:by></s:increment>"
    reply = wire.send(increment, path, STRANGER.format(attributes), version)
    assert (reply.status, reply.code) == ((500, "MustUnderstand") if refused else (200, ""))
    assert wire.send(increment, path).texts("value") == ["1" if refused else "2"]


def test_soap_12_names_each_header_that_is_not_understood(wire):
    headers = STRANGER.format('e:mustUnderstand="1"') + '<s:Other e:mustUnderstand="1"/>'
    reply = wire.send(headers=headers, version=SOAP_12)
    assert {header.tag for header in reply.soap_headers} == {f"{{{SOAP_12}}}NotUnderstood"}
    names = [(header, *header.get("qname").split(":")) for header in reply.soap_headers]
    assert [etree.QName(header.nsmap[prefix], local).text for header, prefix, local in names] == [
        "{urn:example:x}Ticket",
        "{urn:example:sample}Other",
    ]
    assert reply.detail is None
