"""Qualified names, and the one table of namespaces."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

_USUAL_PREFIXES: dict[str, str] = {}
_OASIS_STYLE: set[str] = set()
_UNQUALIFIED: set[str] = set()


class QName(NamedTuple):
    namespace: str
    local: str

    @property
    def tag(self) -> str:
        """The name as lxml spells it."""
        return f"{{{self.namespace}}}{self.local}" if self.namespace else self.local

    @property
    def oasis_style(self) -> bool:
        return self.namespace in _OASIS_STYLE

    def child(self, local: str) -> "QName":
        """The name of an element that is declared inside this one."""
        return QName("" if self.namespace in _UNQUALIFIED else self.namespace, local)

    @classmethod
    def from_tag(cls, tag: str) -> "QName":
        namespace, _, local = tag.rpartition("}")
        return tuple.__new__(cls, (namespace[1:], local))  # Without NamedTuple's own, written in Python.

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
    """`OGSI["destroy"]` is a QName. Making a namespace also fixes the prefix it is written with.

    In OASIS's style, names begin with a capital, attributes are unqualified and faults extend BaseFault.
    `qualified` is its schema's elementFormDefault.
    """

    def __init__(self, prefix: str, uri: str, *, oasis_style: bool = False, qualified: bool = True) -> None:
        self.uri = uri
        if oasis_style:
            _OASIS_STYLE.add(uri)
        if not qualified:
            _UNQUALIFIED.add(uri)
        if prefix not in _USUAL_PREFIXES.values():
            _USUAL_PREFIXES.setdefault(uri, prefix)

    def __getitem__(self, local: str) -> QName:
        return QName(self.uri, local)

    def named(self, name: str) -> QName:
        """The element for a Python class or a camel-case field."""
        return self[(name[0].upper() if self.uri in _OASIS_STYLE else name[0].lower()) + name[1:]]


def usual_prefixes() -> dict[str, str]:
    """For prefixes in text that a client left undeclared, as most stubs must."""
    return {prefix: uri for uri, prefix in _USUAL_PREFIXES.items()}


class Prefixes:
    """The namespaces that one document uses, gathered while it is written."""

    def __init__(self, taken: Collection[str] = ()) -> None:
        self.by_uri: dict[str, str] = {}
        self._taken = taken

    def spell(self, name: QName) -> str:
        if not name.namespace:
            return name.local
        prefix = self.by_uri.get(name.namespace)
        if prefix is None:
            prefix = _USUAL_PREFIXES.get(name.namespace) or f"ns{len(self.by_uri)}"
            while prefix in self._taken:
                prefix += "_"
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
WSA = Namespace("wsa", "http://www.w3.org/2005/08/addressing", oasis_style=True)
WSA_2004 = Namespace("wsa04", "http://schemas.xmlsoap.org/ws/2004/08/addressing")
WSRF_BF = Namespace("wsrf-bf", "http://docs.oasis-open.org/wsrf/bf-2", oasis_style=True)
WSRF_R = Namespace("wsrf-r", "http://docs.oasis-open.org/wsrf/r-2", oasis_style=True)
WSRF_RP = Namespace("wsrf-rp", "http://docs.oasis-open.org/wsrf/rp-2", oasis_style=True)
WSRF_RPW = Namespace("wsrf-rpw", "http://docs.oasis-open.org/wsrf/rpw-2", oasis_style=True)
WSRF_RL = Namespace("wsrf-rl", "http://docs.oasis-open.org/wsrf/rl-2", oasis_style=True)
WSRF_RLW = Namespace("wsrf-rlw", "http://docs.oasis-open.org/wsrf/rlw-2", oasis_style=True)
WSRF_SG = Namespace("wsrf-sg", "http://docs.oasis-open.org/wsrf/sg-2", oasis_style=True)
WSRF_SGW = Namespace("wsrf-sgw", "http://docs.oasis-open.org/wsrf/sgw-2", oasis_style=True)
WSNT = Namespace("wsnt", "http://docs.oasis-open.org/wsn/b-2", oasis_style=True)
WSNTW = Namespace("wsntw", "http://docs.oasis-open.org/wsn/bw-2", oasis_style=True)
WSTOP = Namespace("wstop", "http://docs.oasis-open.org/wsn/t-1", oasis_style=True)
WSSE = Namespace("wsse", "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd")
WSSE_11 = Namespace("wsse11", "http://docs.oasis-open.org/wss/oasis-wss-wssecurity-secext-1.1.xsd")
WSU = Namespace("wsu", "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd")
DS = Namespace("ds", "http://www.w3.org/2000/09/xmldsig#")
