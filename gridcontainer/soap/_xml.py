"""The one guarded XML parser, and the one way that text gets into XML."""

import re
from collections.abc import Iterator
from typing import TypeAlias

from lxml import etree

from gridcontainer.soap._faults import InvalidRequest
from gridcontainer.soap._names import Prefixes, QName

Element: TypeAlias = etree._Element

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def new_parser(encoding: str | None = None) -> etree.XMLParser:
    # huge_tree lifts libxml2's 10 MB cap on one text node; the message size limit bounds it instead.
    return etree.XMLParser(
        encoding=encoding,
        resolve_entities=False,
        no_network=True,
        load_dtd=False,
        huge_tree=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )


_PARSER = new_parser()


def parse_xml(data: bytes, encoding: str | None = None) -> Element:
    try:
        root = etree.fromstring(data, new_parser(encoding) if encoding else _PARSER)
    except etree.XMLSyntaxError as error:
        raise InvalidRequest(f"not well-formed XML: {error.msg}") from None
    except LookupError:
        raise InvalidRequest(f"unknown character set {encoding!r}") from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise InvalidRequest("a document type declaration is not allowed")
    return root


def is_xml_text(text: str) -> bool:
    return _NOT_XML.search(text) is None


def escape(text: str) -> str:
    """Make element content. A character that XML cannot hold becomes U+FFFD."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")
    return text if text.isprintable() else _NOT_XML.sub("\ufffd", text)


def quote(text: str) -> str:
    """Make an attribute value, with its quotes."""
    return '"' + escape(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;") + '"'


def declarations(prefixes: Prefixes) -> str:
    return "".join(f" xmlns:{prefix}={quote(uri)}" for uri, prefix in prefixes.by_uri.items())


def name_of(element: Element) -> QName:
    return QName.from_tag(element.tag)


def children(element: Element, name: QName) -> Iterator[Element]:
    return element.iterchildren(name.tag)


def qname_in(element: Element, text: str) -> QName:
    return QName.from_text(text, element.nsmap)
