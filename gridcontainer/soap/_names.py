"""Qualified names, and the one table of namespaces."""

from collections.abc import Mapping
from typing import NamedTuple

_USUAL_PREFIXES: dict[str, str] = {}


class QName(NamedTuple):
    namespace: str
    local: str

    @property
    def tag(self) -> str:
        """The name as lxml spells it."""
        return f"{{{self.namespace}}}{self.local}" if self.namespace else self.local

    @classmethod
    def from_tag(cls, tag: str) -> "QName":
        namespace, _, local = tag.rpartition("}")
        return cls(namespace[1:], local)

    @classmethod
    def from_text(cls, text: str, scope: Mapping[str | None, str]) -> "QName":
        prefix, _, local = text.strip().rpartition(":")
        if prefix and prefix not in scope:
            raise ValueError(f"the prefix of {text!r} is not declared")
        return cls(scope.get(prefix or None, ""), local)

    def __str__(self) -> str:
        prefix = _USUAL_PREFIXES.get(self.namespace)
        return f"{prefix}:{self.local}" if prefix else self.tag


class Namespace:
    """`OGSI["destroy"]` is a QName. Making a namespace also fixes the prefix it is written with."""

    def __init__(self, prefix: str, uri: str) -> None:
        self.uri = uri
        if prefix not in _USUAL_PREFIXES.values():
            _USUAL_PREFIXES.setdefault(uri, prefix)

    def __getitem__(self, local: str) -> QName:
        return QName(self.uri, local)


class Prefixes:
    """The namespaces that one document uses, gathered while it is written."""

    def __init__(self) -> None:
        self.by_uri: dict[str, str] = {}

    def spell(self, name: QName) -> str:
        if not name.namespace:
            return name.local
        prefix = self.by_uri.get(name.namespace)
        if prefix is None:
            prefix = _USUAL_PREFIXES.get(name.namespace) or f"ns{len(self.by_uri)}"
            self.by_uri[name.namespace] = prefix
        return f"{prefix}:{name.local}"


CORE = Namespace("gc", "urn:gridcontainer:core:1")
OGSI = Namespace("ogsi", "http://www.gridforum.org/namespaces/2003/03/OGSI")
SD = Namespace("sd", "http://www.gridforum.org/namespaces/2003/03/serviceData")
GWSDL = Namespace("gwsdl", "http://www.gridforum.org/namespaces/2003/03/gridWSDLExtensions")
XSD = Namespace("xsd", "http://www.w3.org/2001/XMLSchema")
XSI = Namespace("xsi", "http://www.w3.org/2001/XMLSchema-instance")
WSDL = Namespace("wsdl", "http://schemas.xmlsoap.org/wsdl/")
WSDL_2 = Namespace("wsdl2", "http://www.w3.org/ns/wsdl")
WSDL_SOAP_11 = Namespace("soap", "http://schemas.xmlsoap.org/wsdl/soap/")
WSDL_SOAP_12 = Namespace("soap12", "http://schemas.xmlsoap.org/wsdl/soap12/")
JAXWS = Namespace("jaxws", "http://java.sun.com/xml/ns/jaxws")
ENVELOPE_11 = Namespace("env", "http://schemas.xmlsoap.org/soap/envelope/")
ENVELOPE_12 = Namespace("env12", "http://www.w3.org/2003/05/soap-envelope")
WSA = Namespace("wsa", "http://www.w3.org/2005/08/addressing")
WSA_2004 = Namespace("wsa04", "http://schemas.xmlsoap.org/ws/2004/08/addressing")
