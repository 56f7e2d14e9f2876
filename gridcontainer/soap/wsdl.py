"""Composes the flattened, document/literal WSDL 1.1 that stub generators read.

A document has one binding, because Axis 1.4 fails on a SOAP 1.2 binding and wsimport warns of it.
"""

import math

from lxml import etree

from gridcontainer.soap._codec import AnyElement
from gridcontainer.soap._names import (
    CORE,
    GWSDL,
    JAXWS,
    SD,
    WSDL,
    WSDL_SOAP_11,
    WSDL_SOAP_12,
    WSRF_RP,
    XSD,
    Namespace,
    Prefixes,
    QName,
)
from gridcontainer.soap._xml import Element, declarations, parse_xml, quote
from gridcontainer.soap.contracts import Contracts, Interface, OperationContract, ServiceDataContract

_HTTP = "http://schemas.xmlsoap.org/soap/http"
_PROPERTIES = Namespace("gcp", "urn:gridcontainer:properties:1")


def properties_document(interface: QName) -> QName:
    """The root of an interface's resource properties document, which its WSDL declares."""
    return _PROPERTIES[f"{interface.local}Properties"]


def _add(parent: Element, tag: QName, /, **attributes: str) -> Element:
    return etree.SubElement(parent, tag.tag, attributes)


def _document(parent: Element, text: str) -> None:
    if text:
        _add(parent, WSDL["documentation"]).text = text


def _fault_name(element: QName) -> str:
    # The suffix keeps a generated exception class apart from the class for its detail.
    # The prefix keeps WSRF's AddRefusedFault apart from OGSI's addRefusedFault.
    return f"{'Wsrf' if element.oasis_style else ''}{element.local[0].upper()}{element.local[1:]}Message"


def compose_wsdl(
    contracts: Contracts, name: QName, address: str, schemas_url: str, *, soap_12: bool = False
) -> bytes:
    lineage = contracts.lineage(name)
    plain = lineage[0].plain
    soap, suffix = (WSDL_SOAP_12, "Soap12") if soap_12 else (WSDL_SOAP_11, "" if plain else "Soap")
    binding_name = name.local + suffix
    operations = [operation for interface in lineage for operation in interface.operations]
    faults = list(dict.fromkeys(fault for operation in operations for fault in operation.faults))
    prefixes = Prefixes()
    used = {element.namespace for element in (*faults, *(operation.input for operation in operations))}
    used |= {data.name.namespace for interface in lineage for data in interface.service_data}
    used |= {interface.name.namespace for interface in lineage} | (set() if plain else {SD.uri, CORE.uri})
    imports = {uri: f"{schemas_url}/{file}" for uri, file in contracts.schema_files.items() if uri in used}
    for namespace in (WSDL, XSD, *(() if plain else (GWSDL, SD, JAXWS, WSRF_RP, _PROPERTIES)), soap):
        prefixes.spell(namespace[""])
    for uri in (*(imports if plain else contracts.schema_files), *(one.name.namespace for one in lineage)):
        prefixes.spell(QName(uri, ""))

    def own(local: str) -> str:
        return prefixes.spell(QName(name.namespace, local))

    root = parse_xml(f"<wsdl:definitions{declarations(prefixes)}/>".encode())
    root.attrib.update({"name": name.local, "targetNamespace": name.namespace})
    _document(root, lineage[0].documentation)
    if not plain:
        # Otherwise wsimport makes each field a parameter, and fails on a keyword or a name also in the reply.
        _add(_add(root, JAXWS["bindings"]), JAXWS["enableWrapperStyle"]).text = "false"

    schema = _add(_add(root, WSDL["types"]), XSD["schema"], targetNamespace=_PROPERTIES.uri)
    if not plain:
        # In an annotation, since generators warn of unknown elements anywhere else.
        _describe_service_data(_add(_add(schema, XSD["annotation"]), XSD["appinfo"]), prefixes, lineage)
    for uri, location in imports.items():
        _add(schema, XSD["import"], namespace=uri, schemaLocation=location)

    def add_message(message: str, part: str, element: QName) -> None:
        parts = _add(root, WSDL["message"], name=message)
        _add(parts, WSDL["part"], name=part, element=prefixes.spell(element))

    for operation in operations:
        add_message(f"{operation.name}Request", "parameters", operation.input)
        if operation.output:
            add_message(f"{operation.name}Response", "parameters", operation.output)
    for fault in faults:
        add_message(_fault_name(fault), "fault", fault)

    port_type = _add(root, WSDL["portType"], name=f"{name.local}PortType")
    if not plain:
        _declare_properties(schema, prefixes, lineage)
        port_type.set(WSRF_RP["ResourceProperties"].tag, prefixes.spell(properties_document(name)))
    for operation in operations:
        element = _add(port_type, WSDL["operation"], name=operation.name)
        _document(element, operation.documentation)
        _add(element, WSDL["input"], message=own(f"{operation.name}Request"))
        if operation.output:
            _add(element, WSDL["output"], message=own(f"{operation.name}Response"))
        for fault in operation.faults:
            _add(element, WSDL["fault"], name=_fault_name(fault), message=own(_fault_name(fault)))

    binding = _add(root, WSDL["binding"], name=binding_name, type=own(f"{name.local}PortType"))
    _bind(binding, soap, operations, plain=plain)
    service = _add(root, WSDL["service"], name=name.local if plain else f"{name.local}Service")
    port = _add(service, WSDL["port"], name=binding_name, binding=own(binding_name))
    _add(port, soap["address"], location=address)
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True)


