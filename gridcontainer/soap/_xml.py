"""The one guarded XML parser, and the one way that text gets into XML."""

import codecs
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import TypeAlias

from lxml import etree

from gridcontainer.limits import XML_DEPTH, XML_NODES
from gridcontainer.soap._faults import InvalidRequest, LimitExceeded
from gridcontainer.soap._names import Prefixes, QName
from gridinput.patterns import runs_of
from gridinput.text import wide_encoding

Element: TypeAlias = etree._Element

_SAYS_UTF_8 = tuple(f'<?xml version="1.0" encoding="{name}"'.encode() for name in ("UTF-8", "utf-8"))
_NO_DTD = "a document type declaration is not allowed"
_DTD_IN_PROLOG = re.compile((runs_of(r"[^<]++|<\?.*?\?>|<!--.*?-->") + "<!DOCTYPE").encode(), re.DOTALL)
_ATTRIBUTE_START = re.compile(rb"""=\s*+["']""")
_DECLARED_ENCODING = re.compile(rb"""<\?xml\s[^>]{,200}?encoding\s*+=\s*+["']([\w.:-]{1,60})""")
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


_PARSER = new_parser("utf-8")


def parse_xml(data: bytes, encoding: str | None = None) -> Element:
    return _parse_utf_8(_as_utf_8(data, encoding or _encoding(data, "")))


def parse_request(data: bytes, charset: str | None, *, only_utf_8: bool = False) -> Element:
    """Parse what a client sent, with the character set that it claimed."""
    if not only_utf_8:
        data = _as_utf_8(data, _encoding(data, (charset or "").lower()))
    tags, most = data.count(b"<"), XML_NODES.value
    if tags > most or (data.count(b"=") > most and any(islice(_ATTRIBUTE_START.finditer(data), most, None))):
        raise LimitExceeded(f"the message is past {XML_NODES}")
    root = _parse_utf_8(data)
    if tags > XML_DEPTH.value and _deeper_than(XML_DEPTH.value)(root):
        raise _too_deep()
    return root


def _parse_utf_8(data: bytes) -> Element:
    if _DTD_IN_PROLOG.match(data):  # Before libxml2 sees it, which would expand the entities in attributes.
        raise InvalidRequest(_NO_DTD)
    try:
        root = etree.fromstring(data, _PARSER)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise _too_deep() from None
        raise InvalidRequest(f"not well-formed XML: {error.msg}") from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise InvalidRequest(_NO_DTD)
    return root


@cache
def _deeper_than(levels: int) -> etree.XPath:
    return etree.XPath(f"boolean({'/*' * (levels + 1)})")


def _too_deep() -> LimitExceeded:
    return LimitExceeded(f"elements are nested past {XML_DEPTH}")


def _encoding(data: bytes, charset: str) -> str:
    """Its bytes outrank its labels, which often name the wrong UTF."""
    if data.startswith(codecs.BOM_UTF8) or (charset in ("", "utf-8") and data.startswith(_SAYS_UTF_8)):
        return "utf-8"
    if wide := wide_encoding(data[:4]):
        return wide
    if charset and not charset.startswith("utf"):
        return charset
    declared = found[1].decode().lower() if (found := _DECLARED_ENCODING.match(data)) else "utf-8"
    return "utf-8" if declared.startswith("utf-16") else declared


def _as_utf_8(data: bytes, encoding: str) -> bytes:
    """The limits are checked on bytes, and other encodings, such as UTF-7, can spell markup otherwise."""
    if encoding == "utf-8":
        return data
    try:
        return data.decode(_codec_for(encoding)).encode()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InvalidRequest(f"not well-formed XML: it cannot be read as {encoding}, line {line}") from None


def _codec_for(encoding: str) -> str:
    if encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        return encoding
    try:
        new_parser(encoding)  # Python also has codecs that are no character sets, and some are slow.
    except (LookupError, ValueError):
        raise InvalidRequest(f"unknown character set {encoding!r}") from None
    try:
        return codecs.lookup(encoding.replace("windows-", "cp")).name
    except LookupError:
        return "ascii"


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
    is_short = sum(map(len, prefixes.by_uri)) < 2000  # A caller may have chosen a namespace.
    return (_usual_declarations if is_short else _declarations)(*prefixes.by_uri.items())


def _declarations(*bindings: tuple[str, str]) -> str:
    return "".join(f" xmlns:{prefix}={quote(uri)}" for uri, prefix in bindings)


_usual_declarations = lru_cache(maxsize=256)(_declarations)


def name_of(element: Element) -> QName:
    return QName.from_tag(element.tag)


def children(element: Element, name: QName) -> Iterator[Element]:
    return element.iterchildren(name.tag)


def qname_in(element: Element, text: str) -> QName:
    return QName.from_text(text, element.nsmap)
