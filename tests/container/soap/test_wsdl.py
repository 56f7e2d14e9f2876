import logging
import warnings
from urllib.parse import urljoin, urlsplit

import pytest
import zeep

from tests.container.wire import path_of

ANONYMOUS = {"Authorization": None}
PERSISTENT = ["Registry", "HandleResolver", "Master", "CounterFactory", "Club"]


def imports(wire, path, ancestors=()):
    """Fetch a document and all that it imports. Yields each schema's namespace and path."""
    assert path not in ancestors, "the imports form a cycle"
    reply = wire.http("GET", path, headers=ANONYMOUS)
    assert (reply.status, reply.headers.get_content_type()) == (200, "text/xml")
    if ancestors:
        yield reply.root.get("targetNamespace"), path
    for element in reply.root.iter("{*}import", "{*}include"):
        url = urljoin(wire.pool.url + path, element.get("schemaLocation") or element.get("location"))
        assert url.startswith(f"{wire.pool.url}/")
        found = list(imports(wire, urlsplit(url).path, (*ancestors, path)))
        assert found[0][0] == element.get("namespace")
        yield from found


@pytest.mark.parametrize("name", [*PERSISTENT, "a transient one"])
def test_every_import_is_served_and_zeep_has_no_complaint(wire, name, caplog):
    path = name if name in PERSISTENT else path_of(wire.counter())
    schemas = set(imports(wire, f"/services/{path}?wsdl"))
    assert len(dict(schemas)) == len(schemas) >= 3, "one file for each namespace"
    with warnings.catch_warnings(action="error"), caplog.at_level(logging.WARNING):
        client = wire.zeep(path)
    assert caplog.records == []
    (service,) = client.wsdl.services.values()
    bindings = [type(port.binding).__name__ for port in service.ports.values()]
    assert bindings == ["Soap11Binding"]


def test_the_wsdl_is_flat_document_literal_and_declares_service_data(wire):
    root = wire.http("GET", f"/services/{path_of(wire.counter())}?WSDL").root
    (port_type,) = root.findall("{http://schemas.xmlsoap.org/wsdl/}portType")
    assert [operation.get("name") for operation in port_type][:6] == [
        "increment",
        "findServiceData",
        "setServiceData",
        "requestTerminationAfter",
        "requestTerminationBefore",
        "destroy",
    ]
    # wsimport warns of any other extension here, and without this one fails on Registry and Scheduler.
    (extension,) = (child for child in root if not child.tag.startswith("{http://schemas.xmlsoap.org/wsdl/}"))
    assert extension.findtext("{http://java.sun.com/xml/ns/jaxws}enableWrapperStyle") == "false"
    assert (set(root.xpath("//@style")), set(root.xpath("//@use"))) == ({"document"}, {"literal"})
    assert dict(root.find(".//{*}serviceData[@name='note']").attrib) == {
        "name": "note",
        "type": "xsd:string",
        "minOccurs": "0",
        "maxOccurs": "3",
        "mutability": "extendable",
        "modifiable": "true",
        "nillable": "false",
    }


@pytest.mark.parametrize(("query", "binding"), [("wsdl", "Soap11Binding"), ("wsdl=soap12", "Soap12Binding")])
def test_zeep_calls_either_binding_and_reads_a_typed_fault(wire, query, binding):
    client = wire.zeep(path_of(wire.counter(start=40)), query)
    assert [type(item).__name__ for item in client.wsdl.bindings.values()] == [binding]
    counter = client.service
    assert counter.increment(2).value == 42
    with pytest.raises(zeep.exceptions.Fault, match="42 is less than 50") as caught:
        counter.increment(-50)
    (detail,) = caught.value.detail
    assert detail.tag == "{urn:example:sample}belowZeroFault"
    assert client.wsdl.types.deserialize(detail).description == ["42 is less than 50"]
