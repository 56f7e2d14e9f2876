"""A service's WSDL and every schema that it needs, with the imports made relative."""

import re

from lxml import etree

from gridcontainer.client import Client
from gridcontainer.soap import Element, Fault, parse_xml

_IMPORTS = ("{http://www.w3.org/2001/XMLSchema}import", "{http://www.w3.org/2001/XMLSchema}include")
_NAME = r"\w[\w.-]*"
_MOST_SCHEMAS = 1000


def fetch_wsdl(client: Client, service: str, schemas: dict[str, Element]) -> Element:
    """Adds to `schemas`, by file name, those that it lacks. They come from this container alone."""
    wsdl = _fetch(client, f"{client.path(service)}?wsdl")
    unread = [wsdl]
    while unread:
        for link in unread.pop().iter(*_IMPORTS):
            location = link.get("schemaLocation", "")
            name = location.rpartition("/")[2]
            if not re.fullmatch(rf"{_NAME}\.xsd", name) or len(schemas) > _MOST_SCHEMAS:
                raise Fault(f"the WSDL of {service} imports {location!r}, which cannot be loaded")
            link.set("schemaLocation", name)
            if name not in schemas:
                schemas[name] = _fetch(client, f"{client.prefix}/schemas/{name}")
                unread.append(schemas[name])
    return wsdl


def fetch_all(client: Client) -> dict[str, bytes]:
    """The documents of every service and instance type, by file name."""
    documents: dict[str, Element] = {}
    for name in b"".join(client.get("/services")).decode(errors="replace").split():
        if not re.fullmatch(_NAME, name):
            raise Fault(f"the container has a service {name!r}, which is no name for a file")
        documents[f"{name}.wsdl"] = fetch_wsdl(client, name, documents)
    return {
        name: etree.tostring(document, xml_declaration=True, encoding="UTF-8") + b"\n"
        for name, document in documents.items()
    }


def _fetch(client: Client, path: str) -> Element:
    return parse_xml(b"".join(client.get(path)))