def _bind(binding: Element, soap: Namespace, operations: list[OperationContract], *, plain: bool) -> None:
    _add(binding, soap["binding"], style="document", transport=_HTTP)
    for operation in operations:
        element = _add(binding, WSDL["operation"], name=operation.name)
        _add(element, soap["operation"], soapAction="" if plain else operation.action)
        for direction in ("input", "output") if operation.output else ("input",):
            _add(_add(element, WSDL[direction]), soap["body"], use="literal")
        for fault in map(_fault_name, operation.faults):
            _add(_add(element, WSDL["fault"], name=fault), soap["fault"], name=fault, use="literal")


def _occurs(data: ServiceDataContract) -> dict[str, str]:
    most = "unbounded" if data.max_occurs == math.inf else str(data.max_occurs)
    return {"minOccurs": str(data.min_occurs), "maxOccurs": most}


def _declare_properties(schema: Element, prefixes: Prefixes, lineage: list[Interface]) -> None:
    document = _add(schema, XSD["element"], name=properties_document(lineage[0].name).local)
    content = _add(document, XSD["complexType"])
    sequence = _add(content, XSD["sequence"])
    # The names of the properties that are too large to list.
    _add(content, XSD["attribute"], name="omitted", type=prefixes.spell(XSD["string"]))
    for data in {data.name: data for interface in lineage for data in interface.service_data}.values():
        _add(sequence, XSD["element"], ref=prefixes.spell(data.name), **_occurs(data))


def _describe_service_data(parent: Element, prefixes: Prefixes, lineage: list[Interface]) -> None:
    """GWSDL port types, with what they extend and their service data. The standard defines its own."""
    for interface in lineage:
        if interface.name.namespace != lineage[0].name.namespace:
            continue
        port_type = _add(parent, GWSDL["portType"], name=interface.name.local)
        if interface.extends:
            port_type.set("extends", " ".join(map(prefixes.spell, interface.extends)))
        for data in interface.service_data:
            if data.type is None:
                continue  # GWSDL cannot refer to an element.
            _add(
                port_type,
                SD["serviceData"],
                name=data.name.local,
                type=prefixes.spell(data.type),
                **_occurs(data),
                mutability=data.mutability,
                modifiable=str(data.modifiable).lower(),
                nillable=str(data.nillable).lower(),
            )


def endpoint_definitions(interface: QName, address: str) -> AnyElement:
    """The body of a reference: one service at today's address, importing the rest."""
    namespace, port = quote(interface.namespace), f"{interface.local}Soap"
    return AnyElement(
        WSDL["definitions"],
        f'<wsdl:definitions xmlns:wsdl="{WSDL.uri}" xmlns:soap="{WSDL_SOAP_11.uri}" xmlns:tns={namespace}'
        f' targetNamespace="urn:gridcontainer:reference:1">'
        f"<wsdl:import namespace={namespace} location={quote(address + '?wsdl')}/>"
        f'<wsdl:service name="{interface.local}Service"><wsdl:port name="{port}" binding="tns:{port}">'
        f"<soap:address location={quote(address)}/></wsdl:port></wsdl:service></wsdl:definitions>",
    )
