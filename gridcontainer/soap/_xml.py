"""The one guarded XML parser, and the one way that text gets into XML."""

import codecs
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import TypeAlias

from lxml import etree

from gridcontainer.limits import XML_DEPTH, XML_NODES
from gridcontainer.soap._faults import InvalidRequest, LimitExceeded
from gridcontainer.soap._names import Prefixes, QName
from gridinput.patterns import runs_of

Element: TypeAlias = etree._Element

_NO_DTD = "a document type declaration is not allowed"
_DTD_IN_PROLOG = re.compile((runs_of(r"[^<]++|<\?.*?\?>|<!--.*?-->") + "<!DOCTYPE").encode(), re.DOTALL)
_ATTRIBUTE_START = re.compile(rb"""=[\s\0]*+["']""")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def new_parser(encoding: str | None = None) -> etree.XMLParser:
    # huge_tree lifts libxml2's 10 MB cap on one text node; the message size limit bounds it instead.
    # Leave collect_ids on: turning it off makes libxml2 open an external DTD, whatever load_dtd says.
    return etree.XMLParser(
        encoding=encoding,
        resolve_entities=False,
        no_network=True,
        load_dtd=False,
        huge_tree=True,
        remove_comments=True,
        remove_pis=True,
    )


_PARSER = new_parser()


def parse_xml(data: bytes, encoding: str | None = None) -> Element:
    # Before libxml2 sees it, which would expand the entities in attributes. NULs are UTF-16's and 32's.
    if _DTD_IN_PROLOG.match(data.replace(b"\0", b"") if b"\0" in data[:4] else data):
        raise InvalidRequest(_NO_DTD)
    try:
        root = etree.fromstring(data, new_parser(encoding) if encoding else _PARSER)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise _too_deep() from None
        raise InvalidRequest(f"not well-formed XML: {error.msg}") from None
    except (LookupError, ValueError):
        raise InvalidRequest(f"unknown character set {encoding!r}") from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise InvalidRequest(_NO_DTD)
    return root


def parse_request(data: bytes, charset: str | None, *, only_utf_8: bool = False) -> Element:
    """Parse what a client sent, with the character set that it claimed."""
    tags, most = data.count(b"<"), XML_NODES.value
    if tags > most or (data.count(b"=") > most and any(islice(_ATTRIBUTE_START.finditer(data), most, None))):
        raise LimitExceeded(f"the message is past {XML_NODES}")
    root = parse_xml(data, "utf-8" if only_utf_8 else _encoding(data, (charset or "").lower()))
    if tags > XML_DEPTH.value and _deeper_than(XML_DEPTH.value)(root):
        raise _too_deep()
    return root


@cache
def _deeper_than(levels: int) -> etree.XPath:
    return etree.XPath(f"boolean({'/*' * (levels + 1)})")


def _too_deep() -> LimitExceeded:
    return LimitExceeded(f"elements are nested past {XML_DEPTH}")


def _encoding(data: bytes, charset: str) -> str | None:
    """None leaves it to the document. Its bytes outrank its labels, which often name the wrong UTF."""
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    if data[:4].count(0) == 2:
        return "utf-16le" if data[0] else "utf-16be"
    if charset and not charset.startswith("utf"):
        return charset
    return "utf-8" if re.match(rb"""<\?xml[^>]{,40}encoding=["'](?i:utf-16)""", data) else None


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
