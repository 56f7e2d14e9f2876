import pytest
from lxml import etree
from zeep.wsa import WsAddressingPlugin

from tests.container.wire import ECHO, PREFIXES, SOAP_11, SOAP_12

WSA, DRAFT = PREFIXES["wsa"], PREFIXES["wsa04"]
ACTION = "<wsa:Action>urn:example:sample#echo</wsa:Action>"
MESSAGE_ID = "<wsa:MessageID>urn:example:1</wsa:MessageID>"


def endpoint(header, address, parameter=""):
    parameters = f"<wsa:ReferenceParameters>{parameter}</wsa:ReferenceParameters>"
    return f"<wsa:{header}><wsa:Address>{address}</wsa:Address>{parameters}</wsa:{header}>"


@pytest.mark.parametrize("version", [SOAP_11, SOAP_12])
@pytest.mark.parametrize("prefix", ["wsa", "wsa04"])
def test_a_reply_relates_to_its_request_and_demands_nothing(wire, version, prefix):
    headers = ACTION.replace("<wsa:Action", '<wsa:Action e:mustUnderstand="1"') + MESSAGE_ID
    reply = wire.send(headers=headers.replace("wsa:", f"{prefix}:"), version=version)
    assert reply.texts("Action") == ["urn:example:sample#echoResponse"]
    assert reply.texts("RelatesTo") == ["urn:example:1"]
    assert reply.texts("MessageID")[0].startswith("urn:uuid:")
    assert reply.texts("To") == ([f"{DRAFT}/role/anonymous"] if prefix == "wsa04" else [])
    assert {etree.QName(header).namespace for header in reply.soap_headers} == {PREFIXES[prefix]}
    assert b"mustUnderstand" not in reply.body


def test_headers_sent_twice_are_accepted_while_they_agree(wire):
    headers = ACTION + "<wsa:To>urn:example:here</wsa:To>" + MESSAGE_ID
    reply = wire.send(headers=headers + headers.replace("example:1", "example:2"))
    assert (reply.texts("text"), reply.texts("RelatesTo")) == (["hello"], ["urn:example:1"])


def test_zeep_with_its_plug_in_twice(wire):
    client = wire.zeep("CounterFactory", plugins=[WsAddressingPlugin(), WsAddressingPlugin()])
    assert client.service.echo(["hello"]) == ["hello"]


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        (ACTION + "<wsa:Action>urn:other</wsa:Action>", "as urn:example:sample#echo and urn:other"),
        ("<wsa:To>urn:a</wsa:To><wsa:To>urn:b</wsa:To>", "wsa:To is given twice"),
        (endpoint("ReplyTo", "urn:example:elsewhere"), "ReplyTo must be anonymous"),
        (endpoint("FaultTo", "urn:example:elsewhere"), "FaultTo must be anonymous"),
    ],
    ids=["Action", "To", "ReplyTo", "FaultTo"],
)
def test_headers_that_cannot_be_honoured(wire, headers, cause):
    for version, code in (SOAP_11, "InvalidAddressingHeader"), (SOAP_12, "Sender/InvalidAddressingHeader"):
        reply = wire.send(headers=headers + MESSAGE_ID, version=version)
        assert reply.code == code
        assert cause in reply.reason
        assert (reply.texts("Action"), reply.texts("RelatesTo")) == ([f"{WSA}/fault"], ["urn:example:1"])
    assert wire.send(headers=headers.replace("wsa:", "wsa04:")).code == "InvalidMessageInformationHeader"


@pytest.mark.parametrize(("body", "expected"), [(ECHO, "for replies"), ("<s:unknown/>", "for faults")])
def test_reference_parameters_come_back_as_headers(wire, body, expected):
    headers = endpoint("ReplyTo", f"{WSA}/anonymous", "<s:key>for replies</s:key>")
    headers += endpoint("FaultTo", f"{WSA}/anonymous", "<s:key>for faults</s:key>")
    (key,) = wire.send(body, headers=headers).root.iter("{*}key")
    assert (key.text, key.get(f"{{{WSA}}}IsReferenceParameter")) == (expected, "true")
