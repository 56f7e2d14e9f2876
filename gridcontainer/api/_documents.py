"""A service's WSDL and every schema that it needs, with the imports made relative."""

import re

from gridcontainer.client import Client
from gridcontainer.soap import Element, Fault, parse_xml

_IMPORTS = ("{http://www.w3.org/2001/XMLSchema}import", "{http://www.w3.org/2001/XMLSchema}include")
_SCHEMA_FILE = re.compile(r"\w[\w.-]*\.xsd")
_MOST_SCHEMAS = 1000


def fetch_wsdl(client: Client, service: str, schemas: dict[str, Element]) -> Element:
    """Adds to `schemas`, by file name, those that it lacks. They come from this container alone."""
    wsdl = _fetch(client, f"{client.path(service)}?wsdl")
    unread = [wsdl]
    while unread:
        for link in unread.pop().iter(*_IMPORTS):
            location = link.get("schemaLocation", "")
            name = location.rpartition("/")[2]
            if not _SCHEMA_FILE.fullmatch(name) or len(schemas) > _MOST_SCHEMAS:
                raise Fault(f"the WSDL of {service} imports {location!r}, which cannot be loaded")
            link.set("schemaLocation", name)
            if name not in schemas:
                schemas[name] = _fetch(client, f"/schemas/{name}")
                unread.append(schemas[name])
    return wsdl


def _fetch(client: Client, path: str) -> Element:
    return parse_xml(b"".join(client.get(path)))
